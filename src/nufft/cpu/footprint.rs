//! The shape of what a sample touches, in vectors.

use super::tiling::Tiling;
use crate::fft::cpu::Layout;
use crate::nufft::engine::MAX_WIDTH;

/// A kernel's `ROWS` where the number of rows is not compiled in. `ROWS` of 1 also means one plane.
pub(super) const ANY: usize = 0;

/// The part of a local copy that one sample touches.
#[derive(Clone, Copy)]
pub(super) struct Footprint {
    pub planes: usize,
    pub rows: usize,
    /// The length of the run in each row.
    pub vectors: usize,
    /// Runs begin at a multiple of this many reals, a power of two, with zero weights in front.
    pub alignment: usize,
    /// In reals.
    pub plane_stride: usize,
    pub row_stride: usize,
    pub cell_reals: usize,
    pub complex: bool,
}

impl Footprint {
    pub fn new(tiling: &Tiling, layout: &Layout, lanes: usize, complex: bool) -> Self {
        let ([planes, rows, width], strides) = (tiling.widths, tiling.local_strides());
        let cell_reals = layout.cell_reals();
        let vectors = (width * cell_reals).div_ceil(lanes);
        // Aligned vectors are faster to store, so runs begin as early as their spare lanes allow.
        let spare = vectors * lanes - width * cell_reals;
        Self {
            planes,
            rows,
            vectors,
            alignment: 1 << (spare + cell_reals).ilog2(),
            plane_stride: strides[0] * cell_reals,
            row_stride: strides[1] * cell_reals,
            cell_reals,
            complex,
        }
    }

    /// Whether the [kernels for one coil](super::one_coil) apply: real weights, and several cells in a vector.
    #[inline(always)]
    pub fn has_one_coil(self, lanes: usize) -> bool {
        self.cell_reals == 2 && lanes > 2 && !self.complex
    }

    /// The taps along a side, if they are real and form one square of cells that each fill a vector.
    pub fn square_side(self, lanes: usize) -> Option<usize> {
        let is_square = self.planes == 1 && self.rows == self.vectors;
        (is_square && self.cell_reals == lanes && !self.complex).then_some(self.rows)
    }

    /// The planes and the rows, in a form that tells the compiler their limits.
    #[inline(always)]
    pub fn counts<const ROWS: usize>(self) -> (usize, usize) {
        let (planes, rows) = match ROWS {
            ANY => (self.planes, self.rows),
            1 => (1, 1),
            _ => (self.planes, ROWS),
        };
        (planes.clamp(1, MAX_WIDTH), rows.clamp(1, MAX_WIDTH))
    }

    /// The reals from the start of a sample's first run to the end of its last.
    #[inline(always)]
    pub fn span<const ROWS: usize>(self, run_reals: usize) -> usize {
        let (planes, rows) = self.counts::<ROWS>();
        (planes - 1) * self.plane_stride + (rows - 1) * self.row_stride + run_reals
    }

    /// Where a sample's first run begins, and how many reals before its first tap.
    #[inline(always)]
    pub fn start(self, cell: u32) -> (usize, usize) {
        let real = cell as usize * self.cell_reals;
        (real & !(self.alignment - 1), real & (self.alignment - 1))
    }
}
