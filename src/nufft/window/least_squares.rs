//! Least squares for the few unknowns of a window.

/// A matrix as `Q R`, by Gram-Schmidt run twice, which is as stable as Householder's method.
pub(super) struct LeastSquares {
    q_columns: Vec<Vec<f64>>,
    r_columns: Vec<Vec<f64>>,
}

/// Picks the smallest solution where there are more taps than pixels to tell them apart.
const RIDGE: f64 = 4.0 * f64::EPSILON;

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl LeastSquares {
    pub fn new(columns: Vec<Vec<f64>>) -> Self {
        let unknowns = columns.len();
        let mut system = Self {
            q_columns: Vec::new(),
            r_columns: Vec::new(),
        };
        for (index, mut column) in columns.into_iter().enumerate() {
            column.extend((0..unknowns).map(|row| if row == index { RIDGE } else { 0.0 }));
            let mut r = system.project_out(&mut column);
            let norm = dot(&column, &column).sqrt();
            r.push(norm);
            column.iter_mut().for_each(|value| *value /= norm);
            system.q_columns.push(column);
            system.r_columns.push(r);
        }
        system
    }

    pub fn solve(&self, mut target: Vec<f64>) -> Vec<f64> {
        target.resize(target.len() + self.q_columns.len(), 0.0);
        let mut solution = self.project_out(&mut target);
        for (index, r) in self.r_columns.iter().enumerate().rev() {
            solution[index] /= r[index];
            for row in 0..index {
                solution[row] -= r[row] * solution[index];
            }
        }
        solution
    }

    /// Removes from `vector` its part along each column of `Q`, and returns those parts.
    fn project_out(&self, vector: &mut [f64]) -> Vec<f64> {
        let mut parts = vec![0.0; self.q_columns.len()];
        for _ in 0..2 {
            for (q, total) in self.q_columns.iter().zip(&mut parts) {
                let part = dot(q, vector);
                *total += part;
                (vector.iter_mut().zip(q)).for_each(|(value, q)| *value -= part * q);
            }
        }
        parts
    }
}
