//! Which images of a stack show the same slice, and which of those the same moment.

use crate::scan::{AxisKind, StackAxis};

/// An image's indices along three kinds of axis, each kind flattened into one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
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
pub(super) fn places(stack: &[StackAxis]) -> Vec<Place> {
    let mut places = vec![Place::default()];
    for axis in stack {
        let along = |outer: Place, index: usize| {
            let mut place = outer;
            let of_kind = match axis.kind {
                AxisKind::Repetition | AxisKind::Phase => &mut place.moment,
                AxisKind::Echo | AxisKind::Set => &mut place.contrast,
                _ => &mut place.position,
            };
            *of_kind = *of_kind * axis.length + index;
            place.image = place.image * axis.length + index;
            place
        };
        let extended = |outer| (0..axis.length).map(move |index| along(outer, index));
        places = places.into_iter().flat_map(extended).collect();
    }
    places.sort_unstable();
    places
}

/// The part of all `places` that has this `position`.
pub(super) fn at_position(places: &[Place], position: usize) -> &[Place] {
    let start = places.partition_point(|place| place.position < position);
    &places[start..places.partition_point(|place| place.position <= position)]
}

#[test]
fn an_unknown_axis_separates_positions_wherever_it_is() {
    let stack = [AxisKind::Repetition, AxisKind::Unknown, AxisKind::Echo];
    let places = places(&stack.map(|kind| StackAxis::new(kind, 2)));
    let images: Vec<_> = places.iter().map(|place| place.image).collect();
    assert_eq!(images, [0, 1, 4, 5, 2, 3, 6, 7]);
    let second = at_position(&places, 1).iter();
    let found: Vec<_> = second.map(|place| (place.moment, place.contrast)).collect();
    assert_eq!(found, [(0, 0), (0, 1), (1, 0), (1, 1)]);
}
