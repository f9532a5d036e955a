//! From samples to an image in one call.

mod coils;
mod gridded;
mod inputs;
mod iterate;
mod pilot;
mod result;
#[cfg(test)]
mod tests;

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use ndarray::{ArrayRef, ArrayView1, ArrayView2, ArrayViewD, AsArray, Dimension, Ix1, Ix2};
use result::Outline;
pub use result::Reconstructed;

use super::demand::Demand;
use super::gridding::{RootSumOfSquares, divide_by_sensitivity};
use super::{EncodingBuilder, Frames, MapMethod, OffResonance};
use crate::array::{Lent, check_host_array};
use crate::error::check_not_negative;
use crate::linalg::Operator;
use crate::solve::{Callback, Progress};
use crate::{Complex, Device, DeviceArray, Error, Ranks, Real, Result, Trajectory};

/// The transform's. Weak penalties magnify its error, and it costs a Toeplitz iteration nothing.
const TOLERANCE: f64 = 1e-5;

/// For deciding where the data go, before the time segments are known.
const USUAL_SEGMENTS: usize = 12;

/// What a [`Reconstruction`] computes. `A` is the [`Encoding`](super::Encoding), and `W` holds the weights.
///
/// ```
/// use larmor::Device;
/// use larmor::mri::{self, Method, Phantom, Reconstruction};
///
/// let k = mri::golden_angle(21, 24)?;
/// let samples = Phantom::new(&[12, 12], 2)?.samples::<f32>(&k)?;
/// let mut gridding = Reconstruction::new(&[12, 12], &k).method(Method::Gridding);
/// assert!(gridding.run(&samples, &Device::cpu())?.report().is_none());
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Method {
    /// The weighted adjoint. Coils are combined with maps if those were given or asked for, or if
    /// there are frames or off-resonance, and else by their root sum of squares.
    Gridding,
    /// The minimiser of `‖√W (Ax - y)‖² + λ ‖x‖²`.
    Sense,
    /// The minimiser of `‖√W (Ax - y)‖²` plus [`L1Wavelet`](crate::solve::L1Wavelet), with Haar's
    /// wavelet and cycle spinning.
    #[default]
    Wavelet,
    /// The minimiser of `‖√W (Ax - y)‖²` plus isotropic [`TotalVariation`](crate::solve::TotalVariation).
    TotalVariation,
    /// The same with the [changes from frame to frame](crate::solve::TotalVariation::temporal), and a
    /// little of those within a frame.
    TemporalVariation,
    /// The same with [`LocallyLowRank`](crate::solve::LocallyLowRank) over the frames, or over the
    /// components of a basis.
    LocallyLowRank,
}

impl Method {
    fn name(self) -> &'static str {
        match self {
            Self::Gridding => "gridding",
            Self::Sense => "SENSE",
            Self::Wavelet => "L1-wavelet",
            Self::TotalVariation => "total variation",
            Self::TemporalVariation => "temporal total variation",
            Self::LocallyLowRank => "locally low rank",
        }
    }
}

/// A whole reconstruction, which finds what it is not given: density weights, coil maps, the step
/// size, and a `λ` that suits the scale and the noise of the data.
///
/// The image has the scale of the object that the samples are the [transform](crate::Nufft) of, times the
/// coils' root sum of squares unless maps are given.
///
/// It stays within the device's [memory](Device::with_memory_limit), by taking the coils in groups.
///
/// ```
/// use larmor::mri::{self, Method, Phantom, Reconstruction};
/// use larmor::{Device, Nufft};
///
/// let (cpu, k, phantom) = (Device::cpu(), mri::golden_angle(13, 16)?, Phantom::new(&[8, 8], 2)?);
/// let maps = phantom.maps::<f32>()?;
/// // The maps are the coil images of an object that is 1 everywhere.
/// let samples = Nufft::builder(&[8, 8], &k).batch(2).build(&cpu)?.forward(&maps)?;
/// let mut job = Reconstruction::new(&[8, 8], &k).method(Method::Sense).maps(&maps).iterations(5);
/// assert!((job.run(&samples, &cpu)?.image()[[4, 4]] - 1.0).norm() < 0.05);
/// # Ok::<(), larmor::Error>(())
/// ```
#[must_use]
pub struct Reconstruction<'a, T> {
    shape: Vec<usize>,
    trajectory: &'a Trajectory,
    method: Option<Method>,
    strength: f64,
    iterations: usize,
    weights: Option<ArrayView1<'a, T>>,
    maps: MapSource<'a, T>,
    noise: Option<ArrayView2<'a, Complex<T>>>,
    virtual_coils: Option<usize>,
    off_resonance: Option<&'a OffResonance>,
    frames: Option<&'a Frames>,
    basis: Option<ArrayView2<'a, Complex<T>>>,
    /// The length of the spokes whose delays are to be corrected.
    readout: Option<usize>,
    reproducible: bool,
    ranks: Ranks,
    callback: Option<Callback<'a, Complex<T>>>,
}

enum MapSource<'a, T> {
    IfNeeded,
    Estimated(MapMethod),
    Given(ArrayViewD<'a, Complex<T>>),
}

impl<'a, T: Real> Reconstruction<'a, T> {
    /// For an image of this shape, with one length for each column of `trajectory`.
    pub fn new(shape: &[usize], trajectory: &'a Trajectory) -> Self {
        Self {
            shape: shape.to_vec(),
            trajectory,
            method: None,
            strength: 1.0,
            iterations: 100,
            weights: None,
            maps: MapSource::IfNeeded,
            noise: None,
            virtual_coils: None,
            off_resonance: None,
            frames: None,
            basis: None,
            readout: None,
            reproducible: false,
            ranks: Ranks::single(),
            callback: None,
        }
    }

    /// The default is [`Method::Wavelet`]; with frames it is [`Method::TemporalVariation`], and with a
    /// basis [`Method::LocallyLowRank`].
    pub fn method(mut self, method: Method) -> Self {
        self.method = Some(method);
        self
    }

    /// Multiplies the `λ` that the data suggest, so one value carries between scans. The default
    /// is 1; 2 is visibly smoother, and 0 is plain least squares.
    pub fn strength(mut self, strength: f64) -> Self {
        self.strength = strength;
        self
    }

    /// The most iterations, after the few that estimate the noise. The default is 100.
    pub fn iterations(mut self, iterations: usize) -> Self {
        self.iterations = iterations;
        self
    }

    /// One weight for each sample, in place of [`Density`](super::Density)'s. Only gridding depends
    /// on their scale. A weight of zero rejects a sample.
    pub fn weights(mut self, weights: impl AsArray<'a, T, Ix1>) -> Self {
        self.weights = Some(weights.into());
        self
    }

    /// Coil maps of shape `[coils, shape...]`, for the coils as they were measured.
    pub fn maps<D: Dimension>(mut self, maps: impl AsArray<'a, Complex<T>, D>) -> Self {
        self.maps = MapSource::Given(maps.into().into_dyn());
        self
    }

    /// Estimates the maps in this way. The default is ESPIRiT; a single coil's map is 1.
    pub fn map_method(mut self, method: MapMethod) -> Self {
        self.maps = MapSource::Estimated(method);
        self
    }

    /// Samples without signal, of shape `[coils, samples]`, to [whiten](super::CoilMatrix::whitening)
    /// the coils with. Unless maps are given, the image's scale is then relative to the noise.
    pub fn noise(mut self, noise: impl AsArray<'a, Complex<T>, Ix2>) -> Self {
        self.noise = Some(noise.into());
        self
    }

    /// [Compresses](super::CoilMatrix::compression) to at most this many coils. The default is 16
    /// where maps are estimated, and otherwise all.
    pub fn virtual_coils(mut self, coils: usize) -> Self {
        self.virtual_coils = Some(coils);
        self
    }

    /// Undoes the blur and the decay that a field map describes. Gridding leaves the decay as it is.
    pub fn off_resonance(mut self, off_resonance: &'a OffResonance) -> Self {
        self.off_resonance = Some(off_resonance);
        self
    }

    /// Gives each frame an image of its own: the result is `[frames, shape...]`. Maps are estimated
    /// from all frames together.
    pub fn frames(mut self, frames: &'a Frames) -> Self {
        self.frames = Some(frames);
        self
    }

    /// Confines the [frames](Self::frames) to [a subspace](EncodingBuilder::basis): the result is
    /// `[components, shape...]`. Maps are estimated from the first component that is not zero.
    pub fn basis(mut self, basis: impl AsArray<'a, Complex<T>, Ix2>) -> Self {
        self.basis = Some(basis.into());
        self
    }

    /// Estimates the [gradient delays](super::GradientDelays) of a radial scan whose spokes have
    /// `readout` samples, and moves the trajectory by them. Rejected samples count in the estimate.
    pub fn correct_delays(mut self, readout: usize) -> Self {
        self.readout = Some(readout);
        self
    }

    /// As for [a transform](crate::NufftBuilder::reproducible).
    pub fn reproducible(mut self, reproducible: bool) -> Self {
        self.reproducible = reproducible;
        self
    }

    /// Shares the work among `ranks`, which run it together with the same settings. Each gives the
    /// samples, and any maps and noise, of its own coils, which may be none. All get the image.
    pub fn ranks(mut self, ranks: &Ranks) -> Self {
        self.ranks = ranks.clone();
        self
    }

    /// Called after each iteration. `Break` ends the run with the image as it is then.
    pub fn callback(
        mut self,
        callback: impl FnMut(&Progress<'_, Complex<T>>) -> ControlFlow<()> + 'a,
    ) -> Self {
        self.callback = Some(Box::new(callback));
        self
    }

    /// Reconstructs `samples`, of shape `[coils, samples]` or, for one coil, `[samples]`.
    ///
    /// # Errors
    /// [`ShapeMismatch`](crate::Error::ShapeMismatch) or
    /// [`InvalidArgument`](crate::Error::InvalidArgument) for an array that does not fit or is not
    /// finite, a setting out of range, or a method that does not suit the frames; those of the steps.
    pub fn run<D: Dimension>(
        &mut self,
        samples: &ArrayRef<Complex<T>, D>,
        device: &Device,
    ) -> Result<Reconstructed<T>> {
        check_host_array("samples", samples, samples.shape())?;
        // SAFETY: a run only reads its samples, and its result does not keep them.
        self.reconstruct(unsafe { Lent::new(device, samples)?.into_array() }, device)
    }

    /// The same where `samples` are, with no copy of them.
    ///
    /// # Errors
    /// As for [`Reconstruction::run`].
    pub fn run_on_device(&mut self, samples: DeviceArray<Complex<T>>) -> Result<Reconstructed<T>> {
        let device = samples.device().clone();
        self.reconstruct(samples, &device)
    }

    /// `samples` are on `device` or on the host.
    fn reconstruct(
        &mut self,
        samples: DeviceArray<Complex<T>>,
        device: &Device,
    ) -> Result<Reconstructed<T>> {
        check_not_negative("strength", self.strength)?;
        self.encoding(self.trajectory).check()?;
        let method = self.checked_method()?;
        let inputs = self.inputs(samples, method, device)?;
        let Some(maps) = &inputs.maps else {
            let (image, outline) = self.gridded_without_maps(&inputs)?;
            return Reconstructed::new(&image, method, outline, inputs, None);
        };
        let sensitivity = RootSumOfSquares::of(maps, device, &self.ranks)?;
        let still = match method {
            Method::Gridding => None,
            _ => self.still(&inputs, maps, &sensitivity)?,
        };
        let encoding = (self
            .encoding(&inputs.trajectory)
            .device_maps(Arc::clone(maps)))
        .build(device)?;
        let (image, solved) = match method {
            Method::Gridding => {
                let merged = encoding.back_project(&inputs.samples, Some(&inputs.weights))?;
                (divide_by_sensitivity(merged, &sensitivity)?, None)
            }
            _ => (self.iterate(method, &encoding, &inputs, &sensitivity, still))
                .map(|(image, solved)| (image, Some(solved)))?,
        };
        let outline = Outline {
            frames: self
                .frames
                .map(|frames| (frames.count(), self.basis.map(|basis| basis.ncols()))),
            segments: encoding.segment_count(),
            is_stacked: encoding.is_stacked(),
            coils_at_once: encoding.coils_at_once(),
        };
        drop(encoding);
        Reconstructed::new(&image, method, outline, inputs, solved)
    }

    fn demand(&self, device: &Device) -> Demand {
        let images = (self.basis.map(|basis| basis.ncols())).or(self.frames.map(Frames::count));
        let counts = [
            images.unwrap_or(1),
            self.off_resonance.map_or(1, |_| USUAL_SEGMENTS),
        ];
        Demand::new::<T>(
            &self.shape,
            self.trajectory.len(),
            counts,
            self.reproducible,
            device,
        )
    }

    fn checked_method(&self) -> Result<Method> {
        let expected = match (self.method, self.frames, self.basis) {
            (None, None, _) => return Ok(Method::default()),
            (None, _, None) => return Ok(Method::TemporalVariation),
            (None, ..) => return Ok(Method::LocallyLowRank),
            (Some(Method::TemporalVariation | Method::LocallyLowRank), None, _) => {
                "another one where there are no frames"
            }
            (Some(Method::Gridding | Method::TemporalVariation), _, Some(_)) => {
                "another one where there is a basis"
            }
            (Some(method), ..) => return Ok(method),
        };
        Err(Error::invalid(
            "method",
            self.method.unwrap_or_default().name(),
            expected,
        ))
    }

    /// One image for all samples. It lacks the maps.
    fn still_encoding(&self, trajectory: &Trajectory) -> EncodingBuilder<'a, T> {
        let builder = (EncodingBuilder::new(&self.shape, trajectory).tolerance(TOLERANCE))
            .reproducible(self.reproducible)
            .ranks(&self.ranks);
        match (self.off_resonance, self.method) {
            // The adjoint would apply the decay a second time.
            (Some(model), Some(Method::Gridding)) => builder.off_resonance(&model.without_decay()),
            (Some(model), _) => builder.off_resonance(model),
            (None, _) => builder,
        }
    }

    fn encoding(&self, trajectory: &Trajectory) -> EncodingBuilder<'a, T> {
        let builder = (self.frames.into_iter())
            .fold(self.still_encoding(trajectory), EncodingBuilder::frames);
        self.basis.into_iter().fold(builder, EncodingBuilder::basis)
    }

    /// The frames, where each has an image of its own.
    fn separate_frames(&self) -> Option<&'a Frames> {
        self.frames.filter(|_| self.basis.is_none())
    }
}

impl<T> fmt::Debug for Reconstruction<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (formatter.debug_struct("Reconstruction"))
            .field("shape", &self.shape)
            .field("method", &self.method)
            .field("strength", &self.strength)
            .field("iterations", &self.iterations)
            .finish_non_exhaustive()
    }
}
