//! The settings of an encoding.

use std::sync::Arc;

use ndarray::{ArrayView2, AsArray, Dimension, Ix2};

use super::{Encoder, Encoding, MapSource, SignalModel};
use crate::mri::partition::own_coils;
use crate::mri::{Frames, OffResonance};
use crate::{Complex, Device, DeviceArray, Ranks, Real, Result, Trajectory};

/// The settings of an [`Encoding`], from [`Encoding::builder`]. [`EncodingBuilder::build`] checks them.
///
/// ```
/// use larmor::mri::{self, Encoding, Frames};
/// use larmor::{Device, linalg::Operator};
///
/// let k = mri::golden_angle(6, 16)?;
/// let frames = Frames::consecutive(k.len(), 2 * 16)?;
/// let encoding = Encoding::<f32>::builder(&[8, 8], &k).frames(&frames).build(&Device::cpu())?;
/// assert_eq!(encoding.input_shape(), [3, 8, 8]);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct EncodingBuilder<'a, T> {
    model: SignalModel,
    maps: MapSource<'a, T>,
    basis: Option<ArrayView2<'a, Complex<T>>>,
    ranks: Ranks,
}

impl<'a, T: Real> EncodingBuilder<'a, T> {
    pub(super) fn new(shape: &[usize], trajectory: &Trajectory) -> Self {
        let model = SignalModel::new(shape, trajectory, T::DEFAULT_TOLERANCE);
        Self {
            model,
            maps: MapSource::Ones,
            ranks: Ranks::single(),
            basis: None,
        }
    }

    /// Coil maps of shape `[coils, shape...]` or `[sets, coils, shape...]`, which the plan copies. The
    /// default is one coil that is 1 everywhere.
    pub fn maps<D: Dimension>(mut self, maps: impl AsArray<'a, Complex<T>, D>) -> Self {
        self.maps = MapSource::Borrowed(maps.into().into_dyn());
        self
    }

    /// The same for maps on the plan's device or on [the CPU](Device::cpu). Only sets are copied.
    pub fn device_maps(mut self, maps: impl Into<Arc<DeviceArray<Complex<T>>>>) -> Self {
        self.maps = MapSource::Shared(maps.into());
        self
    }

    /// Adds the field map and the decay, by as many time segments as the tolerance needs.
    pub fn off_resonance(mut self, off_resonance: &OffResonance) -> Self {
        self.model.off_resonance = Some(off_resonance.clone());
        self
    }

    /// Gives each frame an image of its own. All share one set of kernels and one grid.
    pub fn frames(mut self, frames: &Frames) -> Self {
        self.model.frames = Some(frames.clone());
        self
    }

    /// Confines the [frames](Self::frames) to a subspace: frame `f` is the sum of `basis[f, j]` times
    /// the input's image `j`. There are at most 64 components, which need not be orthogonal.
    pub fn basis(mut self, basis: impl AsArray<'a, Complex<T>, Ix2>) -> Self {
        self.basis = Some(basis.into());
        self
    }

    /// As for [a transform](crate::NufftBuilder::tolerance) of what each coil sees in each frame. With
    /// off-resonance it is always within reach down to 2e-6 and 2e-12.
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        self.model.tolerance = tolerance;
        self
    }

    /// As for [a transform](crate::NufftBuilder::reproducible).
    pub fn reproducible(mut self, reproducible: bool) -> Self {
        self.model.reproducible = reproducible;
        self
    }

    /// Makes this one of the encodings of `ranks`, each with the maps and the samples of its own coils,
    /// which may be none. The adjoint and the normal operator then end in a sum over all ranks.
    pub fn ranks(mut self, ranks: &Ranks) -> Self {
        self.ranks = ranks.clone();
        self
    }

    /// Plans the transforms, for as many coils at a time as fit.
    ///
    /// # Errors
    /// - [`ShapeMismatch`](crate::Error::ShapeMismatch) for maps or a field map that do not suit the shape, times or frames
    ///   that do not suit the trajectory, or a basis without a row for each frame.
    /// - [`InvalidArgument`](crate::Error::InvalidArgument) for maps or a basis that are not finite, or a basis that is zero
    ///   everywhere or has no frames.
    /// - Those of [`NufftBuilder::build`](crate::NufftBuilder::build).
    #[inline(never)] // Other crates then link to this crate's copy.
    pub fn build(&self, device: &Device) -> Result<Encoding<T>> {
        let mut model = self.model.clone().with_basis(self.basis)?;
        model.check()?;
        let (sets, coils) = self.maps.sets_and_coils(model.shape.len());
        model.sets = sets;
        self.maps
            .check(own_coils(&self.ranks, coils), &model.shape, device)?;
        let maps = |need: &_| self.maps.place(&model.shape, need, device);
        let encoder = Encoder::plan(model.clone(), maps, &self.ranks, device)?;
        Ok(Encoding(encoder, model))
    }
}
