//! One axis's interpolation weights and image correction, and how accurate they are.
//!
//! A pixel is a wave of `x` cycles per cell on the grid. The correction `c(x)` is that of a
//! Kaiser-Bessel window, and the weights are fitted to it: with `p` a tap's distance from the
//! middle tap, the sum of `weight(t) c(x) exp(2πi p x)` is to equal `exp(πi t x)`.

mod accuracy;
mod fitter;
mod least_squares;
mod polynomial;

use std::f64::consts::{PI, TAU};
use std::sync::Arc;

use accuracy::Gauge;
pub(super) use accuracy::{Accuracy, RANDOM_SHARE, ROUNDINGS, STRUCTURED_FACTOR, plain_terms};
use fitter::{Fitter, Shape};
use num_complex::Complex64;
pub(super) use polynomial::Polynomial;

use crate::cpu::simd::clear_upper_lanes;
use crate::fft::{Axis, Correction, KaiserBessel};
use crate::memo::Memo;
use crate::scalar::Precision;

/// How a sample is interpolated from the grid.
///
/// These are PyNUFFT's settings for `Nd = (8,)`, `Kd = (16,)` and `Jd = (6,)`:
///
/// ```
/// use larmor::{Device, Interpolator, Nufft, Trajectory, Units, ndarray::array};
///
/// let k = Trajectory::new(&array![[1.0]], Units::RadiansPerPixel)?;
/// let builder = Nufft::<f32>::builder(&[8], &k).grid(&[16]).widths(&[6]);
/// let nufft = builder.interpolator(Interpolator::MinMax).build(&Device::cpu())?;
/// assert!(nufft.estimated_error() < 1e-4);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Interpolator {
    /// Real weights that kernels recompute from a polynomial. The fastest and the smallest.
    #[default]
    Polynomial,
    /// The complex min-max weights of Fessler and Sutton (2003), with Kaiser-Bessel scaling, stored
    /// for every sample as in PyNUFFT.
    MinMax,
}

/// What a window is designed for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Extent {
    pub modes: usize,
    pub cells: usize,
    pub width: usize,
    pub interpolator: Interpolator,
    pub precision: Precision,
    /// Whether there are enough samples for their errors to average over the offsets.
    pub many_samples: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Window {
    pub extent: Extent,
    pub polynomial: Polynomial,
    pub accuracy: Accuracy,
    pub correction: KaiserBessel,
}

/// The best deficit is near 1.7 for all but the narrowest windows.
const MAX_DEFICIT: f64 = 2.6;

/// Enough frequencies to pin down the widest window.
const FIT_NODES: usize = 24;

/// Long axes are represented by this many evenly spaced pixels on each side of the centre.
const PIXEL_NODES: usize = 48;

impl Extent {
    /// The pixel index with `x = 0`. Min-max scaling is symmetric about the middle of the image.
    fn centre(&self) -> f64 {
        match self.interpolator {
            Interpolator::Polynomial => (self.modes / 2) as f64,
            Interpolator::MinMax => (self.modes - 1) as f64 / 2.0,
        }
    }

    fn frequency(&self, pixel: usize) -> f64 {
        (pixel as f64 - self.centre()) / self.cells as f64
    }

    pub fn edge_frequency(&self) -> f64 {
        -self.frequency(0)
    }

    fn pixel_frequencies(&self) -> Vec<f64> {
        if self.modes <= PIXEL_NODES {
            return (0..self.modes).map(|n| self.frequency(n).abs()).collect();
        }
        let step = self.edge_frequency() / (PIXEL_NODES - 1) as f64;
        (0..PIXEL_NODES).map(|node| node as f64 * step).collect()
    }

    /// Min-max weighs all pixels alike. Chebyshev's nodes also hold down the error at the edge.
    fn fit_frequencies(&self) -> Vec<f64> {
        let angle = |node| PI * (node as f64 + 0.5) / (2 * FIT_NODES) as f64;
        match self.interpolator {
            Interpolator::MinMax => self.pixel_frequencies(),
            Interpolator::Polynomial => (0..FIT_NODES)
                .map(|node| self.edge_frequency() * angle(node).cos())
                .collect(),
        }
    }

    fn tap_position(&self, tap: usize) -> f64 {
        tap as f64 - (self.width - 1) as f64 / 2.0
    }

    /// The lowest degree whose own error is lost in the window's.
    fn degree(&self) -> usize {
        let edge = self.edge_frequency();
        let aliasing = (-PI * self.width as f64 * (1.0 - 2.0 * edge).max(0.0).sqrt()).exp();
        let allowed = match self.interpolator {
            Interpolator::Polynomial => aliasing.clamp(self.precision.unit_roundoff(), 1e-2),
            Interpolator::MinMax => f64::EPSILON,
        };
        let (mut degree, mut remainder) = (0, PI * edge);
        while remainder > allowed {
            degree += 1;
            remainder *= PI * edge / (2 * (degree + 1)) as f64;
        }
        degree
    }
}

impl Window {
    /// The most accurate window.
    pub fn design(extent: Extent) -> Arc<Self> {
        static DESIGNED: Memo<Extent, Arc<Window>> = Memo::new(4096);
        DESIGNED.get(extent, || Arc::new(Self::search(extent)))
    }

    /// The same weights on an `extent` that is oversampled at least as much.
    pub fn applied_to(&self, extent: Extent) -> Self {
        Self {
            accuracy: Gauge::new(&extent).measure(&self.correction, &self.polynomial),
            extent,
            ..self.clone()
        }
    }

    /// A golden-section search over the shape's deficit, and then a trial of each of its other parameters.
    fn search(extent: Extent) -> Self {
        const GOLDEN: f64 = 0.618_033_988_749_895;
        clear_upper_lanes();
        let fitter = Fitter::new(extent);
        let fit = |shape| (shape, fitter.fit(shape));
        let is_better =
            |a: &(Shape, Self), b: &(Shape, Self)| a.1.accuracy.merit() < b.1.accuracy.merit();

        let lobe = extent.width as f64 * (1.0 - extent.edge_frequency());
        let (mut near, mut far) = (MAX_DEFICIT.min(0.36 * lobe * lobe), -0.1);
        let mut best = fit(Shape::plain(near + GOLDEN * (far - near)));
        for _ in 0..7 {
            let trial = fit(Shape::plain(near + far - best.0.deficit));
            if is_better(&trial, &best) {
                (far, best) = (best.0.deficit, trial);
            } else {
                (near, far) = (far, trial.0.deficit);
            }
        }
        if extent.interpolator == Interpolator::Polynomial {
            for vary in [Shape::with_weighted_edge, Shape::stretched] {
                let trial = fit(vary(best.0));
                if is_better(&trial, &best) {
                    best = trial;
                }
            }
        }
        best.1
    }

    pub fn axis(&self) -> Axis {
        let Extent {
            modes,
            cells,
            width,
            ..
        } = self.extent;
        let correction = Some(Correction::Window(self.correction, self.extent.centre()));
        Axis {
            modes,
            cells,
            width,
            correction,
        }
    }

    /// The weights at `t`, with the phase that moves their centre to pixel `floor(modes / 2)`.
    pub fn complex_weights(&self, t: f64) -> impl Iterator<Item = Complex64> {
        let shift = self.extent.frequency(self.extent.modes / 2);
        (0..self.extent.width).map(move |tap| {
            let distance = t / 2.0 - self.extent.tap_position(tap);
            Complex64::from_polar(self.polynomial.weight(tap, t), TAU * distance * shift)
        })
    }
}
