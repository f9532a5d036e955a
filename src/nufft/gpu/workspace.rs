//! The memory that a transform works in, for as many groups of coils as fit.

use std::ops::Range;

use crate::Result;
use crate::backend::{Gpu, Memory};
use crate::fft::gpu::{Fft, Layout, groups_in_sweep};
use crate::nufft::engine::Problem;

/// What a matrix needs besides the grid.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Needs {
    pub residue: bool,
    /// Room for this many samples of each coil. They are so many that a sweep takes only one group.
    pub sorted_samples: usize,
}

pub(super) struct Workspace {
    pub grid: Memory,
    pub scratch: Memory,
    /// A second grid for spreading, which leaves it zero again.
    pub residue: Memory,
    pub residue_is_zero: bool,
    /// What scales each coil's sums in fixed point.
    pub exponents: Memory,
    pub sorted_samples: Memory,
    provided: Option<Needs>,
    groups: usize,
    lanes: usize,
}

impl Workspace {
    pub fn empty(gpu: &Gpu) -> Result<Self> {
        Self::allocate(gpu, [0; 5], 0, 0)
    }

    fn allocate(gpu: &Gpu, per_group: [usize; 5], groups: usize, lanes: usize) -> Result<Self> {
        let [grid, scratch, residue, exponents, sorted_samples] =
            per_group.map(|bytes| gpu.allocate(groups * bytes));
        Ok(Self {
            grid: grid?,
            scratch: scratch?,
            residue: residue?,
            residue_is_zero: false,
            exponents: exponents?,
            sorted_samples: sorted_samples?,
            provided: None,
            groups,
            lanes,
        })
    }

    /// Grows to meet `needs` as well as all earlier ones, or else stays as it is.
    pub fn provide(
        &mut self,
        gpu: &Gpu,
        problem: &Problem,
        coils_together: usize,
        layout: &Layout,
        fft: &Fft,
        needs: Needs,
    ) -> Result<()> {
        let earlier = self.provided.unwrap_or_default();
        let needs = Needs {
            residue: needs.residue || earlier.residue,
            sorted_samples: needs.sorted_samples.max(earlier.sorted_samples),
        };
        if self.provided == Some(needs) {
            return Ok(());
        }
        let bytes = |length: usize| length * problem.precision.complex_bytes();
        if needs.residue == earlier.residue && earlier.sorted_samples > 0 {
            self.sorted_samples = gpu.allocate(bytes(layout.lanes * needs.sorted_samples))?;
            self.provided = Some(needs);
            return Ok(());
        }
        let per_group = [
            bytes(layout.group_stride),
            fft.scratch_bytes_per_group(),
            bytes(layout.group_stride) * usize::from(needs.residue),
            layout.lanes * size_of::<u32>() * usize::from(problem.reproducible),
            bytes(layout.lanes * needs.sorted_samples),
        ];
        let together = coils_together / layout.lanes;
        let total = together * per_group.iter().sum::<usize>();
        gpu.make_room(total as u64)?;
        // Half of what is free stays for the caller's arrays.
        let allowance = (gpu.available_bytes()? / 2).min(gpu.capabilities().max_allocation_bytes);
        let all_groups = problem.batch.div_ceil(layout.lanes);
        let groups = match needs.sorted_samples {
            0 => (together
                * groups_in_sweep(all_groups.div_ceil(together), total, allowance as usize))
            .min(all_groups),
            _ => 1,
        };
        *self = Self::allocate(gpu, per_group, groups, layout.lanes)?;
        self.provided = Some(needs);
        Ok(())
    }

    /// The coils that are transformed together.
    pub fn sweeps(&self, batch: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let coils = self.groups * self.lanes;
        (0..batch)
            .step_by(coils)
            .map(move |first| first..batch.min(first + coils))
    }

    /// Prepares all but the grid for spreading `coils`, which must end by setting `residue_is_zero`.
    pub fn clear(&mut self, coils: &Range<usize>) -> Result<()> {
        let groups = coils.len().div_ceil(self.lanes);
        if !std::mem::take(&mut self.residue_is_zero) {
            self.residue.clear(self.residue.bytes())?;
        }
        self.exponents
            .clear(self.exponents.bytes() / self.groups * groups)
    }
}
