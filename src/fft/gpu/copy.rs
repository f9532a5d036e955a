//! The constants of `kernels/fft_copy.cl`, for axes that need ghost cells but no transform.

use super::Layout;
use super::schedule::Direction;
use super::transform::{initial_extent, scale};
use super::tuning::Tuning;
use crate::backend::{Source, template};
use crate::fft::Axis;

/// The elements that a work-group moves, at most.
const TILE: usize = 512;

/// The kernel, and its work-groups for one group of coils.
pub(super) fn source(
    tuning: &Tuning,
    axes: &[Axis],
    layout: &Layout,
    direction: Direction,
) -> (Source, usize) {
    let modes = Vec::from_iter(axes.iter().map(|axis| axis.modes));
    let extents = Vec::from_iter(axes.iter().map(initial_extent));
    let is_adjoint = direction == Direction::Adjoint;
    let place_count: usize = if is_adjoint { &modes } else { &extents }.iter().product();
    let is_wide = layout.group_stride >= tuning.wide_from;
    let places = 1 << (TILE / layout.lanes).ilog2();
    let tiles = place_count.div_ceil(places);
    let list = |values: &[usize]| format!("{values:?}").replace('[', "{").replace(']', "}");
    let source = Source::new("fft_copy", tuning.precision, tuning.min_threads)
        .define("INDEX", if is_wide { "u64" } else { "u32" })
        .flag("ADJOINT", is_adjoint)
        .define("AXES", axes.len())
        .define("MODES", list(&modes))
        .define("EXTENTS", list(&extents))
        .define("STRIDES", list(&layout.strides))
        .define("GROUP_STRIDE", layout.group_stride)
        .define("LANES", layout.lanes)
        .define("PLACES", places)
        .define("PLACE_COUNT", place_count)
        .define("TILES", tiles)
        .define(
            "ROUNDS",
            (places * layout.lanes).div_ceil(tuning.min_threads),
        )
        .define("SCALE", tuning.precision.literal(scale(axes)))
        .include(template!("fft_copy.cl"));
    (source, tiles)
}
