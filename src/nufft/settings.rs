//! The settings that the builders of all transforms share.

use crate::Real;
use crate::fft::Runs;

#[derive(Clone, Copy, Debug)]
pub(crate) struct TransformSettings {
    pub tolerance: f64,
    /// `None` for one image, and an operator without a batch axis.
    pub batch: Option<usize>,
    pub reproducible: bool,
    pub runs: Runs,
}

impl TransformSettings {
    /// The defaults in the precision `T`.
    pub fn new<T: Real>() -> Self {
        Self {
            tolerance: T::DEFAULT_TOLERANCE,
            batch: None,
            reproducible: false,
            runs: Runs::Many,
        }
    }

    /// The number of images in one transform.
    pub fn batch_size(self) -> usize {
        self.batch.unwrap_or(1)
    }
}
