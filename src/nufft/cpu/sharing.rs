//! Whether threads work on one group of coils together, or each on groups of its own.

use super::grouping::Grouping;
use super::schedule::Schedule;
use crate::nufft::engine::Problem;

/// A shared grid moves between the cores' caches in every pass, and each pass ends in a wait. So each
/// thread has a grid of its own where grids are this small and the groups divide evenly,
const SMALL_GRID_BYTES: usize = 1 << 20;
/// and up to this size where each thread gets so many groups,
const LARGE_GRID_BYTES: usize = 16 << 20;
const MANY_GROUPS: usize = 4;
/// if the spare memory holds the grids so many times over.
const MEMORY_MARGIN: usize = 16;

/// No sum's order depends on it, so even a reproducible plan may go by the memory that is free.
#[derive(Clone, Copy)]
pub(super) struct Sharing {
    groups: usize,
    is_uniform: bool,
    is_small: bool,
    /// Fixed when the plan is made, so that a run on another pool allocates no large grid.
    large_grids: usize,
    most_threads: usize,
}

impl Sharing {
    pub fn new(problem: &Problem, grouping: &Grouping, spare_bytes: u64) -> Self {
        let (groups, threads) = (grouping.len(), rayon::current_num_threads());
        let real_bytes = problem.precision.real_bytes();
        let grid_bytes = grouping.grid_reals().saturating_mul(real_bytes);
        let partial_bytes = Schedule::MAX_SHARED * grouping.tile_reals() * real_bytes;
        let is_worth_it = grid_bytes <= LARGE_GRID_BYTES
            && groups >= MANY_GROUPS * threads
            && (MEMORY_MARGIN * threads * (grid_bytes + partial_bytes)) as u64 <= spare_bytes;
        Self {
            groups,
            is_uniform: grouping.is_uniform(),
            is_small: grid_bytes <= SMALL_GRID_BYTES,
            large_grids: if is_worth_it { threads } else { 1 },
            most_threads: usize::MAX,
        }
    }

    pub fn at_most(self, most_threads: usize) -> Self {
        Self {
            most_threads,
            ..self
        }
    }

    /// How many threads take groups, and how many work within each group.
    pub fn threads(self, serial: bool) -> (usize, usize) {
        let threads = if serial {
            1
        } else {
            rayon::current_num_threads().min(self.most_threads)
        };
        let is_balanced = self.groups >= MANY_GROUPS * threads
            || (self.is_uniform && self.groups.is_multiple_of(threads));
        if (self.is_small && is_balanced) || threads <= self.large_grids {
            (threads, 1)
        } else {
            (1, threads)
        }
    }
}

/// The sizes of what a plan allocates, by who needs one.
pub(super) struct BlockBytes {
    /// Once for the plan.
    pub records: u64,
    /// For each thread that takes groups.
    pub grid: usize,
    pub partials: usize,
    /// The scratch memory of an FFT that only that thread runs, if it exceeds [`Self::scratch`], or else zero.
    pub long_line: usize,
    /// For every thread.
    pub scratch: usize,
}

impl BlockBytes {
    /// For a result of [`Sharing::threads`].
    pub fn total(&self, (outer, inner): (usize, usize)) -> u64 {
        let of_group = self.grid + self.partials + self.long_line + inner * self.scratch;
        self.records + (outer * of_group) as u64
    }

    /// Lowers the number of threads until they take at most half of what one would leave of `available`.
    /// A reproducible plan does this where another would take a smaller grid, which changes its bits.
    pub fn fitted(&self, sharing: Sharing, available: u64) -> Sharing {
        let most_bytes = self.total((1, 1)).midpoint(available);
        let fits = |sharing: &Sharing| self.total(sharing.threads(false)) <= most_bytes;
        let fewer = (2..rayon::current_num_threads())
            .rev()
            .map(|threads| sharing.at_most(threads));
        let mut choices = std::iter::once(sharing).chain(fewer);
        choices.find(fits).unwrap_or(sharing.at_most(1))
    }
}
