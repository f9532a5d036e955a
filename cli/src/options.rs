//! Flags that several commands share.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use larmor::mri::GradientDelays;

use crate::units::Unit;

/// No scanner's is as large, so a larger number is in other units.
const MOST_METRES: f64 = 5.0;

/// One to three values, such as `256x256`.
#[derive(Clone, Debug)]
pub struct PerAxis<T>(pub Vec<T>);

impl<T: Copy> PerAxis<T> {
    /// A single value stands for every axis.
    pub fn spread(&self, ndim: usize) -> Vec<T> {
        match self.0[..] {
            [value] => vec![value; ndim],
            _ => self.0.clone(),
        }
    }
}

fn per_axis<T>(
    text: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<PerAxis<T>, String> {
    let words = text.split(['x', 'X', '×', ',', ':']).map(str::trim);
    let values = Result::<Vec<_>, _>::from_iter(words.map(parse))?;
    match values.len() {
        1..=3 => Ok(PerAxis(values)),
        _ => Err("there are at most three axes".into()),
    }
}

pub fn count<const MOST: usize>(text: &str) -> Result<NonZeroUsize, String> {
    (text
        .parse()
        .ok()
        .filter(|count: &NonZeroUsize| count.get() <= MOST))
    .ok_or_else(|| format!("{text:?} is not a whole number from 1 to {MOST}"))
}

pub fn not_negative(text: &str) -> Result<f64, String> {
    (text
        .parse()
        .ok()
        .filter(|value: &f64| value.is_finite() && *value >= 0.0))
    .ok_or_else(|| format!("{text:?} is not a number of zero or more"))
}

pub fn positive(text: &str) -> Result<f64, String> {
    (not_negative(text).ok().filter(|&value| value > 0.0))
        .ok_or_else(|| format!("{text:?} is not a number above zero"))
}

pub fn tolerance(text: &str) -> Result<f64, String> {
    (text
        .parse()
        .ok()
        .filter(|&value| value > 0.0 && value < 1.0))
    .ok_or_else(|| format!("{text:?} is not a number between 0 and 1"))
}

fn shape(text: &str) -> Result<PerAxis<usize>, String> {
    let mut shape = per_axis(text, |word| {
        count::<{ i32::MAX as usize }>(word).map(usize::from)
    })?;
    if let [_, _, 1] = shape.0[..] {
        shape.0.pop();
    }
    Ok(shape)
}

fn field_of_view(text: &str) -> Result<PerAxis<f64>, String> {
    if let Some((whole, _)) = text.split_once(',').filter(|_| !text.contains('.')) {
        return Err(format!(
            "write {whole}.… with a decimal point, and x between axes"
        ));
    }
    per_axis(text, |word| {
        (word
            .parse()
            .ok()
            .filter(|&metres| metres > 0.0 && metres <= MOST_METRES))
        .ok_or_else(|| {
            format!("{word:?} is not a length in metres, above 0 and up to {MOST_METRES}")
        })
    })
}

#[derive(Clone)]
pub enum Delays {
    Estimated,
    Known(GradientDelays),
}

fn delays(text: &str) -> Result<Delays, String> {
    if text == "estimate" {
        return Ok(Delays::Estimated);
    }
    let numbers = Result::<Vec<f64>, _>::from_iter(text.split(',').map(|word| word.trim().parse()));
    let known = match numbers.as_deref() {
        Ok(&[both]) => GradientDelays::new([both; 2], 0.0).ok(),
        Ok(&[x, y]) => GradientDelays::new([x, y], 0.0).ok(),
        Ok(&[x, y, cross]) => GradientDelays::new([x, y], cross).ok(),
        _ => None,
    };
    (known.map(Delays::Known))
        .ok_or_else(|| "it is `estimate`, or one to three numbers such as 0.8,-0.3,0.1".into())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum ThirdColumn {
    /// A coordinate
    Kz,
    /// A density weight
    Weight,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum FieldUnits {
    Hz,
    RadiansPerSecond,
}

impl FieldUnits {
    pub fn per_hertz(self) -> f32 {
        match self {
            Self::Hz => 1.0,
            Self::RadiansPerSecond => std::f32::consts::TAU,
        }
    }
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Trajectory")]
pub struct TrajectoryOptions {
    /// Where the samples lie in k-space, as FILE or FILE:NAME
    #[arg(short, long, value_name = "TRAJ")]
    pub trajectory: Option<PathBuf>,

    /// The trajectory's units [default for a cfl: cycles-per-fov; for ISMRMRD: what fits its header]
    #[arg(long, value_name = "U")]
    pub units: Option<Unit>,

    /// The image's size, such as 256x256; one number stands for every axis
    #[arg(long, value_parser = shape)]
    pub shape: Option<PerAxis<usize>>,

    /// The field of view, such as 0.24 or 0.24x0.24x0.18, for cycles-per-metre and for NIfTI's voxels
    #[arg(long, value_name = "METRES", value_parser = field_of_view)]
    pub fov: Option<PerAxis<f64>>,

    /// What a third coordinate means in a 2D scan
    #[arg(long, value_name = "MEANING")]
    pub third_column: Option<ThirdColumn>,

    /// The axis of TRAJ, from 0, that holds the coordinates, where its shape leaves a doubt
    #[arg(long, value_name = "AXIS")]
    pub coordinate_axis: Option<usize>,
}

#[derive(Args, Default)]
pub struct ScanOptions {
    /// The samples, as FILE or FILE:NAME, or an ISMRMRD file
    pub data: PathBuf,

    /// The axis of DATA, from 0, that holds the coils, where its shape leaves a doubt
    #[arg(long, value_name = "AXIS")]
    pub coil_axis: Option<usize>,

    /// The axis of DATA that holds frames, which share their coil maps
    #[arg(long, value_name = "AXIS")]
    pub frame_axis: Option<usize>,

    /// The axis of DATA that holds the kz steps of a stack of stars or spirals, where TRAJ is 2D
    #[arg(long, value_name = "AXIS")]
    pub partition_axis: Option<usize>,

    /// Density weights, one for each sample [default: Pipe-Menon]
    #[arg(long, value_name = "FILE")]
    pub weights: Option<PathBuf>,

    #[command(flatten)]
    pub trajectory: TrajectoryOptions,
}

impl ScanOptions {
    /// Each flag that names an axis of the data, with its value.
    pub fn named_axes(&self) -> impl Iterator<Item = (&'static str, usize)> {
        let flags = [
            ("--coil-axis", self.coil_axis),
            ("--frame-axis", self.frame_axis),
            ("--partition-axis", self.partition_axis),
        ];
        flags
            .into_iter()
            .filter_map(|(flag, axis)| Some((flag, axis?)))
    }

    pub fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.data]
            .into_iter()
            .chain(&self.weights)
            .chain(&self.trajectory.trajectory)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Readouts")]
pub struct ReadoutOptions {
    /// Correct the gradient delays of a radial scan: `estimate`, or X,Y,XY in samples
    #[arg(long, value_parser = delays, allow_hyphen_values = true)]
    pub delays: Option<Delays>,

    /// The samples of each spoke or arm [default: what TRAJ's shape and its jumps suggest]
    #[arg(long, value_name = "N", value_parser = count::<{ i32::MAX as usize }>)]
    pub readout_length: Option<NonZeroUsize>,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputOptions {
    /// A .cfl, .npy, .nii, .nii.gz or .png file; repeat it for several
    #[arg(short, long = "output", value_name = "OUT", required = true)]
    pub outputs: Vec<PathBuf>,

    /// Keep the phase in NIfTI files, which otherwise hold magnitudes for viewers
    #[arg(long)]
    pub complex_nifti: bool,
}
