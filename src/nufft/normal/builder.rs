//! The settings of a normal operator, their checks, and the choice of its method.

use std::sync::Arc;

use ndarray::{ArrayView1, ArrayViewD, AsArray, Dimension, Ix1};

use super::gridding::Gridding;
use super::{Method, Normal, halved};
use crate::error::check_tolerance;
use crate::fft::convolution::Extent;
use crate::nufft::plan::{check_batch, cost};
use crate::{Complex, Device, DeviceArray, Error, Nufft, NufftBuilder, Real, Result, Trajectory};

/// A transform's share of the tolerance. Gridding has two transforms, and the weights from which
/// the Toeplitz kernel comes are structured input.
const GRIDDING_SHARE: f64 = 1.0 / 2.0;
const KERNEL_SHARE: f64 = 1.0 / 4.0;

/// A coarser plan keeps its own normal operator. A Toeplitz kernel would not share the errors of its
/// adjoint, and solvers magnify the difference.
pub(super) const MAX_TOLERANCE: f64 = 1e-4;

/// The settings of a [`Normal`], from [`Normal::builder`]. [`NormalBuilder::build`] checks them.
#[derive(Clone, Debug)]
#[must_use]
pub struct NormalBuilder<'a, T> {
    shape: Vec<usize>,
    trajectory: &'a Trajectory,
    pub(super) tolerance: f64,
    batch: Option<usize>,
    pub(super) reproducible: bool,
    weights: Option<ArrayView1<'a, T>>,
    maps: Option<ArrayViewD<'a, Complex<T>>>,
    toeplitz: Option<bool>,
    half_precision: bool,
}

impl<'a, T: Real> NormalBuilder<'a, T> {
    pub(super) fn new(shape: &[usize], trajectory: &'a Trajectory) -> Self {
        Self {
            shape: shape.to_vec(),
            trajectory,
            tolerance: T::PRECISION.default_tolerance(),
            batch: None,
            reproducible: false,
            weights: None,
            maps: None,
            toeplitz: None,
            half_precision: false,
        }
    }

    /// The relative L2 distance from the [direct sums](crate::direct) on random input: by default
    /// 1e-4 in `f32` and 1e-9 in `f64`, and always within reach down to 2e-6 and 2e-12.
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        self.tolerance = tolerance;
        self
    }

    /// The number of images in one application. The default is 1, or the number of maps.
    pub fn batch(mut self, batch: usize) -> Self {
        self.batch = Some(batch);
        self
    }

    /// Whether every plan with these settings gives the same bits, as for
    /// [a transform](NufftBuilder::reproducible). Such a plan fails if memory is short, where another
    /// would change its method or take fewer coils at a time.
    pub fn reproducible(mut self, reproducible: bool) -> Self {
        self.reproducible = reproducible;
        self
    }

    /// One finite weight for each sample, applied once. The default is 1.
    pub fn weights(mut self, weights: impl AsArray<'a, T, Ix1>) -> Self {
        self.weights = Some(weights.into());
        self
    }

    /// Coil maps of shape `[coils, shape...]`, which the plan copies. It then maps one image to one.
    pub fn maps<D: Dimension>(mut self, maps: impl AsArray<'a, Complex<T>, D>) -> Self {
        self.maps = Some(maps.into().into_dyn());
        self
    }

    /// Insists on Toeplitz embedding, or on a forward and an adjoint transform. By default the plan
    /// takes the one that is estimated to be faster, or the other if memory is too short for that.
    pub fn toeplitz(mut self, toeplitz: bool) -> Self {
        self.toeplitz = Some(toeplitz);
        self
    }

    /// Stores the maps and the spectrum in `f16`, which takes Toeplitz embedding. Arithmetic stays
    /// in `T`. The rounding adds a relative error of a few times 1e-4 to that of the tolerance.
    pub fn half_precision(mut self, half_precision: bool) -> Self {
        self.half_precision = half_precision;
        self
    }

    /// Chooses the method and plans it. For Toeplitz embedding, this runs one adjoint transform
    /// onto twice the image's shape.
    ///
    /// # Errors
    /// Those of [`NufftBuilder::build`]; [`Error::ShapeMismatch`] for the weights or the maps;
    /// [`Error::InvalidArgument`] for a weight that is not finite, or for half precision with maps
    /// that are not finite or without Toeplitz embedding.
    pub fn build(&self, device: &Device) -> Result<Normal<T>> {
        let batch = self.checked_batch()?;
        let extent = self.extent(batch, self.maps.is_some());
        let transform = self
            .transform(&self.shape, self.trajectory, GRIDDING_SHARE)
            .batch(batch);
        let gridding_seconds = transform
            .seconds(device)
            .map_err(|error| error.of_share(self.tolerance, GRIDDING_SHARE))?;
        let maps = (self.maps.as_ref()).map(|maps| DeviceArray::from_host(device, maps));
        let weights = || {
            (self.weights.as_ref())
                .map(|weights| DeviceArray::from_host(device, weights))
                .transpose()
        };
        let finished = |maps, method: Result<_>| {
            Ok(Normal {
                device: device.clone(),
                shape: self.shape.clone(),
                batch,
                has_batch_axis: self.batch.is_some() && self.maps.is_none(),
                maps,
                method: method.map_err(|error| error.of_share(self.tolerance, GRIDDING_SHARE))?,
            })
        };
        if self.half_precision {
            let maps = maps.map(|maps| halved::maps(maps?)).transpose()?;
            let kernel = self.kernel(device, weights()?.as_ref());
            return finished(
                None,
                kernel.and_then(|kernel| halved::plan(extent, kernel, maps)),
            );
        }
        let maps = maps.transpose()?.map(Arc::new);

        let plan = |toeplitz| {
            let weights = weights()?;
            if toeplitz {
                return self.plan_toeplitz(device, &extent, weights.as_ref());
            }
            let gridding = Gridding::new(transform.build(device)?, weights, maps.is_some())?;
            Ok(Method::Gridding(Box::new(gridding)))
        };
        let preferred =
            (self.toeplitz).unwrap_or_else(|| extent.seconds(device) < gridding_seconds);
        let method = match plan(preferred) {
            result @ Err(Error::OutOfMemory { .. }) if self.reproducible => result,
            Err(Error::OutOfMemory { .. } | Error::TooLarge { .. }) if self.toeplitz.is_none() => {
                plan(!preferred)
            }
            result => result,
        };
        finished(maps, method)
    }

    /// Checks every setting.
    fn checked_batch(&self) -> Result<usize> {
        self.trajectory.on_image(&self.shape)?;
        check_tolerance(self.tolerance)?;
        if self.half_precision && self.toeplitz == Some(false) {
            return Err(Error::invalid("toeplitz", false, "true for half precision"));
        }
        let samples = self.trajectory.len();
        if let Some(weights) = &self.weights {
            if weights.len() != samples {
                return Err(Error::shape("weights", weights.shape(), &[samples]));
            }
            if let Some(sample) = weights.iter().position(|weight| !weight.is_finite()) {
                let value = format_args!("{} at sample {sample}", weights[sample]);
                return Err(Error::invalid("weights", value, "finite"));
            }
        }
        let mut batch = self.batch.unwrap_or(1);
        if let Some(maps) = &self.maps {
            if self.batch.is_none() && maps.ndim() > self.shape.len() {
                batch = maps.shape()[0].max(1);
            }
            let expected = [&[batch], &self.shape[..]].concat();
            if maps.shape() != expected {
                return Err(Error::shape("maps", maps.shape(), &expected));
            }
        }
        check_batch(batch, &self.shape, samples)?;
        Ok(batch)
    }

    fn transform<'k>(
        &self,
        shape: &[usize],
        trajectory: &'k Trajectory,
        share: f64,
    ) -> NufftBuilder<'k, T> {
        (Nufft::builder(shape, trajectory))
            .tolerance((self.tolerance * share).max(f64::MIN_POSITIVE))
            .reproducible(self.reproducible)
    }

    /// How much longer than the image the kernel is. An axis of one pixel has only the lag 0, and
    /// the convolution leaves it out.
    pub(super) fn factors(&self) -> Vec<usize> {
        let mut factors = Vec::from_iter(self.shape.iter().map(|&length| length.min(2)));
        if !factors.contains(&2) {
            factors[0] = 2;
        }
        factors
    }

    pub(super) fn extent(&self, batch: usize, has_maps: bool) -> Extent {
        let doubled = self
            .shape
            .iter()
            .zip(self.factors())
            .filter(|axis| axis.1 == 2);
        Extent {
            precision: T::PRECISION,
            shape: doubled.map(|axis| *axis.0).collect(),
            batch,
            has_maps,
            reproducible: self.reproducible,
            half: None,
        }
    }

    fn plan_toeplitz(
        &self,
        device: &Device,
        extent: &Extent,
        weights: Option<&DeviceArray<T>>,
    ) -> Result<Method<T>> {
        let kernel = self.kernel(device, weights)?;
        extent.plan(device, kernel.buffer()).map(Method::Toeplitz)
    }

    fn kernel(
        &self,
        device: &Device,
        weights: Option<&DeviceArray<T>>,
    ) -> Result<DeviceArray<Complex<T>>> {
        kernel(&self.over_lags(device)?, weights)
    }

    /// The transform of a longer image with the same pixels.
    pub(super) fn over_lags(&self, device: &Device) -> Result<Nufft<T>> {
        let factors = self.factors();
        let lengths = self.shape.iter().zip(&factors);
        let shape = Vec::from_iter(lengths.map(|(length, factor)| length * factor));
        let trajectory = self.trajectory.widened(&factors)?;
        let build = |share| self.transform(&shape, &trajectory, share).build(device);
        match build(KERNEL_SHARE) {
            Err(Error::UnreachableTolerance { .. }) => build(GRIDDING_SHARE),
            result => result,
        }
    }
}

/// The adjoint of the weights, through [`NormalBuilder::over_lags`].
pub(super) fn kernel<T: Real>(
    nufft: &Nufft<T>,
    weights: Option<&DeviceArray<T>>,
) -> Result<DeviceArray<Complex<T>>> {
    let device = nufft.device();
    let mut samples = DeviceArray::zeros(device, &[nufft.samples()])?;
    samples.fill(Complex::from(T::one()))?;
    weights.map_or(Ok(()), |weights| samples.multiply(weights))?;
    let mut kernel = DeviceArray::zeros(device, nufft.shape())?;
    nufft.adjoint_into(&samples, &mut kernel)?;
    device.synchronize()?;
    Ok(kernel)
}

impl<T: Real> Nufft<T> {
    /// Estimated seconds for a forward and an adjoint.
    pub(crate) fn seconds(&self) -> f64 {
        cost(self.device(), &self.problem)
    }

    /// This plan's normal operator by Toeplitz embedding, unless that is slower than the plan itself
    /// or cannot be had. `maps` suit the plan.
    pub(crate) fn toeplitz(
        &self,
        weights: Option<&DeviceArray<T>>,
        maps: Option<&Arc<DeviceArray<Complex<T>>>>,
    ) -> Result<Option<Normal<T>>> {
        let is_convolution = self.windows.iter().all(Option::is_some)
            && weights.is_none_or(|weights| weights.shape() == [self.samples()]);
        let Some(trajectory) = self
            .trajectory
            .as_ref()
            .filter(|_| is_convolution && self.tolerance <= MAX_TOLERANCE)
        else {
            return Ok(None);
        };
        let (device, reproducible) = (self.device(), self.problem.reproducible);
        let builder = (NormalBuilder::new(self.shape(), trajectory))
            .tolerance(self.tolerance)
            .reproducible(reproducible);
        let extent = builder.extent(self.batch(), maps.is_some());
        if extent.seconds(device) >= self.seconds() {
            return Ok(None);
        }
        match builder.plan_toeplitz(device, &extent, weights) {
            Err(Error::OutOfMemory { .. }) if !reproducible => Ok(None),
            Err(Error::TooLarge { .. } | Error::UnreachableTolerance { .. }) => Ok(None),
            method => Ok(Some(Normal {
                method: method?,
                device: device.clone(),
                shape: self.shape().to_vec(),
                batch: self.batch(),
                has_batch_axis: self.has_batch_axis && maps.is_none(),
                maps: maps.cloned(),
            })),
        }
    }
}
