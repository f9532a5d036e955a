//! How the grid is cut into tiles.

use std::ops::Range;

use crate::fft::Axis;
use crate::fft::cpu::as_three;

/// Tiles grow while a local copy is this small, which keeps it in the second-level cache,
const TILE_BYTES: usize = 256 << 10;
/// and while there are this many for the threads to share.
const MIN_TILES: usize = 64;

const MIN_SIDE: usize = 8;
const MAX_SIDE: usize = 1 << 14;

/// A sample belongs to the tile that holds its start cell. A local copy of a tile also has the
/// cells that its samples reach, so that nothing wraps around there.
#[derive(Clone, Debug)]
pub(super) struct Tiling {
    pub cells: [usize; 3],
    pub widths: [usize; 3],
    /// The start cells of a tile along each axis. The last tile may have fewer.
    pub sides: [usize; 3],
    /// Tiles along each axis: one, or an even number, so that two colours alternate all round.
    pub counts: [usize; 3],
    /// The shape of every local copy.
    pub local: [usize; 3],
}

impl Tiling {
    /// `cell_bytes` is the size of the largest cell, and `vector_cells` how many of the smallest
    /// fill a vector.
    pub fn new(axes: &[Axis], cell_bytes: usize, vector_cells: usize) -> Self {
        let cells = as_three(axes, 1, |axis| axis.cells);
        let widths = as_three(axes, 1, |axis| axis.width);
        let mut tiling = Self::with_sides(cells, widths, [MIN_SIDE; 3], vector_cells);
        loop {
            // The side with the largest share of overlap grows. Long rows are also faster to copy.
            let overlap = |&axis: &usize| {
                (widths[axis] + axis / 2 * 2 * vector_cells) * MAX_SIDE / tiling.sides[axis]
            };
            let can_grow = |&axis: &usize| tiling.sides[axis] < cells[axis].min(MAX_SIDE);
            let Some(axis) = (0..3).filter(can_grow).max_by_key(overlap) else {
                return tiling;
            };
            let mut sides = tiling.sides;
            sides[axis] += sides[axis] / 2;
            let grown = Self::with_sides(cells, widths, sides, vector_cells);
            // Where tiles hardly overlap, the cache is of more use to the samples that pass through.
            let overlaps_little = tiling.local_cells() < 2 * tiling.sides.iter().product::<usize>();
            let most_bytes = TILE_BYTES >> usize::from(overlaps_little);
            if grown.local_cells() * cell_bytes > most_bytes || grown.len() < MIN_TILES {
                return tiling;
            }
            tiling = grown;
        }
    }

    fn with_sides(
        cells: [usize; 3],
        widths: [usize; 3],
        least: [usize; 3],
        vector_cells: usize,
    ) -> Self {
        let sides = [0, 1, 2].map(|axis| {
            // No tile may reach past its neighbour, not even past the last and shortest.
            let (cells, reach) = (cells[axis], widths[axis] - 1);
            let fits = |&side: &usize| {
                cells.div_ceil(side).is_multiple_of(2) && (cells - 1) % side + 1 >= reach
            };
            (least[axis].max(reach)..cells).find(fits).unwrap_or(cells)
        });
        let counts = [0, 1, 2].map(|axis| cells[axis].div_ceil(sides[axis]));
        // Kernels move whole vectors, which overhang the last tap. An odd number in a row spreads
        // a sample's rows over the sets of the cache.
        let row = sides[2] - 1 + widths[2].next_multiple_of(vector_cells);
        let row = (row.div_ceil(vector_cells) | 1) * vector_cells;
        let local = [sides[0] + widths[0] - 1, sides[1] + widths[1] - 1, row];
        Self {
            cells,
            widths,
            sides,
            counts,
            local,
        }
    }

    pub fn len(&self) -> usize {
        self.counts.iter().product()
    }

    pub fn local_cells(&self) -> usize {
        self.local.iter().product()
    }

    /// The distances between neighbours in a local copy, in cells.
    pub fn local_strides(&self) -> [usize; 3] {
        [self.local[1] * self.local[2], self.local[2], 1]
    }

    fn positions(&self, tile: usize) -> [usize; 3] {
        let [_, rows, columns] = self.counts;
        [tile / columns / rows, tile / columns % rows, tile % columns]
    }

    /// Tiles of one colour, below 8, reach no cell in common.
    pub fn colour(&self, tile: usize) -> usize {
        (self.positions(tile).iter()).fold(0, |colour, position| 2 * colour + position % 2)
    }

    /// The cells that a tile's samples can reach, before they wrap around.
    pub fn reach(&self, tile: usize) -> [Range<usize>; 3] {
        let positions = self.positions(tile);
        [0, 1, 2].map(|axis| {
            let origin = positions[axis] * self.sides[axis];
            origin..self.cells[axis].min(origin + self.sides[axis]) + self.widths[axis] - 1
        })
    }
}
