//! OpenCL 1.2, loaded at run time.

mod discovery;

use std::ffi::{CString, c_void};
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex, MutexGuard};

use cl3::OpenClRuntime;
use discovery::describe;
pub(crate) use discovery::{Found, discover};
use opencl3::command_queue::{self as queue, CommandQueue};
use opencl3::context::{Context, context::retain_context};
use opencl3::device::Device;
use opencl3::error_codes::{
    CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY, CL_OUT_OF_RESOURCES, CL_SUCCESS,
    ClError, DLOPEN_FUNCTION_NOT_AVAILABLE, DLOPEN_RUNTIME_LOAD_FAILED,
};
use opencl3::program::Program;
use opencl3::types::{CL_BLOCKING, cl_command_queue, cl_int, cl_kernel, cl_mem};
use opencl3::{kernel, memory};

use super::{Backend, Capabilities, KernelHandle, MemoryHandle, RawArg, Source, fork};
use crate::lock::{locked, locked_spinning};
use crate::{Error, Result};

/// NVIDIA's driver hangs or faults in a fill that reaches past 2 GiB, so the rest is copied.
const MAX_FILL_BYTES: usize = (1 << 31) - (1 << 20);

/// An upload of up to so many bytes is copied, so that it need not wait for the queue.
const MAX_COPIED_BYTES: usize = 128 << 10;
/// The room for all such copies between two waits.
const STAGING_BYTES: usize = 1 << 20;

/// A status of our own, for a call in a forked child.
const FORKED: cl_int = cl_int::MIN;

/// A context and an in-order queue on one device.
pub(crate) struct OpenCl {
    context: Arc<Context>,
    /// See [`Self::enter`]. All siblings share it.
    in_driver: Arc<Mutex<()>>,
    queue: Mutex<CommandQueue>,
    /// What queued uploads read from. It never grows past its capacity, so its bytes stay in place.
    staging: Mutex<Vec<u8>>,
    /// For uploads beside the work, from the first on.
    side_queue: Mutex<Option<CommandQueue>>,
    alignment: usize,
    build_options: &'static str,
    device: Device,
    capabilities: Capabilities,
}

impl OpenCl {
    pub fn open(found: &Found) -> Result<Self, String> {
        let context = Context::from_device(&found.device)?;
        let queue = CommandQueue::create_default(&context, 0)?;
        Ok(Self::new(found, context, queue))
    }

    fn new(found: &Found, context: Context, queue: CommandQueue) -> Self {
        Self {
            context: Arc::new(context),
            in_driver: Arc::default(),
            queue: Mutex::new(queue),
            staging: Mutex::new(Vec::with_capacity(STAGING_BYTES)),
            side_queue: Mutex::default(),
            alignment: found.alignment,
            build_options: found.build_options,
            device: found.device,
            capabilities: found.capabilities.clone(),
        }
    }

    /// Shares a caller's queue and its context, and keeps both alive.
    ///
    /// # Safety
    /// `raw` must be a live `cl_command_queue`.
    pub unsafe fn on_queue(raw: *mut c_void) -> Result<(Found, Self)> {
        // SAFETY: the caller vouches for the queue, and each wrapper releases what is retained for it.
        let share = || unsafe {
            queue::retain_command_queue(raw)?;
            let queue = CommandQueue::new(raw, 1);
            let (context, device) = (queue.context()?, queue.device()?);
            retain_context(context)?;
            let context = Context::new(context, &[device]);
            Ok((
                queue.properties()?,
                describe(Device::new(device))?,
                context,
                queue,
            ))
        };
        let (properties, found, context, queue) =
            share().map_err(|error: ClError| Error::driver("examining an OpenCL queue", error))?;
        if properties & queue::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0 {
            return Err(Error::invalid("queue", "out of order", "in order"));
        }
        let backend = Self::new(&found, context, queue);
        Ok((found, backend))
    }

    /// Threads call the driver one at a time. OpenCL does not make setting a kernel's arguments thread-safe, and NVIDIA's driver
    /// has one lock for all calls anyway. Waking a thread takes longer than a call.
    fn enter(&self) -> MutexGuard<'_, ()> {
        locked_spinning(&self.in_driver)
    }

    fn enqueue(&self, command: impl Command) -> Result<(), cl_int> {
        check_not_forked()?;
        let queue = locked(&self.queue).get();
        let _inside = self.enter();
        enqueue(queue, command)
    }

    /// Runs a `command` that waits for all queued work, after which earlier uploads no longer need their copies.
    fn wait_for(&self, command: impl Command) -> Result<(), cl_int> {
        check_not_forked()?;
        let mut staging = locked(&self.staging);
        self.enqueue(command)?;
        staging.clear();
        Ok(())
    }

    /// # Safety
    /// As for [`Backend::clear`].
    unsafe fn fill_zeros(&self, memory: cl_mem, bytes: usize) -> Result<(), cl_int> {
        let zero = std::ptr::from_ref(&0u32).cast();
        let filled = bytes.min(MAX_FILL_BYTES);
        // The caller checked the length, and the pattern is copied before this returns.
        self.enqueue(|api, on| {
            api.clEnqueueFillBuffer(on, memory, zero, 4, 0, filled, 0, null(), null_mut())
        })?;
        (filled..bytes).step_by(MAX_FILL_BYTES).try_for_each(|to| {
            let length = filled.min(bytes - to);
            // Both ranges are within `bytes`, and they do not overlap.
            self.enqueue(|api, on| {
                api.clEnqueueCopyBuffer(on, memory, memory, 0, to, length, 0, null(), null_mut())
            })
        })
    }
}

const UPLOAD: &str = "copying to the OpenCL device";

/// A call that returns its status, if the loader has it. The wrappers of `opencl3` would make an event for each, which
/// takes as long as a small kernel.
trait Command: FnOnce(&OpenClRuntime, cl_command_queue) -> Option<cl_int> {}

impl<F: FnOnce(&OpenClRuntime, cl_command_queue) -> Option<cl_int>> Command for F {}

fn enqueue(queue: cl_command_queue, command: impl Command) -> Result<(), cl_int> {
    let api = cl3::load_library().as_ref();
    let api = api.map_err(|_| DLOPEN_RUNTIME_LOAD_FAILED)?;
    match command(api, queue).unwrap_or(DLOPEN_FUNCTION_NOT_AVAILABLE) {
        CL_SUCCESS => Ok(()),
        code => Err(code),
    }
}

/// # Safety
/// As for [`Backend::upload`]. Unless it `blocks`, `from` must last until the queue has read it.
unsafe fn write(from: &[u8], to: MemoryHandle, offset: usize, blocks: bool) -> impl Command {
    let (to, bytes, from) = (to.0 as cl_mem, from.len(), from.as_ptr().cast());
    move |api: &OpenClRuntime, on| {
        api.clEnqueueWriteBuffer(
            on,
            to,
            blocks.into(),
            offset,
            bytes,
            from,
            0,
            null(),
            null_mut(),
        )
    }
}

/// It comes before any lock, which a thread of the parent may have held.
fn check_not_forked() -> Result<(), cl_int> {
    if fork::has_happened() {
        Err(FORKED)
    } else {
        Ok(())
    }
}

fn failed(operation: &'static str) -> impl Fn(cl_int) -> Error {
    move |code| match code {
        FORKED => Error::driver(operation, fork::REASON),
        _ => Error::driver(operation, ClError(code)),
    }
}

impl Backend for OpenCl {
    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    fn sibling(&self) -> Result<Option<Box<dyn Backend>>> {
        let queue = CommandQueue::create_default(&self.context, 0);
        Ok(Some(Box::new(Self {
            context: self.context.clone(),
            in_driver: self.in_driver.clone(),
            queue: Mutex::new(
                queue.map_err(|error| Error::driver("making an OpenCL queue", error))?,
            ),
            staging: Mutex::new(Vec::with_capacity(STAGING_BYTES)),
            side_queue: Mutex::default(),
            alignment: self.alignment,
            build_options: self.build_options,
            device: self.device,
            capabilities: self.capabilities.clone(),
        })))
    }

    fn free_bytes(&self) -> Result<Option<u64>> {
        Ok(None)
    }

    fn allocate(&self, bytes: usize) -> Result<Option<MemoryHandle>> {
        check_not_forked().map_err(failed("allocating OpenCL memory"))?;
        // SAFETY: no host pointer is given, and the first four bytes exist.
        let buffer = unsafe {
            let (context, flags) = (self.context.get(), memory::CL_MEM_READ_WRITE);
            memory::create_buffer(context, flags, bytes.max(4), null_mut()).and_then(|buffer| {
                // Drivers claim memory at first use, so a shortage would otherwise surface later.
                self.fill_zeros(buffer, 4)
                    .inspect_err(|_| _ = memory::release_mem_object(buffer))?;
                Ok(buffer)
            })
        };
        match buffer {
            Ok(buffer) => Ok(Some(MemoryHandle(buffer as u64))),
            Err(CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_RESOURCES | CL_OUT_OF_HOST_MEMORY) => {
                Ok(None)
            }
            Err(code) => Err(failed("allocating OpenCL memory")(code)),
        }
    }

    unsafe fn check_foreign(&self, memory: MemoryHandle, bytes: usize) -> Result<()> {
        let ask = |name| {
            memory::get_mem_object_info(memory.0 as cl_mem, name)
                .map_err(failed("examining an OpenCL buffer"))
        };
        if isize::from(ask(memory::CL_MEM_CONTEXT)?) != self.context.get() as isize {
            return Err(Error::invalid(
                "memory",
                "of another context",
                "of the device's own",
            ));
        }
        match usize::from(ask(memory::CL_MEM_SIZE)?) {
            size if size < bytes => Err(Error::invalid(
                "memory",
                format_args!("{size} bytes long"),
                format_args!("{bytes} bytes or longer"),
            )),
            _ => Ok(()),
        }
    }

    unsafe fn release(&self, memory: MemoryHandle) {
        // Queued work would keep the memory claimed while the caller counts it as free.
        let _ = self.finish();
        // SAFETY: the caller owns `memory`.
        let _ = unsafe { memory::release_mem_object(memory.0 as cl_mem) };
    }

    unsafe fn sub_buffer(
        &self,
        memory: MemoryHandle,
        offset: usize,
        bytes: usize,
    ) -> Result<Option<MemoryHandle>> {
        const OPERATION: &str = "making an OpenCL sub-buffer";
        let buffer = memory.0 as cl_mem;
        let parent = memory::get_mem_object_info(buffer, memory::CL_MEM_ASSOCIATED_MEMOBJECT);
        // Sub-buffers do not nest.
        let is_nested = isize::from(parent.map_err(failed(OPERATION))?) != 0;
        if is_nested || !offset.is_multiple_of(self.alignment) {
            return Ok(None);
        }
        // The layout of `cl_buffer_region`.
        let region = [offset, bytes];
        let kind = memory::CL_BUFFER_CREATE_TYPE_REGION;
        // SAFETY: the caller checked the range. Without flags it has those of its buffer.
        let part = unsafe { memory::create_sub_buffer(buffer, 0, kind, region.as_ptr().cast()) };
        Ok(Some(MemoryHandle(part.map_err(failed(OPERATION))? as u64)))
    }

    unsafe fn release_sub_buffer(&self, sub_buffer: MemoryHandle) {
        // SAFETY: the caller owns the handle, and queued work holds its own reference.
        let _ = unsafe { memory::release_mem_object(sub_buffer.0 as cl_mem) };
    }

    unsafe fn upload(&self, from: &[u8], to: MemoryHandle, offset: usize) -> Result<()> {
        check_not_forked().map_err(failed(UPLOAD))?;
        let mut staging = locked(&self.staging);
        let start = staging.len();
        if from.len() > MAX_COPIED_BYTES.min(STAGING_BYTES - start) {
            drop(staging);
            // SAFETY: the caller checked the length, and this write blocks.
            self.enqueue(unsafe { write(from, to, offset, true) })
                .map_err(failed(UPLOAD))?;
            // A blocking write may return once the driver has its own copy.
            return self.finish();
        }
        staging.extend_from_slice(from);
        // SAFETY: the caller checked the length, and the copy is kept until the queue has been waited for.
        self.enqueue(unsafe { write(&staging[start..], to, offset, false) })
            .map_err(failed(UPLOAD))
    }

    unsafe fn upload_beside(&self, from: &[u8], to: MemoryHandle) -> Result<()> {
        check_not_forked().map_err(failed(UPLOAD))?;
        let mut side = locked(&self.side_queue);
        let mut upload = || {
            // A driver may hold queued work back until its own queue is waited for.
            locked(&self.queue).flush()?;
            let side = match &mut *side {
                Some(side) => side,
                none => none.insert(CommandQueue::create_default(&self.context, 0)?),
            };
            // SAFETY: the caller checked the length.
            enqueue(side.get(), unsafe { write(from, to, 0, true) })?;
            // A blocking write may return once the driver has its own copy.
            side.finish()
        };
        upload().map_err(|error: ClError| Error::driver(UPLOAD, error))
    }

    unsafe fn download(&self, from: MemoryHandle, offset: usize, to: &mut [u8]) -> Result<()> {
        let (from, bytes, to) = (from.0 as cl_mem, to.len(), to.as_mut_ptr().cast());
        // The caller checked the length, and the copy blocks.
        self.wait_for(|api, on| {
            api.clEnqueueReadBuffer(
                on,
                from,
                CL_BLOCKING,
                offset,
                bytes,
                to,
                0,
                null(),
                null_mut(),
            )
        })
        .map_err(failed("copying from the OpenCL device"))
    }

    unsafe fn copy(&self, from: MemoryHandle, to: MemoryHandle, bytes: usize) -> Result<()> {
        let (from, to) = (from.0 as cl_mem, to.0 as cl_mem);
        // The caller checked the length.
        self.enqueue(|api, on| {
            api.clEnqueueCopyBuffer(on, from, to, 0, 0, bytes, 0, null(), null_mut())
        })
        .map_err(failed("copying on the OpenCL device"))
    }

    unsafe fn clear(&self, memory: MemoryHandle, bytes: usize) -> Result<()> {
        // SAFETY: the caller checked the length.
        unsafe { self.fill_zeros(memory.0 as cl_mem, bytes) }
            .map_err(failed("clearing OpenCL memory"))
    }

    fn compile(&self, source: &str) -> Result<Vec<u8>> {
        const OPERATION: &str = "compiling an OpenCL kernel";
        let program =
            Program::create_and_build_from_source(&self.context, source, self.build_options)
                .map_err(|log| Error::driver(OPERATION, log))?;
        let binaries = program.get_binaries();
        let binaries = binaries.map_err(|error| Error::driver(OPERATION, error))?;
        // Other devices of a caller's context get none.
        let binary = binaries.into_iter().find(|binary| !binary.is_empty());
        binary.ok_or_else(|| Error::driver(OPERATION, "the driver returned no binary"))
    }

    unsafe fn load(&self, binary: &[u8], source: &Source) -> Result<KernelHandle> {
        let entry = source.entry;
        const OPERATION: &str = "loading an OpenCL kernel";
        let entry = CString::new(entry).map_err(|error| Error::driver(OPERATION, error))?;
        let program =
            Program::create_and_build_from_binary(&self.context, &[binary], self.build_options)
                .map_err(|error| Error::driver(OPERATION, error))?;
        let function = kernel::create_kernel(program.get(), &entry).map_err(failed(OPERATION))?;
        // A kernel keeps its program alive by itself.
        Ok(KernelHandle {
            program: 0,
            function: function as usize,
        })
    }

    unsafe fn max_group_size_of(&self, kernel: KernelHandle) -> Result<usize> {
        // NVIDIA's compiler fits a kernel to its `reqd_work_group_size`, and the driver's figure can be lower than what runs.
        if self.capabilities.nvidia_arch > 0 {
            return Ok(usize::MAX);
        }
        let (function, name) = (
            kernel.function as cl_kernel,
            kernel::CL_KERNEL_WORK_GROUP_SIZE,
        );
        let size = kernel::get_kernel_work_group_info(function, self.device.id(), name);
        Ok(size.map_err(failed("examining an OpenCL kernel"))?.into())
    }

    unsafe fn unload(&self, kernel: KernelHandle) {
        // SAFETY: the caller owns `kernel`, and queued work holds its own reference.
        let _ = unsafe { kernel::release_kernel(kernel.function as cl_kernel) };
    }

    unsafe fn launch(
        &self,
        kernel: KernelHandle,
        groups: usize,
        group_size: usize,
        _workspace: usize,
        args: &[RawArg],
    ) -> Result<()> {
        let (function, items) = (kernel.function as cl_kernel, groups * group_size);
        let launch = || {
            check_not_forked()?;
            let queue = locked(&self.queue).get();
            let _inside = self.enter();
            for (index, arg) in (0..).zip(args) {
                // SAFETY: the caller vouches for the arguments, and the lock guards setting them.
                unsafe {
                    kernel::set_kernel_arg(function, index, arg.size, arg.bytes.as_ptr().cast())?
                };
            }
            enqueue(queue, |api, on| {
                api.clEnqueueNDRangeKernel(
                    on,
                    function,
                    1,
                    null(),
                    &items,
                    &group_size,
                    0,
                    null(),
                    null_mut(),
                )
            })
        };
        launch().map_err(failed("launching an OpenCL kernel"))
    }

    fn finish(&self) -> Result<()> {
        self.wait_for(|api, on| api.clFinish(on))
            .map_err(failed("running OpenCL kernels"))
    }
}
