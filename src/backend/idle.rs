//! A backend that holds no memory and runs no kernel. Whatever is read from it is zero.

use std::sync::atomic::{AtomicU64, Ordering};

use super::{Backend, Capabilities, KernelHandle, MemoryHandle, RawArg, Source};
use crate::Result;

type Compiler = Box<dyn Fn(&Capabilities, &str) -> Result<Vec<u8>> + Send + Sync>;

pub(crate) struct Idle {
    capabilities: Capabilities,
    compiler: Compiler,
    next_handle: AtomicU64,
}

impl Idle {
    pub fn new(capabilities: Capabilities, compiler: Compiler) -> Self {
        Self {
            capabilities,
            compiler,
            next_handle: AtomicU64::new(1),
        }
    }
}

impl Backend for Idle {
    fn is_idle(&self) -> bool {
        true
    }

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
        (self.compiler)(&self.capabilities, source)
    }

    unsafe fn load(&self, _: &[u8], _: &Source) -> Result<KernelHandle> {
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
