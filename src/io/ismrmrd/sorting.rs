//! Which records are noise, calibration or part of which image, and which are skipped.

use std::collections::BTreeMap;
use std::io;

use super::header::Encoding;
use super::records::{Counters, Record};
use crate::io::invalid;

const NOISE: u32 = 19;
const CALIBRATION: u32 = 20;
const CALIBRATION_AND_IMAGING: u32 = 21;
const NOT_IMAGING: [(u32, &str); 8] = [
    (23, "navigator"),
    (24, "phase correction"),
    (26, "feedback"),
    (27, "dummy scan"),
    (28, "feedback"),
    (29, "surface coil correction"),
    (30, "phase stabilisation"),
    (31, "phase stabilisation"),
];

pub(super) type Groups = BTreeMap<Counters, Vec<Record>>;

#[derive(Default)]
pub(super) struct Sorted {
    pub imaging: Groups,
    /// Only of scans with records that are for nothing else.
    pub calibration: Groups,
    pub noise: Vec<Record>,
    pub skipped: BTreeMap<&'static str, usize>,
}

fn other_purpose(record: &Record) -> Option<&'static str> {
    let flagged = NOT_IMAGING.iter().find(|(flag, _)| record.has(*flag));
    (flagged.map(|(_, purpose)| *purpose))
        .or((record.kept.is_empty() || record.coils == 0).then_some("empty"))
}

fn only_calibrates(record: &Record) -> bool {
    record.has(CALIBRATION) && !record.has(CALIBRATION_AND_IMAGING)
}

/// A record of the kind that holds most of the image data.
pub(super) fn typical(records: &[Record]) -> io::Result<Record> {
    let mut kinds = BTreeMap::new();
    for record in records
        .iter()
        .filter(|record| other_purpose(record).is_none() && !record.has(NOISE))
    {
        let kind = (
            record.encoding,
            record.coils,
            record.columns,
            record.kept.len() > 1,
        );
        let (samples, _) = kinds
            .entry((only_calibrates(record), kind))
            .or_insert((0, record));
        *samples += record.kept.len();
    }
    let most = kinds
        .into_iter()
        .max_by_key(|&((calibrates, _), (samples, _))| (!calibrates, samples));
    most.map(|(_, (_, record))| record.clone()).ok_or_else(|| {
        invalid(format_args!(
            "none of its {} records is imaging data",
            records.len()
        ))
    })
}

fn reason_to_skip(record: &Record, typical: &Record) -> Option<&'static str> {
    other_purpose(record).or(match record.has(NOISE) {
        true => (record.coils != typical.coils).then_some("noise of other coils"),
        false if record.encoding != typical.encoding => Some("another encoding"),
        false if record.kept.len() == 1 && typical.kept.len() > 1 => Some("one sample"),
        false if record.columns == 0 && typical.columns > 0 => Some("no trajectory"),
        false => None,
    })
}

pub(super) fn sort(
    records: Vec<Record>,
    typical: &Record,
    encoding: &Encoding,
) -> io::Result<Sorted> {
    let mut sorted = Sorted::default();
    let in_place = encoding.calibrates_in_place || only_calibrates(typical);
    let has_calibration_scan = !in_place
        && (records.iter())
            .any(|record| only_calibrates(record) && reason_to_skip(record, typical).is_none());
    for mut record in records {
        if let Some(reason) = reason_to_skip(&record, typical) {
            *sorted.skipped.entry(reason).or_default() += 1;
            continue;
        }
        record.check()?;
        if record.has(NOISE) {
            record.columns = 0;
            sorted.noise.push(record);
            continue;
        }
        if (record.coils, record.columns) != (typical.coils, typical.columns) {
            let [odd, usual] = [&record, typical].map(
                |Record {
                     index,
                     coils,
                     columns,
                     ..
                 }| {
                    format!("record {index} has {coils} coils and {columns} trajectory columns")
                },
            );
            return Err(invalid(format_args!("{odd}, but {usual}")));
        }
        if has_calibration_scan && (record.has(CALIBRATION) || record.has(CALIBRATION_AND_IMAGING))
        {
            sorted
                .calibration
                .entry(record.counters)
                .or_default()
                .push(record.clone());
        }
        if in_place || !only_calibrates(&record) {
            sorted
                .imaging
                .entry(record.counters)
                .or_default()
                .push(record);
        }
    }
    Ok(sorted)
}
