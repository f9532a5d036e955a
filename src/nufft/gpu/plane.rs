//! How one coil's 2D grid in `f64` becomes matrices for tensor cores. `kernels/pell_plane.h` has the picture.

use super::tiling::{Shape, WARP, X, Z};
use crate::backend::Source;

/// The rows of the grid in a slab, and its cells along x.
pub(super) const SLAB: usize = 4;
const CELLS_X: usize = 16;

/// The samples that are multiplied at once.
pub(super) const BATCH: usize = 16;

/// With more on a compute unit, a thread would run out of registers.
const RESIDENT_GROUPS: usize = 12;

/// The slabs in registers: enough for a sample that starts in the last row of the first.
pub(super) fn slots(shape: &Shape) -> usize {
    (SLAB - 1 + shape.widths[Z]).div_ceil(SLAB)
}

/// The zeros that are staged on either side of a sample's taps.
fn margin(shape: &Shape) -> usize {
    (SLAB * slots(shape) - shape.widths[Z]).max(CELLS_X - shape.widths[X])
}

/// Of the staged weights, and at most six complex numbers for each sample.
pub(super) fn local_bytes(shape: &Shape) -> usize {
    let rows = 3 * margin(shape) + shape.widths[Z] + shape.widths[X];
    rows * (WARP + 4) * shape.weight_bytes + 6 * WARP * shape.complex_bytes
}

/// Adds the constants that both kernels need.
pub(super) fn with_constants(source: Source, shape: &Shape) -> Source {
    source
        .define("DEPTH", BATCH / 4)
        .define("RESIDENT_GROUPS", RESIDENT_GROUPS)
        .define("SLOTS", slots(shape))
        .define("MARGIN", margin(shape))
}
