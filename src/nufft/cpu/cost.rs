//! An estimate of the time that a problem takes, for choosing among grids and widths.
//!
//! Only ratios matter to the planner. The figures are nanoseconds on one Zen 4 core, for a forward
//! and an adjoint transform together.

use super::footprint::Footprint;
use super::grouping::{Grouping, ordered};
use crate::fft::cpu::{self as fft, Layout};
use crate::nufft::engine::{Estimate, Problem};

const PER_SAMPLE: f64 = 14.0;
/// Fetching and storing one coil of a sample.
const PER_VALUE: f64 = 2.5;
/// One vector of a footprint, if it starts on a multiple of its size, of half of that, or of less.
const PER_VECTOR: [f64; 3] = [1.5, 1.8, 2.0];
/// The share of that which the kernels for one coil take.
const ONE_COIL_SHARE: f64 = 0.75;
/// One multiply-add of the polynomials, for a vector of samples.
const PER_TERM: f64 = 0.8;
/// Putting a vector of weights together, where it has several taps.
const PER_SPLICED_VECTOR: f64 = 1.5;
/// Moving a vector between the grid and a tile, for a grid in the last-level cache and one beyond.
const PER_COPIED_VECTOR: [f64; 2] = [6.0, 14.0];

/// What a vector of a footprint saves if it is in the first-level cache, and what sorting a record into its bin costs.
const PER_CACHED_VECTOR: f64 = 0.2;
const PER_BINNED_SAMPLE: f64 = 12.0;
const FIRST_LEVEL_BYTES: usize = 32 << 10;

/// Whether one forward and one adjoint transform make up for the sort into [bins](super::bins).
/// With more coils, the values' order matters more than the cells'.
pub(super) fn bins_pay(problem: &Problem, grouping: &Grouping, lanes: usize) -> bool {
    let (tiling, layout) = (&grouping.tiling, &grouping.layouts[0]);
    let at = Footprint::new(tiling, layout, lanes, problem.stored_weights);
    let (reals, real_bytes) = (
        at.planes * at.rows * at.vectors * lanes,
        problem.precision.real_bytes(),
    );
    let fits = |reals: usize| reals * real_bytes <= FIRST_LEVEL_BYTES;
    // Each cell of a tile must come from the second level once in any case.
    let reuse = (problem.samples * reals) as f64 / (tiling.len() * grouping.tile_reals()) as f64;
    let saved = PER_CACHED_VECTOR * (reals / lanes) as f64 * (1.0 - 1.0 / reuse);
    at.has_one_coil(lanes)
        && fits(reals)
        && !fits(grouping.tile_reals())
        && saved > PER_BINNED_SAMPLE
}

/// The best way to group the batch, with vectors of `lanes` reals. Groups narrow while memory is short.
pub(super) fn best_grouping(problem: &Problem, lanes: usize) -> Grouping {
    let cost = |grouping: &Grouping| problem.allowance.cost(estimate(problem, grouping, lanes));
    let mut candidates = Grouping::candidates(problem, lanes, lanes / 2);
    while let Some(last) = candidates.last()
        && let widest @ 2.. = last.layouts[0].coils
        && !problem.allowance.holds(estimate(problem, last, lanes))
    {
        candidates.extend(Grouping::candidates(problem, lanes, widest / 2));
    }
    (candidates.into_iter())
        .min_by(|a, b| cost(a).total_cmp(&cost(b)))
        .expect("every batch has a grouping")
}

pub(super) fn estimate(problem: &Problem, grouping: &Grouping, lanes: usize) -> Estimate {
    let real_bytes = problem.precision.real_bytes() as f64;
    let record = size_of::<[u32; 2]>() as f64 + problem.row_reals() as f64 * real_bytes;
    Estimate {
        seconds: seconds(problem, grouping, lanes),
        bytes: grouping.grid_reals() as f64 * real_bytes + problem.samples as f64 * record,
    }
}

/// One forward and one adjoint transform.
pub(super) fn seconds(problem: &Problem, grouping: &Grouping, lanes: usize) -> f64 {
    let tiling = &grouping.tiling;
    let axes = ordered(&problem.axes);
    let samples = problem.samples as f64;
    let terms: usize = problem
        .axes
        .iter()
        .map(|axis| axis.width.div_ceil(2) * (axis.width + 6))
        .sum();
    let group = |(layout, groups, coils): (&Layout, usize, usize)| {
        let at = Footprint::new(tiling, layout, lanes, problem.stored_weights);
        let real_bytes = problem.precision.real_bytes();
        let share = if at.has_one_coil(lanes) {
            ONE_COIL_SHARE
        } else {
            1.0
        };
        let per_vector = share * PER_VECTOR[(lanes / at.alignment).ilog2().min(2) as usize];
        let spliced = if at.cell_reals < lanes { at.vectors } else { 0 };
        let per_sample = PER_SAMPLE
            + PER_VALUE * coils as f64
            + per_vector * (at.planes * at.rows * at.vectors) as f64
            + PER_TERM * terms as f64 / lanes as f64
            + PER_SPLICED_VECTOR * spliced as f64;
        let uncached = fft::uncached_share(layout.reals().saturating_mul(real_bytes));
        let [near, far] = PER_COPIED_VECTOR;
        let copied = samples.min(tiling.len() as f64)
            * (tiling.local_cells() * at.cell_reals / lanes) as f64;
        let each = samples * per_sample
            + copied * (near + (far - near) * uncached)
            + 2.0 * fft::nanoseconds(&axes, layout, lanes, uncached);
        groups as f64 * each
    };
    1e-9 * grouping.kinds().map(group).sum::<f64>()
}
