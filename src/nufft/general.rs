//! Designs for small plans that run only a few times. Their windows do not depend on the shape, so neither do their kernels.

use super::design::Design;
use super::engine::Problem;
use super::planner::{MANY_SAMPLES, Request};
use super::window::{Accuracy, Extent, Interpolator, Window};
use crate::fft::{Runs, next_smooth};

/// Windows are fitted to an axis of this many pixels, on the shortest of these grids that meets the tolerance.
const FITTED_MODES: usize = 64;
const FITTED_CELLS: [usize; 3] = [96, 112, 128];

/// Wider windows lose more to rounding in `f32` than they gain.
const MAX_WIDTH: usize = 9;

/// Gives `problem` its axes. `None` unless it is a small plane, of which the caller chose neither grid nor widths.
pub(super) fn design(requests: &[Request], tolerance: f64, problem: &Problem) -> Option<Design> {
    let is_open =
        |axis: &Request| axis.transformed && axis.modes > 1 && axis.cells.or(axis.width).is_none();
    let &Problem {
        precision,
        samples,
        batch,
        ..
    } = problem;
    let is_small =
        |count: usize| Runs::Few.of_size(precision, batch.saturating_mul(count)) == Runs::Few;
    if requests.len() != 2
        || !requests.iter().all(is_open)
        || problem.stored_weights
        || !is_small(samples)
    {
        return None;
    }
    let sizes = FITTED_CELLS.map(|cells| (1..=MAX_WIDTH).map(move |width| (cells, width)));
    let design = sizes.into_iter().flatten().find_map(|(cells, width)| {
        let fitted = Window::design(Extent {
            modes: FITTED_MODES,
            cells,
            width,
            interpolator: Interpolator::Polynomial,
            precision,
            many_samples: true,
        });
        if Accuracy::of_axes([fitted.accuracy; 2]).tolerance(precision) > tolerance {
            return None;
        }
        let window = |&Request { modes, .. }: &Request| {
            fitted.applied_to(Extent {
                modes,
                cells: next_smooth((modes * cells).div_ceil(FITTED_MODES)),
                many_samples: samples >= MANY_SAMPLES,
                ..fitted.extent
            })
        };
        let windows: Vec<_> = requests.iter().map(window).collect();
        let design = Design {
            problem: Problem {
                axes: windows.iter().map(Window::axis).collect(),
                runs: Runs::Few,
                ..problem.clone()
            },
            windows: windows.into_iter().map(Some).collect(),
        };
        (design.accuracy().tolerance(precision) <= tolerance).then_some(design)
    })?;
    is_small(design.problem.axes.iter().map(|axis| axis.cells).product()).then_some(design)
}
