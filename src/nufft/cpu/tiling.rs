//! How the grid is cut into tiles, and how a tile's cells move between the grid and a local copy.

use crate::cpu::simd::{Lane, Simd, Vector, kernel};
use crate::fft::cpu::{Layout, as_three};
use crate::nufft::engine::Problem;

/// Tiles grow while a local copy is this small.
const TILE_BYTES: usize = 32 << 10;

/// The most start cells along one axis of a tile.
const MAX_SIDE: usize = 1024;

/// A sample belongs to the tile that holds its start cell. A local copy of a tile also has the
/// cells that its samples reach, so that nothing wraps around there.
#[derive(Clone, Debug)]
pub(super) struct Tiling {
    pub cells: [usize; 3],
    pub widths: [usize; 3],
    /// Tiles along each axis: one, or an even number, so that two colours alternate all round.
    pub counts: [usize; 3],
    /// The shape of every local copy.
    pub local: [usize; 3],
}

impl Tiling {
    /// `cell_bytes` is the size of the largest cell, and `vector_cells` how many of the smallest
    /// fill a vector.
    pub fn new(problem: &Problem, cell_bytes: usize, vector_cells: usize) -> Self {
        let cells = as_three(&problem.axes, 1, |axis| axis.cells);
        let widths = as_three(&problem.axes, 1, |axis| axis.width);
        let with_sides = |sides: [usize; 3]| {
            let counts: [usize; 3] = std::array::from_fn(|axis| {
                // A tile must not reach past its neighbour.
                let most = cells[axis] / (widths[axis] - 1).max(1) / 2 * 2;
                match cells[axis].div_ceil(sides[axis]) {
                    1 => 1,
                    wanted => wanted.next_multiple_of(2).min(most).max(1),
                }
            });
            let side = |axis: usize| cells[axis].div_ceil(counts[axis]);
            // Kernels move whole vectors, which overhang the last tap.
            let row = side(2) - 1 + widths[2].next_multiple_of(vector_cells);
            let row = row.next_multiple_of(vector_cells);
            let local = [side(0) + widths[0] - 1, side(1) + widths[1] - 1, row];
            Self {
                cells,
                widths,
                counts,
                local,
            }
        };
        let budget = TILE_BYTES / cell_bytes;
        let mut sides = [8; 3];
        loop {
            // Doubling the side with the largest share of overlap saves the most copying.
            let overlap =
                |axis: &usize| (widths[*axis] + axis / 2 * vector_cells) * MAX_SIDE / sides[*axis];
            let can_grow = |axis: &usize| sides[*axis] < cells[*axis].min(MAX_SIDE);
            let mut grown = sides;
            let axis = (0..3).filter(can_grow).max_by_key(overlap);
            axis.inspect(|&axis| grown[axis] *= 2);
            if axis.is_none() || with_sides(grown).local_cells() > budget {
                return with_sides(sides);
            }
            sides = grown;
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

    /// Which tile along `axis` holds `cell`.
    #[inline(always)]
    pub fn position_of(&self, axis: usize, cell: u32) -> usize {
        (u64::from(cell) * self.counts[axis] as u64 / self.cells[axis] as u64) as usize
    }

    /// The first cell of the tile at `position` along `axis`.
    #[inline(always)]
    pub fn origin(&self, axis: usize, position: usize) -> usize {
        (position as u64 * self.cells[axis] as u64).div_ceil(self.counts[axis] as u64) as usize
    }

    fn positions(&self, tile: usize) -> [usize; 3] {
        let [_, rows, columns] = self.counts;
        [tile / columns / rows, tile / columns % rows, tile % columns]
    }

    /// Tiles of one colour, below 8, reach no cell in common.
    pub fn colour(&self, tile: usize) -> usize {
        (self.positions(tile).iter()).fold(0, |colour, position| 2 * colour + position % 2)
    }

    /// Visits the cells that a tile's samples can reach, in runs of reals: where a run begins in the
    /// grid, where in the local copy, and its length.
    #[inline(always)]
    pub fn for_runs(
        &self,
        layout: &Layout,
        tile: usize,
        mut visit: impl FnMut(usize, usize, usize),
    ) {
        let positions = self.positions(tile);
        let [planes, rows, columns] = [0, 1, 2].map(|axis| {
            let end = self.origin(axis, positions[axis] + 1) + self.widths[axis] - 1;
            self.origin(axis, positions[axis])..end
        });
        let next = |axis: usize, cell: usize| {
            if cell + 1 == self.cells[axis] {
                0
            } else {
                cell + 1
            }
        };
        let (reals, mut x) = (layout.cell_reals(), 0);
        while x < columns.len() {
            let column = (columns.start + x) % self.cells[2];
            let (offset, contiguous) = layout.run_at(column);
            let len = contiguous
                .min(self.cells[2] - column)
                .min(columns.len() - x);
            let mut plane = planes.start;
            for z in 0..planes.len() {
                let mut row = rows.start;
                for y in 0..rows.len() {
                    let local = (z * self.local[1] + y) * self.local[2] + x;
                    visit(
                        layout.row_start(plane, row) + offset,
                        local * reals,
                        len * reals,
                    );
                    row = next(1, row);
                }
                plane = next(0, plane);
            }
            x += len;
        }
    }
}

/// Copies a short run without a library call.
#[inline(always)]
pub(super) fn copy_run<T: Lane, S: Simd>(simd: S, from: &[T], to: &mut [T]) {
    let lanes = Vector::<T, S>::LANES;
    let Some(last) = to.len().checked_sub(lanes) else {
        return to.copy_from_slice(from);
    };
    for at in (0..last).step_by(lanes) {
        Vector::load(simd, &from[at..]).store(&mut to[at..]);
    }
    Vector::load(simd, &from[last..]).store(&mut to[last..]);
}

/// Adds a short run without a scalar tail.
#[inline(always)]
pub(super) fn add_run<T: Lane, S: Simd>(simd: S, from: &[T], to: &mut [T]) {
    let lanes = Vector::<T, S>::LANES;
    let Some(last) = to.len().checked_sub(lanes) else {
        return to.iter_mut().zip(from).for_each(|(to, &from)| *to += from);
    };
    // The last vector may overlap the one before it, so it is summed before that is stored.
    let end = Vector::load(simd, &from[last..]) + Vector::load(simd, &to[last..]);
    for at in (0..last).step_by(lanes) {
        (Vector::load(simd, &from[at..]) + Vector::load(simd, &to[at..])).store(&mut to[at..]);
    }
    end.store(&mut to[last..]);
}

/// Adds `terms` to `totals`, and leaves in `terms` exactly what the additions rounded away.
pub(super) fn carry<T: Lane, S: Simd>(simd: S, terms: &mut [T], totals: &mut [T]) {
    kernel!(simd, {
        for (term, total) in Vector::view(simd, terms)
            .iter_mut()
            .zip(Vector::view(simd, totals))
        {
            let sum = *total + *term;
            let added = sum - *total;
            *term = (*total - (sum - added)) + (*term - added);
            *total = sum;
        }
    })
}
