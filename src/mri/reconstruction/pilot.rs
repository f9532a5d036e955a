//! A first, nearly plain least-squares fit. Its residual estimates the noise, and its image is the
//! solver's start.

use super::problem::TOLERANCE;
use crate::linalg::{Operator, random};
use crate::mri::Array;
use crate::mri::encoding::Encoder;
use crate::mri::level::{median_magnitudes, signal_level};
use crate::mri::partition::CoilPartition;
use crate::scalar::widened;
use crate::solve::{Fit, LeastSquares};
use crate::{Complex, DeviceArray, Real, Result};

pub(super) const PILOT_LAMBDA: f64 = 1e-3;
/// A fit that leaves less than this share of pure noise has no redundancy to tell noise by.
const MIN_NOISE_LEFT: f64 = 0.2;
/// Of the noise's power. One coil is redundant only in the crowded centre, so a trial would magnify the model's
/// errors, which are largest there.
const MIN_SEEN_OF_ONE_COIL: f64 = 0.35;
/// This share of a typical sample, which lies far out in k-space, then counts as noise.
const NOISE_IN_SAMPLES: f64 = 0.5;

fn ratio(above: f64, below: f64) -> f64 {
    if below == 0.0 { 0.0 } else { above / below }
}

/// `‖√W A x‖² / ‖x‖²`.
fn gain<T: Real>(normal: &dyn Operator<Element = Complex<T>>, x: &Array<T>) -> Result<f64> {
    let (mut unit, mut product) = (x.try_clone()?, x.zeros_like()?);
    unit.normalise()?;
    normal.forward_into(&unit, &mut product)?;
    Ok(widened(unit.dot(&product)?).re.max(0.0))
}

/// `A`, `W` and `y` of the data term `‖√W (Ax - y)‖²`.
pub(super) struct DataTerm<'a, T> {
    pub encoder: &'a Encoder<'a, T>,
    pub weights: &'a DeviceArray<T>,
    pub samples: &'a Array<T>,
    pub coils: &'a CoilPartition,
}

/// A rough solution, and the problem's scales.
pub(super) struct Pilot<'a, T: Real> {
    pub image: Array<T>,
    /// `AᴴWA` times that, where keeping it took no memory.
    pub product: Option<Array<T>>,
    /// With its normal operator, for the next solver.
    pub fit: Fit<'a, Complex<T>>,
    /// `AᴴWy`, its typical magnitude, and the noise in it relative to that.
    pub projection: Array<T>,
    pub projection_level: f64,
    pub relative_noise: f64,
    /// What `AᴴWA` multiplies the object by.
    pub gain: f64,
    /// The standard deviation of the noise in one sample.
    pub sample_noise: f64,
    /// Without redundant samples, the noise is only a guess.
    pub is_noise_measured: bool,
    /// The noise in `AᴴWy` if all of k-space were covered as its covered part is, including what the fit absorbed.
    pub noise_density: f64,
    /// The share of k-space that one image's samples cover.
    pub covered: f64,
}

/// One image for all frames of a series, and the noise that it leaves in a sample.
pub(super) struct TimeAverage<T> {
    pub image: Array<T>,
    pub sample_noise: f64,
}

impl<T: Real> Pilot<'_, T> {
    pub fn into_time_average(self) -> TimeAverage<T> {
        TimeAverage {
            image: self.image,
            sample_noise: self.sample_noise,
        }
    }
}

/// Samples of pure noise, their `AᴴWy`, and the image that is fitted to them.
struct NoiseTrial<T> {
    samples: Array<T>,
    projection: Array<T>,
    image: Array<T>,
}

impl<'a, T: Real> DataTerm<'a, T> {
    /// `fit` is this data term with its normal operator. `element_size` is the typical magnitude of the
    /// elements of `A`, as a root mean square over the samples.
    pub fn pilot(
        &self,
        mut fit: Fit<'a, Complex<T>>,
        element_size: f64,
        start: Option<TimeAverage<T>>,
        iterations: usize,
    ) -> Result<Pilot<'a, T>> {
        let projection = fit.back_project(self.samples)?;
        let projection_level = signal_level(&projection)?;
        let gain = gain(fit.normal()?, &projection)?;
        let mut image = projection.zeros_like()?;
        let mut most_noise = f64::INFINITY;
        if let Some(average) = start {
            image.assign_populated(&average.image)?;
            most_noise = average.sample_noise;
        }
        let redundancy = (self.coils.total() * self.weights.len()) as f64 / image.len() as f64;
        let trial = (redundancy <= 2.0)
            .then(|| self.noise_trial())
            .transpose()?;

        fit.assume_mismatch(Some(TOLERANCE));
        let mut solver = LeastSquares::of(fit)
            .lambda(PILOT_LAMBDA * gain)
            .iterations(iterations);
        solver.solve_projected(&projection, &mut image)?;
        let product = trial
            .is_none()
            .then(|| solver.take_product(&projection, &image))
            .transpose()?;
        let mut sample_noise = self.residual_noise(&image, self.samples)?;
        let mut is_noise_measured = true;
        // A fit absorbs one sample's noise for each unknown. With few samples it does not get that far, and a
        // trial shows how far.
        let mut share_of_noise_seen = (1.0 - 1.0 / redundancy).max(MIN_SEEN_OF_ONE_COIL).sqrt();
        if let Some(mut trial) = trial {
            // The trial's image is still zero, so these are the levels of the samples themselves.
            let noise_level = self.residual_noise(&trial.image, &trial.samples)?;
            let sample_level = self.residual_noise(&trial.image, self.samples)?;
            solver.solve_projected(&trial.projection, &mut trial.image)?;
            let noise_left = self.residual_noise(&trial.image, &trial.samples)?;
            if self.coils.total() > 1 {
                share_of_noise_seen = ratio(noise_left, noise_level);
            }
            if noise_left < MIN_NOISE_LEFT * noise_level {
                is_noise_measured = false;
                sample_noise = NOISE_IN_SAMPLES * sample_level;
            }
        }
        if !is_noise_measured || most_noise.is_finite() {
            share_of_noise_seen = 1.0;
        }
        let sample_noise = sample_noise.min(most_noise);

        // Weights w count as (Σw)² / Σw² samples. Fewer of those than pixels leave the noise in fewer
        // coefficients.
        let weights_norm: f64 = self.weights.norm()?.into();
        let weights_sum = self.root_weights()?.norm()?.into().powi(2);
        let effective_samples = ratio(weights_sum, weights_norm).powi(2);
        let coverage = (effective_samples / image.len() as f64).min(1.0);
        let noise = sample_noise * weights_norm * element_size;
        let covered = ratio(weights_sum * element_size.powi(2), gain).min(1.0);
        let mut fit = solver.into_fit();
        fit.assume_mismatch(None);
        Ok(Pilot {
            relative_noise: ratio(noise, projection_level * coverage.sqrt()),
            fit,
            image,
            product,
            projection,
            projection_level,
            gain,
            sample_noise,
            is_noise_measured,
            covered,
            noise_density: ratio(noise, share_of_noise_seen * covered.sqrt()),
        })
    }

    fn root_weights(&self) -> Result<DeviceArray<T>> {
        let mut roots = self.weights.try_clone()?;
        roots.sqrt()?;
        Ok(roots)
    }

    /// Each coil's noise is seeded by its number, so it does not depend on how the coils are divided.
    fn noise_trial(&self) -> Result<NoiseTrial<T>> {
        let mut samples = self.samples.zeros_like()?;
        for (index, coil) in self.coils.own().enumerate() {
            let noise = random(samples.device(), self.weights.shape(), coil as u64)?;
            samples.set_group(&noise, index)?;
        }
        let projection = self.encoder.back_project(&samples, Some(self.weights))?;
        Ok(NoiseTrial {
            samples,
            image: projection.zeros_like()?,
            projection,
        })
    }

    /// The standard deviation of the noise in one sample, from the residual `Ax - y`.
    ///
    /// The model's errors are far larger where the signal is, and can only add to the residual. So this
    /// is the smaller of two estimates: one that discounts the crowded centre by its weights, and the
    /// median of the coils' medians.
    fn residual_noise(&self, x: &Array<T>, y: &Array<T>) -> Result<f64> {
        let total = self.coils.total();
        let mut medians = vec![0.0; total];
        let mut norm = 0f64;
        self.encoder
            .for_each_residual(x, Some(y), |first, residual| {
                let places = medians[self.coils.own()].iter_mut().skip(first);
                for (place, median) in places.zip(median_magnitudes(residual, self.weights)?) {
                    *place = median;
                }
                residual.multiply(self.weights)?;
                norm = norm.hypot(residual.norm()?.into());
                Ok(())
            })?;
        self.coils.sum_values(&mut medians)?;
        medians.sort_by(f64::total_cmp);
        let median = medians[(total - 1) / 2].midpoint(medians[total / 2]);
        // The median magnitude of complex Gaussian noise is √ln 2 of its deviation.
        let robust = median / std::f64::consts::LN_2.sqrt();
        let of_unit_noise = self.weights.norm()?.into() * (total as f64).sqrt();
        Ok(robust.min(ratio(self.coils.norm(norm)?, of_unit_noise)))
    }
}
