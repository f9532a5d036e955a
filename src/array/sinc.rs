//! Matrices of shifted, periodic sinc functions.

use super::DeviceArray;
use super::host::for_row_parts;
use super::launch::launch;
use crate::backend::{Arg, template};
use crate::{Real, Result};

/// A peak of period `length` that holds the lowest `bandwidth` of the frequencies, and has unit area.
fn periodic_sinc<T: Real>(distance: T, bandwidth: T, length: usize) -> T {
    let period = T::rounded(length as f64);
    let distance = distance - period * (distance / period).round();
    if distance.abs() < T::rounded(1e-9) {
        return bandwidth;
    }
    let (sine, cosine) = (T::PI() * distance / period).sin_cos();
    let even_part = if length % 2 == 1 { T::one() } else { cosine };
    (T::PI() * (bandwidth * distance % T::rounded(2.0))).sin() * even_part / (period * sine)
}

impl<T: Real> DeviceArray<T> {
    /// For `shifts` and `bandwidths` of shape `[c, n]`, the matrices `[c, n, n]` whose column `j` is a
    /// periodic sinc about `j + shifts[c, j]`.
    pub(crate) fn sincs(shifts: &Self, bandwidths: &Self) -> Result<Self> {
        shifts.check_same("bandwidths", bandwidths)?;
        let length = *shifts.shape.last().unwrap_or(&1);
        let mut out = Self::zeros(&shifts.device, &[&shifts.shape[..], &[length]].concat())?;
        let Some(gpu) = shifts.device.gpu() else {
            let (shifts, bandwidths) = (shifts.host()?, bandwidths.host()?);
            for_row_parts(out.host_mut()?, length, |start, part| {
                let (first, row) = (start / length / length * length, start / length % length);
                for (y, column) in part.iter_mut().zip(start % length..) {
                    let distance = T::rounded(row as f64 - column as f64) - shifts[first + column];
                    *y = periodic_sinc(distance, bandwidths[first + column], length);
                }
            });
            return Ok(out);
        };
        let length = Arg::value(length as u32);
        let args = [
            out.pointer()?,
            out.count(),
            shifts.pointer()?,
            bandwidths.pointer()?,
            length,
        ];
        // SAFETY: `out` has `length` elements for each of the others'.
        unsafe { launch::<T, T, _>(gpu, template!("array_sinc.cl"), "sincs", out.len(), args)? };
        Ok(out)
    }
}
