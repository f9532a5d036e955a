//! The samples, sorted by tile.

use std::ops::Range;

use rayon::prelude::*;

use super::schedule::Schedule;
use super::tiling::Tiling;
use super::weights::BLOCK;
use crate::Result;
use crate::cpu::simd::{Lane, Simd, kernel};
use crate::cpu::{Disjoint, zeroed_vec};
use crate::nufft::engine::Problem;
use crate::nufft::rows::Rows;

/// The fewest samples worth a thread of their own while sorting.
const MIN_SHARE: usize = 1 << 14;

/// Every array has two spare blocks at its end, so that kernels can read past the last sample.
pub(super) struct Points<T> {
    /// Each sample's place in the caller's order, which is kept within a tile.
    pub indices: Vec<u32>,
    /// Each sample's start cell in the local copy of its tile.
    pub cells: Vec<u32>,
    /// `[column][sample]`: a polynomial's argument for each axis, or else the real and the
    /// imaginary part of each stored weight.
    values: Vec<T>,
    pub schedule: Schedule,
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
        let sorter = Sorter {
            problem,
            rows,
            tiling,
        };

        // A counting sort. Each share of the samples counts, and later fills, its own part of a tile.
        let mut places: Vec<u32> = zeroed_vec(shares * tiles)?;
        (places.par_chunks_mut(tiles).enumerate())
            .for_each(|(i, counts)| sorter.count(simd, share(i), counts));
        let mut ends: Vec<u32> = zeroed_vec(tiles)?;
        let mut next = 0;
        for (tile, end) in ends.iter_mut().enumerate() {
            for place in places[tile..].iter_mut().step_by(tiles) {
                next += std::mem::replace(place, next);
            }
            *end = next;
        }

        let len = samples + 2 * BLOCK;
        let columns = match rows {
            Rows::Computed { .. } => problem.axes.len(),
            Rows::Stored { .. } => problem.axes.iter().map(|axis| 2 * axis.width).sum(),
        };
        let (mut indices, mut cells) = (zeroed_vec(len)?, zeroed_vec(len)?);
        let mut values = zeroed_vec(columns * len)?;
        let sorted = Sorted {
            indices: Disjoint::new(&mut indices),
            cells: Disjoint::new(&mut cells),
            values: Disjoint::new(&mut values),
            len,
            columns,
        };
        places
            .par_chunks_mut(tiles)
            .enumerate()
            .for_each(|(i, places)| {
                // SAFETY: the places come from the counts of the same shares.
                unsafe { sorter.place(simd, share(i), places, &sorted) }
            });
        let schedule = Schedule::new(tiling, &ends, &cells, problem.plain_terms);
        Ok(Self {
            indices,
            cells,
            values,
            schedule,
        })
    }

    /// A block of one column, from sample `first` on.
    #[inline(always)]
    pub fn column(&self, column: usize, first: usize) -> &[T] {
        &self.values[column * self.indices.len() + first..][..BLOCK]
    }
}

struct Sorted<'a, T> {
    indices: Disjoint<'a, u32>,
    cells: Disjoint<'a, u32>,
    values: Disjoint<'a, T>,
    len: usize,
    columns: usize,
}

struct Sorter<'a> {
    problem: &'a Problem,
    rows: &'a Rows<'a>,
    tiling: &'a Tiling,
}

impl Sorter<'_> {
    /// A sample's tile, its cell there, and its polynomials' arguments.
    #[inline(always)]
    fn locate(&self, sample: usize) -> (usize, u32, [f64; 3]) {
        let axes = &self.problem.axes;
        let (mut tile, mut cell, mut arguments) = (0, 0, [0.0; 3]);
        for (column, axis) in (3 - axes.len()..3).enumerate() {
            let (start, argument) = self.rows.locate(axes, sample, column);
            let position = self.tiling.position_of(axis, start);
            tile = tile * self.tiling.counts[axis] + position;
            cell = cell * self.tiling.local[axis] + start as usize
                - self.tiling.origin(axis, position);
            arguments[column] = argument;
        }
        (tile, cell as u32, arguments)
    }

    fn count<S: Simd>(&self, simd: S, samples: Range<usize>, counts: &mut [u32]) {
        kernel!(simd, {
            for sample in samples {
                counts[self.locate(sample).0] += 1;
            }
        })
    }

    /// # Safety
    /// From each of `places` on, this call must own as many elements as `count` found for the tile.
    unsafe fn place<T: Lane, S: Simd>(
        &self,
        simd: S,
        samples: Range<usize>,
        places: &mut [u32],
        to: &Sorted<'_, T>,
    ) {
        kernel!(simd, {
            for sample in samples {
                let (tile, cell, arguments) = self.locate(sample);
                let place = places[tile] as usize;
                places[tile] += 1;
                // SAFETY: the caller owns this place.
                unsafe {
                    to.indices.part(place, 1)[0] = sample as u32;
                    to.cells.part(place, 1)[0] = cell;
                }
                let values = match self.rows {
                    Rows::Computed { .. } => &arguments[..],
                    Rows::Stored { weights, .. } => {
                        &bytemuck::cast_slice(weights)[sample * to.columns..]
                    }
                };
                for (column, &value) in values[..to.columns].iter().enumerate() {
                    // SAFETY: as above.
                    unsafe { to.values.part(column * to.len + place, 1)[0] = T::rounded(value) };
                }
            }
        })
    }
}
