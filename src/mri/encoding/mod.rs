//! The signal model of a scan with off-resonance, frames, a temporal basis or a stack.

mod builder;
mod groups;
mod maps;
mod normal;
mod of_plan;
mod readout;
mod series;
mod terms;
#[cfg(test)]
mod tests;

use std::fmt;

pub use builder::EncodingBuilder;
use groups::Groups;
pub(super) use maps::Maps;
use ndarray::Array2;
use num_complex::Complex64;
use readout::Readout;
use series::Series;

use super::{Frames, OffResonance};
use crate::array::Feed;
use crate::linalg::{Array, BoxedOperator, Operator, Weights, check_weights};
pub(super) use crate::nufft::Sampler;
use crate::{Complex, Device, DeviceArray, Ranks, Real, Result, Trajectory};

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
/// Where memory is short it takes the coils in groups. A GPU then keeps the maps that it has room for,
/// and the others stream from the host while it computes.
///
/// ```
/// use larmor::linalg::Operator;
/// use larmor::mri::{self, Encoding, Frames, Phantom};
///
/// let k = mri::golden_angle(15, 16)?;
/// let (frames, maps) = (Frames::consecutive(k.len(), 5 * 16)?, Phantom::new(&[8, 8], 4)?.maps()?);
/// let builder = Encoding::<f32>::builder(&[8, 8], &k).maps(&maps).frames(&frames);
/// let encoding = builder.build(&larmor::Device::cpu())?;
/// assert_eq!(encoding.input_shape(), [3, 8, 8]);
/// assert_eq!(encoding.output_shape(), [4, 15 * 16]);
/// # Ok::<(), larmor::Error>(())
/// ```
pub struct Encoding<T> {
    groups: Groups<T>,
    readout: Readout<T>,
    reproducible: bool,
    /// Absent without frames or off-resonance.
    model: Option<Model>,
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

    /// The coil maps, of shape `[coils, shape...]`. They are on the CPU if a GPU is short of memory.
    pub fn maps(&self) -> &DeviceArray<Complex<T>> {
        self.groups.maps.whole()
    }

    /// How many coils it transforms at a time: all of them, unless memory is short.
    pub fn coils_at_once(&self) -> usize {
        self.groups.size()
    }

    /// The number of time segments that the off-resonance and the tolerance call for. Each costs a
    /// transform of every coil.
    pub fn segment_count(&self) -> Option<usize> {
        self.readout.segments()
    }

    /// Whether the trajectory was recognised as a [stack](super::StackedNufft).
    pub fn is_stacked(&self) -> bool {
        self.readout.sampler.is_stacked()
    }

    pub(super) fn sampler(&self) -> &Sampler<T> {
        &self.readout.sampler
    }

    pub(super) fn set_ranks(&mut self, ranks: &Ranks) {
        self.groups.ranks = ranks.clone();
    }

    /// Calls `visit` with the number of each group's first coil, and its part of `A x` less any `y`.
    /// Zeros fill the last group.
    pub(super) fn for_each_misfit(
        &self,
        x: &Array<Self>,
        y: Option<&Array<Self>>,
        mut visit: impl FnMut(usize, &mut Array<Self>) -> Result<()>,
    ) -> Result<()> {
        let (y, room) = (
            y.map(|y| self.feed(y)).transpose()?,
            self.groups.samples_room()?,
        );
        self.groups.for_each(|index, maps| {
            room.lend(|samples| {
                self.forward_group(maps, x, samples)?;
                (y.iter()).try_for_each(|y| y.lend(index, |y| samples.axpy(-T::one(), y)))?;
                visit(index * self.coils_at_once(), samples)
            })
        })
    }

    fn feed<'a>(&self, y: &'a Array<Self>) -> Result<Feed<'a, Complex<T>>> {
        y.check_reaches("y", self.device(), &self.groups.output_shape)?;
        Feed::new(y, self.device(), self.coils_at_once())
    }

    fn forward_group(
        &self,
        maps: &Array<Self>,
        x: &Array<Self>,
        y: &mut Array<Self>,
    ) -> Result<()> {
        match &self.series {
            Some(series) => series.forward(&self.readout, maps, x, y),
            None => self.readout.forward(maps, 0, x, y),
        }
    }

    fn adjoint_group(
        &self,
        maps: &Array<Self>,
        y: &Array<Self>,
        x: &mut Array<Self>,
    ) -> Result<()> {
        match &self.series {
            Some(series) => series.adjoint(&self.readout, maps, y, x),
            None => self.readout.adjoint(maps, 0, y, x),
        }
    }

    fn check(&self, x: &Array<Self>, y: &Array<Self>) -> Result<()> {
        self.check_images("x", x)?;
        y.check_is("y", self.device(), &self.groups.output_shape)
    }

    fn check_images(&self, argument: &'static str, x: &Array<Self>) -> Result<()> {
        x.check_is(argument, self.device(), &self.groups.input_shape)
    }
}

impl<T: Real> Operator for Encoding<T> {
    type Element = Complex<T>;

    fn device(&self) -> &Device {
        &self.groups.device
    }

    fn input_shape(&self) -> Vec<usize> {
        self.groups.input_shape.clone()
    }

    fn output_shape(&self) -> Vec<usize> {
        self.groups.output_shape.to_vec()
    }

    fn ranks(&self) -> &Ranks {
        &self.groups.ranks
    }

    fn forward_into(&self, x: &Array<Self>, y: &mut Array<Self>) -> Result<()> {
        self.check(x, y)?;
        self.groups
            .for_each(|index, maps| match self.groups.is_whole() {
                true => self.forward_group(maps, x, y),
                false => self.groups.samples_room()?.lend(|samples| {
                    self.forward_group(maps, x, samples)?;
                    y.set_group(samples, index)
                }),
            })
    }

    fn adjoint_into(&self, y: &Array<Self>, x: &mut Array<Self>) -> Result<()> {
        self.check(x, y)?;
        self.groups
            .sum(x, |index, maps, x| match self.groups.is_whole() {
                true => self.adjoint_group(maps, y, x),
                false => self.groups.samples_room()?.lend(|samples| {
                    samples.assign_group(y, index)?;
                    self.adjoint_group(maps, samples, x)
                }),
            })
    }

    /// As a sum of Toeplitz operators, where that is faster and fits. That needs a tolerance of 1e-4
    /// or less, and weights that all coils share. With a basis, its time does not depend on the number
    /// of frames.
    fn normal<'a>(&'a self, weights: Weights<'a, Self>) -> Result<BoxedOperator<'a, Complex<T>>> {
        check_weights(self, weights)?;
        Ok(Box::new(self.fastest_normal(weights)?))
    }

    fn round_trip<'a>(
        &'a self,
        weights: Weights<'a, Self>,
    ) -> Result<BoxedOperator<'a, Complex<T>>> {
        check_weights(self, weights)?;
        Ok(Box::new(self.there_and_back(weights)?))
    }

    /// `y` may be on [the CPU](Device::cpu), and then streams to a GPU.
    fn back_project(&self, y: &Array<Self>, weights: Weights<'_, Self>) -> Result<Array<Self>> {
        check_weights(self, weights)?;
        let (y, weights) = (self.feed(y)?, self.groups.weights(weights)?);
        let mut x = DeviceArray::zeros(self.device(), &self.groups.input_shape)?;
        self.groups.sum(&mut x, |index, maps, x| {
            y.lend(index, |y| {
                weights.lend(index, |weights| match weights {
                    None => self.adjoint_group(maps, y, x),
                    Some(weights) => self.groups.samples_room()?.lend(|weighted| {
                        weighted.assign_product(weights, y)?;
                        self.adjoint_group(maps, weighted, x)
                    }),
                })
            })
        })?;
        Ok(x)
    }
}

impl<T: Real> fmt::Debug for Encoding<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (formatter.debug_struct("Encoding"))
            .field("device", self.device())
            .field("input_shape", &self.input_shape())
            .field("output_shape", &self.output_shape())
            .field("coils_at_once", &self.coils_at_once())
            .field("segments", &self.segment_count())
            .field("is_stacked", &self.is_stacked())
            .finish_non_exhaustive()
    }
}
