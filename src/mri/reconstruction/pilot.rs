//! A first, nearly plain fit. What it leaves of the samples is their noise, and it is the start.

use std::sync::Arc;

use super::Reconstruction;
use super::inputs::Inputs;
use crate::linalg::{Operator, random};
use crate::mri::Encoding;
use crate::mri::level::{median_magnitude, signal_level};
use crate::scalar::widened;
use crate::solve::LeastSquares;
use crate::{Complex, DeviceArray, Real, Result};

const PILOT_ITERATIONS: usize = 15;
pub(super) const PILOT_LAMBDA: f64 = 1e-3;

/// A fit that leaves less of pure noise than this has no redundancy to tell it by. This share of a
/// typical sample, which lies far out in k-space, then counts as noise.
const LEAST_LEFT: f64 = 0.2;
const NOISE_IN_SAMPLES: f64 = 0.5;

fn ratio(above: f64, below: f64) -> f64 {
    if below == 0.0 { 0.0 } else { above / below }
}

/// 1 where `x` is not zero.
pub(super) fn support<T: Real>(x: &DeviceArray<T>) -> Result<DeviceArray<T>> {
    let mut ones = x.try_clone()?;
    ones.divide_or_zero(x).map(|()| ones)
}

/// The standard deviation of the noise in one sample, from what a fit leaves, which it uses up.
///
/// The model's errors are far larger where the signal is, and can only add to it. So this is the less of
/// two estimates: one that discounts the crowded centre by its weights, and one from the median.
fn deviation<T: Real>(
    misfit: &mut DeviceArray<Complex<T>>,
    weights: &DeviceArray<T>,
) -> Result<f64> {
    // The median magnitude of complex Gaussian noise is √ln 2 of its deviation.
    let robust = median_magnitude(misfit, weights)? / std::f64::consts::LN_2.sqrt();
    misfit.multiply(weights)?;
    let total = weights.norm()?.into() * (misfit.shape()[0] as f64).sqrt();
    Ok(robust.min(ratio(misfit.norm()?.into(), total)))
}

/// The problem's sizes, and a rough solution.
pub(super) struct Pilot<T> {
    pub image: DeviceArray<Complex<T>>,
    /// The level of `AᴴWy`, and the noise in it relative to that.
    pub gradient: f64,
    pub noise: f64,
    /// What `AᴴWA` multiplies the object by.
    pub gain: f64,
    /// The noise in one sample.
    sigma: f64,
}

impl<T: Real> Reconstruction<'_, T> {
    pub(super) fn pilot(
        &self,
        encoding: &Encoding<T>,
        inputs: &Inputs<T>,
        sensitivity: &DeviceArray<T>,
    ) -> Result<Pilot<T>> {
        let (samples, level) = (&inputs.samples, signal_level(sensitivity)?);
        let Some(frames) = self.separate_frames() else {
            let factor = self.basis.map_or(1.0, |basis| {
                let norm = basis.fold(0f64, |norm, &factor| norm.hypot(widened(factor).norm()));
                norm / (basis.len() as f64).sqrt()
            });
            return Pilot::new(encoding, samples, &inputs.weights, level * factor, None);
        };
        // One frame has too few samples to fill k-space or to tell noise by, so all start from a still.
        let mut weights = self
            .density(&inputs.trajectory)
            .weights(encoding.device())?;
        weights.multiply(&support(&inputs.weights)?)?;
        let still = self
            .still_encoding(&inputs.trajectory)
            .device_maps(Arc::clone(encoding.shared_maps()));
        let still = Pilot::new(
            &still.build(encoding.device())?,
            samples,
            &weights,
            level,
            None,
        )?;
        Pilot::new(
            encoding,
            samples,
            &inputs.weights,
            level / (frames.count() as f64).sqrt(),
            Some(still),
        )
    }
}

impl<T: Real> Pilot<T> {
    /// `element` is the typical size of the encoding's elements, as a root mean square over samples.
    fn new(
        encoding: &Encoding<T>,
        samples: &DeviceArray<Complex<T>>,
        weights: &DeviceArray<T>,
        element: f64,
        still: Option<Self>,
    ) -> Result<Self> {
        let (mut work, mut roots) = (samples.try_clone()?, weights.try_clone()?);
        let mut image = DeviceArray::zeros(encoding.device(), &encoding.input_shape())?;
        roots.sqrt()?;
        work.multiply(weights)?;
        encoding.adjoint_into(&work, &mut image)?;
        let gradient = signal_level(&image)?;
        image.normalise()?;
        encoding.forward_into(&image, &mut work)?;
        work.multiply(&roots)?;
        let gain = work.norm()?.into().powi(2);

        match &still {
            Some(still) => image.assign_populated(&still.image),
            None => image.fill(Complex::from(T::zero())),
        }?;
        let mut solver = (LeastSquares::new(encoding).weights(weights))
            .lambda(PILOT_LAMBDA * gain)
            .iterations(PILOT_ITERATIONS);
        let mut misfit = |y: &DeviceArray<Complex<T>>, x: &mut DeviceArray<Complex<T>>| {
            solver.solve(y, x)?;
            encoding.forward_into(x, &mut work)?;
            work.axpy(-T::one(), y)?;
            deviation(&mut work, weights)
        };
        let mut sigma = misfit(samples, &mut image)?;
        if samples.len() <= 2 * image.len() {
            let mut noise = random(encoding.device(), samples.shape(), 0)?;
            if misfit(&noise, &mut image.zeros_like()?)?
                < LEAST_LEFT * deviation(&mut noise, weights)?
            {
                noise.assign(samples)?;
                sigma = NOISE_IN_SAMPLES * deviation(&mut noise, weights)?;
            }
        }
        let sigma = still.map_or(sigma, |still| sigma.min(still.sigma));
        let per_pixel = sigma * weights.norm()?.into() * element;
        // Fewer samples than pixels leave the noise in fewer coefficients.
        let effective_samples = ratio(roots.norm()?.into().powi(2), weights.norm()?.into()).powi(2);
        let coverage = (effective_samples / image.len() as f64).min(1.0);
        let noise = ratio(per_pixel, gradient * coverage.sqrt());
        Ok(Self {
            image,
            gradient,
            noise,
            gain,
            sigma,
        })
    }
}
