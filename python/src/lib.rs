//! `larmor._core`. The package around it makes arrays contiguous and allocates results; this module
//! checks them again, and calls the library without the GIL.

mod arrays;
mod failure;
mod mri;
mod plan;
mod scan;
mod threads;

use larmor::{Device, DeviceInfo};
use pyo3::prelude::*;

/// The name, the model, whether it is a GPU, whether it has `f64`, and the bytes of memory.
#[pyfunction]
fn devices(py: Python<'_>) -> Vec<(String, String, bool, bool, u64)> {
    let fields = |info: DeviceInfo| {
        (
            info.name,
            info.model,
            info.is_gpu,
            info.supports_f64,
            info.memory_bytes,
        )
    };
    py.detach(Device::list).into_iter().map(fields).collect()
}

#[pymodule]
mod _core {
    #[pymodule_export]
    use super::devices;
    #[pymodule_export]
    use super::mri::{coil_maps, density, reconstruct};
    #[pymodule_export]
    use super::plan::Plan;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
