//! The samples, sorted by tile.

use std::ops::Range;

use rayon::prelude::*;

use super::grouping;
use super::locate::{BATCH, Locator};
use super::schedule::Schedule;
use super::tiling::Tiling;
use super::weights::BLOCK;
use crate::Result;
use crate::cpu::simd::{Lane, Simd, prefetch, prefetch_run};
use crate::cpu::{Disjoint, zeroed_vec};
use crate::nufft::engine::Problem;
use crate::nufft::rows::Rows;

/// The fewest samples worth a thread of their own while sorting.
const MIN_SHARE: usize = 1 << 14;

pub(super) struct Points<T> {
    pub records: Records<T>,
    pub schedule: Schedule,
}

/// A record for each sample, in the caller's order within a tile.
///
/// Records are stored in blocks of [`BLOCK`], as `[block][field][sample]`. Kernels thus read one
/// stream, in whole vectors.
pub(super) struct Records<T> {
    reals: Vec<T>,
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
    const HEADER: usize = size_of::<[[u32; BLOCK]; 2]>() / size_of::<T>();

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
        std::iter::from_fn(move || {
            let ahead = (samples.start / BLOCK + 3) * self.stride;
            prefetch_run(self.reals.as_ptr().wrapping_add(ahead), self.stride);
            let fields = (!samples.is_empty()).then(|| self.first_of(samples.clone()))?;
            samples.start += fields.within.len();
            Some(fields)
        })
    }
}

impl<T: Lane> Points<T> {
    pub fn new<S: Simd>(
        simd: S,
        problem: &Problem,
        rows: &Rows<'_>,
        tiling: &Tiling,
    ) -> Result<Self> {
        let (samples, tiles) = (problem.samples, tiling.len());
        let shares = (samples / MIN_SHARE.max(tiles)).clamp(1, rayon::current_num_threads());
        let share = |i: usize| {
            i * samples.div_ceil(shares)..samples.min((i + 1) * samples.div_ceil(shares))
        };
        let locator = Locator {
            axes: &problem.axes,
            places: grouping::places(&problem.axes),
            rows,
            tiling,
        };

        // A counting sort. Each share of the samples counts, and later fills, its own part of a tile.
        let mut places: Vec<u32> = zeroed_vec(shares * tiles)?;
        places
            .par_chunks_mut(tiles)
            .enumerate()
            .for_each(|(i, counts)| {
                locator.for_batches(simd, share(i), |batch, located| {
                    for &tile in &located.tiles[..batch.len()] {
                        counts[tile as usize] += 1;
                    }
                });
            });
        let mut ends: Vec<u32> = zeroed_vec(tiles)?;
        let mut next = 0;
        for (tile, end) in ends.iter_mut().enumerate() {
            for place in places[tile..].iter_mut().step_by(tiles) {
                next += std::mem::replace(place, next);
            }
            *end = next;
        }

        let values = match rows {
            Rows::Computed { .. } => problem.axes.len(),
            Rows::Stored { .. } => problem.axes.iter().map(|axis| 2 * axis.width).sum(),
        };
        let stride = Records::<T>::HEADER + values * BLOCK;
        // The spare block lets a reader look one block ahead.
        let mut reals = zeroed_vec((samples.div_ceil(BLOCK) + 1).saturating_mul(stride))?;
        let sorted = Disjoint::new(&mut reals);
        places
            .par_chunks_mut(tiles)
            .enumerate()
            .for_each(|(i, places)| {
                // SAFETY: the places come from the counts of the same shares.
                unsafe { place(simd, &locator, share(i), places, &sorted, stride) }
            });
        let records = Records { reals, stride };
        let schedule = Schedule::new(simd, tiling, &ends, &records, problem.plain_terms);
        Ok(Self { records, schedule })
    }
}

/// Writes the records of `samples` to the next places of their tiles.
///
/// # Safety
/// From each of `places` on, this call must own as many records as the tile has among `samples`.
unsafe fn place<T: Lane, S: Simd>(
    simd: S,
    locator: &Locator<'_>,
    samples: Range<usize>,
    places: &mut [u32],
    to: &Disjoint<'_, T>,
    stride: usize,
) {
    let header = Records::<T>::HEADER;
    let (words, stride_words) = (to.cast::<u32>(), stride * size_of::<T>() / size_of::<u32>());
    let columns = (stride - header) / BLOCK;
    locator.for_batches(simd, samples, |batch, located| {
        // Where each record's first word and first value go. All are asked for before any is written.
        let mut targets = [(0, 0); BATCH];
        for (target, &tile) in targets.iter_mut().zip(&located.tiles[..batch.len()]) {
            let place = places[tile as usize] as usize;
            places[tile as usize] += 1;
            let (block, within) = (place / BLOCK, place % BLOCK);
            *target = (
                block * stride_words + within,
                block * stride + header + within,
            );
            prefetch(words.as_ptr().wrapping_add(target.0));
            prefetch(words.as_ptr().wrapping_add(target.0 + BLOCK));
            for column in 0..columns.min(3) {
                prefetch(to.as_ptr().wrapping_add(target.1 + column * BLOCK));
            }
        }
        let targets = &targets[..batch.len()];
        for ((&(word, _), sample), cell) in targets.iter().zip(batch.clone()).zip(located.cells) {
            // SAFETY: the caller owns this record.
            unsafe {
                words.part(word, 1)[0] = sample as u32;
                words.part(word + BLOCK, 1)[0] = cell;
            }
        }
        for column in 0..columns {
            let (values, step): (&[f64], _) = match locator.rows {
                Rows::Computed { .. } => (&located.arguments[column], 1),
                Rows::Stored { weights, .. } => (
                    &bytemuck::cast_slice(weights)[batch.start * columns + column..],
                    columns,
                ),
            };
            for (i, &(_, first)) in targets.iter().enumerate() {
                // SAFETY: as above.
                unsafe { to.part(first + column * BLOCK, 1)[0] = T::rounded(values[i * step]) };
            }
        }
    });
}
