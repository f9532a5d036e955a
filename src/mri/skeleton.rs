//! A few rows of a matrix that span the others: an interpolative decomposition.

use ndarray::{Array2, ArrayView1, Zip};

/// Row `i` is the sum over `j` of `shares[[i, j]]` times row `rows[j]`.
pub(super) struct Skeleton {
    pub rows: Vec<usize>,
    /// The interpolation coefficients. Pivoting keeps them near 1 or below.
    pub shares: Array2<f64>,
}

/// What is left of a row outside the span of the chosen rows.
struct RowError {
    squared_norm: f64,
    exceeds_tolerance: bool,
}

impl Skeleton {
    /// Gram-Schmidt with pivoting: takes the row with the largest residual, until no element of the
    /// residual exceeds `tolerance`. `None` if that needs more than `max_rows`.
    pub fn of(mut residual: Array2<f64>, tolerance: f64, max_rows: usize) -> Option<Self> {
        let mut rows = Vec::new();
        let mut shares = Array2::zeros((residual.nrows(), 0));
        // The matrix can be far larger than the cache, so each row is measured as soon as it has changed.
        let measure = |row: ArrayView1<'_, f64>| RowError {
            squared_norm: row.dot(&row),
            exceeds_tolerance: row.iter().any(|element| element.abs() > tolerance),
        };
        let mut errors: Vec<_> = residual.rows().into_iter().map(measure).collect();
        while errors.iter().any(|error| error.exceeds_tolerance) {
            if rows.len() >= max_rows {
                return None;
            }
            let norms = errors.iter().map(|error| error.squared_norm);
            let (row, squared_norm) = norms.enumerate().max_by(|a, b| a.1.total_cmp(&b.1))?;
            let pivot = residual.row(row).to_owned();
            let pivot_shares = shares.row(row).to_owned();
            let projections = Zip::from(residual.rows_mut())
                .and(shares.rows_mut())
                .and(&mut errors)
                .map_collect(|mut residual, mut shares, error| {
                    let projection = residual.dot(&pivot) / squared_norm;
                    residual.scaled_add(-projection, &pivot);
                    shares.scaled_add(-projection, &pivot_shares);
                    *error = measure(residual.view());
                    projection
                });
            shares.push_column(projections.view()).ok()?;
            rows.push(row);
        }
        Some(Self { rows, shares })
    }
}
