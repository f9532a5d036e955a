//! The error of a window, and of a plan made of several.

use std::f64::consts::TAU;

use num_complex::Complex64;

use super::{Extent, PIXEL_NODES, Polynomial};
use crate::fft::KaiserBessel;
use crate::nufft::engine::MIN_PLAIN_TERMS;
use crate::scalar::Precision;

/// Offsets from 0 to 1 at which the error is measured. Negative ones mirror them.
const OFFSETS: usize = 7;

/// The rounding error of the FFT, the weights and the sums together, in units of one rounding.
pub(crate) const ROUNDINGS: f64 = 4.0;

/// The share of the tolerance that the expected error may take, since one draw scatters about it.
pub(crate) const RANDOM_SHARE: f64 = 0.9;

/// Structured input may err by this many times the tolerance.
pub(crate) const STRUCTURED_FACTOR: f64 = 3.0;

/// A figure over all pixels and offsets.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Figure {
    pub rms: f64,
    pub worst: f64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Accuracy {
    /// The error in exact arithmetic.
    pub aliasing: Figure,
    /// How much the correction magnifies rounding errors on the grid.
    pub gain: Figure,
}

/// The real and the imaginary parts of a wave at each pixel node. Unused nodes are zero.
type Wave = [[f64; PIXEL_NODES]; 2];

/// The waves on which all windows of one extent are measured.
pub(super) struct Gauge {
    frequencies: Vec<f64>,
    of_taps: Vec<Wave>,
    /// What the taps' waves should add up to, at each offset.
    exact: Vec<Wave>,
    many_samples: bool,
}

fn offset(index: usize) -> f64 {
    index as f64 / (OFFSETS - 1) as f64
}

impl Gauge {
    pub fn new(extent: &Extent) -> Self {
        let frequencies = extent.pixel_frequencies();
        // At `count` positions that lie `spacing` cells apart.
        let waves = |count: usize, first: f64, spacing: f64| {
            let mut waves = vec![[[0.0; PIXEL_NODES]; 2]; count];
            for (node, x) in frequencies.iter().enumerate() {
                let (mut value, step) = (
                    Complex64::cis(TAU * first * x),
                    Complex64::cis(TAU * spacing * x),
                );
                for [re, im] in &mut waves {
                    (re[node], im[node]) = (value.re, value.im);
                    value *= step;
                }
            }
            waves
        };
        Self {
            of_taps: waves(extent.width, extent.tap_position(0), 1.0),
            exact: waves(OFFSETS, 0.0, offset(1) / 2.0),
            frequencies,
            many_samples: extent.many_samples,
        }
    }

    pub fn measure(&self, correction: &KaiserBessel, taps: &Polynomial) -> Accuracy {
        let mut factors = [0.0; PIXEL_NODES];
        for (factor, &x) in factors.iter_mut().zip(&self.frequencies) {
            *factor = correction.at(x);
        }
        let of_factors = Figure::of_squares(
            factors.map(|factor| factor * factor),
            self.frequencies.len(),
        );
        let (mut aliasing, mut gain, mut worst_offset) =
            (Figure::default(), Figure::default(), 0f64);
        for (index, exact) in self.exact.iter().enumerate() {
            let (mut sums, mut squared_weights) = ([[0.0; PIXEL_NODES]; 2], 0.0);
            for (tap, wave) in self.of_taps.iter().enumerate() {
                let weight = taps.weight(tap, offset(index));
                squared_weights += weight * weight;
                for (sum, value) in sums.as_flattened_mut().iter_mut().zip(wave.as_flattened()) {
                    *sum += weight * value;
                }
            }
            let error =
                |part: usize, node: usize| sums[part][node] * factors[node] - exact[part][node];
            let squares =
                std::array::from_fn(|node| error(0, node).powi(2) + error(1, node).powi(2));
            let errors = Figure::of_squares(squares, self.frequencies.len());
            // The trapezoidal rule.
            let share = offset(1) / if index % (OFFSETS - 1) == 0 { 2.0 } else { 1.0 };
            aliasing.include(errors, 1.0, share);
            gain.include(of_factors, squared_weights.sqrt(), share);
            worst_offset = worst_offset.max(errors.rms);
        }
        if !self.many_samples {
            aliasing.rms = worst_offset;
        }
        Accuracy { aliasing, gain }
    }
}

impl Figure {
    /// Of `count` values, from their squares and any zeros.
    fn of_squares(squares: [f64; PIXEL_NODES], count: usize) -> Self {
        Self {
            rms: (squares.iter().sum::<f64>() / count as f64).sqrt(),
            worst: squares.into_iter().fold(0.0, f64::max).sqrt(),
        }
    }

    /// Takes in a `part` times a `factor`, as this `share` of all values.
    fn include(&mut self, part: Self, factor: f64, share: f64) {
        self.rms = (self.rms.powi(2) + share * (factor * part.rms).powi(2)).sqrt();
        self.worst = self.worst.max(factor * part.worst);
    }
}

impl Accuracy {
    const EXACT: Self = Self {
        aliasing: Figure {
            rms: 0.0,
            worst: 0.0,
        },
        gain: Figure {
            rms: 1.0,
            worst: 1.0,
        },
    };

    /// The accuracy of a plan with these axes.
    pub fn of_axes(axes: impl IntoIterator<Item = Self>) -> Self {
        axes.into_iter().fold(Self::EXACT, |all, axis| Self {
            aliasing: Figure {
                rms: all.aliasing.rms.hypot(axis.aliasing.rms),
                worst: all.aliasing.worst + axis.aliasing.worst,
            },
            gain: Figure {
                rms: all.gain.rms * axis.gain.rms,
                worst: all.gain.worst * axis.gain.worst,
            },
        })
    }

    /// Lower is better, among windows of one size.
    pub(super) fn merit(&self) -> f64 {
        self.aliasing.rms.max(self.aliasing.worst / 2.0)
    }

    /// The error to expect on random input.
    pub fn expected_error(&self, precision: Precision) -> f64 {
        let rounding = ROUNDINGS * precision.unit_roundoff();
        self.aliasing.rms.hypot(rounding * self.gain.rms)
    }

    /// The smallest tolerance that can be promised.
    pub fn tolerance(&self, precision: Precision) -> f64 {
        let worst = self.aliasing.worst + ROUNDINGS * precision.unit_roundoff() * self.gain.worst;
        (self.expected_error(precision) / RANDOM_SHARE).max(worst / STRUCTURED_FACTOR)
    }
}

/// How many equal terms can be added in a row within `tolerance`, where `gain` magnifies their
/// rounding. Each loses about a sixth of a rounding. Engines nest two such sums, which leaves the
/// window its share of structured error.
pub(crate) fn plain_terms(precision: Precision, tolerance: f64, gain: f64) -> usize {
    let per_term = precision.unit_roundoff() * gain.max(1.0) / 6.0;
    ((tolerance / per_term) as usize).clamp(MIN_PLAIN_TERMS, 1 << 20)
}
