//! What a caller can say about a scan where its file leaves a doubt.

use std::str::FromStr;

use super::Source;
use crate::io::Geometry;
use crate::io::geometry::MAX_FIELD_OF_VIEW;
use crate::message::refusal;
use crate::mri::TrajectoryUnit;
use crate::{Advice, Error, Hint, HintValue, Result};

/// In seconds. Real delays are a few microseconds.
const MAX_DELAY: f64 = 1e-3;
/// The longest axis of an image, or readout.
pub(super) const MAX_LENGTH: usize = i32::MAX as usize;
/// In metres, where no slice thickness is known.
pub(super) const THICKNESS: f64 = 1e-3;

/// What the third column of a 2D scan's trajectory holds.
///
/// ```
/// use larmor::scan::ThirdColumn;
///
/// assert_eq!("weight".parse::<ThirdColumn>()?, ThirdColumn::Weight);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ThirdColumn {
    /// A coordinate, which has no effect on a single slice.
    Kz,
    /// A density weight.
    Weight,
}

impl FromStr for ThirdColumn {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let choices = [("kz", Self::Kz), ("weight", Self::Weight)];
        Error::choose("third_column", name, choices)
    }
}

/// What a file does not say about its scan. Most scans need few hints or none, and a
/// [refusal](Error::Refused) names the one that is missing.
///
/// An axis is counted from 0, as the file's own ecosystem writes its indices.
///
/// ```
/// use larmor::mri::{self, Phantom, TrajectoryUnit};
/// use larmor::scan::{Hints, Scan};
///
/// let k = mri::golden_angle(13, 32)?;
/// let samples = Phantom::new(&[16, 16], 2)?.samples::<f32>(&k)?;
/// let hints = Hints {
///     trajectory: Some(k.points().to_owned().into()),
///     units: Some(TrajectoryUnit::Radians),
///     shape: Some(vec![16]),
///     ..Hints::default()
/// };
/// assert_eq!(Scan::open(samples, &hints)?.shape(), [16, 16]);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Hints {
    /// Where the samples lie in k-space: an array, or the Pulseq sequence that measured them.
    pub trajectory: Option<Source>,
    /// The trajectory's. A cfl is in cycles per field of view, and ISMRMRD in what fits its header.
    pub units: Option<TrajectoryUnit>,
    /// Of an image. One length stands for every axis.
    pub shape: Option<Vec<usize>>,
    /// Coil maps whose shape the image takes, where neither `shape` nor a header gives it.
    pub shape_from_maps: Option<Source>,
    /// In metres, up to [`Self::MAX_FIELD_OF_VIEW`]. One length stands for every axis, and a 2D scan's third is its thickness.
    pub field_of_view: Option<Vec<f64>>,
    /// What a third coordinate means in a 2D scan.
    pub third_column: Option<ThirdColumn>,
    /// The trajectory's axis that holds the coordinates.
    pub coordinate_axis: Option<usize>,
    /// The samples' axis that holds the coils. One of length 1, or the one after the last, means one coil.
    pub coil_axis: Option<usize>,
    /// The samples' axis that holds frames, which are solved for together.
    pub frame_axis: Option<usize>,
    /// The samples' axis that holds the kz steps of a stack of stars or spirals with a 2D trajectory.
    pub partition_axis: Option<usize>,
    /// The two or three axes of Cartesian k-space, in samples that have no trajectory. With one, the
    /// samples' axes that go with its axes, in its order.
    pub kspace_axes: Option<Vec<usize>>,
    /// The number of samples in each spoke or arm.
    pub readout_length: Option<usize>,
    /// Density weights, one for each sample.
    pub weights: Option<Source>,
    /// A noise scan of the same coils, in place of the file's own: a raw file, or an array `[coils, samples]`.
    pub noise: Option<Source>,
    /// The encoding whose images are meant, counted from 0, where a raw file has images of several kinds.
    pub encoding: Option<usize>,
    /// Keeps a raw file's images that seem to be incomplete, as where the scan was stopped.
    pub keep_incomplete: bool,
    /// The seconds by which the gradients lag behind the receiver, up to ±0.001, for a raw file or a Pulseq sequence.
    /// By default it is estimated for echo-planar scans and for a sequence's spokes. Zero corrects nothing.
    pub gradient_delay: Option<f64>,
}

/// Refuses a count of zero, or above `most`.
pub(super) fn check_range(argument: &'static str, count: Option<usize>, most: usize) -> Result<()> {
    match count {
        Some(count) if !(1..=most).contains(&count) => {
            Err(Error::invalid(argument, count, format!("from 1 to {most}")))
        }
        _ => Ok(()),
    }
}

fn check_axis_count<T: std::fmt::Debug>(argument: &'static str, values: &[T]) -> Result<()> {
    if !(1..=3).contains(&values.len()) {
        let value = format!("{values:?}");
        return Err(Error::invalid(argument, value, "one to three lengths"));
    }
    Ok(())
}

/// A single value stands for every axis.
fn for_each_axis<T: Copy>(values: &[T], ndim: usize) -> Vec<T> {
    match *values {
        [value] => vec![value; ndim],
        _ => values.to_vec(),
    }
}

impl Hints {
    /// In metres. No scanner's field of view is as large, so a larger number is in other units.
    pub const MAX_FIELD_OF_VIEW: f64 = MAX_FIELD_OF_VIEW;

    /// A copy whose values are all in range. A shape that is one voxel deep becomes 2D.
    pub(super) fn checked(&self) -> Result<Self> {
        let mut hints = self.clone();
        if let Some(shape) = &mut hints.shape {
            check_axis_count("shape", shape)?;
            for &length in shape.iter() {
                check_range("shape", Some(length), MAX_LENGTH)?;
            }
            if let [_, _, 1] = shape[..] {
                shape.pop();
            }
        }
        if let Some(lengths) = &self.field_of_view {
            check_axis_count("field_of_view", lengths)?;
            let is_length = |&metres: &f64| metres > 0.0 && metres <= MAX_FIELD_OF_VIEW;
            if let Some(metres) = lengths.iter().find(|metres| !is_length(metres)) {
                let expected = format!("in metres, above 0 and up to {MAX_FIELD_OF_VIEW}");
                return Err(Error::invalid("field_of_view", metres, expected));
            }
        }
        check_range("readout_length", self.readout_length, MAX_LENGTH)?;
        if let Some(seconds) = self.gradient_delay
            && !(-MAX_DELAY..=MAX_DELAY).contains(&seconds)
        {
            return Err(Error::invalid(
                "gradient_delay",
                seconds,
                format!("in seconds, within ±{MAX_DELAY}"),
            ));
        }
        Ok(hints)
    }

    pub(super) fn shape_for(&self, ndim: usize) -> Option<Vec<usize>> {
        Some(for_each_axis(self.shape.as_ref()?, ndim))
    }

    /// One length for each axis, and for a 2D scan perhaps a slice thickness after them.
    pub(super) fn field_of_view_for(&self, ndim: usize) -> Result<Option<Vec<f64>>> {
        let Some(given) = &self.field_of_view else {
            return Ok(None);
        };
        let metres = for_each_axis(given, ndim);
        if metres.len() < ndim {
            let count = metres.len();
            return Err(refusal!(
                Hint::FieldOfView,
                " has {count} lengths, too few for a scan of {ndim} axes"
            ));
        }
        Ok(Some(metres))
    }

    /// The voxels of an image of this shape, if the field of view is given.
    pub(super) fn geometry_for(&self, shape: &[usize]) -> Result<Option<Geometry>> {
        let Some(metres) = self.field_of_view_for(shape.len())? else {
            return Ok(None);
        };
        let size = |axis: usize| match metres.get(axis) {
            Some(metres) => metres / *shape.get(axis).unwrap_or(&1) as f64,
            None => THICKNESS,
        };
        Ok(Some(Geometry::new([0, 1, 2].map(size))?))
    }

    /// Each hint that names one axis of the samples, with that axis.
    pub(super) fn named_axes(&self) -> Vec<(Hint, usize)> {
        let hints = [
            (Hint::CoilAxis, self.coil_axis),
            (Hint::FrameAxis, self.frame_axis),
            (Hint::PartitionAxis, self.partition_axis),
        ];
        let given = hints
            .into_iter()
            .filter_map(|(hint, axis)| Some((hint, axis?)));
        given.collect()
    }

    /// The first of the given hints that only a trajectory has a use for.
    pub(super) fn about_a_trajectory(&self) -> Option<Hint> {
        first_given([
            (Hint::Units, self.units.is_some()),
            (Hint::ThirdColumn, self.third_column.is_some()),
            (Hint::CoordinateAxis, self.coordinate_axis.is_some()),
            (Hint::PartitionAxis, self.partition_axis.is_some()),
        ])
    }
}

pub(super) fn first_given<const N: usize>(hints: [(Hint, bool); N]) -> Option<Hint> {
    let (hint, _) = hints.into_iter().find(|&(_, is_given)| is_given)?;
    Some(hint)
}

pub(super) fn per_axis(hint: Hint, values: &[usize]) -> Advice {
    hint.with(HintValue::PerAxis(values.to_vec()))
}
