//! Magnitudes and square roots. Squares are formed at a scale where they stay in range.

use num_complex::Complex;
use num_traits::Float;

use super::DeviceArray;
use super::host::{COLUMNS, combine, for_blocks, update, vectorised};
use super::launch::launch;
use super::number::{largest_part, safe_scale, scaled, squared_magnitude};
use crate::backend::{Template, template};
use crate::{Element, Real, Result};

pub(super) const FILE: Template = template!("array_magnitude.cl");

/// The norm of column `i` is `norms[i] / scales[i]`.
pub(super) struct ColumnNorms<T> {
    pub norms: [T; COLUMNS],
    pub scales: [T; COLUMNS],
}

impl<T: Real> ColumnNorms<T> {
    /// The norms of the first [`COLUMNS`] columns of `rows`.
    #[inline(always)]
    pub fn new<'a, E: Element<Real = T>>(rows: impl Iterator<Item = &'a [E]> + Clone) -> Self {
        let (mut norms, mut scales) = ([T::zero(); COLUMNS], [T::zero(); COLUMNS]);
        for row in rows.clone() {
            for (largest, &x) in scales.iter_mut().zip(row) {
                *largest = largest.max(largest_part(x));
            }
        }
        for scale in &mut scales {
            *scale = safe_scale(*scale);
        }
        for row in rows {
            for ((squares, &scale), &x) in norms.iter_mut().zip(&scales).zip(row) {
                *squares += squared_magnitude(scaled(x, scale));
            }
        }
        for norm in &mut norms {
            *norm = norm.sqrt();
        }
        Self { norms, scales }
    }
}

/// The larger part of the root is a sum of positive terms, and gives the smaller by division.
fn principal_root<T: Real>(z: Complex<T>) -> Complex<T> {
    if z.im.is_infinite() {
        return Complex::new(T::infinity(), z.im);
    }
    let (scale, two) = (safe_scale(largest_part(z)), T::rounded(2.0));
    let mean = (z.scale(scale).norm_sqr().sqrt() + (z.re * scale).abs()) / two;
    if mean.is_zero() {
        return Complex::new(T::zero(), z.im);
    }
    let larger = mean.sqrt() / scale.sqrt();
    let smaller = z.im.abs() / (two * larger);
    if z.re < T::zero() {
        Complex::new(smaller, larger.copysign(z.im))
    } else {
        Complex::new(larger, smaller.copysign(z.im))
    }
}

impl<T: Real> DeviceArray<T> {
    /// `self = |x|`, elementwise.
    ///
    /// # Errors
    /// [Those of every operation](Self#operations).
    #[doc(alias = "abs")]
    pub fn assign_magnitude<E: Element<Real = T>>(&mut self, x: &DeviceArray<E>) -> Result<()> {
        self.check_same("x", x)?;
        self.assign_root_sum_of_squares(x)
    }

    /// `self = √(|a|² + |b|²)`, elementwise.
    ///
    /// # Errors
    /// [Those of every operation](Self#operations).
    pub fn assign_hypot<E: Element<Real = T>>(
        &mut self,
        a: &DeviceArray<E>,
        b: &DeviceArray<E>,
    ) -> Result<()> {
        self.check_same("a", a)?;
        self.check_same("b", b)?;
        let Some(gpu) = self.device.gpu() else {
            combine(self.host_mut()?, a.host()?, b.host()?, |a, b| {
                let scale = safe_scale(largest_part(a).max(largest_part(b)));
                let square = |x| squared_magnitude(scaled(x, scale));
                (square(a) + square(b)).sqrt() / scale
            });
            return Ok(());
        };
        let args = [self.pointer()?, self.count(), a.pointer()?, b.pointer()?];
        // SAFETY: all three arrays have that count.
        unsafe { launch::<E, T, _>(gpu, FILE, "assign_hypot", self.len(), args) }
    }

    /// `self = √(Σ |batch[c, ..]|²)`.
    ///
    /// # Errors
    /// [Those of every operation](Self#operations).
    pub fn assign_root_sum_of_squares<E: Element<Real = T>>(
        &mut self,
        batch: &DeviceArray<E>,
    ) -> Result<()> {
        let entries = self.entries_in("batch", batch)?;
        let Some(gpu) = self.device.gpu() else {
            let (batch, stride) = (batch.host()?, self.len());
            for_blocks(self.host_mut()?, entries, |start, block| {
                for (first, out) in (start..).step_by(COLUMNS).zip(block.chunks_mut(COLUMNS)) {
                    let rows = batch.chunks(stride).map(|entry| &entry[first..]);
                    let ColumnNorms { norms, scales } = vectorised(
                        #[inline(always)]
                        || ColumnNorms::new(rows),
                    );
                    for ((y, &norm), &scale) in out.iter_mut().zip(&norms).zip(&scales) {
                        *y = norm / scale;
                    }
                }
            });
            return Ok(());
        };
        let args = [
            self.pointer()?,
            self.count(),
            batch.pointer()?,
            batch.count(),
        ];
        // SAFETY: each array comes with its count.
        unsafe { launch::<E, T, _>(gpu, FILE, "root_sum_of_squares", self.len(), args) }
    }
}

impl<E: Element> DeviceArray<E> {
    /// Replaces each element by its principal square root. On the negative real axis the sign of
    /// the imaginary zero picks the side; a negative real element gives NaN.
    ///
    /// # Errors
    /// [Those of every operation](Self#operations).
    pub fn sqrt(&mut self) -> Result<()> {
        let Some(gpu) = self.device.gpu() else {
            update(self.host_mut()?, |y| {
                E::from_complex(if E::IS_COMPLEX {
                    principal_root(y.into_complex())
                } else {
                    Complex::from(y.into_complex().re.sqrt())
                })
            });
            return Ok(());
        };
        let args = [self.pointer()?, self.count()];
        // SAFETY: the kernel stays below the count.
        unsafe { launch::<E, E, _>(gpu, FILE, "square_root", self.len(), args) }
    }
}
