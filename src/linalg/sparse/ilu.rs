//! The ILU(0) preconditioner.

use std::fmt;

use super::factors::Factors;
use super::{Schedule, SparseMatrix};
use crate::linalg::Operator;
use crate::linalg::shapes::{Shapes, answered_by_shapes};
use crate::{Device, DeviceArray, Element, Result};

/// `U⁻¹ L⁻¹`, where `L` and `U` have entries only where a square matrix does, and their product equals
/// it there. It is a preconditioner for [`BiCgStab`](crate::solve::BiCgStab) and, if the matrix is
/// Hermitian and its pivots stay positive, as with a dominant diagonal, for [`Cg`](crate::solve::Cg).
///
/// The host orders the rows, and the device factors and solves. A matrix that is not Hermitian has
/// its adjoint factored too.
///
/// ```
/// use larmor::linalg::{Csr, Ilu, Schedule, SparseMatrix};
/// use larmor::{Device, DeviceArray, ndarray::array, solve::BiCgStab};
///
/// let device = Device::cpu();
/// let matrix = SparseMatrix::new([2, 2], &[0, 2, 4], &[0, 1, 0, 1], &[4.0, 1.0, 2.0, 3.0])?;
/// let (a, ilu) = (Csr::<f32>::new(&device, &matrix)?, Ilu::new(&device, &matrix, Schedule::Levels)?);
/// let b = DeviceArray::from_host(&device, &array![5.0, 5.0])?;
/// let report = BiCgStab::new(&a).preconditioner(&ilu).solve(&b, &mut b.zeros_like()?)?;
/// assert_eq!(report.iterations(), 1);
/// # Ok::<(), larmor::Error>(())
/// ```
pub struct Ilu<E> {
    shapes: Shapes,
    forward: Factors<E>,
    /// Absent for a Hermitian matrix.
    adjoint: Option<Factors<E>>,
}

impl<E: Element> Ilu<E> {
    /// It takes arrays of shape `[rows]`. Rows are exchanged only within a diagonal block.
    ///
    /// # Errors
    /// [`ShapeMismatch`](crate::Error::ShapeMismatch) unless the matrix is square;
    /// [`ZeroPivot`](crate::Error::ZeroPivot), also for a row without a diagonal entry; those of
    /// [`DeviceArray::zeros`].
    pub fn new(device: &Device, matrix: &SparseMatrix<E>, schedule: Schedule) -> Result<Self> {
        let shapes = Shapes::of_matrix(device, matrix.square()?);
        let adjoint = if matrix.is_hermitian() {
            None
        } else {
            Some(matrix.adjoint()?)
        };
        let (stage_starts, rows) = schedule.stages(matrix, adjoint.as_ref().unwrap_or(matrix))?;
        let factors = |matrix| Factors::new(device, matrix, &stage_starts, &rows);
        Ok(Self {
            shapes,
            forward: factors(matrix)?,
            adjoint: adjoint.as_ref().map(factors).transpose()?,
        })
    }

    /// As [`Csr::with_shapes`](super::Csr::with_shapes).
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::Error::InvalidArgument) for another number of elements.
    pub fn with_shape(mut self, shape: &[usize]) -> Result<Self> {
        self.shapes.reshape([("shape", shape); 2])?;
        Ok(self)
    }

    /// As [`Csr::with_batch`](super::Csr::with_batch).
    ///
    /// # Errors
    /// Those of [`Csr::with_batch`](super::Csr::with_batch).
    pub fn with_batch(mut self, batch: usize) -> Result<Self> {
        self.shapes.set_batch(batch)?;
        Ok(self)
    }

    /// The number of levels or colours. An application takes two launches for each.
    pub fn stage_count(&self) -> usize {
        self.forward.stages().len()
    }
}

impl<E: Element> Operator for Ilu<E> {
    type Element = E;

    answered_by_shapes!(shapes);

    fn forward_into(&self, x: &DeviceArray<E>, y: &mut DeviceArray<E>) -> Result<()> {
        self.shapes.check(x, y)?;
        // SAFETY: the shapes have as many elements as the batch of vectors.
        unsafe { self.forward.solve(self.shapes.batch(), x, y) }
    }

    fn adjoint_into(&self, y: &DeviceArray<E>, x: &mut DeviceArray<E>) -> Result<()> {
        self.shapes.check(x, y)?;
        let factors = self.adjoint.as_ref().unwrap_or(&self.forward);
        // SAFETY: as above.
        unsafe { factors.solve(self.shapes.batch(), y, x) }
    }
}

impl<E> fmt::Debug for Ilu<E> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Ilu").field(&self.shapes).finish()
    }
}
