//! The caller's arrays, on the host or on a CUDA device.

use std::ffi::c_void;

use larmor::ndarray::ArrayViewD;
use larmor::{Device, DeviceArray, DeviceKind, Storable};

use crate::failure::{Failure, Result};
use crate::{LARMOR_CUDA, LARMOR_HOST};

#[derive(Clone, Copy)]
pub enum Memory {
    Host,
    /// With the stream.
    Cuda(*mut c_void),
}

impl Memory {
    /// # Safety
    /// `stream` must be null or live, if it is used.
    pub unsafe fn new(memory: i32, stream: *mut c_void) -> Result<Self> {
        match memory {
            LARMOR_HOST => Ok(Self::Host),
            LARMOR_CUDA => Ok(Self::Cuda(stream)),
            _ => Err(Failure::invalid(format!(
                "`memory` is {memory}, but must be LARMOR_HOST or LARMOR_CUDA"
            ))),
        }
    }

    /// Runs `work` in the order of any stream.
    pub fn ordered(self, device: &Device, work: impl FnOnce() -> Result<()>) -> Result<()> {
        match self {
            Self::Host => work(),
            // SAFETY: `new` was given a live stream.
            Self::Cuda(stream) => unsafe { device.on_cuda_stream(stream, work) }?,
        }
    }

    /// The caller's array itself, where it is.
    ///
    /// # Safety
    /// `start` must be null, or have so many elements while the result lives.
    unsafe fn borrow<E: Storable>(
        self,
        device: &Device,
        name: &str,
        start: *const c_void,
        shape: &[usize],
    ) -> Result<DeviceArray<E>> {
        if start.is_null() && !shape.contains(&0) {
            return Err(Failure::null(name));
        }
        let place = match self {
            Self::Host => &Device::cpu(),
            Self::Cuda(_) => device,
        };
        // SAFETY: the caller vouches for the memory.
        Ok(unsafe { DeviceArray::from_raw(place, start.cast_mut(), shape) }?)
    }

    fn is_on(self, device: &Device) -> bool {
        matches!(self, Self::Cuda(_)) || device.info().kind == DeviceKind::Cpu
    }

    /// The array on `device`, or a copy of it there. It must not be written.
    ///
    /// # Safety
    /// As for `borrow`.
    pub unsafe fn input<E: Storable>(
        self,
        device: &Device,
        name: &str,
        start: *const c_void,
        shape: &[usize],
    ) -> Result<DeviceArray<E>> {
        // SAFETY: the caller makes the same promise.
        let array = unsafe { self.borrow::<E>(device, name, start, shape) }?;
        if self.is_on(device) {
            return Ok(array);
        }
        if array.is_empty() {
            return Ok(DeviceArray::zeros(device, shape)?);
        }
        // SAFETY: `borrow` has checked the size and the alignment of these elements on the host.
        let values = unsafe { ArrayViewD::from_shape_ptr(shape, start.cast::<E>()) };
        Ok(DeviceArray::from_host(device, &values)?)
    }

    /// Has a `writer` on `device` overwrite the array.
    ///
    /// # Safety
    /// As for `borrow`, and no array that is in use may overlap it.
    pub unsafe fn output<E: Storable>(
        self,
        device: &Device,
        name: &str,
        (start, shape): (*mut c_void, &[usize]),
        writer: impl FnOnce(&mut DeviceArray<E>) -> larmor::Result<()>,
    ) -> Result<()> {
        // SAFETY: the caller makes the same promise.
        let mut array = unsafe { self.borrow::<E>(device, name, start, shape) }?;
        if self.is_on(device) {
            return Ok(writer(&mut array)?);
        }
        let mut result = DeviceArray::zeros(device, shape)?;
        writer(&mut result)?;
        if !result.is_empty() {
            // SAFETY: `borrow` has checked the size and the alignment of these elements on the host.
            result.copy_to_slice(unsafe {
                std::slice::from_raw_parts_mut(start.cast(), result.len())
            })?;
        }
        Ok(())
    }
}
