//! The transform on the host.
//!
//! Coils go through in groups, with a group's coils side by side in each cell of the grid. Samples
//! are sorted into tiles, and a thread works in a small local copy of one tile at a time. The order
//! of every sum is fixed by the plan, so all plans are reproducible.

mod bins;
mod cost;
mod footprint;
mod grouping;
mod kernels;
mod local;
mod locate;
mod matrix;
mod one_coil;
mod records;
mod schedule;
mod sharing;
mod sort;
#[cfg(test)]
mod tests;
mod tiling;
mod values;
mod weights;

use std::ops::Range;

use bins::Bins;
use fearless_simd::Level;
use grouping::Grouping;
use matrix::Matrix;
use num_complex::Complex;
use records::Records;
use schedule::Schedule;
use sharing::{BlockBytes, Sharing};
use sort::Sort;
use values::Values;
use weights::Window;

use super::Interleaving;
use super::engine::{Engine, Estimate, Problem};
use super::rows::Rows;
use crate::array::Buffer;
use crate::budget::Budget;
use crate::cpu::simd::{Lane, Simd, Vector, with_simd};
use crate::cpu::{Disjoint, Pool, Team};
use crate::fft::cpu::{Fft, SERIAL_SECONDS, host_lanes};
use crate::scalar::Precision;
use crate::{Device, Result};

pub(super) fn plan(device: &Device, problem: &Problem, rows: &Rows<'_>) -> Result<Box<dyn Engine>> {
    plan_at(Level::new(), device, problem, rows, &cost::best_grouping)
}

/// `choose` groups the batch, given the reals in a vector.
fn plan_at(
    level: Level,
    device: &Device,
    problem: &Problem,
    rows: &Rows<'_>,
    choose: &dyn Fn(&Problem, usize) -> Grouping,
) -> Result<Box<dyn Engine>> {
    with_simd!(level, simd => match problem.precision {
        Precision::Single => CpuEngine::<f32, _>::boxed(simd, device, problem, rows, choose),
        Precision::Double => CpuEngine::<f64, _>::boxed(simd, device, problem, rows, choose),
    })
}

/// On one thread.
pub(super) fn estimate(problem: &Problem) -> Estimate {
    let lanes = host_lanes(problem.precision);
    cost::estimate(problem, &cost::best_grouping(problem, lanes), lanes)
}

/// The most that a plan allocates, wherever its samples lie.
pub(super) fn needed_bytes(problem: &Problem) -> Result<u64> {
    with_simd!(Level::new(), simd => match problem.precision {
        Precision::Single => CpuEngine::<f32, _>::needed_bytes(simd, problem),
        Precision::Double => CpuEngine::<f64, _>::needed_bytes(simd, problem),
    })
}

struct CpuEngine<T, S> {
    simd: S,
    device: Device,
    pixels: usize,
    grouping: Grouping,
    sharing: Sharing,
    /// One for each layout.
    ffts: Vec<Fft<T, S>>,
    window: Window<T>,
    frames: Vec<Frame<T>>,
    grids: Pool,
    /// The partial sums of shared tiles, for each grid.
    partials: Pool,
    /// See [`BlockBytes::long_line`].
    long_lines: Pool,
    scratch: Pool,
}

/// All that depends on where the samples lie.
struct Frame<T> {
    samples: usize,
    interleaving: Interleaving,
    serial: bool,
    records: Records<T>,
    schedule: Schedule,
}

/// What one group of coils runs with.
struct Group<'a, T, S> {
    coils: Range<usize>,
    fft: &'a Fft<T, S>,
    fft_team: Team<'a>,
    matrix: Matrix<'a, T, S>,
    team: Team<'a>,
    grid: &'a mut [T],
}

impl<T: Lane, S: Simd> CpuEngine<T, S> {
    /// One for each layout.
    fn ffts(
        simd: S,
        budget: &Budget,
        problem: &Problem,
        grouping: &Grouping,
    ) -> Result<Vec<Fft<T, S>>> {
        let axes = grouping::ordered(&problem.axes);
        (grouping.layouts.iter())
            .map(|&layout| Fft::new(simd, budget, &axes, layout))
            .collect()
    }

    fn block_bytes(problem: &Problem, grouping: &Grouping, ffts: &[Fft<T, S>]) -> BlockBytes {
        let of_matrix = matrix::scratch_bytes::<T, S>(grouping.tile_reals());
        let of_fft = ffts.iter().map(Fft::scratch_bytes).fold(0, usize::max);
        let (scratch, long_line) = if of_fft > of_matrix && ffts.iter().all(Fft::is_serial) {
            (of_matrix, of_fft)
        } else {
            (of_matrix.max(of_fft), 0)
        };
        let partials = Schedule::most_shared(problem.samples) * grouping.tile_reals();
        let records = Records::<T>::new(Device::cpu().budget(), problem.row_reals());
        BlockBytes {
            records: records.missing_bytes(problem.samples),
            grid: grouping.grid_reals().saturating_mul(size_of::<T>()),
            partials: partials * size_of::<T>(),
            long_line,
            scratch,
        }
    }

    fn needed_bytes(simd: S, problem: &Problem) -> Result<u64> {
        let grouping = cost::best_grouping(problem, Vector::<T, S>::LANES);
        let tables = Budget::unlimited("cpu");
        let ffts = Self::ffts(simd, &tables, problem, &grouping)?;
        // This figure picks the design of a reproducible plan, so it must not depend on the threads.
        let threads = Sharing::new(problem, &grouping, 0).threads(problem.reproducible);
        Ok(tables.held() + Self::block_bytes(problem, &grouping, &ffts).total(threads))
    }

    fn boxed(
        simd: S,
        device: &Device,
        problem: &Problem,
        rows: &Rows<'_>,
        choose: &dyn Fn(&Problem, usize) -> Grouping,
    ) -> Result<Box<dyn Engine>> {
        let (grouping, budget) = (choose(problem, Vector::<T, S>::LANES), device.budget());
        let grid_bytes = grouping.grid_reals().saturating_mul(size_of::<T>());
        device.make_room(grid_bytes as u64)?;
        let ffts = Self::ffts(simd, budget, problem, &grouping)?;
        let bytes = Self::block_bytes(problem, &grouping, &ffts);
        let least_bytes = cost::estimate(problem, &grouping, Vector::<T, S>::LANES).bytes;
        let available = device.available_bytes()?;
        let mut sharing = Sharing::new(
            problem,
            &grouping,
            available.saturating_sub(least_bytes as u64),
        );
        if problem.reproducible {
            sharing = bytes.fitted(sharing, available);
        }
        let mut plan = Box::new(Self {
            simd,
            device: device.clone(),
            pixels: problem.axes.iter().map(|axis| axis.modes).product(),
            sharing,
            grouping,
            ffts,
            window: Window::new(&problem.axes, rows),
            frames: Vec::new(),
            grids: Pool::new(budget, bytes.grid, 0)?,
            partials: Pool::new(budget, 0, 0)?,
            long_lines: Pool::new(budget, bytes.long_line, 0)?,
            scratch: Pool::new(budget, bytes.scratch, 0)?,
        });
        plan.add_frame(problem, rows)?;
        Ok(plan)
    }

    /// Grows the pools so that running allocates nothing. `records` more bytes must fit as well.
    fn reserve(&mut self, serial: bool, shared_pieces: usize, records: u64) -> Result<()> {
        let (outer, inner) = self.sharing.threads(serial);
        let partial_bytes = shared_pieces * self.grouping.tile_reals() * size_of::<T>();
        // The system hands out pages when they are first written, so the blocks are checked together.
        // Scratch memory is large only for long lines, and then there are few tasks to use it.
        let used_scratch = self.scratch.block_bytes() as u64 + 4 * self.grids.block_bytes() as u64;
        self.device.make_room(
            records
                + self.grids.missing_bytes(outer)
                + self.long_lines.missing_bytes(outer)
                + outer as u64 * partial_bytes as u64
                + (self.scratch.missing_bytes(outer * inner)).min(outer as u64 * used_scratch),
        )?;
        if partial_bytes > self.partials.block_bytes() {
            self.partials = Pool::new(
                self.device.budget(),
                partial_bytes,
                outer.max(self.partials.blocks()),
            )?;
        }
        self.partials.reserve(outer)?;
        self.long_lines.reserve(outer)?;
        self.grids.reserve(outer)?;
        self.grids.commit();
        self.scratch.reserve(outer * inner)
    }

    fn for_groups(
        &self,
        frame: &Frame<T>,
        run: &(dyn Fn(Group<'_, T, S>) -> Result<()> + Sync),
    ) -> Result<()> {
        let _guard = self.grids.lock();
        let (outer, inner) = self.sharing.threads(frame.serial);
        // With a run for every thread already, waiting for helpers would only start more of them,
        // each with a grid.
        let inner = if self.grids.lent() >= inner { 1 } else { inner };
        let fft_team = match self.long_lines.block_bytes() {
            0 => self.scratch.team(inner),
            _ => self.long_lines.team(1),
        };
        let all = || {
            let team = self.grids.team(outer);
            team.try_run(self.grouping.len(), &|index, memory| {
                let (place, coils) = self.grouping.group(index);
                let layout = &self.grouping.layouts[place];
                let (samples, reals) = (frame.samples, layout.cell_reals());
                let values = Values::new(coils.clone(), samples, &frame.interleaving, reals);
                let matrix = Matrix {
                    simd: self.simd,
                    tiling: &self.grouping.tiling,
                    window: &self.window,
                    records: &frame.records,
                    schedule: &frame.schedule,
                    layout,
                    values,
                };
                run(Group {
                    coils,
                    fft: &self.ffts[place],
                    fft_team,
                    matrix,
                    team: self.scratch.team(inner),
                    grid: &mut memory.as_mut_slice()[..layout.reals()],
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

impl<T: Lane, S: Simd> Engine for CpuEngine<T, S> {
    fn set_rows(&mut self, frame: usize, problem: &Problem, rows: &Rows<'_>) -> Result<()> {
        let (simd, tiling) = (self.simd, &self.grouping.tiling.clone());
        let serial = cost::seconds(problem, &self.grouping, Vector::<T, S>::LANES) < SERIAL_SECONDS;
        let sort = Sort::count(simd, problem, rows, tiling)?;
        let mut schedule = Schedule::new(tiling, &sort.ends);
        let records = self.frames[frame].records.missing_bytes(problem.samples);
        self.reserve(serial, schedule.shared.len(), records)?;
        let frame = &mut self.frames[frame];
        // The old records are overwritten, so nothing may fail after this.
        sort.write(simd, &mut frame.records)?;
        schedule.insert_carries(simd, tiling, &frame.records, problem.plain_terms);
        if cost::bins_pay(problem, &self.grouping, Vector::<T, S>::LANES) {
            Bins::new(tiling, size_of::<Complex<T>>()).sort(&schedule, &mut frame.records);
        }
        (frame.samples, frame.serial, frame.schedule) = (problem.samples, serial, schedule);
        frame.interleaving = Interleaving::none();
        Ok(())
    }

    fn add_frame(&mut self, problem: &Problem, rows: &Rows<'_>) -> Result<()> {
        let frame = self.frames.len();
        self.frames.push(Frame {
            samples: 0,
            interleaving: Interleaving::none(),
            serial: true,
            records: Records::new(self.device.budget(), self.window.record_values()),
            schedule: Schedule::default(),
        });
        (self.set_rows(frame, problem, rows)).inspect_err(|_| self.frames.truncate(frame))
    }

    fn interleave(
        &mut self,
        frame: usize,
        _: &Problem,
        _: &Rows<'_>,
        interleaving: Interleaving,
    ) -> Result<bool> {
        let frame = &mut self.frames[frame];
        let is_first = frame.interleaving == Interleaving::none();
        if is_first {
            (frame.records).move_indices(frame.samples, |sample| interleaving.offset(sample));
            frame.interleaving = interleaving;
        }
        Ok(is_first)
    }

    fn forward(&self, frame: usize, images: &Buffer, samples: &mut Buffer) -> Result<()> {
        let images: &[Complex<T>] = images.host()?;
        let samples = Disjoint::new(samples.host_mut()?);
        let frame = &self.frames[frame];
        self.for_groups(frame, &|group| {
            let Group {
                coils, team, grid, ..
            } = group;
            group.fft.forward(
                group.fft_team,
                &images[coils.start * self.pixels..coils.end * self.pixels],
                grid,
            )?;
            // SAFETY: each group has its own coils.
            unsafe { group.matrix.interpolate(team, grid, &samples) }
        })
    }

    fn adjoint(&self, frame: usize, samples: &Buffer, images: &mut Buffer) -> Result<()> {
        let samples: &[Complex<T>] = samples.host()?;
        let images = Disjoint::new(images.host_mut()?);
        let frame = &self.frames[frame];
        self.for_groups(frame, &|group| {
            let Group {
                coils, team, grid, ..
            } = group;
            (self.partials).lend(|partials| {
                group
                    .matrix
                    .spread(team, samples, partials.as_mut_slice(), grid)
            })?;
            // SAFETY: each group has its own coils.
            let images =
                unsafe { images.part(coils.start * self.pixels, coils.len() * self.pixels) };
            group.fft.adjoint(group.fft_team, grid, images)
        })
    }
}
