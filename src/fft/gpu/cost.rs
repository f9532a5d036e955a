//! A model of the FFT's time on an H200, by which the planner compares grids.

use super::joined::Joined;
use super::schedule::{Direction, Pass, schedule};
use super::transform::{initial_extent, needs_copy};
use super::tuning::{SECTOR_BYTES, Tuning};
use super::{Layout, MAX_GROUP_ELEMENTS};
use crate::backend::Capabilities;
use crate::fft::Axis;
use crate::scalar::Precision;

const LAUNCH_SECONDS: f64 = 2e-6;
const MEMORY_BYTES_PER_SECOND: f64 = 4.4e12;
/// Thread instructions on 32-bit words.
const INSTRUCTIONS_PER_SECOND: f64 = 2.5e13;

/// What a prime factor of a radix adds to the instructions for each point, and what a stage takes besides.
const FACTOR_INSTRUCTIONS: [(usize, f64); 4] = [(2, 2.6), (3, 6.0), (5, 9.5), (7, 13.0)];
const STAGE_INSTRUCTIONS: f64 = 10.0;

/// What each row of strided lines wastes, and each contiguous run that ends inside a memory sector.
const ROW_WASTE_BYTES: f64 = 24.0;
const SPLIT_RUN_WASTE_BYTES: f64 = 100.0;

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
    let joined = match &passes[..] {
        [first, second, ..] if capabilities.groups_can_wait => Joined::of(&tuning, [first, second]),
        _ => None,
    };
    // Joined passes meet in the cache. So do those of a volume that is too small to be joined.
    let first = joined
        .iter()
        .flat_map(|joined| joined.passes.iter().zip([[true, false], [false, true]]));
    let others = passes[2 * usize::from(joined.is_some())..]
        .iter()
        .map(|pass| (pass, [true; 2]));
    let mut seconds = first
        .chain(others)
        .map(|(pass, in_memory)| pass_seconds(pass, precision, in_memory))
        .sum();
    if needs_copy(axes) {
        let elements = layout.lanes * axes.iter().map(initial_extent).product::<usize>();
        let bytes = 2 * elements * precision.complex_bytes();
        seconds += LAUNCH_SECONDS + bytes as f64 / MEMORY_BYTES_PER_SECOND;
    }
    seconds
}

/// `in_memory` says which of its ends do not stay in the cache.
pub(super) fn pass_seconds(pass: &Pass, precision: Precision, in_memory: [bool; 2]) -> f64 {
    let (transform, shape) = (&pass.transform, &pass.shape);
    let bytes = precision.complex_bytes();
    let radices = [shape.radices[0], shape.radices[shape.radices.len() - 1]];
    let traffic = (0..2).filter(|&side| in_memory[side]).map(|side| {
        let (end, step) = ([&transform.from, &transform.to][side], pass.steps()[side]);
        // Neighbouring threads reach this many bytes with one instruction.
        let run_bytes = pass.length / radices[side] * step * bytes;
        let waste = if shape.adjacent(step) != step {
            ROW_WASTE_BYTES / (shape.lines * bytes) as f64
        } else if run_bytes.is_multiple_of(SECTOR_BYTES) || shape.radices.len() == 1 {
            0.0
        } else {
            SPLIT_RUN_WASTE_BYTES / run_bytes as f64
        };
        (transform.line_count() * end.window.count * bytes) as f64 * (1.0 + waste)
    });
    // Idle threads count, because they hold registers that could hide latency.
    let per_thread = shape.radices.iter().map(|&radix| {
        let per_point =
            butterfly_instructions(radix) + STAGE_INSTRUCTIONS + 2.0 * shape.parts as f64;
        (shape.rounds(radix) * radix) as f64 * per_point
    });
    let words = (precision.real_bytes() / 4) as f64;
    let instructions = (pass.tiles() * shape.threads) as f64 * per_thread.sum::<f64>() * words;
    let memory_seconds = traffic.sum::<f64>() / MEMORY_BYTES_PER_SECOND;
    LAUNCH_SECONDS + memory_seconds.hypot(instructions / INSTRUCTIONS_PER_SECOND)
}

/// For each point.
fn butterfly_instructions(mut radix: usize) -> f64 {
    let mut sum = 0.0;
    for (prime, instructions) in FACTOR_INSTRUCTIONS {
        while radix.is_multiple_of(prime) {
            (radix, sum) = (radix / prime, sum + instructions);
        }
    }
    sum
}
