//! What a solver tells its caller, during the iterations and after them.

use std::fmt;

use crate::DeviceArray;

/// Why a solver returned.
///
/// ```
/// use larmor::{Device, DeviceArray, linalg::Multiply, ndarray::array};
/// use larmor::solve::{Cg, Stop};
///
/// let b = DeviceArray::from_host(&Device::cpu(), &array![1f32, 3.0])?;
/// let m = Multiply::<f32>::new(DeviceArray::from_host(b.device(), &array![1.0, 3.0])?, &[2])?;
/// let report = Cg::new(&m).iterations(1).solve(&b, &mut b.zeros_like()?)?;
/// assert_eq!(report.stop(), Stop::IterationLimit);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stop {
    /// The residual reached the tolerance.
    Converged,
    /// The iterations were used up.
    IterationLimit,
    /// The callback asked to stop.
    Cancelled,
    /// What is left of the residual is rounding, or lies where the operator is no larger than its own
    /// error, so going on would only magnify that.
    AccuracyLimit,
}

/// How a solver ended.
///
/// ```
/// use larmor::linalg::Multiply;
/// use larmor::solve::{Cg, Stop};
/// use larmor::{Device, DeviceArray, ndarray::array};
///
/// let b = DeviceArray::from_host(&Device::cpu(), &array![1.0, 2.0])?;
/// let m = Multiply::<f32>::new(b.try_clone()?, &[2])?;
/// let report = Cg::new(&m).tolerance(1e-4).solve(&b, &mut b.zeros_like()?)?;
/// assert_eq!((report.stop(), report.iterations()), (Stop::Converged, 2));
/// assert!(report.residuals()[1] <= 1e-4);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub(super) residuals: Vec<f64>,
    pub(super) stop: Stop,
    pub(super) step: Option<f64>,
}

impl Report {
    /// How many iterations ran.
    pub fn iterations(&self) -> usize {
        self.residuals.len()
    }

    /// The relative residual after each iteration, as the solver defines it.
    pub fn residuals(&self) -> &[f64] {
        &self.residuals
    }

    /// Why the solver returned.
    pub fn stop(&self) -> Stop {
        self.stop
    }

    /// The last step size, for a method that chooses one.
    pub fn step(&self) -> Option<f64> {
        self.step
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.stop {
            Stop::Converged => "converged",
            Stop::IterationLimit => "stopped",
            Stop::Cancelled => "cancelled",
            Stop::AccuracyLimit => "reached the operator's accuracy",
        };
        write!(formatter, "{verb} after iteration {}", self.iterations())?;
        if let Some(last) = self.residuals.last() {
            write!(formatter, ", at a residual of {last:.1e}")?;
        }
        Ok(())
    }
}

/// What a callback sees after an iteration.
///
/// ```
/// use std::ops::ControlFlow;
///
/// use larmor::linalg::Multiply;
/// use larmor::solve::{Cg, Stop};
/// use larmor::{Device, DeviceArray, ndarray::array};
///
/// let b = DeviceArray::from_host(&Device::cpu(), &array![1.0, 2.0, 3.0])?;
/// let m = Multiply::<f32>::new(b.try_clone()?, &[3])?;
/// let mut cg = Cg::new(&m).callback(|progress| match progress.iteration {
///     1 => ControlFlow::Continue(()),
///     _ => ControlFlow::Break(()),
/// });
/// let report = cg.solve(&b, &mut b.zeros_like()?)?;
/// assert_eq!((report.stop(), report.iterations()), (Stop::Cancelled, 2));
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Progress<'a, E> {
    /// How many iterations have run.
    pub iteration: usize,
    /// The relative residual.
    pub residual: f64,
    /// The current `x`.
    pub solution: &'a DeviceArray<E>,
}
