//! Between coarse and fine images, through their spectra. The first axis is a batch throughout.

use std::f64::consts::PI;

use ndarray::Array1;

use crate::linalg::{Fft, Operator};
use crate::mri::Array;
use crate::{Anchor, DeviceArray, Real, Result};

pub(super) fn plan<T: Real>(batch: &Array<T>) -> Result<Fft<T>> {
    Fft::builder(&batch.shape()[1..])
        .batch(batch.shape()[0])
        .build(batch.device())
}

pub(super) fn spectra<T: Real>(images: &Array<T>) -> Result<Array<T>> {
    let mut spectra = images.zeros_like()?;
    plan(images)?
        .forward_into(images, &mut spectra)
        .map(|()| spectra)
}

pub(super) fn resized<T: Real>(batch: &Array<T>, shape: &[usize]) -> Result<Array<T>> {
    let mut resized = DeviceArray::zeros(batch.device(), &[&batch.shape()[..1], shape].concat())?;
    resized
        .assign_resized(batch, Anchor::Centre)
        .map(|()| resized)
}

/// The sums of the waves in `spectra`, at the pixels of `shape`.
pub(super) fn images<T: Real>(spectra: &Array<T>, shape: &[usize]) -> Result<Array<T>> {
    let mut images = resized(spectra, shape)?;
    plan(&images)?
        .adjoint_in_place(&mut images)
        .map(|()| images)
}

/// After a Hann window along each axis that grows in `shape`, so that nothing rings there.
pub(super) fn windowed<T: Real>(spectra: &Array<T>, shape: &[usize]) -> Result<Array<T>> {
    let window = |(&length, &target): (&usize, &usize)| {
        let step = if length < target {
            PI / (length + 1) as f64
        } else {
            0.0
        };
        let factor = |index: usize| (step * index.abs_diff(length / 2) as f64).cos().powi(2);
        let factors = Array1::from_shape_fn(length, |index| T::rounded(factor(index)));
        DeviceArray::from_host(spectra.device(), &factors)
    };
    let windows = Result::<Vec<_>>::from_iter(spectra.shape()[1..].iter().zip(shape).map(window))?;
    let mut windowed = spectra.try_clone()?;
    windowed
        .multiply_axes(&Vec::from_iter(&windows))
        .map(|()| windowed)
}

/// The spectra whose [`images`] of a finer `shape` interpolate smooth ones.
pub(super) fn refining<T: Real>(coarse: &Array<T>, shape: &[usize]) -> Result<Array<T>> {
    let mut spectra = spectra(coarse)?;
    spectra.scale(T::rounded(coarse.shape()[0] as f64 / coarse.len() as f64))?;
    windowed(&spectra, shape)
}
