//! Moves the spokes of a scan to where the gradients really put them.

use std::cell::OnceCell;

use anyhow::{Context, Result};
use larmor::mri::GradientDelays;
use larmor::{Device, DeviceArray, Error, Ranks};

use crate::console::Console;
use crate::options::Delays;
use crate::readouts::Readouts;
use crate::scan::{Measurement, Scan};

/// Whether it is the samples that are at fault, so that those of another image might do.
pub fn blames_samples(error: &Error) -> bool {
    matches!(
        error,
        Error::InvalidArgument {
            argument: "samples",
            ..
        }
    )
}

fn in_order(measurement: Measurement, readouts: Readouts) -> Result<Measurement> {
    match readouts.order(measurement.samples.ncols()) {
        Some(order) => measurement.select(&order),
        None => Ok(measurement),
    }
}

fn estimate(
    measurement: &Measurement,
    readouts: Readouts,
    team: &Ranks,
) -> larmor::Result<GradientDelays> {
    let samples = DeviceArray::from_host(&Device::cpu(), &measurement.samples)?;
    let trajectory = &measurement.sampling.trajectory;
    GradientDelays::estimate_on_ranks(trajectory, readouts.length, &samples, team)
}

/// From the middle of the stack, since outer slices may be empty. A few images are tried.
pub fn of_scan(scan: &Scan, readouts: Readouts, team: &Ranks) -> Result<GradientDelays> {
    let (count, mut fault) = (scan.image_count(), None);
    let mut images = vec![count / 2, count / 4, 3 * count / 4];
    images.dedup();
    for image in images {
        let Some(measurement) = scan.images.imaging(image, &team.share(scan.coils))? else {
            continue;
        };
        readouts.check(measurement.samples.ncols(), &scan.source)?;
        match estimate(&in_order(measurement, readouts)?, readouts, team) {
            Err(error) if blames_samples(&error) => fault = Some(error),
            result => return Ok(result?),
        }
    }
    Err(fault
        .context("the middle of the stack has no records")?
        .into())
}

pub struct Correction<'a> {
    delays: &'a Delays,
    scan: &'a Scan,
    readouts: Readouts,
    console: &'a Console,
    /// For the images that do not determine their own.
    fallback: OnceCell<GradientDelays>,
    reported: OnceCell<()>,
}

impl<'a> Correction<'a> {
    pub fn new(
        delays: &'a Delays,
        scan: &'a Scan,
        readouts: Readouts,
        console: &'a Console,
    ) -> Self {
        Self {
            delays,
            scan,
            readouts,
            console,
            fallback: OnceCell::new(),
            reported: OnceCell::new(),
        }
    }

    fn find(&self, measurement: &Measurement, team: &Ranks) -> Result<GradientDelays> {
        if let Delays::Known(delays) = self.delays {
            return Ok(delays.clone());
        }
        match estimate(measurement, self.readouts, team) {
            Err(error) if blames_samples(&error) && self.scan.image_count() > 1 => {}
            result => return Ok(result?),
        }
        if let Some(delays) = self.fallback.get() {
            return Ok(delays.clone());
        }
        let delays = of_scan(self.scan, self.readouts, team)?;
        self.console.warn_for(
            team,
            format_args!(
                "{}: images that do not determine their delays take another's: {delays}",
                self.scan.source
            ),
        );
        Ok(self.fallback.get_or_init(|| delays).clone())
    }

    /// A calibration scan is moved too, if it has the same readouts.
    pub fn apply(
        &self,
        imaging: Measurement,
        calibration: Option<&mut Measurement>,
        team: &Ranks,
    ) -> Result<Measurement> {
        let (source, length) = (&self.scan.source, self.readouts.length);
        let context = || format!("--delays: {source}");
        self.readouts.check(imaging.samples.ncols(), source)?;
        let mut imaging = in_order(imaging, self.readouts)?;
        let delays = self.find(&imaging, team).with_context(context)?;
        let calibration = calibration.filter(|other| other.sampling.extent.readout() == length);
        let others = calibration.map(|other| &mut other.sampling);
        for sampling in [&mut imaging.sampling].into_iter().chain(others) {
            sampling.trajectory =
                (delays.apply(&sampling.trajectory, length)).with_context(context)?;
        }
        self.reported
            .get_or_init(|| self.console.note("delays", &delays));
        Ok(imaging)
    }
}
