//! How the grid is cut into tiles, and a tile among threads. `kernels/pell_tile.h` has the picture.

use crate::backend::Capabilities;
pub(super) use crate::fft::gpu::WARP;
use crate::nufft::engine::Problem;

/// Kernels see three axes. A line lies along x, and a plane along z and x.
pub(super) const Z: usize = 0;
pub(super) const Y: usize = 1;
pub(super) const X: usize = 2;

/// Items are short enough to give each compute unit this many.
const ITEMS_PER_UNIT: usize = 64;

/// The samples that a work-group stages when it spreads by cells. It is a multiple of the group's size.
pub(super) const CELLS_STAGE: usize = 128;

/// A problem's sizes along z, y and x.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    /// Which of the problem's axes each one is.
    pub axes: [Option<usize>; 3],
    pub cells: [usize; 3],
    pub widths: [usize; 3],
    pub complex_bytes: usize,
    pub weight_bytes: usize,
}

impl Problem {
    /// The samples between two flushes of a compensated item: a whole number of any team's stages.
    pub(super) fn plain_run(&self) -> usize {
        self.plain_terms / WARP * WARP
    }
}

impl Shape {
    pub fn of(problem: &Problem) -> Self {
        let axes = match problem.axes.len() {
            1 => [None, None, Some(0)],
            2 => [Some(0), None, Some(1)],
            _ => [Some(0), Some(1), Some(2)],
        };
        let complex_bytes = problem.precision.complex_bytes();
        Self {
            axes,
            cells: axes.map(|axis| axis.map_or(1, |axis| problem.axes[axis].cells)),
            widths: axes.map(|axis| axis.map_or(1, |axis| problem.axes[axis].width)),
            complex_bytes,
            weight_bytes: complex_bytes / if problem.stored_weights { 1 } else { 2 },
        }
    }

    pub fn is_double(&self) -> bool {
        self.complex_bytes == 16
    }

    /// About how many 32-bit registers hold a thread's sums in `kernels/pell_spread_cells.cl`.
    pub fn moment_registers(&self) -> usize {
        self.widths[Z] * (self.widths[X] + 1) * self.complex_bytes / 4
    }

    pub fn has(&self, axis: usize) -> bool {
        self.axes[axis].is_some()
    }
}

/// Samples are sorted by the box of `steps` cells in which they start, and then by their band of planes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tiling {
    pub shape: Shape,
    /// The coils in a group.
    pub lanes: usize,
    /// Along z, for [`Team`]s the width times a power of two.
    pub steps: [usize; 3],
    /// A power of two, and for [`Team`]s 1. Wider bands keep more neighbours in the caller's order together.
    pub band: usize,
    pub max_item_samples: usize,
}

impl Tiling {
    /// The most samples in an item, unless they are very crowded. No kernel depends on it.
    pub fn item_samples(&self, capabilities: &Capabilities, problem: &Problem) -> usize {
        // With longer items, more groups of coils would be under way at once than the cache holds.
        let work = problem.samples * problem.batch.min(2 * WARP).div_ceil(self.lanes);
        let even_share = work / (ITEMS_PER_UNIT * capabilities.compute_units);
        (even_share.clamp(WARP, self.max_item_samples)).next_multiple_of(WARP)
    }

    /// The cells that the samples of one box touch.
    pub fn extent(&self, axis: usize) -> usize {
        self.steps[axis] + self.shape.widths[axis] - 1
    }

    /// A thread for each of the tile's columns, in `kernels/pell_spread_cells.cl`.
    pub fn cells_group_size(&self) -> usize {
        self.extent(X).next_power_of_two().max(WARP)
    }

    /// What that kernel declares: a value, two offsets, a place and a link for each staged sample, and taps and a list for each thread.
    pub fn cells_local_bytes(&self) -> usize {
        let complex = self.shape.complex_bytes;
        CELLS_STAGE * (2 * complex + size_of::<u32>() + size_of::<u16>())
            + self.cells_group_size() * (self.shape.widths[X] * complex + size_of::<u32>())
    }

    pub fn boxes(&self, axis: usize) -> usize {
        self.shape.cells[axis].div_ceil(self.steps[axis])
    }

    /// A sort key is a box and a plane within it.
    pub fn keys(&self) -> usize {
        self.boxes(Z) * self.boxes(Y) * self.boxes(X) * self.steps[Z]
    }
}

/// The work-group that holds a tile in its registers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Team {
    pub threads_y: usize,
    pub threads_x: usize,
    /// How many samples are staged in local memory at a time. It divides [`WARP`].
    pub stage: usize,
    /// Whether interpolation spends registers on loading the next plane early.
    pub load_ahead: bool,
}

/// Where each axis's weights are in a staged row, counted in weights.
pub(super) struct StagedRow {
    pub x: usize,
    pub y: usize,
    pub end: usize,
    pub length: usize,
    pub pitch_x: usize,
    pub pitch_y: usize,
}

impl Team {
    pub fn group_size(&self, tiling: &Tiling) -> usize {
        (tiling.lanes * self.threads_y * self.threads_x).next_multiple_of(WARP)
    }

    pub fn cells_y(&self, tiling: &Tiling) -> usize {
        tiling.extent(Y).div_ceil(self.threads_y)
    }

    pub fn cells_x(&self, tiling: &Tiling) -> usize {
        tiling.extent(X).div_ceil(self.threads_x)
    }

    /// The x weights that a thread applies to each sample.
    pub fn taps_x(&self, tiling: &Tiling) -> usize {
        match self.threads_x {
            1 => tiling.shape.widths[X],
            _ => self.cells_x(tiling),
        }
    }

    pub fn staged_row(&self, tiling: &Tiling) -> StagedRow {
        let shape = &tiling.shape;
        // A thread reads its weights 16 bytes at a time, or all in one smaller load.
        let word = 16 / shape.weight_bytes;
        let pitch = |count: usize| count.next_multiple_of(count.next_power_of_two().min(word));
        let span = |axis, count: usize| usize::from(shape.has(axis)) * count.next_multiple_of(word);
        let (pitch_x, pitch_y) = (pitch(self.taps_x(tiling)), pitch(self.cells_y(tiling)));
        let x = span(Z, shape.widths[Z]);
        let y = x + span(X, pitch_x * self.threads_x);
        let end = y + span(Y, pitch_y * self.threads_y);
        StagedRow {
            x,
            y,
            end,
            // An odd number of words keeps neighbouring rows in different banks.
            length: ((end / word) | 1) * word,
            pitch_x,
            pitch_y,
        }
    }

    /// The local memory of a kernel that also stages `values` complex numbers for each sample.
    pub fn local_bytes(&self, tiling: &Tiling, values: usize) -> usize {
        let shape = &tiling.shape;
        let weights = self.staged_row(tiling).length * shape.weight_bytes;
        self.stage * (weights + (values | 1) * shape.complex_bytes + size_of::<u32>())
    }
}
