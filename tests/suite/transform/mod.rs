//! The transform and its interpolation matrix.
//!
//! A heavy test has `large` or `sweep` in its path. Race detectors skip those, and `small` takes
//! them through every kernel.

mod accuracy_sweep;
mod coordinates;
mod crowding;
mod derivatives;
mod devices;
mod direct_sum;
mod explicit;
mod interface;
mod large_shapes;
pub mod measure;
pub mod memory;
mod normal;
mod pell;
mod pynufft;
mod refusals;
mod reproducibility;
mod set_points;
mod small;
mod type3;
