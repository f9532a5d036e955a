//! A coarse search over all likely delays, for the places from which a fit starts.

use ndarray::{Array3, s};

use super::Delays;
use super::pairs::{Agreement, Pair};

/// In samples. An echo is about one wide.
const SPACING: f64 = 0.25;

/// The grid's points on each side of zero.
const POINTS: [usize; 3] = [16, 16, 8];

/// Spokes are tabulated this finely, and so far to each side, in samples.
const TABLE_SPACING: f64 = 0.125;
const TABLE_REACH: f64 = 10.0;

const MOST_STARTS: usize = 6;

/// The most that lying between the grid's points adds to a pair's cost.
const GRID_COST: f64 = 0.1;

fn delays_at((first, second, cross): (usize, usize, usize)) -> Delays {
    let index = [first, second, cross];
    [0, 1, 2].map(|axis| (index[axis] as f64 - POINTS[axis] as f64) * SPACING)
}

/// The grid's local minima of the disagreement, the lowest first.
pub(super) fn starts(pairs: &[Pair<'_>], agreement: Agreement) -> Vec<Delays> {
    let mut costs = Array3::<f64>::zeros(POINTS.map(|points| 2 * points + 1));
    let last = (2.0 * TABLE_REACH / TABLE_SPACING) as usize;
    let entry = |at: f64| last.min(((at + TABLE_REACH) / TABLE_SPACING + 0.5) as usize);
    for pair in pairs {
        let tables = pair.0.map(|echo| {
            Vec::from_iter((0..=last).map(|at| echo.at(at as f64 * TABLE_SPACING - TABLE_REACH)))
        });
        // Many delays give the same crossing.
        let mut known = vec![None; (last + 1) * (last + 1)];
        for (index, cost) in costs.indexed_iter_mut() {
            let [a, b] = pair.crossing(delays_at(index)).map(entry);
            *cost += *known[a * (last + 1) + b].get_or_insert_with(|| {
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
    let mut minima = Vec::from_iter(costs.indexed_iter().filter(is_minimum));
    minima.sort_by(|a, b| a.1.total_cmp(b.1));
    let highest = minima
        .first()
        .map_or(0.0, |least| least.1 + GRID_COST * pairs.len() as f64);
    minima.retain(|minimum| *minimum.1 <= highest);
    let lowest = minima.into_iter().take(MOST_STARTS);
    lowest.map(|(index, _)| delays_at(index)).collect()
}
