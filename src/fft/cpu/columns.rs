//! The FFT along an axis other than the last, in place. Lanes are neighbours in memory.

use super::line::Line;
use super::{Layout, Placement};
use crate::Result;
use crate::cpu::simd::{Lane, Simd, Split, Vector, kernel, prefetch_run};
use crate::cpu::{Disjoint, Team};

/// A task copies as many columns as fit in this, up to [`MAX_COLUMNS`], to read longer runs.
const PANEL_BYTES: usize = 256 << 10;
const MAX_COLUMNS: usize = 8;

/// How many rows before its use a run is asked for.
const ROWS_AHEAD: usize = 6;

pub(super) struct Columns<T> {
    line: Line<T>,
    /// The cells that hold modes: the others are zero going forward and unused going back.
    along: Placement,
    stride: usize,
    /// The lines' positions on the remaining axis.
    across: Placement,
    across_stride: usize,
    /// Columns in a row, and in one task.
    columns: usize,
    panel: usize,
}

impl<T: Lane> Columns<T> {
    /// The pass along axis 0 or 1 of the layout.
    pub fn new<S: Simd>(
        simd: S,
        layout: &Layout,
        axis: usize,
        along: Placement,
        across: Placement,
    ) -> Result<Self> {
        let line = Line::new(simd, along.cells)?;
        let strides = [layout.plane_stride, layout.row_stride];
        let fitting = PANEL_BYTES / (line.scratch_len() * size_of::<Split<T, S>>());
        Ok(Self {
            line,
            along,
            stride: strides[axis],
            across,
            across_stride: strides[1 - axis],
            columns: (layout.shape[2] * layout.coils).div_ceil(Vector::<T, S>::LANES),
            panel: fitting.clamp(1, MAX_COLUMNS),
        })
    }

    /// The scratch elements of one task.
    pub fn scratch_len(&self) -> usize {
        self.panel * self.pitch()
    }

    /// Odd, so that the columns of a panel fall in different sets of the cache.
    fn pitch(&self) -> usize {
        self.line.scratch_len() | 1
    }

    pub fn run<S: Simd, const ADJOINT: bool>(
        &self,
        simd: S,
        team: Team<'_>,
        grid: &mut [T],
    ) -> Result<()> {
        let grid = Disjoint::new(grid);
        let panels = self.columns.div_ceil(self.panel);
        team.run(self.across.modes * panels, |task, scratch| {
            let column = task % panels * self.panel;
            let start = self.across.cell(task / panels) * self.across_stride
                + column * 2 * Vector::<T, S>::LANES;
            let count = self.panel.min(self.columns - column);
            let lines = Split::view(simd, scratch.as_mut_slice());
            // SAFETY: each task has its own columns.
            unsafe { self.transform_panel::<S, ADJOINT>(simd, &grid, start, count, lines) };
        })
    }

    /// # Safety
    /// Nothing else may use the `count` columns from `start` on.
    unsafe fn transform_panel<S: Simd, const ADJOINT: bool>(
        &self,
        simd: S,
        grid: &Disjoint<'_, T>,
        start: usize,
        count: usize,
        lines: &mut [Split<T, S>],
    ) {
        kernel!(simd, {
            let (reals, pitch) = (2 * Vector::<T, S>::LANES, self.pitch());
            let padding = self.along.padding();
            // SAFETY: the caller owns these columns, and one row of them is in use at a time.
            let row = |cell| unsafe { grid.part(start + cell * self.stride, count * reals) };
            let prefetch_row = |cell: usize| {
                let run = grid.as_ptr().wrapping_add(start + cell * self.stride);
                prefetch_run(run, count * reals);
            };
            for cell in 0..self.along.cells {
                if ADJOINT || !padding.contains(&(cell + ROWS_AHEAD)) {
                    prefetch_row(cell + ROWS_AHEAD);
                }
                if !ADJOINT && padding.contains(&cell) {
                    for column in 0..count {
                        lines[column * pitch + cell] = Split::zero(simd);
                    }
                    continue;
                }
                for (column, from) in row(cell).chunks_exact(reals).enumerate() {
                    let value = Split::load(simd, from);
                    lines[column * pitch + cell] = if ADJOINT { value.swapped() } else { value };
                }
            }
            for line in lines.chunks_exact_mut(pitch).take(count) {
                self.line.run(simd, line);
            }
            for (cell, &position) in self.line.order.iter().enumerate() {
                if !ADJOINT || !padding.contains(&(cell + ROWS_AHEAD)) {
                    prefetch_row(cell + ROWS_AHEAD);
                }
                if ADJOINT && padding.contains(&cell) {
                    continue;
                }
                for (column, to) in row(cell).chunks_exact_mut(reals).enumerate() {
                    let value = lines[column * pitch + position as usize];
                    if ADJOINT { value.swapped() } else { value }.store(to);
                }
            }
        })
    }
}
