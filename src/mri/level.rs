//! How large a signal and its noise typically are, whatever a few elements do.

use num_traits::{Float, Zero};

use crate::array::DeviceView;
use crate::scalar::real;
use crate::{DeviceArray, Element, Real, Result};

/// Brighter elements count as this quantile.
const BRIGHTEST: f64 = 0.999;

pub(super) const GOLDEN_RATIO: f64 = 1.618_033_988_749_895;
/// The quantiles of longer rows are those of so many elements. A median then errs by a thousandth.
const MAX_SORTED: usize = 1 << 19;

/// Rows of at most twice [`MAX_SORTED`] elements. Multiples of the golden ratio fall on no pattern of theirs.
fn thinned<E: Element>(rows: &DeviceArray<E>) -> Result<DeviceView<'_, E>> {
    let length = rows.shape()[rows.shape().len() - 1];
    let run = length / MAX_SORTED;
    if run < 2 {
        return Ok(rows.view());
    }
    let pick =
        |index: usize| index * run + ((index as f64 * GOLDEN_RATIO).fract() * run as f64) as usize;
    Ok(rows
        .picked(&(0..length / run).map(pick).collect::<Vec<_>>())?
        .into())
}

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
    let medians = thinned(&counted)?.median_axis(1)?.to_host()?.into_iter();
    Ok(medians
        .map(|median| median.max(E::Real::zero()).into())
        .collect())
}

/// `Σ |x|² / Σ |x|`: the mean magnitude, weighted by itself so that the background does not count.
/// Spikes are clipped first.
pub(super) fn signal_level<E: Element>(x: &DeviceArray<E>) -> Result<f64> {
    let mut clipped = magnitudes(x)?;
    clipped.reshape(&[x.len()])?;
    let limit = thinned(&clipped)?.quantile(BRIGHTEST)?;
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

#[test]
fn a_large_row_is_thinned_evenly_whatever_its_period() -> Result<()> {
    use ndarray::Array2;

    let (device, length) = (crate::Device::cpu(), 4 * MAX_SORTED + 3);
    let values = Array2::from_shape_fn((2, length), |(row, at)| {
        (10 * row + at % 8 * (at % 8) / 9) as f32
    });
    let counts = ndarray::Array1::from_shape_fn(length, |at| f32::from(at % 8 > 2));
    let [values, counts] =
        [values.into_dyn(), counts.into_dyn()].map(|host| DeviceArray::from_host(&device, &host));
    // The others are 1, 1, 2, 4 and 5.
    assert_eq!(median_magnitudes(&values?, &counts?)?, [2.0, 12.0]);
    Ok(())
}
