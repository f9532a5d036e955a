//! The library's penalties, and a denoiser that is written in Python.

use std::sync::{Arc, Mutex};

use larmor::linalg::Wavelet;
use larmor::solve::{
    L1, L1Wavelet, LocallyLowRank, Prox, SlidingDct, Tikhonov, TotalGeneralisedVariation,
    TotalVariation,
};
use larmor::{Complex, Device, DeviceArray, Error, Real};
use pyo3::prelude::*;

use crate::arrays::{DlpackArray, Typed};
use crate::failure::{Failure, Result};
use crate::threads::{Caller, Interrupt, locked};

/// A penalty, as the package describes it in a dictionary. Each kind has only the fields that it needs.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Penalty {
    kind: String,
    /// The axes of the unknown before those of one image, and the latter.
    leading: Vec<usize>,
    shape: Vec<usize>,
    #[pyo3(default)]
    lam: f64,
    #[pyo3(default)]
    axes: Vec<usize>,
    #[pyo3(default)]
    isotropic: bool,
    #[pyo3(default)]
    periodic: bool,
    #[pyo3(default)]
    order: usize,
    #[pyo3(default)]
    levels: Option<usize>,
    #[pyo3(default)]
    shifts: usize,
    #[pyo3(default)]
    block: Option<usize>,
    #[pyo3(default)]
    temporal: Option<f64>,
    #[pyo3(default)]
    denoiser: Option<Denoiser>,
}

/// A function of the step that denoises the array in place, on this stream.
#[derive(FromPyObject)]
struct Denoiser(
    #[pyo3(from_py_with = shared)] Arc<Py<PyAny>>,
    DlpackArray,
    Option<usize>,
);

fn shared(function: &Bound<'_, PyAny>) -> PyResult<Arc<Py<PyAny>>> {
    Ok(Arc::new(function.clone().unbind()))
}

/// A running solver's link to Python.
pub struct Session<'a> {
    pub interrupt: &'a Interrupt,
    caller: &'a Caller,
    /// It cannot pass through the solver, which only learns that it was cancelled.
    exception: Mutex<Option<Failure>>,
}

impl<'a> Session<'a> {
    pub fn new(interrupt: &'a Interrupt, caller: &'a Caller) -> Self {
        Self {
            interrupt,
            caller,
            exception: Mutex::default(),
        }
    }

    pub fn raise_any_exception(&self) -> Result<()> {
        locked(&self.exception).take().map_or(Ok(()), Err)
    }
}

struct PythonProx<'a>(&'a Denoiser, &'a Session<'a>);

impl<T: Real + Typed> Prox<Complex<T>> for PythonProx<'_> {
    fn prox(&mut self, x: &mut DeviceArray<Complex<T>>, step: f64) -> larmor::Result<()> {
        let Self(Denoiser(function, array, stream), session) = self;
        let device = &x.device().clone();
        let mut denoise = || {
            array.on_stream(*stream, || {
                array.write("x", device, |array| array.assign(x))
            })?;
            let function = function.clone();
            session
                .caller
                .run(move |py| function.call1(py, (step,)).map(drop))?;
            array.on_stream(*stream, || {
                array.read("x", device, |array| Ok(x.assign(&array)?))
            })
        };
        denoise().map_err(|failure| {
            *locked(&session.exception) = Some(failure);
            Error::Cancelled
        })
    }
}

impl Penalty {
    pub fn prox<'a, T: Real + Typed>(
        &'a self,
        device: &Device,
        session: &'a Session<'a>,
    ) -> Result<Box<dyn Prox<Complex<T>> + 'a>> {
        if let Some(denoiser) = &self.denoiser {
            return Ok(Box::new(PythonProx(denoiser, session)));
        }
        Ok(match self.kind.as_str() {
            "Tikhonov" => Box::new(Tikhonov::new(self.lam)),
            "L1" => Box::new(L1::new(self.lam)),
            "TotalVariation" => {
                let new = if self.isotropic {
                    TotalVariation::isotropic
                } else {
                    TotalVariation::anisotropic
                };
                Box::new(new(self.lam).axes(&self.axes).periodic(self.periodic))
            }
            "TotalGeneralisedVariation" => {
                Box::new(TotalGeneralisedVariation::new(self.lam).axes(&self.axes))
            }
            "L1Wavelet" => {
                let mut wavelet = Wavelet::builder(&self.shape).order(self.order);
                if let Some(levels) = self.levels {
                    wavelet = wavelet.levels(levels);
                }
                if let Some(&batch) = self.leading.first() {
                    wavelet = wavelet.batch(batch);
                }
                Box::new(
                    L1Wavelet::new(wavelet.build(device)?, self.lam).cycle_spinning(self.shifts),
                )
            }
            "SlidingDct" => {
                let mut dct = SlidingDct::new(&self.shape, self.lam);
                if let Some(weight) = self.temporal {
                    dct = dct.temporal(weight);
                }
                Box::new(dct)
            }
            "LocallyLowRank" => {
                let mut low_rank = LocallyLowRank::new(self.lam).cycle_spinning(self.shifts);
                if let Some(length) = self.block {
                    low_rank = low_rank.block(length);
                }
                Box::new(low_rank)
            }
            kind => return Err(Failure::of_type(format!("`{kind}` is no penalty"))),
        })
    }
}
