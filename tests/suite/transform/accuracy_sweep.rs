//! The tolerance is kept at every dimension, precision, shape and batch.

use std::f64::consts::TAU;

use larmor::ndarray::{Array2, ArrayD};
use larmor::{Complex, Device, DeviceKind, Interpolator, Nufft, NufftBuilder, Real, Trajectory};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::measure::*;
use crate::support::{devices_for, random_points};

/// Ones at the given flat index of every coil, or everywhere.
fn ones<T: Real>(batch: usize, shape: &[usize], only: Option<usize>) -> ArrayD<Complex<T>> {
    let coils = Array2::from_shape_fn((batch, shape.iter().product()), |(_, index)| {
        Complex::from(T::from(u8::from(only.is_none_or(|only| only == index))).unwrap())
    });
    coils
        .into_shape_with_order([&[batch], shape].concat())
        .unwrap()
}

fn assert_structured_input_matches<T: Real>(
    nufft: &Nufft<T>,
    k: &Trajectory,
    tolerance: f64,
    points: &str,
) {
    let (batch, shape) = (nufft.batch(), nufft.shape());
    let centre = shape
        .iter()
        .fold(0, |index, length| index * length + length / 2);
    for (values, pixel, sample) in [
        ("the first pixel or sample", Some(0), Some(0)),
        (
            "the central pixel or last sample",
            Some(centre),
            Some(k.len() - 1),
        ),
        ("all ones", None, None),
    ] {
        let input = [ones(batch, shape, pixel), ones(batch, &[k.len()], sample)];
        let what = format!("{values} at {points} points");
        assert_below(
            errors(nufft, k, &input),
            STRUCTURED * tolerance,
            nufft,
            &what,
        );
    }
}

fn check_tolerance<T: Real>(
    device: &Device,
    shape: &[usize],
    (batch, count): (usize, usize),
    tolerance: f64,
) {
    let build = |k: &Trajectory| {
        let builder = Nufft::<T>::builder(shape, k).batch(batch);
        builder.tolerance(tolerance).build(device).unwrap()
    };
    let k = scattered(count, shape.len());
    let nufft = build(&k);
    assert!(nufft.estimated_error() <= tolerance, "{nufft:?}");
    assert_matches(&nufft, &k, tolerance);
    assert_adjoint(&nufft, tolerance);
    assert_structured_input_matches(&nufft, &k, tolerance, "scattered");

    // Rounding decides which cells such a point touches.
    let on_multiples = |lengths: &[usize], of: f64| {
        let mut points = random_points(count, shape.len(), 2);
        for ((_, axis), k) in points.indexed_iter_mut() {
            let step = of * TAU / lengths[axis] as f64;
            *k = (*k / step).round() * step;
        }
        points
    };
    for (name, points) in [
        ("coincident", Array2::from_elem((count, shape.len()), 0.7)),
        ("Cartesian", on_multiples(shape, 1.0)),
        ("on-grid and mid-cell", on_multiples(nufft.grid(), 0.5)),
    ] {
        let k = radians(&points);
        assert_structured_input_matches(&build(&k), &k, tolerance, name);
    }
}

/// Tolerances are 10 to the minus `digits`. The CPU takes each with both batches, a GPU with one of
/// them, and an emulated device only the `few`. From 1000 samples on, the planner cuts finer.
fn sweep<T: Real>(shape: &[usize], most_digits: i32, few: &[i32]) {
    for device in devices_for::<T>() {
        for digits in
            (1..=most_digits).filter(|digits| !is_emulated(device) || few.contains(digits))
        {
            let [first, second] = if digits % 2 == 0 { [1, 5] } else { [5, 1] };
            let tolerance = 10f64.powi(-digits);
            check_tolerance::<T>(device, shape, (first, 1200), tolerance);
            if device.info().kind == DeviceKind::Cpu {
                check_tolerance::<T>(device, shape, (second, 600), tolerance);
            }
        }
    }
}

#[test]
fn single_precision_in_1d() {
    sweep::<f32>(&[150], 6, &[2, 5, 6]);
}

#[test]
fn single_precision_in_2d() {
    sweep::<f32>(&[36, 27], 6, &[1, 3, 6]);
}

#[test]
fn single_precision_in_3d() {
    sweep::<f32>(&[14, 11, 18], 6, &[3, 6]);
}

#[test]
fn double_precision_in_1d() {
    sweep::<f64>(&[151], 12, &[7, 12]);
}

#[test]
fn double_precision_in_2d() {
    sweep::<f64>(&[27, 36], 12, &[9, 12]);
}

#[test]
fn double_precision_in_3d() {
    sweep::<f64>(&[11, 18, 14], 12, &[5, 12]);
}

fn check_properties<T: Real>(most_digits: f64, seed: u64) {
    let length = || prop_oneof![1..4usize, 4..24usize];
    let shapes = prop_oneof![
        prop::collection::vec(length(), 1..=3),
        prop::collection::vec(1..90usize, 1..=2),
    ];
    let batches = prop_oneof![3 => 1..10usize, 1 => 10..70usize];
    let counts = prop_oneof![1 => 1..70usize, 3 => 500..1500usize];
    let cases = (
        shapes,
        batches,
        counts,
        1.0..most_digits,
        any::<bool>(),
        prop::bool::weighted(0.25),
    );
    for device in devices_for::<T>() {
        let mut runner = TestRunner::new(Config {
            cases: match device.info().kind {
                DeviceKind::Cpu => 60,
                _ if is_emulated(device) => 3,
                _ => 16,
            },
            max_shrink_iters: if is_emulated(device) { 0 } else { 32 },
            rng_seed: RngSeed::Fixed(seed),
            failure_persistence: None,
            ..Config::default()
        });
        let outcome = runner.run(
            &cases,
            |(shape, batch, count, digits, reproducible, stored)| {
                let (k, tolerance) = (scattered(count, shape.len()), 10f64.powf(-digits));
                let interpolator = if stored {
                    Interpolator::MinMax
                } else {
                    Interpolator::Polynomial
                };
                let builder: NufftBuilder<'_, T> =
                    Nufft::builder(&shape, &k).interpolator(interpolator);
                let builder = builder
                    .batch(batch)
                    .tolerance(tolerance)
                    .reproducible(reproducible);
                let nufft = builder.build(device).unwrap();
                assert_below(random_errors(&nufft, &k), tolerance, &nufft, "random input");
                assert_adjoint(&nufft, tolerance);
                Ok(())
            },
        );
        outcome.unwrap();
    }
}

#[test]
fn any_shape_and_batch_in_single_precision() {
    check_properties::<f32>(6.0, 1);
}

#[test]
fn any_shape_and_batch_in_double_precision() {
    check_properties::<f64>(12.0, 2);
}

fn check_shape(shape: &[usize], emulated_batch: usize) {
    let k = scattered(400, shape.len());
    for device in devices_for::<f32>() {
        for batch in [1, 3, 33] {
            if !is_emulated(device) || batch == emulated_batch {
                assert_matches(&plan(device, shape, &k, batch), &k, TOLERANCE);
            }
        }
    }
}

#[test]
fn odd_and_thin_shapes() {
    check_shape(&[3, 5], 33);
    check_shape(&[31, 33], 3);
    check_shape(&[2, 41], 1);
    check_shape(&[7, 1, 13], 3);
}

#[test]
fn shapes_with_a_factor_of_eleven() {
    check_shape(&[110, 110], 3);
    check_shape(&[220, 220], 1);
}
