//! Interpolation and spreading of a block of samples, in the local copy of their tile.
//!
//! Along the last axis a sample's taps and coils are one run of reals, so the same code has coils
//! in its lanes when there are many and taps when there are few.

use std::ops::Range;

use super::footprint::{ANY, Footprint};
use super::weights::{BLOCK, Weights};
use crate::cpu::simd::{Lane, Simd, Vector, kernel, with_constant};

/// The most vectors of a run that are in registers at once, with real and with complex weights.
const REAL_STRIP: usize = 8;
const COMPLEX_STRIP: usize = 3;

pub(super) struct Block<'a, T: Lane, S: Simd> {
    pub simd: S,
    pub footprint: Footprint,
    /// At most [`BLOCK`] start cells.
    pub cells: &'a [u32],
    /// Real parts, and imaginary parts if the footprint is complex.
    pub weights: &'a [Weights<'a, T>; 2],
}

/// Runs `$kernel` on each strip of the footprint's runs.
macro_rules! by_strips {
    ($block:ident.$kernel:ident($($argument:expr),*)) => {
        match $block.footprint {
            // With so few vectors, the loops would cost as much as their bodies.
            Footprint { complex: false, vectors: vectors @ ..=4, rows: 1, planes: 1, .. } => {
                with_constant!(N = vectors, [1 2 3 4] up to 4 => $block.$kernel::<N, 1, false>(0, $($argument),*))
            }
            Footprint { complex: false, vectors, .. } => for strip in strips(vectors, REAL_STRIP) {
                with_constant!(N = strip.len(), [1 2 3 4 5 6 7 8] up to REAL_STRIP => $block.$kernel::<N, ANY, false>(strip.start, $($argument),*))
            },
            Footprint { complex: true, vectors, .. } => for strip in strips(vectors, COMPLEX_STRIP) {
                with_constant!(N = strip.len(), [1 2 3] up to COMPLEX_STRIP => $block.$kernel::<N, ANY, true>(strip.start, $($argument),*))
            },
        }
    };
}

fn strips(vectors: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    let longest = vectors.div_ceil(vectors.div_ceil(most));
    (0..vectors)
        .step_by(longest)
        .map(move |first| first..vectors.min(first + longest))
}

impl<T: Lane, S: Simd> Block<'_, T, S> {
    const LANES: usize = Vector::<T, S>::LANES;

    /// Sets each sample's vector to partial sums, which its cells add up to the sample.
    pub fn interpolate(&self, tile: &[T], sums: &mut [Vector<T, S>; BLOCK]) {
        match self.footprint.square_side(Self::LANES) {
            Some(side @ 4..=6) => {
                with_constant!(N = side, [4 5 6] up to 6 => self.interpolate_squares::<N>(tile, sums))
            }
            _ => by_strips!(self.interpolate_strip(tile, sums)),
        }
    }

    /// Adds each sample's vector, times the conjugate weights, to the tile.
    pub fn spread(&self, values: &[Vector<T, S>; BLOCK], tile: &mut [T]) {
        by_strips!(self.spread_strip(values, tile));
    }

    /// Two samples at a time: the sums of one small square would mostly wait for each other.
    #[inline(never)]
    fn interpolate_squares<const N: usize>(&self, tile: &[T], sums: &mut [Vector<T, S>; BLOCK]) {
        kernel!(self.simd, {
            let (simd, weights) = (self.simd, self.weights[0].view(self.simd));
            let (stride, zero) = (self.footprint.row_stride, Vector::zero(simd));
            let span = (N - 1) * stride + N * Self::LANES;
            for (pair, cells) in (0..BLOCK / 2).zip(self.cells.chunks(2)) {
                let first = 2 * pair;
                // An odd sample out is paired with itself, and the second sum goes unused.
                let squares = [cells[0], cells[cells.len() - 1]]
                    .map(|cell| &tile[cell as usize * Self::LANES..][..span]);
                let mut columns = [[zero; 2]; N];
                for y in 0..N {
                    for s in 0..2 {
                        // SAFETY: the last run ends at `span`.
                        let run = unsafe {
                            squares[s].get_unchecked(y * stride..y * stride + N * Self::LANES)
                        };
                        for x in 0..N {
                            let cell = Vector::load(simd, &run[x * Self::LANES..]);
                            columns[x][s] =
                                cell.mul_add(weights.tap(1, y, first + s), columns[x][s]);
                        }
                    }
                }
                let mut totals = [zero; 2];
                for (x, column) in columns.iter().enumerate() {
                    for s in 0..2 {
                        totals[s] = column[s].mul_add(weights.tap(2, x, first + s), totals[s]);
                    }
                }
                for s in 0..2 {
                    sums[first + s] = totals[s] * weights.tap(0, 0, first + s);
                }
            }
        })
    }

    #[inline(never)]
    fn interpolate_strip<const N: usize, const ROWS: usize, const COMPLEX: bool>(
        &self,
        first: usize,
        tile: &[T],
        sums: &mut [Vector<T, S>; BLOCK],
    ) {
        kernel!(self.simd, {
            let (simd, at) = (self.simd, self.footprint);
            let ((planes, rows), span) = (at.counts::<ROWS>(), at.span::<ROWS>(N * Self::LANES));
            let (re, im) = (self.weights[0].view(simd), self.weights[1].view(simd));
            let zero = Vector::zero(simd);
            for (sample, &cell) in (0..BLOCK).zip(self.cells) {
                let (start, lead) = at.start(cell);
                let touched = &tile[start + first * Self::LANES..][..span];
                let mut columns = [zero; N];
                for z in 0..planes {
                    let mut plane = [[zero; 2]; N];
                    for y in 0..rows {
                        let run = z * at.plane_stride + y * at.row_stride;
                        // SAFETY: the last run ends at `span`.
                        let run = unsafe { touched.get_unchecked(run..run + N * Self::LANES) };
                        for v in 0..N {
                            let cells = Vector::load(simd, &run[v * Self::LANES..]);
                            plane[v][0] = cells.mul_add(re.tap(1, y, sample), plane[v][0]);
                            plane[v][1] = cells.mul_add(im.tap(1, y, sample), plane[v][1]);
                        }
                    }
                    for v in 0..N {
                        let [by_re, by_im] = plane[v];
                        let column = if COMPLEX {
                            by_re + by_im.times_i()
                        } else {
                            by_re
                        };
                        columns[v] = add_product::<T, S, COMPLEX>(
                            columns[v],
                            column,
                            re.tap(0, z, sample),
                            im.tap(0, z, sample),
                        );
                    }
                }
                let mut sum = if first == 0 { zero } else { sums[sample] };
                let along_re = re.along_row::<N>(at.cell_reals, sample, first, lead);
                let along_im = if COMPLEX {
                    im.along_row(at.cell_reals, sample, first, lead)
                } else {
                    along_re
                };
                for v in 0..N {
                    sum = add_product::<T, S, COMPLEX>(sum, columns[v], along_re[v], along_im[v]);
                }
                sums[sample] = sum;
            }
        })
    }

    #[inline(never)]
    fn spread_strip<const N: usize, const ROWS: usize, const COMPLEX: bool>(
        &self,
        first: usize,
        values: &[Vector<T, S>; BLOCK],
        tile: &mut [T],
    ) {
        kernel!(self.simd, {
            let (simd, at) = (self.simd, self.footprint);
            let ((planes, rows), span) = (at.counts::<ROWS>(), at.span::<ROWS>(N * Self::LANES));
            let (re, im) = (self.weights[0].view(simd), self.weights[1].view(simd));
            for (sample, &cell) in (0..BLOCK).zip(self.cells) {
                let (start, lead) = at.start(cell);
                let touched = &mut tile[start + first * Self::LANES..][..span];
                let mut columns = re.along_row::<N>(at.cell_reals, sample, first, lead);
                let along_im = if COMPLEX {
                    im.along_row(at.cell_reals, sample, first, lead)
                } else {
                    columns
                };
                for v in 0..N {
                    columns[v] =
                        conjugate_product::<T, S, COMPLEX>(values[sample], columns[v], along_im[v]);
                }
                for z in 0..planes {
                    let mut plane = [[values[sample]; 2]; N];
                    for v in 0..N {
                        let column = conjugate_product::<T, S, COMPLEX>(
                            columns[v],
                            re.tap(0, z, sample),
                            im.tap(0, z, sample),
                        );
                        plane[v] = [column, -column.times_i()];
                    }
                    for y in 0..rows {
                        let weight = re.tap(1, y, sample);
                        let run = z * at.plane_stride + y * at.row_stride;
                        // SAFETY: the last run ends at `span`.
                        let run = unsafe { touched.get_unchecked_mut(run..run + N * Self::LANES) };
                        for v in 0..N {
                            let cells = &mut run[v * Self::LANES..];
                            let mut sum = plane[v][0].mul_add(weight, Vector::load(simd, cells));
                            if COMPLEX {
                                sum = plane[v][1].mul_add(im.tap(1, y, sample), sum);
                            }
                            sum.store(cells);
                        }
                    }
                }
            }
        })
    }
}

/// `sum + value (re + i im)`, where `im` is ignored unless `COMPLEX`.
#[inline(always)]
fn add_product<T: Lane, S: Simd, const COMPLEX: bool>(
    sum: Vector<T, S>,
    value: Vector<T, S>,
    re: Vector<T, S>,
    im: Vector<T, S>,
) -> Vector<T, S> {
    let sum = value.mul_add(re, sum);
    if COMPLEX {
        value.times_i().mul_add(im, sum)
    } else {
        sum
    }
}

/// `value (re - i im)`, where `im` is ignored unless `COMPLEX`.
#[inline(always)]
fn conjugate_product<T: Lane, S: Simd, const COMPLEX: bool>(
    value: Vector<T, S>,
    re: Vector<T, S>,
    im: Vector<T, S>,
) -> Vector<T, S> {
    if COMPLEX {
        value.times_i().mul_add(-im, value * re)
    } else {
        value * re
    }
}
