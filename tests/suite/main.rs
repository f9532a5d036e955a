//! One test body for every device. See `support` for how devices are chosen.

mod arrays;
mod child;
mod mri;
mod reconstruction;
mod support;
mod transform;
