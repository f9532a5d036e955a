//! What the size of a trajectory's coordinates says about their units and the image's shape.

use std::f64::consts::{PI, TAU};
use std::fmt;
use std::str::FromStr;

use ndarray::ArrayView2;

use crate::message::{message, refusal, rounded};
pub(crate) use crate::nufft::Span;
use crate::{Error, Hint, HintValue, Message, Result, Trajectory, Units};

/// Measured and rounded trajectories pass the edge of k-space by up to this factor.
pub(crate) const OVERSHOOT: f64 = 1.05;
/// Few spokes reach only this share as far along one axis as along another.
#[cfg(feature = "io")]
pub(crate) const ROUND_ENOUGH: f64 = 0.85;
/// In cycles per pixel. The corners of a rotated square lie within this.
const FARTHEST_PER_PIXEL: f64 = 0.75;
/// Images up to this length can be sampled by coordinates below π, whatever the units.
const TINY: usize = 8;
/// Fewer samples than this may all lie near the centre by chance.
const MIN_SAMPLES: usize = 8;
/// In cycles per field of view: a little less than the step of a readout that is oversampled twice.
const MIN_USUAL_STEP: f64 = 0.4;

/// [`Units`] by name, without a field of view.
///
/// ```
/// use larmor::mri::TrajectoryUnit;
///
/// assert_eq!("cycles-per-fov".parse::<TrajectoryUnit>()?, TrajectoryUnit::CyclesPerFov);
/// assert_eq!(TrajectoryUnit::Radians.to_string(), "radians");
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TrajectoryUnit {
    /// The edge of k-space is at ±π.
    Radians,
    /// The edge is at ±0.5.
    CyclesPerPixel,
    /// The edge is at ±N/2.
    CyclesPerFov,
    /// The edge is at ±N / (2 · field of view).
    CyclesPerMetre,
}

impl TrajectoryUnit {
    pub(crate) const ALL: [Self; 4] = [
        Self::Radians,
        Self::CyclesPerPixel,
        Self::CyclesPerFov,
        Self::CyclesPerMetre,
    ];

    pub(crate) fn of(units: &Units) -> Self {
        match units {
            Units::RadiansPerPixel => Self::Radians,
            Units::CyclesPerPixel => Self::CyclesPerPixel,
            Units::CyclesPerFov => Self::CyclesPerFov,
            Units::CyclesPerMetre { .. } => Self::CyclesPerMetre,
        }
    }

    /// The units of a [`Trajectory`](crate::Trajectory). Only cycles per metre use the field of view.
    pub fn with_field_of_view(self, field_of_view: Vec<f64>) -> Units {
        match self {
            Self::Radians => Units::RadiansPerPixel,
            Self::CyclesPerPixel => Units::CyclesPerPixel,
            Self::CyclesPerFov => Units::CyclesPerFov,
            Self::CyclesPerMetre => Units::CyclesPerMetre { field_of_view },
        }
    }

    pub(crate) fn is_per_pixel(self) -> bool {
        matches!(self, Self::Radians | Self::CyclesPerPixel)
    }

    /// Cycles per field of view in one unit, along an axis of so many pixels and metres.
    #[cfg(feature = "io")]
    pub(crate) fn cycles(self, length: usize, metres: Option<f64>) -> Option<f64> {
        match self {
            Self::Radians => Some(length as f64 / TAU),
            Self::CyclesPerPixel => Some(length as f64),
            Self::CyclesPerFov => Some(1.0),
            Self::CyclesPerMetre => metres,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Radians => "radians",
            Self::CyclesPerPixel => "cycles-per-pixel",
            Self::CyclesPerFov => "cycles-per-fov",
            Self::CyclesPerMetre => "cycles-per-metre",
        }
    }
}

impl fmt::Display for TrajectoryUnit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for TrajectoryUnit {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "radians-per-pixel" => Ok(Self::Radians),
            "cycles-per-meter" => Ok(Self::CyclesPerMetre),
            _ => Error::choose("units", name, Self::ALL.map(|unit| (unit.name(), unit))),
        }
    }
}

/// The largest distance from zero along any axis.
pub(crate) fn reach(spans: &[Span]) -> f64 {
    spans.iter().map(|span| span.reach()).fold(0.0, f64::max)
}

/// The least matrix that holds coordinates in cycles per field of view. A Cartesian axis gets its
/// own length. The others get an even one, and share the longest where they come near it.
#[cfg(feature = "io")]
pub(crate) fn least_shape(spans: &[Span]) -> Vec<usize> {
    let curved = spans.iter().filter(|span| !span.is_whole);
    let farthest = curved.map(|span| span.reach()).fold(0.0, f64::max);
    let length = |span: &Span| {
        if span.is_whole {
            (-2.0 * span.least.round()).max(2.0 * span.most.round() + 1.0)
        } else if span.reach() >= ROUND_ENOUGH * farthest {
            2.0 * (farthest - Span::ROUNDING).ceil()
        } else {
            2.0 * (span.reach() - Span::ROUNDING).ceil()
        }
    };
    spans
        .iter()
        .map(|span| (length(span) as usize).max(1))
        .collect()
}

/// A trajectory's numbers, whose unit is in question.
pub(crate) struct UnitEvidence<'a> {
    /// `[samples, axes]`.
    points: ArrayView2<'a, f64>,
    /// For each axis that the samples were stored with, the rows from one sample to the next.
    strides: Vec<usize>,
    spans: Vec<Span>,
}

impl<'a> UnitEvidence<'a> {
    /// `sample_shape` has the lengths of the axes that the rows were stored with, slowest first.
    pub fn new(points: ArrayView2<'a, f64>, sample_shape: &[usize]) -> Self {
        Self::with_spans(points, sample_shape, Span::of_columns(points))
    }

    pub fn of(trajectory: &'a Trajectory) -> Self {
        Self::with_spans(
            trajectory.points(),
            trajectory.sample_shape(),
            trajectory.spans().to_vec(),
        )
    }

    fn with_spans(points: ArrayView2<'a, f64>, sample_shape: &[usize], spans: Vec<Span>) -> Self {
        let stride = |axis: usize| sample_shape[axis + 1..].iter().product();
        Self {
            points,
            strides: (0..sample_shape.len()).rev().map(stride).collect(),
            spans,
        }
    }

    #[cfg(feature = "io")]
    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// The 20th and 80th percentiles of the distance between samples `stride` rows apart.
    fn step_quantiles(&self, stride: usize) -> Option<(f64, f64)> {
        const PAIRS: usize = 10_000;
        let pairs = self.points.nrows().checked_sub(stride)?;
        if pairs == 0 {
            return None;
        }
        let mut random = fastrand::Rng::with_seed(0);
        let distance = |first: usize| {
            let step = &self.points.row(first + stride) - &self.points.row(first);
            step.dot(&step).sqrt()
        };
        let mut steps: Vec<_> = (0..PAIRS)
            .map(|_| distance(random.usize(..pairs)))
            .collect();
        steps.sort_by(f64::total_cmp);
        Some((steps[PAIRS / 5], steps[PAIRS * 4 / 5]))
    }

    /// A long step between the samples of a readout, if they are in such an order.
    fn readout_step(&self) -> Option<f64> {
        let farthest = reach(&self.spans);
        // Neighbouring spokes are closer than a readout's samples, but their steps vary more.
        let evenness = |(short, long): &(f64, f64)| short / long;
        let (_, long) = self
            .strides
            .iter()
            .filter_map(|&stride| self.step_quantiles(stride))
            .filter(|&(_, long)| long > 0.0 && long < farthest / 8.0)
            .max_by(|a, b| evenness(a).total_cmp(&evenness(b)))?;
        Some(long)
    }

    pub fn likely_unit(&self) -> TrajectoryUnit {
        let farthest = reach(&self.spans);
        if farthest <= 0.5 * OVERSHOOT {
            TrajectoryUnit::CyclesPerPixel
        } else if farthest <= PI * OVERSHOOT {
            TrajectoryUnit::Radians
        } else if self.readout_step().is_some_and(|step| step > 1.2) {
            // A readout rarely skips a cycle per field of view.
            TrajectoryUnit::CyclesPerMetre
        } else {
            TrajectoryUnit::CyclesPerFov
        }
    }

    /// The hint that gives `unit` a size, if it needs one. A shape is the one that the readouts sample
    /// at the Nyquist rate.
    pub fn likely_size(&self, unit: TrajectoryUnit) -> Option<Message> {
        let period = match unit {
            TrajectoryUnit::Radians => TAU,
            TrajectoryUnit::CyclesPerPixel => 1.0,
            TrajectoryUnit::CyclesPerFov => return None,
            TrajectoryUnit::CyclesPerMetre => return Some(Hint::FieldOfView.into()),
        };
        let Some(step) = self.readout_step() else {
            return Some(Hint::Shape.into());
        };
        let length = 2.0 * (period / step / 2.0 - 0.1).ceil();
        let shape = vec![length as usize; self.spans.len()];
        Some(Hint::Shape.with(HintValue::PerAxis(shape)).into())
    }

    /// The hints that would most likely read it right, besides a shape or field of view that is known.
    pub fn likely_hints(&self, has_shape: bool, has_field_of_view: bool) -> Message {
        let unit = self.likely_unit();
        if unit == TrajectoryUnit::Radians && reach(&self.spans) < PI / 2.0 {
            return message!(
                Hint::Units.with_word(TrajectoryUnit::CyclesPerPixel),
                ", once it is scaled to put the edge of k-space at ±0.5"
            );
        }
        let has_size = if unit.is_per_pixel() {
            has_shape
        } else {
            has_field_of_view
        };
        match self.likely_size(unit) {
            Some(size) if !has_size => message!(Hint::Units.with_word(unit), " ", size),
            _ => Hint::Units.with_word(unit).into(),
        }
    }

    /// Whether the numbers, in `unit`, would give an image worth having.
    fn is_plausible(&self, unit: TrajectoryUnit, metres: f64, shape: Option<&[usize]>) -> bool {
        let farthest = reach(&self.spans);
        let longest = shape.and_then(|shape| shape.iter().copied().max());
        let is_tiny =
            longest.is_some_and(|length| length <= TINY) || self.points.nrows() < MIN_SAMPLES;
        // From zero to a whole turn is one period too.
        let most_per_pixel = if self.spans.iter().all(|span| span.least >= 0.0) {
            OVERSHOOT
        } else {
            FARTHEST_PER_PIXEL
        };
        // A calibration scan stays near the centre, but its steps are those of any readout.
        let is_calibration = || {
            let cycles = self.readout_step().zip(longest);
            cycles.is_some_and(|(step, length)| step * length as f64 / TAU >= MIN_USUAL_STEP)
        };
        match unit {
            TrajectoryUnit::Radians if farthest <= 0.5 * OVERSHOOT => is_tiny || is_calibration(),
            TrajectoryUnit::Radians => farthest <= TAU * most_per_pixel,
            TrajectoryUnit::CyclesPerPixel => farthest <= most_per_pixel,
            TrajectoryUnit::CyclesPerFov => is_tiny || farthest > PI * OVERSHOOT,
            TrajectoryUnit::CyclesPerMetre => is_tiny || farthest * metres > PI * OVERSHOOT,
        }
    }

    /// Refuses a unit that cannot be right, or that leaves the image's size open. `metres` is the
    /// field of view along the first axis.
    pub fn check(
        &self,
        unit: TrajectoryUnit,
        shape: Option<&[usize]>,
        metres: Option<f64>,
    ) -> Result<()> {
        if !self.is_plausible(unit, metres.unwrap_or(1.0), shape) {
            let farthest = rounded(reach(&self.spans));
            return Err(refusal!(
                "the trajectory reaches ±{farthest}, which cannot be {unit}; likely ",
                self.likely_hints(shape.is_some(), metres.is_some())
            ));
        }
        if shape.is_none() && unit.is_per_pixel() {
            return Err(refusal!(
                "{unit} says nothing of the image's size; pass it, such as ",
                self.likely_size(unit).unwrap_or_default()
            ));
        }
        Ok(())
    }
}
