//! The weights of a block of samples, computed with one sample in each lane.

use super::grouping::places;
use super::records::Fields;
use crate::cpu::simd::{Lane, MAX_LANES, Simd, Vector, kernel, with_constant};
use crate::fft::Axis;
use crate::nufft::engine::MAX_WIDTH;
use crate::nufft::rows::Rows;
use crate::nufft::window::Polynomial;

/// How many samples go through each step together: at least two vectors of any level.
pub(super) const BLOCK: usize = 32;

/// A run begins at most this many cells before a sample's first tap.
const MAX_LEAD: usize = MAX_LANES / 2 - 1;

/// Where the taps of each axis begin in a block's weights. Those of the last have zeros on both sides.
const FIRST_TAP: [usize; 3] = [0, MAX_WIDTH, 2 * MAX_WIDTH + MAX_LEAD];
const TAPS: usize = FIRST_TAP[2] + MAX_WIDTH;

/// The real or the imaginary parts of a block's weights, as `[tap][sample]`.
pub(super) struct Weights<'a, T>(&'a mut [[T; BLOCK]; TAPS]);

impl<'a, T: Lane> Weights<'a, T> {
    pub const REALS: usize = TAPS * BLOCK;

    /// The axes that are missing from three get one tap, of `absent`. The last axis has `width`
    /// taps, and a vector holds `vector_cells` cells.
    pub fn new(memory: &'a mut [T], absent: T, width: usize, vector_cells: usize) -> Self {
        let taps: &mut [[T; BLOCK]; TAPS] = &mut memory.as_chunks_mut().0.as_chunks_mut().0[0];
        let [planes, rows, columns] = FIRST_TAP;
        (taps[planes], taps[rows]) = ([absent; BLOCK], [absent; BLOCK]);
        let padded = width.next_multiple_of(vector_cells);
        taps[columns - (padded - width)..columns + padded].fill([T::zero(); BLOCK]);
        Self(taps)
    }

    fn along(&mut self, axis: usize) -> &mut [[T; BLOCK]] {
        &mut self.0[FIRST_TAP[axis]..][..MAX_WIDTH]
    }

    #[inline(always)]
    pub fn view<S: Simd>(&self, simd: S) -> View<'_, T, S> {
        View { simd, taps: self.0 }
    }
}

/// [`Weights`] as a kernel reads them.
#[derive(Clone, Copy)]
pub(super) struct View<'a, T, S> {
    simd: S,
    taps: &'a [[T; BLOCK]; TAPS],
}

impl<T: Lane, S: Simd> View<'_, T, S> {
    /// One weight in every lane.
    #[inline(always)]
    pub fn tap(self, axis: usize, tap: usize, sample: usize) -> Vector<T, S> {
        Vector::splat(self.simd, self.taps[FIRST_TAP[axis] + tap][sample])
    }

    /// The weights of `N` vectors from `first` on, in a run that has `lead` reals before its taps.
    #[inline(always)]
    pub fn along_row<const N: usize>(
        self,
        cell_reals: usize,
        sample: usize,
        first: usize,
        lead: usize,
    ) -> [Vector<T, S>; N] {
        let lanes = Vector::<T, S>::LANES;
        with_constant!(P = lanes >> cell_reals.trailing_zeros(), [1 2 4 8] up to most_cells(Vector::<T, S>::LANES, N) => {
            let cell_reals = lanes / P;
            let taps = &self.taps[FIRST_TAP[2] + first * P - lead % lanes / cell_reals..][..N * P];
            let mut weights = [Vector::zero(self.simd); N];
            for v in 0..N {
                for cell in 0..P {
                    let weight = Vector::splat(self.simd, taps[v * P + cell][sample]);
                    weights[v] = match cell {
                        0 => weight,
                        _ => weights[v].spliced(self.simd, cell * cell_reals, weight),
                    };
                }
            }
            weights
        })
    }
}

/// The most cells in a vector of `lanes` reals, where a run has at least so many `vectors`.
const fn most_cells(lanes: usize, vectors: usize) -> usize {
    if vectors * lanes / 2 <= MAX_WIDTH {
        lanes / 2
    } else {
        MAX_WIDTH / vectors
    }
}

/// Where weights come from. Each of the caller's axes has an entry, which begins with its place.
pub(super) enum Window<T> {
    Computed(Vec<(usize, Mirrored<T>)>),
    /// With the widths.
    Stored(Vec<(usize, usize)>),
}

impl<T: Lane> Window<T> {
    pub fn new(axes: &[Axis], rows: &Rows<'_>) -> Self {
        let (places, widths) = (places(axes).into_iter(), axes.iter().map(|axis| axis.width));
        match rows {
            Rows::Stored { .. } => Self::Stored(places.zip(widths).collect()),
            Rows::Computed { polynomials, .. } => Self::Computed(
                places
                    .zip(polynomials.iter().zip(widths).map(Mirrored::new))
                    .collect(),
            ),
        }
    }

    pub fn axes(&self) -> usize {
        match self {
            Self::Computed(axes) => axes.len(),
            Self::Stored(widths) => widths.len(),
        }
    }

    /// How many reals a record needs for its weights.
    pub fn record_values(&self) -> usize {
        match self {
            Self::Computed(axes) => axes.len(),
            Self::Stored(widths) => widths.iter().map(|(_, width)| 2 * width).sum(),
        }
    }

    /// Sets the taps of these records, as samples 0, 1 and so on.
    pub fn fill<S: Simd>(
        &self,
        simd: S,
        fields: &Fields<'_, T>,
        [re, im]: &mut [Weights<'_, T>; 2],
    ) {
        kernel!(simd, {
            match self {
                Self::Computed(axes) => {
                    for (axis, (place, polynomial)) in axes.iter().enumerate() {
                        let len = fields.within.len();
                        polynomial.evaluate(simd, &column(fields, axis), len, re.along(*place));
                    }
                }
                Self::Stored(widths) => {
                    let mut next = 0;
                    for &(axis, width) in widths {
                        for tap in 0..width {
                            re.along(axis)[tap] = column(fields, next);
                            im.along(axis)[tap] = column(fields, next + 1);
                            next += 2;
                        }
                    }
                }
            }
        })
    }
}

/// One value of each record, moved to the front.
#[inline(always)]
fn column<T: Lane>(fields: &Fields<'_, T>, column: usize) -> [T; BLOCK] {
    if fields.within.start == 0 {
        return fields.values[column];
    }
    let mut moved = [T::zero(); BLOCK];
    moved[..fields.within.len()].copy_from_slice(&fields.values[column][fields.within.clone()]);
    moved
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
    fn evaluate<S: Simd>(
        &self,
        simd: S,
        arguments: &[T; BLOCK],
        len: usize,
        taps: &mut [[T; BLOCK]],
    ) {
        let lanes = Vector::<T, S>::LANES;
        // Several vectors at a time make independent chains, and share the coefficients.
        let together = (BLOCK / lanes).min(4);
        for first in (0..BLOCK)
            .step_by(together * lanes)
            .take_while(|&first| first < len)
        {
            let mut t = [Vector::zero(simd); 4];
            for i in 0..together {
                t[i] = Vector::load(simd, &arguments[first + i * lanes..]);
            }
            for (tap, half) in self.halves.iter().enumerate() {
                let mut even = [Vector::splat(simd, half[0][0]); 4];
                let mut odd = [Vector::splat(simd, half[0][1]); 4];
                for pair in &half[1..] {
                    for i in 0..together {
                        even[i] = even[i].mul_add(t[i] * t[i], Vector::splat(simd, pair[0]));
                        odd[i] = odd[i].mul_add(t[i] * t[i], Vector::splat(simd, pair[1]));
                    }
                }
                for i in 0..together {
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
