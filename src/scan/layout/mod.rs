//! Which axes of an array hold what, in the files that are read and in those that are written.

mod extent;
mod matching;
mod output;
mod rows;
mod series;

pub(super) use extent::Extent;
pub(super) use matching::{
    AxisMatch, image_match, image_shape, open_order, sample_matches, usual_match,
};
pub(super) use output::Layout;
pub use output::{Images, ScanArray};
pub(super) use rows::CoilRows;

/// From the order of a format's indices to the slowest first, and back.
pub(super) fn slowest_first(mut axes: Vec<usize>, is_column_major: bool) -> Vec<usize> {
    if is_column_major {
        axes.reverse();
    }
    axes
}

/// Those whose length is not 1.
pub(super) fn long_axes(shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).filter(|&axis| shape[axis] != 1).collect()
}
