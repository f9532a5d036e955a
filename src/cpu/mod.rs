//! The host as a device: its memory, threads and SIMD types.

mod memory;

pub(crate) use memory::{HostMemory, available_bytes, check_available, total_bytes, zeroed_vec};
use sysinfo::{CpuRefreshKind, RefreshKind, System};

/// The maker's name for the processor.
pub(crate) fn model() -> String {
    let names_only = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
    let system = System::new_with_specifics(names_only);
    let first = system.cpus().first();
    first.map_or("CPU", |cpu| cpu.brand().trim()).into()
}
