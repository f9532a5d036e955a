//! Cartesian readouts whose header is wrong about their oversampling.

use super::steps::StepRange;
use crate::io::{EncodingHeader, RawData};
use crate::scan::matrix::HEADER_SLACK;

/// The factors that readouts are oversampled by.
const FACTORS: [usize; 2] = [2, 4];

/// Lines that span less of their matrix belong to a scan of low resolution, whose readouts are short too.
const MIN_RESOLUTION: f64 = 0.6;

/// Whether `count` cells are those of a matrix of this `length`, but for a scanner's rounding.
fn is_about(count: usize, length: usize) -> bool {
    count.abs_diff(length) as f64 <= 2.0 + HEADER_SLACK * length as f64
}

pub(super) fn is_within(count: usize, length: usize) -> bool {
    count <= length || is_about(count, length)
}

/// The longest readout, and the ranges of the two phase encodings.
pub(super) fn cell_counts(raw: &RawData, records: &[usize]) -> [usize; 3] {
    let lengths = records.iter().map(|&index| raw.records()[index].kept.len());
    let [lines, partitions] = [0, 1].map(|axis| StepRange::of(raw, records, axis).count());
    [lengths.max().unwrap_or(0), lines, partitions]
}

/// Fits the encoded space to records with these [`cell_counts`] and these `spans` about the centre, if their
/// lines suit it and their readouts differ from it by a factor of oversampling. It then says what it took them for.
pub(super) fn correct_header(
    header: &mut EncodingHeader,
    counts: [usize; 3],
    spans: [usize; 3],
) -> Option<String> {
    let (encoded, image) = (&mut header.encoded, &header.reconstructed);
    let ([readout, lines, _], [length, height, _]) = (spans, encoded.matrix);
    if header.ramps.is_some() || is_about(readout, length) || !is_within(counts[1], height) {
        return None;
    }
    let views = encoded.field_of_view[0].zip(image.field_of_view[0]);
    let is_wider_by = |factor: usize| {
        views.is_none_or(|(all, kept)| (all / kept / factor as f64 - 1.0).abs() < HEADER_SLACK)
    };
    for factor in FACTORS {
        if is_about(readout, factor * length) && !is_within(counts[0], length) {
            // Some writers widen the field of view, but not the matrix.
            if !(length == image.matrix[0] && is_wider_by(factor)) {
                encoded.field_of_view[0] = encoded.field_of_view[0].map(|all| all * factor as f64);
            }
            encoded.matrix[0] *= factor;
            return Some(format!(
                "its readouts are {factor} times as long as its header says, and are taken to be oversampled"
            ));
        }
        if length == factor * image.matrix[0]
            && is_wider_by(factor)
            && is_about(readout, image.matrix[0])
            && lines as f64 >= MIN_RESOLUTION * height as f64
        {
            encoded.matrix[0] = image.matrix[0];
            encoded.field_of_view[0] = image.field_of_view[0];
            return Some(format!(
                "its readouts are 1/{factor} as long as its header says, and are taken to be no longer oversampled"
            ));
        }
    }
    None
}
