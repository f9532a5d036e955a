//! Host allocations that fail with an error, not an abort or the out-of-memory killer.

use std::any::Any;
use std::ptr::NonNull;

use bytemuck::{Pod, Zeroable};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::budget::{Budget, Claim};
use crate::{Error, Result};

/// Smaller allocations skip asking the system what is free, which would cost more than they do.
const UNCHECKED_BYTES: u64 = 1 << 26;

/// Total and available bytes, within the process's control groups.
fn system_memory() -> (u64, u64) {
    let ram_only = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let system = System::new_with_specifics(ram_only);
    let (total, available) = or_unlimited(system.total_memory(), system.available_memory());
    #[cfg(target_os = "linux")]
    let (total, available) = super::control_groups::limited(total, available);
    (total, available)
}

/// `sysinfo` gives zero for a figure that it cannot find out. On Linux it reads both from one file, so
/// with a total there, zero means that nothing is free.
fn or_unlimited(total: u64, available: u64) -> (u64, u64) {
    match (total, available) {
        (0, 0) => (u64::MAX, u64::MAX),
        (0, _) => (u64::MAX, available),
        (_, 0) if !cfg!(target_os = "linux") => (total, total),
        known => known,
    }
}

pub(crate) fn total_bytes() -> u64 {
    system_memory().0
}

pub(crate) fn available_bytes() -> u64 {
    system_memory().1
}

fn out_of_memory(needed: u64) -> Error {
    Error::OutOfMemory {
        device: "cpu".into(),
        needed,
        available: available_bytes(),
    }
}

/// Refuses what the system would promise and later fail to deliver.
pub(crate) fn check_available(needed: u64) -> Result<()> {
    if needed > UNCHECKED_BYTES && needed > available_bytes() {
        return Err(out_of_memory(needed));
    }
    Ok(())
}

pub(crate) fn zeroed_vec<E: Zeroable>(len: usize) -> Result<Vec<E>> {
    let needed = (len as u64).saturating_mul(size_of::<E>() as u64);
    check_available(needed)?;
    let mut zeros = bytemuck::try_zeroed_vec(len).map_err(|()| out_of_memory(needed))?;
    advise(&mut zeros, Advice::HugePages);
    Ok(zeros)
}

enum Advice {
    /// With small pages, scattered and strided accesses spend most of their time translating addresses.
    HugePages,
    Populate,
}

#[cfg(target_os = "linux")]
fn advise<E>(memory: &mut [E], advice: Advice) {
    const HUGE_PAGE: usize = 2 << 20;
    let advice = match advice {
        Advice::HugePages => libc::MADV_HUGEPAGE,
        Advice::Populate => libc::MADV_POPULATE_WRITE,
    };
    let start = memory.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE);
    let bytes = size_of_val(memory).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if bytes > 0 {
        // SAFETY: the range lies in `memory`, and the advice changes no content. It may be refused.
        unsafe { libc::madvise(start.add(skipped).cast(), bytes, advice) };
    }
}

#[cfg(not(target_os = "linux"))]
fn advise<E>(_: &mut [E], _: Advice) {}

pub(crate) const CACHE_LINE: usize = 64;

/// Bytes on the host. Our own start on a cache line, and so suit any element and any SIMD load.
pub(crate) struct HostMemory {
    bytes: NonNull<[u8]>,
    owner: Owner,
}

/// What keeps the bytes of a [`HostMemory`] alive.
enum Owner {
    /// Aligned by hand, because the allocator would write to every page of an aligned block.
    Padded {
        _bytes: Vec<u8>,
        _claim: Claim,
    },
    /// A `Vec` of elements.
    Vector(Box<dyn Any + Send + Sync>),
    Caller,
}

// SAFETY: the bytes are reached only through this value, as those of a `Vec` are.
unsafe impl Send for HostMemory {}
// SAFETY: likewise.
unsafe impl Sync for HostMemory {}

impl HostMemory {
    pub fn zeros(budget: &Budget, bytes: usize) -> Result<Self> {
        budget.make_room(bytes as u64)?;
        let mut padded: Vec<u8> = zeroed_vec(bytes.saturating_add(CACHE_LINE))?;
        let start = padded.as_ptr().addr().wrapping_neg() % CACHE_LINE;
        Ok(Self {
            bytes: NonNull::from(&mut padded[start..start + bytes]),
            owner: Owner::Padded {
                _bytes: padded,
                _claim: budget.claim(bytes as u64)?,
            },
        })
    }

    /// The memory of `values`, which counts in no budget.
    pub fn from_vec<E: Pod + Send + Sync>(mut values: Vec<E>) -> Self {
        if values.is_empty() {
            return Self::empty();
        }
        Self {
            bytes: NonNull::from(bytemuck::cast_slice_mut(&mut values)),
            owner: Owner::Vector(Box::new(values)),
        }
    }

    /// The vector that [`Self::from_vec`] was given, if any. It leaves this memory empty.
    pub fn take_vec<E: Pod>(&mut self) -> Option<Vec<E>> {
        let Owner::Vector(values) = &mut self.owner else {
            return None;
        };
        let values = std::mem::take(values.downcast_mut::<Vec<E>>()?);
        *self = Self::empty();
        Some(values)
    }

    /// Aligned for any element, which an empty slice of bytes need not be.
    fn empty() -> Self {
        // SAFETY: there are no bytes.
        unsafe { Self::foreign(NonNull::<u128>::dangling().cast(), 0) }
    }

    /// Takes a large block's pages now. Until they are written, the system would report them as
    /// free to the next allocation.
    pub fn commit(&mut self) {
        if self.bytes.len() as u64 > UNCHECKED_BYTES {
            advise(self.as_mut_slice::<u8>(), Advice::Populate);
        }
    }

    /// # Safety
    /// The bytes must be initialised, outlive the result, and be lent to it as its borrows require.
    pub unsafe fn foreign(start: NonNull<u8>, bytes: usize) -> Self {
        Self {
            bytes: NonNull::slice_from_raw_parts(start, bytes),
            owner: Owner::Caller,
        }
    }

    /// # Safety
    /// The result must not outlive `bytes`, or be borrowed mutably.
    pub unsafe fn alias(bytes: &[u8]) -> Self {
        if bytes.is_empty() {
            return Self::empty();
        }
        // SAFETY: the caller vouches for the lifetime, and that nothing is written.
        unsafe { Self::foreign(NonNull::from(bytes).cast(), bytes.len()) }
    }

    pub fn as_slice<E: Pod>(&self) -> &[E] {
        // SAFETY: the bytes live as long as `self`, which is borrowed.
        let bytes = unsafe { self.bytes.as_ref() };
        bytemuck::cast_slice(&bytes[..bytes.len() - bytes.len() % size_of::<E>()])
    }

    pub fn as_mut_slice<E: Pod>(&mut self) -> &mut [E] {
        // SAFETY: likewise, and the borrow is exclusive.
        let bytes = unsafe { self.bytes.as_mut() };
        let whole = bytes.len() - bytes.len() % size_of::<E>();
        bytemuck::cast_slice_mut(&mut bytes[..whole])
    }

    pub fn start(&self) -> *mut u8 {
        self.bytes.as_ptr().cast()
    }
}

#[test]
fn a_figure_that_the_system_does_not_give_refuses_nothing() {
    assert_eq!(or_unlimited(800, 300), (800, 300));
    assert_eq!(or_unlimited(0, 0), (u64::MAX, u64::MAX));
    #[cfg(not(target_os = "linux"))]
    assert_eq!(or_unlimited(800, 0), (800, 800));
}

#[test]
#[cfg(target_os = "linux")]
fn linux_can_have_nothing_available() {
    assert_eq!(or_unlimited(800, 0), (800, 0));
}
