//! The power spectra of runs of samples, with their noise removed.

use std::f64::consts::TAU;

use ndarray::{Array1, ArrayD, Axis, IxDyn};

use crate::mri::partition::CoilPartition;
use crate::mri::{Array, root_sum_of_squares};
use crate::{DeviceArray, Real, Result};

/// The bins by which Blackman's window blurs a spectrum.
pub(super) const BLUR: f64 = 3.0;
/// The mean of that window's squares.
const WINDOW_POWER: f64 = 0.305;
/// A bin is signal by as much as it exceeds its spectrum's noise times this.
const NOISE_PEAK: f64 = 30.0;
/// One coil's noise has stray peaks that pass for signal. If less of its power than this is signal, the slice is empty.
const MIN_SIGNAL_SHARE: f64 = 0.1;

/// `[runs, bins]`: the power of all coils in each run's spectrum, less the noise, and relative to a typical run.
pub(super) fn powers<T: Real>(
    runs: &[Vec<usize>],
    samples: &Array<T>,
    coils: &CoilPartition,
) -> Result<ArrayD<f64>> {
    let (mut picked, count) = (samples.picked(&runs.concat())?, runs[0].len());
    picked.unscale(coils.norm(picked.norm()?)?)?;
    // The spectra, and then the samples themselves.
    let mut both = ArrayD::zeros(IxDyn(&[2, runs.len(), count]));
    if !picked.is_empty() {
        let power_of = |values: &mut Array<T>| {
            values.reshape(&[coils.own().len(), runs.len(), count])?;
            let amplitudes = root_sum_of_squares(values)?.to_host()?;
            Result::Ok(amplitudes.mapv(|amplitude| amplitude.into().powi(2)))
        };
        both.index_axis_mut(Axis(0), 1)
            .assign(&power_of(&mut picked)?);
        let blackman = Array1::from_shape_fn(count, |at| {
            let angle = TAU * (at as f64 + 0.5) / count as f64;
            T::rounded(0.42 - 0.5 * angle.cos() + 0.08 * (2.0 * angle).cos())
        });
        picked.reshape(&[picked.len() / count, count])?;
        picked.multiply(&DeviceArray::from_host(picked.device(), &blackman)?)?;
        let mut spectra = picked.partial_dft(&[count], &[-(count as f64)])?;
        both.index_axis_mut(Axis(0), 0)
            .assign(&power_of(&mut spectra)?);
    }
    let values = both.as_slice_mut().expect("it is in row-major order");
    coils.sum_values(values)?;
    // A spectrum's lower quartile is noise unless the object fills it. Most samples are faint even then.
    let of_samples = &mut values[runs.len() * count..];
    let median = *(of_samples.select_nth_unstable_by(of_samples.len() / 2, f64::total_cmp)).1;
    let most_noise = median * WINDOW_POWER * count as f64;
    let mut powers = both.index_axis_move(Axis(0), 0);
    let typical = (powers.sum() / runs.len() as f64).max(f64::MIN_POSITIVE);
    for mut spectrum in powers.outer_iter_mut() {
        let mut sorted: Vec<_> = spectrum.iter().copied().collect();
        let noise = most_noise.min(*sorted.select_nth_unstable_by(count / 4, f64::total_cmp).1);
        spectrum.mapv_inplace(|power| (power - NOISE_PEAK * noise).max(0.0) / typical);
    }
    if coils.total() == 1 && powers.sum() < MIN_SIGNAL_SHARE * runs.len() as f64 {
        powers.fill(0.0);
    }
    Ok(powers)
}
