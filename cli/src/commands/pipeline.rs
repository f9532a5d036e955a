//! What `recon` and `maps` do for each image of a scan.

use std::cell::{Cell, OnceCell};
use std::num::NonZeroUsize;

use anyhow::{Context, Result};
use larmor::Device;
use larmor::mri::{MapMethod, Method, Reconstructed, Reconstruction};
use larmor::ndarray::ArrayD;
use larmor::num_complex::Complex32;

use crate::Settings;
use crate::axes::BatchAxis;
use crate::console::Console;
use crate::delays::Correction;
use crate::options::ReadoutOptions;
use crate::readouts::Readouts;
use crate::scan::{Measurement, Scan};

pub struct Pipeline<'a> {
    pub scan: &'a Scan,
    pub device: Device,
    pub console: &'a Console,
    virtual_coils: Option<NonZeroUsize>,
    reproducible: bool,
    readout_length: Option<NonZeroUsize>,
    readouts: OnceCell<Readouts>,
    delays: Option<Correction<'a>>,
    /// The last maps, and what they came from. A slice's repetitions share a calibration scan.
    last_maps: Cell<Option<(Measurement<'a>, ArrayD<Complex32>)>>,
    has_reported: Cell<bool>,
    has_warned: Cell<bool>,
}

impl<'a> Pipeline<'a> {
    pub fn new(
        scan: &'a Scan,
        device: Device,
        virtual_coils: Option<NonZeroUsize>,
        readouts: &'a ReadoutOptions,
        settings: &Settings,
        console: &'a Console,
    ) -> Result<Self> {
        scan.sampling
            .warn_of_samples_outside(console)
            .with_context(|| scan.source.clone())?;
        console.note("device", format_args!("{device:?}"));
        let mut pipeline = Self {
            scan,
            device,
            console,
            virtual_coils,
            reproducible: settings.reproducible,
            has_reported: Cell::new(false),
            has_warned: Cell::new(false),
            readout_length: readouts.readout_length,
            readouts: OnceCell::new(),
            delays: None,
            last_maps: Cell::new(None),
        };
        if let Some(delays) = &readouts.delays {
            pipeline.delays = Some(Correction::new(delays, scan, pipeline.readouts()?, console));
        }
        Ok(pipeline)
    }

    /// Only some flags need them, and not every trajectory has them.
    pub fn readouts(&self) -> Result<Readouts> {
        if let Some(&readouts) = self.readouts.get() {
            return Ok(readouts);
        }
        let (sampling, given) = (&self.scan.sampling, self.readout_length.map(usize::from));
        let readouts = Readouts::find(sampling, given, &self.scan.source)?;
        let count = readouts.count(sampling.trajectory.len());
        self.console.note(
            "readouts",
            format_args!("{count} of {} samples", readouts.length),
        );
        Ok(*self.readouts.get_or_init(|| readouts))
    }

    /// With the gradient delays in their trajectories, if that was asked for.
    pub fn corrected(
        &self,
        imaging: Measurement<'a>,
        calibration: Option<&mut Measurement<'_>>,
    ) -> Result<Measurement<'a>> {
        match &self.delays {
            Some(delays) => delays.apply(imaging, calibration),
            None => Ok(imaging),
        }
    }

    pub fn reconstruction<'f>(
        &'f self,
        measurement: &'f Measurement<'_>,
    ) -> Reconstruction<'f, f32> {
        let sampling = &measurement.sampling;
        let mut reconstruction = Reconstruction::new(&sampling.shape, &sampling.trajectory)
            .reproducible(self.reproducible);
        if let Some(weights) = &sampling.weights {
            reconstruction = reconstruction.weights(weights);
        }
        if let Some(noise) = &self.scan.noise {
            reconstruction = reconstruction.noise(noise);
        }
        match self.virtual_coils {
            Some(coils) => reconstruction.virtual_coils(coils.get()),
            None => reconstruction,
        }
    }

    /// For the coils as they were measured.
    pub fn maps(
        &self,
        measurement: Measurement<'a>,
        method: MapMethod,
    ) -> Result<ArrayD<Complex32>> {
        let measurement = measurement.within_matrix()?;
        let known = self.last_maps.take().filter(|(last, _)| {
            last.samples == measurement.samples
                && last.sampling.trajectory == measurement.sampling.trajectory
        });
        let maps = match known {
            Some((_, maps)) => maps,
            None => self.estimate_maps(&measurement, method)?,
        };
        self.last_maps.set(Some((measurement, maps.clone())));
        Ok(maps)
    }

    fn estimate_maps(
        &self,
        measurement: &Measurement<'_>,
        method: MapMethod,
    ) -> Result<ArrayD<Complex32>> {
        let mut reconstruction = self
            .reconstruction(measurement)
            .method(Method::Gridding)
            .map_method(method);
        let result = reconstruction
            .run(&measurement.samples, &self.device)
            .with_context(|| self.scan.source.clone())?;
        self.warn_of_doubts(&result);
        result.maps()?.context("no maps were estimated")
    }

    /// The first image's summary stands for the rest.
    pub fn report(&self, result: &Reconstructed<f32>) {
        if !self.has_reported.replace(true) {
            let summary = result.to_string();
            (summary.lines().filter(|line| !line.starts_with("warning")))
                .for_each(|line| self.console.summary(line));
        }
        self.warn_of_doubts(result);
    }

    fn warn_of_doubts(&self, result: &Reconstructed<f32>) {
        if result.has_doubtful_maps() && !self.has_warned.replace(true) {
            self.console.warn(format_args!(
                "{}: the centre of k-space has too many gaps to trust the coil maps; pass --maps from a calibration scan",
                self.scan.source
            ));
        }
    }
}

/// `[stack..., shape...]`, with zeros for an image that was not measured.
pub fn stack(
    scan: &Scan,
    shape: &[usize],
    console: &Console,
    mut each: impl FnMut(usize) -> Result<Option<ArrayD<Complex32>>>,
) -> Result<ArrayD<Complex32>> {
    let (mut values, mut missing) = (Vec::new(), 0);
    for image in 0..scan.image_count() {
        match scan.image_count() {
            1 => console.busy("preparing"),
            images => console.progress("reconstructing", image as f64 / images as f64),
        }
        let Some(array) = each(image)? else {
            missing += 1;
            continue;
        };
        // Only now is the shape known to be one that can be computed.
        values.try_reserve_exact(array.len().saturating_mul(scan.image_count()) - values.len())?;
        values.resize(
            values.len() + std::mem::take(&mut missing) * array.len(),
            Complex32::ZERO,
        );
        values.extend(&array);
    }
    let shape = [&BatchAxis::lengths(&scan.stack), shape].concat();
    values.resize(shape.iter().product(), Complex32::ZERO);
    Ok(ArrayD::from_shape_vec(shape, values)?)
}
