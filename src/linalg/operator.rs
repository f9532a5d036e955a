//! The trait of linear maps.

use crate::array::Scratch;
use crate::{Device, DeviceArray, Element, Error, Result};

/// What the operator `O` takes and gives.
pub(crate) type Array<O> = DeviceArray<<O as Operator>::Element>;

/// Real weights on the output of the operator `O`.
pub(crate) type Weights<'a, O> =
    Option<&'a DeviceArray<<<O as Operator>::Element as Element>::Real>>;

/// An operator of any type.
pub type BoxedOperator<'a, E> = Box<dyn Operator<Element = E> + 'a>;

/// A linear map `A` between arrays on one device, and its conjugate transpose.
///
/// Solvers call both in every iteration, so they should not allocate. Check an implementation with
/// [`adjointness_error`](super::adjointness_error).
pub trait Operator: Send + Sync {
    /// What the arrays hold.
    type Element: Element;

    /// Where the arrays are.
    fn device(&self) -> &Device;

    /// The shape of `x`.
    fn input_shape(&self) -> Vec<usize>;

    /// The shape of `y`.
    fn output_shape(&self) -> Vec<usize>;

    /// Overwrites `y` with `A x`.
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`], [`Error::DeviceMismatch`], or the device's own failure.
    fn forward_into(
        &self,
        x: &DeviceArray<Self::Element>,
        y: &mut DeviceArray<Self::Element>,
    ) -> Result<()>;

    /// Overwrites `x` with `Aᴴ y`.
    ///
    /// # Errors
    /// As for [`Operator::forward_into`].
    fn adjoint_into(
        &self,
        y: &DeviceArray<Self::Element>,
        x: &mut DeviceArray<Self::Element>,
    ) -> Result<()>;

    /// Plans `Aᴴ W A`, where `W` is the identity or holds `weights`, which
    /// [broadcast](DeviceArray#operations) over the output. By default it runs forward and back;
    /// override it where there is a faster way.
    ///
    /// # Errors
    /// A mismatch of the weights, or [`Error::OutOfMemory`].
    fn normal<'a>(
        &'a self,
        weights: Option<&'a DeviceArray<<Self::Element as Element>::Real>>,
    ) -> Result<BoxedOperator<'a, Self::Element>> {
        plain_normal(self, weights)
    }
}

macro_rules! delegate {
    ($pointer:ty) => {
        impl<O: Operator + ?Sized> Operator for $pointer {
            type Element = O::Element;

            fn device(&self) -> &Device {
                O::device(self)
            }

            fn input_shape(&self) -> Vec<usize> {
                O::input_shape(self)
            }

            fn output_shape(&self) -> Vec<usize> {
                O::output_shape(self)
            }

            fn forward_into(&self, x: &Array<O>, y: &mut Array<O>) -> Result<()> {
                O::forward_into(self, x, y)
            }

            fn adjoint_into(&self, y: &Array<O>, x: &mut Array<O>) -> Result<()> {
                O::adjoint_into(self, y, x)
            }

            fn normal<'a>(
                &'a self,
                weights: Weights<'a, O>,
            ) -> Result<BoxedOperator<'a, O::Element>> {
                O::normal(self, weights)
            }
        }
    };
}

delegate!(&O);
delegate!(Box<O>);
delegate!(std::sync::Arc<O>);

/// Refuses `operator` unless it is on `device` and has these shapes. `None` stands for any.
pub(crate) fn check_maps_between<O: Operator + ?Sized>(
    argument: &'static str,
    operator: &O,
    device: &Device,
    expected: [Option<&[usize]>; 2],
) -> Result<()> {
    device.check_holds(argument, operator.device())?;
    let shapes = [operator.input_shape(), operator.output_shape()];
    for ((side, actual), expected) in ["input", "output"].iter().zip(shapes).zip(expected) {
        if let Some(expected) = expected.filter(|expected| *expected != actual) {
            let value = format_args!("an operator whose {side} has shape {actual:?}");
            let expected = format_args!("one whose {side} has shape {expected:?}");
            return Err(Error::invalid(argument, value, expected));
        }
    }
    Ok(())
}

pub(crate) fn check_weights<O: Operator + ?Sized>(
    operator: &O,
    weights: Weights<'_, O>,
) -> Result<()> {
    weights.map_or(Ok(()), |weights| {
        weights.check_broadcasts_to("weights", operator.device(), &operator.output_shape())
    })
}

/// The default of [`Operator::normal`].
pub(crate) fn plain_normal<'a, O: Operator + ?Sized>(
    operator: &'a O,
    weights: Weights<'a, O>,
) -> Result<BoxedOperator<'a, O::Element>> {
    check_weights(operator, weights)?;
    let between = Scratch::new(operator.device(), &operator.output_shape())?;
    Ok(Box::new(ThereAndBack {
        operator,
        weights,
        between,
    }))
}

/// `AᴴWy`, in a new array.
pub(crate) fn weighted_adjoint<O: Operator + ?Sized>(
    operator: &O,
    weights: Weights<'_, O>,
    y: &Array<O>,
) -> Result<Array<O>> {
    let mut x = DeviceArray::zeros(operator.device(), &operator.input_shape())?;
    match weights {
        None => operator.adjoint_into(y, &mut x)?,
        Some(weights) => {
            let mut weighted = y.zeros_like()?;
            weighted.assign_product(weights, y)?;
            operator.adjoint_into(&weighted, &mut x)?;
        }
    }
    Ok(x)
}

struct ThereAndBack<'a, O: Operator + ?Sized> {
    operator: &'a O,
    weights: Weights<'a, O>,
    between: Scratch<O::Element>,
}

impl<O: Operator + ?Sized> Operator for ThereAndBack<'_, O> {
    type Element = O::Element;

    fn device(&self) -> &Device {
        self.operator.device()
    }

    fn input_shape(&self) -> Vec<usize> {
        self.operator.input_shape()
    }

    fn output_shape(&self) -> Vec<usize> {
        self.operator.input_shape()
    }

    fn forward_into(&self, x: &Array<O>, y: &mut Array<O>) -> Result<()> {
        self.between.lend(|between| {
            self.operator.forward_into(x, between)?;
            (self.weights).map_or(Ok(()), |weights| between.multiply(weights))?;
            self.operator.adjoint_into(between, y)
        })
    }

    fn adjoint_into(&self, y: &Array<O>, x: &mut Array<O>) -> Result<()> {
        self.forward_into(y, x)
    }

    fn normal<'a>(&'a self, weights: Weights<'a, O>) -> Result<BoxedOperator<'a, O::Element>> {
        // Through a trait object, or each normal operator's type would call for another.
        plain_normal::<dyn Operator<Element = O::Element> + 'a>(self, weights)
    }
}
