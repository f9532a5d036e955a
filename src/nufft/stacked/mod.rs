//! Stacks of stars or spirals: an FFT along the stack, and one planar transform for all partitions.
//!
//! [`decomposition`] recognises a stack in a trajectory. [`host_fft`] and [`gpu_fft`] turn images into
//! one plane for each of the [`partitions`], and [`order`] puts the planes' samples in the caller's order.

mod builder;
mod decomposition;
mod frames;
mod gpu_fft;
mod host_fft;
mod normal;
mod order;
mod partitions;
mod rounding;
#[cfg(test)]
mod tests;
mod weights;

pub(super) use decomposition::max_deviation;
use std::fmt;

pub use builder::StackedNufftBuilder;
use frames::Frame;
use gpu_fft::GpuFft;
use host_fft::HostFft;
use ndarray::{ArrayD, ArrayRef, Dimension};
pub(crate) use normal::StackedToeplitz;
use partitions::Partitions;
pub(crate) use rounding::unrounded;
pub(crate) use weights::density;

use crate::array::Scratch;
use crate::nufft::{batch_axis, map_host_array};
use crate::{Complex, Device, DeviceArray, Nufft, Real, Result, Trajectory};

/// The 3D [`Nufft`] of a stack of stars or spirals, as an FFT along the stack and one 2D transform
/// for all partitions. It has the same formula, shapes, sample order and tolerance, and is faster.
///
/// A trajectory is a stack if, along one of its axes, all samples lie whole cycles per field of view
/// apart, and each of these partitions has the same planar points in the same order. Partitions may
/// be missing, share an offset such as half a cycle, and be interleaved in any way. Coordinates may be
/// rounded, as long as that changes no phase by more than a quarter of the tolerance.
///
/// ```
/// use larmor::mri::{self, StackedNufft};
/// use larmor::{Complex, Device, ndarray::Array3};
///
/// let k = mri::stack(&mri::golden_angle(5, 16)?, 6, 0)?;
/// let nufft = StackedNufft::<f32>::builder(&[6, 8, 8], &k).build(&Device::cpu())?;
/// let mut image = Array3::zeros((6, 8, 8));
/// image[[4, 4, 4]] = Complex::ONE;
/// let samples = nufft.forward(&image)?;
/// assert!((samples[0] - Complex::cis(-k.points()[[0, 0]] as f32)).norm() < 3e-4);
/// # Ok::<(), larmor::Error>(())
/// ```
pub struct StackedNufft<T> {
    partitions: Partitions,
    batch: usize,
    pub(crate) has_batch_axis: bool,
    stack_fft: StackFft<T>,
    /// `[batch · partitions, rows, columns]`, between the two transforms.
    planes: Scratch<Complex<T>>,
    planar: Nufft<T>,
    frames: Vec<Frame<T>>,
}

impl<T: Real> StackedNufft<T> {
    /// Starts a plan for images of this shape, with one length for each of the three columns of
    /// `trajectory`.
    pub fn builder<'a>(shape: &[usize], trajectory: &'a Trajectory) -> StackedNufftBuilder<'a, T> {
        StackedNufftBuilder::new(shape, trajectory)
    }

    /// The samples of host images, which may have any strides.
    ///
    /// # Errors
    /// [`ShapeMismatch`](crate::Error::ShapeMismatch), or the device's own failure.
    pub fn forward<D: Dimension>(
        &self,
        images: &ArrayRef<Complex<T>, D>,
    ) -> Result<ArrayD<Complex<T>>> {
        let batch = batch_axis(self.batch, "images", images.shape(), self.shape())?;
        let shape = [batch, &[self.sample_count()]].concat();
        map_host_array(self.device(), images, &shape, |images, samples| {
            self.forward_into(images, samples)
        })
    }

    /// The images of host samples, which may have any strides.
    ///
    /// # Errors
    /// As for [`StackedNufft::forward`].
    pub fn adjoint<D: Dimension>(
        &self,
        samples: &ArrayRef<Complex<T>, D>,
    ) -> Result<ArrayD<Complex<T>>> {
        let batch = batch_axis(
            self.batch,
            "samples",
            samples.shape(),
            &[self.sample_count()],
        )?;
        let shape = [batch, self.shape()].concat();
        map_host_array(self.device(), samples, &shape, |samples, images| {
            self.adjoint_into(samples, images)
        })
    }

    /// Overwrites `samples`, with no allocation. On a GPU the work is queued.
    ///
    /// # Errors
    /// As for [`StackedNufft::forward`], and [`DeviceMismatch`](crate::Error::DeviceMismatch).
    pub fn forward_into(
        &self,
        images: &DeviceArray<Complex<T>>,
        samples: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        self.frame_forward(0, images, samples)
    }

    /// Overwrites `images`, with no allocation. On a GPU the work is queued.
    ///
    /// # Errors
    /// As for [`StackedNufft::forward_into`].
    pub fn adjoint_into(
        &self,
        samples: &DeviceArray<Complex<T>>,
        images: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        self.frame_adjoint(0, samples, images)
    }

    /// Estimated seconds for a forward and an adjoint. The FFT along the stack adds little.
    pub(super) fn seconds(&self) -> f64 {
        self.planar.seconds()
    }

    fn check(
        &self,
        argument: &'static str,
        array: &DeviceArray<Complex<T>>,
        per_coil: &[usize],
    ) -> Result<()> {
        self.device().check_holds(argument, array.device())?;
        batch_axis(self.batch, argument, array.shape(), per_coil).map(drop)
    }
}

impl<T> StackedNufft<T> {
    /// Where the plan runs.
    pub fn device(&self) -> &Device {
        self.planar.device()
    }

    /// The shape of one image.
    pub fn shape(&self) -> &[usize] {
        &self.partitions.shape
    }

    /// The number of images in one transform.
    pub fn batch(&self) -> usize {
        self.batch
    }

    /// The number of samples of one image, in all partitions.
    pub fn sample_count(&self) -> usize {
        self.frames[0].samples
    }

    /// The axis along the stack. If several would do, it is the first.
    pub fn axis(&self) -> usize {
        self.partitions.axis
    }

    /// The number of partitions that are sampled, or 1 for an empty trajectory.
    pub fn partition_count(&self) -> usize {
        self.partitions.sampled.len()
    }
}

impl<T> fmt::Debug for StackedNufft<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("StackedNufft")
            .field("shape", &self.shape())
            .field("batch", &self.batch)
            .field("axis", &self.axis())
            .field("partitions", &self.partition_count())
            .field("planar", &self.planar)
            .finish_non_exhaustive()
    }
}

/// The FFT along the stack, from images to the planes of the sampled partitions.
enum StackFft<T> {
    Host(Box<dyn HostFft>),
    Gpu(Box<GpuFft<T>>),
}

impl<T: Real> StackFft<T> {
    fn new(device: &Device, partitions: &Partitions, batch: usize) -> Result<Self> {
        Ok(match device.gpu() {
            Some(gpu) => Self::Gpu(Box::new(GpuFft::new(device, gpu, partitions, batch)?)),
            None => Self::Host(host_fft::plan(device.budget(), T::PRECISION, partitions)?),
        })
    }

    fn forward(
        &self,
        images: &DeviceArray<Complex<T>>,
        planes: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        match self {
            Self::Host(fft) => fft.forward(images.buffer(), planes.buffer_mut()),
            Self::Gpu(fft) => fft.forward(images, planes),
        }
    }

    /// It may overwrite the planes.
    fn adjoint(
        &self,
        planes: &mut DeviceArray<Complex<T>>,
        images: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        match self {
            Self::Host(fft) => fft.adjoint(planes.buffer(), images.buffer_mut()),
            Self::Gpu(fft) => fft.adjoint(planes, images),
        }
    }
}
