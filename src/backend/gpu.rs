//! An opened backend, and owners for its kernels.

use std::any::TypeId;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use bytemuck::Pod;

use super::cache::{self, CacheEntry};
use super::cuda::Cuda;
use super::{Backend, Capabilities, KernelHandle, MAX_ARGS, Memory, RawArg, Source};
use crate::budget::Budget;
use crate::error::bounded_product;
use crate::lock::locked;
use crate::scalar::Precision;
use crate::{Error, Result};

/// Loaded kernels are kept for later plans until there are this many.
const KERNELS_KEPT: usize = 256;

/// CUDA's limit on the groups of a launch.
const MAX_GROUPS: usize = i32::MAX as usize;

/// A backend, the kernels that are loaded on it, and the budget that its allocations count in.
pub(crate) struct Gpu {
    pub(super) driver: Arc<Driver>,
    pub(super) budget: Budget,
    kernels: Arc<Loaded>,
    /// Allocated when it is first used.
    pub(super) scratch: Arc<Mutex<Option<Memory>>>,
}

#[derive(Default)]
struct Loaded {
    cache: Option<PathBuf>,
    by_source: Mutex<HashMap<Source, Arc<Kernel>>>,
    by_name: Mutex<HashMap<(&'static str, TypeId), Arc<Kernel>>>,
}

/// What memory and kernels need in order to use and release themselves.
pub(super) struct Driver {
    pub name: String,
    pub backend: Box<dyn Backend>,
}

impl Gpu {
    pub fn new(name: String, backend: Box<dyn Backend>, budget: Budget) -> Self {
        Self {
            driver: Arc::new(Driver { name, backend }),
            budget,
            kernels: Arc::new(Loaded {
                cache: cache::directory(),
                ..Loaded::default()
            }),
            scratch: Arc::default(),
        }
    }

    /// The same driver, kernels and scratch.
    pub fn with_budget(&self, budget: Budget) -> Self {
        Self {
            driver: self.driver.clone(),
            budget,
            kernels: self.kernels.clone(),
            scratch: self.scratch.clone(),
        }
    }

    pub fn capabilities(&self) -> &Capabilities {
        self.driver.backend.capabilities()
    }

    pub fn finish(&self) -> Result<()> {
        self.driver.backend.finish()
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

    pub fn cuda(&self) -> Option<&Cuda> {
        self.driver.backend.as_cuda()
    }

    /// The kernel for `source`: already loaded, from the disk cache, or compiled now.
    pub fn kernel(&self, source: &Source) -> Result<Arc<Kernel>> {
        let loaded = || locked(&self.kernels.by_source);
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
        let loaded = || locked(&self.kernels.by_name);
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
        let compile = || backend.compile(&text);
        // SAFETY: a binary is either fresh from `compile` or has passed the cache's digest check.
        let load = |binary: &[u8]| unsafe { backend.load(binary, source.entry, source.workspace) };
        match &self.kernels.cache {
            Some(directory) => CacheEntry::new(directory, &self.capabilities().compiler, &text)
                .load_or_compile(load, compile),
            None => load(&compile()?),
        }
    }
}

impl Driver {
    pub fn check_owns(self: &Arc<Self>, memory: &Memory) -> Result<()> {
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
                    raw(memory.handle().0)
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
