//! NVIDIA's run-time compiler, which works without a driver or a GPU.

use std::ffi::{CStr, CString};

use cudarc::nvrtc::{result, sys};

use crate::{Error, Result};

/// These save time, from the version that knows them. Our kernels use no textures and no runtime API, and have a
/// cache of their own.
const OPTIONS: [((i32, i32), &str); 2] = [((12, 4), "--minimal"), ((12, 9), "--no-cache")];

/// NVRTC's version, or `None` if its library is not installed.
pub(crate) fn version() -> Option<(i32, i32)> {
    let (mut major, mut minor) = (0, 0);
    // SAFETY: cudarc panics on a missing library, which is ruled out first.
    let found = unsafe {
        sys::is_culib_present() && sys::nvrtcVersion(&mut major, &mut minor).result().is_ok()
    };
    found.then_some((major, minor))
}

/// Whether NVRTC knows the compute capability `arch`. Needs [`version`] to be `Some`.
pub(crate) fn supports(arch: u32) -> bool {
    let mut count = 0;
    // SAFETY: the list is as long as NVRTC says. After a failure it stays empty or zero.
    let known = unsafe {
        sys::nvrtcGetNumSupportedArchs(&mut count);
        let mut known = vec![0; count as usize];
        sys::nvrtcGetSupportedArchs(known.as_mut_ptr());
        known
    };
    known.contains(&(arch as i32))
}

/// Machine code for the compute capability `arch`. Needs [`version`] to be `Some`.
pub(crate) fn compile(source: &str, arch: u32) -> Result<Vec<u8>> {
    const OPERATION: &str = "compiling a CUDA kernel";
    let failed = |error| Error::driver(OPERATION, error);
    let source = CString::new(source).map_err(|error| Error::driver(OPERATION, error))?;
    let program = result::create_program(&source, None).map_err(failed)?;
    let mut options = vec![format!("--gpu-architecture=sm_{arch}"), "-w".into()];
    let known = OPTIONS
        .iter()
        .filter(|(since, _)| version() >= Some(*since));
    options.extend(known.map(|(_, option)| option.to_string()));
    // SAFETY: `program` is alive until it is destroyed below, and each buffer is as long as NVRTC
    // says. Its log ends in a NUL.
    unsafe {
        let binary = || {
            if let Err(error) = result::compile_program(program, &options) {
                let log = result::get_program_log(program).map_err(failed)?;
                let log = CStr::from_ptr(log.as_ptr()).to_string_lossy();
                return Err(Error::driver(OPERATION, format_args!("{error}\n{log}")));
            }
            let mut size = 0;
            let status = sys::nvrtcGetCUBINSize(program, &mut size);
            status.result().map_err(failed)?;
            let mut binary = vec![0u8; size];
            let status = sys::nvrtcGetCUBIN(program, binary.as_mut_ptr().cast());
            status.result().map_err(failed)?;
            Ok(binary)
        };
        let binary = binary();
        result::destroy_program(program).map_err(failed)?;
        binary
    }
}
