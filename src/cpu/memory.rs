//! Host allocations that fail with an error, not an abort or the out-of-memory killer.

use bytemuck::{Pod, Zeroable};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::{Error, Result};

/// Smaller allocations skip asking the system what is free, which would cost more than they do.
const UNCHECKED_BYTES: u64 = 1 << 26;

/// Total and available bytes, within the process's control group if it has one.
fn system_memory() -> (u64, u64) {
    if !sysinfo::IS_SUPPORTED_SYSTEM {
        return (u64::MAX, u64::MAX);
    }
    let ram_only = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let system = System::new_with_specifics(ram_only);
    let (total, available) = (system.total_memory(), system.available_memory());
    system.cgroup_limits().map_or((total, available), |group| {
        // The group's own figure for free memory counts the page cache as used.
        let unclaimed = group.total_memory.saturating_sub(group.rss);
        (group.total_memory, available.min(unclaimed))
    })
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
    bytemuck::try_zeroed_vec(len).map_err(|()| out_of_memory(needed))
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// Bytes that start on a cache line, and so suit any element and any SIMD load.
pub(crate) struct HostMemory {
    lines: Vec<CacheLine>,
    bytes: usize,
}

impl HostMemory {
    pub fn zeros(bytes: usize) -> Result<Self> {
        let lines = zeroed_vec(bytes.div_ceil(size_of::<CacheLine>()))?;
        Ok(Self { lines, bytes })
    }

    pub fn as_slice<E: Pod>(&self) -> &[E] {
        &bytemuck::cast_slice(&self.lines)[..self.bytes / size_of::<E>()]
    }

    pub fn as_mut_slice<E: Pod>(&mut self) -> &mut [E] {
        &mut bytemuck::cast_slice_mut(&mut self.lines)[..self.bytes / size_of::<E>()]
    }
}
