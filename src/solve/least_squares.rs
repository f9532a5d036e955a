//! Least squares through the normal equations.

use num_traits::Float;

use super::cg::descend;
use super::fit::Fit;
use super::monitor::Monitor;
use super::settings::settings;
use super::system::{Borrowed, System};
use super::{Report, Stop};
use crate::array::Descent;
use crate::linalg::Operator;
use crate::scalar::real;
use crate::{DeviceArray, Element, Result};

const NAME: &str = "least squares";

/// A curvature of fewer times its own error than this is not to be trusted.
const FLAT: f64 = 4.0;

/// A residual of up to so many times the operator's error may be nothing else.
const DOUBTFUL: f64 = 16.0;

/// Minimises `‖√W (Ax - y)‖² + λ ‖x‖²` by [conjugate gradients](super::Cg) on
/// `(AᴴWA + λI) x = AᴴWy`, whose residual it reports.
///
/// An iteration applies the operator's [normal](Operator::normal) once. The first solve plans that,
/// and later ones reuse it. Where `A` is singular and `λ` below the operator's error, or the residual
/// is down to rounding, it stops at [that limit](Stop::AccuracyLimit), and takes back any last steps that only
/// fitted the error.
///
/// ```
/// use larmor::mri::{self, Phantom, Sense};
/// use larmor::{Device, DeviceArray, Nufft, solve::LeastSquares};
///
/// let (device, k) = (Device::cpu(), mri::golden_angle(13, 16)?);
/// let phantom = Phantom::new(&[8, 8], 2)?;
/// let nufft = Nufft::<f32>::builder(&[8, 8], &k).batch(2).build(&device)?;
/// let sense = Sense::new(nufft, &phantom.maps()?)?;
///
/// let y = DeviceArray::from_host(&device, &phantom.samples(&k)?)?;
/// let mut image = DeviceArray::zeros(&device, &[8, 8])?;
/// let report = LeastSquares::new(&sense).lambda(10.0).iterations(30).solve(&y, &mut image)?;
/// assert!(report.residuals()[report.iterations() - 1] < 1e-2);
/// # Ok::<(), larmor::Error>(())
/// ```
#[must_use]
pub struct LeastSquares<'a, E: Element> {
    fit: Fit<'a, E>,
    lambda: f64,
    preconditioner: Option<Borrowed<'a, E>>,
    monitor: Monitor<'a, E>,
    descent: Option<Descent<E>>,
    /// What the residual in `descent` has been divided by.
    residual_scale: f64,
}

settings! {
    LeastSquares:
    weights,
    lambda,
    /// A Hermitian, positive definite approximation of the inverse of `AᴴWA + λI`.
    preconditioner,
}

impl<'a, E: Element> LeastSquares<'a, E> {
    /// For the operator `A`.
    pub fn new(operator: &'a impl Operator<Element = E>) -> Self {
        Self::of(Fit::new(operator))
    }

    pub(crate) fn of(fit: Fit<'a, E>) -> Self {
        Self {
            fit,
            lambda: 0.0,
            preconditioner: None,
            monitor: Monitor::new(NAME),
            descent: None,
            residual_scale: 0.0,
        }
    }

    /// Improves `x` in place.
    ///
    /// # Errors
    /// As for [`Cg::solve`](super::Cg::solve).
    pub fn solve(&mut self, y: &DeviceArray<E>, x: &mut DeviceArray<E>) -> Result<Report> {
        self.solve_projected(&self.fit.projected(self.preconditioner, y, x)?, x)
    }

    /// With its planned normal operator, for another solver.
    pub(crate) fn into_fit(self) -> Fit<'a, E> {
        self.fit
    }

    /// The same from `b = AᴴWy`, for checked arguments.
    pub(crate) fn solve_projected(
        &mut self,
        b: &DeviceArray<E>,
        x: &mut DeviceArray<E>,
    ) -> Result<Report> {
        // The vectors come first, and the normal operator suits the memory that they leave.
        let descent = Descent::kept_in(&mut self.descent, x)?;
        let flat = FLAT * self.fit.normal_error(self.preconditioner, b, descent)?;
        let doubtful = DOUBTFUL * self.fit.mismatch();
        self.monitor.floor = FLAT * E::Real::epsilon().into();
        let system = System {
            operator: self.fit.normal()?,
            preconditioner: self.preconditioner,
        };
        let start = (self.lambda < flat).then(|| x.try_clone()).transpose()?;
        let limits = [self.lambda, flat];
        self.residual_scale = descend(system, limits, descent, &mut self.monitor, b, x)?;
        let report = self.monitor.report(None);
        let Some((start, iterations)) = start.zip(before_null_space(&report, doubtful)) else {
            return Ok(report);
        };
        // This is rare, so repeating the iterations costs less than keeping the best of them.
        let mut repeat = Monitor::new(NAME);
        (repeat.iterations, repeat.tolerance) = (iterations, 0.0);
        x.assign(&start)?;
        descend(system, limits, descent, &mut repeat, b, x)?;
        repeat.end(Stop::AccuracyLimit);
        Ok(repeat.report(None))
    }

    /// `AᴴWA x` for the `b` and the `x` of the last solve, in place of its vectors. It follows from the residual.
    pub(crate) fn take_product(
        &mut self,
        b: &DeviceArray<E>,
        x: &DeviceArray<E>,
    ) -> Result<DeviceArray<E>> {
        let mut product = self.descent.take().expect("it has solved").residual;
        product.axpby(real::<E>(1.0), b, real::<E>(-self.residual_scale))?;
        product.axpy(real::<E>(-self.lambda), x)?;
        Ok(product)
    }
}

/// The iterations up to the least residual, if that was `doubtful` and later ones rose or long stood still.
/// Those were steps into the null space, on which `AᴴWy` has only the adjoint's error.
fn before_null_space(report: &Report, doubtful: f64) -> Option<usize> {
    let residuals = report.residuals();
    let (iterations, &least) = (1..).zip(residuals).min_by(|a, b| a.1.total_cmp(b.1))?;
    let has_risen = *residuals.last()? > FLAT * least;
    let has_stalled = 2 * residuals.len() > 3 * iterations;
    let is_at_limit = matches!(report.stop(), Stop::AccuracyLimit | Stop::IterationLimit);
    (is_at_limit && least <= doubtful && (has_risen || has_stalled)).then_some(iterations)
}
