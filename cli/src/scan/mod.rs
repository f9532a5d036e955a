//! A stack of images to reconstruct, from arrays or from ISMRMRD.

mod arrays;
mod data_axes;
mod given;
mod matrix;
mod measurement;
mod nyquist;
mod pooled;
mod raw;
mod rows;
mod series;
mod stored;

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
pub use given::{GivenMaps, PixelMap};
use larmor::io::{Format, Geometry, Input};
use larmor::ndarray::Array2;
use larmor::num_complex::Complex32;
pub use measurement::Measurement;
pub use nyquist::likely_flags;
pub use series::Need;
pub use stored::{first_measured, stored_points};

use crate::axes::BatchAxis;
use crate::console::{Console, joined};
use crate::options::{ScanOptions, TrajectoryOptions};
use crate::points::Points;
use crate::sampling::Sampling;

/// Only the `coils` that are asked for are read.
pub trait Images {
    /// Reads images that will be asked for in this order, where one pass over the file serves them all.
    fn read_ahead(&self, _images: &[usize], _coils: &Range<usize>) -> Result<()> {
        Ok(())
    }

    /// `None` if it was not measured.
    fn imaging(&self, image: usize, coils: &Range<usize>) -> Result<Option<Measurement>>;

    /// What to estimate its coil maps from, if not from itself.
    fn calibration(&self, _image: usize, _coils: &Range<usize>) -> Result<Option<Measurement>> {
        Ok(None)
    }
}

pub struct Scan {
    /// The file, for messages.
    pub source: String,
    pub images: Box<dyn Images>,
    /// That of the first image which was measured.
    pub sampling: Sampling,
    /// The central part of an image that is kept.
    pub cropped: Vec<usize>,
    pub stack: Vec<BatchAxis>,
    /// Whether the stack's places in a cfl say what its axes mean.
    has_known_axes: bool,
    /// Those along which a file of trajectories varies.
    series: Vec<BatchAxis>,
    /// Where each image of the stack is a series of frames.
    pub frames: Option<BatchAxis>,
    /// Whether an image is joined from several in the file.
    pub is_pooled: bool,
    pub coils: usize,
    pub noise: Option<Array2<Complex32>>,
    pub geometry: Option<Geometry>,
    /// In seconds, if the file gives one for all images.
    pub dwell_time: Option<f64>,
}

/// Unless a name picks one of the arrays beside the scan.
pub fn is_raw(input: &Input) -> bool {
    input.format() == Format::Ismrmrd && (input.name().is_none() || input.variable().is_err())
}

impl Scan {
    /// `maps` can stand in for `--shape`.
    pub fn read(options: &ScanOptions, maps: Option<&Input>, console: &Console) -> Result<Self> {
        console.busy("reading");
        let input = Input::open(&options.data)?;
        if let Some((flag, _)) = options.named_axes().next().filter(|_| is_raw(&input)) {
            bail!(
                "{}: an ISMRMRD scan has no axis for {flag} to name",
                options.data.display()
            );
        }
        let scan = match is_raw(&input) {
            true => raw::read(
                &input,
                options.weights.as_deref(),
                &options.trajectory,
                console,
            ),
            false => arrays::read(input.variable()?, options, maps, console),
        }?;
        let count = joined(&scan.sampling.extent.lengths);
        let stack = match scan.image_count() {
            1 => String::new(),
            _ => format!(
                ", for each of {} images",
                joined(BatchAxis::lengths(&scan.stack))
            ),
        };
        console.note("samples", format_args!("{count} a coil{stack}"));
        Ok(scan)
    }

    pub fn image_count(&self) -> usize {
        self.stack.iter().map(|axis| axis.length).product()
    }
}

fn open_any_trajectory(options: &TrajectoryOptions) -> Result<Input> {
    let name = options
        .trajectory
        .as_ref()
        .context("there is no trajectory; pass -t TRAJ")?;
    Ok(Input::open(name)?)
}

/// One that is an array.
pub fn open_trajectory(options: &TrajectoryOptions) -> Result<Input> {
    let input = open_any_trajectory(options)?;
    ensure!(
        !is_raw(&input),
        "{}: it is an ISMRMRD scan; take its trajectory out with `larmor convert --trajectory-output`",
        input.paths()[0].display()
    );
    Ok(input)
}

/// A trajectory without data, or that of an ISMRMRD scan's first image.
pub fn read_sampling(options: &TrajectoryOptions, console: &Console) -> Result<Sampling> {
    console.busy("reading");
    let input = open_any_trajectory(options)?;
    if is_raw(&input) {
        let own = TrajectoryOptions {
            trajectory: None,
            ..options.clone()
        };
        return Ok(raw::read(&input, None, &own, console)?.sampling);
    }
    let points = Points::read(input.variable()?, options.coordinate_axis, &|_| true)?;
    Sampling::settle(points, input.format(), options, console)
}
