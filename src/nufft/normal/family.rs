//! Many Toeplitz operators with the same coil maps, which share their kernels and their workspace.

use std::sync::Arc;

use super::NormalBuilder;
use super::builder::{MAX_TOLERANCE, kernel};
use crate::fft::convolution::{Convolution, Extent};
use crate::{Complex, DeviceArray, Nufft, Real, Result, Trajectory};

/// Operators `Σ conj(S) Aᴴ W A S`, numbered as they were added, each with its own samples and weights.
pub(crate) struct Family<T> {
    convolution: Box<dyn Convolution>,
    maps: Arc<DeviceArray<Complex<T>>>,
}

impl<T: Real> Family<T> {
    pub fn apply(
        &self,
        member: usize,
        x: &DeviceArray<Complex<T>>,
        out: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        let (device, shape) = (self.maps.device(), &self.maps.shape()[1..]);
        x.check_is("x", device, shape)?;
        out.check_is("out", device, shape)?;
        (self.convolution).apply(
            member,
            x.buffer(),
            Some(self.maps.buffer()),
            out.buffer_mut(),
        )
    }
}

pub(crate) struct FamilyPlanner<T> {
    extent: Extent,
    factors: Vec<usize>,
    over_lags: Nufft<T>,
    maps: Arc<DeviceArray<Complex<T>>>,
    convolution: Option<Box<dyn Convolution>>,
}

impl<T: Real> NormalBuilder<'_, T> {
    /// The most members of a family that run, one after another, within `seconds`, and that leave
    /// half of the free memory to the caller.
    pub(crate) fn most_members(
        &self,
        maps: &DeviceArray<Complex<T>>,
        seconds: f64,
    ) -> Result<usize> {
        if self.tolerance > MAX_TOLERANCE {
            return Ok(0);
        }
        let (device, extent) = (maps.device(), self.extent(maps.shape()[0], true));
        let room = match device.gpu() {
            _ if self.reproducible => device.info().memory_bytes,
            Some(gpu) => gpu.available_bytes()?,
            None => crate::cpu::available_bytes(),
        };
        let fitting = room / 2 / extent.spectrum_bytes();
        Ok((seconds / extent.seconds(device)).min(fitting as f64) as usize)
    }

    /// Starts a family at this trajectory.
    pub(crate) fn family(&self, maps: &Arc<DeviceArray<Complex<T>>>) -> Result<FamilyPlanner<T>> {
        Ok(FamilyPlanner {
            extent: self.extent(maps.shape()[0], true),
            factors: self.factors(),
            over_lags: self.over_lags(maps.device())?,
            maps: Arc::clone(maps),
            convolution: None,
        })
    }
}

impl<T: Real> FamilyPlanner<T> {
    /// The samples of the members that follow.
    pub fn set_points(&mut self, trajectory: &Trajectory) -> Result<()> {
        (self.over_lags).set_points(&trajectory.widened(&self.factors)?)
    }

    pub fn add(&mut self, weights: &DeviceArray<T>) -> Result<()> {
        let kernel = kernel(&self.over_lags, Some(weights))?;
        match &mut self.convolution {
            Some(convolution) => convolution.add_kernel(kernel.device(), kernel.buffer())?,
            none => *none = Some(self.extent.plan(kernel.device(), kernel.buffer())?),
        }
        Ok(())
    }

    /// `None` without members.
    pub fn finish(self) -> Option<Family<T>> {
        let maps = self.maps;
        (self.convolution).map(|convolution| Family { convolution, maps })
    }
}
