//! The planned transform.

use std::fmt;

use ndarray::{Array1, ArrayD, ArrayRef, Dimension};

use super::builder::NufftSettings;
use super::design::Design;
use super::engine::MAX_COUNT;
use super::plan::{CheckedEngine, check_batch, estimate};
use super::points::Points;
use super::rows::Rows;
use super::{NufftBuilder, Trajectory, Units};
use crate::error::bounded_product;
use crate::fft::Axis;
use crate::{Complex, Device, DeviceArray, Error, Real, Result};

/// A planned non-uniform FFT from images to samples, and its adjoint. Neither is scaled or weighted.
///
/// ```text
/// forward   y[m] = sum over n of x[n] exp(-i k[m] · (n - floor(N / 2)))    k in radians per pixel
/// adjoint   x[n] = sum over m of y[m] exp(+i k[m] · (n - floor(N / 2)))
/// ```
///
/// Images have the shape `[batch, shape...]` and samples `[batch, samples]`. A batch axis of length 1
/// may be left out. A plan owns its copy of the trajectory, and threads may share it.
///
/// ```
/// use larmor::{Complex, Device, Nufft, Trajectory, Units, ndarray::{Array1, array}};
///
/// let k = Trajectory::new(&array![[1.0]], Units::RadiansPerPixel)?;
/// let nufft = Nufft::<f32>::builder(&[5], &k).build(&Device::cpu())?;
/// let mut image = Array1::zeros(5);
/// image[3] = Complex::ONE;
/// let samples = nufft.forward(&image)?;
/// assert!((samples[0] - Complex::cis(-1.0)).norm() < 3e-4);
/// # Ok::<(), larmor::Error>(())
/// ```
pub struct Nufft<T> {
    pub(super) plan: CheckedEngine<T>,
    pub(super) grid: Vec<usize>,
    pub(super) estimated_error: f64,
    /// What is promised: the setting, unless a grid and widths replace it.
    pub(super) tolerance: f64,
    pub(crate) has_batch_axis: bool,
    /// For the plans that are derived from this one.
    pub(super) points: Points<'static>,
    pub(super) settings: NufftSettings,
    /// Its samples are those of frame 0.
    pub(super) design: Design,
}

impl<T: Real> Nufft<T> {
    /// Starts a plan for images of this shape, with one length for each column of `trajectory`.
    pub fn builder<'a>(shape: &[usize], trajectory: &'a Trajectory) -> NufftBuilder<'a, T> {
        NufftBuilder::new(shape, trajectory.into())
    }

    /// The same for `[samples, axes]` points on a device, in either precision. They are copied there, and a plan on
    /// that device never brings them to the host, except to compute the weights of
    /// [`Interpolator::MinMax`](crate::Interpolator::MinMax).
    ///
    /// ```
    /// use larmor::{Device, DeviceArray, Nufft, Units, ndarray::array};
    ///
    /// let device = Device::cpu();
    /// let points = DeviceArray::from_host(&device, &array![[0.25f32, 0.0], [-0.5, 0.125]])?;
    /// let nufft = Nufft::<f32>::device_builder(&[8, 8], &points, &Units::CyclesPerPixel)?.build(&device)?;
    /// assert_eq!(nufft.trajectory()?.points()[[1, 0]], -0.5);
    /// # Ok::<(), larmor::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`Trajectory::new`], though on a GPU it is [`NufftBuilder::build`] that checks the coordinates.
    pub fn device_builder<P: Real>(
        shape: &[usize],
        points: &DeviceArray<P>,
        units: &Units,
    ) -> Result<NufftBuilder<'static, T>> {
        Ok(NufftBuilder::new(shape, Points::of(points, units)?))
    }

    /// The plan's points, on the host.
    ///
    /// # Errors
    /// Those of a download, if they are on a GPU.
    pub fn trajectory(&self) -> Result<Trajectory> {
        Ok(self.points.on_host()?.into_owned())
    }

    /// Moves the plan to another trajectory, of any length, without compiling anything. The grid and
    /// the kernels stay those that suited the first, so build with a typical one. In particular,
    /// a plan built for 1000 samples or more counts on their errors averaging out, and for just a
    /// handful keeps only the bound for structured input.
    ///
    /// ```
    /// use larmor::{Complex, Device, Nufft, Trajectory, Units, ndarray::array};
    ///
    /// let at = |radians| Trajectory::new(&array![[radians]], Units::RadiansPerPixel);
    /// let mut nufft = Nufft::<f32>::builder(&[3], &at(1.0)?).build(&Device::cpu())?;
    /// nufft.set_points(&at(2.0)?)?;
    /// let image = nufft.adjoint(&array![Complex::ONE])?;
    /// assert!((image[2] - Complex::cis(2.0)).norm() < 3e-4);
    /// # Ok::<(), larmor::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`] for another number of axes; otherwise as for
    /// [`NufftBuilder::build`]. The plan is then as it was, except that after an [`Error::Driver`]
    /// it may refuse to run until it has taken points again.
    pub fn set_points(&mut self, trajectory: &Trajectory) -> Result<()> {
        self.set_frame(0, "trajectory", &trajectory.into())
    }

    /// Does what [`Nufft::set_points`] does, for points of shape `[samples, axes]` on the plan's
    /// device, in either precision. The plan keeps its own copy.
    ///
    /// A GPU sorts them where they are, and the call waits only for its queued work and the check of
    /// the coordinates. The weights of [`Interpolator::MinMax`](crate::Interpolator::MinMax) are
    /// computed on the host, so with those the points are copied there.
    ///
    /// ```
    /// use larmor::{Device, DeviceArray, Nufft, Units, mri, ndarray::array};
    ///
    /// let device = Device::cpu();
    /// let mut nufft = Nufft::<f32>::builder(&[8, 8], &mri::radial(4, 8)?).build(&device)?;
    /// let points = DeviceArray::from_host(&device, &array![[0.25f32, 0.0], [-0.5, 0.125]])?;
    /// nufft.set_device_points(&points, &Units::CyclesPerPixel)?;
    /// assert_eq!(nufft.sample_count(), 2);
    /// # Ok::<(), larmor::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::DeviceMismatch`]; otherwise as for [`Trajectory::new`] and [`Nufft::set_points`].
    pub fn set_device_points<P: Real>(
        &mut self,
        points: &DeviceArray<P>,
        units: &Units,
    ) -> Result<()> {
        self.device().check_holds("points", points.device())?;
        self.check_points("points", points.shape())?;
        let take = |points: &Points<'_>| self.plan.set_points(0, &mut self.design, points);
        self.points.replace(points, units, take)
    }

    /// Frees this plan, and only then asks for the batch of one that is otherwise like it.
    pub(crate) fn with_batch(self, batch: impl FnOnce() -> Result<usize>) -> Result<Self> {
        let builder = NufftBuilder::with(self.settings.clone(), self.points.clone());
        let device = self.device().clone();
        drop(self);
        builder.batch(batch()?).build(&device)
    }

    pub(crate) fn is_reproducible(&self) -> bool {
        self.design.problem.reproducible
    }

    /// Estimated seconds for a forward and an adjoint.
    pub(crate) fn seconds(&self) -> f64 {
        estimate(self.device(), &self.design.problem).seconds
    }

    /// Checks the shape of new points, and returns their number.
    pub(super) fn check_points(&self, argument: &'static str, shape: &[usize]) -> Result<usize> {
        let samples = shape.first().copied().unwrap_or(1);
        let expected = [samples, self.shape().len()];
        if shape != expected {
            return Err(Error::shape(argument, shape, &expected));
        }
        bounded_product("the number of samples", [samples], MAX_COUNT)?;
        check_batch(self.batch(), self.shape(), samples)?;
        Ok(samples)
    }

    /// For each axis, the factors of its pixels that make up for the
    /// [interpolation](Nufft::interpolation_matrix). Those of an untransformed axis are 1.
    pub fn corrections(&self) -> Vec<Array1<T>> {
        let factors =
            |axis: &Axis| Array1::from_shape_fn(axis.modes, |pixel| T::rounded(axis.factor(pixel)));
        self.axes().iter().map(factors).collect()
    }

    pub(crate) fn axes(&self) -> &[Axis] {
        &self.design.problem.axes
    }

    /// The starts and the weights of [`Rows::Stored`], whatever the interpolator.
    pub(crate) fn stored_rows(&self) -> Result<(Vec<u32>, Vec<Complex<f64>>)> {
        let trajectory = self.points.on_host()?;
        let coordinates = trajectory.on_image(self.shape())?;
        Rows::stored(&coordinates, &self.design)
    }

    /// The samples of host images, which may have any strides. A GPU that cannot hold them all takes
    /// some coils at a time.
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`], [`Error::OutOfMemory`], or the device's own failure.
    pub fn forward<D: Dimension>(
        &self,
        images: &ArrayRef<Complex<T>, D>,
    ) -> Result<ArrayD<Complex<T>>> {
        self.plan.forward(images)
    }

    /// The images of host samples, which may have any strides.
    ///
    /// # Errors
    /// As for [`Nufft::forward`].
    pub fn adjoint<D: Dimension>(
        &self,
        samples: &ArrayRef<Complex<T>, D>,
    ) -> Result<ArrayD<Complex<T>>> {
        self.plan.adjoint(samples)
    }

    /// Overwrites `samples`, with no copy and no allocation. On a GPU the work is queued.
    ///
    /// # Errors
    /// As for [`Nufft::forward`], and [`Error::DeviceMismatch`].
    pub fn forward_into(
        &self,
        images: &DeviceArray<Complex<T>>,
        samples: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        self.frame_forward(0, images, samples)
    }

    /// Overwrites `images`, with no copy and no allocation. On a GPU the work is queued.
    ///
    /// # Errors
    /// As for [`Nufft::forward_into`].
    pub fn adjoint_into(
        &self,
        samples: &DeviceArray<Complex<T>>,
        images: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        self.frame_adjoint(0, samples, images)
    }
}

impl<T> Nufft<T> {
    /// Where the plan runs.
    pub fn device(&self) -> &Device {
        &self.plan.device
    }

    /// The shape of one image.
    pub fn shape(&self) -> &[usize] {
        &self.plan.shape
    }

    /// The number of images in one transform.
    pub fn batch(&self) -> usize {
        self.plan.batch
    }

    /// The number of samples of one image.
    pub fn sample_count(&self) -> usize {
        self.plan.samples[0]
    }

    /// The oversampled grid's shape. Unless it was given, it may differ between devices and versions.
    pub fn grid(&self) -> &[usize] {
        &self.grid
    }

    /// How many cells a sample touches along each axis. It may differ as [`Nufft::grid`] may.
    pub fn widths(&self) -> &[usize] {
        &self.plan.widths
    }

    /// The relative error to expect on random input.
    pub fn estimated_error(&self) -> f64 {
        self.estimated_error
    }
}

impl<T> fmt::Debug for Nufft<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Nufft")
            .field("device", self.device())
            .field("shape", &self.shape())
            .field("batch", &self.batch())
            .field("samples", &self.sample_count())
            .field("grid", &self.grid())
            .field("widths", &self.widths())
            .finish_non_exhaustive()
    }
}
