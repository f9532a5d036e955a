//! The samples around the centre of each spoke, and their sinc interpolation.

use std::f64::consts::{FRAC_PI_2, PI};
use std::ops::Range;

use num_complex::Complex64;

use super::Vector;
use super::spokes::Spoke;
use crate::scalar::widened;
use crate::{Complex, DeviceArray, Error, Real, Result};

/// More spokes would only average noise that is already negligible.
const MAX_SPOKES: usize = 256;

/// The samples that are read on each side of the centre.
const HALF_WIDTH: usize = 32;

/// The central samples of one spoke, for all coils.
pub(super) struct Echo {
    /// The spoke's step in k-space from one sample to the next.
    pub step: Vector,
    /// Where the trajectory puts the first value, in samples after the centre.
    first: f64,
    length: usize,
    /// `[coil][sample]`, tapered at both ends.
    values: Vec<Complex64>,
}

/// A Tukey window that falls over the outer third of each side of the centre. An abrupt end would
/// ring through the interpolation.
fn taper(position: f64, first: f64, last: f64) -> f64 {
    let end = if position < 0.0 { first } else { last };
    let to_end = 1.0 - position.abs() / (end.abs() + 1.0);
    (FRAC_PI_2 * (3.0 * to_end).min(1.0)).sin().powi(2)
}

impl Echo {
    /// The echoes of up to [`MAX_SPOKES`] spokes, in a random but fixed order, and without those that
    /// are zero. `pick` returns `[coils, indices]` of the samples.
    pub fn read<T: Real>(
        mut spokes: Vec<Spoke>,
        readout: usize,
        pick: impl FnOnce(&[usize]) -> Result<DeviceArray<Complex<T>>>,
    ) -> Result<Vec<Self>> {
        // Every n-th spoke of a repeating pattern could have the same direction.
        fastrand::Rng::with_seed(0).shuffle(&mut spokes);
        spokes.truncate(MAX_SPOKES);
        if spokes.is_empty() {
            return Ok(Vec::new());
        }
        let middle = |spoke: &Spoke| -> Range<usize> {
            let centre = spoke.centre.round() as usize;
            centre.saturating_sub(HALF_WIDTH)..readout.min(centre + HALF_WIDTH + 1)
        };
        let picks: Vec<_> = spokes
            .iter()
            .flat_map(|spoke| middle(spoke).map(|at| spoke.index * readout + at))
            .collect();
        let picked = pick(&picks)?.to_host()?.mapv(widened).into_flat();

        let peak = picked.fold(0.0, |peak: f64, value| peak.max(value.l1_norm()));
        if peak == 0.0 {
            let value = "zero around the centre of k-space";
            return Err(Error::invalid("samples", value, "a signal"));
        }
        let (mut echoes, mut offset) = (Vec::new(), 0);
        for spoke in &spokes {
            let range = middle(spoke);
            let first = range.start as f64 - spoke.centre;
            let last = (range.end - 1) as f64 - spoke.centre;
            let mut values = Vec::new();
            for coil in picked.exact_chunks(picks.len()) {
                for sample in 0..range.len() {
                    let window = taper(first + sample as f64, first, last);
                    values.push(coil[offset + sample] / peak * window);
                }
            }
            offset += range.len();
            if values.iter().any(|&value| value != Complex64::ZERO) {
                echoes.push(Self {
                    step: spoke.step,
                    first,
                    length: range.len(),
                    values,
                });
            }
        }
        Ok(echoes)
    }

    pub fn coils(&self) -> usize {
        self.values.len() / self.length
    }

    /// What each coil measures `position` samples after the nominal centre. An object within the
    /// readout's field of view makes the spoke band-limited, so the sinc interpolates it.
    pub fn at(&self, position: f64) -> Vec<Complex64> {
        let mut distance = position - self.first;
        // sinc(d) = sin(πd) / (πd), whose numerator only changes its sign from sample to sample.
        let mut sine = (PI * distance).sin() / PI;
        let mut weights = [0.0; 2 * HALF_WIDTH + 1];
        for weight in &mut weights {
            *weight = if distance.abs() < 1e-6 {
                1.0
            } else {
                sine / distance
            };
            distance -= 1.0;
            sine = -sine;
        }
        let sum = |coil: &[Complex64]| {
            coil.iter()
                .zip(&weights)
                .map(|(value, weight)| value * weight)
                .sum()
        };
        self.values.chunks_exact(self.length).map(sum).collect()
    }
}
