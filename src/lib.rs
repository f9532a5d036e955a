//! The non-uniform FFT and MRI reconstruction, on CUDA, OpenCL and the CPU.
//!
//! Open a [`Device`], describe the samples with a [`Trajectory`], and plan a [`Nufft`] from a
//! tolerance. It takes `ndarray` arrays, or [`DeviceArray`]s that stay on the device. [`Normal`] is its
//! normal operator, [`Pell`] its interpolation matrix and [`direct`] the exact sum.
//! [`Type3`] is non-uniform on both sides.
//!
//! ```
//! use larmor::{Complex, Device, Nufft, Trajectory, Units, ndarray::array};
//!
//! let k = Trajectory::new(&array![[0.0], [0.25]], Units::CyclesPerPixel)?;
//! let nufft = Nufft::<f32>::builder(&[4], &k).tolerance(1e-4).build(&Device::cpu())?;
//! // One pixel, next to the origin at index 2: y = exp(-2πi k).
//! let y = nufft.forward(&array![0.0, 0.0, 0.0, 1.0].mapv(Complex::from))?;
//! assert!((y[0] - 1.0).norm() < 1e-3 && (y[1] + Complex::I).norm() < 1e-3);
//! # Ok::<(), larmor::Error>(())
//! ```
//!
//! [`mri::Reconstruction`] goes from multi-coil samples to an image in one call. To build a method
//! of your own, combine the operators of [`linalg`] and [`mri`] with the solvers of [`solve`].
//! For large scans, see [`Device::with_memory_limit`] and [`Ranks`].
//!
//! The feature `io` adds the modules `io`, for the field's file formats, and `scan`, which
//! reconstructs all the images of a file. `cust` takes that crate's
//! buffers and streams, and `mpi` connects ranks on several machines.

// Some private parts of `mri` serve only `scan`. The build with `io` is the one that finds dead code.
#![cfg_attr(not(feature = "io"), allow(dead_code))]

mod array;
mod backend;
mod budget;
mod cpu;
#[cfg(feature = "cust")]
mod cust;
mod device;
mod error;
mod fft;
#[cfg(feature = "io")]
pub mod io;
pub mod linalg;
mod lock;
mod memo;
mod message;
pub mod mri;
mod note;
mod nufft;
mod ranks;
mod scalar;
#[cfg(feature = "io")]
pub mod scan;
pub mod solve;
mod vector;

pub use array::{Anchor, DeviceArray, Indices};
pub use device::{Device, DeviceInfo, DeviceKind};
pub use error::{Error, Result};
pub use half;
pub use message::{Advice, Hint, HintValue, Message};
pub use ndarray;
pub use note::{Note, Topic};
pub use nufft::{
    DifferentiableNufft, Interpolator, Normal, NormalBuilder, Nufft, NufftBuilder, Pell,
    PellBuilder, Trajectory, Type3, Type3Builder, Units, direct,
};
pub use num_complex::{self, Complex};
pub use num_traits;
pub use ranks::Ranks;
pub use scalar::{Element, Factor, Real, Storable};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct ReadmeExample;
