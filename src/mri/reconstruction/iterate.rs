//! The iterative methods, and how they choose `λ`.

use std::ops::ControlFlow;

use super::inputs::Inputs;
use super::pilot::{PILOT_LAMBDA, Pilot, support};
use super::{Method, Reconstruction};
use crate::linalg::{Operator, Wavelet};
use crate::mri::{Sense, root_sum_of_squares};
use crate::solve::{Fista, L1Wavelet, LeastSquares, Progress, Prox, Report, TotalVariation};
use crate::{Complex, DeviceArray, Real, Result};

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
                Some(Box::new(L1Wavelet::new(wavelet, lambda).cycle_spinning(4)))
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
