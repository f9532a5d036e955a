//! Whether threads work on one group of coils together, or each on groups of its own.

use super::grouping::Grouping;
use crate::nufft::engine::{Problem, Room};

/// A shared grid moves between the cores' caches in every pass, and each pass ends in a wait. So each
/// thread has a grid of its own where grids are this small and the groups divide evenly,
const SMALL_GRID_BYTES: usize = 1 << 20;
/// and up to this size where each thread gets so many groups,
const LARGE_GRID_BYTES: usize = 16 << 20;
const MANY_GROUPS: usize = 4;
/// if the room holds the grids so many times over.
const ROOM_MARGIN: u64 = 8;

#[derive(Clone, Copy)]
pub(super) struct Sharing {
    groups: usize,
    is_uniform: bool,
    grid_bytes: usize,
    spare_bytes: u64,
}

impl Sharing {
    pub fn new(problem: &Problem, grouping: &Grouping) -> Self {
        Self {
            groups: grouping.len(),
            is_uniform: grouping.is_uniform(),
            grid_bytes: (grouping.grid_reals()).saturating_mul(problem.precision.real_bytes()),
            spare_bytes: match problem.room {
                Room::Bytes(room) => room / ROOM_MARGIN,
                Room::Least => 0,
            },
        }
    }

    /// How many threads take groups, and how many work within each group.
    pub fn threads(self, serial: bool) -> (usize, usize) {
        match serial {
            true => (1, 1),
            false => self.among(rayon::current_num_threads()),
        }
    }

    fn among(self, threads: usize) -> (usize, usize) {
        let many = self.groups >= MANY_GROUPS * threads;
        let private = if self.grid_bytes <= SMALL_GRID_BYTES {
            many || (self.is_uniform && self.groups.is_multiple_of(threads))
        } else {
            many && self.grid_bytes <= LARGE_GRID_BYTES
                && (threads * self.grid_bytes) as u64 <= self.spare_bytes
        };
        if private { (threads, 1) } else { (1, threads) }
    }
}

#[cfg(test)]
mod tests {
    use super::Sharing;

    #[test]
    fn large_grids_are_private_only_with_many_groups_and_memory_to_spare() {
        let among_four = |groups, grid_mib: usize, spare_mib: u64| {
            let sharing = Sharing {
                groups,
                is_uniform: true,
                grid_bytes: grid_mib << 20,
                spare_bytes: spare_mib << 20,
            };
            sharing.among(4)
        };
        assert_eq!(among_four(4, 1, 0), (4, 1));
        assert_eq!(among_four(5, 1, 0), (1, 4));
        assert_eq!(among_four(17, 8, 32), (4, 1));
        assert_eq!(among_four(17, 8, 31), (1, 4));
        assert_eq!(among_four(12, 8, 1000), (1, 4));
        assert_eq!(among_four(17, 17, 1000), (1, 4));
    }
}
