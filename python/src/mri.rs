//! Density weights and coil maps.

use larmor::mri::{Density, MapEstimator};
use larmor::ndarray::IxDyn;
use larmor::num_complex::Complex64;
use larmor::{Complex, DeviceArray, Real};
use pyo3::prelude::*;

use crate::arguments::{CommonArguments, map_method};
use crate::arrays::{DlpackArray, Typed};
use crate::failure::Result;
use crate::threads::pooled;

#[pyfunction]
pub fn density(
    py: Python<'_>,
    common: CommonArguments,
    iterations: usize,
    out: DlpackArray,
    stream: Option<usize>,
) -> Result<()> {
    fn weigh<T: Real + Typed>(
        common: &CommonArguments,
        iterations: usize,
        out: &DlpackArray,
    ) -> Result<()> {
        let (device, trajectory) = (common.device::<T>()?, common.trajectory::<IxDyn>()?);
        let density = Density::new(&common.shape, &trajectory)
            .iterations(iterations)
            .reproducible(common.reproducible);
        out.write::<T>("points", &device, |out| {
            out.assign(&density.weights(&device)?)
        })
    }
    let weigh = if out.holds::<f64>() {
        weigh::<f64>
    } else {
        weigh::<f32>
    };
    py.detach(|| out.on_stream(stream, || pooled(|| weigh(&common, iterations, &out))))
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct MapSettings {
    method: String,
    calibration: Option<usize>,
    threshold: Option<f64>,
    crop: Option<f64>,
    sets: Option<usize>,
}

impl MapSettings {
    fn estimate<T: Real>(
        &self,
        common: &CommonArguments,
        samples: &DlpackArray,
        out: &DlpackArray,
    ) -> Result<()> {
        let (device, trajectory) = (common.device::<T>()?, common.trajectory::<IxDyn>()?);
        let mut estimator = MapEstimator::new(&common.shape, &trajectory)
            .method(map_method("method", &self.method)?)
            .reproducible(common.reproducible);
        if let Some(length) = self.calibration {
            estimator = estimator.calibration(length);
        }
        if let Some(threshold) = self.threshold {
            estimator = estimator.threshold(threshold);
        }
        if let Some(crop) = self.crop {
            estimator = estimator.crop(crop);
        }
        if let Some(sets) = self.sets {
            estimator = estimator.sets(sets);
        }
        let place = samples.reached_from(&device);
        samples.read("samples", &place, |samples: DeviceArray<Complex<T>>| {
            out.write("out", &place, |out| {
                out.assign(&estimator.estimate_on(&samples, &device)?)
            })
        })
    }
}

#[pyfunction]
pub fn coil_maps(
    py: Python<'_>,
    common: CommonArguments,
    settings: MapSettings,
    samples: DlpackArray,
    out: DlpackArray,
    stream: Option<usize>,
) -> Result<()> {
    let estimate = || {
        if samples.holds::<Complex64>() {
            settings.estimate::<f64>(&common, &samples, &out)
        } else {
            settings.estimate::<f32>(&common, &samples, &out)
        }
    };
    py.detach(|| samples.on_stream(stream, || pooled(estimate)))
}
