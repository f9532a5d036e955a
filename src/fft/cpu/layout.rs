//! Where the cells of a grid lie in memory.

use crate::fft::Axis;

/// The length of the rows of a single axis that is not transformed.
const PLAIN_ROW: usize = 1024;

/// A single axis that is transformed stays one row up to this length, which fits in the cache and
/// is too little work for several threads.
const LONGEST_UNFOLDED: usize = 1 << 15;

/// A grid for a group of coils, as reals: `[plane][row][cell][coil][re, im]`.
///
/// A single long axis is folded into rows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    /// Planes, rows in a plane and cells in a row.
    pub shape: [usize; 3],
    /// A power of two. One cell is at most one vector.
    pub coils: usize,
    pub row_stride: usize,
    pub plane_stride: usize,
}

impl Layout {
    pub fn new(axes: &[Axis], coils: usize, lanes: usize) -> Self {
        let shape = match axes {
            [.., last] if is_single(axes) => folded(last),
            _ => as_three(axes, 1, |axis| axis.cells),
        };
        // Odd strides use every set of a cache.
        let stride = |columns: usize| 2 * lanes * (columns | usize::from(columns >= 8));
        let row_stride = stride((shape[2] * coils).div_ceil(lanes));
        Self {
            shape,
            coils,
            row_stride,
            plane_stride: stride(shape[1] * row_stride / (2 * lanes)),
        }
    }

    pub fn reals(&self) -> usize {
        self.shape[0] * self.plane_stride
    }

    pub fn cell_reals(&self) -> usize {
        2 * self.coils
    }

    #[inline(always)]
    pub fn row_start(&self, plane: usize, row: usize) -> usize {
        plane * self.plane_stride + row * self.row_stride
    }

    /// Where cell `x` of the last axis lies from the start of its line, and how many cells lie
    /// there one after another.
    #[inline(always)]
    pub fn run_at(&self, x: usize) -> (usize, usize) {
        let (row, cell) = (x / self.shape[2], x % self.shape[2]);
        let start = row * self.row_stride + cell * self.cell_reals();
        (start, self.shape[2] - cell)
    }
}

/// Whether only the last axis has more than one cell.
pub(super) fn is_single(axes: &[Axis]) -> bool {
    axes.iter().rev().skip(1).all(|axis| axis.cells == 1)
}

fn folded(axis: &Axis) -> [usize; 3] {
    if axis.correction.is_none() {
        return [1, axis.cells.div_ceil(PLAIN_ROW), axis.cells.min(PLAIN_ROW)];
    }
    if axis.cells <= LONGEST_UNFOLDED {
        return [1, 1, axis.cells];
    }
    let divides = |rows: &usize| axis.cells.is_multiple_of(*rows);
    let rows = (1..=axis.cells.isqrt()).rfind(divides).unwrap_or(1);
    [1, rows, axis.cells / rows]
}

/// A value for each axis, after `absent` for each one that is missing from three.
pub(crate) fn as_three<'a, A, V: Clone>(
    axes: &'a [A],
    absent: V,
    value: impl Fn(&'a A) -> V,
) -> [V; 3] {
    std::array::from_fn(|axis| match (axis + axes.len()).checked_sub(3) {
        Some(present) => value(&axes[present]),
        None => absent.clone(),
    })
}
