//! Finite differences as an operator.

use std::marker::PhantomData;

use super::Operator;
use super::shapes::{Shapes, answered_by_shapes};
use crate::array::check_difference_axes;
use crate::{Device, DeviceArray, Element, Result};

/// Periodic forward differences, stacked on a new first axis, as
/// [`DeviceArray::assign_differences`] takes them.
#[derive(Clone, Debug)]
pub struct Differences<E> {
    shapes: Shapes,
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
            shapes: Shapes::new(device, shape, &[&[axes.len()], shape].concat()),
            axes: axes.to_vec(),
            element: PhantomData,
        })
    }
}

impl<E: Element> Operator for Differences<E> {
    type Element = E;

    answered_by_shapes!(shapes);

    fn forward_into(&self, x: &DeviceArray<E>, y: &mut DeviceArray<E>) -> Result<()> {
        self.shapes.check(x, y)?;
        y.assign_differences(x, &self.axes)
    }

    fn adjoint_into(&self, y: &DeviceArray<E>, x: &mut DeviceArray<E>) -> Result<()> {
        self.shapes.check(x, y)?;
        x.assign_differences_adjoint(y, &self.axes)
    }
}
