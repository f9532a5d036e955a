//! Where the counters of a Cartesian scan put its samples.

use ndarray::Array2;

use crate::Result;
use crate::cpu::zeroed_vec;
use crate::io::{EncodingHeader, RawData};

/// The steps that some records take along one phase encoding.
#[derive(Clone, Copy)]
pub(super) struct StepRange {
    pub least: u16,
    pub most: u16,
}

impl StepRange {
    pub fn of(raw: &RawData, records: &[usize], axis: usize) -> Self {
        let steps = || {
            records
                .iter()
                .map(|&index| raw.records()[index].steps[axis])
        };
        Self {
            least: steps().min().unwrap_or(0),
            most: steps().max().unwrap_or(0),
        }
    }

    pub fn middle(self) -> u16 {
        self.least + (self.most - self.least).div_ceil(2)
    }
}

/// The header's centre of each phase encoding, unless the records then fall outside the matrix.
pub(super) fn centres(raw: &RawData, records: &[usize], header: &EncodingHeader) -> [u16; 2] {
    [0, 1].map(|axis| {
        let range = StepRange::of(raw, records, axis);
        let half = (header.encoded.matrix[axis + 1] / 2) as u16;
        let fits = |centre: &u16| {
            let reach = centre
                .abs_diff(range.least)
                .max(centre.abs_diff(range.most));
            reach <= half + u16::from(half > 0)
        };
        let mut candidates = header.centres[axis].into_iter().chain([half]);
        candidates.find(fits).unwrap_or(range.middle())
    })
}

/// `[samples, 3]`, in cycles per encoded field of view. A record whose centre sample is not one of its
/// own is taken to be centred.
pub(in crate::scan) fn positions(
    raw: &RawData,
    records: &[usize],
    centres: [u16; 2],
) -> Result<Array2<f64>> {
    let mut points = zeroed_vec::<[f64; 3]>(raw.sample_count(records))?;
    let mut start = 0;
    for &index in records {
        let record = &raw.records()[index];
        let given = record
            .centre_sample
            .filter(|&sample| sample < record.length);
        let centre = given.unwrap_or(record.length / 2) as f64;
        let [y, z] = [0, 1].map(|axis| f64::from(record.steps[axis]) - f64::from(centres[axis]));
        for (point, sample) in points[start..].iter_mut().zip(record.kept.clone()) {
            let x = if record.is_reversed {
                record.length - 1 - sample
            } else {
                sample
            };
            *point = [x as f64 - centre, y, z];
        }
        start += record.kept.len();
    }
    Ok(points.into())
}
