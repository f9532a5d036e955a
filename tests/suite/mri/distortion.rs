//! Field maps, echo-planar unwarping, and resampling of slices.

#[path = "../../../examples/unwarp/simulation.rs"]
mod simulation;

use std::f64::consts::TAU;

use larmor::mri::{FieldMap, Unwarp, resample_slices};
use larmor::ndarray::{Array1, Array2, Array3, ArrayD, Axis, Dimension, stack};
use larmor::num_complex::{Complex32, Complex64};
use larmor::{Device, DeviceArray, Error, Result};
use simulation::{ECHO_SPACING, Scan};

use crate::reconstruction::dense::{self, Matrix};
use crate::reconstruction::{assert_names, distance};
use crate::support::{devices, random, widen};

#[test]
fn a_sweep_of_field_maps_solves_the_stated_system() -> Result<()> {
    for shape in [&[1][..], &[13, 7], &[5, 3, 7]] {
        let mut echoes = [1, 2].map(|seed| random::<f32>(&[&[2], shape].concat(), seed));
        echoes[0]
            .iter_mut()
            .skip(1)
            .step_by(3)
            .for_each(|value| *value *= 1e-3);
        let products = (widen(&echoes[0]) * widen(&echoes[1]).mapv(|z| z.conj())).sum_axis(Axis(0));
        let roots = products.mapv(|z| z.norm().sqrt());
        let brightest = DeviceArray::from_host(&Device::cpu(), &roots)?.quantile(0.999)?;
        let clipped = roots.clamp(0.0, brightest);
        let level = (clipped.pow2().sum() / clipped.sum()).powi(2);

        let mut matrix = Matrix::from_diag(
            &products
                .flatten()
                .mapv(|z| Complex64::from(z.norm() / level)),
        );
        let cells = Vec::from_iter(larmor::ndarray::indices(shape));
        for (i, j) in (0..cells.len()).flat_map(|i| (0..cells.len()).map(move |j| (i, j))) {
            if cells[i]
                .slice()
                .iter()
                .zip(cells[j].slice())
                .map(|(a, b)| a.abs_diff(*b))
                .sum::<usize>()
                == 1
            {
                matrix[[i, i]] += 2.5;
                matrix[[i, j]] -= 2.5;
            }
        }
        let b = products
            .flatten()
            .mapv(|z| Complex64::from(z.norm() / level * z.arg() / (TAU * 0.003)));
        let expected = dense::solve(&matrix, &b);
        for device in devices() {
            let field = FieldMap::new(shape, 0.003)
                .smoothness(2.5)
                .run(&echoes[0], &echoes[1], device)?;
            assert_eq!(field.shape(), shape);
            assert!(distance(&field.mapv(|hertz| f64::from(hertz).into()), &expected) < 2e-5);
        }
    }
    Ok(())
}

/// The mean of the two images, each read where its signal went and multiplied by the Jacobian.
fn interpolated(scan: &Scan, shifts: &Array2<f32>, kernel: fn(f32) -> f32) -> Array2<f32> {
    let rows = shifts.nrows();
    Array2::from_shape_fn(shifts.dim(), |(row, column)| {
        let slope = (shifts[[(row + 1).min(rows - 1), column]]
            - shifts[[row.saturating_sub(1), column]])
            / 2.0;
        let corrected = |(image, sign): (&Array2<f32>, f32)| {
            let place = row as f32 + sign * shifts[[row, column]];
            let terms = (0..rows)
                .map(|other| image[[other, column]] * kernel((place - other as f32).abs()));
            terms.sum::<f32>() * (1.0 + sign * slope) / 2.0
        };
        [(&scan.up, 1.0), (&scan.down, -1.0)]
            .map(corrected)
            .iter()
            .sum()
    })
}

#[test]
fn a_large_pair_is_unwarped_with_half_the_error_of_interpolation() -> Result<()> {
    let (shape, time) = ([96, 64], 0.048);
    let scan = Scan::new(shape, time)?;
    let kernels: [fn(f32) -> f32; 3] = [
        |d| (1.0 - d).max(0.0),
        |d| {
            if d < 1.0 {
                (1.5 * d - 2.5) * d * d + 1.0
            } else {
                -0.5 * (d - 1.0) * (2.0 - d).max(0.0).powi(2)
            }
        },
        |d| {
            if d < 1e-4 {
                1.0
            } else {
                (d * std::f32::consts::PI).sin() / (d * std::f32::consts::PI)
            }
        },
    ];
    for device in devices() {
        let estimated =
            FieldMap::new(&shape, ECHO_SPACING).run(&scan.echoes[0], &scan.echoes[1], device)?;
        for field in [scan.field.clone(), estimated.into_dimensionality().unwrap()] {
            let image = Unwarp::new(0, time).run(&scan.up, &scan.down, &field, device)?;
            let error = scan.error(&image.into_dimensionality().unwrap());
            let theirs = kernels
                .map(|kernel| scan.error(&interpolated(&scan, &(&field * time as f32), kernel)));
            println!("{device}: {error:.4}; linear, cubic and sinc interpolation {theirs:.4?}");
            assert!(theirs.iter().all(|theirs| error <= theirs / 2.0));
        }
    }
    Ok(())
}

#[test]
fn a_sweep_of_axes_and_lengths_undoes_a_fractional_shift() -> Result<()> {
    for (device, shape, axis) in devices()
        .iter()
        .flat_map(|d| [(d, [3, 7, 2], 1), (d, [2, 1, 8], 2), (d, [1, 2, 3], 0)])
    {
        let length = shape[axis] as f32;
        let shifted = |sign: f32| {
            let volume = Array3::from_shape_fn(shape, |(a, b, c)| {
                let place = [a, b, c][axis] as f32 - sign * 0.7;
                (a + b + c - [a, b, c][axis]) as f32
                    + (TAU as f32 * place / length).sin() * f32::from(length > 2.0)
            });
            stack![Axis(0), volume, &volume * -2.0]
        };
        let field = Array3::from_elem(shape, 14.0);
        let image = Unwarp::new(axis, 0.05).smoothness(1e-6).run(
            &shifted(1.0),
            &shifted(-1.0),
            &field,
            device,
        )?;
        assert!(
            (image - shifted(0.0))
                .iter()
                .all(|error| error.abs() < 1e-4)
        );
    }
    Ok(())
}

#[test]
fn a_sweep_of_devices_resamples_slices() -> Result<()> {
    let positions = [3.1, -0.3, 0.9, 1.2, 1.2, 2.4, 7.2, 4.4, 5.3, 5.8, 6.6, 0.4];
    let planes = |places: &[f64], power: i32| {
        let value = |(slice, pixel): (usize, usize)| {
            Complex32::new((places[slice] as f32 / 7.0).powi(power), pixel as f32)
        };
        Array2::from_shape_fn((places.len(), 3), value)
    };
    let regular = Vec::from_iter((0..8).map(f64::from));
    for device in devices() {
        // Cubics are exact, and the penalty bridges a gap with a straight line.
        for (given, power, smoothness) in [(&positions[..], 3, 0.0), (&[0.5, 6.0], 1, 0.01)] {
            let resampled = resample_slices(
                &DeviceArray::from_host(device, &planes(given, power))?,
                given,
                8,
                smoothness,
            )?;
            assert!(
                distance(
                    &widen(&resampled.to_host()?),
                    &widen(&planes(&regular, power))
                ) < 1e-5
            );
        }
        let slices = DeviceArray::<f32>::zeros(device, &[2, 3])?;
        for (positions, smoothness) in [
            ([1.0, 1.0], 0.01),
            ([1.0, 5.0], 0.0),
            ([1.0, 9.0], 0.01),
            ([1.0, f64::NAN], 0.01),
        ] {
            assert_names(
                resample_slices(&slices, &positions, 8, smoothness),
                "positions",
            );
        }
        assert_names(resample_slices(&slices, &[1.0], 8, 0.01), "slices");
    }
    Ok(())
}

#[test]
fn bad_echoes_and_pairs_are_refused() {
    let device = &Device::cpu();
    let (echo, map) = (random::<f32>(&[4, 5], 1), FieldMap::new(&[4, 5], 0.002));
    assert_names(map.run(&echo, &random(&[2, 4, 5], 1), device), "second");
    assert_names(
        map.run(&echo, &ArrayD::zeros(echo.shape()), device),
        "second",
    );
    assert_names(map.run(&(&echo * f32::NAN), &echo, device), "first");
    assert_names(map.smoothness(0.0).run(&echo, &echo, device), "smoothness");
    assert_names(
        FieldMap::new(&[4, 5], 0.0).run(&echo, &echo, device),
        "echo_spacing",
    );

    let (image, unwarp) = (Array2::<f32>::ones((4, 5)), Unwarp::new(1, 0.05));
    assert_names(unwarp.run(&image.t(), &image, &image, device), "up");
    assert_names(unwarp.run(&image, &(&image / 0.0), &image, device), "down");
    assert_names(
        unwarp.run(&image, &image, &(&image * f32::NAN), device),
        "field",
    );
    assert_names(
        Unwarp::new(2, 0.05).run(&image, &image, &image, device),
        "axis",
    );
    assert_names(
        Unwarp::new(1, 50.0).run(&image, &image, &image, device),
        "readout_time",
    );
    let long = Array1::<f32>::zeros(1025);
    assert!(matches!(
        Unwarp::new(0, 0.05).run(&long, &long, &long, device),
        Err(Error::TooLarge { .. })
    ));
}
