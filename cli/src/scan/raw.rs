//! A scan in ISMRMRD, whose header leaves the trajectory's units and third column open.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use larmor::io::{Counter, Input, Ismrmrd, Readouts};
use larmor::mri::CoilMatrix;
use larmor::ndarray::{Array2, Axis, s};
use larmor::num_complex::Complex32;
use larmor::{Device, DeviceArray};

use super::matrix::{self, MatrixAxis};
use super::{Frame, Frames, Scan, open_trajectory};
use crate::axes::{BatchAxis, Extent, sample_matches};
use crate::console::{Console, joined, rounded};
use crate::options::{ThirdColumn, TrajectoryOptions};
use crate::points::{Points, third_column_doubt};
use crate::sampling::{Sampling, column_weights, read_weights};
use crate::units::{OVERSHOOT, Span, Unit};

/// The least share of the header's Nyquist limit that a trajectory reaches in its right units.
const LEAST_REACH: f64 = 0.7;

struct Raw {
    source: String,
    scan: Ismrmrd,
    options: TrajectoryOptions,
    weights: Option<PathBuf>,
    axes: Vec<MatrixAxis>,
    /// For each axis that a stored column gives, its cycles per encoded field of view in one unit.
    /// The counters give the other axes.
    factors: Vec<f64>,
}

fn extent(readouts: &Readouts<'_>) -> Extent {
    match readouts.lengths()[..] {
        ref lengths @ [first, ..] if lengths.iter().all(|&length| length == first) => {
            Extent::new([first, lengths.len()], true)
        }
        _ => Extent::new([readouts.len()], true),
    }
}

/// A trajectory from another file, in the order of the records.
fn given_points(options: &TrajectoryOptions, extent: Extent) -> Result<Points> {
    let input = open_trajectory(options)?;
    let variable = input.variable()?;
    let points = Points::read(variable, options.coordinate_axis, &|own| {
        own.count() == extent.count()
    })?;
    let (own, mut values) = (points.extent, points.values);
    ensure!(
        own.count() == extent.count()
            && (own.lengths.len() == 1 || sample_matches(variable, &extent, |_| true).is_ok()),
        "{variable}: it has {:?} samples, but an image's records have {:?}",
        own.lengths,
        extent.lengths
    );
    if let ([a, b], [readout, _]) = (&own.lengths[..], &extent.lengths[..]) {
        let (slow, fast) = if own.is_column_major {
            (*b, *a)
        } else {
            (*a, *b)
        };
        if fast != *readout {
            values = values.select(
                Axis(0),
                &Vec::from_iter((0..slow * fast).map(|at| at % slow * fast + at / slow)),
            );
        }
    }
    Points::new(points.source, values, extent)
}

pub fn stored_points(
    source: &str,
    readouts: &Readouts<'_>,
    options: &TrajectoryOptions,
) -> Result<Points> {
    match options.trajectory {
        Some(_) => given_points(options, extent(readouts)),
        None => Points::new(source.into(), readouts.trajectory()?, extent(readouts)),
    }
}

fn measured(scan: &Ismrmrd) -> impl Iterator<Item = Readouts<'_>> {
    (0..scan.images())
        .map(|image| scan.imaging(image))
        .filter(|readouts| !readouts.is_empty())
}

/// Of each stored column over all images. There are none if the trajectory is absent or all zeros.
fn survey(source: &str, scan: &Ismrmrd, options: &TrajectoryOptions) -> Result<Vec<Span>> {
    let mut spans = Vec::<Span>::new();
    for readouts in measured(scan) {
        let own = stored_points(source, &readouts, options)?.spans;
        spans = Vec::from_iter(
            own.iter()
                .enumerate()
                .map(|(at, &span)| span.union(*spans.get(at).unwrap_or(&span))),
        );
    }
    Ok(if spans.iter().all(|span| span.is_zero()) {
        Vec::new()
    } else {
        spans
    })
}

fn factors(unit: Unit, axes: &[MatrixAxis]) -> Option<Vec<f64>> {
    axes.iter()
        .map(|axis| unit.cycles(axis.encoded, axis.encoded_metres))
        .collect()
}

/// Each unit with how far the trajectory reaches in it, as a share of the header's Nyquist limit. The
/// likeliest is first.
fn reaches(spans: &[Span], axes: &[MatrixAxis]) -> Vec<(Unit, f64)> {
    let reach = |&unit: &Unit| {
        let shares = spans
            .iter()
            .zip(axes)
            .zip(factors(unit, axes)?)
            .filter(|((_, axis), _)| axis.encoded > 1);
        let shares =
            shares.map(|((span, axis), factor)| 2.0 * span.reach() * factor / axis.encoded as f64);
        Some((unit, shares.fold(0.0, f64::max)))
    };
    let mut reaches = Vec::from_iter(Unit::value_variants().iter().filter_map(reach));
    reaches.sort_by(|a, b| a.1.ln().abs().total_cmp(&b.1.ln().abs()));
    reaches
}

fn only_fitting(reaches: &[(Unit, f64)]) -> Option<(Unit, f64)> {
    let mut fitting = reaches
        .iter()
        .filter(|(_, reach)| (LEAST_REACH..=OVERSHOOT).contains(reach));
    fitting.next().copied().filter(|_| fitting.next().is_none())
}

fn has_third_column(spans: &[Span]) -> bool {
    spans.get(2).is_some_and(|span| !span.is_zero())
}

/// The flags that `recon` would ask for, with their likeliest values.
pub fn likely_flags(source: &str, scan: &Ismrmrd) -> Result<(Unit, Vec<String>)> {
    let (options, mut flags) = (TrajectoryOptions::default(), Vec::new());
    let spans = survey(source, scan, &options)?;
    let reaches = reaches(&spans, &matrix::axes(scan, 2, &options)?);
    if spans.is_empty() {
        flags.extend((scan.trajectory_name() != "cartesian").then(|| "-t TRAJ".into()));
        return Ok((Unit::CyclesPerFov, flags));
    }
    if has_third_column(&spans) && scan.encoded().matrix[2] == 1 {
        let meaning = if Points::has_likely_weights(&spans) {
            "weight"
        } else {
            "kz"
        };
        flags.push(format!("--third-column {meaning}"));
    }
    let fitting = only_fitting(&reaches);
    flags.extend(
        fitting
            .is_none()
            .then(|| format!("--units {}", reaches[0].0)),
    );
    Ok((fitting.unwrap_or(reaches[0]).0, flags))
}

impl Raw {
    fn settle(
        source: String,
        scan: Ismrmrd,
        options: &TrajectoryOptions,
        console: &Console,
    ) -> Result<Self> {
        let spans = survey(&source, &scan, options)?;
        let is_3d = scan.encoded().matrix[2] > 1
            || options
                .shape
                .as_ref()
                .is_some_and(|shape| shape.0.len() == 3);
        let axes = matrix::axes(&scan, 2 + usize::from(is_3d), options)?;
        let name = scan.trajectory_name();
        ensure!(
            spans.len() > 1 || spans.is_empty() && name == "cartesian",
            "{source}: its header calls the trajectory {name:?}, but the records hold no 2D or 3D one; pass -t TRAJ"
        );
        let stored = match (has_third_column(&spans), options.third_column) {
            (false, Some(ThirdColumn::Weight)) => {
                bail!("{source}: there are no weights in a third column")
            }
            (true, None) if !is_3d => bail!(third_column_doubt(&source, spans[2])),
            (true, None | Some(ThirdColumn::Kz)) => axes.len(),
            _ => spans.len().min(2),
        };
        if spans.len() > 3 {
            console.note("skipped", "the trajectory's columns after the third");
        }
        let factors = match stored {
            0 => Vec::new(),
            _ => {
                let unit =
                    Self::unit(&source, &reaches(&spans, &axes[..stored]), options, console)?;
                factors(unit, &axes[..stored]).with_context(|| {
                    format!("{source}: {unit} needs --fov, since its header gives none")
                })?
            }
        };
        Ok(Self {
            source,
            scan,
            options: options.clone(),
            weights: None,
            axes,
            factors,
        })
    }

    fn unit(
        source: &str,
        reaches: &[(Unit, f64)],
        options: &TrajectoryOptions,
        console: &Console,
    ) -> Result<Unit> {
        /// A given unit is refused where it would put the trajectory this far from the limit.
        const FACTOR: f64 = 5.0;
        let described = |(unit, reach): (Unit, f64)| {
            format!("{} of the header's Nyquist limit in {unit}", rounded(reach))
        };
        let (likely, all) = (
            reaches[0].0,
            Vec::from_iter(reaches.iter().copied().map(described)),
        );
        let given = reaches
            .iter()
            .find(|(unit, _)| Some(*unit) == options.units)
            .copied();
        match (options.units, given.or(only_fitting(reaches))) {
            (Some(unit), _) if given.is_none() => Ok(unit),
            (_, Some(chosen @ (unit, reach))) => {
                ensure!(
                    unit == likely || (1.0 / FACTOR..FACTOR).contains(&reach),
                    "{source}: the trajectory reaches {}; likely --units {likely}",
                    described(chosen)
                );
                console.note(
                    "units",
                    format_args!(
                        "{unit}, in which the trajectory reaches {} of the header's Nyquist limit",
                        rounded(reach)
                    ),
                );
                Ok(unit)
            }
            _ => bail!(
                "{source}: the trajectory needs --units, since it reaches {} and {}; likely --units {likely}",
                all[0],
                all[1]
            ),
        }
    }

    fn sampling(&self, readouts: &Readouts<'_>) -> Result<Sampling> {
        let (ndim, mut weights) = (self.axes.len(), None);
        let mut cycles = match self.factors.len() < ndim {
            true => readouts.cartesian()?.slice_move(s![.., ..ndim]),
            false => Array2::zeros((readouts.len(), ndim)),
        };
        if !self.factors.is_empty() {
            let points = stored_points(&self.source, readouts, &self.options)?;
            for (axis, &factor) in self.factors.iter().enumerate() {
                cycles
                    .column_mut(axis)
                    .zip_mut_with(&points.values.column(axis), |to, k| *to = k * factor);
            }
            weights = column_weights(&points, &self.options)?;
        }
        for (mut column, axis) in cycles.axis_iter_mut(Axis(1)).zip(&self.axes) {
            column *= axis.widening;
        }
        let shape = self.axes.iter().map(|axis| axis.solved).collect();
        Sampling::new(&cycles, shape, extent(readouts), weights)
            .with_context(|| self.source.clone())
    }

    fn frame(&self, readouts: &Readouts<'_>) -> Result<Frame<'_>> {
        Ok(Frame {
            sampling: self.sampling(readouts)?,
            samples: readouts.samples()?.into(),
        })
    }

    /// Unless there is none, or it cannot whiten the coils.
    fn noise(&self, console: &Console) -> Result<Option<Array2<Complex32>>> {
        let noise = self.scan.noise().samples()?;
        if noise.is_empty() {
            return Ok(None);
        }
        if let Err(error) = CoilMatrix::whitening(&DeviceArray::from_host(&Device::cpu(), &noise)?)
        {
            console.warn(format_args!(
                "{}: the noise scan is not used: {error}",
                self.source
            ));
            return Ok(None);
        }
        console.note(
            "noise",
            format_args!("{} samples in each coil", noise.ncols()),
        );
        Ok(Some(noise))
    }
}

impl Frames for Raw {
    fn imaging(&self, image: usize) -> Result<Option<Frame<'_>>> {
        let readouts = self.scan.imaging(image);
        if readouts.is_empty() {
            return Ok(None);
        }
        let mut frame = self.frame(&readouts)?;
        if let Some(name) = &self.weights {
            frame.sampling.weights = Some(read_weights(name, &frame.sampling.extent)?);
        }
        Ok(Some(frame))
    }

    fn calibration(&self, image: usize) -> Result<Option<Frame<'_>>> {
        // Another file's trajectory fits only the imaging records.
        let readouts = self
            .scan
            .calibration(image)
            .filter(|_| self.options.trajectory.is_none());
        readouts.map(|readouts| self.frame(&readouts)).transpose()
    }
}

fn batch_axis((counter, length): (Counter, usize)) -> BatchAxis {
    let bart = match counter {
        Counter::Slice => BatchAxis::SLICES,
        Counter::Phase => 11,
        Counter::Repetition => 10,
        Counter::Contrast => 5,
        _ => 6,
    };
    BatchAxis { length, bart }
}

pub fn read(
    input: &Input,
    weights: Option<&Path>,
    options: &TrajectoryOptions,
    console: &Console,
) -> Result<Scan> {
    let (source, scan) = (input.paths()[0].display().to_string(), input.ismrmrd()?);
    for (reason, count) in scan.skipped() {
        console.note("skipped", format_args!("{count} of the records: {reason}"));
    }
    for (counter, length) in scan.stack() {
        console.note("stack", format_args!("{length} along {counter:?}"));
    }
    if let missing @ 1.. = scan.images() - measured(&scan).count() {
        console.warn(format_args!(
            "{source}: {missing} of the {} images have no records, and are zero",
            scan.images()
        ));
    }
    let raw = Raw {
        weights: weights.map(Into::into),
        ..Raw::settle(source.clone(), scan, options, console)?
    };
    let sampling = raw.sampling(&measured(&raw.scan).next().context("no image has records")?)?;
    let cropped = Vec::from_iter(raw.axes.iter().map(|axis| axis.kept));
    match cropped == sampling.shape {
        true => console.note("shape", joined(&cropped)),
        false => console.note(
            "shape",
            format_args!(
                "{}, cropped from {}",
                joined(&cropped),
                joined(&sampling.shape)
            ),
        ),
    }
    Ok(Scan {
        source,
        sampling,
        cropped,
        stack: raw.scan.stack().into_iter().map(batch_axis).collect(),
        coils: raw.scan.coils(),
        noise: raw.noise(console)?,
        geometry: matrix::geometry(&raw.scan, &raw.axes),
        frames: Box::new(raw),
    })
}
