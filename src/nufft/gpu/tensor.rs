//! How a tile becomes matrices for tensor cores. `kernels/pell_tensor.h` has the picture.

use super::model::Job;
use super::tiling::{Shape, Tiling, WARP, X, Y, Z};
use crate::backend::{Capabilities, Source};
use crate::nufft::engine::Problem;

/// The rows, and the columns, that one instruction takes.
pub(super) const BLOCK: usize = 8;

/// Products of split `f32` round about twice as much as plain ones. That is negligible beside the error of windows up to this width.
const WIDEST_SINGLE: usize = 6;

/// The kernels' `switch` has so many cases.
const MAX_SLOTS: usize = 16;
const MAX_ROW_BLOCKS: usize = 4;

/// Compilers keep a few more registers than a thread has at next to no cost.
const MAX_REGISTERS: usize = 275;

/// A work-group that multiplies on tensor cores.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct TensorTeam {
    pub job: Job,
    pub warps: usize,
    pub coils: usize,
    pub slots: usize,
}

/// Whether the kernels serve a problem. An untransformed axis would mix its entries' scales.
pub(super) fn serves(capabilities: &Capabilities, problem: &Problem, shape: &Shape) -> bool {
    let widest = if shape.is_double() {
        2 * BLOCK
    } else {
        WIDEST_SINGLE
    };
    capabilities.has_tensor_cores
        && !problem.stored_weights
        && shape.has(Z)
        && (problem.axes.iter()).all(|axis| (2..=widest).contains(&axis.width))
}

/// The teams for a `job` that take `coils` at a time, or a whole fraction of them, and fit in `local_bytes`.
pub(super) fn teams(
    tiling: &Tiling,
    job: Job,
    coils: usize,
    local_bytes: usize,
) -> impl Iterator<Item = TensorTeam> + use<'_> {
    let fractions = if tiling.lanes == 1 { 2 } else { 1 };
    let sizes =
        (0..fractions).flat_map(move |halved| [1, 2, 4].map(|warps| (coils >> halved, warps)));
    let all = sizes.flat_map(move |(coils, warps)| {
        (0..3).map(move |spare_slots| TensorTeam {
            job,
            warps,
            coils,
            slots: TensorTeam::least_slots(tiling) + spare_slots,
        })
    });
    all.filter(move |team| {
        let rows = team.coils * team.coil_rows(tiling);
        let blocks = rows.div_ceil(BLOCK);
        blocks > 0
            && blocks.is_multiple_of(team.warps)
            && team.row_blocks(tiling) <= MAX_ROW_BLOCKS
            && team.slots <= MAX_SLOTS
            && team.registers(tiling) <= MAX_REGISTERS
            && team.local_bytes(tiling) <= local_bytes
    })
}

impl Tiling {
    /// The tile's length along x or y, in whole blocks.
    pub fn padded_extent(&self, axis: usize) -> usize {
        if self.shape.has(axis) {
            self.extent(axis).next_multiple_of(BLOCK)
        } else {
            1
        }
    }
}

impl TensorTeam {
    fn least_slots(tiling: &Tiling) -> usize {
        tiling.band - 1 + tiling.shape.widths[Z]
    }

    /// In how many planes the samples of one batch may start.
    pub fn starts(&self, tiling: &Tiling) -> usize {
        self.slots + 1 - tiling.shape.widths[Z]
    }

    fn coil_rows(&self, tiling: &Tiling) -> usize {
        match self.job {
            _ if tiling.lanes > 1 => 1,
            Job::Spread => tiling.padded_extent(X),
            Job::Interpolate => tiling.padded_extent(Y),
        }
    }

    pub fn row_blocks(&self, tiling: &Tiling) -> usize {
        (self.coils * self.coil_rows(tiling)).div_ceil(BLOCK * self.warps)
    }

    /// The terms of a product that each thread brings.
    pub fn depth(&self, tiling: &Tiling) -> usize {
        match self.job {
            Job::Interpolate if tiling.shape.is_double() => 2,
            Job::Spread if tiling.shape.is_double() => 1,
            Job::Interpolate if tiling.padded_extent(X) == BLOCK => 2,
            _ => 4,
        }
    }

    /// The products for each slot and block of rows.
    pub fn steps(&self, tiling: &Tiling) -> usize {
        match self.job {
            Job::Interpolate => tiling.padded_extent(X) / (4 * self.depth(tiling)),
            Job::Spread if tiling.lanes > 1 => tiling.padded_extent(X) / BLOCK,
            Job::Spread => tiling.padded_extent(Y).div_ceil(BLOCK),
        }
    }

    /// A thread's complex numbers in one slot.
    pub fn cells(&self, tiling: &Tiling) -> usize {
        let of_step = match self.job {
            Job::Interpolate => self.depth(tiling),
            Job::Spread => 2,
        };
        self.row_blocks(tiling) * self.steps(tiling) * of_step
    }

    /// An estimate of a thread's 32-bit registers.
    pub fn registers(&self, tiling: &Tiling) -> usize {
        let (slot, blocks) = (
            self.cells(tiling) * tiling.shape.complex_bytes / 4,
            self.row_blocks(tiling),
        );
        match self.job {
            Job::Interpolate => (self.slots + 3) * slot + 20 * blocks + 25,
            Job::Spread => self.slots * slot + 17 * blocks + 72,
        }
    }

    /// How many planes are on their way to interpolation. Those of `f64` are large.
    fn planes_ahead(tiling: &Tiling) -> usize {
        if tiling.shape.is_double() { 1 } else { 2 }
    }

    /// The cells from one of their rows to the next, which starts in other banks.
    fn arriving_pitch(tiling: &Tiling) -> usize {
        let row_bytes = tiling.padded_extent(X) * tiling.shape.complex_bytes;
        (row_bytes | 64) / tiling.shape.complex_bytes
    }

    fn staging(&self, tiling: &Tiling) -> Staging {
        let (shape, samples) = (&tiling.shape, self.warps * WARP + BLOCK);
        let y = self.slots.next_multiple_of(4);
        let x = y + tiling.padded_extent(Y) / BLOCK * BLOCK;
        // This pitch keeps the reads of neighbouring threads in different banks.
        let word = 16 / shape.weight_bytes;
        let pitch = (((x + tiling.padded_extent(X)) / word) | 1) * word;
        let length = pitch * samples;
        Staging {
            y,
            x,
            pitch,
            length,
        }
    }

    pub fn local_bytes(&self, tiling: &Tiling) -> usize {
        let rows = BLOCK * self.row_blocks(tiling);
        let of_warp = match self.job {
            Job::Interpolate => {
                Self::planes_ahead(tiling) * rows * Self::arriving_pitch(tiling) + WARP * (rows + 2)
            }
            Job::Spread => 2 * (WARP + 4) * rows.div_ceil(self.coil_rows(tiling)),
        };
        self.staging(tiling).length * tiling.shape.weight_bytes
            + self.warps * (of_warp * tiling.shape.complex_bytes + 2 * WARP * size_of::<u32>())
    }

    /// Adds the constants that both kernels need.
    pub fn with_constants(&self, source: Source, tiling: &Tiling) -> Source {
        let staging = self.staging(tiling);
        source
            .define("COILS", self.coils)
            .define("COIL_ROWS", self.coil_rows(tiling))
            .define("ROW_BLOCKS", self.row_blocks(tiling))
            .define("CELLS_X", tiling.padded_extent(X))
            .define("CELLS_Y", tiling.padded_extent(Y))
            .define("DEPTH", self.depth(tiling))
            .define("SLOTS", self.slots)
            .define("BAND", tiling.band)
            .define("AHEAD", Self::planes_ahead(tiling))
            .define("ARRIVING_PITCH", Self::arriving_pitch(tiling))
            .define("STAGED_Y", staging.y)
            .define("STAGED_X", staging.x)
            .define("STAGED_PITCH", staging.pitch)
            .define("STAGED_LENGTH", staging.length)
    }
}

/// The staged weights in local memory, counted in reals.
struct Staging {
    /// Where those of y and x start in a sample's row.
    y: usize,
    x: usize,
    pitch: usize,
    length: usize,
}
