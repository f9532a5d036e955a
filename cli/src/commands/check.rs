use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use larmor::ndarray::{ArrayD, Axis};
use larmor::num_complex::Complex64;
use larmor::scan::BareTrajectory;
use larmor::{Complex, Device, DeviceArray, Nufft, Real, Trajectory, direct, mri};

use crate::Running;
use crate::console::{Console, joined};
use crate::options::TrajectoryOptions;
use crate::parse;

/// The outputs that are compared with a direct sum.
const SPOTS: usize = 512;

/// An error that is measured at so few outputs may be off by some tens of percent.
const MARGIN: f64 = 1.5;

const MAX_RUNS: usize = 10;
const PATIENCE: Duration = Duration::from_secs(1);

/// Measure each device's error and speed, on a trajectory of your own or a radial one
#[derive(clap::Args)]
#[command(
    mut_arg("units", |argument| argument.requires("trajectory")),
    mut_arg("fov", |argument| argument.requires("trajectory")),
    mut_arg("third_column", |argument| argument.requires("trajectory")),
    mut_arg("coordinate_axis", |argument| argument.requires("trajectory")),
    after_help = "\
The error is relative, for random input, at 512 outputs against a direct sum in double precision. Times are the best \
of up to 10 runs on arrays that are on the device. The exit status is 1 if a device fails or misses the tolerance.

Examples:
  larmor check
  larmor check -t k.npy --units radians --shape 256x256 --coils 32 --tol 1e-5"
)]
pub struct Check {
    /// The number of images in one transform
    #[arg(long, value_name = "N", default_value = "8", value_parser = parse::count::<4096>)]
    coils: usize,

    /// The relative error allowed [default: 1e-4, and 1e-9 with --double]
    #[arg(long, value_name = "X", value_parser = parse::tolerance)]
    tol: Option<f64>,

    /// Compute in double precision
    #[arg(long)]
    double: bool,

    #[command(flatten)]
    trajectory: TrajectoryOptions,
}

/// One direction's random input, and its exact output at some spots.
struct Case {
    input: ArrayD<Complex64>,
    spots: Vec<usize>,
    exact: Vec<Complex64>,
}

impl Case {
    /// In the first and the last coil, as the tolerance defines it.
    fn error<T: Real>(&self, output: &DeviceArray<Complex<T>>) -> Result<f64> {
        let output = output.to_host()?;
        let (each, flat) = (output.len() / output.shape()[0], output.flatten());
        let squared = |first: usize| -> f64 {
            let computed = self
                .spots
                .iter()
                .map(|spot| flat[first + spot])
                .map(|z| Complex::new(z.re.into(), z.im.into()));
            computed
                .zip(&self.exact)
                .map(|(computed, exact)| (computed - exact).norm_sqr())
                .sum()
        };
        let typical = SPOTS as f64 * self.input.iter().map(Complex::norm_sqr).sum::<f64>();
        let scale = typical.max(self.exact.iter().map(Complex::norm_sqr).sum());
        Ok(((squared(0) + squared(flat.len() - each)) / 2.0 / scale).sqrt())
    }

    fn upload<T: Real>(&self, coils: usize, device: &Device) -> Result<DeviceArray<Complex<T>>> {
        let narrowed = |part: f64| T::from(part).unwrap_or_else(T::nan);
        let input = self
            .input
            .mapv(|z| Complex::new(narrowed(z.re), narrowed(z.im)));
        let batch = input
            .broadcast([&[coils], input.shape()].concat())
            .expect("a new axis always broadcasts");
        Ok(DeviceArray::from_host(device, &batch)?)
    }
}

/// Those of the forward transform and the adjoint.
fn cases(shape: &[usize], trajectory: &Trajectory) -> Result<[Case; 2]> {
    let mut random = fastrand::Rng::with_seed(0);
    // They are exact in either precision.
    let mut part = || f64::from(random.f32()) - 0.5;
    let [image, samples] = [shape, &[trajectory.len()]]
        .map(|shape| ArrayD::from_shape_simple_fn(shape, || Complex::new(part(), part())));
    let [rows, pixels] = [samples.len(), image.len()].map(|count| {
        (0..SPOTS)
            .map(|_| random.usize(..count))
            .collect::<Vec<_>>()
    });
    let chosen = Trajectory::new(
        &trajectory.points().select(Axis(0), &rows),
        trajectory.units().clone(),
    )?;
    let forward = direct::forward(shape, &chosen, &image)?
        .into_iter()
        .collect();
    let adjoint = direct::adjoint_at(shape, trajectory, &samples.flatten(), &pixels)?;
    Ok([
        Case {
            input: image,
            spots: rows,
            exact: forward,
        },
        Case {
            input: samples,
            spots: pixels,
            exact: adjoint.to_vec(),
        },
    ])
}

/// The shortest of several runs, after one that warms up.
fn milliseconds(device: &Device, mut work: impl FnMut() -> larmor::Result<()>) -> Result<f64> {
    let mut timed = || -> Result<Duration> {
        let start = Instant::now();
        work()?;
        device.synchronize()?;
        Ok(start.elapsed())
    };
    timed()?;
    let start = Instant::now();
    let mut best = timed()?;
    for _ in 1..MAX_RUNS {
        if start.elapsed() >= PATIENCE {
            break;
        }
        best = best.min(timed()?);
    }
    Ok(1e3 * best.as_secs_f64())
}

impl Check {
    pub fn run(self, running: &Running, console: &Console) -> Result<()> {
        let (shape, trajectory) = if self.trajectory.trajectory.is_some() {
            console.busy("reading");
            let bare = BareTrajectory::open(&self.trajectory.hints())?;
            console.notes(bare.notes());
            (bare.shape().to_vec(), bare.trajectory().clone())
        } else {
            self.radial()?
        };
        if self.double {
            self.table::<f64>(&shape, &trajectory, running, console)
        } else {
            self.table::<f32>(&shape, &trajectory, running, console)
        }
    }

    /// The shape that was asked for, and spokes that sample it.
    fn radial(&self) -> Result<(Vec<usize>, Trajectory)> {
        let mut shape = self
            .trajectory
            .shape
            .clone()
            .map_or(vec![256], |shape| shape.0);
        let length = shape[0];
        shape.resize(shape.len().max(2), length);
        let trajectory = if shape.len() == 3 {
            mri::radial_3d(length.saturating_mul(length), length)?
        } else {
            mri::golden_angle(length, 2 * length)?
        };
        Ok((shape, trajectory))
    }

    fn table<T: Real>(
        &self,
        shape: &[usize],
        trajectory: &Trajectory,
        running: &Running,
        console: &Console,
    ) -> Result<()> {
        let tolerance = self.tol.unwrap_or(T::DEFAULT_TOLERANCE);
        let names = match &running.device {
            Some(_) => vec![running.device()?.to_string()],
            None => Device::list()
                .into_iter()
                .filter(|info| info.supports_f64 || !self.double)
                .map(|info| info.name)
                .collect(),
        };
        let (coils, count) = (self.coils, trajectory.len());
        let builder = Nufft::<T>::builder(shape, trajectory)
            .tolerance(tolerance)
            .reproducible(running.reproducible);
        // This refuses what is too large before the inputs are drawn.
        builder.build(&Device::cpu())?;
        let builder = builder.batch(coils);
        console.busy("summing directly");
        let [forward, adjoint] = cases(shape, trajectory)?;
        console.print(format_args!(
            "{}, {count} samples, {coils} coils, tolerance {tolerance:e}",
            joined(shape)
        ))?;
        console.print("device     plan ms  forward ms    error  adjoint ms    error")?;

        let row = |name: &str| -> Result<(String, bool)> {
            let device = running.limited(name.parse()?);
            let start = Instant::now();
            let nufft = builder.build(&device)?;
            let plan = 1e3 * start.elapsed().as_secs_f64();
            let images = forward.upload(coils, &device)?;
            let samples = adjoint.upload(coils, &device)?;
            let mut output = DeviceArray::zeros(&device, samples.shape())?;
            let forward_time = milliseconds(&device, || nufft.forward_into(&images, &mut output))?;
            let forward_error = forward.error(&output)?;
            output = images;
            let adjoint_time = milliseconds(&device, || nufft.adjoint_into(&samples, &mut output))?;
            let adjoint_error = adjoint.error(&output)?;
            let text = format!(
                "{plan:8.1}  {forward_time:10.3}  {forward_error:7.1e}  {adjoint_time:10.3}  {adjoint_error:7.1e}"
            );
            let most = MARGIN * tolerance;
            Ok((text, forward_error <= most && adjoint_error <= most))
        };
        let mut failed = Vec::new();
        for name in names {
            console.busy(format_args!("timing {name}"));
            let (text, has_passed) =
                row(&name).unwrap_or_else(|error| (format!("{error:#}"), false));
            console.print(format_args!(
                "{name:9} {text}  {}",
                if has_passed { "ok" } else { "FAILED" }
            ))?;
            if !has_passed {
                failed.push(name);
            }
        }
        ensure!(
            failed.is_empty(),
            "the check failed on {}",
            failed.join(" and ")
        );
        Ok(())
    }
}
