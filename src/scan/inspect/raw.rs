//! What a raw file's header and records say.

use ndarray::s;

use super::{Finding, delays};
use crate::io::{Format, Input, Purpose, Space};
use crate::message::{joined, rounded};
use crate::mri::TrajectoryUnit;
use crate::mri::units::Span;
use crate::scan::matrix::Matrix;
use crate::scan::points::has_likely_weights;
use crate::scan::reader::CalibrationScope;
use crate::scan::records::{
    Reaches, Skip, Sorted, check_supported, column_spans, extent, has_doubtful_column,
    main_measurement, own_points,
};
use crate::scan::sequence::{SequenceFile, records_without_samples};
use crate::scan::{AxisKind, Hints, ThirdColumn};
use crate::{Advice, Error, Hint, Result};

/// A longer sequence would take too long to follow, for a file that may be tiny.
const MAX_SAMPLES_PLAYED: usize = 1 << 25;

fn describe_space(space: Space) -> String {
    let millimetres = space
        .field_of_view
        .map(|metres| metres.map_or("?".into(), |metres| rounded(1e3 * metres)));
    format!(
        "{}, over {} mm",
        joined(space.matrix),
        millimetres.join(" x ")
    )
}

fn describe_records(sorted: &Sorted, records: &[usize]) -> String {
    let samples = sorted.raw.sample_count(records);
    format!("{} records of {samples} samples in all", records.len())
}

fn add_header(finding: &mut Finding, sorted: &Sorted) {
    finding.add_fact("encoded", describe_space(sorted.header.encoded));
    finding.add_fact("reconstructed", describe_space(sorted.header.reconstructed));
    finding.add_fact("coils", sorted.typical.coils.to_string());
    for axis in sorted.stack.axes() {
        finding.add_fact("stack", axis.to_string());
    }
    let records = sorted.raw.records().iter();
    let noise = records.filter(|record| record.purpose == Purpose::Noise);
    let noise: usize = noise.map(|record| record.kept.len()).sum();
    finding.add_fact("noise", format!("{noise} samples"));
    for (Skip::Unneeded(reason) | Skip::Unusable(reason), count) in &sorted.skipped {
        finding.add_fact("skipped", format!("{count} of the records: {reason}"));
    }
    for note in &sorted.notes {
        finding.add_fact(note.topic, note.message.clone());
    }
    let kind = &sorted.header.trajectory;
    let first = describe_records(sorted, sorted.stack.first_image());
    finding.add_fact("trajectory", format!("{kind}, with {first} for an image"));
    let scans = sorted.calibration_scans(0, CalibrationScope::Slice);
    let calibration: Vec<_> = scans.iter().flat_map(|scan| scan.records.clone()).collect();
    if !calibration.is_empty() {
        finding.add_fact("calibration", describe_records(sorted, &calibration));
    }
}

/// Adds the hints that opening it would ask for, and gives the likeliest unit.
fn add_hints(finding: &mut Finding, sorted: &Sorted) -> Result<TrajectoryUnit> {
    let spans = column_spans(sorted, &Hints::default())?;
    if spans.is_empty() || sorted.header.is_pulseq() {
        if spans.is_empty() && sorted.header.trajectory != "cartesian" {
            finding.add_fact(
                "needs",
                "its trajectory, as an array or as its Pulseq sequence",
            );
            finding.add_hint(Hint::Trajectory);
        }
        return Ok(TrajectoryUnit::CyclesPerFov);
    }
    if has_doubtful_column(&spans, sorted.ndim == 3) {
        let meaning = if has_likely_weights(&spans) {
            "weight"
        } else {
            "kz"
        };
        finding.add_hint(Hint::ThirdColumn.with_word(meaning));
    }
    let reaches = Reaches::new(
        &spans,
        &Matrix::new(&sorted.header, 2, &Hints::default())?.axes,
    );
    if let Some(unit) = reaches.only_fitting() {
        return Ok(unit);
    }
    finding.add_hint(Hint::Units.with_word(reaches.likeliest()));
    Ok(reaches.likeliest())
}

/// With the `sequence` that measured it, if that is among the files.
pub(super) fn describe(input: &Input, sequence: Option<&Input>) -> Result<Finding> {
    let (mut raw, group) = main_measurement(input)?;
    let hints = Hints::default();
    if let Some(sequence) = sequence
        && let Some(file) = SequenceFile::of_input(sequence, &hints)?
    {
        raw = file.apply(raw, &hints)?.raw;
    }
    let sorted = &Sorted::new(raw, &Hints::default())?;
    let name = match input.name().or(group.as_deref()) {
        Some(group) => format!("{}:{group}", sorted.name()),
        None => sorted.name(),
    };
    let kind = if input.format() == Format::Twix {
        "a Siemens"
    } else {
        "an ISMRMRD"
    };
    let mut finding = Finding::new(format!("{name} is {kind} scan"), Some(name.clone()));
    if let Some(sequence) = sequence {
        finding.add_hint(Hint::Trajectory.with_word(sequence.paths()[0].display()));
    }
    let measurements = input.measurements()?.len();
    if measurements > 1 {
        finding.add_fact("measurements", measurements.to_string());
    }
    add_header(&mut finding, sorted);
    let mut remedy = None;
    match check_supported(sorted, &Hints::default()) {
        Err(Error::Refused(reason)) => {
            // Other hints would override the doubt, which is for the user to do.
            let settles =
                |advice: &&Advice| matches!(advice.hint, Hint::Trajectory | Hint::Encoding);
            remedy = reason.advice().next().filter(settles).cloned();
            finding.is_refused = remedy.is_none();
            finding.add_fact("refused", reason);
        }
        other => other?,
    }

    let first = sorted.stack.first_image();
    let points = if sorted.is_on_grid() {
        sorted.grid.positions(&sorted.raw, first)?
    } else {
        own_points(&sorted.raw, first)?.values
    };
    let spans = Span::of_columns(points.view());
    finding.add_spans(&spans);
    let unit = add_hints(&mut finding, sorted)?;
    finding.add_fact("likely units", unit.to_string());
    if let Some(remedy) = remedy
        && finding.hints.advice().all(|own| own.hint != remedy.hint)
    {
        finding.add_hint(remedy);
    }

    let ndim = points.ncols().min(sorted.ndim);
    let (third_column, coordinates) = if has_likely_weights(&spans) {
        (ThirdColumn::Weight, 2)
    } else {
        (ThirdColumn::Kz, ndim)
    };
    if sequence.is_none()
        && delays::is_radial(
            points.slice(s![.., ..coordinates]),
            &extent(&sorted.raw, first),
        )
    {
        let hints = Hints {
            units: Some(unit),
            third_column: Some(third_column),
            ..Hints::default()
        };
        let repetitions = sorted
            .stack
            .axes()
            .into_iter()
            .find(|axis| axis.kind == AxisKind::Repetition);
        let size = (points.nrows() * sorted.typical.coils)
            .saturating_mul(repetitions.map_or(1, |axis| axis.length));
        if let Some(text) = delays::describe(&name, size, &hints) {
            finding.add_fact("delays", text);
        }
    }
    finding.points = (!points.is_empty()).then(|| points.slice_move(s![.., ..ndim]));
    Ok(finding)
}

/// The images that a Pulseq sequence would measure.
pub(super) fn describe_sequence(input: &Input) -> Result<Finding> {
    let path = &input.paths()[0];
    let mut finding = Finding::new(format!("{} is a Pulseq sequence", path.display()), None);
    finding.add_hint(Hint::Trajectory.with_word(path.display()));
    let hints = Hints::default();
    let Some(file) = SequenceFile::of_input(input, &hints)? else {
        return Ok(finding);
    };
    finding.add_fact("size", file.describe());
    if file.sample_count() > MAX_SAMPLES_PLAYED {
        return Ok(finding);
    }
    let sequenced = match file.apply(records_without_samples(&file), &hints) {
        Err(Error::Refused(reason)) => {
            finding.add_fact("refused", reason);
            finding.is_refused = true;
            return Ok(finding);
        }
        other => other?,
    };
    let sorted = &Sorted::new(sequenced.raw, &sequenced.hints)?;
    add_header(&mut finding, sorted);
    finding.facts.retain(|fact| fact.label != "coils");
    finding.points = Some(own_points(&sorted.raw, sorted.stack.first_image())?.values);
    Ok(finding)
}
