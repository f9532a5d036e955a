//! All that a reconstruction knows before it has samples and coils.

use ndarray::Array2;

use super::{Method, SolverSettings};
use crate::error::check_not_negative;
use crate::fft::Runs;
use crate::mri::OffResonance;
use crate::mri::encoding::SignalModel;
use crate::mri::kspace::Sampling;
use crate::mri::partition::MemoryNeed;
use crate::{Complex, Device, Error, Real, Result};

/// The transform's. Weak penalties magnify its error, and it costs a Toeplitz iteration nothing.
pub(super) const TOLERANCE: f64 = 1e-5;
/// For deciding where the data go, before the time segments are known.
const USUAL_SEGMENTS: usize = 12;

/// Images of equal problems share their weights and plans.
#[derive(Clone, PartialEq)]
pub(crate) struct Problem<T> {
    pub sampling: Sampling<T>,
    pub off_resonance: Option<OffResonance>,
    /// `[frames, components]`.
    pub basis: Option<Array2<Complex<T>>>,
}

impl<T: Real> Problem<T> {
    /// Refuses parts that do not suit each other or the `settings`.
    pub fn check(&self, settings: &SolverSettings) -> Result<()> {
        check_not_negative("strength", settings.strength)?;
        self.signal_model(settings)?.check()?;
        self.sampling.check()?;
        let method = self.method(settings);
        let expected = match method {
            _ if method.needs_frames() && self.sampling.frames.is_none() => {
                "another one where there are no frames"
            }
            Method::Gridding | Method::TemporalVariation if self.basis.is_some() => {
                "another one where there is a basis"
            }
            _ => return Ok(()),
        };
        Err(Error::invalid("method", method.name(), expected))
    }

    pub(super) fn method(&self, settings: &SolverSettings) -> Method {
        let default = match (&self.sampling.frames, &self.basis) {
            (Some(_), None) => Method::TemporalDct,
            _ => Method::default(),
        };
        settings.method.unwrap_or(default)
    }

    /// Only plain gridding can do without them.
    pub fn needs_maps(&self, settings: &SolverSettings) -> bool {
        self.method(settings) != Method::Gridding
            || settings.map_method.is_some()
            || settings.sets.is_some()
            || self.sampling.frames.is_some()
            || self.off_resonance.is_some()
    }

    pub fn memory_need(&self, settings: &SolverSettings, device: &Device) -> MemoryNeed {
        let Sampling { shape, frames, .. } = &self.sampling;
        let images = match (&self.basis, frames) {
            (Some(basis), _) => basis.ncols(),
            (None, Some(frames)) => frames.count(),
            (None, None) => 1,
        };
        let segments = self.off_resonance.as_ref().map_or(1, |_| USUAL_SEGMENTS);
        MemoryNeed::new::<T>(shape, self.sampling.len(), settings.reproducible, device)
            .with_images(images)
            .with_sets(settings.sets)
            .with_segments(segments)
    }

    pub(super) fn signal_model(&self, settings: &SolverSettings) -> Result<SignalModel> {
        let mut off_resonance = self.off_resonance.clone();
        if self.method(settings) == Method::Gridding {
            // The adjoint would apply the decay a second time.
            off_resonance = off_resonance.map(|model| model.without_decay());
        }
        // The iterations for one plain image use a convolution instead of the transforms.
        let is_plain = off_resonance.is_none() && self.sampling.frames.is_none();
        let model = SignalModel {
            runs: if is_plain { Runs::Few } else { Runs::Many },
            reproducible: settings.reproducible,
            off_resonance,
            frames: self.sampling.frames.clone(),
            ..SignalModel::new(&self.sampling.shape, &self.sampling.trajectory, TOLERANCE)
        };
        model.with_basis(self.basis.as_ref().map(|basis| basis.view()))
    }

    /// Whether anatomy outside the field of view is to be solved for. Gridding is not disturbed by it.
    pub fn may_widen(&self, settings: &SolverSettings) -> bool {
        self.method(settings) != Method::Gridding
    }

    /// For a wider image of the same pixels.
    pub fn widened(self, shape: &[usize]) -> Result<Self> {
        Ok(Self {
            sampling: self.sampling.widened(shape)?,
            off_resonance: self.off_resonance.map(|model| model.widened(shape)),
            ..self
        })
    }

    /// With only these samples, in this order.
    pub fn select(&self, samples: &[usize]) -> Result<Self> {
        let off_resonance = self.off_resonance.as_ref();
        Ok(Self {
            sampling: self.sampling.select(samples)?,
            off_resonance: off_resonance.map(|model| model.select(samples)),
            basis: self.basis.clone(),
        })
    }
}
