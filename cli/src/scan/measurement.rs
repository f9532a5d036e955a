//! What one image, or one series of frames, is made from.

use anyhow::Result;
use larmor::ndarray::{ArcArray2, Array1, Axis};
use larmor::num_complex::Complex32;

use crate::sampling::Sampling;

pub struct Measurement {
    pub sampling: Sampling,
    /// `[coils, samples]`, of this rank's coils.
    pub samples: ArcArray2<Complex32>,
    /// The frame of each sample, in a series.
    pub frames: Option<Array1<usize>>,
    /// The time of each sample, in seconds.
    pub times: Option<Array1<f64>>,
}

impl Measurement {
    pub fn new(sampling: Sampling, samples: impl Into<ArcArray2<Complex32>>) -> Self {
        Self {
            sampling,
            samples: samples.into(),
            frames: None,
            times: None,
        }
    }

    /// These samples, in this order.
    pub fn select(&self, indices: &[usize]) -> Result<Self> {
        Ok(Self {
            sampling: self.sampling.select(indices)?,
            samples: self.samples.select(Axis(1), indices).into(),
            frames: (self.frames.as_ref()).map(|frames| frames.select(Axis(0), indices)),
            times: (self.times.as_ref()).map(|times| times.select(Axis(0), indices)),
        })
    }

    pub fn within_matrix(self) -> Result<Self> {
        match self.sampling.kept()? {
            Some(kept) => self.select(&kept),
            None => Ok(self),
        }
    }
}
