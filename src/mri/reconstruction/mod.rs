//! From samples to an image in one call.

mod gain;
mod gridded;
mod penalty;
mod pilot;
mod plans;
mod prepared;
mod problem;
mod reading;
mod rehearsal;
mod result;
mod settings;
mod solver;
#[cfg(test)]
mod tests;

use std::fmt;
use std::ops::ControlFlow;

use ndarray::{ArrayRef, ArrayView1, ArrayView2, ArrayViewD, AsArray, Dimension, Ix1, Ix2};
use penalty::BoxedProx;
pub use prepared::PreparedReconstruction;
pub(crate) use problem::Problem;
pub use result::Reconstructed;
pub use settings::Method;
pub(crate) use settings::SolverSettings;
pub(crate) use solver::Solver;

use super::{Frames, MapMethod, OffResonance};
use crate::array::{DeviceView, check_host_array};
use crate::solve::{Callback, Progress, Prox};
use crate::{Complex, Device, DeviceArray, Ranks, Real, Result, Trajectory};

/// Samples up to this fraction of a GPU's memory go there at once.
const SAMPLES_DIVISOR: u64 = 32;

/// A whole reconstruction, which finds what it is not given: density weights, coil maps, the step
/// size, and a `λ` that suits the scale and the noise of the data.
///
/// The image has the scale of the object that the samples are the [transform](crate::Nufft) of, times the
/// coils' root sum of squares unless maps are given.
///
/// It refuses a trajectory whose units cannot be right for the shape, and samples whose energy shows that
/// they are transposed, or that the trajectory's zero is not the centre of k-space. It leaves out samples beyond
/// the shape's k-space, which would fold back. It stays within the device's
/// [memory](Device::with_memory_limit), by taking the coils in groups.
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
    settings: SolverSettings,
    weights: Option<ArrayView1<'a, T>>,
    maps: Option<ArrayViewD<'a, Complex<T>>>,
    noise: Option<ArrayView2<'a, Complex<T>>>,
    off_resonance: Option<&'a OffResonance>,
    frames: Option<&'a Frames>,
    basis: Option<ArrayView2<'a, Complex<T>>>,
    /// The length of the spokes whose delays are to be corrected.
    readout: Option<usize>,
    ranks: Ranks,
    penalty: Option<BoxedProx<T>>,
    callback: Option<Callback<'a, Complex<T>>>,
}

impl<'a, T: Real> Reconstruction<'a, T> {
    /// For an image of this shape, with one length for each column of `trajectory`.
    pub fn new(shape: &[usize], trajectory: &'a Trajectory) -> Self {
        Self {
            shape: shape.to_vec(),
            trajectory,
            settings: SolverSettings::default(),
            weights: None,
            maps: None,
            noise: None,
            off_resonance: None,
            frames: None,
            basis: None,
            readout: None,
            ranks: Ranks::single(),
            penalty: None,
            callback: None,
        }
    }

    /// The default is [`Method::Dct`]; with frames it is [`Method::TemporalDct`], unless
    /// there is a basis.
    pub fn method(mut self, method: Method) -> Self {
        self.settings.method = Some(method);
        self.penalty = None;
        self
    }

    /// A penalty of the caller's, in place of a [method](Self::method). It is multiplied by the `λ` that the data
    /// suggest for an L1 norm, so give it a weight near 1.
    ///
    /// It takes arrays of the result's shape, with the axis of any [sets](Self::sets) before the image's. So where
    /// the data need a second set or a wider field of view, they are refused unless those are asked for.
    pub fn penalty(mut self, penalty: impl Prox<Complex<T>> + Send + 'static) -> Self {
        // This stands for any L1 norm in the choice of λ.
        self.settings.method = Some(Method::Wavelet);
        self.penalty = Some(Box::new(penalty));
        self
    }

    /// Multiplies the `λ` that the data suggest, so one value carries between scans. The default
    /// is 1; 2 is visibly smoother, and 0 is plain least squares.
    pub fn strength(mut self, strength: f64) -> Self {
        self.settings.strength = strength;
        self
    }

    /// The most iterations, after the few that estimate the noise. The default is 100.
    pub fn iterations(mut self, iterations: usize) -> Self {
        self.settings.iterations = iterations;
        self
    }

    /// One weight for each sample, in place of [`Density`](super::Density)'s. Only gridding depends
    /// on their scale. A weight of zero rejects a sample.
    pub fn weights(mut self, weights: impl AsArray<'a, T, Ix1>) -> Self {
        self.weights = Some(weights.into());
        self
    }

    /// Coil maps of shape `[coils, shape...]` or `[sets, coils, shape...]`, for the coils as they were measured.
    pub fn maps<D: Dimension>(mut self, maps: impl AsArray<'a, Complex<T>, D>) -> Self {
        self.maps = Some(maps.into().into_dyn());
        self
    }

    /// Estimates the maps in this way. The default is ESPIRiT; a single coil's map is 1.
    pub fn map_method(mut self, method: MapMethod) -> Self {
        self.settings.map_method = Some(method);
        self.maps = None;
        self
    }

    /// Estimates this many [sets of maps](super::MapEstimator::sets). The default is one, and a second where the object
    /// is wider than the field of view. The image is the sets' root sum of squares, with the phase of the first.
    pub fn sets(mut self, sets: usize) -> Self {
        self.settings.sets = Some(sets);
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
        self.settings.virtual_coils = Some(coils);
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

    /// Confines the [frames](Self::frames) to [a subspace](super::EncodingBuilder::basis): the result is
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
        self.settings.reproducible = reproducible;
        self
    }

    /// Shares the work among `ranks`, which run it together with the same settings. Each gives the
    /// samples, and any maps and noise, of its own coils, which may be none. All get the image.
    pub fn ranks(mut self, ranks: &Ranks) -> Self {
        self.ranks = ranks.clone();
        self
    }

    /// Called after each iteration. `Break` ends the run with the image as it is then. It sees what is solved
    /// for, which may have sets and a wider field of view.
    pub fn callback(
        mut self,
        callback: impl FnMut(&Progress<'_, Complex<T>>) -> ControlFlow<()> + 'a,
    ) -> Self {
        self.callback = Some(Box::new(callback));
        self
    }

    /// Reconstructs `samples`, of shape `[coils, samples]` or, for one coil, `[samples]`. The samples
    /// may have several axes, as the trajectory's points may.
    ///
    /// # Errors
    /// - [`Refused`](crate::Error::Refused) for units that cannot be right, with the likely ones, or for samples
    ///   that leave the maps or the image open.
    /// - [`ShapeMismatch`](crate::Error::ShapeMismatch) or
    ///   [`InvalidArgument`](crate::Error::InvalidArgument) for an array that does not fit or is not
    ///   finite, a setting out of range, or a method that does not suit the frames.
    /// - Those of the steps.
    pub fn run<D: Dimension>(
        &mut self,
        samples: &ArrayRef<Complex<T>, D>,
        device: &Device,
    ) -> Result<Reconstructed<T>> {
        let samples = checked_view(samples, self.settings.reproducible, device)?;
        self.run_once(samples, device)?.on_host()
    }

    /// The same where `samples` are, with no copy of them.
    ///
    /// # Errors
    /// As for [`Reconstruction::run`].
    pub fn run_on_device(&mut self, samples: DeviceArray<Complex<T>>) -> Result<Reconstructed<T>> {
        self.run_to_device(samples)?.on_host()
    }

    /// The same, and the image stays there too.
    ///
    /// # Errors
    /// As for [`Reconstruction::run`].
    pub fn run_to_device(
        &mut self,
        samples: DeviceArray<Complex<T>>,
    ) -> Result<Reconstructed<T, DeviceArray<Complex<T>>>> {
        let device = samples.device().clone();
        samples.finite_norm("samples")?;
        self.run_once(samples.into(), &device)
    }

    #[inline(never)]
    fn run_once(
        &mut self,
        samples: DeviceView<'_, Complex<T>>,
        device: &Device,
    ) -> Result<Reconstructed<T, DeviceArray<Complex<T>>>> {
        let (mut prepared, samples) = PreparedReconstruction::new(self, samples, device)?;
        let result = prepared.solve(samples, prepared.iterations(), &mut self.callback);
        self.penalty = prepared.into_penalty();
        result
    }

    /// Does once what a stream of frames with this trajectory shares: weights, plans, the normal
    /// operator and the step; and from `samples`, such as the first frame's, any delays, compression
    /// and maps. That takes one iteration, the only one that this job's callback sees: the result
    /// takes [its own](PreparedReconstruction::callback).
    ///
    /// # Errors
    /// As for [`Reconstruction::run`].
    pub fn prepare<D: Dimension>(
        mut self,
        samples: &ArrayRef<Complex<T>, D>,
        device: &Device,
    ) -> Result<PreparedReconstruction<'a, T>> {
        let samples = checked_view(samples, self.settings.reproducible, device)?;
        let (mut prepared, samples) = PreparedReconstruction::new(&mut self, samples, device)?;
        // One iteration makes every plan and loads every kernel.
        prepared.solve(samples, 1, &mut self.callback)?;
        Ok(prepared)
    }
}

/// Finite `samples`: on `device` if they take little of it, since it checks them faster, and else on its host.
fn checked_view<'s, T: Real, D: Dimension>(
    samples: &'s ArrayRef<Complex<T>, D>,
    reproducible: bool,
    device: &Device,
) -> Result<DeviceView<'s, Complex<T>>> {
    let mut view = DeviceView::of_host(device, samples.view())?;
    if view.bytes() <= (device.room(reproducible)? / SAMPLES_DIVISOR).min(device.most_bytes()) {
        view = view.moved_to(device)?;
    }
    if let Err(error) = view.finite_norm("samples") {
        // This names the sample, unless only their norm overflows.
        check_host_array("samples", samples, samples.shape())?;
        return Err(error);
    }
    Ok(view)
}

impl<T> fmt::Debug for Reconstruction<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Reconstruction")
            .field("shape", &self.shape)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}

/// `scan` compiles nearly all of a reconstruction in `f32`. With the rest compiled here too, other
/// crates link to it and need no copy of their own, since these functions are never inlined.
#[cfg(feature = "io")]
#[used]
static COMPILED: fn() = || {
    std::hint::black_box([
        Reconstruction::<f32>::run_once as *const (),
        super::Density::weights::<f32> as *const (),
        super::MapEstimator::estimate_on::<f32> as *const (),
        super::EncodingBuilder::<f32>::build as *const (),
        super::StackedNufftBuilder::<f32>::build as *const (),
        crate::NormalBuilder::<f32>::build as *const (),
    ]);
};
