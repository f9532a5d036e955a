//! The penalty of each iterative method, and the `λ` that suits the data.

use super::Method;
use super::pilot::{PILOT_LAMBDA, Pilot};
use crate::linalg::Wavelet;
use crate::mri::Array;
use crate::mri::encoding::SignalModel;
use crate::mri::partition::Placement;
use crate::solve::{
    L1Wavelet, LocallyLowRank, Prox, SlidingDct, TotalGeneralisedVariation, TotalVariation,
};
use crate::{Complex, Real, Result};

/// Less noise than this, relative to the scale, counts as this much: aliasing needs a penalty too.
const MIN_NOISE: f64 = 0.004;
/// `λ` over the noise for the L1 penalties, and over its square, relative to the scale, for
/// Tikhonov's. They are near the best for simulated scans of several objects and noise levels.
const WAVELET: f64 = 1.0;
const TOTAL_VARIATION: f64 = 0.6;
const GENERALISED_VARIATION: f64 = 0.6;
const TEMPORAL_VARIATION: f64 = 0.7;
const LOW_RANK: f64 = 0.5;
const TIKHONOV: f64 = 40.0;
/// The same for the sliding DCT, from scans of real anatomy. The noise that is found in a series includes what its
/// frames do not share.
const DCT: f64 = 1.2;
const DCT_OF_SERIES: f64 = 0.85;
/// Where less of k-space is covered, it does best with less: by this power of the share.
const COVERAGE_POWER: f64 = 0.2;
/// What a change within a frame costs, relative to one from frame to frame.
const WITHIN_FRAME: f64 = 0.3;
/// What the sliding DCT's threshold is multiplied by for a change from frame to frame.
const BETWEEN_FRAMES: f64 = 2.0;
/// The sliding DCT starts as strong as for this much noise.
const FIRST_NOISE: f64 = 0.12;
/// It then relaxes by this factor in each iteration, but within this share of them. Where nothing else removes the
/// aliasing, it takes all of that share.
const RELAXATION: f64 = 0.939;
const RELAXING_SHARE: f64 = 0.75;
/// Beyond a residual of this share of the relative noise, further iterations do nothing for real anatomy.
const SETTLED: f64 = 0.01;
const MAX_SETTLED: f64 = 1.5e-4;
/// A larger Tikhonov penalty would visibly darken the image.
const MAX_TIKHONOV: f64 = 0.1;

pub(super) fn suggested_lambda<T: Real>(
    method: Method,
    pilot: &Pilot<'_, T>,
    has_basis: bool,
) -> f64 {
    let noise = pilot.relative_noise.max(MIN_NOISE);
    let absolute_noise = noise * pilot.projection_level;
    // The DCT's threshold is `λ √step`, and the step goes with the inverse of the gain.
    let dct_noise = pilot.noise_density.max(MIN_NOISE * pilot.projection_level)
        * pilot.covered.powf(COVERAGE_POWER)
        / pilot.gain.max(f64::MIN_POSITIVE).sqrt();
    match method {
        Method::Dct if has_basis => DCT_OF_SERIES * dct_noise,
        Method::Dct => DCT * dct_noise,
        Method::TemporalDct => DCT_OF_SERIES * dct_noise,
        Method::TotalGeneralisedVariation => GENERALISED_VARIATION * absolute_noise,
        Method::Wavelet => WAVELET * absolute_noise,
        Method::TotalVariation => TOTAL_VARIATION * absolute_noise,
        Method::TemporalVariation => TEMPORAL_VARIATION * absolute_noise,
        // The largest singular value of noise, in a block of 8² pixels over all frames.
        Method::LocallyLowRank => {
            LOW_RANK * absolute_noise * (8.0 + (pilot.image.entries() as f64).sqrt())
        }
        Method::Gridding | Method::Sense => {
            (TIKHONOV * noise * noise).clamp(PILOT_LAMBDA, MAX_TIKHONOV) * pilot.gain
        }
    }
}

/// How a penalty's strength changes over the iterations, and when they can end.
pub(super) struct Schedule {
    /// How many times stronger it starts.
    excess: f64,
    /// The iterations until it has its own strength.
    pub relaxing: usize,
    /// The residual that is small enough beside the noise.
    pub settled: f64,
}

impl Schedule {
    /// The sliding DCT hardly shrinks what is far above its threshold, so at the strength for a clean scan it would
    /// take hundreds of iterations to remove aliasing. One coil that `is_aliased` has no other help with that.
    pub fn new(method: Method, noise: f64, iterations: usize, is_aliased: bool) -> Self {
        if !method.is_dct() {
            return Self {
                excess: 1.0,
                relaxing: 0,
                settled: 0.0,
            };
        }
        let noise = noise.max(MIN_NOISE);
        let excess = (FIRST_NOISE / noise).max(1.0);
        let longest = RELAXING_SHARE * iterations as f64;
        let relaxing = if is_aliased && excess > 1.0 {
            longest
        } else {
            excess.log(RELAXATION.recip()).min(longest)
        };
        Self {
            excess,
            relaxing: relaxing as usize,
            // One coil's noise is only a guess.
            settled: if is_aliased {
                0.0
            } else {
                (SETTLED * noise).min(MAX_SETTLED)
            },
        }
    }
}

pub(super) type BoxedProx<T> = Box<dyn Prox<Complex<T>> + Send>;

/// A penalty whose `λ` is set for each image, so that it can be made before the noise is known.
pub(super) struct Penalty<T> {
    /// With a `λ` of 1.
    pub unit: BoxedProx<T>,
    /// The shape in which it takes the unknowns.
    shape: Vec<usize>,
    /// Its step is multiplied by this power of `λ`.
    power: i32,
    lambda: f64,
    /// What `λ` is still multiplied by, and the factor that takes this to 1 from call to call.
    excess: f64,
    relaxation: f64,
}

impl<T: Real> Penalty<T> {
    /// `None` for Tikhonov's, which conjugate gradients take.
    pub fn new(method: Method, model: &SignalModel, placement: &Placement) -> Result<Option<Self>> {
        let (device, workers) = (&placement.device, &placement.shift_workers);
        let mut shape = model.input_shape();
        let image_axes: Vec<_> = (shape.len() - model.shape.len()..shape.len()).collect();
        let mut power = 1;
        let unit: BoxedProx<T> = match method {
            Method::Gridding | Method::Sense => return Ok(None),
            Method::Dct => {
                power = 2;
                Box::new(SlidingDct::new(&model.shape, 1.0))
            }
            Method::TemporalDct => {
                power = 2;
                Box::new(SlidingDct::new(&model.shape, 1.0).temporal(BETWEEN_FRAMES))
            }
            Method::Wavelet => {
                let images = shape[..image_axes[0]].iter().product();
                shape = [&[images], &model.shape[..]].concat();
                // With cycle spinning, Haar's wavelet does as well as longer ones on anatomy, and far
                // better on few spokes.
                let haar = Wavelet::builder(&model.shape).order(1).batch(images);
                let penalty = L1Wavelet::new(haar.build(device)?, 1.0);
                Box::new(penalty.cycle_spinning(4).among(workers))
            }
            Method::TotalVariation => Box::new(
                TotalVariation::isotropic(1.0)
                    .axes(&image_axes)
                    .iterations(5),
            ),
            Method::TotalGeneralisedVariation => Box::new(
                TotalGeneralisedVariation::new(1.0)
                    .axes(&image_axes)
                    .iterations(5),
            ),
            Method::TemporalVariation => {
                let weights = [vec![1.0], vec![WITHIN_FRAME; model.shape.len()]].concat();
                let penalty =
                    TotalVariation::anisotropic(1.0).axes(&[vec![0], image_axes].concat());
                Box::new(penalty.axis_weights(&weights).periodic(false).iterations(5))
            }
            Method::LocallyLowRank => {
                // The images of several sets lie side by side, as one.
                shape = [&shape[..1], &model.shape].concat();
                shape[1] *= model.sets.unwrap_or(1);
                Box::new(LocallyLowRank::new(1.0).cycle_spinning(4).among(workers))
            }
        };
        let mut penalty = Self {
            power,
            ..Self::given(unit, shape)
        };
        // Allocate its workspace now, so that the transforms are planned for the memory that is left.
        penalty.prepare(&Array::zeros(device, &model.input_shape())?)?;
        Ok(Some(penalty))
    }

    /// Such as the caller's, for unknowns of this `shape`.
    pub fn given(unit: BoxedProx<T>, shape: Vec<usize>) -> Self {
        Self {
            unit,
            shape,
            power: 1,
            lambda: 1.0,
            excess: 1.0,
            relaxation: 1.0,
        }
    }

    pub fn set_lambda(&mut self, lambda: f64, schedule: &Schedule) {
        self.lambda = lambda;
        self.excess = schedule.excess;
        self.relaxation = schedule.excess.powf(-1.0 / schedule.relaxing.max(1) as f64);
    }
}

impl<T: Real> Prox<Complex<T>> for Penalty<T> {
    fn prox(&mut self, x: &mut Array<T>, step: f64) -> Result<()> {
        self.excess = (self.excess * self.relaxation).max(1.0);
        let step = (self.excess * self.lambda).powi(self.power) * step;
        x.with_shape(&self.shape, |x| self.unit.prox(x, step))
    }

    fn prepare(&mut self, like: &Array<T>) -> Result<()> {
        self.unit.prepare(&*like.view().reshaped(&self.shape)?)
    }
}
