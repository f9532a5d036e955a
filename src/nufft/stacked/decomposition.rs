//! Recognises a stack in a 3D trajectory, and splits it into partitions and planar points.

use std::collections::HashMap;
use std::f64::consts::PI;

use ndarray::aview2;

use super::partitions::{Partition, Partitions};
use crate::nufft::{Interleaving, check_sampled_image};
use crate::{Error, Result, Trajectory, Units};

/// The most phase, as a share of the tolerance, that moving a sample onto the stack may change.
pub(super) const SNAP_SHARE: f64 = 1.0 / 4.0;

/// Consecutive samples of one partition.
#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    pub partition: u32,
    pub len: u32,
}

/// A stack's trajectory, as its partitions along one axis times its points in the plane of the others.
#[derive(Debug)]
pub(super) struct Decomposition {
    pub partitions: Partitions,
    pub planar: Trajectory,
    /// The partitions of all samples, in the caller's order.
    pub runs: Vec<Run>,
}

/// The answer to whether a trajectory is a stack.
enum Answer {
    Stack(Decomposition),
    /// With the reason.
    NoStack(String),
}

impl Answer {
    fn stack(self) -> Option<Decomposition> {
        match self {
            Self::Stack(stack) => Some(stack),
            Self::NoStack(_) => None,
        }
    }
}

impl Decomposition {
    /// The stack that `trajectory` is at this tolerance, if any.
    pub fn find(shape: &[usize], trajectory: &Trajectory, tolerance: f64) -> Result<Option<Self>> {
        let Ok(shape) = <[usize; 3]>::try_from(shape) else {
            return Ok(None);
        };
        Ok(Self::along_any_axis(shape, trajectory, tolerance)?.stack())
    }

    /// As [`Self::find`], with an error that says why a trajectory is no stack.
    pub fn require(shape: &[usize], trajectory: &Trajectory, tolerance: f64) -> Result<Self> {
        let Ok(shape) = <[usize; 3]>::try_from(shape) else {
            let value = format_args!("{shape:?}");
            return Err(Error::invalid("shape", value, "3 lengths for a stack"));
        };
        match Self::along_any_axis(shape, trajectory, tolerance)? {
            Answer::Stack(stack) => Ok(stack),
            Answer::NoStack(reasons) => Err(Error::invalid(
                "trajectory",
                format_args!("no stack ({reasons})"),
                format_args!(
                    "the same planar points in each of some partitions that lie whole cycles per \
                     field of view apart, to within {:.1e} cycles at this tolerance",
                    max_deviation(tolerance)
                ),
            )),
        }
    }

    /// The stack that `trajectory` is, if it has the same partitions as this one, in any order.
    pub fn find_alike(&self, trajectory: &Trajectory, tolerance: f64) -> Result<Option<Self>> {
        Ok(Self::along_axis(self.partitions.clone(), trajectory, tolerance)?.stack())
    }

    /// The stack along the first axis that has one.
    fn along_any_axis(
        shape: [usize; 3],
        trajectory: &Trajectory,
        tolerance: f64,
    ) -> Result<Answer> {
        check_sampled_image(&shape, trajectory)?;
        let coordinates = trajectory.on_image(&shape)?;
        let mut reasons = Vec::new();
        for axis in 0..3 {
            // The first sample sets the offset of all partitions. It is usually 0 or half a cycle.
            let offset = if trajectory.is_empty() {
                0.0
            } else {
                coordinates.turns(0, axis).times(shape[axis] as f64).1
            };
            let is_near = |usual: &f64| (offset.abs() - usual).abs() <= max_deviation(tolerance);
            let partitions = Partitions {
                shape,
                axis,
                offset: [0.0, 0.5].into_iter().find(is_near).unwrap_or(offset),
                sampled: Vec::new(),
            };
            match Self::along_axis(partitions, trajectory, tolerance)? {
                Answer::Stack(stack) => return Ok(Answer::Stack(stack.with_sorted_partitions())),
                Answer::NoStack(reason) => reasons.push(format!("along axis {axis}, {reason}")),
            }
        }
        Ok(Answer::NoStack(reasons.join("; ")))
    }

    /// Assigns each sample to a partition, and stops at the first that does not fit. If `partitions`
    /// lists none, they are collected on the way. The i-th sample of every partition must lie at the
    /// i-th planar point.
    fn along_axis(
        mut partitions: Partitions,
        trajectory: &Trajectory,
        tolerance: f64,
    ) -> Result<Answer> {
        let (shape, axis, offset) = (partitions.shape, partitions.axis, partitions.offset);
        let (coordinates, planar_axes) = (trajectory.on_image(&shape)?, partitions.planar_axes());
        let cycles = [0, 1, 2].map(|axis| trajectory.cycles_per_unit(axis, shape[axis]));
        // A sample's nearest partition, and its distance from that in cycles.
        let locate = |sample: usize, value: f64| {
            let (whole, rest) = coordinates.turns(sample, axis).times(shape[axis] as f64);
            let carry = (rest - offset).round();
            // Adding zero turns -0 into 0.
            let step = (value * cycles[axis] - offset).round() + 0.0;
            let cell = (whole + carry).rem_euclid(shape[axis] as f64) as usize;
            (Partition { step, cell }, (rest - offset - carry).abs())
        };
        let sampled = &mut partitions.sampled;
        let limit = max_deviation(tolerance);
        let are_given = !sampled.is_empty();
        let key = |at: &Partition| (at.step.to_bits(), at.cell);
        let mut numbers: HashMap<_, usize> = sampled.iter().map(key).zip(0..).collect();
        let mut progress = vec![Progress::NEW; sampled.len()];
        let mut planar = Vec::<[f64; 2]>::new();
        let mut runs = Vec::<Run>::new();
        let mut current = 0;

        for (sample, point) in coordinates.values().as_chunks::<3>().0.iter().enumerate() {
            let value = point[axis];
            // Nearly every sample is in the same partition as the one before, or in the next.
            let has_value = |&at: &usize| progress.get(at).is_some_and(|at| at.value == value);
            if let Some(likely) = [current, current + 1].into_iter().find(has_value) {
                current = likely;
            } else {
                let (partition, deviation) = locate(sample, value);
                if deviation > limit {
                    let reason =
                        format!("sample {sample} misses a partition by {deviation:.1e} cycles");
                    return Ok(Answer::NoStack(reason));
                }
                current = *numbers.entry(key(&partition)).or_insert(sampled.len());
                if current == sampled.len() {
                    if are_given {
                        return Ok(Answer::NoStack(format!(
                            "sample {sample} is in another partition"
                        )));
                    }
                    sampled.push(partition);
                    progress.push(Progress::NEW);
                }
                (progress[current].value, progress[current].deviation) = (value, deviation);
            }
            let (partition, point) = (&mut progress[current], planar_axes.map(|axis| point[axis]));
            if let Some(first) = planar.get(partition.samples) {
                let gap = |at: usize| (point[at] - first[at]).abs() * cycles[planar_axes[at]];
                let deviation = partition.deviation + gap(0) + gap(1);
                if deviation > limit {
                    return Ok(Answer::NoStack(format!(
                        "sample {sample} is {deviation:.1e} cycles from point {} of another partition",
                        partition.samples
                    )));
                }
            } else {
                planar.push(point);
            }
            partition.samples += 1;
            match runs.last_mut() {
                Some(run) if run.partition as usize == current => run.len += 1,
                _ => runs.push(Run {
                    partition: current as u32,
                    len: 1,
                }),
            }
        }
        if let Some(short) = progress.iter().position(|at| at.samples < planar.len()) {
            let (at, count) = (sampled[short].step + offset, progress[short].samples);
            return Ok(Answer::NoStack(format!(
                "the partition at {at} cycles has {count} samples and another has {}",
                planar.len()
            )));
        }
        if sampled.is_empty() {
            sampled.push(Partition { step: 0.0, cell: 0 });
        }
        let units = match trajectory.units() {
            Units::CyclesPerMetre { field_of_view } => Units::CyclesPerMetre {
                field_of_view: planar_axes.map(|axis| field_of_view[axis]).into(),
            },
            units => units.clone(),
        };
        Ok(Answer::Stack(Self {
            planar: Trajectory::new(aview2(&planar), units)?,
            partitions,
            runs,
        }))
    }

    /// How the partitions are interleaved, if one pattern repeats throughout.
    pub fn interleaving(&self) -> Option<Interleaving> {
        let runs = self
            .runs
            .iter()
            .map(|run| (run.partition as usize, run.len as usize));
        Interleaving::of(self.partitions.sampled.len(), runs)
    }

    /// Sorts the partitions, which suits the FFT, unless their present order spares moving the samples.
    fn with_sorted_partitions(mut self) -> Self {
        // If the partitions are interleaved out of order, a GPU must reorder either the planes or the
        // samples. Keeping the order makes that the planes, which is faster where they are smaller.
        let keeps_order =
            self.planar.len() >= self.partitions.plane() && self.interleaving().is_some();
        let sampled = &mut self.partitions.sampled;
        if self.runs.len() > sampled.len() && !keeps_order {
            let mut sorted: Vec<_> = sampled.iter().copied().enumerate().collect();
            sorted.sort_by(|a, b| a.1.step.total_cmp(&b.1.step));
            let mut places = vec![0; sorted.len()];
            for (place, (before, partition)) in sorted.into_iter().enumerate() {
                (places[before], sampled[place]) = (place as u32, partition);
            }
            for run in &mut self.runs {
                run.partition = places[run.partition as usize];
            }
        }
        self
    }
}

/// What has been seen of one partition so far.
#[derive(Clone, Copy)]
struct Progress {
    samples: usize,
    /// Its latest coordinate, which nearly always comes again, and how many cycles that is off.
    value: f64,
    deviation: f64,
}

impl Progress {
    const NEW: Self = Self {
        samples: 0,
        value: f64::NAN,
        deviation: 0.0,
    };
}

/// How many cycles per field of view a sample may lie off the stack. One cycle changes the phase of
/// the outermost pixel by π.
pub(in crate::nufft) fn max_deviation(tolerance: f64) -> f64 {
    SNAP_SHARE * tolerance / PI
}
