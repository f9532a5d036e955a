//! From a trajectory with no header to go by, to its units, its weights and the image that it samples.

use ndarray::{ArcArray1, ArrayView2, Axis, s};

use super::layout::{Extent, open_order, sample_matches};
use super::points::Points;
use super::{Hints, Source, ThirdColumn};
use crate::io::Format;
use crate::message::{joined, message, refusal, rounded};
use crate::mri::TrajectoryUnit;
use crate::mri::kspace::{Sampling, check_weights};
use crate::mri::pairing::Choice;
use crate::mri::units::{Span, least_shape, reach};
use crate::{Hint, Note, Result, Topic};

/// Of a trajectory's samples, at least one in this many lies beyond half of its reach.
const SAMPLES_PER_OUTER_SAMPLE: usize = 500;
/// Weights may follow the breathing and not the density, so it takes this correlation to reorder them.
const MIN_DENSITY_CORRELATION: f64 = 0.6;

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

/// Refuses to take the image's size from a few points that lie far beyond all the others.
pub(super) fn check_no_outlier(name: &str, points: ArrayView2<'_, f64>) -> Result<()> {
    let farthest = reach(&Span::of_columns(points));
    let rows = points.outer_iter().enumerate();
    let mut outer = rows.filter(|(_, point)| point.iter().any(|k| 2.0 * k.abs() > farthest));
    let Some((sample, point)) = outer.next() else {
        return Ok(());
    };
    if (1 + outer.count()) * SAMPLES_PER_OUTER_SAMPLE > points.nrows() {
        return Ok(());
    }
    let distance = rounded(Span::of(point).reach());
    Err(refusal!(
        "{name}: sample {sample} lies {distance} from the centre, far beyond nearly all others; correct it, \
         or pass ",
        Hint::Shape,
        " to say how much of k-space counts"
    ))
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
    if given_shape.is_none() {
        check_no_outlier(&name, cycles.view())?;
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
    read_paired_weights(source, whole, shared, None, notes)
}

/// The same, checked against the density of the trajectory's `points`. Weights in a format of the opposite
/// order are transposed if that clearly suits it better.
pub(super) fn read_paired_weights(
    source: &Source,
    whole: &Extent,
    shared: usize,
    points: Option<ArrayView2<'_, f64>>,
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
    let mut weights = matches[0].read::<f32>(variable)?.into_flat();
    check_weights(weights.view()).map_err(|error| error.about(variable.to_string()))?;
    let pairing = matches[0].pairing(variable, extent);
    if let Some(points) = points.filter(|_| pairing.has_choice()) {
        let density = |&weight: &f32| {
            if weight > 0.0 {
                f64::from(weight).recip()
            } else {
                0.0
            }
        };
        let densities: Vec<_> = weights.iter().map(density).collect();
        match pairing.choose(points, &densities, MIN_DENSITY_CORRELATION) {
            Choice::AsGiven => {}
            Choice::Unconfirmed if weights.iter().all(|&weight| weight == weights[0]) => {}
            // A gate that closes in the middle of a scan looks like transposed density weights too.
            Choice::Other(_) if !pairing.is_doubtful => {
                return Err(refusal!(
                    "{variable}: they would follow the trajectory's density if they were transposed; \
                     transpose them, or keep their order by naming the samples' axes in ",
                    Hint::KspaceAxes
                ));
            }
            Choice::Other(order) => {
                weights = (0..weights.len())
                    .map(|at| weights[order.stored(at)])
                    .collect();
                let text =
                    format!("{variable}: it is transposed, which suits the trajectory's density");
                notes.push(Note::warning(Topic::Weights, text));
            }
            Choice::Open | Choice::Unconfirmed => {
                let doubt = open_order(variable, extent).to_string();
                return Err(refusal!(doubt, ", or pass ", Hint::KspaceAxes));
            }
        }
    }
    Ok(weights
        .iter()
        .copied()
        .cycle()
        .take(whole.count())
        .collect())
}
