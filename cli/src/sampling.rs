//! A trajectory with its units settled, and the image that it samples.

use std::f64::consts::PI;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use larmor::io::{Format, Geometry, Input};
use larmor::ndarray::{ArcArray1, Array1, Array2, Axis, s};
use larmor::{Trajectory, Units};

use crate::axes::{Extent, sample_matches};
use crate::console::{Console, joined, rounded};
use crate::options::{ThirdColumn, TrajectoryOptions};
use crate::points::Points;
use crate::units::{OVERSHOOT, Span, Unit, least_shape, reach};

/// In cycles per pixel. The corners of a rotated square lie within this.
const FARTHEST_PER_PIXEL: f64 = 0.75;

/// Smaller images can be sampled by coordinates below π, whatever the units.
const TINY: usize = 8;

/// The slice thickness where none is known.
pub const THICKNESS: f64 = 1e-3;

#[derive(Clone)]
pub struct Sampling {
    /// In cycles per field of view.
    pub trajectory: Trajectory,
    pub shape: Vec<usize>,
    pub extent: Extent,
    pub weights: Option<ArcArray1<f32>>,
}

/// The units that were given, or that the format implies.
pub fn declared_unit(
    points: &Points,
    format: Format,
    ndim: usize,
    options: &TrajectoryOptions,
) -> Result<Unit> {
    let implied = (format == Format::Cfl).then_some(Unit::CyclesPerFov);
    let unit = options.units.or(implied).ok_or_else(|| {
        anyhow!(
            "{}: the trajectory needs --units; it reaches ±{}, so likely {}",
            points.source,
            rounded(reach(&points.spans[..ndim])),
            points.likely_flags(ndim, options)
        )
    })?;
    ensure!(
        unit != Unit::CyclesPerMetre || options.fov.is_some(),
        "{}: cycles-per-metre needs the field of view; pass --fov",
        points.source
    );
    Ok(unit)
}

/// One length for each axis, and for a 2D scan perhaps a slice thickness after them.
pub fn field_of_view(options: &TrajectoryOptions, ndim: usize) -> Result<Option<Vec<f64>>> {
    let metres = options.fov.as_ref().map(|fov| fov.spread(ndim));
    if let Some(metres) = metres.as_ref().filter(|metres| metres.len() < ndim) {
        bail!(
            "--fov {} has too few lengths for a scan of {ndim} axes",
            joined(metres)
        );
    }
    Ok(metres)
}

pub fn geometry(options: &TrajectoryOptions, shape: &[usize]) -> Result<Option<Geometry>> {
    let voxels = |metres: Vec<f64>| {
        let size = |axis: usize| {
            metres
                .get(axis)
                .map_or(THICKNESS, |m| m / *shape.get(axis).unwrap_or(&1) as f64)
        };
        Geometry::new([0, 1, 2].map(size))
    };
    Ok(field_of_view(options, shape.len())?
        .map(voxels)
        .transpose()?)
}

/// Whether a trajectory in these units would give an image worth having.
fn is_plausible(unit: Unit, spans: &[Span], metres: f64, shape: Option<&[usize]>) -> bool {
    let (reach, is_tiny) = (
        reach(spans),
        shape.is_some_and(|shape| shape.iter().all(|&length| length <= TINY)),
    );
    // From zero to a whole turn is one period too.
    let farthest = if spans.iter().all(|span| span.least >= 0.0) {
        OVERSHOOT
    } else {
        FARTHEST_PER_PIXEL
    };
    match unit {
        Unit::Radians => (is_tiny || reach > 0.5 * OVERSHOOT) && reach <= 2.0 * PI * farthest,
        Unit::CyclesPerPixel => reach <= farthest,
        Unit::CyclesPerFov => is_tiny || reach > PI * OVERSHOOT,
        Unit::CyclesPerMetre => is_tiny || reach * metres > PI * OVERSHOOT,
    }
}

/// Refuses units that cannot be right, or that leave the image's size open.
pub fn check_plausible(
    points: &Points,
    unit: Unit,
    ndim: usize,
    options: &TrajectoryOptions,
) -> Result<()> {
    let (source, spans) = (&points.source, &points.spans[..ndim]);
    let (metres, shape) = (
        options.fov.as_ref().map_or(1.0, |fov| fov.0[0]),
        options.shape.as_ref(),
    );
    ensure!(
        is_plausible(unit, spans, metres, shape.map(|shape| &shape.0[..])),
        "{source}: the trajectory reaches ±{}, which cannot be {unit}; likely {}",
        rounded(reach(spans)),
        points.likely_flags(ndim, options)
    );
    ensure!(
        shape.is_some() || !unit.is_per_pixel(),
        "{source}: {unit} says nothing of the image's size; pass it, such as {}",
        points.likely_size(unit, ndim).unwrap_or_default()
    );
    Ok(())
}

/// The same weights may serve all along the `shared` slowest axes.
pub fn read_weights(
    name: &Path,
    whole: &Extent,
    shared: usize,
    console: &Console,
) -> Result<ArcArray1<f32>> {
    let input = Input::open(name)?;
    let variable = input.variable()?;
    let extent = match variable.shape().iter().product::<usize>() == whole.count() {
        true => whole,
        false => &whole.without_slowest(shared),
    };
    let matches = sample_matches(variable, extent, |_| true)?;
    ensure!(
        matches.len() == 1 && matches[0].others.is_empty(),
        "{variable}: its shape is {:?}, but weights must have the trajectory's {:?}",
        variable.shape(),
        extent.lengths
    );
    matches[0].explain(variable, extent, console);
    let weights = matches[0].read::<f32>(variable)?.into_flat();
    check_weights(&weights).with_context(|| variable.to_string())?;
    Ok(weights
        .iter()
        .copied()
        .cycle()
        .take(whole.count())
        .collect())
}

fn check_weights(weights: &Array1<f32>) -> Result<()> {
    match weights
        .indexed_iter()
        .find(|(_, weight)| !(weight.is_finite() && **weight >= 0.0))
    {
        Some((sample, weight)) => {
            bail!("weight {sample} is {weight}, but must be finite, and zero or more")
        }
        None if weights.iter().all(|&weight| weight == 0.0) => bail!("every weight is zero"),
        None => Ok(()),
    }
}

/// The third column, if that is what it holds.
pub fn column_weights(
    points: &Points,
    options: &TrajectoryOptions,
) -> Result<Option<ArcArray1<f32>>> {
    if options.third_column != Some(ThirdColumn::Weight) {
        return Ok(None);
    }
    let weights = points.values.column(2).mapv(|weight| weight as f32);
    check_weights(&weights).with_context(|| format!("{}: the third column", points.source))?;
    Ok(Some(weights.into_shared()))
}

impl Sampling {
    /// Of a trajectory with no header to go by.
    pub fn settle(
        points: Points,
        format: Format,
        options: &TrajectoryOptions,
        console: &Console,
    ) -> Result<Self> {
        let (source, ndim) = (&points.source, points.ndim(options)?);
        ensure!(
            !points.values.is_empty(),
            "{source}: the trajectory has no samples"
        );
        let (unit, spans) = (
            declared_unit(&points, format, ndim, options)?,
            &points.spans[..ndim],
        );
        let (given, metres) = (
            options.shape.as_ref().map(|shape| shape.spread(ndim)),
            field_of_view(options, ndim)?,
        );
        check_plausible(&points, unit, ndim, options)?;

        let weights = column_weights(&points, options)?;
        let mut cycles = points.values.slice_move(s![.., ..ndim]);
        for (axis, mut column) in cycles.axis_iter_mut(Axis(1)).enumerate() {
            let length = given.as_ref().map_or(1, |shape| shape[axis]);
            column *= unit
                .cycles(length, metres.as_ref().map(|metres| metres[axis]))
                .unwrap_or(1.0);
            if unit.is_per_pixel() && spans[axis].least >= 0.0 {
                column.mapv_inplace(|k| {
                    if 2.0 * k > length as f64 {
                        k - length as f64
                    } else {
                        k
                    }
                });
            }
        }
        let origin = if options.units.is_some() {
            ""
        } else {
            ", as in every cfl"
        };
        console.note("units", format_args!("{unit}{origin}"));
        let shape = given.unwrap_or_else(|| {
            let spans = Span::of_columns(cycles.view());
            let (shape, reach) = (least_shape(&spans), rounded(reach(&spans)));
            let guess = format!(
                "{}, since the trajectory reaches ±{reach} cycles; --shape overrides it",
                joined(&shape)
            );
            console.note("shape", guess);
            shape
        });
        Self::new(&cycles, shape, points.extent, weights).with_context(|| points.source)
    }

    pub fn new(
        cycles: &Array2<f64>,
        shape: Vec<usize>,
        extent: Extent,
        weights: Option<ArcArray1<f32>>,
    ) -> Result<Self> {
        let trajectory = Trajectory::new(cycles, Units::CyclesPerFov)?;
        Ok(Self {
            trajectory,
            shape,
            extent,
            weights,
        })
    }

    /// The samples that are not too fine for the image, unless that is all of them.
    pub fn kept(&self) -> Result<Option<Vec<usize>>> {
        let points = self.trajectory.points();
        let is_within = |&sample: &usize| {
            (points.row(sample).iter().zip(&self.shape))
                .all(|(k, &length)| 2.0 * k.abs() <= length as f64 + 1.0)
        };
        if (0..points.nrows()).all(|sample| is_within(&sample)) {
            return Ok(None);
        }
        let kept = Vec::from_iter((0..points.nrows()).filter(is_within));
        ensure!(
            !kept.is_empty(),
            "no sample lies within the k-space of a {} image",
            joined(&self.shape)
        );
        Ok(Some(kept))
    }

    /// Without the samples that are too fine for the image, which would fold back into it. Also
    /// gives the indices of the rest, unless that is all of them.
    pub fn within_matrix(&self) -> Result<(Self, Option<Vec<usize>>)> {
        let Some(kept) = self.kept()? else {
            return Ok((self.clone(), None));
        };
        Ok((self.select(&kept)?, Some(kept)))
    }

    /// These samples, in this order.
    pub fn select(&self, indices: &[usize]) -> Result<Self> {
        let weights =
            (self.weights.as_ref()).map(|weights| weights.select(Axis(0), indices).into_shared());
        Self::new(
            &self.trajectory.points().select(Axis(0), indices),
            self.shape.clone(),
            Extent::new([indices.len()], false),
            weights,
        )
    }

    /// Into runs of this extent.
    pub fn split(self, extent: &Extent) -> Result<Vec<Self>> {
        let (all, each) = (self.trajectory.len(), extent.count());
        if all == each {
            return Ok(vec![self]);
        }
        let run = |first: usize| {
            let extent = extent.clone();
            Ok(Self {
                extent,
                ..self.select(&Vec::from_iter(first..first + each))?
            })
        };
        (0..all).step_by(each).map(run).collect()
    }

    pub fn warn_of_samples_outside(&self, console: &Console) -> Result<()> {
        if let Some(kept) = self.kept()? {
            let all = self.trajectory.len();
            console.warn(format_args!(
                "{} of {all} samples lie beyond the k-space of a {} image, and are left out",
                all - kept.len(),
                joined(&self.shape)
            ));
        }
        Ok(())
    }
}
