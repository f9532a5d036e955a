//! When to stop: the part that all solvers share.

use std::ops::ControlFlow;

use num_traits::Float;

use super::{Progress, Report, Stop};
use crate::error::check_not_negative;
use crate::{DeviceArray, Element, Error, Result};

/// A residual that grows this much, from its first value or from 1, has diverged.
const EXPLOSION: f64 = 1e5;

/// The history has room for this many iterations from the start.
const RESERVED: usize = 1 << 16;

pub(crate) type Callback<'a, E> = Box<dyn FnMut(&Progress<'_, E>) -> ControlFlow<()> + 'a>;

pub(super) struct Monitor<'a, E> {
    pub iterations: usize,
    pub tolerance: f64,
    /// The solver does not stop for a small residual before this iteration.
    pub earliest: usize,
    /// A residual below this is only the rounding of the right-hand side.
    pub floor: f64,
    pub callback: Option<Callback<'a, E>>,
    solver: &'static str,
    residuals: Vec<f64>,
    stop: Option<Stop>,
}

impl<E: Element> Monitor<'_, E> {
    pub fn new(solver: &'static str) -> Self {
        Self {
            iterations: 100,
            tolerance: 1e-6,
            earliest: 0,
            floor: 0.0,
            callback: None,
            solver,
            residuals: Vec::new(),
            stop: None,
        }
    }

    /// Forgets the last run.
    pub fn begin(&mut self) -> Result<()> {
        check_not_negative("tolerance", self.tolerance)?;
        self.residuals.clear();
        self.residuals.reserve(self.iterations.min(RESERVED));
        self.stop = None;
        Ok(())
    }

    /// The residual that counts as converged. It has a lower bound, since far below rounding the
    /// recurrences would only go on to underflow.
    fn converged(&self) -> f64 {
        self.tolerance.max(E::Real::epsilon().into() / 1024.0)
    }

    /// The residual at which to stop.
    pub fn enough(&self) -> f64 {
        self.converged().max(self.floor)
    }

    fn verdict(&self, residual: f64) -> Option<Stop> {
        if residual <= self.converged() {
            Some(Stop::Converged)
        } else if residual <= self.floor {
            Some(Stop::AccuracyLimit)
        } else {
            None
        }
    }

    /// Notes the residual of the start, which may be small enough already.
    pub fn start_at(&mut self, residual: f64) -> Result<()> {
        if !residual.is_finite() {
            return Err(self.diverged("the operator's result is not finite"));
        }
        self.stop = self.verdict(residual);
        Ok(())
    }

    /// How many more iterations may run.
    pub fn remaining(&self) -> usize {
        match self.stop {
            Some(_) => 0,
            None => self.iterations - self.residuals.len(),
        }
    }

    /// Ends an iteration.
    pub fn record(&mut self, residual: f64, solution: &DeviceArray<E>) -> Result<()> {
        let first = self.residuals.first().unwrap_or(&residual).max(1.0);
        if !residual.is_finite() || residual > EXPLOSION * first {
            return Err(self.diverged(format_args!("the relative residual is {residual:.1e}")));
        }
        self.residuals.push(residual);
        let iteration = self.residuals.len();
        let progress = Progress {
            iteration,
            residual,
            solution,
        };
        let is_cancelled = self
            .callback
            .as_mut()
            .is_some_and(|call| call(&progress).is_break());
        let cancelled = is_cancelled.then_some(Stop::Cancelled);
        self.stop = self
            .verdict(residual)
            .filter(|_| iteration >= self.earliest)
            .or(cancelled);
        Ok(())
    }

    pub fn end(&mut self, stop: Stop) {
        self.stop = Some(stop);
    }

    pub fn diverged(&self, reason: impl ToString) -> Error {
        Error::Diverged {
            solver: self.solver,
            iteration: self.residuals.len() + 1,
            reason: reason.to_string(),
        }
    }

    pub fn report(&self, step: Option<f64>) -> Report {
        Report {
            residuals: self.residuals.clone(),
            stop: self.stop.unwrap_or(Stop::IterationLimit),
            step,
        }
    }
}

/// What residuals are relative to: `norm`, or 1 for zero data.
pub(super) fn reference(norm: f64) -> f64 {
    if norm == 0.0 { 1.0 } else { norm }
}
