//! The non-uniform FFT and its interpolation matrix.

mod engine;
mod rows;
mod trajectory;

pub use trajectory::{Trajectory, Units};
