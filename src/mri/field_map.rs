//! A smooth field map from two echoes.

use std::f64::consts::TAU;

use ndarray::{ArrayD, ArrayRef, Dimension, aview1};
use rayon::prelude::*;

use super::level::signal_level;
use crate::array::{check_host_array, shaped};
use crate::cpu::zeroed_vec;
use crate::error::check_positive;
use crate::linalg::{SparseMatrix, TwoLevel};
use crate::nufft::check_image;
use crate::scalar::widened;
use crate::solve::{Cg, Stop};
use crate::{Complex, Device, DeviceArray, Error, Real, Result};

const ITERATIONS: usize = 500;

/// The off-resonance `f` in Hz, for a signal that turns as `exp(-2πi f t)`, from two echoes.
///
/// It solves `(W + β DᵀD) f = W f₀`. Here `f₀` comes from the phase between the echoes, `W` is the
/// product of their magnitudes over the square of the typical one, and `D` takes the differences of
/// neighbours. Where there is no signal, the map continues smoothly. The phase is not unwrapped, so
/// `|f|` must stay below half the reciprocal of the echo spacing.
///
/// The host assembles the system, and the device solves it to 1e-6 by conjugate gradients with
/// [multigrid](TwoLevel::on_grid).
///
/// ```
/// use larmor::{Complex, Device, mri::FieldMap, ndarray::Array2};
///
/// let first = Array2::from_elem((8, 8), Complex::new(1.0f32, 0.0));
/// let second = &first * Complex::cis(-std::f32::consts::TAU * 50.0 * 0.002);
/// let field = FieldMap::new(&[8, 8], 0.002).run(&first, &second, &Device::cpu())?;
/// assert!((field[[3, 4]] - 50.0).abs() < 1e-3);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct FieldMap {
    shape: Vec<usize>,
    echo_spacing: f64,
    smoothness: f64,
}

impl FieldMap {
    /// For images of one to three axes, whose second echo follows the first by this many seconds.
    pub fn new(shape: &[usize], echo_spacing: f64) -> Self {
        Self {
            shape: shape.to_vec(),
            echo_spacing,
            smoothness: 0.1,
        }
    }

    /// `β`. Where the signal is typical, the map is blurred over about `√β` pixels. The default is 0.1.
    pub fn smoothness(mut self, smoothness: f64) -> Self {
        self.smoothness = smoothness;
        self
    }

    /// The map, from echoes of shape `[coils..., shape...]`. Coils need no maps.
    ///
    /// # Errors
    /// Those of [`FieldMap::system`]; [`Error::Diverged`] if the precision does not reach 1e-6.
    pub fn run<T: Real, D: Dimension>(
        &self,
        first: &ArrayRef<Complex<T>, D>,
        second: &ArrayRef<Complex<T>, D>,
        device: &Device,
    ) -> Result<ArrayD<T>> {
        let (matrix, b) = self.system(first, second)?;
        let multigrid = TwoLevel::on_grid(device, &matrix, &self.shape)?;
        let b = DeviceArray::from_host(device, &b)?;
        let mut field = b.zeros_like()?;
        let mut solver = Cg::new(multigrid.matrix())
            .preconditioner(&multigrid)
            .iterations(ITERATIONS);
        let report = solver.solve(&b, &mut field)?;
        if report.stop() != Stop::Converged {
            return Err(Error::Diverged {
                solver: "the field map",
                iteration: report.iterations(),
                reason: format!("it {report}; use f64 or less smoothness"),
            });
        }
        field.to_host()
    }

    /// `W + β DᵀD` and `W f₀`, to solve in another way.
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`]; [`Error::InvalidArgument`] for a setting that is not positive, or
    /// echoes that are not finite or share no signal; [`Error::TooLarge`]; [`Error::OutOfMemory`].
    pub fn system<T: Real, D: Dimension>(
        &self,
        first: &ArrayRef<Complex<T>, D>,
        second: &ArrayRef<Complex<T>, D>,
    ) -> Result<(SparseMatrix<T>, ArrayD<T>)> {
        check_image(&self.shape, None)?;
        check_positive("echo_spacing", self.echo_spacing)?;
        check_positive("smoothness", self.smoothness)?;
        let products = self.products(first, second)?;
        let magnitudes =
            Vec::from_par_iter(products.par_iter().map(|product| product.norm().sqrt()));
        let level = signal_level(&DeviceArray::from_host(
            &Device::cpu(),
            &aview1(&magnitudes),
        )?)?;
        if level == 0.0 {
            return Err(Error::invalid(
                "second",
                "zero wherever `first` is not",
                "an echo of it",
            ));
        }
        let hertz = |product: &Complex<f64>| product.arg() / (TAU * self.echo_spacing);
        let weight = |pixel: usize| (magnitudes[pixel] / level).powi(2);
        let b = products
            .par_iter()
            .enumerate()
            .map(|(pixel, product)| T::rounded(weight(pixel) * hertz(product)));
        let b = shaped(&self.shape, b.collect())?;

        // A row of β DᵀD has -β for each neighbour, and β times their number on the diagonal.
        let pixels = products.len();
        let off_diagonal = T::rounded(-self.smoothness);
        let entries = pixels * (1 + 2 * self.shape.len());
        let matrix = SparseMatrix::from_rows([pixels; 2], entries, |pixel, terms| {
            let mut stride = 1;
            for &length in self.shape.iter().rev() {
                let position = pixel / stride % length;
                if position > 0 {
                    terms.push((pixel - stride, off_diagonal));
                }
                if position + 1 < length {
                    terms.push((pixel + stride, off_diagonal));
                }
                stride *= length;
            }
            let diagonal = -off_diagonal.exact() * terms.len() as f64;
            terms.push((pixel, T::rounded(weight(pixel) + diagonal)));
        })?;
        Ok((matrix, b))
    }

    /// The sum over the coils of the first echo times the second one's conjugate.
    fn products<T: Real, D: Dimension>(
        &self,
        first: &ArrayRef<Complex<T>, D>,
        second: &ArrayRef<Complex<T>, D>,
    ) -> Result<Vec<Complex<f64>>> {
        let coils = &first.shape()[..first.ndim().saturating_sub(self.shape.len())];
        let shape = [coils, &self.shape].concat();
        check_host_array("first", first, &shape)?;
        check_host_array("second", second, &shape)?;
        let pixels = self.shape.iter().product();
        let mut products = zeroed_vec::<Complex<f64>>(pixels)?;
        for (pixel, (&first, &second)) in (0..pixels).cycle().zip(first.iter().zip(second)) {
            products[pixel] += widened(first) * widened(second).conj();
        }
        Ok(products)
    }
}
