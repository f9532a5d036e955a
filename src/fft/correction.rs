//! The factors by which an image's pixels are multiplied before the FFT.

use std::f64::consts::PI;

use rayon::prelude::*;

use super::Axis;
use crate::cpu::zeroed_vec;
use crate::{Real, Result};

/// Those along one axis.
#[derive(Clone, Debug)]
pub(crate) enum Correction {
    Uniform(f64),
    Table(Vec<f64>),
    /// It undoes a window whose spectrum is centred on this pixel.
    Window(KaiserBessel, f64),
}

/// The reciprocal of a Kaiser-Bessel window's Fourier transform.
#[derive(Clone, Copy, Debug)]
pub(crate) struct KaiserBessel {
    pub beta: f64,
    pub width: f64,
    pub at_zero: f64,
}

impl KaiserBessel {
    pub fn new(beta: f64, width: f64) -> Self {
        let at_zero = beta / beta.sinh();
        Self {
            beta,
            width,
            at_zero,
        }
    }

    /// At `x` cycles per cell.
    pub fn at(&self, x: f64) -> f64 {
        let square = self.beta.powi(2) - (PI * self.width * x).powi(2);
        let z = square.max(f64::MIN_POSITIVE).sqrt();
        // From 1 on this is as exact as `sinh`, which takes three times as long.
        let sinh = if z < 1.0 {
            z.sinh()
        } else {
            0.5 * (z.exp() - 1.0 / z.exp())
        };
        z / (sinh * self.at_zero)
    }
}

impl Axis {
    /// 1 if it is not transformed.
    pub fn factor(&self, pixel: usize) -> f64 {
        match &self.correction {
            None => 1.0,
            Some(Correction::Uniform(factor)) => *factor,
            Some(Correction::Table(factors)) => factors[pixel],
            Some(Correction::Window(curve, centre)) => {
                curve.at((pixel as f64 - centre) / self.cells as f64)
            }
        }
    }

    pub fn factors<T: Real>(&self) -> Result<Vec<T>> {
        let mut factors = zeroed_vec(self.modes)?;
        factors
            .par_iter_mut()
            .enumerate()
            .with_min_len(1 << 12)
            .for_each(|(pixel, factor)| *factor = T::rounded(self.factor(pixel)));
        Ok(factors)
    }
}
