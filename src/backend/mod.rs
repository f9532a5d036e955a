//! GPU drivers behind one trait, and the kernels that are compiled and launched through it.

mod cache;
pub(crate) mod cuda;
pub(crate) mod fork;
mod gpu;
mod idle;
mod memory;
pub(crate) mod nvrtc;
pub(crate) mod opencl;
mod rehearsal;
mod source;
mod spares;
mod staging;
#[cfg(test)]
pub(crate) mod testing;

pub(crate) use gpu::{Arg, FITTING, Gpu, Kernel};
pub(crate) use memory::{Memory, Owner, Pinned};
pub(crate) use rehearsal::Rehearsal;
pub(crate) use source::{Source, Template, template};

use crate::Result;

/// What a device can do. Fixed for a model and driver, so plans may depend on it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Capabilities {
    /// Names the device model and compiler: binaries are reused only where it is the same.
    pub compiler: String,
    pub fp64: bool,
    pub max_group_size: usize,
    pub local_bytes: usize,
    pub compute_units: usize,
    pub memory_bytes: u64,
    pub max_allocation_bytes: u64,
    /// An NVIDIA GPU's compute capability, such as 90, or 0. It unlocks PTX in either language.
    pub nvidia_arch: u32,
    /// Whether they are several times as fast as its plain arithmetic, in both precisions.
    pub has_tensor_cores: bool,
    /// Whether it is CUDA with a memory model, so that a work-group can wait for others, as in `kernels/fft_joined.cl`.
    pub groups_can_wait: bool,
}

/// Of NVIDIA's GPUs, those for data centres do: the A100, the H100 and the B200.
fn has_tensor_cores(nvidia_arch: u32) -> bool {
    [80, 90, 100].contains(&nvidia_arch)
}

/// A driver's name for an allocation.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MemoryHandle(pub u64);

/// A driver's names for a loaded program and its one entry point.
#[derive(Clone, Copy, Debug)]
pub(crate) struct KernelHandle {
    pub program: usize,
    pub function: usize,
}

/// A kernel argument as drivers take it: the first `size` bytes of `bytes`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(16))]
pub(crate) struct RawArg {
    pub bytes: [u8; 16],
    pub size: usize,
}

/// The most arguments that a kernel takes.
pub(crate) const MAX_ARGS: usize = 16;

/// A GPU driver with one in-order queue for its work. It knows no operation: those are kernels.
///
/// The unsafe methods need handles that this backend made and has not yet released, and byte
/// counts within their allocations.
pub(crate) trait Backend: Send + Sync {
    fn capabilities(&self) -> &Capabilities;

    /// Whether it only pretends to run kernels.
    fn is_idle(&self) -> bool {
        false
    }

    /// A backend with a queue of its own, on which this one's memory and kernels work too.
    fn sibling(&self) -> Result<Option<Box<dyn Backend>>> {
        Ok(None)
    }

    /// Free device memory, where the driver can tell.
    fn free_bytes(&self) -> Result<Option<u64>>;

    /// Uninitialised memory of at least one byte, or `None` if the device has too little.
    fn allocate(&self, bytes: usize) -> Result<Option<MemoryHandle>>;

    /// Refuses a caller's live memory that kernels here could not reach, as far as the driver tells.
    unsafe fn check_foreign(&self, _memory: MemoryHandle, _bytes: usize) -> Result<()> {
        Ok(())
    }

    /// Only CUDA lets other queues share our memory.
    fn as_cuda(&self) -> Option<&cuda::Cuda> {
        None
    }

    /// Frees `memory` once queued work is done with it.
    unsafe fn release(&self, memory: MemoryHandle);

    /// A handle for one or more bytes of `memory`, or `None` if the driver cannot start one there.
    unsafe fn sub_buffer(
        &self,
        memory: MemoryHandle,
        offset: usize,
        bytes: usize,
    ) -> Result<Option<MemoryHandle>>;

    /// Releases such a handle, and not its memory. It does not wait for queued work.
    unsafe fn release_sub_buffer(&self, _sub_buffer: MemoryHandle) {}

    /// Writes from the byte `offset` on, and returns when `from` may be reused.
    unsafe fn upload(&self, from: &[u8], to: MemoryHandle, offset: usize) -> Result<()>;

    /// Writes the first bytes while queued work goes on, none of which may use `to`. It returns when
    /// they have arrived.
    unsafe fn upload_beside(&self, from: &[u8], to: MemoryHandle) -> Result<()>;

    /// Reads from the byte `offset` on. It waits for queued work.
    unsafe fn download(&self, from: MemoryHandle, offset: usize, to: &mut [u8]) -> Result<()>;

    /// Locks host memory in place if the driver can, which speeds up transfers from it. If so, it must
    /// be unpinned before it is freed.
    unsafe fn pin(&self, _memory: &[u8]) -> bool {
        false
    }

    unsafe fn unpin(&self, _start: *const u8) {}

    unsafe fn copy(&self, from: MemoryHandle, to: MemoryHandle, bytes: usize) -> Result<()>;

    /// Zeroes the first `bytes`, a multiple of four.
    unsafe fn clear(&self, memory: MemoryHandle, bytes: usize) -> Result<()>;

    /// Turns source text into a binary that [`Backend::load`] accepts, in any process.
    fn compile(&self, source: &str) -> Result<Vec<u8>>;

    /// `binary` must be an intact result of [`Backend::compile`] that has the kernel of `source`.
    unsafe fn load(&self, binary: &[u8], source: &Source) -> Result<KernelHandle>;

    /// A kernel that needs many registers may allow smaller work-groups than its device does.
    unsafe fn max_group_size_of(&self, _kernel: KernelHandle) -> Result<usize> {
        Ok(usize::MAX)
    }

    unsafe fn unload(&self, kernel: KernelHandle);

    /// Queues `groups` work-groups, each with `workspace` bytes of local memory. The arguments
    /// must be what the kernel declares, and keep its accesses within their allocations.
    unsafe fn launch(
        &self,
        kernel: KernelHandle,
        groups: usize,
        group_size: usize,
        workspace: usize,
        args: &[RawArg],
    ) -> Result<()>;

    /// Waits for queued work, and reports its failure.
    fn finish(&self) -> Result<()>;
}
