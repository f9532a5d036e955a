//! What the planner asks of a device, and what it gets back.

use crate::Result;
use crate::array::Buffer;
use crate::fft::Axis;
use crate::scalar::Precision;

/// The most cells that a sample touches along one axis.
pub(crate) const MAX_WIDTH: usize = 16;

/// The most samples, and the most cells in one coil's padded grid: both are indexed in 32 bits.
pub(crate) const MAX_COUNT: usize = i32::MAX as usize;

/// So many terms may always be added without compensation.
pub(crate) const MIN_PLAIN_TERMS: usize = 32;

/// The sizes that decide how long a transform takes.
#[derive(Clone, Debug)]
pub(crate) struct Problem {
    pub precision: Precision,
    /// One to three axes. While candidates are compared, their corrections are empty.
    pub axes: Vec<Axis>,
    /// At least 1.
    pub batch: usize,
    pub samples: usize,
    /// Whether the rows hold complex weights, not a polynomial's argument.
    pub stored_weights: bool,
    pub reproducible: bool,
    /// How many terms may be added one after another, without compensation, before their rounding
    /// could break the tolerance. At least [`MIN_PLAIN_TERMS`].
    pub plain_terms: usize,
}

/// A planned map from images, through the grid of [`Axis`] and a pELL matrix, to samples.
///
/// Buffers are on the engine's device and hold complex numbers of its precision: images as
/// `[batch, modes...]` and samples as `[batch, samples]`. Callers check this. Outputs are
/// overwritten, and running allocates nothing.
///
/// An engine has a matrix for each of its frames, which share all else. It starts with one.
pub(crate) trait Engine: Send + Sync {
    fn forward(&self, frame: usize, images: &Buffer, samples: &mut Buffer) -> Result<()>;

    /// The conjugate transpose of [`Engine::forward`].
    fn adjoint(&self, frame: usize, samples: &Buffer, images: &mut Buffer) -> Result<()>;
}
