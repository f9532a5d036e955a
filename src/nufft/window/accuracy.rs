//! The error of a window, and of a plan made of several.

use std::f64::consts::{PI, TAU};

use num_complex::Complex64;

use super::{Correction, Extent, Polynomial};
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

impl Figure {
    fn include(&mut self, value: f64, share: f64) {
        self.rms = (self.rms.powi(2) + share * value * value).sqrt();
        self.worst = self.worst.max(value);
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

    pub(super) fn measure(extent: &Extent, correction: &Correction, taps: &Polynomial) -> Self {
        let offset = |index: usize| index as f64 / (OFFSETS - 1) as f64;
        let weights: [Vec<f64>; OFFSETS] = std::array::from_fn(|index| {
            (0..extent.width)
                .map(|tap| taps.weight(tap, offset(index)))
                .collect()
        });
        let norms = (weights.each_ref()).map(|row| row.iter().map(|w| w * w).sum::<f64>().sqrt());
        let frequencies = extent.pixel_frequencies();
        let share = 1.0 / (frequencies.len() * (OFFSETS - 1)) as f64;
        let (mut aliasing, mut gain) = (Figure::default(), Figure::default());
        let mut by_offset = [Figure::default(); OFFSETS];
        let pixel_share = 1.0 / frequencies.len() as f64;
        for x in frequencies {
            let factor = correction.at(x);
            let first_tap = Complex64::from_polar(factor, TAU * extent.tap_position(0) * x);
            let (per_tap, per_offset) =
                (Complex64::cis(TAU * x), Complex64::cis(PI * offset(1) * x));
            let mut exact = Complex64::ONE;
            for (index, (row, norm)) in weights.iter().zip(norms).enumerate() {
                let sum = (row.iter().rev()).fold(Complex64::ZERO, |sum, w| sum * per_tap + w);
                let share = share / if index % (OFFSETS - 1) == 0 { 2.0 } else { 1.0 };
                let error = (sum * first_tap - exact).norm_sqr().sqrt();
                aliasing.include(error, share);
                by_offset[index].include(error, pixel_share);
                gain.include(factor * norm, share);
                exact *= per_offset;
            }
        }
        if !extent.many_samples {
            aliasing.rms = by_offset.iter().fold(0.0, |worst, at| at.rms.max(worst));
        }
        Self { aliasing, gain }
    }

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
