//! Gradient delays.
