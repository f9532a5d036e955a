//! Conventions, units, and coordinates at the edges of what a float can say.

use std::f64::consts::{PI, TAU};

use larmor::ndarray::{Array1, Array2, ArrayD, array};
use larmor::{Complex, Error, Nufft, Real, Trajectory, Units, direct};

use super::measure::*;
use crate::support::{devices, devices_for, random, random_points, widen};

#[test]
fn an_odd_axis_is_centred_on_its_middle_pixel() {
    let mut image = Array1::zeros(5);
    image[3] = Complex::ONE;
    for device in devices() {
        let nufft = plan(device, &[5], &radians(&array![[1.0]]), 1);
        let sample = nufft.forward(&image).unwrap()[0];
        let error = (sample - Complex::new(0.540_302, -0.841_471)).norm();
        assert!(
            f64::from(error) <= STRUCTURED * TOLERANCE,
            "{device}: {sample}"
        );
    }
}

#[test]
fn a_single_pixel_is_the_sum_of_the_samples() {
    let samples = array![1.0, 2.0, 3.0].mapv(Complex::from);
    for device in devices() {
        for points in [array![[0.0], [0.0], [0.0]], array![[-PI], [0.4], [1e3]]] {
            let image = plan(device, &[1], &radians(&points), 1)
                .adjoint(&samples)
                .unwrap();
            assert_eq!(image.shape(), [1]);
            assert!(
                f64::from((image[0] - 6.0).norm()) <= 6.0 * TOLERANCE,
                "{device}: {image}"
            );
        }
    }
}

/// Every pair of awkward coordinates, each sample held to the bound by itself.
fn check_edges<T: Real>(batch: usize, tolerance: f64) {
    let around = |k: f64| [k.next_down(), k, k.next_up()];
    let special = [
        0.0,
        -1e-30,
        f64::MIN_POSITIVE,
        0.3 + 2000.0 * PI,
        -1e15,
        1e300,
        f64::MAX,
    ];
    let edges = [&around(PI)[..], &around(-PI), &around(TAU), &special].concat();
    let points = Array2::from_shape_fn((SAMPLES, 2), |(sample, axis)| {
        edges[sample / edges.len().pow(axis as u32) % edges.len()]
    });
    let k = radians(&points);
    let mut corner = ArrayD::<Complex<T>>::zeros(&[batch, SHAPE[0], SHAPE[1]][..]);
    corner[[0, 0, 0]] = Complex::from(T::one());
    // Sines and cosines reduce any argument exactly, and share no code with the plan.
    let expected = points.rows().into_iter().map(|k| {
        Complex::cis(k[0]).powi(SHAPE[0] as i32 / 2) * Complex::cis(k[1]).powi(SHAPE[1] as i32 / 2)
    });
    let expected = Vec::from_iter(expected);
    for device in devices_for::<T>() {
        let nufft = Nufft::<T>::builder(&SHAPE, &k)
            .batch(batch)
            .build(device)
            .unwrap();
        assert_one_draw_matches(&nufft, &k, tolerance);
        let samples = widen(&nufft.forward(&corner).unwrap());
        for (sample, (actual, expected)) in samples.iter().zip(&expected).enumerate() {
            let close = (actual - expected).norm() <= STRUCTURED * tolerance;
            assert!(
                close,
                "{device}: {actual} is not {expected} at {}",
                points.row(sample)
            );
        }
    }
}

#[test]
fn coordinates_at_the_edge_and_far_beyond_it() {
    check_edges::<f32>(1, TOLERANCE);
    check_edges::<f64>(2, 1e-9);
}

#[test]
fn all_units_describe_the_same_points() {
    let points = random_points(SAMPLES, 2, 1);
    let image = random::<f32>(&SHAPE, 2);
    let exact = direct::forward(&SHAPE, &radians(&points), &image).unwrap();
    let field_of_view = vec![0.24, 0.5];
    for (units, per_cycle) in [
        (Units::RadiansPerPixel, array![TAU, TAU]),
        (Units::CyclesPerPixel, array![1.0, 1.0]),
        (Units::CyclesPerFov, array![12.0, 10.0]),
        (Units::CyclesPerMetre { field_of_view }, array![50.0, 20.0]),
    ] {
        let k = Trajectory::new(&(&points / TAU * per_cycle), units).unwrap();
        assert!(distance(&direct::forward(&SHAPE, &k, &image).unwrap(), &exact) < 1e-14);
        for device in devices() {
            let samples = plan(device, &SHAPE, &k, 1).forward(&image).unwrap();
            let error = error(&samples, &exact, &image, 1);
            assert!(
                error <= STRUCTURED * TOLERANCE,
                "{device}, {:?}: {error:e}",
                k.units()
            );
        }
    }
}

#[test]
fn points_may_be_single_precision_and_strided() {
    let by_axis = array![[0.1f32, 0.2, 0.3], [-1.0, -2.0, -3.0]];
    let k = Trajectory::new(by_axis.t(), Units::CyclesPerFov).unwrap();
    assert_eq!(k.points(), by_axis.t().mapv(f64::from));
}

#[test]
fn a_coordinate_that_is_not_finite_is_named() {
    for value in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        let mut points = random_points(20, 3, 1);
        points[[17, 2]] = value;
        let error = Trajectory::new(&points, Units::RadiansPerPixel).unwrap_err();
        assert!(matches!(
            error,
            Error::InvalidCoordinate {
                sample: 17,
                axis: 2,
                ..
            }
        ));
        let message = error.to_string();
        assert!(
            message.contains("sample 17") && message.contains("axis 2"),
            "{message}"
        );
    }
}

#[test]
fn bad_columns_and_fields_of_view_are_refused() {
    let refused = |ndim, units| match Trajectory::new(&random_points(5, ndim, 1), units) {
        Err(Error::InvalidArgument { argument, .. }) => argument,
        other => panic!("{other:?}"),
    };
    assert_eq!(
        [0, 4].map(|ndim| refused(ndim, Units::CyclesPerPixel)),
        ["points"; 2]
    );
    for field_of_view in [
        vec![0.2],
        vec![0.2, 0.0],
        vec![-0.2, 0.2],
        vec![0.2, f64::NAN],
    ] {
        assert_eq!(
            refused(2, Units::CyclesPerMetre { field_of_view }),
            "field_of_view"
        );
    }
}

#[test]
fn a_plan_outlives_edits_to_its_trajectory() {
    for device in devices() {
        let mut points = random_points(SAMPLES, 2, 1);
        let (original, mut k) = (radians(&points), radians(&points));
        let nufft = plan(device, &SHAPE, &k, 1);
        points.fill(1.0);
        k.clone_from(&radians(&points));
        assert_one_draw_matches(&nufft, &original, TOLERANCE);
    }
}
