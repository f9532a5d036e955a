//! Images without iterations.

use std::mem;

use super::coil_axis::split_coils;
use super::partition::CoilPartition;
use crate::array::Feed;
use crate::linalg::Operator;
use crate::{Complex, Device, DeviceArray, Nufft, Real, Result};

/// Added to an image of norm 1, it changes no phase, but gives one to the pixels that are zero.
const NEGLIGIBLE: f64 = 1e-18;

/// Each coil's image `Aᴴ W y`. With [density weights](super::Density) it has the object's scale.
///
/// ```
/// use larmor::mri::{self, Density};
/// use larmor::{Complex, Device, DeviceArray, Nufft, Trajectory, Units, ndarray::array};
///
/// let (cpu, image) = (Device::cpu(), array![3.0f32, 5.0].mapv(Complex::from));
/// let k = Trajectory::new(&array![[-1.0], [0.0], [0.0]], Units::CyclesPerFov)?;
/// let nufft = Nufft::builder(&[2], &k).build(&cpu)?;
/// let samples = DeviceArray::from_host(&cpu, &nufft.forward(&image)?)?;
/// let gridded = mri::gridding(&nufft, &samples, &Density::new(&[2], &k).weights(&cpu)?)?;
/// assert!((gridded.to_host()? - image).iter().all(|error| error.norm() < 0.01));
/// # Ok::<(), larmor::Error>(())
/// ```
///
/// # Errors
/// [Those of every operation](DeviceArray#operations), or [`OutOfMemory`](crate::Error::OutOfMemory).
pub fn gridding<T: Real>(
    nufft: &Nufft<T>,
    samples: &DeviceArray<Complex<T>>,
    weights: &DeviceArray<T>,
) -> Result<DeviceArray<Complex<T>>> {
    samples.check_is("samples", nufft.device(), &nufft.output_shape())?;
    nufft.back_project(samples, Some(weights))
}

/// `√(Σ |images[c]|²)`, over the first axis.
///
/// ```
/// use larmor::{Complex, Device, DeviceArray, mri, ndarray::array};
///
/// let images = array![[Complex::new(3.0f32, 0.0)], [Complex::new(0.0, 4.0)]];
/// let combined = mri::root_sum_of_squares(&DeviceArray::from_host(&Device::cpu(), &images)?)?;
/// assert_eq!(combined.to_host()?, array![5.0].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
///
/// # Errors
/// [`InvalidArgument`](crate::Error::InvalidArgument) for an array without coils, or [`OutOfMemory`](crate::Error::OutOfMemory).
pub fn root_sum_of_squares<T: Real>(images: &DeviceArray<Complex<T>>) -> Result<DeviceArray<T>> {
    let (_, shape) = split_coils("images", images)?;
    let mut combined = DeviceArray::unwritten(images.device(), shape)?;
    combined.assign_root_sum_of_squares(images)?;
    Ok(combined)
}

/// `Σ conj(S[c]) · images[c] / Σ |S[c]|²`, which keeps the phase. It is zero where the maps `S` are.
///
/// ```
/// use larmor::{Complex, Device, DeviceArray, mri, ndarray::array};
///
/// let (maps, pixel) = (array![[Complex::new(2.0f32, 0.0)], [Complex::I]], Complex::new(3.0, -1.0));
/// let on_cpu = |values| DeviceArray::from_host(&Device::cpu(), values);
/// let images = &maps * pixel;
/// let combined = mri::combine_with_maps(&on_cpu(&images)?, &on_cpu(&maps)?)?;
/// assert!((combined.to_host()?[0] - pixel).norm() < 1e-5);
/// # Ok::<(), larmor::Error>(())
/// ```
///
/// # Errors
/// As for [`root_sum_of_squares`], and [those of every operation](DeviceArray#operations).
pub fn combine_with_maps<T: Real>(
    images: &DeviceArray<Complex<T>>,
    maps: &DeviceArray<Complex<T>>,
) -> Result<DeviceArray<Complex<T>>> {
    let mut combined = DeviceArray::unwritten(images.device(), split_coils("images", images)?.1)?;
    combined.assign_merged(maps, images)?;
    divide_by_sensitivity(combined, &root_sum_of_squares(maps)?)
}

/// Divides by `Σ |S[c]|²`, in two steps so that it cannot overflow.
pub(super) fn divide_by_sensitivity<T: Real>(
    mut merged: DeviceArray<Complex<T>>,
    sensitivity: &DeviceArray<T>,
) -> Result<DeviceArray<Complex<T>>> {
    merged.divide_or_zero(sensitivity)?;
    merged.divide_or_zero(sensitivity)?;
    Ok(merged)
}

/// `exp(i arg(image))` as `[shape...]`, for an `image` of shape `[1, shape...]`.
pub(super) fn phase_of<T: Real>(
    mut image: DeviceArray<Complex<T>>,
) -> Result<DeviceArray<Complex<T>>> {
    image.normalise()?;
    image.add_scalar(Complex::from(T::rounded(NEGLIGIBLE)))?;
    let magnitude = root_sum_of_squares(&image)?;
    image.reshape(magnitude.shape())?;
    image.divide_or_zero(&magnitude)?;
    Ok(image)
}

/// The root sum of squares of coils that come in groups.
pub(super) struct RootSumOfSquares<T> {
    sum: DeviceArray<T>,
    is_empty: bool,
    /// From the second group on: its own root sum of squares, and the next `sum`.
    scratch: Option<(DeviceArray<T>, DeviceArray<T>)>,
}

impl<T: Real> RootSumOfSquares<T> {
    pub fn new(device: &Device, shape: &[usize]) -> Result<Self> {
        Ok(Self {
            sum: DeviceArray::zeros(device, shape)?,
            is_empty: true,
            scratch: None,
        })
    }

    /// Of `images` on the device or on the host.
    pub fn of(
        images: &DeviceArray<Complex<T>>,
        coils: &CoilPartition,
        device: &Device,
    ) -> Result<DeviceArray<T>> {
        let group = if images.device() == device {
            images.entries().max(1)
        } else {
            1
        };
        let feed = Feed::new(images, device, group)?;
        let mut sum = Self::new(device, images.entry_shape())?;
        for index in 0..feed.groups() {
            feed.lend(index, |images| sum.add(images))?;
        }
        sum.finish(coils)
    }

    pub fn add(&mut self, images: &DeviceArray<Complex<T>>) -> Result<()> {
        if mem::take(&mut self.is_empty) {
            return self.sum.assign_root_sum_of_squares(images);
        }
        let (of_group, next) = match &mut self.scratch {
            Some(scratch) => scratch,
            none => none.insert((self.sum.zeros_like()?, self.sum.zeros_like()?)),
        };
        of_group.assign_root_sum_of_squares(images)?;
        next.assign_hypot(&self.sum, of_group)?;
        mem::swap(&mut self.sum, next);
        Ok(())
    }

    pub fn finish(self, coils: &CoilPartition) -> Result<DeviceArray<T>> {
        drop(self.scratch);
        coils.root_sum_of_squares(self.sum)
    }
}

#[test]
fn a_root_sum_of_squares_takes_scratch_only_from_its_second_group_on() -> Result<()> {
    let device = Device::cpu().with_memory_limit(u64::MAX);
    let mut sum = RootSumOfSquares::<f32>::new(&device, &[1])?;
    for (group, bytes) in [([1.0, 2.0], 4), ([4.0, 2.0], 12), ([0.0, 12.0], 12)] {
        let images = ndarray::Array2::from_shape_fn((2, 1), |(coil, _)| Complex::from(group[coil]));
        sum.add(&DeviceArray::from_host(&Device::cpu(), &images)?)?;
        assert_eq!(device.peak_bytes(), bytes);
    }
    let coils = CoilPartition::undivided(6);
    approx::assert_abs_diff_eq!(sum.finish(&coils)?.norm()?, 13.0, epsilon = 1e-5);
    Ok(())
}
