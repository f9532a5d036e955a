//! The passes between the caller's samples and the workspace's copy in sorted order.

use std::sync::Arc;

use super::count;
use super::kernels::Sweep;
use super::source::{shared_source, with_samples};
use crate::Result;
use crate::backend::{Gpu, Kernel, template};
use crate::nufft::Interleaving;
use crate::scalar::Precision;

/// Loads in flight for each thread.
const VALUES_PER_THREAD: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Towards {
    Sorted,
    Caller,
}

pub(super) struct Reorder {
    kernel: Arc<Kernel>,
    /// The samples of one work-group.
    tile: usize,
}

impl Reorder {
    pub fn load(
        gpu: &Gpu,
        precision: Precision,
        lanes: usize,
        interleaving: &Interleaving,
        to: Towards,
    ) -> Result<Self> {
        let gathers = lanes == 1 && to == Towards::Caller;
        let entry = if gathers { "unsort" } else { "transpose" };
        let source = shared_source(gpu.capabilities(), entry, precision);
        let tile = if gathers {
            VALUES_PER_THREAD * source.group_size
        } else {
            source.group_size.div_ceil(2)
        };
        let source = with_samples(
            source.define("LANES", lanes).define("TILE", tile),
            interleaving,
        )
        .flag("TO_SORTED", to == Towards::Sorted)
        .include(template!("pell_reorder.cl"));
        let kernel = gpu.kernel(&source)?;
        Ok(Self { kernel, tile })
    }

    #[rustfmt::skip]
    pub fn run(&self, sweep: &Sweep<'_>) -> Result<()> {
        let Sweep { matrix, workspace, samples, coils } = sweep;
        let args = [
            (&matrix.sorted.ranks).into(), count(matrix.sorted.samples), (&workspace.sorted_samples).into(),
            (*samples).into(), count(coils.start), count(coils.len()),
        ];
        // SAFETY: ranks are below the number of samples. Such a sweep is one group, which the copy holds.
        unsafe { self.kernel.launch(matrix.sorted.samples.div_ceil(self.tile), args) }
    }
}
