//! Stacks of stars or spirals.
