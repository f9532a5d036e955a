//! Interpolation and spreading of one coil with real weights.
//!
//! A sample is so little work here that fetching its value would take as long. So these kernels
//! move the values themselves, and ask for the next block's a few at a time, which arrive while they compute.

use num_complex::Complex;

use super::footprint::{ANY, Footprint};
use super::kernels::Block;
use super::records::Fields;
use super::weights::BLOCK;
use crate::cpu::Disjoint;
use crate::cpu::simd::{Lane, Simd, Vector, kernel, prefetch, with_constant};
use crate::nufft::engine::MAX_WIDTH;

/// How many values are asked for at once. Their addresses are then translated side by side.
const BURST: usize = 4;

/// A block whose footprint [has one coil](Footprint::has_one_coil).
pub(super) struct OneCoil<'a, T: Lane, S: Simd> {
    pub block: &'a Block<'a, T, S>,
    pub fields: &'a Fields<'a, T>,
    /// Where the coil's indices count from.
    pub start: usize,
    /// How many axes there are. The absent ones have no weights.
    pub axes: usize,
}

/// Runs the copy of `$kernel` for the footprint's vectors and rows. `ROWS` of 1 stands for a line.
macro_rules! by_shape {
    ($this:ident.$kernel:ident($($argument:expr),*)) => {{
        let Footprint { vectors, rows, .. } = $this.block.footprint;
        with_constant!(N = vectors, [1 2 3 4 5 6 7 8] up to Self::MAX_VECTORS => {
            if $this.axes == 1 {
                $this.$kernel::<N, 1>($($argument),*)
            } else if const { N <= 2 } && (4..=8).contains(&rows) && Self::is_unrolled(N, rows) {
                with_constant!(ROWS = rows, [4 5 6 7 8] up to 8 => if const { Self::is_unrolled(N, ROWS) } {
                    $this.$kernel::<N, ROWS>($($argument),*)
                })
            } else {
                $this.$kernel::<N, ANY>($($argument),*)
            }
        })
    }};
}

impl<T: Lane, S: Simd> OneCoil<'_, T, S> {
    const LANES: usize = Vector::<T, S>::LANES;
    const CELLS: usize = Self::LANES / 2;
    const MAX_VECTORS: usize = if Self::CELLS > 1 {
        MAX_WIDTH / Self::CELLS
    } else {
        0
    };

    /// Whether the loop over rows is unrolled: for square footprints with rows so short that the loop
    /// would cost as much as its body.
    const fn is_unrolled(vectors: usize, rows: usize) -> bool {
        vectors <= 2 && vectors == rows.div_ceil(Self::CELLS)
    }

    /// # Safety
    /// Nothing else may use these samples of `to`.
    pub unsafe fn interpolate(&self, tile: &[T], to: &Disjoint<'_, Complex<T>>) {
        // SAFETY: the caller's promise.
        unsafe { by_shape!(self.interpolate_shape(tile, to)) }
    }

    /// Adds each sample's value, times its weights, to the tile.
    pub fn spread(&self, from: &[Complex<T>], tile: &mut [T]) {
        by_shape!(self.spread_shape(from, tile));
    }

    /// Each sample's place in the block, its start cell and its index. On the way it asks for the
    /// next block's part of `values`.
    #[inline(always)]
    fn samples(&self, values: *const Complex<T>) -> impl Iterator<Item = (usize, u32, usize)> {
        let (start, fields) = (self.start, self.fields);
        let (len, values) = (fields.cells.len().min(BLOCK), values.wrapping_add(start));
        let (cells, indices) = (&fields.cells[..len], &fields.indices[..len]);
        let later = &fields.later_indices[..len];
        (0..len).map(
            #[inline(always)]
            move |sample| {
                if sample % BURST == 0 {
                    for next in 0..BURST {
                        if let Some(&index) = later.get(sample + next) {
                            prefetch(values.wrapping_add(index as usize));
                        }
                    }
                }
                (
                    sample % BLOCK,
                    cells[sample],
                    start + indices[sample] as usize,
                )
            },
        )
    }

    /// The block's footprint, with constants for what the compiler can know.
    #[inline(always)]
    fn footprint(&self) -> Footprint {
        Footprint {
            cell_reals: 2,
            ..self.block.footprint
        }
    }

    /// # Safety
    /// As for [`OneCoil::interpolate`].
    unsafe fn interpolate_shape<const N: usize, const ROWS: usize>(
        &self,
        tile: &[T],
        to: &Disjoint<'_, Complex<T>>,
    ) {
        kernel!(self.block.simd, {
            let (simd, at) = (self.block.simd, self.footprint());
            let (to, is_flat) = (to.cast::<Complex<T>>(), ROWS == 1 || self.axes == 2);
            let ((planes, rows), span) = (at.counts::<ROWS>(), at.span::<ROWS>(N * Self::LANES));
            let (weights, zero) = (self.block.weights[0].view(simd), Vector::zero(simd));
            for (sample, cell, index) in self.samples(to.as_ptr()) {
                let (start, lead) = at.start(cell);
                let touched = &tile[start..start + span];
                let mut columns = [zero; N];
                for z in 0..planes {
                    let mut plane = [zero; N];
                    for y in 0..rows {
                        let run = z * at.plane_stride + y * at.row_stride;
                        // SAFETY: the last run ends at `span`.
                        let run = unsafe { touched.get_unchecked(run..run + N * Self::LANES) };
                        for v in 0..N {
                            let cells = Vector::load(simd, &run[v * Self::LANES..]);
                            plane[v] = match ROWS {
                                1 => cells,
                                _ => cells.mul_add(weights.tap(1, y, sample), plane[v]),
                            };
                        }
                    }
                    if is_flat {
                        columns = plane;
                        break;
                    }
                    for v in 0..N {
                        columns[v] = plane[v].mul_add(weights.tap(0, z, sample), columns[v]);
                    }
                }
                let along = weights.along_row::<N>(2, sample, 0, lead);
                let mut sum = columns[0] * along[0];
                for v in 1..N {
                    sum = columns[v].mul_add(along[v], sum);
                }
                // SAFETY: the caller owns the sample.
                unsafe { to.part(index, 1)[0] = sum.sum_of_pairs() };
            }
        })
    }

    fn spread_shape<const N: usize, const ROWS: usize>(&self, from: &[Complex<T>], tile: &mut [T]) {
        kernel!(self.block.simd, {
            let (simd, at) = (self.block.simd, self.footprint());
            let ((planes, rows), span) = (at.counts::<ROWS>(), at.span::<ROWS>(N * Self::LANES));
            let weights = self.block.weights[0].view(simd);
            for (sample, cell, index) in self.samples(from.as_ptr()) {
                let (start, lead) = at.start(cell);
                let touched = &mut tile[start..start + span];
                let value = Vector::splat_pair(simd, from[index]);
                let along = weights.along_row::<N>(2, sample, 0, lead);
                // The compiler cannot tell that stores to the tile leave the weights alone.
                let mut held = [value; ROWS];
                if ROWS > 1 {
                    for (y, weight) in held.iter_mut().enumerate() {
                        *weight = weights.tap(1, y, sample);
                    }
                }
                for z in 0..planes {
                    let mut plane = along;
                    if ROWS != 1 {
                        let value = value * weights.tap(0, z, sample);
                        for v in 0..N {
                            plane[v] = along[v] * value;
                        }
                    }
                    for y in 0..rows {
                        let factor = match held.get(y) {
                            Some(&factor) => factor,
                            None => weights.tap(1, y, sample),
                        };
                        let run = z * at.plane_stride + y * at.row_stride;
                        // SAFETY: the last run ends at `span`.
                        let run = unsafe { touched.get_unchecked_mut(run..run + N * Self::LANES) };
                        for v in 0..N {
                            let cells = &mut run[v * Self::LANES..];
                            (plane[v].mul_add(factor, Vector::load(simd, cells))).store(cells);
                        }
                    }
                }
            }
        })
    }
}
