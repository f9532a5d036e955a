//! A stack of images to reconstruct, from arrays or from ISMRMRD.

mod arrays;
mod given_maps;
mod matrix;
mod nyquist;
mod raw;
mod stored;

use anyhow::{Context, Result, ensure};
pub use given_maps::GivenMaps;
use larmor::io::{Format, Geometry, Input};
use larmor::ndarray::{Array2, Axis, CowArray, Ix2};
use larmor::num_complex::Complex32;
pub use nyquist::likely_flags;
pub use stored::{first_measured, stored_points};

use crate::axes::BatchAxis;
use crate::console::{Console, joined};
use crate::options::{ScanOptions, TrajectoryOptions};
use crate::points::Points;
use crate::sampling::Sampling;

/// What one image is made from.
pub struct Frame<'a> {
    pub sampling: Sampling,
    /// `[coils, samples]`.
    pub samples: CowArray<'a, Complex32, Ix2>,
}

impl Frame<'_> {
    pub fn within_matrix(self) -> Result<Self> {
        let (sampling, kept) = self.sampling.within_matrix()?;
        let samples = match kept {
            Some(kept) => self.samples.select(Axis(1), &kept).into(),
            None => self.samples,
        };
        Ok(Self { sampling, samples })
    }
}

pub trait Frames {
    /// `None` if it was not measured.
    fn imaging(&self, image: usize) -> Result<Option<Frame<'_>>>;

    /// What to estimate its coil maps from, if not from itself.
    fn calibration(&self, _image: usize) -> Result<Option<Frame<'_>>> {
        Ok(None)
    }
}

pub struct Scan {
    /// The file, for messages.
    pub source: String,
    pub frames: Box<dyn Frames>,
    /// That of the first image which was measured.
    pub sampling: Sampling,
    /// The central part of an image that is kept.
    pub cropped: Vec<usize>,
    pub stack: Vec<BatchAxis>,
    pub coils: usize,
    pub noise: Option<Array2<Complex32>>,
    pub geometry: Option<Geometry>,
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
        ensure!(
            options.coil_axis.is_none() || !is_raw(&input),
            "{}: an ISMRMRD scan has no axis for --coil-axis to name",
            options.data.display()
        );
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
