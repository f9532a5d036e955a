//! Keeps a radial or spiral trajectory round where its header would stretch it.
//!
//! Converters fill the encoded space as for a Cartesian scan: they double only x for an oversampled
//! readout, or give the number of spokes as y.

use super::nyquist::MIN_REACH;
use super::sorting::Sorted;
use crate::message::{refusal, rounded};
use crate::mri::TrajectoryUnit;
use crate::mri::units::{OVERSHOOT, ROUND_ENOUGH, Span};
use crate::scan::Hints;
use crate::scan::matrix::{HEADER_SLACK, Matrix};
use crate::{Hint, Note, Result, Topic};
use std::cmp::min_by;

/// 0 if the two are equal.
fn mismatch([x, y]: [f64; 2]) -> f64 {
    (x / y).ln().abs()
}

/// For x and y of a trajectory in this `unit`: the cycles per metre that the header makes of 1, and the
/// size of its voxels.
fn scales_and_voxels(sorted: &Sorted, unit: TrajectoryUnit) -> Option<[[f64; 2]; 2]> {
    let matrix = Matrix::new(&sorted.header, 2, &Hints::default()).ok()?;
    let scale = |axis: usize| {
        let own = &matrix.axes[axis];
        Some(unit.cycles(own.encoded, own.encoded_metres)? / own.encoded_metres?)
    };
    let [x, y, _] = matrix.voxels()?.voxel_size();
    Some([[scale(0)?, scale(1)?], [x, y]])
}

/// The factors for x and y that make it round. They are 1 unless it is round as it is stored, and the header
/// makes an ellipse of it that does not suit the image's voxels either.
pub(super) fn factors(
    sorted: &Sorted,
    spans: &[Span],
    unit: TrajectoryUnit,
    notes: &mut Vec<Note>,
) -> Result<[f64; 2]> {
    let kind = sorted.header.trajectory.as_str();
    let is_round = matches!(kind, "radial" | "goldenangle" | "spiral") && spans.len() > 1;
    let Some([scales, voxels]) = scales_and_voxels(sorted, unit).filter(|_| is_round) else {
        return Ok([1.0; 2]);
    };
    let stored = [0, 1].map(|axis| spans[axis].reach());
    let per_metre = [0, 1].map(|axis| stored[axis] * scales[axis]);
    let of_nyquist = [0, 1].map(|axis| 2.0 * per_metre[axis] * voxels[axis]);
    let is_stretched = |reaches| mismatch(reaches) > mismatch(stored) + HEADER_SLACK;
    if mismatch(stored) > -ROUND_ENOUGH.ln()
        || !is_stretched(per_metre)
        || !is_stretched(of_nyquist)
    {
        return Ok([1.0; 2]);
    }

    let (name, [x, y]) = (sorted.name(), per_metre.map(rounded));
    let fault = format!(
        "{name}: by the header's encoded space, its round trajectory would reach {x} cycles per metre along \
         x but {y} along y"
    );
    // The axis whose reach is nearer the Nyquist limit is taken to be right.
    let right = min_by(0, 1, |&a, &b| {
        of_nyquist[a]
            .ln()
            .abs()
            .total_cmp(&of_nyquist[b].ln().abs())
    });
    if !(MIN_REACH..=OVERSHOOT).contains(&of_nyquist[right]) {
        return Err(refusal!(
            "{fault}, and neither suits its voxels; mend the header, or pass ",
            Hint::Trajectory,
            " in ",
            Hint::Units.with_word(TrajectoryUnit::CyclesPerMetre)
        ));
    }
    let reach = rounded(per_metre[right]);
    let text = format!("{fault}; {reach} suits its voxels, and is taken for both");
    notes.push(Note::warning(Topic::Geometry, text));
    Ok(scales.map(|scale| scales[right] / scale))
}
