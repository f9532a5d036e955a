//! Coil maps from the centre of k-space.

mod block;
mod centre;
mod eigenvectors;
mod espirit;
mod grappa;
mod low_resolution;
mod misfit;
mod nlinv;
mod overlap;
mod patches;
mod reference;
mod refine;
mod region;
mod resample;
mod settings;
mod span;
mod subspace;
mod unexplained;

pub(crate) use centre::Centre;
pub(super) use centre::MARGIN;
use ndarray::{ArrayView1, AsArray, Ix1};
pub(crate) use reference::Thumbnail;
pub(super) use reference::phase_reference;
pub(super) use refine::MapSpectra;
pub(crate) use region::MIN_COVERAGE;
pub(super) use region::{Region, RegionFitter, too_many_gaps};
pub use settings::MapMethod;
pub(super) use settings::MapSettings;

use super::kspace::Sampling;
use super::partition::CoilPartition;
use super::sets::swapped_on_device;
use crate::nufft::check_sampled_image;
use crate::{Complex, Device, DeviceArray, Error, Ranks, Real, Result, Trajectory};

/// Estimates coil maps straight from the samples. Their root sum of squares is 1.
///
/// The samples near the centre are first fitted with a Cartesian calibration region: each coil by itself
/// where they [cover](Self::centre_coverage) it, and else by [NLINV](MapMethod::Nlinv). Of Cartesian samples
/// it takes the fully sampled block there. ESPIRiT runs on the samples' device. Only a GPU that is
/// short of memory, or a threshold below 0.011 in `f32`, leaves the subspace of the region's patches to the host.
///
/// ```
/// use larmor::mri::{self, MapEstimator, Phantom};
/// use larmor::{Device, DeviceArray};
///
/// let k = mri::golden_angle(21, 24)?;
/// let samples = Phantom::new(&[12, 12], 2)?.samples::<f32>(&k)?;
/// let samples = DeviceArray::from_host(&Device::cpu(), &samples)?;
/// let maps = MapEstimator::new(&[12, 12], &k).estimate(&samples)?;
/// assert_eq!(maps.shape(), [2, 12, 12]);
/// assert!((mri::root_sum_of_squares(&maps)?.to_host()?[[6, 6]] - 1.0).abs() < 1e-5);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct MapEstimator<'a> {
    settings: MapSettings,
    trajectory: &'a Trajectory,
    mask: Option<ArrayView1<'a, bool>>,
    ranks: Ranks,
}

impl<'a> MapEstimator<'a> {
    /// For images of this shape.
    pub fn new(shape: &[usize], trajectory: &'a Trajectory) -> Self {
        Self {
            settings: MapSettings::new(shape),
            trajectory,
            mask: None,
            ranks: Ranks::single(),
        }
    }

    /// The default is ESPIRiT.
    pub fn method(mut self, method: MapMethod) -> Self {
        self.settings.method = method;
        self
    }

    /// The length of the calibration region along each axis, where the image is that long. The
    /// default is 24, and 20 in 3D.
    pub fn calibration(mut self, length: usize) -> Self {
        self.settings.calibration = length;
        self
    }

    /// ESPIRiT's patches are balls of this radius in k-space. The default is 3.2, and 2.3 in 3D.
    pub fn kernel_radius(mut self, radius: f64) -> Self {
        self.settings.kernel_radius = radius;
        self
    }

    /// ESPIRiT takes singular values below this share of the largest for noise, and more where a
    /// Cartesian scan shows more. The default is 0.02.
    pub fn threshold(mut self, threshold: f64) -> Self {
        self.settings.threshold = threshold;
        self
    }

    /// ESPIRiT's maps are zero where the eigenvalue, which is 1 in the object, is below this. The
    /// default is 0, which keeps every pixel; 0.8 masks the background, and any faint object in it.
    pub fn crop(mut self, crop: f64) -> Self {
        self.settings.crop = crop;
        self
    }

    /// Gives the maps a first axis of this many sets, up to 4, as [`Sense`](super::Sense) takes them. Two serve an
    /// object that is wider than the field of view. A later set is zero where it is not needed.
    pub fn sets(mut self, sets: usize) -> Self {
        self.settings.sets = Some(sets);
        self
    }

    /// Which samples to use. The default is all.
    pub fn mask(mut self, mask: impl AsArray<'a, bool, Ix1>) -> Self {
        self.mask = Some(mask.into());
        self
    }

    /// As for [a transform](crate::NufftBuilder::reproducible).
    pub fn reproducible(mut self, reproducible: bool) -> Self {
        self.settings.reproducible = reproducible;
        self
    }

    /// Estimates the maps from the coils of all `ranks`, which call it together. Each gives its own
    /// coils' samples, and gets their maps.
    pub fn ranks(mut self, ranks: &Ranks) -> Self {
        self.ranks = ranks.clone();
        self
    }

    /// The maps `[coils, shape...]` of samples `[coils, samples]`.
    ///
    /// # Errors
    /// - [`Error::InvalidArgument`] for a setting out of range, samples that are not finite, or a
    ///   trajectory that misses the centre of k-space; [`Error::ShapeMismatch`].
    /// - [`Error::Refused`] for units that cannot be right, a centre with too many gaps, or an object that
    ///   needs two [sets](Self::sets) where none were asked for.
    /// - [`Error::TooLarge`] if ESPIRiT's patches hold more than 4096 values, which by default is
    ///   above 110 coils in 2D and 71 in 3D: [compress](super::CoilMatrix::compression) them first.
    /// - Those of [`NufftBuilder::build`](crate::NufftBuilder::build).
    pub fn estimate<T: Real>(
        &self,
        samples: &DeviceArray<Complex<T>>,
    ) -> Result<DeviceArray<Complex<T>>> {
        self.estimate_on(samples, samples.device())
    }

    /// The same on `device`, for samples that may be on [the CPU](Device::cpu). The maps come back where
    /// the samples are, so a GPU need not hold either.
    ///
    /// # Errors
    /// As for [`MapEstimator::estimate`], and [`Error::DeviceMismatch`].
    #[inline(never)] // Other crates then link to this crate's copy.
    pub fn estimate_on<T: Real>(
        &self,
        samples: &DeviceArray<Complex<T>>,
        device: &Device,
    ) -> Result<DeviceArray<Complex<T>>> {
        let mut fitter = self.fitter(device)?;
        Sampling::<T>::new(&self.settings.shape, self.trajectory.clone()).check_units()?;
        samples.check_reaches("samples", device, samples.shape())?;
        let coils = CoilPartition::of_samples(&self.ranks, samples, self.trajectory.len())?;
        samples.finite_norm("samples")?;
        let settings = &self.settings;
        settings.check_coils(coils.total())?;
        let region = fitter
            .region(samples, None, None, &coils)?
            .ok_or_else(too_many_gaps)?;
        let thumbnail = Thumbnail::new(fitter.centre(), samples, &coils)?;
        drop(fitter);
        let reference = phase_reference(&[thumbnail], None);
        let spectra = settings.estimate(&[region], reference.as_ref(), &coils, device)?;
        let enlarge = |spectra| settings.enlarge(&spectra, &coils, device, samples.device());
        let Some(sets) = settings.sets else {
            return enlarge(spectra.into_first_set()?);
        };
        let mut maps = enlarge(spectra)?;
        maps.reshape(&[&[maps.entries(), sets], &settings.shape[..]].concat())?;
        swapped_on_device(&maps)
    }

    /// How much of the centre of k-space the samples cover at the Nyquist rate. Below 0.9 the
    /// maps are found by [NLINV](MapMethod::Nlinv).
    ///
    /// ```
    /// use larmor::{Device, mri::{self, MapEstimator}};
    ///
    /// let coverage = |k| MapEstimator::new(&[12, 12], &k).centre_coverage(&Device::cpu());
    /// assert!(coverage(mri::radial(20, 24)?)? > 0.9);
    /// assert!(coverage(mri::radial(2, 24)?)? < 0.5);
    /// # Ok::<(), larmor::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`MapEstimator::estimate`].
    pub fn centre_coverage(&self, device: &Device) -> Result<f64> {
        self.fitter::<f32>(device)?.coverage()
    }

    /// Checks the settings.
    fn fitter<T: Real>(&self, device: &Device) -> Result<RegionFitter<T>> {
        check_sampled_image(&self.settings.shape, self.trajectory)?;
        if let Some(mask) = self.mask.filter(|mask| mask.len() != self.trajectory.len()) {
            return Err(Error::shape("mask", mask.shape(), &[self.trajectory.len()]));
        }
        self.settings.check()?;
        let is_usable = |sample| self.mask.is_none_or(|mask| mask[sample]);
        let centre = Centre::new(&self.settings, self.trajectory, is_usable);
        Ok(RegionFitter::new(centre, &self.settings, device))
    }
}
