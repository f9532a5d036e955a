//! Wavelets are orthonormal at every size, and are Daubechies's.

use larmor::linalg::{Operator, Wavelet, adjointness_error};
use larmor::ndarray::{Array1, Array2, Axis, s};
use larmor::solve::{L1Wavelet, Prox};

use super::*;
use approx::assert_abs_diff_eq;

fn check_inverse<T: Real>(wavelet: &Wavelet<Complex<T>>, tolerance: f64) -> Result<()> {
    let host = random::<f64>(&wavelet.input_shape(), 1);
    let mut x = upload::<T, _>(wavelet.device(), &host);
    let mut y = x.zeros_like()?;
    wavelet.forward_into(&x, &mut y)?;
    assert_abs_diff_eq!(norm(&download(&y)) / norm(&host), 1.0, epsilon = tolerance);
    assert!(
        host.len() == 1 || distance(&download(&y), &host) > 0.1,
        "{wavelet:?} does nothing"
    );
    x.fill(complex(f64::NAN, 0.0))?;
    wavelet.adjoint_into(&y, &mut x)?;
    assert_close(&x, &host, tolerance);
    Ok(())
}

#[test]
fn the_adjoint_is_the_inverse() -> Result<()> {
    for device in devices() {
        check_inverse::<f32>(
            &Wavelet::builder(&[3, 5, 6])
                .batch(2)
                .levels(2)
                .build(device)?,
            1e-6,
        )?;
    }
    Ok(())
}

#[test]
fn a_sweep_of_sizes_and_orders_is_orthonormal() -> Result<()> {
    let shapes: [&[usize]; 7] = [
        &[1],
        &[2],
        &[97],
        &[31, 33],
        &[2, 41],
        &[17, 1, 20],
        &[301, 259],
    ];
    for (device, shape) in devices_for::<f64>().flat_map(|d| shapes.map(|shape| (d, shape))) {
        for order in [1, 2, 5, 10] {
            let wavelet = Wavelet::builder(shape)
                .order(order)
                .levels(usize::MAX)
                .build(device)?;
            check_inverse::<f64>(&wavelet, 1e-12)?;
            assert!(adjointness_error(&wavelet)? < 1e-12);
        }
    }
    Ok(())
}

fn coefficients(wavelet: &Wavelet<f64>, x: &ArrayD<f64>) -> Result<ArrayD<f64>> {
    let mut y = DeviceArray::zeros(wavelet.device(), x.shape())?;
    wavelet.forward_into(&DeviceArray::from_host(wavelet.device(), x)?, &mut y)?;
    y.to_host()
}

#[test]
fn a_sweep_of_polynomials_leaves_no_details() -> Result<()> {
    for (device, order) in devices_for::<f64>().flat_map(|d| (1..=10).map(move |order| (d, order)))
    {
        let wavelet = Wavelet::builder(&[41])
            .order(order)
            .levels(1)
            .build(device)?;
        let details = |degree: usize| {
            let x = Array1::from_shape_fn(41, |i| (i as f64 / 10.0 - 1.0).powi(degree as i32));
            // Only the first windows do not wrap around.
            coefficients(&wavelet, &x.into_dyn()).map(|y| y.slice(s![21..31]).abs().sum())
        };
        assert!(
            (0..order).all(|degree| details(degree).unwrap() < 1e-9),
            "order {order}"
        );
        assert!(details(order)? > 1e-3);
    }
    Ok(())
}

#[test]
fn four_taps_have_their_closed_form_along_each_axis() -> Result<()> {
    let root = 3f64.sqrt();
    let taps = [1.0 + root, 3.0 + root, 3.0 - root, 1.0 - root].map(|tap| tap / 32f64.sqrt());
    let x = random::<f64>(&[6, 8], 1).mapv(|z| z.re);
    let coarse = Array2::from_shape_fn((3, 4), |(i, j)| {
        let term =
            |t: usize| taps[t / 4] * taps[t % 4] * x[[(2 * i + t / 4) % 6, (2 * j + t % 4) % 8]];
        (0..16).map(term).sum::<f64>()
    });
    for device in devices_for::<f64>() {
        let y = coefficients(
            &Wavelet::builder(&[6, 8]).order(2).levels(1).build(device)?,
            &x,
        )?;
        assert!((&y.slice(s![..3, ..4]) - &coarse).abs().sum() < 1e-13);
    }
    Ok(())
}

#[test]
fn endless_cycle_spinning_is_refused() -> Result<()> {
    let wavelet = Wavelet::<f32>::builder(&[4]).build(&Device::cpu())?;
    let mut x = DeviceArray::zeros(&Device::cpu(), &[4])?;
    let refusal = (L1Wavelet::new(wavelet, 1.0).cycle_spinning(usize::MAX)).prox(&mut x, 1.0);
    assert!(matches!(refusal, Err(Error::TooLarge { limit: 64, .. })));
    Ok(())
}

fn rolled(x: &Exact, shifts: [usize; 2]) -> Exact {
    (0..2).fold(x.clone(), |x, axis| {
        let length = x.shape()[axis];
        x.select(
            Axis(axis),
            &Vec::from_iter((0..length).map(|i| (i + shifts[axis]) % length)),
        )
    })
}

#[test]
fn a_sweep_of_cycle_spinning_is_the_mean_over_shifted_images() -> Result<()> {
    let x = random::<f64>(&[18, 21], 1);
    for device in devices() {
        let shrunk = |x: &Exact, shifts| {
            let mut x = upload::<f32, _>(device, x);
            let wavelet = Wavelet::builder(&[18, 21]).build(device).unwrap();
            L1Wavelet::new(wavelet, 0.25)
                .cycle_spinning(shifts)
                .prox(&mut x, 2.0)
                .unwrap();
            download(&x)
        };
        let shifted = [[0, 0], [1, 1], [3, 2], [4, 3]]
            .map(|[i, j]| rolled(&shrunk(&rolled(&x, [i, j]), 1), [18 - i, 21 - j]));
        let mean = shifted.into_iter().reduce(|a, b| a + b).unwrap() / 4.0;
        assert!(distance(&shrunk(&x, 4), &mean) < 1e-6);
        assert!(distance(&shrunk(&x, 1), &mean) > 0.1);
    }
    Ok(())
}
