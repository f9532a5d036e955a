//! Small dense problems, and their solutions on the host in `f64`.

use larmor::linalg::Operator;
use larmor::ndarray::{Array1, Array2, Axis, Ix1, Ix2, s};

use super::*;

pub type Matrix = Array2<Complex64>;
pub type Vector = Array1<Complex64>;

pub fn matrix(rows: usize, columns: usize, seed: u64) -> Matrix {
    random::<f64>(&[rows, columns], seed)
        .into_dimensionality::<Ix2>()
        .unwrap()
}

pub fn vector(length: usize, seed: u64) -> Vector {
    random::<f64>(&[length], seed)
        .into_dimensionality::<Ix1>()
        .unwrap()
}

pub fn adjoint(matrix: &Matrix) -> Matrix {
    matrix.t().mapv(|z| z.conj())
}

/// By Gauss-Jordan elimination.
pub fn solve(matrix: &Matrix, b: &Vector) -> Vector {
    let (n, mut rows) = (b.len(), matrix.clone());
    rows.push_column(b.view()).unwrap();
    for column in 0..n {
        let size = |row: &usize| rows[[*row, column]].norm();
        let best = (column..n)
            .max_by(|a, b| size(a).total_cmp(&size(b)))
            .unwrap();
        (0..=n).for_each(|at| rows.swap([column, at], [best, at]));
        let pivot = &rows.row(column) / rows[[column, column]];
        for mut row in rows.rows_mut() {
            let factor = -row[column];
            row.scaled_add(factor, &pivot);
        }
        rows.row_mut(column).assign(&pivot);
    }
    rows.slice(s![.., n]).to_owned()
}

/// An operator as a user would write it. Its input may have any shape.
pub struct Dense<T> {
    forward: DeviceArray<Complex<T>>,
    adjoint: DeviceArray<Complex<T>>,
    shape: Vec<usize>,
    flat: std::sync::Mutex<DeviceArray<Complex<T>>>,
}

impl<T: Real> Dense<T> {
    pub fn new(device: &Device, matrix: &Matrix) -> Self {
        Self::with_adjoint(device, matrix, &adjoint(matrix))
    }

    pub fn with_adjoint(device: &Device, matrix: &Matrix, adjoint: &Matrix) -> Self {
        Self {
            forward: upload(device, matrix),
            adjoint: upload(device, adjoint),
            shape: vec![matrix.ncols()],
            flat: DeviceArray::zeros(device, &[matrix.ncols()])
                .unwrap()
                .into(),
        }
    }

    pub fn on_shape(mut self, shape: &[usize]) -> Self {
        self.shape = shape.to_vec();
        self
    }

    pub fn zeros(&self) -> DeviceArray<Complex<T>> {
        DeviceArray::zeros(self.device(), &self.shape).unwrap()
    }
}

impl<T: Real> Operator for Dense<T> {
    type Element = Complex<T>;

    fn device(&self) -> &Device {
        self.forward.device()
    }

    fn input_shape(&self) -> Vec<usize> {
        self.shape.clone()
    }

    fn output_shape(&self) -> Vec<usize> {
        self.forward.shape()[..1].to_vec()
    }

    fn forward_into(
        &self,
        x: &DeviceArray<Complex<T>>,
        y: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        let mut flat = self.flat.lock().unwrap();
        flat.assign_part(x, 0)?;
        y.assign_matrix_product(&self.forward, &flat)
    }

    fn adjoint_into(
        &self,
        y: &DeviceArray<Complex<T>>,
        x: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        let mut flat = self.flat.lock().unwrap();
        flat.assign_matrix_product(&self.adjoint, y)?;
        x.set_part(&flat, 0)
    }
}

/// The matrix of an operator, one column at a time.
pub fn materialised<T: Real>(operator: &impl Operator<Element = Complex<T>>) -> Matrix {
    let (device, shape) = (operator.device(), operator.input_shape());
    let mut y = DeviceArray::zeros(device, &operator.output_shape()).unwrap();
    let mut matrix = Matrix::zeros((y.len(), 0));
    for unit in Matrix::eye(shape.iter().product()).rows() {
        let x = upload(device, &unit.into_shape_with_order(&shape[..]).unwrap());
        operator.forward_into(&x, &mut y).unwrap();
        matrix.push_column(download(&y).flatten().view()).unwrap();
    }
    matrix
}

/// `‖√W (Ax - y)‖²`, with 30 rows and 12 columns.
pub struct Problem {
    pub a: Matrix,
    pub y: Vector,
    pub weights: Array1<f64>,
}

impl Problem {
    pub fn new() -> Self {
        let mut weights = vector(30, 3).mapv(|z| 1.2 + z.re);
        weights[4] = 0.0;
        Self {
            a: matrix(30, 12, 1),
            y: vector(30, 2),
            weights,
        }
    }

    /// `√W A` and `√W y`.
    fn weighted(&self) -> (Matrix, Vector) {
        let roots = self.weights.sqrt().mapv(Complex64::from);
        (
            &self.a * &roots.view().insert_axis(Axis(1)),
            &self.y * &roots,
        )
    }

    pub fn normal(&self, lambda: f64) -> Matrix {
        let (a, _) = self.weighted();
        adjoint(&a).dot(&a) + Matrix::eye(12) * lambda
    }

    pub fn back_projection(&self) -> Vector {
        let (a, y) = self.weighted();
        adjoint(&a).dot(&y)
    }

    pub fn with_tikhonov(&self, lambda: f64) -> Vector {
        solve(&self.normal(lambda), &self.back_projection())
    }

    /// With `λ Σ |Kx|` added, where `joint` equal parts of `Kx` share each magnitude, and perhaps
    /// with absolute deviations. It iterates until the saddle-point conditions hold.
    pub fn with_l1(&self, k: &Matrix, joint: usize, lambda: f64, is_absolute: bool) -> Vector {
        let (a, y) = self.weighted();
        let (a_adjoint, k_adjoint, step) = (adjoint(&a), adjoint(k), 0.08);
        let [mut x, mut ahead] = [Vector::zeros(12), Vector::zeros(12)];
        let (mut u, mut p) = (Vector::zeros(y.len()), Vector::zeros(k.nrows()));
        for _ in 0..200_000 {
            let next_u = (&u + (a.dot(&ahead) - &y) * step).mapv(|z| match is_absolute {
                true => z / z.norm().max(1.0),
                false => z / (1.0 + step / 2.0),
            });
            let mut next_p = &p + k.dot(&ahead) * step;
            let mut groups = next_p
                .view_mut()
                .into_shape_with_order((joint, p.len() / joint))
                .unwrap();
            for mut group in groups.columns_mut() {
                let excess = (norm(&group) / lambda).max(1.0);
                group.mapv_inplace(|z| z / excess);
            }
            let gradient = a_adjoint.dot(&next_u) + k_adjoint.dot(&next_p);
            if norm(&gradient) + norm(&(&next_u - &u)) + norm(&(&next_p - &p)) < 1e-12 {
                return x;
            }
            ahead = &x - &gradient * (2.0 * step);
            x -= &(gradient * step);
            (u, p) = (next_u, next_p);
        }
        panic!("the reference did not converge");
    }
}

/// Periodic differences of a 3 × 4 image, down the columns and then along the rows.
pub fn differences() -> Matrix {
    Matrix::from_shape_fn((24, 12), |(row, column)| {
        let (i, j) = (row % 12 / 4, row % 4);
        let next = if row < 12 {
            (i + 1) % 3 * 4 + j
        } else {
            i * 4 + (j + 1) % 4
        };
        (f64::from(column == next) - f64::from(column == row % 12)).into()
    })
}
