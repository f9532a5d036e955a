//! MRI on top of the transform: from samples to an image in one call, and the parts of that.
//!
//! ```
//! use larmor::mri::{self, Phantom, Reconstruction};
//!
//! let k = mri::golden_angle(13, 16)?;
//! let samples = Phantom::new(&[8, 8], 2)?.samples::<f32>(&k)?;
//! let result = Reconstruction::new(&[8, 8], &k).run(&samples, &larmor::Device::cpu())?;
//! assert_eq!(result.image().shape(), [8, 8]);
//! println!("{result}");
//! # Ok::<(), larmor::Error>(())
//! ```
//!
//! Samples have the shape `[coils, samples]`, and coil maps `[coils, shape...]`.

mod aliasing;
pub(crate) mod calibration;
pub(crate) mod centring;
mod coil_axis;
mod coil_matrix;
mod covariance;
mod delays;
mod density;
mod eigen;
mod ellipsoid;
mod encoding;
mod field_map;
pub(crate) mod field_of_view;
mod frames;
mod gridding;
pub(crate) mod kspace;
mod level;
pub(crate) mod maps;
mod off_resonance;
pub(crate) mod pairing;
pub(crate) mod partition;
mod phantom;
mod preconditioner;
pub(crate) mod reconstruction;
mod sense;
pub(crate) mod sets;
mod skeleton;
mod slices;
mod trajectories;
pub(crate) mod units;
mod unwarp;

pub use coil_matrix::CoilMatrix;
pub use delays::GradientDelays;
pub use density::Density;
pub use encoding::{Encoding, EncodingBuilder};
pub use field_map::FieldMap;
pub use frames::Frames;
pub use gridding::{combine_with_maps, gridding, root_sum_of_squares};
pub use kspace::KSpace;
pub use maps::{MapEstimator, MapMethod};
pub use off_resonance::OffResonance;
pub use phantom::Phantom;
pub use preconditioner::kspace_preconditioner;
pub use reconstruction::{Method, PreparedReconstruction, Reconstructed, Reconstruction};
pub use sense::Sense;
pub use slices::resample_slices;
pub use trajectories::{golden_angle, radial, radial_3d, spiral, stack};
pub use units::TrajectoryUnit;
pub use unwarp::Unwarp;

pub use crate::nufft::{SenseBatch, StackedNufft, StackedNufftBuilder};

type Array<T> = crate::DeviceArray<crate::Complex<T>>;
