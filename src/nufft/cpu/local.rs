//! Moves cells between the grid and the local copies of its tiles.

use super::tiling::Tiling;
use crate::cpu::Disjoint;
use crate::cpu::simd::{Lane, Simd, Vector, kernel, prefetch_run};
use crate::fft::cpu::Layout;

/// About how far ahead of its use the grid is asked for.
const BYTES_AHEAD: usize = 4096;

#[derive(Clone, Copy)]
pub(super) struct Tile<'a> {
    pub tiling: &'a Tiling,
    pub layout: &'a Layout,
    pub index: usize,
}

/// A walk over the rows that a tile reaches.
#[derive(Clone, Copy, Default)]
struct Cursor {
    local: [usize; 2],
    grid: [usize; 2],
}

impl Cursor {
    #[inline(always)]
    fn advance(&mut self, first_row: usize, rows: usize, cells: &[usize; 3]) {
        let axis = usize::from(self.local[1] + 1 < rows);
        if axis == 0 {
            (self.local[1], self.grid[1]) = (0, first_row);
            self.step::<0>(cells);
        } else {
            self.step::<1>(cells);
        }
    }

    #[inline(always)]
    fn step<const AXIS: usize>(&mut self, cells: &[usize; 3]) {
        self.local[AXIS] += 1;
        self.grid[AXIS] += 1;
        if self.grid[AXIS] == cells[AXIS] {
            self.grid[AXIS] = 0;
        }
    }
}

impl Tile<'_> {
    pub fn load<T: Lane, S: Simd>(self, simd: S, grid: &[T], local: &mut [T]) {
        let (lanes, row_reals) = (
            Vector::<T, S>::LANES,
            self.tiling.local[2] * self.layout.cell_reals(),
        );
        let reals = self.tiling.reach(self.index)[2].len() * self.layout.cell_reals();
        kernel!(simd, {
            if self.layout.cell_reals() < lanes {
                // Overhanging cells have the weight zero, which would not cancel a stale NaN.
                for row in local.chunks_exact_mut(row_reals) {
                    Vector::zero(simd).store(&mut row[reals.min(row_reals - lanes)..]);
                }
            }
            self.for_runs(
                grid.as_ptr(),
                #[inline(always)]
                |from, to, len| {
                    copy_run(simd, &grid[from..][..len], &mut local[to..][..len]);
                },
            );
        })
    }

    /// # Safety
    /// Nothing else may use the cells that the tile reaches.
    pub unsafe fn add<T: Lane, S: Simd>(self, simd: S, local: &[T], grid: &Disjoint<'_, T>) {
        kernel!(simd, {
            self.for_runs(
                grid.as_ptr(),
                #[inline(always)]
                |to, from, len| {
                    // SAFETY: the caller owns these cells.
                    add_run(simd, &local[from..][..len], unsafe { grid.part(to, len) });
                },
            );
        })
    }

    /// Visits the cells that the tile reaches, in runs of reals: where a run begins in the grid,
    /// where in the local copy, and its length.
    #[inline(always)]
    fn for_runs<T>(self, grid: *const T, mut visit: impl FnMut(usize, usize, usize)) {
        let Self { tiling, layout, .. } = self;
        let [planes, rows, columns] = tiling.reach(self.index);
        let (reals, mut x) = (layout.cell_reals(), 0);
        while x < columns.len() {
            let column = (columns.start + x) % tiling.cells[2];
            let (offset, contiguous) = layout.run_at(column);
            let len = contiguous
                .min(tiling.cells[2] - column)
                .min(columns.len() - x);
            let start = |at: Cursor| layout.row_start(at.grid[0], at.grid[1]) + offset;
            let mut ahead = Cursor {
                local: [0; 2],
                grid: [planes.start, rows.start],
            };
            let mut at = ahead;
            let lead = BYTES_AHEAD.div_ceil(len * reals * size_of::<T>()).min(16);
            for step in 0..planes.len() * rows.len() + lead {
                if ahead.local[0] < planes.len() {
                    prefetch_run(grid.wrapping_add(start(ahead)), len * reals);
                    ahead.advance(rows.start, rows.len(), &tiling.cells);
                }
                if step >= lead {
                    let local = (at.local[0] * tiling.local[1] + at.local[1]) * tiling.local[2] + x;
                    visit(start(at), local * reals, len * reals);
                    at.advance(rows.start, rows.len(), &tiling.cells);
                }
            }
            x += len;
        }
    }
}

/// Copies a short run without a library call.
#[inline(always)]
fn copy_run<T: Lane, S: Simd>(simd: S, from: &[T], to: &mut [T]) {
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
fn add_run<T: Lane, S: Simd>(simd: S, from: &[T], to: &mut [T]) {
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
