//! The settings of an encoding, and their checks.

use std::sync::Arc;

use ndarray::{ArrayView2, AsArray, Dimension, Ix2};
use num_traits::Zero;

use super::{Encoding, Groups, Maps, Model, Readout, Series};
use crate::array::check_host_array;
use crate::error::{bounded_product, check_tolerance};
use crate::linalg::check_sampled_image;
use crate::mri::demand::Demand;
use crate::mri::share::own_coils;
use crate::mri::{Frames, OffResonance};
use crate::scalar::widened;
use crate::{Complex, Device, DeviceArray, Error, Ranks, Real, Result, Trajectory};

/// Each costs a transform of all samples, and memory for a factor of each.
const MAX_COMPONENTS: usize = 64;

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
    model: Model,
    maps: Maps<'a, T>,
    basis: Option<ArrayView2<'a, Complex<T>>>,
    ranks: Ranks,
}

impl<'a, T: Real> EncodingBuilder<'a, T> {
    pub(in crate::mri) fn new(shape: &[usize], trajectory: &Trajectory) -> Self {
        let model = Model {
            shape: shape.to_vec(),
            trajectory: trajectory.clone(),
            tolerance: T::PRECISION.default_tolerance(),
            reproducible: false,
            off_resonance: None,
            frames: None,
            basis: None,
        };
        Self {
            model,
            maps: Maps::Ones,
            ranks: Ranks::single(),
            basis: None,
        }
    }

    /// Coil maps of shape `[coils, shape...]`, which the plan copies. The default is one coil that is
    /// 1 everywhere.
    pub fn maps<D: Dimension>(mut self, maps: impl AsArray<'a, Complex<T>, D>) -> Self {
        self.maps = Maps::Borrowed(maps.into().into_dyn());
        self
    }

    /// The same with no copy, for maps on the plan's device or on [the CPU](Device::cpu).
    pub fn device_maps(mut self, maps: impl Into<Arc<DeviceArray<Complex<T>>>>) -> Self {
        self.maps = Maps::Shared(maps.into());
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
    /// - [`Error::ShapeMismatch`] for maps or a field map that do not suit the shape, times or frames
    ///   that do not suit the trajectory, or a basis without a row for each frame.
    /// - [`Error::InvalidArgument`] for maps or a basis that are not finite, or a basis that is zero
    ///   everywhere or has no frames.
    /// - Those of [`NufftBuilder::build`](crate::NufftBuilder::build).
    pub fn build(&self, device: &Device) -> Result<Encoding<T>> {
        self.check()?;
        let model = Model {
            basis: self.basis.map(|basis| basis.mapv(widened)),
            ..self.model.clone()
        };
        let coils = own_coils(&self.ranks, self.maps.coils(model.shape.len()));
        let shape = [&[coils], &model.shape[..]].concat();
        self.maps.check(&shape, device)?;
        let (segments, samples) = (model.segments()?, model.trajectory.len());
        let counts = [
            model.images(),
            segments.as_ref().map(|segments| segments.count()),
        ];
        let counts = counts.map(|count| count.unwrap_or(1));
        let demand = Demand::new::<T>(&model.shape, samples, counts, model.reproducible, device);
        let maps = self.maps.feed(&shape, &demand, None, device)?;
        let input_shape = [model.images().as_slice(), &model.shape].concat();
        let mut groups = Groups::new(maps, input_shape, samples, device)?;
        groups.ranks = self.ranks.clone();
        Ok(Encoding {
            series: Series::new(&model, &groups)?,
            readout: Readout::new(&model, segments, &groups)?,
            groups,
            reproducible: model.reproducible,
            model: Some(model)
                .filter(|model| model.frames.is_some() || model.off_resonance.is_some()),
        })
    }

    /// Checks all but the maps.
    pub(in crate::mri) fn check(&self) -> Result<()> {
        let Model {
            shape,
            trajectory,
            off_resonance,
            frames,
            ..
        } = &self.model;
        check_sampled_image(shape, trajectory)?;
        check_tolerance(self.model.tolerance)?;
        (off_resonance.iter()).try_for_each(|model| model.check(shape, trajectory.len()))?;
        frames
            .iter()
            .try_for_each(|frames| frames.check(trajectory))?;
        let Some(basis) = self.basis else {
            return Ok(());
        };
        let Some(frames) = frames else {
            let expected = "given together with the frames that its rows stand for";
            return Err(Error::invalid("basis", "given alone", expected));
        };
        bounded_product("the number of components", [basis.ncols()], MAX_COMPONENTS)?;
        check_host_array("basis", &basis, &[frames.count(), basis.ncols().max(1)])?;
        match basis.iter().all(Zero::is_zero) {
            true => Err(Error::invalid(
                "basis",
                "zero everywhere",
                "nonzero somewhere",
            )),
            false => Ok(()),
        }
    }
}
