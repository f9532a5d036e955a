//! What the kernels know of each sample.

use std::ops::Range;

use super::weights::BLOCK;
use crate::Result;
use crate::budget::{Budget, Claim};
use crate::cpu::simd::{Lane, prefetch_run};
use crate::cpu::{Disjoint, zeroed_vec};

/// A record for each sample, in the caller's order within a tile.
///
/// Records are stored in blocks of [`BLOCK`], as `[block][field][sample]`. Kernels thus read one
/// stream, in whole vectors.
pub(super) struct Records<T> {
    reals: Vec<T>,
    budget: Budget,
    _claim: Option<Claim>,
    /// The reals of one block.
    stride: usize,
}

/// Consecutive records of one block.
pub(super) struct Fields<'a, T> {
    /// The samples' places in the caller's arrays.
    pub indices: &'a [u32],
    /// Their start cells in the local copy of their tile.
    pub cells: &'a [u32],
    /// For the whole block: a polynomial's argument for each axis, or else the real and the
    /// imaginary part of each stored weight.
    pub values: &'a [[T; BLOCK]],
    /// Where these records are in the block.
    pub within: Range<usize>,
}

impl<T: Lane> Records<T> {
    /// The reals that a block's indices and cells take up.
    pub const HEADER: usize = size_of::<[[u32; BLOCK]; 2]>() / size_of::<T>();

    /// No records yet, of `values` reals each.
    pub fn new(budget: &Budget, values: usize) -> Self {
        Self {
            reals: Vec::new(),
            budget: budget.clone(),
            _claim: None,
            stride: Self::HEADER + values * BLOCK,
        }
    }

    fn reals_for(&self, samples: usize) -> usize {
        // The spare block lets a reader look one block ahead.
        (samples.div_ceil(BLOCK) + 1).saturating_mul(self.stride)
    }

    /// How much more memory `samples` records take than the present ones.
    pub fn missing_bytes(&self, samples: usize) -> u64 {
        self.reals_for(samples).saturating_sub(self.reals.len()) as u64 * size_of::<T>() as u64
    }

    /// Makes room for `samples` records, to be overwritten, and returns it with the reals of one
    /// block. An error leaves the old records.
    pub fn make_room(&mut self, samples: usize) -> Result<(Disjoint<'_, T>, usize)> {
        let needed = self.reals_for(samples);
        // Mapping fresh pages can take as long as the sort, so memory that about fits is kept.
        if !(self.reals.len() / 2..=self.reals.len()).contains(&needed) {
            let claim = self.budget.claim((needed * size_of::<T>()) as u64)?;
            (self.reals, self._claim) = (zeroed_vec(needed)?, Some(claim));
        }
        Ok((Disjoint::new(&mut self.reals), self.stride))
    }

    /// Gives the first so many samples other places in the caller's arrays.
    pub fn move_indices(&mut self, samples: usize, place: impl Fn(u32) -> u32) {
        let blocks = self.reals.chunks_exact_mut(self.stride);
        let indices = blocks.flat_map(|block| &mut bytemuck::cast_slice_mut(block)[..BLOCK]);
        indices
            .take(samples)
            .for_each(|index| *index = place(*index));
    }

    /// The records of `samples`, as far as they are in the block of the first.
    #[inline(always)]
    pub fn first_of(&self, samples: Range<usize>) -> Fields<'_, T> {
        let (block, first) = (samples.start / BLOCK, samples.start % BLOCK);
        let within = first..BLOCK.min(first + samples.len());
        let (header, values) =
            self.reals[block * self.stride..][..self.stride].split_at(Self::HEADER);
        let (indices, cells) = bytemuck::cast_slice(header).split_at(BLOCK);
        Fields {
            indices: &indices[within.clone()],
            cells: &cells[within.clone()],
            values: values.as_chunks().0,
            within,
        }
    }

    /// The records of `samples` block by block, read ahead.
    #[inline(always)]
    pub fn of(&self, mut samples: Range<usize>) -> impl Iterator<Item = Fields<'_, T>> {
        // A call's result would be read back from the stack, behind every store of the last block.
        std::iter::from_fn(
            #[inline(always)]
            move || {
                let ahead = (samples.start / BLOCK + 3) * self.stride;
                prefetch_run(self.reals.as_ptr().wrapping_add(ahead), self.stride);
                let fields = (!samples.is_empty()).then(|| self.first_of(samples.clone()))?;
                samples.start += fields.within.len();
                Some(fields)
            },
        )
    }
}
