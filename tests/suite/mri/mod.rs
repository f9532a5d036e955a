//! Trajectory generators and the analytic phantom.

mod delays;
mod distortion;
mod phantom;
#[path = "../../../examples/unwarp/simulation.rs"]
mod simulation;
mod stacked;
mod trajectories;
