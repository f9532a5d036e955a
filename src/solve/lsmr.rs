//! LSMR (Fong and Saunders, 2011).

use super::Report;
use super::fit::{Fit, RootWeights};
use super::monitor::{Monitor, reference};
use super::settings::settings;
use super::system::{Borrowed, precondition};
use crate::error::check_not_negative;
use crate::linalg::Operator;
use crate::scalar::real;
use crate::{DeviceArray, Element, Result};

/// Minimises `‖√W (Ax - y)‖² + λ ‖x‖²` without forming the normal equations, so it copes with a worse
/// condition than [`LeastSquares`](super::LeastSquares).
///
/// Its residual is `‖Pᴴ (AᴴWy - (AᴴWA + λI) x)‖ / ‖Pᴴ AᴴWy‖` for the preconditioner `P`, and never
/// grows. An iteration applies `A` and `Aᴴ` once.
///
/// ```
/// use larmor::{linalg::Multiply, solve::Lsmr};
/// use larmor::{Device, DeviceArray, ndarray::array};
///
/// let device = Device::cpu();
/// let a = Multiply::<f32>::new(DeviceArray::from_host(&device, &array![1.0, 2.0])?, &[2])?;
/// let y = DeviceArray::from_host(&device, &array![6.0, 10.0])?;
/// let mut x = y.zeros_like()?;
/// Lsmr::new(&a).lambda(1.0).solve(&y, &mut x)?;
/// assert_eq!(x.to_host()?.round(), array![3.0, 4.0].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
#[must_use]
pub struct Lsmr<'a, E: Element> {
    fit: Fit<'a, E>,
    lambda: f64,
    preconditioner: Option<Borrowed<'a, E>>,
    monitor: Monitor<'a, E>,
}

settings! {
    Lsmr:
    weights,
    lambda,
    /// An invertible `P` such that `P Pᴴ` approximates the inverse of `AᴴWA + λI`.
    preconditioner,
}

impl<'a, E: Element> Lsmr<'a, E> {
    /// For the operator `A`.
    pub fn new(operator: &'a impl Operator<Element = E>) -> Self {
        Self {
            fit: Fit::new(operator),
            lambda: 0.0,
            preconditioner: None,
            monitor: Monitor::new("LSMR"),
        }
    }

    /// Improves `x` in place.
    ///
    /// # Errors
    /// [Those of every solver](super#errors).
    pub fn solve(&mut self, y: &DeviceArray<E>, x: &mut DeviceArray<E>) -> Result<Report> {
        let roots = self.fit.check(self.preconditioner, y, x)?;
        check_not_negative("lambda", self.lambda)?;
        self.monitor.begin()?;
        let mut basis = Bidiagonalisation::new(self, roots, y, x)?;
        let size = reference(basis.preconditioned_norm(&self.fit.back_project(y)?)?);
        let (mut direction, mut update) = (basis.step.try_clone()?, x.zeros_like()?);

        // The names are the paper's, with `rotated` for a bar.
        let (mut alpha_rotated, mut zeta_rotated) = (basis.alpha, basis.alpha * basis.beta);
        let (mut rho, mut rho_rotated, mut cosine, mut sine) = (1.0, 1.0, 1.0, 0.0);
        self.monitor.start_at(zeta_rotated / size)?;
        while self.monitor.remaining() > 0 {
            basis.advance()?;
            let before = rho * rho_rotated;
            rho = alpha_rotated.hypot(basis.beta);
            let (theta, theta_rotated) = (basis.beta / rho * basis.alpha, sine * rho);
            alpha_rotated *= basis.alpha / rho;
            rho_rotated = (cosine * rho).hypot(theta);
            (cosine, sine) = (cosine * rho / rho_rotated, theta / rho_rotated);
            let zeta = cosine * zeta_rotated;
            zeta_rotated *= -sine;

            let one = real::<E>(1.0);
            update.axpby(one, &direction, real::<E>(-theta_rotated * rho / before))?;
            x.axpy(real::<E>(zeta / (rho * rho_rotated)), &update)?;
            direction.axpby(one, &basis.step, real::<E>(-theta / rho))?;
            self.monitor.record(zeta_rotated.abs() / size, x)?;
        }
        Ok(self.monitor.report(None))
    }
}

/// The Golub-Kahan process for `√W A` above `√λ I`, times `P`. With the damping among the rows, it
/// applies to `x` itself, whatever the start and the preconditioner.
struct Bidiagonalisation<'a, E: Element> {
    operator: Borrowed<'a, E>,
    preconditioner: Option<Borrowed<'a, E>>,
    roots: RootWeights<E>,
    damping: E::Real,
    /// The left vector, in two parts, and its norm before scaling.
    upper: DeviceArray<E>,
    lower: DeviceArray<E>,
    beta: f64,
    /// The right vector, its norm before scaling, and its product with `P`.
    right: DeviceArray<E>,
    alpha: f64,
    step: DeviceArray<E>,
    spare_output: DeviceArray<E>,
    spare_input: DeviceArray<E>,
}

impl<'a, E: Element> Bidiagonalisation<'a, E> {
    fn new(
        solver: &Lsmr<'a, E>,
        roots: RootWeights<E>,
        y: &DeviceArray<E>,
        x: &DeviceArray<E>,
    ) -> Result<Self> {
        let mut basis = Self {
            operator: solver.fit.operator,
            preconditioner: solver.preconditioner,
            damping: real::<E>(solver.lambda.sqrt()),
            upper: roots.times(y)?,
            lower: x.zeros_like()?,
            beta: 0.0,
            right: x.zeros_like()?,
            alpha: -1.0,
            step: x.try_clone()?,
            spare_output: y.zeros_like()?,
            spare_input: x.zeros_like()?,
            roots,
        };
        // From these values, an ordinary step makes the left vector the residual.
        basis.step.scale(real::<E>(-1.0))?;
        basis.advance()?;
        Ok(basis)
    }

    fn advance(&mut self) -> Result<()> {
        let [one, minus_alpha] = [1.0, -self.alpha].map(real::<E>);
        self.operator
            .forward_into(&self.step, &mut self.spare_output)?;
        self.roots.apply(&mut self.spare_output)?;
        self.upper.axpby(one, &self.spare_output, minus_alpha)?;
        self.lower.axpby(self.damping, &self.step, minus_alpha)?;
        let upper = self.operator.ranks().norm(self.upper.norm()?)?;
        self.beta = upper.hypot(self.lower.norm()?.into());
        self.upper.unscale(self.beta)?;
        self.lower.unscale(self.beta)?;

        self.spare_output.assign(&self.upper)?;
        self.roots.apply(&mut self.spare_output)?;
        self.operator
            .adjoint_into(&self.spare_output, &mut self.step)?;
        self.step.axpy(self.damping, &self.lower)?;
        let pulled_back = match self.preconditioner {
            Some(preconditioner) => {
                preconditioner.adjoint_into(&self.step, &mut self.spare_input)?;
                &self.spare_input
            }
            None => &self.step,
        };
        self.right.axpby(one, pulled_back, real::<E>(-self.beta))?;
        self.alpha = self.right.normalise()?;
        precondition(self.preconditioner, &self.right, &mut self.step)
    }

    /// `‖Pᴴ b‖`.
    fn preconditioned_norm(&mut self, b: &DeviceArray<E>) -> Result<f64> {
        let Some(preconditioner) = self.preconditioner else {
            return b.norm().map(Into::into);
        };
        preconditioner.adjoint_into(b, &mut self.spare_input)?;
        self.spare_input.norm().map(Into::into)
    }
}
