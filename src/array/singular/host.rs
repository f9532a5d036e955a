//! Hestenes's method on the host, with a matrix in each lane.

use std::array::from_fn;

use num_complex::Complex;
use rayon::prelude::*;

use super::{Layout, MAX_SWEEPS, settled};
use crate::array::host::vectorised;
use crate::cpu::Disjoint;
use crate::{Element, Real};

pub(super) const LANES: usize = 16;

/// The real and the imaginary parts of one element of each matrix.
pub(super) type Numbers<T> = [[T; LANES]; 2];

#[inline(always)]
fn get<T: Real>(numbers: &Numbers<T>, lane: usize) -> Complex<T> {
    Complex::new(numbers[0][lane], numbers[1][lane])
}

#[inline(always)]
fn numbers<T: Real>(mut of_lane: impl FnMut(usize) -> Complex<T>) -> Numbers<T> {
    let [mut re, mut im] = [[T::zero(); LANES]; 2];
    for lane in 0..LANES {
        let number = of_lane(lane);
        (re[lane], im[lane]) = (number.re, number.im);
    }
    [re, im]
}

#[inline(always)]
fn squared_lengths<T: Real>(vector: &[Numbers<T>]) -> [T; LANES] {
    let mut sums = [T::zero(); LANES];
    for element in vector {
        for (lane, sum) in sums.iter_mut().enumerate() {
            *sum += get(element, lane).norm_sqr();
        }
    }
    sums
}

/// Makes two vectors orthogonal, and returns whether they were far from it.
#[inline(always)]
fn rotate<T: Real>(
    p: &mut [Numbers<T>],
    q: &mut [Numbers<T>],
    length: usize,
    negligible: T,
) -> bool {
    let [first, second] = [squared_lengths(&p[..length]), squared_lengths(&q[..length])];
    let mut inner = numbers(|_| Complex::from(T::zero()));
    for (a, b) in p[..length].iter().zip(&q[..length]) {
        inner = numbers(|lane| get(&inner, lane) + get(a, lane).conj() * get(b, lane));
    }
    let mut is_unsettled = false;
    let tangent = numbers(|lane| {
        let (inner, first, second) = (get(&inner, lane), first[lane], second[lane]);
        let (overlap, gap) = (inner.norm_sqr(), (second - first) / T::rounded(2.0));
        let matters = (overlap > T::zero()) & (first.max(second) > negligible);
        is_unsettled |= matters & (overlap > settled::<T>() * first * second);
        let divisor = gap + (gap * gap + overlap).sqrt().copysign(gap);
        inner.scale(if matters { divisor.recip() } else { T::zero() })
    });
    let cosine: [T; LANES] =
        from_fn(|lane| (T::one() + get(&tangent, lane).norm_sqr()).sqrt().recip());
    for (p, q) in p.iter_mut().zip(q) {
        let (a, b) = (*p, *q);
        *p = numbers(|lane| {
            (get(&a, lane) - get(&tangent, lane).conj() * get(&b, lane)).scale(cosine[lane])
        });
        *q = numbers(|lane| {
            (get(&b, lane) + get(&tangent, lane) * get(&a, lane)).scale(cosine[lane])
        });
    }
    is_unsettled
}

/// Leaves the singular vectors, each followed by the conjugate of its share in every vector's result.
#[inline(always)]
fn decompose<T: Real>(work: &mut [Numbers<T>], [vectors, length]: [usize; 2], threshold: T) {
    let pitch = length + vectors;
    let negligible = threshold * threshold / T::rounded(vectors as f64);
    for _ in 0..MAX_SWEEPS {
        let mut is_unsettled = false;
        for first in 0..vectors {
            let (p, rest) = work[first * pitch..].split_at_mut(pitch);
            for q in rest.chunks_mut(pitch) {
                is_unsettled |= rotate(p, q, length, negligible);
            }
        }
        if !is_unsettled {
            break;
        }
    }
    for vector in work.chunks_mut(pitch) {
        let kept = |square: T| (T::one() - threshold / square.sqrt()).max(T::zero());
        let kept = squared_lengths(&vector[..length]).map(kept);
        for share in &mut vector[length..] {
            *share = numbers(|lane| get(share, lane).conj().scale(kept[lane]));
        }
    }
}

pub(super) fn shrink<E: Element>(
    layout: Layout,
    x: &mut [E],
    work: &mut [Numbers<E::Real>],
    threshold: E::Real,
) {
    let Layout {
        shape: [_, matrices, columns],
        vectors,
        length,
        ..
    } = layout;
    let (x, pitch) = (Disjoint::new(x), length + vectors);
    let one_if = |condition: bool| if condition { E::one() } else { E::zero() }.into_complex();
    work.par_chunks_mut(vectors * pitch)
        .enumerate()
        .for_each(|(group, work)| {
            let lanes = LANES.min(matrices - group * LANES);
            // One element of each of this group's matrices, `columns` apart.
            let elements = |vector: usize, at: usize| {
                let first = vector * layout.vector_stride + at * layout.element_stride;
                // SAFETY: the run lies within one row of this group's matrices, and only one is in use at a time.
                unsafe { x.part(first + group * LANES * columns, (lanes - 1) * columns + 1) }
            };
            for (vector, row) in work.chunks_mut(pitch).enumerate() {
                for (at, to) in row.iter_mut().enumerate() {
                    let from = (at < length).then(|| elements(vector, at));
                    *to = numbers(|lane| match &from {
                        Some(from) => from[lane.min(lanes - 1) * columns].into_complex(),
                        None => one_if(at - length == vector),
                    });
                }
            }
            vectorised(
                #[inline(always)]
                || {
                    decompose(work, [vectors, length], threshold);
                    for (vector, at) in
                        (0..length).flat_map(|at| (0..vectors).map(move |vector| (vector, at)))
                    {
                        let mut sum = numbers(|_| one_if(false));
                        for row in work.chunks(pitch) {
                            let (element, share) = (&row[at], &row[length + vector]);
                            sum = numbers(|lane| {
                                get(&sum, lane) + get(element, lane) * get(share, lane)
                            });
                        }
                        for (lane, to) in
                            elements(vector, at).iter_mut().step_by(columns).enumerate()
                        {
                            *to = E::from_complex(get(&sum, lane));
                        }
                    }
                },
            );
        });
}
