//! The penalties of the splitting methods.

use super::Prox;
use crate::linalg::{BoxedOperator, Operator, Scaled, Sum, check_maps_between, check_same_ranks};
use crate::scalar::narrowed;
use crate::{DeviceArray, Element, Ranks, Result};

/// `g(K x)`.
pub(super) struct Term<'a, E> {
    pub operator: BoxedOperator<'a, E>,
    pub penalty: Box<dyn Prox<E> + 'a>,
}

impl<'a, E: Element> Term<'a, E> {
    pub fn new(operator: impl Operator<Element = E> + 'a, penalty: impl Prox<E> + 'a) -> Self {
        Self {
            operator: Box::new(operator),
            penalty: Box::new(penalty),
        }
    }

    /// Checks the term against `x`, prepares its penalty, and returns zeros in the shape of `K x`.
    pub fn prepare(&mut self, x: &DeviceArray<E>) -> Result<DeviceArray<E>> {
        check_maps_between("term", &self.operator, x.device(), [Some(x.shape()), None])?;
        check_same_ranks("term", &Ranks::single(), self.operator.ranks())?;
        let zeros = DeviceArray::zeros(x.device(), &self.operator.output_shape())?;
        self.penalty.prepare(&zeros)?;
        Ok(zeros)
    }
}

/// `sum + factor · addend`.
pub(super) fn plus_multiple<'a, E: Element>(
    sum: BoxedOperator<'a, E>,
    factor: f64,
    addend: BoxedOperator<'a, E>,
) -> Result<BoxedOperator<'a, E>> {
    let multiple = Scaled::new(addend, narrowed::<E>(factor.into()));
    Ok(Box::new(Sum::new(sum, multiple)?))
}

/// Overwrites `old` with `new`, and returns the square of their distance.
pub(super) fn replace<E: Element>(old: &mut DeviceArray<E>, new: &DeviceArray<E>) -> Result<f64> {
    old.subtract(new)?;
    let distance: f64 = old.norm()?.into();
    old.assign(new)?;
    Ok(distance * distance)
}
