use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use larmor::io::{Format, Input, Output};
use larmor::num_complex::Complex32;
use larmor::scan::{PlainArray, RawScan, Scan, ScanArray};

use crate::console::Console;
use crate::options::{OutputOptions, ScanOptions};
use crate::outputs::{Content, Outputs};
use crate::plain;

/// Write an array, or a scan, in another format
#[derive(clap::Args)]
#[command(
    mut_arg("data", |argument| argument.help("An array, as FILE or FILE:NAME, or a Siemens or ISMRMRD file")),
    mut_arg("weights", |argument| argument.hide(true).conflicts_with("data")),
    mut_arg("noise", |argument| argument.hide(true)),
    mut_arg("frame_axis", |argument| argument.hide(true).conflicts_with("data")),
    after_help = "\
An array keeps its indices. With -t or --kspace-axes, or from a raw file, it is a scan, and gets the axes that the format's users expect: \
[1, readout, spokes, coils] in a cfl and [coils, spokes, readout] in .npy. Cartesian lines that need a trajectory, and get none, go onto a grid with zeros between them. \
A Siemens file becomes ISMRMRD in .h5 or .mrd.

Examples:
  larmor convert scan.mat:image -o image.npy -o image.png
  larmor convert meas.dat -t spiral.seq -o scan.h5
  larmor convert scan.h5 -o ksp.cfl --trajectory-output traj.cfl
  larmor convert cartesian.h5 -o ksp.cfl --calibration-output acs.cfl --noise-output noise.cfl"
)]
pub struct Convert {
    #[command(flatten)]
    scan: ScanOptions,

    #[command(flatten)]
    output: OutputOptions,

    /// Also write a scan's trajectory, in cycles per field of view
    #[arg(long, value_name = "OUT")]
    trajectory_output: Vec<PathBuf>,

    /// Also write a scan's separate calibration lines, as Cartesian k-space
    #[arg(long, value_name = "OUT")]
    calibration_output: Vec<PathBuf>,

    /// Leave those lines out
    #[arg(long, conflicts_with = "calibration_output")]
    without_calibration: bool,

    /// Also write a scan's noise scan
    #[arg(long, value_name = "OUT")]
    noise_output: Vec<PathBuf>,
}

impl Convert {
    pub fn run(self, console: &Console) -> Result<()> {
        let outputs = Outputs::new(&self.output, self.scan.inputs())?;
        console.busy("reading");
        let is_ismrmrd = |file: &Output| matches!(file.format(), Format::Hdf5 | Format::Ismrmrd);
        if outputs.files().iter().any(is_ismrmrd)
            && Input::open(&self.scan.data)?.format() == Format::Twix
        {
            let is_alone = outputs.files().iter().all(is_ismrmrd)
                && self.parts().iter().all(|(_, paths)| paths.is_empty());
            ensure!(
                is_alone,
                "ISMRMRD holds the whole scan; write any arrays with another command"
            );
            let raw = RawScan::open(&self.scan.data, &self.scan.hints())?;
            return Outputs::write_all(&[(&outputs, &|file| Ok(raw.draft(file)?))], &[], console);
        }
        let Some(plain) = PlainArray::open(&self.scan.data, &self.scan.hints())? else {
            return self.write_scan(&outputs, console);
        };
        let variable = &plain.variable;
        for (flag, paths) in self.parts() {
            ensure!(
                paths.is_empty(),
                "{variable}: {flag} is for a scan; pass -t TRAJ"
            );
        }
        plain::write(variable, &outputs.with_geometry(plain.geometry), console)
    }

    /// The outputs for what a scan has besides its samples.
    fn parts(&self) -> [(&str, &Vec<PathBuf>); 3] {
        [
            ("--trajectory-output", &self.trajectory_output),
            ("--calibration-output", &self.calibration_output),
            ("--noise-output", &self.noise_output),
        ]
    }

    fn write_scan(&self, outputs: &Outputs, console: &Console) -> Result<()> {
        let [for_trajectory, for_calibration, for_noise] = self
            .parts()
            .map(|(_, paths)| Outputs::at(paths.clone(), self.scan.inputs()));
        let all = [outputs, &for_trajectory?, &for_calibration?, &for_noise?];
        for (index, own) in all.iter().enumerate() {
            for other in &all[..index] {
                own.check_apart_from(other)?;
            }
        }
        let hints = self.scan.hints();
        let scan = Scan::open(&self.scan.data, &hints)?;
        let name = self.scan.data.display();
        let wants_calibration = !self.calibration_output.is_empty();
        let has_calibration = scan.has_calibration_lines()?;
        ensure!(
            has_calibration || !wants_calibration,
            "{name}: it has no separate calibration lines for --calibration-output"
        );
        ensure!(
            wants_calibration || self.without_calibration || !has_calibration,
            "{name}: its coil maps need its separate calibration lines; write those with \
             --calibration-output, or keep maps from `larmor maps` and pass --without-calibration"
        );
        let noise = scan.noise_samples();
        if self.noise_output.is_empty() && noise.is_some() {
            console.warn(format_args!(
                "{name}: its noise scan is left out; --noise-output keeps it, for recon's --noise"
            ));
        }
        ensure!(
            self.noise_output.is_empty() || noise.is_some(),
            "{name}: it has no noise scan for --noise-output"
        );

        // Without a trajectory, an array's indices are all that places its samples.
        let has_trajectory = !self.trajectory_output.is_empty() || hints.trajectory.is_some();
        let samples = if !has_trajectory && (wants_calibration || scan.has_packed_lines()?) {
            scan.grids()
                .context("without --trajectory-output, the lines must go onto a grid")?
        } else {
            scan.samples()?
        };
        console.notes(samples.notes());
        let draft = |file: &Output, array: &ScanArray<Complex32>| {
            outputs.draft_complex(file, array.in_format(file.format()), console)
        };
        let contents: [Content<'_>; 4] = [
            &|file| draft(file, &samples),
            &|file| Ok(file.draft(&scan.trajectories()?.in_format(file.format()))?),
            &|file| draft(file, &scan.calibration_grids()?),
            &|file| draft(file, noise.as_ref().expect("it was checked")),
        ];
        Outputs::write_all(
            &all.into_iter().zip(contents).collect::<Vec<_>>(),
            &[],
            console,
        )
    }
}
