//! Joins the images along one axis of a stack, as the frames of a series or the partitions of a volume.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array1, Array2, Axis, concatenate, s};

use super::layout::Extent;
use super::reader::{CalibrationScope, ImageReader};
use super::{AxisKind, Scan, StackAxis};
use crate::message::refusal;
use crate::mri::kspace::Sampling;
use crate::mri::{Frames, KSpace};
use crate::{Result, Trajectory};

#[derive(Clone, Copy)]
enum Role {
    Frames,
    /// Of a volume that is this deep.
    Partitions {
        depth: usize,
    },
}

struct JoinedReader {
    name: String,
    parts: Arc<dyn ImageReader>,
    role: Role,
    length: usize,
    /// The images from one part to the next.
    stride: usize,
}

/// Along a new axis if the parts are alike, and else as records.
fn joined_extent(parts: &[&Trajectory]) -> Extent {
    let first = parts[0].sample_shape();
    if parts.iter().all(|part| part.sample_shape() == first) {
        return Extent::new([&[parts.len()], first].concat(), false);
    }
    let mut lengths = Vec::new();
    for part in parts {
        let readout = part.sample_shape().last().copied().unwrap_or(1);
        lengths.extend(std::iter::repeat_n(readout, part.len() / readout));
    }
    Extent::of_records(&lengths)
}

impl JoinedReader {
    /// The images of the underlying stack that make up `image`.
    fn parts_of(&self, image: usize) -> impl Iterator<Item = usize> {
        let first = image / self.stride * self.length * self.stride + image % self.stride;
        (first..).step_by(self.stride).take(self.length)
    }

    fn trajectory(&self, parts: &[KSpace<f32>], ndim: usize) -> Result<Trajectory> {
        let parts: Vec<_> = parts.iter().map(KSpace::trajectory).collect();
        let extent = joined_extent(&parts);
        let mut cycles = Array2::zeros((extent.count(), ndim));
        let mut start = 0;
        for (index, part) in parts.iter().enumerate() {
            let mut rows = cycles.slice_mut(s![start..start + part.len(), ..]);
            rows.slice_mut(s![.., ..part.ndim()]).assign(&part.points());
            let kz = index as f64 - (self.length / 2) as f64;
            rows.slice_mut(s![.., part.ndim()..]).fill(kz);
            start += part.len();
        }
        extent.trajectory(cycles.view())
    }

    fn frames(&self, parts: &[KSpace<f32>]) -> Result<Option<Frames>> {
        let mut labels = Vec::new();
        for (index, part) in parts.iter().enumerate() {
            match (self.role, part.frames()) {
                (Role::Frames, _) => labels.resize(labels.len() + part.sampling.len(), index),
                (Role::Partitions { .. }, Some(frames)) => labels.extend(frames.labels()?),
                (Role::Partitions { .. }, None) => return Ok(None),
            }
        }
        Ok(Some(Frames::new(&labels)?))
    }

    fn join(&self, parts: &[KSpace<f32>]) -> Result<KSpace<f32>> {
        let mut shape = parts[0].shape().to_vec();
        if let Role::Partitions { depth } = self.role {
            shape.push(depth);
        }
        let mut sampling = Sampling::new(&shape, self.trajectory(parts, shape.len())?);
        sampling.frames = self.frames(parts)?;
        let weights: Option<Vec<_>> = parts.iter().map(KSpace::weights).collect();
        sampling.weights = weights.map(|parts| {
            parts
                .into_iter()
                .flatten()
                .copied()
                .collect::<Array1<_>>()
                .into()
        });
        let samples: Vec<_> = parts.iter().map(KSpace::samples).collect();
        let samples = concatenate(Axis(1), &samples).expect("all parts have the same coils");
        Ok(KSpace {
            sampling,
            samples: samples.into(),
        })
    }
}

impl ImageReader for JoinedReader {
    fn read_ahead(&self, images: &[usize], coils: &Range<usize>) -> Result<()> {
        let parts: Vec<_> = images
            .iter()
            .flat_map(|&image| self.parts_of(image))
            .collect();
        self.parts.read_ahead(&parts, coils)
    }

    fn stored(&self, image: usize, coils: &Range<usize>) -> Result<Option<KSpace<f32>>> {
        self.read_ahead(&[image], coils)?;
        let mut parts = Vec::new();
        let mut missing = None;
        for (index, part) in self.parts_of(image).enumerate() {
            match self.parts.stored(part, coils)? {
                Some(part) => parts.push(part),
                None => missing = missing.or(Some(index)),
            }
        }
        if parts.is_empty() {
            return Ok(None);
        }
        if let Some(frame) = missing {
            let name = &self.name;
            return Err(refusal!("{name}: frame {frame} has no records"));
        }
        Ok(Some(self.join(&parts)?))
    }

    fn measured(&self, image: usize) -> Result<Option<Vec<usize>>> {
        let of_parts = self.parts_of(image).map(|part| self.parts.measured(part));
        let of_parts = of_parts.collect::<Result<Vec<_>>>()?;
        if of_parts.iter().all(Option::is_none) {
            return Ok(None);
        }
        let mut indices = Vec::new();
        let mut start = 0;
        for (part, measured) in self.parts_of(image).zip(of_parts) {
            let stored = self.parts.stored(part, &(0..0))?;
            let count = stored.map_or(0, |stored| stored.sampling.len());
            match measured {
                Some(own) => indices.extend(own.into_iter().map(|index| start + index)),
                None => indices.extend(start..start + count),
            }
            start += count;
        }
        Ok(Some(indices))
    }

    fn calibration_scans(
        &self,
        image: usize,
        coils: &Range<usize>,
        scope: CalibrationScope,
    ) -> Result<Vec<KSpace<f32>>> {
        // All parts lie in the same slice.
        match self.parts_of(image).next() {
            Some(first) => self.parts.calibration_scans(first, coils, scope),
            None => Ok(Vec::new()),
        }
    }
}

impl Scan {
    /// `axis` counts the axes of the stack.
    pub(super) fn with_frames_along(mut self, axis: usize) -> Result<Self> {
        self.frames = Some(StackAxis {
            kind: AxisKind::Frame,
            ..self.stack[axis]
        });
        self.joined_along(axis, Role::Frames)
    }

    /// Partition `length / 2` is the centre of k-space.
    pub(super) fn with_partitions_along(mut self, axis: usize, depth: usize) -> Result<Self> {
        self.cropped.push(depth);
        self.joined_along(axis, Role::Partitions { depth })
    }

    fn joined_along(mut self, axis: usize, role: Role) -> Result<Self> {
        let length = self.stack.remove(axis).length;
        self.copies_in_reading = self.copies_in_reading.max(1);
        self.reader = Arc::new(JoinedReader {
            name: self.name.clone(),
            parts: self.reader,
            role,
            length,
            stride: StackAxis::lengths(&self.stack[axis..]).iter().product(),
        });
        for image in 0..self.image_count() {
            if let Some(first) = self.reader.stored(image, &(0..0))? {
                self.extent = self
                    .extent
                    .with_sample_shape(first.trajectory().sample_shape());
                self.sampling = first.sampling;
                break;
            }
        }
        Ok(self)
    }
}
