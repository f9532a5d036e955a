//! The devices that OpenCL's platforms report, and what each can do.

use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, Device};
use opencl3::error_codes::{ClError, DLOPEN_RUNTIME_LOAD_FAILED};
use opencl3::platform;

use crate::backend::{Capabilities, fork, has_tensor_cores};

/// A device that some platform reports.
pub(crate) struct Found {
    pub(super) device: Device,
    /// In bytes. A sub-buffer starts at a multiple of it.
    pub(super) alignment: usize,
    pub(super) build_options: &'static str,
    pub model: String,
    pub is_gpu: bool,
    pub capabilities: Capabilities,
}

/// The devices of all platforms, GPUs first, or why there are none.
pub(crate) fn discover() -> Result<Vec<Found>, String> {
    fork::watch();
    let platforms = platform::get_platforms().map_err(|error| match error.0 {
        DLOPEN_RUNTIME_LOAD_FAILED => "no OpenCL loader is installed".into(),
        _ => format!("the OpenCL loader reports {error}"),
    })?;
    // One broken platform or device must not hide the others.
    let mut found: Vec<Found> = (platforms.iter())
        .flat_map(|platform| platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default())
        .filter_map(|id| describe(Device::new(id)).ok())
        .collect();
    found.sort_by_key(|device| !device.is_gpu);
    Ok(found)
}

pub(super) fn describe(device: Device) -> Result<Found, ClError> {
    let (model, extensions, kind) = (device.name()?, device.extensions()?, device.dev_type()?);
    let nvidia_arch = if extensions.contains("cl_nv_device_attribute_query") {
        10 * device.compute_capability_major_nv()? + device.compute_capability_minor_nv()?
    } else {
        0
    };
    let first_axis_limit = device.max_work_item_sizes()?.first().copied().unwrap_or(1);
    let capabilities = Capabilities {
        compiler: format!("{model} {} {}", device.version()?, device.driver_version()?),
        fp64: ["cl_khr_fp64", "cl_khr_int64_base_atomics"]
            .iter()
            .all(|name| extensions.contains(name)),
        max_group_size: device.max_work_group_size()?.min(first_axis_limit),
        local_bytes: device.local_mem_size()? as usize,
        compute_units: device.max_compute_units()? as usize,
        memory_bytes: device.global_mem_size()?,
        max_allocation_bytes: device.max_mem_alloc_size()?,
        nvidia_arch,
        has_tensor_cores: has_tensor_cores(nvidia_arch),
        groups_can_wait: false,
    };
    Ok(Found {
        alignment: device.mem_base_addr_align()? as usize / 8,
        build_options: build_options(nvidia_arch, &device.driver_version()?),
        device,
        model,
        // Simulators claim every type at once.
        is_gpu: kind & (CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_CPU) == CL_DEVICE_TYPE_GPU,
        capabilities,
    })
}

/// NVIDIA's driver 530 came with CUDA 12.1, whose instructions `atomics.h` asks about.
fn build_options(nvidia_arch: u32, driver_version: &str) -> &'static str {
    let major = driver_version.split('.').next().map(str::parse::<u32>);
    if nvidia_arch > 0 && matches!(major, Some(Ok(..530))) {
        "-cl-std=CL1.2 -w -D BEFORE_CUDA_12_1"
    } else {
        "-cl-std=CL1.2 -w"
    }
}

#[test]
fn only_nvidias_old_drivers_go_without_vector_atomics() {
    let is_old = |arch, version| build_options(arch, version).contains("BEFORE_CUDA_12_1");
    assert!(is_old(90, "525.147.05"));
    assert!(!is_old(90, "530.30.02") && !is_old(90, "580.65") && !is_old(0, "3.1+debian"));
}
