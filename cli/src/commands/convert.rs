use std::path::PathBuf;

use anyhow::{Result, ensure};
use larmor::io::{Format, Input, Output, Variable};
use larmor::ndarray::{Array, ArrayD, Axis, CowArray, Ix2, IxDyn, s};
use larmor::num_complex::Complex32;
use larmor::{Complex, Real};

use crate::axes::{BatchAxis, slowest_first};
use crate::console::Console;
use crate::options::{OutputOptions, ScanOptions};
use crate::outputs::{Layout, Outputs};
use crate::sampling::geometry;
use crate::scan::{Frame, Scan, is_raw};

/// Write an array, or a scan, in another format
#[derive(clap::Args)]
#[command(
    mut_arg("data", |argument| argument.help("An array, as FILE or FILE:NAME, or an ISMRMRD file")),
    mut_arg("weights", |argument| argument.hide(true).conflicts_with("data")),
    after_help = "\
An array keeps its indices. With -t, or from ISMRMRD, it is a scan, and gets the axes that the format's users expect:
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
        ensure!(
            self.trajectory_output.is_empty(),
            "{variable}: --trajectory-output needs a scan; pass -t TRAJ"
        );
        console.busy("reading");
        let space = &variable.shape()[..variable.shape().len().min(3)];
        let outputs = outputs.with_geometry(geometry(&self.scan.trajectory, space)?);
        if variable.is_double() && outputs.has(Format::Cfl) {
            console.note(
                "type",
                "a cfl holds single precision, so the values are rounded",
            );
        }
        match variable.is_double() {
            true => Self::array::<f64>(variable, &outputs, console),
            false => Self::array::<f32>(variable, &outputs, console),
        }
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
        let options = OutputOptions {
            outputs: self.trajectory_output.clone(),
            complex_nifti: false,
        };
        let trajectories = Outputs::new(&options, self.scan.inputs())?;
        trajectories.check_apart_from(outputs)?;
        let scan = Scan::read(&self.scan, None, console)?;
        if scan.noise.is_some() {
            console.note("noise", "is not written, and the samples are not whitened");
        }
        let (extent, count) = (&scan.sampling.extent, scan.sampling.trajectory.len());
        let readout = slowest_first(extent.lengths.clone(), extent.is_column_major)
            .pop()
            .unwrap_or(1);
        let (samples, points) = self.gather(&scan)?;
        let ndim = scan.sampling.shape.len();
        let own_stack = if points.nrows() > count {
            &scan.stack[..]
        } else {
            &[]
        };
        let batch = [&scan.stack[..], &[BatchAxis::coils(scan.coils)]].concat();
        let shaped = |batch, last: &[usize]| {
            [
                &BatchAxis::lengths(batch),
                &[count / readout, readout][..],
                last,
            ]
            .concat()
        };
        let samples = samples.view().into_shape_with_order(shaped(&batch, &[]))?;
        let points = points.into_shape_with_order(shaped(own_stack, &[3]))?;

        let write_samples = |file: &Output| {
            let (mut samples, last) = (samples.view(), samples.ndim() - 1);
            if file.format() != Format::Npy {
                samples.swap_axes(last - 1, last);
            }
            outputs.draft_complex(file, samples, Layout::Samples(&batch))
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
    fn gather<'a>(
        &self,
        scan: &'a Scan,
    ) -> Result<(CowArray<'a, Complex32, IxDyn>, Array<f64, Ix2>)> {
        let first = &scan.sampling.trajectory;
        let (mut all, mut trajectories) = (None::<CowArray<'_, _, _>>, Vec::new());
        for image in 0..scan.images() {
            let frame = scan
                .frames
                .imaging(image)?
                .filter(|frame| frame.sampling.trajectory.len() == first.len());
            let Some(Frame { sampling, samples }) = frame else {
                anyhow::bail!(
                    "{}: its images have different numbers of samples, and make no array",
                    scan.source
                );
            };
            trajectories.push(if sampling.trajectory == *first {
                first.clone()
            } else {
                sampling.trajectory
            });
            match scan.images() {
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
