//! The coil maps of an encoding, and where they are kept.

use std::sync::Arc;

use ndarray::ArrayViewD;

use crate::array::Feed;
use crate::mri::demand::Demand;
use crate::{Complex, Device, DeviceArray, Error, Real, Result};

#[derive(Clone, Debug)]
pub(in crate::mri) enum Maps<'a, T> {
    Ones,
    Borrowed(ArrayViewD<'a, Complex<T>>),
    Shared(Arc<DeviceArray<Complex<T>>>),
}

impl<T: Real> Maps<'_, T> {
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

    /// How many sets of them `device` has yet to take.
    pub fn copies(&self, device: &Device) -> usize {
        usize::from(!matches!(self, Self::Shared(maps) if maps.device() == device))
    }

    /// For checked maps of this `shape`, in groups of the given size or else of the largest that fits.
    pub fn feed(
        &self,
        shape: &[usize],
        demand: &Demand,
        group: Option<usize>,
        device: &Device,
    ) -> Result<Feed<'static, Complex<T>>> {
        let maps = match self {
            Self::Ones => {
                let mut ones = DeviceArray::zeros(device, shape)?;
                ones.fill(Complex::from(T::one()))?;
                Arc::new(ones)
            }
            Self::Borrowed(maps) => Arc::new(DeviceArray::from_host(
                &demand.home(shape[0], [1, 0])?,
                maps,
            )?),
            Self::Shared(maps) => Arc::clone(maps),
        };
        maps.finite_norm("maps")?;
        let waiting = if maps.device() == device {
            0
        } else {
            maps.bytes()
        };
        let group = group.map_or_else(|| demand.group(shape[0], waiting), Ok)?;
        Feed::keeping(maps, device, group)
    }
}
