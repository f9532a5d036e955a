//! Finite differences as an operator.

use std::marker::PhantomData;

use super::Operator;
use crate::array::check_difference_axes;
use crate::{Device, DeviceArray, Element, Result};

/// Periodic forward differences, stacked on a new first axis, as
/// [`DeviceArray::assign_differences`] takes them.
#[derive(Clone, Debug)]
pub struct Differences<E> {
    device: Device,
    shape: Vec<usize>,
    axes: Vec<usize>,
    element: PhantomData<E>,
}

impl<E: Element> Differences<E> {
    /// For input of this shape, along these axes.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::Error::InvalidArgument) unless `axes` names one to four distinct axes.
    pub fn new(device: &Device, shape: &[usize], axes: &[usize]) -> Result<Self> {
        check_difference_axes(shape, axes)?;
        Ok(Self {
            device: device.clone(),
            shape: shape.to_vec(),
            axes: axes.to_vec(),
            element: PhantomData,
        })
    }
}

impl<E: Element> Operator for Differences<E> {
    type Element = E;

    fn device(&self) -> &Device {
        &self.device
    }

    fn input_shape(&self) -> Vec<usize> {
        self.shape.clone()
    }

    fn output_shape(&self) -> Vec<usize> {
        [&[self.axes.len()], &self.shape[..]].concat()
    }

    fn forward_into(&self, x: &DeviceArray<E>, y: &mut DeviceArray<E>) -> Result<()> {
        x.check_is("x", &self.device, &self.shape)?;
        y.assign_differences(x, &self.axes)
    }

    fn adjoint_into(&self, y: &DeviceArray<E>, x: &mut DeviceArray<E>) -> Result<()> {
        x.check_is("x", &self.device, &self.shape)?;
        x.assign_differences_adjoint(y, &self.axes)
    }
}
