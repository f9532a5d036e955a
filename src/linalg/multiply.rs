//! Diagonal operators.

use std::marker::PhantomData;

use super::Operator;
use crate::{Device, DeviceArray, Element, Factor, Result};

/// `x` to itself.
#[derive(Clone, Debug)]
pub struct Identity<E> {
    device: Device,
    shape: Vec<usize>,
    element: PhantomData<E>,
}

impl<E: Element> Identity<E> {
    /// For arrays of this shape.
    pub fn new(device: &Device, shape: &[usize]) -> Self {
        Self {
            device: device.clone(),
            shape: shape.to_vec(),
            element: PhantomData,
        }
    }
}

impl<E: Element> Operator for Identity<E> {
    type Element = E;

    fn device(&self) -> &Device {
        &self.device
    }

    fn input_shape(&self) -> Vec<usize> {
        self.shape.clone()
    }

    fn output_shape(&self) -> Vec<usize> {
        self.shape.clone()
    }

    fn forward_into(&self, x: &DeviceArray<E>, y: &mut DeviceArray<E>) -> Result<()> {
        y.check_is("y", &self.device, &self.shape)?;
        y.assign(x)
    }

    fn adjoint_into(&self, y: &DeviceArray<E>, x: &mut DeviceArray<E>) -> Result<()> {
        self.forward_into(y, x)
    }
}

/// `x` to `factors · x`, elementwise: a mask, a diagonal preconditioner, or coil maps.
///
/// Either shape may be the end of the other, and the output has the longer one. With more axes in
/// the factors, as in coil maps, the adjoint sums over them.
#[derive(Debug)]
pub struct Multiply<E, F = E> {
    factors: DeviceArray<F>,
    shape: Vec<usize>,
    element: PhantomData<E>,
}

impl<E: Element, F: Factor<E>> Multiply<E, F> {
    /// For input of this shape.
    ///
    /// # Errors
    /// [`ShapeMismatch`](crate::Error::ShapeMismatch) unless one shape ends in the other.
    pub fn new(factors: DeviceArray<F>, shape: &[usize]) -> Result<Self> {
        if !factors.shape().ends_with(shape) {
            factors.check_broadcasts_to("factors", factors.device(), shape)?;
        }
        Ok(Self {
            factors,
            shape: shape.to_vec(),
            element: PhantomData,
        })
    }

    fn adds_axes(&self) -> bool {
        self.factors.shape().len() > self.shape.len()
    }

    fn output(&self) -> &[usize] {
        if self.adds_axes() {
            self.factors.shape()
        } else {
            &self.shape
        }
    }

    fn check(&self, x: &DeviceArray<E>, y: &DeviceArray<E>) -> Result<()> {
        x.check_is("x", self.device(), &self.shape)?;
        y.check_is("y", self.device(), self.output())
    }
}

impl<E: Element, F: Factor<E>> Operator for Multiply<E, F> {
    type Element = E;

    fn device(&self) -> &Device {
        self.factors.device()
    }

    fn input_shape(&self) -> Vec<usize> {
        self.shape.clone()
    }

    fn output_shape(&self) -> Vec<usize> {
        self.output().to_vec()
    }

    fn forward_into(&self, x: &DeviceArray<E>, y: &mut DeviceArray<E>) -> Result<()> {
        self.check(x, y)?;
        y.assign_product(&self.factors, x)
    }

    fn adjoint_into(&self, y: &DeviceArray<E>, x: &mut DeviceArray<E>) -> Result<()> {
        self.check(x, y)?;
        match self.adds_axes() {
            true => x.assign_merged(&self.factors, y),
            false => x.assign_product_conj(&self.factors, y),
        }
    }
}
