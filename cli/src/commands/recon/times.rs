//! When each sample was measured.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use larmor::io::Input;
use larmor::ndarray::{Array1, Axis};

use crate::axes::{long_axes, sample_matches};
use crate::console::rounded;
use crate::pipeline::Pipeline;
use crate::readouts::Readouts;
use crate::units::Span;

/// In seconds. No readout lasts as long, so larger times are in other units.
const LATEST: f64 = 1.0;

pub enum Times {
    /// They repeat over partitions or frames that they do not cover.
    OfSamples(Array1<f64>),
    OfPositions(Array1<f64>, Readouts),
}

impl Times {
    pub fn read(name: &Path, pipeline: &Pipeline<'_>) -> Result<Self> {
        let input = Input::open(name)?;
        let (variable, extent) = (input.variable()?, &pipeline.scan.sampling.extent);
        let size: usize = variable.shape().iter().product();
        let readouts = (size != extent.count())
            .then(|| pipeline.readouts())
            .transpose()?;
        let is_vector = long_axes(variable.shape()).len() == 1;
        if let Some(readouts) = readouts.filter(|readouts| is_vector && readouts.length == size) {
            return Self::OfPositions(variable.read()?.into_flat(), readouts).checked(variable);
        }
        let covered = (0..extent.lengths.len())
            .map(|slow| extent.without_slowest(slow))
            .find(|own| {
                own.count() == size && readouts.is_none_or(|readouts| readouts.fills(size))
            });
        let Some(covered) = covered else {
            bail!(
                "{variable}: its shape is {:?}, but there must be a time for each of the trajectory's {:?} \
                 samples, or of a readout's {}",
                variable.shape(),
                extent.lengths,
                readouts.map_or(size, |readouts| readouts.length)
            );
        };
        let found = &sample_matches(variable, &covered, |_| true)?[0];
        found.explain(variable, &covered, pipeline.console);
        Self::OfSamples(found.read(variable)?.into_flat()).checked(variable)
    }

    /// `echo` is the time of the sample that is nearest the centre of k-space.
    pub fn evenly(dwell: f64, echo: f64, pipeline: &Pipeline<'_>) -> Result<Self> {
        let readouts = pipeline.readouts()?;
        let centre = readouts.echo(pipeline.scan.sampling.trajectory.points()) as f64;
        let times =
            Array1::from_shape_fn(readouts.length, |at| echo + (at as f64 - centre) * dwell);
        Self::OfPositions(times, readouts).checked(format_args!(
            "--dwell-time {} with --echo-time {}",
            rounded(dwell),
            rounded(echo)
        ))
    }

    fn checked(self, origin: impl std::fmt::Display) -> Result<Self> {
        let (Self::OfSamples(times) | Self::OfPositions(times, _)) = &self;
        if let Some(time) = times
            .iter()
            .find(|time| !(-LATEST..=LATEST).contains(*time))
        {
            bail!(
                "{origin}: a sample's time is {}, but must be in seconds, and within ±{LATEST}",
                rounded(*time)
            );
        }
        Ok(self)
    }

    pub fn span(&self) -> Span {
        let (Self::OfSamples(times) | Self::OfPositions(times, _)) = self;
        Span::of_columns(times.view().insert_axis(Axis(1)))[0]
    }

    pub fn of_samples(&self, count: usize, source: &str) -> Result<Array1<f64>> {
        match self {
            Self::OfSamples(times) => {
                ensure!(
                    count.is_multiple_of(times.len()),
                    "{source}: an image has {count} samples, but --times has {}",
                    times.len()
                );
                Ok(Array1::from_shape_fn(count, |sample| {
                    times[sample % times.len()]
                }))
            }
            Self::OfPositions(times, readouts) => {
                readouts.check(count, source)?;
                Ok(Array1::from_shape_fn(count, |sample| {
                    times[readouts.position_of(sample)]
                }))
            }
        }
    }
}
