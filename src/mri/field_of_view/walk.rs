//! Finds the runs of finely spaced samples that oversampled readouts are made of.

use rayon::prelude::*;

use crate::Real;
use crate::mri::kspace::Sampling;
use crate::vector::{Vector, difference, norm};

/// In cycles per field of view. A longer step is a jump, or is too coarse to record anything outside.
const LONGEST_STEP: f64 = 0.85;
/// The samples of one run: the first of these that most readouts have.
const RUN_LENGTHS: [usize; 7] = [256, 192, 128, 96, 64, 48, 32];
/// How far a readout is followed to each side.
const MAX_WALK: usize = 4096;
/// The runs that are looked at, by the number of axes. Some must lie near each axis.
const RUNS: [usize; 3] = [4, 64, 256];
/// A run is straight if its ends lie this share of its length apart.
const STRAIGHT: f64 = 0.99;

/// A trajectory in cycles per field of view, walked along one of its axes of samples.
pub(super) struct Walk<'a, T> {
    sampling: &'a Sampling<T>,
    /// `[sample][axis]`, and what turns them into cycles.
    points: &'a [f64],
    per_unit: Vec<f64>,
    stride: usize,
}

impl<'a, T: Real> Walk<'a, T> {
    pub fn new(sampling: &'a Sampling<T>, stride: usize) -> Self {
        let trajectory = &sampling.trajectory;
        let axes = sampling.shape.iter().enumerate();
        Self {
            sampling,
            points: trajectory
                .points()
                .to_slice()
                .expect("it is in row-major order"),
            per_unit: axes
                .map(|(axis, &length)| trajectory.cycles_per_unit(axis, length))
                .collect(),
            stride,
        }
    }

    fn cycles(&self, sample: usize) -> Vector {
        let point = &self.points[sample * self.per_unit.len()..];
        [0, 1, 2].map(|axis| {
            self.per_unit
                .get(axis)
                .map_or(0.0, |factor| factor * point[axis])
        })
    }

    /// The magnitudes of the step from a sample to the next.
    pub fn step(&self, sample: usize) -> Vector {
        let (from, to) = (self.cycles(sample), self.cycles(sample + self.stride));
        difference(to, from).map(f64::abs)
    }

    pub fn is_straight(&self, run: &[usize]) -> bool {
        let (last, earlier) = run.split_last().expect("a run has samples");
        let (from, to) = (self.cycles(run[0]), self.cycles(*last));
        let walked: f64 = earlier.iter().map(|&at| norm(self.step(at))).sum();
        norm(difference(to, from)) >= STRAIGHT * walked
    }

    fn continues_after(&self, sample: usize) -> bool {
        let is_used = |sample: usize| {
            self.sampling
                .weights
                .as_ref()
                .is_none_or(|weights| weights[sample] > T::zero())
        };
        let next = sample + self.stride;
        next < self.sampling.len()
            && is_used(sample)
            && is_used(next)
            && (f64::MIN_POSITIVE..=LONGEST_STEP).contains(&norm(self.step(sample)))
    }

    /// The samples of the readout that holds `seed`.
    fn readout(&self, seed: usize) -> Vec<usize> {
        let earlier = (1..=MAX_WALK).map_while(|steps| seed.checked_sub(steps * self.stride));
        let first = earlier
            .take_while(|&sample| self.continues_after(sample))
            .last()
            .unwrap_or(seed);
        let starts = (first..).step_by(self.stride).take(2 * MAX_WALK);
        let later = starts.take_while(|&sample| self.continues_after(sample));
        let later = later.map(|sample| sample + self.stride);
        std::iter::once(first).chain(later).collect()
    }

    /// Runs of one length, each where its readout is nearest the centre of k-space. There are none unless
    /// readouts are oversampled.
    pub fn runs(&self) -> Vec<Vec<usize>> {
        let mut random = fastrand::Rng::with_seed(0);
        let seeds: Vec<_> = (0..RUNS[self.sampling.shape.len() - 1])
            .map(|_| random.u64(..self.sampling.len() as u64) as usize)
            .collect();
        let mut readouts: Vec<_> = seeds.par_iter().map(|&seed| self.readout(seed)).collect();
        readouts.sort_by_key(Vec::len);
        let usual = readouts[readouts.len() / 2].len();
        let Some(count) = RUN_LENGTHS.into_iter().find(|&count| count <= usual) else {
            return Vec::new();
        };
        readouts.retain(|readout| readout.len() >= count);
        let central = |readout: Vec<usize>| {
            let radii = readout
                .iter()
                .map(|&sample| norm(self.cycles(sample)))
                .enumerate();
            let nearest = radii
                .min_by(|a, b| a.1.total_cmp(&b.1))
                .map_or(0, |(at, _)| at);
            let first = nearest.saturating_sub(count / 2).min(readout.len() - count);
            readout[first..first + count].to_vec()
        };
        readouts.into_par_iter().map(central).collect()
    }
}
