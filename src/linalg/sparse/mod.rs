//! Sparse matrices and their preconditioners.

mod csr;
mod derived;
mod elimination;
mod factors;
mod ilu;
mod interpolation;
mod matrix;
mod product;
mod schedule;
mod two_level;

pub use csr::Csr;
pub use ilu::Ilu;
pub use matrix::SparseMatrix;
pub use schedule::Schedule;
pub use two_level::TwoLevel;

/// The most rows and columns of a block. A thread holds one block.
const MAX_BLOCK: usize = 16;
