//! Allocating on a GPU within its budget, and copying to and from the allocations.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytemuck::Pod;

use super::gpu::Driver;
use super::{Gpu, MemoryHandle};
use crate::budget::Claim;
use crate::cpu::zeroed_vec;
use crate::error::bounded_product;
use crate::lock::locked;
use crate::scalar::Precision;
use crate::{Error, Result};

/// Drivers refuse empty allocations.
const LEAST_BYTES: usize = 16;

impl Gpu {
    /// The size of what [`Gpu::with_scratch`] lends.
    pub const SCRATCH_BYTES: usize = 32 << 10;

    /// What our own allocations leave of the whole device.
    fn unclaimed_bytes(&self) -> u64 {
        (self.capabilities().memory_bytes).saturating_sub(self.budget.root().held())
    }

    /// OpenCL cannot tell what is free, so there only our own allocations count.
    fn free_bytes(&self) -> Result<u64> {
        let spare = locked(&self.driver.spares).bytes();
        let free = self.driver.backend.free_bytes()?;
        Ok(free.map_or_else(|| self.unclaimed_bytes(), |free| free.saturating_add(spare)))
    }

    pub fn available_bytes(&self) -> Result<u64> {
        Ok(self.free_bytes()?.min(self.budget.remaining()))
    }

    /// Shrinks caches until `needed` bytes are available.
    pub fn make_room(&self, needed: u64) -> Result<()> {
        self.budget.make_room(needed)?;
        while self.free_bytes()? < needed {
            if !self.budget.root().shrink_a_cache() {
                return Err(self.out_of_memory(needed, self.free_bytes()?));
            }
        }
        Ok(())
    }

    fn out_of_memory(&self, needed: u64, available: u64) -> Error {
        Error::OutOfMemory {
            device: self.driver.name.clone(),
            needed,
            available,
        }
    }

    /// Uninitialised memory.
    pub fn allocate(&self, bytes: usize) -> Result<Memory> {
        let (needed, longest) = (bytes as u64, self.capabilities().max_allocation_bytes);
        self.budget.make_room(needed)?;
        loop {
            let ceiling = longest.min(self.unclaimed_bytes());
            if needed <= ceiling {
                let claim = self.budget.claim(needed)?;
                let spare = locked(&self.driver.spares).take(bytes.max(LEAST_BYTES));
                let fresh = || self.driver.backend.allocate(bytes.max(LEAST_BYTES));
                if let Some(handle) = spare.map_or_else(fresh, |handle| Ok(Some(handle)))? {
                    return Ok(Memory {
                        driver: self.driver.clone(),
                        handle,
                        bytes,
                        owner: Owner::Driver {
                            _claim: claim,
                            is_kept: AtomicBool::new(self.budget.limit().is_none()),
                        },
                    });
                }
            }
            if needed > longest
                || !(self.driver.release_spares(0) || self.budget.root().shrink_a_cache())
            {
                return Err(self.out_of_memory(needed, self.available_bytes()?.min(ceiling)));
            }
        }
    }

    pub fn zeros(&self, bytes: usize) -> Result<Memory> {
        // Drivers clear whole words.
        let mut memory = self.allocate(bytes.next_multiple_of(4))?;
        memory.clear(memory.bytes)?;
        Ok(memory)
    }

    /// Calls `borrower` with a block that holds anything, and stays allocated as long as the device.
    ///
    /// Other threads wait for the block, as their work would in the queue. So `borrower` must do no
    /// more than queue work and read results.
    pub fn with_scratch<R>(&self, borrower: impl FnOnce(&Memory) -> Result<R>) -> Result<R> {
        match &mut *locked(&self.scratch) {
            Some(block) => borrower(block),
            empty => borrower(empty.insert(self.allocate(Self::SCRATCH_BYTES)?)),
        }
    }

    /// # Safety
    /// `handle` must name `bytes` that live for as long as `owner` says.
    pub unsafe fn foreign(
        &self,
        handle: MemoryHandle,
        bytes: usize,
        owner: Owner,
    ) -> Result<Memory> {
        // SAFETY: the memory is live.
        unsafe { self.driver.backend.check_foreign(handle, bytes) }?;
        Ok(Memory {
            driver: self.driver.clone(),
            handle,
            bytes,
            owner,
        })
    }

    pub fn upload<E: Pod>(&self, values: &[E]) -> Result<Memory> {
        let mut memory = self.allocate(size_of_val(values))?;
        memory.write(bytemuck::cast_slice(values))?;
        Ok(memory)
    }

    /// Uploads `values` as reals of the given precision.
    pub fn upload_reals(&self, precision: Precision, values: &[f64]) -> Result<Memory> {
        match precision {
            Precision::Double => self.upload(values),
            Precision::Single => {
                let mut rounded = zeroed_vec::<f32>(values.len())?;
                (rounded.iter_mut().zip(values)).for_each(|(to, &from)| *to = from as f32);
                self.upload(&rounded)
            }
        }
    }

    /// Speeds up transfers from `memory`, where the driver can.
    ///
    /// # Safety
    /// The result must be dropped before the memory is freed.
    pub unsafe fn pin(&self, memory: &[u8]) -> Option<Pinned> {
        // SAFETY: the result unpins it in time.
        unsafe { self.driver.backend.pin(memory) }.then(|| Pinned {
            driver: self.driver.clone(),
            start: memory.as_ptr().expose_provenance(),
        })
    }
}

/// Host memory that a driver has locked in place.
pub(crate) struct Pinned {
    driver: Arc<Driver>,
    start: usize,
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: this backend pinned it.
        unsafe { (self.driver.backend).unpin(std::ptr::with_exposed_provenance(self.start)) }
    }
}

/// An allocation on a GPU.
pub(crate) struct Memory {
    pub(super) driver: Arc<Driver>,
    handle: MemoryHandle,
    bytes: usize,
    owner: Owner,
}

/// Who frees memory.
pub(crate) enum Owner {
    Driver {
        _claim: Claim,
        /// Whether it becomes a spare block. Under a limit, what is freed goes back to the driver.
        is_kept: AtomicBool,
    },
    /// After the [`Memory`] is gone, and the work on it done.
    Caller,
    /// The allocation that this is a [sub-buffer](super::Backend::sub_buffer) of.
    Parent,
    /// The last to hold this value.
    #[cfg_attr(not(feature = "cust"), expect(dead_code))]
    Shared { _holder: Arc<dyn Any + Send + Sync> },
}

impl Memory {
    pub fn handle(&self) -> MemoryHandle {
        self.handle
    }

    /// The handle for foreign code. Its queues may still use the block when we drop it, and only the driver waits
    /// for those, so it never becomes a spare.
    pub fn exported_handle(&self) -> MemoryHandle {
        if let Owner::Driver { is_kept, .. } = &self.owner {
            is_kept.store(false, Relaxed);
        }
        self.handle
    }

    /// Whether it is ours, under no limit, and no foreign code has its handle.
    pub fn is_private(&self) -> bool {
        matches!(&self.owner, Owner::Driver { is_kept, .. } if is_kept.load(Relaxed))
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The same allocation, which the result does not free.
    ///
    /// # Safety
    /// The result must not outlive `self`, or be written to.
    pub unsafe fn alias(&self) -> Self {
        Self {
            driver: self.driver.clone(),
            handle: self.handle,
            bytes: self.bytes,
            owner: Owner::Caller,
        }
    }

    /// As [`Self::alias`] for some bytes, if the driver can address them where they are.
    ///
    /// # Safety
    /// As for [`Self::alias`].
    pub unsafe fn alias_part(&self, offset: usize, bytes: usize) -> Result<Option<Self>> {
        bounded_product(
            "the end of a view",
            [offset.saturating_add(bytes)],
            self.bytes,
        )?;
        let alias = |handle, owner| Self {
            driver: self.driver.clone(),
            handle,
            bytes,
            owner,
        };
        if offset == 0 || bytes == 0 {
            return Ok(Some(alias(self.handle, Owner::Caller)));
        }
        // SAFETY: the bytes lie in this allocation, which the caller keeps alive.
        let handle = unsafe { self.driver.backend.sub_buffer(self.handle, offset, bytes) }?;
        Ok(handle.map(|handle| alias(handle, Owner::Parent)))
    }

    /// Runs `transfer` unless it is empty, which drivers refuse.
    fn transfer(
        &self,
        offset: usize,
        bytes: usize,
        transfer: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let rest = self.bytes.saturating_sub(offset);
        match bounded_product("the size of a transfer", [bytes], rest)? {
            0 => Ok(()),
            _ => transfer(),
        }
    }

    pub fn write(&mut self, from: &[u8]) -> Result<()> {
        self.write_at(0, from)
    }

    pub fn write_at(&mut self, offset: usize, from: &[u8]) -> Result<()> {
        // SAFETY: `transfer` checks the length, and the handle lives as long as `self`.
        self.transfer(offset, from.len(), || unsafe {
            self.driver.backend.upload(from, self.handle, offset)
        })
    }

    /// Writes while queued work goes on.
    ///
    /// # Safety
    /// None of that work may use this memory.
    pub unsafe fn write_beside(&mut self, from: &[u8]) -> Result<()> {
        // SAFETY: as in `write_at`, and the caller vouches for the queue.
        self.transfer(0, from.len(), || unsafe {
            self.driver.backend.upload_beside(from, self.handle)
        })
    }

    pub fn read(&self, to: &mut [u8]) -> Result<()> {
        self.read_at(0, to)
    }

    pub fn read_at(&self, offset: usize, to: &mut [u8]) -> Result<()> {
        // SAFETY: as in `write_at`.
        self.transfer(offset, to.len(), || unsafe {
            self.driver.backend.download(self.handle, offset, to)
        })
    }

    pub fn copy_from(&mut self, from: &Self) -> Result<()> {
        self.driver.check_owns(from)?;
        // SAFETY: as in `write_at`, and `from` belongs to the same backend.
        self.transfer(0, from.bytes, || unsafe {
            (self.driver.backend).copy(from.handle, self.handle, from.bytes)
        })
    }

    /// Zeroes the first `bytes`, a multiple of four.
    pub fn clear(&mut self, bytes: usize) -> Result<()> {
        // SAFETY: as in `write_at`.
        self.transfer(0, bytes, || unsafe {
            self.driver.backend.clear(self.handle, bytes)
        })
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        match &self.owner {
            // SAFETY: this is the handle's only owner.
            Owner::Driver { is_kept, .. } if is_kept.load(Relaxed) => unsafe {
                self.driver.keep(self.bytes.max(LEAST_BYTES), self.handle)
            },
            // SAFETY: likewise.
            Owner::Driver { .. } => unsafe { self.driver.backend.release(self.handle) },
            Owner::Caller => {}
            // SAFETY: likewise.
            Owner::Parent => unsafe { self.driver.backend.release_sub_buffer(self.handle) },
            // A failure here is sticky, so the next call reports it.
            Owner::Shared { .. } => _ = self.driver.backend.finish(),
        }
    }
}
