use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use larmor::io::{Input, Variable};
use larmor::ndarray::{ArrayD, s};
use larmor::{Complex, Device, Normal, Nufft, Real, Trajectory};

use crate::Settings;
use crate::axes::{
    BART_COILS, BatchAxis, Extent, Match, image_match, image_shape, sample_matches, usual,
};
use crate::console::{Console, joined, rounded};
use crate::options::{self, OutputOptions, TrajectoryOptions};
use crate::outputs::{Layout, Outputs};
use crate::points::Points;
use crate::sampling::{check_plausible, declared_unit, field_of_view, geometry};
use crate::scan::open_trajectory;
use crate::units::{Span, least_shape, reach};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Direction {
    /// From images to samples
    Forward,
    /// From samples to images
    Adjoint,
    /// The adjoint after the forward transform
    Normal,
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
    direction: Direction,

    /// Images or samples, as FILE or FILE:NAME
    input: PathBuf,

    /// The relative error allowed [default: 1e-4 in single precision, 1e-9 in double]
    #[arg(long, value_name = "X", value_parser = options::tolerance)]
    tol: Option<f64>,

    #[command(flatten)]
    trajectory: TrajectoryOptions,

    #[command(flatten)]
    output: OutputOptions,
}

struct Problem {
    trajectory: Trajectory,
    extent: Extent,
    shape: Vec<usize>,
    input: Match,
    batch: Vec<BatchAxis>,
}

impl Transform {
    pub fn run(self, settings: &Settings, console: &Console) -> Result<()> {
        let outputs = Outputs::new(
            &self.output,
            self.trajectory.trajectory.iter().chain([&self.input]),
        )?;
        let (device, input) = (settings.device()?, Input::open(&self.input)?);
        console.busy("transforming");
        let variable = input.variable()?;
        let problem = self.problem(variable, console)?;
        let voxels = geometry(&self.trajectory, &problem.shape)?
            .filter(|_| self.direction != Direction::Forward);
        let outputs = outputs.with_geometry(voxels);
        let layout = match self.direction {
            Direction::Forward => Layout::Samples(&problem.batch, &problem.extent),
            _ => Layout::Images(&problem.batch),
        };
        match variable.needs_f64() {
            true => outputs.write_complex(
                self.apply::<f64>(&problem, variable, &device, settings)?
                    .view(),
                layout,
                console,
            ),
            false => outputs.write_complex(
                self.apply::<f32>(&problem, variable, &device, settings)?
                    .view(),
                layout,
                console,
            ),
        }
    }

    fn problem(&self, variable: &Variable, console: &Console) -> Result<Problem> {
        let (options, is_adjoint) = (&self.trajectory, self.direction == Direction::Adjoint);
        let file = open_trajectory(options)?;
        let fits =
            |extent: &Extent| !is_adjoint || sample_matches(variable, extent, |_| true).is_ok();
        let points = Points::read(file.variable()?, options.coordinate_axis, &fits)?;
        let (source, ndim) = (&points.source, points.ndim(options)?);
        let (unit, coordinates) = (
            declared_unit(&points, file.format(), ndim, options)?,
            points.values.slice(s![.., ..ndim]),
        );
        let metres =
            field_of_view(options, ndim)?.map_or(vec![1.0; ndim], |metres| metres[..ndim].to_vec());
        let shape = match &options.shape {
            Some(shape) => shape.spread(ndim),
            None if is_adjoint => {
                check_plausible(&points, unit, ndim, options)?;
                let factors = larmor::ndarray::Array1::from_iter(
                    metres.iter().flat_map(|&m| unit.cycles(1, Some(m))),
                );
                let spans = Span::of_columns((&coordinates * &factors).view());
                console.note(
                    "reach",
                    format_args!(
                        "±{} cycles per field of view, which sets the shape",
                        rounded(reach(&spans))
                    ),
                );
                least_shape(&spans)
            }
            None => image_shape(variable, ndim)?,
        };
        let input = match is_adjoint {
            true => usual(
                variable,
                sample_matches(variable, &points.extent, |_| true)?,
            ),
            false => image_match(variable, &shape),
        }?;
        if is_adjoint {
            input.explain(variable, &points.extent, console);
        }
        let mut batch = BatchAxis::of(variable, &input.others, BART_COILS);
        // A batch of one stays a batch.
        let own_axes = if is_adjoint {
            input.axes.len().max(1)
        } else {
            ndim
        };
        if batch.is_empty()
            && !variable.format().is_column_major()
            && variable.shape().len() > own_axes
            && variable.shape()[0] == 1
        {
            batch.push(BatchAxis::coils(1));
        }
        let count: usize = BatchAxis::lengths(&batch).iter().product();
        console.note(
            "shape",
            format_args!(
                "{}, with {} samples and a batch of {count}",
                joined(&shape),
                points.extent.count()
            ),
        );
        let trajectory = Trajectory::new(coordinates, unit.for_library(metres))
            .with_context(|| source.clone())?;
        Ok(Problem {
            trajectory,
            extent: points.extent,
            shape,
            input,
            batch,
        })
    }

    fn apply<T: Real>(
        &self,
        problem: &Problem,
        variable: &Variable,
        device: &Device,
        settings: &Settings,
    ) -> Result<ArrayD<Complex<T>>> {
        let Problem {
            trajectory,
            shape,
            input,
            batch,
            ..
        } = problem;
        let rows = input.read::<Complex<T>>(variable)?;
        if let Some(((item, index), value)) = rows
            .indexed_iter()
            .find(|(_, value)| !(value.re.is_finite() && value.im.is_finite()))
        {
            bail!(
                "{variable}: element {index} of batch item {item} is {value:?}, but must be finite"
            );
        }
        let (count, batch) = (rows.nrows(), BatchAxis::lengths(batch));
        let images = || {
            rows.view()
                .into_shape_with_order([&[count], &shape[..]].concat())
        };
        let mut nufft = Nufft::builder(shape, trajectory)
            .batch(count)
            .reproducible(settings.reproducible);
        let mut normal = Normal::builder(shape, trajectory)
            .batch(count)
            .reproducible(settings.reproducible);
        if let Some(tolerance) = self.tol {
            (nufft, normal) = (nufft.tolerance(tolerance), normal.tolerance(tolerance));
        }
        let named = || variable.to_string();
        let images = match self.direction {
            Direction::Forward => {
                return Ok(nufft
                    .build(device)
                    .with_context(named)?
                    .forward(&images()?)?);
            }
            Direction::Adjoint => nufft.build(device).with_context(named)?.adjoint(&rows)?,
            Direction::Normal => normal
                .build(device)
                .with_context(named)?
                .apply(&images()?)?,
        };
        Ok(images.into_shape_with_order([&batch[..], shape].concat())?)
    }
}
