//! One test body for every device. See `support` for how devices are chosen.

mod support;
