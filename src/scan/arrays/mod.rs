//! A scan whose samples are a plain array.

mod data_axes;
mod with_trajectory;

use std::ops::Range;

use super::axis::{Broadcast, bart};
use super::layout::CoilRows;
use super::reader::ImageReader;
use super::{Hints, Scan};
use crate::io::{Format, Input, Variable};
use crate::message::refusal;
use crate::mri::KSpace;
use crate::mri::kspace::Sampling;
use crate::{Hint, Result};

struct ArrayReader {
    samplings: Vec<Sampling<f32>>,
    sampling_of_image: Broadcast,
    samples: CoilRows,
}

impl ImageReader for ArrayReader {
    fn read_ahead(&self, images: &[usize], coils: &Range<usize>) -> Result<()> {
        self.samples.read_ahead(images, coils)
    }

    fn stored(&self, image: usize, coils: &Range<usize>) -> Result<Option<KSpace<f32>>> {
        Ok(Some(KSpace {
            sampling: self.samplings[self.sampling_of_image.index_of(image)].clone(),
            samples: self.samples.get(image, coils)?,
        }))
    }
}

pub(super) fn open(input: &Input, hints: &Hints) -> Result<Scan> {
    let data = input.variable()?;
    if hints.trajectory.is_none() {
        return Err(refusal!(
            "{data}: these samples need a trajectory; pass ",
            Hint::Trajectory,
            ", which `larmor inspect` helps to find"
        ));
    }
    with_trajectory::open(data, hints)
}

/// Makes a series of the stack's axis that the hint `frame_axis` names.
fn with_named_frames(mut scan: Scan, axis: usize, data: &Variable) -> Result<Scan> {
    if data.format() != Format::Cfl {
        scan.stack[axis].cfl_dimension = bart::TIME;
    }
    scan.with_frames_along(axis)
}
