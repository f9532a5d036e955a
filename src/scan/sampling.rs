//! From a trajectory with no header to go by, to its units, its weights and the image that it samples.

use ndarray::{ArcArray1, Axis, s};

use super::layout::{Extent, sample_matches};
use super::points::Points;
use super::{Hints, Source, ThirdColumn};
use crate::io::Format;
use crate::message::{joined, message, refusal, rounded};
use crate::mri::TrajectoryUnit;
use crate::mri::kspace::{Sampling, check_weights};
use crate::mri::units::{Span, least_shape, reach};
use crate::{Hint, Note, Result, Topic};

/// The unit that was given, or that the format implies.
pub(super) fn declared_unit(
    points: &Points,
    format: Format,
    ndim: usize,
    hints: &Hints,
) -> Result<TrajectoryUnit> {
    let name = &points.name;
    let implied = (format == Format::Cfl).then_some(TrajectoryUnit::CyclesPerFov);
    let has_field_of_view = hints.field_of_view.is_some();
    let Some(unit) = hints.units.or(implied) else {
        let farthest = rounded(reach(&points.spans[..ndim]));
        let evidence = points.evidence(ndim);
        return Err(refusal!(
            "{name}: the trajectory needs ",
            Hint::Units,
            "; it reaches ±{farthest}, so likely ",
            evidence.likely_hints(hints.shape.is_some(), has_field_of_view)
        ));
    };
    if unit == TrajectoryUnit::CyclesPerMetre && !has_field_of_view {
        return Err(refusal!(
            "{name}: cycles-per-metre needs the field of view; pass ",
            Hint::FieldOfView
        ));
    }
    Ok(unit)
}

/// Refuses a unit that cannot be right, or that leaves the image's size open.
pub(super) fn check_unit(
    points: &Points,
    unit: TrajectoryUnit,
    ndim: usize,
    hints: &Hints,
) -> Result<()> {
    let metres = hints.field_of_view.as_ref().map(|lengths| lengths[0]);
    let checked = points
        .evidence(ndim)
        .check(unit, hints.shape.as_deref(), metres);
    checked.map_err(|error| error.about(points.name.as_str()))
}

/// The sampling in cycles per field of view.
pub(super) fn settle(
    points: Points,
    format: Format,
    hints: &Hints,
    notes: &mut Vec<Note>,
) -> Result<Sampling<f32>> {
    let name = points.name.clone();
    let ndim = points.ndim(hints)?;
    if points.values.is_empty() {
        return Err(refusal!("{name}: the trajectory has no samples"));
    }
    let unit = declared_unit(&points, format, ndim, hints)?;
    let given_shape = hints.shape_for(ndim);
    let metres = hints.field_of_view_for(ndim)?;
    check_unit(&points, unit, ndim, hints)?;
    let origin = if hints.units.is_some() {
        ""
    } else {
        ", as in every cfl"
    };
    notes.push(Note::new(Topic::Units, format!("{unit}{origin}")));

    let weights = column_weights(&points, hints)?;
    let mut cycles = points.values.slice_move(s![.., ..ndim]);
    for (axis, mut column) in cycles.axis_iter_mut(Axis(1)).enumerate() {
        let length = given_shape.as_ref().map_or(1, |shape| shape[axis]);
        let metres = metres.as_ref().map(|metres| metres[axis]);
        column *= unit.cycles(length, metres).unwrap_or(1.0);
        // Coordinates from zero to a whole period move to both sides of zero.
        if unit.is_per_pixel() && points.spans[axis].least >= 0.0 {
            let period = length as f64;
            column.mapv_inplace(|k| if 2.0 * k > period { k - period } else { k });
        }
    }
    let shape = given_shape.unwrap_or_else(|| {
        let spans = Span::of_columns(cycles.view());
        let shape = least_shape(&spans);
        let farthest = rounded(reach(&spans));
        let text = message!(
            joined(&shape),
            ", since the trajectory reaches ±{farthest} cycles; ",
            Hint::Shape,
            " overrides it"
        );
        notes.push(Note::new(Topic::Shape, text));
        shape
    });
    let trajectory = points.extent.trajectory(cycles.view());
    let mut sampling = Sampling::new(&shape, trajectory.map_err(|error| error.about(name))?);
    sampling.weights = weights;
    Ok(sampling)
}

/// The third column, if it holds weights.
pub(super) fn column_weights(points: &Points, hints: &Hints) -> Result<Option<ArcArray1<f32>>> {
    if hints.third_column != Some(ThirdColumn::Weight) {
        return Ok(None);
    }
    let weights = points.values.column(2).mapv(|weight| weight as f32);
    check_weights(weights.view())
        .map_err(|error| error.about(format!("{}: the third column", points.name)))?;
    Ok(Some(weights.into_shared()))
}

/// A weight for each sample of `whole`. The file may leave out the `shared` slowest axes.
pub(super) fn read_weights(
    source: &Source,
    whole: &Extent,
    shared: usize,
    notes: &mut Vec<Note>,
) -> Result<ArcArray1<f32>> {
    let variable = &source.variable(Hint::Weights.name())?;
    let extent = if variable.size() == whole.count() {
        whole
    } else {
        &whole.without_slowest(shared)
    };
    let matches = sample_matches(variable, extent, |_| true)?;
    if matches.len() != 1 || !matches[0].others.is_empty() {
        let shape = variable.shape();
        let lengths = &extent.lengths;
        return Err(refusal!(
            "{variable}: its shape is {shape:?}, but weights must have the trajectory's {lengths:?}"
        ));
    }
    notes.extend(matches[0].assumption(variable, extent));
    let weights = matches[0].read::<f32>(variable)?.into_flat();
    check_weights(weights.view()).map_err(|error| error.about(variable.to_string()))?;
    Ok(weights
        .iter()
        .copied()
        .cycle()
        .take(whole.count())
        .collect())
}
