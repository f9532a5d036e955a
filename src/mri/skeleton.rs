//! A few rows of a matrix that span the others: an interpolative decomposition.

use ndarray::{Array1, Array2, Axis, Zip};

/// Row `i` is the sum over `j` of `shares[[i, j]]` times row `rows[j]`.
pub(super) struct Skeleton {
    pub rows: Vec<usize>,
    /// The choice of pivots keeps them near 1 or below.
    pub shares: Array2<f64>,
}

impl Skeleton {
    /// Takes the row that is represented worst, until no element is off by more than `tolerance`.
    /// `None` if that needs more than `most` rows.
    pub fn of(mut residual: Array2<f64>, tolerance: f64, most: usize) -> Option<Self> {
        let (mut rows, mut shares) = (Vec::new(), Array2::zeros((residual.nrows(), 0)));
        while residual.iter().any(|element| element.abs() > tolerance) {
            if rows.len() >= most {
                return None;
            }
            let squares = residual.rows().into_iter().map(|row| row.dot(&row));
            let (row, square) = squares.enumerate().max_by(|a, b| a.1.total_cmp(&b.1))?;
            let (pivot, known) = (residual.row(row).to_owned(), shares.row(row).to_owned());
            let along: Array1<f64> = residual.map_axis(Axis(1), |other| other.dot(&pivot) / square);
            let others = Zip::from(residual.rows_mut()).and(shares.rows_mut());
            others
                .and(&along)
                .for_each(|mut residual, mut shares, &along| {
                    residual.scaled_add(-along, &pivot);
                    shares.scaled_add(-along, &known);
                });
            shares.push_column(along.view()).ok()?;
            rows.push(row);
        }
        Some(Self { rows, shares })
    }
}
