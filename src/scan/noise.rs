//! A scan's noise scan: where it is, and how its level compares with the noise in the images' samples.

use std::collections::HashSet;

use ndarray::{ArcArray2, Array2, Axis, s};
use num_complex::Complex32;

use super::Source;
use super::axis::bart;
use super::layout::long_axes;
use crate::io::{Format, Input, Purpose, RawData, Record, Variable};
use crate::message::refusal;
use crate::{Hint, Note, Result, Topic};

/// The fewest samples for each coil. A covariance from n samples of c coils keeps about 1 − c/n of the best signal-to-noise
/// ratio in power, so with fewer, whitening does more harm than good.
const MIN_SAMPLES: usize = 2;

const NO_RECORDS: &str = "it has no records that are flagged as noise";

/// What measured the images.
#[derive(Default)]
pub(super) struct Receiver<'a> {
    coils: usize,
    coil_names: Option<&'a [String]>,
    dwell_time: Option<f64>,
    noise_bandwidth: Option<f64>,
}

/// If its header names each of so many coils.
fn coil_names(raw: &RawData, coils: usize) -> Option<&[String]> {
    let names = &raw.header().coil_names;
    let distinct: HashSet<_> = names.iter().collect();
    (names.len() == coils && distinct.len() == coils).then_some(names)
}

fn is_noise(record: &Record) -> bool {
    record.purpose == Purpose::Noise && !record.kept.is_empty() && record.coils > 0
}

/// The noise, or why it cannot whiten the coils.
type Candidate = Result<Array2<Complex32>, String>;

impl<'a> Receiver<'a> {
    pub fn of_coils(coils: usize) -> Self {
        Self {
            coils,
            ..Self::default()
        }
    }

    pub fn of_records(raw: &'a RawData, typical: &Record) -> Self {
        Self {
            coils: typical.coils,
            coil_names: coil_names(raw, typical.coils),
            dwell_time: typical.dwell_time,
            noise_bandwidth: raw.header().noise_bandwidth,
        }
    }

    /// The noise records of a measurement, in the order of these coils and as strong as the images' noise.
    ///
    /// Variance is inversely proportional to the dwell time. The receiver's filter passes only a share of
    /// the band, so noise within the field of view is denser than the samples' variance suggests.
    fn read_records(&self, raw: &RawData) -> Result<Candidate> {
        let records = raw.records();
        let mut own: Vec<_> = (0..records.len()).collect();
        own.retain(|&index| is_noise(&records[index]));
        let Some(&first) = own.first() else {
            return Ok(Err(NO_RECORDS.into()));
        };
        own.retain(|&index| records[index].coils == self.coils);
        if own.is_empty() {
            let (theirs, ours) = (records[first].coils, self.coils);
            return Ok(Err(format!("it has {theirs} coils, and the images {ours}")));
        }
        let mut noise = raw.samples(&own, 0..self.coils)?;
        let bandwidth = self.noise_bandwidth.or(raw.header().noise_bandwidth);
        let mut start = 0;
        for record in own.iter().map(|&index| &records[index]) {
            let dwell_times = record.dwell_time.zip(self.dwell_time);
            let ratio = dwell_times.map_or(1.0, |(noise, images)| noise / images);
            let gain = (ratio / bandwidth.unwrap_or(1.0)).sqrt() as f32;
            let end = start + record.kept.len();
            let mut samples = noise.slice_mut(s![.., start..end]);
            samples.mapv_inplace(|value| value * gain);
            start = end;
        }
        if let Some((ours, theirs)) = self.coil_names.zip(coil_names(raw, self.coils)) {
            let row = |name| theirs.iter().position(|other| other == name);
            let Some(rows) = ours.iter().map(row).collect::<Option<Vec<_>>>() else {
                return Ok(Err("its header names other coils".into()));
            };
            noise = noise.select(Axis(0), &rows);
        }
        Ok(usable(noise))
    }

    /// The coils are on the only axis of their length, or else where the format has its batch.
    fn read_array(&self, variable: &Variable) -> Result<Candidate> {
        let (shape, coils) = (variable.shape(), self.coils);
        let mut axes = long_axes(shape);
        axes.retain(|&axis| shape[axis] == coils);
        let coil_axis = if variable.format() == Format::Cfl && axes.contains(&bart::COILS) {
            Some(&bart::COILS)
        } else if variable.format().is_column_major() {
            axes.last()
        } else {
            axes.first()
        };
        if !variable.is_complex() {
            return Ok(Err("it is not complex".into()));
        }
        if coil_axis.is_none() && coils > 1 {
            return Ok(Err(format!(
                "its shape {shape:?} has no axis of {coils} coils"
            )));
        }
        let mut order: Vec<_> = (0..shape.len()).collect();
        order.sort_by_key(|axis| Some(axis) != coil_axis);
        let values = variable.read_permuted(&order)?;
        let rows = (coils, values.len() / coils);
        let noise = values.into_shape_with_order(rows);
        Ok(usable(noise.expect("it is in row-major order")))
    }
}

fn usable(noise: Array2<Complex32>) -> Candidate {
    let (coils, samples) = noise.dim();
    if samples < MIN_SAMPLES * coils {
        return Err(format!(
            "its {samples} samples are too few for {coils} coils"
        ));
    }
    if !noise.iter().all(|value| value.is_finite()) {
        return Err("not all of its samples are finite".into());
    }
    if noise.iter().all(|&value| value == Complex32::ZERO) {
        return Err("it is all zeros".into());
    }
    Ok(noise)
}

fn accepted(noise: Array2<Complex32>, origin: &str, notes: &mut Vec<Note>) -> ArcArray2<Complex32> {
    let count = noise.ncols();
    let text = format!(
        "{count} samples a coil{origin}, to whiten with; unless maps are given, the image is scaled \
         as if each sample's noise had a variance of 1"
    );
    notes.push(Note::new(Topic::Noise, text));
    noise.into()
}

/// Reads the noise scan that the hint `noise` names.
pub(super) fn given(
    source: &Source,
    receiver: &Receiver<'_>,
    notes: &mut Vec<Note>,
) -> Result<ArcArray2<Complex32>> {
    let input = source.open(Hint::Noise.name())?;
    let candidate = if !input.is_raw() {
        receiver.read_array(input.variable()?)?
    } else if input.name().is_some() {
        receiver.read_records(&input.raw()?)?
    } else {
        let mut candidate = Err(NO_RECORDS.into());
        for (_, raw) in input.measurements()? {
            let raw = raw?;
            if raw.records().iter().any(is_noise) {
                candidate = receiver.read_records(&raw)?;
            }
            if candidate.is_ok() {
                break;
            }
        }
        candidate
    };
    let name = input.paths()[0].display();
    let refuse = |fault| {
        refusal!(
            "{name}: it cannot serve as ",
            Hint::Noise,
            ", since {fault}"
        )
    };
    Ok(accepted(candidate.map_err(refuse)?, "", notes))
}

/// The measurement's own noise scan. If it has none, it is that of another in its `file`: the one that its
/// header depends on, or else the first that has its coils.
pub(super) fn found(
    raw: &RawData,
    file: Option<&Input>,
    receiver: &Receiver<'_>,
    notes: &mut Vec<Note>,
) -> Result<Option<ArcArray2<Complex32>>> {
    let has_noise = |raw: &RawData| raw.records().iter().any(is_noise);
    let mut candidates = Vec::new();
    if has_noise(raw) {
        candidates.push((String::new(), receiver.read_records(raw)?));
    } else if let Some(file) = file
        && file.measurements()?.len() > 1
    {
        for (group, other) in file.measurements()? {
            if let Some(other) = other.ok().filter(has_noise) {
                let is_named = raw.header().depends_on(other.header());
                let place = if is_named { 0 } else { candidates.len() };
                let origin = format!(", from {group:?}");
                candidates.insert(place, (origin, receiver.read_records(&other)?));
            }
        }
    }
    candidates.sort_by_key(|(_, candidate)| candidate.is_err());
    match candidates.into_iter().next() {
        Some((origin, Ok(noise))) => return Ok(Some(accepted(noise, &origin, notes))),
        Some((_, Err(fault))) => {
            let name = raw.path().display();
            let text = format!("{name}: its noise scan is not used, since {fault}");
            notes.push(Note::warning(Topic::Noise, text));
        }
        None => {}
    }
    Ok(None)
}
