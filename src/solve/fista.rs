//! The fast proximal gradient method (Beck and Teboulle, 2009), with the restart of O'Donoghue and
//! Candès (2015).

use num_traits::Float;

use super::fit::Fit;
use super::monitor::{Monitor, reference};
use super::settings::settings;
use super::{Prox, Report};
use crate::array::Momentum;
use crate::error::check_positive;
use crate::linalg::{Operator, power_iteration_in, random};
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
/// So does a step that is a little too long: it makes the steepest directions swing, and the restart comes before they
/// dominate a move. After a rise along a move with this much curvature, in units of the inverse step, power iterations
/// from that move look for them.
const SUSPECT_CURVATURE: f64 = 0.5;

/// The moves that a [running start](Fista::running_start) counts as made already.
const HEAD_START: f64 = 7.0;
const HEAD_START_AFTER_RESTART: f64 = 3.0;

/// The share of each move that is carried on into the next.
#[derive(Clone, Copy)]
enum Inertia {
    /// Beck and Teboulle's `t`. After `n` moves the share is about `1 - 3 / n`.
    Usual(f64),
    /// The number of moves `n`. The share is `1 - 1 / n`.
    Running(f64),
}

impl Inertia {
    fn restart(&mut self) {
        match self {
            Self::Usual(t) => *t = 1.0,
            Self::Running(moves) => *moves = HEAD_START_AFTER_RESTART,
        }
    }

    fn next_share(&mut self) -> f64 {
        match self {
            Self::Usual(t) => {
                let earlier = *t;
                *t = 0.5 + (0.25 + earlier * earlier).sqrt();
                (earlier - 1.0) / *t
            }
            Self::Running(moves) => {
                *moves += 1.0;
                1.0 - moves.recip()
            }
        }
    }
}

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
    inertia: Inertia,
    /// `AᴴWA x` for the next start, if it is known.
    first_product: Option<DeviceArray<E>>,
    monitor: Monitor<'a, E>,
}

settings!(Fista: weights);

impl<'a, E: Element> Fista<'a, E> {
    /// Besides `x` and `AᴴWy`.
    pub(crate) const VECTORS: usize = Momentum::<E>::VECTORS;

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
            inertia: Inertia::Usual(1.0),
            first_product: None,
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

    /// Gathers momentum sooner than FISTA's proof allows. That suits a start that has already converged in the steep
    /// directions, and a penalty whose minimiser keeps moving on. `product` is `AᴴWA` times that start, if it is known.
    pub(crate) fn running_start(mut self, product: Option<DeviceArray<E>>) -> Self {
        self.first_product = product;
        self.inertia = Inertia::Running(HEAD_START);
        self
    }

    /// For a penalty that changes until this iteration.
    pub(crate) fn earliest_stop(mut self, iteration: usize) -> Self {
        self.monitor.earliest = iteration;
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
        let has_product = self.first_product.is_some();
        let mut vectors = Momentum::like(x, self.first_product.take())?;
        if self.step.or(self.curvature).is_none() {
            vectors.next = random(x.device(), x.shape(), 0)?;
        }
        let normal = self.fit.normal()?;
        let mut step = match (self.step, self.curvature) {
            (Some(step), _) => step,
            (None, Some(curvature)) => 0.5 / reference(curvature),
            (None, None) => {
                let scratch = [&mut vectors.next, &mut vectors.next_product];
                0.5 / reference(power_iteration_in(scratch, normal, POWER_ITERATIONS)?)
            }
        };
        if !has_product {
            normal.forward_into(x, &mut vectors.product)?;
        }
        vectors.begin(x, size, step)?;
        vectors.descend(b, step)?;
        let (mut inertia, mut least_residual) = (self.inertia, f64::INFINITY);

        while self.monitor.remaining() > 0 {
            self.regulariser.prox(&mut vectors.next, step)?;
            normal.forward_into(&vectors.next, &mut vectors.next_product)?;
            let taken = vectors.measure(x)?;
            if taken.distance > MEASURABLE_MOVE * E::Real::epsilon().into() * taken.norm {
                let curvature = 2.0 * taken.curvature;
                if self.step.is_none() && curvature.is_finite() && step * curvature > LONGEST_STEP {
                    step = SHORTENED_STEP / curvature;
                    vectors.descend(b, step)?;
                    continue;
                }
                if step * curvature > DIVERGENT_STEP {
                    let most = 1.0 / curvature;
                    let reason =
                        format_args!("the step is {step:.1e}, but must be below {most:.1e}");
                    return Err(self.monitor.diverged(reason));
                }
            }

            let residual = taken.distance / step / size;
            least_residual = least_residual.min(residual);
            let has_risen = residual > RESONANT_RISE * least_residual;
            if has_risen && self.step.is_none() && 2.0 * step * taken.curvature > SUSPECT_CURVATURE
            {
                let curvature =
                    2.0 * power_iteration_in(vectors.spare_move()?, normal, POWER_ITERATIONS)?;
                if curvature.is_finite() && step * curvature > LONGEST_STEP {
                    step = 1.0 / curvature;
                }
            }
            if has_risen || taken.turns_back {
                inertia.restart();
                least_residual = residual;
            }
            vectors.advance(x, b, inertia.next_share(), step)?;
            self.monitor.record(residual, x)?;
        }
        Ok(self.monitor.report(Some(step)))
    }
}
