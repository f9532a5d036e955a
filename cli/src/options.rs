//! Flags that several commands share, and the hints that they stand for.

use std::path::PathBuf;

use clap::Args;
use clap::builder::TypedValueParser;
use larmor::mri::{MapMethod, TrajectoryUnit};
use larmor::scan::{Delays, FieldUnit, Hints, Source, ThirdColumn};

use crate::parse::{self, MAX_LENGTH, PerAxis, choice, one_of};

pub fn source(name: &Option<PathBuf>) -> Option<Source> {
    name.as_ref().map(Source::from)
}

fn units() -> impl TypedValueParser<Value = TrajectoryUnit> {
    let radians = choice("radians", "The edge of k-space is at ±π").alias("radians-per-pixel");
    let per_pixel = choice("cycles-per-pixel", "The edge is at ±0.5");
    let per_fov = choice("cycles-per-fov", "The edge is at ±N/2");
    let per_metre = choice(
        "cycles-per-metre",
        "The edge is at ±N / (2 · field of view)",
    );
    one_of([
        (radians, TrajectoryUnit::Radians),
        (per_pixel, TrajectoryUnit::CyclesPerPixel),
        (per_fov, TrajectoryUnit::CyclesPerFov),
        (
            per_metre.alias("cycles-per-meter"),
            TrajectoryUnit::CyclesPerMetre,
        ),
    ])
}

fn third_column() -> impl TypedValueParser<Value = ThirdColumn> {
    one_of([
        (choice("kz", "A coordinate"), ThirdColumn::Kz),
        (choice("weight", "A density weight"), ThirdColumn::Weight),
    ])
}

pub fn field_units() -> impl TypedValueParser<Value = FieldUnit> {
    one_of([
        ("hz".into(), FieldUnit::Hertz),
        ("radians-per-second".into(), FieldUnit::RadiansPerSecond),
    ])
}

#[derive(Args)]
#[command(next_help_heading = "Trajectory")]
pub struct TrajectoryOptions {
    /// Where the samples lie in k-space, as FILE or FILE:NAME, or the Pulseq sequence that measured them
    #[arg(short, long, value_name = "TRAJ")]
    pub trajectory: Option<PathBuf>,

    /// The trajectory's units [default for a cfl: cycles-per-fov; for ISMRMRD: what fits its header]
    #[arg(long, value_name = "U", value_parser = units())]
    units: Option<TrajectoryUnit>,

    /// The image's size, such as 256x256; one number stands for every axis
    #[arg(long, value_parser = parse::shape)]
    pub shape: Option<PerAxis<usize>>,

    /// The field of view, such as 0.24 or 0.24x0.24x0.18, for cycles-per-metre and for NIfTI's voxels
    #[arg(long, value_name = "METRES", value_parser = parse::field_of_view)]
    fov: Option<PerAxis<f64>>,

    /// What a third coordinate means in a 2D scan
    #[arg(long, value_name = "MEANING", value_parser = third_column())]
    third_column: Option<ThirdColumn>,

    /// The axis of TRAJ, from 0, that holds the coordinates, where its shape leaves a doubt
    #[arg(long, value_name = "AXIS")]
    coordinate_axis: Option<usize>,
}

impl TrajectoryOptions {
    pub fn hints(&self) -> Hints {
        Hints {
            trajectory: source(&self.trajectory),
            units: self.units,
            shape: self.shape.clone().map(|shape| shape.0),
            field_of_view: self.fov.clone().map(|metres| metres.0),
            third_column: self.third_column,
            coordinate_axis: self.coordinate_axis,
            ..Hints::default()
        }
    }
}

#[derive(Args)]
pub struct ScanOptions {
    /// The samples, as FILE or FILE:NAME, or a Siemens or ISMRMRD file
    pub data: PathBuf,

    /// The axis of DATA, from 0, that holds the coils, where its shape leaves a doubt
    #[arg(long, value_name = "AXIS")]
    coil_axis: Option<usize>,

    /// The axes of DATA that hold Cartesian k-space, such as 1,2, or that go with TRAJ's, in its order
    #[arg(long, value_name = "AXES", value_parser = parse::axes)]
    kspace_axes: Option<PerAxis<usize>>,

    /// The axis of DATA that holds frames, which share their coil maps
    #[arg(long, value_name = "AXIS")]
    frame_axis: Option<usize>,

    /// The axis of DATA that holds the kz steps of a stack of stars or spirals, where TRAJ is 2D
    #[arg(long, value_name = "AXIS")]
    partition_axis: Option<usize>,

    /// Density weights, one for each sample [default: Pipe-Menon]
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,

    /// A noise scan of the same coils: a raw file, or an array of coils and samples [default: that of DATA]
    #[arg(long, value_name = "FILE")]
    noise: Option<PathBuf>,

    /// The encoding, from 0, whose images are meant, where an ISMRMRD file has images of several kinds
    #[arg(long, value_name = "N")]
    encoding: Option<usize>,

    /// Keep a raw file's images that seem to be incomplete, as where the scan was stopped
    #[arg(long)]
    keep_incomplete: bool,

    /// How far the gradients lag behind the receiver [default: estimated for echo-planar scans and Pulseq's spokes]
    #[arg(long, value_name = "SECONDS", allow_hyphen_values = true)]
    gradient_delay: Option<f64>,

    #[command(flatten)]
    trajectory: TrajectoryOptions,
}

impl ScanOptions {
    pub fn hints(&self) -> Hints {
        Hints {
            coil_axis: self.coil_axis,
            kspace_axes: self.kspace_axes.clone().map(|axes| axes.0),
            frame_axis: self.frame_axis,
            partition_axis: self.partition_axis,
            weights: source(&self.weights),
            noise: source(&self.noise),
            encoding: self.encoding,
            keep_incomplete: self.keep_incomplete,
            gradient_delay: self.gradient_delay,
            ..self.trajectory.hints()
        }
    }

    pub fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.data]
            .into_iter()
            .chain(&self.weights)
            .chain(&self.noise)
            .chain(&self.trajectory.trajectory)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Readouts")]
pub struct ReadoutOptions {
    /// Correct the gradient delays of a radial scan: `estimate`, or X,Y,XY in samples
    #[arg(long, allow_hyphen_values = true)]
    pub delays: Option<Delays>,

    /// The samples of each spoke or arm [default: what TRAJ's shape and its jumps suggest]
    #[arg(long, value_name = "N", value_parser = parse::count::<MAX_LENGTH>)]
    pub readout_length: Option<usize>,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputOptions {
    /// A .cfl, .npy, .nii, .nii.gz, .h5, .mat, .mrd or .png file; repeat it for several
    #[arg(short, long = "output", value_name = "OUT", required = true)]
    pub outputs: Vec<PathBuf>,

    /// Keep the phase in NIfTI files, which otherwise hold magnitudes for viewers
    #[arg(long)]
    pub complex_nifti: bool,
}

pub fn map_methods() -> impl TypedValueParser<Value = MapMethod> {
    let espirit = "Eigenvectors of the calibration data, after NLINV if those have gaps";
    let nlinv = "An image and smooth maps, fitted together";
    let blurred = "Blurred coil images over their root sum of squares; quicker and less exact";
    one_of([
        (choice("espirit", espirit), MapMethod::Espirit),
        (choice("nlinv", nlinv), MapMethod::Nlinv),
        (choice("low-resolution", blurred), MapMethod::LowResolution),
    ])
}
