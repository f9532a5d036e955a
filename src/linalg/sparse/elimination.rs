//! The host's side of `kernels/sparse_ilu.cl`: one row of ILU(0), or of a triangular solve.

use std::ops::Range;

use num_traits::{Float, Zero};

use super::MAX_BLOCK;
use crate::Element;
use crate::array::number::{largest_part, reciprocal};
use crate::array::run;
use crate::cpu::Disjoint;
use crate::scalar::{real, widened};

/// A pivot this much smaller than the diagonal was is only rounding.
pub(super) fn least_pivot<E: Element>() -> f64 {
    4.0 * E::Real::epsilon().into()
}

/// The pattern of the factors, with the rows in the order of their elimination, their *place*.
/// Columns keep their own numbers, and are sorted by place within a row.
#[derive(Clone, Copy)]
pub(super) struct Pattern<'a> {
    pub block: usize,
    /// By place.
    pub row_starts: &'a [u32],
    pub diagonals: &'a [u32],
    pub columns: &'a [u32],
}

/// Gauss-Jordan with partial pivoting. False if a pivot is only rounding of its row's `sizes`.
fn invert<E: Element>(inverse: &mut [E], sizes: &mut [E::Real], copy: &mut [E]) -> bool {
    let n = sizes.len();
    copy.copy_from_slice(inverse);
    inverse.fill(E::zero());
    for one in inverse.iter_mut().step_by(n + 1) {
        *one = E::one();
    }
    for k in 0..n {
        let size = |i: usize| largest_part(copy[i * n + k]);
        let best = (k..n).fold(k, |best, i| if size(i) > size(best) { i } else { best });
        let scale = reciprocal(copy[best * n + k]);
        if !(size(best) > real::<E>(least_pivot::<E>()) * sizes[best] && widened(scale).is_finite())
        {
            return false;
        }
        sizes.swap(best, k);
        for side in [&mut *copy, &mut *inverse] {
            for j in 0..n {
                side.swap(best * n + j, k * n + j);
            }
            for value in side[k * n..][..n].iter_mut() {
                *value *= scale;
            }
        }
        for i in (0..n).filter(|&i| i != k) {
            let multiple = copy[i * n + k];
            for side in [&mut *copy, &mut *inverse] {
                for j in 0..n {
                    side[i * n + j] -= multiple * side[k * n + j];
                }
            }
        }
    }
    true
}

#[inline(always)]
fn dot<'a, E: Element>(strip: &[E], others: impl Iterator<Item = &'a E>) -> E {
    strip
        .iter()
        .zip(others)
        .fold(E::zero(), |sum, (&a, &b)| sum + a * b)
}

impl Pattern<'_> {
    /// The entries before a row's diagonal, that one, and those after it.
    #[inline(always)]
    fn parts(&self, place: usize) -> (Range<usize>, usize, Range<usize>) {
        let (entries, diagonal) = (run(self.row_starts, place), self.diagonals[place] as usize);
        (entries.start..diagonal, diagonal, diagonal + 1..entries.end)
    }

    /// False if the pivot is zero. `scratch` holds one block.
    ///
    /// # Safety
    /// No other task may use this row's values, or write those of earlier stages.
    pub unsafe fn factor<E: Element>(
        &self,
        place: usize,
        places: &[u32],
        values: &Disjoint<'_, E>,
        scratch: &mut [E],
    ) -> bool {
        let (n, area) = (self.block, self.block * self.block);
        let (lower, diagonal, upper) = self.parts(place);
        let start = |entry: usize| (entry - lower.start) * area;
        // SAFETY: the caller gives this row to this task.
        let row = unsafe { values.part(lower.start * area, start(upper.end)) };
        // SAFETY: the entries are those of an earlier stage.
        let earlier = |entry: usize| unsafe { values.shared(entry * area, area) };
        let place_of = |entry: usize| places[self.columns[entry] as usize] as usize;
        let mut sizes = [E::Real::zero(); MAX_BLOCK];
        for (size, strip) in sizes
            .iter_mut()
            .zip(row[start(diagonal)..][..area].chunks(n))
        {
            *size = strip
                .iter()
                .fold(*size, |size, &value| size.max(largest_part(value)));
        }
        for entry in lower.clone() {
            let (_, pivot, others) = self.parts(place_of(entry));
            let product = |left: &[E], right: usize, at: usize| {
                dot(
                    &left[at / n * n..][..n],
                    earlier(right)[at % n..].iter().step_by(n),
                )
            };
            for (at, value) in scratch.iter_mut().enumerate() {
                *value = product(&row[start(entry)..], pivot, at);
            }
            row[start(entry)..][..area].copy_from_slice(scratch);
            let mut own = (entry + 1..upper.end).peekable();
            for other in others {
                while own
                    .next_if(|&own| place_of(own) < place_of(other))
                    .is_some()
                {}
                if let Some(own) = own.next_if(|&own| self.columns[own] == self.columns[other]) {
                    for at in 0..area {
                        row[start(own) + at] -= product(scratch, other, at);
                    }
                }
            }
        }
        invert(
            &mut row[start(diagonal)..][..area],
            &mut sizes[..n],
            scratch,
        )
    }

    /// Solves for one row with L from `b` into `x` or, without `b`, with U from `x` into itself.
    ///
    /// # Safety
    /// No other task may use this row of `x`, or write those of other stages.
    #[inline(always)]
    pub unsafe fn solve<E: Element>(
        &self,
        (place, row): (usize, usize),
        values: &[E],
        b: Option<&[E]>,
        x: &Disjoint<'_, E>,
    ) {
        let n = self.block;
        let (lower, diagonal, upper) = self.parts(place);
        let strips = |entry: usize| values[entry * n * n..][..n * n].chunks_exact(n);
        // SAFETY: the caller gives this row to this task.
        let own = unsafe { x.part(row * n, n) };
        let mut rest = [E::zero(); MAX_BLOCK];
        rest[..n].copy_from_slice(b.map_or(own, |b| &b[row * n..][..n]));
        for entry in if b.is_some() { lower } else { upper } {
            // SAFETY: a neighbour is in another stage.
            let known = unsafe { x.shared(self.columns[entry] as usize * n, n) };
            for (rest, strip) in rest.iter_mut().zip(strips(entry)) {
                *rest -= dot(strip, known.iter());
            }
        }
        match b {
            Some(_) => own.copy_from_slice(&rest[..n]),
            None => {
                for (own, strip) in own.iter_mut().zip(strips(diagonal)) {
                    *own = dot(strip, rest.iter());
                }
            }
        }
    }
}
