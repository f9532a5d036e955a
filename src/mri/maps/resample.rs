//! Between coarse and fine images, through their spectra. The first axis is a batch throughout.

use std::f64::consts::PI;

use ndarray::Array1;

use crate::mri::{Array, root_sum_of_squares};
use crate::{DeviceArray, Real, Result};

/// The centre of the spectra, with these `lengths` and not scaled.
pub(super) fn spectra<T: Real>(images: &Array<T>, lengths: &[usize]) -> Result<Array<T>> {
    let periods = images.entry_shape().iter().map(|&length| -(length as f64));
    images.partial_dft(lengths, &periods.collect::<Vec<_>>())
}

/// The batch's root sum of squares, on the host.
pub(super) fn magnitudes<T: Real>(batch: &Array<T>) -> Result<Vec<f64>> {
    let values = root_sum_of_squares(batch)?.to_host()?;
    Ok(values.into_iter().map(Into::into).collect())
}

/// The inverse transform of `spectra`, padded to `shape` and not scaled.
pub(super) fn images<T: Real>(spectra: &Array<T>, shape: &[usize]) -> Result<Array<T>> {
    let periods = shape.iter().map(|&length| length as f64);
    spectra.partial_dft(shape, &periods.collect::<Vec<_>>())
}

/// After a Hann window along each axis that is longer in `shape`, so that nothing rings there.
pub(super) fn windowed<T: Real>(spectra: &Array<T>, shape: &[usize]) -> Result<Array<T>> {
    let mut windows = Vec::new();
    for (&length, &target) in spectra.entry_shape().iter().zip(shape) {
        let step = if length < target {
            PI / (length + 1) as f64
        } else {
            0.0
        };
        let factor = |index: usize| (step * index.abs_diff(length / 2) as f64).cos().powi(2);
        let factors = Array1::from_shape_fn(length, |index| T::rounded(factor(index)));
        windows.push(DeviceArray::from_host(spectra.device(), &factors)?);
    }
    let mut windowed = spectra.try_clone()?;
    windowed.multiply_axes(&windows.iter().collect::<Vec<_>>())?;
    Ok(windowed)
}

/// The spectra whose [`images`] of a finer `shape` interpolate smooth `coarse` ones.
pub(super) fn interpolating_spectra<T: Real>(
    coarse: &Array<T>,
    shape: &[usize],
) -> Result<Array<T>> {
    let mut spectra = spectra(coarse, coarse.entry_shape())?;
    spectra.scale(T::rounded(1.0 / coarse.entry_len() as f64))?;
    windowed(&spectra, shape)
}
