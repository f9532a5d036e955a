//! The pELL matrix on the device, and the launches that multiply by it.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::sort::{Sorted, sort};
use super::source::{Sources, UNSORTED_PER_THREAD};
use super::tiling::WARP;
use super::tuning::{Interpolation, Tuning};
use super::work::{Action, Step, Work};
use super::workspace::{Needs, Workspace};
use crate::Result;
use crate::backend::{Arg, Gpu, Kernel, Memory};
use crate::fft::gpu::Layout;
use crate::nufft::engine::Problem;
use crate::nufft::rows::Rows;

pub(super) struct Matrix {
    pub needs: Needs,
    layout: Layout,
    samples: usize,
    plain_terms: usize,
    sorted: Sorted,
    items: Memory,
    item_count: usize,
    merges: Memory,
    interpolate: Arc<Kernel>,
    /// Present if `interpolate` leaves its results in sorted order.
    unsort: Option<Arc<Kernel>>,
    steps: Vec<(Step, Arc<Kernel>)>,
}

fn count(value: usize) -> Arg<'static> {
    Arg::value(value as u32)
}

impl Matrix {
    pub fn new(
        gpu: &Gpu,
        problem: &Problem,
        rows: &Rows<'_>,
        tuning: &Tuning,
        layout: &Layout,
    ) -> Result<Self> {
        let (sorted, begins) = sort(gpu, problem, rows, tuning)?;
        let work = Work::new(problem, tuning, tuning.tiling.strides(layout), &begins);
        let sources = Sources::new(gpu.capabilities(), problem.precision, tuning, layout, rows);
        let unsorts = tuning.interpolation == Interpolation::CachedThenUnsorted;

        // Compiles in parallel what is then found loaded.
        let mut wanted = vec![sources.interpolate()];
        wanted.extend(unsorts.then(|| sources.unsort()));
        wanted.extend(work.steps.iter().map(|step| sources.action(step.action)));
        wanted.dedup();
        let _loaded: Vec<_> = wanted
            .par_iter()
            .map(|source| gpu.kernel(source))
            .collect::<Result<_>>()?;
        let step = |step: &Step| Ok((step.clone(), gpu.kernel(&sources.action(step.action))?));
        Ok(Self {
            needs: Needs {
                residue: work
                    .steps
                    .iter()
                    .any(|step| step.action == Action::AddResidue),
                partial: work.partial_stride,
                partial_residue: work.partial_is_compensated,
                sorted_samples: if unsorts {
                    layout.lanes * problem.samples
                } else {
                    0
                },
            },
            layout: layout.clone(),
            samples: problem.samples,
            plain_terms: problem.plain_terms / WARP * WARP,
            sorted,
            items: gpu.upload(&work.items)?,
            item_count: work.items.len(),
            merges: gpu.upload(&work.merges)?,
            interpolate: gpu.kernel(&sources.interpolate())?,
            unsort: unsorts.then(|| gpu.kernel(&sources.unsort())).transpose()?,
            steps: work.steps.iter().map(step).collect::<Result<_>>()?,
        })
    }

    /// From the workspace's grid to the samples of `coils`, which are one sweep.
    pub fn interpolate(
        &self,
        workspace: &Workspace,
        samples: &Memory,
        coils: &Range<usize>,
    ) -> Result<()> {
        let Sorted {
            order,
            places,
            rows,
            ranks,
        } = &self.sorted;
        let interpolate = |to: &Memory, coils: Range<usize>| {
            #[rustfmt::skip]
            let args = [
                (&self.items).into(), order.into(), places.into(), rows.into(), count(self.samples),
                count(self.item_count), (&workspace.grid).into(),
                to.into(), count(coils.start), count(coils.end),
            ];
            // SAFETY: items lie within the sorted samples and the grid, which holds a sweep's groups.
            unsafe {
                self.interpolate
                    .launch(self.item_count * self.groups(&coils), args)
            }
        };
        let Some(unsort) = &self.unsort else {
            return interpolate(samples, coils.clone());
        };
        interpolate(&workspace.sorted_samples, 0..coils.len())?;
        let groups = self
            .samples
            .div_ceil(UNSORTED_PER_THREAD * unsort.group_size());
        #[rustfmt::skip]
        let args = [
            ranks.into(), count(self.samples), (&workspace.sorted_samples).into(),
            samples.into(), count(coils.start), count(coils.len()),
        ];
        // SAFETY: ranks are below the number of samples, and the workspace holds a sweep's.
        unsafe { unsort.launch(groups * coils.len(), args) }
    }

    /// From the samples of `coils`, which are one sweep, to the workspace's grid.
    pub fn spread(
        &self,
        samples: &Memory,
        workspace: &mut Workspace,
        coils: &Range<usize>,
    ) -> Result<()> {
        workspace.clear(self.groups(coils))?;
        for (step, kernel) in &self.steps {
            self.run(step, kernel, samples, workspace, coils)?;
        }
        workspace.residue_is_zero = true;
        Ok(())
    }

    fn groups(&self, coils: &Range<usize>) -> usize {
        coils.len().div_ceil(self.layout.lanes)
    }

    fn run(
        &self,
        step: &Step,
        kernel: &Kernel,
        samples: &Memory,
        workspace: &Workspace,
        coils: &Range<usize>,
    ) -> Result<()> {
        let Sorted {
            order,
            places,
            rows,
            ..
        } = &self.sorted;
        let [items, merges, grid, residue, partial, partial_residue] = [
            &self.items,
            &self.merges,
            &workspace.grid,
            &workspace.residue,
            &workspace.partial,
            &workspace.partial_residue,
        ]
        .map(Arg::from);
        let [grid_stride, partial_stride] =
            [self.layout.group_stride, self.needs.partial].map(|stride| Arg::value(stride as u64));
        let (first, length) = (count(step.range.start), count(step.range.len()));
        #[rustfmt::skip]
        let spread = |sums, residue, stride| [
            items, order.into(), places.into(), rows.into(), count(self.samples),
            first, length, count(self.plain_terms),
            samples.into(), count(coils.start), count(coils.end), sums, residue, stride,
        ];
        let groups = step.range.len() * self.groups(coils);
        // SAFETY: items and merges lie within the samples, the grid and the partial tiles, and the
        // workspace holds what they need of each for a sweep's groups.
        unsafe {
            match step.action {
                Action::Spread => kernel.launch(groups, spread(grid, residue, grid_stride)),
                Action::SpreadToPartialTiles => {
                    kernel.launch(groups, spread(partial, partial_residue, partial_stride))
                }
                Action::AddResidue => {
                    kernel.launch(groups, [items, merges, first, length, grid, residue])
                }
                Action::AddPartialTiles => kernel.launch(
                    groups,
                    [
                        items,
                        merges,
                        first,
                        length,
                        grid,
                        partial,
                        partial_residue,
                        partial_stride,
                    ],
                ),
            }
        }
    }
}
