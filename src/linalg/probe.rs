//! What an operator does to random vectors. The seeds are fixed, so results repeat.

use ndarray::aview1;

use super::{Array, Operator, check_maps_between};
use crate::cpu::zeroed_vec;
use crate::error::check_count;
use crate::scalar::{narrowed, widened};
use crate::{Complex, Device, DeviceArray, Element, Result};

/// Of norm 1, unless it is empty.
pub(crate) fn random<E: Element>(
    device: &Device,
    shape: &[usize],
    seed: u64,
) -> Result<DeviceArray<E>> {
    let mut array = DeviceArray::zeros(device, shape)?;
    let _values = device.claim_on_host(array.len() * size_of::<E>())?;
    let mut values = zeroed_vec::<E>(array.len())?;
    let mut rng = fastrand::Rng::with_seed(seed);
    values.fill_with(|| narrowed(Complex::new(rng.f64() - 0.5, rng.f64() - 0.5)));
    array.reshape(&[values.len()])?;
    array.copy_from_host(&aview1(&values))?;
    array.reshape(shape)?;
    array.normalise()?;
    Ok(array)
}

/// How far [`Operator::adjoint_into`] is from the adjoint of [`Operator::forward_into`].
///
/// It compares `⟨Ax, y⟩` with `⟨x, Aᴴy⟩` for a few random vectors, relative to their typical size. A
/// right pair gives a few units of rounding and a wrong one about 1, whatever the shapes.
///
/// ```
/// use larmor::linalg::{self, Differences};
///
/// let differences = Differences::<f32>::new(&larmor::Device::cpu(), &[4, 3], &[0, 1])?;
/// assert!(linalg::adjointness_error(&differences)? < 1e-5);
/// # Ok::<(), larmor::Error>(())
/// ```
///
/// # Errors
/// Those of the operator, or [`Error::OutOfMemory`](crate::Error::OutOfMemory).
pub fn adjointness_error<O: Operator + ?Sized>(operator: &O) -> Result<f64> {
    let device = operator.device();
    let (mut mismatch, mut typical) = (0.0f64, 0.0f64);
    for seed in [1, 3, 5, 7] {
        let x = random(device, &operator.input_shape(), seed)?;
        let y = random(device, &operator.output_shape(), seed + 1)?;
        // Outputs that hold something show an operator that adds to them.
        let (mut forward, mut adjoint) = (y.try_clone()?, x.try_clone()?);
        operator.forward_into(&x, &mut forward)?;
        operator.adjoint_into(&y, &mut adjoint)?;
        let Complex { re, im } = widened(forward.dot(&y)?);
        let there = Complex::new(operator.ranks().total(re)?, operator.ranks().total(im)?);
        mismatch = mismatch.hypot((there - widened(x.dot(&adjoint)?)).norm());
        for result in [&forward, &adjoint] {
            let norm: f64 = result.norm()?.into();
            typical = typical.hypot(norm / (2.0 * result.len().max(1) as f64).sqrt());
        }
    }
    Ok(if mismatch == 0.0 {
        0.0
    } else {
        mismatch / typical
    })
}

/// The largest eigenvalue of a Hermitian, positive semi-definite operator, from below. For the
/// squared norm of any operator, pass its [normal](Operator::normal).
///
/// ```
/// use larmor::linalg::{self, Differences, Operator};
///
/// let differences = Differences::<f32>::new(&larmor::Device::cpu(), &[4], &[0])?;
/// let squared_norm = linalg::power_iteration(&differences.normal(None)?, 30)?;
/// assert!((squared_norm - 4.0).abs() < 1e-5);
/// # Ok::<(), larmor::Error>(())
/// ```
///
/// # Errors
/// [`Error::InvalidArgument`](crate::Error::InvalidArgument) for no iterations, or an operator that
/// is not square or whose result is not finite; those of the operator.
pub fn power_iteration<O: Operator + ?Sized>(operator: &O, iterations: usize) -> Result<f64> {
    let (device, shape) = (operator.device(), operator.input_shape());
    check_maps_between("operator", operator, device, [None, Some(&shape)])?;
    check_count("iterations", iterations)?;
    let mut x = random(device, &shape, 0)?;
    let mut product = x.zeros_like()?;
    power_iteration_in([&mut x, &mut product], operator, iterations)
}

/// The same from an `x` of norm 1. It overwrites both vectors, and allocates no others.
pub(crate) fn power_iteration_in<O: Operator + ?Sized>(
    [x, product]: [&mut Array<O>; 2],
    operator: &O,
    iterations: usize,
) -> Result<f64> {
    let mut growth = 0.0;
    for _ in 0..iterations {
        operator.forward_into(x, product)?;
        growth = product.finite_norm("the operator's result")?;
        if growth == 0.0 {
            break;
        }
        product.unscale(growth)?;
        std::mem::swap(x, product);
    }
    Ok(growth)
}

/// An estimate of a square operator's trace over its size.
pub(crate) fn mean_eigenvalue<O: Operator + ?Sized>(operator: &O) -> Result<f64> {
    let x = random(operator.device(), &operator.input_shape(), 0)?;
    let mut product = x.zeros_like()?;
    operator.forward_into(&x, &mut product)?;
    product.finite_norm("the operator's result")?;
    Ok(widened(x.dot(&product)?).re)
}
