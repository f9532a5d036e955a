//! The data term of a minimisation, and the checks of its arguments.

use num_traits::Float;

use super::monitor::reference;
use super::system::{Borrowed, check_start, precondition};
use crate::array::Descent;
use crate::linalg::{BoxedOperator, Identity, Operator, check_weights};
use crate::{DeviceArray, Element, Error, Real, Result};

/// The data term `‖√W (Ax - y)‖²`.
pub(crate) struct Fit<'a, E: Element> {
    pub operator: Borrowed<'a, E>,
    weights: Option<&'a DeviceArray<E::Real>>,
    /// Kept from one solve to the next.
    normal: Option<BoxedOperator<'a, E>>,
    /// How far it is from the forward and the adjoint, relative to their result.
    mismatch: Option<f64>,
}

impl<'a, E: Element> Fit<'a, E> {
    pub fn new(operator: Borrowed<'a, E>) -> Self {
        Self {
            operator,
            weights: None,
            normal: None,
            mismatch: None,
        }
    }

    /// With a `normal` operator that is planned already.
    pub fn with_normal(
        operator: Borrowed<'a, E>,
        weights: &'a DeviceArray<E::Real>,
        normal: BoxedOperator<'a, E>,
    ) -> Self {
        Self {
            operator,
            weights: Some(weights),
            normal: Some(normal),
            mismatch: None,
        }
    }

    pub fn set_weights(&mut self, weights: &'a DeviceArray<E::Real>) {
        (self.weights, self.normal, self.mismatch) = (Some(weights), None, None);
    }

    /// The operator of a penalty on `x` itself.
    pub(super) fn identity(&self) -> Identity<E> {
        Identity::new(self.operator.device(), &self.operator.input_shape())
    }

    /// Checks the arguments of a solve, and returns `√W`.
    pub(super) fn check(
        &self,
        preconditioner: Option<Borrowed<'_, E>>,
        y: &DeviceArray<E>,
        x: &DeviceArray<E>,
    ) -> Result<RootWeights<E>> {
        check_start(self.operator, preconditioner, x)?;
        y.check_is("y", x.device(), &self.operator.output_shape())?;
        self.check_values(y, x)
    }

    /// The same for a solver that needs only `AᴴWy`, which it returns. The operator decides where `y`
    /// may be.
    pub fn projected(
        &self,
        preconditioner: Option<Borrowed<'_, E>>,
        y: &DeviceArray<E>,
        x: &DeviceArray<E>,
    ) -> Result<DeviceArray<E>> {
        check_start(self.operator, preconditioner, x)?;
        y.check_reaches("y", x.device(), &self.operator.output_shape())?;
        self.check_values(y, x)?;
        self.back_project(y)
    }

    fn check_values(&self, y: &DeviceArray<E>, x: &DeviceArray<E>) -> Result<RootWeights<E>> {
        check_weights(self.operator, self.weights)?;
        y.finite_norm("y")?;
        x.finite_norm("x")?;
        let roots = self
            .weights
            .map(|weights| checked_roots("weights", weights));
        Ok(RootWeights(roots.transpose()?))
    }

    /// `AᴴWy`.
    pub fn back_project(&self, y: &DeviceArray<E>) -> Result<DeviceArray<E>> {
        let b = self.operator.back_project(y, self.weights)?;
        b.finite_norm("the adjoint of y")?;
        Ok(b)
    }

    /// `‖√W y‖`, or 1 for zero data.
    pub(super) fn size(&self, roots: &RootWeights<E>, y: &DeviceArray<E>) -> Result<f64> {
        let own = roots.times(y)?.norm()?;
        self.operator.ranks().norm(own).map(reference)
    }

    /// `AᴴWA`.
    pub fn normal(&mut self) -> Result<Borrowed<'_, E>> {
        let normal = match self.normal.take() {
            Some(kept) => kept,
            None => self.operator.normal(self.weights)?,
        };
        Ok(&**self.normal.insert(normal))
    }

    /// How far off the eigenvalues of the preconditioned normal operator may be, as seen along `b`. It
    /// works in the arrays of `scratch`.
    pub fn normal_error(
        &mut self,
        preconditioner: Option<Borrowed<'_, E>>,
        b: &DeviceArray<E>,
        scratch: &mut Descent<E>,
    ) -> Result<f64> {
        let Descent {
            direction: probe,
            product,
            residual: image,
            ..
        } = scratch;
        precondition(preconditioner, b, probe)?;
        if probe.normalise()? == 0.0 {
            return Ok(0.0);
        }
        self.normal()?.forward_into(probe, product)?;
        precondition(preconditioner, product, image)?;
        let eigenvalue: f64 = image.norm()?.into();
        if self.mismatch.is_none() {
            self.operator
                .round_trip(self.weights)?
                .forward_into(probe, image)?;
            image.subtract(product)?;
            self.mismatch = Some(image.norm()?.into() / reference(product.norm()?.into()));
        }
        Ok(eigenvalue * self.mismatch())
    }

    /// A bound that spares measuring the normal operator's error, for a `λ` far above that. `None` takes it back.
    pub fn assume_mismatch(&mut self, bound: Option<f64>) {
        self.mismatch = bound;
    }

    /// The normal operator's relative error, once [`Self::normal_error`] has measured it.
    pub fn mismatch(&self) -> f64 {
        self.mismatch.unwrap_or(0.0).max(E::Real::epsilon().into())
    }
}

/// The square roots of numbers that must be finite and not negative.
pub(super) fn checked_roots<T: Real>(
    argument: &'static str,
    values: &DeviceArray<T>,
) -> Result<DeviceArray<T>> {
    let mut roots = values.try_clone()?;
    roots.sqrt()?;
    if roots.norm()?.is_finite() {
        return Ok(roots);
    }
    let value = "an array with a negative number, an infinity or a NaN";
    Err(Error::invalid(argument, value, "finite, and zero or more"))
}

/// `√W`, or the identity.
pub(super) struct RootWeights<E: Element>(Option<DeviceArray<E::Real>>);

impl<E: Element> RootWeights<E> {
    pub fn apply(&self, y: &mut DeviceArray<E>) -> Result<()> {
        if let Some(roots) = &self.0 {
            y.multiply(roots)?;
        }
        Ok(())
    }

    pub fn into_inner(self) -> Option<DeviceArray<E::Real>> {
        self.0
    }

    /// `√W y`.
    pub fn times(&self, y: &DeviceArray<E>) -> Result<DeviceArray<E>> {
        let mut weighted = y.try_clone()?;
        self.apply(&mut weighted)?;
        Ok(weighted)
    }
}
