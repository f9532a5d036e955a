//! The error that a tolerance promises, and the inputs that it is measured on.

use larmor::ndarray::{Array2, ArrayD, ArrayRef, ArrayRef2, Dimension};
use larmor::num_complex::Complex64;
use larmor::{Complex, Device, DeviceKind, Nufft, Real, Trajectory, Units};

use crate::exact;
use crate::support::{norm, random, random_points, widen};

/// Structured input may err by this many times the tolerance.
pub const STRUCTURED: f64 = 3.0;

/// Tests that can do so share this shape and [`SAMPLES`], and with them their compiled kernels.
pub const SHAPE: [usize; 2] = [12, 10];
pub const SAMPLES: usize = 300;

/// The default tolerance in `f32`.
pub const TOLERANCE: f64 = 1e-4;

/// Whether this is OpenCL on a CPU, where each new plan takes seconds to compile.
pub fn is_emulated(device: &Device) -> bool {
    device.info().kind != DeviceKind::Cpu && !device.info().is_gpu
}

pub fn radians(points: &ArrayRef2<f64>) -> Trajectory {
    Trajectory::new(points.view(), Units::RadiansPerPixel).unwrap()
}

pub fn scattered(samples: usize, ndim: usize) -> Trajectory {
    radians(&random_points(samples, ndim, 7))
}

/// A plan with the default tolerance.
pub fn plan(device: &Device, shape: &[usize], k: &Trajectory, batch: usize) -> Nufft<f32> {
    Nufft::builder(shape, k).batch(batch).build(device).unwrap()
}

/// Random images and samples that fit `nufft`.
pub fn inputs<T: Real>(nufft: &Nufft<T>, seed: u64) -> [ArrayD<Complex<T>>; 2] {
    let images = random(&[&[nufft.batch()], nufft.shape()].concat(), 2 * seed);
    [
        images,
        random(&[nufft.batch(), nufft.sample_count()], 2 * seed + 1),
    ]
}

/// The distance from `exact`, over the larger of ‖exact‖ and √(outputs per coil) · ‖input‖.
pub fn error<T: Real>(
    actual: &ArrayD<Complex<T>>,
    exact: &ArrayD<Complex64>,
    input: &ArrayD<Complex<T>>,
    batch: usize,
) -> f64 {
    assert_eq!(actual.shape(), exact.shape());
    let typical = ((exact.len() / batch) as f64).sqrt() * norm(&widen(input));
    norm(&(widen(actual) - exact)) / norm(exact).max(typical)
}

/// The distance from `expected`, over its norm.
pub fn distance<T: Real, U: Real>(
    actual: &ArrayRef<Complex<T>, impl Dimension>,
    expected: &ArrayRef<Complex<U>, impl Dimension>,
) -> f64 {
    assert_eq!(actual.shape(), expected.shape());
    norm(&(widen(actual) - widen(expected))) / norm(&widen(expected))
}

/// The errors of the forward transform of `images` and of the adjoint of `samples`.
pub fn errors<T: Real>(
    nufft: &Nufft<T>,
    k: &Trajectory,
    [images, samples]: &[ArrayD<Complex<T>>; 2],
) -> [f64; 2] {
    let forward = exact::forward(nufft.shape(), k, images).unwrap();
    let adjoint = exact::adjoint(nufft.shape(), k, samples).unwrap();
    [
        error(
            &nufft.forward(images).unwrap(),
            &forward,
            images,
            nufft.batch(),
        ),
        error(
            &nufft.adjoint(samples).unwrap(),
            &adjoint,
            samples,
            nufft.batch(),
        ),
    ]
}

/// The root mean square of [`errors`], over enough random draws to settle it to a few percent.
pub fn random_errors<T: Real>(nufft: &Nufft<T>, k: &Trajectory) -> [f64; 2] {
    // Most of the error comes from the outermost pixels, so only those count as independent.
    let pixels: usize = nufft.shape().iter().product();
    let outermost = pixels / nufft.shape().iter().max().unwrap().min(&32);
    let draws = 256usize.div_ceil(nufft.batch() * outermost.min(nufft.sample_count().div_ceil(2)));
    let each = (0..draws as u64).map(|seed| errors(nufft, k, &inputs(nufft, seed)));
    let each = Vec::from_iter(each);
    [0, 1].map(|way| (each.iter().map(|e| e[way].powi(2)).sum::<f64>() / draws as f64).sqrt())
}

#[track_caller]
pub fn assert_below<T>(errors: [f64; 2], bound: f64, nufft: &Nufft<T>, input: &str) {
    let [forward, adjoint] = errors;
    assert!(
        forward <= bound && adjoint <= bound,
        "on {input}, forward errs by {forward:.2e} and adjoint by {adjoint:.2e}, above {bound:.2e}: {nufft:?}"
    );
}

/// Holds `nufft` to its promise on random input, and to its own estimate.
#[track_caller]
pub fn assert_matches<T: Real>(nufft: &Nufft<T>, k: &Trajectory, tolerance: f64) {
    let errors = random_errors(nufft, k);
    assert_below(errors, tolerance, nufft, "random input");
    assert_below(
        errors,
        1.25 * nufft.estimated_error(),
        nufft,
        "random input, by its estimate",
    );
}

/// Holds `nufft` to the bound for a single input, which is all that a race detector has time for.
#[track_caller]
pub fn assert_one_draw_matches<T: Real>(nufft: &Nufft<T>, k: &Trajectory, tolerance: f64) {
    let errors = errors(nufft, k, &inputs(nufft, 0));
    assert_below(errors, STRUCTURED * tolerance, nufft, "one draw");
}

/// Checks ⟨Ax, y⟩ = ⟨x, Aᴴy⟩, which holds to rounding however coarse the tolerance is.
#[track_caller]
pub fn assert_adjoint<T: Real>(nufft: &Nufft<T>, tolerance: f64) {
    let [x, y] = inputs(nufft, 99);
    let (ax, ahy) = (nufft.forward(&x).unwrap(), nufft.adjoint(&y).unwrap());
    let [x, y, ax, ahy] = [x, y, ax, ahy].map(|array| widen(&array));
    let dot = |a: &ArrayD<Complex64>, b| {
        a.iter()
            .zip(b)
            .map(|(a, b): (_, &Complex64)| a.conj() * b)
            .sum::<Complex64>()
    };
    // The size of either product for random vectors, far below the product of their norms.
    let typical = norm(&x) * norm(&y) / (nufft.batch() as f64).sqrt();
    let gap = (dot(&ax, &y) - dot(&x, &ahy)).norm() / typical;
    // A small grid magnifies rounding errors until they take up the tolerance.
    let bound = (STRUCTURED * tolerance)
        .min(if size_of::<T>() == 4 { 1e-3 } else { 1e-8 })
        .max(100.0 * T::epsilon().into());
    assert!(gap <= bound, "the products differ by {gap:.2e}: {nufft:?}");
}

/// The products of a dense `[samples, pixels]` matrix and its conjugate transpose with each coil.
pub fn dense_products<T: Real>(
    matrix: &Array2<Complex64>,
    [images, samples]: &[ArrayD<Complex<T>>; 2],
) -> [ArrayD<Complex64>; 2] {
    let product = |input: &ArrayD<Complex<T>>, matrix: Array2<Complex64>, shape: &[usize]| {
        let rows = (input.shape()[0], matrix.nrows());
        let product = widen(input)
            .into_shape_with_order(rows)
            .unwrap()
            .dot(&matrix);
        product.to_shape(shape).unwrap().into_owned()
    };
    [
        product(images, matrix.t().to_owned(), samples.shape()),
        product(samples, matrix.mapv(|entry| entry.conj()), images.shape()),
    ]
}
