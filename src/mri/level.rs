//! How large a signal and its noise typically are, whatever a few elements do.

use num_traits::{Float, Zero};

use crate::scalar::real;
use crate::{DeviceArray, Element, Real, Result};

/// Brighter elements count as this quantile.
const BRIGHTEST: f64 = 0.999;

fn magnitudes<E: Element>(x: &DeviceArray<E>) -> Result<DeviceArray<E::Real>> {
    let mut magnitudes = DeviceArray::unwritten(x.device(), x.shape())?;
    magnitudes.assign_magnitude(x)?;
    Ok(magnitudes)
}

/// 1 where `x` is not zero.
pub(super) fn support<T: Real>(x: &DeviceArray<T>) -> Result<DeviceArray<T>> {
    let mut ones = x.try_clone()?;
    ones.divide_or_zero(x)?;
    Ok(ones)
}

/// Each row's median magnitude where `counts`, which broadcasts, is not zero. It is 0 if nothing counts.
pub(super) fn median_magnitudes<E: Element>(
    x: &DeviceArray<E>,
    counts: &DeviceArray<E::Real>,
) -> Result<Vec<f64>> {
    // 1 where it counts, and elsewhere the root of -1, a NaN, which the median leaves out.
    let mut marks = support(counts)?;
    marks.scale(real::<E>(2.0))?;
    marks.add_scalar(real::<E>(-1.0))?;
    marks.sqrt()?;
    let mut counted = magnitudes(x)?;
    counted.multiply(&marks)?;
    let medians = counted.median_axis(1)?.to_host()?.into_iter();
    Ok(medians
        .map(|median| median.max(E::Real::zero()).into())
        .collect())
}

/// `Σ |x|² / Σ |x|`: the mean magnitude, weighted by itself so that the background does not count.
/// Spikes are clipped first.
pub(super) fn signal_level<E: Element>(x: &DeviceArray<E>) -> Result<f64> {
    let mut clipped = magnitudes(x)?;
    let limit = clipped.quantile(BRIGHTEST)?;
    if limit > E::Real::zero() && limit.is_finite() {
        clipped.clip_magnitudes(limit)?;
    }
    let norm: f64 = clipped.norm()?.into();
    clipped.sqrt()?;
    Ok(if norm == 0.0 {
        0.0
    } else {
        (norm / clipped.norm()?.into()).powi(2)
    })
}
