//! Extreme arguments for transforms.
