//! Trajectory generators and the analytic phantom.

mod distortion;
mod phantom;
#[path = "../../../examples/unwarp/simulation.rs"]
mod simulation;
mod trajectories;
