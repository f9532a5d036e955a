//! Coil maps from the centre of k-space.

mod calibration;
mod espirit;
mod refine;
mod resample;

use ndarray::{ArrayView1, AsArray, Ix1};

use super::share::Share;
use crate::error::check_count;
use crate::linalg::check_sampled_image;
use crate::{Complex, Device, DeviceArray, Error, Ranks, Real, Result, Trajectory};

/// How coil maps are estimated.
///
/// ```
/// use larmor::mri::{self, MapEstimator, MapMethod, Phantom};
/// use larmor::{Device, DeviceArray};
///
/// let k = mri::golden_angle(21, 24)?;
/// let samples = Phantom::new(&[12, 12], 2)?.samples::<f32>(&k)?;
/// let quick = MapEstimator::new(&[12, 12], &k).method(MapMethod::LowResolution);
/// let maps = quick.estimate(&DeviceArray::from_host(&Device::cpu(), &samples)?)?;
/// assert_eq!(maps.shape(), [2, 12, 12]);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MapMethod {
    /// ESPIRiT (Uecker and others, 2014): at each pixel, the dominant eigenvector of the projection
    /// onto the patches that occur in the data. The maps are zero where there is no object, and their
    /// phase is relative to the strongest combination of coils.
    #[default]
    Espirit,
    /// Each coil's blurred image over their root sum of squares. This is quicker, but less exact at
    /// edges, and takes the object's smooth phase into the maps.
    LowResolution,
}

/// Estimates coil maps straight from non-Cartesian samples. Their root sum of squares is 1 or 0.
///
/// The samples near the centre are first fitted with a Cartesian calibration region, so they must
/// [cover](Self::centre_coverage) it, as radial and variable-density scans do. Everything runs
/// on their device, except that the host finds the subspace of that region's patches for ESPIRiT.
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
    shape: Vec<usize>,
    trajectory: &'a Trajectory,
    method: MapMethod,
    calibration: usize,
    kernel_radius: f64,
    threshold: f64,
    crop: f64,
    reproducible: bool,
    mask: Option<ArrayView1<'a, bool>>,
    ranks: Ranks,
}

impl<'a> MapEstimator<'a> {
    /// For images of this shape.
    pub fn new(shape: &[usize], trajectory: &'a Trajectory) -> Self {
        let (calibration, kernel_radius) = if shape.len() < 3 {
            (24, 3.2)
        } else {
            (20, 2.3)
        };
        Self {
            shape: shape.to_vec(),
            trajectory,
            method: MapMethod::default(),
            calibration,
            kernel_radius,
            threshold: 0.02,
            crop: 0.8,
            reproducible: false,
            mask: None,
            ranks: Ranks::single(),
        }
    }

    /// The default is ESPIRiT.
    pub fn method(mut self, method: MapMethod) -> Self {
        self.method = method;
        self
    }

    /// The length of the calibration region along each axis, where the image is that long. The
    /// default is 24, and 20 in 3D.
    pub fn calibration(mut self, length: usize) -> Self {
        self.calibration = length;
        self
    }

    /// ESPIRiT's patches are balls of this radius in k-space. The default is 3.2, and 2.3 in 3D.
    pub fn kernel_radius(mut self, radius: f64) -> Self {
        self.kernel_radius = radius;
        self
    }

    /// ESPIRiT takes singular values below this share of the largest for noise. The default is 0.02.
    pub fn threshold(mut self, threshold: f64) -> Self {
        self.threshold = threshold;
        self
    }

    /// ESPIRiT's maps are zero where the eigenvalue, which is 1 in the object, is below this. The
    /// default is 0.8, and 0 keeps every pixel.
    pub fn crop(mut self, crop: f64) -> Self {
        self.crop = crop;
        self
    }

    /// Which samples to use. The default is all.
    pub fn mask(mut self, mask: impl AsArray<'a, bool, Ix1>) -> Self {
        self.mask = Some(mask.into());
        self
    }

    /// As for [a transform](crate::NufftBuilder::reproducible).
    pub fn reproducible(mut self, reproducible: bool) -> Self {
        self.reproducible = reproducible;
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
    pub fn estimate_on<T: Real>(
        &self,
        samples: &DeviceArray<Complex<T>>,
        device: &Device,
    ) -> Result<DeviceArray<Complex<T>>> {
        self.check()?;
        samples.check_reaches("samples", device, samples.shape())?;
        let coils = Share::of_samples(&self.ranks, samples, self.trajectory.len())?;
        samples.finite_norm("samples")?;
        self.of_picked(&coils, samples.device(), |picks| {
            coils.picked(samples, picks, device)
        })
    }

    /// The maps at `home`, for checked settings. `pick` gives all coils' samples at some places.
    pub(super) fn of_picked<T: Real>(
        &self,
        coils: &Share,
        home: &Device,
        pick: impl FnOnce(&[usize]) -> Result<DeviceArray<Complex<T>>>,
    ) -> Result<DeviceArray<Complex<T>>> {
        if self.method == MapMethod::Espirit {
            self.check_patches(coils.total)?;
        }
        let (chosen, centre) = self.central_samples()?;
        let central = pick(&chosen)?;
        let (device, ranks) = (&central.device().clone(), &coils.ranks);
        let region = [vec![coils.total], self.capped(self.calibration)].concat();
        let calibration = ranks.made_once(device, &region, || self.calibrate(central, &centre))?;
        let spectra = match self.method {
            MapMethod::Espirit => self.espirit(&calibration, ranks),
            MapMethod::LowResolution => resample::windowed(&calibration, &self.shape),
        }?;
        drop(calibration);
        self.refine(&spectra, coils, home)
    }

    fn check(&self) -> Result<()> {
        check_sampled_image(&self.shape, self.trajectory)?;
        if let Some(mask) = self.mask.filter(|mask| mask.len() != self.trajectory.len()) {
            return Err(Error::shape("mask", mask.shape(), &[self.trajectory.len()]));
        }
        check_count("calibration", self.calibration)?;
        if !(1.0..=16.0).contains(&self.kernel_radius) {
            return Err(Error::invalid(
                "kernel_radius",
                self.kernel_radius,
                "from 1 to 16",
            ));
        }
        for (argument, share) in [("threshold", self.threshold), ("crop", self.crop)] {
            if !(0.0..1.0).contains(&share) {
                return Err(Error::invalid(argument, share, "0 or more, and below 1"));
            }
        }
        Ok(())
    }

    /// The image's shape, with no axis longer than `most`.
    fn capped(&self, most: usize) -> Vec<usize> {
        self.shape.iter().map(|&length| length.min(most)).collect()
    }
}
