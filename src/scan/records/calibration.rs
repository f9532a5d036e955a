//! Calibration records: which slice they serve, and where their counters put them in k-space.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::cartesian::Grid;
use super::parts::{are_whole_patterns, parts_of};
use super::slices::{are_rotated, have_same_position, rounded_place};
use super::sorting::Sorted;
use super::stack::key_of;
use super::steps::{StepRange, calibration_centre, usual_centres};
use super::uses::{RecordUses, Skip};
use crate::Result;
use crate::io::{Counters, EncodingHeader, Purpose, RawData, Record};
use crate::scan::reader::{CalibrationScope, MAX_POOLED};

/// Embedded lines fill the gaps of an image, so the nearest may be this far from its centre.
const WIDEST_GAP: usize = 4;

/// Calibration records of one encoding with the same counters, and so with one contrast.
pub(in crate::scan) struct CalibrationScan {
    pub records: Vec<usize>,
    pub(super) header: EncodingHeader,
    pub(super) grid: Grid,
    /// Whether it has the encoding of the images.
    pub(super) has_imaging_encoding: bool,
}

/// The records of each encoding and set of counters.
fn groups(raw: &RawData, records: &[usize]) -> impl Iterator<Item = Vec<usize>> + use<> {
    let mut groups = BTreeMap::<_, Vec<usize>>::new();
    for &index in records {
        let record = &raw.records()[index];
        let kind = (
            record.encoding,
            record.counters,
            record.coils,
            record.columns,
        );
        groups.entry(kind).or_default().push(index);
    }
    groups.into_values()
}

/// Moves calibration records into the image that has their counters, if the header says that they have
/// its contrast and they fit into it.
pub(super) fn embed(
    raw: &RawData,
    uses: &mut RecordUses,
    header: &EncodingHeader,
    centres: [usize; 2],
) {
    if !header.has_embedded_calibration {
        return;
    }
    for records in groups(raw, &std::mem::take(&mut uses.calibration)) {
        let first = &raw.records()[records[0]];
        let surrounds_centre = |axis: usize| {
            let range = StepRange::of(raw, &records, axis);
            let near = range.least.saturating_sub(WIDEST_GAP)..=range.most + WIDEST_GAP;
            near.contains(&centres[axis])
        };
        let fits = uses.encodings.contains(&first.encoding)
            && first.coils == uses.typical.coils
            && first.columns == uses.typical.columns
            && (header.trajectory != "cartesian" || (0..2).all(surrounds_centre));
        match uses.images.get_mut(&key_of(first.counters)) {
            Some(image) if fits => {
                image.extend(records);
                image.sort_unstable();
            }
            _ => uses.calibration.extend(records),
        }
    }
}

/// Adds each of these records to a calibration scan, or to those that are skipped.
pub(super) fn sort(sorted: &mut Sorted, records: &[usize]) -> Result<()> {
    let (raw, stack) = (&sorted.raw, &sorted.stack);
    let mut scans = Vec::new();
    for group in groups(raw, records) {
        let slices = parts_of(raw, &group, rounded_place);
        if are_whole_patterns(raw, &slices)? {
            scans.extend(slices);
        } else {
            scans.push(group);
        }
    }
    let first = |records: &[usize]| &raw.records()[records[0]];
    let has_own_scan = |slice| scans.iter().any(|scan| is_same_slice(first(scan), slice));
    let has_own_scan: Vec<_> = stack.slices.iter().map(has_own_scan).collect();
    let mut images = HashMap::new();
    for image in 0..stack.image_count() {
        if let Some(records) = stack.image(image) {
            let key = (stack.slice_of(image), first(records).counters);
            images.entry(key).or_insert(records);
        }
    }

    let mut of_slices: Vec<_> = stack.slices.iter().map(|_| Vec::new()).collect();
    for records in scans {
        let record = first(&records);
        match served_slice(sorted, record, &has_own_scan) {
            Ok(slice) => {
                let image = images.get(&(slice, record.counters)).copied();
                of_slices[slice].push(CalibrationScan::new(sorted, records, image)?);
            }
            Err(reason) => {
                *sorted.skipped.entry(Skip::Unusable(reason)).or_default() += records.len();
            }
        }
    }
    sorted.calibration = of_slices;
    Ok(())
}

fn is_same_slice(a: &Record, b: &Record) -> bool {
    a.counters.slice == b.counters.slice && have_same_position(a, b) && !are_rotated(a, b)
}

/// The slice of the stack that `record` can calibrate, or else why it is skipped. `has_own_scan` says of
/// each slice whether some calibration scan has both its counter and its position.
fn served_slice(
    sorted: &Sorted,
    record: &Record,
    has_own_scan: &[bool],
) -> Result<usize, &'static str> {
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
        header.trajectory == "cartesian" && !sorted.encodings.contains(&record.encoding);
    if record.columns != sorted.typical.columns && !has_own_grid {
        return Err("calibration with another kind of trajectory");
    }

    let slices = &sorted.stack.slices;
    if let Some(slice) = slices.iter().position(|own| is_same_slice(own, record)) {
        return Ok(slice);
    }
    // A calibration scan may count its slices otherwise than the images, so positions come first.
    let mut at_position: Vec<_> = (0..slices.len()).collect();
    at_position.retain(|&slice| have_same_position(&slices[slice], record));
    let by_position = match at_position[..] {
        [only] if !has_own_scan[only] => Some(only),
        _ => None,
    };
    let has_counter = |own: &Record| own.counters.slice == record.counters.slice;
    match by_position.or(slices.iter().position(has_counter)) {
        Some(slice) if are_rotated(&slices[slice], record) => {
            Err("calibration in another orientation")
        }
        Some(slice) => Ok(slice),
        None => Err("calibration of other slices"),
    }
}

impl CalibrationScan {
    /// `image` has the records of the image with the same counters.
    fn new(sorted: &Sorted, mut records: Vec<usize>, image: Option<&[usize]>) -> Result<Self> {
        let raw = &sorted.raw;
        raw.check(&records)?;
        let encoding = raw.records()[records[0]].encoding;
        let has_imaging_encoding = sorted.encodings.contains(&encoding);
        let (header, declared) = if has_imaging_encoding {
            (&sorted.header, sorted.grid.centres)
        } else {
            let header = raw.encoding(encoding)?;
            (header, usual_centres(raw, &records, header))
        };
        let is_cartesian = header.trajectory == "cartesian";
        let mut centres = declared;
        // The first phase encoding of another trajectory counts spokes or arms, and has no centre.
        let first_axis = if is_cartesian { 0 } else { 1 };
        for axis in first_axis..2 {
            centres[axis] = calibration_centre(raw, &records, axis, declared[axis])?;
        }

        // Lines that are flagged for both uses are in an image, and fill the gaps between these.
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
        let grid = if is_cartesian {
            Grid::new(raw, &records, header, centres)?
        } else {
            Grid::of_steps(centres)
        };
        Ok(Self {
            records,
            header: header.clone(),
            grid,
            has_imaging_encoding,
        })
    }
}

impl Sorted {
    pub fn calibration_scans(
        &self,
        image: usize,
        scope: CalibrationScope,
    ) -> Vec<&CalibrationScan> {
        let all = self.calibration[self.stack.slice_of(image)].iter();
        let step = all.len().div_ceil(MAX_POOLED).max(1);
        // A calibration scan may count slices otherwise.
        let counters = |records: &[usize]| Counters {
            slice: 0,
            ..self.raw.records()[records[0]].counters
        };
        let of_image = self.stack.image(image).map(counters);
        match scope {
            CalibrationScope::Slice => all.step_by(step).collect(),
            CalibrationScope::Image => all
                .filter(|scan| Some(counters(&scan.records)) == of_image)
                .collect(),
            CalibrationScope::Whole => all.collect(),
            CalibrationScope::One(index) => all.skip(index).take(1).collect(),
        }
    }
}
