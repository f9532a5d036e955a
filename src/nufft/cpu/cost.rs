//! An estimate of the time that a problem takes, for choosing among grids and widths.

use super::grouping::Grouping;
use crate::fft::cpu::{self as fft, Layout};
use crate::nufft::engine::Problem;

/// Only ratios matter to the planner, so the estimate is for one thread at this rate.
const CYCLES_PER_SECOND: f64 = 3.5e9;

/// One forward and one adjoint transform, with vectors of `lanes` reals.
pub(super) fn seconds(problem: &Problem, lanes: usize) -> f64 {
    let grouping = Grouping::new(problem, lanes);
    let group = |layout: &Layout| {
        let [planes, rows, width] = grouping.tiling.widths;
        let vectors = (planes * rows * (width * layout.cell_reals()).div_ceil(lanes)) as f64;
        let per_sample = 60.0 + 5.0 * vectors;
        let bytes = layout.reals() as f64 * problem.precision.real_bytes() as f64;
        problem.samples as f64 * per_sample
            + 2.0 * fft::cycles(&problem.axes, layout, lanes)
            + bytes
    };
    ((grouping.count - 1) as f64 * group(&grouping.full) + group(&grouping.last))
        / CYCLES_PER_SECOND
}
