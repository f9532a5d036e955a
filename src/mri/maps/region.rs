//! The calibration region: the Cartesian centre of k-space, fitted to the samples near it.

use std::sync::Arc;

use ndarray::{ArrayD, Axis};
use num_complex::Complex64;

use super::centre::{Centre, MARGIN};
use super::resample::{magnitudes, spectra};
use super::{MapMethod, MapSettings, nlinv};
use crate::array::Feed;
use crate::backend::Gpu;
use crate::fft::Runs;
use crate::linalg::Operator;
use crate::message::refusal;
use crate::mri::aliasing::Aliasing;
use crate::mri::coil_axis::mixed;
use crate::mri::covariance::Mixture;
use crate::mri::partition::CoilPartition;
use crate::mri::{Array, CoilMatrix, Density};
use crate::scalar::{narrowed, widened};
use crate::solve::{Fit, LeastSquares};
use crate::{Complex, Device, DeviceArray, Error, Hint, Normal, Nufft, Real, Result, Trajectory};

const LAMBDA: f64 = 1e-3;
const ITERATIONS: usize = 20;
/// Of the fit's transforms and weights. The weak penalty magnifies their errors, tenfold in the maps.
const TOLERANCE: f64 = 1e-5;
/// The coils that are fitted side by side, which bounds the memory. Twice as many are fitted apart in a plane.
const MAX_COILS_AT_ONCE: usize = 16;
/// The standard deviation of the bell that weighs the coverage, in cycles per field of view.
const BELL_WIDTH: f64 = 2.5;
/// A fully sampled block with fewer lines gives worse maps than NLINV does from all the lines about it.
pub(super) const FEW_LINES: usize = 12;
/// From this many lines on, GRAPPA does as well as NLINV. With fewer, it is for objects that NLINV cannot fit.
const LINES_FOR_GRAPPA: usize = 10;
/// A hole at the centre of k-space has little volume, but above this radius it holds most of the signal.
const NEGLIGIBLE_HOLE: f64 = 1.2;
/// Around a wider hole at the centre of k-space, in cycles per field of view, no image has the right contrast.
const WIDEST_HOLE: f64 = 3.2;
/// NLINV's fits differ by 2% at most where the samples determine the maps, and mostly by over 8% where they do
/// not, as with a few random lines.
const MAX_DISAGREEMENT: f64 = 0.035;
/// With less of the centre of k-space covered, each coil's own fit is aliased.
pub(crate) const MIN_COVERAGE: f64 = 0.9;

/// The calibration region of one contrast, on the host.
#[derive(Clone)]
pub(in crate::mri) struct Region {
    /// `[coils, lengths...]`, over `scale`, so that their products cannot overflow.
    pub values: ArrayD<Complex64>,
    pub scale: f64,
    /// As [`MapEstimator::centre_coverage`](super::MapEstimator::centre_coverage) defines it.
    pub coverage: f64,
    /// Whether the samples lie on the grid along some axis, so that an object wraps around there.
    pub may_wrap: bool,
    /// Between NLINV's fits from two starts, if it was fitted so.
    pub disagreement: Option<f64>,
}

impl Region {
    pub fn lengths(&self) -> &[usize] {
        &self.values.shape()[1..]
    }

    /// The values times `factor`.
    pub(super) fn upload<T: Real>(&self, factor: f64, device: &Device) -> Result<Array<T>> {
        DeviceArray::from_host(device, &self.values.mapv(|z| narrowed(z * factor)))
    }

    /// Of at least one.
    pub(super) fn strongest(regions: &[Self]) -> &Self {
        let strongest = regions.iter().max_by(|a, b| a.scale.total_cmp(&b.scale));
        strongest.expect("there is a region")
    }

    /// Each region's scale over the largest.
    pub(super) fn relative_scales(regions: &[Self]) -> Vec<f64> {
        let scales = regions.iter().map(|region| region.scale);
        let largest = scales.clone().fold(f64::MIN_POSITIVE, f64::max);
        scales.map(|scale| scale / largest).collect()
    }
}

/// For samples that leave their region open.
pub(in crate::mri) fn too_many_gaps() -> Error {
    refusal!(
        "the centre of k-space has too many gaps to find coil maps from (an object that is wider than the \
         field of view needs a denser centre); pass ",
        Hint::Maps,
        " from a calibration scan"
    )
}

/// Fits each coil by itself.
pub(super) fn least_squares<T: Real>(mut fit: Fit<'_, Complex<T>>) -> LeastSquares<'_, Complex<T>> {
    fit.assume_mismatch(Some(TOLERANCE));
    LeastSquares::of(fit).lambda(LAMBDA).iterations(ITERATIONS)
}

/// Finds the calibration region of any samples of one pattern.
pub(in crate::mri) struct RegionFitter<T> {
    centre: Arc<Centre>,
    pub(super) settings: MapSettings,
    /// Where this is known, the samples are the region and need no fit.
    pub(super) cartesian_block: Option<Vec<usize>>,
    /// Made when they are first needed.
    weighted: Option<(Trajectory, DeviceArray<T>)>,
    coverage: Option<f64>,
    transforms: Option<(Nufft<T>, Option<Normal<T>>)>,
    device: Device,
}

impl<T: Real> RegionFitter<T> {
    pub fn new(centre: Centre, settings: &MapSettings, device: &Device) -> Self {
        Self {
            cartesian_block: centre.cartesian_block(),
            centre: Arc::new(centre),
            settings: settings.clone(),
            weighted: None,
            coverage: None,
            transforms: None,
            device: device.clone(),
        }
    }

    pub fn centre(&self) -> &Arc<Centre> {
        &self.centre
    }

    /// The image of the fit. It has the margin twice on each side, so that opposite edges of
    /// k-space do not meet.
    fn fitted_shape(&self) -> Vec<usize> {
        let length = self.settings.calibration.saturating_add(4 * MARGIN);
        self.settings.capped(length)
    }

    /// The positions of the central samples, and their density weights.
    fn weighted(&mut self) -> Result<&(Trajectory, DeviceArray<T>)> {
        if let Some(known) = self.weighted.take() {
            return Ok(self.weighted.insert(known));
        }
        let mut trajectory = self.centre.trajectory()?;
        trajectory.keep_on(&self.device)?;
        let weights = Density::new(&self.fitted_shape(), &trajectory)
            .tolerance(TOLERANCE)
            .reproducible(self.settings.reproducible)
            .weights(&self.device)?;
        Ok(self.weighted.insert((trajectory, weights)))
    }

    /// The sum of the density weights under a bell about the centre, over that of a full grid.
    pub fn coverage(&mut self) -> Result<f64> {
        if self.cartesian_block.is_some() {
            return Ok(1.0);
        }
        if self.centre.is_empty() {
            return Ok(0.0);
        }
        if let Some(coverage) = self.coverage {
            return Ok(coverage);
        }
        let bell = |cycles: f64| (-0.5 * (cycles / BELL_WIDTH).powi(2)).exp();
        let mean_bell = |length: usize| {
            let heights = (0..length).map(|cell| bell(cell.abs_diff(length / 2) as f64));
            heights.sum::<f64>() / length as f64
        };
        let full: f64 = self.fitted_shape().into_iter().map(mean_bell).product();
        let weights = self.weighted()?.1.to_host()?;
        // A rehearsal reads only zeros, and is to take the usual way.
        if self.device.gpu().is_some_and(Gpu::is_idle) {
            return Ok(1.0);
        }
        let weights = weights.as_slice().expect("they are in row-major order");
        let covered = self
            .centre
            .sum_over_radii(|pick, radius| weights[pick].into() * bell(radius));
        Ok(*self.coverage.insert((covered / full).min(1.0)))
    }

    /// The region of all coils, from this rank's `samples`. Each sample is first multiplied by the
    /// conjugate of its entry in any `factors`. A joint fit heeds any `whitening`. It is `None` if the
    /// samples leave the region open.
    pub fn region(
        &mut self,
        samples: &Array<T>,
        factors: Option<&[Complex<T>]>,
        whitening: Option<&Mixture>,
        coils: &CoilPartition,
    ) -> Result<Option<Region>> {
        self.centre.check_not_empty()?;
        let picks = self.centre.samples();
        let mut central = coils.gather_at(samples, picks, samples.device())?;
        if let Some(factors) = factors {
            let picked = ndarray::aview1(factors).select(Axis(0), picks);
            central.multiply_conj(&DeviceArray::from_host(central.device(), &picked)?)?;
        }
        let scale = central.normalise()?;
        let coverage = coils.value_once(|| self.coverage())?;
        let may_wrap = self.centre.on_grid().contains(&true);
        let region = |values, disagreement| {
            Some(Region {
                values,
                scale,
                coverage,
                may_wrap,
                disagreement,
            })
        };
        let host = self.device.host();
        let shape = [vec![coils.total()], self.settings.region()].concat();

        let mut filled = None;
        if let Some(block) = self.cartesian_block.as_ref().filter(|_| coils.total() > 1) {
            filled = self.filled(&central, block)?;
        }
        if filled.is_some()
            && !self.has_fewer_lines(LINES_FOR_GRAPPA)
            && self.has_lines_for_two_sets()
        {
            return Ok(filled.and_then(|values| region(values, None)));
        }

        let is_joint = coils.total() > 1 && self.needs_joint_fit(coverage);
        if is_joint && self.centre.least_radius() <= WIDEST_HOLE {
            let (mut disagreement, mut wraps) = (0.0, false);
            let fitted = coils.once(&host, &shape, || {
                let fitted;
                (fitted, disagreement, wraps) = self.fitted_jointly(&central, whitening)?;
                Ok(fitted)
            })?;
            let disagreement = coils.value_once(|| Ok(disagreement))?;
            // Any maps will do for a slice beside the body.
            let is_empty = disagreement < 1.0 && self.centre.is_flat(&magnitudes(&central)?);
            if coils.any(wraps)? {
                if !self.has_lines_for_two_sets() {
                    return Ok(None);
                }
            } else if disagreement <= MAX_DISAGREEMENT || coils.any(is_empty)? {
                let fitted = fitted.to_host()?.mapv(widened);
                if filled.is_none() || self.explains_block(&fitted, &central)? {
                    return Ok(region(fitted, Some(disagreement)));
                }
            }
        }
        if let Some(filled) = filled {
            return Ok(region(filled, None));
        }
        Ok(match &self.cartesian_block {
            Some(block) => region(self.placed(&central, block)?.0, None),
            None if is_joint => None,
            None => {
                let fitted = coils.once(&host, &shape, || self.fitted(&central))?;
                region(fitted.to_host()?.mapv(widened), None)
            }
        })
    }

    /// Whether each coil's own samples leave too much of the region open, or NLINV was asked for.
    fn needs_joint_fit(&self, coverage: f64) -> bool {
        let has_gaps = match &self.cartesian_block {
            Some(_) => self.has_fewer_lines(FEW_LINES),
            None => coverage < MIN_COVERAGE || self.centre.least_radius() > NEGLIGIBLE_HOLE,
        };
        has_gaps || self.settings.method == MapMethod::Nlinv
    }

    /// The data term of the central samples, for a `group` of coils that is the same in every call.
    pub(super) fn data_term(&mut self, group: usize) -> Result<Fit<'_, Complex<T>>> {
        self.weighted()?;
        let (trajectory, weights) = self.weighted.as_ref().expect("they were just made");
        if self.transforms.is_none() {
            let nufft = Nufft::<T>::builder(&self.fitted_shape(), trajectory)
                .batch(group)
                .tolerance(TOLERANCE)
                .reproducible(self.settings.reproducible)
                .runs(Runs::Few)
                .build(&self.device)?;
            let toeplitz = nufft.toeplitz(Some(weights))?;
            self.transforms = Some((nufft, toeplitz));
        }
        let (nufft, toeplitz) = self.transforms.as_ref().expect("they were just made");
        let normal = match toeplitz {
            Some(toeplitz) => Box::new(toeplitz),
            None => nufft.round_trip(Some(weights))?,
        };
        Ok(Fit::with_normal(nufft, weights, normal))
    }

    /// Those of the [data term](Self::data_term), once that has been made.
    pub(super) fn transform_and_weights(&self) -> (&Nufft<T>, &DeviceArray<T>) {
        let made = self.transforms.as_ref().zip(self.weighted.as_ref());
        let ((nufft, _), (_, weights)) = made.expect("the data term has been made");
        (nufft, weights)
    }

    /// As [`Self::fitted`], with one image and smooth maps for all coils. It also gives NLINV's disagreement, and
    /// whether the object [wraps around](Self::wraps_across_gaps), which one image cannot explain.
    fn fitted_jointly(
        &mut self,
        central: &Array<T>,
        whitening: Option<&Mixture>,
    ) -> Result<(Array<T>, f64, bool)> {
        let device = self.device.clone();
        let (shape, region) = (self.fitted_shape(), self.settings.region());
        let mut central = central.view().moved_to(&device)?;
        let mut mixings = Vec::new();
        if let Some(whitening) = whitening {
            mixings.push(CoilMatrix::upload(whitening, &device)?);
            central = mixings[0].apply(&central)?.into();
        }
        if central.entries() > MAX_COILS_AT_ONCE {
            let compression = CoilMatrix::compression(&central, MAX_COILS_AT_ONCE)?;
            central = compression.apply(&central)?.into();
            mixings.push(compression);
        }
        let mut fit = self.data_term(central.entries())?;
        let mut images = fit.back_project(&central)?;
        // Regular gaps leave the maps open however the noise hides that.
        let mut disagreement = 1.0;
        if !Aliasing::of(fit.normal()?, &shape)?.has_equal_copies() {
            (images, disagreement) = nlinv::coil_images_and_disagreement(fit.normal()?, images)?;
        }
        drop(fit);
        let wraps = self.wraps_across_gaps(&images, &central)?;
        let mut values = spectra(&images, &region)?;
        for mixing in mixings.iter().rev() {
            values = mixed(mixing.pseudo_inverse(), &values)?;
        }
        Ok((values.moved_to(&device.host())?, disagreement, wraps))
    }

    /// The centre of the spectrum of the images that fit each coil's samples best, on the host.
    fn fitted(&mut self, central: &Array<T>) -> Result<Array<T>> {
        let (device, coils) = (self.device.clone(), central.entries());
        let most = MAX_COILS_AT_ONCE * if self.centre.ndim() < 3 { 2 } else { 1 };
        let group = coils.div_ceil(coils.div_ceil(most));
        let shape = [vec![group], self.fitted_shape()].concat();
        let region = self.settings.region();
        let mut solver = least_squares(self.data_term(group)?);

        let mut regions = Array::zeros(&device.host(), &[&[coils], &region[..]].concat())?;
        let groups = Feed::new(central, &device, group)?;
        for index in 0..groups.groups() {
            groups.lend(index, |samples| {
                let mut images = DeviceArray::zeros(&device, &shape)?;
                solver.solve(samples, &mut images)?;
                regions.set_group(&spectra(&images, &region)?, index)
            })?;
        }
        Ok(regions)
    }
}
