//! The engine that runs kernels.

use super::engine::{Engine, Problem};
use super::rows::Rows;
use crate::Result;
use crate::backend::{Capabilities, Gpu};

pub(super) fn cost(_: &Capabilities, problem: &Problem) -> f64 {
    let cells: f64 = problem.axes.iter().map(|axis| axis.cells as f64).product();
    let taps: f64 = problem.axes.iter().map(|axis| axis.width as f64).product();
    30.0 * cells + taps * problem.samples as f64
}

pub(super) fn plan(gpu: &Gpu, _: &Problem, _: &Rows<'_>) -> Result<Box<dyn Engine>> {
    Err(gpu.unsupported("transforms".into()))
}
