//! The iterative methods, and how they choose `λ`.

use std::ops::ControlFlow;

use super::inputs::Inputs;
use super::pilot::{PILOT_LAMBDA, Pilot, support};
use super::{Method, Reconstruction};
use crate::linalg::{Wavelet, WaveletBuilder};
use crate::mri::{Encoding, root_sum_of_squares};
use crate::solve::{
    Fista, L1Wavelet, LeastSquares, LocallyLowRank, Progress, Prox, Report, TotalVariation,
};
use crate::{Complex, DeviceArray, Real, Result};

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

impl<T: Real> Reconstruction<'_, T> {
    pub(super) fn iterate(
        &mut self,
        method: Method,
        encoding: &Encoding<T>,
        inputs: &Inputs<T>,
    ) -> Result<(DeviceArray<Complex<T>>, Solved)> {
        let sensitivity = root_sum_of_squares(encoding.maps())?;
        let Pilot {
            mut image,
            gradient,
            noise,
            gain,
            ..
        } = self.pilot(encoding, inputs, &sensitivity)?;
        let counted = noise.max(LEAST_NOISE);
        let lambda = self.strength
            * match method {
                Method::Wavelet => WAVELET * counted * gradient,
                Method::TotalVariation => TOTAL_VARIATION * counted * gradient,
                Method::TemporalVariation => TEMPORAL_VARIATION * counted * gradient,
                // The largest singular value of noise, in a block of 64 pixels.
                Method::LocallyLowRank => {
                    LOW_RANK * counted * gradient * (8.0 + (image.shape()[0] as f64).sqrt())
                }
                Method::Gridding | Method::Sense => {
                    (TIKHONOV * counted * counted).clamp(PILOT_LAMBDA, MOST_TIKHONOV) * gain
                }
            };
        let regulariser = self.regulariser(method, lambda, &image)?;
        let callback = |progress: &Progress<'_, Complex<T>>| match &mut self.callback {
            Some(callback) => callback(progress),
            None => ControlFlow::Continue(()),
        };
        let (y, weights) = (&inputs.samples, &inputs.weights);
        let report = match regulariser {
            Some(regulariser) => (Fista::new(encoding, regulariser).weights(weights))
                .iterations(self.iterations)
                .tolerance(TOLERANCE)
                .callback(callback)
                .solve(y, &mut image),
            None => (LeastSquares::new(encoding).lambda(lambda).weights(weights))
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

    /// `None` for Tikhonov's.
    fn regulariser(
        &self,
        method: Method,
        lambda: f64,
        image: &DeviceArray<Complex<T>>,
    ) -> Result<Option<Box<dyn Prox<Complex<T>>>>> {
        let series = image.leading_axes(self.shape.len());
        Ok(Some(match method {
            Method::Gridding | Method::Sense => return Ok(None),
            Method::Wavelet => {
                // With cycle spinning, Haar's does as well as longer ones on anatomy, and far better
                // on few spokes.
                let haar = Wavelet::builder(&self.shape).order(1);
                let haar = series.iter().copied().fold(haar, WaveletBuilder::batch);
                Box::new(L1Wavelet::new(haar.build(image.device())?, lambda).cycle_spinning(4))
            }
            Method::TotalVariation => {
                let axes = Vec::from_iter(series.len()..image.shape().len());
                Box::new(TotalVariation::isotropic(lambda).axes(&axes).iterations(5))
            }
            Method::TemporalVariation => {
                let weights = [vec![1.0], vec![WITHIN_FRAME; self.shape.len()]].concat();
                Box::new(
                    TotalVariation::anisotropic(lambda)
                        .weights(&weights)
                        .periodic(false)
                        .iterations(5),
                )
            }
            Method::LocallyLowRank => Box::new(LocallyLowRank::new(lambda).cycle_spinning(2)),
        }))
    }
}
