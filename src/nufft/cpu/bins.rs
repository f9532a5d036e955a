//! A second counting sort, within each tile, so that a sample finds most of its cells in the
//! first-level cache.

use std::ops::Range;

use rayon::prelude::*;

use super::records::{Records, Shared};
use super::schedule::Schedule;
use super::tiling::Tiling;
use super::weights::BLOCK;
use crate::cpu::CACHE_LINE;
use crate::cpu::simd::{Lane, prefetch_run};

/// The most samples that are sorted together, which keeps their records in the second-level cache.
const MAX_SORTED: usize = 1 << 13;

/// What the samples of a bin reach should be this small, to stay in the first-level cache.
const BIN_BYTES: usize = 24 << 10;

/// Boxes of start cells, numbered so that consecutive ones are neighbours across the rows.
pub(super) struct Bins {
    /// For each cell of a local copy.
    of_cell: Vec<u32>,
    len: usize,
}

/// One thread's working memory.
#[derive(Default)]
struct Scratch {
    counts: Vec<u32>,
    bins: Vec<u32>,
    /// Where each record comes from.
    order: Vec<u32>,
    /// One field of the records, in their old order.
    field: Vec<u64>,
}

impl Bins {
    /// Bins are one row high. They grow across the planes and then along the rows, while they fit in the cache.
    pub fn new(tiling: &Tiling, cell_bytes: usize) -> Self {
        let ([planes, rows, width], line) = (tiling.widths, CACHE_LINE.div_ceil(cell_bytes));
        let fitting = BIN_BYTES / (rows * cell_bytes);
        // A run seldom starts on a cache line.
        let overhang = width - 1 + line / 2;
        let deep = (fitting / (line + overhang))
            .saturating_sub(planes - 1)
            .clamp(1, tiling.sides[0]);
        let long = (fitting / (deep + planes - 1))
            .saturating_sub(overhang)
            .max(line);
        let sides = [deep, 1, long];
        let [planes, rows, columns] =
            [0, 1, 2].map(|axis| tiling.local[axis].div_ceil(sides[axis]));
        let mut of_cell = Vec::with_capacity(tiling.local_cells());
        for z in 0..tiling.local[0] {
            for y in 0..tiling.local[1] {
                let first = z / sides[0] * rows + y / sides[1];
                let bins = (0..columns).map(|x| (x * planes * rows + first) as u32);
                let cells = bins.flat_map(|bin| std::iter::repeat_n(bin, sides[2]));
                of_cell.extend(cells.take(tiling.local[2]));
            }
        }
        let len = planes * rows * columns;
        Self { of_cell, len }
    }

    /// No sample crosses a carry, so the cells take the same terms between two of them as before.
    pub fn sort<T: Lane>(&self, schedule: &Schedule, records: &mut Records<T>) {
        let records = records.shared();
        (schedule.pieces.par_iter()).for_each_init(Scratch::default, |scratch, piece| {
            for plain in piece.plain_parts() {
                for first in plain.clone().step_by(MAX_SORTED) {
                    let samples = first..plain.end.min(first + MAX_SORTED);
                    // SAFETY: each sample is in one piece.
                    unsafe { self.sort_part(&records, samples, scratch) };
                }
            }
        });
    }

    /// # Safety
    /// Nothing else may use the records of `samples`.
    unsafe fn sort_part<T: Lane>(
        &self,
        records: &Shared<'_, T>,
        samples: Range<usize>,
        scratch: &mut Scratch,
    ) {
        let Scratch {
            counts,
            bins,
            order,
            field,
        } = scratch;
        // SAFETY: the caller owns the records, and one field of them is in use at a time.
        let (indices, cells) = unsafe {
            (
                || records.indices(samples.clone()),
                || records.cells(samples.clone()),
            )
        };
        if follow_readouts(indices()) {
            return;
        }
        let blocks =
            samples.start / BLOCK * records.stride..samples.end.div_ceil(BLOCK) * records.stride;
        prefetch_run(
            records.reals.as_ptr().wrapping_add(blocks.start),
            blocks.len(),
        );
        bins.clear();
        for cells in cells() {
            bins.extend(cells.iter().map(|&cell| self.of_cell[cell as usize]));
        }
        counts.clear();
        counts.resize(self.len, 0);
        order.resize(samples.len(), 0);
        sorted_order(bins, counts, order);
        field.resize(samples.len(), 0);
        permute(indices, order, bytemuck::cast_slice_mut(field));
        permute(cells, order, bytemuck::cast_slice_mut(field));
        for column in 0..records.columns() {
            // SAFETY: as above.
            let values = || unsafe { records.values(column, samples.clone()) };
            permute(values, order, bytemuck::cast_slice_mut(field));
        }
    }
}

/// Whether most of the first samples follow another in the caller's arrays. Such samples are close
/// in the grid already, and their values share cache lines.
fn follow_readouts<'a>(indices: impl Iterator<Item = &'a mut [u32]>) -> bool {
    let (mut pairs, mut neighbours) = (0, 0);
    for indices in indices.take(8) {
        pairs += indices.len() - 1;
        neighbours += indices
            .windows(2)
            .filter(|pair| pair[0] + 1 == pair[1])
            .count();
    }
    2 * neighbours >= pairs
}

/// Lists the places of `bins` bin by bin. `counts` are zero at first.
fn sorted_order(bins: &[u32], counts: &mut [u32], order: &mut [u32]) {
    bins.iter().for_each(|&bin| counts[bin as usize] += 1);
    let mut next = 0;
    for count in &mut *counts {
        next += std::mem::replace(count, next);
    }
    for (place, &bin) in bins.iter().enumerate() {
        let next = counts[bin as usize];
        counts[bin as usize] = next + 1;
        order[next as usize] = place as u32;
    }
}

/// Puts a field, which comes in parts, in this `order`.
fn permute<'a, E: Copy + 'a, I: Iterator<Item = &'a mut [E]>>(
    parts: impl Fn() -> I,
    order: &[u32],
    old: &mut [E],
) {
    let mut first = 0;
    for part in parts() {
        old[first..first + part.len()].copy_from_slice(part);
        first += part.len();
    }
    first = 0;
    for part in parts() {
        for (value, &place) in part.iter_mut().zip(&order[first..]) {
            *value = old[place as usize];
        }
        first += part.len();
    }
}
