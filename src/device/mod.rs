//! The places where work runs.

mod discovery;
mod memory;

use std::ffi::c_void;
use std::fmt;
use std::sync::{Arc, LazyLock};

use crate::backend::{Backend, Gpu, Rehearsal, cuda};
use crate::budget::Budget;
use crate::{Error, Result, cpu};

/// How a device is driven.
///
/// ```
/// use larmor::{Device, DeviceKind};
///
/// assert_eq!("cpu".parse::<Device>()?.info().kind, DeviceKind::Cpu);
/// # Ok::<(), larmor::Error>(())
/// ```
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
///
/// ```
/// use larmor::{Device, DeviceKind};
///
/// let info = Device::cpu().info().clone();
/// assert_eq!((info.name.as_str(), info.kind), ("cpu", DeviceKind::Cpu));
/// assert!(info.supports_f64 && !info.is_gpu);
/// ```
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
/// and runs in order; reading a result waits for it. [`Device::best`] takes a GPU if there is one.
///
/// ```
/// use larmor::Device;
///
/// let device: Device = "cpu".parse()?;
/// assert_eq!(device, Device::cpu());
/// assert_eq!(device.to_string(), "cpu");
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone)]
pub struct Device(Arc<Opened>);

struct Opened {
    info: DeviceInfo,
    gpu: Option<Gpu>,
    budget: Budget,
}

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
        // SAFETY: the caller vouches for its stream, and ours lives as long as the device.
        unsafe { cuda.order(stream, cuda.stream()) }?;
        let result = work();
        // SAFETY: likewise.
        unsafe { cuda.order(cuda.stream(), stream) }?;
        Ok(result)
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

    /// The same device for a thread that shares no array with this one. On a GPU it has a queue of its own.
    pub(crate) fn sibling(&self) -> Result<Self> {
        let Some(gpu) = self.gpu().map(Gpu::sibling).transpose()?.flatten() else {
            return Ok(self.clone());
        };
        Ok(Self(Arc::new(Opened {
            info: self.info().clone(),
            gpu: Some(gpu),
            budget: self.budget().clone(),
        })))
    }

    /// As [`Gpu::fitting`], for a plan that keeps its device.
    pub(crate) fn fitting<R>(&self, plan: impl Fn(&Self) -> Result<R>) -> Result<R> {
        let Some(gpu) = self.gpu() else {
            return plan(self);
        };
        gpu.fitting(|gpu| {
            plan(&Self(Arc::new(Opened {
                info: self.info().clone(),
                gpu: Some(gpu.with_budget(gpu.budget().clone())),
                budget: self.budget().clone(),
            })))
        })
    }

    /// `script` runs a job on an idle twin of this device, if some kernel has to be compiled while the result lives.
    pub(crate) fn rehearsal(
        &self,
        script: impl FnOnce(Self) + Send + 'static,
    ) -> Option<Rehearsal> {
        let (gpu, info) = (self.gpu()?, self.info().clone());
        Some(gpu.rehearsal(move |idle| {
            let (budget, gpu) = (idle.budget().clone(), Some(idle));
            script(Self(Arc::new(Opened { info, gpu, budget })));
        }))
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

    pub(crate) fn from_backend(
        info: DeviceInfo,
        backend: impl Backend + 'static,
        most_spare_bytes: u64,
    ) -> Self {
        let budget = Budget::unlimited(&info.name);
        let gpu = Some(Gpu::new(
            info.name.clone(),
            Box::new(backend),
            budget.clone(),
            most_spare_bytes,
        ));
        Self(Arc::new(Opened { info, gpu, budget }))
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
