//! A checked sparse matrix on the host.

use std::fmt;
use std::ops::Range;

use rayon::prelude::*;

use super::MAX_BLOCK;
use crate::array::{grouped, run};
use crate::cpu::{check_available, zeroed_vec};
use crate::error::bounded_product;
use crate::scalar::widened;
use crate::{Element, Error, Result};

/// Rows, columns and entries are counted in 32 bits.
const MAX_COUNT: usize = i32::MAX as usize;

/// The rows that one task builds.
const ROWS_PER_TASK: usize = 1 << 12;

/// A matrix in compressed sparse row form on the host, whose entries are numbers or square blocks.
/// [`Csr`](super::Csr) applies it on a device.
///
/// ```
/// use larmor::linalg::SparseMatrix;
///
/// let compressed = SparseMatrix::new([2, 3], &[0, 2, 3], &[0, 2, 1], &[1f32, 2.0, 3.0])?;
/// let listed = SparseMatrix::from_entries([2, 3], &[(1, 1, 3.0), (0, 2, 2.0), (0, 0, 1.0)])?;
/// assert_eq!(compressed, listed);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, PartialEq)]
pub struct SparseMatrix<E> {
    /// In blocks.
    pub(super) size: [usize; 2],
    pub(super) block: usize,
    pub(super) row_starts: Vec<u32>,
    pub(super) columns: Vec<u32>,
    pub(super) values: Vec<E>,
}

fn check_size(size: [usize; 2], block: usize) -> Result<()> {
    if !(1..=MAX_BLOCK).contains(&block) {
        let expected = format_args!("1 to {MAX_BLOCK}");
        return Err(Error::invalid("block", block, expected));
    }
    bounded_product("the number of rows", [size[0], block], MAX_COUNT)?;
    bounded_product("the number of columns", [size[1], block], MAX_COUNT).map(drop)
}

fn count_values(entries: usize, block: usize) -> Result<usize> {
    bounded_product("the number of values", [entries, block, block], MAX_COUNT)
}

fn check_row_starts(row_starts: &[usize], rows: usize, entries: usize) -> Result<()> {
    if row_starts.len() != rows + 1 {
        return Err(Error::shape("row_starts", &[row_starts.len()], &[rows + 1]));
    }
    let is_misplaced = |&row: &usize| match row {
        0 if row_starts[0] != 0 => true,
        _ if row == rows => row_starts[row] != entries,
        _ => row_starts[row] > row_starts[row + 1],
    };
    let Some(row) = (0..=rows).find(is_misplaced) else {
        return Ok(());
    };
    let value = format_args!("{} at {row}", row_starts[row]);
    let expected = format_args!("sorted, from 0 to {entries}");
    Err(Error::invalid("row_starts", value, expected))
}

/// For row starts that have been checked.
fn check_columns(row_starts: &[usize], columns: &[usize], end: usize) -> Result<()> {
    for (row, ends) in row_starts.windows(2).enumerate() {
        let mut least = 0;
        for &column in &columns[ends[0]..ends[1]] {
            if !(least..end).contains(&column) {
                let value = format_args!("{column} in row {row}");
                let expected = format_args!("below {end}, and above the one before it in the row");
                return Err(Error::invalid("columns", value, expected));
            }
            least = column + 1;
        }
    }
    Ok(())
}

fn narrow(indices: &[usize]) -> Result<Vec<u32>> {
    let mut narrow = zeroed_vec(indices.len())?;
    for (to, &index) in narrow.iter_mut().zip(indices) {
        *to = index as u32;
    }
    Ok(narrow)
}

/// Sorts terms by their column, and adds up those that share one.
pub(super) fn merge<E: Element>(terms: &mut Vec<(usize, E)>) {
    terms.sort_by_key(|term| term.0);
    terms.dedup_by(|next, kept| {
        let is_same = next.0 == kept.0;
        if is_same {
            kept.1 += next.1;
        }
        is_same
    });
}

impl<E: Element> SparseMatrix<E> {
    /// Row `r` has the `values` and `columns` from `row_starts[r]` up to `row_starts[r + 1]`. These
    /// are SciPy's `data`, `indices` and `indptr`.
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`] for a list of the wrong length. [`Error::InvalidArgument`] for row
    /// starts that do not rise from 0 to the number of entries, columns that are out of range or do
    /// not rise within a row, or a value that is not finite. [`Error::TooLarge`] for 2³¹ or more rows,
    /// columns or values.
    pub fn new(
        shape: [usize; 2],
        row_starts: &[usize],
        columns: &[usize],
        values: &[E],
    ) -> Result<Self> {
        Self::from_blocks(shape, 1, row_starts, columns, values)
    }

    /// The same with entries of `block` × `block` row-major values, as in SciPy's BSR. `shape` counts
    /// numbers, and `row_starts` and `columns` count blocks.
    ///
    /// ```
    /// use larmor::linalg::SparseMatrix;
    ///
    /// // The right half is [[1, 2], [3, 4]].
    /// let matrix = SparseMatrix::from_blocks([2, 4], 2, &[0, 1], &[1], &[1f32, 2.0, 3.0, 4.0])?;
    /// let adjoint = matrix.adjoint()?;
    /// assert!(adjoint.row_starts().eq([0, 0, 1]) && adjoint.columns().eq([0]));
    /// assert_eq!(adjoint.values(), [1.0, 3.0, 2.0, 4.0]);
    /// # Ok::<(), larmor::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`SparseMatrix::new`], or unless `block` is 1 to 16 and divides both lengths.
    pub fn from_blocks(
        shape: [usize; 2],
        block: usize,
        row_starts: &[usize],
        columns: &[usize],
        values: &[E],
    ) -> Result<Self> {
        let size = shape.map(|length| length / block.max(1));
        check_size(size, block)?;
        if size.map(|length| length * block) != shape {
            let expected = format_args!("multiples of {block}");
            return Err(Error::invalid("shape", format_args!("{shape:?}"), expected));
        }
        let count = count_values(columns.len(), block)?;
        if values.len() != count {
            return Err(Error::shape("values", &[values.len()], &[count]));
        }
        check_row_starts(row_starts, size[0], columns.len())?;
        check_columns(row_starts, columns, size[1])?;
        let mut own = zeroed_vec(count)?;
        own.copy_from_slice(values);
        Self {
            size,
            block,
            row_starts: narrow(row_starts)?,
            columns: narrow(columns)?,
            values: own,
        }
        .finite()
    }

    /// From `(row, column, value)` in any order. Values in the same place are added.
    ///
    /// # Errors
    /// As for [`SparseMatrix::new`].
    pub fn from_entries(shape: [usize; 2], entries: &[(usize, usize, E)]) -> Result<Self> {
        check_size(shape, 1)?;
        count_values(entries.len(), 1)?;
        let is_outside = |entry: &&(usize, usize, E)| entry.0 >= shape[0] || entry.1 >= shape[1];
        if let Some((row, column, _)) = entries.iter().find(is_outside) {
            let value = format_args!("at [{row}, {column}]");
            let expected = format_args!("within {shape:?}");
            return Err(Error::invalid("entries", value, expected));
        }
        let (starts, order) = grouped(shape[0], entries.len(), |entry| entries[entry].0)?;
        Self::from_rows(shape, entries.len(), |row, terms| {
            let own = order[run(&starts, row)]
                .iter()
                .map(|&entry| entries[entry as usize]);
            terms.extend(own.map(|(_, column, value)| (column, value)));
        })
    }

    /// `list(row, terms)` pushes columns, which are in range, and values to add there. `expected` is
    /// about the number of entries.
    pub(crate) fn from_rows(
        size: [usize; 2],
        expected: usize,
        list: impl Fn(usize, &mut Vec<(usize, E)>) + Sync,
    ) -> Result<Self> {
        check_size(size, 1)?;
        count_values(expected, 1)?;
        check_available(2 * expected as u64 * (size_of::<u32>() + size_of::<E>()) as u64)?;
        let mut row_starts = zeroed_vec::<u32>(size[0] + 1)?;
        let build = |(task, lengths): (usize, &mut [u32])| {
            let share = expected / size[0] * lengths.len();
            let (mut columns, mut values) = (Vec::with_capacity(share), Vec::with_capacity(share));
            let mut terms = Vec::new();
            for (row, length) in (task * ROWS_PER_TASK..).zip(lengths) {
                terms.clear();
                list(row, &mut terms);
                merge(&mut terms);
                columns.extend(terms.iter().map(|term| term.0 as u32));
                values.extend(terms.iter().map(|term| term.1));
                *length = terms.len() as u32;
            }
            (columns, values)
        };
        let tasks = row_starts[1..].par_chunks_mut(ROWS_PER_TASK).enumerate();
        let (columns, values): (Vec<_>, Vec<_>) = tasks.map(build).unzip();
        count_values(columns.iter().map(Vec::len).sum(), 1)?;
        for row in 0..size[0] {
            row_starts[row + 1] += row_starts[row];
        }
        Self {
            size,
            block: 1,
            row_starts,
            columns: columns.concat(),
            values: values.concat(),
        }
        .finite()
    }

    fn finite(self) -> Result<Self> {
        let is_bad = |&value: &E| !widened(value).is_finite();
        let Some(at) = self.values.par_iter().position_first(is_bad) else {
            return Ok(self);
        };
        let entry = (at / self.block.pow(2)) as u32;
        let row = self.row_starts.partition_point(|&start| start <= entry) - 1;
        let column = self.columns[entry as usize];
        let value = format_args!("{:?} at [{row}, {column}]", self.values[at]);
        Err(Error::invalid("values", value, "finite"))
    }

    /// Calls `visit` with each stored column of a row of numbers, and its value.
    pub(super) fn for_row(&self, row: usize, mut visit: impl FnMut(usize, E)) {
        let block = self.block;
        let (row, within) = if block == 1 {
            (row, 0)
        } else {
            (row / block, row % block)
        };
        for entry in self.entries(row) {
            let values = &self.values[(entry * block + within) * block..][..block];
            for (column, &value) in (self.columns[entry] as usize * block..).zip(values) {
                visit(column, value);
            }
        }
    }
}

impl<E> SparseMatrix<E> {
    /// The rows and columns, in numbers.
    pub fn shape(&self) -> [usize; 2] {
        self.size.map(|length| length * self.block)
    }

    /// The rows and columns of an entry.
    pub fn block_size(&self) -> usize {
        self.block
    }

    /// Where each row's entries start, and last their number.
    pub fn row_starts(&self) -> impl ExactSizeIterator<Item = usize> {
        self.row_starts.iter().map(|&index| index as usize)
    }

    /// The column of each entry.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = usize> {
        self.columns.iter().map(|&index| index as usize)
    }

    /// The values of each entry.
    pub fn values(&self) -> &[E] {
        &self.values
    }

    pub(super) fn block_rows(&self) -> usize {
        self.size[0]
    }

    pub(super) fn entries(&self, row: usize) -> Range<usize> {
        run(&self.row_starts, row)
    }

    /// The shape, unless it is not square.
    pub(super) fn square(&self) -> Result<[usize; 2]> {
        match self.shape() {
            shape if shape[0] == shape[1] => Ok(shape),
            shape => Err(Error::shape("matrix", &shape, &[shape[0]; 2])),
        }
    }
}

impl<E> fmt::Debug for SparseMatrix<E> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("SparseMatrix")
            .field("shape", &self.shape())
            .field("block", &self.block)
            .field("entries", &self.columns.len())
            .finish_non_exhaustive()
    }
}
