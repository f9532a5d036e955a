//! Recognises the spokes of a radial trajectory.

use ndarray::{ArrayView2, Axis};

use super::{Vector, wedge};
use crate::{Error, Result, Trajectory};

/// In samples: how far rounding may have moved a point.
const MAX_ROUNDING: f64 = 0.05;

/// The samples needed on each side of the centre. With fewer, a spoke cannot be interpolated there.
const MIN_SAMPLES: f64 = 4.0;

/// Straight, evenly sampled readouts in parallel planes.
pub(super) struct Spokes<'a> {
    points: ArrayView2<'a, f64>,
    readout: usize,
    stack_axis: Option<usize>,
}

/// A spoke that passes through the centre.
pub(super) struct Spoke {
    pub index: usize,
    /// From one sample to the next, on a scale that all spokes share.
    pub step: Vector,
    /// The sample, not always a whole one, that the trajectory puts at the centre.
    pub centre: f64,
}

fn length(vector: impl IntoIterator<Item = f64>) -> f64 {
    vector.into_iter().fold(0.0, f64::hypot)
}

/// The mean step along `axis` from one sample to the next.
fn step_of(spoke: ArrayView2<'_, f64>, axis: usize) -> f64 {
    let last = spoke.nrows() - 1;
    spoke[[last, axis]] / last as f64 - spoke[[0, axis]] / last as f64
}

fn step_length(spoke: ArrayView2<'_, f64>) -> f64 {
    length((0..spoke.ncols()).map(|axis| step_of(spoke, axis)))
}

/// Whether the samples lie evenly on a line.
fn is_straight(spoke: ArrayView2<'_, f64>) -> bool {
    let tolerance = MAX_ROUNDING * step_length(spoke);
    let is_even = |axis: usize| {
        let (first, step) = (spoke[[0, axis]], step_of(spoke, axis));
        spoke
            .column(axis)
            .indexed_iter()
            .all(|(sample, k)| (k - first - sample as f64 * step).abs() <= tolerance)
    };
    tolerance > 0.0 && (0..spoke.ncols()).all(is_even)
}

impl<'a> Spokes<'a> {
    pub fn of(trajectory: &'a Trajectory, readout: usize) -> Result<Self> {
        let (points, count) = (trajectory.points(), trajectory.len());
        if readout < 2 || !count.is_multiple_of(readout) {
            let expected = format_args!("at least 2, and divide the trajectory's {count} samples");
            return Err(Error::invalid("readout", readout, expected));
        }
        let expected_kind = "radial in 2D, or a stack of stars";
        if trajectory.ndim() == 1 {
            return Err(Error::invalid(
                "trajectory",
                "one-dimensional",
                expected_kind,
            ));
        }
        let spokes = || points.axis_chunks_iter(Axis(0), readout);
        if let Some(spoke) = spokes().position(|spoke| !is_straight(spoke)) {
            let value = format_args!("curved or unevenly sampled in readout {spoke}");
            let expected = format_args!("radial, with straight spokes of {readout} even steps");
            return Err(Error::invalid("trajectory", value, expected));
        }
        let is_stack = |&axis: &usize| {
            spokes().all(|spoke| {
                step_of(spoke, axis).abs() * readout as f64 <= MAX_ROUNDING * step_length(spoke)
            })
        };
        let stack_axis = match trajectory.ndim() {
            2 => None,
            _ => Some((0..3).rfind(is_stack).ok_or_else(|| {
                Error::invalid(
                    "trajectory",
                    "made of spokes along all three axes",
                    expected_kind,
                )
            })?),
        };
        Ok(Self {
            points,
            readout,
            stack_axis,
        })
    }

    /// The two axes that the spokes run along.
    pub fn axes(&self) -> [usize; 2] {
        match self.stack_axis {
            Some(0) => [1, 2],
            Some(1) => [0, 2],
            _ => [0, 1],
        }
    }

    pub fn steps(&self) -> impl Iterator<Item = Vector> {
        self.points
            .axis_chunks_iter(Axis(0), self.readout)
            .map(|spoke| self.axes().map(|axis| step_of(spoke, axis)))
    }

    /// The spokes of the partition that is nearest the centre.
    pub fn central(&self) -> Result<Vec<Spoke>> {
        let first = |spoke: usize, axis: usize| self.points[[spoke * self.readout, axis]];
        let partition = |spoke: usize| self.stack_axis.map_or(0.0, |axis| first(spoke, axis));
        let partitions = || (0..self.points.nrows() / self.readout).map(partition);
        let nearest = partitions().min_by(|a, b| a.abs().total_cmp(&b.abs()));
        let longest = self.steps().map(length).fold(0.0, f64::max);
        // This is far below the spacing of any real stack's partitions.
        let tolerance = 1e-5 * partitions().map(f64::abs).fold(longest, f64::max);

        let mut central = Vec::new();
        for (index, step) in self.steps().enumerate() {
            let spacing = length(step);
            let direction = step.map(|part| part / spacing);
            let start = self.axes().map(|axis| first(index, axis) / spacing);
            let centre = -(start[0] * direction[0] + start[1] * direction[1]);
            self.check_crosses(index, centre, wedge(start, direction).abs())?;
            if nearest.is_some_and(|nearest| (partition(index) - nearest).abs() <= tolerance) {
                let step = step.map(|part| part / longest);
                central.push(Spoke {
                    index,
                    step,
                    centre,
                });
            }
        }
        Ok(central)
    }

    /// Refuses a spoke that passes the centre at a `distance`, or has too few samples on one side of it.
    fn check_crosses(&self, index: usize, centre: f64, distance: f64) -> Result<()> {
        let shorter_side = centre.min((self.readout - 1) as f64 - centre);
        let is_central = distance <= MAX_ROUNDING;
        if is_central && shorter_side >= MIN_SAMPLES - MAX_ROUNDING {
            return Ok(());
        }
        let fault = if is_central {
            let samples = shorter_side.max(0.0).abs();
            format!("has {samples:.0} samples on one side of the centre")
        } else {
            format!("misses the centre by {distance:.2} samples")
        };
        Err(Error::invalid(
            "trajectory",
            format_args!("one whose spoke {index} {fault}"),
            format_args!("spokes that cross the centre, with {MIN_SAMPLES} samples on each side"),
        ))
    }
}
