//! The transform on the host.
//!
//! Coils go through in groups, with a group's coils side by side in each cell of the grid. Samples
//! are sorted into tiles, and a thread works in a small local copy of one tile at a time. The order
//! of every sum is fixed by the plan, so all plans are reproducible.

mod cost;
mod footprint;
mod grouping;
mod kernels;
mod local;
mod locate;
mod matrix;
mod points;
mod schedule;
#[cfg(test)]
mod tests;
mod tiling;
mod values;
mod weights;

use std::ops::Range;

use fearless_simd::Level;
use grouping::Grouping;
use matrix::Matrix;
use num_complex::Complex;
use points::Points;
use values::Values;
use weights::Window;

use super::engine::{Engine, Problem};
use super::rows::Rows;
use crate::Result;
use crate::array::Buffer;
use crate::cpu::simd::{Lane, Simd, Vector, with_simd};
use crate::cpu::{Disjoint, Pool, Team, check_available};
use crate::fft::cpu::Fft;
use crate::scalar::Precision;

/// A transform estimated to be shorter than this is not worth waking other threads for.
const SERIAL_SECONDS: f64 = 1e-4;

/// With grids this small, each thread takes whole groups and has a grid of its own.
const PRIVATE_GRID_BYTES: usize = 1 << 20;

pub(super) fn plan(problem: &Problem, rows: &Rows<'_>) -> Result<Box<dyn Engine>> {
    plan_at(Level::new(), problem, rows)
}

fn plan_at(level: Level, problem: &Problem, rows: &Rows<'_>) -> Result<Box<dyn Engine>> {
    with_simd!(level, simd => match problem.precision {
        Precision::Single => Plan::<f32, _>::boxed(simd, problem, rows),
        Precision::Double => Plan::<f64, _>::boxed(simd, problem, rows),
    })
}

/// The estimated seconds of one forward and one adjoint transform on one thread.
pub(super) fn cost(problem: &Problem) -> f64 {
    fn vector_bytes<S: Simd>(_: S) -> usize {
        size_of::<Vector<f32, S>>()
    }
    let bytes = with_simd!(Level::new(), simd => vector_bytes(simd));
    cost::seconds(problem, bytes / problem.precision.real_bytes())
}

struct Plan<T, S> {
    simd: S,
    batch: usize,
    pixels: usize,
    samples: usize,
    serial: bool,
    grouping: Grouping,
    fft: Fft<T, S>,
    /// For a last group with a layout of its own.
    last_fft: Option<Fft<T, S>>,
    window: Window<T>,
    points: Points<T>,
    /// A grid, and after it the partial sums of shared tiles.
    grids: Pool,
    scratch: Pool,
}

/// What one group of coils runs with.
struct Group<'a, T, S> {
    coils: Range<usize>,
    fft: &'a Fft<T, S>,
    matrix: Matrix<'a, T, S>,
    team: Team<'a>,
    grid: &'a mut [T],
    partials: &'a mut [T],
}

impl<T: Lane, S: Simd> Plan<T, S> {
    fn boxed(simd: S, problem: &Problem, rows: &Rows<'_>) -> Result<Box<dyn Engine>> {
        let lanes = Vector::<T, S>::LANES;
        let grouping = Grouping::new(problem, lanes);
        let Grouping { full, last, .. } = grouping;
        let grid_reals = full.reals().max(last.reals());
        check_available(grid_reals as u64 * size_of::<T>() as u64)?;
        let points = Points::new(simd, problem, rows, &grouping.tiling)?;
        let axes = grouping::ordered(&problem.axes);
        let fft = Fft::new(simd, &axes, full)?;
        let last_fft = (last.coils != full.coils)
            .then(|| Fft::new(simd, &axes, last))
            .transpose()?;

        let tile_reals = grouping.tiling.local_cells() * full.cell_reals();
        let grid_bytes = (grid_reals + points.schedule.shared.len() * tile_reals) * size_of::<T>();
        let scratch_bytes = (last_fft.iter().chain([&fft]).map(Fft::scratch_bytes))
            .fold(matrix::scratch_bytes::<T, S>(tile_reals), usize::max);
        let serial = cost::seconds(problem, lanes) < SERIAL_SECONDS;
        let (outer, inner) = threads(&grouping, serial, size_of::<T>());
        // The system hands out pages when they are first written, so the blocks are checked together.
        // Scratch memory is large only for long lines, and then there are few tasks to use it.
        let (grid, scratch) = (grid_bytes as u64, scratch_bytes as u64);
        check_available(outer as u64 * (grid + (inner as u64 * scratch).min(scratch + 4 * grid)))?;
        Ok(Box::new(Self {
            simd,
            batch: problem.batch,
            pixels: problem.axes.iter().map(|axis| axis.modes).product(),
            samples: problem.samples,
            serial,
            grouping,
            fft,
            last_fft,
            window: Window::new(&problem.axes, rows),
            points,
            grids: Pool::new(grid_bytes, outer)?,
            scratch: Pool::new(scratch_bytes, outer * inner)?,
        }))
    }

    fn for_groups(&self, run: &(dyn Fn(Group<'_, T, S>) -> Result<()> + Sync)) -> Result<()> {
        let Grouping {
            full,
            last,
            count,
            tiling,
        } = &self.grouping;
        // With a run for every thread already, waiting for helpers would only start more of them,
        // each with a grid.
        let serial = self.serial || self.grids.lent() >= rayon::current_num_threads();
        let (outer, inner) = threads(&self.grouping, serial, size_of::<T>());
        let all = || {
            self.grids.team(outer).try_run(*count, &|index, memory| {
                let (layout, fft) = match &self.last_fft {
                    Some(fft) if index + 1 == *count => (last, fft),
                    _ => (full, &self.fft),
                };
                let coils = index * full.coils..self.batch.min((index + 1) * full.coils);
                let (grid, partials) = memory.as_mut_slice().split_at_mut(layout.reals());
                let values = Values {
                    samples: self.samples,
                    coils: coils.len(),
                    cell_reals: layout.cell_reals(),
                };
                let matrix = Matrix {
                    simd: self.simd,
                    tiling,
                    window: &self.window,
                    points: &self.points,
                    layout,
                    values,
                };
                run(Group {
                    coils,
                    fft,
                    matrix,
                    team: self.scratch.team(inner),
                    grid,
                    partials,
                })
            })
        };
        // Entering the pool once spares the calling thread a sleep and a wake-up for each pass.
        if inner > 1 {
            rayon::scope(|_| all())
        } else {
            all()
        }
    }
}

/// How many threads take groups, and how many work within each group.
fn threads(grouping: &Grouping, serial: bool, real_bytes: usize) -> (usize, usize) {
    let threads = if serial {
        1
    } else {
        rayon::current_num_threads()
    };
    let small = grouping.full.reals() * real_bytes <= PRIVATE_GRID_BYTES;
    let balanced = grouping.count.is_multiple_of(threads) || grouping.count >= 4 * threads;
    if small && balanced {
        (threads, 1)
    } else {
        (1, threads)
    }
}

impl<T: Lane, S: Simd> Engine for Plan<T, S> {
    fn forward(&self, images: &Buffer, samples: &mut Buffer) -> Result<()> {
        let images: &[Complex<T>] = images.host()?;
        let samples = Disjoint::new(samples.host_mut()?);
        self.for_groups(&|Group {
                              coils,
                              fft,
                              matrix,
                              team,
                              grid,
                              ..
                          }| {
            fft.forward(
                team,
                &images[coils.start * self.pixels..coils.end * self.pixels],
                grid,
            )?;
            // SAFETY: each group has its own coils.
            let samples =
                unsafe { samples.part(coils.start * self.samples, coils.len() * self.samples) };
            matrix.interpolate(team, grid, samples)
        })
    }

    fn adjoint(&self, samples: &Buffer, images: &mut Buffer) -> Result<()> {
        let samples: &[Complex<T>] = samples.host()?;
        let images = Disjoint::new(images.host_mut()?);
        self.for_groups(&|Group {
                              coils,
                              fft,
                              matrix,
                              team,
                              grid,
                              partials,
                          }| {
            matrix.spread(
                team,
                &samples[coils.start * self.samples..coils.end * self.samples],
                partials,
                grid,
            )?;
            // SAFETY: each group has its own coils.
            let images =
                unsafe { images.part(coils.start * self.pixels, coils.len() * self.pixels) };
            fft.adjoint(team, grid, images)
        })
    }
}
