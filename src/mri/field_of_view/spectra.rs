//! How far an object reaches, from oversampled readouts.
//!
//! Along a readout, a point at `r` fields of view from the centre turns by `r · Δk` cycles from sample to
//! sample. So the spectrum of a run of samples shows how far the object reaches in that direction.

use std::f64::consts::TAU;

use ndarray::{Array1, ArrayD, ArrayViewD, Axis, Dimension, IxDyn, indices};
use rayon::prelude::*;

use super::{Margin, lengthened};
use crate::mri::kspace::Sampling;
use crate::mri::partition::CoilPartition;
use crate::mri::{Array, root_sum_of_squares};
use crate::{DeviceArray, Real, Result};

/// In cycles per field of view. A longer step is a jump, or is too coarse to record anything outside.
const LONGEST_STEP: f64 = 0.85;
/// The samples of one run: the first of these that most readouts have.
const RUN_LENGTHS: [usize; 7] = [256, 192, 128, 96, 64, 48, 32];
/// How far a readout is followed to each side.
const MOST_WALK: usize = 4096;
/// The runs that are looked at, by the number of axes. Some must lie near each axis.
const RUNS: [usize; 3] = [4, 64, 256];
/// The bins by which Blackman's window blurs a spectrum.
const BLUR: f64 = 3.0;
/// The mean of that window's squares.
const WINDOW_POWER: f64 = 0.305;
/// A bin is signal by as much as it exceeds its spectrum's noise times this.
const NOISE_PEAK: f64 = 30.0;
/// A run may have this share of a typical run's amplitude outside.
const MOST_OUTSIDE: f64 = 0.02;
/// The field of view grows in quarters, up to twice its length.
const QUARTERS: usize = 4;
/// A run is straight if its ends lie this share of its length apart.
const STRAIGHT: f64 = 0.99;
/// A run lies along an axis if it moves along no other by this share as much.
const MOST_SLOPE: f64 = 0.15;
/// An object touches a border if it reaches this share of the way there.
const NEAR_BORDER: f64 = 0.98;
/// With fewer bins from the centre to a border, the blur alone makes an object seem to touch it.
const LEAST_TO_BORDER: f64 = 5.0 * BLUR;

pub(super) struct Extent {
    /// The least with the same pixels that holds what the readouts show.
    pub shape: Vec<usize>,
    /// A curved run shows only what lies beyond the image's corners, and a coarse one nothing.
    pub is_certain: bool,
}

/// A trajectory in cycles per field of view, walked along one of its axes of samples.
struct Walk<'a, T> {
    sampling: &'a Sampling<T>,
    /// `[sample][axis]`, and what turns them into cycles.
    points: &'a [f64],
    per_unit: Vec<f64>,
    stride: usize,
}

impl<'a, T: Real> Walk<'a, T> {
    fn new(sampling: &'a Sampling<T>, stride: usize) -> Self {
        let (axes, trajectory) = (sampling.shape.iter().enumerate(), &sampling.trajectory);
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

    fn cycles(&self, sample: usize) -> [f64; 3] {
        let point = &self.points[sample * self.per_unit.len()..];
        [0, 1, 2].map(|axis| {
            self.per_unit
                .get(axis)
                .map_or(0.0, |factor| factor * point[axis])
        })
    }

    /// The magnitudes of the step from a sample to the next.
    fn step(&self, sample: usize) -> [f64; 3] {
        let (from, to) = (self.cycles(sample), self.cycles(sample + self.stride));
        [0, 1, 2].map(|axis| (to[axis] - from[axis]).abs())
    }

    fn is_straight(&self, run: &[usize]) -> bool {
        let (last, earlier) = run.split_last().expect("a run has samples");
        let (from, to) = (self.cycles(run[0]), self.cycles(*last));
        let walked: f64 = earlier.iter().map(|&at| length(self.step(at))).sum();
        length([0, 1, 2].map(|axis| to[axis] - from[axis])) >= STRAIGHT * walked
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
            && (f64::MIN_POSITIVE..=LONGEST_STEP).contains(&length(self.step(sample)))
    }

    /// The samples of the readout that holds `seed`.
    fn readout(&self, seed: usize) -> Vec<usize> {
        let earlier = (1..=MOST_WALK).map_while(|steps| seed.checked_sub(steps * self.stride));
        let first = earlier
            .take_while(|&sample| self.continues_after(sample))
            .last();
        let starts = (first.unwrap_or(seed)..)
            .step_by(self.stride)
            .take(2 * MOST_WALK);
        let later = starts.take_while(|&sample| self.continues_after(sample));
        let later = later.map(|sample| sample + self.stride);
        [first.unwrap_or(seed)].into_iter().chain(later).collect()
    }

    /// Runs of one length, each where its readout is nearest the centre of k-space. There are none unless
    /// readouts are oversampled.
    fn runs(&self) -> Vec<Vec<usize>> {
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
                .map(|&sample| length(self.cycles(sample)))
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

fn length(vector: [f64; 3]) -> f64 {
    vector.iter().map(|part| part * part).sum::<f64>().sqrt()
}

/// `[runs, bins]`: the power of all coils in each run's spectrum, less the noise, and relative to a typical run.
fn powers<T: Real>(
    runs: &[Vec<usize>],
    samples: &Array<T>,
    coils: &CoilPartition,
) -> Result<ArrayD<f64>> {
    let (mut picked, count) = (samples.picked(&runs.concat())?, runs[0].len());
    picked.unscale(coils.norm(picked.norm()?)?)?;
    // The spectra, and then the samples themselves.
    let mut both = ArrayD::zeros(IxDyn(&[2, runs.len(), count]));
    if !picked.is_empty() {
        let power_of = |values: &mut Array<T>| {
            values.reshape(&[coils.own().len(), runs.len(), count])?;
            let amplitudes = root_sum_of_squares(values)?.to_host()?;
            Result::Ok(amplitudes.mapv(|amplitude| amplitude.into().powi(2)))
        };
        both.index_axis_mut(Axis(0), 1)
            .assign(&power_of(&mut picked)?);
        let blackman = Array1::from_shape_fn(count, |at| {
            let angle = TAU * (at as f64 + 0.5) / count as f64;
            T::rounded(0.42 - 0.5 * angle.cos() + 0.08 * (2.0 * angle).cos())
        });
        picked.reshape(&[picked.len() / count, count])?;
        picked.multiply(&DeviceArray::from_host(picked.device(), &blackman)?)?;
        let mut spectra = picked.partial_dft(&[count], &[-(count as f64)])?;
        both.index_axis_mut(Axis(0), 0)
            .assign(&power_of(&mut spectra)?);
    }
    let values = both.as_slice_mut().expect("it is in row-major order");
    coils.sum_values(values)?;
    // A spectrum's lower quartile is noise unless the object fills it. Most samples are faint even then.
    let of_samples = &mut values[runs.len() * count..];
    let median = *(of_samples.select_nth_unstable_by(of_samples.len() / 2, f64::total_cmp)).1;
    let most_noise = median * WINDOW_POWER * count as f64;
    let mut powers = both.index_axis_move(Axis(0), 0);
    let typical = (powers.sum() / runs.len() as f64).max(f64::MIN_POSITIVE);
    for mut spectrum in powers.outer_iter_mut() {
        let mut sorted: Vec<_> = spectrum.iter().copied().collect();
        let noise = most_noise.min(*sorted.select_nth_unstable_by(count / 4, f64::total_cmp).1);
        spectrum.mapv_inplace(|power| (power - NOISE_PEAK * noise).max(0.0) / typical);
    }
    Ok(powers)
}

/// The axis along which a run with these `steps` lies, if any, and the quarters by which that must grow
/// so that the object in the run's `spectrum` does not touch both its borders.
fn quarters_to_clear(steps: &[[f64; 3]], spectrum: ArrayViewD<'_, f64>) -> Option<(usize, usize)> {
    let longest = [0, 1, 2].map(|axis| steps.iter().map(|step| step[axis]).fold(0.0, f64::max));
    let along = (0..3).find(|&along| {
        (0..3).all(|axis| axis == along || longest[axis] < MOST_SLOPE * longest[along])
    })?;
    let count = spectrum.len();
    let to_border = longest[along] * count as f64 / 2.0;
    if to_border < LEAST_TO_BORDER {
        return None;
    }
    let touches = |more: usize, side: f64| {
        let border = NEAR_BORDER * width(more) * to_border;
        let bins = spectrum.iter().enumerate();
        let beyond = bins.filter(|&(bin, _)| side * (bin as f64 - (count / 2) as f64) > border);
        beyond.map(|(_, power)| power).sum::<f64>() > MOST_OUTSIDE * MOST_OUTSIDE
    };
    let spanned = (0..QUARTERS).take_while(|&more| touches(more, -1.0) && touches(more, 1.0));
    Some((along, spanned.count()))
}

/// In fields of view, with so many quarters `more`.
fn width(more: usize) -> f64 {
    1.0 + more as f64 / QUARTERS as f64
}

/// The `sampling` has samples.
pub(super) fn extent<T: Real>(
    sampling: &Sampling<T>,
    samples: &Array<T>,
    coils: &CoilPartition,
    margin: Margin,
) -> Result<Extent> {
    let (shape, axes) = (&sampling.shape, sampling.trajectory.sample_shape());
    let strides = (0..axes.len())
        .rev()
        .map(|axis| axes[axis + 1..].iter().product());
    let mut walks = strides
        .map(|stride| Walk::new(sampling, stride))
        .map(|walk| (walk.runs(), walk));
    let Some((runs, walk)) = walks.find(|(runs, _)| !runs.is_empty()) else {
        return Ok(Extent {
            shape: shape.clone(),
            is_certain: false,
        });
    };
    let powers = powers(&runs, samples, coils)?;
    let count = runs[0].len();
    let steps = |run: &Vec<usize>| {
        run[..count - 1]
            .iter()
            .map(|&sample| walk.step(sample))
            .collect::<Vec<_>>()
    };
    let steps: Vec<_> = runs.par_iter().map(steps).collect();

    let holds = |quarters: &[usize]| {
        // The blur may hide an edge just outside. It must not do so again once the shape grows.
        let blur = if quarters.iter().all(|&more| more == 0) {
            BLUR
        } else {
            1.0
        };
        let reach = |step: &[f64; 3]| -> f64 {
            quarters
                .iter()
                .zip(step)
                .map(|(&more, step)| width(more) * step / 2.0)
                .sum()
        };
        steps
            .iter()
            .zip(powers.axis_iter(Axis(0)))
            .all(|(steps, spectrum)| {
                let edge = steps.iter().map(reach).fold(0.0, f64::max) * count as f64 + blur;
                let bins = spectrum.iter().enumerate();
                let outside = bins.filter(|(bin, _)| bin.abs_diff(count / 2) as f64 > edge);
                outside.map(|(_, power)| power).sum::<f64>() <= MOST_OUTSIDE * MOST_OUTSIDE
            })
    };
    let mut choices: Vec<_> = indices(vec![QUARTERS + 1; shape.len()])
        .into_iter()
        .collect();
    if margin == Margin::ForMaps && coils.total() > 1 {
        for (steps, spectrum) in steps.iter().zip(powers.outer_iter()) {
            if let Some((axis, least)) = quarters_to_clear(steps, spectrum) {
                choices.retain(|quarters| quarters[axis] >= least);
            }
        }
    }
    choices.sort_by_key(|quarters| {
        quarters
            .slice()
            .iter()
            .map(|more| QUARTERS + more)
            .product::<usize>()
    });
    let chosen = choices.iter().find(|quarters| holds(quarters.slice()));
    let quarters = chosen.unwrap_or(&choices[choices.len() - 1]).slice();
    let axes = shape.iter().zip(quarters);
    Ok(Extent {
        shape: axes
            .map(|(&length, &more)| lengthened(length, more))
            .collect(),
        is_certain: walk.is_straight(&runs[runs.len() / 2]),
    })
}
