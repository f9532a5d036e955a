//! How much memory a device has for us, and limits on it.

use std::sync::Arc;

use super::{Device, Opened};
use crate::budget::{Budget, Claim, SHARES_FOR_THE_DRIVER};
use crate::{Result, cpu};

/// Plans may count on this share of the capacity: ahead of caches and, where they must not look at what
/// is free, of a limit.
const SHARES_FOR_WORK: u64 = 4;

impl Device {
    /// The same device, on which the arrays and plans that are made through the result, and through
    /// those in turn, together never hold more than `bytes`.
    ///
    /// Plans, [encodings](crate::mri::Encoding), [map estimates](crate::mri::MapEstimator) and
    /// [reconstructions](crate::mri::Reconstruction) then work on groups of coils, and a GPU streams
    /// from the host what it cannot hold. Without a limit they do so within what is free. What still
    /// does not fit is [`Error::OutOfMemory`](crate::Error::OutOfMemory). The caller's host arrays,
    /// trajectories and a driver's own memory do not count.
    ///
    /// The result equals `self`, so their arrays mix. Limits on `self` still apply.
    ///
    /// ```
    /// use larmor::{Device, DeviceArray, Error};
    ///
    /// let device = Device::cpu().with_memory_limit(1_000_000);
    /// let held = DeviceArray::<f32>::zeros(&device, &[200_000])?;
    /// assert!(matches!(held.zeros_like(), Err(Error::OutOfMemory { needed: 1_600_000, .. })));
    /// assert_eq!((device.peak_bytes(), device.available_bytes()?), (800_000, 200_000));
    /// # Ok::<(), larmor::Error>(())
    /// ```
    #[must_use]
    pub fn with_memory_limit(&self, bytes: u64) -> Self {
        let budget = self.budget().limited(bytes);
        Self(Arc::new(Opened {
            info: self.info().clone(),
            gpu: self.gpu().map(|gpu| gpu.with_budget(budget.clone())),
            budget,
        }))
    }

    /// What is free now, and within any [limit](Self::with_memory_limit). OpenCL does not tell what
    /// other programs hold.
    ///
    /// # Errors
    /// [`Error::Driver`](crate::Error::Driver).
    pub fn available_bytes(&self) -> Result<u64> {
        match self.gpu() {
            Some(gpu) => gpu.available_bytes(),
            None => Ok(cpu::available_bytes().min(self.budget().remaining())),
        }
    }

    /// The most that arrays and plans have held at once, since the [limit](Self::with_memory_limit)
    /// was set or else since the process began.
    pub fn peak_bytes(&self) -> u64 {
        self.budget().peak()
    }

    pub(crate) fn budget(&self) -> &Budget {
        &self.0.budget
    }

    /// The limit, or else the total.
    fn capacity(&self) -> u64 {
        (self.budget().limit().unwrap_or(u64::MAX)).min(self.info().memory_bytes)
    }

    /// The memory to plan for.
    pub(crate) fn room(&self, reproducible: bool) -> Result<u64> {
        match self.budget().limit() {
            _ if !reproducible => {
                let available = self.available_bytes()?;
                let obtainable = available.saturating_add(self.budget().cached_bytes());
                Ok(available.max(obtainable.min(self.capacity() / SHARES_FOR_WORK)))
            }
            Some(limit) => Ok((limit / SHARES_FOR_WORK).min(self.info().memory_bytes)),
            None => Ok(self.info().memory_bytes),
        }
    }

    /// What a GPU can fill with data that might also have stayed on the host.
    pub(crate) fn fillable_bytes(&self) -> Result<u64> {
        Ok((self.available_bytes()?).saturating_sub(self.capacity() / SHARES_FOR_THE_DRIVER))
    }

    /// The size that one array may have.
    pub(crate) fn most_bytes(&self) -> u64 {
        (self.gpu()).map_or(u64::MAX, |gpu| gpu.capabilities().max_allocation_bytes)
    }

    /// Refuses unless `needed` more bytes can be had.
    pub(crate) fn make_room(&self, needed: u64) -> Result<()> {
        match self.gpu() {
            Some(gpu) => gpu.make_room(needed),
            None => {
                self.budget().make_room(needed)?;
                cpu::check_available(needed)
            }
        }
    }

    /// Where to keep what this device cannot hold. The CPU has nowhere else.
    pub(crate) fn host(&self) -> Self {
        self.gpu().map_or_else(|| self.clone(), |_| Self::cpu())
    }

    /// Counts a large vector on the host against the CPU's limit, while the result lives.
    pub(crate) fn claim_on_host(&self, bytes: usize) -> Result<Claim> {
        self.host().budget().claim(bytes as u64)
    }
}
