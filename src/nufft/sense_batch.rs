//! SENSE for the batches of a learned reconstruction.

use std::fmt;

use super::normal::Family;
use super::points::Points;
use super::{Array, Nufft, Units};
use crate::error::check_count;
use crate::{DeviceArray, Error, Real, Result};

/// [SENSE](crate::mri::Sense) for several items, each with points of its own and with maps that are new in every call.
/// All items share one plan's kernels and grid.
///
/// ```
/// use larmor::mri::SenseBatch;
/// use larmor::{Complex, Device, DeviceArray, Nufft, Units, mri, ndarray::array};
///
/// let cpu = Device::cpu();
/// let mut batch = SenseBatch::new(Nufft::<f32>::builder(&[2, 2], &mri::radial(1, 2)?).batch(1).build(&cpu)?);
/// // Two items with one sample each.
/// batch.set_points(&DeviceArray::from_host(&cpu, &array![[[0.0f32, 0.0]], [[0.5, 0.0]]])?, &Units::CyclesPerPixel)?;
/// let x = DeviceArray::from_host(&cpu, &array![[1.0, 2.0], [3.0, 4.0]].mapv(Complex::from))?;
/// let maps = DeviceArray::from_host(&cpu, &array![[[1.0, 1.0], [1.0, 0.0]]].mapv(Complex::from))?;
/// let mut y = DeviceArray::zeros(&cpu, &[1, 1])?;
/// batch.forward_into(0, Some(&maps), &x, &mut y)?;
/// assert!((y.to_host()?[[0, 0]] - 6.0).norm() < 1e-2);
/// batch.forward_into(1, Some(&maps), &x, &mut y)?;
/// assert!(y.to_host()?[[0, 0]].norm() < 1e-2);
/// # Ok::<(), larmor::Error>(())
/// ```
pub struct SenseBatch<T> {
    nufft: Nufft<T>,
    /// Those of each item.
    points: Vec<Points<'static>>,
    /// From the first call with maps on.
    coil_images: Option<Array<T>>,
    /// From the first normal operator at these points on. It is `None` inside where that takes the two transforms.
    toeplitz: Option<Option<Family<T>>>,
}

impl<T: Real> SenseBatch<T> {
    /// Takes a plan whose batch is the number of coils. There is one item at first, with the plan's points.
    pub fn new(nufft: Nufft<T>) -> Self {
        Self {
            points: vec![nufft.points.clone()],
            nufft,
            coil_images: None,
            toeplitz: None,
        }
    }

    /// The number of items.
    pub fn items(&self) -> usize {
        self.points.len()
    }

    /// Takes `[items, samples, axes]` points on the plan's device.
    ///
    /// # Errors
    /// As for [`Nufft::set_device_points`]. There are then no items until it has taken points again.
    pub fn set_points<P: Real>(&mut self, points: &DeviceArray<P>, units: &Units) -> Result<()> {
        (self.points, self.toeplitz) = (Vec::new(), None);
        self.nufft.device().check_holds("points", points.device())?;
        let &[items, samples, axes] = points.shape() else {
            let shape = format!("an array of shape {:?}", points.shape());
            return Err(Error::invalid(
                "points",
                shape,
                "of shape [items, samples, axes]",
            ));
        };
        check_count("the number of items", items)?;
        let take = |item: usize| {
            let own = Points::of(
                &*points.slice(item..item + 1)?.reshaped(&[samples, axes])?,
                units,
            )?;
            self.nufft.set_frame(item, "points", &own)?;
            Ok(own)
        };
        self.points = (0..items).map(take).collect::<Result<_>>()?;
        Ok(())
    }

    /// `y[c] = F (maps[c] · x)`. Without maps, `x` has an image for each coil.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for an item that is not there, [those of every operation](DeviceArray#operations), or
    /// [`Error::OutOfMemory`].
    pub fn forward_into(
        &mut self,
        item: usize,
        maps: Option<&Array<T>>,
        x: &Array<T>,
        y: &mut Array<T>,
    ) -> Result<()> {
        self.check(item, maps, x)?;
        let Some(maps) = maps else {
            return self.nufft.frame_forward(item, x, y);
        };
        let coil_images = scratch_like(&mut self.coil_images, maps)?;
        coil_images.assign_distributed(maps, x)?;
        self.nufft.frame_forward(item, coil_images, y)
    }

    /// The adjoint of [`Self::forward_into`].
    ///
    /// # Errors
    /// As for that.
    pub fn adjoint_into(
        &mut self,
        item: usize,
        maps: Option<&Array<T>>,
        y: &Array<T>,
        x: &mut Array<T>,
    ) -> Result<()> {
        self.check(item, maps, x)?;
        let Some(maps) = maps else {
            return self.nufft.frame_adjoint(item, y, x);
        };
        let coil_images = scratch_like(&mut self.coil_images, maps)?;
        self.nufft.frame_adjoint(item, y, coil_images)?;
        x.assign_merged(maps, coil_images)
    }

    /// The adjoint of the forward map. The first call at new points makes all items' Toeplitz kernels, unless the tolerance
    /// is above 1e-4 or memory is too short.
    ///
    /// # Errors
    /// As for [`Self::forward_into`].
    pub fn normal_into(
        &mut self,
        item: usize,
        maps: &Array<T>,
        x: &Array<T>,
        out: &mut Array<T>,
    ) -> Result<()> {
        self.check(item, Some(maps), x)?;
        if self.toeplitz.is_none() {
            self.toeplitz = Some(self.nufft.family_with(&self.points[1..])?);
        }
        if let Some(Some(family)) = &self.toeplitz {
            return family.apply(item, maps, x, out);
        }
        let mut y = Array::zeros(x.device(), &[self.nufft.batch(), self.points[item].len()])?;
        self.forward_into(item, Some(maps), x, &mut y)?;
        self.adjoint_into(item, Some(maps), &y, out)
    }

    /// The transform checks the arrays that it is given itself.
    fn check(&self, item: usize, maps: Option<&Array<T>>, x: &Array<T>) -> Result<()> {
        if item >= self.items() {
            return Err(Error::invalid(
                "item",
                item,
                format!("below {}", self.items()),
            ));
        }
        let (device, shape) = (self.nufft.device(), self.nufft.shape());
        if let Some(maps) = maps {
            maps.check_is("maps", device, &[&[self.nufft.batch()], shape].concat())?;
            x.check_is("x", device, shape)?;
        }
        Ok(())
    }
}

fn scratch_like<'a, T: Real>(
    slot: &'a mut Option<Array<T>>,
    maps: &Array<T>,
) -> Result<&'a mut Array<T>> {
    match slot {
        Some(array) => Ok(array),
        None => Ok(slot.insert(Array::unwritten(maps.device(), maps.shape())?)),
    }
}

impl<T> fmt::Debug for SenseBatch<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("SenseBatch")
            .field("nufft", &self.nufft)
            .field("items", &self.points.len())
            .finish_non_exhaustive()
    }
}
