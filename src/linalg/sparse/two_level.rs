//! A smoother and a coarse correction as one preconditioner.

use std::fmt;

use rayon::prelude::*;

use super::elimination::least_pivot;
use super::product::Addend;
use super::{Csr, SparseMatrix};
use crate::array::Scratch;
use crate::cpu::zeroed_vec;
use crate::linalg::shapes::{answered_by_shapes, check_cells};
use crate::linalg::{BoxedOperator, Multiply, Operator, Scaled, check_maps_between};
use crate::scalar::{narrowed, widened};
use crate::{Complex, Device, DeviceArray, Element, Error, Result};

/// A Jacobi step divides by at least this share of its row's magnitudes. Above one half it converges
/// for any positive definite matrix, and for a Laplacian this is the usual damping of 0.8.
const MIN_DIVISOR: f64 = 0.625;

/// Blocks of equal values are stiffer than the smooth errors that they stand for, so their
/// correction is enlarged.
const OVERCORRECTION: f64 = 1.5;

/// An approximate inverse of a square matrix `A`, from a smoother `S`, a prolongation `P` whose
/// adjoint restricts, and an approximate inverse `C` of [`Pᴴ A P`](SparseMatrix::coarsened):
///
/// ```text
/// x = S b        x += P C Pᴴ (b - A x)        x += S (b - A x)
/// ```
///
/// It suits [`Cg`](crate::solve::Cg) if `A`, `S` and `C` are Hermitian and positive definite, and the
/// smoother would converge by itself.
///
/// ```
/// use larmor::linalg::{SparseMatrix, TwoLevel};
/// use larmor::solve::{Cg, Stop};
/// use larmor::{Device, DeviceArray, ndarray::Array1};
///
/// let mut laplacian: Vec<_> = (0..64).map(|i| (i, i, 2f32)).collect();
/// laplacian.extend((1..64).flat_map(|i| [(i - 1, i, -1.0), (i, i - 1, -1.0)]));
/// let (device, matrix) = (Device::cpu(), SparseMatrix::from_entries([64, 64], &laplacian)?);
/// let cycle = TwoLevel::on_grid(&device, &matrix, &[64])?;
///
/// let b = DeviceArray::from_host(&device, &Array1::linspace(0.0, 1.0, 64))?;
/// let mut cg = Cg::new(cycle.matrix()).preconditioner(&cycle).iterations(20);
/// assert_eq!(cg.solve(&b, &mut b.zeros_like()?)?.stop(), Stop::Converged);
/// # Ok::<(), larmor::Error>(())
/// ```
pub struct TwoLevel<'a, E: Element> {
    matrix: Csr<E>,
    smoother: BoxedOperator<'a, E>,
    prolongation: Csr<E>,
    coarse: BoxedOperator<'a, E>,
    fine_scratch: [Scratch<E>; 2],
    coarse_scratch: [Scratch<E>; 2],
}

impl<'a, E: Element> TwoLevel<'a, E> {
    /// From its parts. `coarse` may be an [`Ilu`](super::Ilu), or another two levels.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] or [`Error::DeviceMismatch`] unless the parts fit each other;
    /// [`Error::OutOfMemory`].
    pub fn new(
        matrix: Csr<E>,
        smoother: impl Operator<Element = E> + 'a,
        prolongation: Csr<E>,
        coarse: impl Operator<Element = E> + 'a,
    ) -> Result<Self> {
        let device = matrix.device();
        let (fine, small) = (matrix.input_shape(), prolongation.input_shape());
        check_maps_between("matrix", &matrix, device, [None, Some(&fine)])?;
        check_maps_between("smoother", &smoother, device, [Some(&fine); 2])?;
        check_maps_between("prolongation", &prolongation, device, [None, Some(&fine)])?;
        check_maps_between("coarse", &coarse, device, [Some(&small); 2])?;
        let pair = |shape| Result::Ok([Scratch::new(device, shape)?, Scratch::new(device, shape)?]);
        Ok(Self {
            fine_scratch: pair(&fine)?,
            coarse_scratch: pair(&small)?,
            matrix,
            smoother: Box::new(smoother),
            prolongation,
            coarse: Box::new(coarse),
        })
    }

    /// For a matrix with a row for each cell of an array of this shape, which couples neighbours.
    /// The smoother is a damped Jacobi step, and the coarse level joins pairs of cells along each
    /// axis. That is solved in the same way, down to one cell, so this is a multigrid V-cycle.
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`] unless the matrix is square, [`Error::InvalidArgument`] for another
    /// number of cells, [`Error::ZeroPivot`] for a zero on the diagonal, or [`Error::OutOfMemory`].
    pub fn on_grid(device: &Device, matrix: &SparseMatrix<E>, shape: &[usize]) -> Result<Self> {
        check_cells("shape", shape, matrix.square()?[0])?;
        let mut trace = 0.0;
        for row in 0..matrix.shape()[0] {
            let size = diagonal_and_sum(matrix, row).0.l1_norm();
            if size == 0.0 {
                let row = row / matrix.block;
                return Err(Error::ZeroPivot { row });
            }
            trace += size;
        }
        Self::level(device, matrix, shape, least_pivot::<E>() * trace)
    }

    /// A last entry below `rounding` stands for a null space, which is left alone.
    fn level(
        device: &Device,
        matrix: &SparseMatrix<E>,
        shape: &[usize],
        rounding: f64,
    ) -> Result<Self> {
        let halved: Vec<_> = shape.iter().map(|length| length.div_ceil(2)).collect();
        let smoother = jacobi(device, matrix, shape, f64::MIN_POSITIVE)?;
        let joining = joining(shape, &halved)?;
        let coarse_matrix = matrix.coarsened(&joining)?;
        let coarse: BoxedOperator<'a, E> = match coarse_matrix.block_rows() {
            0 | 1 => Box::new(jacobi(device, &coarse_matrix, &halved, rounding)?),
            _ => Box::new(Scaled::new(
                Self::level(device, &coarse_matrix, &halved, rounding)?,
                narrowed::<E>(OVERCORRECTION.into()),
            )),
        };
        let matrix = Csr::new(device, matrix)?.with_shapes(shape, shape)?;
        let prolongation = Csr::new(device, &joining)?.with_shapes(&halved, shape)?;
        Self::new(matrix, smoother, prolongation, coarse)
    }

    /// `A`, for the solver to use as well.
    pub fn matrix(&self) -> &Csr<E> {
        &self.matrix
    }

    fn cycle(&self, is_adjoint: bool, b: &DeviceArray<E>, x: &mut DeviceArray<E>) -> Result<()> {
        let apply = |part: &BoxedOperator<'a, E>, from: &_, to: &mut _| {
            if is_adjoint {
                part.adjoint_into(from, to)
            } else {
                part.forward_into(from, to)
            }
        };
        let residual_of = |x: &_, residual: &mut _| {
            self.matrix.apply(
                is_adjoint,
                E::zero() - E::one(),
                x,
                Addend::Other(b),
                residual,
            )
        };
        self.fine_scratch[0].lend(|residual| {
            apply(&self.smoother, b, x)?;
            residual_of(x, residual)?;
            self.coarse_scratch[0].lend(|restricted| {
                self.prolongation.adjoint_into(residual, restricted)?;
                self.coarse_scratch[1].lend(|correction| {
                    apply(&self.coarse, restricted, correction)?;
                    self.prolongation.forward_add(E::one(), correction, x)
                })
            })?;
            residual_of(x, residual)?;
            self.fine_scratch[1].lend(|step| {
                apply(&self.smoother, residual, step)?;
                x.add(step)
            })
        })
    }
}

/// The prolongation that copies each coarse cell to its fine ones.
fn joining<E: Element>(shape: &[usize], halved: &[usize]) -> Result<SparseMatrix<E>> {
    let size = [shape, halved].map(|shape| shape.iter().product());
    SparseMatrix::from_rows(size, size[0], |mut cell, terms| {
        let (mut joined, mut stride) = (0, 1);
        for (&length, &half) in shape.iter().zip(halved).rev() {
            joined += cell % length / 2 * stride;
            (cell, stride) = (cell / length, stride * half);
        }
        terms.push((joined, E::one()));
    })
}

/// A row's diagonal, and the sum of its magnitudes.
fn diagonal_and_sum<E: Element>(matrix: &SparseMatrix<E>, row: usize) -> (Complex<f64>, f64) {
    let (mut diagonal, mut sum) = (Complex::ZERO, 0.0);
    matrix.for_row(row, |column, value| {
        let value = widened(value);
        sum += if E::IS_COMPLEX {
            value.norm()
        } else {
            value.re.abs()
        };
        if column == row {
            diagonal = value;
        }
    });
    (diagonal, sum)
}

/// Rows whose diagonal is below `least` get no step.
fn jacobi<E: Element>(
    device: &Device,
    matrix: &SparseMatrix<E>,
    shape: &[usize],
    least: f64,
) -> Result<Multiply<E>> {
    let mut steps = zeroed_vec::<E>(matrix.shape()[0])?;
    steps.par_iter_mut().enumerate().for_each(|(row, step)| {
        let (diagonal, sum) = diagonal_and_sum(matrix, row);
        let size = diagonal.norm();
        if size > least {
            *step = narrowed(diagonal.conj() / size / size.max(MIN_DIVISOR * sum));
        }
    });
    let mut factors = DeviceArray::from_host(device, &ndarray::aview1(&steps))?;
    factors.reshape(shape)?;
    Multiply::new(factors, shape)
}

impl<E: Element> Operator for TwoLevel<'_, E> {
    type Element = E;

    answered_by_shapes!(matrix.shapes);

    fn forward_into(&self, x: &DeviceArray<E>, y: &mut DeviceArray<E>) -> Result<()> {
        self.matrix.shapes.check(x, y)?;
        self.cycle(false, x, y)
    }

    fn adjoint_into(&self, y: &DeviceArray<E>, x: &mut DeviceArray<E>) -> Result<()> {
        self.matrix.shapes.check(x, y)?;
        self.cycle(true, y, x)
    }
}

impl<E: Element> fmt::Debug for TwoLevel<'_, E> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("TwoLevel")
            .field("matrix", &self.matrix)
            .field("prolongation", &self.prolongation)
            .finish_non_exhaustive()
    }
}
