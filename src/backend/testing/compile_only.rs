//! A CUDA backend with a compiler and no GPU.

use std::sync::atomic::{AtomicU64, Ordering};

use cudarc::nvrtc::{CompileOptions, compile_ptx_with_opts};

use crate::backend::{Backend, Capabilities, KernelHandle, MemoryHandle, RawArg, nvrtc};
use crate::{Error, Result};

pub(super) struct CompileOnly {
    capabilities: Capabilities,
    next_handle: AtomicU64,
}

impl CompileOnly {
    pub fn h100((major, minor): (i32, i32), lower: impl Fn(&mut Capabilities)) -> Self {
        let mut capabilities = Capabilities {
            compiler: format!("NVRTC {major}.{minor} sm_90 without a GPU"),
            fp64: true,
            max_group_size: 1024,
            local_bytes: 227 << 10,
            compute_units: 132,
            memory_bytes: 80 << 30,
            max_allocation_bytes: 80 << 30,
            nvidia_arch: 90,
        };
        lower(&mut capabilities);
        Self {
            capabilities,
            next_handle: AtomicU64::new(1),
        }
    }
}

/// PTX names the type of each instruction, so it shows even a double that a literal brought in.
fn ptx_without_doubles(source: &str) -> Result<Vec<u8>> {
    let options = CompileOptions {
        arch: Some("compute_90"),
        ..CompileOptions::default()
    };
    let failed = |message: String| Error::driver("compiling a CUDA kernel without f64", message);
    let ptx = compile_ptx_with_opts(source, options).map_err(|error| failed(error.to_string()))?;
    let ptx = ptx.to_src();
    match (ptx.lines()).find(|line| line.contains(".f64") && !line.contains(".reg")) {
        Some(line) => Err(failed(format!("it holds `{}`", line.trim()))),
        None => Ok(ptx.into_bytes()),
    }
}

impl Backend for CompileOnly {
    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    fn free_bytes(&self) -> Result<Option<u64>> {
        Ok(None)
    }

    fn allocate(&self, _: usize) -> Result<Option<MemoryHandle>> {
        let handle = self.next_handle.fetch_add(1, Ordering::Relaxed);
        Ok(Some(MemoryHandle(handle)))
    }

    unsafe fn release(&self, _: MemoryHandle) {}

    unsafe fn sub_buffer(
        &self,
        _: MemoryHandle,
        _: usize,
        _: usize,
    ) -> Result<Option<MemoryHandle>> {
        Ok(None)
    }

    unsafe fn upload(&self, _: &[u8], _: MemoryHandle, _: usize) -> Result<()> {
        Ok(())
    }

    unsafe fn upload_beside(&self, _: &[u8], _: MemoryHandle) -> Result<()> {
        Ok(())
    }

    unsafe fn download(&self, _: MemoryHandle, _: usize, to: &mut [u8]) -> Result<()> {
        to.fill(0);
        Ok(())
    }

    unsafe fn copy(&self, _: MemoryHandle, _: MemoryHandle, _: usize) -> Result<()> {
        Ok(())
    }

    unsafe fn clear(&self, _: MemoryHandle, _: usize) -> Result<()> {
        Ok(())
    }

    fn compile(&self, source: &str) -> Result<Vec<u8>> {
        if self.capabilities.fp64 {
            nvrtc::compile(source, self.capabilities.nvidia_arch)
        } else {
            ptx_without_doubles(source)
        }
    }

    unsafe fn load(&self, binary: &[u8], entry: &str, _: usize) -> Result<KernelHandle> {
        let text = String::from_utf8_lossy(binary);
        if !text.contains(&format!(".text.{entry}\0"))
            && !text.contains(&format!(".entry {entry}("))
        {
            let message = format_args!("there is no kernel `{entry}`");
            return Err(Error::driver("loading a CUDA kernel", message));
        }
        Ok(KernelHandle {
            program: 0,
            function: 0,
        })
    }

    unsafe fn unload(&self, _: KernelHandle) {}

    unsafe fn launch(
        &self,
        _: KernelHandle,
        _: usize,
        _: usize,
        _: usize,
        _: &[RawArg],
    ) -> Result<()> {
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        Ok(())
    }
}
