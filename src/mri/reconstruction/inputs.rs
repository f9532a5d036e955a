//! Checks what a reconstruction is given, and finds the rest.

use std::sync::Arc;

use ndarray::{ArrayView, ArrayView1, Dimension, aview1};
use num_traits::Zero;

use super::{Maps, Method, Reconstruction, TOLERANCE};
use crate::array::check_host_array;
use crate::error::check_count;
use crate::mri::{CoilMatrix, Density, GradientDelays, MapEstimator, MapMethod, stacked};
use crate::{Complex, Device, DeviceArray, Element, Error, Real, Result, Trajectory};

/// More coils add little to an image, and ESPIRiT's time grows with their cube.
const VIRTUAL_COILS: usize = 16;

/// The problem as the solver sees it, with whitened and compressed coils.
#[derive(Debug)]
pub(super) struct Inputs<T> {
    /// With the gradient delays in it, and without the rounding of a stack.
    pub trajectory: Trajectory,
    pub samples: DeviceArray<Complex<T>>,
    pub weights: DeviceArray<T>,
    pub maps: Option<Arc<DeviceArray<Complex<T>>>>,
    /// In the order in which they were applied.
    pub mixes: Vec<CoilMatrix<T>>,
    pub origins: Origins,
}

/// Where the inputs came from.
#[derive(Debug)]
pub(super) struct Origins {
    pub measured_coils: usize,
    pub coils: usize,
    pub is_whitened: bool,
    pub delays: Option<GradientDelays>,
    pub kept_energy: f64,
    pub has_given_weights: bool,
    pub has_given_maps: bool,
    /// With the coverage of the centre of k-space.
    pub estimated_maps: Option<(MapMethod, f64)>,
}

fn upload<E: Element, D: Dimension>(
    device: &Device,
    argument: &'static str,
    values: &ArrayView<'_, E, D>,
    shape: &[usize],
) -> Result<DeviceArray<E>> {
    check_host_array(argument, values, shape)?;
    let array = DeviceArray::from_host(device, values)?;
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
        let (coils, count) = (
            samples.shape().first().map_or(1, |&coils| coils.max(1)),
            self.trajectory.len(),
        );
        samples.check_is("samples", device, &[coils, count])?;
        samples.finite_norm("samples")?;
        let noise = (self.noise.as_ref())
            .map(|noise| upload(device, "noise", noise, &[coils, noise.ncols()]));
        let maps = match &self.maps {
            Maps::Given(maps) => Some(upload(
                device,
                "maps",
                maps,
                &[&[coils], &self.shape[..]].concat(),
            )?),
            _ => None,
        };
        let whitening = noise
            .map(|noise| CoilMatrix::whitening(&noise?))
            .transpose()?;
        let given_weights = self.given_weights(device)?;

        let needs_maps =
            method != Method::Gridding || self.frames.is_some() || self.off_resonance.is_some();
        let map_method = match self.maps {
            Maps::IfNeeded if needs_maps => Some(MapMethod::default()),
            Maps::Estimated(method) => Some(method),
            _ => None,
        };
        let (mut mixed, is_whitened) = (
            Coils {
                samples,
                maps,
                mixes: Vec::new(),
            },
            whitening.is_some(),
        );
        whitening.map_or(Ok(()), |matrix| mixed.apply(matrix))?;
        let estimate = |readout| GradientDelays::estimate(self.trajectory, readout, &mixed.samples);
        let delays = self.readout.map(estimate).transpose()?;
        let trajectory = match delays.as_ref().zip(self.readout) {
            Some((delays, readout)) => delays.apply(self.trajectory, readout)?,
            None => self.trajectory.clone(),
        };
        let trajectory = stacked::unrounded(&self.shape, trajectory, TOLERANCE)?;
        if let Some(frames) = self.separate_frames() {
            // Each frame's weights take time, so a series that cannot fit is refused before them.
            let series = [&[frames.count()], &self.shape[..]].concat();
            DeviceArray::<Complex<T>>::zeros(device, &series)?;
        }
        let density =
            (self.separate_frames().into_iter()).fold(self.density(&trajectory), Density::frames);
        let weights = given_weights.map_or_else(|| density.weights(device), Ok)?;
        let most = self.virtual_coils.or(map_method.map(|_| VIRTUAL_COILS));
        let kept = most.map_or(coils, |most| most.min(coils));
        if kept < coils {
            mixed.compress(kept, &weights)?;
        }

        let Coils {
            samples,
            mut maps,
            mixes,
        } = mixed;
        let mut origins = Origins {
            measured_coils: coils,
            coils: kept,
            is_whitened,
            delays,
            kept_energy: mixes.last().map_or(1.0, CoilMatrix::kept_energy),
            has_given_weights: self.weights.is_some(),
            has_given_maps: maps.is_some(),
            estimated_maps: None,
        };
        if maps.is_none() && kept == 1 {
            let ones = DeviceArray::zeros(device, &[&[1], &self.shape[..]].concat())?;
            maps.insert(ones).fill(Complex::from(T::one()))?;
        } else if let Some(method) = map_method {
            let (estimate, coverage) = self.estimated_maps(method, &trajectory, &samples)?;
            (maps, origins.estimated_maps) = (Some(estimate), Some((method, coverage)));
        }
        Ok(Inputs {
            trajectory,
            samples,
            weights,
            maps: maps.map(Arc::new),
            mixes,
            origins,
        })
    }

    /// With the coverage of the centre of k-space.
    fn estimated_maps(
        &self,
        method: MapMethod,
        trajectory: &Trajectory,
        samples: &DeviceArray<Complex<T>>,
    ) -> Result<(DeviceArray<Complex<T>>, f64)> {
        let device = samples.device();
        let counts = self
            .weights
            .map(|weights| weights.mapv(|weight| weight > T::zero()));
        let estimator = MapEstimator::new(&self.shape, trajectory).method(method);
        let estimator =
            (counts.iter().fold(estimator, MapEstimator::mask)).reproducible(self.reproducible);
        let maps = match self.frames.zip(self.basis) {
            // A signal that changes its sign would cancel in a plain sum of the frames.
            Some((frames, basis)) => {
                let is_used = |column: &ArrayView1<'_, _>| !column.iter().all(Complex::is_zero);
                let column = (basis.columns().into_iter().find(is_used)).expect("it was checked");
                let (mut first, factors) =
                    (samples.try_clone()?, frames.spread(|frame| column[frame])?);
                first.multiply_conj(&DeviceArray::from_host(device, &aview1(&factors))?)?;
                estimator.estimate(&first)
            }
            None => estimator.estimate(samples),
        };
        Ok((maps?, estimator.centre_coverage(device)?))
    }

    pub(super) fn density<'k>(&self, trajectory: &'k Trajectory) -> Density<'k> {
        Density::new(&self.shape, trajectory).reproducible(self.reproducible)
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
        upload(device, "weights", weights, &[self.trajectory.len()]).map(Some)
    }
}

/// What changes when coils are mixed.
struct Coils<T> {
    samples: DeviceArray<Complex<T>>,
    maps: Option<DeviceArray<Complex<T>>>,
    mixes: Vec<CoilMatrix<T>>,
}

impl<T: Real> Coils<T> {
    fn apply(&mut self, matrix: CoilMatrix<T>) -> Result<()> {
        self.samples = matrix.apply(&self.samples)?;
        self.maps = self
            .maps
            .as_ref()
            .map(|maps| matrix.apply(maps))
            .transpose()?;
        self.mixes.push(matrix);
        Ok(())
    }

    /// Without the weights, the crowded centre of k-space would decide alone.
    fn compress(&mut self, coils: usize, weights: &DeviceArray<T>) -> Result<()> {
        let (mut weighted, mut roots) = (self.samples.try_clone()?, weights.try_clone()?);
        roots.sqrt()?;
        weighted.multiply(&roots)?;
        let matrix = CoilMatrix::compression(&weighted, coils)?;
        drop(weighted);
        self.apply(matrix)
    }
}
