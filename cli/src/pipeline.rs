//! What `recon` and `maps` do for each image of a scan.

use std::cell::{Cell, OnceCell};
use std::num::NonZeroUsize;

use anyhow::{Context, Result, ensure};
use larmor::mri::{MapMethod, Method, Reconstructed, Reconstruction};
use larmor::ndarray::{ArcArrayD, Axis, arr0};
use larmor::num_complex::Complex32;
use larmor::{Device, DeviceArray, DeviceKind, Error, Ranks};

use crate::Settings;
use crate::console::Console;
use crate::deal::Deal;
use crate::delays::Correction;
use crate::options::ReadoutOptions;
use crate::readouts::Readouts;
use crate::scan::{Measurement, Scan};

pub struct Pipeline<'a> {
    pub scan: &'a Scan,
    device: Device,
    /// Of `--memory`, where the CPU holds the files too.
    set_aside: Option<u64>,
    memory: Option<u64>,
    pub console: &'a Console,
    virtual_coils: Option<NonZeroUsize>,
    reproducible: bool,
    readout_length: Option<NonZeroUsize>,
    readouts: OnceCell<Readouts>,
    delays: Option<Correction<'a>>,
    /// The last maps, and what they came from. A slice's repetitions share a calibration scan.
    last_maps: Cell<Option<(Measurement, ArcArrayD<Complex32>)>>,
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
            set_aside: None,
            memory: settings.memory,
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

    /// On the CPU, `--memory` also covers what the command itself holds for results of this shape.
    pub fn set_aside(&mut self, deal: &Deal<'_>, shape: &[usize]) -> Result<()> {
        let Some(memory) = self
            .memory
            .filter(|_| self.device.info().kind == DeviceKind::Cpu)
        else {
            return Ok(());
        };
        // Delays put the readouts in order, and are estimated from a copy.
        let bytes = deal.host_bytes(shape, 2 * usize::from(self.delays.is_some()))?;
        ensure!(
            bytes < memory,
            "{}: --memory has {memory} bytes available, but {bytes} bytes are needed to hold the input and the output",
            self.scan.source
        );
        (self.device, self.set_aside) =
            (self.device.with_memory_limit(memory - bytes), Some(bytes));
        Ok(())
    }

    pub fn run(
        &self,
        reconstruction: &mut Reconstruction<'_, f32>,
        measurement: &Measurement,
    ) -> Result<Reconstructed<f32>> {
        let source = &self.scan.source;
        (reconstruction.run(&measurement.samples, &self.device)).map_err(|error| {
            let context = match (&error, self.set_aside) {
                (Error::OutOfMemory { .. }, Some(bytes)) => {
                    format!(
                        "{source}: after {bytes} bytes of --memory for the input and the output"
                    )
                }
                _ => source.clone(),
            };
            anyhow::Error::from(error).context(context)
        })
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
        imaging: Measurement,
        calibration: Option<&mut Measurement>,
        team: &Ranks,
    ) -> Result<Measurement> {
        match &self.delays {
            Some(delays) => delays.apply(imaging, calibration, team),
            None => Ok(imaging),
        }
    }

    pub fn reconstruction<'f>(
        &'f self,
        measurement: &'f Measurement,
        team: &Ranks,
    ) -> Reconstruction<'f, f32> {
        let sampling = &measurement.sampling;
        let mut reconstruction = Reconstruction::new(&sampling.shape, &sampling.trajectory)
            .reproducible(self.reproducible)
            .ranks(team);
        if let Some(weights) = &sampling.weights {
            reconstruction = reconstruction.weights(weights);
        }
        if let Some(noise) = &self.scan.noise {
            reconstruction =
                reconstruction.noise(noise.slice_axis(Axis(0), team.share(self.scan.coils).into()));
        }
        match self.virtual_coils {
            Some(coils) => reconstruction.virtual_coils(coils.get()),
            None => reconstruction,
        }
    }

    /// For this rank's coils as they were measured.
    pub fn maps(
        &self,
        measurement: Measurement,
        method: MapMethod,
        team: &Ranks,
    ) -> Result<ArcArrayD<Complex32>> {
        let measurement = measurement.within_matrix()?;
        let known = self.last_maps.take().filter(|(last, _)| {
            last.samples == measurement.samples
                && last.sampling.trajectory == measurement.sampling.trajectory
        });
        // A rank's own coils may be the same where another's are not.
        let mut misses = DeviceArray::from_host(&Device::cpu(), &arr0(f32::from(known.is_none())))?;
        team.sum(&mut misses)?;
        let maps = match (known, misses.norm()?) {
            (Some((_, maps)), 0.0) => maps,
            _ => self.estimate_maps(&measurement, method, team)?,
        };
        self.last_maps.set(Some((measurement, maps.clone())));
        Ok(maps)
    }

    fn estimate_maps(
        &self,
        measurement: &Measurement,
        method: MapMethod,
        team: &Ranks,
    ) -> Result<ArcArrayD<Complex32>> {
        let reconstruction = self.reconstruction(measurement, team);
        let result = self.run(
            &mut reconstruction.method(Method::Gridding).map_method(method),
            measurement,
        )?;
        self.warn_of_doubts(&result, team);
        Ok(result.maps()?.context("no maps were estimated")?.into())
    }

    /// The first image's summary stands for the rest.
    pub fn report(&self, result: &Reconstructed<f32>, team: &Ranks) {
        if !self.has_reported.replace(true) {
            let summary = result.to_string();
            (summary.lines().filter(|line| !line.starts_with("warning")))
                .for_each(|line| self.console.summary(line));
        }
        self.warn_of_doubts(result, team);
    }

    fn warn_of_doubts(&self, result: &Reconstructed<f32>, team: &Ranks) {
        if result.has_doubtful_maps() && !self.has_warned.replace(true) {
            self.console.warn_for(team, format_args!(
                "{}: the centre of k-space has too many gaps to trust the coil maps; pass --maps from a calibration scan",
                self.scan.source
            ));
        }
    }
}
