//! The interpolation matrix and its adjoint for one group of coils, tile by tile.

use std::ops::Range;

use num_complex::Complex;

use super::footprint::Footprint;
use super::kernels::Block;
use super::local::{Tile, carry};
use super::one_coil::OneCoil;
use super::records::{Fields, Records};
use super::schedule::{Piece, Schedule, Source};
use super::tiling::Tiling;
use super::values::Values;
use super::weights::{BLOCK, Weights, Window};
use crate::Result;
use crate::cpu::simd::{Lane, Simd, Vector};
use crate::cpu::{Disjoint, HostMemory, Team};
use crate::fft::cpu::Layout;

/// How many reals of the grid one task clears.
const CLEARED_AT_ONCE: usize = 1 << 15;

pub(super) struct Matrix<'a, T, S> {
    pub simd: S,
    pub tiling: &'a Tiling,
    pub window: &'a Window<T>,
    pub records: &'a Records<T>,
    pub schedule: &'a Schedule,
    pub layout: &'a Layout,
    pub values: Values,
}

/// One thread's working memory.
struct Scratch<'a, T: Lane, S: Simd> {
    weights: [Weights<'a, T>; 2],
    vectors: &'a mut [Vector<T, S>; BLOCK],
    /// A local copy of a tile.
    tile: &'a mut [T],
}

/// The size of the memory that a team must lend to [`Matrix`].
pub(super) fn scratch_bytes<T: Lane, S: Simd>(tile_reals: usize) -> usize {
    (2 * Weights::<T>::REALS + BLOCK * Vector::<T, S>::LANES + 2 * tile_reals) * size_of::<T>()
}

impl<T: Lane, S: Simd> Matrix<'_, T, S> {
    fn tile_reals(&self) -> usize {
        self.tiling.local_cells() * self.layout.cell_reals()
    }

    /// The scratch memory, and a second tile.
    fn scratch<'a>(&self, memory: &'a mut HostMemory) -> (Scratch<'a, T, S>, &'a mut [T]) {
        let mut rest: &mut [T] = memory.as_mut_slice();
        let mut take = |reals| {
            rest.split_off_mut(..reals)
                .expect("the pool is sized by `scratch_bytes`")
        };
        let vector_cells = Vector::<T, S>::LANES / self.layout.cell_reals();
        let weights = [T::one(), T::zero()].map(|absent| {
            let memory = take(Weights::<T>::REALS);
            Weights::new(memory, absent, self.tiling.widths[2], vector_cells)
        });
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

    fn tile(&self, index: usize) -> Tile<'_> {
        Tile {
            tiling: self.tiling,
            layout: self.layout,
            index,
        }
    }

    fn footprint(&self) -> Footprint {
        let complex = matches!(self.window, Window::Stored(_));
        Footprint::new(self.tiling, self.layout, Vector::<T, S>::LANES, complex)
    }

    /// Starts loading the values of a piece's first samples, which no earlier block asks for.
    fn prefetch_first(&self, piece: &Piece, start: *const Complex<T>) {
        let Range { start: first, end } = piece.samples;
        for fields in self.records.of(first..end.min(first + BLOCK)) {
            self.values.prefetch(start, fields.indices);
        }
    }

    /// Visits `samples` in blocks, each with its weights. The caller's values begin at `start`.
    fn for_blocks(
        &self,
        samples: Range<usize>,
        weights: &mut [Weights<'_, T>; 2],
        start: *const Complex<T>,
        mut visit: impl FnMut(&Block<'_, T, S>, &Fields<'_, T>),
    ) {
        let (simd, footprint) = (self.simd, self.footprint());
        for fields in self.records.of(samples) {
            if footprint.has_one_coil(Vector::<T, S>::LANES) {
                self.window.fill(simd, &fields, weights);
            } else {
                // A core has room for few misses at once, so the next block is asked for in parts.
                let (first, second) = fields.later_indices.split_at(fields.cells.len() / 2);
                self.values.prefetch(start, first);
                self.window.fill(simd, &fields, weights);
                self.values.prefetch(start, second);
            }
            let block = Block {
                simd,
                footprint,
                cells: fields.cells,
                weights,
            };
            visit(&block, &fields);
        }
    }

    /// The kernels for a block, if it has one coil.
    #[inline(always)]
    fn one_coil<'a>(
        &self,
        block: &'a Block<'a, T, S>,
        fields: &'a Fields<'a, T>,
    ) -> Option<OneCoil<'a, T, S>> {
        (block.footprint.has_one_coil(Vector::<T, S>::LANES)).then(|| OneCoil {
            block,
            fields,
            start: self.values.start(),
            axes: self.window.axes(),
        })
    }

    /// # Safety
    /// Nothing else may use this group's values in `samples`.
    pub unsafe fn interpolate(
        &self,
        team: Team<'_>,
        grid: &[T],
        samples: &Disjoint<'_, Complex<T>>,
    ) -> Result<()> {
        let (simd, pieces) = (self.simd, &self.schedule.pieces);
        team.run(pieces.len(), |task, memory| {
            let (
                Scratch {
                    mut weights,
                    vectors,
                    tile,
                },
                _,
            ) = self.scratch(memory);
            let piece = &pieces[task];
            self.prefetch_first(piece, samples.as_ptr());
            self.tile(piece.tile).load(simd, grid, tile);
            self.for_blocks(
                piece.samples.clone(),
                &mut weights,
                samples.as_ptr(),
                |block, fields| {
                    if let Some(block) = self.one_coil(block, fields) {
                        // SAFETY: each sample is in one piece.
                        return unsafe { block.interpolate(tile, samples) };
                    }
                    block.interpolate(tile, vectors);
                    // SAFETY: likewise.
                    unsafe { self.values.scatter(simd, vectors, fields.indices, samples) };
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
        let (schedule, tile_reals) = (self.schedule, self.tile_reals());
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
                unsafe {
                    self.tile(schedule.pieces[piece].tile)
                        .add(self.simd, sums, &grid)
                };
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
        self.prefetch_first(piece, samples.as_ptr());
        let compensated = !piece.carries.is_empty();
        tile.fill(T::zero());
        if compensated {
            totals.fill(T::zero());
        }
        for plain in piece.plain_parts() {
            self.for_blocks(plain, &mut weights, samples.as_ptr(), |block, fields| {
                if let Some(block) = self.one_coil(block, fields) {
                    return block.spread(samples, tile);
                }
                self.values
                    .gather(self.simd, samples, fields.indices, vectors);
                block.spread(vectors, tile);
            });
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
}
