//! The CUDA driver, loaded at run time.

use std::ffi::{CString, c_void};
use std::ptr::null_mut;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use cudarc::driver::{DriverError, result};

use super::nvrtc::{self, Nvrtc};
use super::staging::{MAX_STAGED_BYTES, Staging};
use super::{Backend, Capabilities, KernelHandle, MAX_ARGS, MemoryHandle, RawArg, Source};
use crate::lock::locked;
use crate::{Error, Result};

/// Asking how much memory is free takes as long as several kernels, so an answer serves for this long.
const FREE_BYTES_AGE: Duration = Duration::from_millis(10);

/// A GPU that the driver reports.
pub(crate) struct Found {
    device: sys::CUdevice,
    /// Or why no installed version serves it.
    nvrtc: Result<&'static Nvrtc, String>,
    pub model: String,
    pub capabilities: Capabilities,
}

/// The driver's GPUs, or why there are none.
pub(crate) fn discover() -> Result<Vec<Found>, String> {
    // SAFETY: this only tries to load the library; without it every other call would panic.
    if !unsafe { sys::is_culib_present() } {
        return Err("no CUDA driver is installed".into());
    }
    if nvrtc::installed().next().is_none() {
        return Err("no NVRTC library of version 11.2 or later is on the library path".into());
    }
    let describe_all = || {
        result::init()?;
        let mut version = 0;
        // SAFETY: the library is present.
        unsafe { sys::cuDriverGetVersion(&mut version) }.result()?;
        let ordinals = 0..result::device::get_count()?;
        ordinals
            .map(|ordinal| describe(ordinal, version / 1000))
            .collect::<Result<Vec<_>, _>>()
    };
    describe_all().map_err(|error: DriverError| format!("the CUDA driver reports {:?}", error.0))
}

fn describe(ordinal: i32, driver_major: i32) -> Result<Found, DriverError> {
    let device = result::device::get(ordinal)?;
    // SAFETY: `device` came from the driver.
    let read = |name| unsafe { result::device::get_attribute(device, name).map(|v| v as usize) };
    // SAFETY: likewise.
    let memory_bytes = unsafe { result::device::total_mem(device) }? as u64;
    let arch = 10 * read(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
        + read(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    let nvrtc = nvrtc::choose(nvrtc::installed(), driver_major, arch as u32);
    let capabilities = Capabilities {
        compiler: (nvrtc.as_ref()).map_or(String::new(), |nvrtc| format!("{nvrtc} sm_{arch}")),
        fp64: true,
        max_group_size: read(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        local_bytes: read(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
        compute_units: read(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        memory_bytes,
        max_allocation_bytes: memory_bytes,
        nvidia_arch: arch as u32,
        has_tensor_cores: super::has_tensor_cores(arch as u32),
        groups_can_wait: arch >= 70,
    };
    Ok(Found {
        device,
        nvrtc,
        model: result::device::get_name(device)?,
        capabilities,
    })
}

/// The share of local memory for a kernel that prefers the cache. It is a hint, which the driver rounds up.
const SMALL_LOCAL_PERCENT: i32 = 43;

/// A GPU's primary context, which other CUDA libraries in the process share, and our own stream.
/// The context lasts as long as the process.
pub(crate) struct Cuda {
    context: sys::CUcontext,
    nvrtc: &'static Nvrtc,
    stream: sys::CUstream,
    /// Passes the turn from one stream to another.
    baton: Mutex<sys::CUevent>,
    /// For uploads beside the work. Null until the first.
    side_stream: Mutex<sys::CUstream>,
    /// Each has its own, so that no upload waits for another thread's download.
    uploads: Mutex<Staging>,
    downloads: Mutex<Staging>,
    /// What the driver last said, less what we have allocated since.
    free_bytes: Mutex<Option<(Instant, u64)>>,
    capabilities: Capabilities,
}

// SAFETY: the driver API is thread-safe, and each call makes the context current by itself.
unsafe impl Send for Cuda {}
// SAFETY: likewise.
unsafe impl Sync for Cuda {}

impl Cuda {
    pub fn open(found: &Found) -> Result<Self, String> {
        let (nvrtc, capabilities) = (found.nvrtc.clone()?, found.capabilities.clone());
        // SAFETY: `found.device` came from the driver.
        let context = unsafe { result::primary_ctx::retain(found.device) };
        let context = context.map_err(|error| error.to_string())?;
        Self::on_context(context, nvrtc, capabilities).map_err(|error| error.to_string())
    }

    fn on_context(
        context: sys::CUcontext,
        nvrtc: &'static Nvrtc,
        capabilities: Capabilities,
    ) -> Result<Self> {
        let mut cuda = Self {
            context,
            nvrtc,
            free_bytes: Mutex::default(),
            stream: null_mut(),
            baton: Mutex::new(null_mut()),
            side_stream: Mutex::new(null_mut()),
            uploads: Mutex::new(Staging::new()),
            downloads: Mutex::new(Staging::new()),
            capabilities,
        };
        cuda.stream = cuda.new_stream()?;
        let untimed = || result::event::create(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING);
        cuda.baton = Mutex::new(cuda.in_context("creating a CUDA event", untimed)?);
        Ok(cuda)
    }

    fn new_stream(&self) -> Result<sys::CUstream> {
        let non_blocking = || result::stream::create(result::stream::StreamKind::NonBlocking);
        self.in_context("creating a CUDA stream", non_blocking)
    }

    /// # Safety
    /// `address` must have room for `from`, and `stream` be one of ours.
    unsafe fn upload_on(&self, stream: sys::CUstream, from: &[u8], address: u64) -> Result<()> {
        // SAFETY: the caller checked the length, and the copy ends before `from` does.
        self.in_context("copying to the CUDA device", || unsafe {
            result::memcpy_htod_async(address, from, stream)?;
            result::stream::synchronize(stream)
        })
    }

    pub fn stream(&self) -> *mut c_void {
        self.stream.cast()
    }

    /// Makes what is queued on `second` from now on wait for what `first` holds, but not the host.
    ///
    /// # Safety
    /// Both must be live streams of the primary context.
    pub unsafe fn order(&self, first: *mut c_void, second: *mut c_void) -> Result<()> {
        let baton = locked(&self.baton);
        // SAFETY: the event lives as long as `self`, and a wait holds on to the record that it saw.
        self.in_context("ordering CUDA streams", || unsafe {
            sys::cuEventRecord(*baton, first.cast()).result()?;
            sys::cuStreamWaitEvent(second.cast(), *baton, 0).result()
        })
    }

    /// Runs `call` in our context, and gives the thread its own back.
    fn in_context<R>(
        &self,
        operation: &'static str,
        call: impl FnOnce() -> Result<R, DriverError>,
    ) -> Result<R> {
        let run = || {
            // SAFETY: the context is retained for good.
            unsafe { sys::cuCtxPushCurrent_v2(self.context) }.result()?;
            let outcome = call();
            // SAFETY: this pops what was pushed above.
            unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) }.result()?;
            outcome
        };
        run().map_err(|error| Error::driver(operation, format_args!("{:?}", error.0)))
    }

    fn synchronize(&self) -> Result<(), DriverError> {
        // SAFETY: the stream lives as long as `self`.
        unsafe { result::stream::synchronize(self.stream) }
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        // SAFETY: they are ours, and no queued work is left.
        let _ = self.in_context("closing a CUDA stream", || unsafe {
            self.synchronize()?;
            locked(&self.uploads).free()?;
            locked(&self.downloads).free()?;
            for stream in [self.stream, *locked(&self.side_stream)] {
                if !stream.is_null() {
                    result::stream::destroy(stream)?;
                }
            }
            result::event::destroy(*locked(&self.baton))
        });
    }
}

impl Backend for Cuda {
    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    fn sibling(&self) -> Result<Option<Box<dyn Backend>>> {
        Ok(Some(Box::new(Self::on_context(
            self.context,
            self.nvrtc,
            self.capabilities.clone(),
        )?)))
    }

    fn free_bytes(&self) -> Result<Option<u64>> {
        let mut known = locked(&self.free_bytes);
        if known.is_none_or(|(asked, _)| asked.elapsed() > FREE_BYTES_AGE) {
            let (free, _) = self.in_context("querying CUDA memory", result::mem_get_info)?;
            *known = Some((Instant::now(), free as u64));
        }
        Ok(known.map(|(_, free)| free))
    }

    fn allocate(&self, bytes: usize) -> Result<Option<MemoryHandle>> {
        let mut known = locked(&self.free_bytes);
        // Where memory runs short, plans need the driver's own figure.
        let is_ample = |&(_, free): &(Instant, u64)| free > self.capabilities.memory_bytes / 4;
        *known = known
            .map(|(asked, free)| (asked, free.saturating_sub(bytes as u64)))
            .filter(is_ample);
        drop(known);
        self.in_context("allocating CUDA memory", || {
            // SAFETY: the memory is only reached through the unsafe methods below.
            match unsafe { result::malloc_sync(bytes) } {
                Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => Ok(None),
                other => other.map(|address| Some(MemoryHandle(address))),
            }
        })
    }

    unsafe fn check_foreign(&self, memory: MemoryHandle, _bytes: usize) -> Result<()> {
        let mut context: sys::CUcontext = null_mut();
        let attribute = sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_CONTEXT;
        // SAFETY: this attribute is a context.
        let query = || unsafe {
            Ok(sys::cuPointerGetAttribute(
                (&raw mut context).cast(),
                attribute,
                memory.0,
            ))
        };
        let is_known = self
            .in_context("examining CUDA memory", query)?
            .result()
            .is_ok();
        // Pools and mapped memory belong to no context.
        if is_known && (context.is_null() || context == self.context) {
            return Ok(());
        }
        let address = format_args!("{:#x}", memory.0);
        Err(Error::invalid(
            "memory",
            address,
            "in this GPU's primary context",
        ))
    }

    fn as_cuda(&self) -> Option<&Cuda> {
        Some(self)
    }

    unsafe fn release(&self, memory: MemoryHandle) {
        *locked(&self.free_bytes) = None;
        // A failure here is sticky, so the next call reports it.
        let _ = self.in_context("freeing CUDA memory", || {
            self.synchronize()?;
            // SAFETY: the caller owns `memory`, and no queued work is left.
            unsafe { result::free_sync(memory.0) }
        });
    }

    unsafe fn sub_buffer(
        &self,
        memory: MemoryHandle,
        offset: usize,
        _bytes: usize,
    ) -> Result<Option<MemoryHandle>> {
        Ok(Some(MemoryHandle(memory.0 + offset as u64)))
    }

    unsafe fn upload(&self, from: &[u8], to: MemoryHandle, offset: usize) -> Result<()> {
        let address = to.0 + offset as u64;
        if from.len() > MAX_STAGED_BYTES {
            // SAFETY: the caller checked the length.
            return unsafe { self.upload_on(self.stream, from, address) };
        }
        let mut staging = locked(&self.uploads);
        // SAFETY: likewise, and the staged copy stays until the stream has read it.
        self.in_context("copying to the CUDA device", || unsafe {
            let staged = staging.take(from.len(), self.stream)?;
            staged.copy_from_slice(from);
            result::memcpy_htod_async(address, staged, self.stream)
        })
    }

    unsafe fn upload_beside(&self, from: &[u8], to: MemoryHandle) -> Result<()> {
        let mut stream = locked(&self.side_stream);
        if stream.is_null() {
            *stream = self.new_stream()?;
        }
        // SAFETY: the caller checked the length.
        unsafe { self.upload_on(*stream, from, to.0) }
    }

    unsafe fn download(&self, from: MemoryHandle, offset: usize, to: &mut [u8]) -> Result<()> {
        let read = |to: &mut [u8]| {
            // SAFETY: the caller checked the length, and the copy ends before `to` does.
            unsafe { result::memcpy_dtoh_async(to, from.0 + offset as u64, self.stream) }?;
            self.synchronize()
        };
        self.in_context("copying from the CUDA device", || {
            if to.len() > MAX_STAGED_BYTES {
                return read(to);
            }
            let mut staging = locked(&self.downloads);
            // SAFETY: the stream lives as long as `self`.
            let staged = unsafe { staging.take(to.len(), self.stream) }?;
            read(staged)?;
            to.copy_from_slice(staged);
            Ok(())
        })
    }

    unsafe fn pin(&self, memory: &[u8]) -> bool {
        let start = memory.as_ptr().cast_mut().cast();
        // SAFETY: this changes no content, and the caller unpins the memory while it lives.
        let register = || unsafe { sys::cuMemHostRegister_v2(start, memory.len(), 0) }.result();
        self.in_context("pinning host memory", register).is_ok()
    }

    unsafe fn unpin(&self, start: *const u8) {
        // SAFETY: the caller pinned it, and every transfer has ended when its call returns.
        let unregister = || unsafe { sys::cuMemHostUnregister(start.cast_mut().cast()) }.result();
        let _ = self.in_context("unpinning host memory", unregister);
    }

    unsafe fn copy(&self, from: MemoryHandle, to: MemoryHandle, bytes: usize) -> Result<()> {
        // SAFETY: the caller checked the length.
        self.in_context("copying on the CUDA device", || unsafe {
            result::memcpy_dtod_async(to.0, from.0, bytes, self.stream)
        })
    }

    unsafe fn clear(&self, memory: MemoryHandle, bytes: usize) -> Result<()> {
        // SAFETY: the caller checked the length.
        self.in_context("clearing CUDA memory", || unsafe {
            result::memset_d8_async(memory.0, 0, bytes, self.stream)
        })
    }

    fn compile(&self, source: &str) -> Result<Vec<u8>> {
        self.nvrtc.compile(source, self.capabilities.nvidia_arch)
    }

    unsafe fn load(&self, binary: &[u8], source: &Source) -> Result<KernelHandle> {
        const OPERATION: &str = "loading a CUDA kernel";
        let entry = CString::new(source.entry).map_err(|error| Error::driver(OPERATION, error))?;
        let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        let share = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT;
        // SAFETY: the caller vouches for the binary, and the module outlives its function.
        self.in_context(OPERATION, || unsafe {
            let module = result::module::load_data(binary.as_ptr().cast())?;
            let prepare = || {
                let function = result::module::get_function(module, entry)?;
                sys::cuFuncSetAttribute(function, limit, source.workspace as i32).result()?;
                if source.prefers_cache {
                    sys::cuFuncSetAttribute(function, share, SMALL_LOCAL_PERCENT).result()?;
                }
                Ok(KernelHandle {
                    program: module as usize,
                    function: function as usize,
                })
            };
            prepare().inspect_err(|_| _ = result::module::unload(module))
        })
    }

    unsafe fn unload(&self, kernel: KernelHandle) {
        let _ = self.in_context("unloading a CUDA kernel", || {
            self.synchronize()?;
            // SAFETY: the caller owns `kernel`, and no queued work is left.
            unsafe { result::module::unload(kernel.program as sys::CUmodule) }
        });
    }

    unsafe fn launch(
        &self,
        kernel: KernelHandle,
        groups: usize,
        group_size: usize,
        workspace: usize,
        args: &[RawArg],
    ) -> Result<()> {
        let mut pointers = [null_mut::<c_void>(); MAX_ARGS];
        for (pointer, arg) in pointers.iter_mut().zip(args) {
            *pointer = arg.bytes.as_ptr().cast_mut().cast();
        }
        let function = kernel.function as sys::CUfunction;
        let (groups, group_size, workspace) = (groups as u32, group_size as u32, workspace as u32);
        // SAFETY: the caller vouches for the arguments, which the driver only reads and copies. An attribute may be all zeros.
        self.in_context("launching a CUDA kernel", || unsafe {
            if self.capabilities.nvidia_arch < 90 {
                let (grid, block) = ((groups, 1, 1), (group_size, 1, 1));
                return result::launch_kernel(
                    function,
                    grid,
                    block,
                    workspace,
                    self.stream,
                    &mut pointers,
                );
            }
            // A programmatic dependent launch, which saves a microsecond or two. Each kernel waits by itself, as `prelude.h` says.
            let mut attribute: sys::CUlaunchAttribute = std::mem::zeroed();
            attribute.id =
                sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
            attribute.value.programmaticStreamSerializationAllowed = 1;
            let config = sys::CUlaunchConfig {
                gridDimX: groups,
                gridDimY: 1,
                gridDimZ: 1,
                blockDimX: group_size,
                blockDimY: 1,
                blockDimZ: 1,
                sharedMemBytes: workspace,
                hStream: self.stream,
                attrs: &mut attribute,
                numAttrs: 1,
            };
            sys::cuLaunchKernelEx(&config, function, pointers.as_mut_ptr(), null_mut()).result()
        })
    }

    fn finish(&self) -> Result<()> {
        self.in_context("running CUDA kernels", || self.synchronize())
    }
}
