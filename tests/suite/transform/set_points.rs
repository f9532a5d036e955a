//! A plan that moves to another trajectory.

use larmor::{Error, Interpolator, Nufft};

use super::measure::*;
use crate::support::{devices, random_points};

#[test]
fn a_plan_takes_more_fewer_and_crowded_points() {
    let first = scattered(SAMPLES, 2);
    let crowded = radians(&(random_points(1000, 2, 2) / 100.0));
    for device in devices() {
        let builder = Nufft::<f32>::builder(&SHAPE, &first).reproducible(true);
        let mut nufft = builder.build(device).unwrap();
        let [_, samples] = inputs(&nufft, 1);
        let before = nufft.adjoint(&samples).unwrap();
        for k in [&crowded, &scattered(7, 2), &first] {
            nufft.set_points(k).unwrap();
            assert_eq!(nufft.samples(), k.len());
            assert_one_draw_matches(&nufft, k, TOLERANCE);
        }
        assert_eq!(nufft.adjoint(&samples).unwrap(), before);
    }
}

#[test]
fn a_plan_without_samples_takes_some() {
    let (none, some) = (scattered(0, 2), scattered(SAMPLES, 2));
    for device in devices() {
        let builder = Nufft::<f32>::builder(&SHAPE, &none).interpolator(Interpolator::MinMax);
        let mut nufft = builder.build(device).unwrap();
        nufft.set_points(&some).unwrap();
        assert_one_draw_matches(&nufft, &some, TOLERANCE);
    }
}

#[test]
fn refused_points_leave_the_plan_as_it_was() {
    let mut points = random_points(SAMPLES, 2, 1);
    points.column_mut(0).fill(3.0);
    let k = radians(&points);
    for device in devices() {
        let builder = Nufft::<f32>::builder(&SHAPE, &k).untransformed(&[0]);
        let mut nufft = builder.build(device).unwrap();
        let [images, _] = inputs(&nufft, 1);
        let before = nufft.forward(&images).unwrap();

        let three_axes = nufft.set_points(&scattered(5, 3));
        assert!(matches!(three_axes, Err(Error::ShapeMismatch { .. })));
        let no_index = nufft.set_points(&scattered(5, 2));
        assert!(matches!(
            no_index,
            Err(Error::InvalidCoordinate { axis: 0, .. })
        ));
        assert_eq!(nufft.forward(&images).unwrap(), before);
    }
}
