//! Calibration records: which slice they serve, and where their counters put them in k-space.

use std::collections::{BTreeMap, HashSet};

use super::cartesian::{self, StepRange};
use super::slices::{are_rotated, have_same_position};
use super::sorting::{Sorted, key_of};
use crate::Result;
use crate::io::{EncodingHeader, Purpose, RawData, Record};

/// The strongest line of k-space lies within so many steps of its centre.
const PEAK_SLACK: u16 = 2;

/// Embedded lines fill the gaps of an image, so the nearest may be this far from its centre.
const WIDEST_GAP: u16 = 4;

/// Calibration records of one encoding with the same counters, and so with one contrast.
pub(in crate::scan) struct CalibrationScan {
    pub records: Vec<usize>,
    pub(super) header: EncodingHeader,
    /// The steps at the centre of k-space.
    pub(super) centres: [u16; 2],
    /// Whether it has the encoding of the images.
    pub(super) has_imaging_encoding: bool,
}

/// Adds each of the records that are flagged for calibration to an image, to a calibration scan, or to
/// those that are skipped.
pub(super) fn sort(sorted: &mut Sorted, records: &[usize]) -> Result<()> {
    let mut groups = BTreeMap::<_, Vec<usize>>::new();
    let mut slices = BTreeMap::new();
    for &index in records {
        let record = &sorted.raw.records()[index];
        let kind = (
            record.encoding,
            record.counters,
            record.coils,
            record.columns,
        );
        groups.entry(kind).or_default().push(index);
        slices
            .entry((record.encoding, record.counters.slice))
            .or_insert_with(|| record.clone());
    }
    let slices: Vec<_> = slices.into_values().collect();
    for records in groups.into_values() {
        let first = sorted.raw.records()[records[0]].clone();
        if is_embedded(sorted, &records) {
            let image = sorted.imaging.entry(key_of(first.counters)).or_default();
            image.extend(records);
            image.sort_unstable();
            continue;
        }
        match served_slice(sorted, &first, &slices) {
            Ok(slice) => {
                let scan = CalibrationScan::new(sorted, records)?;
                sorted.calibration.entry(slice).or_default().push(scan);
            }
            Err(reason) => *sorted.skipped.entry(reason).or_default() += records.len(),
        }
    }
    Ok(())
}

/// Whether the header says that these lines have an image's contrast, and they fit into one.
fn is_embedded(sorted: &Sorted, records: &[usize]) -> bool {
    let first = &sorted.raw.records()[records[0]];
    let typical = &sorted.typical;
    let surrounds_centre = |axis: usize| {
        let range = StepRange::of(&sorted.raw, records, axis);
        let near = range.least.saturating_sub(WIDEST_GAP)..=range.most.saturating_add(WIDEST_GAP);
        near.contains(&sorted.centres[axis])
    };
    sorted.header.has_embedded_calibration
        && first.encoding == typical.encoding
        && first.coils == typical.coils
        && first.columns == typical.columns
        && sorted.imaging.contains_key(&key_of(first.counters))
        && (sorted.header.trajectory != "cartesian" || (0..2).all(surrounds_centre))
}

/// The counter of the images' slice that `record` can calibrate, or else why it is skipped. `others`
/// has a record of each slice of each calibration encoding.
fn served_slice(sorted: &Sorted, record: &Record, others: &[Record]) -> Result<u16, &'static str> {
    let Ok(header) = sorted.raw.encoding(record.encoding) else {
        return Err("calibration in an encoding that the header lacks");
    };
    if record.coils != sorted.typical.coils {
        return Err("calibration of other coils");
    }
    if (header.encoded.matrix[2] > 1) != (sorted.header.encoded.matrix[2] > 1) {
        return Err("calibration with another number of dimensions");
    }
    let has_own_grid =
        header.trajectory == "cartesian" && record.encoding != sorted.typical.encoding;
    if record.columns != sorted.typical.columns && !has_own_grid {
        return Err("calibration with another kind of trajectory");
    }

    // A calibration scan may count its slices otherwise than the images, so positions come first.
    let is_same_slice =
        |a: &Record, b: &Record| a.counters.slice == b.counters.slice && have_same_position(a, b);
    let mut at_position: Vec<_> = sorted.slices.iter().collect();
    at_position.retain(|slice| have_same_position(slice, record));
    let by_position = match at_position[..] {
        [only] if !others.iter().any(|other| is_same_slice(other, only)) => Some(only),
        _ => None,
    };
    let by_counter = sorted
        .slices
        .iter()
        .find(|slice| slice.counters.slice == record.counters.slice);
    match by_position.or(by_counter) {
        Some(slice) if are_rotated(slice, record) => Err("calibration in another orientation"),
        Some(slice) => Ok(slice.counters.slice),
        None => Err("calibration of other slices"),
    }
}

/// The step along one phase encoding whose records have the most energy.
fn strongest_step(raw: &RawData, records: &[usize], axis: usize) -> Result<u16> {
    let mut energies = BTreeMap::<u16, f64>::new();
    for &index in records {
        let record = &raw.records()[index];
        let samples = raw.samples(&[index], 0..record.coils)?;
        let energy: f64 = samples
            .iter()
            .map(|value| f64::from(value.norm_sqr()))
            .sum();
        *energies.entry(record.steps[axis]).or_default() += energy;
    }
    let strongest = energies.into_iter().max_by(|a, b| a.1.total_cmp(&b.1));
    Ok(strongest.map_or(0, |(step, _)| step))
}

/// The step at the centre of k-space. Some writers number calibration lines as the header says, which
/// gives `declared`, and others from zero. Where that makes a difference, the signal decides.
fn centre_step(raw: &RawData, records: &[usize], axis: usize, declared: u16) -> Result<u16> {
    let middle = StepRange::of(raw, records, axis).middle();
    if declared.abs_diff(middle) <= 1 {
        return Ok(declared);
    }
    let strongest = strongest_step(raw, records, axis)?;
    let nearer = std::cmp::min_by_key(declared, middle, |step| step.abs_diff(strongest));
    Ok(if nearer.abs_diff(strongest) <= PEAK_SLACK {
        nearer
    } else {
        strongest
    })
}

impl CalibrationScan {
    fn new(sorted: &Sorted, mut records: Vec<usize>) -> Result<Self> {
        let raw = &sorted.raw;
        raw.check(&records)?;
        let first = &raw.records()[records[0]];
        let header = raw.encoding(first.encoding)?.clone();
        let has_imaging_encoding = first.encoding == sorted.typical.encoding;
        let declared = if has_imaging_encoding {
            sorted.centres
        } else {
            cartesian::centres(raw, &records, &header)
        };
        let is_cartesian = header.trajectory == "cartesian";
        let mut centres = declared;
        // The first phase encoding of another trajectory counts spokes or arms, and has no centre.
        for axis in usize::from(!is_cartesian)..2 {
            centres[axis] = centre_step(raw, &records, axis, declared[axis])?;
        }

        // Lines that are flagged for both uses are in an image, and fill the gaps between these.
        let image = sorted.imaging.get(&key_of(first.counters));
        if let Some(image) = image.filter(|_| has_imaging_encoding && centres == declared) {
            let own_steps: HashSet<_> = records
                .iter()
                .map(|&index| raw.records()[index].steps)
                .collect();
            let fills_gap = |&index: &usize| {
                let record = &raw.records()[index];
                record.purpose == Purpose::CalibrationAndImaging
                    && !(is_cartesian && own_steps.contains(&record.steps))
            };
            records.extend(image.iter().copied().filter(fills_gap));
            records.sort_unstable();
        }
        Ok(Self {
            records,
            header,
            centres,
            has_imaging_encoding,
        })
    }
}
