//! Density weights, coil maps and the whole reconstruction.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use larmor::mri::{Density, MapEstimator, MapMethod, Method, Reconstructed, Reconstruction};
use larmor::ndarray::{Ix1, Ix2, IxDyn};
use larmor::num_complex::Complex64;
use larmor::{Complex, Device, DeviceArray, Real};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::arrays::{Lent, Typed};
use crate::failure::{Result, named};
use crate::scan::{Model, Scan};
use crate::threads::{interruptible, pooled};

const METHODS: [(&str, Method); 6] = [
    ("gridding", Method::Gridding),
    ("sense", Method::Sense),
    ("wavelet", Method::Wavelet),
    ("tv", Method::TotalVariation),
    ("temporal-tv", Method::TemporalVariation),
    ("locally-low-rank", Method::LocallyLowRank),
];

const MAP_METHODS: [(&str, MapMethod); 2] = [
    ("espirit", MapMethod::Espirit),
    ("low-resolution", MapMethod::LowResolution),
];

#[pyfunction]
pub fn density(py: Python<'_>, scan: Scan, out: Lent, stream: Option<usize>) -> Result<()> {
    fn weigh<T: Real + Typed>(scan: &Scan, out: &Lent) -> Result<()> {
        let (device, trajectory) = (scan.device()?, scan.trajectory()?);
        let density = Density::new(&scan.shape, &trajectory).reproducible(scan.reproducible);
        out.write::<T>("points", &device, |out| {
            out.assign(&density.weights(&device)?)
        })
    }
    let weigh = if out.holds::<f64>() {
        weigh::<f64>
    } else {
        weigh::<f32>
    };
    py.detach(|| out.on_stream(stream, || pooled(|| weigh(&scan, &out))))
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct MapSettings {
    method: String,
    calibration: Option<usize>,
    threshold: Option<f64>,
    crop: Option<f64>,
}

impl MapSettings {
    fn estimate<T: Real>(&self, scan: &Scan, samples: &Lent, out: &Lent) -> Result<()> {
        let (device, trajectory) = (scan.device()?, scan.trajectory()?);
        let estimator = MapEstimator::new(&scan.shape, &trajectory).reproducible(scan.reproducible);
        let estimator = estimator.method(named("method", &self.method, &MAP_METHODS)?);
        let estimator = self
            .calibration
            .into_iter()
            .fold(estimator, MapEstimator::calibration);
        let estimator = self
            .threshold
            .into_iter()
            .fold(estimator, MapEstimator::threshold);
        let estimator = self.crop.into_iter().fold(estimator, MapEstimator::crop);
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
    scan: Scan,
    settings: MapSettings,
    samples: Lent,
    out: Lent,
    stream: Option<usize>,
) -> Result<()> {
    let estimate = || match samples.holds::<Complex64>() {
        true => settings.estimate::<f64>(&scan, &samples, &out),
        false => settings.estimate::<f32>(&scan, &samples, &out),
    };
    py.detach(|| samples.on_stream(stream, || pooled(estimate)))
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Settings {
    method: Option<String>,
    strength: f64,
    iterations: Option<usize>,
    weights: Option<Lent>,
    maps: Option<Lent>,
    map_method: Option<String>,
    noise: Option<Lent>,
    virtual_coils: Option<usize>,
    correct_delays: Option<usize>,
}

/// The image's bytes and shape, the summary, and whether the maps are doubtful.
type Outcome<'py> = (Bound<'py, PyByteArray>, Vec<usize>, String, bool);

impl Settings {
    fn run<T: Real + Typed>(
        &self,
        scan: &Scan,
        model: &Model,
        samples: &Lent,
        stop: &AtomicBool,
    ) -> Result<Reconstructed<T>> {
        let (trajectory, off_resonance, frames) =
            (scan.trajectory()?, model.off_resonance()?, model.frames()?);
        let mut job = (Reconstruction::<T>::new(&scan.shape, &trajectory).strength(self.strength))
            .reproducible(scan.reproducible)
            .callback(|_| {
                if stop.load(Relaxed) {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            });
        if let Some(name) = &self.method {
            job = job.method(named("method", name, &METHODS)?);
        }
        if let Some(name) = &self.map_method {
            job = job.map_method(named("maps", name, &MAP_METHODS)?);
        }
        if let Some(weights) = &self.weights {
            job = job.weights(weights.on_host::<T, Ix1>("weights")?);
        }
        if let Some(maps) = &self.maps {
            job = job.maps(maps.on_host::<Complex<T>, IxDyn>("maps")?);
        }
        if let Some(noise) = &self.noise {
            job = job.noise(noise.on_host::<Complex<T>, Ix2>("noise")?);
        }
        job = self
            .iterations
            .into_iter()
            .fold(job, Reconstruction::iterations);
        job = self
            .virtual_coils
            .into_iter()
            .fold(job, Reconstruction::virtual_coils);
        job = self
            .correct_delays
            .into_iter()
            .fold(job, Reconstruction::correct_delays);
        job = off_resonance
            .iter()
            .fold(job, Reconstruction::off_resonance);
        job = frames.iter().fold(job, Reconstruction::frames);
        job = model.basis()?.into_iter().fold(job, Reconstruction::basis);
        let device = scan.device()?;
        match samples.place == Device::cpu() {
            true => Ok(job.run(&samples.on_host::<Complex<T>, IxDyn>("samples")?, &device)?),
            false => samples.read(
                "samples",
                &device,
                |samples| Ok(job.run_on_device(samples)?),
            ),
        }
    }
}

#[pyfunction]
pub fn reconstruct(
    py: Python<'_>,
    scan: Scan,
    model: Model,
    settings: Settings,
    samples: Lent,
    stream: Option<usize>,
) -> Result<Outcome<'_>> {
    fn outcome<T: Real>(py: Python<'_>, result: Reconstructed<T>) -> Outcome<'_> {
        let image = result.image();
        let bytes = bytemuck::cast_slice(image.as_slice().expect("it comes from a device array"));
        (
            PyByteArray::new(py, bytes),
            image.shape().to_vec(),
            result.to_string(),
            result.has_doubtful_maps(),
        )
    }
    macro_rules! run_in {
        ($real:ty) => {{
            let run = || interruptible(|stop| settings.run::<$real>(&scan, &model, &samples, stop));
            Ok(outcome(py, py.detach(|| samples.on_stream(stream, run))?))
        }};
    }
    if samples.holds::<Complex64>() {
        run_in!(f64)
    } else {
        run_in!(f32)
    }
}
