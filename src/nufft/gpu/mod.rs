//! The engine that runs kernels.
//!
//! [`tuning`] picks a [`tiling`] by the [`model`] of its time, and [`source`] makes its kernels.
//! [`sort`] orders the samples, [`work`] cuts them into launches, which [`matrix`] runs, and
//! [`workspace`] holds the grid.

mod matrix;
mod model;
mod sort;
mod source;
mod tiling;
mod tuning;
mod work;
mod workspace;

use std::sync::{Mutex, MutexGuard, PoisonError};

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

pub(super) fn plan(gpu: &Gpu, problem: &Problem, rows: &Rows<'_>) -> Result<Box<dyn Engine>> {
    let tuning = Tuning::choose(gpu.capabilities(), problem);
    let layout = Layout::new(&problem.axes, tuning.tiling.lanes);
    let knobs = crate::knob::get(); // KNOB
    crate::knob::NOTE.set(tuning.note(gpu.capabilities(), problem)); // KNOB
    let (fft, matrix) = rayon::join(
        || {
            crate::knob::set_knobs(&knobs);
            Fft::plan(gpu, problem.precision, &problem.axes, &layout)
        },
        || {
            crate::knob::set_knobs(&knobs);
            Matrix::new(gpu, problem, rows, &tuning, &layout)
        },
    );
    let (fft, matrix) = (fft?, matrix?);
    let workspace = Workspace::new(gpu, problem, &layout, &fft, &matrix.needs)?;
    Ok(Box::new(GpuEngine {
        batch: problem.batch,
        fft,
        matrix,
        workspace: Mutex::new(workspace),
    }))
}

struct GpuEngine {
    batch: usize,
    fft: Fft,
    matrix: Matrix,
    workspace: Mutex<Workspace>,
}

impl GpuEngine {
    /// Held while a transform is queued, so that two never interleave.
    fn workspace(&self) -> MutexGuard<'_, Workspace> {
        self.workspace
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

impl Engine for GpuEngine {
    fn forward(&self, images: &Buffer, samples: &mut Buffer) -> Result<()> {
        let workspace = self.workspace();
        for coils in workspace.sweeps(self.batch) {
            if !crate::knob::skip() {
                // KNOB
                (self.fft).forward(
                    images.gpu()?,
                    coils.clone(),
                    &workspace.grid,
                    &workspace.scratch,
                )?;
            } // KNOB
            self.matrix
                .interpolate(&workspace, samples.gpu()?, &coils)?;
        }
        Ok(())
    }

    fn adjoint(&self, samples: &Buffer, images: &mut Buffer) -> Result<()> {
        let mut workspace = self.workspace();
        for coils in workspace.sweeps(self.batch) {
            self.matrix.spread(samples.gpu()?, &mut workspace, &coils)?;
            if crate::knob::skip() {
                continue;
            } // KNOB
            (self.fft).adjoint(&workspace.grid, images.gpu()?, coils, &workspace.scratch)?;
        }
        Ok(())
    }
}
