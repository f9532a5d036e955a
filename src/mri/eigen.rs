//! Small Hermitian eigenproblems, which the host solves in `f64`.

use faer::{Mat, Side};
use num_complex::Complex64;

use crate::error::bounded_product;
use crate::{Error, Result};

/// The time grows with the cube of the size, and reaches a minute here.
const MAX_SIZE: usize = 4096;

pub(super) struct Eigen {
    /// The largest first.
    pub values: Vec<f64>,
    /// In the columns. Each has its largest element real, so that devices agree on its phase.
    pub vectors: Mat<Complex64>,
}

impl Eigen {
    pub fn check_size(
        what: &'static str,
        factors: impl IntoIterator<Item = usize>,
    ) -> Result<usize> {
        bounded_product(what, factors, MAX_SIZE)
    }

    /// Of a matrix that was made from `argument`. Only its lower triangle is read.
    pub fn of(argument: &'static str, matrix: &Mat<Complex64>) -> Result<Self> {
        let refusal = |_| Error::invalid(argument, "a matrix without eigenvalues", "finite");
        let eigen = matrix.self_adjoint_eigen(Side::Lower).map_err(refusal)?;
        let mut vectors = eigen.U().reverse_cols().to_owned();
        for vector in vectors.col_iter_mut() {
            let by_size = |a: &Complex64, b: &Complex64| a.norm_sqr().total_cmp(&b.norm_sqr());
            let largest = vector.as_ref().iter().copied().max_by(by_size);
            let largest = largest.unwrap_or(Complex64::ONE);
            for element in vector.iter_mut() {
                *element *= largest.conj() / largest.norm();
            }
        }
        let values = eigen.S().column_vector().iter().rev().map(|value| value.re);
        Ok(Self {
            values: values.collect(),
            vectors,
        })
    }
}
