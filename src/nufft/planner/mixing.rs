//! Shares the tolerance unevenly among the axes.
//!
//! Smooth lengths are a few percent apart, so axes that each meet an even share leave some of the tolerance unused.
//! One axis can spend what another leaves.

use super::{Planner, Request, Size, decay};
use crate::nufft::window::Accuracy;

/// An axis tries the sizes whose error is within a factor of `exp(DECAY_RANGE)` of its even share's.
const DECAY_RANGE: f64 = 0.8;

/// The axes' added costs only nearly add up, so this many of the best mixtures get an estimate of their own.
const FINALISTS: usize = 4;

/// A size for one axis, and what it adds to the cost while the other axes stay as they are.
#[derive(Clone, Copy)]
struct Change {
    size: Size,
    added_cost: f64,
}

impl Planner<'_> {
    /// The cheapest sizes near `even` that meet the tolerance together. With `may_widen`, the last two axes may take one more tap.
    pub(super) fn mix(
        &mut self,
        even: Vec<Size>,
        lengths: &[Vec<usize>],
        may_widen: bool,
        cost: impl Fn(&[Size]) -> f64,
    ) -> Vec<Size> {
        let even_cost = cost(&even);
        let mut mixtures = vec![(0.0, Vec::new())];
        for (axis, request) in self.requests.iter().enumerate() {
            let change = |size| {
                let mut sizes = even.clone();
                sizes[axis] = size;
                Change {
                    size,
                    added_cost: cost(&sizes) - even_cost,
                }
            };
            let near = sizes_near(request, even[axis], &lengths[axis], may_widen && axis > 0);
            let changes = worthwhile(near.into_iter().map(change).collect());
            let extended = |(added_cost, sizes): &(f64, Vec<Size>)| {
                let extend = |change: &Change| {
                    (
                        added_cost + change.added_cost,
                        [sizes, &[change.size][..]].concat(),
                    )
                };
                Vec::from_iter(changes.iter().map(extend))
            };
            mixtures = mixtures.iter().flat_map(extended).collect();
        }
        mixtures.retain(|mixture| mixture.0 < 0.0);
        mixtures.sort_by(|a, b| a.0.total_cmp(&b.0));
        let accurate = (mixtures.into_iter().map(|mixture| mixture.1))
            .filter(|sizes| self.meet_together(sizes));
        let finalists = accurate.take(FINALISTS).map(|sizes| (cost(&sizes), sizes));
        let best = finalists
            .filter(|best| best.0 < even_cost)
            .min_by(|a, b| a.0.total_cmp(&b.0));
        best.map_or(even, |best| best.1)
    }

    fn meet_together(&mut self, sizes: &[Size]) -> bool {
        let transformed =
            (self.requests.iter().zip(sizes)).filter(|(request, _)| request.transformed);
        let axes = transformed.map(|(request, &size)| self.window(request, size).accuracy);
        Accuracy::of_axes(axes).tolerance(self.precision) <= self.tolerance
    }
}

/// The sizes that an axis may take in place of `size`, and `size` itself.
fn sizes_near(request: &Request, size: Size, lengths: &[usize], may_widen: bool) -> Vec<Size> {
    if request.settled().is_some() || request.cells.is_some() {
        return vec![size];
    }
    let is_widened = may_widen && request.width.is_none() && size.1 < super::MAX_WIDTH;
    (size.1..=size.1 + usize::from(is_widened))
        .flat_map(|width| lengths.iter().map(move |&cells| (cells, width)))
        .filter(|&other| (decay(request, other) - decay(request, size)).abs() <= DECAY_RANGE)
        .collect()
}

/// Leaves out each change that costs at least as much as a longer grid of the same width.
fn worthwhile(changes: Vec<Change>) -> Vec<Change> {
    let beats = |a: &Change, b: &Change| {
        a.size.1 == b.size.1 && a.size.0 > b.size.0 && a.added_cost <= b.added_cost
    };
    let is_kept = |change: &&Change| {
        change.added_cost.is_finite() && !changes.iter().any(|other| beats(other, change))
    };
    changes.iter().filter(is_kept).copied().collect()
}
