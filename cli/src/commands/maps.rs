use std::num::NonZeroUsize;

use anyhow::{Context, Result};
use clap::ValueEnum;
use larmor::Ranks;
use larmor::mri::MapMethod;

use crate::Settings;
use crate::axes::BatchAxis;
use crate::console::Console;
use crate::deal::Deal;
use crate::options::{self, OutputOptions, ReadoutOptions, ScanOptions};
use crate::outputs::{Layout, Outputs};
use crate::pipeline::Pipeline;
use crate::scan::{Need, Scan};

#[derive(Clone, Copy, ValueEnum)]
enum MethodName {
    /// Eigenvectors of the calibration data; zero outside the object
    Espirit,
    /// Blurred coil images over their root sum of squares; quicker and less exact
    LowResolution,
}

/// Estimate coil maps from samples
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  larmor maps ksp -t traj -o sens.cfl -o sens.png
  larmor recon ksp -t traj --maps sens -o image.png")]
pub struct Maps {
    /// How to estimate them
    #[arg(long, default_value = "espirit")]
    method: MethodName,

    /// Estimate them from this many combinations of the coils [default: 16]
    #[arg(long, value_name = "N", value_parser = options::count::<4096>)]
    virtual_coils: Option<NonZeroUsize>,

    #[command(flatten)]
    scan: ScanOptions,

    #[command(flatten)]
    readouts: ReadoutOptions,

    #[command(flatten)]
    output: OutputOptions,
}

impl Maps {
    pub fn run(self, settings: &Settings, console: &Console) -> Result<()> {
        let (outputs, device) = (
            Outputs::new(&self.output, self.scan.inputs())?,
            settings.device()?,
        );
        let scan = Scan::read(&self.scan, None, console)?.with_frames_for(Need::None, console)?;
        let mut pipeline = Pipeline::new(
            &scan,
            device,
            self.virtual_coils,
            &self.readouts,
            settings,
            console,
        )?;
        let method = match self.method {
            MethodName::Espirit => MapMethod::Espirit,
            MethodName::LowResolution => MapMethod::LowResolution,
        };
        let shape = [&[scan.coils], &scan.sampling.shape[..]].concat();
        let ranks = Ranks::single();
        let deal = Deal::new(&scan, None, settings.memory, &ranks)?;
        pipeline.set_aside(&deal, &shape)?;
        let maps = deal.stack(&shape, console, |image, team| {
            let coils = 0..scan.coils;
            let mut calibration = scan.images.calibration(image, &coils)?;
            let imaging = match calibration.is_none() || self.readouts.delays.is_some() {
                true => scan.images.imaging(image, &coils)?,
                false => None,
            };
            let imaging =
                imaging.map(|imaging| pipeline.corrected(imaging, calibration.as_mut(), team));
            let measurement = calibration.or(imaging.transpose()?);
            measurement
                .map(|own| Ok(pipeline.maps(own, method, team)?.into_owned()))
                .transpose()
        })?;
        let maps = maps.context("the only rank has the maps")?;
        let batch = [&scan.stack[..], &[BatchAxis::coils(scan.coils)]].concat();
        let geometry = scan
            .geometry
            .filter(|_| scan.cropped == scan.sampling.shape);
        outputs
            .with_geometry(geometry)
            .write_complex(maps.view(), Layout::Images(&batch), console)
    }
}
