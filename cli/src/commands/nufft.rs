use std::path::PathBuf;

use anyhow::Result;
use clap::builder::TypedValueParser;
use larmor::Real;
use larmor::io::Input;
use larmor::scan::{self, Direction};

use crate::Running;
use crate::console::Console;
use crate::options::{OutputOptions, TrajectoryOptions};
use crate::outputs::Outputs;
use crate::parse::{self, choice, one_of};

fn directions() -> impl TypedValueParser<Value = Direction> {
    one_of([
        (
            choice("forward", "From images to samples"),
            Direction::Forward,
        ),
        (
            choice("adjoint", "From samples to images"),
            Direction::Adjoint,
        ),
        (
            choice("normal", "The adjoint after the forward transform"),
            Direction::Normal,
        ),
    ])
}

/// Apply the non-uniform FFT, unscaled and unweighted
#[derive(clap::Args)]
#[command(mut_arg("trajectory", |argument| argument.required(true)), after_help = "\
The forward transform is y[m] = sum over n of x[n] exp(-i k[m] · (n - floor(N/2))), with k in radians. \
The precision is the input's. In .npy files the batch axis comes first.

Examples:
  larmor nufft forward images.npy -t k.npy --units radians -o samples.npy
  larmor nufft adjoint samples.npy -t k.npy --units radians --shape 256x256 --tol 1e-6 -o images.npy")]
pub struct Transform {
    /// Which transform
    #[arg(value_parser = directions())]
    direction: Direction,

    /// Images or samples, as FILE or FILE:NAME
    input: PathBuf,

    /// The relative error allowed [default: 1e-4 in single precision, 1e-9 in double]
    #[arg(long, value_name = "X", value_parser = parse::tolerance)]
    tol: Option<f64>,

    #[command(flatten)]
    trajectory: TrajectoryOptions,

    #[command(flatten)]
    output: OutputOptions,
}

impl Transform {
    pub fn run(self, running: &Running, console: &Console) -> Result<()> {
        let inputs = self.trajectory.trajectory.iter().chain([&self.input]);
        let outputs = Outputs::new(&self.output, inputs)?;
        if Input::open(&self.input)?.variable()?.needs_f64() {
            self.apply::<f64>(outputs, running, console)
        } else {
            self.apply::<f32>(outputs, running, console)
        }
    }

    fn apply<T: Real>(&self, outputs: Outputs, running: &Running, console: &Console) -> Result<()> {
        let device = running.device_for::<T>()?;
        let transform = scan::Transform {
            direction: self.direction,
            tolerance: self.tol,
            reproducible: running.reproducible,
        };
        console.busy("transforming");
        let result = transform.apply::<T>(&self.input, &self.trajectory.hints(), &device)?;
        console.notes(result.notes());
        outputs.write_result(&result, &[], console)
    }
}
