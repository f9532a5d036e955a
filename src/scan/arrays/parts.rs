//! Samples that were saved as real numbers, with an axis for their real and imaginary parts.

use std::f64::consts::TAU;

use super::data_axes::alternatives;
use crate::io::Variable;
use crate::message::refusal;
use crate::scan::Hints;
use crate::{Hint, Note, Result, Topic};

/// Some phase of a scan is farther from zero than this, in radians.
const MIN_PHASE_REACH: f64 = 3.0;

/// Whether the first of each pair is never negative, and the second ranges as a phase does.
fn holds_magnitudes_and_phases(pairs: &Variable) -> Result<bool> {
    let (mut least, mut reach) = (0f64, 0f64);
    pairs.for_each_run(|run| {
        for value in run.values() {
            least = least.min(value.re);
            reach = reach.max(value.im.abs());
        }
    })?;
    Ok(least == 0.0 && (MIN_PHASE_REACH..=f64::from(TAU as f32)).contains(&reach))
}

/// K-space is complex, so in a real array an axis of length 2 holds the parts, unless a hint names it or
/// the trajectory, whose axes have these `lengths`, needs it.
pub(super) fn as_complex(
    data: &Variable,
    lengths: &[usize],
    hints: &Hints,
    notes: &mut Vec<Note>,
) -> Result<Variable> {
    let shape = data.shape();
    let mut named = hints.kspace_axes.clone().unwrap_or_default();
    let needed = if named.is_empty() {
        lengths.iter().filter(|&&length| length == 2).count()
    } else {
        0
    };
    named.extend(hints.named_axes().iter().map(|&(_, axis)| axis));
    let mut axes: Vec<_> = (0..shape.len()).collect();
    axes.retain(|axis| shape[*axis] == 2 && !named.contains(axis));
    if data.is_complex() || data.size() <= 2 || axes.len() <= needed {
        return Ok(data.clone());
    }
    let &[axis] = &axes[..] else {
        let axes = alternatives(&axes);
        return Err(refusal!(
            "{data}: it is real, and axis {axes} of {shape:?} could hold real and imaginary parts; save it \
             as complex numbers, or pass ",
            Hint::CoilAxis,
            " if the other holds the coils"
        ));
    };
    let complex = data.with_parts_along(axis);
    if holds_magnitudes_and_phases(&complex)? {
        return Err(refusal!(
            "{data}: axis {axis} of {shape:?} looks like magnitudes and phases; save it as complex numbers"
        ));
    }
    let text = format!("axis {axis} of {shape:?} holds real and imaginary parts");
    notes.push(Note::new(Topic::Axes, text));
    Ok(complex)
}
