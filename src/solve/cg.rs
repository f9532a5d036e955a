//! Conjugate gradients.

use super::monitor::Monitor;
use super::settings::settings;
use super::system::{Borrowed, System, precondition};
use super::{Report, Stop};
use crate::array::Descent;
use crate::error::check_not_negative;
use crate::linalg::Operator;
use crate::scalar::real;
use crate::{DeviceArray, Element, Result};

/// Conjugate gradients for `(M + λI) x = b`, where that operator is Hermitian and positive definite.
///
/// Its residual is `‖b - (M + λI) x‖ / ‖b‖`. An iteration applies `M` once. Without a callback, a GPU
/// runs several before the host looks, with the same result. A second solve reuses the first one's memory.
///
/// ```
/// use larmor::{linalg::Multiply, solve::Cg};
/// use larmor::{Device, DeviceArray, ndarray::array};
///
/// let device = Device::cpu();
/// let m = Multiply::<f32>::new(DeviceArray::from_host(&device, &array![1.0, 3.0])?, &[2])?;
/// let b = DeviceArray::from_host(&device, &array![6.0, 8.0])?;
/// let mut x = b.zeros_like()?;
/// Cg::new(&m).lambda(1.0).solve(&b, &mut x)?;
/// assert_eq!(x.to_host()?.round(), array![3.0, 2.0].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
#[must_use]
pub struct Cg<'a, E: Element> {
    operator: Borrowed<'a, E>,
    preconditioner: Option<Borrowed<'a, E>>,
    lambda: f64,
    monitor: Monitor<'a, E>,
    descent: Option<Descent<E>>,
}

settings! {
    Cg:
    lambda,
    /// A Hermitian, positive definite approximation of the inverse of `M + λI`.
    preconditioner,
}

impl<'a, E: Element> Cg<'a, E> {
    /// For the operator `M`.
    pub fn new(operator: &'a impl Operator<Element = E>) -> Self {
        Self {
            operator,
            preconditioner: None,
            lambda: 0.0,
            monitor: Monitor::new("conjugate gradients"),
            descent: None,
        }
    }

    /// Improves `x` in place.
    ///
    /// # Errors
    /// [Those of every solver](super#errors). An operator or preconditioner that proves not to be
    /// positive definite counts as divergence.
    pub fn solve(&mut self, b: &DeviceArray<E>, x: &mut DeviceArray<E>) -> Result<Report> {
        let system = System {
            operator: self.operator,
            preconditioner: self.preconditioner,
        };
        system.check(b, x)?;
        let descent = Descent::kept_in(&mut self.descent, x)?;
        descend(system, [self.lambda, 0.0], descent, &mut self.monitor, b, x)?;
        Ok(self.monitor.report(None))
    }
}

/// The method itself, for a system that has been checked. It ends where the curvature is within
/// `flat` of zero. The residual in `descent` is scaled: times the returned factor, it is the true one.
pub(super) fn descend<E: Element>(
    system: System<'_, E>,
    [lambda, flat]: [f64; 2],
    descent: &mut Descent<E>,
    monitor: &mut Monitor<'_, E>,
    b: &DeviceArray<E>,
    x: &mut DeviceArray<E>,
) -> Result<f64> {
    check_not_negative("lambda", lambda)?;
    monitor.begin()?;
    let [gain, size] = system.start(real::<E>(lambda), b, x, &mut descent.residual)?;
    monitor.start_at(gain / size)?;
    if monitor.remaining() == 0 {
        return Ok(gain);
    }
    precondition(
        system.preconditioner,
        &descent.residual,
        &mut descent.direction,
    )?;
    let alignment = match system.preconditioner {
        Some(_) => descent.residual.dot(&descent.direction)?.into_complex().re,
        None => real::<E>(1.0),
    };
    descent.begin(real::<E>(1.0), alignment)?;

    // Slightly low, so that the device never stands still where the host would go on.
    let enough = (monitor.enough() * size / gain).powi(2) * (1.0 - 1e-6);
    let scalars = [lambda, gain, enough, flat].map(real::<E>);
    // A callback must see every iterate.
    let burst = if monitor.callback.is_some() {
        1
    } else {
        descent.burst()
    };
    let [mut alignment, mut length]: [f64; 2] = [alignment.into(); 2];
    while let count @ 1.. = burst.min(monitor.remaining()) {
        for _ in 0..count {
            system
                .operator
                .forward_into(&descent.direction, &mut descent.product)?;
            descent.advance(x, scalars)?;
            if let Some(preconditioner) = system.preconditioner {
                preconditioner.forward_into(&descent.residual, &mut descent.product)?;
            }
            descent.turn(system.preconditioner.is_some())?;
        }
        for record in descent.fetch(count)? {
            let [squared_residual, next_alignment, curvature, next_length]: [f64; 4] =
                record.map(Into::into);
            if monitor.remaining() == 0 {
                break;
            }
            if next_length < 0.0 && alignment > 0.0 && curvature.abs() < 2.0 * flat * length {
                monitor.end(Stop::AccuracyLimit);
                break;
            }
            if let Some(fault) = fault(alignment, curvature) {
                return Err(monitor.diverged(fault));
            }
            monitor.record(squared_residual.sqrt() * gain / size, x)?;
            (alignment, length) = (next_alignment, next_length);
        }
    }
    Ok(gain)
}

fn fault(alignment: f64, curvature: f64) -> Option<&'static str> {
    if !(alignment.is_finite() && curvature.is_finite()) {
        Some("the operator's or the preconditioner's result is not finite")
    } else if alignment <= 0.0 {
        Some("the preconditioner is not positive definite")
    } else if curvature <= 0.0 {
        Some(
            "the operator is not positive definite; if it is singular, add a lambda or stop sooner",
        )
    } else {
        None
    }
}
