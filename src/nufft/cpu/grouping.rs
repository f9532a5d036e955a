//! The order of the axes, and how many coils share a grid.

use super::tiling::Tiling;
use crate::fft::Axis;
use crate::fft::cpu::Layout;
use crate::nufft::engine::Problem;

/// Groups shrink until their grid is this small, or they have one coil.
const MAX_GRID_BYTES: usize = 5 << 29;

/// Axes of one cell go first, since rows should be long. That leaves an image's memory as it is.
fn goes_later(axis: &Axis) -> bool {
    axis.cells > 1
}

/// The axes in the engine's order.
pub(super) fn ordered(axes: &[Axis]) -> Vec<Axis> {
    let mut ordered = axes.to_vec();
    ordered.sort_by_key(goes_later);
    ordered
}

/// Where each axis is in that order, after padding it at the front to three axes.
pub(super) fn places(axes: &[Axis]) -> Vec<usize> {
    let key = |axis: usize| (goes_later(&axes[axis]), axis);
    let after = |axis: usize| {
        (0..axes.len())
            .filter(|&other| key(other) > key(axis))
            .count()
    };
    (0..axes.len()).map(|axis| 2 - after(axis)).collect()
}

/// The shapes of a problem's work at one vector length.
pub(super) struct Grouping {
    /// The grid of every group but the last,
    pub full: Layout,
    /// and of the last, which may have fewer coils.
    pub last: Layout,
    pub count: usize,
    pub tiling: Tiling,
}

impl Grouping {
    pub fn new(problem: &Problem, lanes: usize) -> Self {
        let axes = &ordered(&problem.axes);
        let real_bytes = problem.precision.real_bytes();
        let layout = |coils: usize| Layout::new(axes, coils.next_power_of_two(), lanes);
        let mut full = layout(problem.batch.min(lanes / 2));
        while full.coils > 1 && full.reals().saturating_mul(real_bytes) > MAX_GRID_BYTES {
            full = layout(full.coils / 2);
        }
        let count = problem.batch.div_ceil(full.coils);
        let last = layout(problem.batch - (count - 1) * full.coils);
        let tiling = Tiling::new(
            axes,
            full.cell_reals() * real_bytes,
            lanes / last.cell_reals(),
        );
        Self {
            full,
            last,
            count,
            tiling,
        }
    }
}
