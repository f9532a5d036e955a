//! The middle of each spoke on the host, as a function that can be evaluated between samples.

use std::f64::consts::{FRAC_PI_2, PI};
use std::ops::Range;

use num_complex::Complex64;

use super::Vector;
use super::spokes::Spoke;
use crate::scalar::widened;
use crate::{Complex, DeviceArray, Error, Real, Result};

/// More only average noise that is already negligible.
const MOST_SPOKES: usize = 256;

/// The samples that are read on each side of the centre.
const REACH: usize = 32;

pub(super) struct Echo {
    pub step: Vector,
    /// Where the trajectory puts the first value, in samples after the centre.
    first: f64,
    length: usize,
    /// `[coil][sample]`, faded out at both ends.
    values: Vec<Complex64>,
}

/// An abrupt end would ring through the interpolation. The outer third of a side fades.
fn fade(position: f64, first: f64, last: f64) -> f64 {
    let end = if position < 0.0 { first } else { last };
    let left = 1.0 - position.abs() / (end.abs() + 1.0);
    (FRAC_PI_2 * (3.0 * left).min(1.0)).sin().powi(2)
}

impl Echo {
    /// Of some of the spokes, in a random but fixed order, and without those that are zero. `pick`
    /// gives all coils' samples at some places.
    pub fn read<T: Real>(
        mut spokes: Vec<Spoke>,
        readout: usize,
        pick: impl FnOnce(&[usize]) -> Result<DeviceArray<Complex<T>>>,
    ) -> Result<Vec<Self>> {
        // Every n-th spoke of a repeating pattern could have the same direction.
        fastrand::Rng::with_seed(0).shuffle(&mut spokes);
        spokes.truncate(MOST_SPOKES);
        if spokes.is_empty() {
            return Ok(Vec::new());
        }
        let middle = |spoke: &Spoke| -> Range<usize> {
            let centre = spoke.centre.round() as usize;
            centre.saturating_sub(REACH)..readout.min(centre + REACH + 1)
        };
        let picks = Vec::from_iter(
            (spokes.iter()).flat_map(|spoke| middle(spoke).map(|at| spoke.index * readout + at)),
        );
        let picked = pick(&picks)?.to_host()?.mapv(widened).into_flat();

        let peak = picked.fold(0.0, |peak: f64, value| peak.max(value.l1_norm()));
        if peak == 0.0 {
            let value = "zero around the centre of k-space";
            return Err(Error::invalid("samples", value, "a signal"));
        }
        let mut next = 0;
        let echo = |spoke: &Spoke| {
            let range = middle(spoke);
            let [first, last] = [range.start, range.end - 1].map(|at| at as f64 - spoke.centre);
            let mut values = Vec::new();
            for coil in picked.exact_chunks(picks.len()) {
                let faded =
                    |at: usize| coil[next + at] / peak * fade(first + at as f64, first, last);
                values.extend((0..range.len()).map(faded));
            }
            next += range.len();
            Self {
                step: spoke.step,
                first,
                length: range.len(),
                values,
            }
        };
        let has_signal = |echo: &Self| echo.values.iter().any(|&value| value != Complex64::ZERO);
        Ok(spokes.iter().map(echo).filter(has_signal).collect())
    }

    pub fn coils(&self) -> usize {
        self.values.len() / self.length
    }

    /// What each coil measures `position` samples after the nominal centre. An object within the
    /// readout's field of view makes the spoke band-limited, so the sinc interpolates it.
    pub fn at(&self, position: f64) -> Vec<Complex64> {
        let mut distance = position - self.first;
        let mut sine = (PI * distance).sin() / PI;
        let weights = [(); 2 * REACH + 1].map(|()| {
            let weight = match distance.abs() < 1e-6 {
                true => 1.0,
                false => sine / distance,
            };
            (distance, sine) = (distance - 1.0, -sine);
            weight
        });
        let sum = |coil: &[Complex64]| {
            coil.iter()
                .zip(&weights)
                .map(|(value, weight)| value * weight)
                .sum()
        };
        self.values.chunks_exact(self.length).map(sum).collect()
    }
}
