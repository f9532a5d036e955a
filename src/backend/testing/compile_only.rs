//! A CUDA backend with a compiler and no GPU.

use cudarc::nvrtc::{CompileOptions, compile_ptx_with_opts};

use crate::backend::idle::Idle;
use crate::backend::{Capabilities, nvrtc};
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
    }
}

pub(super) fn backend((major, minor): (i32, i32), lower: impl Fn(&mut Capabilities)) -> Idle {
    let mut capabilities = Capabilities {
        compiler: format!("NVRTC {major}.{minor} sm_90 without a GPU"),
        ..h100()
    };
    lower(&mut capabilities);
    Idle::new(capabilities, compile)
}

/// It also checks that the kernel which the source names is there.
fn compile(capabilities: &Capabilities, source: &str) -> Result<Vec<u8>> {
    let binary = if capabilities.fp64 {
        nvrtc::compile(source, capabilities.nvidia_arch)?
    } else {
        ptx_without_doubles(source)?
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
