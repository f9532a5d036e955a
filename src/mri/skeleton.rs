//! A few rows of a matrix that span the others: an interpolative decomposition.

use ndarray::{Array2, ArrayView1, Zip};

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
        // A row's squared length, and whether it is off. The matrix can be far larger than the cache,
        // so each row is measured as soon as it has changed.
        let measure = |row: ArrayView1<'_, f64>| {
            (
                row.dot(&row),
                row.iter().any(|element| element.abs() > tolerance),
            )
        };
        let mut sizes = Vec::from_iter(residual.rows().into_iter().map(measure));
        while sizes.iter().any(|&(_, is_off)| is_off) {
            if rows.len() >= most {
                return None;
            }
            let squares = sizes.iter().map(|&(square, _)| square);
            let (row, square) = squares.enumerate().max_by(|a, b| a.1.total_cmp(&b.1))?;
            let (pivot, known) = (residual.row(row).to_owned(), shares.row(row).to_owned());
            let others = Zip::from(residual.rows_mut()).and(shares.rows_mut());
            let along = others
                .and(&mut sizes)
                .map_collect(|mut residual, mut shares, size| {
                    let along = residual.dot(&pivot) / square;
                    residual.scaled_add(-along, &pivot);
                    shares.scaled_add(-along, &known);
                    *size = measure(residual.view());
                    along
                });
            shares.push_column(along.view()).ok()?;
            rows.push(row);
        }
        Some(Self { rows, shares })
    }
}
