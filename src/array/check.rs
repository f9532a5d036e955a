//! The checks that operations make of their operands. They allocate only to report an error.

use ndarray::{ArrayRef, Dimension};

use super::DeviceArray;
use crate::scalar::widened;
use crate::{Device, Element, Error, Result};

/// The most axes that one operation treats individually: its kernel has an argument for each.
pub(super) const MAX_AXES: usize = 4;

impl<E: Element> DeviceArray<E> {
    /// The norm. Refuses an array that holds a NaN or an infinity.
    pub(crate) fn finite_norm(&self, argument: &'static str) -> Result<f64> {
        let norm: f64 = self.norm()?.into();
        if norm.is_finite() {
            return Ok(norm);
        }
        let value = format_args!("an array of norm {norm}");
        Err(Error::invalid(argument, value, "finite"))
    }
}

impl<E> DeviceArray<E> {
    /// Refuses this array unless it has that device and shape.
    pub(crate) fn check_is(
        &self,
        argument: &'static str,
        device: &Device,
        shape: &[usize],
    ) -> Result<()> {
        device.check_holds(argument, &self.device)?;
        if self.shape() == shape {
            return Ok(());
        }
        Err(Error::shape(argument, &self.shape, shape))
    }

    /// Refuses this array unless it has that shape, and is on `device` or on the host.
    pub(crate) fn check_reaches(
        &self,
        argument: &'static str,
        device: &Device,
        shape: &[usize],
    ) -> Result<()> {
        let place = self.device.gpu().map_or(&self.device, |_| device);
        self.check_is(argument, place, shape)
    }

    /// Refuses this array unless it has that device, and `shape` ends in its shape.
    pub(crate) fn check_broadcasts_to(
        &self,
        argument: &'static str,
        device: &Device,
        shape: &[usize],
    ) -> Result<()> {
        let batch_axes = shape.len().saturating_sub(self.shape.len());
        self.check_is(argument, device, &shape[batch_axes..])
    }

    /// Refuses `other` unless it is on this device and its shape is `leading`, then `trailing`.
    pub(crate) fn check_shaped<X>(
        &self,
        argument: &'static str,
        other: &DeviceArray<X>,
        leading: &[usize],
        trailing: &[usize],
    ) -> Result<()> {
        self.device.check_holds(argument, &other.device)?;
        if other.shape.iter().eq(leading.iter().chain(trailing)) {
            return Ok(());
        }
        let expected = [leading, trailing].concat();
        Err(Error::shape(argument, &other.shape, &expected))
    }

    /// Refuses `other` unless it has this device and shape.
    pub(super) fn check_same<X>(
        &self,
        argument: &'static str,
        other: &DeviceArray<X>,
    ) -> Result<()> {
        other.check_is(argument, &self.device, &self.shape)
    }

    /// Refuses `other` unless its shape is the end of this one, so that it repeats over the rest.
    pub(super) fn check_broadcasts<X>(
        &self,
        argument: &'static str,
        other: &DeviceArray<X>,
    ) -> Result<()> {
        other.check_broadcasts_to(argument, &self.device, &self.shape)
    }

    /// How many arrays like this one `batch` holds. Refuses it unless its shape ends in this one.
    pub(super) fn entries_in<X>(
        &self,
        argument: &'static str,
        batch: &DeviceArray<X>,
    ) -> Result<usize> {
        let leading = batch.leading_axes(self.shape.len());
        self.check_shaped(argument, batch, leading, &self.shape)?;
        Ok(leading.iter().product())
    }
}

/// Refuses a list that has no entry, or more than one for each of `ndim` axes, or too many.
pub(super) fn check_axis_count(argument: &'static str, count: usize, ndim: usize) -> Result<()> {
    if (1..=MAX_AXES.min(ndim)).contains(&count) {
        return Ok(());
    }
    let expected = format_args!("1 to {MAX_AXES} long, and no longer than the array's {ndim} axes");
    Err(Error::invalid(
        argument,
        format_args!("{count} long"),
        expected,
    ))
}

/// Refuses another shape, or names the first element that is not finite.
pub(crate) fn check_host_array<E: Element, D: Dimension>(
    argument: &'static str,
    values: &ArrayRef<E, D>,
    shape: &[usize],
) -> Result<()> {
    if values.shape() != shape {
        return Err(Error::shape(argument, values.shape(), shape));
    }
    let is_finite = |&value: &E| widened(value).is_finite();
    if values.iter().all(is_finite) {
        return Ok(());
    }
    let values = values.view().into_dyn();
    let fault = values.indexed_iter().find(|(_, value)| !is_finite(value));
    let Some((index, value)) = fault else {
        return Ok(());
    };
    Err(Error::invalid(
        argument,
        format_args!("{value:?} at {:?}", index.slice()),
        "finite",
    ))
}
