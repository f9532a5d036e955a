//! Which records are noise, calibration or part of which image, and which are skipped.

use std::collections::{BTreeMap, BTreeSet};

use super::calibration::{self, CalibrationScan};
use super::{cartesian, slices};
use crate::Result;
use crate::io::{Counters, EncodingHeader, Purpose, RawData, Record};
use crate::scan::layout::Extent;
use crate::scan::reader::{CalibrationScope, MOST_POOLED};
use crate::scan::{AxisKind, StackAxis};

/// A stack may have this many images for each that has data.
const SPARSEST: usize = 16;

/// What tells images apart, slowest first. Averages and segments belong to one image.
const KINDS: [AxisKind; 5] = [
    AxisKind::Slice,
    AxisKind::Phase,
    AxisKind::Repetition,
    AxisKind::Set,
    AxisKind::Echo,
];

/// A record's counters in the order of [`KINDS`].
pub(super) type ImageKey = [u16; KINDS.len()];

pub(super) fn key_of(counters: Counters) -> ImageKey {
    [
        counters.slice,
        counters.phase,
        counters.repetition,
        counters.set,
        counters.contrast,
    ]
}

/// A raw file's records by their use. Lists of records hold their indices, in the file's order.
pub(in crate::scan) struct Sorted {
    pub raw: RawData,
    /// A record of the kind that holds most of the image data.
    pub typical: Record,
    /// Of the images.
    pub header: EncodingHeader,
    /// The images' steps at the centre of k-space.
    pub centres: [u16; 2],
    pub(super) imaging: BTreeMap<ImageKey, Vec<usize>>,
    /// By the counter of the images' slice.
    pub(super) calibration: BTreeMap<u16, Vec<CalibrationScan>>,
    pub noise: Vec<usize>,
    /// How many records are left out for each reason.
    pub skipped: BTreeMap<&'static str, usize>,
    /// A record of each slice, in their order in space.
    pub slices: Vec<Record>,
    /// The values that each counter takes, in the order of the stack.
    values: [Vec<u16>; KINDS.len()],
}

fn is_empty(record: &Record) -> bool {
    record.kept.is_empty() || record.coils == 0
}

/// A record of the kind that holds the most samples. Calibration counts only if there is nothing else.
fn typical(raw: &RawData) -> Result<Record> {
    let mut kinds = BTreeMap::new();
    for record in raw.records() {
        if matches!(record.purpose, Purpose::Noise | Purpose::Other(_)) || is_empty(record) {
            continue;
        }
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
    let most = kinds
        .into_iter()
        .max_by_key(|&((is_imaging, _), (samples, _))| (is_imaging, samples));
    match most {
        Some((_, (_, record))) => Ok(record.clone()),
        None => Err(raw.damaged(format_args!(
            "none of its {} records is imaging data",
            raw.records().len()
        ))),
    }
}

enum Use {
    Imaging,
    Calibration,
    Noise,
    Skipped(&'static str),
}

fn use_of(record: &Record, typical: &Record) -> Use {
    let has_images = typical.purpose != Purpose::Calibration;
    match record.purpose {
        Purpose::Other(purpose) => Use::Skipped(purpose),
        _ if is_empty(record) => Use::Skipped("empty"),
        Purpose::Noise if record.coils != typical.coils => Use::Skipped("noise of other coils"),
        Purpose::Noise => Use::Noise,
        _ if record.kept.len() == 1 && typical.kept.len() > 1 => Use::Skipped("one sample"),
        Purpose::Calibration if has_images => Use::Calibration,
        Purpose::CalibrationAndImaging if record.encoding != typical.encoding => Use::Calibration,
        _ if record.encoding != typical.encoding => Use::Skipped("another encoding"),
        _ if record.columns == 0 && typical.columns > 0 => Use::Skipped("no trajectory"),
        _ => Use::Imaging,
    }
}

impl Sorted {
    pub fn new(raw: RawData) -> Result<Self> {
        let typical = typical(&raw)?;
        let header = raw.encoding(typical.encoding)?.clone();
        let mut imaging = BTreeMap::<_, Vec<_>>::new();
        let mut calibration = Vec::new();
        let mut noise = Vec::new();
        let mut skipped = BTreeMap::new();
        for (index, record) in raw.records().iter().enumerate() {
            match use_of(record, &typical) {
                Use::Skipped(reason) => *skipped.entry(reason).or_default() += 1,
                Use::Noise => noise.push(index),
                Use::Calibration => calibration.push(index),
                Use::Imaging => {
                    raw.check(&[index])?;
                    check_like_typical(&raw, index, &typical)?;
                    imaging
                        .entry(key_of(record.counters))
                        .or_default()
                        .push(index);
                }
            }
        }
        raw.check(&noise)?;

        let mut firsts = BTreeMap::new();
        for (key, records) in &imaging {
            firsts.entry(key[0]).or_insert(&raw.records()[records[0]]);
        }
        let mut slices: Vec<_> = firsts.into_values().cloned().collect();
        slices::sort(&mut slices);
        let mut values: [Vec<u16>; KINDS.len()] = std::array::from_fn(|counter| {
            let distinct: BTreeSet<_> = imaging.keys().map(|key| key[counter]).collect();
            distinct.into_iter().collect()
        });
        values[0] = slices.iter().map(|slice| slice.counters.slice).collect();
        let all: Vec<_> = imaging.values().flatten().copied().collect();
        let mut sorted = Self {
            centres: cartesian::centres(&raw, &all, &header),
            raw,
            typical,
            header,
            imaging,
            calibration: BTreeMap::new(),
            noise,
            skipped,
            slices,
            values,
        };
        calibration::sort(&mut sorted, &calibration)?;
        sorted.check_claims()?;
        Ok(sorted)
    }

    /// Refuses a file that would take far more memory than it has data.
    fn check_claims(&self) -> Result<()> {
        for records in self.imaging.values() {
            self.raw.check(records)?;
        }
        let lengths = self.values.iter().map(Vec::len);
        let filled = self.imaging.len();
        if lengths.fold(1, usize::saturating_mul) / SPARSEST > filled {
            let axes: Vec<_> = self.stack().iter().map(StackAxis::to_string).collect();
            return Err(self.raw.damaged(format_args!(
                "its counters span {}, but only {filled} of those images have data",
                axes.join(" of ")
            )));
        }
        Ok(())
    }

    /// The file, for messages.
    pub fn name(&self) -> String {
        self.raw.path().display().to_string()
    }

    /// Each counter that takes several values. Those count upwards from the least, except that slices
    /// are in their order in space.
    pub fn stack(&self) -> Vec<StackAxis> {
        let axes = KINDS.into_iter().zip(&self.values);
        axes.map(|(kind, values)| StackAxis::new(kind, values.len()))
            .filter(|axis| axis.length > 1)
            .collect()
    }

    pub fn image_count(&self) -> usize {
        self.values.iter().map(Vec::len).product()
    }

    fn key(&self, image: usize) -> ImageKey {
        let mut key = ImageKey::default();
        let mut rest = image;
        for (counter, values) in key.iter_mut().zip(&self.values).rev() {
            *counter = values[rest % values.len()];
            rest /= values.len();
        }
        key
    }

    /// The records of an image, if it was measured.
    pub fn image(&self, image: usize) -> Option<&[usize]> {
        self.imaging.get(&self.key(image)).map(Vec::as_slice)
    }

    /// Those of each image that was measured, in the order of the stack.
    pub fn images(&self) -> impl Iterator<Item = &[usize]> {
        (0..self.image_count()).filter_map(|image| self.image(image))
    }

    pub fn first_image(&self) -> &[usize] {
        self.images()
            .next()
            .expect("the typical record is in an image")
    }

    /// Those of an image's slice.
    pub fn calibration_scans(&self, image: usize) -> &[CalibrationScan] {
        let slice = self.key(image)[0];
        self.calibration.get(&slice).map_or(&[], Vec::as_slice)
    }

    pub fn calibration_scans_in(
        &self,
        image: usize,
        scope: CalibrationScope,
    ) -> Vec<&CalibrationScan> {
        let all = self.calibration_scans(image).iter();
        if scope == CalibrationScope::Slice {
            let step = all.len().div_ceil(MOST_POOLED).max(1);
            return all.step_by(step).collect();
        }
        // The slice's counter comes first, and a calibration scan may count slices otherwise.
        let key = self.key(image);
        let counters = |scan: &CalibrationScan| self.raw.records()[scan.records[0]].counters;
        all.filter(|scan| key_of(counters(scan))[1..] == key[1..])
            .collect()
    }

    pub fn extent(&self, records: &[usize]) -> Extent {
        let length = |&index: &usize| self.raw.records()[index].kept.len();
        Extent::of_records(&records.iter().map(length).collect::<Vec<_>>())
    }

    /// In seconds, if all imaging records give the same.
    pub fn dwell_time(&self) -> Option<f64> {
        let mut records = self.imaging.values().flatten();
        let dwell_time = self.typical.dwell_time;
        dwell_time
            .filter(|_| records.all(|&index| self.raw.records()[index].dwell_time == dwell_time))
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
