//! Page-locked host memory for CUDA's small transfers. From there an upload need not wait for the queue, and a
//! download lets other threads use the driver while it waits.

use std::ptr::null_mut;

use cudarc::driver::{DriverError, result, sys};

/// Larger transfers go straight from or to the caller's memory.
pub(super) const MAX_STAGED_BYTES: usize = 128 << 10;
const CAPACITY: usize = 4 * MAX_STAGED_BYTES;

/// For one stream. Its context must be current in every call.
pub(super) struct Staging {
    /// Null until the first transfer.
    start: *mut u8,
    /// Queued transfers may still use so many bytes.
    used: usize,
}

impl Staging {
    pub fn new() -> Self {
        Self {
            start: null_mut(),
            used: 0,
        }
    }

    /// A place for up to [`MAX_STAGED_BYTES`] that no transfer on `stream` uses.
    ///
    /// # Safety
    /// `stream` must be live, and the same in every call.
    pub unsafe fn take(
        &mut self,
        bytes: usize,
        stream: sys::CUstream,
    ) -> Result<&mut [u8], DriverError> {
        assert!(bytes <= MAX_STAGED_BYTES);
        // SAFETY: the block is zeroed before it is read, and the place lies within it. Once the stream has
        // finished, all of it is free again.
        unsafe {
            if self.start.is_null() {
                self.start = result::malloc_host(CAPACITY, 0)?.cast();
                self.start.write_bytes(0, CAPACITY);
            }
            if self.used + bytes > CAPACITY {
                result::stream::synchronize(stream)?;
                self.used = 0;
            }
            let place = self.start.add(self.used);
            self.used += bytes.next_multiple_of(16);
            Ok(std::slice::from_raw_parts_mut(place, bytes))
        }
    }

    /// # Safety
    /// The stream must have finished, and nothing may be taken afterwards.
    pub unsafe fn free(&mut self) -> Result<(), DriverError> {
        if self.start.is_null() {
            return Ok(());
        }
        // SAFETY: the driver allocated it, and no transfer is left.
        unsafe { result::free_host(self.start.cast()) }
    }
}
