//! The phantom, against the transform of its pixels.

use std::f64::consts::TAU;

use larmor::mri::{self, Phantom};
use larmor::ndarray::{Axis, array};
use larmor::{Complex, Error, Trajectory, Units, direct};

use crate::support::{norm, random_points};
use approx::assert_abs_diff_eq;

/// The relative distance between the exact samples and the transform of the pixels.
fn pixelation_error(shape: &[usize], coils: usize) -> f64 {
    let k = Trajectory::new(&random_points(40, shape.len(), 1), Units::CyclesPerFov).unwrap();
    let phantom = Phantom::new(shape, coils).unwrap();
    let coil_images = phantom.maps::<f64>().unwrap() * phantom.image::<f64>().unwrap();
    let exact = phantom.samples::<f64>(&k).unwrap();
    assert_eq!(exact.shape(), [coils, 40]);
    norm(&(direct::forward(shape, &k, &coil_images).unwrap() - &exact)) / norm(&exact)
}

#[test]
fn the_transform_of_the_pixels_converges_to_the_samples() {
    let cases: [(&[usize], &[usize], usize, f64); 3] = [
        (&[64, 64], &[700, 700], 1, 3e-3),
        (&[63, 48], &[701, 600], 3, 3e-3),
        (&[24, 25, 20], &[128, 135, 120], 2, 1e-2),
    ];
    for (coarse, fine, coils, bound) in cases {
        let errors = [coarse, fine].map(|shape| pixelation_error(shape, coils));
        assert!(
            errors[1] < bound.min(errors[0] / 4.0),
            "{fine:?}: {errors:?}"
        );
    }
}

#[test]
fn the_head_is_upright_with_a_bright_skull() {
    let image = Phantom::new(&[100, 100], 1)
        .unwrap()
        .image::<f32>()
        .unwrap();
    let expected = [
        ([0, 0], 0.0),
        ([5, 50], 1.0),
        ([32, 50], 0.3),
        ([68, 50], 0.2),
        ([50, 61], 0.0),
    ];
    for (pixel, density) in expected {
        assert!((image[pixel] - density).norm() < 1e-6, "{pixel:?}");
    }
}

#[test]
fn coils_differ_and_together_see_every_pixel() {
    let single = Phantom::new(&[5, 4, 3], 1).unwrap().maps::<f32>().unwrap();
    assert_eq!(single.shape(), [1, 5, 4, 3]);
    assert!(single.iter().all(|&value| value == Complex::ONE));

    let maps = Phantom::new(&[32, 32], 4).unwrap().maps::<f64>().unwrap();
    let power = maps.mapv(|value| value.norm_sqr());
    assert!(power.sum_axis(Axis(0)).iter().all(|&sum| sum > 0.25));
    for (coil, near, far) in [(0, [0, 16], [31, 16]), (3, [16, 0], [16, 31])] {
        let power = power.index_axis(Axis(0), coil);
        assert_abs_diff_eq!(power[near], 1.0, epsilon = 1e-12);
        assert!(power[far] < 0.01);
    }
}

#[test]
fn samples_are_the_same_in_every_unit() {
    let phantom = Phantom::new(&[20, 31], 2).unwrap();
    let radians = mri::golden_angle(9, 40).unwrap();
    let expected = phantom.samples::<f64>(&radians).unwrap();
    let field_of_view = vec![0.2, 0.5];
    for (units, per_cycle) in [
        (Units::CyclesPerPixel, array![1.0, 1.0]),
        (Units::CyclesPerFov, array![20.0, 31.0]),
        (Units::CyclesPerMetre { field_of_view }, array![100.0, 62.0]),
    ] {
        let k = Trajectory::new(&(&radians.points() / TAU * per_cycle), units).unwrap();
        let difference = phantom.samples::<f64>(&k).unwrap() - &expected;
        assert!(norm(&difference) < 1e-13 * norm(&expected));
    }
}

#[test]
fn samples_vanish_far_out_in_k_space() {
    for shape in [&[8, 8][..], &[8, 8, 8]] {
        let points = array![[1e30, 0.0, 1.0], [f64::MAX, -f64::MAX, 1e200]];
        let points = points.slice_axis(Axis(1), (..shape.len()).into());
        let k = Trajectory::new(points, Units::CyclesPerPixel).unwrap();
        let samples = Phantom::new(shape, 2).unwrap().samples::<f64>(&k).unwrap();
        assert!(norm(&samples) < 1e-30);
    }
}

#[test]
fn bad_shapes_and_coil_counts_are_refused() {
    let refused = |shape: &[usize], coils| match Phantom::new(shape, coils) {
        Err(Error::InvalidArgument { argument, .. }) => argument,
        other => panic!("{other:?}"),
    };
    for shape in [&[][..], &[8], &[8, 0], &[2, 2, 2, 2]] {
        assert_eq!(refused(shape, 1), "shape");
    }
    assert_eq!(
        [0, 1025, usize::MAX].map(|coils| refused(&[8, 8], coils)),
        ["coils"; 3]
    );
    assert!(matches!(
        Phantom::new(&[usize::MAX; 3], 1),
        Err(Error::TooLarge { .. })
    ));

    let terabytes = Phantom::new(&[1024; 3], 1024).unwrap();
    assert!(matches!(
        terabytes.maps::<f64>(),
        Err(Error::OutOfMemory { .. })
    ));
    let flat = terabytes.samples::<f32>(&mri::radial(2, 2).unwrap());
    assert!(matches!(flat, Err(Error::InvalidArgument { .. })));
}
