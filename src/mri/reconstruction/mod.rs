//! From samples to an image in one call.

mod inputs;
mod iterate;
mod pilot;
mod result;

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use ndarray::{ArrayRef, ArrayView1, ArrayView2, ArrayViewD, AsArray, Dimension, Ix1, Ix2};
pub use result::Reconstructed;

use super::{MapMethod, Sense, combine_with_maps, gridding, root_sum_of_squares};
use crate::error::check_not_negative;
use crate::solve::{Callback, Progress};
use crate::{Complex, Device, DeviceArray, Nufft, Real, Result, Trajectory};

/// The transform's. Weak penalties magnify its error, and it costs a Toeplitz iteration nothing.
const TOLERANCE: f64 = 1e-5;

/// What a [`Reconstruction`] computes. `A` is [`Sense`], and `W` holds the weights.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Method {
    /// The weighted adjoint. Coils are combined with maps if those were given or asked for, and else
    /// by their root sum of squares.
    Gridding,
    /// The minimiser of `‖√W (Ax - y)‖² + λ ‖x‖²`.
    Sense,
    /// The minimiser of `‖√W (Ax - y)‖²` plus [`L1Wavelet`](crate::solve::L1Wavelet), with Haar's
    /// wavelet and cycle spinning.
    #[default]
    Wavelet,
    /// The minimiser of `‖√W (Ax - y)‖²` plus isotropic [`TotalVariation`](crate::solve::TotalVariation).
    TotalVariation,
}

/// A whole reconstruction, which finds what it is not given: density weights, coil maps, the step
/// size, and a `λ` that suits the scale and the noise of the data.
///
/// The image has the scale of the object that the samples are the [transform](Nufft) of, times the
/// coils' root sum of squares unless maps are given. The [module](super) has an example.
#[must_use]
pub struct Reconstruction<'a, T> {
    shape: Vec<usize>,
    trajectory: &'a Trajectory,
    method: Method,
    strength: f64,
    iterations: usize,
    weights: Option<ArrayView1<'a, T>>,
    maps: Maps<'a, T>,
    noise: Option<ArrayView2<'a, Complex<T>>>,
    virtual_coils: Option<usize>,
    reproducible: bool,
    callback: Option<Callback<'a, Complex<T>>>,
}

enum Maps<'a, T> {
    IfNeeded,
    Estimated(MapMethod),
    Given(ArrayViewD<'a, Complex<T>>),
}

impl<'a, T: Real> Reconstruction<'a, T> {
    /// For an image of this shape, with one length for each column of `trajectory`.
    pub fn new(shape: &[usize], trajectory: &'a Trajectory) -> Self {
        Self {
            shape: shape.to_vec(),
            trajectory,
            method: Method::default(),
            strength: 1.0,
            iterations: 100,
            weights: None,
            maps: Maps::IfNeeded,
            noise: None,
            virtual_coils: None,
            reproducible: false,
            callback: None,
        }
    }

    /// The default is [`Method::Wavelet`].
    pub fn method(mut self, method: Method) -> Self {
        self.method = method;
        self
    }

    /// Multiplies the `λ` that the data suggest, so one value carries between scans. The default
    /// is 1; 2 is visibly smoother, and 0 is plain least squares.
    pub fn strength(mut self, strength: f64) -> Self {
        self.strength = strength;
        self
    }

    /// The most iterations, after the few that estimate the noise. The default is 100.
    pub fn iterations(mut self, iterations: usize) -> Self {
        self.iterations = iterations;
        self
    }

    /// One weight for each sample, in place of [`Density`](super::Density)'s. Only gridding depends
    /// on their scale. A weight of zero rejects a sample.
    pub fn weights(mut self, weights: impl AsArray<'a, T, Ix1>) -> Self {
        self.weights = Some(weights.into());
        self
    }

    /// Coil maps of shape `[coils, shape...]`, for the coils as they were measured.
    pub fn maps<D: Dimension>(mut self, maps: impl AsArray<'a, Complex<T>, D>) -> Self {
        self.maps = Maps::Given(maps.into().into_dyn());
        self
    }

    /// Estimates the maps in this way. The default is ESPIRiT; a single coil's map is 1.
    pub fn map_method(mut self, method: MapMethod) -> Self {
        self.maps = Maps::Estimated(method);
        self
    }

    /// Samples without signal, of shape `[coils, samples]`, to [whiten](super::CoilMatrix::whitening)
    /// the coils with. Unless maps are given, the image's scale is then relative to the noise.
    pub fn noise(mut self, noise: impl AsArray<'a, Complex<T>, Ix2>) -> Self {
        self.noise = Some(noise.into());
        self
    }

    /// [Compresses](super::CoilMatrix::compression) to at most this many coils. The default is 16
    /// where maps are estimated, and otherwise all.
    pub fn virtual_coils(mut self, coils: usize) -> Self {
        self.virtual_coils = Some(coils);
        self
    }

    /// As for [a transform](crate::NufftBuilder::reproducible).
    pub fn reproducible(mut self, reproducible: bool) -> Self {
        self.reproducible = reproducible;
        self
    }

    /// Called after each iteration. `Break` ends the run with the image as it is then.
    pub fn callback(
        mut self,
        callback: impl FnMut(&Progress<'_, Complex<T>>) -> ControlFlow<()> + 'a,
    ) -> Self {
        self.callback = Some(Box::new(callback));
        self
    }

    /// Reconstructs `samples`, of shape `[coils, samples]` or, for one coil, `[samples]`.
    ///
    /// # Errors
    /// [`ShapeMismatch`](crate::Error::ShapeMismatch) or
    /// [`InvalidArgument`](crate::Error::InvalidArgument) for an array that does not fit or is not
    /// finite, or a setting out of range; those of the steps.
    pub fn run<D: Dimension>(
        &mut self,
        samples: &ArrayRef<Complex<T>, D>,
        device: &Device,
    ) -> Result<Reconstructed<T>> {
        check_not_negative("strength", self.strength)?;
        let inputs = self.inputs(samples.view().into_dyn(), device)?;
        let nufft = (Nufft::builder(&self.shape, self.trajectory))
            .batch(inputs.samples.shape()[0])
            .tolerance(TOLERANCE)
            .reproducible(self.reproducible)
            .build(device)?;
        let (image, solved) = match (&inputs.maps, self.method) {
            (Some(maps), method) if method != Method::Gridding => {
                let sense = Sense::with_device_maps(nufft, Arc::clone(maps))?;
                let (image, solved) = self.iterate(&sense, &inputs)?;
                (image, Some(solved))
            }
            (maps, _) => {
                let images = gridding(&nufft, &inputs.samples, &inputs.weights)?;
                (combine(&images, maps.as_deref())?, None)
            }
        };
        Reconstructed::new(&image, self.method, inputs, solved)
    }
}

fn combine<T: Real>(
    images: &DeviceArray<Complex<T>>,
    maps: Option<&DeviceArray<Complex<T>>>,
) -> Result<DeviceArray<Complex<T>>> {
    if let Some(maps) = maps {
        return combine_with_maps(images, maps);
    }
    DeviceArray::from_real(&root_sum_of_squares(images)?)
}

impl<T> fmt::Debug for Reconstruction<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (formatter.debug_struct("Reconstruction"))
            .field("shape", &self.shape)
            .field("method", &self.method)
            .field("strength", &self.strength)
            .field("iterations", &self.iterations)
            .finish_non_exhaustive()
    }
}
