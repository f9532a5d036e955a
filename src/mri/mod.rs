//! MRI on top of the transform: trajectories, and a phantom whose samples are known exactly.
//!
//! ```
//! use larmor::mri::{self, Phantom};
//!
//! let k = mri::golden_angle(13, 64)?;
//! let samples = Phantom::new(&[32, 32], 4)?.samples::<f32>(&k)?;
//! assert_eq!(samples.shape(), [4, 13 * 64]);
//! # Ok::<(), larmor::Error>(())
//! ```

mod ellipsoid;
mod phantom;
mod trajectories;

pub use phantom::Phantom;
pub use trajectories::{golden_angle, radial, radial_3d, spiral};
