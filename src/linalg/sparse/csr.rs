//! A sparse matrix as an operator.

use std::fmt;
use std::sync::Arc;

use super::SparseMatrix;
use super::product::{Addend, Product};
use crate::linalg::Operator;
use crate::linalg::shapes::{Shapes, answered_by_shapes};
use crate::{Device, DeviceArray, Element, Factor, Result};

/// A [`SparseMatrix`] on a device, as an operator on elements `E`. Real values `F` can multiply
/// complex elements.
///
/// Unless the matrix is Hermitian, its adjoint is stored too. No product then needs atomics, and each
/// gives the same bits on every run. Clones share the storage.
///
/// ```
/// use larmor::linalg::{Csr, Operator, SparseMatrix};
/// use larmor::{Device, DeviceArray, ndarray::array};
///
/// let device = Device::cpu();
/// let matrix = SparseMatrix::from_entries([1, 2], &[(0, 0, -1.0), (0, 1, 1.0)])?;
/// let difference = Csr::<f32>::new(&device, &matrix)?.with_batch(2)?;
/// let x = DeviceArray::from_host(&device, &array![[1.0, 3.0], [5.0, 4.0]])?;
/// let mut y = DeviceArray::zeros(&device, &[2, 1])?;
/// difference.forward_into(&x, &mut y)?;
/// assert_eq!(y.to_host()?, array![[2.0], [-1.0]].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone)]
pub struct Csr<E, F = E> {
    pub(super) shapes: Shapes,
    forward: Arc<Product<E, F>>,
    adjoint: Arc<Product<E, F>>,
}

impl<E: Element, F: Factor<E>> Csr<E, F> {
    /// It maps arrays of shape `[columns]` to `[rows]`.
    ///
    /// # Errors
    /// As for [`DeviceArray::zeros`].
    pub fn new(device: &Device, matrix: &SparseMatrix<F>) -> Result<Self> {
        let forward = Arc::new(Product::new(device, matrix)?);
        let adjoint = if matrix.is_hermitian() {
            Arc::clone(&forward)
        } else {
            Arc::new(Product::new(device, &matrix.adjoint()?)?)
        };
        Ok(Self {
            shapes: Shapes::of_matrix(device, matrix.shape()),
            forward,
            adjoint,
        })
    }

    /// Takes its vectors as row-major arrays of these shapes, after any batch axis.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::Error::InvalidArgument) for another number of elements.
    pub fn with_shapes(mut self, input: &[usize], output: &[usize]) -> Result<Self> {
        self.shapes
            .reshape([("input", input), ("output", output)])?;
        Ok(self)
    }

    /// Multiplies this many vectors at once, along a leading axis. A GPU reads the matrix once for all.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::Error::InvalidArgument) for 0, or
    /// [`TooLarge`](crate::Error::TooLarge) from 2³¹ on.
    pub fn with_batch(mut self, batch: usize) -> Result<Self> {
        self.shapes.set_batch(batch)?;
        Ok(self)
    }

    /// `y = y + alpha A x`.
    ///
    /// # Errors
    /// As for [`Operator::forward_into`].
    pub fn forward_add(&self, alpha: E, x: &DeviceArray<E>, y: &mut DeviceArray<E>) -> Result<()> {
        self.apply(false, alpha, x, Addend::Output, y)
    }

    /// `x = x + alpha Aᴴ y`.
    ///
    /// # Errors
    /// As for [`Operator::forward_into`].
    pub fn adjoint_add(&self, alpha: E, y: &DeviceArray<E>, x: &mut DeviceArray<E>) -> Result<()> {
        self.apply(true, alpha, y, Addend::Output, x)
    }

    /// `y = b - A x`, in one pass.
    ///
    /// # Errors
    /// As for [`Operator::forward_into`].
    pub fn residual_into(
        &self,
        b: &DeviceArray<E>,
        x: &DeviceArray<E>,
        y: &mut DeviceArray<E>,
    ) -> Result<()> {
        self.apply(false, E::zero() - E::one(), x, Addend::Other(b), y)
    }

    pub(super) fn apply(
        &self,
        is_adjoint: bool,
        alpha: E,
        from: &DeviceArray<E>,
        addend: Addend<'_, E>,
        to: &mut DeviceArray<E>,
    ) -> Result<()> {
        let product = if is_adjoint {
            self.shapes.check(to, from)?;
            &self.adjoint
        } else {
            self.shapes.check(from, to)?;
            &self.forward
        };
        if let Addend::Other(b) = addend {
            b.check_is("b", to.device(), to.shape())?;
        }
        // SAFETY: the shapes have as many elements as the batch of vectors.
        unsafe { product.apply((self.shapes.batch(), alpha), from, addend, to) }
    }
}

impl<E: Element, F: Factor<E>> Operator for Csr<E, F> {
    type Element = E;

    answered_by_shapes!(shapes);

    fn forward_into(&self, x: &DeviceArray<E>, y: &mut DeviceArray<E>) -> Result<()> {
        self.apply(false, E::one(), x, Addend::Nothing, y)
    }

    fn adjoint_into(&self, y: &DeviceArray<E>, x: &mut DeviceArray<E>) -> Result<()> {
        self.apply(true, E::one(), y, Addend::Nothing, x)
    }
}

impl<E, F> fmt::Debug for Csr<E, F> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Csr").field(&self.shapes).finish()
    }
}
