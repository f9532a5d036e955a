//! The matrices that follow from a sparse one: its adjoint, and its coarse level.

use rayon::prelude::*;

use super::SparseMatrix;
use super::matrix::merge;
use crate::array::grouped;
use crate::array::number::conjugate;
use crate::cpu::zeroed_vec;
use crate::{Element, Error, Result};

impl<E: Element> SparseMatrix<E> {
    /// The conjugate transpose.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`].
    pub fn adjoint(&self) -> Result<Self> {
        let (row_starts, order) = grouped(self.size[1], self.columns.len(), |entry| {
            self.columns[entry] as usize
        })?;
        let mut row_of = zeroed_vec(order.len())?;
        for row in 0..self.size[0] {
            row_of[self.entries(row)].fill(row as u32);
        }
        let (block, mut values) = (self.block, zeroed_vec(self.values.len())?);
        let mut columns = order;
        values
            .par_chunks_mut(block * block)
            .zip(&mut columns)
            .for_each(|(to, entry)| {
                let from = &self.values[*entry as usize * block * block..];
                for (i, to) in to.chunks_mut(block).enumerate() {
                    for (j, to) in to.iter_mut().enumerate() {
                        *to = conjugate(from[j * block + i]);
                    }
                }
                *entry = row_of[*entry as usize];
            });
        Ok(Self {
            size: [self.size[1], self.size[0]],
            block,
            row_starts,
            columns,
            values,
        })
    }

    /// Whether it equals its adjoint, and has the same entries stored.
    pub(super) fn is_hermitian(&self) -> bool {
        let block = self.block;
        let mirrors = |row: usize, entry: usize| {
            self.find(self.columns[entry] as usize, row)
                .is_some_and(|mirror| {
                    let [own, other] =
                        [entry, mirror].map(|entry| &self.values[entry * block * block..]);
                    (0..block).all(|i| {
                        (0..block).all(|j| own[i * block + j] == conjugate(other[j * block + i]))
                    })
                })
        };
        self.size[0] == self.size[1]
            && (0..self.size[0])
                .into_par_iter()
                .all(|row| self.entries(row).all(|entry| mirrors(row, entry)))
    }

    /// `Pᴴ A P`: this square matrix as a coarse level sees it through the prolongation `P`.
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`], [`Error::TooLarge`] or [`Error::OutOfMemory`].
    pub fn coarsened(&self, prolongation: &Self) -> Result<Self> {
        let ([rows, _], [fine, coarse]) = (self.square()?, prolongation.shape());
        if fine != rows {
            return Err(Error::shape(
                "prolongation",
                &[fine, coarse],
                &[rows, coarse],
            ));
        }
        let restriction = prolongation.adjoint()?;
        let expected = (self.values.len() / rows.max(1)).min(coarse) * coarse;
        Self::from_rows([coarse; 2], expected, |row, terms| {
            restriction.for_row(row, |i, weight| {
                self.for_row(i, |j, value| {
                    prolongation.for_row(j, |column, other| {
                        terms.push((column, weight * value * other));
                    });
                    // A dense prolongation makes far more terms than a row has places.
                    if terms.len() > 2 * coarse {
                        merge(terms);
                    }
                });
            });
        })
    }

    fn find(&self, row: usize, column: usize) -> Option<usize> {
        let entries = self.entries(row);
        Some(entries.start + self.columns[entries].binary_search(&(column as u32)).ok()?)
    }
}
