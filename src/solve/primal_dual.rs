//! The primal-dual hybrid gradient method (Chambolle and Pock, 2011).

use super::fit::{Fit, checked_roots};
use super::monitor::{Monitor, reference};
use super::settings::settings;
use super::system::Borrowed;
use super::term::{Term, plus_multiple, replace};
use super::{Prox, Report};
use crate::error::check_positive;
use crate::linalg::{BoxedOperator, Operator, power_iteration};
use crate::scalar::real;
use crate::{DeviceArray, Element, Result};

const POWER_ITERATIONS: usize = 20;

/// Power iteration approaches from below.
const STEP_MARGIN: f64 = 0.9;

/// The primal-dual method for `‖√W (Ax - y)‖² + g(x) + Σ h(K x)`.
///
/// An iteration applies each operator and its adjoint once, and solves no system. Its residual is the
/// change of all variables, in the units of `√W y` and relative to it. With a
/// [k-space preconditioner](crate::mri::kspace_preconditioner) it converges about as fast as density
/// weights would make it, without changing the objective.
///
/// ```
/// use larmor::linalg::{Differences, Identity};
/// use larmor::solve::{L1, PrimalDual};
/// use larmor::{Device, DeviceArray, ndarray::array};
///
/// let device = Device::cpu();
/// let identity = Identity::<f32>::new(&device, &[4]);
/// let differences = Differences::new(&device, &[4], &[0])?;
/// let y = DeviceArray::from_host(&device, &array![0.0, 0.0, 8.0, 8.0])?;
/// let mut x = y.zeros_like()?;
/// PrimalDual::new(&identity).term(differences, L1::new(2.0)).solve(&y, &mut x)?;
/// assert_eq!(x.to_host()?.round(), array![1.0, 1.0, 7.0, 7.0].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
#[must_use]
pub struct PrimalDual<'a, E: Element> {
    fit: Fit<'a, E>,
    regulariser: Option<Box<dyn Prox<E> + 'a>>,
    terms: Vec<Term<'a, E>>,
    preconditioner: Option<&'a DeviceArray<E::Real>>,
    dual_step: f64,
    monitor: Monitor<'a, E>,
}

settings!(PrimalDual: weights, term);

impl<'a, E: Element> PrimalDual<'a, E> {
    /// For the operator `A`.
    pub fn new(operator: &'a impl Operator<Element = E>) -> Self {
        Self {
            fit: Fit::new(operator),
            regulariser: None,
            terms: Vec::new(),
            preconditioner: None,
            dual_step: 0.5,
            monitor: Monitor::new("the primal-dual method"),
        }
    }

    /// Adds `penalty(x)` to the objective. The first is `g`, and later ones are terms.
    pub fn regulariser(mut self, penalty: impl Prox<E> + 'a) -> Self {
        if self.regulariser.is_some() {
            let identity = self.fit.identity();
            return self.term(identity, penalty);
        }
        self.regulariser = Some(Box::new(penalty));
        self
    }

    /// Relative step sizes for the samples: positive, of any scale, and
    /// [broadcast](DeviceArray#operations) over `y`. A sample with a step of zero is ignored.
    pub fn preconditioner(mut self, steps: &'a DeviceArray<E::Real>) -> Self {
        self.preconditioner = Some(steps);
        self
    }

    /// The typical dual step of the data term, from which the other steps follow. It changes the
    /// speed, not the solution; worse conditioned problems like less. The default is 0.5.
    pub fn dual_step(mut self, dual_step: f64) -> Self {
        self.dual_step = dual_step;
        self
    }

    /// Improves `x` in place. The dual variables start from zero.
    ///
    /// # Errors
    /// [Those of every solver](super#errors).
    pub fn solve(&mut self, y: &DeviceArray<E>, x: &mut DeviceArray<E>) -> Result<Report> {
        let roots = self.fit.check(None, y, x)?;
        check_positive("dual_step", self.dual_step)?;
        self.monitor.begin()?;
        let size = self.fit.size(&roots, y)?;
        let mut data = DataDual::new(self, self.fit.operator, roots.into_inner(), y)?;
        if let Some(penalty) = &mut self.regulariser {
            penalty.prepare(x)?;
        }
        let mut duals = Vec::new();
        for term in &mut self.terms {
            let zeros = term.prepare(x)?;
            duals.push([zeros.zeros_like()?, zeros.zeros_like()?, zeros]);
        }
        let (step, dual_steps) = self.steps(&data)?;
        let [mut ahead, mut next, mut pull] = [x.try_clone()?, x.zeros_like()?, x.zeros_like()?];

        while self.monitor.remaining() > 0 {
            let mut change = data.update(&ahead, &mut pull)?;
            next.assign(x)?;
            next.axpy(real::<E>(-step), &pull)?;
            for ((term, [dual, raised, shrunk]), &sigma) in
                self.terms.iter_mut().zip(&mut duals).zip(&dual_steps)
            {
                // The dual is kept divided by its step. Moreau's identity gives its proximal map.
                term.operator.forward_into(&ahead, raised)?;
                raised.add(dual)?;
                shrunk.assign(raised)?;
                term.penalty.prox(shrunk, 1.0 / sigma)?;
                raised.subtract(shrunk)?;
                change += sigma * replace(dual, raised)?;
                term.operator.adjoint_into(dual, &mut pull)?;
                next.axpy(real::<E>(-step * sigma), &pull)?;
            }
            if let Some(penalty) = &mut self.regulariser {
                penalty.prox(&mut next, step)?;
            }
            ahead.assign(x)?;
            ahead.axpby(real::<E>(2.0), &next, real::<E>(-1.0))?;
            change += replace(x, &next)? / step;
            self.monitor.record(change.sqrt() / size, x)?;
        }
        Ok(self.monitor.report(Some(step)))
    }

    /// The primal step, and dual steps that give each term as much weight as the data.
    fn steps(&self, data: &DataDual<'_, E>) -> Result<(f64, Vec<f64>)> {
        let mut squared_gains = data.gains.try_clone()?;
        squared_gains.multiply(&data.gains)?;
        let mut all: BoxedOperator<'_, E> = data.operator.round_trip(Some(&squared_gains))?;
        let mut largest = reference(power_iteration(&all, POWER_ITERATIONS)?);
        let mut dual_steps = Vec::new();
        for term in &self.terms {
            let own = term.operator.normal(None)?;
            let sigma = largest / reference(power_iteration(&own, POWER_ITERATIONS)?);
            all = plus_multiple(all, sigma, own)?;
            dual_steps.push(sigma);
        }
        if !dual_steps.is_empty() {
            largest = reference(power_iteration(&all, POWER_ITERATIONS)?);
        }
        Ok((STEP_MARGIN / largest, dual_steps))
    }
}

/// The dual of the data term, divided by the square root of its steps `σ`.
struct DataDual<'a, E: Element> {
    operator: Borrowed<'a, E>,
    y: &'a DeviceArray<E>,
    /// `√(σ W)`.
    gains: DeviceArray<E::Real>,
    /// `1 + σ / 2`.
    dampings: DeviceArray<E::Real>,
    dual: DeviceArray<E>,
    spare: DeviceArray<E>,
}

impl<'a, E: Element> DataDual<'a, E> {
    fn new(
        solver: &PrimalDual<'_, E>,
        operator: Borrowed<'a, E>,
        roots: Option<DeviceArray<E::Real>>,
        y: &'a DeviceArray<E>,
    ) -> Result<Self> {
        let mut gains = match solver.preconditioner {
            Some(steps) => {
                steps.check_broadcasts_to("preconditioner", y.device(), y.shape())?;
                checked_roots("preconditioner", steps)?
            }
            None => DeviceArray::from_host(y.device(), &ndarray::arr0(real::<E>(1.0)))?,
        };
        let ranks = operator.ranks();
        let (norm, count) = (ranks.norm(gains.norm()?)?, ranks.total(gains.len() as f64)?);
        gains.scale(real::<E>(
            (solver.dual_step * count).sqrt() / reference(norm),
        ))?;
        let mut dampings = gains.try_clone()?;
        dampings.multiply(&gains)?;
        dampings.scale(real::<E>(0.5))?;
        dampings.add_scalar(real::<E>(1.0))?;
        if let Some(mut roots) = roots {
            if roots.shape().len() > gains.shape().len() {
                std::mem::swap(&mut roots, &mut gains);
            }
            gains.multiply(&roots)?;
        }
        let (dual, spare) = (y.zeros_like()?, y.zeros_like()?);
        Ok(Self {
            operator,
            y,
            gains,
            dampings,
            dual,
            spare,
        })
    }

    /// Steps towards the misfit of `x`, sets `pull` to the dual's gradient, and returns its squared change.
    fn update(&mut self, x: &DeviceArray<E>, pull: &mut DeviceArray<E>) -> Result<f64> {
        self.operator.forward_into(x, &mut self.spare)?;
        self.spare.subtract(self.y)?;
        self.spare.multiply(&self.gains)?;
        self.spare.add(&self.dual)?;
        self.spare.divide_or_zero(&self.dampings)?;
        let change = replace(&mut self.dual, &self.spare)?;
        self.spare.multiply(&self.gains)?;
        self.operator.adjoint_into(&self.spare, pull)?;
        self.operator.ranks().total(change)
    }
}
