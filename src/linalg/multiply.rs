//! Diagonal operators.

use std::marker::PhantomData;

use super::Operator;
use super::shapes::{Shapes, answered_by_shapes};
use crate::{Device, DeviceArray, Element, Factor, Result};

/// `x` to itself.
///
/// ```
/// use larmor::linalg::{Identity, Operator};
/// use larmor::{Device, DeviceArray, ndarray::array};
///
/// let device = Device::cpu();
/// let a = Identity::<f32>::new(&device, &[2]);
/// let x = DeviceArray::from_host(&device, &array![1.0, 2.0])?;
/// let mut y = DeviceArray::zeros(&device, &a.output_shape())?;
/// a.forward_into(&x, &mut y)?;
/// assert_eq!(y.to_host()?, array![1.0, 2.0].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Identity<E> {
    shapes: Shapes,
    element: PhantomData<E>,
}

impl<E: Element> Identity<E> {
    /// For arrays of this shape.
    pub fn new(device: &Device, shape: &[usize]) -> Self {
        Self {
            shapes: Shapes::new(device, shape, shape),
            element: PhantomData,
        }
    }
}

impl<E: Element> Operator for Identity<E> {
    type Element = E;

    answered_by_shapes!(shapes);

    fn forward_into(&self, x: &DeviceArray<E>, y: &mut DeviceArray<E>) -> Result<()> {
        self.shapes.check(x, y)?;
        y.assign(x)
    }

    fn adjoint_into(&self, y: &DeviceArray<E>, x: &mut DeviceArray<E>) -> Result<()> {
        self.shapes.check(x, y)?;
        x.assign(y)
    }
}

/// `x` to `factors · x`, elementwise: a mask, a diagonal preconditioner, or coil maps.
///
/// Either shape may be the end of the other, and the output has the longer one. With more axes in
/// the factors, as in coil maps, the adjoint sums over them.
///
/// ```
/// use larmor::linalg::{Multiply, Operator};
/// use larmor::{Device, DeviceArray, ndarray::array};
///
/// let device = Device::cpu();
/// let maps = DeviceArray::from_host(&device, &array![[1.0, 0.0], [3.0, 4.0]])?;
/// let a = Multiply::<f32>::new(maps, &[2])?;
/// let x = DeviceArray::from_host(&device, &array![1.0, 2.0])?;
/// let mut y = DeviceArray::zeros(&device, &a.output_shape())?;
/// a.forward_into(&x, &mut y)?;
/// assert_eq!(y.to_host()?, array![[1.0, 0.0], [3.0, 8.0]].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Debug)]
pub struct Multiply<E, F = E> {
    factors: DeviceArray<F>,
    shapes: Shapes,
    element: PhantomData<E>,
}

impl<E: Element, F: Factor<E>> Multiply<E, F> {
    /// For input of this shape.
    ///
    /// # Errors
    /// [`ShapeMismatch`](crate::Error::ShapeMismatch) unless one shape ends in the other.
    pub fn new(factors: DeviceArray<F>, shape: &[usize]) -> Result<Self> {
        let mut output = factors.shape();
        if !output.ends_with(shape) {
            factors.check_broadcasts_to("factors", factors.device(), shape)?;
            output = shape;
        }
        Ok(Self {
            shapes: Shapes::new(factors.device(), shape, output),
            factors,
            element: PhantomData,
        })
    }
}

impl<E: Element, F: Factor<E>> Operator for Multiply<E, F> {
    type Element = E;

    answered_by_shapes!(shapes);

    fn forward_into(&self, x: &DeviceArray<E>, y: &mut DeviceArray<E>) -> Result<()> {
        self.shapes.check(x, y)?;
        y.assign_product(&self.factors, x)
    }

    fn adjoint_into(&self, y: &DeviceArray<E>, x: &mut DeviceArray<E>) -> Result<()> {
        self.shapes.check(x, y)?;
        if y.shape().len() > x.shape().len() {
            x.assign_merged(&self.factors, y)
        } else {
            x.assign_product_conj(&self.factors, y)
        }
    }
}
