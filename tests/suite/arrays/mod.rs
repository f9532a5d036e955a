//! The array operations, against float64 references written with `ndarray`.

/// Makes a test of a function that takes a device, run for every element type on every device.
/// With `factors`, the function also takes a type that multiplies the element.
macro_rules! test_every_type {
    ($($body:ident),+) => {
        test_every_type!(@tests [$($body),+] [[f32] [f64] [Complex32] [Complex64]]);
    };
    (factors: $($body:ident),+) => {
        test_every_type!(@tests [$($body),+] [
            [f32, f32] [Complex32, f32] [Complex32, Complex32]
            [f64, f64] [Complex64, f64] [Complex64, Complex64]
        ]);
    };
    (reals: $($body:ident),+) => {
        test_every_type!(@tests [$($body),+] [[f32] [f64]]);
    };
    (@tests [$($body:ident),+] $types:tt) => {
        $(test_every_type!(@test $body $types);)+
    };
    (@test $body:ident [$([$element:ty $(, $factor:ty)?])+]) => {
        mod $body {
            use super::*;

            #[test]
            fn on_every_device() {
                $(for device in crate::support::devices_for::<<$element as Element>::Real>() {
                    println!("{} on {device}", stringify!($element $(by $factor)?));
                    $body::<$element $(, $factor)?>(device).unwrap();
                })+
            }
        }
    };
}

mod batches;
mod cases;
mod conversion;
mod elementwise;
mod extremes;
mod foreign;
mod large;
mod layout;
mod refusals;
mod solver_parts;
mod sorting;

use larmor::ndarray::{ArrayD, Axis, Dimension, IxDyn, arr1};
use larmor::num_complex::{Complex32, Complex64};
use larmor::{Anchor, Complex, Device, DeviceArray, Element, Factor, Indices, Real, Result};
use num_traits::Float;

use crate::support::{complex, norm, random, real};

type Exact = ArrayD<Complex64>;

/// No axes, no elements, less than a work-group, and more than one.
const SHAPES: [&[usize]; 5] = [&[], &[0], &[3, 0, 2], &[33], &[3, 7, 13]];

pub trait Number: Element {
    /// A real number keeps the real part.
    fn narrowed(value: Complex64) -> Self;
    fn widened(self) -> Complex64;
}

macro_rules! impl_number {
    ($($real:ty),+) => {$(
        impl Number for $real {
            fn narrowed(value: Complex64) -> Self {
                real(value.re)
            }
            fn widened(self) -> Complex64 {
                Complex64::new(self.into(), 0.0)
            }
        }
    )+};
}
impl_number!(f32, f64);

impl<T: Real> Number for Complex<T> {
    fn narrowed(value: Complex64) -> Self {
        complex(value.re, value.im)
    }
    fn widened(self) -> Complex64 {
        Complex64::new(self.re.into(), self.im.into())
    }
}

/// A random array on the device, and the same numbers on the host.
pub fn sample<E: Number>(
    device: &Device,
    shape: &[usize],
    seed: u64,
) -> Result<(DeviceArray<E>, Exact)> {
    let values = random::<f64>(shape, seed).mapv(E::narrowed);
    Ok((
        DeviceArray::from_host(device, &values)?,
        values.mapv(E::widened),
    ))
}

/// An array whose old contents show if an operation leaves any.
pub fn stale<E: Number>(device: &Device, shape: &[usize]) -> Result<DeviceArray<E>> {
    let nan = E::narrowed(Complex64::new(f64::NAN, f64::NAN));
    DeviceArray::from_host(device, &ArrayD::from_elem(shape, nan))
}

fn vector<E: Element>(device: &Device, values: &[E]) -> Result<DeviceArray<E>> {
    DeviceArray::from_host(device, &arr1(values))
}

fn values<E: Element>(array: &DeviceArray<E>) -> Vec<E> {
    array.to_host().unwrap().into_raw_vec_and_offset().0
}

pub fn exact<E: Number>(array: &DeviceArray<E>) -> Exact {
    array.to_host().unwrap().mapv(E::widened)
}

/// A few roundings of `E`.
pub fn tolerance<E: Element>() -> f64 {
    8.0 * E::Real::epsilon().into()
}

/// Compares element by element, for results of operands near 1.
#[track_caller]
fn assert_matches<E: Number>(actual: &DeviceArray<E>, expected: &Exact) {
    assert_eq!(actual.shape(), expected.shape());
    for ((index, actual), expected) in exact(actual).indexed_iter().zip(expected) {
        let close = (actual - expected).norm() <= tolerance::<E>() * expected.norm().max(1.0);
        assert!(close, "{actual} is not {expected} at {:?}", index.slice());
    }
}

fn inner_product(a: &Exact, b: &Exact) -> Complex64 {
    a.iter().zip(b).map(|(a, b)| a.conj() * b).sum()
}

/// Checks ⟨Ax, y⟩ = ⟨x, Aᴴy⟩ for operations that write their first argument.
#[track_caller]
fn assert_adjoint<E: Number>(
    device: &Device,
    [domain, range]: [&[usize]; 2],
    forward: impl Fn(&mut DeviceArray<E>, &DeviceArray<E>) -> Result<()>,
    adjoint: impl Fn(&mut DeviceArray<E>, &DeviceArray<E>) -> Result<()>,
) -> Result<()> {
    let ((x, host_x), (y, host_y)) = (sample(device, domain, 90)?, sample(device, range, 91)?);
    let (mut image, mut back) = (stale(device, range)?, stale(device, domain)?);
    forward(&mut image, &x)?;
    adjoint(&mut back, &y)?;
    let (image, back) = (exact(&image), exact(&back));
    let gap = (inner_product(&image, &host_y) - inner_product(&host_x, &back)).norm();
    assert!(
        gap <= tolerance::<E>() * norm(&image) * norm(&host_y),
        "{gap}"
    );
    Ok(())
}
