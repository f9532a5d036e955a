//! What each record is for, by its flags and its encoding.

use std::collections::{BTreeMap, BTreeSet};

use super::stack::{ImageRecords, key_of};
use crate::io::{Purpose, RawData, Record};
use crate::message::refusal;
use crate::{Hint, Result};

/// Why records are left out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::scan) enum Skip {
    /// They were never meant for the images, or the caller asked for others.
    Unneeded(&'static str),
    /// They were meant for the images or their maps, so users must be told.
    Unusable(&'static str),
}

fn is_empty(record: &Record) -> bool {
    record.kept.is_empty() || record.coils == 0
}

/// Whether a record could be part of an image, if only for lack of any other.
pub(super) fn has_image_data(record: &Record) -> bool {
    !matches!(record.purpose, Purpose::Noise | Purpose::Other(_)) && !is_empty(record)
}

/// A record of the kind that holds the most samples. Calibration counts only if there is nothing else.
fn typical(raw: &RawData, encoding: Option<usize>) -> Result<Record> {
    let mut kinds = BTreeMap::new();
    let is_meant = |record: &&Record| encoding.is_none_or(|index| index == record.encoding);
    let records = raw.records().iter().filter(is_meant);
    for record in records.filter(|record| has_image_data(record)) {
        let is_imaging = record.purpose != Purpose::Calibration;
        let kind = (
            record.encoding,
            record.coils,
            record.columns,
            record.kept.len() > 1,
        );
        let (samples, _) = kinds.entry((is_imaging, kind)).or_insert((0, record));
        *samples += record.kept.len();
    }
    let has_noise = || {
        raw.records()
            .iter()
            .any(|record| record.purpose == Purpose::Noise)
    };
    let most = kinds
        .into_iter()
        .max_by_key(|&((is_imaging, _), (samples, _))| (is_imaging, samples));
    match (most, encoding) {
        (Some((_, (_, record))), _) => Ok(record.clone()),
        (None, Some(index)) => {
            let (name, hint) = (raw.path().display(), Hint::Encoding.with_count(index));
            Err(refusal!("{name}: it has no images for ", hint))
        }
        (None, None) if raw.header().is_cut_short => {
            Err(raw.damaged("it is cut short before its first image"))
        }
        (None, None) if has_noise() => {
            let name = raw.path().display();
            Err(refusal!(
                "{name}: it has a noise scan, but no imaging data; pass it beside another scan, as ",
                Hint::Noise
            ))
        }
        (None, None) => Err(raw.damaged(format_args!(
            "none of its {} records is imaging data",
            raw.records().len()
        ))),
    }
}

/// The records by their flags and loop counters alone.
pub(super) struct RecordUses {
    pub typical: Record,
    pub encodings: BTreeSet<usize>,
    pub other_encodings: BTreeSet<usize>,
    pub images: ImageRecords,
    pub calibration: Vec<usize>,
    pub skipped: BTreeMap<Skip, usize>,
}

impl RecordUses {
    pub fn new(raw: &RawData, encoding: Option<usize>) -> Result<Self> {
        let typical = typical(raw, encoding)?;
        let header = raw.encoding(typical.encoding)?;
        let is_imaging = |record: &&Record| {
            record.purpose == Purpose::Imaging && !is_empty(record) && record.kept.len() > 1
        };
        let imaging = raw.records().iter().filter(is_imaging);
        let mut used: BTreeSet<_> = imaging.map(|record| record.encoding).collect();
        used.insert(typical.encoding);
        let (encodings, other_encodings) = used.into_iter().partition(|&index| match encoding {
            Some(chosen) => index == chosen,
            None => raw.encoding(index).is_ok_and(|own| own == header),
        });
        let mut uses = Self {
            typical,
            encodings,
            other_encodings,
            images: ImageRecords::new(),
            calibration: Vec::new(),
            skipped: BTreeMap::new(),
        };
        for index in 0..raw.records().len() {
            if let Some(reason) = uses.add(raw, index)? {
                *uses.skipped.entry(reason).or_default() += 1;
            }
        }
        Ok(uses)
    }

    /// Gives the reason if the record is skipped.
    fn add(&mut self, raw: &RawData, index: usize) -> Result<Option<Skip>> {
        let (record, typical) = (&raw.records()[index], &self.typical);
        let has_image_encoding = self.encodings.contains(&record.encoding);
        let only_calibrates = match record.purpose {
            Purpose::Calibration => typical.purpose != Purpose::Calibration,
            Purpose::CalibrationAndImaging => !has_image_encoding,
            _ => false,
        };
        let reason = match record.purpose {
            Purpose::Noise => return Ok(None),
            Purpose::Other(purpose) => Skip::Unneeded(purpose),
            _ if is_empty(record) => Skip::Unneeded("empty"),
            _ if record.kept.len() == 1 && typical.kept.len() > 1 => Skip::Unneeded("one sample"),
            _ if only_calibrates => {
                self.calibration.push(index);
                return Ok(None);
            }
            _ if !has_image_encoding => Skip::Unneeded("another encoding"),
            _ if record.columns == 0 && typical.columns > 0 => Skip::Unusable("no trajectory"),
            _ => {
                raw.check(&[index])?;
                check_like_typical(raw, index, typical)?;
                let image = self.images.entry(key_of(record.counters));
                image.or_default().push(index);
                return Ok(None);
            }
        };
        Ok(Some(reason))
    }

    pub fn all_imaging(&self) -> Vec<usize> {
        self.images.values().flatten().copied().collect()
    }

    pub fn first_image(&self) -> &[usize] {
        let first = self.images.values().next();
        first.expect("the typical record is in an image")
    }
}

fn check_like_typical(raw: &RawData, index: usize, typical: &Record) -> Result<()> {
    let record = &raw.records()[index];
    if record.coils != typical.coils || record.columns != typical.columns {
        return Err(raw.damaged(format_args!(
            "record {index} has {} coils and {} trajectory columns, but most have {} and {}",
            record.coils, record.columns, typical.coils, typical.columns
        )));
    }
    Ok(())
}
