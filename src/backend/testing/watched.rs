//! A backend around another, which enforces lower limits, keeps count, and fails on request.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use opencl3::kernel::{CL_KERNEL_LOCAL_MEM_SIZE, get_kernel_work_group_info};

use crate::backend::{Backend, Capabilities, KernelHandle, MemoryHandle, RawArg, Source};
use crate::{DeviceKind, Error, Result};

/// Makes any mention of a double a compile error.
const NO_DOUBLES: &str = "#define double no_f64\n#define double2 no_f64\n#define double4 no_f64\n";

/// A test's view of a watched device.
#[derive(Default)]
pub(crate) struct Probe(Mutex<Record>);

#[derive(Default)]
struct Record {
    sources: Vec<String>,
    live: HashMap<u64, u64>,
    counts: Counts,
    memory_limit: Option<u64>,
    failing_launch: Option<usize>,
    failing_allocation: Option<usize>,
    /// Whether all allocations after the failing one fail too.
    stays_exhausted: bool,
    group_limit: Option<fn(&str) -> usize>,
    /// Of each loaded function.
    group_limits: HashMap<usize, usize>,
}

/// How often each thing has happened since the device was opened.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    pub allocations: usize,
    /// Copies to or from the host that queued work waits for.
    pub transfers: usize,
    /// Uploaded beside queued work.
    pub streamed_bytes: usize,
    pub downloaded_bytes: usize,
    pub launches: usize,
}

impl Probe {
    fn record(&self) -> MutexGuard<'_, Record> {
        self.0.lock().unwrap()
    }

    /// The text of every kernel loaded so far, also of those that came from the disk cache.
    pub fn sources(&self) -> Vec<String> {
        self.record().sources.clone()
    }

    pub fn counts(&self) -> Counts {
        self.record().counts
    }

    pub fn live_bytes(&self) -> u64 {
        self.record().live.values().sum()
    }

    /// Leaves `bytes` more to allocate, as if another program had taken the rest.
    pub fn leave_free(&self, bytes: u64) {
        let limit = self.live_bytes().saturating_add(bytes);
        self.record().memory_limit = Some(limit);
    }

    /// Lets `successes` more allocations through and refuses the one after.
    pub fn fail_allocation_after(&self, successes: usize) {
        let mut record = self.record();
        record.failing_allocation = Some(record.counts.allocations + successes);
    }

    /// While this is set, a refused allocation is followed by no other that succeeds.
    pub fn set_stays_exhausted(&self, stays: bool) {
        self.record().stays_exhausted = stays;
    }

    /// Lets `successes` more launches through and fails the one after.
    pub fn fail_launch_after(&self, successes: usize) {
        let mut record = self.record();
        record.failing_launch = Some(record.counts.launches + successes);
    }

    /// Gives each kernel that is loaded from now on the largest work-group for its name.
    pub fn limit_groups(&self, limit: fn(&str) -> usize) {
        self.record().group_limit = Some(limit);
    }

    /// Whether a failure that was asked for is still to come.
    pub fn is_armed(&self) -> bool {
        let record = self.record();
        record.failing_allocation.is_some() || record.failing_launch.is_some()
    }
}

pub(super) struct Watched {
    inner: Box<dyn Backend>,
    kind: DeviceKind,
    capabilities: Capabilities,
    probe: Arc<Probe>,
}

impl Watched {
    pub fn new(
        inner: Box<dyn Backend>,
        kind: DeviceKind,
        mut capabilities: Capabilities,
    ) -> (Self, Arc<Probe>) {
        // Its binaries carry their source, so they need cache entries of their own.
        capabilities.compiler += &format!(" watched, fp64 {}", capabilities.fp64);
        let probe = Arc::<Probe>::default();
        let watched = Self {
            inner,
            kind,
            capabilities,
            probe: probe.clone(),
        };
        (watched, probe)
    }

    /// OpenCL also counts the arrays that a kernel declares beside its workspace.
    fn local_bytes(&self, kernel: KernelHandle, workspace: usize) -> usize {
        if self.kind != DeviceKind::OpenCl {
            return workspace;
        }
        let (function, only_device) = (kernel.function as _, std::ptr::null_mut());
        let size = get_kernel_work_group_info(function, only_device, CL_KERNEL_LOCAL_MEM_SIZE);
        workspace.max(size.unwrap().to_ulong() as usize)
    }
}

fn within(what: &str, size: usize, limit: usize) -> Result<()> {
    if size > limit {
        let message = format_args!("{what} is {size}, and the device allows {limit}");
        return Err(Error::driver("launching a watched kernel", message));
    }
    Ok(())
}

impl Backend for Watched {
    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    fn free_bytes(&self) -> Result<Option<u64>> {
        let limit = self.probe.record().memory_limit;
        Ok(limit.map(|limit| limit.saturating_sub(self.probe.live_bytes())))
    }

    fn allocate(&self, bytes: usize) -> Result<Option<MemoryHandle>> {
        let is_short = self.free_bytes()?.is_some_and(|free| free < bytes as u64);
        // Plans allocate from several threads, which must not count past the one that is to fail.
        let mut record = self.probe.record();
        let so_far = record.counts.allocations;
        let fails = (record
            .failing_allocation
            .take_if(|failing| *failing == so_far))
        .is_some();
        let is_exhausted = record.stays_exhausted && record.failing_allocation.is_none();
        if fails || is_exhausted || is_short {
            return Ok(None);
        }
        Ok(self.inner.allocate(bytes)?.inspect(|memory| {
            record.live.insert(memory.0, bytes as u64);
            record.counts.allocations += 1;
        }))
    }

    unsafe fn release(&self, memory: MemoryHandle) {
        let bytes = self.probe.record().live.remove(&memory.0);
        assert!(bytes.is_some(), "memory was released twice");
        // SAFETY: the caller's promises hold for the inner backend, whose handles these are.
        unsafe { self.inner.release(memory) }
    }

    unsafe fn sub_buffer(
        &self,
        memory: MemoryHandle,
        offset: usize,
        bytes: usize,
    ) -> Result<Option<MemoryHandle>> {
        // SAFETY: as in `release`.
        unsafe { self.inner.sub_buffer(memory, offset, bytes) }
    }

    unsafe fn release_sub_buffer(&self, sub_buffer: MemoryHandle) {
        // SAFETY: as in `release`.
        unsafe { self.inner.release_sub_buffer(sub_buffer) }
    }

    unsafe fn upload(&self, from: &[u8], to: MemoryHandle, offset: usize) -> Result<()> {
        self.probe.record().counts.transfers += 1;
        // SAFETY: as in `release`.
        unsafe { self.inner.upload(from, to, offset) }
    }

    unsafe fn upload_beside(&self, from: &[u8], to: MemoryHandle) -> Result<()> {
        self.probe.record().counts.streamed_bytes += from.len();
        // SAFETY: as in `release`.
        unsafe { self.inner.upload_beside(from, to) }
    }

    unsafe fn download(&self, from: MemoryHandle, offset: usize, to: &mut [u8]) -> Result<()> {
        self.probe.record().counts.transfers += 1;
        self.probe.record().counts.downloaded_bytes += to.len();
        // SAFETY: as in `release`.
        unsafe { self.inner.download(from, offset, to) }
    }

    unsafe fn pin(&self, memory: &[u8]) -> bool {
        // SAFETY: as in `release`.
        unsafe { self.inner.pin(memory) }
    }

    unsafe fn unpin(&self, start: *const u8) {
        // SAFETY: as in `release`.
        unsafe { self.inner.unpin(start) }
    }

    unsafe fn copy(&self, from: MemoryHandle, to: MemoryHandle, bytes: usize) -> Result<()> {
        // SAFETY: as in `release`.
        unsafe { self.inner.copy(from, to, bytes) }
    }

    unsafe fn clear(&self, memory: MemoryHandle, bytes: usize) -> Result<()> {
        // SAFETY: as in `release`.
        unsafe { self.inner.clear(memory, bytes) }
    }

    /// The source, a NUL, and the inner backend's binary.
    fn compile(&self, source: &str) -> Result<Vec<u8>> {
        let guard = if self.capabilities.fp64 {
            ""
        } else {
            NO_DOUBLES
        };
        let binary = self.inner.compile(&[guard, source].concat())?;
        Ok([source.as_bytes(), &[0], &binary].concat())
    }

    unsafe fn load(&self, binary: &[u8], source: &Source) -> Result<KernelHandle> {
        let end = binary.iter().position(|&byte| byte == 0).unwrap();
        let text = String::from_utf8_lossy(&binary[..end]).into_owned();
        self.probe.record().sources.push(text);
        // Copied because drivers may expect the alignment of an allocation.
        let binary = binary[end + 1..].to_vec();
        // SAFETY: this is the part that the inner backend compiled.
        let kernel = unsafe { self.inner.load(&binary, source) }?;
        let mut record = self.probe.record();
        if let Some(limit) = record.group_limit {
            record
                .group_limits
                .insert(kernel.function, limit(source.entry));
        }
        Ok(kernel)
    }

    unsafe fn max_group_size_of(&self, kernel: KernelHandle) -> Result<usize> {
        let limit = self
            .probe
            .record()
            .group_limits
            .get(&kernel.function)
            .copied();
        // SAFETY: as in `release`.
        limit.map_or_else(|| unsafe { self.inner.max_group_size_of(kernel) }, Ok)
    }

    unsafe fn unload(&self, kernel: KernelHandle) {
        // SAFETY: as in `release`.
        unsafe { self.inner.unload(kernel) }
    }

    unsafe fn launch(
        &self,
        kernel: KernelHandle,
        groups: usize,
        group_size: usize,
        workspace: usize,
        args: &[RawArg],
    ) -> Result<()> {
        let (limits, local_bytes) = (&self.capabilities, self.local_bytes(kernel, workspace));
        within("the work-group size", group_size, limits.max_group_size)?;
        within("local memory", local_bytes, limits.local_bytes)?;
        let mut record = self.probe.record();
        if let Some(&limit) = record.group_limits.get(&kernel.function) {
            within("this kernel's work-group size", group_size, limit)?;
        }
        let so_far = record.counts.launches;
        let fails = (record.failing_launch.take_if(|failing| *failing == so_far)).is_some();
        record.counts.launches += 1;
        if fails {
            return Err(Error::driver(
                "launching a watched kernel",
                "a test asked it to fail",
            ));
        }
        // SAFETY: as in `release`.
        unsafe { (self.inner).launch(kernel, groups, group_size, workspace, args) }
    }

    fn finish(&self) -> Result<()> {
        self.inner.finish()
    }
}
