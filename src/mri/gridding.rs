//! Images without iterations.

use std::mem;

use super::coil_axis::split_coils;
use crate::array::Feed;
use crate::linalg::Operator;
use crate::{Complex, Device, DeviceArray, Nufft, Ranks, Real, Result};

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
    let mut combined = DeviceArray::zeros(images.device(), shape)?;
    combined
        .assign_root_sum_of_squares(images)
        .map(|()| combined)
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
    let mut combined = DeviceArray::zeros(images.device(), split_coils("images", images)?.1)?;
    combined.assign_merged(maps, images)?;
    divide_by_sensitivity(combined, &root_sum_of_squares(maps)?)
}

/// Divides by `Σ |S[c]|²`, in two steps so that it cannot overflow.
pub(super) fn divide_by_sensitivity<T: Real>(
    mut merged: DeviceArray<Complex<T>>,
    sensitivity: &DeviceArray<T>,
) -> Result<DeviceArray<Complex<T>>> {
    merged.divide_or_zero(sensitivity)?;
    merged.divide_or_zero(sensitivity).map(|()| merged)
}

/// Over coils that come in groups, and from several ranks.
pub(super) struct RootSumOfSquares<T> {
    sum: DeviceArray<T>,
    is_empty: bool,
    /// From the second group on: room for its own sum, and for the next of all.
    room: Option<[DeviceArray<T>; 2]>,
}

impl<T: Real> RootSumOfSquares<T> {
    pub fn new(device: &Device, shape: &[usize]) -> Result<Self> {
        Ok(Self {
            sum: DeviceArray::zeros(device, shape)?,
            is_empty: true,
            room: None,
        })
    }

    /// Of `images` on the device or on the host.
    pub fn of(
        images: &DeviceArray<Complex<T>>,
        device: &Device,
        ranks: &Ranks,
    ) -> Result<DeviceArray<T>> {
        let group = if images.device() == device {
            images.entries().max(1)
        } else {
            1
        };
        let feed = Feed::new(images, device, group)?;
        let mut sum = Self::new(device, images.entry_shape())?;
        (0..feed.groups()).try_for_each(|index| feed.lend(index, |images| sum.add(images)))?;
        sum.finish(ranks)
    }

    pub fn add(&mut self, images: &DeviceArray<Complex<T>>) -> Result<()> {
        if mem::take(&mut self.is_empty) {
            return self.sum.assign_root_sum_of_squares(images);
        }
        let [own, both] = match &mut self.room {
            Some(room) => room,
            none => none.insert([self.sum.zeros_like()?, self.sum.zeros_like()?]),
        };
        own.assign_root_sum_of_squares(images)?;
        both.assign_hypot(&self.sum, own)?;
        mem::swap(&mut self.sum, both);
        Ok(())
    }

    pub fn finish(self, ranks: &Ranks) -> Result<DeviceArray<T>> {
        drop(self.room);
        let mut own = self.sum;
        if ranks.count() == 1 {
            return Ok(own);
        }
        // At their own scale, the squares could overflow.
        let (norm, mut all) = (ranks.norm(own.norm()?)?, own.zeros_like()?);
        own.unscale(norm)?;
        all.assign_product(&own, &own)?;
        ranks.sum(&mut all)?;
        all.sqrt()?;
        all.scale(T::rounded(norm)).map(|()| all)
    }
}

#[test]
fn a_root_sum_of_squares_takes_room_only_from_its_second_group_on() -> Result<()> {
    let device = Device::cpu().with_memory_limit(u64::MAX);
    let mut sum = RootSumOfSquares::<f32>::new(&device, &[1])?;
    for (group, bytes) in [([1.0, 2.0], 4), ([4.0, 2.0], 12), ([0.0, 12.0], 12)] {
        let images = ndarray::Array2::from_shape_fn((2, 1), |(coil, _)| Complex::from(group[coil]));
        sum.add(&DeviceArray::from_host(&Device::cpu(), &images)?)?;
        assert_eq!(device.peak_bytes(), bytes);
    }
    assert!((sum.finish(&Ranks::single())?.norm()? - 13.0).abs() < 1e-5);
    Ok(())
}
