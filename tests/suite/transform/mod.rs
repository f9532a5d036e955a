//! The transform and its interpolation matrix.
