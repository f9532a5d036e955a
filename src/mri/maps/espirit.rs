//! ESPIRiT. As in PISCO (Lobos, Chan and Haldar, 2024), patches are round and the eigenvectors are
//! found on a coarse grid, since maps are smooth.

use std::ops::Range;

use faer::linalg::matmul::triangular;
use faer::linalg::matmul::triangular::BlockStructure::{Rectangular, TriangularLower};
use faer::{Accum, Mat, MatRef, Par};
use ndarray::{ArrayD, Dimension, IxDyn, indices};
use num_complex::Complex64;

use super::MapEstimator;
use super::resample::{images, plan, refining, windowed};
use crate::cpu::zeroed_vec;
use crate::mri::eigen::{Eigen, sum_over};
use crate::mri::{Array, CoilMatrix, root_sum_of_squares};
use crate::scalar::{narrowed, widened};
use crate::{Anchor, Complex, DeviceArray, Ranks, Real, Result};

/// They start from the blurred images, which are close already.
const POWER_ITERATIONS: usize = 30;

/// The longest axis of the coarse grid, by the number of axes.
const COARSE: [usize; 3] = [256, 64, 40];

/// The points of a patch, within the box around it.
struct Patch {
    lengths: Vec<usize>,
    points: Vec<IxDyn>,
}

impl Patch {
    fn new(region: &[usize], radius: f64) -> Self {
        // The lags between two points must fit the region too.
        let reaches = Vec::from_iter(
            region
                .iter()
                .map(|length| ((length - 1) / 4).min(radius as usize)),
        );
        let lengths = Vec::from_iter(reaches.iter().map(|reach| 2 * reach + 1));
        let is_inside = |point: &IxDyn| {
            let squares = point
                .slice()
                .iter()
                .zip(&reaches)
                .map(|(at, reach)| at.abs_diff(*reach).pow(2));
            squares.sum::<usize>() as f64 <= radius * radius
        };
        let points = indices(&lengths[..])
            .into_iter()
            .filter(is_inside)
            .collect();
        Self { lengths, points }
    }

    /// The lower triangle of `Σ p pᴴ` over the patches `p` of `[coils, region...]`, which are dealt out to
    /// `ranks`. Rows are `[coil][point]`.
    fn products(&self, calibration: &ArrayD<Complex64>, ranks: &Ranks) -> Result<Mat<Complex64>> {
        let window = [&calibration.shape()[..1], &self.lengths].concat();
        let windows = calibration.windows(window);
        let own = ranks.share(windows.clone().into_iter().count());
        let rows = calibration.shape()[0] * self.points.len();
        let mut values = zeroed_vec(rows.saturating_mul(own.len()))?;
        for (window, patch) in (windows.into_iter().skip(own.start)).zip(values.chunks_mut(rows)) {
            for (coil, patch) in window.outer_iter().zip(patch.chunks_mut(self.points.len())) {
                patch
                    .iter_mut()
                    .zip(&self.points)
                    .for_each(|(value, point)| *value = coil[point]);
            }
        }
        let patches = MatRef::from_column_major_slice(&values, rows, own.len());
        let mut products = Mat::zeros(rows, rows);
        #[rustfmt::skip]
        triangular::matmul(
            &mut products, TriangularLower, Accum::Add,
            patches, Rectangular, patches.adjoint(), Rectangular, Complex64::ONE, Par::Seq,
        );
        sum_over(ranks, &mut products).map(|()| products)
    }

    /// `[coils², lags...]`.
    fn spectra_shape(&self, coils: usize) -> Vec<usize> {
        let lags = self.lengths.iter().map(|length| 2 * length - 1);
        Vec::from_iter([coils * coils].into_iter().chain(lags))
    }

    /// The spectra of the matrices that a projection, averaged over all
    /// positions of the patch, is at each pixel.
    fn spectra<T: Real>(&self, projection: &Mat<Complex64>) -> ArrayD<Complex<T>> {
        let count = self.points.len();
        let coils = projection.nrows() / count;
        let mut spectra = ArrayD::<Complex64>::zeros(self.spectra_shape(coils));
        for (row, to) in self.points.iter().enumerate() {
            for (column, from) in self.points.iter().enumerate() {
                let mut at = spectra.raw_dim();
                for (axis, length) in self.lengths.iter().enumerate() {
                    at[axis + 1] = length - 1 + to[axis] - from[axis];
                }
                for pair in 0..coils * coils {
                    at[0] = pair;
                    spectra[&at] +=
                        projection[(pair / coils * count + row, pair % coils * count + column)];
                }
            }
        }
        spectra.mapv(|sum| narrowed(sum / count as f64))
    }
}

/// The projection onto the patches that occur, from the sum of their products.
fn projection(products: &Mat<Complex64>, threshold: f64) -> Result<Mat<Complex64>> {
    let Eigen { values, vectors } = Eigen::of("samples", products)?;
    let floor = threshold * threshold * values[0];
    let signal = vectors.subcols(0, values.partition_point(|&value| value > floor));
    Ok(signal * signal.adjoint())
}

impl MapEstimator<'_> {
    pub(super) fn check_patches(&self, coils: usize) -> Result<()> {
        let sizes = [coils, self.patch().points.len()];
        Eigen::check_size("the size of a patch over all coils", sizes).map(drop)
    }

    fn patch(&self) -> Patch {
        Patch::new(&self.capped(self.calibration), self.kernel_radius)
    }

    fn coarse_shape(&self) -> Vec<usize> {
        self.capped(COARSE[self.shape.len() - 1].max(self.calibration))
    }

    /// The spectra of the maps and, after them, that of the eigenvalues. All `ranks` have the same
    /// `calibration`, and each finds the eigenvectors of some pixels.
    pub(super) fn espirit<T: Real>(
        &self,
        calibration: &Array<T>,
        ranks: &Ranks,
    ) -> Result<Array<T>> {
        let (coils, device) = (calibration.entries(), calibration.device());
        let coarse = self.coarse_shape();
        let pixels = coarse.iter().product();
        let own = ranks.share(pixels);
        let matrices = self.matrices(calibration, ranks, &own)?;

        let mut vectors = DeviceArray::zeros(device, &[coils, own.len()])?;
        let blurred = images(&windowed(calibration, &coarse)?, &coarse)?;
        vectors.assign_columns(0, &blurred, own.start)?;
        drop(blurred);
        let (mut product, mut values) = (vectors.zeros_like()?, root_sum_of_squares(&vectors)?);
        for _ in 0..POWER_ITERATIONS {
            product.assign_matrix_product(&matrices, &vectors)?;
            values.assign_root_sum_of_squares(&product)?;
            product.divide_or_zero(&values)?;
            std::mem::swap(&mut vectors, &mut product);
        }
        let mut phase = CoilMatrix::compression(calibration, 1)?.apply(&vectors)?;
        phase.divide_or_zero(&root_sum_of_squares(&phase)?)?;
        phase.reshape(&[own.len()])?;
        vectors.multiply_conj(&phase)?;

        drop(matrices);
        let mut both = DeviceArray::zeros(device, &[&[coils + 1], &coarse[..]].concat())?;
        both.set_columns(&vectors, own.start)?;
        both.set_part(
            &DeviceArray::from_real(&values)?,
            coils * pixels + own.start,
        )?;
        ranks.sum(&mut both)?;
        refining(&both, &self.shape)
    }

    /// `[coils, coils, pixels]`, for some pixels of the coarse grid.
    fn matrices<T: Real>(
        &self,
        calibration: &Array<T>,
        ranks: &Ranks,
        pixels: &Range<usize>,
    ) -> Result<Array<T>> {
        let (patch, coils, device) = (self.patch(), calibration.entries(), calibration.device());
        let products = patch.products(&calibration.to_host()?.mapv(widened), ranks)?;
        let spectra: Array<T> =
            ranks.made_once(device, &patch.spectra_shape(coils), move || {
                DeviceArray::from_host(
                    device,
                    &patch.spectra(&projection(&products, self.threshold)?),
                )
            })?;
        let mut matrices = DeviceArray::zeros(device, &[coils * coils, pixels.len()])?;
        // A row at a time, or the FFT's grids would be as large again.
        let mut row = DeviceArray::zeros(device, &[vec![coils], self.coarse_shape()].concat())?;
        let fft = plan(&row)?;
        for first in (0..coils * coils).step_by(coils) {
            row.assign_resized(&spectra.sliced(first..first + coils)?, Anchor::Centre)?;
            fft.adjoint_in_place(&mut row)?;
            matrices.assign_columns(first, &row, pixels.start)?;
        }
        matrices
            .reshape(&[coils, coils, pixels.len()])
            .map(|()| matrices)
    }
}
