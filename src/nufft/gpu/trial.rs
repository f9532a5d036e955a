//! One tiling of a problem, and the best kernels for it.

use super::candidates::{self, MAX_BRANCHES};
use super::group::{CACHED_BYTES_PER_UNIT, Cores, Group, Overflow};
use super::model::{CostModel, Job};
use super::plane;
use super::runs::{RUN_LENGTH, RunTeam};
use super::tensor::{self, BLOCK, TensorTeam};
use super::tiling::{CELLS_STAGE, Shape, Team, Tiling, WARP, X, Y, Z};
use super::tuning::{Interpolation, SortedCopy, Spreading, Tuning};
use crate::backend::Capabilities;
use crate::fft::gpu::SECTOR_BYTES;
use crate::nufft::engine::{Allowance, Estimate, Problem};

pub(super) const MAX_ITEM_SAMPLES: usize = 1024;

/// Where values outgrow the cache, short items and bands of planes let neighbours in the caller's order meet in it.
const SHORT_ITEM_SAMPLES: usize = 128;
const BAND: usize = 4;

/// From this many samples on, a pass that restores their order pays for its launch.
const UNSORT_FROM: usize = 1 << 19;

/// From this many samples for each compute unit on, spreading by cells pays for compiling one more kernel.
const CELLS_FROM_PER_UNIT: usize = 2048;

/// The most that a thread of that kernel spends on its sums.
const MAX_MOMENT_REGISTERS: usize = 96;

/// From this many coils in a team on, a sliding window beats a tile even where the values fit the cache.
const SLIDING_BEATS_TILES_FROM: usize = 24;

/// A tiling whose teams are yet to be chosen.
pub(super) struct Trial<'a> {
    capabilities: &'a Capabilities,
    problem: &'a Problem,
    overflow: Overflow,
    group: Group,
    tiling: Tiling,
    model: CostModel,
}

impl<'a> Trial<'a> {
    pub fn all(capabilities: &'a Capabilities, problem: &'a Problem) -> Vec<Self> {
        let shape = Shape::of(problem);
        let lane_counts = candidates::lane_counts(problem.batch, &shape);
        let mut kinds = Vec::from_iter(
            lane_counts
                .iter()
                .map(|&lanes| (Cores::Plain, lanes, lanes)),
        );
        kinds.extend(
            lane_counts
                .iter()
                .map(|&lanes| (Cores::Tensor, lanes, lanes)),
        );
        if shape.has(Y) {
            let together = [2, 4, BLOCK].into_iter();
            let useful = together.filter(|&coils| coils < 2 * problem.batch);
            kinds.extend(useful.map(|coils| (Cores::Tensor, 1, coils)));
        }
        let mut trials = Vec::new();
        for (cores, lanes, coils) in kinds {
            let Some(group) = Group::of(capabilities, problem, cores, lanes, coils) else {
                continue;
            };
            let boxes = match cores {
                Cores::Plain => candidates::box_sizes(&shape),
                Cores::Tensor => candidates::tensor_box_sizes(&shape, lanes),
            };
            let trial = |steps| Self::new(capabilities, problem, group, steps);
            trials.extend(boxes.into_iter().map(trial));
        }
        trials
    }

    /// With the kind of kernels, the coils and the boxes of a `tuning` for a similar problem.
    pub fn like(
        capabilities: &'a Capabilities,
        problem: &'a Problem,
        tuning: &Tuning,
    ) -> Option<Self> {
        // Tiles keep their extent where a window has grown.
        let (before, shape) = (&tuning.tiling, Shape::of(problem));
        let step = |axis: usize| {
            (before.steps[axis] + before.shape.widths[axis])
                .saturating_sub(shape.widths[axis])
                .clamp(1, before.steps[axis])
        };
        let [z, y, x] = [before.steps[Z], step(Y), step(X)];
        let (cores, planes) = match tuning.spreading {
            Spreading::Tiled(_) => (Cores::Plain, candidates::box_planes(&shape)),
            Spreading::Tensor(_) | Spreading::Plane => (Cores::Tensor, z),
        };
        let group = Group::of(
            capabilities,
            problem,
            cores,
            tuning.tiling.lanes,
            tuning.coils,
        )?;
        Some(Self::new(capabilities, problem, group, [planes, y, x]))
    }

    fn new(
        capabilities: &'a Capabilities,
        problem: &'a Problem,
        group: Group,
        steps: [usize; 3],
    ) -> Self {
        let shape = Shape::of(problem);
        let (band, max_item_samples) = if group.cores == Cores::Tensor && group.lanes > 1 {
            (BAND, SHORT_ITEM_SAMPLES)
        } else {
            (1, MAX_ITEM_SAMPLES)
        };
        let tiling = Tiling {
            shape,
            lanes: group.lanes,
            steps,
            band,
            max_item_samples,
        };
        let item_samples = tiling.item_samples(capabilities, problem);
        Self {
            capabilities,
            problem,
            overflow: Overflow::of(capabilities, problem, &shape),
            group,
            tiling,
            model: CostModel::new(tiling, problem, item_samples, capabilities.compute_units),
        }
    }

    /// From the `seconds` that spreading and interpolating take for all coils.
    fn estimate(&self, seconds: f64) -> Estimate {
        let group = &self.group;
        let grids = group.fft_seconds + self.model.prepare_grid(group.grid_bytes);
        Estimate {
            seconds: self.times(group.lanes) * grids + seconds,
            bytes: bytes(
                self.problem,
                group.coils,
                group.grid_bytes * (group.coils / group.lanes),
            ),
        }
    }

    /// How often a kernel runs that takes so many `coils` at a time.
    fn times(&self, coils: usize) -> f64 {
        self.problem.batch.div_ceil(coils) as f64
    }

    /// No choice of teams takes less.
    pub fn least(&self) -> Estimate {
        if self.group.cores == Cores::Tensor {
            return self.estimate(0.0);
        }
        let columns = if self.tiling.steps[X] <= MAX_BRANCHES {
            self.tiling.shape.widths[X]
        } else {
            self.tiling.extent(X)
        };
        let least = |job| self.model.least_tiled(columns, job);
        let interpolating = least(Job::Interpolate).min(self.cached_or_in_runs());
        self.estimate(self.times(self.group.lanes) * (least(Job::Spread) + interpolating))
    }

    /// Whether several lanes of values far outgrow the cache.
    fn transposes(&self) -> bool {
        self.overflow == Overflow::Severe && self.tiling.lanes > 1
    }

    fn spreading_copy(&self) -> SortedCopy {
        match self.group.cores {
            _ if !self.transposes() => SortedCopy::Never,
            Cores::Plain => SortedCopy::Always,
            Cores::Tensor => SortedCopy::IfScattered,
        }
    }

    /// Kernels for runs take no stored weights, and count a grid's elements in 32 bits.
    fn runs(&self) -> Option<RunTeam> {
        let (shape, lanes, batch) = (&self.tiling.shape, self.tiling.lanes, self.problem.batch);
        if self.problem.stored_weights
            || u32::try_from(self.group.grid_bytes / shape.complex_bytes).is_err()
        {
            return None;
        }
        // A sorted copy holds one group, so a sweep then takes no more.
        let in_sweep = if self.spreading_copy() == SortedCopy::Always {
            lanes
        } else {
            batch
        };
        let sliding = RunTeam::sliding(self.capabilities, shape, lanes, in_sweep);
        if self.transposes() {
            return sliding.or_else(|| RunTeam::direct(self.capabilities, shape, lanes));
        }
        // A plan for the least memory does without their arrays.
        sliding.filter(|team| {
            team.coils.min(batch) >= SLIDING_BEATS_TILES_FROM
                && self.problem.allowance != Allowance::Least
        })
    }

    /// For one grid. Many coils on one trajectory mostly come from readouts.
    fn cached_or_in_runs(&self) -> f64 {
        if self.transposes() && self.runs().is_some() {
            // The samples take the other half of the cache.
            let cached = CACHED_BYTES_PER_UNIT * self.capabilities.compute_units / 2;
            (self.model).in_runs((1.0 - cached as f64 / self.group.grid_bytes as f64).max(0.0))
        } else if self.transposes() {
            self.model.cached() + self.model.transposing()
        } else {
            self.model.cached()
        }
    }

    /// Whether one coil has many samples, at least one for each cell, and a thread can hold the moments of a window.
    fn spreads_by_cells(&self) -> bool {
        let (problem, shape) = (self.problem, &self.tiling.shape);
        let cells: usize = shape.cells.iter().product();
        self.group.cores == Cores::Plain
            && self.tiling.lanes == 1
            && !shape.has(Y)
            && !problem.stored_weights
            && !problem.reproducible
            && problem.samples >= cells.max(CELLS_FROM_PER_UNIT * self.capabilities.compute_units)
            && shape.moment_registers() <= MAX_MOMENT_REGISTERS
            && self.tiling.cells_group_size() <= CELLS_STAGE.min(self.capabilities.max_group_size)
            && self.tiling.cells_local_bytes() <= candidates::local_bytes(self.capabilities)
    }

    /// How much of the cache all coils' grids would fill.
    fn cache_share(&self) -> f64 {
        let cached_bytes = CACHED_BYTES_PER_UNIT * self.capabilities.compute_units;
        self.times(self.group.lanes) * self.group.grid_bytes as f64 / cached_bytes as f64
    }

    /// Whether restoring the caller's order would read at random beyond the cache. With several lanes, a sample fills whole sectors.
    /// The sort fills each key nearly in the caller's order, so few keys need only two sectors each in the cache at a time.
    /// Kernels on tensor cores always store by slots.
    fn needs_buckets(&self, interpolation: Interpolation) -> bool {
        let cached_bytes = CACHED_BYTES_PER_UNIT * self.capabilities.compute_units / 4;
        let has_few_keys = self.tiling.keys().saturating_mul(2 * SECTOR_BYTES) <= cached_bytes;
        self.tiling.lanes == 1 && !(has_few_keys && interpolation == Interpolation::Cached)
    }

    fn is_one_coil_in_2d(&self) -> bool {
        self.tiling.lanes == 1 && !self.tiling.shape.has(Y)
    }

    /// The seconds for all coils, if the kernel fits the device.
    fn plane(&self, job: Job) -> Option<f64> {
        let fits =
            plane::local_bytes(&self.tiling.shape) <= candidates::local_bytes(self.capabilities);
        fits.then(|| self.times(1) * self.model.plane(job))
    }

    fn fastest_tiled(&self, job: Job) -> Option<(f64, Team)> {
        let teams = candidates::teams(self.capabilities, &self.tiling, job);
        fastest(teams, |team| {
            self.times(self.group.lanes) * self.model.tiled(team, job)
        })
    }

    /// The time is that on a busy GPU, to compare with the cached kernel's, whose model knows of no longest item.
    fn fastest_tiled_interpolation(&self) -> Option<(f64, Team)> {
        let limits = |team: &Team| self.model.tiled_limits(team, Job::Interpolate);
        let teams = candidates::teams(self.capabilities, &self.tiling, Job::Interpolate);
        let (busy, mut team) = fastest(teams, |team| limits(team).0)?;
        if limits(&team).1 > busy {
            team = self.fastest_tiled(Job::Interpolate)?.1;
        }
        Some((self.times(self.group.lanes) * busy, team))
    }

    fn fastest_tensor(&self, job: Job) -> Option<(f64, TensorTeam)> {
        let local_bytes = candidates::local_bytes(self.capabilities);
        let teams = tensor::teams(&self.tiling, job, self.group.coils, local_bytes);
        fastest(
            teams.filter(|team| team.warps * WARP <= self.capabilities.max_group_size),
            |team| self.times(team.coils) * self.model.tensor(team),
        )
    }

    /// `None` if no team fits the device.
    pub fn best(&self) -> Option<Tuning> {
        let (tiling, groups) = (self.tiling, self.times(self.group.lanes));
        let (spreading_seconds, spreading) = match self.group.cores {
            Cores::Plain => self
                .fastest_tiled(Job::Spread)
                .map(|(time, team)| (time, Spreading::Tiled(team))),
            Cores::Tensor if self.is_one_coil_in_2d() => {
                self.plane(Job::Spread).map(|time| (time, Spreading::Plane))
            }
            Cores::Tensor => (self.fastest_tensor(Job::Spread))
                .map(|(time, team)| (time, Spreading::Tensor(team))),
        }?;
        let parts = 1 + usize::from(self.overflow == Overflow::Slight);
        let in_registers = match self.group.cores {
            _ if self.transposes() => None,
            Cores::Plain => self
                .fastest_tiled_interpolation()
                .map(|(time, team)| (time, Interpolation::Tiled { team, parts })),
            Cores::Tensor if self.is_one_coil_in_2d() => self
                .plane(Job::Interpolate)
                .map(|time| (time, Interpolation::Plane)),
            Cores::Tensor => (self.fastest_tensor(Job::Interpolate))
                .map(|(time, team)| (time, Interpolation::Tensor(team))),
        };
        let cached = (groups * self.cached_or_in_runs(), Interpolation::Cached);
        let (seconds, interpolation) = in_registers
            .filter(|other| other.0 < cached.0)
            .unwrap_or(cached);

        let runs = self.runs();
        let unsorts = self.group.coils == 1 && self.problem.samples >= UNSORT_FROM;
        let interpolation_copy = match interpolation {
            _ if self.transposes() && runs.is_some() => SortedCopy::IfScattered,
            Interpolation::Cached if unsorts || self.transposes() => SortedCopy::Always,
            // The long arithmetic of a volume in `f64` hides its scattered stores.
            Interpolation::Tensor(_) if tiling.shape.is_double() => SortedCopy::Never,
            Interpolation::Tensor(_) | Interpolation::Plane if unsorts => SortedCopy::IfScattered,
            _ => SortedCopy::Never,
        };
        let spreading_copy = self.spreading_copy();
        let has_buckets = self.needs_buckets(interpolation);
        let mut estimate = self.estimate(spreading_seconds + seconds);
        if spreading_copy == SortedCopy::Always {
            estimate.seconds += groups * self.model.transposing();
        }
        if interpolation_copy != SortedCopy::Never {
            let indices = 1 + usize::from(has_buckets);
            let copied = indices * size_of::<u32>() + tiling.lanes * tiling.shape.complex_bytes;
            estimate.bytes += self.problem.samples as f64 * copied as f64;
        }
        if runs.is_some() {
            let run_bytes = size_of::<u32>() + RUN_LENGTH * row_bytes(self.problem);
            estimate.bytes += self.problem.samples.div_ceil(RUN_LENGTH) as f64 * run_bytes as f64;
        }
        let (first, is_large_volume) = (
            &self.problem.axes[0],
            tiling.shape.has(Y) && self.cache_share() > 1.0,
        );
        Some(Tuning {
            tiling,
            coils: self.group.coils,
            spreading,
            interpolation,
            spreading_copy,
            interpolation_copy,
            has_buckets,
            runs,
            spreads_by_cells: self.spreads_by_cells(),
            grids_are_cached: self.cache_share() < 0.5,
            is_large_volume,
            skips_corners: is_large_volume && first.correction.is_some() && first.cells > 1,
            estimate,
        })
    }
}

fn fastest<T>(teams: impl Iterator<Item = T>, seconds: impl Fn(&T) -> f64) -> Option<(f64, T)> {
    let timed = teams.map(|team| (seconds(&team), team));
    timed.min_by(|a, b| a.0.total_cmp(&b.0))
}

/// Of a sample's place and row.
fn row_bytes(problem: &Problem) -> usize {
    size_of::<u32>() + problem.row_reals() * problem.precision.real_bytes()
}

/// The matrix, the points while they are sorted, and the grids of some `coils` with their residue.
pub(super) fn bytes(problem: &Problem, coils: usize, grid_bytes: usize) -> f64 {
    let (real, ndim) = (problem.precision.real_bytes(), problem.axes.len());
    let index = size_of::<u32>();
    let given = if problem.stored_weights {
        ndim * index + problem.row_reals() * real + real
    } else {
        ndim * size_of::<f64>()
    };
    let per_sample = index + row_bytes(problem) + given;
    problem.samples as f64 * per_sample as f64 + 2.0 * grid_bytes as f64 + (coils * index) as f64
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
            correction: Some(crate::fft::Correction::Uniform(1.0)),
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
            is_only_adjoint: false,
            runs: crate::fft::Runs::Many,
            allowance: Allowance::Least,
        };
        for trial in Trial::all(&capabilities, &problem) {
            let best = trial
                .best()
                .map_or(f64::INFINITY, |best| best.estimate.seconds);
            assert!(
                trial.least().seconds <= best,
                "{problem:?} in {:?}",
                trial.tiling
            );
        }
    }
}
