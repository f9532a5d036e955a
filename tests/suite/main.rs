//! One test body for every device. See `support` for how devices are chosen.

#[macro_use]
mod arrays;
mod child;
mod exact;
mod extremes;
mod matrices;
mod mri;
mod reconstruction;
mod scale;
mod support;
mod transform;
