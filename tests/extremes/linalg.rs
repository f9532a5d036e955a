//! Extreme arguments for linalg.
