//! NVIDIA's run-time compiler, which works without a driver or a GPU.
//!
//! A machine may have several versions, and each serves only some drivers and GPUs. cudarc would take the
//! first that it finds, so they are loaded here.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fmt;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use libloading::Library;

use crate::{Error, Result};

/// The library's names, newest first. 11.2 to 11.8 share one. The last may be of any version.
#[cfg(not(windows))]
const NAMES: [&str; 4] = [
    "libnvrtc.so.13",
    "libnvrtc.so.12",
    "libnvrtc.so.11.2",
    "libnvrtc.so",
];
#[cfg(windows)]
const NAMES: [&str; 3] = [
    "nvrtc64_130_0.dll",
    "nvrtc64_120_0.dll",
    "nvrtc64_112_0.dll",
];

/// Each with the first version that is known to have it. A jump table speeds up a `switch` that picks registers.
/// The others shorten compiling: our kernels use no textures and no runtime API, and have a cache of their own.
const OPTIONS: [((i32, i32), &CStr); 3] = [
    ((12, 3), c"--jump-table-density=50"),
    ((12, 4), c"--minimal"),
    ((12, 9), c"--no-cache"),
];

const OPERATION: &str = "compiling a CUDA kernel";

type Program = *mut c_void;
type Texts = *const *const c_char;
/// `nvrtcResult`, which is zero for success.
type Status = c_int;

/// The two functions that read one of a program's results.
struct Output {
    size: unsafe extern "C" fn(Program, *mut usize) -> Status,
    read: unsafe extern "C" fn(Program, *mut u8) -> Status,
}

/// One installed version.
pub(crate) struct Nvrtc {
    /// Major and minor.
    pub version: (i32, i32),
    /// The compute capabilities that it knows, such as 90.
    pub archs: Vec<u32>,
    create: unsafe extern "C" fn(
        *mut Program,
        *const c_char,
        *const c_char,
        c_int,
        Texts,
        Texts,
    ) -> Status,
    compile: unsafe extern "C" fn(Program, c_int, Texts) -> Status,
    destroy: unsafe extern "C" fn(*mut Program) -> Status,
    describe: unsafe extern "C" fn(Status) -> *const c_char,
    log: Output,
    cubin: Output,
    #[cfg(test)]
    ptx: Output,
}

/// The versions from 11.2 on that the dynamic loader finds. Each is loaded when it is reached.
pub(crate) fn installed() -> impl Iterator<Item = &'static Nvrtc> {
    static LOADED: [OnceLock<Option<Nvrtc>>; NAMES.len()] =
        [const { OnceLock::new() }; NAMES.len()];
    (LOADED.iter().zip(NAMES)).flat_map(|(slot, name)| slot.get_or_init(|| Nvrtc::load(name).ok()))
}

/// The first of `versions` that serves a GPU and a driver for this major version of CUDA, or why none does.
pub(crate) fn choose<'a>(
    versions: impl Iterator<Item = &'a Nvrtc>,
    driver_major: i32,
    arch: u32,
) -> Result<&'a Nvrtc, String> {
    let mut reasons = Vec::new();
    for nvrtc in versions {
        // A driver loads no binary from a later major version.
        let reason = if nvrtc.version.0 > driver_major {
            format!("{nvrtc} is too new for a driver of CUDA {driver_major}")
        } else if !nvrtc.archs.contains(&arch) {
            format!("{nvrtc} cannot compile for this GPU, sm_{arch}")
        } else {
            return Ok(nvrtc);
        };
        // One library may have two names.
        if !reasons.contains(&reason) {
            reasons.push(reason);
        }
    }
    reasons.push(format!(
        "put an NVRTC from 11.2 to {driver_major}.x that knows sm_{arch} on the library path"
    ));
    Err(reasons.join("; "))
}

impl Nvrtc {
    /// Versions before 11.2 lack some of the functions.
    fn load(name: &str) -> Result<Self, libloading::Error> {
        // SAFETY: the library is NVIDIA's and is never unloaded. Each function has the type that `nvrtc.h` gives it, and the
        // list is as long as NVRTC says. After a failure, the numbers stay zero.
        unsafe {
            let library: &Library = Box::leak(Box::new(Library::new(name)?));
            type Numbers = unsafe extern "C" fn(*mut u32) -> Status;
            type Version = unsafe extern "C" fn(*mut c_int, *mut c_int) -> Status;
            let (mut major, mut minor, mut count) = (0, 0, 0);
            library.get::<Version>("nvrtcVersion")?(&mut major, &mut minor);
            library.get::<Numbers>("nvrtcGetNumSupportedArchs")?(&mut count);
            let mut archs = vec![0; count as usize];
            library.get::<Numbers>("nvrtcGetSupportedArchs")?(archs.as_mut_ptr());
            let output = |name: &str| {
                Ok::<_, libloading::Error>(Output {
                    size: *library.get(format!("{name}Size"))?,
                    read: *library.get(name)?,
                })
            };
            Ok(Self {
                version: (major, minor),
                archs,
                create: *library.get("nvrtcCreateProgram")?,
                compile: *library.get("nvrtcCompileProgram")?,
                destroy: *library.get("nvrtcDestroyProgram")?,
                describe: *library.get("nvrtcGetErrorString")?,
                log: output("nvrtcGetProgramLog")?,
                cubin: output("nvrtcGetCUBIN")?,
                #[cfg(test)]
                ptx: output("nvrtcGetPTX")?,
            })
        }
    }

    /// Machine code for the compute capability `arch`.
    pub fn compile(&self, source: &str, arch: u32) -> Result<Vec<u8>> {
        self.translate(source, &format!("sm_{arch}"), &self.cubin)
    }

    #[cfg(test)]
    pub fn ptx(&self, source: &str, arch: u32) -> Result<Vec<u8>> {
        self.translate(source, &format!("compute_{arch}"), &self.ptx)
    }

    fn translate(&self, source: &str, target: &str, output: &Output) -> Result<Vec<u8>> {
        let text = |text: &str| CString::new(text).map_err(|error| Error::driver(OPERATION, error));
        let (source, target) = (
            text(source)?,
            text(&format!("--gpu-architecture={target}"))?,
        );
        // Version 11 defaults to C++14, which lacks hexadecimal floats.
        let mut options = vec![target.as_ptr(), c"-w".as_ptr(), c"--std=c++17".as_ptr()];
        let known = OPTIONS.iter().filter(|(since, _)| self.version >= *since);
        options.extend(known.map(|(_, option)| option.as_ptr()));
        let mut program = null_mut();
        // SAFETY: the texts end in a NUL, and `program` is alive until it is destroyed.
        unsafe {
            self.check((self.create)(
                &mut program,
                source.as_ptr(),
                null(),
                0,
                null(),
                null(),
            ))?;
            let result = match (self.compile)(program, options.len() as c_int, options.as_ptr()) {
                0 => self.read(program, output),
                status => {
                    let log = self.read(program, &self.log).unwrap_or_default();
                    let log = String::from_utf8_lossy(&log);
                    let message =
                        format!("{}\n{}", self.name_of(status), log.trim_end_matches('\0'));
                    Err(Error::driver(OPERATION, message))
                }
            };
            self.check((self.destroy)(&mut program))?;
            result
        }
    }

    /// # Safety
    /// `program` must be alive.
    unsafe fn read(&self, program: Program, output: &Output) -> Result<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the caller vouches for the program.
        self.check(unsafe { (output.size)(program, &mut size) })?;
        let mut bytes = vec![0; size];
        // SAFETY: likewise, and the buffer is as long as NVRTC says.
        self.check(unsafe { (output.read)(program, bytes.as_mut_ptr()) })?;
        Ok(bytes)
    }

    fn check(&self, status: Status) -> Result<()> {
        match status {
            0 => Ok(()),
            _ => Err(Error::driver(OPERATION, self.name_of(status))),
        }
    }

    fn name_of(&self, status: Status) -> String {
        // SAFETY: NVRTC has a static text for any status.
        let name = unsafe { CStr::from_ptr((self.describe)(status)) };
        format!("{self} reports {}", name.to_string_lossy())
    }
}

impl fmt::Display for Nvrtc {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "NVRTC {}.{}", self.version.0, self.version.1)
    }
}

#[cfg(test)]
mod tests;
