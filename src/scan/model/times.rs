//! When each sample was measured.

use ndarray::Array1;

use super::Context;
use crate::message::{message, refusal, rounded};
use crate::mri::units::Span;
use crate::scan::Source;
use crate::scan::layout::{long_axes, open_order, sample_matches};
use crate::scan::readouts::Readouts;
use crate::{Hint, HintValue, Message, Note, Result, Topic};

/// In seconds. No readout lasts as long, so larger times are in other units.
const LATEST: f64 = 1.0;

pub(super) struct Times {
    seconds: Array1<f64>,
    /// If there is a time for each position in these. Otherwise there is one for each sample, and they
    /// repeat over the partitions or frames that they do not cover.
    readouts: Option<Readouts>,
}

impl Times {
    fn new(
        seconds: Array1<f64>,
        readouts: Option<Readouts>,
        origin: impl Into<Message>,
    ) -> Result<Self> {
        if let Some(&time) = seconds
            .iter()
            .find(|time| !(-LATEST..=LATEST).contains(*time))
        {
            let time = rounded(time);
            return Err(refusal!(
                origin.into(),
                ": a sample's time is {time}, but must be in seconds, and within ±{LATEST}"
            ));
        }
        Ok(Self { seconds, readouts })
    }

    /// From the settings, or else from the scan's sequence or its records.
    pub fn read(context: &mut Context<'_>) -> Result<Self> {
        let Context { scan, settings, .. } = *context;
        if let Some(source) = &settings.times {
            return Self::of_file(source, context).map_err(|error| error.about(Hint::Times));
        }
        let echo = settings.echo_time.unwrap_or(0.0);
        if let Some(dwell) = settings.dwell_time {
            return Self::evenly_spaced(dwell, echo, context);
        }
        if let Some(seconds) = scan.times.as_ref().filter(|_| settings.echo_time.is_none()) {
            context
                .notes
                .push(Note::new(Topic::Times, "from the sequence"));
            return Self::new(seconds.to_owned(), None, "the sequence");
        }
        let Some(dwell) = scan.dwell_time else {
            return Err(scan.blame(refusal!(
                Hint::Field,
                " needs the samples' times; pass ",
                Hint::DwellTime,
                " or ",
                Hint::Times
            )));
        };
        let found = format!(
            "the dwell time is {} µs, from the records",
            rounded(1e6 * dwell)
        );
        context.notes.push(Note::new(Topic::Times, found.as_str()));
        Self::evenly_spaced(dwell, echo, context).map_err(|error| scan.blame(error.about(found)))
    }

    fn of_file(source: &Source, context: &mut Context<'_>) -> Result<Self> {
        let variable = &source.variable(Hint::Times.name())?;
        let extent = &context.scan.extent;
        let size = variable.size();
        let mut covered = extent.clone();
        if size != extent.count() {
            let readouts = context.readouts()?;
            if long_axes(variable.shape()).len() == 1 && readouts.length == size {
                return Self::new(
                    variable.read()?.into_flat(),
                    Some(readouts),
                    variable.to_string(),
                );
            }
            let mut parts = (1..extent.lengths.len()).map(|slow| extent.without_slowest(slow));
            let Some(part) = parts.find(|part| part.count() == size && readouts.fills(size)) else {
                let shape = variable.shape();
                let lengths = &extent.lengths;
                let readout = readouts.length;
                return Err(refusal!(
                    "{variable}: its shape is {shape:?}, but there must be a time for each of the \
                     trajectory's {lengths:?} samples, or of a readout's {readout}"
                ));
            };
            covered = part;
        }
        let found = &sample_matches(variable, &covered, |_| true)?[0];
        if found.pairing(variable, &covered).is_doubtful {
            return Err(open_order(variable, &covered));
        }
        Self::new(
            found.read(variable)?.into_flat(),
            None,
            variable.to_string(),
        )
    }

    /// `echo` is the time of the sample that is nearest the centre of k-space.
    fn evenly_spaced(dwell: f64, echo: f64, context: &mut Context<'_>) -> Result<Self> {
        let readouts = context.readouts()?;
        let centre = readouts.echo(context.scan.sampling.trajectory.points()) as f64;
        let seconds =
            Array1::from_shape_fn(readouts.length, |at| echo + (at as f64 - centre) * dwell);
        let origin = message!(
            Hint::DwellTime.with(HintValue::Number(dwell)),
            " with ",
            Hint::EchoTime.with(HintValue::Number(echo))
        );
        Self::new(seconds, Some(readouts), origin)
    }

    pub fn span(&self) -> Span {
        Span::of(&self.seconds)
    }

    /// For an image of `count` samples in the scan called `name`.
    pub fn of_samples(&self, count: usize, name: &str) -> Result<Array1<f64>> {
        if let Some(readouts) = self.readouts {
            readouts.check(count, name)?;
            let time_of = |sample| self.seconds[readouts.position_of(sample)];
            return Ok(Array1::from_shape_fn(count, time_of));
        }
        let given = self.seconds.len();
        if !count.is_multiple_of(given) {
            return Err(refusal!(
                "{name}: an image has {count} samples, but ",
                Hint::Times,
                " has {given}"
            ));
        }
        Ok(Array1::from_shape_fn(count, |sample| {
            self.seconds[sample % given]
        }))
    }
}
