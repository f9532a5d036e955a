//! An estimate of the FFT's time, in nanoseconds on one Zen 4 core.

use fearless_simd::Level;

use super::layout::{Layout, as_three, is_single};
use super::line::radices;
use crate::cpu::simd::{Simd, Vector, with_simd};
use crate::fft::{Axis, next_smooth};
use crate::scalar::Precision;

/// Work that is estimated to be shorter than this is not worth waking other threads for.
pub(crate) const SERIAL_SECONDS: f64 = 1e-4;

/// Moving one element of a line into scratch memory and out again, and what memory adds to that.
const PER_COPY: f64 = 12.0;
const PER_UNCACHED_COPY: f64 = 10.0;

/// About how much of the last-level cache a grid can count on.
const CACHED_BYTES: f64 = (8 << 20) as f64;

/// The reals in one of the host's widest vectors.
pub(crate) fn host_lanes(precision: Precision) -> usize {
    fn vector_bytes<S: Simd>(_: S) -> usize {
        size_of::<Vector<f32, S>>()
    }
    with_simd!(Level::new(), simd => vector_bytes(simd)) / precision.real_bytes()
}

/// The share of an array that a pass over it must fetch from memory.
pub(crate) fn uncached_share(bytes: usize) -> f64 {
    (1.0 - CACHED_BYTES / bytes as f64).max(0.0)
}

/// One transform of a group, in either direction.
pub(crate) fn nanoseconds(axes: &[Axis], layout: &Layout, lanes: usize, uncached: f64) -> f64 {
    let [z, y, _] = as_three(axes, 1.0, |axis| axis.modes as f64 / axis.cells as f64);
    let mut transformed = as_three(axes, false, |axis| axis.correction.is_some());
    if is_single(axes) {
        transformed = [false, transformed[2] && layout.shape[1] > 1, transformed[2]];
    }
    let copy = PER_COPY + PER_UNCACHED_COPY * uncached;
    let lines = [1.0, z, z * y];
    let pass = |axis: usize| {
        if transformed[axis] {
            lines[axis] * (copy + per_element(layout.shape[axis]))
        } else {
            0.0
        }
    };
    // The pass along the last axis also moves the images.
    let total = (0..3).map(pass).sum::<f64>() + lines[2] * copy / 2.0;
    total * (layout.reals() / (2 * lanes)) as f64
}

fn per_element(len: usize) -> f64 {
    match radices(len) {
        Some(radices) => radices.iter().map(|&radix| 1.4 + 0.11 * radix as f64).sum(),
        // rustfft, which at worst makes a convolution of it.
        None => 3.0 * (PER_COPY + per_element(next_smooth(2 * len - 1))),
    }
}
