//! A first, nearly plain fit. What it leaves of the samples is their noise, and it is the start.

use std::sync::Arc;

use super::Reconstruction;
use super::inputs::Inputs;
use crate::linalg::{Operator, random};
use crate::mri::Array;
use crate::mri::Encoding;
use crate::mri::level::{median_magnitudes, signal_level, support};
use crate::mri::share::Share;
use crate::scalar::widened;
use crate::solve::{Fit, LeastSquares};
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

/// What a pilot fits.
struct Problem<'a, T> {
    encoding: &'a Encoding<T>,
    samples: &'a Array<T>,
    coils: &'a Share,
    weights: &'a DeviceArray<T>,
}

/// The problem's sizes, and a rough solution.
pub(super) struct Pilot<'a, T: Real> {
    pub image: Array<T>,
    /// With its normal operator, and `AᴴWy`.
    pub fit: Fit<'a, Complex<T>>,
    pub projection: Array<T>,
    /// The level of `AᴴWy`, and the noise in it relative to that.
    pub gradient: f64,
    pub noise: f64,
    /// What `AᴴWA` multiplies the object by.
    pub gain: f64,
    /// The noise in one sample.
    sigma: f64,
}

/// One image for all frames, and the noise that it leaves in a sample.
pub(super) struct Still<T>(Array<T>, f64);

impl<T: Real> Reconstruction<'_, T> {
    /// One frame has too few samples to fill k-space or to tell noise by, so all start from a still.
    pub(super) fn still(
        &self,
        inputs: &Inputs<T>,
        maps: &Arc<Array<T>>,
        sensitivity: &DeviceArray<T>,
    ) -> Result<Option<Still<T>>> {
        if self.separate_frames().is_none() {
            return Ok(None);
        }
        let device = sensitivity.device();
        let mut weights = self.density(&inputs.trajectory, None, device)?;
        weights.multiply(&support(&inputs.weights)?)?;
        let builder = self
            .still_encoding(&inputs.trajectory)
            .device_maps(Arc::clone(maps));
        let encoding = builder.build(device)?;
        let problem = Problem {
            weights: &weights,
            ..Problem::new(&encoding, inputs)
        };
        let Pilot { image, sigma, .. } = problem.fit(signal_level(sensitivity)?, None)?;
        Ok(Some(Still(image, sigma)))
    }

    pub(super) fn pilot<'a>(
        &self,
        encoding: &'a Encoding<T>,
        inputs: &'a Inputs<T>,
        sensitivity: &DeviceArray<T>,
        still: Option<Still<T>>,
    ) -> Result<Pilot<'a, T>> {
        let factor = match (self.basis, self.frames) {
            (Some(basis), _) => {
                let norm = basis.fold(0f64, |norm, &factor| norm.hypot(widened(factor).norm()));
                norm / (basis.len() as f64).sqrt()
            }
            (None, Some(frames)) => (frames.count() as f64).sqrt().recip(),
            (None, None) => 1.0,
        };
        Problem::new(encoding, inputs).fit(signal_level(sensitivity)? * factor, still)
    }
}

impl<'a, T: Real> Problem<'a, T> {
    fn new(encoding: &'a Encoding<T>, inputs: &'a Inputs<T>) -> Self {
        Self {
            encoding,
            samples: &inputs.samples,
            coils: &inputs.coils.mixed,
            weights: &inputs.weights,
        }
    }

    /// `element` is the typical size of the encoding's elements, as a root mean square over samples.
    fn fit(&self, element: f64, still: Option<Still<T>>) -> Result<Pilot<'a, T>> {
        let (encoding, weights) = (self.encoding, self.weights);
        let mut fit = Fit::new(encoding);
        fit.set_weights(weights);
        let projection = fit.back_project(self.samples)?;
        let (gradient, gain) = (signal_level(&projection)?, self.gain(&projection)?);

        let (mut image, mut sigma) = (projection.zeros_like()?, f64::INFINITY);
        if let Some(Still(start, noise)) = still {
            image.assign_populated(&start)?;
            sigma = noise;
        }
        let has_few_samples = self.coils.total * weights.len() <= 2 * image.len();
        let mut trial = has_few_samples.then(|| self.trial()).transpose()?;
        let mut solver =
            (LeastSquares::of(fit).lambda(PILOT_LAMBDA * gain)).iterations(PILOT_ITERATIONS);
        solver.solve_projected(&projection, &mut image)?;
        let mut own = self.deviation(&image, self.samples)?;
        if let Some([noise, projection, fitted]) = &mut trial {
            let [of_noise, of_samples] = [noise, self.samples].map(|y| self.deviation(fitted, y));
            solver.solve_projected(projection, fitted)?;
            if self.deviation(fitted, noise)? < LEAST_LEFT * of_noise? {
                own = NOISE_IN_SAMPLES * of_samples?;
            }
        }
        let sigma = sigma.min(own);

        let (norm, mut roots): (f64, _) = (weights.norm()?.into(), weights.try_clone()?);
        roots.sqrt()?;
        // Fewer samples than pixels leave the noise in fewer coefficients.
        let effective_samples = ratio(roots.norm()?.into().powi(2), norm).powi(2);
        let coverage = (effective_samples / image.len() as f64).min(1.0);
        Ok(Pilot {
            noise: ratio(sigma * norm * element, gradient * coverage.sqrt()),
            fit: solver.into_fit(),
            image,
            projection,
            gradient,
            gain,
            sigma,
        })
    }

    /// What `AᴴWA` multiplies this image by.
    fn gain(&self, image: &Array<T>) -> Result<f64> {
        let (mut unit, mut roots, mut norm) = (image.try_clone()?, self.weights.try_clone()?, 0f64);
        unit.normalise()?;
        roots.sqrt()?;
        self.encoding.for_each_misfit(&unit, None, |_, samples| {
            samples.multiply(&roots)?;
            norm = norm.hypot(samples.norm()?.into());
            Ok(())
        })?;
        Ok(self.coils.ranks.norm(norm)?.powi(2))
    }

    /// Pure noise, which does not depend on how the coils are shared; its `AᴴWy`; and an image of zeros.
    fn trial(&self) -> Result<[Array<T>; 3]> {
        let mut noise = self.samples.zeros_like()?;
        for (index, coil) in self.coils.own.clone().enumerate() {
            noise.set_group(
                &random(noise.device(), self.weights.shape(), coil as u64)?,
                index,
            )?;
        }
        let projection = self.encoding.back_project(&noise, Some(self.weights))?;
        let zeros = projection.zeros_like()?;
        Ok([noise, projection, zeros])
    }

    /// The standard deviation of the noise in one sample, from what `x` leaves of `y`.
    ///
    /// The model's errors are far larger where the signal is, and can only add to it. So this is the less of
    /// two estimates: one that discounts the crowded centre by its weights, and one from the coils' medians.
    fn deviation(&self, x: &Array<T>, y: &Array<T>) -> Result<f64> {
        let Share { ranks, own, total } = self.coils;
        let (mut medians, mut norm) = (vec![0.0; *total], 0f64);
        self.encoding.for_each_misfit(x, Some(y), |first, misfit| {
            let places = medians[own.clone()].iter_mut().skip(first);
            (places.zip(median_magnitudes(misfit, self.weights)?))
                .for_each(|(place, median)| *place = median);
            misfit.multiply(self.weights)?;
            norm = norm.hypot(misfit.norm()?.into());
            Ok(())
        })?;
        ranks.sum_values(&mut medians)?;
        medians.sort_by(f64::total_cmp);
        let median = medians[(total - 1) / 2].midpoint(medians[total / 2]);
        // The median magnitude of complex Gaussian noise is √ln 2 of its deviation.
        let robust = median / std::f64::consts::LN_2.sqrt();
        let of_unit_noise = self.weights.norm()?.into() * (*total as f64).sqrt();
        Ok(robust.min(ratio(ranks.norm(norm)?, of_unit_noise)))
    }
}
