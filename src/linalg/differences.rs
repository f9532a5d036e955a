//! Finite differences as an operator.

use std::marker::PhantomData;

use super::Operator;
use super::shapes::{Shapes, answered_by_shapes};
use crate::array::check_difference_axes;
use crate::{Device, DeviceArray, Element, Result};

/// Periodic forward differences, stacked on a new first axis, as
/// [`DeviceArray::assign_differences`] takes them: `y[a, .., i, ..] = x[.., i + 1, ..] - x[.., i, ..]`.
///
/// ```
/// use larmor::linalg::{Differences, Operator};
/// use larmor::{Device, DeviceArray, ndarray::array};
///
/// let device = Device::cpu();
/// let a = Differences::<f32>::new(&device, &[3], &[0])?;
/// let x = DeviceArray::from_host(&device, &array![1.0, 2.0, 4.0])?;
/// let mut y = DeviceArray::zeros(&device, &a.output_shape())?;
/// a.forward_into(&x, &mut y)?;
/// assert_eq!(y.to_host()?, array![[1.0, 2.0, -3.0]].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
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
