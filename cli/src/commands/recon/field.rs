//! The flags for off-resonance, and the files that they name.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use larmor::io::Input;
use larmor::mri::OffResonance;
use larmor::ndarray::Array1;

use super::times::Times;
use crate::console::rounded;
use crate::options::{FieldUnits, not_negative, positive};
use crate::pipeline::Pipeline;
use crate::scan::PixelMap;

#[derive(clap::Args)]
#[command(next_help_heading = "Off-resonance")]
pub struct FieldOptions {
    /// A field map on the image's grid. A positive field makes the phase fall with time.
    #[arg(long, value_name = "FILE")]
    field: Option<PathBuf>,

    /// The field map's units
    #[arg(long, value_name = "U", default_value = "hz", requires = "field")]
    field_units: FieldUnits,

    /// A map of the decay rate R2*, in 1/s
    #[arg(long, value_name = "FILE", requires = "field")]
    decay: Option<PathBuf>,

    /// The time in seconds of each sample, or of each position in a readout
    #[arg(long, value_name = "FILE", requires = "field", conflicts_with_all = ["dwell_time", "echo_time"])]
    times: Option<PathBuf>,

    /// The time from one sample of a readout to the next [default: that of ISMRMRD's records]
    #[arg(long, value_name = "SECONDS", requires = "field", value_parser = positive)]
    dwell_time: Option<f64>,

    /// The time at which a readout is nearest the centre of k-space [default: 0]
    #[arg(long, value_name = "SECONDS", requires = "field", value_parser = not_negative)]
    echo_time: Option<f64>,
}

pub struct Field {
    map: PixelMap,
    per_hertz: f32,
    decay: Option<PixelMap>,
    pub times: Times,
}

fn read_map(name: &Path, pipeline: &Pipeline<'_>) -> Result<PixelMap> {
    let (input, scan) = (Input::open(name)?, pipeline.scan);
    let map = PixelMap::new(input.variable()?, scan)?;
    if let (Some(own), Some(image)) = (input.geometry(), scan.geometry)
        && own.is_oriented()
        && image.is_oriented()
        && !own.coincides_with(&image)
    {
        pipeline.console.warn(format_args!(
            "{} is placed otherwise than the scan, but is used as it is",
            name.display()
        ));
    }
    Ok(map)
}

impl FieldOptions {
    pub fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.field.iter().chain(&self.decay).chain(&self.times)
    }

    fn times(&self, pipeline: &Pipeline<'_>) -> Result<Times> {
        if let Some(name) = &self.times {
            return Times::read(name, pipeline).context("--times");
        }
        let (scan, echo) = (pipeline.scan, self.echo_time.unwrap_or(0.0));
        match (self.dwell_time, scan.dwell_time) {
            (Some(dwell), _) => Times::evenly(dwell, echo, pipeline),
            (None, Some(dwell)) => {
                let found = format!("{} µs, from the records", rounded(1e6 * dwell));
                pipeline.console.note("dwell", &found);
                Times::evenly(dwell, echo, pipeline)
                    .with_context(|| format!("{}: the dwell time is {found}", scan.source))
            }
            (None, None) => bail!(
                "{}: --field needs the samples' times; pass --dwell-time or --times",
                scan.source
            ),
        }
    }

    pub fn read(&self, pipeline: &Pipeline<'_>) -> Result<Option<Field>> {
        let Some(name) = &self.field else {
            return Ok(None);
        };
        let decay = self.decay.as_ref().map(|name| read_map(name, pipeline));
        let field = Field {
            map: read_map(name, pipeline).context("--field")?,
            per_hertz: self.field_units.per_hertz(),
            decay: decay.transpose().context("--decay")?,
            times: self.times(pipeline)?,
        };
        let strongest = (field.map.all()).fold(0f32, |most, value| most.max(value.abs()));
        let times = field.times.span();
        ensure!(
            field.decay.is_none() || times.least >= 0.0,
            "--decay: the first sample is at {} ms, before the decay begins; pass the --echo-time, or later --times",
            rounded(1e3 * times.least)
        );
        pipeline.console.note(
            "times",
            format_args!(
                "{} to {} ms, in a field of up to ±{} Hz",
                rounded(1e3 * times.least),
                rounded(1e3 * times.most),
                rounded((strongest / field.per_hertz).into())
            ),
        );
        Ok(Some(field))
    }
}

impl Field {
    pub fn of_image(&self, image: usize, times: &Array1<f64>) -> Result<OffResonance> {
        let hertz = &self.map.of_image(image) / self.per_hertz;
        let model = OffResonance::new(&hertz, times).context("--field")?;
        match &self.decay {
            Some(rates) => model.with_decay(&rates.of_image(image)).context("--decay"),
            None => Ok(model),
        }
    }
}
