//! Plans small enough for a race detector, which between them reach every kernel that uses
//! local memory or atomics. Only the sorted copy takes more samples, on a real GPU.

use larmor::{Interpolator, Nufft, NufftBuilder, Real, Trajectory};

use super::measure::*;
use crate::support::{devices_for, random_points};

fn check<T: Real>(builder: NufftBuilder<'_, T>, k: &Trajectory, tolerance: f64) {
    for device in devices_for::<T>() {
        let nufft = builder.clone().tolerance(tolerance).build(device).unwrap();
        assert_one_draw_matches(&nufft, k, tolerance);
    }
}

fn check_scattered(shape: &[usize], batch: usize, reproducible: bool) {
    let k = scattered(SAMPLES, shape.len());
    let builder = Nufft::<f32>::builder(shape, &k).batch(batch);
    check(builder.reproducible(reproducible), &k, TOLERANCE);
}

#[test]
fn one_axis() {
    check_scattered(&[16], 1, false);
    check_scattered(&[16], 3, false);
}

#[test]
fn two_axes() {
    check_scattered(&SHAPE, 1, false);
    check_scattered(&SHAPE, 3, false);
}

#[test]
fn three_axes() {
    check_scattered(&[8, 9, 8], 1, false);
    check_scattered(&[8, 9, 8], 4, false);
}

#[test]
fn more_coils_than_a_warp() {
    check_scattered(&SHAPE, 33, false);
}

#[test]
fn reproducible_mode() {
    check_scattered(&[16], 1, true);
    check_scattered(&SHAPE, 3, true);
    check_scattered(&[8, 9, 8], 1, true);
}

#[test]
fn double_precision() {
    let k = scattered(SAMPLES, 2);
    check(Nufft::<f64>::builder(&SHAPE, &k).batch(2), &k, 1e-9);
}

/// An emulated device has so few compute units that these outgrow what it is taken to cache.
#[test]
fn many_samples_of_many_coils() {
    for samples in [3001, 6001] {
        let k = scattered(samples, 2);
        check(Nufft::<f32>::builder(&SHAPE, &k).batch(15), &k, 1e-3);
    }
    let k = scattered(6001, 1);
    check(Nufft::<f64>::builder(&[40], &k).batch(15), &k, 1e-5);
}

#[test]
fn crowded_samples() {
    let k = radians(&(random_points(5000, 2, 1) / 100.0));
    for reproducible in [false, true] {
        check(
            Nufft::<f32>::builder(&SHAPE, &k).reproducible(reproducible),
            &k,
            1e-6,
        );
    }
}

#[test]
fn stored_weights() {
    let k = scattered(SAMPLES, 2);
    let builder = Nufft::<f32>::builder(&SHAPE, &k).batch(3);
    check(builder.interpolator(Interpolator::MinMax), &k, TOLERANCE);
}

#[test]
fn a_prime_grid() {
    let k = scattered(SAMPLES, 2);
    check(
        Nufft::<f32>::builder(&SHAPE, &k).grid(&[37, 19]),
        &k,
        TOLERANCE,
    );
}
