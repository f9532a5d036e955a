//! A scan whose samples and trajectory are both plain arrays.

use ndarray::s;

use super::data_axes::{DataAxes, find_axes};
use super::{ArrayReader, describe_coils, describe_masks, read_masks, with_named_frames};
use crate::io::{Format, Variable};
use crate::message::{joined, refusal};
use crate::mri::Frames;
use crate::mri::kspace::Sampling;
use crate::scan::axis::{Broadcast, bart};
use crate::scan::layout::{CoilRows, Extent, image_shape, sample_matches};
use crate::scan::measured::is_grid;
use crate::scan::points::{Points, series_axes, trajectory_variable};
use crate::scan::sampling::{read_weights, settle};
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
    hints: &Hints,
) -> Result<Option<Frames>> {
    let Some(index) = axes
        .samples
        .iter()
        .position(|&axis| Some(axis) == hints.frame_axis)
    else {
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
        .map(|sample| sample / stride % lengths[index])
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
    let axes = find_axes(data, &extent, hints)?;
    let stack = describe_stack(data, &axes, hints);
    if !series.iter().all(|axis| axis.is_among(&stack)) {
        let own = trajectory.shape();
        let other = data.shape();
        return Err(refusal!(
            "{trajectory}: its shape {own:?} has a trajectory for each frame, but {data} has {other:?}; \
             they must have the frames in the same dimensions"
        ));
    }

    let mut notes = Vec::new();
    let mut hints = hints.clone();
    let depth = settle_shape(&points, &mut hints, &mut notes)?;
    let mut all = settle(points, trajectory.format(), &hints, &mut notes)?;
    if let Some(source) = &hints.weights {
        all.weights = Some(read_weights(source, &whole, series.len(), &mut notes)?);
    }
    if data.size() == 0 {
        return Err(refusal!("{data}: it is empty"));
    }
    let frames = frames_within_samples(data, &axes, &hints)?;
    let mut samplings = split(all, &extent)?;
    for sampling in &mut samplings {
        sampling.frames = frames.clone();
    }
    notes.extend(axes.rows().assumption(data, &extent));
    describe_coils(data, &axes, &mut notes);

    let coils = axes.coil_count(data);
    let first = samplings[0].clone();
    let is_grid = samplings
        .iter()
        .all(|sampling| is_grid(&sampling.trajectory));
    let reader = ArrayReader {
        samplings,
        sampling_of_image: Broadcast::new(&stack, |axis| axis.is_among(&series)),
        samples: CoilRows::new(data, axes.rows(), coils),
        coils,
        masks: if is_grid {
            read_masks(data, &axes)?
        } else {
            Vec::new()
        },
    };
    notes.extend(describe_masks(&reader)?);
    let mut scan = Scan {
        frames: frames.map(|frames| StackAxis::new(AxisKind::Frame, frames.count())),
        trajectory_axes: series,
        copies_in_reading: usize::from(!reader.masks.is_empty()),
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
        frame_axis = frame_axis.map(|frames| frames - usize::from(frames > axis));
    }
    if let Some(axis) = frame_axis {
        scan = with_named_frames(scan, axis, data)?;
    }
    scan.geometry = hints.geometry_for(&scan.cropped)?;
    Ok(scan)
}
