//! Devices for unit tests: real ones under lowered limits, and a CUDA one that only compiles.
//!
//! `LARMOR_TEST_DEVICES` chooses the real ones, as in the integration tests. `LARMOR_TEST_NVRTC=1`
//! makes a missing NVRTC a failure.

mod compile_only;
mod failures;
mod group_limits;
mod self_check;
mod watched;

use std::fmt::Display;
use std::io::Write;
use std::sync::Arc;

pub(crate) use compile_only::h100;
pub(crate) use failures::{Failure, failure_sweeps};
pub(crate) use watched::Probe;
use watched::Watched;

use super::{Backend, Capabilities, cuda, nvrtc, opencl};
use crate::{Device, DeviceInfo, DeviceKind};

/// The least that a device must offer: no `f64`, work-groups of 64 and 16 KiB of local memory.
pub(crate) fn minimal(capabilities: &mut Capabilities) {
    capabilities.fp64 = false;
    capabilities.max_group_size = 64;
    capabilities.local_bytes = 16 << 10;
}

pub(crate) fn devices_under_test() -> Vec<Device> {
    match std::env::var("LARMOR_TEST_DEVICES") {
        Ok(names) => names.split(',').map(|name| name.parse().unwrap()).collect(),
        Err(_) => (["cpu", "cuda", "opencl"].iter())
            .flat_map(|name| name.parse().inspect_err(|error| skipped(error)))
            .collect(),
    }
}

/// Each CUDA and OpenCL device under test, opened afresh and held to the capabilities that `lower`
/// leaves it.
pub(crate) fn watched_devices(lower: impl Fn(&mut Capabilities)) -> Vec<(Device, Arc<Probe>)> {
    let reopen = |device: &Device| {
        let index: usize = device.info().name.split_once(':')?.1.parse().unwrap();
        let backend: Box<dyn Backend> = match device.info().kind {
            DeviceKind::Cuda => {
                Box::new(cuda::Cuda::open(&cuda::discover().unwrap()[index]).unwrap())
            }
            _ => Box::new(opencl::OpenCl::open(&opencl::discover().unwrap()[index]).unwrap()),
        };
        Some(watch(device.info().clone(), backend, &lower))
    };
    devices_under_test().iter().filter_map(reopen).collect()
}

/// The newest that is installed.
pub(crate) fn nvrtc_or_skip() -> Option<&'static nvrtc::Nvrtc> {
    let newest = nvrtc::installed().next();
    if newest.is_none() {
        let required = std::env::var("LARMOR_TEST_NVRTC").is_ok_and(|value| value == "1");
        assert!(!required, "NVRTC is not on the library path");
        skipped("compiling the CUDA kernels: NVRTC is not on the library path");
    }
    newest
}

/// An H100, less what `lower` takes away, that compiles every kernel with NVRTC and runs none.
/// Whatever is read from it is zero.
pub(crate) fn compile_only_device(
    lower: impl Fn(&mut Capabilities),
) -> Option<(Device, Arc<Probe>)> {
    let backend = compile_only::backend(nvrtc_or_skip()?, &lower);
    let info = DeviceInfo {
        name: "cuda:compile-only".into(),
        kind: DeviceKind::Cuda,
        model: "H100".into(),
        is_gpu: true,
        supports_f64: true,
        memory_bytes: 0,
    };
    Some(watch(info, Box::new(backend), &lower))
}

fn watch(
    mut info: DeviceInfo,
    backend: Box<dyn Backend>,
    lower: impl Fn(&mut Capabilities),
) -> (Device, Arc<Probe>) {
    let mut capabilities = backend.capabilities().clone();
    lower(&mut capabilities);
    (info.supports_f64, info.memory_bytes) = (capabilities.fp64, capabilities.memory_bytes);
    let (watched, probe) = Watched::new(backend, info.kind, capabilities);
    (Device::from_backend(info, watched, 0), probe)
}

/// Writes past the test harness, which hides what a passing test prints.
fn skipped(reason: impl Display) {
    let _ = writeln!(std::io::stderr(), "SKIPPED: {reason}");
}
