//! The weights of a block of samples, computed with one sample in each lane.

use super::footprint::Footprint;
use super::grouping::places;
use super::records::Fields;
use crate::cpu::simd::{Lane, MAX_VECTOR_BYTES, Simd, Vector, kernel, with_constant, with_lanes};
use crate::fft::Axis;
use crate::nufft::engine::MAX_WIDTH;
use crate::nufft::rows::Rows;
use crate::nufft::window::Polynomial;

/// How many samples go through each step together: at least two vectors of any level.
pub(super) const BLOCK: usize = 32;

/// `[tap][sample]`.
type Taps<T> = [[T; BLOCK]; MAX_WIDTH];

/// The real or the imaginary parts of a block's weights.
pub(super) struct Weights<'a, T> {
    taps: &'a mut [Taps<T>; 3],
    /// One vector of zeros and then `[sample][vector]`: the weights of the last axis, one for each
    /// real of the cells they meet, padded with zeros. Unused where a cell fills a vector.
    along_row: &'a mut [T],
}

impl<'a, T: Lane> Weights<'a, T> {
    const TAP_REALS: usize = 3 * MAX_WIDTH * BLOCK;
    pub const REALS: usize =
        Self::TAP_REALS + (1 + BLOCK * MAX_WIDTH / 2) * MAX_VECTOR_BYTES / size_of::<T>();

    /// The axes that are missing from three get one tap, of `absent`.
    pub fn new(memory: &'a mut [T], absent: T) -> Self {
        let (taps, along_row) = memory.split_at_mut(Self::TAP_REALS);
        let taps: &mut [Taps<T>; 3] =
            &mut taps.as_chunks_mut().0.as_chunks_mut().0.as_chunks_mut().0[0];
        (taps[0][0], taps[1][0]) = ([absent; BLOCK], [absent; BLOCK]);
        along_row[..MAX_VECTOR_BYTES / size_of::<T>()].fill(T::zero());
        Self { taps, along_row }
    }

    /// Fills `along_row` for the first `len` samples.
    pub fn arrange<S: Simd>(&mut self, simd: S, width: usize, cell_reals: usize, len: usize) {
        let (taps, along_row) = (&self.taps[2], Vector::view(simd, self.along_row));
        with_lanes!(L of Vector<T, S> => with_constant!(P = L / cell_reals, [2 4 8] up to Vector::<T, S>::LANES / 2 => kernel!(simd, {
            let vectors = width.div_ceil(P);
            for first in (0..len).step_by(L) {
                let to = &mut along_row[1 + first * vectors..][..L * vectors];
                for vector in 0..vectors {
                    let mut by_tap = [Vector::zero(simd); P];
                    for cell in 0..P {
                        if vector * P + cell < width {
                            by_tap[cell] = Vector::load(simd, &taps[vector * P + cell][first..]);
                        }
                    }
                    let mut by_real = [by_tap[0]; L];
                    for lane in 0..L {
                        by_real[lane] = by_tap[lane * P / L];
                    }
                    let by_sample = Vector::zip(by_real);
                    for sample in 0..L {
                        to[sample * vectors + vector] = by_sample[sample];
                    }
                }
            }
        })))
    }

    #[inline(always)]
    pub fn view<S: Simd>(&self, simd: S) -> View<'_, T, S> {
        View {
            simd,
            taps: self.taps,
            along_row: self.along_row,
        }
    }
}

/// [`Weights`] as a kernel reads them.
#[derive(Clone, Copy)]
pub(super) struct View<'a, T, S> {
    simd: S,
    taps: &'a [Taps<T>; 3],
    along_row: &'a [T],
}

impl<T: Lane, S: Simd> View<'_, T, S> {
    /// One weight in every lane.
    #[inline(always)]
    pub fn tap(self, axis: usize, tap: usize, sample: usize) -> Vector<T, S> {
        Vector::splat(self.simd, self.taps[axis][tap][sample])
    }

    /// The weights of `N` vectors from `first` on, in a run that has `lead` reals before its taps.
    #[inline(always)]
    pub fn along_row<const N: usize>(
        self,
        at: &Footprint,
        sample: usize,
        first: usize,
        lead: usize,
    ) -> [Vector<T, S>; N] {
        let (lanes, mut weights) = (Vector::<T, S>::LANES, [Vector::zero(self.simd); N]);
        if at.cell_reals == lanes {
            let taps = &self.taps[2][first..][..N];
            for v in 0..N {
                weights[v] = Vector::splat(self.simd, taps[v][sample]);
            }
        } else {
            // The lead is taken from the zeros that end the previous sample's weights.
            let run =
                &self.along_row[(1 + sample * at.vectors + first) * lanes - lead..][..N * lanes];
            for v in 0..N {
                weights[v] = Vector::load(self.simd, &run[v * lanes..]);
            }
        }
        weights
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
        let (re, im) = (&mut *re.taps, &mut *im.taps);
        kernel!(simd, {
            match self {
                Self::Computed(axes) => {
                    for (axis, (place, polynomial)) in axes.iter().enumerate() {
                        let len = fields.within.len();
                        polynomial.evaluate(simd, &column(fields, axis), len, &mut re[*place]);
                    }
                }
                Self::Stored(widths) => {
                    let mut next = 0;
                    for &(axis, width) in widths {
                        for tap in 0..width {
                            re[axis][tap] = column(fields, next);
                            im[axis][tap] = column(fields, next + 1);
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
    fn evaluate<S: Simd>(&self, simd: S, arguments: &[T; BLOCK], len: usize, taps: &mut Taps<T>) {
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
