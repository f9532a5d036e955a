//! A counting sort of the samples by tile.
//!
//! Each share of the samples counts, and later fills, its own part of every tile.

use std::ops::Range;

use rayon::prelude::*;

use super::grouping;
use super::locate::{BATCH, Locator};
use super::records::{Records, Shared};
use super::tiling::Tiling;
use super::weights::BLOCK;
use crate::Result;
use crate::cpu::simd::{Lane, Simd, prefetch};
use crate::cpu::zeroed_vec;
use crate::nufft::engine::Problem;
use crate::nufft::rows::Rows;

/// The fewest samples worth a thread of their own.
const MIN_SHARE: usize = 1 << 14;

/// Samples that are counted, and not yet moved.
pub(super) struct Sort<'a> {
    locator: Locator<'a>,
    samples: usize,
    share_len: usize,
    /// The first record of each part, `[share][tile]`.
    places: Vec<u32>,
    /// The end of each tile's records.
    pub ends: Vec<u32>,
}

impl<'a> Sort<'a> {
    pub fn count<S: Simd>(
        simd: S,
        problem: &'a Problem,
        rows: &'a Rows<'a>,
        tiling: &'a Tiling,
    ) -> Result<Self> {
        let (samples, tiles) = (problem.samples, tiling.len());
        let shares = (samples / MIN_SHARE.max(tiles)).clamp(1, rayon::current_num_threads());
        let share_len = samples.div_ceil(shares);
        let locator = Locator {
            axes: &problem.axes,
            places: grouping::places(&problem.axes),
            rows,
            tiling,
        };
        let mut places: Vec<u32> = zeroed_vec(shares * tiles)?;
        (places.par_chunks_mut(tiles).enumerate()).for_each(|(i, counts)| {
            locator.for_batches(simd, share(i, share_len, samples), |batch, located| {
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
        Ok(Self {
            locator,
            samples,
            share_len,
            places,
            ends,
        })
    }

    /// Replaces `records`, or else leaves them as they are.
    pub fn write<T: Lane, S: Simd>(mut self, simd: S, records: &mut Records<T>) -> Result<()> {
        let sorted = records.make_room(self.samples)?;
        (self.places.par_chunks_mut(self.ends.len()).enumerate()).for_each(|(i, places)| {
            let samples = share(i, self.share_len, self.samples);
            // SAFETY: the places come from the counts of the same shares.
            unsafe { place(simd, &self.locator, samples, places, &sorted) }
        });
        Ok(())
    }
}

fn share(index: usize, len: usize, samples: usize) -> Range<usize> {
    index * len..samples.min((index + 1) * len)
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
    records: &Shared<'_, T>,
) {
    let (header, to, stride) = (Records::<T>::HEADER, &records.reals, records.stride);
    let (words, stride_words) = (to.cast::<u32>(), stride * size_of::<T>() / size_of::<u32>());
    let columns = records.columns();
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
