//! The settings of a type 3 transform.

use std::marker::PhantomData;

use ndarray::ArrayView2;

use super::Type3;
use super::clouds::Clouds;
use super::extents::Extents;
use super::search::Search;
use super::stages;
use crate::error::check_tolerance;
use crate::nufft::cloud::Cloud;
use crate::nufft::engine::Allowance;
use crate::nufft::plan::check_batch;
use crate::nufft::settings::TransformSettings;
use crate::{Device, Real, Result};

/// The settings of a [`Type3`], from [`Type3::builder`]. `P` and `K` are the precisions of the
/// positions and the frequencies.
///
/// ```
/// use larmor::{Complex, Device, Type3, ndarray::array};
///
/// let (positions, frequencies) = (array![[0.5], [2.0]], array![[-1.0], [3.0]]);
/// let type3 = Type3::<f64>::builder(&positions, &frequencies).tolerance(1e-10).build(&Device::cpu())?;
/// let samples = type3.forward(&array![Complex::ZERO, Complex::ONE])?;
/// assert!((samples[1] - Complex::cis(-6.0)).norm() < 1e-9);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Type3Builder<'a, T, P = f64, K = P> {
    given: Given<'a, P, K>,
    settings: TransformSettings,
    precision: PhantomData<T>,
}

/// The positions and the frequencies.
#[derive(Clone, Debug)]
pub(super) enum Given<'a, P, K> {
    Views(ArrayView2<'a, P>, ArrayView2<'a, K>),
    Copies(Clouds),
}

impl<'a, T: Real, P: Real, K: Real> Type3Builder<'a, T, P, K> {
    pub(super) fn new(given: Given<'a, P, K>) -> Self {
        Self {
            given,
            settings: TransformSettings::new::<T>(),
            precision: PhantomData,
        }
    }

    /// As for [`NufftBuilder::tolerance`](crate::NufftBuilder::tolerance), against
    /// [`direct::type3_forward`](crate::direct::type3_forward).
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        self.settings.tolerance = tolerance;
        self
    }

    /// The number of sets of values in one transform. The default is 1, and as an
    /// [`Operator`](crate::linalg::Operator) such a plan has no batch axis.
    pub fn batch(mut self, batch: usize) -> Self {
        self.settings.batch = Some(batch);
        self
    }

    /// As for [`NufftBuilder::reproducible`](crate::NufftBuilder::reproducible). Otherwise a GPU adds
    /// in no fixed order in both directions.
    pub fn reproducible(mut self, reproducible: bool) -> Self {
        self.settings.reproducible = reproducible;
        self
    }

    /// Chooses the grids and the windows, sorts both clouds and loads the kernels.
    ///
    /// # Errors
    /// - [`Error::InvalidArgument`](crate::Error::InvalidArgument) for a setting out of range, or a
    ///   coordinate that is not finite or is above 1e150 in size.
    /// - [`Error::ShapeMismatch`](crate::Error::ShapeMismatch) unless both clouds have the same axes.
    /// - [`Error::UnreachableTolerance`](crate::Error::UnreachableTolerance), which states what is reachable.
    /// - [`Error::TooLarge`](crate::Error::TooLarge) for extents that need 2³¹ cells or more, or
    ///   [`Error::OutOfMemory`](crate::Error::OutOfMemory).
    /// - [`Error::Unsupported`](crate::Error::Unsupported) for `f64` on a device without it.
    pub fn build(&self, device: &Device) -> Result<Type3<T>> {
        check_tolerance(self.settings.tolerance)?;
        let mut clouds = match &self.given {
            &Given::Views(positions, frequencies) => {
                Clouds::Host(Cloud::pair(positions, frequencies)?)
            }
            Given::Copies(clouds) => clouds.clone(),
        };
        let (batch, counts) = (self.settings.batch_size(), clouds.counts());
        check_batch(batch, &[], counts[0].max(counts[1]))?;
        let search = Search {
            device,
            extents: &Extents::of(&clouds.bounds(device)?),
            precision: T::PRECISION,
            tolerance: self.settings.tolerance,
            batch,
            counts,
            reproducible: self.settings.reproducible,
            allowance: Allowance::on(device, self.settings.reproducible)?,
        };
        clouds.settle(device, search.extents, search.is_exact())?;
        stages::plan(&search, self.settings.batch.is_some(), clouds)
    }
}
