//! The generators of trajectories.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use larmor::{Error, Trajectory, Units, mri};

#[track_caller]
fn assert_point(trajectory: &Trajectory, sample: usize, expected: &[f64]) {
    let points = trajectory.points();
    let actual = points.row(sample);
    assert_eq!(actual.len(), expected.len());
    let close = (actual.iter().zip(expected)).all(|(a, e)| (a - e).abs() < 1e-15);
    assert!(close, "sample {sample} is {actual}, not {expected:?}");
}

#[test]
fn radial_spokes_are_evenly_spaced_and_cross_the_centre() {
    let k = mri::radial(4, 6).unwrap();
    assert_eq!((k.len(), k.units()), (24, &Units::RadiansPerPixel));
    assert_point(&k, 0, &[-PI, 0.0]);
    assert_point(&k, 6, &[-PI * FRAC_1_SQRT_2; 2]);
    assert_point(&k, 12 + 5, &[0.0, 2.0 * PI / 3.0]);
    assert_point(&k, 18 + 3, &[0.0, 0.0]);
    assert_point(&mri::radial(3, 5).unwrap(), 5 + 2, &[0.0, 0.0]);
}

#[test]
fn generators_equal_their_formulas_in_numpy() {
    let k = mri::golden_angle(402, 512).unwrap();
    assert_eq!(k.len(), 205_824);
    assert_point(&k, 4_321, &[0.37461182887535266, -0.06626355783862227]);
    assert_point(&k, 205_822, &[2.6910625046846626, -1.572951627053227]);
    let k = mri::spiral(48, 4000, 10.0 / 3.0).unwrap();
    assert_eq!(k.len(), 192_000);
    assert_point(&k, 4_321, &[0.8686699728001839, -0.19351545556556649]);
    assert_point(&k, 191_998, &[-1.1867231437864483, 2.9079817363405884]);
    let k = mri::radial_3d(2000, 33).unwrap();
    assert_eq!(k.len(), 66_000);
    assert_point(
        &k,
        4_321,
        &[1.4972834699063706, -0.7134466567730839, -2.325044930925941],
    );
    assert_point(
        &k,
        65_998,
        &[1.9332005211951586, 2.0726872090591306, -0.3512852550184863],
    );
}

#[test]
fn no_readouts_or_no_samples_give_an_empty_trajectory() {
    for (readouts, samples) in [(0, 8), (8, 0), (usize::MAX, 0), (0, usize::MAX)] {
        assert!(mri::radial(readouts, samples).unwrap().is_empty());
        assert!(mri::spiral(readouts, samples, 2.0).unwrap().is_empty());
        assert_eq!(mri::radial_3d(readouts, samples).unwrap().ndim(), 3);
    }
}

#[test]
fn absurd_sizes_and_turns_are_refused() {
    let spiral = |arms, samples| mri::spiral(arms, samples, 1.0);
    for generator in [mri::radial, mri::golden_angle, mri::radial_3d, spiral] {
        for size in [1 << 16, usize::MAX] {
            assert!(matches!(generator(size, size), Err(Error::TooLarge { .. })));
        }
    }
    for turns in [f64::NAN, f64::INFINITY, f64::MAX] {
        let error = mri::spiral(2, 8, turns).unwrap_err();
        assert!(matches!(
            error,
            Error::InvalidArgument {
                argument: "turns",
                ..
            }
        ));
    }
}
