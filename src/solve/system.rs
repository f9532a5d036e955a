//! A square system, and the checks of its arguments.

use crate::linalg::{Operator, check_maps_between};
use crate::{DeviceArray, Element, Result};

pub(crate) type Borrowed<'a, E> = &'a dyn Operator<Element = E>;

/// Refuses an `x` that does not suit `operator`, or a preconditioner that does not suit `x`.
pub(super) fn check_start<E: Element>(
    operator: Borrowed<'_, E>,
    preconditioner: Option<Borrowed<'_, E>>,
    x: &DeviceArray<E>,
) -> Result<()> {
    x.check_is("x", operator.device(), &operator.input_shape())?;
    if let Some(preconditioner) = preconditioner {
        let square = [Some(x.shape()); 2];
        check_maps_between("preconditioner", preconditioner, x.device(), square)?;
    }
    Ok(())
}

/// `M x = b`, with a preconditioner that approximates the inverse of `M`.
#[derive(Clone, Copy)]
pub(super) struct System<'a, E> {
    pub operator: Borrowed<'a, E>,
    pub preconditioner: Option<Borrowed<'a, E>>,
}

impl<E: Element> System<'_, E> {
    pub fn check(&self, b: &DeviceArray<E>, x: &DeviceArray<E>) -> Result<()> {
        let (device, shape) = (x.device(), x.shape());
        check_start(self.operator, self.preconditioner, x)?;
        check_maps_between("operator", self.operator, device, [None, Some(shape)])?;
        b.check_is("b", device, shape)
    }

    /// Sets `residual` to `b - (M + λI) x`, scaled to norm 1 so that no product overflows. Returns
    /// its norm before that, and the norm of `b`. If that is zero, so is `x` afterwards.
    pub fn start(
        &self,
        lambda: E::Real,
        b: &DeviceArray<E>,
        x: &mut DeviceArray<E>,
        residual: &mut DeviceArray<E>,
    ) -> Result<[f64; 2]> {
        let (size, is_cold) = (b.finite_norm("b")?, x.finite_norm("x")? == 0.0);
        if size == 0.0 {
            x.fill(E::zero())?;
            return Ok([0.0, 1.0]);
        }
        if is_cold {
            residual.assign(b)?;
            residual.unscale(size)?;
            return Ok([size, size]);
        }
        self.operator.forward_into(x, residual)?;
        residual.axpy(lambda, x)?;
        residual.axpby(E::one(), b, E::zero() - E::one())?;
        Ok([residual.normalise()?, size])
    }
}

/// `out = P x`, or a copy without a preconditioner.
pub(super) fn precondition<E: Element>(
    preconditioner: Option<Borrowed<'_, E>>,
    x: &DeviceArray<E>,
    out: &mut DeviceArray<E>,
) -> Result<()> {
    match preconditioner {
        Some(preconditioner) => preconditioner.forward_into(x, out),
        None => out.assign(x),
    }
}
