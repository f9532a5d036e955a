//! An opened backend, and owners for its kernels.

use std::any::TypeId;
use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use bytemuck::Pod;

use super::cache::{self, CacheEntry};
use super::cuda::Cuda;
use super::idle::Idle;
use super::rehearsal::{Rehearsal, Rehearsals};
use super::spares::Spares;
use super::{Backend, Capabilities, KernelHandle, MAX_ARGS, Memory, MemoryHandle, RawArg, Source};
use crate::budget::Budget;
use crate::error::bounded_product;
use crate::lock::locked;
use crate::scalar::Precision;
use crate::{Error, Result};

/// Loaded kernels are kept for later plans until there are this many.
const KERNELS_KEPT: usize = 256;

/// CUDA's limit on the groups of a launch.
const MAX_GROUPS: usize = i32::MAX as usize;

/// Every kernel has a form for work-groups of this size.
const LEAST_GROUP_SIZE: usize = 64;

/// The operation in the error that makes [`Gpu::fitting`] try again.
pub(crate) const FITTING: &str = "fitting a kernel to its work-group";

/// From a source's text to a binary that has its kernel.
type Compile<'a> = &'a dyn Fn(&str) -> Result<Vec<u8>>;

/// A backend, the kernels that are loaded on it, and the budget that its allocations count in.
pub(crate) struct Gpu {
    pub(super) driver: Arc<Driver>,
    pub(super) budget: Budget,
    /// The backend's, or with smaller work-groups.
    capabilities: Arc<Capabilities>,
    kernels: Arc<Loaded>,
    /// Allocated when it is first used.
    pub(super) scratch: Arc<Mutex<Option<Memory>>>,
}

type Slot = Mutex<Option<Arc<Kernel>>>;

#[derive(Default)]
struct Loaded {
    cache: Option<PathBuf>,
    /// That of which this is a [sibling](Gpu::sibling), and which loads its kernels.
    first: Option<Gpu>,
    /// Of the threads that need a kernel at once, one loads it and the others wait for its slot.
    by_source: Mutex<HashMap<Source, Arc<Slot>>>,
    by_name: Mutex<HashMap<(&'static str, TypeId), Arc<Kernel>>>,
    rehearsals: Rehearsals,
}

/// What memory and kernels need in order to use and release themselves.
pub(super) struct Driver {
    pub name: String,
    pub backend: Box<dyn Backend>,
    pub spares: Mutex<Spares>,
    pub most_spare_bytes: u64,
    /// A sibling's spare memory goes to this one in the end.
    heir: Option<Arc<Driver>>,
}

impl Gpu {
    /// It keeps up to `most_spare_bytes` of what is freed.
    pub fn new(
        name: String,
        backend: Box<dyn Backend>,
        budget: Budget,
        most_spare_bytes: u64,
    ) -> Self {
        Self {
            capabilities: Arc::new(backend.capabilities().clone()),
            driver: Arc::new(Driver {
                name,
                backend,
                spares: Mutex::default(),
                most_spare_bytes,
                heir: None,
            }),
            budget,
            kernels: Arc::new(Loaded {
                cache: cache::directory(),
                ..Loaded::default()
            }),
            scratch: Arc::default(),
        }
    }

    /// The same GPU and budget with a queue of its own, if the driver has one. It refuses this one's memory.
    pub fn sibling(&self) -> Result<Option<Self>> {
        let sibling = |backend| Self {
            driver: Arc::new(Driver {
                name: self.driver.name.clone(),
                backend,
                spares: Mutex::default(),
                most_spare_bytes: self.driver.most_spare_bytes,
                heir: Some(self.driver.clone()),
            }),
            budget: self.budget.clone(),
            capabilities: self.capabilities.clone(),
            kernels: Arc::new(Loaded {
                first: Some(self.with_budget(self.budget.clone())),
                ..Loaded::default()
            }),
            scratch: Arc::default(),
        };
        Ok(self.driver.backend.sibling()?.map(sibling))
    }

    /// The same driver, kernels and scratch.
    pub fn with_budget(&self, budget: Budget) -> Self {
        Self {
            driver: self.driver.clone(),
            budget,
            capabilities: self.capabilities.clone(),
            kernels: self.kernels.clone(),
            scratch: self.scratch.clone(),
        }
    }

    /// `script` is to run a job that will soon run here.
    pub fn rehearsal(&self, script: impl FnOnce(Self) + Send + 'static) -> Rehearsal {
        let loader = self.kernels.first.as_ref().unwrap_or(self);
        let shared = loader.with_budget(loader.budget.clone());
        loader.kernels.rehearsals.add(shared, Box::new(script))
    }

    /// With the same capabilities and memory limit, so that it gets the same plans.
    pub(super) fn idle_twin(&self) -> Self {
        let name = &self.driver.name;
        let backend = Idle::new(self.capabilities().clone(), Box::new(|_, _| Ok(Vec::new())));
        let budget = Budget::unlimited(name).limited(self.budget.limit().unwrap_or(u64::MAX));
        Self {
            kernels: Arc::default(),
            ..Self::new(name.clone(), Box::new(backend), budget, 0)
        }
    }

    pub fn is_idle(&self) -> bool {
        self.driver.backend.is_idle()
    }

    pub(super) fn loaded_sources(&self) -> Vec<Source> {
        locked(&self.kernels.by_source).keys().cloned().collect()
    }

    pub fn owns(&self, memory: &Memory) -> bool {
        Arc::ptr_eq(&self.driver, &memory.driver)
    }

    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    pub fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    /// Calls `plan`, and again with ever smaller work-groups while one of its kernels cannot have those that it chose.
    /// A driver tells that only once the kernel is compiled.
    pub fn fitting<R>(&self, plan: impl Fn(&Self) -> Result<R>) -> Result<R> {
        let mut result = plan(self);
        let mut size = self.capabilities.max_group_size;
        while let Err(Error::Driver {
            operation: FITTING, ..
        }) = result
            && size > LEAST_GROUP_SIZE
        {
            size = size.next_power_of_two() / 2;
            let mut smaller = self.with_budget(self.budget.clone());
            Arc::make_mut(&mut smaller.capabilities).max_group_size = size;
            result = plan(&smaller);
        }
        result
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
        self.kernel_from(source, &|text| self.driver.backend.compile(text))
    }

    /// Loads kernels that [differ only in their entry](Source::is_in_program_of). Any that are missing are compiled
    /// as one program, since NVRTC starts one program at a time, and takes as long for that as for a small kernel.
    pub fn kernels_together(&self, sources: &[Source]) -> Result<Vec<Arc<Kernel>>> {
        if let Some(first) = &self.kernels.first {
            first.kernels_together(sources)?;
        }
        let binary = OnceCell::new();
        let compile = |text: &str| {
            if binary.get().is_none() {
                let entries: String = sources.iter().map(Source::entry_flag).collect();
                let _ = binary.set(self.driver.backend.compile(&(entries + text))?);
            }
            Ok(binary.get().cloned().unwrap_or_default())
        };
        (sources.iter())
            .map(|source| self.kernel_from(source, &compile))
            .collect()
    }

    fn kernel_from(&self, source: &Source, compile: Compile<'_>) -> Result<Arc<Kernel>> {
        self.require(source.precision)?;
        let slot = self.slot(source);
        let mut slot = locked(&slot);
        if let Some(kernel) = &*slot {
            return Ok(kernel.clone());
        }
        let first = self.kernels.first.as_ref();
        let original = first.map(|gpu| gpu.kernel(source)).transpose()?;
        let kernel = Arc::new(Kernel {
            driver: self.driver.clone(),
            handle: match &original {
                Some(kernel) => kernel.handle,
                None => self.load(source, compile)?,
            },
            original,
            group_size: source.group_size,
            workspace: source.workspace,
        });
        // SAFETY: the handle is this backend's, or that of its sibling.
        let most = unsafe { self.driver.backend.max_group_size_of(kernel.handle) }?;
        if most < source.group_size {
            let Source {
                entry, group_size, ..
            } = source;
            let message = format_args!("`{entry}` needs {group_size} threads, and may have {most}");
            return Err(Error::driver(FITTING, message));
        }
        Ok(slot.insert(kernel).clone())
    }

    fn slot(&self, source: &Source) -> Arc<Slot> {
        let mut slots = locked(&self.kernels.by_source);
        if let Some(slot) = slots.get(source) {
            return slot.clone();
        }
        if slots.len() >= KERNELS_KEPT {
            let is_held = |kernel: &Arc<Kernel>| Arc::strong_count(kernel) > 1;
            slots.retain(|_, slot| Arc::strong_count(slot) > 1 || locked(slot).iter().any(is_held));
        }
        slots.entry(source.clone()).or_default().clone()
    }

    /// A kernel whose source depends only on `name`, `Types` and the GPU that it is [fitted](Self::fitting) to. Finding it
    /// allocates nothing.
    pub fn named_kernel<Types: 'static>(
        &self,
        name: &'static str,
        source: impl Fn(&Self) -> Source,
    ) -> Result<Arc<Kernel>> {
        let loaded = || locked(&self.kernels.by_name);
        let key = (name, TypeId::of::<Types>());
        if let Some(kernel) = loaded().get(&key) {
            return Ok(kernel.clone());
        }
        let kernel = self.fitting(|gpu| gpu.kernel(&source(gpu)))?;
        loaded().insert(key, kernel.clone());
        Ok(kernel)
    }

    fn load(&self, source: &Source, compile: Compile<'_>) -> Result<KernelHandle> {
        let backend = &self.driver.backend;
        let text = source.render(self.capabilities());
        let compile = || {
            self.kernels.rehearsals.start();
            compile(&text)
        };
        // SAFETY: a binary is either fresh from `compile` or has passed the cache's digest check.
        let load = |binary: &[u8]| unsafe { backend.load(binary, source) };
        match &self.kernels.cache {
            Some(directory) => CacheEntry::new(directory, &self.capabilities().compiler, &text)
                .load_or_compile(load, compile),
            None => load(&compile()?),
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        // A failure here is sticky, so the next call reports it.
        let _ = self.backend.finish();
        while let Some((bytes, handle)) = locked(&self.spares).take_excess(0) {
            // SAFETY: no array has the block, and no work on it is left.
            unsafe {
                match &self.heir {
                    Some(heir) => heir.keep(bytes, handle),
                    None => self.backend.release(handle),
                }
            }
        }
    }
}

impl Driver {
    /// Keeps a block for reuse, and releases what is then too much.
    ///
    /// # Safety
    /// Only work on this queue may still use it.
    pub unsafe fn keep(&self, bytes: usize, handle: MemoryHandle) {
        if bytes as u64 > self.most_spare_bytes / 2 {
            // SAFETY: the caller gives the block up.
            return unsafe { self.backend.release(handle) };
        }
        locked(&self.spares).add(bytes, handle);
        self.release_spares(self.most_spare_bytes);
    }

    /// Until no more than `most_bytes` are left. Returns whether there was any to release.
    pub fn release_spares(&self, most_bytes: u64) -> bool {
        let (mut spares, mut has_released) = (locked(&self.spares), false);
        while let Some((_, handle)) = spares.take_excess(most_bytes) {
            // SAFETY: no array has a spare block.
            unsafe { self.backend.release(handle) };
            has_released = true;
        }
        has_released
    }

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
    /// On a sibling, the owner of the handle.
    original: Option<Arc<Kernel>>,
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
        if self.original.is_some() {
            // Its owner may unload it next, and would wait only for its own queue.
            let _ = self.driver.backend.finish();
            return;
        }
        // SAFETY: this is the handle's only owner.
        unsafe { self.driver.backend.unload(self.handle) }
    }
}
