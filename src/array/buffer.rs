//! Untyped storage on any device.

use bytemuck::Pod;

use crate::backend::Memory;
use crate::cpu::HostMemory;
use crate::{Device, Error, Result};

pub(crate) enum Buffer {
    Host(HostMemory),
    Gpu(Memory),
}

impl Buffer {
    pub fn zeros(device: &Device, bytes: usize) -> Result<Self> {
        let Some(gpu) = device.gpu() else {
            let mut memory = HostMemory::zeros(device.budget(), bytes)?;
            memory.commit();
            return Ok(Self::Host(memory));
        };
        gpu.zeros(bytes).map(Self::Gpu)
    }

    /// A GPU's holds anything, which spares it a launch.
    pub fn unwritten(device: &Device, bytes: usize) -> Result<Self> {
        match device.gpu() {
            Some(gpu) => gpu.allocate(bytes.next_multiple_of(4)).map(Self::Gpu),
            None => Self::zeros(device, bytes),
        }
    }

    pub fn upload<E: Pod>(device: &Device, values: &[E]) -> Result<Self> {
        let mut buffer = Self::unwritten(device, size_of_val(values))?;
        buffer.write(values)?;
        Ok(buffer)
    }

    /// The same memory, which the result does not free.
    ///
    /// # Safety
    /// The result must not outlive the memory or be written to, nor may `self` meanwhile.
    pub unsafe fn alias(&self) -> Self {
        // SAFETY: the caller makes the same promises.
        unsafe {
            match self {
                Self::Host(memory) => Self::Host(HostMemory::alias(memory.as_slice())),
                Self::Gpu(memory) => Self::Gpu(memory.alias()),
            }
        }
    }

    /// As [`Self::alias`] for some bytes, if the device can address them where they are.
    ///
    /// # Safety
    /// As for [`Self::alias`].
    pub unsafe fn alias_part(&self, offset: usize, bytes: usize) -> Result<Option<Self>> {
        match self {
            Self::Host(memory) => {
                let part = &memory.as_slice()[offset..][..bytes];
                // SAFETY: the caller makes the same promises.
                Ok(Some(Self::Host(unsafe { HostMemory::alias(part) })))
            }
            // SAFETY: likewise.
            Self::Gpu(memory) => Ok(unsafe { memory.alias_part(offset, bytes) }?.map(Self::Gpu)),
        }
    }

    /// `from` must be as long as the buffer.
    pub fn write<E: Pod>(&mut self, from: &[E]) -> Result<()> {
        match self {
            Self::Host(memory) => memory.as_mut_slice().copy_from_slice(from),
            Self::Gpu(memory) => memory.write(bytemuck::cast_slice(from))?,
        }
        Ok(())
    }

    /// `to` must be as long as the buffer.
    pub fn read<E: Pod>(&self, to: &mut [E]) -> Result<()> {
        match self {
            Self::Host(memory) => to.copy_from_slice(memory.as_slice()),
            Self::Gpu(memory) => memory.read(bytemuck::cast_slice_mut(to))?,
        }
        Ok(())
    }

    pub fn host<E: Pod>(&self) -> Result<&[E]> {
        match self {
            Self::Host(memory) => Ok(memory.as_slice()),
            Self::Gpu(_) => Err(misplaced("a GPU", "cpu")),
        }
    }

    pub fn host_mut<E: Pod>(&mut self) -> Result<&mut [E]> {
        match self {
            Self::Host(memory) => Ok(memory.as_mut_slice()),
            Self::Gpu(_) => Err(misplaced("a GPU", "cpu")),
        }
    }

    pub fn gpu(&self) -> Result<&Memory> {
        match self {
            Self::Gpu(memory) => Ok(memory),
            Self::Host(_) => Err(misplaced("cpu", "a GPU")),
        }
    }
}

/// Public calls compare devices first, and name the argument; this is their backstop.
fn misplaced(actual: &str, expected: &str) -> Error {
    Error::DeviceMismatch {
        argument: "array",
        actual: actual.into(),
        expected: expected.into(),
    }
}
