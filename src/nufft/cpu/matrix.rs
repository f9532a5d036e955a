//! The interpolation matrix and its adjoint for one group of coils, tile by tile.

use std::ops::Range;

use num_complex::Complex;

use super::kernels::{Block, Footprint};
use super::points::Points;
use super::schedule::{Piece, Source};
use super::tiling::{Tiling, add_run, carry, copy_run};
use super::values::{Upcoming, Values};
use super::weights::{BLOCK, Weights, Window};
use crate::Result;
use crate::cpu::simd::{Lane, Simd, Vector, kernel};
use crate::cpu::{Disjoint, HostMemory, Team};
use crate::fft::cpu::Layout;

/// How many reals of the grid one task clears.
const CLEARED_AT_ONCE: usize = 1 << 15;

pub(super) struct Matrix<'a, T, S> {
    pub simd: S,
    pub tiling: &'a Tiling,
    pub window: &'a Window<T>,
    pub points: &'a Points<T>,
    pub layout: &'a Layout,
    pub values: Values,
}

/// One thread's working memory.
struct Scratch<'a, T: Lane, S: Simd> {
    weights: [Weights<'a, T, S>; 2],
    vectors: &'a mut [Vector<T, S>; BLOCK],
    /// A local copy of a tile.
    tile: &'a mut [T],
}

/// The size of the memory that a team must lend to [`Matrix`].
pub(super) fn scratch_bytes<T: Lane, S: Simd>(tile_reals: usize) -> usize {
    (2 * Weights::<T, S>::REALS + BLOCK * Vector::<T, S>::LANES + 2 * tile_reals) * size_of::<T>()
}

impl<T: Lane, S: Simd> Matrix<'_, T, S> {
    fn tile_reals(&self) -> usize {
        self.tiling.local_cells() * self.layout.cell_reals()
    }

    /// The scratch memory, and room for a second tile.
    fn scratch<'a>(&self, memory: &'a mut HostMemory) -> (Scratch<'a, T, S>, &'a mut [T]) {
        let mut rest: &mut [T] = memory.as_mut_slice();
        let mut take = |reals| {
            rest.split_off_mut(..reals)
                .expect("the pool is sized by `scratch_bytes`")
        };
        let mut weights = [(); 2].map(|()| Weights::new(self.simd, take(Weights::<T, S>::REALS)));
        self.window.prepare(&mut weights);
        let vectors = Vector::view(self.simd, take(BLOCK * Vector::<T, S>::LANES));
        let vectors = &mut vectors.as_chunks_mut().0[0];
        let tile = take(self.tile_reals());
        (
            Scratch {
                weights,
                vectors,
                tile,
            },
            take(self.tile_reals()),
        )
    }

    /// Computes the weights of at most [`BLOCK`] samples.
    #[inline(always)]
    fn block<'a>(
        &'a self,
        samples: Range<usize>,
        weights: &'a mut [Weights<'_, T, S>; 2],
        start: *const Complex<T>,
    ) -> Block<'a, T, S> {
        let (simd, lanes, cell_reals) =
            (self.simd, Vector::<T, S>::LANES, self.layout.cell_reals());
        let ([planes, rows, width], strides) = (self.tiling.widths, self.tiling.local_strides());
        let complex = matches!(self.window, Window::Stored(_));
        self.window
            .fill(simd, self.points, samples.start, samples.len(), weights);
        if cell_reals < lanes {
            for part in &mut weights[..1 + usize::from(complex)] {
                part.arrange(simd, width, cell_reals, samples.len());
            }
        }
        Block {
            simd,
            footprint: Footprint {
                planes,
                rows,
                vectors: (width * cell_reals).div_ceil(lanes),
                plane_stride: strides[0] * cell_reals,
                row_stride: strides[1] * cell_reals,
                cell_reals,
                complex,
            },
            upcoming: Upcoming {
                shape: self.values,
                start,
                indices: &self.points.indices[samples.end..].as_chunks().0[0],
            },
            cells: &self.points.cells[samples],
            weights,
        }
    }

    pub fn interpolate(
        &self,
        team: Team<'_>,
        grid: &[T],
        samples: &mut [Complex<T>],
    ) -> Result<()> {
        let (simd, pieces, samples) = (
            self.simd,
            &self.points.schedule.pieces,
            Disjoint::new(samples),
        );
        team.run(pieces.len(), |task, memory| {
            let (
                Scratch {
                    mut weights,
                    vectors,
                    tile,
                },
                _,
            ) = self.scratch(memory);
            self.load_tile(pieces[task].tile, grid, tile);
            for block in blocks(pieces[task].samples.clone()) {
                self.block(block.clone(), &mut weights, samples.as_ptr())
                    .interpolate(tile, vectors);
                // SAFETY: each sample is in one piece.
                unsafe {
                    self.values
                        .scatter(simd, vectors, &self.points.indices[block], &samples)
                };
            }
        })
    }

    fn load_tile(&self, tile: usize, grid: &[T], local: &mut [T]) {
        if self.layout.cell_reals() < Vector::<T, S>::LANES {
            // Overhanging cells have the weight zero, which would not cancel a stale NaN.
            local.fill(T::zero());
        }
        kernel!(self.simd, {
            self.tiling.for_runs(
                self.layout,
                tile,
                #[inline(always)]
                |from, to, len| {
                    copy_run(self.simd, &grid[from..][..len], &mut local[to..][..len]);
                },
            );
        })
    }

    /// Overwrites `grid`. `partials` has room for a local copy for each shared piece.
    pub fn spread(
        &self,
        team: Team<'_>,
        samples: &[Complex<T>],
        partials: &mut [T],
        grid: &mut [T],
    ) -> Result<()> {
        let (schedule, tile_reals) = (&self.points.schedule, self.tile_reals());
        let (reals, grid, slots) = (grid.len(), Disjoint::new(grid), Disjoint::new(partials));
        team.run(reals.div_ceil(CLEARED_AT_ONCE), |task, _| {
            let first = task * CLEARED_AT_ONCE;
            // SAFETY: each task has its own part.
            unsafe { grid.part(first, CLEARED_AT_ONCE.min(reals - first)) }.fill(T::zero());
        })?;
        team.run(schedule.shared.len(), |slot, memory| {
            let sums = self.spread_piece(&schedule.pieces[schedule.shared[slot]], samples, memory);
            // SAFETY: each task has its own slot.
            unsafe { slots.part(slot * tile_reals, tile_reals) }.copy_from_slice(sums);
        })?;
        schedule.colours.iter().try_for_each(|sources| {
            team.run(sources.len(), |task, memory| {
                let (piece, sums) = match &sources[task] {
                    &Source::Piece(piece) => (
                        piece,
                        self.spread_piece(&schedule.pieces[piece], samples, memory),
                    ),
                    Source::Shared(slots) => {
                        let partials = &partials[slots.start * tile_reals..slots.end * tile_reals];
                        (schedule.shared[slots.start], self.merge(partials, memory))
                    }
                };
                // SAFETY: tiles of one colour reach no cell in common.
                unsafe { self.add_tile(schedule.pieces[piece].tile, sums, &grid) };
            })
        })
    }

    /// A piece's sums, as a local copy of its tile.
    fn spread_piece<'a>(
        &self,
        piece: &Piece,
        samples: &[Complex<T>],
        memory: &'a mut HostMemory,
    ) -> &'a [T] {
        let (
            Scratch {
                mut weights,
                vectors,
                tile,
            },
            totals,
        ) = self.scratch(memory);
        let compensated = !piece.carries.is_empty();
        tile.fill(T::zero());
        if compensated {
            totals.fill(T::zero());
        }
        let mut start = piece.samples.start;
        for end in piece
            .carries
            .iter()
            .map(|&end| end as usize)
            .chain([piece.samples.end])
        {
            for block in blocks(std::mem::replace(&mut start, end)..end) {
                self.values.gather(
                    self.simd,
                    samples,
                    &self.points.indices[block.clone()],
                    vectors,
                );
                self.block(block, &mut weights, samples.as_ptr())
                    .spread(vectors, tile);
            }
            if compensated {
                carry(self.simd, tile, totals);
            }
        }
        if compensated { totals } else { tile }
    }

    /// The compensated sum of several local copies.
    fn merge<'a>(&self, partials: &[T], memory: &'a mut HostMemory) -> &'a [T] {
        let (Scratch { tile, .. }, totals) = self.scratch(memory);
        tile.fill(T::zero());
        totals.fill(T::zero());
        for partial in partials.chunks_exact(tile.len()) {
            tile.iter_mut()
                .zip(partial)
                .for_each(|(sum, &term)| *sum += term);
            carry(self.simd, tile, totals);
        }
        totals
    }

    /// # Safety
    /// Nothing else may use the cells that the tile reaches.
    unsafe fn add_tile(&self, tile: usize, local: &[T], grid: &Disjoint<'_, T>) {
        kernel!(self.simd, {
            self.tiling.for_runs(
                self.layout,
                tile,
                #[inline(always)]
                |to, from, len| {
                    // SAFETY: the caller owns these cells.
                    add_run(self.simd, &local[from..][..len], unsafe {
                        grid.part(to, len)
                    });
                },
            );
        })
    }
}

fn blocks(samples: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let end = samples.end;
    samples
        .step_by(BLOCK)
        .map(move |first| first..end.min(first + BLOCK))
}
