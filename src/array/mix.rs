//! A small matrix applied along the first axis.

use super::host::{COLUMNS, for_row_parts, vectorised};
use super::launch::{launch, size};
use super::number::times;
use super::{DeviceArray, Factor};
use crate::backend::template;
use crate::{Element, Error, Result};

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
    pub fn assign_mixed<F: Factor<E>>(&mut self, matrix: &DeviceArray<F>, x: &Self) -> Result<()> {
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
        let varies = matrix.shape.len() > 2;
        self.check_shaped(
            "matrix",
            matrix,
            &[rows, columns],
            if varies { positions } else { &[] },
        )?;
        let length = positions.iter().product();
        let matrix_length = if varies { length } else { 1 };
        let Some(gpu) = self.device.gpu() else {
            let (matrix, x) = (matrix.host()?, x.host()?);
            for_row_parts(self.host_mut()?, length, |start, part| {
                let row = &matrix[start / length * columns * matrix_length..];
                for (first, out) in (start % length..)
                    .step_by(COLUMNS)
                    .zip(part.chunks_mut(COLUMNS))
                {
                    let varying = |column: usize| row[column * length + first..].iter().copied();
                    let constant = |column: usize| std::iter::repeat(row[column]);
                    vectorised(
                        #[inline(always)]
                        || match varies {
                            true => mix_row(out, x, (first, length), varying),
                            false => mix_row(out, x, (first, length), constant),
                        },
                    );
                }
            });
            return Ok(());
        };
        #[rustfmt::skip]
        let args = [
            self.pointer()?, self.count(), matrix.pointer()?, size(matrix_length),
            x.pointer()?, size(columns), size(length),
        ];
        let file = template!("array_batch.cl");
        // SAFETY: the three shapes were checked against each other.
        unsafe { launch::<E, F, _>(gpu, file, "mix_entries", self.len(), args) }
    }
}
