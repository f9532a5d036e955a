//! A model of the FFT's time on an H200, by which the planner compares grids.

use super::schedule::{Direction, Pass, schedule};
use super::transform::{initial_extent, needs_copy};
use super::tuning::Tuning;
use super::{Layout, MAX_GROUP_ELEMENTS};
use crate::backend::Capabilities;
use crate::fft::Axis;
use crate::scalar::Precision;

const LAUNCH_SECONDS: f64 = 2e-6;
const MEMORY_BYTES_PER_SECOND: f64 = 4.1e12;
/// Thread instructions on 32-bit words.
const INSTRUCTIONS_PER_SECOND: f64 = 3.6e13;

/// Estimated seconds for one direction of one group.
pub(crate) fn cost(
    capabilities: &Capabilities,
    precision: Precision,
    axes: &[Axis],
    layout: &Layout,
) -> f64 {
    if layout.group_stride > MAX_GROUP_ELEMENTS {
        return f64::INFINITY;
    }
    let tuning = Tuning::new(capabilities, precision);
    let passes = schedule(&tuning, axes, layout, Direction::Forward);
    let mut seconds = passes
        .iter()
        .map(|pass| pass_seconds(pass, precision))
        .sum();
    if needs_copy(axes) {
        let elements = layout.lanes * axes.iter().map(initial_extent).product::<usize>();
        let bytes = 2 * elements * precision.complex_bytes();
        seconds += LAUNCH_SECONDS + bytes as f64 / MEMORY_BYTES_PER_SECOND;
    }
    seconds
}

pub(super) fn pass_seconds(pass: &Pass, precision: Precision) -> f64 {
    let (transform, shape) = (&pass.transform, &pass.shape);
    let bytes = precision.complex_bytes();
    let ends = [&transform.from, &transform.to]
        .into_iter()
        .zip(pass.steps());
    let traffic = ends.map(|(end, step)| {
        let is_contiguous = shape.adjacent(step) == step;
        let row_bytes = (shape.lines * bytes) as f64;
        let waste = if is_contiguous { 0.0 } else { 8.0 / row_bytes };
        (transform.line_count() * end.window.count * bytes) as f64 * (1.0 + waste)
    });
    // Idle threads count, because they hold registers that could hide latency.
    let per_thread = shape.radices.iter().map(|&radix| {
        let per_point = 4.0 * (radix as f64).log2() + 8.0 + 2.0 * shape.parts as f64;
        (shape.rounds(radix) * radix) as f64 * per_point
    });
    let words = (precision.real_bytes() / 4) as f64;
    let instructions = (pass.tiles() * shape.threads) as f64 * per_thread.sum::<f64>() * words;
    let memory_seconds = traffic.sum::<f64>() / MEMORY_BYTES_PER_SECOND;
    LAUNCH_SECONDS + memory_seconds.hypot(instructions / INSTRUCTIONS_PER_SECOND)
}
