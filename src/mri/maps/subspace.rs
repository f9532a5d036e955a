//! The projection onto the signal's subspace of a calibration matrix `A`.
//!
//! It is a step function of the Gram matrix `A Aᴴ`, made of quadratic polynomials that each stretch the spectrum and
//! fold it (Rubensson, 2011). A GPU applies them to the matrix, at one product each. The host applies the same ones to
//! its eigenvalues. The step has a slope, so rounding cannot make two devices keep different vectors.

use std::mem::swap;

use faer::linalg::matmul::triangular;
use faer::linalg::matmul::triangular::BlockStructure::{Rectangular, TriangularLower};
use faer::traits::Conjugate;
use faer::{Accum, Mat, MatRef, Par};
use num_complex::Complex64;

use super::patches::Patches;
use crate::array::Offsets;
use crate::mri::Array;
use crate::mri::eigen::Eigen;
use crate::scalar::narrowed;
use crate::{Complex, Device, Real, Result};

/// The step rises from an eigenvalue this many times below its edge to one as far above.
const SLOPE: f64 = 1.3;
/// How near it comes to 0 and to 1 outside that.
const RIPPLE: f64 = 1e-5;
/// An edge must lie this many roundings of the largest eigenvalue above zero.
const MIN_ROUNDINGS: f64 = 100.0;
/// The largest eigenvalue is taken to be `(Σ λ¹⁶)^(1/16)`. That takes three squarings, and is never too small.
const SQUARINGS: i32 = 3;
/// It is raised by this factor, so that no rounding leaves an eigenvalue above it.
const MARGIN: f64 = 1.001;

/// White noise's largest eigenvalue is below this many times its middle ones.
const NOISE_PEAK: f64 = 9.0;
/// Of the largest eigenvalue. Even pure noise keeps some patches, so that it has maps.
const MAX_NOISE: f64 = 0.25;
const BISECTIONS: usize = 4;

/// The factors `[a, b, c]` of `a x² + b x + c`, whose composition steps from 0 to 1 at an `edge` between 0 and 1.
fn step_polynomials(edge: f64) -> Vec<[f64; 3]> {
    let (mut low, mut high) = (edge / SLOPE, (edge * SLOPE).min(edge.midpoint(1.0)));
    let mut polynomials = Vec::new();
    while low.max(1.0 - high) > RIPPLE {
        let factors = if low + high < 1.0 {
            // 1 - (1 - s x)², which takes 1 to where it takes `high`.
            let stretch = 2.0 / (1.0 + high);
            [-stretch * stretch, 2.0 * stretch, 0.0]
        } else {
            // (1 - s (1 - x))², which takes 0 to where it takes `low`.
            let (stretch, shift) = (2.0 / (2.0 - low), -low / (2.0 - low));
            [stretch * stretch, 2.0 * stretch * shift, shift * shift]
        };
        (low, high) = (evaluate(low, &factors), evaluate(high, &factors));
        polynomials.push(factors);
    }
    polynomials
}

fn evaluate(x: f64, [a, b, c]: &[f64; 3]) -> f64 {
    (a * x + b) * x + c
}

/// A Gram matrix over its largest eigenvalue.
trait Gram<T: Real> {
    /// The step at an `edge`, applied to it.
    fn projection(&self, edge: f64) -> Result<Array<T>>;

    /// The squared norm of that: about the number of eigenvalues above the edge.
    fn count_above(&self, edge: f64) -> Result<f64>;
}

struct OnGpu<T> {
    gram: Array<T>,
    offsets: Offsets,
}

impl<T: Real> OnGpu<T> {
    /// The matrices that it holds at once.
    const MATRICES: usize = 3;

    fn new(parts: &[Patches<'_>], device: &Device) -> Result<Self> {
        let size = parts[0].rows.len();
        let mut gram = Array::zeros(device, &[size, size])?;
        let mut sum = gram.zeros_like()?;
        for part in parts {
            let values = part.region.upload(part.scale, device)?;
            let offsets = Offsets::new(device, &part.rows, &part.columns)?;
            sum.assign_hermitian_product((&values, &offsets), &gram, [1.0, 1.0, 0.0])?;
            swap(&mut gram, &mut sum);
        }
        drop(sum);
        gram.normalise()?;
        let mut on_gpu = Self {
            gram,
            offsets: Offsets::square(device, size)?,
        };
        let norm: f64 = on_gpu
            .after(&[[1.0, 0.0, 0.0]; SQUARINGS as usize])?
            .norm()?
            .into();
        on_gpu
            .gram
            .unscale(MARGIN * norm.powf(0.5f64.powi(SQUARINGS)))?;
        Ok(on_gpu)
    }

    fn after(&self, polynomials: &[[f64; 3]]) -> Result<Array<T>> {
        let (mut matrix, mut next) = (self.gram.try_clone()?, self.gram.zeros_like()?);
        for &factors in polynomials {
            next.assign_hermitian_product((&matrix, &self.offsets), &matrix, factors)?;
            swap(&mut matrix, &mut next);
        }
        Ok(matrix)
    }
}

impl<T: Real> Gram<T> for OnGpu<T> {
    fn projection(&self, edge: f64) -> Result<Array<T>> {
        self.after(&step_polynomials(edge))
    }

    fn count_above(&self, edge: f64) -> Result<f64> {
        Ok(self.projection(edge)?.norm()?.into().powi(2))
    }
}

/// In `f64`.
struct OnHost {
    /// Of `A Aᴴ`, or of `Aᴴ A` where that is smaller. They have the same eigenvalues, but for zeros.
    eigen: Eigen,
    /// In the second case, `A`.
    factor: Option<Mat<Complex64>>,
    largest: f64,
}

/// Adds `matrix · matrixᴴ` to the lower triangle of `sum`.
fn add_product<C: Conjugate<Canonical = Complex64>>(
    sum: &mut Mat<Complex64>,
    matrix: MatRef<'_, C>,
) {
    #[rustfmt::skip]
    triangular::matmul(
        sum, TriangularLower, Accum::Add,
        matrix, Rectangular, matrix.adjoint(), Rectangular, Complex64::ONE, Par::Seq,
    );
}

impl OnHost {
    fn new(parts: &[Patches<'_>]) -> Result<Self> {
        let (rows, columns) = (parts[0].rows.len(), parts[0].columns.len());
        let factor = (parts.len() == 1 && columns < rows).then(|| parts[0].matrix());
        let size = factor.as_ref().map_or(rows, Mat::ncols);
        let mut gram = Mat::zeros(size, size);
        match &factor {
            Some(factor) => add_product(&mut gram, factor.adjoint().to_owned().as_ref()),
            None => {
                for part in parts {
                    add_product(&mut gram, part.matrix().as_ref());
                }
            }
        }
        let eigen = Eigen::of("samples", &gram)?;
        let (first, power) = (eigen.values[0].max(f64::MIN_POSITIVE), 2 << SQUARINGS);
        let sum: f64 = eigen
            .values
            .iter()
            .map(|value| (value / first).powi(power))
            .sum();
        Ok(Self {
            largest: MARGIN * first * sum.max(1.0).powf(1.0 / f64::from(power)),
            eigen,
            factor,
        })
    }

    /// The step's height at each eigenvalue, as far as it is more than a ripple.
    fn heights(&self, edge: f64) -> Vec<f64> {
        let polynomials = step_polynomials(edge);
        let shares = self.eigen.values.iter().map(|value| value / self.largest);
        let above = shares.take_while(|&share| share > edge / SLOPE);
        above
            .map(|share| polynomials.iter().fold(share, evaluate))
            .collect()
    }
}

impl<T: Real> Gram<T> for OnHost {
    fn projection(&self, edge: f64) -> Result<Array<T>> {
        let (Eigen { values, vectors }, heights) = (&self.eigen, self.heights(edge));
        let mut signal = Mat::from_fn(vectors.nrows(), heights.len(), |row, column| {
            let squared_norm = self.factor.as_ref().map_or(1.0, |_| values[column]);
            vectors[(row, column)] * (heights[column] / squared_norm).sqrt()
        });
        if let Some(factor) = &self.factor {
            signal = factor * signal;
        }
        let size = signal.nrows();
        let mut lower = Mat::zeros(size, size);
        add_product(&mut lower, signal.as_ref());
        let mut projection = Array::host_zeros(&[size, size])?;
        let elements = projection.host_mut()?;
        for column in 0..size {
            for (row, &value) in lower.col_as_slice(column).iter().enumerate().skip(column) {
                elements[row * size + column] = narrowed(value);
                elements[column * size + row] = narrowed(value.conj());
            }
        }
        Ok(projection)
    }

    fn count_above(&self, edge: f64) -> Result<f64> {
        Ok(self
            .heights(edge)
            .iter()
            .map(|height| height * height)
            .sum())
    }
}

/// The eigenvalue that so many lie above, if that is between `low` and `high`, and else the nearer of those.
fn eigenvalue<T: Real>(gram: &dyn Gram<T>, count: f64, low: f64, high: f64) -> Result<f64> {
    let (mut low, mut high) = (low, high);
    let (mut above_low, mut above_high) = (gram.count_above(low)?, 0.0);
    if above_low <= count || low >= high {
        return Ok(low);
    }
    for _ in 0..BISECTIONS {
        let middle = (low * high).sqrt();
        let above = gram.count_above(middle)?;
        if above > count {
            (low, above_low) = (middle, above);
        } else {
            (high, above_high) = (middle, above);
        }
    }
    // Interpolate between the two, in the logarithm of the eigenvalue.
    Ok(low * (high / low).powf((above_low - count) / (above_low - above_high)))
}

/// The projection onto the patches whose singular value is above `threshold` times the largest, and clear of any
/// white noise, whose level the singular value with the number `of_noise` gives.
///
/// It is found on the host, and stays there, unless `device` is a GPU with enough precision and `free_bytes`.
pub(super) fn signal_projection<T: Real>(
    parts: &[Patches<'_>],
    threshold: f64,
    of_noise: Option<usize>,
    device: &Device,
    free_bytes: u64,
) -> Result<Array<T>> {
    let least_edge = (threshold * threshold / NOISE_PEAK).max(MIN_ROUNDINGS * f64::EPSILON);
    let bytes = OnGpu::<T>::MATRICES * parts[0].rows.len().pow(2) * size_of::<Complex<T>>();
    let is_precise = least_edge >= MIN_ROUNDINGS * T::epsilon().into();
    let fits = 2 * bytes as u64 <= free_bytes;
    let gram: Box<dyn Gram<T>> = if device.gpu().is_some() && is_precise && fits {
        Box::new(OnGpu::new(parts, device)?)
    } else {
        Box::new(OnHost::new(parts)?)
    };
    let noise = match of_noise {
        Some(number) => eigenvalue(&*gram, number as f64, least_edge, MAX_NOISE / NOISE_PEAK)?,
        None => least_edge,
    };
    gram.projection(NOISE_PEAK * noise)
}

#[cfg(test)]
mod tests {
    use ndarray::{ArrayD, IxDyn};

    use super::super::patches::Patch;
    use super::super::region::Region;
    use super::*;
    use crate::backend::testing::{minimal, watched_devices};

    #[test]
    fn the_polynomials_step_at_any_edge() {
        for edge in [2e-14, 1.2e-5, 4e-4, 0.02, 0.25, 0.9, 0.9999] {
            let polynomials = step_polynomials(edge);
            let step = |x: f64| polynomials.iter().fold(x, evaluate);
            let high = (edge * SLOPE).min(edge.midpoint(1.0));
            for share in (0..=1000).map(|at| f64::from(at) / 1000.0) {
                assert!(step(share * edge / SLOPE).abs() < 1.01 * RIPPLE, "{edge}");
                assert!(
                    (step(high.powf(share)) - 1.0).abs() < 1.01 * RIPPLE || edge < 1e-10,
                    "{edge}"
                );
            }
        }
        assert!(step_polynomials(4e-4).len() < 20);
    }

    /// Four plane waves of falling strength in each of three coils, and noise.
    fn region(length: usize, noise: f64) -> Region {
        let mut random = fastrand::Rng::with_seed(1);
        let value = |at: IxDyn| {
            let wave = |n: i32| {
                let phase = f64::from(n) * (at[0] as f64 + 0.9 * at[1] as f64 - 0.7 * at[2] as f64);
                Complex64::from_polar(0.5f64.powi(n), phase)
            };
            (0..4).map(wave).sum::<Complex64>()
                + Complex64::new(random.f64() - 0.5, random.f64() - 0.5) * noise
        };
        Region {
            values: ArrayD::from_shape_fn(IxDyn(&[3, length, length]), value),
            scale: 1.0,
            coverage: 1.0,
            may_wrap: true,
            disagreement: None,
        }
    }

    #[test]
    fn every_device_projects_onto_the_signal_and_leaves_the_noise_out() -> Result<()> {
        let gpus = watched_devices(|_| ())
            .into_iter()
            .chain(watched_devices(minimal));
        let gpus: Vec<_> = gpus.map(|watched| watched.0).collect();
        // Fewer patches than rows, more, and two regions with noise far above the threshold.
        let scans = [
            vec![region(9, 0.0)],
            vec![region(14, 0.0)],
            vec![region(14, 0.4), region(12, 0.4)],
        ];
        for regions in scans {
            let parts =
                Patch::new(regions[0].lengths(), regions[0].lengths(), 2.0).in_regions(&regions);
            let on = |device| signal_projection::<f32>(&parts, 0.02, Some(20), device, u64::MAX);
            let cpu = Device::cpu();
            let expected = on(&cpu)?;
            assert!(
                (expected.norm()?.powi(2) - 4.0).abs() < 1e-3,
                "{}",
                expected.norm()?
            );
            for device in &gpus {
                let projection = on(device)?;
                assert_eq!(projection.device(), device);
                let mut difference = projection.moved_to(&cpu)?;
                difference.axpy(-1.0, &expected)?;
                assert!(
                    difference.norm()? < 1e-3,
                    "{} on {device}",
                    difference.norm()?
                );
            }
        }
        Ok(())
    }
}
