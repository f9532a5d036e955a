//! One test body for every device. See `support` for how devices are chosen.

mod arrays;
mod mri;
mod support;
mod transform;
