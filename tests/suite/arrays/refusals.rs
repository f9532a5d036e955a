//! Bad input gets a typed error and changes nothing.

use larmor::Error;

use super::*;
use crate::support::devices;

type Array = DeviceArray<f32>;

fn zeros(device: &Device, shape: &[usize]) -> Array {
    Array::zeros(device, shape).unwrap()
}

/// Every operation on a `[2, 3]` array with each operand in turn replaced by `bad(its shape)`.
fn refusals(device: &Device, bad: impl Fn(&[usize]) -> Array) -> Vec<Error> {
    let (mut y, before) = sample::<f32>(device, &[2, 3], 1).unwrap();
    let (same, batch) = (zeros(device, &[2, 3]), zeros(device, &[4, 2, 3]));
    let indices = Indices::new(device, &[3], &[0, 1, 1]).unwrap();
    let (x, stack) = (bad(&[2, 3]), bad(&[4, 2, 3]));
    let results = [
        y.assign(&x),
        y.add(&x),
        y.assign_sum(&x, &same),
        y.assign_sum(&same, &x),
        y.axpy(1.0, &x),
        y.axpby(1.0, &x, 2.0),
        y.multiply(&x),
        y.multiply_conj(&bad(&[3])),
        y.assign_product(&x, &same),
        y.assign_product_conj(&same, &x),
        y.multiply_axes(&[&bad(&[2]), &zeros(device, &[3])]),
        y.divide_axes(&[&bad(&[3])]),
        y.assign_gathered(&indices, &x),
        y.assign_scattered(&indices, &x),
        y.assign_magnitude(&x),
        y.assign_hypot(&x, &same),
        y.assign_hypot(&same, &x),
        y.assign_root_sum_of_squares(&stack),
        y.assign_differences(&bad(&[3]), &[0]),
        y.assign_differences_adjoint(&bad(&[1, 2, 3]), &[0]),
        y.assign_distributed(&x, &same),
        y.assign_distributed(&same, &bad(&[3])),
        y.assign_merged(&stack, &batch),
        y.assign_merged(&batch, &stack),
        y.assign_populated(&bad(&[3])),
        y.assign_batch_sum(&stack),
        y.assign_batch_mean(&stack),
        y.dot(&x).map(drop),
    ];
    assert_eq!(exact(&y), before);
    results.map(Result::unwrap_err).into()
}

#[test]
fn operands_of_another_shape() {
    for device in devices() {
        let longer = |shape: &[usize]| {
            let (last, rest) = shape.split_last().unwrap();
            zeros(device, &[rest, &[last + 1]].concat())
        };
        let more_axes = |shape: &[usize]| zeros(device, &[shape, &[1]].concat());
        for error in refusals(device, longer) {
            assert!(matches!(error, Error::ShapeMismatch { .. }), "{error}");
        }
        let mut y = zeros(device, &[2, 3]);
        let error = y.multiply(&more_axes(&[2, 3])).unwrap_err();
        assert_eq!(
            error.to_string(),
            "`a` has shape [2, 3, 1], but must have shape [2, 3]"
        );

        let indices = Indices::new(device, &[3], &[0, 1, 1]).unwrap();
        for result in [
            y.assign_batch_sum(&zeros(device, &[3])),
            y.assign_gathered(&indices, &zeros(device, &[1, 3])),
            y.assign_scattered(&indices, &zeros(device, &[])),
            zeros(device, &[2; 5]).assign_resized(&zeros(device, &[1; 5]), Anchor::Start),
        ] {
            assert!(
                matches!(result, Err(Error::ShapeMismatch { .. })),
                "{result:?}"
            );
        }
    }
}

#[test]
fn operands_on_another_device() {
    let cpu = Device::cpu();
    let others = devices().iter().filter(|&device| *device != cpu);
    for (device, other) in others.flat_map(|gpu| [(gpu, &cpu), (&cpu, gpu)]) {
        let mut errors = refusals(device, |shape| zeros(other, shape));
        let (mut y, x) = (zeros(device, &[1]), zeros(device, &[1]));
        let indices = Indices::new(other, &[1], &[0]).unwrap();
        errors.push(y.assign_gathered(&indices, &x).unwrap_err());
        errors.push(
            y.assign_resized(&zeros(other, &[2]), Anchor::Start)
                .unwrap_err(),
        );
        for error in errors {
            let Error::DeviceMismatch {
                actual, expected, ..
            } = error
            else {
                panic!("{error}")
            };
            assert_eq!([actual, expected], [other.to_string(), device.to_string()]);
        }
    }
}

#[test]
fn arguments_out_of_range() {
    for device in devices() {
        let (mut y, x, row) = (
            zeros(device, &[2, 3]),
            zeros(device, &[2, 2, 3]),
            zeros(device, &[1]),
        );
        for (name, result) in [
            ("threshold", y.shrink_components(-1.0)),
            ("threshold", y.shrink_magnitudes(f32::NAN)),
            ("threshold", y.shrink_jointly(-1e-30)),
            ("axes", y.assign_differences_adjoint(&x, &[])),
            ("axes", y.assign_differences_adjoint(&x, &[0, 0])),
            ("axes", y.assign_differences(&x, &[0, usize::MAX])),
            ("vectors", y.multiply_axes::<f32>(&[])),
            ("vectors", y.multiply_axes(&[&row; 3])),
            ("vectors", zeros(device, &[1; 5]).divide_axes(&[&row; 5])),
            ("x", y.assign_resized(&x, Anchor::Centre)),
            ("batch", y.assign_batch_mean(&zeros(device, &[0, 2, 3]))),
            ("indices", Indices::new(device, &[2, 3], &[5, 6]).map(drop)),
            ("indices", Indices::new(device, &[0], &[0]).map(drop)),
        ] {
            let named =
                matches!(result, Err(Error::InvalidArgument { argument, .. }) if argument == name);
            assert!(named, "{result:?} does not blame `{name}`");
        }
        for shape in [[1 << 16, 1 << 16], [usize::MAX, usize::MAX]] {
            assert!(matches!(
                Indices::new(device, &shape, &[]),
                Err(Error::TooLarge { .. })
            ));
        }
    }
}
