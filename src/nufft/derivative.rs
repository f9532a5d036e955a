//! Derivatives with respect to the trajectory.
