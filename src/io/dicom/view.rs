//! Which way up a slice is stored.

use ndarray::{ArrayView2, Axis};

use crate::vector::{Vector, dot};

/// How the two axes of a slice are shown: the one that runs down and the one that runs across, each with whether it
/// is turned round.
pub(super) struct View(pub [(usize, bool); 2]);

impl View {
    /// As radiologists expect it: the head or the face at the top, and the patient's left or back on the right.
    pub fn upright(directions: Option<[Vector; 3]>) -> Self {
        let Some(directions) = directions else {
            return Self([(0, false), (1, false)]);
        };
        let [left, back, feet] = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, -1.0]];
        let [x, y, z] = directions[2].map(f64::abs);
        let [down, across] = if z >= x.max(y) {
            [back, left]
        } else if x >= y {
            [feet, back]
        } else {
            [feet, left]
        };
        let first = usize::from(dot(directions[1], down).abs() > dot(directions[0], down).abs());
        Self(
            [(first, down), (1 - first, across)]
                .map(|(axis, wanted)| (axis, dot(directions[axis], wanted) < 0.0)),
        )
    }

    /// `[rows, columns]`, and the indices that its first pixel has in the `slice`.
    pub fn of<'a, E>(&self, mut slice: ArrayView2<'a, E>) -> (ArrayView2<'a, E>, [usize; 2]) {
        let mut corner = [0; 2];
        for (axis, _) in self.0.into_iter().filter(|&(_, is_turned)| is_turned) {
            corner[axis] = slice.len_of(Axis(axis)) - 1;
            slice.invert_axis(Axis(axis));
        }
        (slice.permuted_axes(self.0.map(|(axis, _)| axis)), corner)
    }
}
