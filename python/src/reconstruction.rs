//! The reconstruction of one image from arrays: in one call, or prepared for many.

use std::sync::Mutex;

use larmor::mri::{PreparedReconstruction, Reconstructed, Reconstruction};
use larmor::ndarray::{Ix1, Ix2, IxDyn};
use larmor::num_complex::Complex64;
use larmor::{Complex, Device, DeviceArray, Real};
use pyo3::prelude::*;

use crate::arguments::{CommonArguments, SignalModel, map_method, parsed};
use crate::arrays::{DlpackArray, Typed};
use crate::failure::Result;
use crate::messages::{NoteFields, note_fields};
use crate::threads::{Caller, Interrupt, interruptible, locked, pooled, pooled_on_cpu};

/// All that a reconstruction takes besides its samples.
#[derive(FromPyObject)]
pub struct Settings {
    common: CommonArguments,
    model: SignalModel,
    method: Option<String>,
    strength: f64,
    iterations: Option<usize>,
    weights: Option<DlpackArray>,
    maps: Option<DlpackArray>,
    map_method: Option<String>,
    sets: Option<usize>,
    noise: Option<DlpackArray>,
    virtual_coils: Option<usize>,
    /// Of the spokes whose delays are to be corrected.
    readout_length: Option<usize>,
}

impl Settings {
    /// Calls `work` with the reconstruction that these settings describe, and its device.
    fn with_job<T: Real + Typed, R>(
        &self,
        work: impl FnOnce(Reconstruction<'_, T>, &Device) -> Result<R>,
    ) -> Result<R> {
        let trajectory = self.common.trajectory::<IxDyn>()?;
        let (off_resonance, frames) = (self.model.off_resonance()?, self.model.frames()?);
        let mut job = Reconstruction::new(&self.common.shape, &trajectory)
            .strength(self.strength)
            .reproducible(self.common.reproducible);
        if let Some(method) = parsed(&self.method)? {
            job = job.method(method);
        }
        if let Some(iterations) = self.iterations {
            job = job.iterations(iterations);
        }
        if let Some(weights) = &self.weights {
            job = job.weights(weights.on_host::<T, Ix1>("weights")?);
        }
        if let Some(name) = &self.map_method {
            job = job.map_method(map_method("maps", name)?);
        }
        if let Some(maps) = &self.maps {
            job = job.maps(maps.on_host::<Complex<T>, IxDyn>("maps")?);
        }
        if let Some(sets) = self.sets {
            job = job.sets(sets);
        }
        if let Some(noise) = &self.noise {
            job = job.noise(noise.on_host::<Complex<T>, Ix2>("noise")?);
        }
        if let Some(coils) = self.virtual_coils {
            job = job.virtual_coils(coils);
        }
        if let Some(length) = self.readout_length {
            job = job.correct_delays(length);
        }
        if let Some(off_resonance) = &off_resonance {
            job = job.off_resonance(off_resonance);
        }
        if let Some(frames) = &frames {
            job = job.frames(frames);
        }
        if let Some(basis) = self.model.basis()? {
            job = job.basis(basis);
        }
        work(job, &self.common.device::<T>()?)
    }
}

/// An image that lies where its samples do.
enum Image<T> {
    OnHost(Reconstructed<T>),
    OnGpu(Reconstructed<T, DeviceArray<Complex<T>>>),
}

type ImageAndNotes<'py> = (Bound<'py, PyAny>, Vec<NoteFields>);

impl<T: Real + Typed> Image<T> {
    /// Copies it into the array that `allocate` returns for its shape.
    fn deliver<'py>(
        self,
        allocate: &Bound<'py, PyAny>,
        stream: Option<usize>,
    ) -> Result<ImageAndNotes<'py>> {
        let (shape, notes) = match &self {
            Self::OnHost(result) => (result.image().shape(), result.notes()),
            Self::OnGpu(result) => (result.image().shape(), result.notes()),
        };
        let array = allocate.call1((shape,))?;
        let out: DlpackArray = array.extract()?;
        let copy = || {
            out.write("image", &out.place, |out| match &self {
                Self::OnHost(result) => out.copy_from_host(result.image()),
                Self::OnGpu(result) => out.assign(result.image()),
            })
        };
        allocate
            .py()
            .detach(|| out.on_stream(stream, || pooled_on_cpu(&out.place, copy)))?;
        Ok((array, note_fields(notes)))
    }
}

fn reconstruct_in<'py, T: Real + Typed>(
    settings: &Settings,
    samples: &DlpackArray,
    allocate: &Bound<'py, PyAny>,
    stream: Option<usize>,
) -> Result<ImageAndNotes<'py>> {
    let interrupt = Interrupt::default();
    let solve = |_: &Caller| {
        settings.with_job::<T, _>(|job, device| {
            let watched = interrupt.clone();
            let mut job = job.callback(move |_| watched.poll());
            if samples.place == Device::cpu() {
                Ok(Image::OnHost(
                    job.run(&samples.on_host::<_, IxDyn>("samples")?, device)?,
                ))
            } else {
                samples.read("samples", device, |samples| {
                    Ok(Image::OnGpu(job.run_to_device(samples)?))
                })
            }
        })
    };
    let image = allocate
        .py()
        .detach(|| samples.on_stream(stream, || interruptible(&interrupt, solve)))?;
    image.deliver(allocate, stream)
}

#[pyfunction]
pub fn reconstruct<'py>(
    settings: Settings,
    samples: DlpackArray,
    allocate: &Bound<'py, PyAny>,
    stream: Option<usize>,
) -> Result<ImageAndNotes<'py>> {
    if samples.holds::<Complex64>() {
        reconstruct_in::<f64>(&settings, &samples, allocate, stream)
    } else {
        reconstruct_in::<f32>(&settings, &samples, allocate, stream)
    }
}

/// A prepared reconstruction in one precision.
struct PreparedIn<T> {
    /// Locked only outside the pool, whose threads may take up another call while they wait.
    prepared: Mutex<PreparedReconstruction<'static, T>>,
    interrupt: Interrupt,
    device: Device,
}

impl<T: Real + Typed> PreparedIn<T> {
    fn new(settings: &Settings, samples: &DlpackArray) -> Result<Box<Self>> {
        settings.with_job::<T, _>(|job, device| {
            let prepared = job.prepare(&samples.on_host::<_, IxDyn>("samples")?, device)?;
            let interrupt = Interrupt::default();
            let watched = interrupt.clone();
            Ok(Box::new(Self {
                prepared: Mutex::new(prepared.into_owned()?.callback(move |_| watched.poll())),
                interrupt,
                device: device.clone(),
            }))
        })
    }

    fn run<'py>(
        &self,
        samples: &DlpackArray,
        allocate: &Bound<'py, PyAny>,
        stream: Option<usize>,
    ) -> Result<ImageAndNotes<'py>> {
        let image = allocate.py().detach(|| {
            let mut guard = locked(&self.prepared);
            let prepared = &mut *guard;
            let solve = |_: &Caller| {
                if samples.place == Device::cpu() {
                    Ok(Image::OnHost(
                        prepared.run(&samples.on_host::<_, IxDyn>("samples")?)?,
                    ))
                } else {
                    samples.read("samples", &self.device, |samples| {
                        Ok(Image::OnGpu(prepared.run_to_device(&samples)?))
                    })
                }
            };
            samples.on_stream(stream, || interruptible(&self.interrupt, solve))
        })?;
        image.deliver(allocate, stream)
    }
}

enum Precision {
    Single(Box<PreparedIn<f32>>),
    Double(Box<PreparedIn<f64>>),
}

#[pyclass(frozen, module = "larmor._core")]
pub struct Prepared(Precision);

#[pymethods]
impl Prepared {
    /// `samples` are on the host.
    #[new]
    fn new(py: Python<'_>, settings: Settings, samples: DlpackArray) -> Result<Self> {
        let prepare = || {
            if samples.holds::<Complex64>() {
                Ok(Precision::Double(PreparedIn::new(&settings, &samples)?))
            } else {
                Ok(Precision::Single(PreparedIn::new(&settings, &samples)?))
            }
        };
        Ok(Self(py.detach(|| pooled(prepare))?))
    }

    fn run<'py>(
        &self,
        samples: DlpackArray,
        allocate: &Bound<'py, PyAny>,
        stream: Option<usize>,
    ) -> Result<ImageAndNotes<'py>> {
        match &self.0 {
            Precision::Single(prepared) => prepared.run(&samples, allocate, stream),
            Precision::Double(prepared) => prepared.run(&samples, allocate, stream),
        }
    }
}
