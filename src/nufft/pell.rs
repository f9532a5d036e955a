//! The interpolation matrix on its own, with the caller's weights.

use std::fmt;

use ndarray::{ArrayD, ArrayRef, ArrayView2, AsArray, Dimension, Ix2};
use num_complex::Complex64;

use super::engine::{Allowance, MAX_COUNT, MAX_WIDTH, MIN_PLAIN_TERMS, Problem};
use super::plan::{self, CheckedEngine};
use super::planner::check_cells;
use super::rows::Rows;
use crate::cpu::zeroed_vec;
use crate::error::bounded_product;
use crate::fft::Axis;
use crate::fft::Runs;
use crate::scalar::widened;
use crate::{Complex, Device, DeviceArray, Error, Real, Result};

/// A sparse matrix from a periodic grid to samples, in partial ELLPACK (pELL) form.
///
/// Each sample has a start cell and a few weights along each axis. Its row is their Kronecker product,
/// which is formed on the fly for all coils at once. In two dimensions:
///
/// ```text
/// y[m] = sum over i, j of w0[m, i] w1[m, j] x[(start[m, 0] + i) mod N0, (start[m, 1] + j) mod N1]
/// ```
///
/// Grids have the shape `[batch, shape...]` and samples `[batch, samples]`. A batch axis of length 1
/// may be left out.
///
/// ```
/// use larmor::{Complex, Device, Pell, ndarray::array};
///
/// let (starts, weights) = (array![[2]], array![[0.25, 0.75]].mapv(Complex::from));
/// let pell = Pell::<f32>::builder(&[3], &starts, &[weights.view()]).build(&Device::cpu())?;
/// let samples = pell.spmv(&array![4.0, 0.0, 8.0].mapv(Complex::from))?;
/// assert_eq!(samples[0], Complex::from(0.25 * 8.0 + 0.75 * 4.0));
/// # Ok::<(), larmor::Error>(())
/// ```
pub struct Pell<T> {
    plan: CheckedEngine<T>,
}

/// The settings of a [`Pell`], from [`Pell::builder`]. [`PellBuilder::build`] checks them.
///
/// ```
/// use larmor::{Complex, Device, Pell, ndarray::array};
///
/// let (starts, weights) = (array![[0]], array![[0.5, 0.5]].mapv(Complex::from));
/// let pell = Pell::<f32>::builder(&[2], &starts, &[weights.view()]).batch(2).build(&Device::cpu())?;
/// let means = pell.spmv(&array![[1.0, 3.0], [4.0, 6.0]].mapv(Complex::from))?;
/// assert_eq!(means, array![[2.0], [5.0]].mapv(Complex::from).into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct PellBuilder<'a, T> {
    shape: Vec<usize>,
    starts: ArrayView2<'a, usize>,
    weights: Vec<ArrayView2<'a, Complex<T>>>,
    batch: usize,
    reproducible: bool,
}

impl<T: Real> Pell<T> {
    /// Starts a matrix for grids of this shape, with one to three axes. `starts` has the shape
    /// `[samples, axes]`, and each axis's `weights` the shape `[samples, width]`, 1 to 16 wide.
    pub fn builder<'a, 'weights: 'a>(
        shape: &[usize],
        starts: impl AsArray<'a, usize, Ix2>,
        weights: &[ArrayView2<'weights, Complex<T>>],
    ) -> PellBuilder<'a, T> {
        PellBuilder {
            shape: shape.to_vec(),
            starts: starts.into(),
            weights: weights.iter().map(|&axis| axis.reborrow()).collect(),
            batch: 1,
            reproducible: false,
        }
    }

    /// The matrix times host grids: interpolation.
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`], [`Error::OutOfMemory`], or the device's own failure.
    pub fn spmv<D: Dimension>(&self, grid: &ArrayRef<Complex<T>, D>) -> Result<ArrayD<Complex<T>>> {
        self.plan.forward(grid)
    }

    /// The conjugate transpose times host samples: spreading. Its sums are compensated.
    ///
    /// # Errors
    /// As for [`Pell::spmv`].
    pub fn spmvh<D: Dimension>(
        &self,
        samples: &ArrayRef<Complex<T>, D>,
    ) -> Result<ArrayD<Complex<T>>> {
        self.plan.adjoint(samples)
    }

    /// [`Pell::spmv`] on the device, with no allocation. It overwrites `samples`.
    ///
    /// # Errors
    /// As for [`Pell::spmv`], and [`Error::DeviceMismatch`].
    pub fn spmv_into(
        &self,
        grid: &DeviceArray<Complex<T>>,
        samples: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        self.plan.forward_into(0, grid, samples)
    }

    /// [`Pell::spmvh`] on the device, with no allocation. It overwrites `grid`.
    ///
    /// # Errors
    /// As for [`Pell::spmv_into`].
    pub fn spmvh_into(
        &self,
        samples: &DeviceArray<Complex<T>>,
        grid: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        self.plan.adjoint_into(0, samples, grid)
    }
}

impl<T> Pell<T> {
    /// Where the matrix lives.
    pub fn device(&self) -> &Device {
        &self.plan.device
    }

    /// The shape of one grid.
    pub fn shape(&self) -> &[usize] {
        &self.plan.shape
    }

    /// The number of grids in one product.
    pub fn batch(&self) -> usize {
        self.plan.batch
    }

    /// The number of rows.
    pub fn sample_count(&self) -> usize {
        self.plan.samples[0]
    }

    /// The number of weights along each axis.
    pub fn widths(&self) -> &[usize] {
        &self.plan.widths
    }
}

impl<T> fmt::Debug for Pell<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Pell")
            .field("device", self.device())
            .field("shape", &self.shape())
            .field("batch", &self.batch())
            .field("samples", &self.sample_count())
            .field("widths", &self.widths())
            .finish_non_exhaustive()
    }
}

impl<T: Real> PellBuilder<'_, T> {
    /// The number of grids, usually coils, in one product. The default is 1.
    pub fn batch(mut self, batch: usize) -> Self {
        self.batch = batch;
        self
    }

    /// As for [`NufftBuilder::reproducible`](crate::NufftBuilder::reproducible). A GPU then spreads in
    /// fixed point, so a cell is accurate relative to the sum of its coil's magnitudes, not to itself.
    pub fn reproducible(mut self, reproducible: bool) -> Self {
        self.reproducible = reproducible;
        self
    }

    /// Copies the matrix to the device.
    ///
    /// # Errors
    /// - [`Error::InvalidArgument`] or [`Error::ShapeMismatch`] for arrays that do not fit together,
    ///   or a weight that is not finite.
    /// - [`Error::InvalidCoordinate`] for a start outside the grid.
    /// - [`Error::TooLarge`], [`Error::OutOfMemory`] or [`Error::Unsupported`], as for a transform.
    pub fn build(&self, device: &Device) -> Result<Pell<T>> {
        let samples = bounded_product("the number of samples", [self.starts.nrows()], MAX_COUNT)?;
        self.check_shapes()?;
        plan::check_batch(self.batch, &self.shape, samples)?;
        let axis = |(&length, weights): (&usize, &ArrayView2<'_, _>)| Axis {
            modes: length,
            cells: length,
            width: weights.ncols(),
            correction: None,
        };
        let problem = Problem {
            precision: T::PRECISION,
            axes: self.shape.iter().zip(&self.weights).map(axis).collect(),
            batch: self.batch,
            samples,
            stored_weights: true,
            reproducible: self.reproducible,
            plain_terms: MIN_PLAIN_TERMS,
            is_only_adjoint: false,
            runs: Runs::Many,
            allowance: Allowance::on(device, self.reproducible)?,
        };
        check_cells(&problem.axes)?;
        plan::check_fits(device, &problem)?;
        let rows = Rows::Stored {
            starts: self.checked_starts()?,
            weights: self.checked_weights()?,
        };
        CheckedEngine::new(device, &problem, &rows, "grid").map(|plan| Pell { plan })
    }

    fn check_shapes(&self) -> Result<()> {
        let (samples, ndim) = (self.starts.nrows(), self.shape.len());
        if !(1..=3).contains(&ndim) || self.shape.contains(&0) {
            let shape = format_args!("{:?}", self.shape);
            return Err(Error::invalid("shape", shape, "1 to 3 positive lengths"));
        }
        if self.starts.ncols() != ndim {
            return Err(Error::shape(
                "starts",
                self.starts.shape(),
                &[samples, ndim],
            ));
        }
        let widths: Vec<usize> = self.weights.iter().map(|axis| axis.ncols()).collect();
        if widths.len() != ndim || !widths.iter().all(|width| (1..=MAX_WIDTH).contains(width)) {
            let value = format_args!("arrays of widths {widths:?}");
            let expected = format_args!("{ndim} arrays, each 1 to {MAX_WIDTH} wide");
            return Err(Error::invalid("weights", value, expected));
        }
        match self.weights.iter().find(|axis| axis.nrows() != samples) {
            Some(axis) => Err(Error::shape(
                "weights",
                axis.shape(),
                &[samples, axis.ncols()],
            )),
            None => Ok(()),
        }
    }

    fn checked_starts(&self) -> Result<Vec<u32>> {
        let mut starts = zeroed_vec(self.starts.len())?;
        for (to, ((sample, axis), &start)) in starts.iter_mut().zip(self.starts.indexed_iter()) {
            if start >= self.shape[axis] {
                return Err(Error::InvalidCoordinate {
                    sample,
                    axis,
                    value: start as f64,
                    expected: format!("a start below {}", self.shape[axis]),
                });
            }
            *to = start as u32;
        }
        Ok(starts)
    }

    fn checked_weights(&self) -> Result<Vec<Complex64>> {
        let taps: usize = self.weights.iter().map(|axis| axis.ncols()).sum();
        let mut weights = zeroed_vec(self.starts.nrows() * taps)?;
        for (sample, row) in weights.chunks_mut(taps).enumerate() {
            let given = self.weights.iter().flat_map(|axis| axis.row(sample));
            for (to, weight) in row.iter_mut().zip(given) {
                if !(weight.re.is_finite() && weight.im.is_finite()) {
                    let value = format_args!("{weight} for sample {sample}");
                    return Err(Error::invalid("weights", value, "finite"));
                }
                *to = widened(*weight);
            }
        }
        Ok(weights)
    }
}
