//! Operators equal their matrices, and so do their adjoints and normal operators.

use std::f64::consts::TAU;

use approx::assert_abs_diff_eq;
use larmor::linalg::*;
use larmor::mri::{self, Sense};
use larmor::ndarray::{Array1, Array2, Axis, concatenate, indices};
use larmor::num_complex::Complex32;
use larmor::{Nufft, Trajectory, Units, direct};

use super::dense::{Dense, Matrix, adjoint, differences, materialised, matrix};
use super::*;

#[track_caller]
fn assert_is(operator: &impl Operator<Element = Complex32>, expected: &Matrix) {
    assert!(distance(&materialised(operator), expected) < 1e-6);
    assert!(distance(&materialised(&Adjoint::new(operator)), &adjoint(expected)) < 1e-6);
    let normal = materialised(&operator.normal(None).unwrap());
    assert!(distance(&normal, &adjoint(expected).dot(expected)) < 1e-6);

    let weights = random::<f64>(&operator.output_shape(), 9).mapv(|z| z.re.abs());
    let diagonal = Matrix::from_diag(&weights.flatten().mapv(Complex64::from));
    let weights = upload_reals(operator.device(), &weights);
    let normal = materialised(&operator.normal(Some(&weights)).unwrap());
    assert!(distance(&normal, &adjoint(expected).dot(&diagonal).dot(expected)) < 1e-6);
}

#[test]
fn a_sweep_of_combinations_equals_the_matrices() -> Result<()> {
    let [a, b, c, d] = [
        matrix(4, 3, 1),
        matrix(4, 3, 2),
        matrix(2, 4, 3),
        matrix(5, 3, 4),
    ];
    for device in devices() {
        let dense = |matrix| Dense::<f32>::new(device, matrix);
        assert_is(&Composition::new(dense(&c), dense(&a))?, &c.dot(&a));
        assert_is(&Sum::new(dense(&a), &dense(&b))?, &(&a + &b));
        assert_is(&Scaled::new(dense(&a), 2.0), &(&a * 2.0));
        assert_is(
            &Scaled::new(dense(&a), Complex32::new(1.0, -3.0)),
            &(&a * Complex64::new(1.0, -3.0)),
        );
        let stack = Stack::new(
            Stack::new(dense(&a), dense(&d))?,
            Identity::new(device, &[3]),
        )?;
        assert_is(&stack, &concatenate![Axis(0), a, d, Matrix::eye(3)]);
        assert_is(&Differences::new(device, &[3, 4], &[0, 1])?, &differences());

        let diagonals = Vec::from_iter(a.rows().into_iter().map(|row| Matrix::from_diag(&row)));
        let views = Vec::from_iter(diagonals.iter().map(|diagonal| diagonal.view()));
        let maps = Multiply::new(upload::<f32, _>(device, &a), &[3])?;
        assert_is(&maps, &concatenate(Axis(0), &views).unwrap());
        let repeated = Multiply::new(upload::<f32, _>(device, &a.row(0)), &[2, 3])?;
        assert_is(
            &repeated,
            &Matrix::from_diag(&concatenate![Axis(0), a.row(0), a.row(0)]),
        );
    }
    Ok(())
}

#[test]
fn a_sweep_of_wrong_adjoints_fails_the_check() -> Result<()> {
    for (device, (rows, columns)) in devices()
        .iter()
        .flat_map(|d| [(d, (3, 2)), (d, (300, 200))])
    {
        let a = matrix(rows, columns, 1);
        let error =
            |back: Matrix| adjointness_error(&Dense::<f32>::with_adjoint(device, &a, &back));
        assert!(error(adjoint(&a))? < 1e-5);
        assert!(error(a.t().to_owned())? > 0.3);
        assert!(error(adjoint(&a) * 1.01)? > 2e-3);
    }
    Ok(())
}

#[test]
fn power_iteration_approaches_the_largest_eigenvalue_from_below() -> Result<()> {
    for device in devices() {
        let diagonal = |values: Vec<f32>| {
            Multiply::<f32>::new(DeviceArray::from_host(device, &Array1::from(values))?, &[3])
        };
        let operator = diagonal(vec![1e20, 4e20, 2e20])?;
        assert!(power_iteration(&operator, 2)? < 4e20);
        assert_abs_diff_eq!(power_iteration(&operator, 15)? / 4e20, 1.0, epsilon = 1e-6);
        assert_eq!(power_iteration(&diagonal(vec![0.0; 3])?, 3)?, 0.0);
    }
    Ok(())
}

fn check_fft<T: Real>(
    device: &Device,
    shape: &[usize],
    batch: usize,
    tolerance: f64,
) -> Result<()> {
    let frequencies = Vec::from_iter(indices(shape));
    let points = Array2::from_shape_fn((frequencies.len(), shape.len()), |(row, axis)| {
        TAU * (frequencies[row][axis] as f64 - (shape[axis] / 2) as f64) / shape[axis] as f64
    });
    let k = Trajectory::new(&points, Units::RadiansPerPixel)?;
    let mask = random::<f64>(shape, 2).mapv(|z| z.re > -0.9 || k.len() == 1);
    let fft = Fft::<T>::builder(shape)
        .batch(batch)
        .mask(&mask)
        .build(device)?;
    let x = random::<f64>(&[&[batch], shape].concat(), 1);
    let expected = direct::forward(shape, &k, &x)? * mask.flatten().mapv(f64::from);
    let mut y = upload::<T, _>(device, &x);
    fft.forward_into(&upload(device, &x), &mut y)?;
    assert_close(&y, &expected, tolerance);
    assert!(adjointness_error(&fft)? < 10.0 * tolerance, "{shape:?}");
    Ok(())
}

#[test]
fn the_fft_equals_the_direct_sum() -> Result<()> {
    devices()
        .iter()
        .try_for_each(|device| check_fft::<f32>(device, &[5, 6], 2, 1e-6))
}

#[test]
fn a_sweep_of_fft_sizes_equals_the_direct_sum() -> Result<()> {
    let shapes: [&[usize]; 7] = [
        &[1],
        &[97],
        &[6000],
        &[31, 33],
        &[40, 1],
        &[1, 9, 2],
        &[7, 12, 11],
    ];
    for (device, shape) in devices()
        .iter()
        .flat_map(|d| shapes.map(|shape| (d, shape)))
    {
        check_fft::<f32>(device, shape, 3, 2e-6)?;
    }
    devices_for::<f64>().try_for_each(|device| check_fft::<f64>(device, &[13, 10], 1, 1e-14))
}

#[test]
fn a_sweep_of_sense_on_16_by_15_equals_the_direct_sums() -> Result<()> {
    let (x, maps) = (random::<f64>(&[16, 15], 1), random::<f64>(&[3, 16, 15], 2));
    for device in devices() {
        let mut nufft = Nufft::<f32>::builder(&[16, 15], &mri::radial(60, 40)?)
            .batch(3)
            .build(device)?;
        // The normal operator has to follow the plan to its new points.
        let k = mri::golden_angle(200, 32)?;
        nufft.set_points(&k)?;
        let sense = Sense::new(nufft, &maps.mapv(|z| complex(z.re, z.im)))?;
        let samples = direct::forward(&[16, 15], &k, &(&maps * &x))?;
        let (mut image, mut y) = (
            upload(device, &x),
            upload(device, &random::<f64>(samples.shape(), 3)),
        );
        sense.forward_into(&image, &mut y)?;
        assert_close(&y, &samples, 1e-4);
        assert!(adjointness_error(&sense)? < 1e-4);

        for shape in [&[k.len()][..], &[3, k.len()]] {
            let weights = random::<f64>(shape, 4).mapv(|z| z.re.abs());
            let images = direct::adjoint(&[16, 15], &k, &(&samples * &weights))?;
            let weights = upload_reals(device, &weights);
            sense
                .normal(Some(&weights))?
                .forward_into(&upload(device, &x), &mut image)?;
            assert_close(
                &image,
                &(maps.mapv(|z| z.conj()) * images).sum_axis(Axis(0)),
                1e-4,
            );
        }
    }
    Ok(())
}

#[test]
fn a_sweep_of_moved_and_untransformed_plans_has_the_right_normal_operator() -> Result<()> {
    let k = mri::golden_angle(200, 16)?;
    let mut indexed = k.points().to_owned();
    indexed.column_mut(0).mapv_inplace(|k| k.abs().floor());
    let indexed = Trajectory::new(&indexed, Units::RadiansPerPixel)?;
    for device in devices() {
        let mut moved = Nufft::<f32>::builder(&[8, 8], &mri::radial(200, 15)?).build(device)?;
        moved.set_device_points(&upload_reals::<f32, _>(device, &k.points()), k.units())?;
        for nufft in [
            moved,
            Nufft::builder(&[8, 8], &indexed)
                .untransformed(&[0])
                .build(device)?,
        ] {
            let (x, mut out) = (
                upload(device, &random::<f64>(&[8, 8], 1)),
                DeviceArray::zeros(device, &[8, 8])?,
            );
            nufft.normal(None)?.forward_into(&x, &mut out)?;
            assert_close(
                &out,
                &widen(&nufft.adjoint(&nufft.forward(&x.to_host()?)?)?),
                3e-4,
            );
        }
    }
    Ok(())
}

/// By halves, so that its rounding hardly grows with the length.
fn sum(terms: &[Complex<f64>]) -> Complex<f64> {
    if terms.len() <= 8 {
        return terms.iter().sum();
    }
    let (first, second) = terms.split_at(terms.len() / 2);
    sum(first) + sum(second)
}

/// At every frequency of a short line, and at about 100 of a long one.
fn check_against_sums<T: Real>(length: usize, batch: usize, tolerance: f64) -> Result<()> {
    let (device, x) = (Device::cpu(), widen(&random::<T>(&[batch, length], 3)));
    let fft = Fft::<T>::builder(&[length]).batch(batch).build(&device)?;
    let mut y = DeviceArray::zeros(&device, x.shape())?;
    fft.forward_into(&upload(&device, &x), &mut y)?;
    let y = download(&y);
    let centred = |index: usize| (index + length.div_ceil(2)) % length;
    let turns = |n: usize| n as f64 / length as f64;
    let roots = Vec::from_iter(
        (0..length).map(|n| Complex::cis(-TAU * turns(n.min(length - n)).copysign(0.5 - turns(n)))),
    );
    let (mut error, mut norm, mut terms) = (0.0, 0.0, Vec::new());
    for k in (0..length).step_by(if length > 300 { (length / 100) | 1 } else { 1 }) {
        let (line, step) = (k % batch, centred(k));
        let mut phase = centred(0) * step % length;
        terms.clear();
        for value in &x.as_slice().unwrap()[line * length..][..length] {
            terms.push(value * roots[phase]);
            phase = (phase + step) % length;
        }
        let exact = sum(&terms);
        error += (y[[line, k]] - exact).norm_sqr();
        norm += exact.norm_sqr();
    }
    let error = f64::sqrt(error / norm);
    assert!(error < tolerance, "{error:e} for {batch} of {length}");
    Ok(())
}

#[test]
fn a_sweep_of_lengths_on_the_cpu_agrees_with_direct_sums() -> Result<()> {
    for length in (1..=300).chain([2401, 4099, 100_003, 3 << 16, 1_058_400]) {
        check_against_sums::<f32>(length, 1 + length % 5, 5e-7)?;
        check_against_sums::<f64>(length, 1 + length % 3, 2e-15)?;
    }
    Ok(())
}
