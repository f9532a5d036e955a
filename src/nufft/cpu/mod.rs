//! The engine that runs on the host.

use super::engine::{Engine, Problem};
use super::rows::Rows;

pub(super) fn cost(_: &Problem) -> f64 {
    0.0
}

pub(super) fn plan(_: &Problem, _: &Rows<'_>) -> crate::Result<Box<dyn Engine>> {
    Err(crate::Error::invalid("device", "cpu", "one with an engine"))
}
