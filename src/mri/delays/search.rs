//! A grid search over all likely delays, which finds the starting points of the fit.

use ndarray::{Array3, s};

use super::Delays;
use super::pairs::{Agreement, Pair};

/// The grid's spacing in samples. The peak of an echo is about one sample wide.
const SPACING: f64 = 0.25;

/// The number of grid points on each side of zero, for each of the three delays.
const POINTS: [usize; 3] = [16, 16, 8];

/// Spokes are tabulated this finely, and so far to each side, in samples.
const TABLE_SPACING: f64 = 0.125;
const TABLE_HALF_WIDTH: f64 = 10.0;

const MAX_STARTS: usize = 6;

/// The most that lying between the grid's points adds to a pair's cost.
const GRID_COST: f64 = 0.1;

fn delays_at((first, second, cross): (usize, usize, usize)) -> Delays {
    let index = [first, second, cross];
    [0, 1, 2].map(|axis| (index[axis] as f64 - POINTS[axis] as f64) * SPACING)
}

/// The grid's local minima of the disagreement, the lowest first.
pub(super) fn starts(pairs: &[Pair<'_>], agreement: Agreement) -> Vec<Delays> {
    let mut costs = Array3::<f64>::zeros(POINTS.map(|points| 2 * points + 1));
    let last = (2.0 * TABLE_HALF_WIDTH / TABLE_SPACING) as usize;
    let entry = |at: f64| last.min(((at + TABLE_HALF_WIDTH) / TABLE_SPACING + 0.5) as usize);
    for pair in pairs {
        let tables = pair.0.map(|echo| {
            (0..=last)
                .map(|at| echo.at(at as f64 * TABLE_SPACING - TABLE_HALF_WIDTH))
                .collect::<Vec<_>>()
        });
        // Many delays give the same crossing, so its cost is cached.
        let mut cached = vec![None; (last + 1) * (last + 1)];
        for (index, cost) in costs.indexed_iter_mut() {
            let [a, b] = pair.crossing(delays_at(index)).map(entry);
            *cost += *cached[a * (last + 1) + b].get_or_insert_with(|| {
                let residuals = agreement.residuals(&tables[0][a], &tables[1][b]);
                residuals.map(|residual| residual.norm_sqr()).sum::<f64>()
            });
        }
    }
    let is_minimum = |&((first, second, cross), cost): &(_, &f64)| {
        let near = |at: usize, axis: usize| at.saturating_sub(1)..costs.shape()[axis].min(at + 2);
        let around = costs.slice(s![near(first, 0), near(second, 1), near(cross, 2)]);
        around.iter().all(|other| other >= cost)
    };
    let mut minima: Vec<_> = costs.indexed_iter().filter(is_minimum).collect();
    minima.sort_by(|a, b| a.1.total_cmp(b.1));
    let highest = minima
        .first()
        .map_or(0.0, |least| least.1 + GRID_COST * pairs.len() as f64);
    minima.retain(|minimum| *minimum.1 <= highest);
    let lowest = minima.into_iter().take(MAX_STARTS);
    lowest.map(|(index, _)| delays_at(index)).collect()
}
