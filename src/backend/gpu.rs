//! An opened backend, and owners for its memory and kernels.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use bytemuck::Pod;

use super::cache::{self, CacheEntry};
use super::cuda::Cuda;
use super::{Backend, Capabilities, KernelHandle, MAX_ARGS, MemoryHandle, RawArg, Source};
use crate::cpu::zeroed_vec;
use crate::error::bounded_product;
use crate::scalar::Precision;
use crate::{Error, Result};

/// Loaded kernels are kept for later plans until there are this many.
const KERNELS_KEPT: usize = 256;

/// CUDA's limit on the groups of a launch.
const MAX_GROUPS: usize = i32::MAX as usize;

/// A backend and the kernels that are loaded on it.
pub(crate) struct Gpu {
    driver: Arc<Driver>,
    cache: Option<PathBuf>,
    by_source: Mutex<HashMap<Source, Arc<Kernel>>>,
    by_name: Mutex<HashMap<(&'static str, TypeId), Arc<Kernel>>>,
}

/// What memory and kernels need in order to use and release themselves.
struct Driver {
    name: String,
    backend: Box<dyn Backend>,
    allocated: AtomicU64,
}

impl Gpu {
    pub fn new(name: String, backend: Box<dyn Backend>) -> Self {
        let allocated = AtomicU64::new(0);
        Self {
            driver: Arc::new(Driver {
                name,
                backend,
                allocated,
            }),
            cache: cache::directory(),
            by_source: Mutex::default(),
            by_name: Mutex::default(),
        }
    }

    pub fn capabilities(&self) -> &Capabilities {
        self.driver.backend.capabilities()
    }

    pub fn finish(&self) -> Result<()> {
        self.driver.backend.finish()
    }

    /// OpenCL cannot tell what is free, so there only our own allocations count.
    pub fn available_bytes(&self) -> Result<u64> {
        let allocated = self.driver.allocated.load(Ordering::Relaxed);
        let unclaimed = self.capabilities().memory_bytes.saturating_sub(allocated);
        Ok(self.driver.backend.free_bytes()?.unwrap_or(unclaimed))
    }

    pub fn check_available(&self, needed: u64) -> Result<()> {
        match self.available_bytes()? {
            available if available < needed => Err(self.out_of_memory(needed, available)),
            _ => Ok(()),
        }
    }

    fn out_of_memory(&self, needed: u64, available: u64) -> Error {
        Error::OutOfMemory {
            device: self.driver.name.clone(),
            needed,
            available,
        }
    }

    pub fn require(&self, precision: Precision) -> Result<()> {
        if precision == Precision::Double && !self.capabilities().fp64 {
            return Err(self.unsupported("f64".into()));
        }
        Ok(())
    }

    pub fn unsupported(&self, feature: String) -> Error {
        let device = self.driver.name.clone();
        Error::Unsupported { device, feature }
    }

    /// Uninitialised memory.
    pub fn allocate(&self, bytes: usize) -> Result<Memory> {
        let Capabilities {
            memory_bytes,
            max_allocation_bytes,
            ..
        } = *self.capabilities();
        let allocated = self.driver.allocated.load(Ordering::Relaxed);
        let ceiling = max_allocation_bytes.min(memory_bytes.saturating_sub(allocated));
        let needed = bytes as u64;
        // Drivers refuse empty allocations.
        if needed <= ceiling
            && let Some(handle) = self.driver.backend.allocate(bytes.max(16))?
        {
            self.driver.allocated.fetch_add(needed, Ordering::Relaxed);
            let driver = self.driver.clone();
            return Ok(Memory {
                driver,
                handle,
                bytes,
                owner: Owner::Driver,
            });
        }
        Err(self.out_of_memory(needed, self.available_bytes()?.min(ceiling)))
    }

    /// # Safety
    /// `handle` must name `bytes` that live for as long as `owner` says.
    pub unsafe fn foreign(
        &self,
        handle: MemoryHandle,
        bytes: usize,
        owner: Owner,
    ) -> Result<Memory> {
        // SAFETY: the memory is live.
        unsafe { self.driver.backend.check_foreign(handle, bytes) }?;
        Ok(Memory {
            driver: self.driver.clone(),
            handle,
            bytes,
            owner,
        })
    }

    pub fn cuda(&self) -> Option<&Cuda> {
        self.driver.backend.as_cuda()
    }

    pub fn upload<E: Pod>(&self, values: &[E]) -> Result<Memory> {
        let mut memory = self.allocate(size_of_val(values))?;
        memory.write(bytemuck::cast_slice(values))?;
        Ok(memory)
    }

    /// Uploads `values` as reals of the given precision.
    pub fn upload_reals(&self, precision: Precision, values: &[f64]) -> Result<Memory> {
        match precision {
            Precision::Double => self.upload(values),
            Precision::Single => {
                let mut rounded = zeroed_vec::<f32>(values.len())?;
                (rounded.iter_mut().zip(values)).for_each(|(to, &from)| *to = from as f32);
                self.upload(&rounded)
            }
        }
    }

    /// The kernel for `source`: already loaded, from the disk cache, or compiled now.
    pub fn kernel(&self, source: &Source) -> Result<Arc<Kernel>> {
        let loaded = || {
            self.by_source
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
        };
        if let Some(kernel) = loaded().get(source) {
            return Ok(kernel.clone());
        }
        self.require(source.precision)?;
        let kernel = Arc::new(Kernel {
            driver: self.driver.clone(),
            handle: self.load(source)?,
            group_size: source.group_size,
            workspace: source.workspace,
        });
        let mut loaded = loaded();
        if loaded.len() >= KERNELS_KEPT {
            loaded.retain(|_, kernel| Arc::strong_count(kernel) > 1);
        }
        Ok(loaded.entry(source.clone()).or_insert(kernel).clone())
    }

    /// A kernel whose source depends only on `name` and `Types`. Finding it allocates nothing.
    pub fn named_kernel<Types: 'static>(
        &self,
        name: &'static str,
        source: impl FnOnce() -> Source,
    ) -> Result<Arc<Kernel>> {
        let loaded = || self.by_name.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (name, TypeId::of::<Types>());
        if let Some(kernel) = loaded().get(&key) {
            return Ok(kernel.clone());
        }
        let kernel = self.kernel(&source())?;
        loaded().insert(key, kernel.clone());
        Ok(kernel)
    }

    fn load(&self, source: &Source) -> Result<KernelHandle> {
        let backend = &self.driver.backend;
        let text = source.render(self.capabilities());
        let entry = (self.cache.as_ref())
            .map(|directory| CacheEntry::new(directory, &self.capabilities().compiler, &text));
        // SAFETY: a binary is either fresh from `compile` or has passed the cache's digest check.
        let load = |binary: &[u8]| unsafe { backend.load(binary, source.entry, source.workspace) };
        if let Some(binary) = entry.as_ref().and_then(CacheEntry::read)
            && let Ok(handle) = load(&binary)
        {
            return Ok(handle);
        }
        let binary = backend.compile(&text)?;
        if let Some(entry) = entry {
            // An unwritable cache only costs the next process this compilation.
            let _ = entry.write(&binary);
        }
        load(&binary)
    }
}

/// An allocation on a GPU.
pub(crate) struct Memory {
    driver: Arc<Driver>,
    handle: MemoryHandle,
    bytes: usize,
    owner: Owner,
}

/// Who frees memory.
pub(crate) enum Owner {
    Driver,
    /// After the [`Memory`] is gone, and the work on it done.
    Caller,
    /// The last to hold this value.
    #[cfg_attr(not(feature = "cust"), expect(dead_code))]
    Shared {
        _holder: Arc<dyn Any + Send + Sync>,
    },
}

impl Memory {
    pub fn handle(&self) -> MemoryHandle {
        self.handle
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Runs `transfer` unless it is empty, which drivers refuse.
    fn transfer(&self, bytes: usize, transfer: impl FnOnce() -> Result<()>) -> Result<()> {
        match bounded_product("the size of a transfer", [bytes], self.bytes)? {
            0 => Ok(()),
            _ => transfer(),
        }
    }

    pub fn write(&mut self, from: &[u8]) -> Result<()> {
        // SAFETY: `transfer` checks the length, and the handle lives as long as `self`.
        self.transfer(from.len(), || unsafe {
            self.driver.backend.upload(from, self.handle)
        })
    }

    pub fn read(&self, to: &mut [u8]) -> Result<()> {
        // SAFETY: as in `write`.
        self.transfer(to.len(), || unsafe {
            self.driver.backend.download(self.handle, to)
        })
    }

    pub fn copy_from(&mut self, from: &Self) -> Result<()> {
        self.driver.check_owns(from)?;
        // SAFETY: as in `write`, and `from` belongs to the same backend.
        self.transfer(from.bytes, || unsafe {
            (self.driver.backend).copy(from.handle, self.handle, from.bytes)
        })
    }

    /// Zeroes the first `bytes`, a multiple of four.
    pub fn clear(&mut self, bytes: usize) -> Result<()> {
        // SAFETY: as in `write`.
        self.transfer(bytes, || unsafe {
            self.driver.backend.clear(self.handle, bytes)
        })
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        match self.owner {
            Owner::Driver => {
                (self.driver.allocated).fetch_sub(self.bytes as u64, Ordering::Relaxed);
                // SAFETY: this is the handle's only owner.
                unsafe { self.driver.backend.release(self.handle) }
            }
            Owner::Caller => {}
            // A failure here is sticky, so the next call reports it.
            Owner::Shared { .. } => _ = self.driver.backend.finish(),
        }
    }
}

impl Driver {
    fn check_owns(self: &Arc<Self>, memory: &Memory) -> Result<()> {
        if Arc::ptr_eq(self, &memory.driver) {
            return Ok(());
        }
        Err(Error::DeviceMismatch {
            argument: "array",
            actual: memory.driver.name.clone(),
            expected: self.name.clone(),
        })
    }
}

/// A kernel argument.
#[derive(Clone, Copy)]
pub(crate) enum Arg<'a> {
    Memory(&'a Memory),
    Value(RawArg),
}

impl Arg<'_> {
    /// A value of up to 16 bytes: `u32` for `u32`, `u64` for `u64`, a real or a complex number.
    pub fn value<V: Pod>(value: V) -> Self {
        Self::Value(raw(value))
    }
}

impl<'a> From<&'a Memory> for Arg<'a> {
    fn from(memory: &'a Memory) -> Self {
        Self::Memory(memory)
    }
}

fn raw<V: Pod>(value: V) -> RawArg {
    const { assert!(size_of::<V>() <= 16) };
    let (mut bytes, size) = ([0; 16], size_of::<V>());
    bytes[..size].copy_from_slice(bytemuck::bytes_of(&value));
    RawArg { bytes, size }
}

impl RawArg {
    /// A kernel's `real`.
    pub fn real(precision: Precision, value: f64) -> Self {
        match precision {
            Precision::Single => raw(value as f32),
            Precision::Double => raw(value),
        }
    }
}

/// A kernel that is ready to launch.
pub(crate) struct Kernel {
    driver: Arc<Driver>,
    handle: KernelHandle,
    group_size: usize,
    workspace: usize,
}

impl Kernel {
    pub fn group_size(&self) -> usize {
        self.group_size
    }

    /// Queues `groups` work-groups.
    ///
    /// # Safety
    /// `args` must be what the kernel declares, and keep its accesses within their allocations.
    pub unsafe fn launch<const N: usize>(&self, groups: usize, args: [Arg<'_>; N]) -> Result<()> {
        const { assert!(N <= MAX_ARGS) };
        if bounded_product("the number of work-groups", [groups], MAX_GROUPS)? == 0 {
            return Ok(());
        }
        let mut raw_args = [RawArg::default(); N];
        for (raw_arg, arg) in raw_args.iter_mut().zip(args) {
            *raw_arg = match arg {
                Arg::Value(value) => value,
                Arg::Memory(memory) => {
                    self.driver.check_owns(memory)?;
                    raw(memory.handle.0)
                }
            };
        }
        let backend = &self.driver.backend;
        // SAFETY: the handles are this backend's, and the caller vouches for the arguments.
        unsafe {
            backend.launch(
                self.handle,
                groups,
                self.group_size,
                self.workspace,
                &raw_args,
            )
        }
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        // SAFETY: this is the handle's only owner.
        unsafe { self.driver.backend.unload(self.handle) }
    }
}
