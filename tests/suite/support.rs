//! The devices under test, and seeded inputs.
//!
//! By default the tests run on the CPU, `cuda:0` and `opencl:0`, and say which they skipped.
//! `LARMOR_TEST_DEVICES=cpu,opencl` names them instead, and then a missing one fails.

use std::io::Write;
use std::sync::LazyLock;

use larmor::ndarray::{Array2, ArrayD, ArrayRef, Dimension};
use larmor::num_complex::Complex64;
use larmor::{Complex, Device, Real};
use rayon::{ThreadPool, ThreadPoolBuilder};
use sha2::{Digest, Sha256};

pub fn devices() -> &'static [Device] {
    static DEVICES: LazyLock<Vec<Device>> = LazyLock::new(|| {
        if let Ok(names) = std::env::var("LARMOR_TEST_DEVICES") {
            return names.split(',').map(|name| name.parse().unwrap()).collect();
        }
        let open = |name: &str| name.parse().inspect_err(|error| skipped(error)).ok();
        ["cpu", "cuda", "opencl"]
            .into_iter()
            .filter_map(open)
            .collect()
    });
    &DEVICES
}

/// The devices under test that compute in `T`.
pub fn devices_for<T: Real>() -> impl Iterator<Item = &'static Device> {
    (devices().iter()).filter(|device| size_of::<T>() == 4 || device.info().supports_f64)
}

pub fn pool_of(threads: usize) -> ThreadPool {
    let builder = ThreadPoolBuilder::new().num_threads(threads);
    builder.build().unwrap()
}

/// Writes past the test harness, which hides what a passing test prints.
pub fn skipped(reason: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "SKIPPED: {reason}");
}

pub fn real<T: Real>(value: f64) -> T {
    T::from(value).unwrap()
}

pub fn complex<T: Real>(re: f64, im: f64) -> Complex<T> {
    Complex::new(real(re), real(im))
}

/// The seed is hashed because similar seeds give correlated streams, and values that depend on
/// their points are not random input.
fn stream(purpose: &str, seed: u64) -> fastrand::Rng {
    let digest = Sha256::new()
        .chain_update(purpose)
        .chain_update(seed.to_le_bytes())
        .finalize();
    fastrand::Rng::with_seed(u64::from_le_bytes(digest.as_chunks().0[0]))
}

/// Real and imaginary parts uniform in (-1, 1).
pub fn random<T: Real>(shape: &[usize], seed: u64) -> ArrayD<Complex<T>> {
    let mut rng = stream("values", seed);
    ArrayD::from_shape_simple_fn(shape, || {
        complex(2.0 * rng.f64() - 1.0, 2.0 * rng.f64() - 1.0)
    })
}

/// Radians uniform in (-π, π).
pub fn random_points(samples: usize, ndim: usize, seed: u64) -> Array2<f64> {
    let mut rng = stream("points", seed);
    Array2::from_shape_simple_fn((samples, ndim), || {
        std::f64::consts::TAU * (rng.f64() - 0.5)
    })
}

pub fn widen<T: Real, D: Dimension>(values: &ArrayRef<Complex<T>, D>) -> ArrayD<Complex64> {
    (values.mapv(|value| Complex64::new(value.re.into(), value.im.into()))).into_dyn()
}

pub fn norm<D: Dimension>(values: &ArrayRef<Complex64, D>) -> f64 {
    values.iter().map(Complex::norm_sqr).sum::<f64>().sqrt()
}
