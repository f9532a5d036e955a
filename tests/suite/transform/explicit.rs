//! Grids and widths that the caller chooses, the min-max interpolator, and untransformed axes.

use larmor::ndarray::{Array2, Dimension, indices};
use larmor::num_complex::Complex64;
use larmor::{Error, Interpolator, Nufft, Real, Trajectory, Units};

use super::measure::*;
use crate::support::{devices, devices_for, random_points};

/// The estimate must be within a small factor of the measured error, and no worse than `at_most`.
fn check_explicit<T: Real>(
    sizes: [&[usize]; 3],
    batch: usize,
    interpolator: Interpolator,
    at_most: f64,
) {
    let [shape, grid, widths] = sizes;
    let k = scattered(600, shape.len());
    // The tolerance is out of reach, so it has to be ignored.
    let builder = Nufft::<T>::builder(shape, &k)
        .tolerance(1e-30)
        .grid(grid)
        .widths(widths);
    let builder = builder.batch(batch).interpolator(interpolator);
    for device in devices_for::<T>() {
        let nufft = builder.build(device).unwrap();
        assert_eq!((nufft.grid(), nufft.widths()), (grid, widths));
        let (estimate, errors) = (nufft.estimated_error(), random_errors(&nufft, &k));
        assert_below(errors, at_most.min(1.25 * estimate), &nufft, "random input");
        assert!(
            errors[0] > estimate / 4.0,
            "{errors:?} is far below {estimate:e}: {nufft:?}"
        );
        assert_adjoint(&nufft, estimate);
    }
}

#[test]
fn sweep_of_odd_and_prime_grids() {
    let polynomial = Interpolator::Polynomial;
    check_explicit::<f32>([&[20, 15], &[45, 31], &[5, 4]], 2, polynomial, 2e-3);
    check_explicit::<f64>([&[500], &[1009], &[10]], 3, polynomial, 1e-8);
    check_explicit::<f32>(
        [&[6, 5, 13], &[13, 11, 26], &[3, 6, 4]],
        1,
        polynomial,
        2e-2,
    );
}

#[test]
fn sweep_of_widths_above_the_length_of_the_grid() {
    check_explicit::<f64>(
        [&[2, 3], &[5, 6], &[7, 16]],
        1,
        Interpolator::Polynomial,
        1e-5,
    );
    check_explicit::<f64>([&[3], &[6], &[8]], 2, Interpolator::MinMax, 1e-6);
}

#[test]
fn sweep_of_the_coarsest_settings() {
    check_explicit::<f32>([&[30], &[120], &[1]], 1, Interpolator::Polynomial, 0.2);
    check_explicit::<f32>([&[30], &[30], &[4]], 1, Interpolator::MinMax, 0.5);
}

#[test]
fn sweep_of_the_min_max_interpolator() {
    check_explicit::<f32>(
        [&[32, 31], &[64, 62], &[6, 6]],
        4,
        Interpolator::MinMax,
        1e-5,
    );
    check_explicit::<f64>(
        [&[9, 8, 7], &[18, 17, 15], &[4, 5, 6]],
        1,
        Interpolator::MinMax,
        1e-3,
    );
}

#[test]
fn sweep_of_half_given_settings() {
    let k = scattered(600, 1);
    let builder = || Nufft::<f32>::builder(&[50], &k).tolerance(1e-3);
    for device in devices() {
        let build = |builder: larmor::NufftBuilder<'_, f32>| {
            let nufft = builder.build(device).unwrap();
            assert_matches(&nufft, &k, 1e-3);
            nufft
        };
        assert_eq!(build(builder().grid(&[77])).grid(), [77]);
        assert_eq!(build(builder().widths(&[7])).widths(), [7]);
        assert!((63..100).contains(&build(builder().oversampling(1.25)).grid()[0]));
    }
}

fn check_untransformed(shape: &[usize], axes: &[usize], interpolator: Interpolator) {
    let mut points = random_points(SAMPLES, shape.len(), 1);
    let mut rng = fastrand::Rng::with_seed(2);
    for &axis in axes {
        (points.column_mut(axis)).map_inplace(|index| *index = rng.usize(..shape[axis]) as f64);
    }
    let pixels = Vec::from_iter(indices(shape));
    let matrix = Array2::from_shape_fn((SAMPLES, pixels.len()), |(sample, pixel)| {
        let factor = |(axis, &index): (usize, &usize)| match points[[sample, axis]] {
            k if axes.contains(&axis) => Complex64::from(f64::from(k == index as f64)),
            k => Complex64::cis(-k * (index as f64 - (shape[axis] / 2) as f64)),
        };
        pixels[pixel]
            .slice()
            .iter()
            .enumerate()
            .map(factor)
            .product()
    });
    let k = radians(&points);
    let builder = Nufft::<f32>::builder(shape, &k)
        .batch(2)
        .untransformed(axes);
    for device in devices() {
        let nufft = builder
            .clone()
            .interpolator(interpolator)
            .build(device)
            .unwrap();
        for &axis in axes {
            assert_eq!((nufft.grid()[axis], nufft.widths()[axis]), (shape[axis], 1));
        }
        let input = inputs(&nufft, 1);
        let [forward, adjoint] = dense_products(&matrix, &input);
        let errors = [
            distance(&nufft.forward(&input[0]).unwrap(), &forward),
            distance(&nufft.adjoint(&input[1]).unwrap(), &adjoint),
        ];
        assert_below(errors, STRUCTURED * TOLERANCE, &nufft, "one draw");
    }
}

#[test]
fn an_untransformed_axis_is_indexed() {
    check_untransformed(&[9, 8, 3], &[2], Interpolator::Polynomial);
    check_untransformed(&[5, 12], &[0], Interpolator::MinMax);
}

#[test]
fn sweep_of_several_untransformed_axes() {
    check_untransformed(&[3, 14, 11], &[2, 0], Interpolator::Polynomial);
    check_untransformed(&[13], &[0], Interpolator::Polynomial);
}

#[test]
fn a_coordinate_that_is_no_index_is_named() {
    for device in devices() {
        for value in [-1.0, 0.5, 10.0, 4294967296.0] {
            let mut points = Array2::zeros((6, 2));
            points[[4, 1]] = value;
            let k = Trajectory::new(&points, Units::CyclesPerFov).unwrap();
            let result = Nufft::<f32>::builder(&SHAPE, &k)
                .untransformed(&[1])
                .build(device);
            assert!(matches!(
                result,
                Err(Error::InvalidCoordinate {
                    sample: 4,
                    axis: 1,
                    ..
                })
            ));
        }
    }
}
