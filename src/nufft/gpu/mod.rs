//! The engine that runs kernels.
//!
//! [`tuning`] picks a [`tiling`], for which [`source`] makes the kernels. [`sort`] orders the
//! samples, [`work`] cuts them into launches, and [`workspace`] holds the grid.

mod sort;
mod source;
mod tiling;
mod tuning;
mod work;
mod workspace;

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;

use self::sort::Sorted;
use self::source::Sources;
use self::tiling::WARP;
use self::tuning::Tuning;
use self::work::{Step, Work};
use self::workspace::Workspace;
use super::engine::{Engine, Problem};
use super::rows::Rows;
use crate::Result;
use crate::array::Buffer;
use crate::backend::{Arg, Capabilities, Gpu, Kernel, Memory};
use crate::fft::gpu::{Fft, Layout};

pub(super) fn cost(capabilities: &Capabilities, problem: &Problem) -> f64 {
    Tuning::choose(capabilities, problem).seconds
}

pub(super) fn plan(gpu: &Gpu, problem: &Problem, rows: &Rows<'_>) -> Result<Box<dyn Engine>> {
    let tuning = Tuning::choose(gpu.capabilities(), problem);
    let layout = Layout::new(&problem.axes, tuning.tiling.lanes);
    let sources = Sources {
        capabilities: gpu.capabilities(),
        precision: problem.precision,
        tuning: &tuning,
        layout: &layout,
        polynomials: match rows {
            Rows::Computed { polynomials, .. } => polynomials,
            Rows::Stored { .. } => &[],
        },
    };
    let (sorted, begins) = sort::sort(gpu, problem, rows, &tuning.tiling)?;
    let work = Work::new(problem, &tuning, tuning.tiling.strides(&layout), &begins);
    let team = |t: &tiling::Team| {
        format!(
            "{},{},{},{}",
            t.threads_y, t.threads_x, t.stage, t.load_ahead as u8
        )
    };
    crate::knob::NOTE.set(format!(
        "L{} {:?} S={} I={} chunk {} model {:.3} items {} merges {} n {}",
        tuning.tiling.lanes,
        tuning.tiling.steps,
        team(&tuning.spread),
        tuning.interpolate.as_ref().map_or("c".into(), team),
        tuning.item_samples,
        tuning.seconds * 1e3,
        work.items.len(),
        work.merges.len(),
        problem.plain_terms
    ));
    let wanted = [
        Some(sources.interpolate()),
        Some(sources.spread()),
        work.has_residue().then(|| sources.merge("add_residue")),
        (work.partial_stride > 0).then(|| sources.merge("add_partial_tiles")),
    ];
    let load = |source: &Option<_>| source.as_ref().map(|source| gpu.kernel(source)).transpose();
    let (fft, kernels) = rayon::join(
        || Fft::plan(gpu, problem.precision, &problem.axes, &layout),
        || wanted.par_iter().map(load).collect::<Result<Vec<_>>>(),
    );
    let (fft, kernels) = (fft?, kernels?);
    let (items, merges) = (gpu.upload(&work.items)?, gpu.upload(&work.merges)?);
    let workspace = Workspace::new(gpu, problem, &layout, &fft, &work)?;
    Ok(Box::new(GpuEngine {
        batch: problem.batch,
        samples: problem.samples as u32,
        plain_terms: (problem.plain_terms / WARP * WARP) as u32,
        layout,
        fft,
        kernels,
        sorted,
        items,
        merges,
        item_count: work.items.len(),
        steps: work.steps,
        partial_stride: work.partial_stride,
        workspace: Mutex::new(workspace),
    }))
}

struct GpuEngine {
    batch: usize,
    samples: u32,
    plain_terms: u32,
    layout: Layout,
    fft: Fft,
    kernels: Vec<Option<Arc<Kernel>>>,
    sorted: Sorted,
    items: Memory,
    merges: Memory,
    item_count: usize,
    steps: Vec<Step>,
    partial_stride: usize,
    /// Locked while a transform is queued, so that two never interleave.
    workspace: Mutex<Workspace>,
}

impl Engine for GpuEngine {
    fn forward(&self, images: &Buffer, samples: &mut Buffer) -> Result<()> {
        let workspace = self
            .workspace
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        for coils in workspace.sweeps(self.batch) {
            if crate::knob::SKIP.load(std::sync::atomic::Ordering::Relaxed) != 1 {
                (self.fft).forward(
                    images.gpu()?,
                    coils.clone(),
                    &workspace.grid,
                    &workspace.scratch,
                )?;
            }
            if crate::knob::SKIP.load(std::sync::atomic::Ordering::Relaxed) != 2 {
                self.interpolate(&workspace.grid, samples.gpu()?, &coils)?;
            }
        }
        Ok(())
    }

    fn adjoint(&self, samples: &Buffer, images: &mut Buffer) -> Result<()> {
        let mut workspace = self
            .workspace
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        for coils in workspace.sweeps(self.batch) {
            if crate::knob::SKIP.load(std::sync::atomic::Ordering::Relaxed) != 2 {
                workspace.clear(self.groups(&coils))?;
                for step in &self.steps {
                    self.run(step, samples.gpu()?, &workspace, &coils)?;
                }
                workspace.residue_is_zero = true;
            }
            if crate::knob::SKIP.load(std::sync::atomic::Ordering::Relaxed) != 1 {
                (self.fft).adjoint(&workspace.grid, images.gpu()?, coils, &workspace.scratch)?;
            }
        }
        Ok(())
    }
}

fn count(value: usize) -> Arg<'static> {
    Arg::value(value as u32)
}

impl GpuEngine {
    fn groups(&self, coils: &Range<usize>) -> usize {
        coils.len().div_ceil(self.layout.lanes)
    }

    fn kernel(&self, index: usize) -> &Kernel {
        self.kernels[index].as_ref().unwrap()
    }

    fn interpolate(&self, grid: &Memory, samples: &Memory, coils: &Range<usize>) -> Result<()> {
        let Sorted {
            order,
            places,
            rows,
        } = &self.sorted;
        #[rustfmt::skip]
        let args = [
            (&self.items).into(), order.into(), places.into(), rows.into(), Arg::value(self.samples),
            count(self.item_count), grid.into(), samples.into(), count(coils.start), count(coils.end),
        ];
        // SAFETY: items lie within the sorted samples and the grid, which holds a sweep's groups.
        unsafe {
            self.kernel(0)
                .launch(self.item_count * self.groups(coils), args)
        }
    }

    fn run(
        &self,
        step: &Step,
        samples: &Memory,
        workspace: &Workspace,
        coils: &Range<usize>,
    ) -> Result<()> {
        let Sorted {
            order,
            places,
            rows,
        } = &self.sorted;
        let Workspace {
            grid,
            residue,
            partial,
            partial_residue,
            ..
        } = workspace;
        let (items, merges, groups) = (
            (&self.items).into(),
            (&self.merges).into(),
            self.groups(coils),
        );
        let spread = |range: &Range<usize>, to: &Memory, residue: &Memory, stride: usize| {
            #[rustfmt::skip]
            let args = [
                items, order.into(), places.into(), rows.into(), Arg::value(self.samples),
                count(range.start), count(range.len()), Arg::value(self.plain_terms),
                samples.into(), count(coils.start), count(coils.end),
                to.into(), residue.into(), Arg::value(stride as u64),
            ];
            // SAFETY: as in `interpolate`, and the workspace has what the items' targets need.
            unsafe { self.kernel(1).launch(range.len() * groups, args) }
        };
        match step {
            Step::Spread(range) => spread(range, grid, residue, self.layout.group_stride),
            Step::SpreadToPartialTiles(range) => {
                spread(range, partial, partial_residue, self.partial_stride)
            }
            Step::AddResidue(range) => {
                let args = [
                    items,
                    merges,
                    count(range.start),
                    count(range.len()),
                    grid.into(),
                    residue.into(),
                ];
                // SAFETY: a merge stays within its items' tiles.
                unsafe { self.kernel(2).launch(range.len() * groups, args) }
            }
            Step::AddPartialTiles(range) => {
                #[rustfmt::skip]
                let args = [
                    items, merges, count(range.start), count(range.len()), grid.into(),
                    partial.into(), partial_residue.into(), Arg::value(self.partial_stride as u64),
                ];
                // SAFETY: likewise.
                unsafe { self.kernel(3).launch(range.len() * groups, args) }
            }
        }
    }
}
