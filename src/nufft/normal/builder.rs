//! The settings of a normal operator, their checks, and the choice of its method.

use ndarray::{ArrayRef, ArrayView1, ArrayViewD, AsArray, Dimension, Ix1};

use super::gridding::Gridding;
use super::{Family, Method, Normal, halved, if_feasible};
use crate::error::check_tolerance;
use crate::fft::convolution::{Coupling, Extent};
use crate::fft::next_smooth;
use crate::nufft::Lattice;
use crate::nufft::lags::{Lags, factors};
use crate::nufft::plan::check_batch;
use crate::nufft::points::Points;
use crate::nufft::settings::TransformSettings;
use crate::{
    Complex, Device, DeviceArray, Element, Error, Nufft, NufftBuilder, Real, Result, Trajectory,
};

type Array<T> = DeviceArray<Complex<T>>;

/// A transform's share of the tolerance. Gridding has two transforms, and the weights from which
/// the Toeplitz kernel comes are structured input.
const GRIDDING_SHARE: f64 = 1.0 / 2.0;
const KERNEL_SHARE: f64 = 1.0 / 4.0;

/// What lets a convolution do with less than a doubled grid. The later ones need less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Regularity {
    Scattered,
    /// The samples lie on the image's grid.
    Lattice,
    /// Their weights are also [even along each line](Lattice::has_even_lines).
    EvenLines,
}

impl Regularity {
    pub fn of<T: Real>(
        shape: &[usize],
        trajectory: &Trajectory,
        tolerance: f64,
        weight: impl Fn(usize) -> T,
    ) -> Result<Self> {
        Ok(match Lattice::find(shape, trajectory, tolerance)? {
            Some(lattice) if lattice.has_even_lines(weight)? => Self::EvenLines,
            Some(_) => Self::Lattice,
            None => Self::Scattered,
        })
    }
}

/// The settings of a [`Normal`], from [`Normal::builder`]. [`NormalBuilder::build`] checks them.
///
/// ```
/// use larmor::{Device, Normal, mri};
///
/// let k = mri::golden_angle(5, 16)?;
/// let normal = Normal::<f32>::builder(&[8, 8], &k).toeplitz(true).build(&Device::cpu())?;
/// assert!(normal.is_toeplitz());
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct NormalBuilder<'a, T> {
    pub(super) shape: Vec<usize>,
    pub(super) points: Points<'a>,
    pub(super) regularity: Regularity,
    pub(super) settings: TransformSettings,
    weights: Option<ArrayView1<'a, T>>,
    maps: Option<ArrayViewD<'a, Complex<T>>>,
    toeplitz: Option<bool>,
    half_precision: bool,
}

impl<'a, T: Real> NormalBuilder<'a, T> {
    pub(crate) fn new(shape: &[usize], points: Points<'a>) -> Self {
        Self {
            shape: shape.to_vec(),
            points,
            regularity: Regularity::Scattered,
            settings: TransformSettings::new::<T>(),
            weights: None,
            maps: None,
            toeplitz: None,
            half_precision: false,
        }
    }

    /// The relative L2 distance from the [direct sums](crate::direct) on random input: by default
    /// 1e-4 in `f32` and 1e-9 in `f64`, and always within reach down to 2e-6 and 2e-12.
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        self.settings.tolerance = tolerance;
        self
    }

    /// The number of images in one application. The default is 1, or the number of maps.
    pub fn batch(mut self, batch: usize) -> Self {
        self.settings.batch = Some(batch);
        self
    }

    /// Whether every plan with these settings gives the same bits, as for
    /// [a transform](NufftBuilder::reproducible). Such a plan fails if memory is short, where another
    /// would change its method or take fewer coils at a time.
    pub fn reproducible(mut self, reproducible: bool) -> Self {
        self.settings.reproducible = reproducible;
        self
    }

    /// One finite weight for each sample, applied once. The default is 1.
    pub fn weights(mut self, weights: impl AsArray<'a, T, Ix1>) -> Self {
        self.weights = Some(weights.into());
        self
    }

    /// Coil maps of shape `[coils, shape...]`, which the plan copies. It then maps one image to one.
    ///
    /// ```
    /// use larmor::{Complex, Device, Normal, Trajectory, Units, ndarray::array};
    ///
    /// // With both frequencies of two pixels, Aᴴ A is 2.
    /// let k = Trajectory::new(&array![[-0.5], [0.0]], Units::CyclesPerPixel)?;
    /// let maps = array![[1.0, 0.0], [2.0, 1.0]].mapv(Complex::from);
    /// let normal = Normal::<f32>::builder(&[2], &k).maps(&maps).build(&Device::cpu())?;
    /// let image = normal.apply(&array![Complex::ONE, Complex::ONE])?;
    /// assert!((image[0] - 2.0 * (1.0 + 4.0)).norm() < 1e-2);
    /// # Ok::<(), larmor::Error>(())
    /// ```
    pub fn maps<D: Dimension>(mut self, maps: impl AsArray<'a, Complex<T>, D>) -> Self {
        self.maps = Some(maps.into().into_dyn());
        self
    }

    /// Insists on Toeplitz embedding, or on a forward and an adjoint transform. By default the plan
    /// takes the one that is estimated to be faster, or the other if memory is too short for that.
    pub fn toeplitz(mut self, toeplitz: bool) -> Self {
        self.toeplitz = Some(toeplitz);
        self
    }

    /// Stores the maps and the spectrum in `f16`, which takes Toeplitz embedding. Arithmetic stays
    /// in `T`. The rounding adds a relative error of a few times 1e-4 to that of the tolerance.
    pub fn half_precision(mut self, half_precision: bool) -> Self {
        self.half_precision = half_precision;
        self
    }

    /// The caller has found that the samples and all weights are this regular.
    pub(crate) fn regularity(mut self, regularity: Regularity) -> Self {
        self.regularity = regularity;
        self
    }

    /// Chooses the method and plans it. For Toeplitz embedding, this runs one adjoint transform
    /// onto twice the image's shape.
    ///
    /// # Errors
    /// Those of [`NufftBuilder::build`]; [`Error::ShapeMismatch`] for the weights or the maps;
    /// [`Error::InvalidArgument`] for a weight that is not finite, or for half precision with maps
    /// that are not finite or without Toeplitz embedding.
    #[inline(never)] // Other crates then link to this crate's copy.
    pub fn build(&self, device: &Device) -> Result<Normal<T>> {
        let batch = self.checked_batch()?;
        let planned = self.plan(batch, device);
        let (method, maps) =
            planned.map_err(|error| error.of_share(self.settings.tolerance, GRIDDING_SHARE))?;
        Ok(Normal {
            device: device.clone(),
            shape: self.shape.clone(),
            batch,
            has_batch_axis: self.settings.batch.is_some() && self.maps.is_none(),
            maps,
            method,
        })
    }

    /// With the maps, unless the method holds them.
    fn plan(&self, batch: usize, device: &Device) -> Result<(Method<T>, Option<Array<T>>)> {
        let extent = self.extent(batch, self.maps.is_some());
        let transform = NufftBuilder::new(&self.shape, self.points.clone()).batch(batch);
        let transform = self.with_share(transform, GRIDDING_SHARE);
        let gridding_seconds = transform.seconds(device)?;
        let maps = uploaded(device, self.maps.as_deref())?;
        let weights = || uploaded(device, self.weights.as_deref());
        if self.half_precision {
            let maps = maps.map(halved::maps).transpose()?;
            let kernel = self.kernel(device, weights()?.as_ref())?;
            return Ok((halved::plan(extent, kernel, maps)?, None));
        }
        let plan = |toeplitz| {
            if toeplitz {
                self.plan_toeplitz(device, &extent, weights()?.as_ref())
                    .map(Method::Toeplitz)
            } else {
                let weights = weights()?;
                let gridding = Gridding::new(transform.build(device)?, weights, maps.is_some())?;
                Ok(Method::Gridding(Box::new(gridding)))
            }
        };
        let method = match self.toeplitz {
            Some(toeplitz) => plan(toeplitz)?,
            None => {
                let is_toeplitz_faster = extent.seconds(device) < gridding_seconds;
                match if_feasible(plan(is_toeplitz_faster), self.settings.reproducible)? {
                    Some(method) => method,
                    None => plan(!is_toeplitz_faster)?,
                }
            }
        };
        Ok((method, maps))
    }

    /// Checks every setting.
    fn checked_batch(&self) -> Result<usize> {
        self.points.check_image(&self.shape)?;
        check_tolerance(self.settings.tolerance)?;
        if self.half_precision && self.toeplitz == Some(false) {
            return Err(Error::invalid("toeplitz", false, "true for half precision"));
        }
        let samples = self.points.len();
        if let Some(weights) = &self.weights {
            if weights.len() != samples {
                return Err(Error::shape("weights", weights.shape(), &[samples]));
            }
            if let Some(sample) = weights.iter().position(|weight| !weight.is_finite()) {
                let value = format_args!("{} at sample {sample}", weights[sample]);
                return Err(Error::invalid("weights", value, "finite"));
            }
        }
        let mut batch = self.settings.batch_size();
        if let Some(maps) = &self.maps {
            if self.settings.batch.is_none() && maps.ndim() > self.shape.len() {
                batch = maps.shape()[0].max(1);
            }
            let expected = [&[batch], &self.shape[..]].concat();
            if maps.shape() != expected {
                return Err(Error::shape("maps", maps.shape(), &expected));
            }
        }
        check_batch(batch, &self.shape, samples)?;
        Ok(batch)
    }

    fn with_share<'k>(&self, transform: NufftBuilder<'k, T>, share: f64) -> NufftBuilder<'k, T> {
        transform
            .tolerance((self.settings.tolerance * share).max(f64::MIN_POSITIVE))
            .reproducible(self.settings.reproducible)
    }

    /// Of a family of one.
    pub(crate) fn extent(&self, batch: usize, has_maps: bool) -> Extent {
        let doubled = self
            .shape
            .iter()
            .zip(factors(&self.shape))
            .filter(|axis| axis.1 == 2);
        let shape: Vec<_> = doubled.map(|axis| *axis.0).collect();
        let coupling = |(axis, &modes): (usize, &usize)| match self.regularity {
            Regularity::EvenLines if axis > 0 && axis + 1 == shape.len() => Coupling::None,
            Regularity::Scattered => Coupling::Linear,
            _ if modes > 1 && next_smooth(modes) == modes => Coupling::Circular,
            _ => Coupling::Linear,
        };
        Extent {
            precision: T::PRECISION,
            couplings: shape.iter().enumerate().map(coupling).collect(),
            shape,
            batch,
            members: 1,
            runs_all: false,
            has_maps,
            reproducible: self.settings.reproducible,
            half: None,
        }
    }

    pub(in crate::nufft) fn plan_toeplitz(
        &self,
        device: &Device,
        extent: &Extent,
        weights: Option<&DeviceArray<T>>,
    ) -> Result<Family<T>> {
        let mut planner = self.planner(extent.clone(), device)?;
        planner.add(weights)?;
        planner.finish()
    }

    /// The adjoint of the weights, over all lags.
    fn kernel(&self, device: &Device, weights: Option<&DeviceArray<T>>) -> Result<Array<T>> {
        let lags = self.lags(false, device)?;
        let mut arrays = lags.arrays()?;
        lags.spread(0, weights, &mut arrays)?;
        let [kernel, _] = arrays;
        Ok(kernel)
    }

    pub(super) fn needs_parts(&self, device: &Device) -> Result<bool> {
        Lags::<T>::need_parts(
            &self.shape,
            self.points.len(),
            self.settings.reproducible,
            device,
        )
    }

    pub(super) fn lags(&self, in_parts: bool, device: &Device) -> Result<Lags<T>> {
        Lags::new(&self.shape, &self.points, in_parts, |lags| {
            self.build_lags(lags, device)
        })
    }

    pub(super) fn build_lags(
        &self,
        lags: NufftBuilder<'_, T>,
        device: &Device,
    ) -> Result<Nufft<T>> {
        let build = |share| {
            self.with_share(lags.clone().only_adjoint(), share)
                .build(device)
        };
        match build(KERNEL_SHARE) {
            Err(Error::UnreachableTolerance { .. }) => build(GRIDDING_SHARE),
            result => result,
        }
    }
}

fn uploaded<E: Element>(
    device: &Device,
    values: Option<&ArrayRef<E, impl Dimension>>,
) -> Result<Option<DeviceArray<E>>> {
    values
        .map(|values| DeviceArray::from_host(device, values))
        .transpose()
}
