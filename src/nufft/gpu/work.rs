//! Cuts the sorted samples into items, and decides how each one's sums reach the grid.
//!
//! Plain atomics serve where few terms meet, and two-sum atomics elsewhere. A reproducible plan
//! spreads in rounds within which no two items overlap; the items of a crowded tile then go to
//! partial tiles, which are summed in order.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::tiling::{Tiling, WARP, X, Y, Z};
use super::tuning::Tuning;
use crate::nufft::engine::Problem;

/// A residue takes one term from each item of a tile, uncompensated. This many lose under 1e-7.
const MAX_PIECES: usize = 8192;

/// As in `kernels/pell_item.h`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Item {
    origin: i64,
    target: i64,
    first: u32,
    end: u32,
    room_x: u32,
    room_y: u32,
    room_z: u32,
    compensated: u32,
}

/// As in `kernels/pell_merge.cl`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Merge {
    first_item: u32,
    item_count: u32,
    plane: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    Spread,
    SpreadToPartialTiles,
    AddPartialTiles,
    AddResidue,
}

/// One launch of the adjoint.
#[derive(Clone, Debug)]
pub(super) struct Step {
    pub action: Action,
    /// Items to spread, or merges to add.
    pub range: Range<usize>,
}

#[derive(Default)]
pub(super) struct Work {
    pub items: Vec<Item>,
    pub merges: Vec<Merge>,
    pub steps: Vec<Step>,
    /// The complex elements that hold one group's partial tiles.
    pub partial_stride: usize,
    pub partial_is_compensated: bool,
}

/// Some planes of one box, and their samples.
struct Bin {
    /// All of its samples as one item.
    whole: Item,
    planes: Range<usize>,
    round: usize,
    /// The most samples that reach one plane.
    depth: usize,
}

struct Cutter<'a> {
    tuning: &'a Tuning,
    problem: &'a Problem,
    strides: [usize; 3],
    begins: &'a [u32],
}

impl Work {
    /// `begins` is where each key's samples begin; `strides` are the grid's, along z, y and x.
    pub fn new(problem: &Problem, tuning: &Tuning, strides: [usize; 3], begins: &[u32]) -> Self {
        let cutter = Cutter {
            tuning,
            problem,
            strides,
            begins,
        };
        let (mut partial, mut direct): (Vec<Bin>, Vec<Bin>) = (cutter.bins().into_iter())
            .partition(|bin| problem.reproducible && cutter.pieces(bin).len() > 1);
        let mut work = Self::default();

        partial.sort_by_key(|bin| bin.round);
        for round in partial.chunk_by(|a, b| a.round == b.round) {
            let first_merge = work.merges.len();
            for bin in round {
                let first_item = work.items.len();
                for mut item in cutter.pieces(bin) {
                    let tile = cutter.partial_tile(work.items.len());
                    item.target = tile.start as i64 - (bin.planes.start * strides[Z]) as i64;
                    work.partial_stride = work.partial_stride.max(tile.end);
                    work.partial_is_compensated |= item.compensated != 0;
                    work.items.push(item);
                }
                work.merges
                    .extend(cutter.merges(bin, first_item..work.items.len()));
            }
            work.steps.push(Step {
                action: Action::AddPartialTiles,
                range: first_merge..work.merges.len(),
            });
        }
        if !partial.is_empty() {
            work.steps.insert(
                0,
                Step {
                    action: Action::SpreadToPartialTiles,
                    range: 0..work.items.len(),
                },
            );
        }

        let first_merge = work.merges.len();
        direct.sort_by_key(|bin| bin.round);
        for round in direct.chunk_by(|a, b| a.round == b.round) {
            let first_of_round = work.items.len();
            for bin in round {
                let first_item = work.items.len();
                work.items.extend(cutter.pieces(bin));
                if work.items[first_item].compensated != 0 {
                    work.merges
                        .extend(cutter.merges(bin, first_item..work.items.len()));
                }
            }
            work.steps.push(Step {
                action: Action::Spread,
                range: first_of_round..work.items.len(),
            });
        }
        if work.merges.len() > first_merge {
            work.steps.push(Step {
                action: Action::AddResidue,
                range: first_merge..work.merges.len(),
            });
        }
        work
    }
}

impl Cutter<'_> {
    fn tiling(&self) -> &Tiling {
        &self.tuning.tiling
    }

    /// How many boxes in a row can reach one cell.
    fn overlap(&self, axis: usize) -> usize {
        self.tiling()
            .extent(axis)
            .div_ceil(self.tiling().steps[axis])
    }

    /// The boxes that hold samples, halved along z while they hold too many.
    fn bins(&self) -> Vec<Bin> {
        let (tiling, shape) = (self.tiling(), &self.tiling().shape);
        let columns = tiling.boxes(Y) * tiling.boxes(X);
        let mut bins = Vec::new();
        // A bin is as tall as a window, so only neighbours in a column overlap.
        let mut odd_in_column = vec![false; columns];
        let mut pending = Vec::new();
        for index in 0..tiling.boxes(Z) * columns {
            let begins = &self.begins[index * tiling.steps[Z]..];
            let column = index % columns;
            let position = [
                index / columns,
                column / tiling.boxes(X),
                column % tiling.boxes(X),
            ];
            let start = [Z, Y, X].map(|axis| position[axis] * tiling.steps[axis]);
            let origin = [Z, Y, X]
                .map(|axis| start[axis] * self.strides[axis])
                .iter()
                .sum::<usize>() as i64;
            let room = [Z, Y, X]
                .map(|axis| tiling.extent(axis).min(shape.padded(axis) - start[axis]) as u32);
            pending.push(0..tiling.steps[Z]);
            while let Some(planes) = pending.pop() {
                let (first, end) = (begins[planes.start], begins[planes.end]);
                if first == end {
                    continue;
                }
                if (end - first) as usize > self.tuning.item_samples
                    && planes.len() > shape.widths[Z]
                {
                    let middle = planes.start + planes.len() / 2;
                    pending.extend([middle..planes.end, planes.start..middle]);
                    continue;
                }
                odd_in_column[column] ^= true;
                let colour =
                    position[Y] % self.overlap(Y) * self.overlap(X) + position[X] % self.overlap(X);
                let round = 2 * colour + usize::from(odd_in_column[column]);
                let reaching = |plane: usize| {
                    begins[(plane + shape.widths[Z]).min(planes.end)] - begins[plane]
                };
                bins.push(Bin {
                    whole: Item {
                        origin,
                        target: origin,
                        first,
                        end,
                        room_x: room[X],
                        room_y: room[Y],
                        room_z: room[Z],
                        compensated: 0,
                    },
                    round: if self.problem.reproducible { round } else { 0 },
                    depth: planes.clone().map(reaching).max().unwrap_or(0) as usize,
                    planes,
                });
            }
        }
        bins
    }

    /// A bin's samples as items of even length.
    fn pieces(&self, bin: &Bin) -> impl ExactSizeIterator<Item = Item> + use<> {
        let Item { first, end, .. } = bin.whole;
        let count = (end - first) as usize;
        let pieces = count.div_ceil(self.tuning.item_samples).min(MAX_PIECES);
        let length = count.div_ceil(pieces).next_multiple_of(WARP);
        let atomic_terms = match self.problem.reproducible && pieces > 1 {
            true => 0,
            false => pieces * self.overlap(X) * self.overlap(Y) * 2,
        };
        let compensated =
            bin.depth.min(length).max(atomic_terms.min(bin.depth)) > self.problem.plain_terms;
        let whole = Item {
            compensated: compensated.into(),
            ..bin.whole
        };
        (first..end).step_by(length).map(move |first| Item {
            first,
            end: first + (end - first).min(length as u32),
            ..whole
        })
    }

    fn merges(&self, bin: &Bin, items: Range<usize>) -> impl Iterator<Item = Merge> + use<> {
        let end =
            (bin.planes.end + self.tiling().shape.widths[Z] - 1).min(bin.whole.room_z as usize);
        (bin.planes.start..end).map(move |plane| Merge {
            first_item: items.start as u32,
            item_count: items.len() as u32,
            plane: plane as u32,
        })
    }

    /// The elements that a partial tile spans. Tiles are packed side by side with the grid's
    /// strides, so that one kernel spreads to either.
    fn partial_tile(&self, index: usize) -> Range<usize> {
        let (tiling, shape) = (self.tiling(), &self.tiling().shape);
        let extent = |axis| tiling.extent(axis).min(shape.padded(axis));
        let (across_x, across_y) = match shape.has(Z) {
            true => (shape.padded(X) / extent(X), shape.padded(Y) / extent(Y)),
            false => (usize::MAX, 1),
        };
        let sizes = [2 * shape.widths[Z] - 1, extent(Y), extent(X)];
        let position = [
            index / across_x / across_y,
            index / across_x % across_y,
            index % across_x,
        ];
        let offset = |cells: [usize; 3]| {
            (0..3)
                .map(|axis| cells[axis] * self.strides[axis])
                .sum::<usize>()
        };
        let start = offset([Z, Y, X].map(|axis| position[axis] * sizes[axis]));
        start..start + offset(sizes.map(|size| size - 1)) + tiling.lanes
    }
}
