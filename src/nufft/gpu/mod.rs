//! The engine that runs kernels.
//!
//! [`tuning`] picks a [`tiling`] by the [`model`] of its time, and [`source`] makes its [`kernels`].
//! The [`matrix`] is the samples as [`sort`] orders them and [`work`] cuts them into launches.
//! [`workspace`] holds the grid.

mod kernels;
mod matrix;
mod model;
mod sort;
mod source;
mod tiling;
mod tuning;
mod work;
mod workspace;

use std::sync::{Mutex, MutexGuard, PoisonError};

use self::kernels::{Kernels, Sweep};
use self::matrix::Matrix;
use self::tuning::Tuning;
use self::workspace::Workspace;
use super::engine::{Engine, Problem};
use super::rows::Rows;
use crate::Result;
use crate::array::Buffer;
use crate::backend::{Capabilities, Gpu};
use crate::fft::gpu::{Fft, Layout};

pub(super) fn cost(capabilities: &Capabilities, problem: &Problem) -> f64 {
    Tuning::choose(capabilities, problem).seconds
}

pub(super) struct GpuEngine {
    batch: usize,
    tuning: Tuning,
    layout: Layout,
    fft: Fft,
    kernels: Kernels,
    matrix: Matrix,
    workspace: Mutex<Workspace>,
}

impl GpuEngine {
    pub fn new(gpu: &Gpu, problem: &Problem, rows: &Rows<'_>) -> Result<Self> {
        let tuning = Tuning::choose(gpu.capabilities(), problem);
        let layout = Layout::new(&problem.axes, tuning.tiling.lanes);
        let matrix = Matrix::new(gpu, problem, rows, &tuning, &layout)?;
        let (fft, kernels) = rayon::join(
            || Fft::plan(gpu, problem.precision, &problem.axes, &layout),
            || Kernels::load(gpu, problem, rows, &tuning, &layout),
        );
        let (fft, kernels) = (fft?, kernels?);
        let workspace = Workspace::new(gpu, problem, &layout, &fft, &matrix.needs)?;
        Ok(Self {
            batch: problem.batch,
            tuning,
            layout,
            fft,
            kernels,
            matrix,
            workspace: Mutex::new(workspace),
        })
    }

    /// Takes other samples of the same problem, or else stays as it is.
    pub fn set_rows(&mut self, gpu: &Gpu, problem: &Problem, rows: &Rows<'_>) -> Result<()> {
        let tuning = Tuning {
            item_samples: tuning::item_samples(gpu.capabilities(), problem, self.layout.lanes),
            ..self.tuning
        };
        let matrix = Matrix::new(gpu, problem, rows, &tuning, &self.layout)?;
        if !self.workspace().serves(&matrix.needs) {
            let larger = Workspace::new(gpu, problem, &self.layout, &self.fft, &matrix.needs)?;
            self.workspace = Mutex::new(larger);
        }
        self.matrix = matrix;
        Ok(())
    }

    /// Held while a transform is queued, so that two never interleave.
    fn workspace(&self) -> MutexGuard<'_, Workspace> {
        (self.workspace.lock()).unwrap_or_else(PoisonError::into_inner)
    }
}

impl Engine for GpuEngine {
    fn forward(&self, images: &Buffer, samples: &mut Buffer) -> Result<()> {
        let (images, samples) = (images.gpu()?, samples.gpu()?);
        let workspace = &*self.workspace();
        for coils in workspace.sweeps(self.batch) {
            (self.fft).forward(images, coils.clone(), &workspace.grid, &workspace.scratch)?;
            self.kernels.interpolate(&Sweep {
                matrix: &self.matrix,
                workspace,
                samples,
                coils,
            })?;
        }
        Ok(())
    }

    fn adjoint(&self, samples: &Buffer, images: &mut Buffer) -> Result<()> {
        let (images, samples) = (images.gpu()?, samples.gpu()?);
        let mut workspace = self.workspace();
        for coils in workspace.sweeps(self.batch) {
            workspace.clear(&coils)?;
            self.kernels.spread(&Sweep {
                matrix: &self.matrix,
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
