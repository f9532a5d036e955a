//! A scan in ISMRMRD, whose header leaves the trajectory's units and third column open.

use std::cell::RefCell;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use larmor::io::{Counter, Input, Ismrmrd, Readouts};
use larmor::mri::CoilMatrix;
use larmor::ndarray::{ArcArray1, Array2, Axis, s};
use larmor::num_complex::Complex32;
use larmor::{Device, DeviceArray};

use super::matrix::{self, MatrixAxis};
use super::stored::{
    extent, first_measured, has_doubtful_column, has_third_column, measured, stored_points, survey,
};
use super::{Images, Measurement, Scan, nyquist};
use crate::axes::{BatchAxis, Extent};
use crate::console::{Console, joined, rounded};
use crate::options::{ThirdColumn, TrajectoryOptions};
use crate::points::{Points, third_column_doubt};
use crate::sampling::{Sampling, column_weights, read_weights};
use crate::units::{ROUND_ENOUGH, Span};

/// What was read from a file for samples of some extent.
struct Cached<T>(RefCell<Option<(Extent, T)>>);

impl<T: Clone> Cached<T> {
    fn get(&self, extent: &Extent, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let last = self.0.take().filter(|(own, _)| own == extent);
        let value = last.map_or_else(read, |(_, value)| Ok(value))?;
        self.0.replace(Some((extent.clone(), value.clone())));
        Ok(value)
    }
}

struct Raw {
    source: String,
    scan: Ismrmrd,
    options: TrajectoryOptions,
    weights: Option<PathBuf>,
    axes: Vec<MatrixAxis>,
    /// For each axis that a stored column gives, its cycles per encoded field of view in one unit.
    /// The counters give the other axes.
    factors: Vec<f64>,
    /// The last image's `-t` and `--weights`, which the next is likely to share.
    given_points: Cached<Points>,
    given_weights: Cached<ArcArray1<f32>>,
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
            (_, None) if has_doubtful_column(&spans, is_3d) => {
                bail!(third_column_doubt(&source, spans[2]))
            }
            (true, None | Some(ThirdColumn::Kz)) => axes.len(),
            _ => spans.len().min(2),
        };
        if spans.len() > 3 {
            console.note("skipped", "the trajectory's columns after the third");
        }
        let factors = match stored {
            0 => Vec::new(),
            _ => nyquist::settle(&source, &spans, &axes[..stored], options.units, console)?,
        };
        Ok(Self {
            source,
            scan,
            options: options.clone(),
            weights: None,
            axes,
            factors,
            given_points: Cached(None.into()),
            given_weights: Cached(None.into()),
        })
    }

    fn sampling(&self, readouts: &Readouts<'_>) -> Result<Sampling> {
        let (ndim, mut weights) = (self.axes.len(), None);
        let mut cycles = match self.factors.len() < ndim {
            true => readouts.cartesian()?.slice_move(s![.., ..ndim]),
            false => Array2::zeros((readouts.sample_count(), ndim)),
        };
        if !self.factors.is_empty() {
            let read = || stored_points(&self.source, readouts, &self.options);
            let points = match self.options.trajectory {
                Some(_) => self.given_points.get(&extent(readouts), read)?,
                None => read()?,
            };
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

    fn measurement(&self, readouts: &Readouts<'_>, coils: &Range<usize>) -> Result<Measurement> {
        Ok(Measurement::new(
            self.sampling(readouts)?,
            readouts.coil_samples(coils.clone())?,
        ))
    }

    /// Where the header and an image's records disagree in a way that would distort it.
    fn warn_of_misfits(
        &self,
        readouts: &Readouts<'_>,
        sampling: &Sampling,
        console: &Console,
    ) -> Result<()> {
        let (source, spans) = (&self.source, Span::of_columns(sampling.trajectory.points()));
        let per_metre = |axis: usize| {
            let MatrixAxis {
                encoded_metres,
                widening,
                ..
            } = self.axes[axis];
            Some(spans[axis].reach() / (encoded_metres? * widening))
        };
        if let (Some(x), Some(y), "radial" | "goldenangle" | "spiral") =
            (per_metre(0), per_metre(1), self.scan.trajectory_name())
            && x.min(y) < ROUND_ENOUGH * x.max(y)
        {
            console.warn(format_args!(
                "{source}: by the header's encoded space, the trajectory reaches {} cycles per metre along x but {} \
                 along y; if it should be round, the image is stretched",
                rounded(x),
                rounded(y)
            ));
        }
        if self.axes.len() > 2 {
            return Ok(());
        }
        let partitions = Span::of_columns(readouts.cartesian()?.view())[2];
        if partitions.least < partitions.most {
            console.warn(format_args!(
                "{source}: the encoded matrix is 2D, so records with different kspace_encode_step_2 go into one image"
            ));
        }
        Ok(())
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
            format_args!(
                "{} samples a coil; unless maps are given, the image is in units of it",
                noise.ncols()
            ),
        );
        Ok(Some(noise))
    }
}

impl Images for Raw {
    fn imaging(&self, image: usize, coils: &Range<usize>) -> Result<Option<Measurement>> {
        let readouts = self.scan.imaging(image);
        if readouts.is_empty() {
            return Ok(None);
        }
        let mut measurement = self.measurement(&readouts, coils)?;
        if let Some(name) = &self.weights {
            let sampling = &mut measurement.sampling;
            let read = || read_weights(name, &sampling.extent, 0, &Console::new(true));
            sampling.weights = Some(self.given_weights.get(&sampling.extent, read)?);
        }
        Ok(Some(measurement))
    }

    fn calibration(&self, image: usize, coils: &Range<usize>) -> Result<Option<Measurement>> {
        // Another file's trajectory fits only the imaging records.
        let readouts = self
            .scan
            .calibration(image)
            .filter(|_| self.options.trajectory.is_none());
        readouts
            .map(|readouts| self.measurement(&readouts, coils))
            .transpose()
    }
}

fn batch_axis((counter, length): (Counter, usize)) -> BatchAxis {
    let bart = match counter {
        Counter::Slice => BatchAxis::SLICES,
        Counter::Phase => BatchAxis::PHASES,
        Counter::Repetition => BatchAxis::TIME,
        Counter::Contrast => BatchAxis::ECHOES,
        _ => BatchAxis::COMPONENTS,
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
        console.note("stack", format_args!("{length} {counter}s"));
    }
    let slices = scan.counter_values(Counter::Slice);
    if !slices.is_sorted() {
        console.note(
            "slices",
            format_args!("in their order in space: {slices:?}"),
        );
    }
    if let missing @ 1.. = scan.image_count() - measured(&scan).count() {
        console.warn(format_args!(
            "{source}: {missing} of the {} images have no records, and are zero",
            scan.image_count()
        ));
    }
    let raw = Raw {
        weights: weights.map(Into::into),
        ..Raw::settle(source.clone(), scan, options, console)?
    };
    let first = first_measured(&raw.scan)?;
    let sampling = raw.sampling(&first)?;
    raw.warn_of_misfits(&first, &sampling, console)?;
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
        has_known_axes: true,
        series: Vec::new(),
        frames: None,
        is_pooled: false,
        coils: raw.scan.coil_count(),
        noise: raw.noise(console)?,
        geometry: matrix::geometry(&raw.scan, &raw.axes, options),
        dwell_time: (first.dwell_time())
            .filter(|&time| measured(&raw.scan).all(|image| image.dwell_time() == Some(time))),
        images: Box::new(raw),
    })
}
