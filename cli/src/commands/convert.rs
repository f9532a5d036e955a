use std::path::PathBuf;

use anyhow::{Result, bail};
use larmor::io::{Format, Input, Output, Variable};
use larmor::ndarray::{ArcArrayD, Array, ArrayD, Axis, Ix2, s};
use larmor::num_complex::Complex32;
use larmor::{Complex, Real};

use crate::axes::BatchAxis;
use crate::console::Console;
use crate::options::{OutputOptions, ScanOptions};
use crate::outputs::{Layout, Outputs};
use crate::sampling::geometry;
use crate::scan::{Measurement, Scan, is_raw};

/// Write an array, or a scan, in another format
#[derive(clap::Args)]
#[command(
    mut_arg("data", |argument| argument.help("An array, as FILE or FILE:NAME, or an ISMRMRD file")),
    mut_arg("weights", |argument| argument.hide(true).conflicts_with("data")),
    mut_arg("frame_axis", |argument| argument.hide(true).conflicts_with("data")),
    after_help = "\
An array keeps its indices. With -t, or from ISMRMRD, it is a scan, and gets the axes that the format's users expect: \
[1, readout, spokes, coils] in a cfl and [coils, spokes, readout] in .npy.

Examples:
  larmor convert scan.mat:image -o image.npy -o image.png
  larmor convert scan.h5 -o ksp.cfl --trajectory-output traj.cfl"
)]
pub struct Convert {
    #[command(flatten)]
    scan: ScanOptions,

    #[command(flatten)]
    output: OutputOptions,

    /// Also write a scan's trajectory, in cycles per field of view
    #[arg(long, value_name = "OUT")]
    trajectory_output: Vec<PathBuf>,
}

impl Convert {
    pub fn run(self, console: &Console) -> Result<()> {
        let outputs = Outputs::new(&self.output, self.scan.inputs())?;
        let input = Input::open(&self.scan.data)?;
        if is_raw(&input) || self.scan.trajectory.trajectory.is_some() {
            return self.scan(&outputs, console);
        }
        let variable = input.variable()?;
        let options = &self.scan.trajectory;
        if let Some(flag) = self.scan_flags().next() {
            bail!("{variable}: {flag} is for a scan; pass -t TRAJ");
        }
        console.busy("reading");
        let mut space = Vec::from_iter(variable.shape().iter().copied().take(3));
        while space.pop_if(|length| *length == 1).is_some() {}
        let outputs = outputs.with_geometry(geometry(options, &space)?.or(input.geometry()));
        if variable.needs_f64() && outputs.has(Format::Cfl) {
            console.note(
                "type",
                "a cfl holds single precision, so the values are rounded",
            );
        }
        match variable.needs_f64() {
            true => Self::array::<f64>(variable, &outputs, console),
            false => Self::array::<f32>(variable, &outputs, console),
        }
    }

    /// Those that were given.
    fn scan_flags(&self) -> impl Iterator<Item = &'static str> {
        let options = &self.scan.trajectory;
        let flags = [
            ("--trajectory-output", !self.trajectory_output.is_empty()),
            ("--shape", options.shape.is_some()),
            ("--units", options.units.is_some()),
            ("--third-column", options.third_column.is_some()),
            ("--coordinate-axis", options.coordinate_axis.is_some()),
        ];
        (flags
            .into_iter()
            .filter_map(|(flag, is_given)| is_given.then_some(flag)))
        .chain(self.scan.named_axes().map(|(flag, _)| flag))
    }

    fn array<T: Real>(variable: &Variable, outputs: &Outputs, console: &Console) -> Result<()> {
        match variable.is_complex() {
            true => outputs.write_complex(
                variable.read::<Complex<T>>()?.view(),
                Layout::Plain,
                console,
            ),
            false => outputs.write_real(variable.read::<T>()?.view(), Layout::Plain, console),
        }
    }

    fn scan(&self, outputs: &Outputs, console: &Console) -> Result<()> {
        let trajectories = Outputs::at(self.trajectory_output.clone(), self.scan.inputs())?;
        trajectories.check_apart_from(outputs)?;
        let scan = Scan::read(&self.scan, None, console)?;
        if scan.noise.is_some() {
            console.note("noise", "is not written, and the samples are not whitened");
        }
        if scan.images.calibration(0, &(0..0))?.is_some() {
            console.note(
                "maps",
                "need calibration records, which are not written; use `larmor maps`",
            );
        }
        if scan.sampling.weights.is_some() {
            console.note("weights", "are not written");
        }
        let extent = scan.sampling.extent.as_records();
        let (count, readout) = (extent.count(), extent.readout());
        let (samples, points) = self.gather(&scan)?;
        let ndim = scan.sampling.shape.len();
        let own_stack = if points.nrows() > count {
            &scan.stack[..]
        } else {
            &[]
        };
        let batch = [&scan.stack[..], &[BatchAxis::coils(scan.coils)]].concat();
        let points_shape = [
            BatchAxis::lengths(own_stack),
            vec![count / readout, readout, 3],
        ]
        .concat();
        let points = points.into_shape_with_order(points_shape)?;

        let write_samples = |file: &Output| {
            outputs.draft_complex(file, samples.view(), Layout::Samples(&batch, &extent))
        };
        let write_points = |file: &Output| {
            let (mut points, last) = (points.view(), points.ndim() - 1);
            match file.format() {
                Format::Npy => points.slice_axis_inplace(Axis(last), (..ndim).into()),
                _ => points.swap_axes(last - 2, last),
            }
            Outputs::draft(file, points, Layout::Images(own_stack))
        };
        Outputs::write_all(
            &[(outputs, &write_samples), (&trajectories, &write_points)],
            console,
        )
    }

    /// The samples of all images, and their trajectories with three columns, or the one that they share.
    fn gather(&self, scan: &Scan) -> Result<(ArcArrayD<Complex32>, Array<f64, Ix2>)> {
        let (first, coils) = (&scan.sampling.trajectory, 0..scan.coils);
        let (mut all, mut trajectories) = (None::<ArcArrayD<_>>, Vec::new());
        (scan.images).read_ahead(&Vec::from_iter(0..scan.image_count()), &coils)?;
        for image in 0..scan.image_count() {
            let measurement = scan
                .images
                .imaging(image, &coils)?
                .filter(|measurement| measurement.sampling.trajectory.len() == first.len());
            let Some(Measurement {
                sampling, samples, ..
            }) = measurement
            else {
                bail!(
                    "{}: its images have different numbers of samples, and make no array",
                    scan.source
                );
            };
            trajectories.push(if sampling.trajectory == *first {
                first.clone()
            } else {
                sampling.trajectory
            });
            match scan.image_count() {
                1 => all = Some(samples.into_dyn()),
                images => {
                    let zeros = || ArrayD::zeros(vec![images, scan.coils, first.len()]).into();
                    all.get_or_insert_with(zeros)
                        .index_axis_mut(Axis(0), image)
                        .assign(&samples);
                }
            }
        }
        if self.trajectory_output.is_empty() || trajectories.iter().all(|own| own == first) {
            trajectories.truncate(1);
        }
        let mut points = Array::zeros((trajectories.len() * first.len(), 3));
        if !self.trajectory_output.is_empty() {
            for (mut rows, own) in points
                .axis_chunks_iter_mut(Axis(0), first.len())
                .zip(trajectories)
            {
                rows.slice_mut(s![.., ..own.ndim()]).assign(&own.points());
            }
        }
        Ok((all.unwrap_or_else(|| ArrayD::zeros(vec![0]).into()), points))
    }
}
