//! Which samples of a trajectory were measured one after another.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use larmor::ndarray::{ArrayView1, ArrayView2, s};

use crate::sampling::Sampling;
use crate::units::{Span, reach};

/// Smaller steps, as a share of the trajectory's reach, are rounding.
const ROUNDING: f64 = 1e-5;

#[derive(Clone, Copy)]
pub struct Readouts {
    pub length: usize,
    /// From one sample of a readout to the next, in the flat order.
    stride: usize,
}

fn radius(point: ArrayView1<'_, f64>) -> f64 {
    point.dot(&point).sqrt()
}

/// The length of the runs between the jumps of a flat trajectory, if they are all the same.
fn between_jumps(points: ArrayView2<'_, f64>) -> Option<usize> {
    let (count, far) = (points.nrows(), reach(&Span::of_columns(points)) / 2.0);
    let jumps = Vec::from_iter((1..count).filter(|&sample| {
        let steps = points.row(sample).into_iter().zip(points.row(sample - 1));
        steps.map(|(to, from)| (to - from).powi(2)).sum::<f64>() > far * far
    }));
    let length = jumps.first().copied().unwrap_or(count);
    let is_regular = jumps
        .iter()
        .chain([&count])
        .all(|jump| jump.is_multiple_of(length));
    (length > 1 && is_regular).then_some(length)
}

impl Readouts {
    /// `given` is the value of `--readout-length`.
    pub fn find(sampling: &Sampling, given: Option<usize>, source: &str) -> Result<Self> {
        let (points, extent) = (sampling.trajectory.points(), &sampling.extent);
        let axes = Vec::from_iter(
            extent
                .axes()
                .map(|(length, stride)| Self { length, stride }),
        );
        if let Some(length) = given {
            let axis = axes.iter().find(|axis| axis.length == length);
            ensure!(
                points.nrows().is_multiple_of(length),
                "{source}: --readout-length {length} does not divide its {} samples",
                points.nrows()
            );
            return Ok(axis.copied().unwrap_or(Self { length, stride: 1 }));
        }
        let travels = Vec::from_iter(axes.iter().map(|axis| axis.travel(points)));
        let farthest = travels.iter().copied().fold(0.0, f64::max);
        let fastest = travels.iter().position(|&travel| travel >= farthest / 2.0);
        let axis = fastest.map(|at| axes[at]);
        // The fastest axis may itself be a flat run of readouts.
        let run = |axis: Self| points.slice(s![..axis.length, ..]);
        let found = axis.and_then(|axis| match axis.stride {
            1 => between_jumps(run(axis)).map(|length| Self { length, stride: 1 }),
            _ => Some(axis),
        });
        let Some(found) = found else {
            bail!("{source}: its samples make no readouts of one length; pass --readout-length");
        };
        Ok(found)
    }

    /// How far the samples along this axis move towards and away from the centre. It is nothing across
    /// spokes or arms, and counts as nothing across partitions, where a single coordinate changes.
    fn travel(self, points: ArrayView2<'_, f64>) -> f64 {
        const PAIRS: usize = 10_000;
        let (mut random, mut travel) = (fastrand::Rng::with_seed(0), 0.0);
        let mut moved = vec![0.0; points.ncols()];
        for _ in 0..PAIRS {
            let readout = random.usize(..self.count(points.nrows()));
            let sample = self.sample(readout, random.usize(..self.length - 1));
            let (from, to) = (points.row(sample), points.row(sample + self.stride));
            travel += (radius(to) - radius(from)).abs();
            (moved.iter_mut().enumerate())
                .for_each(|(axis, sum)| *sum += (to[axis] - from[axis]).abs());
        }
        let most = moved.iter().copied().fold(0.0, f64::max);
        match moved.iter().filter(|&&sum| sum > ROUNDING * most).count() {
            2.. => travel * self.length as f64,
            _ => 0.0,
        }
    }

    pub fn count(self, samples: usize) -> usize {
        samples / self.length
    }

    /// Refuses another image of the scan, if its samples are not such readouts.
    pub fn check(self, samples: usize, source: &str) -> Result<()> {
        ensure!(
            self.fills(samples),
            "{source}: an image's {samples} samples are not readouts of {}",
            self.length
        );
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
        let (count, rounding) = (
            self.count(points.nrows()),
            ROUNDING * reach(&Span::of_columns(points)),
        );
        let at = |readout, position, axis| points[[self.sample(readout, position), axis]];
        let is_stack = |&axis: &usize| {
            let is_level = |readout| {
                let first = at(readout, 0, axis);
                (1..self.length)
                    .all(|position| (at(readout, position, axis) - first).abs() <= rounding)
            };
            points.ncols() == 3 && (0..count).all(is_level)
        };
        let Some(axis) = (0..points.ncols()).rfind(is_stack) else {
            return (0..count).collect();
        };
        let mut seen = HashMap::<i64, usize>::new();
        let number = |readout| {
            // In cycles per field of view, partitions are about 1 apart.
            let partition = (100.0 * at(readout, 0, axis)).round() as i64;
            let before = seen.entry(partition).or_default();
            std::mem::replace(before, *before + 1)
        };
        (0..count).map(number).collect()
    }
}
