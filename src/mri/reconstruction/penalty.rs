//! The penalty of each iterative method, and the `λ` that suits the data.

use super::Method;
use super::pilot::{PILOT_LAMBDA, Pilot};
use crate::linalg::Wavelet;
use crate::mri::Array;
use crate::mri::encoding::SignalModel;
use crate::mri::partition::Placement;
use crate::solve::{L1Wavelet, LocallyLowRank, Prox, TotalVariation};
use crate::{Complex, Real, Result};

/// Less noise than this, relative to the scale, counts as this much: aliasing needs a penalty too.
const LEAST_NOISE: f64 = 0.004;
/// `λ` over the noise for the L1 penalties, and over its square, relative to the scale, for
/// Tikhonov's. They are near the best for simulated scans of several objects and noise levels.
const WAVELET: f64 = 1.0;
const TOTAL_VARIATION: f64 = 0.6;
const TEMPORAL_VARIATION: f64 = 0.7;
const LOW_RANK: f64 = 0.7;
const TIKHONOV: f64 = 40.0;
/// What a change within a frame costs, relative to one from frame to frame.
const WITHIN_FRAME: f64 = 0.3;
/// A larger Tikhonov penalty would visibly darken the image.
const MOST_TIKHONOV: f64 = 0.1;

pub(super) fn suggested_lambda<T: Real>(method: Method, pilot: &Pilot<'_, T>) -> f64 {
    let noise = pilot.relative_noise.max(LEAST_NOISE);
    let absolute_noise = noise * pilot.projection_level;
    match method {
        Method::Wavelet => WAVELET * absolute_noise,
        Method::TotalVariation => TOTAL_VARIATION * absolute_noise,
        Method::TemporalVariation => TEMPORAL_VARIATION * absolute_noise,
        // The largest singular value of noise, in a block of 8² pixels over all frames.
        Method::LocallyLowRank => {
            LOW_RANK * absolute_noise * (8.0 + (pilot.image.entries() as f64).sqrt())
        }
        Method::Gridding | Method::Sense => {
            (TIKHONOV * noise * noise).clamp(PILOT_LAMBDA, MOST_TIKHONOV) * pilot.gain
        }
    }
}

/// A penalty whose `λ` is set for each image, so that it can be made before the noise is known.
pub(super) struct Penalty<T> {
    /// With a `λ` of 1.
    unit: Box<dyn Prox<Complex<T>> + Send>,
    pub lambda: f64,
}

impl<T: Real> Penalty<T> {
    /// `None` for Tikhonov's, which conjugate gradients take.
    pub fn new(method: Method, model: &SignalModel, placement: &Placement) -> Result<Option<Self>> {
        let (device, workers) = (&placement.device, &placement.shift_workers);
        let input_shape = model.input_shape();
        let unit: Box<dyn Prox<Complex<T>> + Send> = match method {
            Method::Gridding | Method::Sense => return Ok(None),
            Method::Wavelet => {
                // With cycle spinning, Haar's wavelet does as well as longer ones on anatomy, and far
                // better on few spokes.
                let mut haar = Wavelet::builder(&model.shape).order(1);
                if let Some(images) = model.images() {
                    haar = haar.batch(images);
                }
                let penalty = L1Wavelet::new(haar.build(device)?, 1.0);
                Box::new(penalty.cycle_spinning(4).among(workers))
            }
            Method::TotalVariation => {
                let first = input_shape.len() - model.shape.len();
                let axes: Vec<_> = (first..input_shape.len()).collect();
                Box::new(TotalVariation::isotropic(1.0).axes(&axes).iterations(5))
            }
            Method::TemporalVariation => {
                let weights = [vec![1.0], vec![WITHIN_FRAME; model.shape.len()]].concat();
                let penalty = TotalVariation::anisotropic(1.0).axis_weights(&weights);
                Box::new(penalty.periodic(false).iterations(5))
            }
            Method::LocallyLowRank => {
                Box::new(LocallyLowRank::new(1.0).cycle_spinning(2).among(workers))
            }
        };
        let mut penalty = Self { unit, lambda: 1.0 };
        // Allocate its workspace now, so that the normal operator is planned for the memory that is left.
        penalty.prepare(&Array::zeros(device, &input_shape)?)?;
        Ok(Some(penalty))
    }
}

impl<T: Real> Prox<Complex<T>> for Penalty<T> {
    fn prox(&mut self, x: &mut Array<T>, step: f64) -> Result<()> {
        self.unit.prox(x, self.lambda * step)
    }

    fn prepare(&mut self, like: &Array<T>) -> Result<()> {
        self.unit.prepare(like)
    }
}
