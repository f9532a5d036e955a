//! The pELL matrix on the device: all that depends on where the samples lie.

use super::sort::{Sorted, sort};
use super::tuning::{Interpolation, Tuning};
use super::work::{Action, Step, Work};
use super::workspace::Needs;
use crate::Result;
use crate::backend::{Gpu, Memory};
use crate::fft::gpu::Layout;
use crate::nufft::engine::Problem;
use crate::nufft::rows::Rows;

pub(super) struct Matrix {
    pub samples: usize,
    pub sorted: Sorted,
    pub items: Memory,
    pub item_count: usize,
    pub merges: Memory,
    pub steps: Vec<Step>,
    pub needs: Needs,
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
        let has_residue = (work.steps.iter()).any(|step| step.action == Action::AddResidue);
        let unsorts = tuning.interpolation == Interpolation::CachedThenUnsorted;
        Ok(Self {
            samples: problem.samples,
            sorted,
            items: gpu.upload(&work.items)?,
            item_count: work.items.len(),
            merges: gpu.upload(&work.merges)?,
            steps: work.steps,
            needs: Needs {
                residue: layout.group_stride * usize::from(has_residue),
                partial: work.partial_stride,
                partial_residue: work.partial_stride * usize::from(work.partial_is_compensated),
                sorted_samples: layout.lanes * problem.samples * usize::from(unsorts),
            },
        })
    }
}
