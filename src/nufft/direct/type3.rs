//! The sums between scattered positions and scattered frequencies.

use ndarray::{ArrayD, ArrayRef, AsArray, Dimension, Ix2};
use num_complex::{Complex, Complex64};
use rayon::prelude::*;

use super::{batch_axis, pairwise, widened, zeros};
use crate::nufft::cloud::Cloud;
use crate::nufft::turns::wave;
use crate::{Real, Result};

/// What [`Type3::forward`](crate::Type3::forward) approximates: `y[m] = Σⱼ x[j] · exp(-i k[m] · p[j])`.
/// Shape `[batch, positions]` gives `[batch, frequencies]`, and the batch axis may be left out.
///
/// Each phase is right to about 1e-15 however large it is.
///
/// ```
/// use larmor::{Complex, direct, ndarray::array};
///
/// let samples = direct::type3_forward(&array![[2.0]], &array![[0.5]], &array![Complex::<f32>::ONE])?;
/// assert!((samples[[0]] - Complex::cis(-1.0)).norm() < 1e-15);
/// # Ok::<(), larmor::Error>(())
/// ```
///
/// # Errors
/// Those of [`Type3Builder::build`](crate::Type3Builder::build) for the points;
/// [`Error::ShapeMismatch`](crate::Error::ShapeMismatch) for other `values`.
pub fn type3_forward<'p, 'k, T: Real, P: Real, K: Real, D: Dimension>(
    positions: impl AsArray<'p, P, Ix2>,
    frequencies: impl AsArray<'k, K, Ix2>,
    values: &ArrayRef<Complex<T>, D>,
) -> Result<ArrayD<Complex64>> {
    let [positions, frequencies] = Cloud::pair(positions.into(), frequencies.into())?;
    let batch = batch_axis("values", values.shape(), &[positions.len()])?;
    sum(&positions, &frequencies, batch, &widened(values)?, 1.0)
}

/// The conjugate transpose of [`type3_forward`]: `x[j] = Σₘ y[m] · exp(+i k[m] · p[j])`.
/// Shape `[batch, frequencies]` gives `[batch, positions]`.
///
/// ```
/// use larmor::{Complex, direct, ndarray::array};
///
/// let values = direct::type3_adjoint(&array![[2.0]], &array![[0.5]], &array![Complex::<f32>::ONE])?;
/// assert!((values[0] - Complex::cis(1.0)).norm() < 1e-15);
/// # Ok::<(), larmor::Error>(())
/// ```
///
/// # Errors
/// As for [`type3_forward`].
pub fn type3_adjoint<'p, 'k, T: Real, P: Real, K: Real, D: Dimension>(
    positions: impl AsArray<'p, P, Ix2>,
    frequencies: impl AsArray<'k, K, Ix2>,
    samples: &ArrayRef<Complex<T>, D>,
) -> Result<ArrayD<Complex64>> {
    let [positions, frequencies] = Cloud::pair(positions.into(), frequencies.into())?;
    let batch = batch_axis("samples", samples.shape(), &[frequencies.len()])?;
    sum(&frequencies, &positions, batch, &widened(samples)?, -1.0)
}

/// A `sign` of -1 conjugates the waves.
fn sum(
    from: &Cloud,
    to: &Cloud,
    batch: &[usize],
    inputs: &[Complex64],
    sign: f64,
) -> Result<ArrayD<Complex64>> {
    let mut outputs = zeros(&[batch, &[to.len()]].concat())?;
    let all = outputs.as_slice_mut().unwrap_or_default();
    all.par_iter_mut().enumerate().for_each(|(index, output)| {
        let inputs = &inputs[index / to.len() * from.len()..];
        let target = to.point(index % to.len());
        *output = pairwise(0..from.len(), &|source| {
            let Complex { re, im } = wave(target, from.point(source));
            inputs[source] * Complex::new(re, sign * im)
        });
    });
    Ok(outputs)
}
