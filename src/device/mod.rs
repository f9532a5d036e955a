//! Finding, naming and opening the places where work runs.

mod memory;

use std::ffi::c_void;
use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, LazyLock, Mutex};

use crate::backend::{Backend, Capabilities, Gpu, cuda, opencl};
use crate::budget::Budget;
use crate::lock::locked;
use crate::{Error, Result, cpu};

/// How a device is driven.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// Native SIMD code on the host's threads.
    Cpu,
    /// An NVIDIA GPU, through its driver and NVRTC.
    Cuda,
    /// Any OpenCL 1.2 device.
    OpenCl,
}

/// A description of a device, from [`Device::list`] or [`Device::info`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The name that [`Device`] parses, such as `cuda:0`, unless it runs on a caller's queue.
    pub name: String,
    /// How it is driven.
    pub kind: DeviceKind,
    /// The maker's name for it.
    pub model: String,
    /// Whether it is a GPU. An OpenCL device may be a CPU.
    pub is_gpu: bool,
    /// Whether it computes in `f64`.
    pub supports_f64: bool,
    /// Its total memory.
    pub memory_bytes: u64,
}

/// Where arrays live and work runs: the CPU, a CUDA GPU or an OpenCL device.
///
/// Cloning is cheap, and opening the same name twice gives the same device. Work on a GPU is queued
/// and runs in order; reading a result waits for it.
///
/// ```
/// use larmor::Device;
///
/// let device: Device = "cpu".parse()?;
/// assert_eq!(device, Device::cpu());
/// println!("the best device here is {}", Device::best()?);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone)]
pub struct Device(Arc<Opened>);

struct Opened {
    info: DeviceInfo,
    gpu: Option<Gpu>,
    budget: Budget,
}

type Discovery<F> = LazyLock<Result<Vec<F>, String>>;
static CUDA: Discovery<cuda::Found> = LazyLock::new(cuda::discover);
static OPENCL: Discovery<opencl::Found> = LazyLock::new(opencl::discover);

/// Drivers are slow to start, so a device stays open until the process ends.
static OPENED: Mutex<Vec<Device>> = Mutex::new(Vec::new());

impl Device {
    /// The host's processor. It runs on the current [rayon](https://docs.rs/rayon) thread pool.
    pub fn cpu() -> Self {
        static CPU: LazyLock<Device> = LazyLock::new(|| {
            let info = DeviceInfo {
                name: "cpu".into(),
                kind: DeviceKind::Cpu,
                model: cpu::model(),
                is_gpu: false,
                supports_f64: true,
                memory_bytes: cpu::total_bytes(),
            };
            Device(Arc::new(Opened {
                info,
                gpu: None,
                budget: Budget::of_host().clone(),
            }))
        });
        CPU.clone()
    }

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
        ))
    }

    /// The first GPU that opens, through CUDA or else OpenCL; without one, the native CPU path.
    ///
    /// # Errors
    /// None at present: the CPU is always there.
    pub fn best() -> Result<Self> {
        let gpus = cuda_list().chain(std::iter::once_with(opencl_list).flatten());
        let mut opened = gpus
            .filter(|info| info.is_gpu)
            .flat_map(|info| info.name.parse());
        Ok(opened.next().unwrap_or_else(Self::cpu))
    }

    /// Every device on this machine, without opening any: the CPU, then CUDA, then OpenCL.
    pub fn list() -> Vec<DeviceInfo> {
        let cpu = std::iter::once(Self::cpu().info().clone());
        cpu.chain(cuda_list()).chain(opencl_list()).collect()
    }

    /// What this device is.
    pub fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    /// Waits for all queued work.
    ///
    /// # Errors
    /// [`Error::Driver`] if some of it failed.
    pub fn synchronize(&self) -> Result<()> {
        self.gpu().map_or(Ok(()), Gpu::finish)
    }

    /// Calls `work`, and runs what it queues on this device as if on the caller's `CUstream`: after all
    /// that the stream holds, and before all that it gets later. The host does not wait.
    ///
    /// # Safety
    /// `stream` must be a live stream of this GPU's primary context, or null for the default stream.
    ///
    /// # Errors
    /// [`Error::Unsupported`] unless this is a CUDA device, or [`Error::Driver`].
    pub unsafe fn on_cuda_stream<R>(
        &self,
        stream: *mut c_void,
        work: impl FnOnce() -> R,
    ) -> Result<R> {
        let cuda = self.as_cuda()?;
        // SAFETY: the caller vouches for its stream, and ours is never destroyed.
        unsafe { cuda.order(stream, cuda.stream()) }?;
        let result = work();
        // SAFETY: likewise.
        unsafe { cuda.order(cuda.stream(), stream) }.map(|()| result)
    }

    pub(crate) fn as_cuda(&self) -> Result<&cuda::Cuda> {
        (self.gpu().and_then(Gpu::cuda)).ok_or_else(|| Error::Unsupported {
            device: self.to_string(),
            feature: "CUDA's streams and memory".into(),
        })
    }

    /// The backend that runs kernels, or `None` on the native CPU path.
    pub(crate) fn gpu(&self) -> Option<&Gpu> {
        self.0.gpu.as_ref()
    }

    /// Refuses `argument` unless `actual`, its device, is this one.
    pub(crate) fn check_holds(&self, argument: &'static str, actual: &Self) -> Result<()> {
        if self == actual {
            return Ok(());
        }
        Err(Error::DeviceMismatch {
            argument,
            actual: actual.to_string(),
            expected: self.to_string(),
        })
    }

    pub(crate) fn from_backend(info: DeviceInfo, backend: impl Backend + 'static) -> Self {
        let budget = Budget::unlimited(&info.name);
        let gpu = Some(Gpu::new(
            info.name.clone(),
            Box::new(backend),
            budget.clone(),
        ));
        Self(Arc::new(Opened { info, gpu, budget }))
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
        let device = Self::from_backend(info, backend);
        opened.push(device.clone());
        Ok(device)
    }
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

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.budget().is_of_same_device(other.budget())
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.info().name)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{self} ({})", self.info().model)
    }
}
