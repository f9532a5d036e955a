//! Joins the images along one axis of a stack, as the frames of a series or the partitions of a volume.

use std::ops::Range;

use anyhow::{Result, bail};
use larmor::ndarray::{Array1, Array2, Axis, concatenate, s};

use super::{Images, Measurement, Scan};
use crate::axes::{BatchAxis, Extent};
use crate::sampling::Sampling;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Frames,
    /// Of a volume that is this deep.
    Partitions(usize),
}

struct Pooled {
    source: String,
    parts: Box<dyn Images>,
    role: Role,
    length: usize,
    /// The images from one part to the next.
    stride: usize,
}

fn chained<T: Copy>(parts: impl Iterator<Item = Option<Array1<T>>>) -> Option<Array1<T>> {
    Option::<Vec<_>>::from_iter(parts).map(|parts| parts.into_iter().flatten().collect())
}

impl Pooled {
    fn part(&self, image: usize, index: usize) -> usize {
        (image / self.stride * self.length + index) * self.stride + image % self.stride
    }

    fn sampling(&self, parts: &[Measurement]) -> Result<Sampling> {
        let extent = Extent::joined(parts.iter().map(|part| &part.sampling.extent));
        let mut shape = parts[0].sampling.shape.clone();
        let planar = shape.len();
        if let Role::Partitions(depth) = self.role {
            shape.push(depth);
        }
        let (mut cycles, mut next) = (Array2::zeros((extent.count(), shape.len())), 0);
        for (index, part) in parts.iter().enumerate() {
            let points = part.sampling.trajectory.points();
            let mut rows = cycles.slice_mut(s![next..next + points.nrows(), ..]);
            rows.slice_mut(s![.., ..planar]).assign(&points);
            (rows.slice_mut(s![.., planar..])).fill(index as f64 - (self.length / 2) as f64);
            next += points.nrows();
        }
        let weights = (parts.iter()).map(|part| Some(part.sampling.weights.as_ref()?.to_owned()));
        Sampling::new(&cycles, shape, extent, chained(weights).map(Into::into))
    }
}

impl Images for Pooled {
    fn read_ahead(&self, images: &[usize], coils: &Range<usize>) -> Result<()> {
        let parts = (images.iter())
            .flat_map(|&image| (0..self.length).map(move |index| self.part(image, index)));
        self.parts.read_ahead(&Vec::from_iter(parts), coils)
    }

    fn imaging(&self, image: usize, coils: &Range<usize>) -> Result<Option<Measurement>> {
        self.read_ahead(&[image], coils)?;
        let parts =
            (0..self.length).map(|index| self.parts.imaging(self.part(image, index), coils));
        let parts = Result::<Vec<_>>::from_iter(parts)?;
        match parts.iter().position(Option::is_none) {
            Some(_) if parts.iter().all(Option::is_none) => return Ok(None),
            Some(frame) => bail!("{}: frame {frame} has no records", self.source),
            None => {}
        }
        let parts = Vec::from_iter(parts.into_iter().flatten());
        let frames = parts
            .iter()
            .enumerate()
            .map(|(index, part)| match self.role {
                Role::Frames => Some(Array1::from_elem(part.samples.ncols(), index)),
                Role::Partitions(_) => part.frames.clone(),
            });
        let samples = Vec::from_iter(parts.iter().map(|part| part.samples.view()));
        Ok(Some(Measurement {
            frames: chained(frames),
            ..Measurement::new(self.sampling(&parts)?, concatenate(Axis(1), &samples)?)
        }))
    }

    fn calibration(&self, image: usize, coils: &Range<usize>) -> Result<Option<Measurement>> {
        self.parts.calibration(self.part(image, 0), coils)
    }
}

impl Scan {
    /// `axis` counts the axes of the stack.
    pub fn with_frames_along(mut self, axis: usize) -> Result<Self> {
        self.frames = Some(self.stack[axis]);
        self.pooled(axis, Role::Frames)
    }

    /// Partition `length / 2` is the centre of k-space.
    pub(super) fn with_partitions_along(mut self, axis: usize, depth: usize) -> Result<Self> {
        self.cropped.push(depth);
        self.pooled(axis, Role::Partitions(depth))
    }

    fn pooled(mut self, axis: usize, role: Role) -> Result<Self> {
        self.is_pooled = true;
        self.images = Box::new(Pooled {
            source: self.source.clone(),
            parts: self.images,
            role,
            length: self.stack.remove(axis).length,
            stride: BatchAxis::lengths(&self.stack[axis..]).iter().product(),
        });
        let mut measured = (0..self.image_count()).map(|image| self.images.imaging(image, &(0..0)));
        if let Some(first) = measured.find_map(Result::transpose) {
            self.sampling = first?.sampling;
        }
        Ok(self)
    }
}
