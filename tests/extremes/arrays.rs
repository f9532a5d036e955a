//! Extreme arguments for arrays.
