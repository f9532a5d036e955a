//! Pairs of spokes: where they cross, and how much they disagree there.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, FRAC_PI_3, PI};

use num_complex::Complex64;

use super::echoes::Echo;
use super::{Delays, shift, wedge};
use crate::{Error, Result};

/// In radians. Spokes at a smaller angle cross far out, where the signal is weak.
const MIN_ANGLE: f64 = 0.35;

/// In radians. Angles are compared in steps of this size, so that rounding does not choose among the
/// equally good partners that evenly spaced spokes have.
const ANGLE_RESOLUTION: f64 = 1e-3;

/// What two spokes must share at their crossing.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Agreement {
    /// The complex value of each coil.
    Values,
    /// The ratios between the coils. These survive a signal that changes from spoke to spoke, and
    /// the phase that eddy currents give each spoke.
    Ratios,
}

impl Agreement {
    /// One residual for each coil. Their squares sum to about 1 for unrelated values.
    ///
    /// For values they are `(a - b) / √(‖a‖² + ‖b‖²)`. For ratios they are
    /// `(a / ‖a‖ - exp(iφ) b / ‖b‖) / √2`, with the phase `φ` that makes them smallest.
    pub fn residuals(self, a: &[Complex64], b: &[Complex64]) -> impl Iterator<Item = Complex64> {
        let energy = |values: &[Complex64]| values.iter().map(Complex64::norm_sqr).sum::<f64>();
        let [energy_a, energy_b] = [a, b].map(|values| energy(values).max(1e-100));
        let (gain_a, gain_b) = match self {
            Self::Values => {
                let gain = (energy_a + energy_b).sqrt().recip();
                (gain, Complex64::from(gain))
            }
            Self::Ratios => {
                let product: Complex64 = a.iter().zip(b).map(|(a, b)| a * b.conj()).sum();
                let phase = product / product.norm_sqr().sqrt().max(1e-100);
                let gain = |energy: f64| FRAC_1_SQRT_2 / energy.sqrt();
                (gain(energy_a), phase * gain(energy_b))
            }
        };
        a.iter().zip(b).map(move |(a, b)| a * gain_a - b * gain_b)
    }

    /// The number of real equations that one crossing gives. Ratios lose a complex factor.
    pub fn equations(self, coils: usize) -> usize {
        match self {
            Self::Values => 2 * coils,
            Self::Ratios => 2 * (coils - 1),
        }
    }
}

/// Two spokes that cross.
#[derive(Clone, Copy)]
pub(super) struct Pair<'a>(pub [&'a Echo; 2]);

/// The angle from 0 to π/2 between two lines at the angles `a` and `b`.
fn angle_between(a: f64, b: f64) -> f64 {
    let difference = (a - b).rem_euclid(PI);
    difference.min(PI - difference)
}

impl<'a> Pair<'a> {
    /// Pairs each spoke with the one nearest to 90° from it, as RING does, and with the one nearest to
    /// 60°. Without the second, a few spokes would fall into pairs that share no spoke.
    pub fn all(echoes: &'a [Echo]) -> Result<Vec<Self>> {
        let angles: Vec<_> = echoes
            .iter()
            .map(|echo| echo.step[1].atan2(echo.step[0]))
            .collect();
        check_directions(&angles)?;
        let mut pairs = Vec::new();
        for (own, &angle) in angles.iter().enumerate() {
            for target in [FRAC_PI_2, FRAC_PI_3] {
                let mismatch =
                    |other: usize| angle_between(angles[other], angle + target) / ANGLE_RESOLUTION;
                // Starting after itself spreads the choice over spokes of one direction.
                let partner = (own + 1..angles.len())
                    .chain(0..own)
                    .filter(|&other| angle_between(angles[other], angle) >= MIN_ANGLE)
                    .min_by_key(|&other| mismatch(other).round() as u32);
                let Some(other) = partner else { continue };
                let pair = [own.min(other), own.max(other)];
                if !pairs.contains(&pair) {
                    pairs.push(pair);
                }
            }
        }
        let pair = |spokes: [usize; 2]| Self(spokes.map(|spoke| &echoes[spoke]));
        Ok(pairs.into_iter().map(pair).collect())
    }

    /// Where spokes with the steps `m` and `n` cross under the delays `S`: the solution `[a, b]` of
    /// `S m + a m = S n + b n`, in samples after each spoke's nominal centre.
    pub fn crossing(self, delays: Delays) -> [f64; 2] {
        let [m, n] = self.0.map(|echo| echo.step);
        let apart = shift(delays, [n[0] - m[0], n[1] - m[1]]);
        [n, m].map(|other| wedge(apart, other) / wedge(m, n))
    }
}

/// Refuses fewer than three directions. Two have one crossing, which fixes only two of the three delays.
fn check_directions(angles: &[f64]) -> Result<()> {
    let mut sorted: Vec<_> = angles.iter().map(|angle| angle.rem_euclid(PI)).collect();
    sorted.sort_by(f64::total_cmp);
    let mut distinct = Vec::new();
    for angle in sorted {
        let is_apart = |&other: &f64| angle_between(angle, other) >= MIN_ANGLE;
        if distinct.iter().all(is_apart) {
            distinct.push(angle);
        }
    }
    if distinct.len() >= 3 {
        return Ok(());
    }
    let (spokes, directions) = (angles.len(), distinct.len());
    Err(Error::invalid(
        "trajectory",
        format_args!("{spokes} measured spokes in {directions} directions"),
        format_args!(
            "spokes in at least 3 directions, {:.0}° or more apart",
            MIN_ANGLE.to_degrees()
        ),
    ))
}
