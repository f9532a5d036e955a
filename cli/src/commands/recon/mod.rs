mod basis;
mod binning;
mod field;
mod model;
mod times;

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use larmor::Ranks;
use larmor::io::{Format, Input};
use larmor::mri::{MapMethod, Method, Reconstructed};
use larmor::ndarray::{AxisDescription, Slice};

use basis::Basis;
use binning::BinningOptions;
use field::FieldOptions;
use model::Model;

use crate::Settings;
use crate::axes::BatchAxis;
use crate::console::Console;
use crate::deal::{Deal, check_same_job};
use crate::options::{self, OutputOptions, ReadoutOptions, ScanOptions};
use crate::outputs::{Layout, Outputs};
use crate::pipeline::Pipeline;
use crate::scan::{GivenMaps, Need, Scan};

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
    /// Total variation from frame to frame
    TemporalTv,
    /// Low rank over the frames, or a basis's components, in small blocks of the image
    LocallyLowRank,
}

impl From<MethodName> for Method {
    fn from(name: MethodName) -> Self {
        match name {
            MethodName::Gridding => Self::Gridding,
            MethodName::Sense => Self::Sense,
            MethodName::Wavelet => Self::Wavelet,
            MethodName::Tv => Self::TotalVariation,
            MethodName::TemporalTv => Self::TemporalVariation,
            MethodName::LocallyLowRank => Self::LocallyLowRank,
        }
    }
}

/// Reconstruct an image from samples
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  larmor recon scan.h5 -o image.nii.gz -o image.png
  larmor recon ksp -t traj --method sense -o image.cfl
  larmor recon scan.mat:data -t scan.mat:k --units cycles-per-pixel --shape 256x256 -o image.npy
  larmor recon data.npy -t k.npy --units cycles-per-metre --fov 0.24 --strength 2 -o image.png
  larmor recon spiral.h5 --field hz.nii.gz --dwell-time 4e-6 -o image.nii.gz
  larmor recon ksp -t traj --delays estimate --spokes-per-frame 13 -o movie.nii.gz
  larmor recon ksp -t traj --basis basis -o components.cfl
  mpirun -n 4 larmor recon ksp -t traj --memory 8GB -o volume.nii.gz")]
pub struct Recon {
    /// How to reconstruct [default: wavelet; with frames, temporal-tv; with a basis, locally-low-rank]
    #[arg(long)]
    method: Option<MethodName>,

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
    readouts: ReadoutOptions,

    #[command(flatten)]
    field: FieldOptions,

    #[command(flatten)]
    binning: BinningOptions,

    /// Solve for the components of this temporal basis: [frames, components], or dimensions 5 and 6 of a cfl
    #[arg(long, value_name = "FILE", help_heading = "Frames")]
    basis: Option<PathBuf>,

    /// Work alone under mpirun or srun, as where each process has its own files
    #[arg(long, help_heading = "Running")]
    pub no_mpi: bool,

    #[command(flatten)]
    output: OutputOptions,
}

impl Recon {
    fn need(&self, basis: Option<&Basis>) -> Need {
        match (basis, self.method) {
            _ if self.binning.is_asked() => Need::Binning,
            (Some(basis), _) => Need::Basis(basis.values.nrows()),
            (_, Some(MethodName::TemporalTv | MethodName::LocallyLowRank)) => Need::Method,
            _ => Need::None,
        }
    }

    pub fn run(&self, settings: &Settings, ranks: &Ranks, console: &Console) -> Result<()> {
        let files = [&self.maps, &self.basis, &self.binning.bin_by]
            .into_iter()
            .flatten();
        let inputs = self.scan.inputs().chain(self.field.inputs()).chain(files);
        let outputs = (ranks.rank() == 0)
            .then(|| Outputs::new(&self.output, inputs))
            .transpose()?;
        check_same_job(ranks, (&self.scan.data, &self.output.outputs))?;
        let (device, maps) = (
            settings.device_of(ranks)?,
            self.maps.as_ref().map(Input::open).transpose()?,
        );
        let basis = (self.basis.as_deref().map(Basis::read).transpose()).context("--basis")?;
        let need = self.need(basis.as_ref());
        let scan =
            Scan::read(&self.scan, maps.as_ref(), console)?.with_frames_for(need, console)?;
        let maps = maps
            .map(|maps| GivenMaps::new(maps.variable()?, &scan))
            .transpose()?;
        if outputs
            .as_ref()
            .is_some_and(|outputs| outputs.has(Format::Nifti))
        {
            match scan.geometry {
                None => console.warn("the NIfTI file has no voxel size; pass --fov"),
                Some(geometry) if !geometry.is_oriented() => {
                    console.note("NIfTI", "has a voxel size, but no orientation is known")
                }
                Some(_) => {}
            }
        }
        let mut pipeline = Pipeline::new(
            &scan,
            device,
            self.virtual_coils,
            &self.readouts,
            settings,
            console,
        )?;
        let model = Model {
            maps,
            field: self.field.read(&pipeline)?,
            binning: self.binning.read(&pipeline)?,
            basis,
        };
        let series = Vec::from_iter(model.series(&scan)?);
        ensure!(
            need == Need::None || !series.is_empty(),
            "{}: {} needs frames, but the scan has none; pass --frame-axis, --spokes-per-frame or --bin-by",
            scan.source,
            self.basis.as_ref().map_or("this --method", |_| "--basis")
        );
        let shape = [BatchAxis::lengths(&series), scan.cropped.clone()].concat();
        let deal = Deal::new(&scan, model.maps.as_ref(), settings.memory, ranks)?;
        pipeline.set_aside(&deal, &shape)?;
        let images = deal.stack(&shape, console, |image, team| {
            let Some(result) = self.reconstruct(&pipeline, image, &model, team)? else {
                return Ok(None);
            };
            let centre = |axis: AxisDescription| {
                let kept = shape[axis.axis.index()];
                let first = axis.len / 2 - kept / 2;
                Slice::from(first..first + kept)
            };
            Ok(Some(result.image().slice_each_axis(centre).to_owned()))
        })?;
        let Some((outputs, images)) = outputs.zip(images) else {
            return Ok(());
        };
        outputs.with_geometry(scan.geometry).write_complex(
            images.view(),
            Layout::Images(&[&scan.stack[..], &series].concat()),
            console,
        )
    }

    fn reconstruct(
        &self,
        pipeline: &Pipeline<'_>,
        image: usize,
        model: &Model,
        team: &Ranks,
    ) -> Result<Option<Reconstructed<f32>>> {
        let (scan, console, iterations) = (pipeline.scan, pipeline.console, self.iterations.get());
        let coils = team.share(scan.coils);
        let Some(mut measurement) = scan.images.imaging(image, &coils)? else {
            return Ok(None);
        };
        model.label(&mut measurement, scan)?;
        let needs_maps =
            model.maps.is_none() && self.method != Some(MethodName::Gridding) && scan.coils > 1;
        let mut calibration = if needs_maps {
            scan.images.calibration(image, &coils)?
        } else {
            None
        };
        let measurement = pipeline
            .corrected(measurement, calibration.as_mut(), team)?
            .within_matrix()?;
        let calibrated = calibration
            .map(|calibration| pipeline.maps(calibration, MapMethod::Espirit, team))
            .transpose()?;
        if calibrated.is_some() && image == 0 {
            console.note("maps", "by ESPIRiT, from the scan's calibration records");
        }
        let given = (model.maps.as_ref()).map(|maps| maps.of_image(image, &coils));
        let maps = given.transpose()?.or(calibrated);
        let frames = model.frames(&measurement, scan)?;
        let off_resonance = model.off_resonance(&measurement, image)?;

        let mut reconstruction = (pipeline.reconstruction(&measurement, team))
            .strength(self.strength)
            .iterations(iterations)
            .callback(|progress| {
                let done = image as f64 + progress.iteration as f64 / iterations as f64;
                console.progress("reconstructing", done / scan.image_count() as f64);
                ControlFlow::Continue(())
            });
        if let Some(method) = self.method {
            reconstruction = reconstruction.method(method.into());
        }
        if let Some(maps) = &maps {
            reconstruction = reconstruction.maps(maps);
        }
        if let Some(off_resonance) = &off_resonance {
            reconstruction = reconstruction.off_resonance(off_resonance);
        }
        if let Some(frames) = &frames {
            reconstruction = reconstruction.frames(frames);
        }
        if let Some(basis) = &model.basis {
            reconstruction = reconstruction.basis(&basis.values);
        }
        let result = pipeline.run(&mut reconstruction, &measurement)?;
        pipeline.report(&result, team);
        Ok(Some(result))
    }
}
