//! A trajectory's numbers, in whichever layout they were saved.

use std::f64::consts::{PI, TAU};
use std::io::ErrorKind;

use anyhow::{Result, bail, ensure};
use larmor::io::{Format, Variable};
use larmor::ndarray::{Array2, ArrayView2, s};
use larmor::num_complex::Complex64;

use crate::axes::{BART_COILS, BatchAxis, Extent, Match, long_axes, slowest_first};
use crate::console::joined;
use crate::options::{ThirdColumn, TrajectoryOptions};
use crate::units::{Span, Unit, reach};

#[derive(Clone)]
pub struct Points {
    /// The file, for messages.
    pub source: String,
    /// `[samples, columns]`, all finite.
    pub values: Array2<f64>,
    pub spans: Vec<Span>,
    pub extent: Extent,
}

/// The other long axes, in the flat order, and their extent.
fn sample_axes(variable: &Variable, coordinates: Option<usize>) -> (Vec<usize>, Extent) {
    let (shape, is_column_major) = (variable.shape(), variable.format().is_column_major());
    let mut axes = long_axes(shape);
    axes.retain(|&axis| Some(axis) != coordinates);
    let extent = Extent::new(axes.iter().map(|&axis| shape[axis]), is_column_major);
    (slowest_first(axes, is_column_major), extent)
}

/// The axis of a real array that holds the coordinates, or `None` if there is just one of them.
fn coordinate_axis(variable: &Variable, fits: &dyn Fn(&Extent) -> bool) -> Result<Option<usize>> {
    let (shape, long) = (variable.shape(), long_axes(variable.shape()));
    let mut ends = Vec::from_iter(long.first().into_iter().chain(long.last()).copied());
    ends.dedup();
    ends.retain(|&axis| matches!(shape[axis], 2 | 3));
    let is_flat = long.len() < 2 || shape[0] == 1 || shape[shape.len() - 1] == 1;
    let fits = |axis| fits(&sample_axes(variable, axis).1);
    // A vector of two or three numbers is as many samples.
    if shape.len() < 2 || is_flat && fits(None) && !ends.iter().any(|&axis| fits(Some(axis))) {
        return Ok(None);
    }
    if ends.iter().any(|&axis| fits(Some(axis))) {
        ends.retain(|&axis| fits(Some(axis)));
    }
    match ends[..] {
        [axis] => Ok(Some(axis)),
        [0, _] if variable.format() == Format::Cfl => Ok(Some(0)),
        [first, last] => bail!(
            "{variable}: axis {first} or axis {last} of {shape:?} could hold the coordinates; pass --coordinate-axis"
        ),
        _ if is_flat => Ok(None),
        _ => bail!(
            "{variable}: a trajectory is complex, or has 1 to 3 coordinates along its first or last axis, but its \
             shape is {shape:?}; for another axis, pass --coordinate-axis"
        ),
    }
}

/// The dimensions along which a cfl has a trajectory for each image, slowest first.
pub fn series_axes(variable: &Variable) -> Vec<BatchAxis> {
    let mut axes = slowest_first(long_axes(variable.shape()), true);
    axes.retain(|&axis| variable.format() == Format::Cfl && axis > BART_COILS);
    BatchAxis::of(variable, &axes, 0)
}

fn has_imaginary_parts(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(larmor::Error::File { cause, .. }) if cause.kind() == ErrorKind::InvalidInput)
}

impl Points {
    pub fn new(source: String, values: Array2<f64>, extent: Extent) -> Result<Self> {
        if let Some(((sample, axis), value)) = values.indexed_iter().find(|(_, k)| !k.is_finite()) {
            bail!(
                "{source}: sample {sample} has the coordinate {value} on axis {axis}, which must be finite"
            );
        }
        let spans = Span::of_columns(values.view());
        Ok(Self {
            source,
            values,
            spans,
            extent,
        })
    }

    /// `fits` says whether the data could go with such samples.
    pub fn read(
        variable: &Variable,
        given_axis: Option<usize>,
        fits: &dyn Fn(&Extent) -> bool,
    ) -> Result<Self> {
        ensure!(
            series_axes(variable).is_empty(),
            "{variable}: its shape {:?} has a trajectory for each frame; give one at a time",
            variable.shape()
        );
        Self::read_series(variable, given_axis, fits)
    }

    /// Any [`series_axes`] are the slowest of the extent.
    pub fn read_series(
        variable: &Variable,
        given_axis: Option<usize>,
        fits: &dyn Fn(&Extent) -> bool,
    ) -> Result<Self> {
        let shape = variable.shape();
        let axis = match given_axis {
            None => coordinate_axis(variable, fits),
            Some(axis) if matches!(shape.get(axis), Some(1..=3)) => Ok(given_axis),
            Some(axis) => bail!(
                "{variable}: --coordinate-axis {axis} is not an axis of length 1 to 3 in {shape:?}"
            ),
        };
        let is_laid_out = axis.is_ok();
        let real = axis.and_then(|axis| {
            let (others, extent) = sample_axes(variable, axis);
            Ok((
                Match {
                    axes: Vec::from_iter(axis),
                    others,
                }
                .read(variable)?,
                extent,
            ))
        });
        let (values, extent) = match real {
            Err(error) if has_imaginary_parts(&error) || variable.is_complex() && !is_laid_out => {
                let (axes, extent) = sample_axes(variable, None);
                let values = Match::new(variable, axes).read::<Complex64>(variable)?;
                (
                    Array2::from(Vec::from_iter(values.iter().map(|k| [k.re, k.im]))),
                    extent,
                )
            }
            real => real?,
        };
        Self::new(variable.to_string(), values, extent)
    }

    /// Whether a third column is more like weights than like a coordinate.
    pub fn has_likely_weights(spans: &[Span]) -> bool {
        matches!(spans, [first, _, third, ..] if first.least < 0.0 && third.least >= 0.0 && !third.is_zero())
    }

    /// How many columns are coordinates.
    pub fn ndim(&self, options: &TrajectoryOptions) -> Result<usize> {
        let (source, columns) = (&self.source, self.spans.len());
        let is_used = |axis: usize| self.spans.get(axis).is_some_and(|span| !span.is_zero());
        let axes = options.shape.as_ref().map(|shape| shape.0.len());
        let ndim = match (axes, options.third_column) {
            (_, Some(ThirdColumn::Weight)) => {
                ensure!(
                    is_used(2),
                    "{source}: there are no weights in a third column"
                );
                2
            }
            (Some(2), None) if is_used(2) => bail!(third_column_doubt(source, self.spans[2])),
            (None | Some(1), None) if Self::has_likely_weights(&self.spans) => {
                bail!(third_column_doubt(source, self.spans[2]))
            }
            (Some(axes @ 2..), _) => axes.min(columns),
            _ if is_used(2) => 3,
            (Some(_), _) if !is_used(1) => 1,
            _ => columns.min(2),
        };
        if let Some(shape) = options
            .shape
            .as_ref()
            .filter(|shape| shape.spread(ndim).len() != ndim)
        {
            bail!(
                "{source}: it has {ndim} coordinates, which does not suit --shape {}",
                joined(&shape.0)
            );
        }
        Ok(ndim)
    }

    /// A long step between the samples of a readout, if they are in such an order.
    fn readout_step(&self, ndim: usize) -> Option<f64> {
        let points = self.values.slice(s![.., ..ndim]);
        // Neighbouring spokes are closer than a readout's samples, but their steps vary more.
        let steps = (self.extent.axes()).filter_map(|(_, stride)| step_quantiles(points, stride));
        let steps =
            steps.filter(|&[_, long]| long > 0.0 && long < reach(&self.spans[..ndim]) / 8.0);
        steps
            .max_by(|a, b| (a[0] / a[1]).total_cmp(&(b[0] / b[1])))
            .map(|[_, long]| long)
    }

    pub fn likely_unit(&self, ndim: usize) -> Unit {
        Unit::likely(reach(&self.spans[..ndim]), self.readout_step(ndim))
    }

    /// The flag that these units need. A shape is the one that the readouts sample at the Nyquist rate.
    pub fn likely_size(&self, unit: Unit, ndim: usize) -> Option<String> {
        let step = self.readout_step(ndim);
        let shape = |turn: f64| match step {
            Some(step) => joined(vec![2.0 * (turn / step / 2.0 - 0.1).ceil(); ndim]),
            None => joined(vec!["N"; ndim]),
        };
        match unit {
            Unit::Radians => Some(format!("--shape {}", shape(TAU))),
            Unit::CyclesPerPixel => Some(format!("--shape {}", shape(1.0))),
            Unit::CyclesPerFov => None,
            Unit::CyclesPerMetre => Some("--fov METRES".into()),
        }
    }

    /// The flags that would most likely read it right.
    pub fn likely_flags(&self, ndim: usize, options: &TrajectoryOptions) -> String {
        let unit = self.likely_unit(ndim);
        if unit == Unit::Radians && reach(&self.spans[..ndim]) < PI / 2.0 {
            return "--units cycles-per-pixel, once it is scaled to put the edge of k-space at ±0.5".into();
        }
        let has_size = if unit.is_per_pixel() {
            options.shape.is_some()
        } else {
            options.fov.is_some()
        };
        let size = self.likely_size(unit, ndim).filter(|_| !has_size);
        format!(
            "--units {unit}{}",
            size.map_or(String::new(), |size| format!(" {size}"))
        )
    }
}

/// The 20th and 80th percentiles of the distance between samples `stride` apart.
fn step_quantiles(points: ArrayView2<'_, f64>, stride: usize) -> Option<[f64; 2]> {
    const PAIRS: usize = 10_000;
    let pairs = points
        .nrows()
        .checked_sub(stride)
        .filter(|&pairs| pairs > 0)?;
    let mut random = fastrand::Rng::with_seed(0);
    let distance = |first: usize| {
        (&points.row(first + stride) - &points.row(first))
            .pow2()
            .sum()
            .sqrt()
    };
    let mut steps = Vec::from_iter((0..PAIRS).map(|_| distance(random.usize(..pairs))));
    steps.sort_by(f64::total_cmp);
    Some([steps[PAIRS / 5], steps[PAIRS * 4 / 5]])
}

pub fn third_column_doubt(source: &str, span: Span) -> String {
    format!(
        "{source}: the trajectory's third column runs from {span}, which is kz to some writers and a \
         weight to others; pass --third-column kz or --third-column weight"
    )
}
