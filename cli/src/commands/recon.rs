use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;
use larmor::io::{Format, Input};
use larmor::mri::{MapMethod, Method, Reconstructed};
use larmor::ndarray::{AxisDescription, Slice};

use super::pipeline::{Pipeline, stack};
use crate::Settings;
use crate::console::Console;
use crate::options::{self, OutputOptions, ScanOptions};
use crate::outputs::{Layout, Outputs};
use crate::scan::{GivenMaps, Scan};

pub const ITERATIONS: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum MethodName {
    /// The weighted adjoint, with no iterations
    Gridding,
    /// Least squares with coil maps and a small Tikhonov penalty
    Sense,
    /// Compressed sensing with an L1-wavelet penalty
    Wavelet,
    /// Compressed sensing with total variation
    Tv,
}

/// Reconstruct an image from samples
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  larmor recon scan.h5 -o image.nii.gz -o image.png
  larmor recon ksp -t traj --method sense -o image.cfl
  larmor recon scan.mat:data -t scan.mat:k --units cycles-per-pixel --shape 256x256 -o image.npy
  larmor recon data.npy -t k.npy --units cycles-per-metre --fov 0.24 --strength 2 -o image.png")]
pub struct Recon {
    /// How to reconstruct
    #[arg(long, default_value = "wavelet")]
    method: MethodName,

    /// Multiplies the penalty that the data's noise suggests; 2 is visibly smoother
    #[arg(long, value_name = "X", default_value_t = 1.0, value_parser = options::not_negative)]
    strength: f64,

    /// The most iterations
    #[arg(long, value_name = "N", default_value_t = NonZeroUsize::new(ITERATIONS).unwrap(), value_parser = options::count::<1_000_000>)]
    iterations: NonZeroUsize,

    /// Coil maps, as `larmor maps` or `bart ecalib -m1` writes them [default: ESPIRiT]
    #[arg(long, value_name = "FILE")]
    maps: Option<PathBuf>,

    /// Compress to this many coils [default: 16 where maps are estimated]
    #[arg(long, value_name = "N", value_parser = options::count::<4096>)]
    virtual_coils: Option<NonZeroUsize>,

    #[command(flatten)]
    scan: ScanOptions,

    #[command(flatten)]
    output: OutputOptions,
}

impl Recon {
    pub fn run(self, settings: &Settings, console: &Console) -> Result<()> {
        let outputs = Outputs::new(&self.output, self.scan.inputs().chain(&self.maps))?;
        let (device, maps) = (
            settings.device()?,
            self.maps.as_ref().map(Input::open).transpose()?,
        );
        let scan = Scan::read(&self.scan, maps.as_ref(), console)?;
        let maps = maps
            .map(|maps| GivenMaps::read(maps.variable()?, &scan))
            .transpose()?;
        if outputs.has(Format::Nifti) {
            match scan.geometry {
                None => console.warn("the NIfTI file has no voxel size; pass --fov"),
                Some(geometry) if !geometry.is_oriented() => {
                    console.note("NIfTI", "has a voxel size, but no orientation is known")
                }
                Some(_) => {}
            }
        }
        let pipeline = Pipeline::new(&scan, device, self.virtual_coils, settings, console)?;
        let images = stack(&scan, &scan.cropped, console, |image| {
            let Some(result) = self.reconstruct(&pipeline, image, maps.as_ref())? else {
                return Ok(None);
            };
            let centre = |axis: AxisDescription| {
                let kept = scan.cropped[axis.axis.index()];
                let first = axis.len / 2 - kept / 2;
                Slice::from(first..first + kept)
            };
            Ok(Some(result.image().slice_each_axis(centre).to_owned()))
        })?;
        outputs.with_geometry(scan.geometry).write_complex(
            images.view(),
            Layout::Images(&scan.stack),
            console,
        )
    }

    fn reconstruct(
        &self,
        pipeline: &Pipeline<'_>,
        image: usize,
        given: Option<&GivenMaps>,
    ) -> Result<Option<Reconstructed<f32>>> {
        let (scan, console, iterations) = (pipeline.scan, pipeline.console, self.iterations.get());
        let Some(frame) = scan.frames.imaging(image)? else {
            return Ok(None);
        };
        let needs_maps = given.is_none() && self.method != MethodName::Gridding && scan.coils > 1;
        let calibration = if needs_maps {
            scan.frames.calibration(image)?
        } else {
            None
        };
        let calibrated = calibration
            .map(|frame| pipeline.maps(frame, MapMethod::Espirit))
            .transpose()?;
        let given = given.map(|maps| maps.of_image(image));
        if calibrated.is_some() && image == 0 {
            console.note("maps", "by ESPIRiT, from the scan's calibration records");
        }

        let frame = frame.within_matrix()?;
        let mut reconstruction = (pipeline.reconstruction(&frame))
            .method(match self.method {
                MethodName::Gridding => Method::Gridding,
                MethodName::Sense => Method::Sense,
                MethodName::Wavelet => Method::Wavelet,
                MethodName::Tv => Method::TotalVariation,
            })
            .strength(self.strength)
            .iterations(iterations)
            .callback(|progress| {
                let done = image as f64 + progress.iteration as f64 / iterations as f64;
                console.progress("reconstructing", done / scan.image_count() as f64);
                ControlFlow::Continue(())
            });
        if let Some(maps) = given.or(calibrated.as_ref().map(|maps| maps.view())) {
            reconstruction = reconstruction.maps(maps);
        }
        let result = reconstruction
            .run(&frame.samples, &pipeline.device)
            .with_context(|| scan.source.clone())?;
        pipeline.report(&result);
        Ok(Some(result))
    }
}
