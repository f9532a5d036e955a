//! The plan behind `larmor.torch`: a batch of items, whose maps come with each call.

use std::sync::Mutex;

use larmor::mri::SenseBatch;
use larmor::{Complex, Device, DeviceArray, Real, Units};
use pyo3::prelude::*;

use crate::arguments::CommonArguments;
use crate::arrays::{DlpackArray, Typed};
use crate::failure::{Failure, Result};
use crate::plan::Direction;
use crate::threads::{locked, pooled, pooled_on_cpu};

/// What Python can ask of either precision.
trait Untyped: Send {
    fn set_points(&mut self, points: &DlpackArray, units: &Units) -> Result<()>;
    fn apply(
        &mut self,
        direction: Direction,
        input: &DlpackArray,
        maps: Option<&DlpackArray>,
        out: &DlpackArray,
    ) -> Result<()>;
}

impl<T: Real + Typed> Untyped for SenseBatch<T> {
    fn set_points(&mut self, points: &DlpackArray, units: &Units) -> Result<()> {
        if points.holds::<f32>() {
            points.read::<f32, _>("points", &points.place, |points| {
                Ok(self.set_points(&points, units)?)
            })
        } else {
            points.read::<f64, _>("points", &points.place, |points| {
                Ok(self.set_points(&points, units)?)
            })
        }
    }

    fn apply(
        &mut self,
        direction: Direction,
        input: &DlpackArray,
        maps: Option<&DlpackArray>,
        out: &DlpackArray,
    ) -> Result<()> {
        let device = &input.place;
        for entry in 0..input.shape.first().copied().unwrap_or(0) {
            // One set of points serves all entries.
            let item = if self.items() == 1 { 0 } else { entry };
            let mut apply = |maps: Option<&DeviceArray<Complex<T>>>| {
                input.entry(entry)?.read("x", device, |x| {
                    out.entry(entry)?
                        .write("out", device, |out| match (direction, maps) {
                            (Direction::Normal, Some(maps)) => {
                                self.normal_into(item, maps, &x, out)
                            }
                            (Direction::Adjoint, _) => self.adjoint_into(item, maps, &x, out),
                            _ => self.forward_into(item, maps, &x, out),
                        })
                })
            };
            match maps {
                Some(maps) => maps
                    .entry(entry)?
                    .read("maps", device, |maps| apply(Some(&maps)))?,
                None => apply(None)?,
            }
        }
        Ok(())
    }
}

#[pyclass(frozen, module = "larmor._core")]
pub struct Batch {
    device: Device,
    units: Units,
    /// Locked only outside the pool, whose threads may take up another call while they wait.
    batch: Mutex<Box<dyn Untyped>>,
}

impl Batch {
    /// `first` is the array on whose `stream` the work is ordered.
    fn run(
        &self,
        py: Python<'_>,
        (first, stream): (&DlpackArray, Option<usize>),
        work: impl FnOnce(&mut dyn Untyped) -> Result<()> + Send,
    ) -> Result<()> {
        py.detach(|| {
            let mut guard = locked(&self.batch);
            let batch = &mut **guard;
            first.on_stream(stream, || pooled_on_cpu(&self.device, || work(batch)))
        })
    }
}

#[pymethods]
impl Batch {
    /// It is planned for points like those of `common`.
    #[new]
    fn new(
        py: Python<'_>,
        common: CommonArguments,
        is_double: bool,
        tolerance: Option<f64>,
        coils: usize,
        stream: Option<usize>,
    ) -> Result<Self> {
        let settings = common.with_tolerance(tolerance);
        let plan = || -> Result<Box<dyn Untyped>> {
            Ok(if is_double {
                Box::new(SenseBatch::new(settings.nufft::<f64>(Some(coils))?))
            } else {
                Box::new(SenseBatch::new(settings.nufft::<f32>(Some(coils))?))
            })
        };
        py.detach(|| {
            Ok(Self {
                batch: common.points.on_stream(stream, || pooled(plan))?.into(),
                device: common.device_for(is_double)?,
                units: common.units()?,
            })
        })
    }

    fn set_points(&self, py: Python<'_>, points: DlpackArray, stream: Option<usize>) -> Result<()> {
        self.run(py, (&points, stream), |batch| {
            batch.set_points(&points, &self.units)
        })
    }

    /// The arrays have an entry for each item, and `out` overlaps no other.
    fn apply(
        &self,
        py: Python<'_>,
        direction: &str,
        input: DlpackArray,
        maps: Option<DlpackArray>,
        out: DlpackArray,
        stream: Option<usize>,
    ) -> Result<()> {
        let direction = match (direction, &maps) {
            ("forward", _) => Direction::Forward,
            ("adjoint", _) => Direction::Adjoint,
            ("normal", Some(_)) => Direction::Normal,
            _ => {
                return Err(Failure::of_value(format!(
                    "there is no direction {direction:?}"
                )));
            }
        };
        self.run(py, (&input, stream), |batch| {
            batch.apply(direction, &input, maps.as_ref(), &out)
        })
    }
}
