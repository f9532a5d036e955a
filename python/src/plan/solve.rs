//! The library's solvers on a planned operator.

use larmor::linalg::Operator;
use larmor::solve::{Admm, Fista, LeastSquares, Lsmr, PrimalDual, Progress, Report, Stop};
use larmor::{Complex, DeviceArray, Real};
use pyo3::prelude::*;

use super::penalty::{Penalty, Session};
use crate::arrays::{DlpackArray, Typed};
use crate::failure::{Failure, Result};

#[derive(FromPyObject)]
pub struct Problem {
    solver: String,
    y: DlpackArray,
    /// The start, and then the solution.
    pub x: DlpackArray,
    pub stream: Option<usize>,
    lam: f64,
    penalties: Vec<Penalty>,
    iterations: usize,
    tolerance: f64,
}

/// The residual of each iteration, and why there were no more.
pub type History = (Vec<f64>, &'static str);

impl Problem {
    pub fn solve<T: Real + Typed>(
        &self,
        operator: &dyn Operator<Element = Complex<T>>,
        weights: Option<&DeviceArray<T>>,
        session: &Session<'_>,
    ) -> Result<History> {
        let (y, device) = (&self.y, operator.device());
        y.check_shape("y", &operator.output_shape())?;
        self.x.check_shape("x0", &operator.input_shape())?;
        let mut x = self.x.read("x0", device, |x| Ok(x.try_clone()?))?;
        let report = y.read("y", device, |y| {
            self.run(&operator, weights, &y, &mut x, session)
        });
        session.raise_any_exception()?;
        let report = report?;
        self.x.write("x0", device, |out| out.assign(&x))?;
        let stop = match report.stop() {
            Stop::Converged => "converged",
            Stop::AccuracyLimit => "accuracy-limit",
            _ => "iteration-limit",
        };
        Ok((report.residuals().to_vec(), stop))
    }

    fn run<T: Real + Typed>(
        &self,
        operator: &impl Operator<Element = Complex<T>>,
        weights: Option<&DeviceArray<T>>,
        y: &DeviceArray<Complex<T>>,
        x: &mut DeviceArray<Complex<T>>,
        session: &Session<'_>,
    ) -> Result<Report> {
        // The solvers have these settings in common, but no trait.
        macro_rules! run {
            ($solver:expr) => {{
                let mut solver = $solver
                    .iterations(self.iterations)
                    .tolerance(self.tolerance);
                if let Some(weights) = weights {
                    solver = solver.weights(weights);
                }
                let poll = |_: &Progress<'_, Complex<T>>| session.interrupt.poll();
                Ok(solver.callback(poll).solve(y, x)?)
            }};
        }
        let penalties = self
            .penalties
            .iter()
            .map(|penalty| penalty.prox::<T>(y.device(), session));
        let mut penalties = penalties.collect::<Result<Vec<_>>>()?.into_iter();
        match (self.solver.as_str(), penalties.next()) {
            ("least_squares", None) => run!(LeastSquares::new(operator).lambda(self.lam)),
            ("lsmr", None) => run!(Lsmr::new(operator).lambda(self.lam)),
            ("fista", Some(penalty)) => run!(Fista::new(operator, penalty)),
            ("admm", Some(first)) => {
                run!(penalties.fold(Admm::new(operator).regulariser(first), Admm::regulariser))
            }
            ("primal_dual", Some(penalty)) => run!(PrimalDual::new(operator).regulariser(penalty)),
            (solver, _) => Err(Failure::of_type(format!("`{solver}` needs a penalty"))),
        }
    }
}
