//! The iterative methods, and how they choose `λ`.

use std::ops::ControlFlow;

use super::inputs::Inputs;
use super::{Method, Reconstruction};
use crate::linalg::{Operator, Wavelet};
use crate::mri::{Sense, root_sum_of_squares};
use crate::solve::{Fista, L1Wavelet, LeastSquares, Progress, Prox, Report, TotalVariation};
use crate::{Complex, DeviceArray, Element, Real, Result};

/// A first, nearly plain fit. What it leaves of the samples is their noise, and it is the start.
const PILOT_ITERATIONS: usize = 15;
const PILOT_LAMBDA: f64 = 1e-3;

/// Less noise than this, relative to the scale, counts as this much: aliasing needs a penalty too.
const LEAST_NOISE: f64 = 0.004;

/// `λ` over the noise for the L1 penalties, and over its square, relative to the scale, for
/// Tikhonov's. They are near the best for simulated scans of several objects and noise levels.
const WAVELET: f64 = 1.0;
const TOTAL_VARIATION: f64 = 0.6;
const TIKHONOV: f64 = 40.0;

/// A larger Tikhonov penalty would visibly darken the image.
const MOST_TIKHONOV: f64 = 0.1;

/// The picture has stopped changing by then.
const TOLERANCE: f64 = 1e-5;

/// What an iterative method found and chose.
#[derive(Debug)]
pub(super) struct Solved {
    pub noise: f64,
    pub lambda: f64,
    pub report: Report,
}

/// The mean magnitude, with each element counted by its own, so that the background does not count.
pub(super) fn level<E: Element>(x: &DeviceArray<E>) -> Result<f64> {
    let mut roots = DeviceArray::<E::Real>::zeros(x.device(), x.shape())?;
    roots.assign_magnitude(x)?;
    roots.sqrt()?;
    Ok(ratio(x.norm()?.into(), roots.norm()?.into()).powi(2))
}

fn ratio(above: f64, below: f64) -> f64 {
    if below == 0.0 { 0.0 } else { above / below }
}

/// 1 where `x` is not zero.
fn support<T: Real>(x: &DeviceArray<T>) -> Result<DeviceArray<T>> {
    let mut ones = x.try_clone()?;
    ones.divide_or_zero(x).map(|()| ones)
}

/// The standard deviation of the noise in one sample, from what a fit leaves.
///
/// The model's errors are far larger where the signal is, and can only add to it. So this is the less of
/// two estimates: one that discounts the crowded centre by its weights, and one that clips outliers.
fn deviation<T: Real>(
    mut misfit: DeviceArray<Complex<T>>,
    weights: &DeviceArray<T>,
) -> Result<f64> {
    const ROUNDS: usize = 20;
    /// In root mean squares, and what that leaves of complex Gaussian noise.
    const CLIP: f64 = 1.5;
    const LEFT: f64 = 0.924;
    let mean = |misfit: &DeviceArray<Complex<T>>, weights: &DeviceArray<T>| {
        let total = weights.norm()?.into() * (misfit.shape()[0] as f64).sqrt();
        Result::Ok(ratio(misfit.norm()?.into(), total))
    };
    let counts = support(weights)?;
    misfit.multiply(weights)?;
    let weighted = mean(&misfit, weights)?;
    misfit.divide_or_zero(weights)?;
    for _ in 0..ROUNDS {
        misfit.clip_magnitudes(T::rounded(CLIP * mean(&misfit, &counts)?))?;
    }
    Ok(weighted.min(mean(&misfit, &counts)? / LEFT))
}

/// The problem's sizes, and a rough solution.
struct Pilot<T> {
    image: DeviceArray<Complex<T>>,
    /// The level of `AᴴWy`, and the noise in it relative to that.
    gradient: f64,
    noise: f64,
    /// What `AᴴWA` multiplies the object by.
    gain: f64,
}

impl<T: Real> Pilot<T> {
    fn new(sense: &Sense<T>, inputs: &Inputs<T>, sensitivity: &DeviceArray<T>) -> Result<Self> {
        let Inputs {
            samples, weights, ..
        } = inputs;
        let (mut work, mut roots) = (samples.try_clone()?, weights.try_clone()?);
        let mut image = DeviceArray::zeros(sense.device(), &sense.input_shape())?;
        roots.sqrt()?;
        work.multiply(weights)?;
        sense.adjoint_into(&work, &mut image)?;
        let gradient = level(&image)?;
        image.normalise()?;
        sense.forward_into(&image, &mut work)?;
        work.multiply(&roots)?;
        let gain = work.norm()?.into().powi(2);

        image.fill(Complex::from(T::zero()))?;
        (LeastSquares::new(sense)
            .weights(weights)
            .lambda(PILOT_LAMBDA * gain))
        .iterations(PILOT_ITERATIONS)
        .solve(samples, &mut image)?;
        sense.forward_into(&image, &mut work)?;
        work.axpy(-T::one(), samples)?;
        let per_pixel = deviation(work, weights)? * weights.norm()?.into() * level(sensitivity)?;
        // Fewer samples than pixels leave the noise in fewer coefficients.
        let effective_samples = ratio(roots.norm()?.into().powi(2), weights.norm()?.into()).powi(2);
        let coverage = (effective_samples / image.len() as f64).min(1.0);
        let noise = ratio(per_pixel, gradient * coverage.sqrt());
        Ok(Self {
            image,
            gradient,
            noise,
            gain,
        })
    }
}

impl<T: Real> Reconstruction<'_, T> {
    pub(super) fn iterate(
        &mut self,
        sense: &Sense<T>,
        inputs: &Inputs<T>,
    ) -> Result<(DeviceArray<Complex<T>>, Solved)> {
        let sensitivity = root_sum_of_squares(sense.maps())?;
        let Pilot {
            mut image,
            gradient,
            noise,
            gain,
        } = Pilot::new(sense, inputs, &sensitivity)?;
        let counted = noise.max(LEAST_NOISE);
        let lambda = self.strength
            * match self.method {
                Method::Wavelet => WAVELET * counted * gradient,
                Method::TotalVariation => TOTAL_VARIATION * counted * gradient,
                _ => (TIKHONOV * counted * counted).clamp(PILOT_LAMBDA, MOST_TIKHONOV) * gain,
            };
        let regulariser: Option<Box<dyn Prox<Complex<T>>>> = match self.method {
            Method::Wavelet => {
                // With cycle spinning, Haar's does as well as longer ones on anatomy, and far better
                // on few spokes.
                let wavelet = Wavelet::builder(&self.shape)
                    .order(1)
                    .build(sense.device())?;
                Some(Box::new(L1Wavelet::new(wavelet, lambda)))
            }
            Method::TotalVariation => {
                Some(Box::new(TotalVariation::isotropic(lambda).iterations(5)))
            }
            _ => None,
        };
        let callback = |progress: &Progress<'_, Complex<T>>| match &mut self.callback {
            Some(callback) => callback(progress),
            None => ControlFlow::Continue(()),
        };
        let (y, weights) = (&inputs.samples, &inputs.weights);
        let report = match regulariser {
            Some(regulariser) => (Fista::new(sense, regulariser).weights(weights))
                .iterations(self.iterations)
                .tolerance(TOLERANCE)
                .callback(callback)
                .solve(y, &mut image),
            None => (LeastSquares::new(sense).lambda(lambda).weights(weights))
                .iterations(self.iterations)
                .tolerance(TOLERANCE)
                .callback(callback)
                .solve(y, &mut image),
        }?;
        // Where no coil sees anything, the penalty alone has filled the image in.
        image.multiply(&support(&sensitivity)?)?;
        Ok((
            image,
            Solved {
                noise,
                lambda,
                report,
            },
        ))
    }
}
