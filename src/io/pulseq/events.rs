//! The tables of events that a sequence's blocks refer to.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::f64::consts::TAU;
use std::io;
use std::sync::Arc;

use num_complex::Complex64;

use super::gradient::{Gradient, Margins, Waveform};
use super::labels::Label;
use super::sections::{Row, Sections};
use super::shapes::Shapes;
use crate::io::geometry::rotation_columns;
use crate::vector::Vector;

const MICROSECONDS: f64 = 1e-6;
const LONGEST_READOUT: i32 = 1 << 22;
/// In degrees. Before version 1.5 a pulse does not say what it is for, and a stronger one is taken to refocus.
const STRONGEST_EXCITATION: f64 = 90.5;
/// A pulse's centre is the middle of where it has this share of its peak.
const PEAK: f64 = 0.99999;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum PulseUse {
    Excitation,
    Refocusing,
    Other,
}

/// Times are in seconds from the start of the block.
pub(super) struct Pulse {
    pub used_for: PulseUse,
    pub centre: f64,
    pub end: f64,
    /// In degrees.
    pub flip_angle: f64,
    /// In hertz, from resonance.
    pub frequency: f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Adc {
    pub count: usize,
    pub dwell: f64,
    pub delay: f64,
}

pub(super) enum Extension {
    Set(Label, i32),
    Increment(Label, i32),
    /// Where it takes each axis.
    Rotation([Vector; 3]),
    /// Triggers and the like, which do not move k-space.
    Other,
}

pub(super) struct Events {
    pub pulses: HashMap<i32, Pulse>,
    pub gradients: HashMap<i32, Gradient>,
    pub adcs: HashMap<i32, Adc>,
    /// Each with the id of the next in its list.
    pub extensions: HashMap<i32, (Extension, i32)>,
}

/// Of a pulse with an amplitude of 1 Hz and no delay.
#[derive(Clone, Copy)]
struct Envelope {
    centre: f64,
    end: f64,
    turns: f64,
}

fn envelope(
    row: &Row<'_>,
    shapes: &Shapes,
    timing: Option<usize>,
    raster: f64,
) -> io::Result<Envelope> {
    let (magnitudes, times) = shapes.timed(row, 2, timing, raster)?;
    let phases = row.referred(3, &shapes.values, "shape")?;
    let values: Vec<_> = magnitudes
        .iter()
        .zip(phases)
        .map(|(&size, turns)| Complex64::from_polar(size, TAU * turns))
        .collect();
    let steps = values.windows(2).zip(times.windows(2));
    let area: Complex64 = steps
        .map(|(value, time)| (value[0] + value[1]) * (time[1] - time[0]) / 2.0)
        .sum();
    let peak = magnitudes
        .iter()
        .fold(0f64, |peak, size| peak.max(size.abs()));
    let is_peak = |size: &f64| size.abs() >= PEAK * peak;
    let [first, last] = [
        magnitudes.iter().position(is_peak),
        magnitudes.iter().rposition(is_peak),
    ];
    Ok(Envelope {
        centre: times[first.unwrap_or(0)].midpoint(times[last.unwrap_or(0)]),
        end: times[times.len() - 1] + raster / 2.0,
        turns: area.norm(),
    })
}

fn pulses(sections: &Sections<'_>, shapes: &Shapes) -> io::Result<HashMap<i32, Pulse>> {
    let raster = sections.raster("RadiofrequencyRasterTime", 1e-6);
    // The columns that differ between versions.
    let (timing, delay, frequency) = match sections.minor_version {
        3 => (None, 4, 5),
        4 => (Some(4), 5, 6),
        _ => (Some(4), 6, 9),
    };
    let mut envelopes = HashMap::new();
    sections.table("[RF]", |row| {
        let ids = [
            row.integer(2)?,
            row.integer(3)?,
            row.integer(timing.unwrap_or(2))?,
        ];
        let envelope = match envelopes.entry(ids) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => *new.insert(envelope(row, shapes, timing, raster)?),
        };
        let delay = row.time(delay, MICROSECONDS)?;
        let flip_angle = 360.0 * row.number(1)?.abs() * envelope.turns;
        let (centre, letter) = match sections.minor_version {
            5 => (row.time(5, MICROSECONDS)?, row.word(11)?),
            _ => (envelope.centre, "u"),
        };
        Ok(Pulse {
            used_for: match letter {
                "e" => PulseUse::Excitation,
                "u" if flip_angle <= STRONGEST_EXCITATION => PulseUse::Excitation,
                "r" | "u" => PulseUse::Refocusing,
                _ => PulseUse::Other,
            },
            centre: delay + centre,
            end: delay + envelope.end,
            flip_angle,
            frequency: row.number(frequency)?,
        })
    })
}

fn arbitrary_gradients(
    sections: &Sections<'_>,
    shapes: &Shapes,
) -> io::Result<HashMap<i32, Gradient>> {
    let raster = sections.raster("GradientRasterTime", 1e-5);
    // The columns that differ between versions.
    let (shape, timing, delay) = match sections.minor_version {
        3 => (2, None, 3),
        4 => (2, Some(3), 4),
        _ => (4, Some(5), 6),
    };
    let mut waveforms = HashMap::<_, Arc<Waveform>>::new();
    sections.table("[GRADIENTS]", |row| {
        let ids = [
            row.integer(shape)?,
            timing.map_or(Ok(0), |column| row.integer(column))?,
        ];
        let waveform = match waveforms.entry(ids) {
            Entry::Occupied(known) => Arc::clone(known.get()),
            Entry::Vacant(new) => {
                let (values, times) = shapes.timed(row, shape, timing, raster)?;
                Arc::clone(new.insert(Arc::new(Waveform::new(times, values.to_vec()))))
            }
        };
        let amplitude = row.number(1)?;
        let (first, last) = match *waveform.values() {
            _ if sections.minor_version >= 5 => (Some(row.number(2)?), row.number(3)?),
            [.., before, last] => (None, amplitude * (1.5 * last - 0.5 * before)),
            _ => (None, 0.0),
        };
        let margins = (ids[1] <= 0).then_some(Margins {
            seconds: raster / 2.0,
            first,
            last,
        });
        Ok(Gradient {
            waveform,
            amplitude,
            delay: row.time(delay, MICROSECONDS)?,
            margins,
        })
    })
}

fn trapezoid(row: &Row<'_>) -> io::Result<Gradient> {
    let time = |column| row.time(column, MICROSECONDS);
    let (rise, flat, fall) = (time(2)?, time(3)?, time(4)?);
    let times = vec![0.0, rise, rise + flat, rise + flat + fall];
    Ok(Gradient {
        waveform: Arc::new(Waveform::new(times, vec![0.0, 1.0, 1.0, 0.0])),
        amplitude: row.number(1)?,
        delay: time(5)?,
        margins: None,
    })
}

fn adc(row: &Row<'_>) -> io::Result<Adc> {
    let count = row.integer(1)?;
    if !(1..=LONGEST_READOUT).contains(&count) {
        return Err(row.error(format_args!(
            "its readout has {count} samples, but must have from 1 to {LONGEST_READOUT}"
        )));
    }
    Ok(Adc {
        count: count as usize,
        dwell: row.time(2, 1e-9)?,
        delay: row.time(3, MICROSECONDS)?,
    })
}

fn extensions(sections: &Sections<'_>) -> io::Result<HashMap<i32, (Extension, i32)>> {
    let label = |row: &Row<'_>| Ok((Label::named(row.word(2)?), row.integer(1)?));
    let sets = sections.table("LABELSET", label)?;
    let increments = sections.table("LABELINC", label)?;
    let rotations = sections.table("ROTATIONS", |row| {
        let quaternion = [
            row.number(1)?,
            row.number(2)?,
            row.number(3)?,
            row.number(4)?,
        ];
        let columns = rotation_columns(quaternion).filter(|_| row.word(5).is_err());
        columns.ok_or_else(|| row.error("its rotation is not a quaternion"))
    })?;
    sections.table("[EXTENSIONS]", |row| {
        let labelling = |table, make: fn(Label, i32) -> Extension| {
            let &(label, value): &(Option<Label>, i32) = row.referred(2, table, "label")?;
            io::Result::Ok(label.map_or(Extension::Other, |label| make(label, value)))
        };
        let extension = match *row.referred(1, &sections.extension_names, "type of extension")? {
            "LABELSET" => labelling(&sets, Extension::Set)?,
            "LABELINC" => labelling(&increments, Extension::Increment)?,
            "ROTATIONS" => Extension::Rotation(*row.referred(2, &rotations, "rotation")?),
            _ => Extension::Other,
        };
        Ok((extension, row.integer(3)?))
    })
}

impl Events {
    pub fn new(sections: &Sections<'_>) -> io::Result<Self> {
        let shapes = Shapes::new(sections)?;
        let mut gradients = arbitrary_gradients(sections, &shapes)?;
        gradients.extend(sections.table("[TRAP]", trapezoid)?);
        Ok(Self {
            pulses: pulses(sections, &shapes)?,
            gradients,
            adcs: sections.table("[ADC]", adc)?,
            extensions: extensions(sections)?,
        })
    }
}
