//! What the planner asks of a device, and what it gets back.

use super::Interleaving;
use super::rows::Rows;
use crate::array::Buffer;
use crate::fft::{Axis, Runs};
use crate::scalar::Precision;
use crate::{Device, Result};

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
    /// One to three axes.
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
    /// Whether no forward transform will be asked for, so that a GPU need not compile its kernels.
    pub is_only_adjoint: bool,
    /// Few only in a [general design](super::general).
    pub runs: Runs,
    pub allowance: Allowance,
}

/// How much memory a plan should take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Allowance {
    /// More only where that saves much time.
    Bytes(u64),
    Least,
}

impl Allowance {
    /// Half of the device's stays for the caller's arrays.
    pub fn on(device: &Device, reproducible: bool) -> Result<Self> {
        Ok(Self::Bytes(device.room(reproducible)? / 2))
    }

    pub fn holds(self, estimate: Estimate) -> bool {
        matches!(self, Self::Bytes(allowance) if estimate.bytes <= allowance as f64)
    }

    /// What a choice minimises.
    pub fn cost(self, Estimate { seconds, bytes }: Estimate) -> f64 {
        match self {
            Self::Bytes(allowance) => seconds * (bytes / allowance.max(1) as f64).max(1.0).powi(2),
            Self::Least => bytes,
        }
    }
}

/// By a device's model.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Estimate {
    /// For a forward and an adjoint.
    pub seconds: f64,
    /// Of the samples' records and the grids of one group of coils.
    pub bytes: f64,
}

/// A [`Problem`] without its allowance and the values of its corrections.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Sizes {
    precision: Precision,
    axes: Vec<([usize; 3], bool)>,
    counts: [usize; 3],
    flags: [bool; 2],
}

impl Problem {
    pub fn sizes(&self) -> Sizes {
        let axis = |axis: &Axis| {
            (
                [axis.modes, axis.cells, axis.width],
                axis.correction.is_some(),
            )
        };
        Sizes {
            precision: self.precision,
            axes: self.axes.iter().map(axis).collect(),
            counts: [self.batch, self.samples, self.plain_terms],
            flags: [self.stored_weights, self.reproducible],
        }
    }

    /// Of one image.
    pub fn shape(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.modes).collect()
    }

    /// A sample's weights along all axes together.
    pub fn taps(&self) -> usize {
        self.axes.iter().map(|axis| axis.width).sum()
    }

    /// The reals in a row of the matrix.
    pub fn row_reals(&self) -> usize {
        if self.stored_weights {
            2 * self.taps()
        } else {
            self.axes.len()
        }
    }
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

    /// Takes other samples of the same problem, or else stays as it is.
    fn set_rows(&mut self, frame: usize, problem: &Problem, rows: &Rows<'_>) -> Result<()>;

    /// Adds a frame with other samples of the same problem, or else stays as it is.
    fn add_frame(&mut self, problem: &Problem, rows: &Rows<'_>) -> Result<()>;

    /// Whether a frame's samples lie like this from now on, until it gets other rows. It has `rows`
    /// already, and is asked at most once for them.
    fn interleave(
        &mut self,
        frame: usize,
        problem: &Problem,
        rows: &Rows<'_>,
        interleaving: Interleaving,
    ) -> Result<bool>;
}
