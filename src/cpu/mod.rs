//! The host as a device: its memory, threads and SIMD types.

#[cfg(target_os = "linux")]
mod control_groups;
mod memory;
pub(crate) mod simd;
mod tasks;

pub(crate) use memory::{
    CACHE_LINE, HostMemory, available_bytes, check_available, total_bytes, zeroed_vec,
};
use sysinfo::{CpuRefreshKind, RefreshKind, System};
pub(crate) use tasks::{Disjoint, Pool, Team};

/// The maker's name for the processor.
pub(crate) fn model() -> String {
    let names_only = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
    let system = System::new_with_specifics(names_only);
    let first = system.cpus().first();
    first.map_or("CPU", |cpu| cpu.brand().trim()).into()
}
