//! Every solver can be cancelled, keeps to its limit, and fails rather than return nonsense.

use std::ops::ControlFlow;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use larmor::linalg::{Multiply, Operator};
use larmor::ndarray::{Array1, array};
use larmor::num_complex::Complex32;
use larmor::solve::*;

use super::dense::{Dense, Problem, matrix, vector};
use super::*;

/// Evaluates `$body` with each solver for the square, Hermitian operator `$a`.
macro_rules! for_every_solver {
    ($a:expr, |$solver:ident| $body:block) => {
        let penalty = larmor::solve::L1::new(0.01);
        {
            let $solver = larmor::solve::Cg::new($a);
            $body
        }
        {
            let $solver = larmor::solve::BiCgStab::new($a);
            $body
        }
        {
            let $solver = larmor::solve::LeastSquares::new($a);
            $body
        }
        {
            let $solver = larmor::solve::Lsmr::new($a);
            $body
        }
        {
            let $solver = larmor::solve::Fista::new($a, penalty);
            $body
        }
        {
            let $solver = larmor::solve::PrimalDual::new($a).regulariser(penalty);
            $body
        }
        {
            let $solver = larmor::solve::Admm::new($a).regulariser(penalty);
            $body
        }
    };
}
pub(super) use for_every_solver;

#[test]
fn a_sweep_of_cancelled_runs_equals_runs_of_that_length() -> Result<()> {
    for device in devices() {
        let (a, y) = (
            Dense::<f32>::new(device, &Problem::new().normal(0.0)),
            upload(device, &vector(12, 1)),
        );
        let mut seen = Vec::new();
        let calls = std::cell::RefCell::new(Vec::new());
        for_every_solver!(&a, |solver| {
            let mut x = a.zeros();
            let callback = |progress: &Progress<'_, Complex32>| {
                calls
                    .borrow_mut()
                    .push((progress.residual, download(progress.solution)));
                if progress.iteration == 3 {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            };
            let report = solver
                .callback(callback)
                .iterations(usize::MAX)
                .solve(&y, &mut x)?;
            let (residuals, solutions): (Vec<_>, Vec<_>) = calls.take().into_iter().unzip();
            assert_eq!(
                (report.stop(), report.residuals()),
                (Stop::Cancelled, &residuals[..])
            );
            assert_eq!(download(&x), solutions[2]);
            seen.push((residuals, download(&x)));
        });
        let mut seen = seen.into_iter();
        for_every_solver!(&a, |solver| {
            let mut x = a.zeros();
            let report = solver.iterations(3).solve(&y, &mut x)?;
            assert_eq!(report.stop(), Stop::IterationLimit);
            assert_eq!(
                (report.residuals().to_vec(), download(&x)),
                seen.next().unwrap()
            );
        });
    }
    Ok(())
}

#[test]
fn a_sweep_of_queued_iterations_stops_where_watched_ones_do() -> Result<()> {
    for device in devices() {
        let (a, b) = (
            Dense::<f32>::new(device, &Problem::new().normal(0.0)),
            upload(device, &vector(12, 1)),
        );
        for tolerance in [0.1, 1e-3, 1e-6] {
            let (mut queued, mut watched) = (a.zeros(), a.zeros());
            let mut cg = Cg::new(&a).tolerance(tolerance);
            let report = cg.solve(&b, &mut queued)?;
            assert_eq!(
                report,
                cg.callback(|_| ControlFlow::Continue(()))
                    .solve(&b, &mut watched)?
            );
            assert_eq!(
                (report.stop(), download(&queued)),
                (Stop::Converged, download(&watched))
            );
        }
    }
    Ok(())
}

#[track_caller]
fn assert_diverges(result: Result<Report>, words: &str) {
    let error = result.unwrap_err();
    assert!(
        matches!(error, Error::Diverged { .. }) && error.to_string().contains(words),
        "{error}"
    );
}

#[test]
fn a_sweep_of_divergent_runs_are_errors() -> Result<()> {
    for device in devices() {
        let (a, y) = (
            Dense::<f32>::new(device, &matrix(30, 12, 1)),
            upload(device, &vector(30, 2)),
        );
        let too_long = Fista::new(&a, L1::new(0.1))
            .step(0.1)
            .iterations(5)
            .solve(&y, &mut a.zeros());
        assert_diverges(too_long, "the step is 1.0e-1, but must be below");
        let wrong = Dense::<f32>::with_adjoint(device, &matrix(30, 12, 1), &matrix(12, 30, 3));
        assert_diverges(
            PrimalDual::new(&wrong)
                .iterations(5000)
                .solve(&y, &mut a.zeros()),
            "residual",
        );

        let b = DeviceArray::from_host(device, &array![1.0f32, 1.0])?;
        let diagonal = |values: Array1<f32>| {
            Multiply::<f32>::new(DeviceArray::from_host(device, &values)?, &[2])
        };
        let (indefinite, definite) = (diagonal(array![1.0, -1.0])?, diagonal(array![1.0, 2.0])?);
        assert_diverges(
            Cg::new(&indefinite).solve(&b, &mut b.zeros_like()?),
            "operator is not positive",
        );
        let mut preconditioned = Cg::new(&definite).preconditioner(&indefinite);
        assert_diverges(
            preconditioned.solve(&b, &mut b.zeros_like()?),
            "preconditioner is not positive",
        );
        assert_diverges(
            BiCgStab::new(&indefinite).solve(&b, &mut b.zeros_like()?),
            "broke down",
        );
    }
    Ok(())
}

/// Gives NaN, or an error, once it is told to.
struct Failing<'a> {
    operator: &'a Dense<f32>,
    has_failed: &'a AtomicBool,
    says_so: bool,
}

impl Operator for Failing<'_> {
    type Element = Complex32;

    fn device(&self) -> &Device {
        self.operator.device()
    }

    fn input_shape(&self) -> Vec<usize> {
        self.operator.input_shape()
    }

    fn output_shape(&self) -> Vec<usize> {
        self.input_shape()
    }

    fn forward_into(
        &self,
        x: &DeviceArray<Complex32>,
        y: &mut DeviceArray<Complex32>,
    ) -> Result<()> {
        match (self.has_failed.load(Relaxed), self.says_so) {
            (false, _) => self.operator.forward_into(x, y),
            (true, false) => y.fill(f32::NAN.into()),
            (true, true) => Err(Error::Custom("out of paper".into())),
        }
    }

    fn adjoint_into(
        &self,
        y: &DeviceArray<Complex32>,
        x: &mut DeviceArray<Complex32>,
    ) -> Result<()> {
        self.forward_into(y, x)
    }
}

#[test]
fn a_sweep_of_operators_that_fail_midway_gives_errors() {
    for (device, says_so) in devices().iter().flat_map(|d| [(d, false), (d, true)]) {
        let (operator, y) = (
            &Dense::new(device, &Problem::new().normal(0.0)),
            upload(device, &vector(12, 1)),
        );
        let has_failed = &AtomicBool::new(false);
        let failing = Failing {
            operator,
            has_failed,
            says_so,
        };
        for_every_solver!(&failing, |solver| {
            has_failed.store(false, Relaxed);
            let fail = |_: &Progress<'_, _>| {
                has_failed.store(true, Relaxed);
                ControlFlow::Continue(())
            };
            match solver.callback(fail).solve(&y, &mut operator.zeros()) {
                Err(error @ Error::Custom(_)) => {
                    assert!(says_so && error.to_string() == "out of paper")
                }
                other => assert!(
                    !says_so && matches!(other, Err(Error::Diverged { .. })),
                    "{other:?}"
                ),
            }
        });
    }
}
