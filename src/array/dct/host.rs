//! The CPU's side: a tile at a time, in loops that the compiler vectorises.
//!
//! A tile is one flat run of its rows, so a step along either axis is a fixed offset. Each filter reads
//! ahead, and so moves its result by one pixel along its axis. What wraps around the end of a row
//! lands in the margin, and is dropped.

use rayon::prelude::*;

use super::DctLayout;
use crate::array::host::vectorised;
use crate::cpu::Disjoint;
use crate::{Complex, Real};

/// A walk along the depth repeats two planes of its neighbours', and a longer one leaves fewer to share out.
const RUN: usize = 16;
/// On each side of a tile: one pixel each for the DCT, the neighbours' energy and the inverse DCT.
const MARGIN: usize = 3;
/// A tile's pixels with its margin, and the most of them in a row.
const TILE: usize = 2048;
const MAX_PITCH: usize = 80;
/// Keeps the squares finite. Coefficients this far above the threshold lose nothing anyway.
const BOUND: f64 = 1e15;

/// The orthonormal DCT of three points.
const BASIS: [[f64; 3]; 3] = {
    let (a, b, c) = (
        0.577_350_269_189_625_8,
        std::f64::consts::FRAC_1_SQRT_2,
        0.408_248_290_463_863,
    );
    [[a, a, a], [b, 0.0, -b], [c, -2.0 * c, c]]
};

/// Two numbers for each pixel of a tile, such as the real parts and then the imaginary ones, and room
/// to read ahead.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Pairs<T>([T; 2 * TILE + 2 * MAX_PITCH]);

impl<T: Real> Pairs<T> {
    #[inline(always)]
    fn zeros() -> Self {
        Self([T::zero(); _])
    }

    /// Both numbers of the pixels from `first` on.
    #[inline(always)]
    fn from(&self, first: usize) -> impl Iterator<Item = Complex<T>> {
        let pairs = self.0[first..][..TILE]
            .iter()
            .zip(&self.0[first + TILE..][..TILE]);
        pairs.map(|(&re, &im)| Complex::new(re, im))
    }

    #[inline(always)]
    fn iter_mut(&mut self) -> impl Iterator<Item = (&mut T, &mut T)> {
        let (first, second) = self.0.split_at_mut(TILE);
        first.iter_mut().zip(&mut second[..TILE])
    }

    /// `self[i] = Σ taps[j] · x[i + j · stride]`, plus its old value if it `adds`.
    #[inline(always)]
    fn filter(&mut self, x: &Self, taps: [f64; 3], stride: usize, adds: bool) {
        let [a, b, c] = taps.map(T::rounded);
        let inputs = x.0.iter().zip(&x.0[stride..]).zip(&x.0[2 * stride..]);
        for (y, ((&first, &second), &third)) in self.0[..2 * TILE].iter_mut().zip(inputs) {
            let old = if adds { *y } else { T::zero() };
            *y = old + a * first + b * second + c * third;
        }
    }
}

struct Workspace<T> {
    /// Over the threshold.
    input: Pairs<T>,
    /// The square of each block's mean, scaled to a magnitude below 1.
    direction: Pairs<T>,
    /// After the DCT along the rows, and after that along the columns too.
    half: Pairs<T>,
    coefficients: Pairs<T>,
    /// Of the parts along and across the direction.
    energies: Pairs<T>,
    scratch: Pairs<T>,
    /// What is removed, after the inverse DCT along the columns, and after both.
    half_removed: Pairs<T>,
    removed: Pairs<T>,
}

/// `(1 + energy)^(-3/4)`.
#[inline(always)]
fn share_removed<T: Real>(energy: T) -> T {
    let root = (T::one() + energy.abs()).sqrt();
    root.sqrt() / (root * root)
}

impl<T: Real> Workspace<T> {
    /// From `input` to `removed`, which is nine times too large. With `has_mean`, the first coefficient is
    /// the block's mean.
    #[inline(always)]
    fn shrink(&mut self, pitch: usize, has_mean: bool) {
        let (half, middle) = (T::rounded(0.5), pitch + 1);
        let reversed = |[a, b, c]: [f64; 3]| [c, b, a];
        for (across, along_rows) in BASIS.into_iter().enumerate() {
            self.half.filter(&self.input, along_rows, 1, false);
            let mut adds = false;
            for (down, along_columns) in BASIS.into_iter().enumerate() {
                self.coefficients
                    .filter(&self.half, along_columns, pitch, false);
                if has_mean && across + down == 0 {
                    for ((re, im), mean) in self.direction.iter_mut().zip(self.coefficients.from(0))
                    {
                        Complex { re: *re, im: *im } =
                            mean * mean * (T::one() + mean.norm_sqr()).recip();
                    }
                    continue;
                }
                let blocks = self.coefficients.from(0).zip(self.direction.from(0));
                for ((along, athwart), (c, direction)) in self.energies.iter_mut().zip(blocks) {
                    let aligned = (c * c * direction.conj()).re;
                    (*along, *athwart) = (c.norm_sqr() + aligned, c.norm_sqr() - aligned);
                }
                self.scratch
                    .filter(&self.energies, [1.0 / 3.0; 3], 1, false);
                self.energies
                    .filter(&self.scratch, [1.0 / 3.0; 3], pitch, false);
                let blocks = self
                    .coefficients
                    .from(middle)
                    .zip(self.direction.from(middle));
                let blocks = blocks.zip(self.energies.from(0));
                for ((re, im), ((c, direction), energies)) in self.scratch.iter_mut().zip(blocks) {
                    let along = half * share_removed(energies.re);
                    let athwart = half * share_removed(energies.im);
                    Complex { re: *re, im: *im } =
                        c * (along + athwart) + c.conj() * direction * (along - athwart);
                }
                self.half_removed
                    .filter(&self.scratch, reversed(along_columns), pitch, adds);
                adds = true;
            }
            self.removed
                .filter(&self.half_removed, reversed(along_rows), 1, across > 0);
        }
    }
}

fn mirrored(at: isize, length: usize) -> usize {
    let folded = at.rem_euclid(2 * length as isize) as usize;
    folded.min(2 * length - 1 - folded)
}

/// The pixels that one task writes, in some planes of one image or volume.
struct Tile {
    origin: usize,
    planes: std::ops::Range<usize>,
    rows: std::ops::Range<usize>,
    columns: std::ops::Range<usize>,
}

impl Tile {
    /// Calls `write` with where each row starts in the array, and what is removed from its pixels.
    #[inline(always)]
    fn shrink<T: Real>(
        &self,
        x: &[Complex<T>],
        layout: DctLayout,
        threshold: T,
        write: impl Fn(usize, &[T], &[T]),
    ) {
        let plane_stride = layout.inner * layout.rows * layout.columns;
        let pitch = self.columns.len() + 2 * MARGIN;
        let before = |start: usize, offset: usize| (start + offset) as isize - MARGIN as isize;
        let columns: [usize; MAX_PITCH] =
            std::array::from_fn(|at| mirrored(before(self.columns.start, at), layout.columns));
        let mut work = Workspace {
            input: Pairs::zeros(),
            direction: Pairs::zeros(),
            half: Pairs::zeros(),
            coefficients: Pairs::zeros(),
            energies: Pairs::zeros(),
            scratch: Pairs::zeros(),
            half_removed: Pairs::zeros(),
            removed: Pairs::zeros(),
        };
        let flat = [[1.0, 0.0, 0.0]];
        let (bands, reach) = if layout.depth == 1 {
            (&flat[..], 0)
        } else {
            (&BASIS[..], 1)
        };
        // The planes of the blocks, and what is removed from each. A plane keeps its place as the blocks move on.
        let (mut planes, mut removed) = ([Pairs::zeros(); 3], [Pairs::zeros(); 3]);
        let place = |plane: isize| plane.rem_euclid(bands.len() as isize) as usize;
        let (first, end) = (self.planes.start as isize, self.planes.end as isize);
        for newest in first - 2 * reach..end + 2 * reach {
            let plane = self.origin + mirrored(newest, layout.depth) * plane_stride;
            let (re, im) = planes[place(newest)].0.split_at_mut(TILE);
            let lines = re.chunks_exact_mut(pitch).zip(im.chunks_exact_mut(pitch));
            for (offset, (re, im)) in lines.take(self.rows.len() + 2 * MARGIN).enumerate() {
                let row = mirrored(before(self.rows.start, offset), layout.rows);
                let row = &x[plane + row * layout.columns..][..layout.columns];
                for ((re, im), &column) in re.iter_mut().zip(im).zip(&columns) {
                    Complex { re: *re, im: *im } = row[column];
                }
            }
            if newest < first {
                continue;
            }

            let oldest = newest - 2 * reach;
            for (frequency, taps) in bands.iter().enumerate() {
                let unit = threshold
                    * T::rounded(if frequency == 0 {
                        1.0
                    } else {
                        layout.depth_weight
                    });
                let (inverse, bound) = (unit.recip(), T::rounded(BOUND));
                let [a, b, c] = taps.map(T::rounded);
                let [one, two, three] = [0, 1, 2].map(|at| &planes[place(oldest + at)].0);
                for (y, ((&one, &two), &three)) in
                    work.input.0.iter_mut().zip(one.iter().zip(two).zip(three))
                {
                    *y = ((a * one + b * two + c * three) * inverse)
                        .max(-bound)
                        .min(bound);
                }
                work.shrink(pitch, frequency == 0);
                for (at, &tap) in (oldest..).zip(&taps[..bands.len()]) {
                    let factor = unit * T::rounded(tap / (9 * bands.len()) as f64);
                    for (sum, &term) in removed[place(at)].0.iter_mut().zip(&work.removed.0) {
                        *sum += factor * term;
                    }
                }
            }
            let finished = &mut removed[place(oldest)].0;
            if oldest >= first {
                let corner = self.origin + oldest as usize * plane_stride + self.columns.start;
                for (offset, row) in self.rows.clone().enumerate() {
                    let re = &finished[offset * pitch..][..self.columns.len()];
                    write(
                        corner + row * layout.columns,
                        re,
                        &finished[TILE + offset * pitch..],
                    );
                }
            }
            finished.fill(T::zero());
        }
    }
}

pub(super) fn shrink<T: Real>(
    y: &mut [Complex<T>],
    x: &[Complex<T>],
    layout: DctLayout,
    threshold: T,
) {
    let DctLayout {
        depth,
        inner,
        rows,
        columns,
        ..
    } = layout;
    // The count and the length of even parts of an axis.
    let parts = |length: usize, most: usize| {
        let each = length.div_ceil(length.div_ceil(most));
        (length.div_ceil(each), each)
    };
    let (across, width) = parts(columns, MAX_PITCH - 2 * MARGIN);
    let (down, height) = parts(rows, TILE / (width + 2 * MARGIN) - 2 * MARGIN);
    let (runs, run) = parts(depth, RUN);
    let volumes = x.len() / (depth * rows * columns);
    let y = Disjoint::new(y);
    (0..volumes * runs * down * across)
        .into_par_iter()
        .for_each(|task| {
            let part = |index: usize, each: usize, length: usize| {
                index * each..length.min((index + 1) * each)
            };
            let volume = task / (runs * down * across);
            let tile = Tile {
                origin: (volume / inner * depth * inner + volume % inner) * rows * columns,
                planes: part(task / (down * across) % runs, run, depth),
                rows: part(task / across % down, height, rows),
                columns: part(task % across, width, columns),
            };
            let write = |start: usize, re: &[T], im: &[T]| {
                // SAFETY: tiles do not overlap.
                let row = unsafe { y.part(start, re.len()) };
                for ((y, &x), (&re, &im)) in row.iter_mut().zip(&x[start..]).zip(re.iter().zip(im))
                {
                    *y = x - Complex::new(re, im);
                }
            };
            vectorised(
                #[inline(always)]
                || tile.shrink(x, layout, threshold, write),
            );
        });
}
