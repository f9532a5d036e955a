//! Recognises a stack in a 3D trajectory.

use std::collections::HashMap;
use std::f64::consts::PI;

use ndarray::aview2;

use super::partitions::{Partition, Partitions};
use crate::error::check_tolerance;
use crate::linalg::check_sampled_image;
use crate::nufft::Interleaving;
use crate::{Error, Result, Trajectory, Units};

/// The most phase, as a share of the tolerance, that moving a sample onto the stack may change.
pub(super) const SNAP_SHARE: f64 = 1.0 / 4.0;

/// Consecutive samples of one partition.
#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    pub partition: u32,
    pub len: u32,
}

/// A 3D trajectory, taken apart.
#[derive(Debug)]
pub(super) struct Analysis {
    pub partitions: Partitions,
    pub planar: Trajectory,
    /// All samples, in the caller's order.
    pub runs: Vec<Run>,
}

impl Analysis {
    /// The stack along the first axis that has one. A walk ends at the first sample that does not fit.
    pub fn of(shape: &[usize], trajectory: &Trajectory, tolerance: f64) -> Result<Self> {
        let Ok(shape) = <[usize; 3]>::try_from(shape) else {
            let value = format_args!("{shape:?}");
            return Err(Error::invalid("shape", value, "3 lengths for a stack"));
        };
        check_sampled_image(&shape, trajectory)?;
        check_tolerance(tolerance)?;
        let (coordinates, mut reasons) = (trajectory.on_image(&shape)?, Vec::new());
        for axis in 0..3 {
            let first = match trajectory.is_empty() {
                true => 0.0,
                false => coordinates.turns(0, axis).times(shape[axis] as f64).1,
            };
            let is_near = |usual: &f64| (first.abs() - usual).abs() <= slack(tolerance);
            let partitions = Partitions {
                shape,
                axis,
                offset: [0.0, 0.5].into_iter().find(is_near).unwrap_or(first),
                sampled: Vec::new(),
            };
            match Self::walk(partitions, trajectory, tolerance)? {
                Ok(analysis) => return Ok(analysis.arranged()),
                Err(reason) => reasons.push(format!("along axis {axis}, {reason}")),
            }
        }
        let value = format!("no stack ({})", reasons.join("; "));
        let expected = format!(
            "the same planar points in each of some partitions that lie whole cycles per field \
             of view apart, to within {:.1e} cycles at this tolerance",
            slack(tolerance)
        );
        Err(Error::invalid("trajectory", value, expected))
    }

    /// Another stack with the same partitions, in any order.
    pub fn like(partitions: &Partitions, trajectory: &Trajectory, tolerance: f64) -> Result<Self> {
        Self::walk(partitions.clone(), trajectory, tolerance)?.map_err(|reason| {
            let (count, axis) = (partitions.sampled.len(), partitions.axis);
            let expected = format_args!("a stack of the plan's {count} partitions on axis {axis}");
            Error::invalid("trajectory", format_args!("one where {reason}"), expected)
        })
    }

    /// Finds the partitions, unless they are given. The inner error says why this is no stack.
    fn walk(
        mut partitions: Partitions,
        trajectory: &Trajectory,
        tolerance: f64,
    ) -> Result<Result<Self, String>> {
        let (shape, axis, offset) = (partitions.shape, partitions.axis, partitions.offset);
        let (coordinates, across) = (trajectory.on_image(&shape)?, partitions.planar_axes());
        let cycles = [0, 1, 2].map(|axis| trajectory.cycles_per_unit(axis, shape[axis]));
        let locate = |sample: usize, value: f64| {
            let (whole, rest) = coordinates.turns(sample, axis).times(shape[axis] as f64);
            let carry = (rest - offset).round();
            // Adding zero turns -0 into 0.
            let step = (value * cycles[axis] - offset).round() + 0.0;
            let cell = (whole + carry).rem_euclid(shape[axis] as f64) as usize;
            (Partition { step, cell }, (rest - offset - carry).abs())
        };
        let (sampled, slack) = (&mut partitions.sampled, slack(tolerance));
        let are_given = !sampled.is_empty();
        let key = |at: &Partition| (at.step.to_bits(), at.cell);
        let mut numbers = HashMap::<_, usize>::from_iter(sampled.iter().map(key).zip(0..));
        let mut tallies = vec![Tally::NEW; sampled.len()];
        let (mut planar, mut runs, mut last) = (Vec::<[f64; 2]>::new(), Vec::<Run>::new(), 0);

        for (sample, point) in coordinates.values().as_chunks::<3>().0.iter().enumerate() {
            let value = point[axis];
            let has_value = |&at: &usize| tallies.get(at).is_some_and(|at| at.value == value);
            if let Some(likely) = [last, last + 1].into_iter().find(has_value) {
                last = likely;
            } else {
                let (partition, miss) = locate(sample, value);
                if miss > slack {
                    let reason = format!("sample {sample} misses a partition by {miss:.1e} cycles");
                    return Ok(Err(reason));
                }
                last = *numbers.entry(key(&partition)).or_insert(sampled.len());
                if last == sampled.len() {
                    if are_given {
                        return Ok(Err(format!("sample {sample} is in another partition")));
                    }
                    sampled.push(partition);
                    tallies.push(Tally::NEW);
                }
                (tallies[last].value, tallies[last].miss) = (value, miss);
            }
            let (tally, point) = (&mut tallies[last], across.map(|axis| point[axis]));
            if let Some(first) = planar.get(tally.samples) {
                let gap = |at: usize| (point[at] - first[at]).abs() * cycles[across[at]];
                let miss = tally.miss + gap(0) + gap(1);
                if miss > slack {
                    return Ok(Err(format!(
                        "sample {sample} is {miss:.1e} cycles from point {} of another partition",
                        tally.samples
                    )));
                }
            } else {
                planar.push(point);
            }
            tally.samples += 1;
            match runs.last_mut() {
                Some(run) if run.partition as usize == last => run.len += 1,
                _ => runs.push(Run {
                    partition: last as u32,
                    len: 1,
                }),
            }
        }
        if let Some(short) = tallies.iter().position(|at| at.samples < planar.len()) {
            let (at, count) = (sampled[short].step + offset, tallies[short].samples);
            return Ok(Err(format!(
                "the partition at {at} cycles has {count} samples and another has {}",
                planar.len()
            )));
        }
        if sampled.is_empty() {
            sampled.push(Partition { step: 0.0, cell: 0 });
        }
        let units = match trajectory.units() {
            Units::CyclesPerMetre { field_of_view } => Units::CyclesPerMetre {
                field_of_view: across.map(|axis| field_of_view[axis]).into(),
            },
            units => units.clone(),
        };
        Ok(Ok(Self {
            planar: Trajectory::new(aview2(&planar), units)?,
            partitions,
            runs,
        }))
    }

    /// How the partitions take turns, if they do so in one order throughout.
    pub fn interleaving(&self) -> Option<Interleaving> {
        let runs = (self.runs.iter()).map(|run| (run.partition as usize, run.len as usize));
        Interleaving::of(self.partitions.sampled.len(), runs)
    }

    /// Sorts the partitions, which suits the FFT, unless their present order spares moving the samples.
    fn arranged(mut self) -> Self {
        // Turns out of order make a GPU move either the planes or the samples, so it moves the fewer.
        let keeps_turns =
            self.planar.len() >= self.partitions.plane() && self.interleaving().is_some();
        let sampled = &mut self.partitions.sampled;
        if self.runs.len() > sampled.len() && !keeps_turns {
            let mut sorted = Vec::from_iter(sampled.iter().copied().enumerate());
            sorted.sort_by(|a, b| a.1.step.total_cmp(&b.1.step));
            let mut places = vec![0; sorted.len()];
            for (place, (before, partition)) in sorted.into_iter().enumerate() {
                (places[before], sampled[place]) = (place as u32, partition);
            }
            (self.runs.iter_mut()).for_each(|run| run.partition = places[run.partition as usize]);
        }
        self
    }
}

/// What a walk has seen of a partition.
#[derive(Clone, Copy)]
struct Tally {
    samples: usize,
    /// Its latest coordinate, which nearly always comes again, and how many cycles that is off.
    value: f64,
    miss: f64,
}

impl Tally {
    const NEW: Self = Self {
        samples: 0,
        value: f64::NAN,
        miss: 0.0,
    };
}

/// How many cycles per field of view a sample may move. One cycle turns the outermost pixel by π.
pub(super) fn slack(tolerance: f64) -> f64 {
    SNAP_SHARE * tolerance / PI
}
