//! The normal operator of the transform.

mod builder;
mod family;
mod gridding;
mod halved;
mod of_transform;
#[cfg(test)]
mod tests;

use std::fmt;

pub use builder::NormalBuilder;
pub(crate) use builder::Regularity;
pub(crate) use family::Family;
use gridding::Gridding;
use half::f16;
use ndarray::{ArrayD, ArrayRef, Dimension};
pub(crate) use of_transform::FINER_SHARES;

use super::map_host_array;
use crate::{Complex, Device, DeviceArray, Error, Real, Result, Trajectory};

/// A coarser plan keeps its own normal operator. A Toeplitz kernel would not share the errors of its
/// adjoint, and solvers magnify the difference.
const MAX_TOLERANCE: f64 = 1e-4;

/// The planned operator `Aᴴ W A`, where `A` is the forward [`Nufft`](crate::Nufft) and `W` holds a
/// real weight for each sample. It is not scaled.
///
/// It maps images `[batch, shape...]` to the same; a batch axis of length 1 may be left out. With
/// coil [maps](NormalBuilder::maps) `S` it maps one image of `shape` to `Σ conj(S) Aᴴ W A S x`.
///
/// The operator is a convolution, so it usually runs as two FFTs whose time does not depend on the
/// number of samples (Toeplitz embedding). Threads may share a plan.
///
/// ```
/// use larmor::{Complex, Device, Normal, Trajectory, Units, ndarray::{Array1, array}};
///
/// let k = Trajectory::new(&array![[-0.5], [-0.25], [0.0], [0.25]], Units::CyclesPerPixel)?;
/// let weights = Array1::from_elem(4, 0.25);
/// let normal = Normal::<f32>::builder(&[4], &k).weights(&weights).build(&Device::cpu())?;
/// let image = array![1.0, 2.0, 3.0, 4.0].mapv(Complex::from);
/// assert!((normal.apply(&image)?[2] - image[2]).norm() < 1e-3);
/// # Ok::<(), larmor::Error>(())
/// ```
pub struct Normal<T> {
    device: Device,
    shape: Vec<usize>,
    batch: usize,
    pub(crate) has_batch_axis: bool,
    /// Absent too where the method holds them in half precision.
    maps: Option<DeviceArray<Complex<T>>>,
    method: Method<T>,
}

enum Method<T> {
    Toeplitz(Family<T>),
    HalfToeplitz(Family<T>, Option<DeviceArray<Complex<f16>>>),
    Gridding(Box<Gridding<T>>),
}

/// A method of the normal operator, or `None` if it cannot be had and another should be tried.
///
/// A reproducible plan fails for lack of memory instead, as what is free must not change its bits.
pub(crate) fn if_feasible<M>(method: Result<M>, reproducible: bool) -> Result<Option<M>> {
    match method {
        Err(Error::OutOfMemory { .. }) if !reproducible => Ok(None),
        Err(Error::TooLarge { .. } | Error::UnreachableTolerance { .. }) => Ok(None),
        method => method.map(Some),
    }
}

impl<T: Real> Normal<T> {
    /// Starts a plan for images of this shape, with one length for each column of `trajectory`.
    pub fn builder<'a>(shape: &[usize], trajectory: &'a Trajectory) -> NormalBuilder<'a, T> {
        NormalBuilder::new(shape, trajectory.into())
    }

    /// The operator applied to a host array, which may have any strides.
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`], [`Error::OutOfMemory`], or the device's own failure.
    pub fn apply<D: Dimension>(&self, x: &ArrayRef<Complex<T>, D>) -> Result<ArrayD<Complex<T>>> {
        self.check_shape("x", x.shape())?;
        map_host_array(&self.device, x, x.shape(), |x, out| self.apply_into(x, out))
    }

    /// Overwrites `out`, with no copy and no allocation. On a GPU the work is queued.
    ///
    /// # Errors
    /// As for [`Normal::apply`], and [`Error::DeviceMismatch`].
    pub fn apply_into(
        &self,
        x: &DeviceArray<Complex<T>>,
        out: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        for (argument, array) in [("x", x), ("out", out)] {
            self.device.check_holds(argument, array.device())?;
            self.check_shape(argument, array.shape())?;
        }
        let maps = self.maps.as_ref();
        match &self.method {
            Method::Toeplitz(family) => family.convolve(0, x, maps.map(DeviceArray::buffer), out),
            Method::HalfToeplitz(family, maps) => {
                family.convolve(0, x, maps.as_ref().map(DeviceArray::buffer), out)
            }
            Method::Gridding(gridding) => gridding.apply(x, maps, out),
        }
    }

    fn check_shape(&self, argument: &'static str, actual: &[usize]) -> Result<()> {
        let batch = (!self.has_maps()).then_some(self.batch);
        match actual.strip_suffix(&self.shape[..]) {
            Some([]) if batch.is_none_or(|batch| batch == 1) => Ok(()),
            Some(&[leading]) if batch == Some(leading) => Ok(()),
            _ => Err(Error::shape(
                argument,
                actual,
                &[batch.as_slice(), &self.shape].concat(),
            )),
        }
    }
}

impl<T> Normal<T> {
    /// Where the plan runs.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The shape of one image.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of images or, with maps, of coils.
    pub fn batch(&self) -> usize {
        self.batch
    }

    /// Whether the plan runs by Toeplitz embedding, and not as a forward and an adjoint transform.
    /// Unless it was [set](NormalBuilder::toeplitz), it may differ between devices and versions.
    pub fn is_toeplitz(&self) -> bool {
        !matches!(self.method, Method::Gridding(_))
    }

    fn has_maps(&self) -> bool {
        self.maps.is_some() || matches!(self.method, Method::HalfToeplitz(_, Some(_)))
    }
}

impl<T> fmt::Debug for Normal<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Normal")
            .field("device", &self.device)
            .field("shape", &self.shape)
            .field("batch", &self.batch)
            .field("has_maps", &self.has_maps())
            .field("is_toeplitz", &self.is_toeplitz())
            .finish_non_exhaustive()
    }
}
