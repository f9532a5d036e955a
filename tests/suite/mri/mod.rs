//! Trajectories and phantoms.
