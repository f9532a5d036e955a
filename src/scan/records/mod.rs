//! A scan whose samples are the records of a raw file.

mod calibration;
mod cartesian;
mod nyquist;
mod reader;
mod slices;
mod sorting;
mod stored;

use cartesian::StepRange;
pub(super) use cartesian::positions;
use ndarray::ArcArray2;
use num_complex::Complex32;
pub(super) use nyquist::Reaches;
use reader::RecordReader;
pub(super) use sorting::Sorted;
pub(super) use stored::{column_spans, has_doubtful_column, own_points};

use super::{Hints, Scan};
use crate::io::RawData;
use crate::message::{refusal, rounded};
use crate::mri::CoilMatrix;
use crate::mri::units::{ROUND_ENOUGH, Span};
use crate::{Device, DeviceArray, Hint, Note, Result, Topic, Trajectory};

pub(super) fn open(raw: RawData, hints: &Hints) -> Result<Scan> {
    let name = raw.path().display().to_string();
    let named_axis = hints.named_axes().first().map(|&(hint, _)| hint);
    if let Some(hint) = named_axis.or(hints.kspace_axes.as_ref().map(|_| Hint::KspaceAxes)) {
        return Err(refusal!(
            "{name}: an ISMRMRD scan has no axis for ",
            hint,
            " to name"
        ));
    }
    let sorted = Sorted::new(raw)?;
    let mut notes = describe_sorting(&sorted);
    let reader = RecordReader::new(sorted, hints, &mut notes)?;
    let RecordReader { sorted, matrix, .. } = &reader;
    let sampling = reader.image_sampling(sorted.first_image())?;
    notes.extend(stretch_warning(&reader, &sampling.trajectory));
    notes.extend(partition_warning(&reader));
    notes.push(matrix.note());
    let noise = usable_noise(sorted, &mut notes)?;
    let cropped = matrix.kept();
    let geometry = matrix
        .voxels()
        .map(|voxels| slices::place(voxels, &sorted.slices, &cropped));
    let extent = sorted.extent(sorted.first_image());
    Ok(Scan {
        cropped,
        stack: sorted.stack(),
        coils: sorted.typical.coils,
        noise,
        geometry,
        dwell_time: sorted.dwell_time(),
        notes,
        ..Scan::new(name, reader, sampling, extent)
    })
}

fn describe_sorting(sorted: &Sorted) -> Vec<Note> {
    let mut notes = Vec::new();
    for (reason, count) in &sorted.skipped {
        let text = format!("{count} of the records: {reason}");
        notes.push(Note::new(Topic::Skipped, text));
    }
    for axis in sorted.stack() {
        notes.push(Note::new(Topic::Stack, axis.to_string()));
    }
    let slices: Vec<_> = sorted
        .slices
        .iter()
        .map(|slice| slice.counters.slice)
        .collect();
    if !slices.is_sorted() {
        let text = format!("the slices in their order in space: {slices:?}");
        notes.push(Note::new(Topic::Geometry, text));
    }
    let count = sorted.image_count();
    let missing = count - sorted.images().count();
    if missing > 0 {
        let name = sorted.name();
        let text = format!("{name}: {missing} of the {count} images have no records, and are zero");
        notes.push(Note::warning(Topic::Stack, text));
    }
    notes
}

/// If the header makes an ellipse of a trajectory that it calls radial or spiral.
fn stretch_warning(reader: &RecordReader, trajectory: &Trajectory) -> Option<Note> {
    let spans = Span::of_columns(trajectory.points());
    let per_metre =
        |axis: usize| Some(spans[axis].reach() / reader.matrix.axes[axis].solved_metres()?);
    let x = per_metre(0)?;
    let y = per_metre(1)?;
    let kind = reader.sorted.header.trajectory.as_str();
    if !matches!(kind, "radial" | "goldenangle" | "spiral") || x.min(y) >= ROUND_ENOUGH * x.max(y) {
        return None;
    }
    let text = format!(
        "{}: by the header's encoded space, the trajectory reaches {} cycles per metre along x but {} along \
         y; if it should be round, the image is stretched",
        reader.sorted.name(),
        rounded(x),
        rounded(y)
    );
    Some(Note::warning(Topic::Geometry, text))
}

/// If the records of a 2D image count partitions.
fn partition_warning(reader: &RecordReader) -> Option<Note> {
    let sorted = &reader.sorted;
    let partitions = StepRange::of(&sorted.raw, sorted.first_image(), 1);
    if reader.matrix.axes.len() > 2 || partitions.least == partitions.most {
        return None;
    }
    let text = format!(
        "{}: the encoded matrix is 2D, so records with different kspace_encode_step_2 go into one image",
        sorted.name()
    );
    Some(Note::warning(Topic::Stack, text))
}

/// The noise scan, unless there is none or it cannot whiten the coils.
fn usable_noise(sorted: &Sorted, notes: &mut Vec<Note>) -> Result<Option<ArcArray2<Complex32>>> {
    let noise = sorted.raw.samples(&sorted.noise, 0..sorted.typical.coils)?;
    if noise.is_empty() {
        return Ok(None);
    }
    if let Err(error) = CoilMatrix::whitening(&DeviceArray::from_host(&Device::cpu(), &noise)?) {
        let text = format!("{}: the noise scan is not used: {error}", sorted.name());
        notes.push(Note::warning(Topic::Noise, text));
        return Ok(None);
    }
    let count = noise.ncols();
    let text =
        format!("{count} samples a coil; unless maps are given, the image is in units of it");
    notes.push(Note::new(Topic::Noise, text));
    Ok(Some(noise.into()))
}
