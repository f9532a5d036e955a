//! Plays a sequence's blocks in turn. An excitation returns to the centre of k-space, and a refocusing pulse mirrors
//! the position there.

use std::io;

use super::events::{Adc, Events, Extension, PulseUse};
use super::gradient::Gradient;
use super::labels::{Label, Labels};
use super::sections::{Row, Sections};
use crate::io::invalid;
use crate::vector::{Vector, dot, moved};

/// A longer list must be a loop.
const MAX_EXTENSIONS: usize = 256;
/// As for any trajectory.
const MAX_SAMPLES: usize = i32::MAX as usize;
/// In seconds: the rounding of sums of times.
const SAME_TIME: f64 = 1e-9;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Excitation {
    /// In seconds from the start.
    pub time: f64,
    /// In degrees.
    pub flip_angle: f64,
    /// In metres: the nearest point of the slice that it selects.
    pub offset: Vector,
}

/// The gradients of one block.
#[derive(Clone, Debug)]
struct Gradients {
    axes: [Option<Gradient>; 3],
    rotation: Option<[Vector; 3]>,
}

impl Gradients {
    fn vector(&self, of: impl Fn(&Gradient) -> f64) -> Vector {
        let logical = self
            .axes
            .each_ref()
            .map(|axis| axis.as_ref().map_or(0.0, &of));
        match self.rotation {
            Some(columns) => (0..3).fold([0.0; 3], |sum, axis| {
                moved(sum, logical[axis], columns[axis])
            }),
            None => logical,
        }
    }

    fn area(&self, time: f64) -> Vector {
        self.vector(|gradient| gradient.area(time))
    }
}

/// What the magnetisation has been through, extended back to the start of a block.
#[derive(Clone, Copy, Debug, Default)]
struct History {
    /// In cycles per metre.
    k: Vector,
    /// The seconds of off-resonance that have not been refocused.
    dephasing: f64,
    excitation: Option<usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct Readout {
    adc: Adc,
    gradients: Gradients,
    history: History,
    /// Of its block, in seconds.
    start: f64,
    labels: Labels,
}

impl Readout {
    pub fn len(&self) -> usize {
        self.adc.count
    }

    /// In seconds.
    pub fn dwell_time(&self) -> f64 {
        self.adc.dwell
    }

    /// The index of the last before it.
    pub fn excitation(&self) -> Option<usize> {
        self.history.excitation
    }

    pub fn label(&self, label: Label) -> i32 {
        self.labels[label as usize]
    }

    fn time_in_block(&self, sample: f64) -> f64 {
        self.adc.delay + (sample + 0.5) * self.adc.dwell
    }

    /// In seconds from the start of the sequence. The `sample` may lie between two.
    pub fn time(&self, sample: f64) -> f64 {
        self.start + self.time_in_block(sample)
    }

    /// The seconds for which off-resonance has turned a `sample`. They are zero at a spin echo.
    pub fn dephasing(&self, sample: usize) -> f64 {
        self.history.dephasing + self.time_in_block(sample as f64)
    }

    /// Whether it moves through k-space.
    pub fn has_gradient(&self) -> bool {
        [self.len() / 2, self.len() - 1]
            .into_iter()
            .any(|sample| self.k(sample) != self.k(0))
    }

    /// In cycles per metre.
    pub fn k(&self, sample: usize) -> Vector {
        moved(
            self.history.k,
            1.0,
            self.gradients.area(self.time_in_block(sample as f64)),
        )
    }
}

#[derive(Default)]
pub(super) struct Timeline {
    pub excitations: Vec<Excitation>,
    pub readouts: Vec<Readout>,
    labels: Labels,
}

impl Timeline {
    /// Applies the labels of a `block`, and gives its rotation.
    fn apply_extensions(
        &mut self,
        block: &Row<'_>,
        events: &Events,
    ) -> io::Result<Option<[Vector; 3]>> {
        let (mut list, mut id) = (Vec::new(), block.integer(7)?);
        while id != 0 {
            let next = events
                .extensions
                .get(&id)
                .filter(|_| list.len() < MAX_EXTENSIONS);
            let (extension, next) =
                next.ok_or_else(|| block.error("its list of extensions has no end"))?;
            list.push(extension);
            id = *next;
        }
        // Labels are set before they are incremented, whatever their order.
        list.sort_by_key(|extension| matches!(extension, Extension::Increment(..)));
        let mut rotation = None;
        for extension in list {
            let (label, value) = match *extension {
                Extension::Set(label, value) => (label, value),
                Extension::Increment(label, step) => {
                    (label, self.labels[label as usize].saturating_add(step))
                }
                Extension::Rotation(columns) => {
                    rotation = Some(columns);
                    continue;
                }
                Extension::Other => continue,
            };
            self.labels[label as usize] = value;
        }
        Ok(rotation)
    }
}

pub(super) fn play(sections: &Sections<'_>, events: &Events) -> io::Result<Timeline> {
    let raster = sections.raster("BlockDurationRaster", 1e-5);
    let delays = sections.table("[DELAYS]", |row| row.time(1, 1e-6))?;
    let (mut timeline, mut history) = (Timeline::default(), History::default());
    let (mut start, mut last_values, mut samples) = (0.0, [0.0; 3], 0);
    for block in sections.rows("[BLOCKS]") {
        let pulse = block.optional(2, &events.pulses, "pulse")?;
        let adc = block.optional(6, &events.adcs, "readout")?;
        let mut gradients = Gradients {
            axes: [None, None, None],
            rotation: timeline.apply_extensions(block, events)?,
        };
        for (axis, previous) in last_values.into_iter().enumerate() {
            let gradient = block.optional(3 + axis, &events.gradients, "gradient")?;
            gradients.axes[axis] = gradient.map(|gradient| gradient.following(previous));
        }
        let duration = if sections.minor_version >= 4 {
            block.time(1, raster)?
        } else {
            let ends = [
                block.optional(1, &delays, "delay")?.copied(),
                pulse.map(|pulse| pulse.end),
                adc.map(|adc| adc.delay + adc.count as f64 * adc.dwell),
            ];
            let of_gradients = gradients.axes.iter().flatten().map(Gradient::end);
            ends.into_iter()
                .flatten()
                .chain(of_gradients)
                .fold(0.0, f64::max)
        };

        let before_pulse = history;
        if let Some(pulse) = pulse {
            let area = gradients.area(pulse.centre);
            match pulse.used_for {
                PulseUse::Excitation => {
                    let selecting = gradients.vector(|gradient| gradient.value(pulse.centre));
                    let per_hertz = 1.0 / dot(selecting, selecting).max(1.0);
                    history = History {
                        k: area.map(|part| -part),
                        dephasing: -pulse.centre,
                        excitation: Some(timeline.excitations.len()),
                    };
                    timeline.excitations.push(Excitation {
                        time: start + pulse.centre,
                        flip_angle: pulse.flip_angle,
                        offset: selecting.map(|part| part * per_hertz * pulse.frequency),
                    });
                }
                PulseUse::Refocusing => {
                    history.k = moved(history.k.map(|part| -part), -2.0, area);
                    history.dephasing = -history.dephasing - 2.0 * pulse.centre;
                }
                PulseUse::Other => {}
            }
        }
        if let Some(&adc) = adc {
            let precedes_pulse = pulse.is_some_and(|pulse| adc.delay < pulse.centre);
            timeline.readouts.push(Readout {
                adc,
                gradients: gradients.clone(),
                history: if precedes_pulse {
                    before_pulse
                } else {
                    history
                },
                start,
                labels: timeline.labels,
            });
            samples += adc.count;
            if samples > MAX_SAMPLES {
                return Err(invalid(format_args!(
                    "it has more samples than the limit of {MAX_SAMPLES}"
                )));
            }
        }
        history.k = moved(history.k, 1.0, gradients.area(duration));
        history.dephasing += duration;
        start += duration;
        last_values = gradients.axes.map(|gradient| {
            let to_the_end = gradient.filter(|gradient| gradient.end() > duration - SAME_TIME);
            to_the_end.map_or(0.0, |gradient| gradient.last_value())
        });
    }
    if timeline.readouts.is_empty() {
        return Err(invalid("it is a Pulseq sequence without readouts"));
    }
    Ok(timeline)
}
