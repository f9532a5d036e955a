//! The normal operator of a transform that is planned already, and so can serve as its own.

use super::{Family, MAX_TOLERANCE, Method, Normal, NormalBuilder};
use crate::nufft::if_feasible;
use crate::nufft::points::Points;
use crate::{DeviceArray, Nufft, NufftBuilder, Real, Result};

/// The shares of a tolerance that the transforms of an accurate normal operator are planned for: the first
/// that is within reach. Their errors add up, and the adjoint's input is not random.
pub(crate) const FINER_SHARES: [f64; 2] = [1.0 / 4.0, 1.0 / 2.0];

impl<T: Real> Nufft<T> {
    /// A plan like this one whose round trip keeps this one's tolerance, unless none can be had.
    pub(crate) fn finer(&self) -> Result<Option<Self>> {
        if self.settings.is_fixed() {
            return Ok(None);
        }
        for share in FINER_SHARES {
            let builder = NufftBuilder::with(self.settings.clone(), self.points.clone());
            let finer = builder
                .tolerance(share * self.tolerance)
                .build(self.device());
            if let Some(finer) = if_feasible(finer, self.is_reproducible())? {
                return Ok(Some(finer));
            }
        }
        Ok(None)
    }

    /// This plan's normal operator by Toeplitz embedding, unless that is slower than the plan itself
    /// or cannot be had.
    pub(crate) fn toeplitz(&self, weights: Option<&DeviceArray<T>>) -> Result<Option<Normal<T>>> {
        Ok(self.family(weights, false)?.map(|family| Normal {
            method: Method::Toeplitz(family),
            device: self.device().clone(),
            shape: self.shape().to_vec(),
            batch: self.batch(),
            has_batch_axis: self.has_batch_axis,
            maps: None,
        }))
    }

    /// `None` if the plan is no convolution, or too coarse for one.
    fn normal_builder(&self) -> Option<NormalBuilder<'static, T>> {
        let is_convolution = self.design.windows.iter().all(Option::is_some);
        (is_convolution && self.tolerance <= MAX_TOLERANCE).then(|| {
            NormalBuilder::new(self.shape(), self.points.clone())
                .tolerance(self.tolerance)
                .reproducible(self.is_reproducible())
        })
    }

    /// For maps, with a member for the plan's own points and then one for each of the `others`.
    pub(in crate::nufft) fn family_with(&self, others: &[Points<'_>]) -> Result<Option<Family<T>>> {
        let Some(builder) = self.normal_builder() else {
            return Ok(None);
        };
        let plan = || {
            let mut extent = builder.extent(self.batch(), true);
            extent.members += others.len();
            let mut planner = builder.planner(extent, self.device())?;
            planner.add(None)?;
            for points in others {
                planner.set_points(points)?;
                planner.add(None)?;
            }
            planner.finish()
        };
        if_feasible(plan(), self.is_reproducible())
    }

    /// Its [Toeplitz operator](Self::toeplitz) as a family of one, which may take a map for each of the batch.
    pub(crate) fn family(
        &self,
        weights: Option<&DeviceArray<T>>,
        has_maps: bool,
    ) -> Result<Option<Family<T>>> {
        let fits_weights = weights.is_none_or(|weights| weights.shape() == [self.sample_count()]);
        let Some(builder) = self.normal_builder().filter(|_| fits_weights) else {
            return Ok(None);
        };
        let (device, reproducible) = (self.device(), self.is_reproducible());
        let extent = builder.extent(self.batch(), has_maps);
        // A reproducible plan cannot try and then give up, so under a limit it keeps to what is sure.
        let is_doubtful = reproducible && extent.spectrum_bytes() > device.room(true)? / 2;
        if is_doubtful || extent.seconds(device) >= self.seconds() {
            return Ok(None);
        }
        if_feasible(
            builder.plan_toeplitz(device, &extent, weights),
            reproducible,
        )
    }
}
