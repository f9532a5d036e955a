//! Trajectories and phantoms for MRI.
