//! Arguments that several calls share.

use std::str::FromStr;

use larmor::mri::{Frames, MapMethod, OffResonance, TrajectoryUnit};
use larmor::ndarray::{ArrayView2, Dimension, Ix1, IxDyn};
use larmor::{Complex, Device, Error, Real, Trajectory, Units};
use pyo3::prelude::*;

use crate::arrays::DlpackArray;
use crate::failure::{Failure, Result};
use crate::plan::Settings;

/// The library's value of this name, if one is given.
pub fn parsed<V: FromStr<Err = Error>>(name: &Option<String>) -> Result<Option<V>> {
    Ok(name.as_deref().map(str::parse).transpose()?)
}

/// Each call has its own `keyword` for it, which an error must name.
pub fn map_method(keyword: &'static str, name: &str) -> Result<MapMethod> {
    let mut method = name.parse();
    if let Err(Error::InvalidArgument { argument, .. }) = &mut method {
        *argument = keyword;
    }
    Ok(method?)
}

pub fn open_device<T: Real>(name: &str, memory: Option<u64>) -> Result<Device> {
    let device = Device::open_for::<T>(name)?;
    Ok(match memory {
        Some(bytes) => device.with_memory_limit(bytes),
        None => device,
    })
}

/// What every call with points takes: those, the image's shape, and where and how to run.
#[derive(FromPyObject)]
pub struct CommonArguments {
    pub points: DlpackArray,
    pub shape: Vec<usize>,
    units: String,
    field_of_view: Option<Vec<f64>>,
    device: String,
    memory: Option<u64>,
    pub reproducible: bool,
}

impl CommonArguments {
    pub fn with_tolerance(&self, tolerance: Option<f64>) -> Settings<'_> {
        Settings {
            common: self,
            tolerance,
        }
    }

    pub fn has_memory_limit(&self) -> bool {
        self.memory.is_some()
    }

    pub fn device<T: Real>(&self) -> Result<Device> {
        open_device::<T>(&self.device, self.memory)
    }

    pub fn device_for(&self, is_double: bool) -> Result<Device> {
        if is_double {
            self.device::<f64>()
        } else {
            self.device::<f32>()
        }
    }

    pub fn units(&self) -> Result<Units> {
        let unit: TrajectoryUnit = self.units.parse()?;
        if (unit == TrajectoryUnit::CyclesPerMetre) != self.field_of_view.is_some() {
            return Err(Failure::of_value(
                "`field_of_view` goes with the units \"cycles-per-metre\", which need it".into(),
            ));
        }
        Ok(unit.with_field_of_view(self.field_of_view.clone().unwrap_or_default()))
    }

    /// `D` is `Ix2` for calls that take one axis of samples, and `IxDyn` for those that take several.
    pub fn trajectory<D: Dimension>(&self) -> Result<Trajectory> {
        Ok(Trajectory::new(
            self.points.on_host::<f64, D>("points")?,
            self.units()?,
        )?)
    }
}

/// What an encoding holds besides coils.
#[derive(FromPyObject)]
pub struct SignalModel {
    field: Option<DlpackArray>,
    times: Option<DlpackArray>,
    decay: Option<DlpackArray>,
    frames: Option<DlpackArray>,
    basis: Option<DlpackArray>,
}

impl SignalModel {
    pub fn off_resonance(&self) -> Result<Option<OffResonance>> {
        let (field, times) = match (&self.field, &self.times, &self.decay) {
            (None, None, None) => return Ok(None),
            (Some(field), Some(times), _) => (field, times),
            _ => {
                return Err(Failure::of_value(
                    "off-resonance needs both `field` and `times`".into(),
                ));
            }
        };
        let model = OffResonance::new(
            &field.on_host::<f64, IxDyn>("field")?,
            times.on_host::<f64, Ix1>("times")?,
        )?;
        Ok(Some(match &self.decay {
            Some(decay) => model.with_decay(&decay.on_host::<f64, IxDyn>("decay")?)?,
            None => model,
        }))
    }

    pub fn frames(&self) -> Result<Option<Frames>> {
        let of = |frames: &DlpackArray| {
            Ok(Frames::new(
                &frames.on_host::<usize, Ix1>("frames")?.to_vec(),
            )?)
        };
        self.frames.as_ref().map(of).transpose()
    }

    pub fn basis<T: Real>(&self) -> Result<Option<ArrayView2<'_, Complex<T>>>> {
        self.basis
            .as_ref()
            .map(|basis| basis.on_host("basis"))
            .transpose()
    }
}
