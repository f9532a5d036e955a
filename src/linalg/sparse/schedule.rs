//! The order in which rows are eliminated: in stages, whose rows do not touch each other.

use super::SparseMatrix;
use crate::Result;
use crate::array::grouped;
use crate::cpu::zeroed_vec;

/// How an [`Ilu`](super::Ilu) finds rows that can be worked on at once.
///
/// ```
/// use larmor::Device;
/// use larmor::linalg::{Ilu, Schedule, SparseMatrix};
///
/// let (starts, columns) = ([0, 2, 5, 7], [0, 1, 0, 1, 2, 1, 2]);
/// let chain = SparseMatrix::<f32>::new([3, 3], &starts, &columns, &[2.0, 1.0, 1.0, 2.0, 1.0, 1.0, 2.0])?;
/// assert_eq!(Ilu::new(&Device::cpu(), &chain, Schedule::Levels)?.stage_count(), 3);
/// assert_eq!(Ilu::new(&Device::cpu(), &chain, Schedule::Colours)?.stage_count(), 2);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Schedule {
    /// The factors are those of the rows in their own order. A grid takes as many stages as the sum of
    /// its lengths, and each is a launch.
    Levels,
    /// The rows are reordered by a greedy colouring. A grid takes two stages or a few, and a solver
    /// somewhat more iterations.
    #[default]
    Colours,
}

impl Schedule {
    /// Where each stage starts, and the rows stage after stage. A matrix and its adjoint get the same.
    pub(super) fn stages<E>(
        self,
        matrix: &SparseMatrix<E>,
        adjoint: &SparseMatrix<E>,
    ) -> Result<(Vec<u32>, Vec<u32>)> {
        let rows = matrix.block_rows();
        let mut stages = zeroed_vec::<u32>(rows)?;
        // The last row that had a neighbour of each colour, plus one.
        let mut seen_by = vec![0];
        for row in 0..rows {
            let neighbours = [matrix, adjoint]
                .into_iter()
                .flat_map(|side| &side.columns[side.entries(row)]);
            let earlier = neighbours
                .map(|&column| column as usize)
                .filter(|&column| column < row);
            let taken = earlier.map(|column| stages[column] as usize);
            let stage = match self {
                Self::Levels => taken.max().map_or(0, |last| last + 1),
                Self::Colours => {
                    for colour in taken {
                        seen_by[colour] = row + 1;
                    }
                    seen_by.iter().take_while(|&&last| last == row + 1).count()
                }
            };
            stages[row] = stage as u32;
            seen_by.resize(seen_by.len().max(stage + 1), 0);
        }
        grouped(seen_by.len(), rows, |row| stages[row] as usize)
    }
}
