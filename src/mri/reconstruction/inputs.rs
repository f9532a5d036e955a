//! Checks what a reconstruction is given, and finds the rest.

use std::sync::Arc;

use ndarray::{ArrayView, ArrayViewD, Axis, Dimension};

use super::{Maps, Method, Reconstruction};
use crate::array::check_host_array;
use crate::error::check_count;
use crate::linalg::check_sampled_image;
use crate::mri::{CoilMatrix, Density, MapEstimator, MapMethod};
use crate::{Complex, Device, DeviceArray, Element, Error, Real, Result};

/// More coils add little to an image, and ESPIRiT's time grows with their cube.
const VIRTUAL_COILS: usize = 16;

/// The problem as the solver sees it, with whitened and compressed coils.
#[derive(Debug)]
pub(super) struct Inputs<T> {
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
        mut samples: ArrayViewD<'_, Complex<T>>,
        device: &Device,
    ) -> Result<Inputs<T>> {
        check_sampled_image(&self.shape, self.trajectory)?;
        check_count("virtual_coils", self.virtual_coils.unwrap_or(1))?;
        if samples.ndim() == 1 {
            samples.insert_axis_inplace(Axis(0));
        }
        let (coils, count) = (
            samples.shape().first().map_or(1, |&coils| coils.max(1)),
            self.trajectory.len(),
        );
        let samples = match samples.view().into_dimensionality::<ndarray::Ix2>() {
            Ok(samples) => upload(device, "samples", &samples, &[coils, count])?,
            Err(_) => return Err(Error::shape("samples", samples.shape(), &[coils, count])),
        };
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
        let weights = self.sample_weights(device)?;

        let map_method = match self.maps {
            Maps::IfNeeded if self.method != Method::Gridding => Some(MapMethod::default()),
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
            kept_energy: mixes.last().map_or(1.0, CoilMatrix::kept_energy),
            has_given_weights: self.weights.is_some(),
            has_given_maps: maps.is_some(),
            estimated_maps: None,
        };
        if maps.is_none() && kept == 1 {
            let ones = DeviceArray::zeros(device, &[&[1], &self.shape[..]].concat())?;
            maps.insert(ones).fill(Complex::from(T::one()))?;
        } else if let Some(method) = map_method {
            let counts = self
                .weights
                .map(|weights| weights.mapv(|weight| weight > T::zero()));
            let mut estimator = MapEstimator::new(&self.shape, self.trajectory).method(method);
            if let Some(counts) = &counts {
                estimator = estimator.mask(counts);
            }
            estimator = estimator.reproducible(self.reproducible);
            maps = Some(estimator.estimate(&samples)?);
            origins.estimated_maps = Some((method, estimator.centre_coverage(device)?));
        }
        Ok(Inputs {
            samples,
            weights,
            maps: maps.map(Arc::new),
            mixes,
            origins,
        })
    }

    fn sample_weights(&self, device: &Device) -> Result<DeviceArray<T>> {
        let Some(weights) = &self.weights else {
            return Density::new(&self.shape, self.trajectory)
                .reproducible(self.reproducible)
                .weights(device);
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
        upload(device, "weights", weights, &[self.trajectory.len()])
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
