//! Time segmentation (Sutton, Noll and Fessler, 2003): a pixel's signal at any time, interpolated from
//! its signal at a few.
//!
//! ```text
//! exp(-z t) ≈ Σ b[s](t) · exp(-z τ[s])        z = decay rate + 2πi · frequency
//! ```
//!
//! An [interpolative decomposition](Skeleton) picks the times `τ` among Chebyshev nodes, so that this
//! holds for every frequency and rate within the maps' ranges. Frequencies are measured from the middle
//! of their range, so they come with either sign and the interpolators `b` are real. That also lets
//! them serve the normal operator (Fessler and others, 2005).

use std::f64::consts::{PI, TAU};

use ndarray::{Array2, ArrayD};
use num_complex::Complex64;
use rayon::prelude::*;

use super::{Interval, OffResonance};
use crate::array::shaped;
use crate::cpu::{check_available, zeroed_vec};
use crate::mri::skeleton::Skeleton;
use crate::scalar::narrowed;
use crate::{Complex, Element, Real, Result};

pub(in crate::mri) struct Segments<'a> {
    model: &'a OffResonance,
    /// The frequency, in Hz, that the pixels' factors leave out.
    carrier: f64,
    /// The time of the first sample.
    start: f64,
    /// The candidates for the segments' times, counted from `start`.
    nodes: Vec<f64>,
    skeleton: Skeleton,
}

/// Enough Chebyshev nodes to interpolate, as exactly as `f64` can, an exponential that turns by so
/// many cycles and decays by so many time constants.
fn chebyshev_nodes(span: Interval, cycles: f64, time_constants: f64) -> Vec<f64> {
    if !span.length.is_normal() {
        return vec![span.start];
    }
    let last = 24 + (TAU * cycles + 7.0 * time_constants.sqrt()) as usize;
    let node =
        |index: usize| span.middle() - span.length / 2.0 * (PI * index as f64 / last as f64).cos();
    (0..=last).map(node).collect()
}

impl<'a> Segments<'a> {
    /// Segments with which no pixel's signal is ever off by more than `tolerance`.
    pub fn of_signal(model: &'a OffResonance, tolerance: f64) -> Result<Option<Self>> {
        Self::new(model, 1.0, tolerance, usize::MAX)
    }

    /// The same for one pixel's signal times the conjugate of another's, with at most `most` segments.
    /// `None` if they are more, or choosing them does not fit in memory.
    pub fn of_products(model: &'a OffResonance, tolerance: f64, most: usize) -> Option<Self> {
        Self::new(model, 2.0, tolerance, most).ok()?
    }

    /// `factors` is 1 for a signal and 2 for a product of two, which doubles the ranges of the exponent.
    fn new(
        model: &'a OffResonance,
        factors: f64,
        tolerance: f64,
        most: usize,
    ) -> Result<Option<Self>> {
        let (field, times) = (Interval::of(&model.field), Interval::of(&model.times));
        let decay = model.decay.as_ref().map(Interval::of).unwrap_or_default();
        let hertz = Interval {
            start: 0.0,
            length: factors * field.length / 2.0,
        };
        let rates = Interval {
            start: factors * decay.start,
            length: factors * decay.length,
        };
        let (cycles, time_constants) = (hertz.length * times.length, rates.end() * times.length);
        let hertz = chebyshev_nodes(hertz, cycles / 2.0, 0.0);
        let rates = chebyshev_nodes(rates, 0.0, time_constants);
        let nodes = chebyshev_nodes(
            Interval {
                start: 0.0,
                ..times
            },
            cycles,
            time_constants,
        );
        // A row for each candidate time, and a cosine and a sine column for each frequency and rate.
        let signal = |(node, column): (usize, usize)| {
            let frequency = column / 2 % hertz.len();
            let rate = column / 2 / hertz.len();
            let (sine, cosine) =
                (TAU * hertz[frequency] * (nodes[node] - times.length / 2.0)).sin_cos();
            let wave = if column % 2 == 0 { cosine } else { sine };
            wave * (-rates[rate] * nodes[node]).exp()
        };
        let size = (nodes.len(), 2 * hertz.len() * rates.len());
        check_available((size.0 * size.1) as u64 * size_of::<f64>() as u64)?;
        let signals = Array2::from_shape_fn(size, signal);
        let skeleton = Skeleton::of(signals, tolerance / 2f64.sqrt(), most);
        Ok(skeleton.map(|skeleton| Self {
            skeleton,
            carrier: field.middle(),
            start: times.start,
            nodes,
            model,
        }))
    }

    pub fn count(&self) -> usize {
        self.skeleton.rows.len()
    }

    /// `exp(-z τ[segment])`: each pixel's signal at the time of a segment, without the carrier.
    pub fn in_space<T: Real>(&self, segment: usize) -> Result<ArrayD<Complex<T>>> {
        let OffResonance { field, decay, .. } = self.model;
        let time = self.start + self.nodes[self.skeleton.rows[segment]];
        let frequencies = field.as_slice();
        let rates = decay.as_ref().and_then(|decay| decay.as_slice());
        let mut signals = zeroed_vec(field.len())?;
        signals
            .par_iter_mut()
            .enumerate()
            .for_each(|(pixel, signal)| {
                let hertz = frequencies.map_or(0.0, |map| map[pixel]);
                let rate = rates.map_or(0.0, |map| map[pixel]);
                *signal = narrowed(
                    Complex64::new(-rate * time, -TAU * (hertz - self.carrier) * time).exp(),
                );
            });
        shaped(field.shape(), signals)
    }

    /// The interpolators `b` at the times of `samples`, as `[segment, sample]`. Complex ones put the
    /// carrier back. Real ones are for products, in which it cancels.
    pub fn in_time<E: Element>(&self, samples: &[usize]) -> Result<ArrayD<E>> {
        let mut values = zeroed_vec(samples.len() * self.count())?;
        values
            .par_chunks_mut(self.count())
            .zip(samples)
            .for_each_init(Vec::new, |sums, (values, &sample)| {
                let time = self.model.times[sample];
                let carrier = Complex64::cis(if E::IS_COMPLEX {
                    -TAU * self.carrier * time
                } else {
                    0.0
                });
                self.interpolate(time - self.start, sums);
                for (value, &sum) in values.iter_mut().zip(&*sums) {
                    *value = narrowed(carrier * sum);
                }
            });
        Ok(shaped(&[samples.len(), self.count()], values)?.reversed_axes())
    }

    /// Sets `sums` to each interpolator at `time`, from its values at the nodes. This is the barycentric
    /// formula, whose weights `±1 / (time - node)` are halved at the ends, and here scaled to stay finite.
    fn interpolate(&self, time: f64, sums: &mut Vec<f64>) {
        let nearest = self
            .nodes
            .iter()
            .map(|node| (time - node).abs())
            .fold(f64::INFINITY, f64::min);
        let mut total = 0.0;
        sums.clear();
        sums.resize(self.count(), 0.0);
        for (index, node) in self.nodes.iter().enumerate() {
            let is_end = index == 0 || index + 1 == self.nodes.len();
            let closeness = if time == *node {
                1.0
            } else {
                nearest / (time - node)
            };
            let sign = if index % 2 == 0 { 1.0 } else { -1.0 };
            let weight = closeness * sign * if is_end { 0.5 } else { 1.0 };
            for (sum, value) in sums.iter_mut().zip(self.skeleton.shares.row(index)) {
                *sum += weight * value;
            }
            total += weight;
        }
        for sum in sums.iter_mut() {
            *sum /= total;
        }
    }
}
