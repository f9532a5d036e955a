//! The stabilised biconjugate gradient method (van der Vorst, 1992).

use num_complex::Complex64;
use num_traits::Float;

use super::Report;
use super::monitor::Monitor;
use super::settings::settings;
use super::system::{Borrowed, System, precondition};
use crate::linalg::Operator;
use crate::scalar::{narrowed, real, widened};
use crate::{DeviceArray, Element, Result};

/// BiCGStab for `M x = b`, where `M` is square and need not be Hermitian.
///
/// Its residual is `‖b - M x‖ / ‖b‖`. An iteration applies `M` twice, and never its adjoint.
///
/// ```
/// use larmor::linalg::{Csr, SparseMatrix};
/// use larmor::solve::BiCgStab;
/// use larmor::{Device, DeviceArray, ndarray::array};
///
/// let device = Device::cpu();
/// let upper = SparseMatrix::from_entries([2, 2], &[(0, 0, 2.0), (0, 1, 1.0), (1, 1, 3.0)])?;
/// let m = Csr::<f32>::new(&device, &upper)?;
/// let b = DeviceArray::from_host(&device, &array![4.0, 6.0])?;
/// let mut x = b.zeros_like()?;
/// BiCgStab::new(&m).solve(&b, &mut x)?;
/// assert_eq!(x.to_host()?.round(), array![1.0, 2.0].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
#[must_use]
pub struct BiCgStab<'a, E: Element> {
    operator: Borrowed<'a, E>,
    preconditioner: Option<Borrowed<'a, E>>,
    monitor: Monitor<'a, E>,
}

settings! {
    BiCgStab:
    /// An approximation of the inverse of `M`. It acts from the right, so the residual keeps its meaning.
    preconditioner,
}

impl<'a, E: Element> BiCgStab<'a, E> {
    /// For the operator `M`.
    pub fn new(operator: &'a impl Operator<Element = E>) -> Self {
        Self {
            operator,
            preconditioner: None,
            monitor: Monitor::new("BiCGStab"),
        }
    }

    /// Improves `x` in place.
    ///
    /// # Errors
    /// [Those of every solver](super#errors). A breakdown that a restart does not cure counts as
    /// divergence.
    pub fn solve(&mut self, b: &DeviceArray<E>, x: &mut DeviceArray<E>) -> Result<Report> {
        let system = System {
            operator: self.operator,
            preconditioner: self.preconditioner,
        };
        let monitor = &mut self.monitor;
        system.check(b, x)?;
        monitor.begin()?;
        let [mut residual, mut shadow, mut direction] =
            [x.zeros_like()?, x.zeros_like()?, x.zeros_like()?];
        let [mut step, mut along, mut across] = [x.zeros_like()?, x.zeros_like()?, x.zeros_like()?];
        let [gain, size] = system.start(real::<E>(0.0), b, x, &mut residual)?;
        monitor.start_at(gain / size)?;

        let dot = |a: &DeviceArray<E>, b: &DeviceArray<E>| a.dot(b).map(widened);
        let norm = |a: &DeviceArray<E>| a.norm().map(Into::<f64>::into);
        let (mut overlap, mut shadow_norm, mut left) = (Complex64::ZERO, 1.0, 1.0);
        while monitor.remaining() > 0 {
            // Restart from the residual if it has become orthogonal to the shadow residual.
            if overlap.norm() <= E::Real::epsilon().into() * shadow_norm * left {
                shadow.assign(&residual)?;
                direction.assign(&residual)?;
                (overlap, shadow_norm) = ((left * left).into(), left);
            }
            precondition(system.preconditioner, &direction, &mut step)?;
            system.operator.forward_into(&step, &mut along)?;
            let alpha = overlap / dot(&shadow, &along)?;
            if !alpha.is_finite() {
                return Err(monitor.diverged("the method broke down; try LSMR"));
            }
            x.axpy(narrowed::<E>(gain * alpha), &step)?;
            residual.axpy(narrowed::<E>(-alpha), &along)?;

            precondition(system.preconditioner, &residual, &mut step)?;
            system.operator.forward_into(&step, &mut across)?;
            let omega = match norm(&across)? {
                0.0 => Complex64::ZERO,
                length => dot(&across, &residual)? / length / length,
            };
            x.axpy(narrowed::<E>(gain * omega), &step)?;
            residual.axpy(narrowed::<E>(-omega), &across)?;
            left = norm(&residual)?;
            monitor.record(left * gain / size, x)?;

            let next = dot(&shadow, &residual)?;
            let beta = next / overlap * (alpha / omega);
            overlap = if beta.is_finite() {
                next
            } else {
                Complex64::ZERO
            };
            direction.axpy(narrowed::<E>(-omega), &along)?;
            direction.axpby(E::one(), &residual, narrowed(beta))?;
        }
        Ok(monitor.report(None))
    }
}
