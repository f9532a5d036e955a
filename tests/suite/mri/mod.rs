//! The parts of MRI, and simulated scans that need them.

mod batches;
mod cartesian;
mod delays;
mod distortion;
mod dynamic;
mod encoding;
mod off_resonance;
mod phantom;
mod sets;
mod stacked;
mod trajectories;
