//! A small matrix applied along the first axis.

use super::host::{COLUMNS, for_row_parts, vectorised};
use super::launch::{launch, size};
use super::number::{signed_imaginary, times};
use super::{DeviceArray, Factor};
use crate::backend::{Arg, template};
use crate::scalar::real;
use crate::{Element, Error, Result};

/// An array seen as a matrix `[rows, columns, period]`, or as the conjugate transpose of one.
#[derive(Clone, Copy)]
pub(crate) struct Mixing<'a, F: Element> {
    matrix: &'a DeviceArray<F>,
    size: [usize; 2],
    strides: [usize; 2],
    period: usize,
    sign: F::Real,
}

impl<'a, F: Element> Mixing<'a, F> {
    pub fn new(
        matrix: &'a DeviceArray<F>,
        size @ [rows, columns]: [usize; 2],
        period: usize,
    ) -> Self {
        assert_eq!(matrix.len(), rows * columns * period);
        Self {
            matrix,
            size,
            strides: [columns * period, period],
            period,
            sign: real::<F>(1.0),
        }
    }

    pub fn adjoint(mut self) -> Self {
        self.size.reverse();
        self.strides.reverse();
        Self {
            sign: -self.sign,
            ..self
        }
    }
}

/// `weights(column)` runs over that column's weight at each position from `first` on.
#[inline(always)]
fn mix_row<E: Element, F: Factor<E>, Weights: Iterator<Item = F>>(
    out: &mut [E],
    x: &[E],
    (first, length): (usize, usize),
    weights: impl Fn(usize) -> Weights,
) {
    out.fill(E::zero());
    for (column, entry) in x.chunks(length).enumerate() {
        for ((y, &x), weight) in out.iter_mut().zip(&entry[first..]).zip(weights(column)) {
            *y += times(x, weight);
        }
    }
}

impl<E: Element> DeviceArray<E> {
    /// Mixes the entries along the first axis: `self[r, ..] = Σ matrix[r, c] · x[c, ..]`. The matrix
    /// may also differ from one position to the next, as `matrix[r, c, ..]`.
    ///
    /// # Errors
    /// [Those of every operation](Self#operations), or [`Error::InvalidArgument`] for an array
    /// without axes.
    pub fn assign_matrix_product<F: Factor<E>>(
        &mut self,
        matrix: &DeviceArray<F>,
        x: &Self,
    ) -> Result<()> {
        let (Some((&rows, positions)), Some(&columns)) =
            (self.shape.split_first(), x.shape.first())
        else {
            let argument = if x.shape.is_empty() { "x" } else { "self" };
            return Err(Error::invalid(
                argument,
                "of shape []",
                "an array with axes",
            ));
        };
        self.check_shaped("x", x, &[columns], positions)?;
        let varying = if matrix.shape.len() > 2 {
            positions
        } else {
            &[]
        };
        self.check_shaped("matrix", matrix, &[rows, columns], varying)?;
        let period = varying.iter().product();
        self.mix(Mixing::new(matrix, [rows, columns], period), x)
    }

    /// `self[r, b, n] = Σ mixing[r, c, n] · x[c, b, n]`, whatever the shapes. The lengths decide how
    /// often `b` repeats the matrix.
    pub(crate) fn mix<F: Factor<E>>(&mut self, mixing: Mixing<'_, F>, x: &Self) -> Result<()> {
        let Mixing {
            matrix,
            size: [rows, columns],
            strides: [row_stride, column_stride],
            period,
            sign,
        } = mixing;
        self.device.check_holds("x", &x.device)?;
        self.device.check_holds("matrix", &matrix.device)?;
        if self.is_empty() {
            return Ok(());
        }
        let length = self.len() / rows;
        assert!(
            length * rows == self.len()
                && length * columns == x.len()
                && length.is_multiple_of(period)
        );
        let Some(gpu) = self.device.gpu() else {
            let (matrix, x) = (matrix.host()?, x.host()?);
            let run = if period == 1 { length } else { period };
            for_row_parts(self.host_mut()?, run, |start, part| {
                let row = start / length * row_stride;
                for (first, out) in (start % length..)
                    .step_by(COLUMNS)
                    .zip(part.chunks_mut(COLUMNS))
                {
                    let at = |column: usize| row + column * column_stride + first % period;
                    let signed = move |&weight: &F| signed_imaginary(weight, sign);
                    let varying = |column| matrix[at(column)..].iter().map(signed);
                    let constant = |column| std::iter::repeat(signed(&matrix[at(column)]));
                    vectorised(
                        #[inline(always)]
                        || match period {
                            1 => mix_row(out, x, (first, length), constant),
                            _ => mix_row(out, x, (first, length), varying),
                        },
                    );
                }
            });
            return Ok(());
        };
        #[rustfmt::skip]
        let args = [
            self.pointer()?, self.count(), matrix.pointer()?, size(period), size(row_stride),
            size(column_stride), Arg::value(sign), x.pointer()?, size(columns), size(length),
        ];
        let file = template!("array_batch.cl");
        // SAFETY: the three lengths were checked against each other.
        unsafe { launch::<E, F, _>(gpu, file, "mix_entries", self.len(), args) }
    }
}
