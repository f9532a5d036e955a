//! What `recon` and `maps` do for each image of a scan.

use std::cell::Cell;
use std::num::NonZeroUsize;

use anyhow::{Context, Result};
use larmor::Device;
use larmor::mri::{MapMethod, Method, Reconstructed, Reconstruction};
use larmor::ndarray::ArrayD;
use larmor::num_complex::Complex32;

use crate::Settings;
use crate::axes::BatchAxis;
use crate::console::Console;
use crate::scan::{Frame, Scan};

pub struct Pipeline<'a> {
    pub scan: &'a Scan,
    pub device: Device,
    pub console: &'a Console,
    virtual_coils: Option<NonZeroUsize>,
    reproducible: bool,
    has_reported: Cell<bool>,
    has_warned: Cell<bool>,
}

impl<'a> Pipeline<'a> {
    pub fn new(
        scan: &'a Scan,
        device: Device,
        virtual_coils: Option<NonZeroUsize>,
        settings: &Settings,
        console: &'a Console,
    ) -> Result<Self> {
        scan.sampling
            .warn_of_samples_outside(console)
            .with_context(|| scan.source.clone())?;
        console.note("device", format_args!("{device:?}"));
        Ok(Self {
            scan,
            device,
            console,
            virtual_coils,
            reproducible: settings.reproducible,
            has_reported: Cell::new(false),
            has_warned: Cell::new(false),
        })
    }

    pub fn reconstruction<'f>(&'f self, frame: &'f Frame<'_>) -> Reconstruction<'f, f32> {
        let sampling = &frame.sampling;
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
    pub fn maps(&self, frame: Frame<'_>, method: MapMethod) -> Result<ArrayD<Complex32>> {
        let frame = frame.within_matrix()?;
        let mut reconstruction = self
            .reconstruction(&frame)
            .method(Method::Gridding)
            .map_method(method);
        let result = reconstruction
            .run(&frame.samples, &self.device)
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
