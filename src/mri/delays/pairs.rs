//! Pairs of spokes: where they cross, and how much they disagree there.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, FRAC_PI_3, PI};

use num_complex::Complex64;

use super::echoes::Echo;
use super::{Delays, shift, wedge};
use crate::{Error, Result};

/// In radians. Spokes at a smaller angle cross far out, where the signal is weak.
const LEAST_ANGLE: f64 = 0.35;

/// In radians. Even spokes have equally good partners, and rounding must not choose among them.
const SAME_ANGLE: f64 = 1e-3;

/// What two spokes must share at their crossing.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Agreement {
    Values,
    /// The ratios between the coils. These survive a signal that changes from spoke to spoke, and
    /// the phase that eddy currents give each spoke.
    Ratios,
}

impl Agreement {
    /// Each coil's share of the disagreement. Their squares sum to about 1 for unrelated values.
    pub fn residuals(self, a: &[Complex64], b: &[Complex64]) -> impl Iterator<Item = Complex64> {
        let energy = |values: &[Complex64]| values.iter().map(Complex64::norm_sqr).sum::<f64>();
        let [own, other] = [a, b].map(|values| energy(values).max(1e-100));
        let (gain_a, gain_b) = match self {
            Self::Values => {
                let gain = (own + other).sqrt().recip();
                (gain, Complex64::from(gain))
            }
            Self::Ratios => {
                let product: Complex64 = a.iter().zip(b).map(|(a, b)| a * b.conj()).sum();
                let phase = product / product.norm_sqr().sqrt().max(1e-100);
                let gain = |energy: f64| FRAC_1_SQRT_2 / energy.sqrt();
                (gain(own), phase * gain(other))
            }
        };
        a.iter().zip(b).map(move |(a, b)| a * gain_a - b * gain_b)
    }

    /// The real numbers that a crossing compares.
    pub fn equations(self, coils: usize) -> usize {
        2 * (coils - usize::from(self == Self::Ratios))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Pair<'a>(pub [&'a Echo; 2]);

/// Between two lines, given by their angles: from 0 to π/2.
fn angle_between(a: f64, b: f64) -> f64 {
    let difference = (a - b).rem_euclid(PI);
    difference.min(PI - difference)
}

impl<'a> Pair<'a> {
    /// Each spoke with the one most nearly at right angles, and with one at 60°, which ties the
    /// pairs of a few spokes together.
    pub fn all(echoes: &'a [Echo]) -> Result<Vec<Self>> {
        let angles = Vec::from_iter(echoes.iter().map(|echo| echo.step[1].atan2(echo.step[0])));
        check_directions(&angles)?;
        let mut pairs = Vec::new();
        for (own, &angle) in angles.iter().enumerate() {
            for turn in [FRAC_PI_2, FRAC_PI_3] {
                let miss = |other: usize| angle_between(angles[other], angle + turn) / SAME_ANGLE;
                // Starting after itself spreads the choice over spokes of one direction.
                let partner = ((own + 1..angles.len()).chain(0..own))
                    .filter(|&other| angle_between(angles[other], angle) >= LEAST_ANGLE)
                    .min_by_key(|&other| miss(other).round() as u32);
                let pair = partner.map(|other| [own.min(other), own.max(other)]);
                pairs.extend(pair.filter(|pair| !pairs.contains(pair)));
            }
        }
        let pair = |spokes: [usize; 2]| Self(spokes.map(|spoke| &echoes[spoke]));
        Ok(pairs.into_iter().map(pair).collect())
    }

    /// The samples `a` and `b` after each one's nominal centre at which `S m + a m = S n + b n`.
    pub fn crossing(self, delays: Delays) -> [f64; 2] {
        let [m, n] = self.0.map(|echo| echo.step);
        let apart = shift(delays, [n[0] - m[0], n[1] - m[1]]);
        [n, m].map(|other| wedge(apart, other) / wedge(m, n))
    }
}

/// Two directions have one crossing, which gives two of the three numbers.
fn check_directions(angles: &[f64]) -> Result<()> {
    let mut sorted = Vec::from_iter(angles.iter().map(|angle| angle.rem_euclid(PI)));
    sorted.sort_by(f64::total_cmp);
    let mut apart = Vec::new();
    for angle in sorted {
        if (apart.iter()).all(|&other| angle_between(angle, other) >= LEAST_ANGLE) {
            apart.push(angle);
        }
    }
    if apart.len() >= 3 {
        return Ok(());
    }
    let (spokes, directions) = (angles.len(), apart.len());
    Err(Error::invalid(
        "trajectory",
        format_args!("{spokes} measured spokes in {directions} directions"),
        format_args!(
            "spokes in at least 3 directions, {:.0}° or more apart",
            LEAST_ANGLE.to_degrees()
        ),
    ))
}
