//! An engine behind the checks that every call needs.

use std::marker::PhantomData;

use super::design::Design;
use super::engine::{Engine, Estimate, MAX_COUNT, Problem};
use super::gpu::GpuEngine;
use super::points::Points;
use super::rows::Rows;
use super::{cpu, gpu};
use crate::error::{bounded_product, check_count};
use crate::fft::Axis;
use crate::{Complex, Device, DeviceArray, Error, Real, Result};

/// A guess at what a plan and one coil take for each sample, for use before there is a plan. In 3D and
/// `f32` a GPU holds 20 bytes of sorted rows, 24 of coordinates while it sorts, a value and a weight.
pub(crate) const BYTES_PER_SAMPLE: f64 = 64.0;

/// What [`Nufft`](super::Nufft) and [`Pell`](super::Pell) have in common.
pub(super) struct CheckedEngine<T> {
    pub device: Device,
    pub shape: Vec<usize>,
    pub widths: Vec<usize>,
    pub batch: usize,
    /// How many each frame has.
    pub samples: Vec<usize>,
    /// What the caller's documentation calls the array that is not the samples.
    pub grid_name: &'static str,
    pub engine: AnyEngine,
    precision: PhantomData<T>,
}

/// Only a GPU sorts points where they are, and takes host arrays some coils at a time.
pub(super) enum AnyEngine {
    Cpu(Box<dyn Engine>),
    Gpu(Box<GpuEngine>),
}

impl AnyEngine {
    fn get(&self) -> &dyn Engine {
        match self {
            Self::Cpu(engine) => &**engine,
            Self::Gpu(engine) => &**engine,
        }
    }

    pub fn get_mut(&mut self) -> &mut dyn Engine {
        match self {
            Self::Cpu(engine) => &mut **engine,
            Self::Gpu(engine) => &mut **engine,
        }
    }
}

pub(super) fn estimate(device: &Device, problem: &Problem) -> Estimate {
    match device.gpu() {
        Some(gpu) => gpu::estimate(gpu.capabilities(), problem),
        None => cpu::estimate(problem),
    }
}

/// What planners minimise: the time, unless memory is short.
pub(super) fn cost(device: &Device, problem: &Problem) -> f64 {
    problem.allowance.cost(estimate(device, problem))
}

/// The same, but sooner, for problems that differ a little from this one.
pub(super) fn costs_about<'a>(
    device: &'a Device,
    problem: &Problem,
) -> impl Fn(&Problem) -> f64 + use<'a> {
    let on_gpu = device
        .gpu()
        .map(|gpu| gpu::estimates_about(gpu.capabilities(), problem));
    move |other| match &on_gpu {
        Some(estimate) => other.allowance.cost(estimate(other)),
        None => cost(device, other),
    }
}

/// The most that a plan must allocate, wherever its samples lie.
pub(super) fn needed_bytes(device: &Device, problem: &Problem) -> Result<u64> {
    match device.gpu() {
        Some(gpu) => Ok(gpu::needed_bytes(gpu.capabilities(), problem)),
        None => cpu::needed_bytes(problem),
    }
}

/// Refuses a batch that is empty, or whose arrays could not be indexed.
pub(super) fn check_batch(batch: usize, shape: &[usize], samples: usize) -> Result<()> {
    check_count("batch", batch)?;
    bounded_product("the batch", [batch], MAX_COUNT)?;
    let pixels = bounded_product("the number of pixels", shape.iter().copied(), MAX_COUNT)?;
    let elements = [batch, pixels.max(samples)];
    bounded_product("the number of elements", elements, isize::MAX as usize / 16).map(drop)
}

/// Refuses at once what could not work even one coil at a time.
pub(super) fn check_fits(device: &Device, problem: &Problem) -> Result<()> {
    let cells: usize = problem.axes.iter().map(Axis::padded).product();
    if let Some(gpu) = device.gpu() {
        gpu.require(problem.precision)?;
    }
    device.make_room(cells as u64 * problem.precision.complex_bytes() as u64)
}

impl<T: Real> CheckedEngine<T> {
    pub fn new(
        device: &Device,
        problem: &Problem,
        rows: &Rows<'_>,
        grid_name: &'static str,
    ) -> Result<Self> {
        let engine = match device.gpu() {
            Some(_) => {
                let mut engine =
                    device.fitting(|device| GpuEngine::new(device, problem, rows.polynomials()))?;
                engine.add_frame(problem, rows)?;
                AnyEngine::Gpu(Box::new(engine))
            }
            None => AnyEngine::Cpu(cpu::plan(device, problem, rows)?),
        };
        let mut plan = Self::without_frames(engine, device, problem, grid_name);
        plan.set_count(0, problem.samples);
        Ok(plan)
    }

    /// A plan for `points` on the host or on a GPU.
    pub fn at(
        device: &Device,
        design: &Design,
        points: &Points<'_>,
        grid_name: &'static str,
    ) -> Result<Self> {
        let problem = &design.problem;
        if device.gpu().is_none() || problem.stored_weights {
            let trajectory = points.on_host()?;
            return Self::new(device, problem, &Rows::of(&trajectory, design)?, grid_name);
        }
        let polynomials = design.polynomials();
        let engine = device.fitting(|device| GpuEngine::new(device, problem, &polynomials))?;
        let engine = AnyEngine::Gpu(Box::new(engine));
        let mut plan = Self::without_frames(engine, device, problem, grid_name);
        plan.take_points(0, design, points)?;
        Ok(plan)
    }

    fn without_frames(
        engine: AnyEngine,
        device: &Device,
        problem: &Problem,
        grid_name: &'static str,
    ) -> Self {
        Self {
            device: device.clone(),
            shape: problem.shape(),
            widths: problem.axes.iter().map(|axis| axis.width).collect(),
            batch: problem.batch,
            samples: Vec::new(),
            grid_name,
            engine,
            precision: PhantomData,
        }
    }

    /// Gives a frame other samples of the same problem, or else stays as it is. The frame after the last is added.
    pub fn set_rows(&mut self, frame: usize, problem: &Problem, rows: &Rows<'_>) -> Result<()> {
        if frame == self.samples.len() {
            self.engine.get_mut().add_frame(problem, rows)?;
        } else {
            self.engine.get_mut().set_rows(frame, problem, rows)?;
        }
        self.set_count(frame, problem.samples);
        Ok(())
    }

    fn set_count(&mut self, frame: usize, samples: usize) {
        self.samples.resize(self.samples.len().max(frame + 1), 0);
        self.samples[frame] = samples;
    }

    /// Like [`Self::set_rows`], for points on the host or on a GPU.
    pub fn set_points(
        &mut self,
        frame: usize,
        design: &mut Design,
        points: &Points<'_>,
    ) -> Result<()> {
        self.with_sample_count(design, points.len(), |plan, design| {
            plan.take_points(frame, design, points)
        })
    }

    /// Calls `change` with the design for so many samples. Afterwards the design is that of frame 0
    /// again, whether or not `change` succeeded.
    pub fn with_sample_count<R>(
        &mut self,
        design: &mut Design,
        samples: usize,
        change: impl FnOnce(&mut Self, &Design) -> Result<R>,
    ) -> Result<R> {
        design.problem.samples = samples;
        let outcome = change(self, design);
        design.problem.samples = self.samples[0];
        outcome
    }

    /// A GPU that has the points and recomputes the weights sorts them where they are.
    fn take_points(&mut self, frame: usize, design: &Design, points: &Points<'_>) -> Result<()> {
        let problem = &design.problem;
        if let (AnyEngine::Gpu(engine), Points::Gpu(rows, units)) = (&mut self.engine, points)
            && rows.is_on(&self.device)
            && !problem.stored_weights
            && engine.set_gpu_points(frame, problem, &design.polynomials(), rows, units)?
        {
            self.set_count(frame, problem.samples);
            return Ok(());
        }
        // The host's check also names a coordinate that the GPU has refused.
        self.set_rows(frame, problem, &Rows::of(&*points.on_host()?, design)?)
    }

    pub fn forward_into(
        &self,
        frame: usize,
        grid: &DeviceArray<Complex<T>>,
        samples: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        self.check_arrays(frame, grid, samples)?;
        self.engine
            .get()
            .forward(frame, grid.buffer(), samples.buffer_mut())
    }

    pub fn adjoint_into(
        &self,
        frame: usize,
        samples: &DeviceArray<Complex<T>>,
        grid: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        self.check_arrays(frame, grid, samples)?;
        self.engine
            .get()
            .adjoint(frame, samples.buffer(), grid.buffer_mut())
    }

    fn check_arrays(
        &self,
        frame: usize,
        grid: &DeviceArray<Complex<T>>,
        samples: &DeviceArray<Complex<T>>,
    ) -> Result<()> {
        self.device.check_holds(self.grid_name, grid.device())?;
        self.device.check_holds("samples", samples.device())?;
        batch_axis(self.batch, self.grid_name, grid.shape(), &self.shape)?;
        let Some(&count) = self.samples.get(frame) else {
            let expected = format!("below {}", self.samples.len());
            return Err(Error::invalid("frame", frame, expected));
        };
        batch_axis(self.batch, "samples", samples.shape(), &[count]).map(drop)
    }
}

/// What precedes `per_coil` in `actual`: the batch or, if that is 1, perhaps nothing.
pub(crate) fn batch_axis<'s>(
    batch: usize,
    argument: &'static str,
    actual: &'s [usize],
    per_coil: &[usize],
) -> Result<&'s [usize]> {
    match actual.strip_suffix(per_coil) {
        Some(axis @ []) if batch == 1 => Ok(axis),
        Some(axis @ [length]) if *length == batch => Ok(axis),
        _ => Err(Error::shape(
            argument,
            actual,
            &[&[batch], per_coil].concat(),
        )),
    }
}
