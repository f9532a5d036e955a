//! The settings that the builders of all transforms share.

use crate::Real;

#[derive(Clone, Copy, Debug)]
pub(super) struct TransformSettings {
    pub tolerance: f64,
    /// `None` for one image, and an operator without a batch axis.
    pub batch: Option<usize>,
    pub reproducible: bool,
}

impl TransformSettings {
    /// The defaults in the precision `T`.
    pub fn new<T: Real>() -> Self {
        Self {
            tolerance: T::PRECISION.default_tolerance(),
            batch: None,
            reproducible: false,
        }
    }

    /// The number of images in one transform.
    pub fn batch_size(self) -> usize {
        self.batch.unwrap_or(1)
    }
}
