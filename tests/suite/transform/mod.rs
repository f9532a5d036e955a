//! The transform and its interpolation matrix.

mod direct_sum;
