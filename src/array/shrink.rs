//! Soft thresholding, the proximal map of the L1 norm and its relatives, and clipping, its complement.

use ndarray::{ArrayViewMut2, Axis};
use num_complex::Complex;
use num_traits::{Float, One, Zero};

use super::DeviceArray;
use super::host::{COLUMNS, TASK, update, vectorised};
use super::launch::{launch, size};
use super::magnitude::{ColumnNorms, FILE};
use super::number::scaled;
use crate::backend::Arg;
use crate::{Element, Error, Real, Result};

/// Which part of a vector is kept: what lies above the threshold, or below it.
#[derive(Clone, Copy, PartialEq)]
enum Keep {
    Above,
    Below,
}

fn check_threshold<T: Real>(threshold: T) -> Result<()> {
    if threshold >= T::zero() {
        return Ok(());
    }
    Err(Error::invalid("threshold", threshold, "zero or more"))
}

/// `matrix` has contiguous rows.
fn shrink_on_host<E: Element>(mut matrix: ArrayViewMut2<'_, E>, threshold: E::Real, keep: Keep) {
    if matrix.len() >= 2 * TASK && matrix.ncols() >= 2 * COLUMNS {
        let middle = (matrix.ncols() / 2).next_multiple_of(COLUMNS);
        let (left, right) = matrix.split_at(Axis(1), middle);
        let shrink = |half| move || shrink_on_host(half, threshold, keep);
        rayon::join(shrink(left), shrink(right));
        return;
    }
    for mut block in matrix.axis_chunks_iter_mut(Axis(1), COLUMNS) {
        vectorised(
            #[inline(always)]
            || {
                let rows = block.outer_iter().filter_map(|row| row.to_slice());
                let ColumnNorms { norms, scales } = ColumnNorms::new(rows);
                let mut kept = [E::Real::zero(); COLUMNS];
                for ((kept, &norm), &scale) in kept.iter_mut().zip(&norms).zip(&scales) {
                    let cut = threshold * scale;
                    let below = if norm <= cut {
                        E::Real::one()
                    } else {
                        cut / norm
                    };
                    *kept = match keep {
                        Keep::Above => E::Real::one() - below,
                        Keep::Below => below,
                    };
                }
                for row in block.outer_iter_mut().filter_map(|row| row.into_slice()) {
                    for (y, &kept) in row.iter_mut().zip(&kept) {
                        *y = scaled(*y, kept);
                    }
                }
            },
        );
    }
}

impl<E: Element> DeviceArray<E> {
    /// Moves each real and each imaginary part `p` towards zero: `p = sign(p) · max(0, |p| - threshold)`.
    ///
    /// # Errors
    /// [Those of every operation](Self#operations), or [`Error::InvalidArgument`] if `threshold`
    /// is negative or NaN.
    pub fn shrink_components(&mut self, threshold: E::Real) -> Result<()> {
        check_threshold(threshold)?;
        let Some(gpu) = self.device.gpu() else {
            let shrunk = move |x: E::Real| {
                if x.abs() <= threshold {
                    E::Real::zero()
                } else {
                    x - threshold.copysign(x)
                }
            };
            update(self.host_mut()?, move |y| {
                let Complex { re, im } = y.into_complex();
                E::from_complex(Complex::new(shrunk(re), shrunk(im)))
            });
            return Ok(());
        };
        let args = [self.pointer()?, self.count(), Arg::value(threshold)];
        // SAFETY: the kernel stays below the count.
        unsafe { launch::<E, E, _>(gpu, FILE, "shrink_components", self.len(), args) }
    }

    /// Shrinks each magnitude and keeps the phase: `self *= max(0, 1 - threshold / |self|)`.
    ///
    /// # Errors
    /// As for [`Self::shrink_components`].
    #[doc(alias = "soft_threshold")]
    pub fn shrink_magnitudes(&mut self, threshold: E::Real) -> Result<()> {
        self.shrink_columns(self.len(), threshold, Keep::Above)
    }

    /// Shrinks each vector along the first axis by its length, as isotropic total variation needs:
    /// `self[a, ..] *= max(0, 1 - threshold / √(Σ |self[b, ..]|²))`.
    ///
    /// ```
    /// use larmor::{Device, DeviceArray, ndarray::array};
    ///
    /// // The columns have the lengths 5 and 1.
    /// let mut x = DeviceArray::from_host(&Device::cpu(), &array![[3.0f32, 0.0], [4.0, 1.0]])?;
    /// x.shrink_jointly(2.5)?;
    /// assert_eq!(x.to_host()?, array![[1.5, 0.0], [2.0, 0.0]].into_dyn());
    /// # Ok::<(), larmor::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`Self::shrink_components`].
    pub fn shrink_jointly(&mut self, threshold: E::Real) -> Result<()> {
        self.shrink_columns(self.entry_len(), threshold, Keep::Above)
    }

    /// What [`Self::shrink_magnitudes`] takes away: `self *= min(1, threshold / |self|)`.
    ///
    /// # Errors
    /// As for [`Self::shrink_components`].
    pub fn clip_magnitudes(&mut self, threshold: E::Real) -> Result<()> {
        self.shrink_columns(self.len(), threshold, Keep::Below)
    }

    /// What [`Self::shrink_jointly`] takes away: `self[a, ..] *= min(1, threshold / √(Σ |self[b, ..]|²))`.
    ///
    /// # Errors
    /// As for [`Self::shrink_components`].
    pub fn clip_jointly(&mut self, threshold: E::Real) -> Result<()> {
        self.shrink_columns(self.entry_len(), threshold, Keep::Below)
    }

    fn shrink_columns(&mut self, columns: usize, threshold: E::Real, keep: Keep) -> Result<()> {
        check_threshold(threshold)?;
        if self.is_empty() {
            return Ok(());
        }
        let Some(gpu) = self.device.gpu() else {
            let matrix =
                ArrayViewMut2::from_shape((self.len() / columns, columns), self.host_mut()?);
            let matrix = matrix.map_err(|error| Error::invalid("columns", columns, error))?;
            shrink_on_host(matrix, threshold, keep);
            return Ok(());
        };
        let args = [
            self.pointer()?,
            self.count(),
            size(columns),
            Arg::value(threshold),
            Arg::value(u32::from(keep == Keep::Below)),
        ];
        // SAFETY: the kernel stays below the count.
        unsafe { launch::<E, E, _>(gpu, FILE, "shrink_columns", columns, args) }
    }
}
