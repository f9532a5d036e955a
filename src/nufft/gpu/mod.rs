//! The engine that runs kernels.
//!
//! [`tuning`] picks a [`tiling`] from the [`candidates`] by a [`trial`] with the [`model`] of its time, and [`source`] makes its [`kernels`].
//! [`sort`] turns the caller's [`points`] into the [`matrix`]. [`workspace`] holds the grid.

mod candidates;
mod fixed_point;
mod geometry;
mod grid;
mod group;
mod kernels;
mod matrix;
mod model;
mod plane;
mod points;
mod prefix_sum;
mod reorder;
mod runs;
mod sort;
mod source;
mod tensor;
#[cfg(test)]
mod tests;
mod tiling;
mod trial;
mod tuning;
mod workspace;

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};

use self::kernels::{Kernels, Sweep};
use self::matrix::{Gains, Matrix, Sorted};
use self::points::{Unsorted, with_uploaded};
use self::sort::Sorter;
use self::tuning::Tuning;
use self::workspace::{Needs, Workspace};
use super::Interleaving;
use super::engine::{Engine, Estimate, Problem};
use super::points::GpuRows;
use super::rows::Rows;
use super::window::Polynomial;
use crate::array::Buffer;
use crate::backend::{Arg, Capabilities, FITTING, Gpu};
use crate::fft::gpu::{Direction, Fft, Layout};
use crate::lock::locked;
use crate::{Device, Error, Result, Units};

pub(super) fn estimate(capabilities: &Capabilities, problem: &Problem) -> Estimate {
    Tuning::choose(capabilities, problem).estimate
}

/// Estimates for problems that differ a little from this one, with no new search for their tiling.
pub(super) fn estimates_about<'a>(
    capabilities: &'a Capabilities,
    problem: &Problem,
) -> impl Fn(&Problem) -> Estimate + use<'a> {
    let tuning = Tuning::choose(capabilities, problem);
    move |other| match tuning.adapted(capabilities, other) {
        Some(adapted) => adapted.estimate,
        None => estimate(capabilities, other),
    }
}

/// The most that a plan must allocate, wherever its samples lie.
pub(super) fn needed_bytes(capabilities: &Capabilities, problem: &Problem) -> u64 {
    let tuning = Tuning::choose(capabilities, problem);
    let Tuning {
        tiling,
        coils,
        estimate,
        ..
    } = tuning;
    let usage = tuning.fft_usage(problem);
    let layout = Layout::new(&problem.axes, tiling.lanes);
    let fft = Fft::bytes(capabilities, problem.precision, &problem.axes, &layout);
    let reaches = if usage.skips_corners {
        layout.reach_count() * size_of::<u32>()
    } else {
        0
    };
    estimate.bytes as u64
        + (reaches
            + Fft::counter_bytes(&problem.axes, usage)
            + fft * (coils / tiling.lanes)
            + Sorter::bytes(capabilities, problem, &tiling)) as u64
}

fn count(value: usize) -> Arg<'static> {
    Arg::value(value as u32)
}

fn wide(value: usize) -> Arg<'static> {
    Arg::value(value as u64)
}

fn gpu_of(device: &Device) -> &Gpu {
    device.gpu().expect("this engine is only planned for a GPU")
}

pub(super) struct GpuEngine {
    device: Device,
    batch: usize,
    tuning: Tuning,
    layout: Layout,
    fft: Fft,
    kernels: Kernels,
    /// For frames whose entries are interleaved. Such an order is compiled in, so that others pay nothing for it.
    interleaved: HashMap<usize, Kernels>,
    sorter: Sorter,
    /// One for each frame.
    matrices: Vec<Matrix>,
    workspace: Mutex<Workspace>,
}

impl GpuEngine {
    /// With no frame yet. There is a polynomial for each axis, unless weights are stored.
    pub fn new(device: &Device, problem: &Problem, polynomials: &[Polynomial]) -> Result<Self> {
        let gpu = gpu_of(device);
        let tuning = Tuning::choose(gpu.capabilities(), problem);
        let layout = Layout::new(&problem.axes, tuning.tiling.lanes);
        let ((fft, kernels), sorter) = rayon::join(
            || {
                rayon::join(
                    || {
                        Fft::plan(
                            gpu,
                            problem.precision,
                            &problem.axes,
                            &layout,
                            tuning.fft_usage(problem),
                        )
                    },
                    || {
                        Kernels::load(
                            gpu,
                            problem,
                            polynomials,
                            &tuning,
                            &layout,
                            &Interleaving::none(),
                        )
                    },
                )
            },
            || Sorter::new(gpu, problem.precision, &tuning, &layout),
        );
        Ok(Self {
            device: device.clone(),
            batch: problem.batch,
            fft: fft?,
            kernels: kernels?,
            interleaved: HashMap::new(),
            sorter: sorter?,
            matrices: Vec::new(),
            workspace: Mutex::new(Workspace::empty(gpu)?),
            tuning,
            layout,
        })
    }

    /// Gives a frame coordinates from this GPU, as [`Self::set_points`] does. The frame after the last is added.
    pub fn set_gpu_points(
        &mut self,
        frame: usize,
        problem: &Problem,
        polynomials: &[Polynomial],
        rows: &GpuRows,
        units: &Units,
    ) -> Result<bool> {
        let frames = self.matrices.len();
        if frame == frames {
            let mut matrix =
                Matrix::allocate(gpu_of(&self.device), problem, &self.tuning, &self.layout)?;
            matrix.gains = Gains::of_polynomials(polynomials);
            self.matrices.push(matrix);
        }
        let points = Unsorted::coordinates(&rows.values, rows.precision, units);
        let outcome = self.set_points(frame, problem, &points);
        if !matches!(outcome, Ok(true)) {
            self.matrices.truncate(frames);
        }
        outcome
    }

    /// Takes other samples of the same problem. It stays as it is if memory is short, or if it
    /// returns false because a coordinate is invalid.
    fn set_points(
        &mut self,
        frame: usize,
        problem: &Problem,
        points: &Unsorted<'_>,
    ) -> Result<bool> {
        let gpu = gpu_of(&self.device);
        let Some(survey) = self.sorter.survey(gpu, problem, points)? else {
            return Ok(false);
        };
        let needs = Needs {
            residue: problem.reproducible || survey.has_crowds(),
            sorted_samples: problem.samples * usize::from(self.tuning.makes_copy(survey.order)),
        };
        (self.workspace()).provide(
            gpu,
            problem,
            self.tuning.coils,
            &self.layout,
            &self.fft,
            needs,
        )?;
        let matrix = &mut self.matrices[frame];
        if matrix.sorted.capacity() < problem.samples {
            matrix.sorted = Sorted::allocate(gpu, problem, &self.tuning, problem.samples)?;
        }
        matrix.is_whole = false;
        self.interleaved.remove(&frame);
        (self.sorter).sort(problem, points, survey, matrix)?;
        matrix.is_whole = true;
        Ok(true)
    }

    fn matrix(&self, frame: usize) -> Result<&Matrix> {
        let lost = "the device failed while the plan took its points; set them again";
        let matrix = &self.matrices[frame];
        (matrix.is_whole.then_some(matrix))
            .ok_or_else(|| Error::driver("running a transform", lost))
    }

    fn kernels(&self, frame: usize) -> &Kernels {
        self.interleaved.get(&frame).unwrap_or(&self.kernels)
    }

    /// Held while a transform is queued, so that two never interleave.
    fn workspace(&self) -> MutexGuard<'_, Workspace> {
        locked(&self.workspace)
    }
}

/// The transforms of the first `coils`, which may be fewer than the batch.
impl GpuEngine {
    pub fn forward_of(
        &self,
        coils: usize,
        frame: usize,
        images: &Buffer,
        samples: &mut Buffer,
    ) -> Result<()> {
        let (images, samples, matrix) = (images.gpu()?, samples.gpu()?, self.matrix(frame)?);
        let workspace = &*self.workspace();
        for coils in workspace.sweeps(coils) {
            let (grid, scratch, reaches) =
                (&workspace.grid, &workspace.scratch, matrix.reaches.as_ref());
            self.fft.run(
                Direction::Forward,
                images,
                coils.clone(),
                grid,
                scratch,
                reaches,
            )?;
            self.kernels(frame).interpolate(&Sweep {
                matrix,
                workspace,
                samples,
                coils,
            })?;
        }
        Ok(())
    }

    pub fn adjoint_of(
        &self,
        coils: usize,
        frame: usize,
        samples: &Buffer,
        images: &mut Buffer,
    ) -> Result<()> {
        let (images, samples, matrix) = (images.gpu()?, samples.gpu()?, self.matrix(frame)?);
        let mut workspace = self.workspace();
        for coils in workspace.sweeps(coils) {
            workspace.clear(&coils)?;
            self.kernels(frame).spread(&Sweep {
                matrix,
                workspace: &workspace,
                samples,
                coils: coils.clone(),
            })?;
            workspace.residue_is_zero = true;
            let (grid, scratch, reaches) =
                (&workspace.grid, &workspace.scratch, matrix.reaches.as_ref());
            self.fft
                .run(Direction::Adjoint, images, coils, grid, scratch, reaches)?;
        }
        Ok(())
    }
}

impl Engine for GpuEngine {
    fn forward(&self, frame: usize, images: &Buffer, samples: &mut Buffer) -> Result<()> {
        self.forward_of(self.batch, frame, images, samples)
    }

    fn adjoint(&self, frame: usize, samples: &Buffer, images: &mut Buffer) -> Result<()> {
        self.adjoint_of(self.batch, frame, samples, images)
    }

    fn set_rows(&mut self, frame: usize, problem: &Problem, rows: &Rows<'_>) -> Result<()> {
        let device = self.device.clone();
        let gpu = gpu_of(&device);
        let gains = Gains::of(gpu, problem, rows)?;
        let take = |points: &Unsorted<'_>| self.set_points(frame, problem, points);
        // The host has checked these points.
        if !with_uploaded(gpu, problem.precision, rows, take)? {
            return Err(Error::driver("sorting samples", "the device refused one"));
        }
        self.matrices[frame].gains = gains;
        Ok(())
    }

    fn add_frame(&mut self, problem: &Problem, rows: &Rows<'_>) -> Result<()> {
        let (frame, gpu) = (self.matrices.len(), gpu_of(&self.device));
        (self.matrices).push(Matrix::allocate(gpu, problem, &self.tuning, &self.layout)?);
        (self.set_rows(frame, problem, rows)).inspect_err(|_| self.matrices.truncate(frame))
    }

    fn interleave(
        &mut self,
        frame: usize,
        problem: &Problem,
        rows: &Rows<'_>,
        interleaving: Interleaving,
    ) -> Result<bool> {
        // Any other order would cost a look into a table for each value.
        if !interleaving.is_in_order() {
            return Ok(false);
        }
        let (gpu, tuning) = (gpu_of(&self.device), &self.tuning);
        let kernels = Kernels::load(
            gpu,
            problem,
            rows.polynomials(),
            tuning,
            &self.layout,
            &interleaving,
        );
        match kernels {
            // The plan's work-groups are settled, so the caller reorders the samples instead.
            Err(Error::Driver {
                operation: FITTING, ..
            }) => Ok(false),
            kernels => {
                self.interleaved.insert(frame, kernels?);
                Ok(true)
            }
        }
    }
}
