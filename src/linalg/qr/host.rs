//! The factors and the solves on the host, with a thread for each matrix or right-hand side.

use num_traits::{Float, One, Zero};
use rayon::prelude::*;

use super::{NOT_FINITE, Qr, Size};
use crate::array::host::{TASK, vectorised};
use crate::array::number::{conjugate, largest_part, safe_scale, scaled, squared_magnitude};
use crate::{Element, Result};

/// Sums run side by side, so that they vectorise.
const SUMS: usize = 16;

#[inline(always)]
fn sum_over<E: Element, S: Element>(a: &[E], b: &[E], term: impl Fn(E, E) -> S) -> S {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<SUMS>(), b.as_chunks::<SUMS>());
    let mut sums = [S::zero(); SUMS];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..SUMS {
            sums[lane] += term(a[lane], b[lane]);
        }
    }
    for half in [8, 4, 2, 1] {
        for lane in 0..half {
            sums[lane] += sums[lane + half];
        }
    }
    a_rest
        .iter()
        .zip(b_rest)
        .fold(sums[0], |sum, (&a, &b)| sum + term(a, b))
}

#[inline(always)]
fn squared_length<E: Element>(values: &[E]) -> E::Real {
    sum_over(values, values, |value, _| squared_magnitude(value))
}

#[inline(always)]
fn over<E: Element>(value: E, divisor: E::Real) -> E {
    E::from_complex(value.into_complex().unscale(divisor))
}

/// The unit number along `value`, also where its square underflows, as in the fill of a banded matrix.
#[inline(always)]
fn direction<E: Element>(value: E) -> E {
    let value = scaled(value, safe_scale(largest_part(value)));
    match squared_magnitude(value).sqrt() {
        magnitude if magnitude.is_zero() => E::one(),
        magnitude => over(value, magnitude),
    }
}

#[inline(always)]
fn subtract<E: Element>(from: &mut [E], multiple: E, vector: &[E]) {
    for (from, &value) in from.iter_mut().zip(vector) {
        *from -= value * multiple;
    }
}

/// Reflects `values` along `vector`, which took a column to the length `root`.
#[inline(always)]
fn reflect<E: Element>(values: &mut [E], vector: &[E], root: E::Real) {
    let overlap = sum_over(vector, values, |a, b| conjugate(a) * b);
    subtract(
        values,
        over(overlap, root * squared_magnitude(vector[0]).sqrt()),
        vector,
    );
}

/// Factors one matrix, whose columns follow each other, and returns its rank.
#[inline(always)]
fn factor<E: Element>(
    size: Size,
    work: &mut [E],
    lengths: &mut [E::Real],
    order: &mut [u32],
) -> u32 {
    let Size { rows, columns, .. } = size;
    let least = size.least_square::<E>();
    // Until a place has its pivot, its root is the squared length of what is left of its column.
    let (lengths, roots) = lengths.split_at_mut(columns);
    for (j, column) in work.chunks_mut(rows).enumerate() {
        let scale = safe_scale(column.iter().fold(E::Real::zero(), |most, &value| {
            most.max(largest_part(value))
        }));
        for value in column.iter_mut() {
            *value = scaled(*value, scale);
        }
        let length = squared_length(column).sqrt();
        (order[j], lengths[j]) = (j as u32, length / scale);
        if !lengths[j].is_finite() {
            return NOT_FINITE;
        }
        roots[j] = E::Real::zero();
        if !length.is_zero() {
            for value in column.iter_mut() {
                *value = over(*value, length);
            }
            roots[j] = E::Real::one();
        }
    }
    for k in 0..rows.min(columns) {
        let best = (k..columns).fold(k, |best, place| {
            if roots[place] > roots[best] {
                place
            } else {
                best
            }
        });
        if roots[best] <= least {
            return k as u32;
        }
        order.swap(k, best);
        roots[k] = roots[best].sqrt();
        let from_k =
            |place: usize| order[place] as usize * rows + k..(order[place] as usize + 1) * rows;
        let head = &mut work[from_k(k)][0];
        *head += scaled(direction(*head), roots[k]);
        for place in k + 1..columns {
            let Ok([vector, column]) = work.get_disjoint_mut([from_k(k), from_k(place)]) else {
                unreachable!("each column has one place");
            };
            reflect(column, vector, roots[k]);
            roots[place] = squared_length(&column[1..]);
        }
    }
    rows.min(columns) as u32
}

/// `rest` is the right-hand side, with zeros for the penalty's rows. `pivots` has the rank's length.
#[inline(always)]
fn solve<E: Element>(
    factors: &[E],
    lengths: &[E::Real],
    pivots: &[u32],
    rest: &mut [E],
    x: &mut [E],
) {
    let (rows, (lengths, roots)) = (rest.len(), lengths.split_at(x.len()));
    let column = |k: usize| &factors[pivots[k] as usize * rows..][..rows];
    for k in 0..pivots.len() {
        reflect(&mut rest[k..], &column(k)[k..], roots[k]);
    }
    x.fill(E::zero());
    for (k, &pivot) in pivots.iter().enumerate().rev() {
        let unknown = over(rest[k] * conjugate(direction(column(k)[k])), -roots[k]);
        x[pivot as usize] = over(unknown, lengths[pivot as usize]);
        subtract(&mut rest[..k], unknown, column(k));
    }
}

impl<E: Element> Qr<E> {
    pub(super) fn factor_on_host(&mut self, matrices: &[E]) -> Result<()> {
        let size @ Size {
            given,
            rows,
            columns,
            ..
        } = self.size;
        let (penalties, added) = (self.penalty.host()?, (rows - given) * columns);
        let tasks = (
            self.factors.host_mut()?.par_chunks_mut(rows * columns),
            self.lengths.host_mut()?.par_chunks_mut(2 * columns),
            self.orders.host_mut::<u32>()?.par_chunks_mut(columns),
            self.device_ranks.host_mut::<u32>()?,
        );
        tasks
            .into_par_iter()
            .enumerate()
            .for_each(|(index, (work, lengths, order, rank))| {
                let own = &matrices[index * given * columns..][..given * columns];
                let below = &penalties[index % size.penalties * added..][..added];
                for (i, row) in own.chunks(columns).chain(below.chunks(columns)).enumerate() {
                    for (to, &value) in work[i..].iter_mut().step_by(rows).zip(row) {
                        *to = value;
                    }
                }
                *rank = vectorised(
                    #[inline(always)]
                    || factor(size, work, lengths, order),
                );
            });
        Ok(())
    }

    pub(super) fn solve_on_host(&self, y: &[E], x: &mut [E]) -> Result<()> {
        let Size {
            matrices,
            given,
            rows,
            columns,
            ..
        } = self.size;
        let (factors, lengths) = (self.factors.host()?, self.lengths.host()?);
        let orders = self.orders.host::<u32>()?;
        let sides = x
            .par_chunks_mut(columns)
            .enumerate()
            .with_min_len(TASK.div_ceil(rows * columns));
        let padded = || vec![E::zero(); rows];
        sides.for_each_init(padded, |rest, (side, x)| {
            let index = side % matrices;
            rest[..given].copy_from_slice(&y[side * given..][..given]);
            rest[given..].fill(E::zero());
            let pivots = &orders[index * columns..][..self.rank(index)];
            let factors = &factors[index * rows * columns..];
            let lengths = &lengths[index * 2 * columns..];
            vectorised(
                #[inline(always)]
                || solve(factors, lengths, pivots, rest, x),
            );
        });
        Ok(())
    }
}
