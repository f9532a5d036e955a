//! Sums and broadcasts of arrays and of a few numbers.

use std::fmt::Debug;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::MutexGuard;

use bytemuck::cast_slice_mut;

use super::{Communicator, Ranks};
use crate::array::Buffer;
use crate::scalar::Precision;
use crate::scalar::sealed::Real as _;
use crate::{Device, DeviceArray, Element, Error, Result};

/// Arrays go in pieces, which bounds the memory on the host and suits MPI's 32-bit counts.
const PIECE_BYTES: usize = 1 << 24;

impl Ranks {
    /// `None` for a rank that is alone.
    fn communicator(&self) -> Option<MutexGuard<'_, Communicator>> {
        let several = self
            .0
            .as_ref()
            .filter(|connection| connection.place.count > 1);
        several.map(|connection| connection.communicator())
    }

    /// Replaces `x` on every rank by the sum of all ranks' `x`. A GPU's goes through the host.
    ///
    /// # Errors
    /// [That of another rank](Self#errors), or the device's own failure.
    pub fn sum<E: Element>(&self, x: &mut DeviceArray<E>) -> Result<()> {
        self.exchange(x, |communicator, piece| {
            communicator.sum::<E::Real>(cast_slice_mut(piece), E::Real::PRECISION)
        })
    }

    /// Replaces `x` on every rank by that of the rank `root`.
    ///
    /// # Errors
    /// As for [`Ranks::sum`], and [`Error::InvalidArgument`] if there is no such rank.
    pub fn broadcast<E: Element>(&self, x: &mut DeviceArray<E>, root: usize) -> Result<()> {
        if root >= self.count() {
            return Err(Error::invalid(
                "root",
                root,
                format_args!("below {}", self.count()),
            ));
        }
        self.exchange(x, |communicator, piece| {
            communicator.broadcast(cast_slice_mut(piece), root)
        })
    }

    fn exchange<E: Element>(
        &self,
        x: &mut DeviceArray<E>,
        mut exchange: impl FnMut(&mut Communicator, &mut [E]) -> Result<()>,
    ) -> Result<()> {
        let Some(mut communicator) = self.communicator() else {
            return Ok(());
        };
        let (length, step) = (x.len(), PIECE_BYTES / size_of::<E>());
        let mut staging = std::mem::take(&mut communicator.staging);
        let device = x.device().clone();
        for start in (0..length.max(1)).step_by(step) {
            let run = start..length.min(start + step);
            match (x.buffer_mut(), device.gpu()) {
                (Buffer::Gpu(memory), Some(gpu)) => {
                    let (offset, bytes) = (start * size_of::<E>(), run.len() * size_of::<E>());
                    let piece = staging.piece(gpu, bytes)?;
                    memory.read_at(offset, piece)?;
                    exchange(&mut communicator, cast_slice_mut(piece))?;
                    memory.write_at(offset, piece)?;
                }
                (buffer, _) => exchange(&mut communicator, &mut buffer.host_mut()?[run])?,
            }
        }
        communicator.staging = staging;
        Ok(())
    }

    /// Ranks whose `settings` print differently are out of step, even if their sums have equal lengths.
    pub(crate) fn check_same(&self, settings: &impl Debug) -> Result<()> {
        let Some(mut communicator) = self.communicator() else {
            return Ok(());
        };
        let mut hasher = DefaultHasher::new();
        format!("{settings:?}").hash(&mut hasher);
        communicator.compare(hasher.finish() as u32)
    }

    /// Replaces each of a few numbers by its sum over the ranks.
    pub(crate) fn sum_values(&self, values: &mut [f64]) -> Result<()> {
        if let Some(mut communicator) = self.communicator() {
            communicator.sum(values, Precision::Double)?;
        }
        Ok(())
    }

    /// The sum of every rank's number.
    pub(crate) fn total(&self, own: f64) -> Result<f64> {
        let mut values = [own];
        self.sum_values(&mut values)?;
        Ok(values[0])
    }

    /// Every rank's number, in their order.
    pub(crate) fn each(&self, own: f64) -> Result<Vec<f64>> {
        let mut values = vec![0.0; self.count()];
        values[self.rank()] = own;
        self.sum_values(&mut values)?;
        Ok(values)
    }

    /// The norm of all ranks' parts of an array, from that of this one's.
    pub(crate) fn norm(&self, own: impl Into<f64>) -> Result<f64> {
        match self.count() {
            1 => Ok(own.into()),
            _ => Ok(self.each(own.into())?.into_iter().fold(0.0, f64::hypot)),
        }
    }

    /// What rank 0 makes, in this shape, on every rank. Others would round differently.
    pub(crate) fn made_once<E: Element>(
        &self,
        device: &Device,
        shape: &[usize],
        make: impl FnOnce() -> Result<DeviceArray<E>>,
    ) -> Result<DeviceArray<E>> {
        let mut array = match self.rank() {
            0 => make()?,
            _ => DeviceArray::zeros(device, shape)?,
        };
        self.broadcast(&mut array, 0)?;
        Ok(array)
    }
}

#[test]
fn sums_of_equal_size_in_different_precisions_are_out_of_step() {
    let result = Ranks::run_threads(2, |ranks| match ranks.rank() {
        0 => ranks.sum(&mut DeviceArray::<f32>::zeros(&Device::cpu(), &[2])?),
        _ => ranks.sum(&mut DeviceArray::<f64>::zeros(&Device::cpu(), &[1])?),
    });
    assert!(result.unwrap_err().to_string().contains("out of step"));
}

#[test]
fn ranks_with_different_settings_are_out_of_step() {
    assert!(Ranks::run_threads(2, |ranks| ranks.check_same(&1.0)).is_ok());
    let result = Ranks::run_threads(2, |ranks| ranks.check_same(&ranks.rank()));
    assert!(result.unwrap_err().to_string().contains("out of step"));
}
