//! Sparse matrices, their preconditioners and batched least squares, against dense ones in `f64`.

mod least_squares;
mod preconditioners;
mod products;

use larmor::linalg::*;
use larmor::ndarray::{Axis, Ix2, s};
use larmor::num_complex::{Complex32, Complex64};
use larmor::{Device, DeviceArray, Element, Error, Factor, Result};

use crate::arrays::{Number, exact, sample, stale, tolerance};
use crate::reconstruction::dense::{self, Matrix, adjoint};
use crate::reconstruction::{assert_names, distance};
use crate::support::{devices, norm};

/// Random values that `E` holds exactly, in the blocks that `is_stored` picks.
fn patterned<E: Number>(
    size: [usize; 2],
    block: usize,
    is_stored: impl Fn(usize, usize) -> bool,
) -> Matrix {
    let mut matrix = dense::matrix(size[0] * block, size[1] * block, 5);
    for ((row, column), value) in matrix.indexed_iter_mut() {
        *value = E::narrowed(*value * f64::from(is_stored(row / block, column / block))).widened();
    }
    matrix
}

/// The blocks that are not all zero.
fn sparse<E: Number>(matrix: &Matrix, block: usize) -> SparseMatrix<E> {
    let (mut starts, mut columns, mut values) = (vec![0], vec![], vec![]);
    for strip in matrix.axis_chunks_iter(Axis(0), block) {
        for (column, entry) in strip.axis_chunks_iter(Axis(1), block).enumerate() {
            if norm(&entry) > 0.0 {
                columns.push(column);
                values.extend(entry.iter().copied().map(E::narrowed));
            }
        }
        starts.push(columns.len());
    }
    SparseMatrix::from_blocks(matrix.dim().into(), block, &starts, &columns, &values).unwrap()
}

/// Vectors as rows.
fn rows<E: Number>(array: &DeviceArray<E>) -> Matrix {
    exact(array).into_dimensionality::<Ix2>().unwrap()
}

#[track_caller]
fn assert_near(actual: &Matrix, expected: &Matrix, most: f64) {
    assert_eq!(actual.shape(), expected.shape());
    assert!(
        actual == expected || distance(actual, expected) <= most,
        "{:.1e}",
        distance(actual, expected)
    );
}
