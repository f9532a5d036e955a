//! Which images of a stack show the same slice, and which of those the same moment.

use crate::scan::{AxisKind, StackAxis};

/// An image's indices along three kinds of axis, each kind flattened into one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ImageIndex {
    /// Slices, and axes of unknown meaning, which may be slices. Each has its own calibration.
    pub position: usize,
    /// Repetitions and phases of the heart, between which the subject may move.
    pub moment: usize,
    /// Echoes and sets, whose samples may cancel if they are added.
    pub contrast: usize,
    /// Its number in the stack.
    pub image: usize,
}

/// All images, with those of one position together, and within it those of one moment.
pub(super) fn indices(stack: &[StackAxis]) -> Vec<ImageIndex> {
    let mut indices = vec![ImageIndex::default()];
    for axis in stack {
        let along = |outer: ImageIndex, at: usize| {
            let mut index = outer;
            let of_kind = match axis.kind {
                AxisKind::Repetition | AxisKind::Phase => &mut index.moment,
                AxisKind::Echo | AxisKind::Set => &mut index.contrast,
                _ => &mut index.position,
            };
            *of_kind = *of_kind * axis.length + at;
            index.image = index.image * axis.length + at;
            index
        };
        let extended = |outer| (0..axis.length).map(move |at| along(outer, at));
        indices = indices.into_iter().flat_map(extended).collect();
    }
    indices.sort_unstable();
    indices
}

/// The part of all `indices` that has this `position`.
pub(super) fn at_position(indices: &[ImageIndex], position: usize) -> &[ImageIndex] {
    let start = indices.partition_point(|index| index.position < position);
    &indices[start..indices.partition_point(|index| index.position <= position)]
}

/// The part of one position's `indices` that has this `moment`.
pub(super) fn at_moment(indices: &[ImageIndex], moment: usize) -> &[ImageIndex] {
    let start = indices.partition_point(|index| index.moment < moment);
    &indices[start..indices.partition_point(|index| index.moment <= moment)]
}

#[test]
fn an_unknown_axis_separates_positions_wherever_it_is() {
    let stack = [AxisKind::Repetition, AxisKind::Unknown, AxisKind::Echo];
    let indices = indices(&stack.map(|kind| StackAxis::new(kind, 2)));
    let images: Vec<_> = indices.iter().map(|index| index.image).collect();
    assert_eq!(images, [0, 1, 4, 5, 2, 3, 6, 7]);
    let second = at_position(&indices, 1).iter();
    let found: Vec<_> = second.map(|index| (index.moment, index.contrast)).collect();
    assert_eq!(found, [(0, 0), (0, 1), (1, 0), (1, 1)]);
}
