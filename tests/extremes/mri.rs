//! Extreme arguments for mri.
