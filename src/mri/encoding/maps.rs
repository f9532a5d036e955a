//! The coil maps that a caller gives an encoding, and where they are kept.

use std::sync::Arc;

use ndarray::ArrayViewD;

use crate::array::DeviceView;
use crate::mri::Array;
use crate::mri::partition::MemoryNeed;
use crate::{Complex, Device, DeviceArray, Error, Real, Result};

#[derive(Clone, Debug)]
pub(in crate::mri) enum MapSource<'a, T> {
    Ones,
    Borrowed(ArrayViewD<'a, Complex<T>>),
    Shared(Arc<Array<T>>),
}

/// Maps `[coils, shape...]` that have one `value` everywhere.
pub(in crate::mri) fn uniform_maps<T: Real>(
    device: &Device,
    shape: &[usize],
    value: Complex<T>,
) -> Result<Array<T>> {
    let mut maps = DeviceArray::zeros(device, shape)?;
    maps.fill(value)?;
    Ok(maps)
}

impl<T: Real> MapSource<'_, T> {
    /// Their number, if they have an axis before the image's `ndim`.
    pub fn coils(&self, ndim: usize) -> usize {
        let shape = match self {
            Self::Ones => return 1,
            Self::Borrowed(maps) => maps.shape(),
            Self::Shared(maps) => maps.shape(),
        };
        if shape.len() > ndim { shape[0] } else { 1 }
    }

    /// Refuses another `shape`, or another GPU.
    pub fn check(&self, shape: &[usize], device: &Device) -> Result<()> {
        match self {
            Self::Borrowed(maps) if maps.shape() != shape => {
                Err(Error::shape("maps", maps.shape(), shape))
            }
            Self::Shared(maps) => maps.check_reaches("maps", device, shape),
            _ => Ok(()),
        }
    }

    pub fn is_on(&self, device: &Device) -> bool {
        matches!(self, Self::Shared(maps) if maps.device() == device)
    }

    /// Checked maps of this `shape`, on the device or, if it is short of memory, on the host.
    pub fn place(
        &self,
        shape: &[usize],
        need: &MemoryNeed,
        device: &Device,
    ) -> Result<DeviceView<'static, Complex<T>>> {
        let maps: DeviceView<'_, _> = match self {
            Self::Ones => uniform_maps(device, shape, Complex::from(T::one()))?.into(),
            Self::Borrowed(maps) => {
                DeviceArray::from_host(&need.home_of_maps(shape[0])?, maps)?.into()
            }
            Self::Shared(maps) => Arc::clone(maps).into(),
        };
        maps.finite_norm("maps")?;
        Ok(maps)
    }
}
