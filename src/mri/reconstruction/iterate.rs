//! The iterative methods, and how they choose `λ`.

use std::ops::ControlFlow;

use super::inputs::Inputs;
use super::pilot::{PILOT_LAMBDA, Pilot, Still};
use super::{Method, Reconstruction};
use crate::array::Descent;
use crate::linalg::{Operator, Wavelet, WaveletBuilder};
use crate::mri::Encoding;
use crate::mri::level::support;
use crate::solve::{
    Fista, L1Wavelet, LeastSquares, LocallyLowRank, Progress, Prox, Report, TotalVariation,
};
use crate::{Complex, DeviceArray, Ranks, Real, Result};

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

/// The picture has stopped changing by then.
const TOLERANCE: f64 = 1e-5;

/// What an iterative method found and chose.
#[derive(Debug)]
pub(super) struct Solved {
    pub noise: f64,
    pub lambda: f64,
    pub report: Report,
}

fn suggested_lambda<T: Real>(method: Method, pilot: &Pilot<'_, T>) -> f64 {
    let (noise, gradient) = (pilot.noise.max(LEAST_NOISE), pilot.gradient);
    match method {
        Method::Wavelet => WAVELET * noise * gradient,
        Method::TotalVariation => TOTAL_VARIATION * noise * gradient,
        Method::TemporalVariation => TEMPORAL_VARIATION * noise * gradient,
        // The largest singular value of noise, in a block of 64 pixels.
        Method::LocallyLowRank => {
            LOW_RANK * noise * gradient * (8.0 + (pilot.image.shape()[0] as f64).sqrt())
        }
        Method::Gridding | Method::Sense => {
            (TIKHONOV * noise * noise).clamp(PILOT_LAMBDA, MOST_TIKHONOV) * pilot.gain
        }
    }
}

impl<T: Real> Reconstruction<'_, T> {
    pub(super) fn iterate(
        &mut self,
        method: Method,
        encoding: &Encoding<T>,
        inputs: &Inputs<T>,
        sensitivity: &DeviceArray<T>,
        still: Option<Still<T>>,
    ) -> Result<(DeviceArray<Complex<T>>, Solved)> {
        let reserved = self.reserve(method, encoding)?;
        let pilot = self.pilot(encoding, inputs, sensitivity, still)?;
        drop(reserved);
        let lambda = self.strength * suggested_lambda(method, &pilot);
        let Pilot {
            mut image,
            fit,
            projection,
            noise,
            ..
        } = pilot;
        // A GPU repeats all shifts of a penalty sooner than it sums them through the host.
        let has_gpu = self.ranks.total(image.device().gpu().is_some().into())? > 0.0;
        let sharing = if has_gpu {
            &Ranks::single()
        } else {
            &self.ranks
        };
        let regulariser = self.regulariser(method, lambda, &image, sharing)?;
        let mut votes = Ok(0.0);
        let callback = |progress: &Progress<'_, Complex<T>>| {
            let is_cancelled =
                (self.callback.as_mut()).is_some_and(|call| call(progress).is_break());
            votes = self.ranks.total(is_cancelled.into());
            match votes {
                Ok(0.0) => ControlFlow::Continue(()),
                _ => ControlFlow::Break(()),
            }
        };
        let report = match regulariser {
            Some(regulariser) => (Fista::of(fit, regulariser).iterations(self.iterations))
                .tolerance(TOLERANCE)
                .callback(callback)
                .solve_projected(&projection, &mut image),
            None => (LeastSquares::of(fit)
                .lambda(lambda)
                .iterations(self.iterations))
            .tolerance(TOLERANCE)
            .callback(callback)
            .solve_projected(&projection, &mut image),
        }?;
        votes?;
        // Where no coil sees anything, the penalty alone has filled the image in.
        image.multiply(&support(sensitivity)?)?;
        Ok((
            image,
            Solved {
                noise,
                lambda,
                report,
            },
        ))
    }

    /// Where memory can be short, holds what `method` needs beyond the pilot. The pilot's normal
    /// operator, which it goes on to use, then leaves room for that.
    fn reserve(&self, method: Method, encoding: &Encoding<T>) -> Result<impl Sized + use<T>> {
        let mut vectors = Vec::new();
        let demand = self.demand(encoding.device());
        if method == Method::Sense || !demand.can_be_short(encoding.coils_at_once())? {
            return Ok((vectors, None));
        }
        for _ in Descent::<T>::VECTORS..Fista::<T>::VECTORS {
            vectors.push(DeviceArray::zeros(
                encoding.device(),
                &encoding.input_shape(),
            )?);
        }
        let mut regulariser = self.regulariser(method, 1.0, &vectors[0], &Ranks::single())?;
        (regulariser.iter_mut()).try_for_each(|regulariser| regulariser.prepare(&vectors[0]))?;
        Ok((vectors, regulariser))
    }

    /// `None` for Tikhonov's. Any shifts are dealt out to `sharing`.
    fn regulariser(
        &self,
        method: Method,
        lambda: f64,
        image: &DeviceArray<Complex<T>>,
        sharing: &Ranks,
    ) -> Result<Option<Box<dyn Prox<Complex<T>>>>> {
        let series = image.leading_axes(self.shape.len());
        Ok(Some(match method {
            Method::Gridding | Method::Sense => return Ok(None),
            Method::Wavelet => {
                // With cycle spinning, Haar's does as well as longer ones on anatomy, and far better
                // on few spokes.
                let haar = Wavelet::builder(&self.shape).order(1);
                let haar = series.iter().copied().fold(haar, WaveletBuilder::batch);
                let penalty = L1Wavelet::new(haar.build(image.device())?, lambda);
                Box::new(penalty.cycle_spinning(4).among(sharing))
            }
            Method::TotalVariation => {
                let axes = Vec::from_iter(series.len()..image.shape().len());
                Box::new(TotalVariation::isotropic(lambda).axes(&axes).iterations(5))
            }
            Method::TemporalVariation => {
                let weights = [vec![1.0], vec![WITHIN_FRAME; self.shape.len()]].concat();
                Box::new(
                    TotalVariation::anisotropic(lambda)
                        .axis_weights(&weights)
                        .periodic(false)
                        .iterations(5),
                )
            }
            Method::LocallyLowRank => {
                Box::new(LocallyLowRank::new(lambda).cycle_spinning(2).among(sharing))
            }
        }))
    }
}
