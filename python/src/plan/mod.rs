//! A planned operator, as Python holds it.

mod planned;

use std::sync::{Mutex, PoisonError, RwLock};

use larmor::num_complex::Complex64;
use larmor::{Device, Units};
use planned::{Contents, Planned, Settings, Untyped};
use pyo3::prelude::*;

use crate::arguments::{CommonArguments, SignalModel};
use crate::arrays::Lent;
use crate::failure::Result;
use crate::threads::{pooled, pooled_on_cpu};

#[derive(Clone, Copy)]
enum Direction {
    Forward,
    Adjoint,
    Normal,
}

#[pyclass(frozen, module = "larmor._core")]
pub struct Plan {
    device: Device,
    units: Units,
    /// Locked only outside the pool, whose threads may take up another call while they wait.
    planned: RwLock<Box<dyn Untyped>>,
    /// Under a memory limit, calls run one at a time, because the pool's threads cannot wait for the
    /// plan's scratch memory.
    one_at_a_time: Option<Mutex<()>>,
}

impl Plan {
    /// `first` is the array on whose `stream` the work is ordered.
    fn new(
        py: Python<'_>,
        settings: Settings<'_>,
        (first, stream): (&Lent, Option<usize>),
        plan: impl FnOnce(Settings<'_>) -> Result<Box<dyn Untyped>> + Send,
    ) -> Result<Self> {
        let common = settings.common;
        py.detach(|| {
            Ok(Self {
                planned: (first.on_stream(stream, || pooled(|| plan(settings)))?).into(),
                device: common.device()?,
                units: common.units()?,
                one_at_a_time: common.has_memory_limit().then(Mutex::default),
            })
        })
    }

    fn with<R>(&self, work: impl FnOnce(&dyn Untyped) -> R) -> R {
        let _guard = self.one_at_a_time.as_ref().map(Mutex::lock);
        work(&**self.planned.read().unwrap_or_else(PoisonError::into_inner))
    }

    fn change(&self, work: impl FnOnce(&mut dyn Untyped) -> Result<()> + Send) -> Result<()> {
        let mut guard = self.planned.write().unwrap_or_else(PoisonError::into_inner);
        let planned = &mut **guard;
        pooled(|| work(planned))
    }

    fn apply(
        &self,
        direction: Direction,
        input: &Lent,
        out: &Lent,
        stream: Option<usize>,
    ) -> Result<()> {
        out.check_beside("out", input)?;
        self.with(|planned| {
            if matches!(direction, Direction::Normal) && !planned.has_normal() {
                pooled(|| planned.plan_normal())?;
            }
            input.on_stream(stream, || {
                pooled_on_cpu(&self.device, || planned.apply(direction, input, out))
            })
        })
    }
}

#[pymethods]
impl Plan {
    #[staticmethod]
    fn nufft(
        py: Python<'_>,
        common: CommonArguments,
        is_double: bool,
        tolerance: Option<f64>,
        batch: Option<usize>,
        is_differentiable: bool,
        stream: Option<usize>,
    ) -> Result<Self> {
        let settings = Settings {
            common: &common,
            tolerance,
        };
        let plan = |settings: Settings<'_>| {
            if is_double {
                Planned::<f64>::nufft(settings, batch, is_differentiable)
            } else {
                Planned::<f32>::nufft(settings, batch, is_differentiable)
            }
        };
        Self::new(py, settings, (&common.points, stream), plan)
    }

    #[staticmethod]
    fn sense(
        py: Python<'_>,
        common: CommonArguments,
        model: SignalModel,
        tolerance: Option<f64>,
        maps: Lent,
        stream: Option<usize>,
    ) -> Result<Self> {
        let settings = Settings {
            common: &common,
            tolerance,
        };
        let plan = |settings: Settings<'_>| {
            if maps.holds::<Complex64>() {
                Planned::<f64>::sense(settings, &model, &maps)
            } else {
                Planned::<f32>::sense(settings, &model, &maps)
            }
        };
        Self::new(py, settings, (&maps, stream), plan)
    }

    #[staticmethod]
    fn type3(
        py: Python<'_>,
        common: CommonArguments,
        positions: Lent,
        is_double: bool,
        tolerance: Option<f64>,
        batch: Option<usize>,
        stream: Option<usize>,
    ) -> Result<Self> {
        let settings = Settings {
            common: &common,
            tolerance,
        };
        let plan = |settings: Settings<'_>| {
            if is_double {
                Planned::<f64>::type3(settings, &positions, batch)
            } else {
                Planned::<f32>::type3(settings, &positions, batch)
            }
        };
        Self::new(py, settings, (&common.points, stream), plan)
    }

    fn contents(&self, py: Python<'_>) -> Result<Contents> {
        py.detach(|| self.with(|planned| pooled(|| planned.contents())))
    }

    fn device(&self) -> String {
        self.device.to_string()
    }

    fn shapes(&self, py: Python<'_>) -> [Vec<usize>; 2] {
        py.detach(|| self.with(|planned| planned.shapes()))
    }

    fn forward(&self, py: Python<'_>, x: Lent, out: Lent, stream: Option<usize>) -> Result<()> {
        py.detach(|| self.apply(Direction::Forward, &x, &out, stream))
    }

    fn adjoint(&self, py: Python<'_>, y: Lent, out: Lent, stream: Option<usize>) -> Result<()> {
        py.detach(|| self.apply(Direction::Adjoint, &y, &out, stream))
    }

    fn normal(&self, py: Python<'_>, x: Lent, out: Lent, stream: Option<usize>) -> Result<()> {
        py.detach(|| self.apply(Direction::Normal, &x, &out, stream))
    }

    fn gradient(
        &self,
        py: Python<'_>,
        images: Lent,
        samples: Lent,
        out: Lent,
        stream: Option<usize>,
    ) -> Result<()> {
        let gradient = |planned: &dyn Untyped| {
            pooled_on_cpu(&self.device, || planned.gradient(&images, &samples, &out))
        };
        py.detach(|| images.on_stream(stream, || self.with(gradient)))
    }

    fn set_points(&self, py: Python<'_>, points: Lent, stream: Option<usize>) -> Result<()> {
        py.detach(|| {
            points.on_stream(stream, || {
                self.change(|planned| planned.set_points(&points, &self.units))
            })
        })
    }

    fn set_weights(&self, py: Python<'_>, weights: Option<Lent>) -> Result<()> {
        py.detach(|| self.change(|planned| planned.set_weights(weights.as_ref())))
    }
}
