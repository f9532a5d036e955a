//! The reference itself, against sums that are known by other means.

use std::f64::consts::TAU;

use larmor::ndarray::{Array1, Array2, ArrayD, Axis, Dimension, array, indices};
use larmor::num_complex::Complex64;
use larmor::{Error, Trajectory, Units, direct};

use crate::support::{norm, random, random_points};

#[test]
fn it_equals_the_dense_matrix() {
    for shape in [
        &[1][..],
        &[37],
        &[3, 5],
        &[50, 47],
        &[4, 1, 7],
        &[3, 40, 60],
    ] {
        let points = random_points(35, shape.len(), 1);
        let k = Trajectory::new(&points, Units::RadiansPerPixel).unwrap();
        let pixels = Vec::from_iter(indices(shape));
        let matrix = Array2::from_shape_fn((pixels.len(), 35), |(pixel, sample)| {
            let centred = (pixels[pixel].slice().iter().zip(shape))
                .map(|(&index, length)| index as f64 - (length / 2) as f64);
            Complex64::cis(-points.row(sample).dot(&Array1::from_iter(centred)))
        });
        let (x, y) = (
            random::<f64>(&[&[2], shape].concat(), 2),
            random::<f64>(&[2, 35], 3),
        );

        let expected = x.to_shape((2, pixels.len())).unwrap().dot(&matrix);
        let actual = direct::forward(shape, &k, &x).unwrap();
        assert!(
            norm(&(&actual - &expected)) < 2e-14 * norm(&expected),
            "{shape:?}"
        );
        let alone = direct::forward(shape, &k, &x.index_axis(Axis(0), 1)).unwrap();
        assert_eq!(alone, actual.index_axis(Axis(0), 1));

        let expected = y
            .to_shape((2, 35))
            .unwrap()
            .dot(&matrix.t().mapv(|entry| entry.conj()));
        let actual = direct::adjoint(shape, &k, &y).unwrap();
        let difference = &actual - &expected.to_shape(x.shape()).unwrap();
        assert!(norm(&difference) < 2e-14 * norm(&expected), "{shape:?}");
        let alone = direct::adjoint(shape, &k, &y.index_axis(Axis(0), 1)).unwrap();
        assert_eq!(alone, actual.index_axis(Axis(0), 1));
    }
}

#[test]
fn the_phase_is_exact_along_a_large_axis() {
    const LENGTH: i64 = (1 << 20) + 7;
    const CYCLES: i64 = 412_345;
    let k = Trajectory::new(&array![[CYCLES as f64]], Units::CyclesPerFov).unwrap();
    let wave = Array1::from_iter((0..LENGTH).map(|index| {
        let turns = ((index - LENGTH / 2) * CYCLES + LENGTH / 2).rem_euclid(LENGTH) - LENGTH / 2;
        Complex64::cis(TAU * (turns as f64 / LENGTH as f64))
    }));
    let shape = [LENGTH as usize];
    let image = direct::adjoint(&shape, &k, &array![Complex64::ONE]).unwrap();
    assert!(norm(&(image - &wave)) < 1e-15 * norm(&wave));
    let sample = direct::forward(&shape, &k, &wave).unwrap()[[0]];
    assert!((sample / LENGTH as f64 - 1.0).norm() < 1e-15);
}

#[test]
fn a_large_number_of_equal_terms_adds_up() {
    let k = Trajectory::new(
        &Array2::<f64>::zeros((1_000_000, 1)),
        Units::RadiansPerPixel,
    )
    .unwrap();
    let tenths = Array1::from_elem(1_000_000, Complex64::from(0.1));
    let image = direct::adjoint(&[2], &k, &tenths).unwrap();
    assert!(image.iter().all(|pixel| (pixel / 1e5 - 1.0).norm() < 1e-15));
}

#[test]
fn empty_input_gives_zeros_or_nothing() {
    let none = Trajectory::new(&random_points(0, 2, 1), Units::RadiansPerPixel).unwrap();
    let some = Trajectory::new(&random_points(5, 2, 1), Units::RadiansPerPixel).unwrap();
    let forward = |k, shape| direct::forward(&[3, 4], k, &random::<f32>(shape, 1)).unwrap();
    let adjoint = |k, shape| direct::adjoint(&[3, 4], k, &random::<f32>(shape, 1)).unwrap();
    assert_eq!(forward(&none, &[2, 3, 4]).shape(), [2, 0]);
    assert_eq!(forward(&some, &[0, 3, 4]).shape(), [0, 5]);
    assert_eq!(adjoint(&none, &[2, 0]), ArrayD::zeros(&[2, 3, 4][..]));
    assert_eq!(adjoint(&some, &[0, 5]).shape(), [0, 3, 4]);
}

#[test]
fn chosen_pixels_are_those_of_the_whole_adjoint() -> larmor::Result<()> {
    for shape in [&[1][..], &[70_001], &[300, 1], &[5, 6, 7]] {
        let k = Trajectory::new(
            &(random_points(13, shape.len(), 1) * 9.0),
            Units::CyclesPerFov,
        )?;
        let samples = random::<f64>(&[13], 1).into_flat();
        let whole = direct::adjoint(shape, &k, &samples)?.into_flat();
        let pixels = [whole.len() - 1, 0, whole.len() / 3];
        for (pixel, value) in pixels
            .into_iter()
            .zip(direct::adjoint_at(shape, &k, &samples, &pixels)?)
        {
            assert!((value - whole[pixel]).norm() < 1e-13 * whole[pixel].norm().max(3.0));
        }
        let outside = direct::adjoint_at(shape, &k, &samples, &[whole.len()]);
        assert!(matches!(outside, Err(Error::InvalidArgument { .. })));
    }
    Ok(())
}

#[test]
fn bad_shapes_are_refused() {
    let k = Trajectory::new(&random_points(5, 2, 1), Units::RadiansPerPixel).unwrap();
    for shape in [&[][..], &[4], &[4, 3], &[2, 4, 3], &[1, 1, 3, 4]] {
        let input = random::<f32>(shape, 1);
        for result in [
            direct::forward(&[3, 4], &k, &input),
            direct::adjoint(&[3, 4], &k, &input),
        ] {
            assert!(
                matches!(result, Err(Error::ShapeMismatch { .. })),
                "{shape:?}"
            );
        }
    }
    let adjoint = |shape: &[usize]| direct::adjoint(shape, &k, &random::<f32>(&[5], 1));
    assert!(matches!(adjoint(&[3]), Err(Error::InvalidArgument { .. })));
    assert!(matches!(
        adjoint(&[3, 0]),
        Err(Error::InvalidArgument { .. })
    ));
    assert!(matches!(
        adjoint(&[usize::MAX; 2]),
        Err(Error::TooLarge { .. })
    ));
    assert!(matches!(
        adjoint(&[1 << 24; 2]),
        Err(Error::OutOfMemory { .. })
    ));
}
