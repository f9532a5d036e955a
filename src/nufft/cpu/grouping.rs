//! How many coils share a grid.

use super::tiling::Tiling;
use crate::fft::cpu::Layout;
use crate::nufft::engine::Problem;

/// Groups shrink until their grid is this small, or they have one coil.
const MAX_GRID_BYTES: usize = 5 << 29;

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
        let real_bytes = problem.precision.real_bytes();
        let layout = |coils: usize| Layout::new(&problem.axes, coils.next_power_of_two(), lanes);
        let mut full = layout(problem.batch.min(lanes / 2));
        while full.coils > 1 && full.reals().saturating_mul(real_bytes) > MAX_GRID_BYTES {
            full = layout(full.coils / 2);
        }
        let count = problem.batch.div_ceil(full.coils);
        let last = layout(problem.batch - (count - 1) * full.coils);
        let tiling = Tiling::new(
            problem,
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
