//! Which samples of a trajectory were measured one after another.

use std::collections::HashMap;

use ndarray::{ArrayView1, ArrayView2, s};

use crate::message::refusal;
use crate::mri::units::{Span, reach};
use crate::{Hint, Result, Trajectory};

/// Smaller steps, as a fraction of the trajectory's reach, are rounding.
const ROUNDING: f64 = 1e-5;

/// The spokes or arms of a trajectory, which all have one length.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Readouts {
    pub length: usize,
    /// From one sample of a readout to the next, in the flat order.
    stride: usize,
}

fn radius(point: ArrayView1<'_, f64>) -> f64 {
    point.dot(&point).sqrt()
}

/// The length of the runs between the jumps of a flat trajectory, if they are all the same.
fn length_between_jumps(points: ArrayView2<'_, f64>) -> Option<usize> {
    let count = points.nrows();
    let far = reach(&Span::of_columns(points)) / 2.0;
    let is_jump = |&sample: &usize| {
        let steps = points.row(sample).into_iter().zip(points.row(sample - 1));
        steps.map(|(to, from)| (to - from).powi(2)).sum::<f64>() > far * far
    };
    let ends: Vec<_> = (1..count).filter(is_jump).chain([count]).collect();
    let length = ends[0];
    (length > 1 && ends.iter().all(|end| end.is_multiple_of(length))).then_some(length)
}

impl Readouts {
    /// `given` is the hint `readout_length`, and `name` the scan's.
    pub fn find(trajectory: &Trajectory, given: Option<usize>, name: &str) -> Result<Self> {
        let points = trajectory.points();
        // The axes that the samples were stored with, fastest first.
        let mut axes = Vec::new();
        let mut stride = 1;
        for &length in trajectory.sample_shape().iter().rev() {
            if length > 1 {
                axes.push(Self { length, stride });
            }
            stride *= length;
        }
        if let Some(length) = given {
            let count = points.nrows();
            if !count.is_multiple_of(length) {
                return Err(refusal!(
                    "{name}: ",
                    Hint::ReadoutLength.with_count(length),
                    " does not divide its {count} samples"
                ));
            }
            let axis = axes.into_iter().find(|axis| axis.length == length);
            return Ok(axis.unwrap_or(Self { length, stride: 1 }));
        }
        let travels: Vec<_> = axes.iter().map(|axis| axis.radial_travel(points)).collect();
        let farthest = travels.iter().copied().fold(0.0, f64::max);
        let found = match travels.iter().position(|&travel| travel >= farthest / 2.0) {
            // The fastest axis may itself be a flat run of readouts.
            Some(0) => length_between_jumps(points.slice(s![..axes[0].length, ..]))
                .map(|length| Self { length, stride: 1 }),
            Some(slower) => Some(axes[slower]),
            None => None,
        };
        found.ok_or_else(|| {
            refusal!(
                "{name}: its samples make no readouts of one length; pass ",
                Hint::ReadoutLength
            )
        })
    }

    /// How far the samples along this axis move towards and away from the centre. It is nothing across
    /// spokes or arms, and counts as nothing across partitions, where a single coordinate changes.
    fn radial_travel(self, points: ArrayView2<'_, f64>) -> f64 {
        const PAIRS: usize = 10_000;
        let mut random = fastrand::Rng::with_seed(0);
        let mut travel = 0.0;
        let mut moved = vec![0.0; points.ncols()];
        for _ in 0..PAIRS {
            let readout = random.usize(..self.count(points.nrows()));
            let sample = self.sample(readout, random.usize(..self.length - 1));
            let from = points.row(sample);
            let to = points.row(sample + self.stride);
            travel += (radius(to) - radius(from)).abs();
            for (axis, sum) in moved.iter_mut().enumerate() {
                *sum += (to[axis] - from[axis]).abs();
            }
        }
        let most = moved.iter().copied().fold(0.0, f64::max);
        let changing = moved.iter().filter(|&&sum| sum > ROUNDING * most).count();
        if changing > 1 {
            travel * self.length as f64
        } else {
            0.0
        }
    }

    pub fn count(self, samples: usize) -> usize {
        samples / self.length
    }

    /// Refuses another image of the scan, if its samples are not such readouts.
    pub fn check(self, samples: usize, name: &str) -> Result<()> {
        if !self.fills(samples) {
            let length = self.length;
            return Err(refusal!(
                "{name}: an image's {samples} samples are not readouts of {length}"
            ));
        }
        Ok(())
    }

    pub fn fills(self, samples: usize) -> bool {
        samples.is_multiple_of(self.length * self.stride)
    }

    fn sample(self, readout: usize, position: usize) -> usize {
        (readout / self.stride * self.length + position) * self.stride + readout % self.stride
    }

    pub fn readout_of(self, sample: usize) -> usize {
        sample / (self.length * self.stride) * self.stride + sample % self.stride
    }

    pub fn position_of(self, sample: usize) -> usize {
        sample / self.stride % self.length
    }

    /// The samples of one readout after another, unless they are in that order already.
    pub fn order(self, samples: usize) -> Option<Vec<usize>> {
        let sample = |at: usize| self.sample(at / self.length, at % self.length);
        (self.stride > 1).then(|| (0..samples).map(sample).collect())
    }

    /// The position at which the readouts come nearest the centre of k-space.
    pub fn echo(self, points: ArrayView2<'_, f64>) -> usize {
        let mut energies = vec![0.0; self.length];
        for (sample, point) in points.outer_iter().enumerate() {
            energies[self.position_of(sample)] += point.dot(&point);
        }
        let nearest = (0..self.length).min_by(|&a, &b| energies[a].total_cmp(&energies[b]));
        nearest.unwrap_or(0)
    }

    /// The number of each readout among those of its partition, or among all if there is no stack.
    pub fn within_partitions(self, points: ArrayView2<'_, f64>) -> Vec<usize> {
        let count = self.count(points.nrows());
        let rounding = ROUNDING * reach(&Span::of_columns(points));
        let at = |readout, position, axis| points[[self.sample(readout, position), axis]];
        let is_stacked_along = |&axis: &usize| {
            let is_level = |readout| {
                let first = at(readout, 0, axis);
                (1..self.length)
                    .all(|position| (at(readout, position, axis) - first).abs() <= rounding)
            };
            points.ncols() == 3 && (0..count).all(is_level)
        };
        let Some(axis) = (0..points.ncols()).rfind(is_stacked_along) else {
            return (0..count).collect();
        };
        let mut seen = HashMap::<i64, usize>::new();
        let mut numbers = Vec::with_capacity(count);
        for readout in 0..count {
            // In cycles per field of view, partitions are about 1 apart.
            let partition = (100.0 * at(readout, 0, axis)).round() as i64;
            let earlier = seen.entry(partition).or_default();
            numbers.push(*earlier);
            *earlier += 1;
        }
        numbers
    }
}
