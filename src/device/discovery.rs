//! Finding devices, and opening them by index or name.

use std::ffi::c_void;
use std::str::FromStr;
use std::sync::{LazyLock, Mutex};

use super::{Device, DeviceInfo, DeviceKind};
use crate::backend::{Backend, Capabilities, cuda, fork, opencl};
use crate::lock::locked;
use crate::scalar::Precision;
use crate::{Error, Real, Result};

type Discovery<F> = LazyLock<Result<Vec<F>, String>>;
static CUDA: Discovery<cuda::Found> = LazyLock::new(cuda::discover);
static OPENCL: Discovery<opencl::Found> = LazyLock::new(opencl::discover);

/// A GPU keeps this fraction of its memory for reuse once it is freed, up to so many bytes.
const SPARE_DIVISOR: u64 = 32;
const MAX_SPARE_BYTES: u64 = 1 << 30;

/// Drivers are slow to start, so a device stays open until the process ends.
static OPENED: Mutex<Vec<Device>> = Mutex::new(Vec::new());

impl Device {
    /// The CUDA GPU with this index.
    ///
    /// # Errors
    /// [`Error::DeviceUnavailable`] without a driver, NVRTC or such a GPU.
    pub fn cuda(index: usize) -> Result<Self> {
        let found = select(&CUDA, "cuda", index)?;
        Self::open(cuda_info(index, found), || cuda::Cuda::open(found))
    }

    /// The OpenCL device with this index. Devices of all platforms are counted, GPUs first.
    ///
    /// # Errors
    /// [`Error::DeviceUnavailable`] without an OpenCL loader or such a device.
    pub fn opencl(index: usize) -> Result<Self> {
        let found = select(&OPENCL, "opencl", index)?;
        if fork::has_happened() {
            return Err(Error::DeviceUnavailable {
                device: format!("opencl:{index}"),
                reason: fork::REASON.into(),
            });
        }
        Self::open(opencl_info(index, found), || opencl::OpenCl::open(found))
    }

    /// A device that runs on the caller's in-order `cl_command_queue`, and so can use
    /// [buffers](crate::DeviceArray::from_raw) of its context. Each call gives another device, which
    /// loads its own kernels.
    ///
    /// # Safety
    /// `queue` must be live. The device retains it.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for a queue that runs out of order, or [`Error::Driver`].
    pub unsafe fn from_opencl_queue(queue: *mut c_void) -> Result<Self> {
        // SAFETY: the caller vouches for the queue.
        let (found, backend) = unsafe { opencl::OpenCl::on_queue(queue) }?;
        let name = format!("opencl queue {queue:p}");
        Ok(Self::from_backend(
            DeviceInfo {
                name,
                ..opencl_info(0, &found)
            },
            backend,
            // The caller may use its context's buffers on other queues.
            0,
        ))
    }

    /// The first GPU that opens, through CUDA or else OpenCL; without one, the native CPU path. It may lack `f64`, unlike
    /// the one from [`Self::open_for`].
    ///
    /// # Errors
    /// None at present: the CPU is always there.
    pub fn best() -> Result<Self> {
        Self::open_for::<f32>("best")
    }

    /// Opens the device of this [name](Self#impl-FromStr-for-Device) for work in `T`. For `f64`, `best` passes over GPUs that lack it.
    ///
    /// ```
    /// assert!(larmor::Device::open_for::<f64>("best")?.info().supports_f64);
    /// # Ok::<(), larmor::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for another name, or [`Error::DeviceUnavailable`].
    pub fn open_for<T: Real>(name: &str) -> Result<Self> {
        if !name.eq_ignore_ascii_case("best") {
            return name.parse();
        }
        let listed = cuda_list().chain(std::iter::once_with(opencl_list).flatten());
        let mut opened = gpus_for(T::PRECISION, listed).flat_map(|info| info.name.parse());
        Ok(opened.next().unwrap_or_else(Self::cpu))
    }

    /// Every device on this machine, without opening any: the CPU, then CUDA, then OpenCL.
    pub fn list() -> Vec<DeviceInfo> {
        let cpu = std::iter::once(Self::cpu().info().clone());
        cpu.chain(cuda_list()).chain(opencl_list()).collect()
    }

    fn open<B: Backend + 'static>(
        info: DeviceInfo,
        open: impl FnOnce() -> Result<B, String>,
    ) -> Result<Self> {
        let mut opened = locked(&OPENED);
        if let Some(device) = opened.iter().find(|device| *device.info() == info) {
            return Ok(device.clone());
        }
        let backend = open().map_err(|reason| Error::DeviceUnavailable {
            device: info.name.clone(),
            reason,
        })?;
        let spare_bytes = (info.memory_bytes / SPARE_DIVISOR).min(MAX_SPARE_BYTES);
        let device = Self::from_backend(info, backend, spare_bytes);
        opened.push(device.clone());
        Ok(device)
    }
}

fn gpus_for(
    precision: Precision,
    listed: impl Iterator<Item = DeviceInfo>,
) -> impl Iterator<Item = DeviceInfo> {
    listed.filter(move |info| info.is_gpu && (info.supports_f64 || precision == Precision::Single))
}

fn select<F>(discovery: &'static Discovery<F>, prefix: &str, index: usize) -> Result<&'static F> {
    let unavailable = |reason| Error::DeviceUnavailable {
        device: format!("{prefix}:{index}"),
        reason,
    };
    let found = (discovery.as_ref()).map_err(|reason| unavailable(reason.clone()))?;
    let reason = || format!("the number of {prefix} devices is {}", found.len());
    found.get(index).ok_or_else(|| unavailable(reason()))
}

fn cuda_list() -> impl Iterator<Item = DeviceInfo> {
    (CUDA.iter().flatten().enumerate()).map(|(index, found)| cuda_info(index, found))
}

fn opencl_list() -> impl Iterator<Item = DeviceInfo> {
    (OPENCL.iter().flatten().enumerate()).map(|(index, found)| opencl_info(index, found))
}

fn cuda_info(index: usize, found: &cuda::Found) -> DeviceInfo {
    let name = format!("cuda:{index}");
    info(name, DeviceKind::Cuda, &found.model, &found.capabilities)
}

fn opencl_info(index: usize, found: &opencl::Found) -> DeviceInfo {
    let name = format!("opencl:{index}");
    DeviceInfo {
        is_gpu: found.is_gpu,
        ..info(name, DeviceKind::OpenCl, &found.model, &found.capabilities)
    }
}

fn info(name: String, kind: DeviceKind, model: &str, capabilities: &Capabilities) -> DeviceInfo {
    DeviceInfo {
        name,
        kind,
        model: model.into(),
        is_gpu: true,
        supports_f64: capabilities.fp64,
        memory_bytes: capabilities.memory_bytes,
    }
}

impl FromStr for Device {
    type Err = Error;

    /// Opens `cpu`, `cuda`, `cuda:N`, `opencl`, `opencl:N` or `best`.
    fn from_str(name: &str) -> Result<Self> {
        let lower = name.to_ascii_lowercase();
        let (prefix, index) = lower.split_once(':').unwrap_or((&lower, "0"));
        match (prefix, index.parse()) {
            _ if lower == "best" => Self::best(),
            _ if lower == "cpu" => Ok(Self::cpu()),
            ("cuda", Ok(index)) => Self::cuda(index),
            ("opencl", Ok(index)) => Self::opencl(index),
            _ => Err(Error::invalid(
                "device",
                format_args!("{name:?}"),
                "cpu, cuda, cuda:N, opencl, opencl:N or best",
            )),
        }
    }
}

#[test]
fn the_best_device_for_f64_has_it() {
    let info = |name: &str, is_gpu, supports_f64| DeviceInfo {
        name: name.into(),
        is_gpu,
        supports_f64,
        ..Device::cpu().info().clone()
    };
    let listed = [
        info("integrated", true, false),
        info("processor", false, true),
        info("discrete", true, true),
    ];
    let names = |precision| {
        Vec::from_iter(gpus_for(precision, listed.iter().cloned()).map(|info| info.name))
    };
    assert_eq!(names(Precision::Single), ["integrated", "discrete"]);
    assert_eq!(names(Precision::Double), ["discrete"]);
}
