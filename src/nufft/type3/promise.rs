//! The error of the two stages together.
//!
//! An image's pixels fill its band evenly, but a cloud may lie wholly at the rim of its box, where a
//! window is at its worst. So only the worst figures count here.

use crate::nufft::window::{Accuracy, RANDOM_SHARE, ROUNDINGS, STRUCTURED_FACTOR, Window};
use crate::scalar::Precision;

#[derive(Clone, Copy)]
pub(super) struct Promise {
    pub precision: Precision,
    pub axes: usize,
    /// Whether both clouds have so many points that the errors of axes and stages are independent.
    pub many_points: bool,
    /// The error from rounding the points' places.
    pub slip: f64,
}

impl Promise {
    /// The smallest tolerance that is kept with this `outer` window along every axis of a lattice
    /// whose shortest has `length` cells.
    pub fn tolerance(&self, outer: &Window, length: usize, inner: Accuracy) -> f64 {
        let outer_accuracy = self.along_all_axes(outer);
        let aliasing = [
            outer_accuracy.aliasing.worst,
            inner.aliasing.worst * leakage(outer, length),
        ];
        // Rounding on the FFT's grid goes through both corrections, and any other through one.
        let (outer_gain, inner_gain) = (outer_accuracy.gain.worst, inner.gain.worst);
        let gain = (outer_gain * inner_gain).hypot(outer_gain.hypot(inner_gain));
        let rounding = ROUNDINGS * self.precision.unit_roundoff() * gain + self.slip;
        let in_step = aliasing[0] + aliasing[1] + rounding;
        if !self.many_points {
            return in_step;
        }
        let independent = aliasing[0].hypot(aliasing[1]) / (self.axes as f64).sqrt();
        (independent.hypot(rounding) / RANDOM_SHARE).max(in_step / STRUCTURED_FACTOR)
    }

    pub fn along_all_axes(&self, window: &Window) -> Accuracy {
        Accuracy::of_axes(std::iter::repeat_n(window.accuracy, self.axes))
    }
}

/// How much the outer correction magnifies the inner stage's aliasing. That error goes through
/// about as many cycles across the lattice as a window has taps, so it brings in frequencies from
/// that much nearer the middle of the band, which the outer window has damped less.
fn leakage(outer: &Window, length: usize) -> f64 {
    let edge = outer.extent.edge_frequency();
    let nearer = (edge - outer.extent.width as f64 / length as f64).max(0.0);
    outer.correction.at(edge) / outer.correction.at(nearer)
}
