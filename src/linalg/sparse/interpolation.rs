//! A plan's interpolation as a sparse matrix.

use super::SparseMatrix;
use crate::scalar::narrowed;
use crate::{Complex, Nufft, Real, Result};

impl<T: Real> Nufft<T> {
    /// The matrix from the row-major [grid](Nufft::grid) to the samples.
    ///
    /// The forward transform multiplies an image by the [corrections](Nufft::corrections), pads it about
    /// its [centre](crate::Anchor::Centre), takes the [`Fft`](crate::linalg::Fft), whose origin is at
    /// the centre too, and applies this matrix.
    ///
    /// ```
    /// use larmor::{Device, Nufft, Trajectory, Units, ndarray::array};
    ///
    /// let k = Trajectory::new(&array![[0.1], [0.3]], Units::CyclesPerPixel)?;
    /// let nufft = Nufft::<f32>::builder(&[8], &k).grid(&[16]).widths(&[4]).build(&Device::cpu())?;
    /// let matrix = nufft.interpolation_matrix()?;
    /// assert_eq!(matrix.shape(), [2, 16]);
    /// assert!(matrix.row_starts().eq([0, 4, 8]));
    /// # Ok::<(), larmor::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`TooLarge`](crate::Error::TooLarge) from 2³¹ values on;
    /// [`OutOfMemory`](crate::Error::OutOfMemory).
    pub fn interpolation_matrix(&self) -> Result<SparseMatrix<Complex<T>>> {
        let (axes, (starts, weights)) = (self.axes(), self.stored_rows()?);
        let taps: usize = self.widths().iter().sum();
        let size = [self.sample_count(), self.grid().iter().product()];
        let per_row: usize = self.widths().iter().product();
        let entries = size[0].saturating_mul(per_row);
        SparseMatrix::from_rows(size, entries, |sample, terms| {
            let starts = &starts[sample * axes.len()..][..axes.len()];
            for mut entry in 0..per_row {
                let (mut column, mut stride, mut value) = (0, 1, Complex::ONE);
                let mut end = (sample + 1) * taps;
                for (axis, &start) in axes.iter().zip(starts).rev() {
                    let tap = entry % axis.width;
                    let origin = axis.correction.as_ref().map_or(0, |_| axis.cells / 2);
                    end -= axis.width;
                    value *= weights[end + tap];
                    column += (start as usize + tap + origin) % axis.cells * stride;
                    (entry, stride) = (entry / axis.width, stride * axis.cells);
                }
                terms.push((column, narrowed(value)));
            }
        })
    }
}
