//! The cost model that picks a tiling and its work-groups. Its constants describe an H100.

use super::tiling::{Shape, Team, Tiling, WARP, X, Y, Z};
use crate::backend::Capabilities;
use crate::fft::gpu::{self as fft, Layout};
use crate::nufft::engine::Problem;

const CYCLES_PER_SECOND: f64 = 1.7e9;

/// Bytes that one compute unit moves in a cycle.
const MEMORY_RATE: f64 = 12.0;
const CACHE_RATE: f64 = 20.0;
const ATOMIC_RATE: f64 = 10.0;

const REGISTERS_PER_UNIT: usize = 1 << 16;
const REGISTERS_PER_THREAD: usize = 255;
const LOCAL_BYTES_PER_UNIT: usize = 200 << 10;

/// The most that a kernel declares statically.
const MAX_LOCAL_BYTES: usize = 48 << 10;
const MAX_GROUP_SIZE: usize = 256;

/// Each start along x repeats the inner loop's code.
const MAX_BRANCHES: usize = 8;

pub(super) use crate::knob::knob;

/// Everything about a plan's kernels that is a matter of speed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tuning {
    pub tiling: Tiling,
    pub spread: Team,
    /// `None` reads the grid through the cache.
    pub interpolate: Option<Team>,
    /// The most samples in an item, unless they are very crowded.
    pub item_samples: usize,
    /// For a forward and an adjoint.
    pub seconds: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Job {
    Spread,
    Interpolate,
}

struct Model<'a> {
    capabilities: &'a Capabilities,
    problem: &'a Problem,
    tiling: Tiling,
    item_samples: usize,
}

impl Tuning {
    pub fn choose(capabilities: &Capabilities, problem: &Problem) -> Self {
        let shape = Shape::of(problem);
        let mut best: Option<Self> = None;
        for lanes in lane_counts(problem.batch) {
            let lanes = knob("LANES").map_or(lanes, |k| k[0]);
            let groups = problem.batch.div_ceil(lanes);
            let layout = Layout::new(&problem.axes, lanes);
            let grid_bytes = (layout.group_stride * shape.complex_bytes) as u64;
            let room = capabilities
                .max_allocation_bytes
                .min(capabilities.memory_bytes / 4);
            if lanes > 1 && grid_bytes > room {
                continue;
            }
            let units = capabilities.compute_units as f64;
            let fft = 2.0 * fft::cost(capabilities, problem.precision, &problem.axes, &layout);
            let clear = grid_bytes as f64 / MEMORY_RATE;
            let per_slot = problem.samples * groups / (32 * capabilities.compute_units);
            let item_samples =
                knob("CHUNK").map_or(per_slot.clamp(64, 512).next_multiple_of(WARP), |k| k[0]);
            for steps in box_sizes(&shape) {
                let tiling = Tiling {
                    shape,
                    lanes,
                    steps,
                };
                let model = Model {
                    capabilities,
                    problem,
                    tiling,
                    item_samples,
                };
                let Some((spread_cycles, spread)) = model.best_team(Job::Spread) else {
                    continue;
                };
                let cached = model.cached_cycles();
                let tiled = model
                    .best_team(Job::Interpolate)
                    .filter(|team| knob("CACHED").map_or(team.0 < cached, |k| k[0] == 0));
                let cycles = clear + spread_cycles + tiled.map_or(cached, |team| team.0);
                let seconds = groups as f64 * (fft + cycles / units / CYCLES_PER_SECOND);
                if best.is_none_or(|best| seconds < best.seconds) {
                    let interpolate = tiled.map(|team| team.1);
                    best = Some(Self {
                        tiling,
                        spread,
                        interpolate,
                        item_samples,
                        seconds,
                    });
                }
            }
        }
        best.unwrap_or_else(|| Self::smallest(shape))
    }

    /// For a device on which nothing else fits.
    fn smallest(shape: Shape) -> Self {
        Self {
            tiling: Tiling {
                shape,
                lanes: 1,
                steps: [shape.widths[Z], 1, 1],
            },
            spread: Team {
                threads_y: shape.widths[Y].min(4),
                threads_x: 8,
                stage: 1,
                load_ahead: false,
            },
            interpolate: None,
            item_samples: 64,
            seconds: f64::MAX,
        }
    }
}

/// Ways to cut the batch into groups of up to a warp's coils.
fn lane_counts(batch: usize) -> Vec<usize> {
    let evenly = |most: usize| batch.div_ceil(batch.div_ceil(most));
    let mut counts: Vec<usize> = [1, 2, 4, 8, 16, WARP].map(evenly).into();
    counts.dedup();
    counts
}

fn box_sizes(shape: &Shape) -> Vec<[usize; 3]> {
    let tall_enough =
        |planes: &usize| *planes >= shape.cells[Z].min(knob("SLAB").map_or(32, |k| k[0]));
    let planes = (0..)
        .map(|doublings| shape.widths[Z] << doublings)
        .find(tall_enough);
    if let Some(k) = knob("STEP") {
        return vec![[planes.unwrap_or(1), k[0], k[1]]];
    }
    let steps = |axis: usize, extents: &[usize]| {
        let fitting = extents
            .iter()
            .filter_map(|extent| (extent + 1).checked_sub(shape.widths[axis]));
        let mut steps: Vec<usize> = fitting
            .map(|step| step.clamp(1, shape.cells[axis]))
            .collect();
        steps.dedup();
        steps
    };
    let (along_y, along_x) = match shape.has(Y) {
        true => (
            steps(Y, &[4, 8, 12, 16, 24]),
            steps(X, &[4, 6, 8, 10, 12, 16, 24]),
        ),
        false => (vec![1], steps(X, &[6, 8, 10, 12, 16, 24, 32, 64])),
    };
    let size = |&y| along_x.iter().map(move |&x| [planes.unwrap_or(1), y, x]);
    along_y.iter().flat_map(size).collect()
}

impl Model<'_> {
    fn best_team(&self, job: Job) -> Option<(f64, Team)> {
        if let Some(k) = knob(if job == Job::Spread {
            "SPREAD"
        } else {
            "INTERP"
        }) {
            return Some((
                0.0,
                Team {
                    threads_y: k[0],
                    threads_x: k[1],
                    stage: k[2],
                    load_ahead: k.get(3) == Some(&1),
                },
            ));
        }
        let tiling = &self.tiling;
        let most = self.capabilities.max_group_size.min(MAX_GROUP_SIZE);
        let mut best: Option<(f64, Team)> = None;
        for group_size in [32, 64, 128, 256].into_iter().filter(|&size| size <= most) {
            let per_lane = group_size / tiling.lanes;
            for threads_y in (1..=per_lane.min(tiling.extent(Y)))
                .filter(|y| tiling.extent(Y) % y == 0 || y.is_power_of_two())
            {
                let threads_x = (per_lane / threads_y).min(tiling.extent(X));
                let teams = [32, 16, 8].map(|stage| Team {
                    threads_y,
                    threads_x,
                    stage,
                    load_ahead: job == Job::Interpolate && tiling.shape.has(Z),
                });
                for team in teams {
                    if let Some(cycles) = self.team_cycles(&team, job)
                        && best.is_none_or(|best| cycles < best.0)
                    {
                        best = Some((cycles, team));
                    }
                }
            }
        }
        best
    }

    /// How many times a work-group moves on to a new plane, and how many planes it reads or writes.
    fn plane_counts(&self) -> (f64, f64) {
        let (tiling, shape) = (&self.tiling, &self.tiling.shape);
        let planes = (tiling.boxes(X) * tiling.boxes(Y) * shape.cells[Z]) as f64;
        let (samples, width) = (self.problem.samples as f64, shape.widths[Z] as f64);
        let occupied = |reach: f64| planes * (1.0 - (-reach * samples / planes).exp());
        let items = occupied(tiling.steps[Z] as f64) / tiling.steps[Z] as f64
            + samples / self.item_samples as f64;
        let moves = occupied(1.0) + items;
        (moves, (occupied(width) + items * width).min(moves * width))
    }

    /// Compute-unit cycles for one group of coils, or `None` if the team does not fit the device.
    fn team_cycles(&self, team: &Team, job: Job) -> Option<f64> {
        let (tiling, shape) = (&self.tiling, &self.tiling.shape);
        let group_size = team.group_size(tiling);
        let local_bytes = team.local_bytes(
            tiling,
            if job == Job::Spread {
                tiling.lanes
            } else {
                group_size
            },
        );
        if local_bytes > self.capabilities.local_bytes.min(MAX_LOCAL_BYTES)
            || (team.threads_x == 1 && tiling.steps[X] > MAX_BRANCHES)
        {
            return None;
        }
        let (cells_y, taps_x, planes) =
            (team.cells_y(tiling), team.taps_x(tiling), shape.widths[Z]);
        let plane_cells = cells_y * team.cells_x(tiling);
        let held = (planes + usize::from(team.load_ahead)) * plane_cells * shape.complex_bytes;
        let registers = (held + (planes + cells_y + taps_x) * shape.weight_bytes) / 4 + 40;
        let warps = group_size / WARP;
        let resident = (REGISTERS_PER_UNIT / (registers.min(REGISTERS_PER_THREAD) * group_size))
            .min(LOCAL_BYTES_PER_UNIT / local_bytes)
            .min(32);
        let spills = (registers as f64 / REGISTERS_PER_THREAD as f64)
            .max(1.0)
            .powi(4);
        let stalls = spills * (1.0 + 6.0 / (resident * warps) as f64);

        let has = |axis| usize::from(shape.has(axis));
        let products = cells_y * (has(Y) + taps_x * (1 + has(Z) * planes));
        let loads =
            [has(Z) * planes, has(Y) * cells_y, taps_x].map(|count| count * shape.weight_bytes);
        let exchange = match job {
            Job::Spread => shape
                .complex_bytes
                .max(tiling.lanes * shape.complex_bytes / 16),
            Job::Interpolate => 4 * shape.complex_bytes,
        };
        let local_cycles = loads
            .iter()
            .chain([&exchange])
            .map(|bytes| bytes.div_ceil(8))
            .sum::<usize>();
        let overhead = loads.iter().map(|bytes| bytes.div_ceil(16)).sum::<usize>()
            + if team.threads_x == 1 { 10 } else { 4 };
        let issue = (products * shape.weight_bytes / 2 + overhead) as f64 / 4.0;
        let per_sample = warps as f64 * issue.max(local_cycles as f64)
            + self.staging_cycles() / team.stage as f64;
        let per_move = (warps * (6 * planes + 20)) as f64 / 4.0;
        let (moves, transfers) = self.plane_counts();
        let arithmetic = per_sample * self.problem.samples as f64
            + per_move * moves
            + (warps * plane_cells) as f64 * transfers;

        let row_bytes = tiling.extent(X) * tiling.lanes * shape.complex_bytes;
        let unaligned =
            usize::from(!(tiling.steps[X] * tiling.lanes * shape.complex_bytes).is_multiple_of(32));
        let rate = match job {
            Job::Spread => ATOMIC_RATE * 8.0 / shape.complex_bytes as f64,
            Job::Interpolate => CACHE_RATE,
        };
        let traffic = transfers * (tiling.extent(Y) * (row_bytes + 24 * unaligned)) as f64 / rate;
        Some((arithmetic * stalls).hypot(traffic + self.sample_cycles()))
    }

    /// What a warp spends on the weights of its samples.
    fn staging_cycles(&self) -> f64 {
        let shape = &self.tiling.shape;
        let polynomials: usize = shape
            .widths
            .iter()
            .map(|width| width * (width + 8) / 2)
            .sum();
        (polynomials * shape.complex_bytes / 8 + 40) as f64 / 4.0
    }

    /// The scattered traffic to or from the caller's samples.
    fn sample_cycles(&self) -> f64 {
        (self.problem.samples * self.tiling.lanes) as f64 * 24.0 / MEMORY_RATE
    }

    fn cached_cycles(&self) -> f64 {
        let (tiling, shape) = (&self.tiling, &self.tiling.shape);
        let per_warp = (WARP / tiling.lanes) as f64;
        let (moves, transfers) = self.plane_counts();
        let samples = self.problem.samples as f64;
        // A load takes a cycle for each cache line that a warp's samples touch.
        let rows =
            (tiling.steps[Y] as f64 * (1.0 + per_warp * moves / samples.max(1.0))).min(per_warp);
        let row_bytes = (tiling.steps[X] * tiling.lanes * shape.complex_bytes) as f64;
        let lines = (rows * (1.0 + row_bytes / 128.0))
            .min(per_warp * (1.0 + (tiling.lanes * shape.complex_bytes / 128) as f64));
        let taps: usize = shape.widths.iter().product();
        let per_load = lines.max(shape.complex_bytes as f64 / 4.0);
        let arithmetic = samples / per_warp * (taps as f64 * per_load + self.staging_cycles());
        let traffic = transfers
            * (tiling.extent(Y) * tiling.extent(X) * tiling.lanes * shape.complex_bytes) as f64;
        arithmetic.hypot(traffic / CACHE_RATE + self.sample_cycles())
    }
}
