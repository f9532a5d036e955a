//! The groups of coils that suit a problem, given how far its samples outgrow the cache.

use super::tensor;
use super::tiling::{Shape, WARP, Y};
use crate::backend::Capabilities;
use crate::fft::gpu::SECTOR_BYTES;
use crate::fft::gpu::{self as fft, Layout};
use crate::nufft::engine::Problem;

/// How much of the samples the last-level cache holds for each compute unit.
pub(super) const CACHED_BYTES_PER_UNIT: usize = 320 << 10;

/// A sample's coils in the sorted copy: two sectors move as fast as more, and keep the copy small.
const MAX_COPIED_BYTES: usize = 2 * SECTOR_BYTES;

/// Tensor cores need the copy only for scattered samples, and gain from a whole cache line.
const MAX_TENSOR_COPIED_BYTES: usize = 4 * SECTOR_BYTES;

/// How far the samples outgrow the cache, which merges accesses to parts of a sector.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Overflow {
    /// Also in 3D, where arithmetic hides the cost.
    Harmless,
    /// Shorter runs of stores are still merged.
    Slight,
    /// A pass through a sorted copy costs less than the scattered accesses.
    Severe,
}

impl Overflow {
    pub fn of(capabilities: &Capabilities, problem: &Problem, shape: &Shape) -> Self {
        // Groups of coils run one after another, so only the widest has to fit.
        let bytes = problem.samples * shape.complex_bytes * problem.batch.min(WARP);
        let copy_fits =
            (problem.samples * MAX_TENSOR_COPIED_BYTES) as u64 <= max_grid_bytes(capabilities);
        match bytes / (CACHED_BYTES_PER_UNIT * capabilities.compute_units) {
            _ if shape.has(Y) => Self::Harmless,
            0 => Self::Harmless,
            2.. if copy_fits => Self::Severe,
            _ => Self::Slight,
        }
    }
}

/// The most that one group's grid or sorted copy may take.
fn max_grid_bytes(capabilities: &Capabilities) -> u64 {
    (capabilities.max_allocation_bytes).min(capabilities.memory_bytes / 4)
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cores {
    Plain,
    Tensor,
}

/// The coils that work-groups take together: those that share a grid, or for tensor cores several grids of one lane.
#[derive(Clone, Copy)]
pub(super) struct Group {
    pub cores: Cores,
    pub lanes: usize,
    pub coils: usize,
    /// These two are of one grid. The FFT runs in both directions.
    pub grid_bytes: usize,
    pub fft_seconds: f64,
}

impl Group {
    /// `None` if such a group does not suit the problem.
    pub fn of(
        capabilities: &Capabilities,
        problem: &Problem,
        cores: Cores,
        lanes: usize,
        coils: usize,
    ) -> Option<Self> {
        let (shape, layout) = (Shape::of(problem), Layout::new(&problem.axes, lanes));
        let is_severe = Overflow::of(capabilities, problem, &shape) == Overflow::Severe;
        let cell_bytes = lanes * shape.complex_bytes;
        let suits = match cores {
            Cores::Plain => !is_severe || cell_bytes <= MAX_COPIED_BYTES,
            Cores::Tensor if !tensor::serves(capabilities, problem, &shape) => false,
            // In 2D and f32 they do no more than plain cores, but need no sorted copy.
            Cores::Tensor if lanes == 1 => shape.has(Y) || shape.is_double(),
            Cores::Tensor => {
                is_severe && !shape.is_double() && cell_bytes <= MAX_TENSOR_COPIED_BYTES
            }
        };
        let grid_bytes = layout.group_stride * shape.complex_bytes;
        let fits =
            coils == 1 || (grid_bytes * (coils / lanes)) as u64 <= max_grid_bytes(capabilities);
        (suits && fits).then(|| Self {
            cores,
            lanes,
            coils,
            grid_bytes,
            fft_seconds: 2.0 * fft::cost(capabilities, problem.precision, &problem.axes, &layout),
        })
    }
}
