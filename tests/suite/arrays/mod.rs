//! Device arrays and their operations.
