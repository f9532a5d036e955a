//! Bad settings and arrays get an error that names them and says what would work.

use larmor::{Complex, Device, DeviceArray, Error, Nufft, NufftBuilder, Real};

use super::measure::*;
use crate::support::{devices, devices_for, random};

#[test]
fn settings_out_of_range_are_named() {
    let k = scattered(SAMPLES, 2);
    let builder = || Nufft::<f32>::builder(&SHAPE, &k);
    let mut cases = vec![
        ("batch", builder().batch(0)),
        ("untransformed", builder().untransformed(&[2])),
    ];
    let shapes: [&[usize]; 4] = [&[], &[12], &[12, 0], &[12, 10, 2]];
    cases.extend(shapes.map(|shape| ("shape", Nufft::builder(shape, &k))));
    let tolerances = [0.0, -1e-3, 1.0, f64::NAN, f64::INFINITY];
    cases.extend(tolerances.map(|tolerance| ("tolerance", builder().tolerance(tolerance))));
    let grids: [&[usize]; 4] = [&[24], &[24, 20, 2], &[24, 9], &[0, 20]];
    cases.extend(grids.map(|grid| ("grid", builder().grid(grid))));
    let widths: [&[usize]; 4] = [&[6], &[6, 0], &[17, 6], &[6, usize::MAX]];
    cases.extend(widths.map(|widths| ("widths", builder().grid(&[24, 20]).widths(widths))));
    for device in devices() {
        for (name, builder) in &cases {
            let result = builder.build(device);
            let named =
                matches!(result, Err(Error::InvalidArgument { argument, .. }) if argument == *name);
            assert!(named, "{name}: {result:?}");
        }
    }
}

#[test]
fn too_little_oversampling_is_told_what_would_work() {
    let k = scattered(SAMPLES, 2);
    for device in devices() {
        for factor in [1.0, 0.5, -2.0, f64::NAN, f64::INFINITY] {
            let builder = Nufft::<f32>::builder(&SHAPE, &k).oversampling(factor);
            let error = builder.build(device).unwrap_err();
            assert!(matches!(
                error,
                Error::InvalidArgument {
                    argument: "oversampling",
                    ..
                }
            ));
            let message = error.to_string();
            assert!(
                message.contains(&format!("is {factor}")) && message.contains("above 1"),
                "{message}"
            );
        }
    }
}

/// The tolerance that the error offers must be accepted and kept. Returns the offer.
fn check_offer<T: Real>(
    device: &Device,
    shape: &[usize],
    set: impl Fn(NufftBuilder<'_, T>) -> NufftBuilder<'_, T>,
) -> f64 {
    let k = scattered(600, shape.len());
    let builder = set(Nufft::builder(shape, &k));
    let error = builder.build(device).unwrap_err();
    let Error::UnreachableTolerance {
        requested,
        reachable,
        ..
    } = error
    else {
        panic!("{error:?}");
    };
    assert!(requested < reachable && error.to_string().contains(&format!("{reachable:.1e}")));
    assert_matches(
        &builder.tolerance(reachable).build(device).unwrap(),
        &k,
        reachable,
    );
    reachable
}

#[test]
fn unreachable_tolerances_sweep_to_what_the_error_offers() {
    for device in devices() {
        assert!(check_offer::<f32>(device, &[40], |builder| builder.tolerance(1e-9)) <= 1e-6);
        check_offer::<f32>(device, &[40], |builder| builder.tolerance(1e-6).grid(&[43]));
        check_offer::<f32>(device, &[40], |builder| builder.widths(&[2]));
    }
    for device in devices_for::<f64>() {
        assert!(check_offer::<f64>(device, &[40], |builder| builder.tolerance(1e-300)) <= 1e-12);
    }
}

#[test]
fn a_grid_without_room_is_told_to_grow() {
    let k = scattered(SAMPLES, 2);
    for device in devices() {
        let error = Nufft::<f32>::builder(&SHAPE, &k)
            .grid(&SHAPE)
            .build(device)
            .unwrap_err();
        assert!(
            matches!(error, Error::UnreachableTolerance { .. }),
            "{error:?}"
        );
        assert!(error.to_string().contains("larger grid"), "{error}");
    }
}

#[test]
fn arrays_of_the_wrong_shape_are_named() {
    let named = |result: larmor::Result<()>| match result {
        Err(Error::ShapeMismatch {
            argument, expected, ..
        }) => (argument, expected),
        other => panic!("{other:?}"),
    };
    for device in devices() {
        let nufft = plan(device, &SHAPE, &scattered(SAMPLES, 2), 3);
        let zeros = |shape: &[usize]| DeviceArray::<Complex<f32>>::zeros(device, shape).unwrap();
        let (images, samples) = (vec![3, 12, 10], vec![3, SAMPLES]);
        for wrong in [
            &[][..],
            &[12, 10],
            &[3, 10, 12],
            &[2, 12, 10],
            &[3, 120],
            &[1, 3, 12, 10],
        ] {
            for result in [
                nufft.forward(&random(wrong, 1)).map(drop),
                nufft.forward_into(&zeros(wrong), &mut zeros(&samples)),
                nufft.adjoint_into(&zeros(&samples), &mut zeros(wrong)),
            ] {
                assert_eq!(named(result), ("images", images.clone()));
            }
        }
        for wrong in [
            &[SAMPLES][..],
            &[SAMPLES, 3],
            &[3, SAMPLES + 1],
            &[3, 0],
            &[3 * SAMPLES],
        ] {
            for result in [
                nufft.adjoint(&random(wrong, 1)).map(drop),
                nufft.forward_into(&zeros(&images), &mut zeros(wrong)),
                nufft.adjoint_into(&zeros(wrong), &mut zeros(&images)),
            ] {
                assert_eq!(named(result), ("samples", samples.clone()));
            }
        }
    }
}

#[test]
fn an_array_from_another_device_is_named() {
    let named = |result| match result {
        Err(Error::DeviceMismatch { argument, .. }) => argument,
        other => panic!("{other:?}"),
    };
    let mut all = devices().to_vec();
    all.push(Device::cpu());
    for device in &all {
        let nufft = plan(device, &SHAPE, &scattered(SAMPLES, 2), 1);
        let arrays = |on| inputs(&nufft, 1).map(|host| DeviceArray::from_host(on, &host).unwrap());
        for other in all.iter().filter(|other| *other != device) {
            let ([mut x, mut y], [mut foreign_x, mut foreign_y]) = (arrays(device), arrays(other));
            assert_eq!(named(nufft.forward_into(&foreign_x, &mut y)), "images");
            assert_eq!(named(nufft.adjoint_into(&y, &mut foreign_x)), "images");
            assert_eq!(named(nufft.forward_into(&x, &mut foreign_y)), "samples");
            assert_eq!(named(nufft.adjoint_into(&foreign_y, &mut x)), "samples");
        }
    }
}
