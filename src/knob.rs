//! Overrides of tuning decisions, for calibrating the cost models.

use std::cell::RefCell;

thread_local!(static KNOBS: RefCell<String> = RefCell::default());

/// Sets this thread's overrides, as `NAME=1,2 OTHER=3`.
pub fn set_knobs(text: &str) {
    KNOBS.set(text.into());
}

pub(crate) fn knob(name: &str) -> Option<Vec<usize>> {
    KNOBS.with_borrow(|text| {
        let mut values = text
            .split(' ')
            .filter_map(|word| word.strip_prefix(name)?.strip_prefix('='));
        Some(values.next()?.split(',').flat_map(str::parse).collect())
    })
}

/// Leaves out the FFT.
pub static SKIP: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);

thread_local!(pub(crate) static NOTE: RefCell<String> = RefCell::default());

/// What this thread's last plan chose.
pub fn note() -> String {
    NOTE.take()
}

pub(crate) fn get() -> String {
    KNOBS.with_borrow(String::clone)
}

pub(crate) fn skip() -> bool {
    SKIP.load(std::sync::atomic::Ordering::Relaxed) == 1
}
