//! The work-groups that interpolate runs of the caller's order. `kernels/pell_runs.h` has the picture.

use super::candidates::local_bytes;
use super::model::resident_groups;
use super::tiling::{Shape, WARP, X, Y, Z};
use crate::backend::{Capabilities, Source};

/// The samples in a run. Shorter runs load more whole windows, and longer ones leave the GPU idle at the end.
pub(super) const RUN_LENGTH: usize = 16;

/// The kernel has a case for each cell of a sliding window, and a thread holds them in registers.
const MAX_SLIDING_TAPS: usize = 49;
const MAX_WINDOW_BYTES: usize = 400;

/// With fewer coils, too many runs share a warp, and each waits while the others load.
const MIN_SLIDING_COILS: usize = 12;

/// A warp loads a cell of each group, and small ones would waste most of a cache line.
const MIN_CELL_BYTES: usize = 64;

/// Besides its window, a thread needs about so many 32-bit registers.
const OTHER_REGISTERS: usize = 24;

/// With this many registers for each thread, a compute unit already holds its most work-groups of one warp.
const MIN_REGISTERS: usize = 64;

/// A work-group takes so many `runs` of so many `coils`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct RunTeam {
    /// Whether the kernel is `kernels/pell_sliding.cl`, and not `kernels/pell_runs.cl`.
    pub slides: bool,
    runs: usize,
    pub coils: usize,
    pub group_size: usize,
    /// The results of a run that wait in local memory together.
    stored: usize,
}

impl RunTeam {
    /// A thread takes 16 bytes of a sample's `lanes`.
    pub fn direct(capabilities: &Capabilities, shape: &Shape, lanes: usize) -> Option<Self> {
        let cell_bytes = lanes * shape.complex_bytes;
        let threads_per_sample = cell_bytes.is_multiple_of(16).then_some(cell_bytes / 16)?;
        let samples = (capabilities.max_group_size / threads_per_sample).min(RUN_LENGTH);
        let group_size = samples * threads_per_sample;
        let runs = (group_size / RUN_LENGTH).min(2);
        (runs > 0).then_some(Self {
            slides: false,
            runs,
            coils: lanes,
            group_size,
            stored: RUN_LENGTH,
        })
    }

    /// If sliding suits the window and a sweep of `batch` coils.
    pub fn sliding(
        capabilities: &Capabilities,
        shape: &Shape,
        lanes: usize,
        batch: usize,
    ) -> Option<Self> {
        let taps = shape.widths[Z] * shape.widths[X];
        let groups = batch.div_ceil(lanes);
        let coils = groups.div_ceil(groups.div_ceil(WARP / lanes)) * lanes;
        // With several warps, waiting at barriers costs more than sharing the cache gains.
        let runs = WARP / coils;
        let team = Self {
            slides: true,
            runs,
            coils,
            group_size: WARP,
            stored: if runs == 1 {
                RUN_LENGTH / 2
            } else {
                RUN_LENGTH
            },
        };
        let step_bytes =
            ((shape.widths[Z] + shape.widths[X]) * shape.weight_bytes + 16).next_multiple_of(16);
        let run_bytes =
            (RUN_LENGTH + 1) * step_bytes + coils * (team.stored + 1) * shape.complex_bytes;
        let suits = shape.has(Z)
            && !shape.has(Y)
            && lanes * shape.complex_bytes >= MIN_CELL_BYTES
            && taps <= MAX_SLIDING_TAPS
            && taps * shape.complex_bytes <= MAX_WINDOW_BYTES
            && coils.min(batch) >= MIN_SLIDING_COILS
            && team.group_size <= capabilities.max_group_size
            && runs * run_bytes <= local_bytes(capabilities);
        suits.then_some(team)
    }

    pub fn work_groups(&self, samples: usize, coils: usize) -> usize {
        samples.div_ceil(RUN_LENGTH * self.runs) * coils.div_ceil(self.coils)
    }

    pub fn with_constants(&self, mut source: Source, shape: &Shape) -> Source {
        if self.slides {
            let window = shape.widths[Z] * shape.widths[X] * shape.complex_bytes / 4;
            source = source.define(
                "RESIDENT_GROUPS",
                resident_groups(
                    (window + OTHER_REGISTERS).max(MIN_REGISTERS),
                    self.group_size,
                    1,
                ),
            );
        }
        source
            .define("RUN_LENGTH", RUN_LENGTH)
            .define("RUNS", self.runs)
            .define("COILS", self.coils)
            .define("STORED", self.stored)
    }
}
