//! A CUDA backend with a compiler and no GPU.

use crate::backend::Capabilities;
use crate::backend::idle::Idle;
use crate::backend::nvrtc::Nvrtc;
use crate::{Error, Result};

pub(crate) fn h100() -> Capabilities {
    Capabilities {
        compiler: String::new(),
        fp64: true,
        max_group_size: 1024,
        local_bytes: 227 << 10,
        compute_units: 132,
        memory_bytes: 80 << 30,
        max_allocation_bytes: 80 << 30,
        nvidia_arch: 90,
        has_tensor_cores: true,
        groups_can_wait: true,
    }
}

pub(super) fn backend(nvrtc: &'static Nvrtc, lower: impl Fn(&mut Capabilities)) -> Idle {
    let mut capabilities = Capabilities {
        compiler: format!("{nvrtc} without a GPU"),
        ..h100()
    };
    lower(&mut capabilities);
    let compile = |capabilities: &_, source: &_| compile(nvrtc, capabilities, source);
    Idle::new(capabilities, Box::new(compile))
}

/// It also checks that the kernel which the source names is there.
fn compile(nvrtc: &Nvrtc, capabilities: &Capabilities, source: &str) -> Result<Vec<u8>> {
    let binary = if capabilities.fp64 {
        nvrtc.compile(source, capabilities.nvidia_arch)?
    } else {
        without_doubles(nvrtc.ptx(source, capabilities.nvidia_arch)?)?
    };
    let named = source.split_once("#define ENTRY_").unwrap().1;
    let (entry, text) = (
        named.split_once(' ').unwrap().0,
        String::from_utf8_lossy(&binary),
    );
    if !text.contains(&format!(".text.{entry}\0")) && !text.contains(&format!(".entry {entry}(")) {
        let message = format_args!("there is no kernel `{entry}`");
        return Err(Error::driver("compiling a CUDA kernel", message));
    }
    Ok(binary)
}

/// PTX names the type of each instruction, so it shows even a double that a literal brought in.
fn without_doubles(ptx: Vec<u8>) -> Result<Vec<u8>> {
    let text = String::from_utf8_lossy(&ptx);
    if let Some(line) = (text.lines()).find(|line| line.contains(".f64") && !line.contains(".reg"))
    {
        let message = format_args!("it holds `{}`", line.trim());
        return Err(Error::driver(
            "compiling a CUDA kernel without f64",
            message,
        ));
    }
    Ok(ptx)
}
