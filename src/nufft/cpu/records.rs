//! What the kernels know of each sample.

use std::ops::Range;

use bytemuck::Pod;

use super::weights::BLOCK;
use crate::Result;
use crate::budget::{Budget, Claim};
use crate::cpu::simd::{Lane, prefetch_run};
use crate::cpu::{Disjoint, zeroed_vec};

/// A record for each sample, sorted by tile. Within a tile they are in the caller's order, unless `bins.rs` sorts them again.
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
    /// Those of the samples that come a block later, which need not exist.
    pub later_indices: &'a [u32],
    /// The start cells in the local copy of their tile.
    pub cells: &'a [u32],
    /// For the whole block: a polynomial's argument for each axis, or else the real and the
    /// imaginary part of each stored weight.
    pub values: &'a [[T; BLOCK]],
    /// Where these records are in the block.
    pub within: Range<usize>,
}

/// [`Records`] that several tasks write at once.
pub(super) struct Shared<'a, T> {
    pub reals: Disjoint<'a, T>,
    /// The reals of one block.
    pub stride: usize,
}

impl<T: Lane> Shared<'_, T> {
    /// The values in a record.
    pub fn columns(&self) -> usize {
        (self.stride - Records::<T>::HEADER) / BLOCK
    }

    /// # Safety
    /// Nothing else may use the indices of `samples`.
    pub unsafe fn indices(&self, samples: Range<usize>) -> impl Iterator<Item = &mut [u32]> {
        // SAFETY: the caller's promise.
        unsafe { self.field(0, samples) }
    }

    /// # Safety
    /// Nothing else may use the cells of `samples`.
    pub unsafe fn cells(&self, samples: Range<usize>) -> impl Iterator<Item = &mut [u32]> {
        // SAFETY: the caller's promise.
        unsafe { self.field(BLOCK, samples) }
    }

    /// # Safety
    /// Nothing else may use this value of `samples`.
    pub unsafe fn values(
        &self,
        column: usize,
        samples: Range<usize>,
    ) -> impl Iterator<Item = &mut [T]> {
        // SAFETY: the caller's promise.
        unsafe { self.field(Records::<T>::HEADER + column * BLOCK, samples) }
    }

    /// The field that begins `first` of its elements into a block, block by block.
    ///
    /// # Safety
    /// Nothing else may use this field of `samples`.
    unsafe fn field<E: Pod>(
        &self,
        first: usize,
        samples: Range<usize>,
    ) -> impl Iterator<Item = &mut [E]> {
        let (elements, stride) = (
            self.reals.cast::<E>(),
            self.stride * size_of::<T>() / size_of::<E>(),
        );
        (samples.start / BLOCK..samples.end.div_ceil(BLOCK)).map(move |block| {
            let (start, end) = (
                samples.start.max(block * BLOCK),
                samples.end.min((block + 1) * BLOCK),
            );
            // SAFETY: the caller's promise, and the parts do not overlap.
            unsafe { elements.part(block * stride + first + start % BLOCK, end - start) }
        })
    }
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

    /// Makes room for `samples` records, to be overwritten, and returns it.
    /// An error leaves the old records.
    pub fn make_room(&mut self, samples: usize) -> Result<Shared<'_, T>> {
        let needed = self.reals_for(samples);
        // Mapping fresh pages can take as long as the sort, so memory that about fits is kept.
        if !(self.reals.len() / 2..=self.reals.len()).contains(&needed) {
            let claim = self.budget.claim((needed * size_of::<T>()) as u64)?;
            (self.reals, self._claim) = (zeroed_vec(needed)?, Some(claim));
        }
        Ok(self.shared())
    }

    /// For tasks that each write some of the records.
    pub fn shared(&mut self) -> Shared<'_, T> {
        Shared {
            reals: Disjoint::new(&mut self.reals),
            stride: self.stride,
        }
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
        let later = bytemuck::cast_slice(&self.reals[(block + 1) * self.stride..][..Self::HEADER]);
        Fields {
            indices: &indices[within.clone()],
            later_indices: &later[within.clone()],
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
