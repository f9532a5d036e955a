//! `larmor._core`. The package around it makes arrays contiguous and allocates results; this module
//! checks them again, and calls the library without the GIL.

mod arguments;
mod arrays;
mod batch;
mod failure;
mod messages;
mod mri;
mod plan;
mod reconstruction;
mod results;
mod scan;
mod threads;

use std::ffi::OsString;
use std::process::ExitCode;

use larmor::{Device, DeviceInfo, Real};
use pyo3::prelude::*;

/// A dictionary of the package's `DeviceInfo`.
#[derive(IntoPyObject)]
struct Fields {
    name: String,
    model: String,
    is_gpu: bool,
    supports_f64: bool,
    memory_bytes: u64,
}

#[pyfunction]
fn devices(py: Python<'_>) -> Vec<Fields> {
    let fields = |info: DeviceInfo| Fields {
        name: info.name,
        model: info.model,
        is_gpu: info.is_gpu,
        supports_f64: info.supports_f64,
        memory_bytes: info.memory_bytes,
    };
    py.detach(Device::list).into_iter().map(fields).collect()
}

/// Runs the command `larmor`, once in a process, and returns whether it succeeded.
#[pyfunction]
fn command(py: Python<'_>, arguments: Vec<OsString>) -> bool {
    py.detach(|| larmor_cli::run(arguments)) == ExitCode::SUCCESS
}

#[pyfunction]
fn default_tolerance(is_double: bool) -> f64 {
    if is_double {
        f64::DEFAULT_TOLERANCE
    } else {
        f32::DEFAULT_TOLERANCE
    }
}

#[pymodule]
mod _core {
    #[pymodule_export]
    use super::batch::Batch;
    #[pymodule_export]
    use super::mri::{coil_maps, density};
    #[pymodule_export]
    use super::plan::Plan;
    #[pymodule_export]
    use super::reconstruction::{Prepared, reconstruct};
    #[pymodule_export]
    use super::scan::Scan;
    #[pymodule_export]
    use super::{command, default_tolerance, devices};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
