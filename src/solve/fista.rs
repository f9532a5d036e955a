//! The fast proximal gradient method (Beck and Teboulle, 2009), with the restart of O'Donoghue and
//! Candès (2015).

use std::mem::swap;

use num_traits::Float;

use super::fit::Fit;
use super::monitor::{Monitor, reference};
use super::settings::settings;
use super::{Prox, Report};
use crate::error::check_positive;
use crate::linalg::{Operator, power_iteration_in, random};
use crate::scalar::{real, widened};
use crate::{DeviceArray, Element, Result};

/// A rough first step will do, as every move checks it.
const POWER_ITERATIONS: usize = 5;

/// In units of the inverse curvature: the step that is shortened, what to, and the step beyond which
/// a move climbs.
const LONGEST_STEP: f64 = 1.1;
const SHORTENED_STEP: f64 = 0.9;
const DIVERGENT_STEP: f64 = 2.0;

/// Along a move of fewer roundings of `x` than this, the curvature cannot be measured.
const MEASURABLE_MOVE: f64 = 1e3;

/// An inexact proximal map lags behind, and resonates with the momentum in what `A` does not see. A
/// residual this far above its least since the last restart shows that. Smaller rises are usual, and
/// restarting at them would throw the acceleration away.
const RESONANT_RISE: f64 = 1.2;

/// FISTA for `‖√W (Ax - y)‖² + g(x)`.
///
/// An iteration applies the operator's [normal](Operator::normal) and the proximal map once. That
/// also measures the curvature along each move, and a step that proves too long is shortened and
/// tried again. The residual is the move divided by the step, relative to the gradient at zero,
/// `2 ‖AᴴWy‖`. Where samples crowd, density weights make it converge many times faster.
///
/// ```
/// use larmor::linalg::Multiply;
/// use larmor::solve::{Fista, L1};
/// use larmor::{Device, DeviceArray, ndarray::array};
///
/// let device = Device::cpu();
/// let a = Multiply::<f32>::new(DeviceArray::from_host(&device, &array![1.0, 2.0])?, &[2])?;
/// let y = DeviceArray::from_host(&device, &array![3.0, 8.0])?;
/// let mut x = y.zeros_like()?;
/// Fista::new(&a, L1::new(8.0)).solve(&y, &mut x)?;
/// assert_eq!(x.to_host()?.round(), array![0.0, 3.0].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
#[must_use]
pub struct Fista<'a, E: Element> {
    fit: Fit<'a, E>,
    regulariser: Box<dyn Prox<E> + 'a>,
    step: Option<f64>,
    /// An estimate of `‖AᴴWA‖`, unless it has to be found.
    curvature: Option<f64>,
    monitor: Monitor<'a, E>,
}

settings!(Fista: weights);

/// A point and its product with `AᴴWA`, which is linear and so follows any extrapolation.
struct Point<E> {
    x: DeviceArray<E>,
    product: DeviceArray<E>,
}

impl<E: Element> Point<E> {
    /// The product is left to the caller.
    fn at(x: &DeviceArray<E>) -> Result<Self> {
        Ok(Self {
            x: x.try_clone()?,
            product: x.zeros_like()?,
        })
    }
}

impl<'a, E: Element> Fista<'a, E> {
    /// Besides `x` and `AᴴWy`.
    pub(crate) const VECTORS: usize = 6;

    /// For the operator `A` and the penalty `g`.
    pub fn new(operator: &'a impl Operator<Element = E>, regulariser: impl Prox<E> + 'a) -> Self {
        Self::of(Fit::new(operator), regulariser)
    }

    pub(crate) fn of(fit: Fit<'a, E>, regulariser: impl Prox<E> + 'a) -> Self {
        Self {
            fit,
            regulariser: Box::new(regulariser),
            step: None,
            curvature: None,
            monitor: Monitor::new("FISTA"),
        }
    }

    /// Fixes the step. Up to `1 / (2 ‖AᴴWA‖)` is safe; by default it is found.
    pub fn step(mut self, step: f64) -> Self {
        self.step = Some(step);
        self
    }

    /// Takes the first step from this estimate of `‖AᴴWA‖`. Unlike a fixed step, it is shortened if need be.
    pub(crate) fn curvature(mut self, curvature: f64) -> Self {
        self.curvature = Some(curvature);
        self
    }

    /// Improves `x` in place.
    ///
    /// # Errors
    /// [Those of every solver](super#errors). A fixed step that proves too long counts as divergence.
    pub fn solve(&mut self, y: &DeviceArray<E>, x: &mut DeviceArray<E>) -> Result<Report> {
        self.solve_projected(&self.fit.projected(None, y, x)?, x)
    }

    /// The same from `b = AᴴWy`, for checked arguments.
    pub(crate) fn solve_projected(
        &mut self,
        b: &DeviceArray<E>,
        x: &mut DeviceArray<E>,
    ) -> Result<Report> {
        if let Some(step) = self.step {
            check_positive("step", step)?;
        }
        self.monitor.begin()?;
        self.regulariser.prepare(x)?;
        let size = reference(2.0 * b.norm()?.into());
        // The vectors come first, and the normal operator suits the memory that they leave.
        let mut direction = match self.step.or(self.curvature) {
            Some(_) => x.zeros_like()?,
            None => random(x.device(), x.shape(), 0)?,
        };
        let (mut product, mut ahead, mut next) = (x.zeros_like()?, Point::at(x)?, Point::at(x)?);
        let normal = self.fit.normal()?;
        let mut step = match (self.step, self.curvature) {
            (Some(step), _) => step,
            (None, Some(curvature)) => 0.5 / reference(curvature),
            (None, None) => {
                let vectors = [&mut direction, &mut product];
                0.5 / reference(power_iteration_in(vectors, normal, POWER_ITERATIONS)?)
            }
        };
        normal.forward_into(x, &mut product)?;
        ahead.product.assign(&product)?;
        let (mut momentum, mut least_residual) = (1.0f64, f64::INFINITY);
        let dot = |a: &DeviceArray<E>, b: &DeviceArray<E>| a.dot(b).map(|dot| widened(dot).re);
        let [one, minus_one] = [1.0, -1.0].map(real::<E>);

        while self.monitor.remaining() > 0 {
            next.x.assign(&ahead.product)?;
            next.x.axpy(minus_one, b)?;
            next.x.axpby(one, &ahead.x, real::<E>(-2.0 * step))?;
            self.regulariser.prox(&mut next.x, step)?;
            normal.forward_into(&next.x, &mut next.product)?;

            direction.assign(&next.x)?;
            direction.axpy(minus_one, &ahead.x)?;
            let distance = direction.normalise()?;
            if distance > MEASURABLE_MOVE * E::Real::epsilon().into() * next.x.norm()?.into() {
                let rise = dot(&direction, &next.product)? - dot(&direction, &ahead.product)?;
                let curvature = 2.0 * rise / distance;
                if self.step.is_none() && curvature.is_finite() && step * curvature > LONGEST_STEP {
                    step = SHORTENED_STEP / curvature;
                    continue;
                }
                if step * curvature > DIVERGENT_STEP {
                    let most = 1.0 / curvature;
                    let reason =
                        format_args!("the step is {step:.1e}, but must be below {most:.1e}");
                    return Err(self.monitor.diverged(reason));
                }
            }

            ahead.x.assign(&next.x)?;
            ahead.x.axpy(minus_one, x)?;
            let residual = distance / step / size;
            least_residual = least_residual.min(residual);
            if residual > RESONANT_RISE * least_residual || dot(&direction, &ahead.x)? < 0.0 {
                (momentum, least_residual) = (1.0, residual);
            }
            let following = 0.5 + (0.25 + momentum * momentum).sqrt();
            let carried = (momentum - 1.0) / following;
            momentum = following;
            ahead.x.axpby(one, &next.x, real::<E>(carried))?;
            product.axpby(real::<E>(1.0 + carried), &next.product, real::<E>(-carried))?;
            swap(&mut ahead.product, &mut product);
            swap(&mut product, &mut next.product);
            x.assign(&next.x)?;
            self.monitor.record(residual, x)?;
        }
        Ok(self.monitor.report(Some(step)))
    }
}
