//! Time segmentation (Sutton, Noll and Fessler, 2003): a pixel's signal at any time, interpolated from
//! its signal at a few.
//!
//! The times are chosen among Chebyshev nodes, for every frequency and rate within the maps' ranges.
//! Frequencies are measured from the middle of theirs, so they come with either sign, and the
//! interpolator is real. That also lets it serve the normal operator (Fessler and others, 2005).

use std::f64::consts::{PI, TAU};

use ndarray::{Array2, ArrayD};
use num_complex::Complex64;
use rayon::prelude::*;

use super::{OffResonance, Span};
use crate::array::shaped;
use crate::cpu::{check_available, zeroed_vec};
use crate::mri::skeleton::Skeleton;
use crate::scalar::narrowed;
use crate::{Complex, Element, Real, Result};

pub(in crate::mri) struct Segments<'a> {
    model: &'a OffResonance,
    /// The frequency, in Hz, that the pixels' factors leave out.
    carrier: f64,
    /// The first time, and the candidates for segments, counted from it.
    start: f64,
    nodes: Vec<f64>,
    skeleton: Skeleton,
}

/// Enough Chebyshev nodes to interpolate, as exactly as `f64` can, an exponential that turns by so
/// many cycles and decays by so many time constants.
fn nodes(span: Span, cycles: f64, time_constants: f64) -> Vec<f64> {
    if !span.length.is_normal() {
        return vec![span.start];
    }
    let last = 24 + (TAU * cycles + 7.0 * time_constants.sqrt()) as usize;
    let node =
        |index: usize| span.middle() - span.length / 2.0 * (PI * index as f64 / last as f64).cos();
    (0..=last).map(node).collect()
}

impl<'a> Segments<'a> {
    /// No pixel's signal is ever off by more than `tolerance`.
    pub fn of_signal(model: &'a OffResonance, tolerance: f64) -> Result<Option<Self>> {
        Self::new(model, 1.0, tolerance, usize::MAX)
    }

    /// The same for one pixel's signal times the conjugate of another's, with at most `most` segments.
    /// `None` if they are more, or choosing them does not fit in memory.
    pub fn of_products(model: &'a OffResonance, tolerance: f64, most: usize) -> Option<Self> {
        Self::new(model, 2.0, tolerance, most).ok()?
    }

    fn new(
        model: &'a OffResonance,
        factors: f64,
        tolerance: f64,
        most: usize,
    ) -> Result<Option<Self>> {
        let (field, times) = (Span::of(&model.field), Span::of(&model.times));
        let decay = model.decay.as_ref().map(Span::of).unwrap_or_default();
        let hertz = Span {
            start: 0.0,
            length: factors * field.length / 2.0,
        };
        let rates = Span {
            start: factors * decay.start,
            length: factors * decay.length,
        };
        let (cycles, time_constants) = (hertz.length * times.length, rates.end() * times.length);
        let hertz = nodes(hertz, cycles / 2.0, 0.0);
        let rates = nodes(rates, 0.0, time_constants);
        let nodes = nodes(
            Span {
                start: 0.0,
                ..times
            },
            cycles,
            time_constants,
        );
        let signal = |(node, column): (usize, usize)| {
            let (part, frequency, rate) = (
                column % 2,
                column / 2 % hertz.len(),
                column / 2 / hertz.len(),
            );
            let (sine, cosine) =
                (TAU * hertz[frequency] * (nodes[node] - times.length / 2.0)).sin_cos();
            [cosine, sine][part] * (-rates[rate] * nodes[node]).exp()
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

    /// Each pixel's signal at the time of a segment, without the carrier.
    pub fn in_space<T: Real>(&self, segment: usize) -> Result<ArrayD<Complex<T>>> {
        let OffResonance { field, decay, .. } = self.model;
        let time = self.start + self.nodes[self.skeleton.rows[segment]];
        let [hertz, rates] =
            [Some(field), decay.as_ref()].map(|map| map.and_then(|map| map.as_slice()));
        let mut signals = zeroed_vec(field.len())?;
        (signals.par_iter_mut().enumerate()).for_each(|(pixel, signal)| {
            let [hertz, rate] = [hertz, rates].map(|map| map.map_or(0.0, |map| map[pixel]));
            *signal =
                narrowed(Complex64::new(-rate * time, -TAU * (hertz - self.carrier) * time).exp());
        });
        shaped(field.shape(), signals)
    }

    /// `[segment, sample]`: the share of each segment in each of `samples`. Complex shares put the
    /// carrier back, which cancels in a product.
    pub fn in_time<E: Element>(&self, samples: &[usize]) -> Result<ArrayD<E>> {
        let mut shares = zeroed_vec(samples.len() * self.count())?;
        (shares.par_chunks_mut(self.count()).zip(samples)).for_each_init(
            Vec::new,
            |sums, (shares, &sample)| {
                let time = self.model.times[sample];
                let carrier = Complex64::cis(if E::IS_COMPLEX {
                    -TAU * self.carrier * time
                } else {
                    0.0
                });
                self.interpolate(time - self.start, sums);
                (shares.iter_mut().zip(&*sums))
                    .for_each(|(share, &sum)| *share = narrowed(carrier * sum));
            },
        );
        Ok(shaped(&[samples.len(), self.count()], shares)?.reversed_axes())
    }

    /// The barycentric formula, between the nodes' shares.
    fn interpolate(&self, time: f64, sums: &mut Vec<f64>) {
        let nearest =
            (self.nodes.iter().map(|node| (time - node).abs())).fold(f64::INFINITY, f64::min);
        let mut total = 0.0;
        sums.clear();
        sums.resize(self.count(), 0.0);
        for (index, (node, shares)) in self
            .nodes
            .iter()
            .zip(self.skeleton.shares.rows())
            .enumerate()
        {
            let is_end = index == 0 || index + 1 == self.nodes.len();
            let closeness = if time == *node {
                1.0
            } else {
                nearest / (time - node)
            };
            let weight = closeness * [1.0, -1.0][index % 2] * if is_end { 0.5 } else { 1.0 };
            (sums.iter_mut().zip(shares)).for_each(|(sum, share)| *sum += weight * share);
            total += weight;
        }
        sums.iter_mut().for_each(|sum| *sum /= total);
    }
}
