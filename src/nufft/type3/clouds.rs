//! The positions and the frequencies, on the host or on a GPU, and where to plan from them.

use std::sync::Arc;

use super::extents::{Bounds, Extents};
use super::stages::{Side, Stages};
use super::{on_gpu, on_host};
use crate::nufft::cloud::{Cloud, check_shapes};
use crate::nufft::points::GpuRows;
use crate::scalar::Precision;
use crate::{Device, DeviceArray, Real, Result};

#[derive(Clone, Debug)]
pub(super) enum Clouds {
    Host([Cloud; 2]),
    Gpu([GpuRows; 2]),
}

fn has_doubles(device: &Device) -> bool {
    device.gpu().is_some_and(|gpu| gpu.capabilities().fp64)
}

/// This checks them, and names any coordinate that is invalid.
fn downloaded([positions, frequencies]: &[GpuRows; 2]) -> Result<[Cloud; 2]> {
    Cloud::pair(positions.to_host()?.view(), frequencies.to_host()?.view())
}

impl Clouds {
    /// Copies, on the arrays' own device.
    pub fn of<P: Real, K: Real>(
        positions: &DeviceArray<P>,
        frequencies: &DeviceArray<K>,
    ) -> Result<Self> {
        positions
            .device()
            .check_holds("frequencies", frequencies.device())?;
        check_shapes(positions.shape(), frequencies.shape())?;
        if positions.device().gpu().is_some() {
            return Ok(Self::Gpu([
                GpuRows::of("positions", positions)?,
                GpuRows::of("frequencies", frequencies)?,
            ]));
        }
        let (positions, frequencies) = (positions.to_host()?, frequencies.to_host()?);
        let checked = "it has two axes";
        Ok(Self::Host(Cloud::pair(
            positions.view().into_dimensionality().expect(checked),
            frequencies.view().into_dimensionality().expect(checked),
        )?))
    }

    pub fn counts(&self) -> [usize; 2] {
        match self {
            Self::Host(clouds) => clouds.each_ref().map(Cloud::len),
            Self::Gpu(clouds) => clouds.each_ref().map(|cloud| cloud.count),
        }
    }

    /// They move to the host unless `device` has them and can measure them.
    pub fn bounds(&mut self, device: &Device) -> Result<[Bounds; 2]> {
        match self {
            Self::Host(clouds) => Ok(clouds.each_ref().map(Cloud::bounds)),
            Self::Gpu(clouds) => {
                let [positions, frequencies] = &*clouds;
                if let Some(gpu) = device.gpu()
                    && has_doubles(device)
                    && positions.is_on(device)
                    && let Some(of_positions) = on_gpu::bounds(gpu, positions)?
                    && let Some(of_frequencies) = on_gpu::bounds(gpu, frequencies)?
                {
                    return Ok([of_positions, of_frequencies]);
                }
                *self = Self::Host(downloaded(clouds)?);
                self.bounds(device)
            }
        }
    }

    /// Moves them to where their sides are worked out: to a GPU with `f64`, unless phases or places need more than that.
    pub fn settle(&mut self, device: &Device, extents: &Extents, is_exact: bool) -> Result<()> {
        let suits_gpu =
            has_doubles(device) && !is_exact && extents.largest_phase <= on_gpu::MAX_RADIANS;
        match (&*self, device.gpu().filter(|_| suits_gpu)) {
            (Self::Gpu(clouds), None) => *self = Self::Host(downloaded(clouds)?),
            (Self::Host([positions, frequencies]), Some(gpu)) => {
                let upload = |cloud: &Cloud| {
                    Result::Ok(GpuRows {
                        values: Arc::new(gpu.upload(&cloud.values)?),
                        precision: Precision::Double,
                        count: cloud.len(),
                        ndim: cloud.ndim,
                    })
                };
                *self = Self::Gpu([upload(positions)?, upload(frequencies)?]);
            }
            _ => {}
        }
        Ok(())
    }

    /// Each cloud is dropped as soon as its side is made.
    pub fn into_sides<T: Real>(
        self,
        device: &Device,
        stages: &Stages<'_>,
    ) -> Result<[Side<'static, T>; 2]> {
        match self {
            Self::Host(clouds) => each(clouds, |side, cloud| {
                on_host::side(device, stages, side, &cloud)
            }),
            Self::Gpu(clouds) => each(clouds, |side, cloud| {
                on_gpu::side(device, stages, side, &cloud)
            }),
        }
    }
}

fn each<C, S>(
    [positions, frequencies]: [C; 2],
    side_of: impl Fn(usize, C) -> Result<S>,
) -> Result<[S; 2]> {
    Ok([side_of(0, positions)?, side_of(1, frequencies)?])
}
