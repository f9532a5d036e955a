//! The engine that runs kernels.
//!
//! [`tuning`] picks a [`tiling`] by the [`model`] of its time, and [`source`] makes its [`kernels`].
//! [`sort`] turns the caller's [`points`] into the [`matrix`]. [`workspace`] holds the grid.

mod fixed_point;
mod geometry;
mod kernels;
mod matrix;
mod model;
mod points;
mod prefix_sum;
mod reorder;
mod sort;
mod source;
mod tiling;
mod tuning;
mod workspace;

use std::sync::{Mutex, MutexGuard, PoisonError};

use self::kernels::{Kernels, Sweep};
use self::matrix::{Gains, Matrix, Sorted, Work};
pub(super) use self::points::Points;
use self::points::with_uploaded;
use self::sort::Sorter;
use self::tuning::Tuning;
use self::workspace::{Needs, Workspace};
use super::engine::{Engine, Problem};
use super::rows::Rows;
use crate::array::Buffer;
use crate::backend::{Arg, Capabilities, Gpu};
use crate::fft::gpu::{Fft, Layout};
use crate::{Error, Result};

pub(super) fn cost(capabilities: &Capabilities, problem: &Problem) -> f64 {
    Tuning::choose(capabilities, problem).seconds
}

fn count(value: usize) -> Arg<'static> {
    Arg::value(value as u32)
}

fn wide(value: usize) -> Arg<'static> {
    Arg::value(value as u64)
}

pub(super) struct GpuEngine {
    batch: usize,
    tuning: Tuning,
    layout: Layout,
    fft: Fft,
    kernels: Kernels,
    sorter: Sorter,
    matrix: Matrix,
    /// False after the device failed in the middle of a sort.
    matrix_is_whole: bool,
    workspace: Mutex<Workspace>,
}

impl GpuEngine {
    pub fn new(gpu: &Gpu, problem: &Problem, rows: &Rows<'_>) -> Result<Self> {
        let tuning = Tuning::choose(gpu.capabilities(), problem);
        let layout = Layout::new(&problem.axes, tuning.tiling.lanes);
        let ((fft, kernels), sorter) = rayon::join(
            || {
                rayon::join(
                    || Fft::plan(gpu, problem.precision, &problem.axes, &layout),
                    || Kernels::load(gpu, problem, rows, &tuning, &layout),
                )
            },
            || Sorter::new(gpu, problem.precision, tuning.tiling, &layout),
        );
        let mut engine = Self {
            batch: problem.batch,
            fft: fft?,
            kernels: kernels?,
            sorter: sorter?,
            matrix: Matrix {
                sorted: Sorted::allocate(gpu, problem, &tuning, problem.samples)?,
                work: Work::allocate(gpu, 0)?,
                gains: Gains::Shared(0.0),
            },
            matrix_is_whole: false,
            workspace: Mutex::new(Workspace::empty(gpu)?),
            tuning,
            layout,
        };
        engine.set_rows(gpu, problem, rows)?;
        Ok(engine)
    }

    /// Takes other samples of the same problem, which the host has checked.
    pub fn set_rows(&mut self, gpu: &Gpu, problem: &Problem, rows: &Rows<'_>) -> Result<()> {
        let gains = Gains::of(gpu, problem, rows)?;
        let take = |points: &Points<'_>| self.set_points(gpu, problem, points);
        if !with_uploaded(gpu, problem.precision, rows, take)? {
            return Err(Error::driver("sorting samples", "the device refused one"));
        }
        self.matrix.gains = gains;
        Ok(())
    }

    /// Takes other samples of the same problem. It stays as it is if memory is short, or if it
    /// returns false because a coordinate is invalid.
    pub fn set_points(
        &mut self,
        gpu: &Gpu,
        problem: &Problem,
        points: &Points<'_>,
    ) -> Result<bool> {
        let Some(survey) = self.sorter.survey(gpu, problem, points)? else {
            return Ok(false);
        };
        let needs = Needs {
            residue: problem.reproducible || survey.has_crowds(),
            sorted_samples: problem.samples * usize::from(self.tuning.reorders()),
        };
        (self.workspace()).provide(gpu, problem, &self.layout, &self.fft, needs)?;
        if self.matrix.sorted.capacity() < problem.samples {
            self.matrix.sorted = Sorted::allocate(gpu, problem, &self.tuning, problem.samples)?;
        }
        self.matrix_is_whole = false;
        (self.sorter).sort(problem, points, survey, &mut self.matrix)?;
        self.matrix_is_whole = true;
        Ok(true)
    }

    fn matrix(&self) -> Result<&Matrix> {
        let lost = "the device failed while the plan took its points; set them again";
        (self.matrix_is_whole.then_some(&self.matrix))
            .ok_or_else(|| Error::driver("running a transform", lost))
    }

    /// Held while a transform is queued, so that two never interleave.
    fn workspace(&self) -> MutexGuard<'_, Workspace> {
        (self.workspace.lock()).unwrap_or_else(PoisonError::into_inner)
    }
}

impl Engine for GpuEngine {
    fn forward(&self, images: &Buffer, samples: &mut Buffer) -> Result<()> {
        let (images, samples, matrix) = (images.gpu()?, samples.gpu()?, self.matrix()?);
        let workspace = &*self.workspace();
        for coils in workspace.sweeps(self.batch) {
            (self.fft).forward(images, coils.clone(), &workspace.grid, &workspace.scratch)?;
            self.kernels.interpolate(&Sweep {
                matrix,
                workspace,
                samples,
                coils,
            })?;
        }
        Ok(())
    }

    fn adjoint(&self, samples: &Buffer, images: &mut Buffer) -> Result<()> {
        let (images, samples, matrix) = (images.gpu()?, samples.gpu()?, self.matrix()?);
        let mut workspace = self.workspace();
        for coils in workspace.sweeps(self.batch) {
            workspace.clear(&coils)?;
            self.kernels.spread(&Sweep {
                matrix,
                workspace: &workspace,
                samples,
                coils: coils.clone(),
            })?;
            workspace.residue_is_zero = true;
            (self.fft).adjoint(&workspace.grid, images, coils, &workspace.scratch)?;
        }
        Ok(())
    }
}
