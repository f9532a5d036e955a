//! A scan whose samples and trajectory are plain arrays.

use std::ops::Range;

use anyhow::{Result, ensure};
use larmor::io::{Format, Input, Variable};
use larmor::ndarray::Array1;

use super::data_axes::find_axes;
use super::given::Variation;
use super::rows::Rows;
use super::{Images, Measurement, Scan, open_trajectory};
use crate::axes::{BatchAxis, Extent, Match, image_shape, sample_matches};
use crate::console::{Console, joined};
use crate::options::{PerAxis, ScanOptions, TrajectoryOptions};
use crate::points::{Points, series_axes};
use crate::sampling::{Sampling, geometry, read_weights};

struct Arrays {
    samplings: Vec<Sampling>,
    variation: Variation,
    samples: Rows,
    /// Where the frames are an axis of the trajectory.
    frames: Option<Array1<usize>>,
}

impl Images for Arrays {
    fn read_ahead(&self, images: &[usize], coils: &Range<usize>) -> Result<()> {
        self.samples.read_ahead(images, coils)
    }

    fn imaging(&self, image: usize, coils: &Range<usize>) -> Result<Option<Measurement>> {
        let sampling = self.samplings[self.variation.set_of(image)].clone();
        Ok(Some(Measurement {
            frames: self.frames.clone(),
            ..Measurement::new(sampling, self.samples.get(image, coils)?)
        }))
    }
}

/// With the shape of the maps if no other is given. Of a stack it is a partition's, and the depth is apart.
fn with_shape(
    points: &Points,
    options: &ScanOptions,
    maps: Option<&Input>,
    console: &Console,
) -> Result<(TrajectoryOptions, Option<usize>)> {
    let (mut settings, is_stack) = (options.trajectory.clone(), options.partition_axis.is_some());
    if let Some(maps) = maps.filter(|_| settings.shape.is_none()) {
        let ndim = if is_stack { 3 } else { points.ndim(&settings)? };
        let shape = image_shape(maps.variable()?, ndim)?;
        console.note(
            "shape",
            format_args!("{}, as the maps have", joined(&shape)),
        );
        settings.shape = Some(PerAxis(shape));
    }
    let volume = (settings.shape.as_mut()).filter(|shape| is_stack && shape.0.len() == 3);
    let depth = volume.and_then(|shape| shape.0.pop());
    ensure!(
        !is_stack || points.ndim(&settings)? == 2,
        "{}: --partition-axis needs a 2D trajectory",
        points.source
    );
    Ok((settings, depth))
}

/// The index of each sample along one of the axes that hold them.
fn indices_along(data: &Variable, found: &Match, axis: usize) -> Option<Array1<usize>> {
    let size = |axes: &[usize]| -> usize { axes.iter().map(|&axis| data.shape()[axis]).product() };
    let at = found.axes.iter().position(|&own| own == axis)?;
    let (stride, length) = (size(&found.axes[at + 1..]), data.shape()[axis]);
    Some(Array1::from_shape_fn(size(&found.axes), |sample| {
        sample / stride % length
    }))
}

/// Partitions among BART's first four axes must not cost the others their places.
fn stack(data: &Variable, axes: &[usize], partitions: Option<usize>) -> Vec<BatchAxis> {
    let others = Vec::from_iter(
        axes.iter()
            .copied()
            .filter(|&axis| Some(axis) != partitions),
    );
    let mut stack = BatchAxis::of(data, &others, BatchAxis::TIME);
    if let Some(at) = axes.iter().position(|&axis| Some(axis) == partitions) {
        let (length, is_cfl) = (data.shape()[axes[at]], data.format() == Format::Cfl);
        let bart = if is_cfl { axes[at] } else { 0 };
        stack.insert(at, BatchAxis { length, bart });
    }
    stack
}

fn explain_coils(data: &Variable, axis: Option<usize>, console: &Console) {
    let (shape, Some(axis)) = (data.shape(), axis) else {
        return;
    };
    if shape[axis] == 2 && !data.is_complex() {
        console.warn(format_args!(
            "{data}: it is real, and is read as two coils; if those are real and imaginary parts, save it as complex"
        ));
    }
    console.note(
        "data",
        format_args!("{shape:?}, with the coils along axis {axis}"),
    );
}

pub fn read(
    data: &Variable,
    options: &ScanOptions,
    maps: Option<&Input>,
    console: &Console,
) -> Result<Scan> {
    ensure!(
        options.trajectory.trajectory.is_some(),
        "{data}: these samples need a trajectory; pass -t TRAJ, which `larmor inspect` helps to find"
    );
    let input = open_trajectory(&options.trajectory)?;
    let trajectory = input.variable()?;
    ensure!(
        trajectory.to_string() != data.to_string(),
        "{data}: it is both the samples and the trajectory"
    );
    let series = series_axes(trajectory);
    let of_one = |extent: &Extent| extent.without_slowest(series.len());
    let fits = |extent: &Extent| sample_matches(data, &of_one(extent), |_| true).is_ok();
    let points = Points::read_series(trajectory, options.trajectory.coordinate_axis, &fits)?;
    let extent = of_one(&points.extent);
    let (found, coil_axis) = find_axes(data, &extent, options)?;
    let stack_axes = &found.others[..found.others.len() - usize::from(coil_axis.is_some())];
    let stack = stack(data, stack_axes, options.partition_axis);
    let place = |named: Option<usize>| stack_axes.iter().position(|&axis| Some(axis) == named);
    ensure!(
        series.iter().all(|axis| stack.contains(axis)),
        "{trajectory}: its shape {:?} has a trajectory for each frame, but {data} has {:?}; they must have \
         the frames in the same dimensions",
        trajectory.shape(),
        data.shape()
    );

    let (settings, depth) = with_shape(&points, options, maps, console)?;
    let mut all = Sampling::settle(points, input.format(), &settings, console)?;
    if let Some(name) = &options.weights {
        all.weights = Some(read_weights(name, &all.extent, series.len(), console)?);
    }
    let samplings = all.split(&extent)?;

    let coils = coil_axis.map_or(1, |axis| data.shape()[axis]);
    found.explain(data, &extent, console);
    ensure!(!data.shape().contains(&0), "{data}: it is empty");
    explain_coils(data, coil_axis, console);
    let frames = (options.frame_axis).and_then(|axis| indices_along(data, &found, axis));
    let named_frames = place(options.frame_axis).map(|at| stack[at]);
    let mut scan = Scan {
        source: data.to_string(),
        sampling: samplings[0].clone(),
        cropped: samplings[0].shape.clone(),
        frames: (options.frame_axis.filter(|_| frames.is_some()))
            .map(|axis| BatchAxis::frames(data.shape()[axis])),
        images: Box::new(Arrays {
            samplings,
            variation: Variation::new(&stack, |axis| series.contains(axis)),
            samples: Rows::new(data, found.clone(), coils),
            frames,
        }),
        has_known_axes: data.format() == Format::Cfl,
        series,
        stack,
        coils,
        is_pooled: false,
        noise: None,
        geometry: None,
        dwell_time: None,
    };
    if let Some(at) = place(options.partition_axis) {
        let partitions = scan.stack[at].length;
        scan = scan.with_partitions_along(at, depth.unwrap_or(partitions))?;
        let shape = joined(&scan.cropped);
        console.note(
            "stack",
            format_args!("{partitions} partitions, for a volume of {shape}"),
        );
    }
    if let Some(at) = (scan.stack.iter()).position(|&axis| Some(axis) == named_frames) {
        if !scan.has_known_axes {
            scan.stack[at].bart = BatchAxis::TIME;
        }
        scan = scan.with_frames_along(at)?;
    }
    scan.geometry = geometry(&settings, &scan.cropped)?;
    Ok(scan)
}
