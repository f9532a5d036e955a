//! Checks what a reconstruction is given, and finds the rest.

use std::sync::Arc;

use ndarray::{ArrayView, ArrayView1, Dimension, aview1};
use num_traits::Zero;

use super::coils::Coils;
use super::{MapSource, Method, Reconstruction, TOLERANCE};
use crate::array::{Lent, check_host_array};
use crate::error::check_count;
use crate::mri::share::Share;
use crate::mri::{Density, Frames, GradientDelays, MapEstimator, MapMethod};
use crate::nufft::stacked;
use crate::{Complex, Device, DeviceArray, Element, Error, Real, Result, Trajectory};

/// More coils add little to an image, and ESPIRiT's time grows with their cube.
const VIRTUAL_COILS: usize = 16;

/// The problem as the solver sees it, with whitened and compressed coils.
#[derive(Debug)]
pub(super) struct Inputs<T> {
    /// With the gradient delays in it, and without the rounding of a stack.
    pub trajectory: Trajectory,
    /// These and the maps are on the host if a GPU is short of memory. They may be the caller's own.
    pub samples: DeviceArray<Complex<T>>,
    pub maps: Option<Arc<DeviceArray<Complex<T>>>>,
    pub weights: DeviceArray<T>,
    pub coils: Coils<T>,
    pub origins: Origins,
}

/// Where the inputs came from.
#[derive(Debug)]
pub(super) struct Origins {
    pub delays: Option<GradientDelays>,
    pub has_given_weights: bool,
    pub has_given_maps: bool,
    /// With the coverage of the centre of k-space.
    pub estimated_maps: Option<(MapMethod, f64)>,
}

/// The caller's values, on the host.
fn checked<'v, E: Element, D: Dimension>(
    device: &Device,
    argument: &'static str,
    values: &'v ArrayView<'_, E, D>,
    shape: &[usize],
) -> Result<Lent<'v, E>> {
    check_host_array(argument, values, shape)?;
    let array = Lent::new(device, values)?;
    array.finite_norm(argument).map(|_| array)
}

impl<T: Real> Reconstruction<'_, T> {
    pub(super) fn inputs(
        &self,
        mut samples: DeviceArray<Complex<T>>,
        method: Method,
        device: &Device,
    ) -> Result<Inputs<T>> {
        check_count("virtual_coils", self.virtual_coils.unwrap_or(1))?;
        if let [count] = *samples.shape() {
            samples.reshape(&[1, count])?;
        }
        let measured = Share::of_samples(&self.ranks, &samples, self.trajectory.len())?;
        let (own, total) = (measured.own.len(), measured.total);
        // Mixing holds the old coils and the new ones.
        let home = &self.demand(device).home(own, [2, 2])?;
        let samples = samples.moved_to(home)?;
        samples.finite_norm("samples")?;
        let maps_shape = [&[own], &self.shape[..]].concat();
        let given_maps = match &self.maps {
            MapSource::Given(maps) => Some(checked(device, "maps", maps, &maps_shape)?),
            _ => None,
        };
        let noise = (self.noise.as_ref())
            .map(|noise| checked(device, "noise", noise, &[own, noise.ncols()])?.copied_to(device));
        let mut coils = Coils::new(measured, noise.transpose()?, device)?;
        let given_weights = self.given_weights(device)?;

        let (trajectory, delays) = self.corrected_trajectory(&samples, &coils, device)?;
        if let Some(frames) = self.separate_frames() {
            // Each frame's weights take time, so a series that cannot fit is refused before them.
            let series = [&[frames.count()], &self.shape[..]].concat();
            DeviceArray::<Complex<T>>::zeros(device, &series)?;
        }
        let weights = given_weights.map_or_else(
            || self.density(&trajectory, self.separate_frames(), device),
            Ok,
        )?;

        let map_method = self.method_for_maps(method);
        let most = self.virtual_coils.or(map_method.map(|_| VIRTUAL_COILS));
        if let Some(kept) = most.filter(|&most| most < total) {
            coils.compress(kept, &samples, &weights, self.reproducible)?;
        }
        let samples = coils.mix(samples, home)?;
        let mut origins = Origins {
            delays,
            has_given_weights: self.weights.is_some(),
            has_given_maps: given_maps.is_some(),
            estimated_maps: None,
        };
        let maps = match (given_maps, map_method) {
            // SAFETY: a run only reads its maps, and its result keeps none that were given.
            (Some(maps), _) => Some(coils.mix(unsafe { maps.into_array() }, home)?),
            _ if coils.mixed.total == 1 => {
                let mut ones =
                    DeviceArray::zeros(home, &[&[samples.entries()], &self.shape[..]].concat())?;
                ones.fill(Complex::from(T::one()))?;
                Some(ones)
            }
            (None, Some(method)) => {
                let (maps, coverage) =
                    self.estimated_maps(method, &trajectory, (&samples, &coils.mixed), device)?;
                origins.estimated_maps = Some((method, coverage));
                Some(maps)
            }
            (None, None) => None,
        };
        Ok(Inputs {
            trajectory,
            samples,
            maps: maps.map(Arc::new),
            weights,
            coils,
            origins,
        })
    }

    /// Where the samples really are, and any delays that moved them there.
    fn corrected_trajectory(
        &self,
        samples: &DeviceArray<Complex<T>>,
        coils: &Coils<T>,
        device: &Device,
    ) -> Result<(Trajectory, Option<GradientDelays>)> {
        let unrounded = |trajectory| stacked::unrounded(&self.shape, trajectory, TOLERANCE);
        let Some(readout) = self.readout else {
            return Ok((unrounded(self.trajectory.clone())?, None));
        };
        let delays = GradientDelays::of_picked(self.trajectory, readout, |picks| {
            coils.whitened(&coils.measured.picked(samples, picks, device)?)
        })?;
        let moved = delays.apply(self.trajectory, readout)?;
        Ok((unrounded(moved)?, Some(delays)))
    }

    /// How maps are estimated, unless they are not.
    fn method_for_maps(&self, method: Method) -> Option<MapMethod> {
        let needs_maps =
            method != Method::Gridding || self.frames.is_some() || self.off_resonance.is_some();
        match self.maps {
            MapSource::IfNeeded if needs_maps => Some(MapMethod::default()),
            MapSource::Estimated(method) => Some(method),
            _ => None,
        }
    }

    /// Where the samples are, with the coverage of the centre of k-space.
    fn estimated_maps(
        &self,
        method: MapMethod,
        trajectory: &Trajectory,
        (samples, coils): (&DeviceArray<Complex<T>>, &Share),
        device: &Device,
    ) -> Result<(DeviceArray<Complex<T>>, f64)> {
        let counts = self
            .weights
            .map(|weights| weights.mapv(|weight| weight > T::zero()));
        let estimator = MapEstimator::new(&self.shape, trajectory).method(method);
        let estimator =
            (counts.iter().fold(estimator, MapEstimator::mask)).reproducible(self.reproducible);
        let maps = estimator.of_picked(coils, samples.device(), |picks| {
            let mut picked = coils.picked(samples, picks, device)?;
            // A signal that changes its sign would cancel in a plain sum of the frames.
            if let Some((frames, basis)) = self.frames.zip(self.basis) {
                let is_used = |column: &ArrayView1<'_, _>| !column.iter().all(Complex::is_zero);
                let column = (basis.columns().into_iter().find(is_used)).expect("it was checked");
                let factors = frames.spread(|frame| column[frame])?;
                let factors = Vec::from_iter(picks.iter().map(|&sample| factors[sample]));
                picked.multiply_conj(&DeviceArray::from_host(device, &aview1(&factors))?)?;
            }
            Ok(picked)
        });
        Ok((maps?, estimator.centre_coverage(device)?))
    }

    /// The same weights on all ranks.
    pub(super) fn density(
        &self,
        trajectory: &Trajectory,
        frames: Option<&Frames>,
        device: &Device,
    ) -> Result<DeviceArray<T>> {
        let density = Density::new(&self.shape, trajectory).reproducible(self.reproducible);
        let density = frames.into_iter().fold(density, Density::frames);
        (self.ranks).made_once(device, &[trajectory.len()], || density.weights(device))
    }

    fn given_weights(&self, device: &Device) -> Result<Option<DeviceArray<T>>> {
        let Some(weights) = &self.weights else {
            return Ok(None);
        };
        if let Some(sample) = weights.iter().position(|&weight| weight < T::zero()) {
            let value = format_args!("{} at {sample}", weights[sample]);
            return Err(Error::invalid("weights", value, "zero or more"));
        }
        if !weights.is_empty() && weights.iter().all(T::is_zero) {
            return Err(Error::invalid(
                "weights",
                "zero everywhere",
                "positive somewhere",
            ));
        }
        let weights = checked(device, "weights", weights, &[self.trajectory.len()])?;
        weights.copied_to(device).map(Some)
    }
}
