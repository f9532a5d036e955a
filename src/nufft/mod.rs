//! The non-uniform FFT and its interpolation matrix.

mod cpu;
pub mod direct;
mod engine;
mod rows;
mod trajectory;

pub use trajectory::{Trajectory, Units};
