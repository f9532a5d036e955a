//! The non-uniform FFT for MRI reconstruction, on CUDA, OpenCL and the CPU.

mod array;
mod backend;
mod cpu;
mod device;
mod error;
mod fft;
#[doc(hidden)]
pub mod knob;
pub mod mri;
mod nufft;
mod scalar;

pub use array::*;
pub use device::{Device, DeviceInfo, DeviceKind};
pub use error::{Error, Result};
pub use ndarray;
pub use nufft::{Interpolator, Nufft, NufftBuilder, Pell, PellBuilder, Trajectory, Units, direct};
pub use num_complex::{self, Complex};
pub use scalar::{Element, Real};
