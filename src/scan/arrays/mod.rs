//! A scan whose samples are a plain array.

mod cartesian;
mod centre;
mod data_axes;
mod energy;
mod kspace_axes;
mod plane;
mod with_trajectory;

use std::ops::Range;

pub(super) use cartesian::{is_fastmri, open as open_cartesian};
use data_axes::DataAxes;

use super::axis::{Broadcast, bart};
use super::layout::CoilRows;
use super::measured::Mask;
use super::reader::ImageReader;
use super::{Hints, Scan};
use crate::io::{Format, Input, Variable};
use crate::mri::KSpace;
use crate::mri::kspace::Sampling;
use crate::{Note, Result, Topic};

struct ArrayReader {
    samplings: Vec<Sampling<f32>>,
    sampling_of_image: Broadcast,
    samples: CoilRows,
    coils: usize,
    /// Of each image, if it is on a grid where some samples are zero.
    masks: Vec<Mask>,
}

impl ArrayReader {
    fn sampling(&self, image: usize) -> &Sampling<f32> {
        &self.samplings[self.sampling_of_image.index_of(image)]
    }
}

impl ImageReader for ArrayReader {
    fn read_ahead(&self, images: &[usize], coils: &Range<usize>) -> Result<()> {
        self.samples.read_ahead(images, coils)
    }

    fn stored(&self, image: usize, coils: &Range<usize>) -> Result<Option<KSpace<f32>>> {
        Ok(Some(KSpace {
            sampling: self.sampling(image).clone(),
            samples: self.samples.get(image, coils)?,
        }))
    }

    fn measured(&self, image: usize) -> Result<Option<Vec<usize>>> {
        let trajectory = &self.sampling(image).trajectory;
        Ok(self
            .masks
            .get(image)
            .and_then(|mask| mask.measured(self.coils, trajectory)))
    }
}

/// The array that is named, or the only one, or fastMRI's samples beside their images and masks.
pub(super) fn main_variable(input: &Input) -> Result<&Variable> {
    let fastmri = input
        .variables()
        .iter()
        .find(|variable| is_fastmri(variable));
    match fastmri {
        Some(data) if input.name().is_none() => Ok(data),
        _ => input.variable(),
    }
}

pub(super) fn open(input: &Input, hints: &Hints) -> Result<Scan> {
    let data = main_variable(input)?;
    if hints.trajectory.is_some() {
        with_trajectory::open(data, hints)
    } else {
        cartesian::open(data, hints)
    }
}

/// For each axis of `shape`, its stride in a flat order of `axes`, slowest first. The others get 0.
fn strides(shape: &[usize], axes: &[usize]) -> Vec<usize> {
    let mut strides = vec![0; shape.len()];
    let mut stride = 1;
    for &axis in axes.iter().rev() {
        strides[axis] = stride;
        stride *= shape[axis];
    }
    strides
}

fn flat_index(index: &[usize], strides: &[usize]) -> usize {
    index
        .iter()
        .zip(strides)
        .map(|(at, stride)| at * stride)
        .sum()
}

/// The mask of each image, from one pass over the file. There are none if no sample is zero in every coil.
fn read_masks(data: &Variable, axes: &DataAxes) -> Result<Vec<Mask>> {
    let shape = data.shape();
    let count = |axes: &[usize]| axes.iter().map(|&axis| shape[axis]).product();
    let image_strides = strides(shape, &axes.stack);
    let sample_strides = strides(shape, &axes.samples);
    let mut masks = vec![Mask::new(count(&axes.samples)); count(&axes.stack)];
    data.for_each_run(|run| {
        let mut image = flat_index(run.index, &image_strides);
        let mut sample = flat_index(run.index, &sample_strides);
        for value in run.values() {
            masks[image].add(sample, value);
            image += image_strides[run.axis];
            sample += sample_strides[run.axis];
        }
    })?;
    if masks.iter().all(Mask::is_full) {
        masks.clear();
    }
    Ok(masks)
}

/// How much of the grid was measured, unless it is all.
fn describe_masks(reader: &ArrayReader) -> Result<Option<Note>> {
    let count = reader.samplings[0].len();
    let images = reader.masks.len();
    let mut unmeasured = 0;
    for image in 0..images {
        unmeasured += reader
            .measured(image)?
            .map_or(0, |measured| count - measured.len());
    }
    if unmeasured == 0 {
        return Ok(None);
    }
    let all = images * count;
    let text = format!("{unmeasured} of {all} are zero in every coil, and count as not measured");
    Ok(Some(Note::new(Topic::Samples, text)))
}

fn describe_coils(data: &Variable, axes: &DataAxes, notes: &mut Vec<Note>) {
    let shape = data.shape();
    let Some(axis) = axes.coils else {
        return;
    };
    if shape[axis] == 2 && !data.is_complex() {
        let text = format!(
            "{data}: it is real, and is read as two coils; if those are real and imaginary parts, save it as complex"
        );
        notes.push(Note::warning(Topic::Axes, text));
    }
    let text = format!("{shape:?}, with the coils along axis {axis}");
    notes.push(Note::new(Topic::Axes, text));
}

/// Makes a series of the stack's axis that the hint `frame_axis` names.
fn with_named_frames(mut scan: Scan, axis: usize, data: &Variable) -> Result<Scan> {
    if data.format() != Format::Cfl {
        scan.stack[axis].cfl_dimension = bart::TIME;
    }
    scan.with_frames_along(axis)
}
