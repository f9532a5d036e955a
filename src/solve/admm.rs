//! The alternating direction method of multipliers, or split Bregman.

use num_traits::Float;

use super::cg::descend;
use super::fit::Fit;
use super::monitor::{Monitor, reference};
use super::settings::settings;
use super::split::{Deviations, Split};
use super::system::{Borrowed, System};
use super::term::{Term, plus_multiple, replace};
use super::{Prox, Report};
use crate::array::Descent;
use crate::error::{check_count, check_positive};
use crate::linalg::{BoxedOperator, Operator, mean_eigenvalue};
use crate::scalar::real;
use crate::{DeviceArray, Element, Result};

/// With absolute deviations, an iteration shrinks the misfit by this share of a typical sample.
const DEVIATION_THRESHOLD: f64 = 0.1;

/// ADMM, which is split Bregman, for `‖√W (Ax - y)‖² + Σ g(K x)`. With
/// [`absolute_deviations`](Self::absolute_deviations) the data term is `‖√W (Ax - y)‖₁`.
///
/// An iteration runs a few steps of conjugate gradients on `AᴴWA + Σ ρ KᴴK`, and one proximal map for
/// each term. Its residual is the change of all variables, in the units of `√W y` and relative to it.
///
/// ```
/// use larmor::linalg::{Differences, Identity};
/// use larmor::solve::{Admm, L1};
/// use larmor::{Device, DeviceArray, ndarray::array};
///
/// let device = Device::cpu();
/// let y = DeviceArray::from_host(&device, &array![1f32, 1.0, 90.0, 1.0, 1.0])?;
/// let mut x = y.zeros_like()?;
/// Admm::new(&Identity::new(&device, &[5]))
///     .term(Differences::new(&device, &[5], &[0])?, L1::new(1.0))
///     .absolute_deviations(true)
///     .solve(&y, &mut x)?;
/// assert_eq!(x.to_host()?.round()[2], 1.0);
/// # Ok::<(), larmor::Error>(())
/// ```
#[must_use]
pub struct Admm<'a, E: Element> {
    fit: Fit<'a, E>,
    terms: Vec<Term<'a, E>>,
    absolute_deviations: bool,
    coupling: f64,
    inner_iterations: usize,
    preconditioner: Option<Borrowed<'a, E>>,
    monitor: Monitor<'a, E>,
}

settings! {
    Admm:
    weights,
    term,
    /// A Hermitian, positive definite approximation of the inverse of `AᴴWA + Σ ρ KᴴK`.
    preconditioner,
}

impl<'a, E: Element> Admm<'a, E> {
    /// For the operator `A`.
    pub fn new(operator: &'a impl Operator<Element = E>) -> Self {
        Self {
            fit: Fit::new(operator),
            terms: Vec::new(),
            absolute_deviations: false,
            coupling: 0.5,
            inner_iterations: 5,
            preconditioner: None,
            monitor: Monitor::new("ADMM"),
        }
    }

    /// Adds `penalty(x)` to the objective.
    pub fn regulariser(self, penalty: impl Prox<E> + 'a) -> Self {
        let identity = self.fit.identity();
        self.term(identity, penalty)
    }

    /// Whether the data term sums magnitudes and not their squares, which is robust to spikes. Each
    /// iteration then also applies `A` and `Aᴴ`.
    pub fn absolute_deviations(mut self, absolute_deviations: bool) -> Self {
        self.absolute_deviations = absolute_deviations;
        self
    }

    /// Sets each `ρ` so that the mean eigenvalue of `ρ KᴴK` is this many times that of `AᴴWA`. It
    /// changes the speed, not the solution; stronger penalties like more. The default is 0.5.
    pub fn coupling(mut self, coupling: f64) -> Self {
        self.coupling = coupling;
        self
    }

    /// The most steps of conjugate gradients in one iteration. The default is 5.
    pub fn inner_iterations(mut self, iterations: usize) -> Self {
        self.inner_iterations = iterations;
        self
    }

    /// Improves `x` in place. The multipliers start from zero.
    ///
    /// # Errors
    /// As for [`Cg::solve`](super::Cg::solve).
    pub fn solve(&mut self, y: &DeviceArray<E>, x: &mut DeviceArray<E>) -> Result<Report> {
        let roots = self.fit.check(self.preconditioner, y, x)?;
        check_positive("coupling", self.coupling)?;
        check_count("inner_iterations", self.inner_iterations)?;
        self.monitor.begin()?;
        let outputs = self
            .terms
            .iter_mut()
            .map(|term| term.prepare(x))
            .collect::<Result<Vec<_>>>()?;
        let size = self.fit.size(&roots, y)?;
        let back_projection = self.fit.back_project(y)?;
        let (mut deviations, mut step) = (None, 0.5);
        if self.absolute_deviations {
            // The objective times `2 · step` has the same minimiser, and the units of a square.
            let count = self.fit.operator.ranks().total(y.len() as f64)?;
            step = DEVIATION_THRESHOLD * size / count.max(1.0).sqrt();
            deviations = Some(Deviations::new(self.fit.operator, roots, y, x)?);
        }

        let normal = self.fit.normal()?;
        let stiffness = reference(mean_eigenvalue(normal)?.max(0.0));
        let (mut system, mut splits): (BoxedOperator<'_, E>, _) = (Box::new(normal), Vec::new());
        for (Term { operator, penalty }, output) in self.terms.iter_mut().zip(outputs) {
            let (operator, penalty): (Borrowed<'_, E>, _) = (&**operator, &mut **penalty);
            let own = operator.normal(None)?;
            let rho = self.coupling * stiffness / reference(mean_eigenvalue(&own)?);
            system = plus_multiple(system, rho, own)?;
            let mut split = Split::new(output)?;
            operator.forward_into(x, &mut split.target)?;
            splits.push((operator, penalty, rho, split));
        }
        let system = System {
            operator: &system,
            preconditioner: self.preconditioner,
        };
        let mut descent = Descent::new(x.device(), x.shape())?;
        let mut inner = Monitor::new("ADMM's inner solver");
        inner.iterations = self.inner_iterations;
        inner.tolerance = E::Real::epsilon().into();
        inner.begin()?;
        let [mut b, mut pull, mut last] = [x.zeros_like()?, x.zeros_like()?, x.try_clone()?];

        while self.monitor.remaining() > 0 {
            b.assign(&back_projection)?;
            if let Some(deviations) = &mut deviations {
                deviations.pull(&mut pull)?;
                b.add(&pull)?;
            }
            for (operator, _, rho, split) in &mut splits {
                operator.adjoint_into(split.aim()?, &mut pull)?;
                b.axpy(real::<E>(*rho), &pull)?;
            }
            descend(system, [0.0; 2], &mut descent, &mut inner, &b, x)?;

            let mut change = stiffness * replace(&mut last, x)?;
            if let Some(deviations) = &mut deviations {
                change += deviations.update(x, step)?;
            }
            for (operator, penalty, rho, split) in &mut splits {
                operator.forward_into(x, &mut split.spare)?;
                change += *rho * split.update(*penalty, step / *rho)?;
            }
            self.monitor.record(change.sqrt() / size, x)?;
        }
        Ok(self.monitor.report(None))
    }
}
