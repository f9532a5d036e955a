//! Recognises the spokes of a radial trajectory.

use ndarray::{ArrayView2, Axis};

use super::{Vector, wedge};
use crate::{Error, Result, Trajectory};

/// In samples: how far rounding may have moved a point.
const SLACK: f64 = 0.05;

/// On each side of the centre. With fewer, a spoke cannot be interpolated there.
const LEAST_SAMPLES: f64 = 4.0;

/// Straight, evenly sampled readouts in parallel planes.
pub(super) struct Spokes<'a> {
    points: ArrayView2<'a, f64>,
    readout: usize,
    stack_axis: Option<usize>,
}

/// One that passes through the centre.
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

fn step_of(spoke: ArrayView2<'_, f64>, axis: usize) -> f64 {
    let last = spoke.nrows() - 1;
    spoke[[last, axis]] / last as f64 - spoke[[0, axis]] / last as f64
}

fn stride_of(spoke: ArrayView2<'_, f64>) -> f64 {
    length((0..spoke.ncols()).map(|axis| step_of(spoke, axis)))
}

fn is_straight(spoke: ArrayView2<'_, f64>) -> bool {
    let slack = SLACK * stride_of(spoke);
    let is_even = |axis: usize| {
        let (first, step) = (spoke[[0, axis]], step_of(spoke, axis));
        (spoke.column(axis).indexed_iter())
            .all(|(sample, k)| (k - first - sample as f64 * step).abs() <= slack)
    };
    slack > 0.0 && (0..spoke.ncols()).all(is_even)
}

impl<'a> Spokes<'a> {
    pub fn of(trajectory: &'a Trajectory, readout: usize) -> Result<Self> {
        let (points, count) = (trajectory.points(), trajectory.len());
        if readout < 2 || !count.is_multiple_of(readout) {
            let expected = format_args!("at least 2, and divide the trajectory's {count} samples");
            return Err(Error::invalid("readout", readout, expected));
        }
        let flat = "radial in 2D, or a stack of stars";
        if trajectory.ndim() == 1 {
            return Err(Error::invalid("trajectory", "one-dimensional", flat));
        }
        let spokes = || points.axis_chunks_iter(Axis(0), readout);
        if let Some(spoke) = spokes().position(|spoke| !is_straight(spoke)) {
            let value = format_args!("curved or unevenly sampled in readout {spoke}");
            let expected = format_args!("radial, with straight spokes of {readout} even steps");
            return Err(Error::invalid("trajectory", value, expected));
        }
        let is_stack = |&axis: &usize| {
            spokes().all(|spoke| {
                step_of(spoke, axis).abs() * readout as f64 <= SLACK * stride_of(spoke)
            })
        };
        let stack_axis = match trajectory.ndim() {
            2 => None,
            _ => Some((0..3).rfind(is_stack).ok_or_else(|| {
                Error::invalid("trajectory", "made of spokes along all three axes", flat)
            })?),
        };
        Ok(Self {
            points,
            readout,
            stack_axis,
        })
    }

    /// Those that the spokes run along.
    pub fn axes(&self) -> [usize; 2] {
        match self.stack_axis {
            Some(0) => [1, 2],
            Some(1) => [0, 2],
            _ => [0, 1],
        }
    }

    pub fn steps(&self) -> impl Iterator<Item = Vector> {
        (self.points.axis_chunks_iter(Axis(0), self.readout))
            .map(|spoke| self.axes().map(|axis| step_of(spoke, axis)))
    }

    /// The spokes of the partition that is nearest the centre.
    pub fn central(&self) -> Result<Vec<Spoke>> {
        let first = |spoke: usize, axis: usize| self.points[[spoke * self.readout, axis]];
        let height = |spoke: usize| self.stack_axis.map_or(0.0, |axis| first(spoke, axis));
        let heights = || (0..self.points.nrows() / self.readout).map(height);
        let nearest = heights().min_by(|a, b| a.abs().total_cmp(&b.abs()));
        let longest = self.steps().map(length).fold(0.0, f64::max);
        // No stack has as many partitions as this could confuse.
        let slack = 1e-5 * heights().map(f64::abs).fold(longest, f64::max);

        let mut central = Vec::new();
        for (index, step) in self.steps().enumerate() {
            let stride = length(step);
            let direction = step.map(|part| part / stride);
            let start = self.axes().map(|axis| first(index, axis) / stride);
            let centre = -(start[0] * direction[0] + start[1] * direction[1]);
            self.check_crosses(index, centre, wedge(start, direction).abs())?;
            if nearest.is_some_and(|nearest| (height(index) - nearest).abs() <= slack) {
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

    fn check_crosses(&self, index: usize, centre: f64, miss: f64) -> Result<()> {
        let shorter_side = centre.min((self.readout - 1) as f64 - centre);
        let fault = match miss <= SLACK {
            true if shorter_side >= LEAST_SAMPLES - SLACK => return Ok(()),
            true => format!(
                "has {:.0} samples on one side of the centre",
                shorter_side.max(0.0).abs()
            ),
            false => format!("misses the centre by {miss:.2} samples"),
        };
        Err(Error::invalid(
            "trajectory",
            format_args!("one whose spoke {index} {fault}"),
            format_args!("spokes that cross the centre, with {LEAST_SAMPLES} samples on each side"),
        ))
    }
}
