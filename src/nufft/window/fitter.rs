//! Fits the weights of one extent to Kaiser-Bessel corrections of any shape.

use std::f64::consts::{PI, TAU};

use super::accuracy::Gauge;
use super::least_squares::LeastSquares;
use super::{Extent, Polynomial, Window};
use crate::fft::KaiserBessel;

/// The free parameters of a window.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    /// The Kaiser-Bessel window has β² = π² (width² (1 - edge)² - deficit), as in Beatty, Nishimura and Pauly (2005).
    pub deficit: f64,
    /// That window is wider than the taps by this many cells.
    extra_width: f64,
    /// The fit weighs the image's edge `exp(edge_weight)` times as much as its middle.
    edge_weight: f64,
}

impl Shape {
    pub fn plain(deficit: f64) -> Self {
        Self {
            deficit,
            extra_width: 0.0,
            edge_weight: 0.0,
        }
    }

    /// This lowers the worst error on a short grid by about a tenth.
    pub fn with_weighted_edge(self) -> Self {
        Self {
            deficit: self.deficit - 0.2,
            edge_weight: 0.7,
            ..self
        }
    }

    /// This lowers the error of ten or more taps by up to a fifth.
    pub fn stretched(self) -> Self {
        Self {
            deficit: self.deficit + 0.1,
            extra_width: 0.1,
            ..self
        }
    }
}

/// All that does not depend on the shape.
pub(super) struct Fitter {
    extent: Extent,
    /// The frequencies that are fitted.
    nodes: Vec<f64>,
    /// `[node][power]`: the wave that the taps are to make, as a polynomial in `t`.
    targets: Vec<Vec<f64>>,
    /// `[pair of taps][node]`: the cosines, and the sines.
    pairs: [Vec<Vec<f64>>; 2],
    gauge: Gauge,
}

impl Fitter {
    pub fn new(extent: Extent) -> Self {
        let (nodes, degree) = (extent.fit_frequencies(), extent.degree());
        let pairs = |count: usize, wave: fn(f64) -> f64| {
            let turns = (0..count).map(|tap| TAU * extent.tap_position(tap));
            turns
                .map(|turn| nodes.iter().map(|x| wave(turn * x)).collect())
                .collect()
        };
        Self {
            extent,
            targets: nodes.iter().map(|x| wave_series(PI * x, degree)).collect(),
            pairs: [
                pairs(extent.width.div_ceil(2), f64::cos),
                pairs(extent.width / 2, f64::sin),
            ],
            nodes,
            gauge: Gauge::new(&extent),
        }
    }

    /// Even powers of `t` make the wave's cosine from symmetric taps, and odd ones its sine.
    pub fn fit(&self, shape: Shape) -> Window {
        let (width, edge) = (self.extent.width, self.extent.edge_frequency());
        let support = width as f64 + shape.extra_width;
        let square = (support * (1.0 - edge)).powi(2) - shape.deficit;
        let correction =
            KaiserBessel::new(PI * square.max((support * edge).powi(2)).sqrt(), support);
        let weight =
            |x: &f64| (shape.edge_weight * (x / edge.max(f64::MIN_POSITIVE)).powi(8)).exp();
        let weights = Vec::from_iter(self.nodes.iter().map(weight));
        let gain = |(&x, weight): (&f64, &f64)| 2.0 * correction.at(x) * weight;
        let gains = Vec::from_iter(self.nodes.iter().zip(&weights).map(gain));
        let column = |wave: &Vec<f64>| {
            gains
                .iter()
                .zip(wave)
                .map(|(gain, value)| gain * value)
                .collect()
        };
        let systems = (self.pairs.each_ref())
            .map(|pairs| LeastSquares::new(pairs.iter().map(column).collect()));
        let power = |degree: usize| {
            let mirror = if degree.is_multiple_of(2) { 1.0 } else { -1.0 };
            let target = (self.targets.iter().zip(&weights))
                .map(|(wave, weight)| wave[degree] * weight)
                .collect();
            let mut taps = vec![0.0; width];
            for (tap, value) in systems[degree % 2].solve(target).into_iter().enumerate() {
                taps[tap] += value;
                taps[width - 1 - tap] += mirror * value;
            }
            taps
        };
        let coefficients = (0..self.targets[0].len()).map(power).collect();
        let polynomial = Polynomial { coefficients };
        Window {
            accuracy: self.gauge.measure(&correction, &polynomial),
            extent: self.extent,
            polynomial,
            correction,
        }
    }
}

/// The polynomial of this degree that is nearest `cos(rate t) + sin(rate t)` for `t` from -1 to 1:
/// its Taylor series, with each higher power traded for the rest of its Chebyshev polynomial.
fn wave_series(rate: f64, degree: usize) -> Vec<f64> {
    let mut series = vec![1.0];
    for power in 1..=degree + 6 {
        let sign = if power % 2 == 0 { -1.0 } else { 1.0 };
        series.push(sign * series[power - 1] * rate / power as f64);
    }
    for top in (degree + 1..series.len()).rev() {
        let mut term = series[top];
        for step in 1..=top / 2 {
            let lower = top - 2 * step;
            term *= -(((lower + 2) * (lower + 1)) as f64) / (4 * step * (top - step)) as f64;
            series[lower] -= term;
        }
    }
    series.truncate(degree + 1);
    series
}
