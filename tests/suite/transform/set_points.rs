//! A plan that moves to another trajectory.

use larmor::ndarray::{Array2, ArrayD, array};
use larmor::{Device, DeviceArray, Error, Interpolator, Nufft, Real, Trajectory, Units};

use super::measure::*;
use crate::support::{devices, devices_for, random_points, real};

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
            assert_eq!(nufft.sample_count(), k.len());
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

        let points = random_points(50, 2, 1).mapv(|k| k as f32);
        let there = DeviceArray::from_host(device, &points).unwrap();
        nufft.set_device_points(&there, some.units()).unwrap();
        assert_one_draw_matches(&nufft, &radians(&points.mapv(f64::from)), TOLERANCE);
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

/// Coordinates of either sign and of many sizes, up to two to the power `largest`.
fn of_many_sizes<P: Real>(largest: i32) -> Array2<P> {
    let mut points = random_points(SAMPLES, 2, 3);
    for (step, k) in (0..).zip(&mut points) {
        *k *= 2f64.powi(largest - 2 - step * (largest + 20) / 400);
    }
    points.mapv(real)
}

fn check_device_points<T: Real, P: Real>(batch: usize, tolerance: f64, largest: i32) {
    let field_of_view = vec![0.24, 1e-3];
    for device in devices_for::<T>().filter(|d| size_of::<P>() == 4 || d.info().supports_f64) {
        let first = scattered(SAMPLES, 2);
        let builder = Nufft::<T>::builder(&SHAPE, &first).batch(batch);
        let mut nufft = builder.build(device).unwrap();
        // The direct sum reduces the last two kinds of coordinate in twice the precision of `f64`.
        for (units, largest) in [
            (Units::RadiansPerPixel, largest),
            (Units::CyclesPerPixel, 30),
            (Units::CyclesPerFov, 50),
            (
                Units::CyclesPerMetre {
                    field_of_view: field_of_view.clone(),
                },
                50,
            ),
        ] {
            let points = of_many_sizes::<P>(largest);
            let mut there = DeviceArray::from_host(device, &points).unwrap();
            nufft.set_device_points(&there, &units).unwrap();
            there.fill(P::zero()).unwrap();
            assert_one_draw_matches(&nufft, &Trajectory::new(&points, units).unwrap(), tolerance);
        }
    }
}

#[test]
fn points_on_the_device_may_have_any_size_unit_and_precision() {
    check_device_points::<f32, f32>(1, TOLERANCE, f32::MAX_EXP);
    check_device_points::<f32, f64>(1, TOLERANCE, 60);
    check_device_points::<f64, f64>(2, 1e-9, f64::MAX_EXP);
}

#[test]
fn points_on_the_device_give_the_bits_of_those_on_the_host() {
    let first = scattered(SAMPLES, 2);
    let points = random_points(2000, 2, 2).mapv(|k| k.powi(5) as f32 / 100.0);
    let k = Trajectory::new(&points, Units::RadiansPerPixel).unwrap();
    for device in devices() {
        let builder = Nufft::<f32>::builder(&SHAPE, &first).reproducible(true);
        let [mut from_host, mut from_device] = [(); 2].map(|()| builder.build(device).unwrap());
        from_host.set_points(&k).unwrap();
        let there = DeviceArray::from_host(device, &points).unwrap();
        from_device.set_device_points(&there, k.units()).unwrap();
        let [_, samples] = inputs(&from_host, 1);
        assert_eq!(
            from_device.adjoint(&samples).unwrap(),
            from_host.adjoint(&samples).unwrap()
        );
    }
}

#[test]
fn bad_points_on_the_device_are_named_and_leave_the_plan_as_it_was() {
    let mut points = random_points(SAMPLES, 2, 1);
    points.column_mut(0).fill(3.0);
    let k = radians(&points);
    for device in devices() {
        let builder = Nufft::<f32>::builder(&SHAPE, &k).untransformed(&[0]);
        let mut nufft = builder.build(device).unwrap();
        let [images, _] = inputs(&nufft, 1);
        let before = nufft.forward(&images).unwrap();
        let mut refusal = |points: ArrayD<f32>, device: &Device, units: &Units| {
            let there = DeviceArray::from_host(device, &points).unwrap();
            nufft.set_device_points(&there, units).unwrap_err()
        };

        let indices = [12.0, -1.0, 0.5, 1e-40, 1e30, f32::INFINITY].map(|value| (0, value));
        for (column, value) in [&indices[..], &[(1, f32::NAN), (1, f32::NEG_INFINITY)]].concat() {
            let mut points = array![[11.0, 0.1], [-0.0, 0.2], [1.0, 0.3]];
            points[[2, column]] = value;
            let error = refusal(points.into_dyn(), device, k.units());
            assert!(
                matches!(error, Error::InvalidCoordinate { sample: 2, axis, .. } if axis == column),
                "{device}: {error}"
            );
        }
        for shape in [&[][..], &[2], &[5, 3], &[5, 2, 1]] {
            let error = refusal(ArrayD::zeros(shape), device, k.units());
            assert!(matches!(error, Error::ShapeMismatch { .. }), "{error}");
        }
        let field_of_view = vec![0.2];
        let good = ArrayD::zeros(&[5, 2][..]);
        let error = refusal(
            good.clone(),
            device,
            &Units::CyclesPerMetre { field_of_view },
        );
        assert!(matches!(error, Error::InvalidArgument { .. }), "{error}");
        for other in devices().iter().filter(|&other| other != device) {
            let error = refusal(good.clone(), other, k.units());
            assert!(matches!(error, Error::DeviceMismatch { .. }), "{error}");
        }
        assert_eq!(nufft.forward(&images).unwrap(), before);
    }
}

#[test]
fn a_plan_starts_from_points_on_any_device_and_names_a_bad_one() -> larmor::Result<()> {
    let mut points = random_points(SAMPLES, 2, 4).mapv(|k| k as f32);
    let k = radians(&points.mapv(f64::from));
    points[[7, 1]] = f32::NAN;
    for (holder, device) in devices()
        .iter()
        .flat_map(|a| devices().iter().map(move |b| (a, b)))
    {
        let mut there = DeviceArray::from_host(holder, &k.points().mapv(|k| k as f32))?;
        let builder = Nufft::<f32>::device_builder(&SHAPE, &there, k.units())?;
        there.copy_from_host(&points)?;
        let nufft = builder.build(device)?;
        assert_one_draw_matches(&nufft, &k, TOLERANCE);
        assert_eq!(nufft.trajectory()?, k);

        let refused = Nufft::<f32>::device_builder(&SHAPE, &there, k.units())
            .and_then(|builder| builder.build(device));
        assert!(matches!(
            refused,
            Err(Error::InvalidCoordinate {
                sample: 7,
                axis: 1,
                ..
            })
        ));
    }
    Ok(())
}
