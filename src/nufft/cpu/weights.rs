//! The weights of a block of samples, computed with one sample in each lane.

use super::points::Points;
use crate::cpu::simd::{Lane, MAX_VECTOR_BYTES, Simd, Vector, kernel, with_lanes};
use crate::fft::Axis;
use crate::nufft::engine::MAX_WIDTH;
use crate::nufft::rows::{Polynomial, Rows};

/// How many samples go through each step together: at least two vectors of any level.
pub(super) const BLOCK: usize = 32;

/// `[tap][sample]`.
pub(super) type Taps<T> = [[T; BLOCK]; MAX_WIDTH];

/// The real or the imaginary parts of a block's weights.
pub(super) struct Weights<'a, T: Lane, S: Simd> {
    pub taps: &'a mut [Taps<T>; 3],
    /// `[sample][vector]`: the weights of the last axis, one for each real of the cells they meet,
    /// and then zeros. Unused where a cell fills a vector.
    pub along_row: &'a mut [Vector<T, S>],
}

impl<'a, T: Lane, S: Simd> Weights<'a, T, S> {
    const TAP_REALS: usize = 3 * MAX_WIDTH * BLOCK;
    pub const REALS: usize =
        Self::TAP_REALS + BLOCK * MAX_WIDTH / 2 * MAX_VECTOR_BYTES / size_of::<T>();

    pub fn new(simd: S, memory: &'a mut [T]) -> Self {
        let (taps, along_row) = memory.split_at_mut(Self::TAP_REALS);
        let taps = taps.as_chunks_mut().0.as_chunks_mut().0;
        Self {
            taps: taps.try_into().expect("there is room for three axes"),
            along_row: Vector::view(simd, along_row),
        }
    }

    /// Fills `along_row` for the first `len` samples.
    pub fn arrange(&mut self, simd: S, width: usize, cell_reals: usize, len: usize) {
        with_lanes!(L of Vector<T, S> => kernel!(simd, {
            let (vectors, shift) = ((width * cell_reals).div_ceil(L), cell_reals.ilog2());
            for first in (0..len).step_by(L) {
                let to = &mut self.along_row[first * vectors..][..L * vectors];
                for vector in 0..vectors {
                    let mut by_real = [Vector::zero(simd); L];
                    for lane in 0..L {
                        let tap = (vector * L + lane) >> shift;
                        if tap < width {
                            by_real[lane] = Vector::load(simd, &self.taps[2][tap][first..]);
                        }
                    }
                    let by_sample = Vector::zip(by_real);
                    for sample in 0..L {
                        to[sample * vectors + vector] = by_sample[sample];
                    }
                }
            }
        }))
    }
}

/// Where weights come from. Each variant has an entry for each axis.
pub(super) enum Window<T> {
    Computed(Vec<Mirrored<T>>),
    /// The widths.
    Stored(Vec<usize>),
}

impl<T: Lane> Window<T> {
    pub fn new(axes: &[Axis], rows: &Rows<'_>) -> Self {
        let widths = axes.iter().map(|axis| axis.width);
        match rows {
            Rows::Stored { .. } => Self::Stored(widths.collect()),
            Rows::Computed { polynomials, .. } => {
                Self::Computed(polynomials.iter().zip(widths).map(Mirrored::new).collect())
            }
        }
    }

    /// Gives the axes that are missing from three their one tap of weight 1.
    pub fn prepare<S: Simd>(&self, [re, im]: &mut [Weights<'_, T, S>; 2]) {
        for axis in 0..2 {
            re.taps[axis][0] = [T::one(); BLOCK];
            im.taps[axis][0] = [T::zero(); BLOCK];
        }
    }

    /// Sets the taps of `len` samples from `first` on.
    pub fn fill<S: Simd>(
        &self,
        simd: S,
        points: &Points<T>,
        first: usize,
        len: usize,
        [re, im]: &mut [Weights<'_, T, S>; 2],
    ) {
        kernel!(simd, {
            match self {
                Self::Computed(axes) => {
                    for (column, taps) in re.taps[3 - axes.len()..].iter_mut().enumerate() {
                        axes[column].evaluate(simd, points.column(column, first), len, taps);
                    }
                }
                Self::Stored(widths) => {
                    let mut column = 0;
                    for (axis, &width) in (3 - widths.len()..).zip(widths) {
                        for tap in 0..width {
                            re.taps[axis][tap].copy_from_slice(points.column(column, first));
                            im.taps[axis][tap].copy_from_slice(points.column(column + 1, first));
                            column += 2;
                        }
                    }
                }
            }
        })
    }
}

/// A [`Polynomial`] as even and odd halves, whose sum and difference are a tap and its mirror image.
pub(super) struct Mirrored<T> {
    width: usize,
    /// `[tap][power of t², highest first][even, odd]`, for the first half of the taps.
    halves: Vec<Vec<[T; 2]>>,
}

impl<T: Lane> Mirrored<T> {
    fn new((polynomial, width): (&Polynomial, usize)) -> Self {
        let half = |tap: usize| {
            let pairs = polynomial.coefficients.chunks(2).rev();
            pairs
                .map(|pair| {
                    [0, 1].map(|odd| T::rounded(pair.get(odd).map_or(0.0, |taps| taps[tap])))
                })
                .collect()
        };
        let halves = (0..width.div_ceil(2)).map(half).collect();
        Self { width, halves }
    }

    #[inline(always)]
    fn evaluate<S: Simd>(&self, simd: S, arguments: &[T], len: usize, taps: &mut Taps<T>) {
        let lanes = Vector::<T, S>::LANES;
        // Two vectors at a time make four independent chains.
        for first in (0..len).step_by(2 * lanes) {
            let t = [
                Vector::load(simd, &arguments[first..]),
                Vector::load(simd, &arguments[first + lanes..]),
            ];
            let squares = [t[0] * t[0], t[1] * t[1]];
            for (tap, half) in self.halves.iter().enumerate() {
                let mut even = [Vector::splat(simd, half[0][0]); 2];
                let mut odd = [Vector::splat(simd, half[0][1]); 2];
                for pair in &half[1..] {
                    for i in 0..2 {
                        even[i] = even[i].mul_add(squares[i], Vector::splat(simd, pair[0]));
                        odd[i] = odd[i].mul_add(squares[i], Vector::splat(simd, pair[1]));
                    }
                }
                for i in 0..2 {
                    let at = first + i * lanes;
                    (-t[i])
                        .mul_add(odd[i], even[i])
                        .store(&mut taps[self.width - 1 - tap][at..]);
                    t[i].mul_add(odd[i], even[i]).store(&mut taps[tap][at..]);
                }
            }
        }
    }
}
