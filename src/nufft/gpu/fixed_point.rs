//! The launches before and after reproducible spreading, which sums in fixed point.

use std::sync::Arc;

use super::kernels::Sweep;
use super::matrix::Gains;
use super::source::{shared_source, with_samples};
use super::{count, wide};
use crate::Result;
use crate::backend::{Arg, Gpu, Kernel, Source, template};
use crate::fft::gpu::Layout;
use crate::nufft::Interleaving;
use crate::scalar::Precision;

/// A coil's samples are bounded in at most two to this power shares.
const SHARE_BITS: usize = 10;

const LOADS_IN_FLIGHT: usize = 4;

/// A share has at least this many rounds of loads, to outweigh its sum over the threads.
const ROUNDS_IN_SHARE: usize = 4;

pub(super) struct FixedPoint {
    precision: Precision,
    layout: Layout,
    bound_sums: Arc<Kernel>,
    finish_sums: Arc<Kernel>,
}

/// Adds `kernels/fixed_point.h`.
pub(super) fn with_fixed_point(source: Source) -> Source {
    (source.define("SHARE_BITS", SHARE_BITS)).include(template!("fixed_point.h"))
}

impl FixedPoint {
    pub fn new(
        gpu: &Gpu,
        precision: Precision,
        layout: &Layout,
        interleaving: &Interleaving,
    ) -> Result<Self> {
        let load = |entry| {
            let source = with_fixed_point(shared_source(gpu.capabilities(), entry, precision));
            let source = with_samples(source, interleaving)
                .define("LOADS_IN_FLIGHT", LOADS_IN_FLIGHT)
                .include(template!("pell_fixed_point.cl"));
            gpu.kernel(&source)
        };
        let (bound_sums, finish_sums) = rayon::join(|| load("bound_sums"), || load("finish_sums"));
        Ok(Self {
            precision,
            layout: layout.clone(),
            bound_sums: bound_sums?,
            finish_sums: finish_sums?,
        })
    }

    /// Finds each coil's exponent in the workspace, which must be clear.
    pub fn bound(&self, sweep: &Sweep<'_>) -> Result<()> {
        let samples = sweep.matrix.sorted.samples;
        let share = ROUNDS_IN_SHARE * LOADS_IN_FLIGHT * self.bound_sums.group_size();
        let shares = samples.div_ceil(share).min(1 << SHARE_BITS);
        let (gain, each) = match &sweep.matrix.gains {
            Gains::Shared(gain) => (*gain, None),
            Gains::OfEachSample(gains) => (0.0, Some(gains)),
        };
        let gain = match self.precision {
            Precision::Single => Arg::value(gain as f32),
            Precision::Double => Arg::value(gain),
        };
        #[rustfmt::skip]
        let args = [
            sweep.samples.into(), count(samples), count(sweep.coils.start), count(shares),
            gain, each.unwrap_or(sweep.samples).into(), count(each.is_some().into()),
            (&sweep.workspace.exponents).into(),
        ];
        // SAFETY: the gains are those of the matrix's samples, and each coil of a sweep has an exponent.
        unsafe { self.bound_sums.launch(shares * sweep.coils.len(), args) }
    }

    /// Turns the sums in the grid and the residue into complex numbers in the grid.
    pub fn finish(&self, sweep: &Sweep<'_>) -> Result<()> {
        let (layout, workspace) = (&self.layout, sweep.workspace);
        let row = layout.row_stride();
        let chunks = row.div_ceil(LOADS_IN_FLIGHT * self.finish_sums.group_size());
        let rows = layout.group_stride / row;
        #[rustfmt::skip]
        let args = [
            (&workspace.exponents).into(), count(layout.lanes), wide(row), count(chunks), count(rows),
            (&workspace.grid).into(), (&workspace.residue).into(),
        ];
        let groups = chunks * rows * sweep.coils.len().div_ceil(layout.lanes);
        // SAFETY: the grid and the residue hold a sweep's groups, each a whole number of rows.
        unsafe { self.finish_sums.launch(groups, args) }
    }
}
