//! The memory that a transform works in, for as many groups of coils as fit.

use std::ops::Range;

use crate::Result;
use crate::backend::{Gpu, Memory};
use crate::fft::gpu::{Fft, Layout};
use crate::nufft::engine::Problem;

/// Past this size, more groups in a sweep keep a GPU no busier.
const AMPLE_BYTES: usize = 1 << 29;

/// What a matrix needs for each group of coils besides the grid. Lengths count complex elements.
#[derive(Clone, Copy)]
pub(super) struct Needs {
    pub residue: usize,
    pub partial: usize,
    pub partial_residue: usize,
    pub sorted_samples: usize,
}

pub(super) struct Workspace {
    pub grid: Memory,
    pub scratch: Memory,
    /// What two-sum atomics could not add to the grid. Adding it leaves it zero again.
    pub residue: Memory,
    pub residue_is_zero: bool,
    pub partial: Memory,
    pub partial_residue: Memory,
    pub sorted_samples: Memory,
    provided: Needs,
    groups: usize,
    lanes: usize,
}

impl Workspace {
    pub fn new(
        gpu: &Gpu,
        problem: &Problem,
        layout: &Layout,
        fft: &Fft,
        needs: &Needs,
    ) -> Result<Self> {
        let bytes = |length: usize| length * problem.precision.complex_bytes();
        let per_group = [
            bytes(layout.group_stride),
            fft.scratch_bytes_per_group(),
            bytes(needs.residue),
            bytes(needs.partial),
            bytes(needs.partial_residue),
            bytes(needs.sorted_samples),
        ];
        let total: usize = per_group.iter().sum();
        gpu.check_available(total as u64)?;
        // Half of what is free stays for the caller's arrays.
        let room = (gpu.available_bytes()? / 2).min(gpu.capabilities().max_allocation_bytes);
        let all_groups = problem.batch.div_ceil(layout.lanes);
        let fitting = (AMPLE_BYTES.min(room as usize) / total).clamp(1, all_groups);
        let groups = all_groups.div_ceil(all_groups.div_ceil(fitting));
        let [
            grid,
            scratch,
            residue,
            partial,
            partial_residue,
            sorted_samples,
        ] = per_group.map(|bytes| gpu.allocate(groups * bytes));
        Ok(Self {
            grid: grid?,
            scratch: scratch?,
            residue: residue?,
            residue_is_zero: false,
            partial: partial?,
            partial_residue: partial_residue?,
            sorted_samples: sorted_samples?,
            provided: *needs,
            groups,
            lanes: layout.lanes,
        })
    }

    pub fn serves(&self, needs: &Needs) -> bool {
        needs.residue <= self.provided.residue
            && needs.partial <= self.provided.partial
            && needs.partial_residue <= self.provided.partial_residue
            && needs.sorted_samples <= self.provided.sorted_samples
    }

    /// The coils that are transformed together.
    pub fn sweeps(&self, batch: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let coils = self.groups * self.lanes;
        (0..batch)
            .step_by(coils)
            .map(move |first| first..batch.min(first + coils))
    }

    /// Prepares for spreading `coils`, which must end by setting `residue_is_zero`.
    pub fn clear(&mut self, coils: &Range<usize>) -> Result<()> {
        let groups = coils.len().div_ceil(self.lanes);
        if !std::mem::take(&mut self.residue_is_zero) {
            self.residue.clear(self.residue.bytes())?;
        }
        for memory in [&mut self.grid, &mut self.partial, &mut self.partial_residue] {
            memory.clear(memory.bytes() / self.groups * groups)?;
        }
        Ok(())
    }
}
