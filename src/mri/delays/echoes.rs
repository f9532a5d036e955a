//! The middle of each spoke on the host, as a function that can be evaluated between samples.

use std::f64::consts::{FRAC_PI_2, PI};
use std::ops::Range;

use num_complex::Complex64;

use super::Vector;
use super::spokes::Spoke;
use crate::scalar::widened;
use crate::{Complex, DeviceArray, Error, Indices, Real, Result};

/// More only average noise that is already negligible.
const MOST_SPOKES: usize = 256;

/// The samples that are read on each side of the centre.
const REACH: usize = 32;

pub(super) struct Echo {
    pub step: Vector,
    /// Where the trajectory puts the first value, in samples after the centre.
    first: f64,
    coils: usize,
    /// `[sample][coil]`, faded out at both ends.
    values: Vec<Complex64>,
}

/// An abrupt end would ring through the interpolation. The outer third of a side fades.
fn fade(position: f64, first: f64, last: f64) -> f64 {
    let end = if position < 0.0 { first } else { last };
    let left = 1.0 - position.abs() / (end.abs() + 1.0);
    (FRAC_PI_2 * (3.0 * left).min(1.0)).sin().powi(2)
}

impl Echo {
    /// Of some of the spokes, in a random but fixed order, and without those that are zero.
    pub fn read<T: Real>(
        mut spokes: Vec<Spoke>,
        readout: usize,
        samples: &DeviceArray<Complex<T>>,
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
        let (device, batch) = (samples.device(), samples.leading_axes(1));
        let indices = Indices::new(device, &samples.shape()[batch.len()..], &picks)?;
        let mut picked = DeviceArray::zeros(device, &[batch, &[picks.len()]].concat())?;
        picked.assign_gathered(&indices, samples)?;
        let picked = picked.to_host()?.mapv(widened).into_flat();

        let peak = picked.fold(0.0, |peak: f64, value| peak.max(value.l1_norm()));
        if peak == 0.0 {
            let value = "zero around the centre of k-space";
            return Err(Error::invalid("samples", value, "a signal"));
        }
        let (coils, mut next) = (picked.len() / picks.len(), 0);
        let echo = |spoke: &Spoke| {
            let range = middle(spoke);
            let [first, last] = [range.start, range.end - 1].map(|at| at as f64 - spoke.centre);
            let mut values = Vec::with_capacity(range.len() * coils);
            for sample in 0..range.len() {
                let gain = fade(first + sample as f64, first, last);
                values
                    .extend((0..coils).map(|coil| picked[coil * picks.len() + next] / peak * gain));
                next += 1;
            }
            Self {
                step: spoke.step,
                first,
                coils,
                values,
            }
        };
        let has_signal = |echo: &Self| echo.values.iter().any(|&value| value != Complex64::ZERO);
        Ok(spokes.iter().map(echo).filter(has_signal).collect())
    }

    pub fn coils(&self) -> usize {
        self.coils
    }

    /// What each coil measures `position` samples after the nominal centre. An object within the
    /// readout's field of view makes the spoke band-limited, so the sinc interpolates it.
    pub fn at(&self, position: f64) -> Vec<Complex64> {
        let mut sums = vec![Complex64::ZERO; self.coils];
        let offset = position - self.first;
        let mut sine = (PI * offset).sin() / PI;
        for (sample, values) in self.values.chunks_exact(self.coils).enumerate() {
            let distance = offset - sample as f64;
            let weight = match distance.abs() < 1e-6 {
                true => 1.0,
                false => sine / distance,
            };
            (sums.iter_mut().zip(values)).for_each(|(sum, value)| *sum += value * weight);
            sine = -sine;
        }
        sums
    }
}
