//! The samples of one image, where and when they were measured, and the checks on that.

use ndarray::{ArcArray1, ArcArray2, ArrayView1, ArrayView2, Axis};

use super::Frames;
use super::units::{TrajectoryUnit, UnitEvidence};
use crate::message::{joined, refusal};
use crate::nufft::check_sampled_image;
use crate::{Complex, Error, Hint, Note, Real, Result, Topic, Trajectory, Units};

/// Coordinates from zero to more than this share of an axis are indices, and not one side of k-space.
const INDEX_REACH: f64 = 0.75;

/// Images of up to so many pixels are never too large for their samples, in 1D, 2D and 3D.
const USUAL_PIXELS: [f64; 3] = [2048.0 * 2048.0, 2048.0 * 2048.0, 320.0 * 320.0 * 320.0];
/// A larger one may be undersampled this many times, and then interpolated so many times along each axis.
const MAX_UNDERSAMPLING: f64 = 16.0;
const MAX_INTERPOLATION: f64 = 4.0;
/// Up to this many times the edge of k-space, a trajectory is not suspected of other units.
const SUSPECT_REACH: f64 = 1.5;

/// Refuses a large image that so few samples could not fill.
pub(crate) fn check_size(shape: &[usize], samples: usize) -> Result<()> {
    let pixels: f64 = shape.iter().map(|&length| length as f64).product();
    let most = MAX_UNDERSAMPLING * MAX_INTERPOLATION.powi(shape.len() as i32);
    if pixels <= USUAL_PIXELS[shape.len() - 1].max(most * samples as f64) {
        return Ok(());
    }
    let shape = joined(shape);
    Err(refusal!(
        "a {shape} image is above the limit of {most} pixels for each of the {samples} samples; check the \
         trajectory's units, or pass a smaller ",
        Hint::Shape
    ))
}

/// A sampling pattern: all that a [`KSpace`] says about its samples, besides their values.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sampling<T> {
    /// Of the image.
    pub shape: Vec<usize>,
    pub trajectory: Trajectory,
    /// Density weights, unless they are to be computed.
    pub weights: Option<ArcArray1<T>>,
    /// In seconds.
    pub times: Option<ArcArray1<f64>>,
    pub frames: Option<Frames>,
}

impl<T: Real> Sampling<T> {
    pub fn new(shape: &[usize], trajectory: Trajectory) -> Self {
        Self {
            shape: shape.to_vec(),
            trajectory,
            weights: None,
            times: None,
            frames: None,
        }
    }

    pub fn len(&self) -> usize {
        self.trajectory.len()
    }

    /// Refuses parts that do not suit each other, and weights that cannot be used.
    pub fn check(&self) -> Result<()> {
        check_sampled_image(&self.shape, &self.trajectory)?;
        if let Some(frames) = &self.frames {
            frames.check(&self.trajectory)?;
        }
        if let Some(weights) = &self.weights {
            if weights.len() != self.len() {
                return Err(Error::shape("weights", weights.shape(), &[self.len()]));
            }
            check_weights(weights.view())?;
        }
        Ok(())
    }

    /// Refuses units that cannot be right for the shape.
    pub fn check_units(&self) -> Result<()> {
        if self.trajectory.is_empty() {
            return Ok(());
        }
        let units = self.trajectory.units();
        let metres = match units {
            Units::CyclesPerMetre { field_of_view } => Some(field_of_view[0]),
            _ => None,
        };
        let evidence = UnitEvidence::of(&self.trajectory);
        evidence.check(TrajectoryUnit::of(units), Some(&self.shape), metres)
    }

    /// The samples that are not too fine for the image, unless that is all of them. The others would
    /// fold back into it.
    pub fn within_matrix(&self) -> Result<Option<Vec<usize>>> {
        let points = self.trajectory.points();
        let is_per_pixel = TrajectoryUnit::of(self.trajectory.units()).is_per_pixel();
        // The axes along which some sample lies beyond the edge, each with that edge.
        let mut edges = Vec::new();
        for (axis, &length) in self.shape.iter().enumerate() {
            let edge = (length as f64 + 1.0) / 2.0 / self.trajectory.cycles_per_unit(axis, length);
            let span = self.trajectory.spans()[axis];
            let is_one_period_from_zero = is_per_pixel && span.least >= 0.0;
            if span.reach() > edge && !is_one_period_from_zero {
                edges.push((axis, edge));
            }
        }
        if edges.is_empty() {
            return Ok(None);
        }
        let is_index = |(axis, &length): (usize, &usize)| {
            let span = self.trajectory.spans()[axis];
            let cycles = span.most * self.trajectory.cycles_per_unit(axis, length);
            span.least >= 0.0 && cycles > INDEX_REACH * length as f64
        };
        if self.shape.iter().enumerate().all(is_index) {
            return Err(refusal!(
                "the trajectory runs from zero to the image's size, which leaves the centre of \
                 k-space open; shift or wrap it so that the centre is at zero"
            ));
        }
        let evidence = UnitEvidence::of(&self.trajectory);
        let is_far = |&(axis, edge): &(usize, f64)| {
            let span = self.trajectory.spans()[axis];
            !span.is_whole && span.least < -SUSPECT_REACH * edge
        };
        if *self.trajectory.units() == Units::CyclesPerFov
            && edges.iter().filter(|edge| is_far(edge)).count() > 1
            && evidence.likely_unit() == TrajectoryUnit::CyclesPerMetre
        {
            let shape = joined(&self.shape);
            return Err(refusal!(
                "the trajectory reaches far beyond the k-space of a {shape} image, in steps too long for its \
                 field of view; likely ",
                evidence.likely_hints(true, false)
            ));
        }
        let is_within = |&sample: &usize| {
            let mut edges = edges.iter();
            edges.all(|&(axis, edge)| points[[sample, axis]].abs() <= edge)
        };
        let kept: Vec<_> = (0..self.len()).filter(is_within).collect();
        if kept.is_empty() {
            let shape = joined(&self.shape);
            return Err(refusal!(
                "no sample lies within the k-space of a {shape} image"
            ));
        }
        Ok(Some(kept))
    }

    /// The warning that only the `kept` samples are [within the matrix](Self::within_matrix).
    pub fn left_out(&self, kept: &[usize]) -> Note {
        let (all, shape) = (self.len(), joined(&self.shape));
        let outside = all - kept.len();
        let text = format!(
            "{outside} of {all} samples lie beyond the k-space of a {shape} image, and are left out; a larger shape has their finer detail"
        );
        Note::warning(Topic::Samples, text)
    }

    /// These samples, in this order.
    pub fn select(&self, indices: &[usize]) -> Result<Self> {
        let points = self.trajectory.points().select(Axis(0), indices);
        let frames = self.frames.as_ref().map(|frames| frames.select(indices));
        Ok(Self {
            shape: self.shape.clone(),
            trajectory: Trajectory::new(&points, self.trajectory.units().clone())?,
            weights: selected(&self.weights, indices),
            times: selected(&self.times, indices),
            frames: frames.transpose()?,
        })
    }

    /// For a wider image of the same pixels.
    pub fn widened(self, shape: &[usize]) -> Result<Self> {
        let factor = |(&wide, &own): (&usize, &usize)| wide as f64 / own as f64;
        let factors = shape.iter().zip(&self.shape).map(factor);
        Ok(Self {
            shape: shape.to_vec(),
            trajectory: self.trajectory.widened(factors)?,
            ..self
        })
    }

    /// The samples of one frame, as an image of their own.
    pub fn of_frame(&self, frame: usize) -> Result<Self> {
        let mut all = self.clone();
        match all.frames.take() {
            Some(frames) => all.select(&frames.samples_of(frame).collect::<Vec<_>>()),
            None => Ok(all),
        }
    }
}

fn selected<V: Clone>(values: &Option<ArcArray1<V>>, indices: &[usize]) -> Option<ArcArray1<V>> {
    Some(values.as_ref()?.select(Axis(0), indices).into_shared())
}

/// Refuses density weights that are negative, not finite, or all zero.
pub(crate) fn check_weights<T: Real>(weights: ArrayView1<'_, T>) -> Result<()> {
    let is_usable = |weight: T| weight.is_finite() && weight >= T::zero();
    if let Some(sample) = weights.iter().position(|&weight| !is_usable(weight)) {
        let value = format_args!("{} at {sample}", weights[sample]);
        return Err(Error::invalid("weights", value, "finite, and zero or more"));
    }
    if !weights.is_empty() && weights.iter().all(T::is_zero) {
        let expected = "positive somewhere";
        return Err(Error::invalid("weights", "zero everywhere", expected));
    }
    Ok(())
}

/// What one image of a scan, or one series of frames, is made from. `Scan::kspace` gives it.
#[derive(Clone, Debug)]
pub struct KSpace<T> {
    pub(crate) sampling: Sampling<T>,
    /// `[coils, samples]`.
    pub(crate) samples: ArcArray2<Complex<T>>,
}

impl<T: Real> KSpace<T> {
    /// `[coils, samples]`.
    pub fn samples(&self) -> ArrayView2<'_, Complex<T>> {
        self.samples.view()
    }

    /// Where the samples lie.
    pub fn trajectory(&self) -> &Trajectory {
        &self.sampling.trajectory
    }

    /// The shape of the image that is solved for. A scan may crop it afterwards.
    pub fn shape(&self) -> &[usize] {
        &self.sampling.shape
    }

    /// The density weights that came with the samples.
    pub fn weights(&self) -> Option<ArrayView1<'_, T>> {
        self.sampling.weights.as_ref().map(|weights| weights.view())
    }

    /// The frame of each sample, in a series.
    pub fn frames(&self) -> Option<&Frames> {
        self.sampling.frames.as_ref()
    }

    /// These samples, in this order.
    pub(crate) fn select(&self, indices: &[usize]) -> Result<Self> {
        Ok(Self {
            sampling: self.sampling.select(indices)?,
            samples: self.samples.select(Axis(1), indices).into(),
        })
    }
}
