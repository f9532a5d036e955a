//! A scan whose samples are the records of a raw file.

mod calibration;
mod cartesian;
mod delay_search;
mod echo_planar;
mod encodes;
mod ghosts;
mod incomplete;
mod isotropy;
mod measurements;
mod nyquist;
mod oversampling;
mod parts;
mod profile;
mod reader;
mod slices;
mod sorting;
mod stack;
mod steps;
mod stored;
mod timing;
mod unsupported;
mod uses;

use std::collections::BTreeSet;

pub(super) use measurements::main_measurement;
pub(super) use nyquist::Reaches;
use reader::RecordReader;
pub(super) use sorting::Sorted;
pub(super) use stored::{column_spans, extent, has_doubtful_column, own_points};
pub(super) use unsupported::check_supported;
pub(super) use uses::Skip;

use super::noise::{self, Receiver};
use super::sequence::{SampleTimes, SequenceFile, Sequenced, check_energy};
use super::{Hints, Scan};
use crate::io::{Input, Protocol, RawData};
use crate::message::{joined, message, refusal};
use crate::{Hint, Note, Result, Topic};

pub(super) fn open(input: &Input, hints: &Hints) -> Result<Scan> {
    let (raw, group) = main_measurement(input)?;
    let mut scan = match SequenceFile::of_hints(hints)? {
        Some(file) => open_sequenced(file.apply(raw, hints)?, Some(input))?,
        None => open_measurement(raw, Some(input), hints, None)?,
    };
    if let Some(group) = group {
        let text = format!("the file's other measurements, which only adjust {group:?}");
        scan.notes.insert(0, Note::new(Topic::Skipped, text));
    }
    Ok(scan)
}

pub(super) fn open_sequenced(sequenced: Sequenced, file: Option<&Input>) -> Result<Scan> {
    let Sequenced {
        raw,
        hints,
        times,
        name,
        notes,
    } = sequenced;
    let mut scan = open_measurement(raw, file, &hints, Some(&times))?;
    check_energy(&scan, &name)?;
    scan.notes.extend(notes);
    Ok(scan)
}

/// With the echo times of the stack's echoes alone.
fn protocol(sorted: &Sorted, slice_thickness: Option<f64>) -> Protocol {
    let (whole, records) = (&sorted.raw.header().protocol, sorted.raw.records());
    let echo_of = |image: &[usize]| records[image[0]].counters.contrast;
    let echoes: BTreeSet<_> = sorted.stack.images().map(echo_of).collect();
    let times = echoes
        .into_iter()
        .map(|echo| whole.echo_times.get(usize::from(echo)).copied());
    Protocol {
        echo_times: times.collect::<Option<_>>().unwrap_or_default(),
        slice_thickness: whole
            .slice_thickness
            .or(slice_thickness)
            .filter(|_| sorted.ndim == 2),
        ..whole.clone()
    }
}

/// `file` may hold its noise scan as another measurement.
pub(super) fn open_measurement(
    raw: RawData,
    file: Option<&Input>,
    hints: &Hints,
    times: Option<&SampleTimes>,
) -> Result<Scan> {
    let name = raw.path().display().to_string();
    let named_axis = hints.named_axes().first().map(|&(hint, _)| hint);
    if let Some(hint) = named_axis.or(hints.kspace_axes.as_ref().map(|_| Hint::KspaceAxes)) {
        return Err(refusal!(
            "{name}: a scan of records has no axis for ",
            hint,
            " to name"
        ));
    }
    let sorted = Sorted::new(raw, hints)?;
    check_supported(&sorted, hints)?;
    let mut notes = describe_sorting(&sorted);
    let mut reader = RecordReader::new(sorted, hints, &mut notes)?;
    reader.settle_timing(hints, &mut notes)?;
    let RecordReader { sorted, matrix, .. } = &reader;
    let Sorted { raw, stack, .. } = sorted;
    let sampling = reader.image_sampling(stack.first_image())?;
    notes.push(matrix.note());
    let receiver = Receiver::of_records(raw, &sorted.typical);
    let noise = match &hints.noise {
        Some(source) => Some(noise::given(source, &receiver, &mut notes)?),
        None => noise::found(raw, file, &receiver, &mut notes)?,
    };
    let cropped = matrix.kept();
    let is_siemens = raw.header().is_siemens();
    let place = |voxels| slices::place(voxels, &stack.slices, &cropped, is_siemens);
    let geometry = matrix.voxels().map(place);
    let extent = extent(raw, stack.first_image());
    Ok(Scan {
        cropped,
        stack: stack.axes(),
        coils: sorted.typical.coils,
        noise,
        geometry,
        is_siemens,
        // The lines of an echo train do not start at the same time after their excitation.
        dwell_time: sorted.dwell_time().filter(|_| !sorted.is_echo_planar),
        times: times.map(|times| times.of_records(raw, stack.first_image())),
        has_estimated_delay: reader.timing.is_estimated(),
        protocol: protocol(sorted, matrix.thickness).into(),
        notes,
        ..Scan::new(name, reader, sampling, extent)
    })
}

fn describe_sorting(sorted: &Sorted) -> Vec<Note> {
    let (name, stack) = (sorted.name(), &sorted.stack);
    let mut notes = sorted.notes.clone();
    for (reason, count) in &sorted.skipped {
        notes.push(match reason {
            Skip::Unneeded(reason) => {
                Note::new(Topic::Skipped, format!("{count} of the records: {reason}"))
            }
            Skip::Unusable(reason) => {
                let text = format!("{name}: {count} of its records are left out: {reason}");
                Note::warning(Topic::Skipped, text)
            }
        });
    }
    if sorted.has_unlabelled_lines() {
        let text = message!(
            "its Pulseq lines have no labels, and are taken in order; to be sure, pass the .seq as ",
            Hint::Trajectory
        );
        notes.push(Note::new(Topic::Samples, text));
    }
    for axis in stack.axes() {
        notes.push(Note::new(Topic::Stack, axis.to_string()));
    }
    let slices = stack.slices.iter().map(|slice| slice.counters.slice);
    let slices: Vec<_> = slices.collect();
    if !slices.is_sorted() {
        let text = format!("the slices in their order in space: {slices:?}");
        notes.push(Note::new(Topic::Geometry, text));
    }
    let count = stack.image_count();
    if let Some(first) = (0..count).find(|&image| stack.image(image).is_none()) {
        let missing = count - stack.images().count();
        let lengths = joined(stack.axes().iter().map(|axis| axis.length));
        let text = format!(
            "{name}: {missing} of the {lengths} images were not measured, and are zero; the first is number \
             {first}, from 0"
        );
        notes.push(Note::warning(Topic::Stack, text));
    }
    notes
}
