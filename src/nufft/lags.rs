//! The transform of all lags between two pixels: an image twice as long.
//!
//! Where memory is short it comes in parts, with the even or the odd lags along each axis. A part has
//! the image's own shape and sees twice the frequencies, and odd lags add a phase to each sample.

use std::f64::consts::TAU;

use ndarray::aview1;
use rayon::prelude::*;

use super::points::Points;
use super::{BYTES_PER_SAMPLE, Nufft, NufftBuilder, Trajectory};
use crate::cpu::zeroed_vec;
use crate::fft::Runs;
use crate::scalar::narrowed;
use crate::{Complex, Device, DeviceArray, Real, Result};

type Array<T> = DeviceArray<Complex<T>>;

/// The most that the lags of a series may take at once. So much work gains nothing from fewer launches.
const MAX_SERIES_BYTES: u64 = 1 << 31;

pub(crate) struct Lags<T> {
    nufft: Nufft<T>,
    shape: Vec<usize>,
    /// In parts: each long axis, with the phase of a lag of 1 in every sample.
    steps: Vec<(usize, Array<T>)>,
}

/// How much longer than the image the lags are. An axis of one pixel has only the lag 0, and is left
/// as it is unless all are such.
pub(super) fn factors(shape: &[usize]) -> Vec<usize> {
    let mut factors: Vec<_> = shape.iter().map(|&length| length.min(2)).collect();
    if !factors.contains(&2) {
        factors[0] = 2;
    }
    factors
}

fn lengths(shape: &[usize]) -> Vec<usize> {
    let axes = shape.iter().zip(factors(shape));
    axes.map(|(length, factor)| length * factor).collect()
}

fn widening(shape: &[usize]) -> impl Iterator<Item = f64> {
    factors(shape).into_iter().map(|factor| factor as f64)
}

impl<T: Real> Lags<T> {
    /// Whether the lags, their spectrum and their grids are likely to outgrow the device.
    pub fn need_parts(
        shape: &[usize],
        samples: usize,
        reproducible: bool,
        device: &Device,
    ) -> Result<bool> {
        let long_axes = shape.iter().filter(|&&length| length > 1).count();
        let (parts, element) = (f64::from(1 << long_axes), size_of::<Complex<T>>() as f64);
        let pixels: f64 = shape.iter().map(|&length| length as f64).product();
        let images = (2.0 + parts) * parts * pixels * element;
        let steps = (long_axes * samples) as f64 * element;
        let needed = images + BYTES_PER_SAMPLE * samples as f64;
        Ok(long_axes > 0 && images > steps && needed > device.room(reproducible)? as f64)
    }

    /// Whether so many `frames` are better [taken at once](Self::of_frames). A small one alone would leave a GPU
    /// waiting for launches.
    pub fn take_frames_at_once(
        shape: &[usize],
        frames: usize,
        reproducible: bool,
        device: &Device,
    ) -> Result<bool> {
        let lags: f64 = lengths(shape).iter().map(|&length| length as f64).product();
        // With a grid and its residue, each twice as long.
        let copies = f64::from(1 + (2 << shape.len()));
        let bytes = frames as f64 * lags * copies * size_of::<Complex<T>>() as f64;
        let room = (device.room(reproducible)? / 4).min(device.most_bytes());
        let fits = bytes <= room.min(MAX_SERIES_BYTES) as f64;
        Ok(device.gpu().is_some() && shape.len() < 3 && frames > 1 && fits)
    }

    /// Those of all frames of a series, as `[frames, lags...]`. They take no other points.
    pub fn of_frames(
        shape: &[usize],
        trajectory: &Trajectory,
        frame_of_sample: &[usize],
        build: impl FnOnce(NufftBuilder<'_, T>) -> Result<Nufft<T>>,
    ) -> Result<Self> {
        let frames = frame_of_sample.iter().max().map_or(1, |last| last + 1);
        let points = trajectory
            .widened(widening(shape))?
            .with_indices(frame_of_sample)?;
        let builder = Nufft::builder(&[vec![frames], lengths(shape)].concat(), &points);
        Ok(Self {
            nufft: build(builder.untransformed(&[0]))?,
            shape: shape.to_vec(),
            steps: Vec::new(),
        })
    }

    /// `build` gives their transform its tolerance and its device.
    pub fn new(
        shape: &[usize],
        points: &Points<'_>,
        in_parts: bool,
        build: impl FnOnce(NufftBuilder<'_, T>) -> Result<Nufft<T>>,
    ) -> Result<Self> {
        let of = |nufft| Self {
            nufft,
            shape: shape.to_vec(),
            steps: Vec::new(),
        };
        if !in_parts {
            let widened = points.widened(widening(shape))?;
            return build(NufftBuilder::new(&lengths(shape), widened).runs(Runs::Few)).map(of);
        }
        let trajectory = points.on_host()?;
        let mut lags = of(build(Nufft::builder(shape, &trajectory.doubled(shape)?))?);
        lags.set_steps(&trajectory)?;
        Ok(lags)
    }

    pub fn set_points(&mut self, points: &Points<'_>) -> Result<()> {
        if self.steps.is_empty() {
            return self
                .nufft
                .set_frame(0, "points", &points.widened(widening(&self.shape))?);
        }
        let trajectory = points.on_host()?;
        self.nufft.set_points(&trajectory.doubled(&self.shape)?)?;
        self.set_steps(&trajectory)
    }

    fn set_steps(&mut self, trajectory: &Trajectory) -> Result<()> {
        let coordinates = trajectory.on_image(&self.shape)?;
        let mut phases = zeroed_vec::<Complex<T>>(trajectory.len())?;
        self.steps.clear();
        for axis in (0..self.shape.len()).filter(|&axis| self.shape[axis] > 1) {
            phases
                .par_iter_mut()
                .enumerate()
                .for_each(|(sample, phase)| {
                    let turns = coordinates.turns(sample, axis);
                    *phase = narrowed(Complex::cis(TAU * (turns.high + turns.low)));
                });
            let step = DeviceArray::from_host(self.nufft.device(), &aview1(&phases))?;
            self.steps.push((axis, step));
        }
        Ok(())
    }

    pub fn image_shape(&self) -> &[usize] {
        &self.shape
    }

    /// Scratch for one part's lags, and for the samples.
    pub fn arrays(&self) -> Result<[Array<T>; 2]> {
        let zeros = |shape: &[usize]| DeviceArray::zeros(self.nufft.device(), shape);
        Ok([
            zeros(self.nufft.shape())?,
            zeros(&[self.nufft.sample_count()])?,
        ])
    }

    pub fn parts(&self) -> usize {
        1 << self.steps.len()
    }

    /// Along each long axis, whether a part has the odd lags. It is empty if the lags are whole.
    pub fn parities(&self, part: usize) -> impl Iterator<Item = bool> + use<T> {
        (0..self.steps.len()).map(move |place| part >> place & 1 == 1)
    }

    fn odd_steps(&self, part: usize) -> impl Iterator<Item = &(usize, Array<T>)> {
        self.steps
            .iter()
            .zip(self.parities(part))
            .filter_map(|(step, is_odd)| is_odd.then_some(step))
    }

    /// The lags that a part has along an axis.
    pub fn along(&self, part: usize, axis: usize) -> impl Iterator<Item = isize> + use<T> {
        let all = self.nufft.shape();
        let length = all[all.len() - self.shape.len() + axis] as isize;
        let spacing = 1 + isize::from(!self.steps.is_empty());
        let first = isize::from(self.odd_steps(part).any(|step| step.0 == axis));
        (0..length).map(move |index| first + spacing * (index - length / 2))
    }

    /// A part of the adjoint of the weights, which are 1 by default. `samples` is only scratch.
    pub fn spread(
        &self,
        part: usize,
        weights: Option<&DeviceArray<T>>,
        [lags, samples]: &mut [Array<T>; 2],
    ) -> Result<()> {
        match weights {
            Some(weights) => samples.assign_real(weights)?,
            None => samples.fill(Complex::from(T::one()))?,
        }
        for (_, step) in self.odd_steps(part) {
            samples.multiply(step)?;
        }
        self.nufft.adjoint_into(samples, lags)
    }

    /// What a part adds to the samples.
    pub fn sample(&self, part: usize, [lags, samples]: &mut [Array<T>; 2]) -> Result<()> {
        self.nufft.forward_into(lags, samples)?;
        for (_, step) in self.odd_steps(part) {
            samples.multiply_conj(step)?;
        }
        Ok(())
    }
}
