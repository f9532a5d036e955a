//! Trajectory generators and the analytic phantom.

mod phantom;
mod trajectories;
