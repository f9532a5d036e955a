//! The arguments that describe a scan, which all calls share.

use larmor::mri::{Frames, OffResonance};
use larmor::ndarray::{ArrayView2, Ix1, Ix2, IxDyn};
use larmor::{Complex, Device, Real, Trajectory, Units};
use pyo3::prelude::*;

use crate::arrays::Lent;
use crate::failure::{Failure, Result, named};

#[derive(FromPyObject)]
pub struct Scan {
    points: Lent,
    pub shape: Vec<usize>,
    units: String,
    field_of_view: Option<Vec<f64>>,
    device: String,
    memory: Option<u64>,
    pub reproducible: bool,
}

impl Scan {
    pub fn has_memory_limit(&self) -> bool {
        self.memory.is_some()
    }

    pub fn device(&self) -> Result<Device> {
        let device: Device = self.device.parse()?;
        Ok((self.memory).map_or_else(|| device.clone(), |bytes| device.with_memory_limit(bytes)))
    }

    pub fn units(&self) -> Result<Units> {
        let field_of_view = self.field_of_view.clone().unwrap_or_default();
        let units = [
            ("radians", Units::RadiansPerPixel),
            ("cycles-per-pixel", Units::CyclesPerPixel),
            ("cycles-per-fov", Units::CyclesPerFov),
            ("cycles-per-metre", Units::CyclesPerMetre { field_of_view }),
        ];
        let units = named("units", &self.units, &units)?;
        if matches!(units, Units::CyclesPerMetre { .. }) != self.field_of_view.is_some() {
            return Err(Failure::of_value(
                "`field_of_view` goes with the units \"cycles-per-metre\", which need it".into(),
            ));
        }
        Ok(units)
    }

    pub fn trajectory(&self) -> Result<Trajectory> {
        Ok(Trajectory::new(
            self.points.on_host::<f64, Ix2>("points")?,
            self.units()?,
        )?)
    }
}

/// What an encoding holds besides coils.
#[derive(FromPyObject)]
pub struct Model {
    field: Option<Lent>,
    times: Option<Lent>,
    decay: Option<Lent>,
    frames: Option<Lent>,
    basis: Option<Lent>,
}

impl Model {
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
        let of = |frames: &Lent| {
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
