//! Everything about a plan's kernels that is a matter of speed, and the search for what the model likes best.

use super::candidates::box_planes;
use super::runs::RunTeam;
use super::tensor::TensorTeam;
use super::tiling::{Shape, Team, Tiling, WARP, X, Y, Z};
use super::trial::{self, MAX_ITEM_SAMPLES, Trial};
use crate::backend::Capabilities;
use crate::fft::Runs;
use crate::fft::gpu::{Layout, Usage};
use crate::memo::Memo;
use crate::nufft::engine::{Allowance, Estimate, Problem, Sizes};

/// General kernels take a memory sector of coils and so many cells along x at a time, and are this much slower than the best.
const GENERAL_LANES: usize = 4;
const GENERAL_TILE: usize = 16;
const GENERAL_SLOWDOWN: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Spreading {
    Tiled(Team),
    Tensor(TensorTeam),
    /// On tensor cores, for one coil's 2D grid in `f64`.
    Plane,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Interpolation {
    /// From a tile in registers. So many work-groups share an item.
    Tiled {
        team: Team,
        parts: usize,
    },
    Tensor(TensorTeam),
    Plane,
    /// Straight from the grid, through the cache.
    Cached,
}

/// How closely the caller's order follows lines through k-space, as readouts do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Order {
    /// Lines on which nearly every sample is within a cell of the one before.
    Readouts,
    Lines,
    Scattered,
}

/// When a kernel works on a copy of the values in sorted order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum SortedCopy {
    Never,
    IfScattered,
    Always,
}

impl SortedCopy {
    pub fn is_made(self, order: Order) -> bool {
        self == Self::Always || self == Self::IfScattered && order == Order::Scattered
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Tuning {
    pub tiling: Tiling,
    /// The coils that should be transformed together: whole groups, as many as a work-group takes.
    pub coils: usize,
    pub spreading: Spreading,
    pub interpolation: Interpolation,
    pub spreading_copy: SortedCopy,
    pub interpolation_copy: SortedCopy,
    /// Whether that copy is divided into buckets of the caller's order.
    pub has_buckets: bool,
    /// Present if readouts are interpolated in runs instead. So are other lines, if that spares a sorted copy.
    pub runs: Option<RunTeam>,
    /// Whether scattered samples that need no compensation are spread by `kernels/pell_spread_cells.cl` instead.
    pub spreads_by_cells: bool,
    /// Whether the cache holds all coils' grids, and as much besides.
    pub grids_are_cached: bool,
    /// Whether the grids are volumes that outgrow the cache.
    pub is_large_volume: bool,
    /// Whether the FFT and the clearing leave out the cells that no sample reaches. A ball fills half of a volume.
    pub skips_corners: bool,
    pub estimate: Estimate,
}

impl Tuning {
    pub fn makes_copy(&self, order: Order) -> bool {
        self.interpolation_copy.is_made(order) || self.spreading_copy.is_made(order)
    }

    pub fn has_slots(&self, order: Order) -> bool {
        self.makes_copy(order) && self.has_buckets
    }

    /// The team that interpolates samples of this order in runs, if any does.
    pub fn runs_for(&self, order: Order) -> Option<RunTeam> {
        match order {
            Order::Readouts => self.runs,
            Order::Lines => self
                .runs
                .filter(|_| self.interpolation_copy == SortedCopy::IfScattered),
            Order::Scattered => None,
        }
    }

    pub fn depends_on_order(&self) -> bool {
        self.spreads_by_cells
            || self.runs.is_some()
            || [self.interpolation_copy, self.spreading_copy].contains(&SortedCopy::IfScattered)
    }

    pub fn fft_usage(&self, problem: &Problem) -> Usage {
        Usage {
            runs: problem.runs,
            is_only_adjoint: problem.is_only_adjoint,
            skips_corners: self.skips_corners,
            large_groups: usize::from(self.is_large_volume)
                * problem.batch.div_ceil(self.tiling.lanes),
        }
    }

    pub fn choose(capabilities: &Capabilities, problem: &Problem) -> Self {
        let tuning = Self::for_both_directions(capabilities, problem);
        if !problem.is_only_adjoint {
            return tuning;
        }
        Self {
            interpolation_copy: SortedCopy::Never,
            has_buckets: false,
            runs: None,
            ..tuning
        }
    }

    fn for_both_directions(capabilities: &Capabilities, problem: &Problem) -> Self {
        if problem.runs == Runs::Few {
            return Self::general(capabilities, problem);
        }
        static FASTEST: Memo<(Capabilities, Sizes), Tuning> = Memo::new(4096);
        let unlimited = || Self::search(capabilities, problem, Allowance::Bytes(u64::MAX));
        let fastest = (problem.allowance != Allowance::Least)
            .then(|| FASTEST.get((capabilities.clone(), problem.sizes()), unlimited));
        let fitting = fastest.filter(|tuning| problem.allowance.holds(tuning.estimate));
        fitting.unwrap_or_else(|| Self::search(capabilities, problem, problem.allowance))
    }

    /// For a problem that differs a little, with the same kind of kernels, coils and boxes.
    pub fn adapted(&self, capabilities: &Capabilities, problem: &Problem) -> Option<Self> {
        Trial::like(capabilities, problem, self)?.best()
    }

    /// It tries the tilings in the order of their least possible cost, until none can win.
    fn search(capabilities: &Capabilities, problem: &Problem, allowance: Allowance) -> Self {
        // Tiles take no memory, so time decides among them.
        let rank = |estimate: Estimate| (allowance.cost(estimate), estimate.seconds);
        let all = Trial::all(capabilities, problem).into_iter();
        let mut trials = Vec::from_iter(all.map(|trial| (rank(trial.least()), trial)));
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
        best.unwrap_or_else(|| Self::smallest(problem))
    }

    /// For a plane. Its kernels depend only on the window, and on whether there are several coils.
    fn general(capabilities: &Capabilities, problem: &Problem) -> Self {
        let (smallest, shape) = (Self::smallest(problem), Shape::of(problem));
        let lanes = if problem.batch == 1 { 1 } else { GENERAL_LANES };
        let steps = [box_planes(&shape), 1, GENERAL_TILE + 1 - shape.widths[X]];
        let mut tuning = Self {
            tiling: Tiling {
                lanes,
                steps,
                ..smallest.tiling
            },
            coils: lanes,
            spreading: Spreading::Tiled(Team {
                threads_y: 1,
                threads_x: GENERAL_TILE.min(WARP / lanes),
                stage: WARP,
                load_ahead: false,
            }),
            ..smallest
        };
        tuning.estimate = match Trial::like(capabilities, problem, &tuning) {
            Some(trial) => trial.least(),
            None => return smallest,
        };
        tuning.estimate.seconds *= GENERAL_SLOWDOWN;
        tuning
    }

    /// For a device on which nothing else fits.
    fn smallest(problem: &Problem) -> Self {
        let shape = Shape::of(problem);
        let grid_bytes =
            (Layout::new(&problem.axes, 1).group_stride).saturating_mul(shape.complex_bytes);
        Self {
            tiling: Tiling {
                shape,
                lanes: 1,
                steps: [shape.widths[Z], 1, 1],
                band: 1,
                max_item_samples: MAX_ITEM_SAMPLES,
            },
            coils: 1,
            spreading: Spreading::Tiled(Team {
                threads_y: shape.widths[Y].min(4),
                threads_x: 8,
                stage: 1,
                load_ahead: false,
            }),
            interpolation: Interpolation::Cached,
            spreading_copy: SortedCopy::Never,
            interpolation_copy: SortedCopy::Never,
            has_buckets: false,
            runs: None,
            spreads_by_cells: false,
            grids_are_cached: false,
            is_large_volume: false,
            skips_corners: false,
            estimate: Estimate {
                seconds: f64::MAX,
                bytes: trial::bytes(problem, 1, grid_bytes),
            },
        }
    }
}
