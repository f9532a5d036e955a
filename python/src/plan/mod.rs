//! A planned operator, as Python holds it.

mod penalty;
mod planned;
mod settings;
mod solve;

use std::sync::{Mutex, MutexGuard, PoisonError, RwLock};
use std::thread::{self, ThreadId};

use larmor::num_complex::Complex64;
use larmor::{Device, Units};
use penalty::Session;
use planned::{Contents, Planned, Request, Untyped};
use pyo3::prelude::*;
pub use settings::Settings;
use solve::{History, Problem};

use crate::arguments::{CommonArguments, SignalModel};
use crate::arrays::DlpackArray;
use crate::failure::{Failure, Result};
use crate::threads::{Interrupt, interruptible, locked, pooled, pooled_on_cpu};

#[derive(Clone, Copy)]
pub enum Direction {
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
    /// The threads that wait for a solver, and so hold the locks. Their denoisers must not ask for those again.
    solving: Mutex<Vec<ThreadId>>,
}

impl Plan {
    fn new(
        py: Python<'_>,
        settings: Settings<'_>,
        request: Request<'_>,
        is_double: bool,
        stream: Option<usize>,
    ) -> Result<Self> {
        let common = settings.common;
        let on_gpu = match request {
            Request::Sense(_, maps) => maps,
            _ => &common.points,
        };
        let plan = if is_double {
            Planned::<f64>::boxed
        } else {
            Planned::<f32>::boxed
        };
        py.detach(|| {
            Ok(Self {
                planned: on_gpu
                    .on_stream(stream, || pooled(|| plan(settings, request)))?
                    .into(),
                device: common.device_for(is_double)?,
                units: common.units()?,
                one_at_a_time: common.has_memory_limit().then(Mutex::default),
                solving: Mutex::default(),
            })
        })
    }

    fn solving(&self) -> MutexGuard<'_, Vec<ThreadId>> {
        locked(&self.solving)
    }

    fn check_not_solving(&self) -> Result<()> {
        if self.solving().contains(&thread::current().id()) {
            return Err(Failure::of_value(
                "a denoiser cannot use the operator that is being solved with; give it a copy.deepcopy of that"
                    .into(),
            ));
        }
        Ok(())
    }

    fn with<R>(&self, work: impl FnOnce(&dyn Untyped) -> Result<R>) -> Result<R> {
        self.check_not_solving()?;
        let _guard = self.one_at_a_time.as_ref().map(Mutex::lock);
        work(&**self.planned.read().unwrap_or_else(PoisonError::into_inner))
    }

    fn change(&self, work: impl FnOnce(&mut dyn Untyped) -> Result<()> + Send) -> Result<()> {
        self.check_not_solving()?;
        let mut guard = self.planned.write().unwrap_or_else(PoisonError::into_inner);
        let planned = &mut **guard;
        pooled(|| work(planned))
    }

    fn apply(
        &self,
        direction: Direction,
        input: &DlpackArray,
        out: &DlpackArray,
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
        is_stack: bool,
        stream: Option<usize>,
    ) -> Result<Self> {
        let request = if is_stack {
            Request::Stack(batch)
        } else {
            Request::Nufft(batch)
        };
        Self::new(
            py,
            common.with_tolerance(tolerance),
            request,
            is_double,
            stream,
        )
    }

    #[staticmethod]
    fn sense(
        py: Python<'_>,
        common: CommonArguments,
        model: SignalModel,
        tolerance: Option<f64>,
        maps: DlpackArray,
        stream: Option<usize>,
    ) -> Result<Self> {
        let (request, is_double) = (Request::Sense(&model, &maps), maps.holds::<Complex64>());
        Self::new(
            py,
            common.with_tolerance(tolerance),
            request,
            is_double,
            stream,
        )
    }

    #[staticmethod]
    fn type3(
        py: Python<'_>,
        common: CommonArguments,
        positions: DlpackArray,
        is_double: bool,
        tolerance: Option<f64>,
        batch: Option<usize>,
        stream: Option<usize>,
    ) -> Result<Self> {
        let request = Request::Type3(&positions, batch);
        Self::new(
            py,
            common.with_tolerance(tolerance),
            request,
            is_double,
            stream,
        )
    }

    fn contents(&self, py: Python<'_>) -> Result<Contents> {
        py.detach(|| self.with(|planned| pooled(|| planned.contents())))
    }

    fn device(&self) -> String {
        self.device.to_string()
    }

    fn shapes(&self, py: Python<'_>) -> Result<[Vec<usize>; 2]> {
        py.detach(|| self.with(|planned| Ok(planned.shapes())))
    }

    fn forward(
        &self,
        py: Python<'_>,
        x: DlpackArray,
        out: DlpackArray,
        stream: Option<usize>,
    ) -> Result<()> {
        py.detach(|| self.apply(Direction::Forward, &x, &out, stream))
    }

    fn adjoint(
        &self,
        py: Python<'_>,
        y: DlpackArray,
        out: DlpackArray,
        stream: Option<usize>,
    ) -> Result<()> {
        py.detach(|| self.apply(Direction::Adjoint, &y, &out, stream))
    }

    fn normal(
        &self,
        py: Python<'_>,
        x: DlpackArray,
        out: DlpackArray,
        stream: Option<usize>,
    ) -> Result<()> {
        py.detach(|| self.apply(Direction::Normal, &x, &out, stream))
    }

    fn solve(&self, py: Python<'_>, problem: Problem) -> Result<History> {
        let (interrupt, own) = (Interrupt::default(), thread::current().id());
        let solve = |planned: &dyn Untyped| {
            self.solving().push(own);
            let history = interruptible(&interrupt, |caller| {
                planned.solve(&problem, &Session::new(&interrupt, caller))
            });
            self.solving().retain(|&other| other != own);
            history
        };
        py.detach(|| problem.x.on_stream(problem.stream, || self.with(solve)))
    }

    fn set_points(&self, py: Python<'_>, points: DlpackArray, stream: Option<usize>) -> Result<()> {
        py.detach(|| {
            points.on_stream(stream, || {
                self.change(|planned| planned.set_points(&points, &self.units))
            })
        })
    }

    fn set_weights(&self, py: Python<'_>, weights: Option<DlpackArray>) -> Result<()> {
        py.detach(|| self.change(|planned| planned.set_weights(weights.as_ref())))
    }
}
