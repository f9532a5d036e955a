//! The non-uniform FFT for MRI reconstruction, on CUDA, OpenCL and the CPU.
//!
//! Open a [`Device`], describe the samples with a [`Trajectory`], and plan a [`Nufft`] from a
//! tolerance. It takes `ndarray` arrays, or [`DeviceArray`]s that stay on the device. [`Normal`] is its
//! normal operator, [`Pell`] its interpolation matrix and [`direct`] the exact sum. [`mri`] has
//! trajectories and a phantom.

mod array;
mod backend;
mod cpu;
mod device;
mod error;
mod fft;
pub mod mri;
mod nufft;
mod scalar;

pub use array::{Anchor, DeviceArray, Factor, Indices};
pub use device::{Device, DeviceInfo, DeviceKind};
pub use error::{Error, Result};
pub use ndarray;
pub use nufft::{
    Interpolator, Normal, NormalBuilder, Nufft, NufftBuilder, Pell, PellBuilder, Trajectory, Units,
    direct,
};
pub use num_complex::{self, Complex};
pub use num_traits;
pub use scalar::{Element, Real};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct ReadmeExample;
