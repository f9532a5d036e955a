//! A plan's pELL kernels, and their launches. They serve any samples.

use std::ops::Range;
use std::sync::Arc;

use rayon::join;

use super::matrix::Matrix;
use super::sort::Sorted;
use super::source::{Sources, UNSORTED_PER_THREAD};
use super::tiling::{WARP, Y, Z};
use super::tuning::{Interpolation, Tuning};
use super::work::{Action, Step};
use super::workspace::Workspace;
use crate::Result;
use crate::backend::{Arg, Gpu, Kernel, Memory};
use crate::fft::gpu::Layout;
use crate::nufft::engine::Problem;
use crate::nufft::rows::Rows;

pub(super) struct Kernels {
    lanes: usize,
    strides: [usize; 3],
    group_stride: usize,
    plain_terms: usize,
    interpolate: Arc<Kernel>,
    /// Present if `interpolate` leaves its results in sorted order.
    unsort: Option<Arc<Kernel>>,
    spread: Arc<Kernel>,
    add_residue: Arc<Kernel>,
    add_partial_tiles: Arc<Kernel>,
}

/// The operands of one sweep over some coils.
pub(super) struct Sweep<'a> {
    pub matrix: &'a Matrix,
    pub workspace: &'a Workspace,
    pub samples: &'a Memory,
    pub coils: Range<usize>,
}

fn count(value: usize) -> Arg<'static> {
    Arg::value(value as u32)
}

fn stride(value: usize) -> Arg<'static> {
    Arg::value(value as u64)
}

impl Kernels {
    pub fn load(
        gpu: &Gpu,
        problem: &Problem,
        rows: &Rows<'_>,
        tuning: &Tuning,
        layout: &Layout,
    ) -> Result<Self> {
        let sources = Sources::new(gpu.capabilities(), problem.precision, tuning, layout, rows);
        let [interpolate, spread] = [sources.interpolate(), sources.spread()];
        let (interpolate, spread) = join(|| gpu.kernel(&interpolate), || gpu.kernel(&spread));
        let unsorts = tuning.interpolation == Interpolation::CachedThenUnsorted;
        Ok(Self {
            lanes: layout.lanes,
            strides: tuning.tiling.strides(layout),
            group_stride: layout.group_stride,
            plain_terms: problem.plain_terms / WARP * WARP,
            interpolate: interpolate?,
            unsort: unsorts.then(|| gpu.kernel(&sources.unsort())).transpose()?,
            spread: spread?,
            add_residue: gpu.kernel(&sources.merge("add_residue"))?,
            add_partial_tiles: gpu.kernel(&sources.merge("add_partial_tiles"))?,
        })
    }

    /// From the workspace's grid to the samples.
    pub fn interpolate(&self, sweep: &Sweep<'_>) -> Result<()> {
        let Sweep {
            matrix,
            workspace,
            samples,
            coils,
        } = sweep;
        let Sorted {
            order,
            places,
            rows,
            ranks,
        } = &matrix.sorted;
        let interpolate = |to: &Memory, coils: Range<usize>| {
            #[rustfmt::skip]
            let args = [
                (&matrix.items).into(), order.into(), places.into(), rows.into(), count(matrix.samples),
                count(matrix.item_count), (&workspace.grid).into(),
                to.into(), count(coils.start), count(coils.end),
            ];
            let groups = matrix.item_count * coils.len().div_ceil(self.lanes);
            // SAFETY: items lie within the sorted samples and the grid, which holds a sweep's groups.
            unsafe { self.interpolate.launch(groups, args) }
        };
        let Some(unsort) = &self.unsort else {
            return interpolate(samples, coils.clone());
        };
        interpolate(&workspace.sorted_samples, 0..coils.len())?;
        let groups = (matrix.samples).div_ceil(UNSORTED_PER_THREAD * unsort.group_size());
        #[rustfmt::skip]
        let args = [
            ranks.into(), count(matrix.samples), (&workspace.sorted_samples).into(),
            (*samples).into(), count(coils.start), count(coils.len()),
        ];
        // SAFETY: ranks are below the number of samples, and the workspace holds a sweep's.
        unsafe { unsort.launch(groups * coils.len(), args) }
    }

    /// From the samples to the workspace's grid, which must be clear.
    pub fn spread(&self, sweep: &Sweep<'_>) -> Result<()> {
        (sweep.matrix.steps.iter()).try_for_each(|step| self.run(step, sweep))
    }

    #[rustfmt::skip]
    fn run(&self, step: &Step, sweep: &Sweep<'_>) -> Result<()> {
        let Sweep { matrix, workspace, samples, coils } = sweep;
        let Sorted { order, places, rows, .. } = &matrix.sorted;
        let [items, merges, grid, residue, partial, partial_residue] = [
            &matrix.items, &matrix.merges, &workspace.grid, &workspace.residue,
            &workspace.partial, &workspace.partial_residue,
        ].map(Arg::from);
        let [stride_y, stride_z, group_stride, partial_stride] =
            [self.strides[Y], self.strides[Z], self.group_stride, matrix.needs.partial].map(stride);
        let [first, length, lanes] = [step.range.start, step.range.len(), self.lanes].map(count);
        let spread = |sums, residue, stride| [
            items, order.into(), places.into(), rows.into(), count(matrix.samples),
            first, length, count(self.plain_terms),
            (*samples).into(), count(coils.start), count(coils.end), sums, residue, stride,
        ];
        let groups = step.range.len() * coils.len().div_ceil(self.lanes);
        // SAFETY: items and merges lie within the samples, the grid and the partial tiles, and the
        // workspace holds what they need of each for a sweep's groups.
        unsafe {
            match step.action {
                Action::Spread => self.spread.launch(groups, spread(grid, residue, group_stride)),
                Action::SpreadToPartialTiles => {
                    self.spread.launch(groups, spread(partial, partial_residue, partial_stride))
                }
                Action::AddResidue => self.add_residue.launch(groups, [
                    items, merges, first, length, lanes, stride_y, stride_z, group_stride,
                    grid, residue,
                ]),
                Action::AddPartialTiles => self.add_partial_tiles.launch(groups, [
                    items, merges, first, length, lanes, stride_y, stride_z, group_stride,
                    grid, partial, partial_residue, partial_stride,
                ]),
            }
        }
    }
}
