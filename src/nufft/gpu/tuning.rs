//! Searches for the tiling and the work-groups that the model likes best.

use super::model::{CostModel, Job, SECTOR_BYTES};
use super::tiling::{Shape, Team, Tiling, WARP, X, Y, Z};
use crate::backend::Capabilities;
use crate::fft::gpu::{self as fft, Layout};
use crate::memo::Memo;
use crate::nufft::engine::{Allowance, Estimate, Problem, Sizes};

/// The most that a kernel declares statically, less what drivers take for themselves.
const MAX_LOCAL_BYTES: usize = 48 << 10;
const RESERVED_LOCAL_BYTES: usize = 128;

/// Each start along x repeats the inner loop, which has to stay in the instruction cache.
const MAX_BRANCHES: usize = 4;

/// Boxes are at least this tall, so that the planes they share with the next are few.
const BOX_PLANES: usize = 32;

/// Items are short enough to give each compute unit this many.
const ITEMS_PER_UNIT: usize = 64;
const MAX_ITEM_SAMPLES: usize = 1024;

/// How much of the samples the last-level cache holds for each compute unit.
const CACHED_BYTES_PER_UNIT: usize = 320 << 10;

/// A sample's coils in the sorted copy: two sectors move as fast as more, and keep the copy small.
const MAX_COPIED_BYTES: usize = 2 * SECTOR_BYTES;

/// From this many samples on, a pass that restores their order pays for its launch.
const UNSORT_FROM: usize = 1 << 19;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Interpolation {
    /// From a tile in registers.
    Tiled(Team),
    /// Straight from the grid, through the cache.
    Cached,
}

/// Everything about a plan's kernels that is a matter of speed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tuning {
    pub tiling: Tiling,
    pub spread: Team,
    pub interpolation: Interpolation,
    /// How many work-groups share an item when they interpolate.
    pub parts: usize,
    /// Whether each kernel works on a copy of the values in sorted order.
    pub interpolates_sorted: bool,
    pub spreads_sorted: bool,
    pub estimate: Estimate,
}

/// How far the samples outgrow the cache, which merges accesses to parts of a sector.
#[derive(Clone, Copy, PartialEq)]
enum Overflow {
    /// Also in 3D, where arithmetic hides the cost.
    Harmless,
    /// Shorter runs of stores are still merged.
    Slight,
    /// A pass through a sorted copy costs less than the scattered accesses.
    Severe,
}

impl Overflow {
    fn of(capabilities: &Capabilities, problem: &Problem, shape: &Shape) -> Self {
        // Groups of coils run one after another, so only the widest has to fit.
        let bytes = problem.samples * shape.complex_bytes * problem.batch.min(WARP);
        let copy_fits = (problem.samples * MAX_COPIED_BYTES) as u64 <= max_grid_bytes(capabilities);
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

impl Tuning {
    pub fn reorders(&self) -> bool {
        self.interpolates_sorted || self.spreads_sorted
    }

    pub fn choose(capabilities: &Capabilities, problem: &Problem) -> Self {
        static FASTEST: Memo<(Capabilities, Sizes), Tuning> = Memo::new(4096);
        let unlimited = || Self::search(capabilities, problem, Allowance::Bytes(u64::MAX));
        let fastest = (problem.allowance != Allowance::Least)
            .then(|| FASTEST.get((capabilities.clone(), problem.sizes()), unlimited));
        let fitting = fastest.filter(|tuning| problem.allowance.holds(tuning.estimate));
        fitting.unwrap_or_else(|| Self::search(capabilities, problem, problem.allowance))
    }

    /// For a problem that differs a little, with the same coils in a group and the same boxes.
    pub fn adapted(&self, capabilities: &Capabilities, problem: &Problem) -> Option<Self> {
        let (shape, [_, y, x]) = (Shape::of(problem), self.tiling.steps);
        let group = Group::of(capabilities, problem, &shape, self.tiling.lanes)?;
        Trial::new(
            capabilities,
            problem,
            shape,
            group,
            [box_planes(&shape), y, x],
        )
        .best()
    }

    /// It tries the tilings in the order of their least possible cost, until none can win.
    fn search(capabilities: &Capabilities, problem: &Problem, allowance: Allowance) -> Self {
        let shape = Shape::of(problem);
        // Tiles take no memory, so time decides among them.
        let rank = |estimate: Estimate| (allowance.cost(estimate), estimate.seconds);
        let mut trials = Vec::new();
        for lanes in lane_counts(problem.batch, &shape) {
            if let Some(group) = Group::of(capabilities, problem, &shape, lanes) {
                for steps in box_sizes(&shape) {
                    let trial = Trial::new(capabilities, problem, shape, group, steps);
                    trials.push((rank(trial.least()), trial));
                }
            }
        }
        trials.sort_by(|(a, _), (b, _)| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let mut best: Option<Self> = None;
        for (least, trial) in trials {
            let to_beat = best.map_or((f64::INFINITY, f64::INFINITY), |best| rank(best.estimate));
            if least > to_beat {
                break;
            }
            best = trial
                .best()
                .filter(|tuning| rank(tuning.estimate) < to_beat)
                .or(best);
        }
        best.unwrap_or_else(|| Self::smallest(problem, shape))
    }

    /// For a device on which nothing else fits.
    fn smallest(problem: &Problem, shape: Shape) -> Self {
        let grid_bytes =
            (Layout::new(&problem.axes, 1).group_stride).saturating_mul(shape.complex_bytes);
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
            interpolation: Interpolation::Cached,
            parts: 1,
            interpolates_sorted: false,
            spreads_sorted: false,
            estimate: Estimate {
                seconds: f64::MAX,
                bytes: bytes(problem, 1, grid_bytes, false),
            },
        }
    }
}

/// The coils that share a grid.
#[derive(Clone, Copy)]
struct Group {
    lanes: usize,
    grid_bytes: usize,
    /// In both directions.
    fft_seconds: f64,
}

impl Group {
    /// `None` for too many `lanes`.
    fn of(
        capabilities: &Capabilities,
        problem: &Problem,
        shape: &Shape,
        lanes: usize,
    ) -> Option<Self> {
        let layout = Layout::new(&problem.axes, lanes);
        let grid_bytes = layout.group_stride * shape.complex_bytes;
        let copies = Overflow::of(capabilities, problem, shape) == Overflow::Severe;
        let too_wide = copies && lanes * shape.complex_bytes > MAX_COPIED_BYTES;
        if too_wide || lanes > 1 && grid_bytes as u64 > max_grid_bytes(capabilities) {
            return None;
        }
        Some(Self {
            lanes,
            grid_bytes,
            fft_seconds: 2.0 * fft::cost(capabilities, problem.precision, &problem.axes, &layout),
        })
    }
}

/// One tiling of a problem, whose teams are yet to be chosen.
struct Trial<'a> {
    capabilities: &'a Capabilities,
    problem: &'a Problem,
    group: Group,
    tiling: Tiling,
    model: CostModel,
}

impl<'a> Trial<'a> {
    fn new(
        capabilities: &'a Capabilities,
        problem: &'a Problem,
        shape: Shape,
        group: Group,
        steps: [usize; 3],
    ) -> Self {
        let lanes = group.lanes;
        let tiling = Tiling {
            shape,
            lanes,
            steps,
        };
        let item_samples = item_samples(capabilities, problem, lanes);
        Self {
            capabilities,
            problem,
            group,
            tiling,
            model: CostModel::new(tiling, problem, item_samples, capabilities.compute_units),
        }
    }

    /// From the `seconds` that one group takes to spread and to interpolate.
    fn estimate(&self, seconds: f64, reorders: bool) -> Estimate {
        let Group {
            lanes,
            grid_bytes,
            fft_seconds,
        } = self.group;
        let per_group = fft_seconds + self.model.prepare_grid(grid_bytes) + seconds;
        Estimate {
            seconds: self.problem.batch.div_ceil(lanes) as f64 * per_group,
            bytes: bytes(self.problem, lanes, grid_bytes, reorders),
        }
    }

    /// No choice of teams takes less.
    fn least(&self) -> Estimate {
        let columns = if self.tiling.steps[X] <= MAX_BRANCHES {
            self.tiling.shape.widths[X]
        } else {
            self.tiling.extent(X)
        };
        let least = |job| self.model.least_tiled(columns, job);
        self.estimate(
            least(Job::Spread) + least(Job::Interpolate).min(self.model.cached()),
            false,
        )
    }

    /// `None` if no team fits the device.
    fn best(&self) -> Option<Tuning> {
        let (tiling, problem) = (self.tiling, self.problem);
        let fastest = |job| {
            let timed = teams(self.capabilities, &tiling, job)
                .map(|team| (self.model.tiled(&team, job), team));
            timed.min_by(|a, b| a.0.total_cmp(&b.0))
        };
        let (spread_seconds, spread) = fastest(Job::Spread)?;
        let (seconds, interpolation) = match (fastest(Job::Interpolate), self.model.cached()) {
            (Some((tiled, team)), cached) if tiled < cached => (tiled, Interpolation::Tiled(team)),
            (_, cached) => (cached, Interpolation::Cached),
        };
        let is_cached = interpolation == Interpolation::Cached;
        let unsorts = is_cached && tiling.lanes == 1 && problem.samples >= UNSORT_FROM;
        let overflow = Overflow::of(self.capabilities, problem, &tiling.shape);
        let transposes = overflow == Overflow::Severe && tiling.lanes > 1;
        Some(Tuning {
            tiling,
            spread,
            interpolation,
            parts: 1 + usize::from(overflow == Overflow::Slight && !is_cached),
            interpolates_sorted: unsorts || transposes,
            spreads_sorted: transposes,
            estimate: self.estimate(spread_seconds + seconds, unsorts || transposes),
        })
    }
}

/// The matrix, the points while they are sorted, and one group's grid with its residue.
fn bytes(problem: &Problem, lanes: usize, grid_bytes: usize, reorders: bool) -> f64 {
    let (real, ndim) = (problem.precision.real_bytes(), problem.axes.len());
    let (index, row) = (size_of::<u32>(), problem.row_reals() * real);
    let given = if problem.stored_weights {
        ndim * index + row + real
    } else {
        ndim * size_of::<f64>()
    };
    let reordered = usize::from(reorders) * (index + lanes * 2 * real);
    let per_sample = 2 * index + row + given + reordered;
    problem.samples as f64 * per_sample as f64 + 2.0 * grid_bytes as f64 + (lanes * index) as f64
}

/// The most samples in an item, unless they are very crowded. No kernel depends on it.
pub(super) fn item_samples(capabilities: &Capabilities, problem: &Problem, lanes: usize) -> usize {
    // With longer items, more groups of coils would be under way at once than the cache holds.
    let work = problem.samples * problem.batch.min(2 * WARP).div_ceil(lanes);
    let even_share = work / (ITEMS_PER_UNIT * capabilities.compute_units);
    (even_share.clamp(WARP, MAX_ITEM_SAMPLES)).next_multiple_of(WARP)
}

/// Ways to cut the batch into groups of up to a warp's coils: evenly, or padded to whole sectors.
fn lane_counts(batch: usize, shape: &Shape) -> Vec<usize> {
    let evenly = |most: usize| batch.div_ceil(batch.div_ceil(most));
    let padded = |lanes: usize| lanes.next_multiple_of(SECTOR_BYTES / shape.complex_bytes);
    let mut counts: Vec<usize> = [1, 2, 4, 8, 16, WARP].map(evenly).into();
    counts.extend([4, 8, 16, WARP].map(evenly).map(padded));
    counts.retain(|&lanes| lanes < 2 * batch);
    counts.sort_unstable();
    counts.dedup();
    counts
}

fn box_planes(shape: &Shape) -> usize {
    let mut planes = shape.widths[Z];
    while planes < shape.cells[Z].min(BOX_PLANES) {
        planes *= 2;
    }
    planes
}

/// The steps that give tiles of round sizes.
fn box_sizes(shape: &Shape) -> Vec<[usize; 3]> {
    let planes = box_planes(shape);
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
    let (along_y, along_x) = if shape.has(Y) {
        (
            steps(Y, &[4, 8, 12, 16, 24]),
            steps(X, &[4, 6, 8, 10, 12, 16, 24]),
        )
    } else {
        (vec![1], steps(X, &[6, 8, 9, 10, 12, 16, 24, 32, 64]))
    };
    let size = |&y| along_x.iter().map(move |&x| [planes, y, x]);
    along_y.iter().flat_map(size).collect()
}

/// The ways to share a tile among threads that fit the device.
fn teams<'a>(
    capabilities: &Capabilities,
    tiling: &'a Tiling,
    job: Job,
) -> impl Iterator<Item = Team> + use<'a> {
    let max_group_size = capabilities.max_group_size;
    let local_bytes =
        (capabilities.local_bytes.min(MAX_LOCAL_BYTES)).saturating_sub(RESERVED_LOCAL_BYTES);
    let (rows, columns) = (tiling.extent(Y), tiling.extent(X));
    let of_size = move |group_size: usize| {
        let per_lane = group_size / tiling.lanes;
        let heights = (1..=per_lane.min(rows))
            .filter(move |&y| rows.is_multiple_of(y) || y.is_power_of_two());
        heights.flat_map(move |threads_y| {
            let threads_x = (per_lane / threads_y).min(columns);
            [WARP, WARP / 2, WARP / 4].map(|stage| Team {
                threads_y,
                threads_x,
                stage,
                load_ahead: false,
            })
        })
    };
    let sizes = [1, 2, 4, 8].map(|warps| warps * WARP).into_iter();
    (sizes
        .filter(move |&size| size <= max_group_size)
        .flat_map(of_size))
    .filter(move |team| team.threads_x > 1 || tiling.steps[X] <= MAX_BRANCHES)
    .filter(move |team| job.local_bytes(tiling, team) <= local_bytes)
    .map(move |team| {
        let eager = Team {
            load_ahead: true,
            ..team
        };
        let pays =
            job == Job::Interpolate && tiling.shape.has(Z) && job.fits_registers(tiling, &eager);
        if pays { eager } else { team }
    })
}

#[test]
fn no_team_takes_less_than_the_least_of_its_tiling() {
    use crate::scalar::Precision::{Double, Single};

    let capabilities = crate::backend::testing::h100();
    let mut random = fastrand::Rng::with_seed(0);
    for _ in 0..40 {
        let width = random.usize(2..=12);
        let axis = |modes| crate::fft::Axis {
            modes,
            cells: crate::fft::next_smooth(modes * 3 / 2),
            width,
            correction: Some(Vec::new()),
        };
        let problem = Problem {
            precision: if random.bool() { Single } else { Double },
            axes: (0..random.usize(1..=3))
                .map(|_| axis(random.usize(4..200)))
                .collect(),
            batch: random.usize(1..40),
            samples: 1 << random.usize(4..24),
            stored_weights: random.bool(),
            reproducible: random.bool(),
            plain_terms: WARP,
            allowance: Allowance::Least,
        };
        let (shape, lanes) = (Shape::of(&problem), random.usize(1..=4));
        let group = Group::of(&capabilities, &problem, &shape, lanes).unwrap();
        for steps in box_sizes(&shape) {
            let trial = Trial::new(&capabilities, &problem, shape, group, steps);
            let best = trial
                .best()
                .map_or(f64::INFINITY, |best| best.estimate.seconds);
            assert!(trial.least().seconds <= best, "{problem:?} in {steps:?}");
        }
    }
}
