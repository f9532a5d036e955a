//! The range of one coordinate of some points.

use std::fmt;

use ndarray::{ArrayView2, Axis};

use crate::message::rounded;

/// The most points that one thread goes through.
const TASK: usize = 1 << 17;

/// The values of one coordinate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Span {
    pub least: f64,
    pub most: f64,
    /// Whether all are whole numbers, as along a Cartesian axis in cycles per field of view.
    pub is_whole: bool,
}

impl Span {
    /// Coordinates that were stored as `f32` may be off by this many cycles.
    pub const ROUNDING: f64 = 1e-3;

    const EMPTY: Self = Self {
        least: f64::INFINITY,
        most: f64::NEG_INFINITY,
        is_whole: true,
    };

    pub fn of<'a>(values: impl IntoIterator<Item = &'a f64>) -> Self {
        let mut span = Self::EMPTY;
        for &value in values {
            span.least = span.least.min(value);
            span.most = span.most.max(value);
            span.is_whole = span.is_whole && (value - value.round()).abs() < Self::ROUNDING;
        }
        span
    }

    pub fn of_columns(points: ArrayView2<'_, f64>) -> Vec<Self> {
        if points.nrows() > TASK {
            let (first, second) = points.split_at(Axis(0), points.nrows() / 2);
            let (first, second) =
                rayon::join(|| Self::of_columns(first), || Self::of_columns(second));
            return first
                .into_iter()
                .zip(second)
                .map(|(a, b)| a.union(b))
                .collect();
        }
        let (Some(values), 1..=3) = (points.as_slice(), points.ncols()) else {
            return points.columns().into_iter().map(Self::of).collect();
        };
        // One pass in memory's order, with a whole number of rows side by side.
        const LANES: usize = 12;
        let (blocks, rest) = values.as_chunks::<LANES>();
        let (mut least, mut most) = ([f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES]);
        for block in blocks {
            for (lane, &value) in block.iter().enumerate() {
                least[lane] = if value < least[lane] {
                    value
                } else {
                    least[lane]
                };
                most[lane] = if value > most[lane] {
                    value
                } else {
                    most[lane]
                };
            }
        }
        let of_column = |axis: usize| {
            let is_whole = points
                .column(axis)
                .iter()
                .all(|value| Self::of([value]).is_whole);
            let lanes = (axis..LANES).step_by(points.ncols());
            let lanes = lanes.map(|lane| Self {
                least: least[lane],
                most: most[lane],
                is_whole,
            });
            lanes.fold(
                Self::of(rest.iter().skip(axis).step_by(points.ncols())),
                Self::union,
            )
        };
        (0..points.ncols()).map(of_column).collect()
    }

    pub fn union(self, other: Self) -> Self {
        Self {
            least: self.least.min(other.least),
            most: self.most.max(other.most),
            is_whole: self.is_whole && other.is_whole,
        }
    }

    /// The largest distance from zero.
    pub fn reach(self) -> f64 {
        self.most.max(-self.least).max(0.0)
    }

    #[cfg(feature = "io")]
    pub fn is_zero(self) -> bool {
        self.reach() == 0.0
    }
}

impl fmt::Display for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [least, most] = [self.least, self.most].map(rounded);
        write!(formatter, "{least} to {most}")
    }
}
