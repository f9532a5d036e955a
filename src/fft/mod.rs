//! The pruned FFT between an image and its oversampled grid.

pub(crate) mod cartesian;
pub(crate) mod convolution;
mod correction;
pub(crate) mod cpu;
pub(crate) mod gpu;

pub(crate) use correction::{Correction, KaiserBessel};

use crate::scalar::Precision;

/// The most cells or samples, in all coils, for which general kernels lose less than a millisecond.
const MAX_GENERAL_VALUES: usize = 1 << 23;

/// How often a plan will run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Runs {
    Many,
    /// So seldom that a GPU would take far longer to compile kernels for its sizes than those could save. It takes general
    /// kernels, which read their sizes at run time and are about half as fast.
    Few,
}

impl Runs {
    /// What to plan for with so many `values`. There are general kernels only for small work in `f32`.
    pub fn of_size(self, precision: Precision, values: usize) -> Self {
        if precision == Precision::Single && values <= MAX_GENERAL_VALUES {
            self
        } else {
            Self::Many
        }
    }
}

/// One axis of the map from an image to a grid.
///
/// With a correction `c`, cell `g` is the sum over `n` of
/// `x[n] c[n] exp(-2πi g (n - floor(modes / 2)) / cells)`. Without one the axis is not transformed,
/// and `cells` equals `modes`.
#[derive(Clone, Debug)]
pub(crate) struct Axis {
    pub modes: usize,
    /// The grid's period: any length, at least `modes`.
    pub cells: usize,
    /// How many consecutive cells a sample touches. It may exceed `cells`.
    pub width: usize,
    pub correction: Option<Correction>,
}

impl Axis {
    /// Whether a sample's coordinate is the index of its one cell.
    pub fn is_indexed(&self) -> bool {
        self.correction.is_none() && self.width == 1
    }

    /// The cells and, after them, copies of the first ones, so that no sample wraps around.
    pub fn padded(&self) -> usize {
        self.cells + self.width - 1
    }
}

/// The lengths from `least` on whose only prime factors are 2, 3, 5 and 7.
pub(crate) fn smooth_lengths(least: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(next_smooth(least)), |&n| Some(next_smooth(n + 1)))
}

/// The first of [`smooth_lengths`].
pub(crate) fn next_smooth(least: usize) -> usize {
    let powers = |from: usize, prime: usize| {
        std::iter::successors(Some(from), move |&n| (n < least).then(|| n * prime))
    };
    let odd = powers(1, 7)
        .flat_map(|n| powers(n, 5))
        .flat_map(|n| powers(n, 3));
    odd.map(|n| n * least.div_ceil(n).next_power_of_two())
        .fold(usize::MAX, usize::min)
}
