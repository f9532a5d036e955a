//! Least squares with many small dense matrices.

mod gpu;
mod host;

use std::fmt;

use num_traits::Float;

use crate::array::Buffer;
use crate::cpu::zeroed_vec;
use crate::error::{bounded_product, check_not_negative};
use crate::scalar::real;
use crate::{DeviceArray, Element, Error, Result};

const MAX_ROWS: usize = 8192;
const MAX_COLUMNS: usize = 1024;

/// The rank of a matrix that holds a NaN or an infinity.
const NOT_FINITE: u32 = u32::MAX;

/// The Householder QR factors, with column pivoting, of a batch of small matrices `K`. They
/// [solve](Qr::solve_into) `min ‖K x - y‖²`, or that plus `λ ‖S x‖²`.
///
/// A matrix has up to 8192 rows, those of `S` included, and 1024 columns. On a GPU each is one
/// work-group's, and each size has kernels of its own.
///
/// A column counts as dependent if less than `4 ε √(rows + columns)` of its length lies outside the
/// span of those chosen before it, so the columns' scales do not matter. Its unknown is set to 0, and
/// the others still minimise. [`Qr::matrix_ranks`] and [`Qr::deficient`] tell where.
///
/// ```
/// use larmor::{Device, DeviceArray, linalg::Qr, ndarray::array};
///
/// let device = Device::cpu();
/// let line = array![[1.0f32, 0.0], [1.0, 1.0], [1.0, 2.0]];
/// let qr = Qr::new(&DeviceArray::from_host(&device, &line)?)?;
/// let y = DeviceArray::from_host(&device, &array![[1.0, 3.0, 5.0], [2.0, 1.0, 0.0]])?;
/// let mut x = DeviceArray::zeros(&device, &[2, 2])?;
/// qr.solve_into(&y, &mut x)?;
/// assert_eq!(x.to_host()?.round(), array![[1.0, 2.0], [2.0, -1.0]].into_dyn());
/// assert_eq!(qr.deficient().count(), 0);
/// # Ok::<(), larmor::Error>(())
/// ```
pub struct Qr<E: Element> {
    size: Size,
    /// The batch's axes, and then the length of `y`, or of `x`.
    shapes: [Vec<usize>; 2],
    /// `[matrix][column][row]`, of the columns scaled to length 1. Pivot `k` has its column of R above
    /// row `k`, and its reflection's vector from there on. R's diagonal points against that vector's head.
    factors: DeviceArray<E>,
    /// For each matrix, the columns' lengths, and then the magnitudes along R's diagonal.
    lengths: DeviceArray<E::Real>,
    /// For each matrix, the columns in the order in which they were pivots.
    orders: Buffer,
    /// `√λ S`.
    penalty: DeviceArray<E>,
    device_ranks: Buffer,
    /// A copy of those.
    ranks: Vec<u32>,
    kernels: Option<gpu::Kernels>,
}

#[derive(Clone, Copy, Debug)]
struct Size {
    matrices: usize,
    /// After how many matrices the penalty repeats.
    penalties: usize,
    /// Those of `K`.
    given: usize,
    rows: usize,
    columns: usize,
}

impl Size {
    /// What must be left of a column, squared.
    fn least_square<E: Element>(self) -> E::Real {
        real::<E>((4.0 * E::Real::epsilon().into()).powi(2) * (self.rows + self.columns) as f64)
    }
}

/// The batch's axes, the rows and the columns.
fn split<'s>(argument: &'static str, shape: &'s [usize]) -> Result<(&'s [usize], usize, usize)> {
    match *shape {
        [ref batch @ .., rows, columns] if columns > 0 => Ok((batch, rows, columns)),
        _ => {
            let expected = "of shape [batch..., rows, columns], with at least one column";
            let value = format_args!("of shape {shape:?}");
            Err(Error::invalid(argument, value, expected))
        }
    }
}

impl<E: Element> Qr<E> {
    /// Factors `matrices` of shape `[batch..., rows, columns]`. It waits for their ranks.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for another shape, or a matrix that is not finite;
    /// [`Error::TooLarge`]; [`Error::OutOfMemory`].
    pub fn new(matrices: &DeviceArray<E>) -> Result<Self> {
        let columns = split("matrices", matrices.shape())?.2;
        let no_penalty = DeviceArray::zeros(matrices.device(), &[0, columns])?;
        Self::above(matrices, no_penalty)
    }

    /// For `(KᴴK + λ SᴴS) x = Kᴴy`. It factors `K` above `√λ S`, and so never squares the condition.
    /// `penalty` has the shape `[batch..., its rows, columns]`, and may leave out leading batch axes.
    ///
    /// ```
    /// use larmor::{Device, DeviceArray, linalg::Qr, ndarray::array};
    ///
    /// let one = DeviceArray::from_host(&Device::cpu(), &array![[1.0f32]])?;
    /// let y = DeviceArray::from_host(one.device(), &array![8.0])?;
    /// let mut x = y.zeros_like()?;
    /// Qr::regularised(&one, &one, 3.0)?.solve_into(&y, &mut x)?;
    /// assert!((x.to_host()?[0] - 2.0).abs() < 1e-5);
    /// # Ok::<(), larmor::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`Qr::new`]; [`Error::ShapeMismatch`] or [`Error::DeviceMismatch`] for the penalty;
    /// [`Error::InvalidArgument`] for a negative `lambda`.
    pub fn regularised(
        matrices: &DeviceArray<E>,
        penalty: &DeviceArray<E>,
        lambda: f64,
    ) -> Result<Self> {
        check_not_negative("lambda", lambda)?;
        let (batch, _, columns) = split("matrices", matrices.shape())?;
        let (_, rows, _) = split("penalty", penalty.shape())?;
        let expected = [batch, &[rows, columns]].concat();
        penalty.check_broadcasts_to("penalty", matrices.device(), &expected)?;
        let mut weighted = penalty.try_clone()?;
        weighted.scale(real::<E>(lambda.sqrt()))?;
        Self::above(matrices, weighted)
    }

    fn above(matrices: &DeviceArray<E>, penalty: DeviceArray<E>) -> Result<Self> {
        let device = matrices.device();
        let (batch, given, columns) = split("matrices", matrices.shape())?;
        let (penalties, added, _) = split("penalty", penalty.shape())?;
        let (count, rows) = (batch.iter().product(), given.saturating_add(added));
        let size = Size {
            matrices: bounded_product("the number of matrices", [count], i32::MAX as usize)?,
            penalties: penalties.iter().product(),
            given,
            rows: bounded_product("the number of rows", [rows], MAX_ROWS)?,
            columns: bounded_product("the number of columns", [columns], MAX_COLUMNS)?,
        };
        if rows == 0 {
            let expected = "at least 1 by 1";
            return Err(Error::invalid("matrices", "without rows", expected));
        }
        let mut qr = Self {
            size,
            shapes: [given, columns].map(|length| [batch, &[length]].concat()),
            factors: DeviceArray::zeros(device, &[size.matrices, columns, size.rows])?,
            lengths: DeviceArray::zeros(device, &[size.matrices, 2, columns])?,
            orders: Buffer::zeros(device, size.matrices * columns * size_of::<u32>())?,
            penalty,
            device_ranks: Buffer::zeros(device, size.matrices * size_of::<u32>())?,
            ranks: zeroed_vec(size.matrices)?,
            kernels: device
                .gpu()
                .map(|gpu| gpu.fitting(|gpu| gpu::Kernels::new::<E>(gpu, size)))
                .transpose()?,
        };
        qr.set_matrices(matrices)?;
        Ok(qr)
    }

    /// Factors other matrices of the same shape, with the same penalty, and allocates nothing.
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`] or [`Error::DeviceMismatch`], which change nothing; or
    /// [`Error::InvalidArgument`] if a matrix is not finite. Its rank is then 0, and the others are factored.
    pub fn set_matrices(&mut self, matrices: &DeviceArray<E>) -> Result<()> {
        self.factors
            .check_shaped("matrices", matrices, &self.shapes[0], &[self.size.columns])?;
        match &self.kernels {
            // SAFETY: the shape has just been checked.
            Some(kernels) => unsafe { kernels.factor(self, matrices)? },
            None => self.factor_on_host(matrices.host()?)?,
        }
        self.device_ranks.read(&mut self.ranks)?;
        let Some(index) = self.ranks.iter().position(|&rank| rank == NOT_FINITE) else {
            return Ok(());
        };
        let value = format_args!("not finite in matrix {index}");
        let expected = "finite, with any penalty";
        Err(Error::invalid("matrices", value, expected))
    }

    /// The rank of each matrix, in the batch's row-major order.
    pub fn matrix_ranks(&self) -> impl ExactSizeIterator<Item = usize> {
        (0..self.ranks.len()).map(|index| self.rank(index))
    }

    /// The indices of the matrices with dependent columns, whose solution is one of many.
    pub fn deficient(&self) -> impl Iterator<Item = usize> {
        (0..self.ranks.len()).filter(|&index| self.rank(index) < self.size.columns)
    }

    fn rank(&self, index: usize) -> usize {
        match self.ranks[index] {
            NOT_FINITE => 0,
            rank => rank as usize,
        }
    }

    /// Overwrites `x`, of shape `[sides..., batch..., columns]`, with the solutions for `y`, of shape
    /// `[sides..., batch..., rows]`. Any leading axes hold several right-hand sides for each matrix.
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`], [`Error::DeviceMismatch`], or on a GPU [`Error::TooLarge`] from 2³¹
    /// solutions on.
    pub fn solve_into(&self, y: &DeviceArray<E>, x: &mut DeviceArray<E>) -> Result<()> {
        let sides = y.leading_axes(self.shapes[0].len());
        self.factors.check_shaped("y", y, sides, &self.shapes[0])?;
        self.factors.check_shaped("x", x, sides, &self.shapes[1])?;
        match &self.kernels {
            _ if x.is_empty() => Ok(()),
            // SAFETY: the shapes have just been checked.
            Some(kernels) => unsafe { kernels.solve(self, y, x) },
            None => self.solve_on_host(y.host()?, x.host_mut()?),
        }
    }
}

impl<E: Element> fmt::Debug for Qr<E> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Qr")
            .field("device", self.factors.device())
            .field("size", &self.size)
            .field("deficient", &self.deficient().count())
            .finish_non_exhaustive()
    }
}
