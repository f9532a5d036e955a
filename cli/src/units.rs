//! What a trajectory's extent says about its units and the image's size.

use std::f64::consts::{PI, TAU};
use std::fmt;

use clap::ValueEnum;
use larmor::Units;
use larmor::ndarray::ArrayView2;

use crate::console::rounded;

/// Measured and rounded trajectories pass the edge of k-space by up to this factor.
pub const OVERSHOOT: f64 = 1.05;

/// Coordinates that were stored as `f32` may be off by this many cycles.
const ROUNDING: f64 = 1e-3;

/// Few spokes reach only this share as far along one axis as along another.
pub const ROUND_ENOUGH: f64 = 0.85;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Unit {
    /// The edge of k-space is at ±π
    #[value(alias = "radians-per-pixel")]
    Radians,
    /// The edge is at ±0.5
    CyclesPerPixel,
    /// The edge is at ±N/2
    CyclesPerFov,
    /// The edge is at ±N / (2 · field of view)
    #[value(alias = "cycles-per-meter")]
    CyclesPerMetre,
}

impl Unit {
    pub fn is_per_pixel(self) -> bool {
        matches!(self, Self::Radians | Self::CyclesPerPixel)
    }

    /// Cycles per field of view in one unit, along an axis of so many pixels and metres.
    pub fn cycles(self, length: usize, metres: Option<f64>) -> Option<f64> {
        match self {
            Self::Radians => Some(length as f64 / TAU),
            Self::CyclesPerPixel => Some(length as f64),
            Self::CyclesPerFov => Some(1.0),
            Self::CyclesPerMetre => metres,
        }
    }

    pub fn for_library(self, field_of_view: Vec<f64>) -> Units {
        match self {
            Self::Radians => Units::RadiansPerPixel,
            Self::CyclesPerPixel => Units::CyclesPerPixel,
            Self::CyclesPerFov => Units::CyclesPerFov,
            Self::CyclesPerMetre => Units::CyclesPerMetre { field_of_view },
        }
    }

    /// From the largest coordinate and, if known, the step along a readout.
    pub fn likely(reach: f64, step: Option<f64>) -> Self {
        match reach {
            _ if reach <= 0.5 * OVERSHOOT => Self::CyclesPerPixel,
            _ if reach <= PI * OVERSHOOT => Self::Radians,
            // A readout rarely skips a cycle per field of view.
            _ if step.is_some_and(|step| step > 1.2) => Self::CyclesPerMetre,
            _ => Self::CyclesPerFov,
        }
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value()
            .map_or(Ok(()), |value| formatter.pad(value.get_name()))
    }
}

/// The values of one coordinate.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub least: f64,
    pub most: f64,
    is_whole: bool,
}

impl Span {
    const EMPTY: Self = Self {
        least: f64::INFINITY,
        most: f64::NEG_INFINITY,
        is_whole: true,
    };

    pub fn of_columns(points: ArrayView2<'_, f64>) -> Vec<Self> {
        let point = |k: f64| Self {
            least: k,
            most: k,
            is_whole: (k - k.round()).abs() < ROUNDING,
        };
        let span = |axis| {
            points
                .column(axis)
                .fold(Self::EMPTY, |span, &k| span.union(point(k)))
        };
        (0..points.ncols()).map(span).collect()
    }

    pub fn union(self, other: Self) -> Self {
        Self {
            least: self.least.min(other.least),
            most: self.most.max(other.most),
            is_whole: self.is_whole && other.is_whole,
        }
    }

    pub fn reach(self) -> f64 {
        self.most.max(-self.least).max(0.0)
    }

    pub fn is_zero(self) -> bool {
        self.reach() == 0.0
    }
}

impl fmt::Display for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{} to {}",
            rounded(self.least),
            rounded(self.most)
        )
    }
}

pub fn reach(spans: &[Span]) -> f64 {
    spans.iter().map(|span| span.reach()).fold(0.0, f64::max)
}

/// The least matrix that holds coordinates in cycles per field of view. A Cartesian axis gets its
/// own length. The others get an even one, and share the longest where they come near it.
pub fn least_shape(spans: &[Span]) -> Vec<usize> {
    let farthest = spans
        .iter()
        .filter(|span| !span.is_whole)
        .map(|span| span.reach())
        .fold(0.0, f64::max);
    let length = |span: &Span| match span.reach() {
        _ if span.is_whole => (-2.0 * span.least.round()).max(2.0 * span.most.round() + 1.0),
        reach if reach >= ROUND_ENOUGH * farthest => 2.0 * (farthest - ROUNDING).ceil(),
        reach => 2.0 * (reach - ROUNDING).ceil(),
    };
    spans
        .iter()
        .map(|span| (length(span) as usize).max(1))
        .collect()
}
