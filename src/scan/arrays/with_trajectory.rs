//! A scan whose samples and trajectory are both plain arrays.

use ndarray::s;

use super::data_axes::{DataAxes, find_axes};
use super::energy::Profile;
use super::parts::as_complex;
use super::plausible::check_centre;
use super::reading::Reading;
use super::{ArrayReader, describe_coils, describe_masks, with_named_frames};
use crate::io::{Format, Variable};
use crate::message::{joined, refusal};
use crate::mri::Frames;
use crate::mri::centring::OneSided;
use crate::mri::kspace::Sampling;
use crate::scan::axis::{Broadcast, bart};
use crate::scan::layout::{CoilRows, Extent, image_shape, sample_matches};
use crate::scan::points::{Points, series_axes, trajectory_variable};
use crate::scan::sampling::{declared_unit, read_paired_weights, settle};
use crate::scan::{AxisKind, Hints, Scan, StackAxis};
use crate::{Hint, Note, Result, Topic};

/// Gives `hints` the shape of the maps if they have no other. In a stack of stars or spirals it leaves
/// them the shape of one partition, and returns the depth.
fn settle_shape(
    points: &Points,
    hints: &mut Hints,
    notes: &mut Vec<Note>,
) -> Result<Option<usize>> {
    let has_partitions = hints.partition_axis.is_some();
    if let (None, Some(maps)) = (&hints.shape, &hints.shape_from_maps) {
        let ndim = if has_partitions {
            3
        } else {
            points.ndim(hints)?
        };
        let shape = image_shape(&maps.variable(Hint::Maps.name())?, ndim)?;
        let text = format!("{}, as the maps have", joined(&shape));
        notes.push(Note::new(Topic::Shape, text));
        hints.shape = Some(shape);
    }
    if !has_partitions {
        return Ok(None);
    }
    let depth = match &mut hints.shape {
        Some(shape) if shape.len() == 3 => shape.pop(),
        _ => None,
    };
    if points.ndim(hints)? != 2 {
        let name = &points.name;
        return Err(refusal!(
            "{name}: ",
            Hint::PartitionAxis,
            " needs a 2D trajectory"
        ));
    }
    Ok(depth)
}

/// The frames, where their axis is one of those that hold an image's samples.
fn frames_within_samples(
    data: &Variable,
    axes: &DataAxes,
    order: Option<&[usize]>,
    hints: &Hints,
) -> Result<Option<Frames>> {
    let holds_frames = |&axis: &usize| Some(axis) == hints.frame_axis;
    let Some(index) = axes.samples.iter().position(holds_frames) else {
        return Ok(None);
    };
    let lengths: Vec<_> = axes
        .samples
        .iter()
        .map(|&axis| data.shape()[axis])
        .collect();
    let stride: usize = lengths[index + 1..].iter().product();
    let samples = 0..lengths.iter().product();
    let labels: Vec<_> = samples
        .map(|point| order.map_or(point, |order| order[point]) / stride % lengths[index])
        .collect();
    Ok(Some(Frames::new(&labels)?))
}

/// Partitions are described apart, so that among BART's first four dimensions they do not cost the
/// other axes their meaning.
fn describe_stack(data: &Variable, axes: &DataAxes, hints: &Hints) -> Vec<StackAxis> {
    let mut others = axes.stack.clone();
    others.retain(|&axis| Some(axis) != hints.partition_axis);
    let mut stack = StackAxis::of_array(data, &others, bart::TIME);
    if let Some(index) = axes.in_stack(hints.partition_axis) {
        let axis = axes.stack[index];
        let partitions = StackAxis {
            kind: AxisKind::Unknown,
            length: data.shape()[axis],
            cfl_dimension: if data.format() == Format::Cfl {
                axis
            } else {
                0
            },
        };
        stack.insert(index, partitions);
    }
    stack
}

/// Cuts the trajectories of a whole series into one for each image.
fn split(all: Sampling<f32>, extent: &Extent) -> Result<Vec<Sampling<f32>>> {
    let count = extent.count();
    if all.len() == count {
        return Ok(vec![all]);
    }
    let points = all.trajectory.points();
    let mut samplings = Vec::new();
    for start in (0..all.len()).step_by(count) {
        let range = start..start + count;
        let trajectory = extent.trajectory(points.slice(s![range.clone(), ..]))?;
        let mut sampling = Sampling::new(&all.shape, trajectory);
        sampling.weights = all
            .weights
            .clone()
            .map(|weights| weights.slice_move(s![range]));
        samplings.push(sampling);
    }
    Ok(samplings)
}

pub(super) fn open(data: &Variable, hints: &Hints) -> Result<Scan> {
    let trajectory = &trajectory_variable(hints)?;
    if trajectory.to_string() == data.to_string() {
        return Err(refusal!(
            "{data}: it is both the samples and the trajectory"
        ));
    }
    let series = series_axes(trajectory);
    let of_one_image = |extent: &Extent| extent.without_slowest(series.len());
    let fits = |extent: &Extent| sample_matches(data, &of_one_image(extent), |_| true).is_ok();
    let points = Points::read_series(trajectory, hints.coordinate_axis, &fits)?;
    let whole = points.extent.clone();
    let extent = of_one_image(&whole);
    let mut notes = Vec::new();
    let data = &as_complex(data, &extent.lengths, hints, &mut notes)?;
    let axes = find_axes(data, &extent, hints)?;
    let coils = axes.coil_count(data);
    if let Some(axis) = axes.coils.filter(|_| hints.coil_axis.is_none())
        && !data.is_complex()
        && coils.is_multiple_of(2)
    {
        return Err(refusal!(
            "{data}: it is real, and k-space is complex; if axis {axis} holds the real and imaginary parts of \
             coils, save it as complex numbers, and else pass ",
            Hint::CoilAxis.with_count(axis)
        ));
    }
    let stack = describe_stack(data, &axes, hints);
    if !series.iter().all(|axis| axis.is_among(&stack)) {
        let own = trajectory.shape();
        let other = data.shape();
        return Err(refusal!(
            "{trajectory}: its shape {own:?} has a trajectory for each frame, but {data} has {other:?}; \
             they must have the frames in the same dimensions"
        ));
    }

    let mut hints = hints.clone();
    let depth = settle_shape(&points, &mut hints, &mut notes)?;
    let ndim = points.ndim(&hints)?;
    let spans = points.spans[..ndim].to_vec();
    let unit = declared_unit(&points, trajectory.format(), ndim, &hints)?;
    let mut all = settle(points, trajectory.format(), &hints, &mut notes)?;
    if let Some(source) = &hints.weights {
        let points = hints.kspace_axes.is_none().then(|| all.trajectory.points());
        all.weights = Some(read_paired_weights(
            source,
            &whole,
            series.len(),
            points,
            &mut notes,
        )?);
    }
    if data.size() == 0 {
        return Err(refusal!("{data}: it is empty"));
    }
    let mut samplings = split(all, &extent)?;
    let reading = Reading {
        data,
        axes: &axes,
        extent: &extent,
        one_sided: OneSided::find(&spans, unit),
        hints: &hints,
    };
    let (order, masks) = reading.confirm(&samplings, &stack, &mut notes)?;
    if let Some(axis) = hints.partition_axis {
        check_centre(data, axis, &Profile::of_each_axis(data)?[axis])?;
    }
    let frames = frames_within_samples(data, &axes, order.as_deref(), &hints)?;
    for sampling in &mut samplings {
        sampling.frames = frames.clone();
    }
    describe_coils(data, &axes, &mut notes);

    let first = samplings[0].clone();
    let reader = ArrayReader {
        samplings,
        sampling_of_image: Broadcast::new(&stack, |axis| axis.is_among(&series)),
        samples: CoilRows::new(data, axes.rows(), coils),
        order,
        coils,
        masks,
    };
    notes.extend(describe_masks(&reader)?);
    let mut scan = Scan {
        frames: frames.map(|frames| StackAxis::new(AxisKind::Frame, frames.count())),
        trajectory_axes: series,
        copies_in_reading: reader.copies(),
        is_known_finite: true,
        stack,
        coils,
        notes,
        ..Scan::new(data.to_string(), reader, first, extent)
    };
    let mut frame_axis = axes.in_stack(hints.frame_axis);
    if let Some(axis) = axes.in_stack(hints.partition_axis) {
        let partitions = scan.stack[axis].length;
        scan = scan.with_partitions_along(axis, depth.unwrap_or(partitions))?;
        let text = format!(
            "{partitions} partitions, for a volume of {}",
            joined(&scan.cropped)
        );
        scan.notes.push(Note::new(Topic::Stack, text));
        // The partitions' axis has left the stack.
        frame_axis = frame_axis.map(|frames| if frames > axis { frames - 1 } else { frames });
    }
    if let Some(axis) = frame_axis {
        scan = with_named_frames(scan, axis, data)?;
    }
    scan.geometry = hints.geometry_for(&scan.cropped)?;
    Ok(scan)
}
