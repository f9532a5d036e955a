//! A model of the pELL kernels' time, fitted on an H100 and an H200, for samples spread evenly over the grid.

use super::plane;
use super::tensor::{BLOCK, TensorTeam};
use super::tiling::{Shape, Team, Tiling, WARP, X, Y, Z};
use crate::fft::gpu::REGISTERS_PER_UNIT;
use crate::fft::gpu::SECTOR_BYTES;
use crate::nufft::engine::Problem;

const CYCLES_PER_SECOND: f64 = 1.95e9;

/// Bytes that one compute unit moves in a cycle.
const MEMORY_RATE: f64 = 15.0;
const CACHE_RATE: f64 = 22.0;
const ATOMIC_RATE: f64 = 14.0;

/// What a sample's value costs to reach in the caller's order, as bytes of memory traffic.
const SCATTERED_BYTES: f64 = 16.0;

/// What spreading in 3D, where atomics weigh most, loses if a cell's coils end inside a sector.
const SPLIT_SECTOR_FACTOR: f64 = 1.25;

/// A work-group's share of the first-level cache, and how much slower loads are that miss it.
const LINES_PER_GROUP: f64 = 64.0;
const MISS_FACTOR: f64 = 2.5;

const INSTRUCTIONS_PER_CYCLE: f64 = 4.0;

/// With this many resident warps, a compute unit waits as long as it works.
const HALF_BUSY_WARPS: f64 = 4.0;

/// The cycles for each instruction of the average item, in which the fullest one ends on a GPU that has little else to do.
const LONE_WARP_CYCLES: f64 = 10.0;

/// What a group of several warps loses at its barriers.
const BARRIER_FACTOR: f64 = 1.1;

/// The instructions in whose time tensor cores do one product, by the terms that a thread brings. They hold up the others.
fn product_instructions(shape: &Shape, depth: usize) -> usize {
    match depth {
        _ if shape.is_double() => 16 * depth,
        2 => 11,
        _ => 20,
    }
}

/// Tensor kernels take this many times as long as their instructions, however many warps are resident.
const TENSOR_FACTOR: f64 = 1.2;
const TENSOR_HALF_BUSY_WARPS: f64 = 2.5;

/// The other kernels take this many times as long as their instructions and traffic, for one coil and for several.
const PLAIN_FACTORS: [f64; 2] = [1.33, 1.15];

const REGISTERS_PER_THREAD: usize = 255;
const LOCAL_BYTES_PER_UNIT: usize = 200 << 10;
const GROUPS_PER_UNIT: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Job {
    Spread,
    Interpolate,
}

/// Times are in seconds for one group of coils.
pub(super) struct CostModel {
    tiling: Tiling,
    samples: f64,
    /// How often work-groups move on to a new plane, and how many planes they read or write.
    moves: f64,
    transfers: f64,
    /// How many stages are not full.
    items: f64,
    cycle: f64,
    plain_factor: f64,
    batch: usize,
    in_fixed_point: bool,
}

impl Job {
    pub fn local_bytes(self, tiling: &Tiling, team: &Team) -> usize {
        match self {
            Self::Spread => team.local_bytes(tiling, tiling.lanes),
            Self::Interpolate => team.local_bytes(tiling, team.group_size(tiling)),
        }
    }

    /// An estimate of a thread's 32-bit registers.
    fn registers(self, tiling: &Tiling, team: &Team) -> usize {
        let shape = &tiling.shape;
        let planes = shape.widths[Z] + usize::from(team.load_ahead);
        let cells = planes * team.cells_y(tiling) * team.cells_x(tiling);
        let weights = shape.widths[Z] + team.cells_y(tiling) + team.taps_x(tiling);
        let overhead = if self == Self::Spread { 44 } else { 32 };
        (cells * shape.complex_bytes + weights * shape.weight_bytes) / 4 + overhead
    }

    pub fn fits_registers(self, tiling: &Tiling, team: &Team) -> bool {
        self.registers(tiling, team) <= REGISTERS_PER_THREAD
    }

    /// How many work-groups share a compute unit.
    pub fn resident_groups(self, tiling: &Tiling, team: &Team) -> usize {
        resident_groups(
            self.registers(tiling, team),
            team.group_size(tiling),
            self.local_bytes(tiling, team),
        )
    }
}

pub(super) fn resident_groups(registers: usize, group_size: usize, local_bytes: usize) -> usize {
    let registers = registers.min(REGISTERS_PER_THREAD).next_multiple_of(8);
    // Each quarter of a unit holds whole warps.
    let warps = 4 * (REGISTERS_PER_UNIT / 4 / (registers * WARP));
    (warps * WARP / group_size)
        .min(LOCAL_BYTES_PER_UNIT / local_bytes)
        .clamp(1, GROUPS_PER_UNIT)
}

impl CostModel {
    pub fn new(
        tiling: Tiling,
        problem: &Problem,
        item_samples: usize,
        compute_units: usize,
    ) -> Self {
        let planes = (tiling.boxes(X) * tiling.boxes(Y) * tiling.shape.cells[Z]) as f64;
        let (samples, width) = (problem.samples as f64, tiling.shape.widths[Z] as f64);
        let occupied = |reach: f64| planes * (1.0 - (-reach * samples / planes).exp());
        let height = tiling.steps[Z] as f64;
        let items = (occupied(height) / height).hypot(1.4 * samples / item_samples as f64);
        let moves = occupied(1.0).max(items);
        Self {
            tiling,
            samples,
            moves,
            transfers: (occupied(width) + items * (width - 1.0)).min(moves * width),
            items,
            cycle: 1.0 / (CYCLES_PER_SECOND * compute_units as f64),
            plain_factor: PLAIN_FACTORS[usize::from(problem.batch > 1)],
            batch: problem.batch,
            in_fixed_point: problem.reproducible,
        }
    }

    /// Clearing a grid and, for sums in fixed point, reading and writing two.
    pub fn prepare_grid(&self, bytes: usize) -> f64 {
        let passes = if self.in_fixed_point { 5.0 } else { 1.0 };
        self.cycle * passes * bytes as f64 / MEMORY_RATE
    }

    pub fn tiled(&self, team: &Team, job: Job) -> f64 {
        let (busy, least) = self.tiled_limits(team, job);
        busy.max(least)
    }

    /// The time on a GPU that is kept busy, and the least in which the longest item is done.
    pub fn tiled_limits(&self, team: &Team, job: Job) -> (f64, f64) {
        let (tiling, shape) = (&self.tiling, &self.tiling.shape);
        let warps = (team.group_size(tiling) / WARP) as f64;
        let (cells_y, taps_x) = (team.cells_y(tiling), team.taps_x(tiling));
        let [has_z, has_y] = [Z, Y].map(|axis| usize::from(shape.has(axis)));
        let planes = has_z * shape.widths[Z];

        let products = match job {
            Job::Interpolate if taps_x == 1 => cells_y * (has_y + planes) + 1,
            _ => cells_y * (has_y + taps_x * (1 + planes)),
        };
        let loads = [planes, has_y * cells_y, taps_x].map(|count| count * shape.weight_bytes);
        let words = |size: usize| {
            loads
                .iter()
                .map(|bytes| bytes.div_ceil(size))
                .sum::<usize>()
        };
        let (exchange, exchange_cycles) = match job {
            Job::Spread => (1, shape.complex_bytes / 8),
            Job::Interpolate => (4, shape.complex_bytes / 2),
        };
        let branch = if team.threads_x == 1 { 16 } else { 3 };
        let per_sample = (products * shape.weight_bytes / 2 + words(16) + exchange + branch) as f64;
        let per_move = (3 * planes + 30) as f64;
        let per_transfer = (4 * cells_y * team.cells_x(tiling)) as f64;
        let stages = self.samples / team.stage as f64 + self.items / 2.0;
        let instructions = warps
            * (per_sample * self.samples
                + per_move * self.moves
                + per_transfer * self.transfers
                + 150.0 * self.items)
            + stages * (self.weight_instructions() + 60.0 * warps + 4.0 * tiling.lanes as f64);
        let local_cycles = warps * self.samples * (words(8) + exchange_cycles) as f64;

        let spills = (job.registers(tiling, team) as f64 / REGISTERS_PER_THREAD as f64)
            .max(1.0)
            .powi(4);
        let stalls = 1.0 + HALF_BUSY_WARPS / (job.resident_groups(tiling, team) as f64 * warps);
        let barriers = if warps > 1.0 { BARRIER_FACTOR } else { 1.0 };
        let arithmetic = (instructions / INSTRUCTIONS_PER_CYCLE * stalls * spills * barriers)
            .max(1.2 * local_cycles);
        let one_item =
            instructions / warps / self.items.max(1.0) * LONE_WARP_CYCLES / CYCLES_PER_SECOND;
        let groups = self.batch.div_ceil(tiling.lanes) as f64;
        (
            self.plain_factor * self.with_traffic(arithmetic, job),
            self.plain_factor * one_item / groups,
        )
    }

    /// No team takes less, as its threads together multiply so many `columns` of the tile for each sample.
    pub fn least_tiled(&self, columns: usize, job: Job) -> f64 {
        let (tiling, shape) = (&self.tiling, &self.tiling.shape);
        let planes = usize::from(shape.has(Z)) * shape.widths[Z];
        let per_cell = (planes + usize::from(job == Job::Spread)).max(1);
        let products = tiling.lanes * tiling.extent(Y) * columns * per_cell;
        let per_sample = (products * shape.weight_bytes / 2) as f64 / WARP as f64 + 5.0;
        self.plain_factor
            * self.with_traffic(self.samples * per_sample / INSTRUCTIONS_PER_CYCLE, job)
    }

    /// From the cycles of a tiled kernel's `arithmetic`.
    fn with_traffic(&self, arithmetic: f64, job: Job) -> f64 {
        let (tiling, shape) = (&self.tiling, &self.tiling.shape);
        let rate = match job {
            // An atomic adds 8 bytes, and fixed point takes twice as many.
            Job::Spread => {
                ATOMIC_RATE * 8.0 / (shape.complex_bytes << u8::from(self.in_fixed_point)) as f64
            }
            Job::Interpolate => CACHE_RATE,
        };
        let cell_bytes = tiling.lanes * shape.complex_bytes;
        let splits_sectors = tiling.lanes > 1 && !cell_bytes.is_multiple_of(SECTOR_BYTES);
        match job {
            Job::Spread if splits_sectors && shape.has(Y) => {
                self.overlapped(arithmetic, rate) * SPLIT_SECTOR_FACTOR
            }
            _ => self.overlapped(arithmetic, rate),
        }
    }

    pub fn cached(&self) -> f64 {
        let (tiling, shape) = (&self.tiling, &self.tiling.shape);
        let per_warp = (WARP / tiling.lanes) as f64;
        // A load takes a cycle for each cache line that a warp's samples touch.
        let planes = (per_warp * self.moves / self.samples.max(1.0)).max(1.0);
        let cell_lines = (tiling.lanes * shape.complex_bytes) as f64 / 128.0;
        let lines = planes * tiling.steps[Y] as f64 * (0.5 + tiling.steps[X] as f64 * cell_lines);
        let per_load = lines
            .min(per_warp * cell_lines.ceil())
            .max(shape.complex_bytes as f64 / 4.0);
        let taps = shape.widths.iter().product::<usize>() as f64;
        let in_use = (shape.widths[Z] * tiling.extent(Y) * tiling.extent(X)) as f64 * cell_lines;
        let misses = (in_use / LINES_PER_GROUP).clamp(1.0, MISS_FACTOR);
        let per_round =
            taps * per_load * misses + self.weight_instructions() / INSTRUCTIONS_PER_CYCLE;
        self.plain_factor
            * self.overlapped(
                (self.samples / per_warp + self.items / 2.0) * per_round,
                CACHE_RATE,
            )
    }

    /// The pass between one group's values and their sorted copy.
    pub fn transposing(&self) -> f64 {
        let bytes = 2 * self.tiling.lanes * self.tiling.shape.complex_bytes;
        self.plain_factor * self.cycle * self.samples * bytes as f64 / MEMORY_RATE
    }

    /// In runs, where the caller's order follows lines. The last-level cache lacks the share `missed` of the grid.
    pub fn in_runs(&self, missed: f64) -> f64 {
        let (tiling, shape) = (&self.tiling, &self.tiling.shape);
        let taps = shape.widths.iter().product::<usize>() as f64;
        let cell_lines = (tiling.lanes * shape.complex_bytes) as f64 / 128.0;
        let fresh_bytes = 1.3 * shape.widths[X] as f64 * 128.0 * cell_lines;
        let per_sample = (1.5 * taps + 4.0) * cell_lines + 3.0 + missed * fresh_bytes / MEMORY_RATE;
        self.plain_factor * self.cycle * self.samples * per_sample
    }

    /// For the team's coils.
    pub fn tensor(&self, team: &TensorTeam) -> f64 {
        let (tiling, shape) = (&self.tiling, &self.tiling.shape);
        let (blocks, steps, depth) = (
            team.row_blocks(tiling),
            team.steps(tiling),
            team.depth(tiling),
        );
        let (words, product) = (shape.complex_bytes / 8, product_instructions(shape, depth));
        // To weigh and split one term of a product.
        let term = if shape.is_double() { 3 } else { 4 };
        let (batch, per_batch, per_cell) = match team.job {
            Job::Interpolate => {
                let per_slot = blocks * (steps * product + 4 * words) + 1;
                let rest = 5 * steps * depth + 8 * blocks + 30;
                (BLOCK, team.slots * per_slot + rest, 3 * term)
            }
            Job::Spread => {
                let per_slot = steps * (depth * term + blocks * product);
                let rest = 10 * depth * (1 + blocks) + 20;
                (4 * depth, team.slots * per_slot + rest, 7 * words)
            }
        };
        // A batch ends early where the next sample needs another window.
        let starts = team.starts(tiling) as f64;
        let batches = (self.samples / batch as f64 + 0.55 * self.moves / starts.powi(2))
            .max(self.moves / starts)
            + self.items / 2.0;
        let warps = team.warps as f64;
        let rounds = self.samples / WARP as f64 + self.items / 2.0;
        let instructions = warps
            * (batches * per_batch as f64
                + self.transfers * (30 + per_cell * team.cells(tiling)) as f64
                + rounds * (25 + 25 * blocks) as f64
                + self.items * 250.0)
            + rounds * (self.weight_instructions() * words as f64 + 200.0);
        let resident = resident_groups(
            team.registers(tiling),
            team.warps * WARP,
            team.local_bytes(tiling),
        );
        let stalls = TENSOR_FACTOR + TENSOR_HALF_BUSY_WARPS / (resident as f64 * warps);
        let groups = team.coils.div_ceil(tiling.lanes) as f64;
        let arithmetic = instructions / INSTRUCTIONS_PER_CYCLE * stalls;
        groups * self.with_traffic(arithmetic / groups, team.job)
    }

    /// Tensor cores on one coil's 2D grid. Each of their instructions and each in `f64` holds up all others.
    pub fn plane(&self, job: Job) -> f64 {
        let shape = &self.tiling.shape;
        let per_slot = product_instructions(shape, plane::BATCH / 4) + 10;
        let per_batch = plane::slots(shape) * per_slot + 70;
        // A batch ends early where the next sample needs another window.
        let slabs = self.moves / plane::SLAB as f64 + self.items;
        let spare_rows = plane::SLAB * (plane::slots(shape) - 1) + 1 - shape.widths[Z];
        let batches = (self.samples / plane::BATCH as f64).hypot(slabs)
            + 0.6 * slabs / (1 << spare_rows) as f64;
        let rounds = self.samples / WARP as f64 + self.items / 2.0;
        let instructions = batches * per_batch as f64
            + self.transfers / plane::SLAB as f64 * 80.0
            + rounds * (2.0 * self.weight_instructions() + 100.0)
            + self.items * 200.0;
        self.with_traffic(instructions / INSTRUCTIONS_PER_CYCLE, job)
    }

    /// What a warp spends on the weights of its samples.
    fn weight_instructions(&self) -> f64 {
        let shape = &self.tiling.shape;
        let per_axis = |width: &usize| width * (width * shape.complex_bytes / 16 + 5);
        shape.widths.iter().map(per_axis).sum::<usize>() as f64
    }

    /// Arithmetic hides most of the time that tiles take to move at `rate`, or the other way round.
    fn overlapped(&self, arithmetic: f64, rate: f64) -> f64 {
        let tiling = &self.tiling;
        let cell_bytes = tiling.lanes * tiling.shape.complex_bytes;
        let misaligned = if (tiling.steps[X] * cell_bytes).is_multiple_of(SECTOR_BYTES) {
            0
        } else {
            24
        };
        let plane_bytes = tiling.extent(Y) * (tiling.extent(X) * cell_bytes + misaligned);
        let traffic = self.transfers * plane_bytes as f64 / rate
            + self.samples * tiling.lanes as f64 * SCATTERED_BYTES / MEMORY_RATE;
        self.cycle * (arithmetic.powi(3) + traffic.powi(3)).cbrt()
    }
}
