//! Which of a file's several measurements is meant.

use super::uses::has_image_data;
use crate::Result;
use crate::io::{Format, Input, Purpose, RawData, Record};

/// The one that the name asks for, or the only one, or Siemens's last. Otherwise it is the only one with images that no other
/// depends on, and comes with its name: the others are noise scans and the scanner's adjustments.
pub(in crate::scan) fn main_measurement(input: &Input) -> Result<(RawData, Option<String>)> {
    let error = match input.raw() {
        Err(error) if input.name().is_none() && input.format() == Format::Ismrmrd => error,
        only => return Ok((only?, None)),
    };
    let is_imaging =
        |record: &Record| has_image_data(record) && record.purpose != Purpose::Calibration;
    let mut candidates = Vec::new();
    for (name, raw) in input.measurements()? {
        match raw {
            Ok(raw) if raw.records().iter().any(is_imaging) => candidates.push((raw, Some(name))),
            Ok(raw) if !raw.records().iter().any(has_image_data) => {}
            _ => return Err(error),
        }
    }
    let headers: Vec<_> = candidates
        .iter()
        .map(|(raw, _)| raw.header().clone())
        .collect();
    candidates.retain(|(raw, _)| !headers.iter().any(|other| other.depends_on(raw.header())));
    match candidates.pop() {
        Some(only) if candidates.is_empty() => Ok(only),
        _ => Err(error),
    }
}
