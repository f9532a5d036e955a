//! Interpolation and spreading of a block of samples, in the local copy of their tile.
//!
//! Along the last axis a sample's taps and coils are one run of reals, so the same code has coils
//! in its lanes when there are many and taps when there are few.

use super::values::Upcoming;
use super::weights::{BLOCK, Weights};
use crate::cpu::simd::{Lane, Simd, Vector, kernel, with_constant};

/// The most vectors of a run that are in registers at once, with real and with complex weights.
const REAL_STRIP: usize = 8;
const COMPLEX_STRIP: usize = 4;

/// The part of a local copy that one sample touches.
#[derive(Clone, Copy)]
pub(super) struct Footprint {
    pub planes: usize,
    pub rows: usize,
    /// The length of the run in each row.
    pub vectors: usize,
    /// In reals.
    pub plane_stride: usize,
    pub row_stride: usize,
    pub cell_reals: usize,
    pub complex: bool,
}

pub(super) struct Block<'a, T: Lane, S: Simd> {
    pub simd: S,
    pub footprint: Footprint,
    /// At most [`BLOCK`] start cells.
    pub cells: &'a [u32],
    /// Real parts, and imaginary parts if the footprint is complex.
    pub weights: &'a [Weights<'a, T, S>; 2],
    pub upcoming: Upcoming<'a, T>,
}

/// Runs `$kernel` on each strip of the footprint's runs.
macro_rules! by_strips {
    ($block:ident.$kernel:ident($($argument:expr),*)) => {{
        let Footprint { vectors, complex, .. } = $block.footprint;
        let strips = vectors.div_ceil(if complex { COMPLEX_STRIP } else { REAL_STRIP });
        let longest = vectors.div_ceil(strips);
        for first in (0..vectors).step_by(longest) {
            let len = longest.min(vectors - first);
            match complex {
                false => with_constant!(N = len, [1 2 3 4 5 6 7 8] up to REAL_STRIP => $block.$kernel::<N, false>(first, $($argument),*)),
                true => with_constant!(N = len, [1 2 3 4] up to COMPLEX_STRIP => $block.$kernel::<N, true>(first, $($argument),*)),
            }
        }
    }};
}

impl<T: Lane, S: Simd> Block<'_, T, S> {
    const LANES: usize = Vector::<T, S>::LANES;

    /// Sets each sample's vector to partial sums, which its cells add up to the sample.
    pub fn interpolate(&self, tile: &[T], sums: &mut [Vector<T, S>; BLOCK]) {
        by_strips!(self.interpolate_strip(tile, sums));
    }

    /// Adds each sample's vector, times the conjugate weights, to the tile.
    pub fn spread(&self, values: &[Vector<T, S>; BLOCK], tile: &mut [T]) {
        by_strips!(self.spread_strip(values, tile));
    }

    /// The real or imaginary weights of one vector of a sample's run.
    #[inline(always)]
    fn along_row(&self, part: usize, sample: usize, vector: usize) -> Vector<T, S> {
        match self.footprint.cell_reals == Self::LANES {
            true => Vector::splat(self.simd, self.weights[part].taps[2][vector][sample]),
            false => self.weights[part].along_row[sample * self.footprint.vectors + vector],
        }
    }

    /// The real and imaginary parts of the weight of one row.
    #[inline(always)]
    fn row_weight<const COMPLEX: bool>(
        &self,
        sample: usize,
        z: usize,
        y: usize,
    ) -> [Vector<T, S>; 2] {
        let [re, im] = self.weights;
        let (a, c) = (
            Vector::splat(self.simd, re.taps[0][z][sample]),
            Vector::splat(self.simd, re.taps[1][y][sample]),
        );
        if !COMPLEX {
            return [a * c; 2];
        }
        let (b, d) = (
            Vector::splat(self.simd, im.taps[0][z][sample]),
            Vector::splat(self.simd, im.taps[1][y][sample]),
        );
        [(-b).mul_add(d, a * c), b.mul_add(c, a * d)]
    }

    #[inline(never)]
    fn interpolate_strip<const N: usize, const COMPLEX: bool>(
        &self,
        first: usize,
        tile: &[T],
        sums: &mut [Vector<T, S>; BLOCK],
    ) {
        kernel!(self.simd, {
            let (simd, at) = (self.simd, self.footprint);
            for (sample, &cell) in self.cells.iter().enumerate().take(BLOCK) {
                self.upcoming.ask_for(sample);
                let start = cell as usize * at.cell_reals + first * Self::LANES;
                let mut columns = [[Vector::zero(simd); 2]; N];
                for z in 0..at.planes {
                    for y in 0..at.rows {
                        let [re, im] = self.row_weight::<COMPLEX>(sample, z, y);
                        let run = &tile[start + z * at.plane_stride + y * at.row_stride..]
                            [..N * Self::LANES];
                        for v in 0..N {
                            let cells = Vector::load(simd, &run[v * Self::LANES..]);
                            columns[v] = [
                                cells.mul_add(re, columns[v][0]),
                                cells.mul_add(im, columns[v][1]),
                            ];
                        }
                    }
                }
                let mut sum = if first == 0 {
                    Vector::zero(simd)
                } else {
                    sums[sample]
                };
                for v in 0..N {
                    let [re, im] = columns[v];
                    let column = if COMPLEX { re + im.times_i() } else { re };
                    sum = column.mul_add(self.along_row(0, sample, first + v), sum);
                    if COMPLEX {
                        sum = column
                            .times_i()
                            .mul_add(self.along_row(1, sample, first + v), sum);
                    }
                }
                sums[sample] = sum;
            }
        })
    }

    #[inline(never)]
    fn spread_strip<const N: usize, const COMPLEX: bool>(
        &self,
        first: usize,
        values: &[Vector<T, S>; BLOCK],
        tile: &mut [T],
    ) {
        kernel!(self.simd, {
            let (simd, at) = (self.simd, self.footprint);
            for (sample, &cell) in self.cells.iter().enumerate().take(BLOCK) {
                self.upcoming.ask_for(sample);
                let start = cell as usize * at.cell_reals + first * Self::LANES;
                let mut columns = [[values[sample]; 2]; N];
                for v in 0..N {
                    let mut column = values[sample] * self.along_row(0, sample, first + v);
                    if COMPLEX {
                        column = column
                            - values[sample].times_i() * self.along_row(1, sample, first + v);
                    }
                    columns[v] = [column, -column.times_i()];
                }
                for z in 0..at.planes {
                    for y in 0..at.rows {
                        let [re, im] = self.row_weight::<COMPLEX>(sample, z, y);
                        let run = &mut tile[start + z * at.plane_stride + y * at.row_stride..]
                            [..N * Self::LANES];
                        for v in 0..N {
                            let cells = &mut run[v * Self::LANES..];
                            let mut sum = columns[v][0].mul_add(re, Vector::load(simd, cells));
                            if COMPLEX {
                                sum = columns[v][1].mul_add(im, sum);
                            }
                            sum.store(cells);
                        }
                    }
                }
            }
        })
    }
}
