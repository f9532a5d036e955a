//! The signal model of a scan with off-resonance, frames, a temporal basis or a stack.

mod builder;
mod normal;
mod readout;
mod sampler;
mod series;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

pub use builder::EncodingBuilder;
use ndarray::Array2;
use num_complex::Complex64;
use readout::Readout;
pub(super) use sampler::Sampler;
use series::Series;

use super::{Frames, OffResonance};
use crate::linalg::{Array, BoxedOperator, Operator, Weights, check_weights, plain_normal};
use crate::{Complex, Device, DeviceArray, Real, Result, Trajectory};

/// [`Sense`](super::Sense), and what else a scan may need. Coil `c` receives
///
/// ```text
/// y[c, m] = sum over n of S[c, n] x[frame(m), n] exp(-z[n] t[m]) exp(-i k[m] · (n - floor(N / 2)))
/// ```
///
/// where `z` is the [off-resonance](OffResonance) and `x[f] = Σ basis[f, j] a[j]` if there is a basis.
/// The input is one image, or `[frames, shape...]`, or with a basis `[components, shape...]`. The output
/// is always `[coils, samples]`, in the trajectory's order. A [stack](super::StackedNufft) is
/// recognised, and transformed as one.
///
/// ```
/// use larmor::linalg::Operator;
/// use larmor::mri::{self, Encoding, Frames, Phantom};
///
/// let k = mri::golden_angle(39, 64)?;
/// let (frames, maps) = (Frames::consecutive(k.len(), 13 * 64)?, Phantom::new(&[32, 32], 4)?.maps()?);
/// let builder = Encoding::<f32>::builder(&[32, 32], &k).maps(&maps).frames(&frames);
/// let encoding = builder.build(&larmor::Device::cpu())?;
/// assert_eq!(encoding.input_shape(), [3, 32, 32]);
/// assert_eq!(encoding.output_shape(), [4, 39 * 64]);
/// # Ok::<(), larmor::Error>(())
/// ```
pub struct Encoding<T> {
    model: Model,
    readout: Readout<T>,
    /// Absent for one image.
    series: Option<Series<T>>,
}

/// What an encoding and its normal operator are planned from.
#[derive(Clone, Debug)]
struct Model {
    shape: Vec<usize>,
    trajectory: Trajectory,
    tolerance: f64,
    reproducible: bool,
    off_resonance: Option<OffResonance>,
    frames: Option<Frames>,
    basis: Option<Array2<Complex64>>,
}

impl Model {
    /// The frames, where each has an image and a trajectory of its own.
    fn separate_frames(&self) -> Option<&Frames> {
        self.frames.as_ref().filter(|_| self.basis.is_none())
    }

    /// The number of trajectories that are transformed one after another.
    fn parts(&self) -> usize {
        self.separate_frames().map_or(1, Frames::count)
    }

    fn trajectory_of(&self, part: usize) -> Result<Trajectory> {
        match self.separate_frames() {
            Some(frames) => frames.trajectory(part, &self.trajectory),
            None => Ok(self.trajectory.clone()),
        }
    }

    fn samples_of(&self, part: usize) -> Vec<usize> {
        match self.separate_frames() {
            Some(frames) => frames.samples_of(part).collect(),
            None => (0..self.trajectory.len()).collect(),
        }
    }

    /// The length of the input's first axis, unless it is one image.
    fn images(&self) -> Option<usize> {
        (self.basis.as_ref().map(Array2::ncols)).or(self.frames.as_ref().map(Frames::count))
    }
}

impl<T: Real> Encoding<T> {
    /// Starts a plan for images of this shape, with one length for each column of `trajectory`.
    pub fn builder<'a>(shape: &[usize], trajectory: &'a Trajectory) -> EncodingBuilder<'a, T> {
        EncodingBuilder::new(shape, trajectory)
    }

    /// The coil maps, of shape `[coils, shape...]`.
    pub fn maps(&self) -> &DeviceArray<Complex<T>> {
        &self.readout.maps
    }

    /// The number of time segments that the off-resonance and the tolerance call for. Each costs a
    /// transform of every coil.
    pub fn segments(&self) -> Option<usize> {
        self.readout.segments()
    }

    /// Whether the trajectory was recognised as a [stack](super::StackedNufft).
    pub fn is_stacked(&self) -> bool {
        self.readout.sampler.is_stacked()
    }

    pub(super) fn shared_maps(&self) -> &Arc<DeviceArray<Complex<T>>> {
        &self.readout.maps
    }

    fn check(&self, x: &Array<Self>, y: &Array<Self>) -> Result<()> {
        self.check_images("x", x)?;
        y.check_is(
            "y",
            self.device(),
            &[self.maps().shape()[0], self.model.trajectory.len()],
        )
    }

    fn check_images(&self, argument: &'static str, x: &Array<Self>) -> Result<()> {
        (self.maps()).check_shaped(
            argument,
            x,
            self.model.images().as_slice(),
            &self.model.shape,
        )
    }
}

impl<T: Real> Operator for Encoding<T> {
    type Element = Complex<T>;

    fn device(&self) -> &Device {
        self.maps().device()
    }

    fn input_shape(&self) -> Vec<usize> {
        [self.model.images().as_slice(), &self.model.shape].concat()
    }

    fn output_shape(&self) -> Vec<usize> {
        vec![self.maps().shape()[0], self.model.trajectory.len()]
    }

    fn forward_into(&self, x: &Array<Self>, y: &mut Array<Self>) -> Result<()> {
        self.check(x, y)?;
        match &self.series {
            Some(series) => series.forward(&self.readout, x, y),
            None => self.readout.forward(0, x, y),
        }
    }

    fn adjoint_into(&self, y: &Array<Self>, x: &mut Array<Self>) -> Result<()> {
        self.check(x, y)?;
        match &self.series {
            Some(series) => series.adjoint(&self.readout, y, x),
            None => self.readout.adjoint(0, y, x),
        }
    }

    /// As a sum of Toeplitz operators, where that is faster and fits. That needs a tolerance of 1e-4
    /// or less, and weights that all coils share. With a basis, its time does not depend on the number
    /// of frames.
    fn normal<'a>(&'a self, weights: Weights<'a, Self>) -> Result<BoxedOperator<'a, Complex<T>>> {
        check_weights(self, weights)?;
        (self.toeplitz(weights)?).map_or_else(|| plain_normal(self, weights), Ok)
    }
}

impl<T: Real> fmt::Debug for Encoding<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (formatter.debug_struct("Encoding"))
            .field("device", self.device())
            .field("input_shape", &self.input_shape())
            .field("output_shape", &self.output_shape())
            .field("segments", &self.segments())
            .field("is_stacked", &self.is_stacked())
            .finish_non_exhaustive()
    }
}
