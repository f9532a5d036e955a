//! How arrays go in and come out.

use larmor::ndarray::{ArrayD, Axis, s};
use larmor::{Complex, DeviceArray, Nufft};

use super::measure::*;
use crate::support::{devices, random};

/// Two runs of one plan differ only in the order of their additions.
const SAME: f64 = TOLERANCE / 4.0;

#[test]
fn a_plan_reports_its_settings() {
    fn shared_between_threads(_: &(impl Send + Sync)) {}
    for device in devices() {
        let nufft = plan(device, &SHAPE, &scattered(SAMPLES, 2), 3);
        shared_between_threads(&nufft);
        assert_eq!((nufft.device(), nufft.shape()), (device, &SHAPE[..]));
        assert_eq!((nufft.batch(), nufft.sample_count()), (3, SAMPLES));
        assert_eq!((nufft.grid().len(), nufft.widths().len()), (2, 2));
        assert!((TOLERANCE / 100.0..=TOLERANCE).contains(&nufft.estimated_error()));
    }
}

#[test]
fn a_batch_axis_of_one_may_be_left_out() {
    for device in devices() {
        let nufft = plan(device, &SHAPE, &scattered(SAMPLES, 2), 1);
        let [x, y] = inputs(&nufft, 1);
        let batched = [nufft.forward(&x), nufft.adjoint(&y)];
        let [x, y] = [x, y].map(|input| input.remove_axis(Axis(0)));
        for (bare, batched) in [nufft.forward(&x), nufft.adjoint(&y)]
            .into_iter()
            .zip(batched)
        {
            assert!(distance(&bare.unwrap().insert_axis(Axis(0)), &batched.unwrap()) < SAME);
        }
    }
}

#[test]
fn host_arrays_may_have_any_strides() {
    let (images, samples) = (
        random::<f32>(&[20, 12, 3], 1),
        random::<f32>(&[SAMPLES, 3], 2),
    );
    let (one_image, one_coil) = (random::<f32>(&SHAPE, 3), random::<f32>(&[SAMPLES], 4));
    let views = [
        (
            images.slice(s![..;2, ..;-1, ..]).reversed_axes(),
            samples.slice(s![..;-1, ..]).reversed_axes(),
        ),
        (
            one_image.broadcast((3, 12, 10)).unwrap(),
            one_coil.broadcast((3, SAMPLES)).unwrap(),
        ),
    ];
    let k = scattered(SAMPLES, 2);
    for device in devices() {
        let nufft = plan(device, &SHAPE, &k, 3);
        for (x, y) in &views {
            let expected = nufft.forward(&x.as_standard_layout()).unwrap();
            assert!(distance(&nufft.forward(x).unwrap(), &expected) < SAME);
            let expected = nufft.adjoint(&y.as_standard_layout()).unwrap();
            assert!(distance(&nufft.adjoint(y).unwrap(), &expected) < SAME);
        }
    }
}

fn not_numbers(shape: &[usize]) -> ArrayD<Complex<f32>> {
    ArrayD::from_elem(shape, Complex::new(f32::NAN, f32::INFINITY))
}

#[test]
fn outputs_are_overwritten_and_inputs_kept() {
    let k = scattered(SAMPLES, 2);
    for (device, reproducible) in devices()
        .iter()
        .flat_map(|device| [(device, false), (device, true)])
    {
        let builder = Nufft::builder(&SHAPE, &k)
            .batch(3)
            .reproducible(reproducible);
        let nufft = builder.build(device).unwrap();
        let upload = |host: &ArrayD<_>| DeviceArray::from_host(device, host).unwrap();
        let [x, y] = inputs(&nufft, 1);
        let expected = [nufft.forward(&x).unwrap(), nufft.adjoint(&y).unwrap()];
        let [mut images, mut samples] = [&x, &y].map(|like| upload(&not_numbers(like.shape())));
        // This also leaves NaN in all of the plan's own buffers.
        nufft.forward_into(&images, &mut samples).unwrap();
        nufft.adjoint_into(&samples, &mut images).unwrap();

        let (x_there, y_there) = (upload(&x), upload(&y));
        nufft.adjoint_into(&y_there, &mut images).unwrap();
        nufft.forward_into(&x_there, &mut samples).unwrap();
        assert!(
            distance(&samples.to_host().unwrap(), &expected[0]) < SAME,
            "{nufft:?}"
        );
        assert!(
            distance(&images.to_host().unwrap(), &expected[1]) < SAME,
            "{nufft:?}"
        );
        assert_eq!(
            [x_there, y_there].map(|input| input.to_host().unwrap()),
            [x, y]
        );
    }
}

#[test]
fn coils_do_not_mix() {
    for device in devices() {
        let nufft = plan(device, &SHAPE, &scattered(SAMPLES, 2), 3);
        let [mut x, mut y] = inputs(&nufft, 1);
        for input in [&mut x, &mut y] {
            input
                .index_axis_mut(Axis(0), 0)
                .fill(Complex::from(f32::NAN));
            input.index_axis_mut(Axis(0), 1).fill(Complex::ZERO);
        }
        for output in [nufft.forward(&x).unwrap(), nufft.adjoint(&y).unwrap()] {
            let coil = |index| output.index_axis(Axis(0), index).into_iter();
            assert!(coil(0).all(|value| value.is_nan()), "{device}");
            assert!(coil(1).all(|&value| value == Complex::ZERO), "{device}");
            assert!(coil(2).all(|value| value.is_finite()), "{device}");
        }
    }
}

#[test]
fn data_of_any_ordinary_scale_is_as_accurate() {
    let k = scattered(SAMPLES, 2);
    for device in devices() {
        let nufft = plan(device, &SHAPE, &k, 1);
        for scale in [1e-20, 1e20] {
            let scaled = inputs(&nufft, 1).map(|input| input.mapv(|value| value * scale));
            let what = format!("data of scale {scale:e}");
            assert_below(
                errors(&nufft, &k, &scaled),
                STRUCTURED * TOLERANCE,
                &nufft,
                &what,
            );
        }
    }
}

#[test]
fn no_samples_give_an_empty_forward_and_a_zero_adjoint() {
    let k = scattered(0, 2);
    for (device, reproducible) in devices()
        .iter()
        .flat_map(|device| [(device, false), (device, true)])
    {
        let builder = Nufft::builder(&SHAPE, &k)
            .batch(3)
            .reproducible(reproducible);
        let nufft = builder.build(device).unwrap();
        let [x, y] = inputs(&nufft, 1);
        assert_eq!(nufft.forward(&x).unwrap().shape(), [3, 0]);
        let mut images = DeviceArray::from_host(device, &not_numbers(x.shape())).unwrap();
        nufft
            .adjoint_into(&DeviceArray::from_host(device, &y).unwrap(), &mut images)
            .unwrap();
        assert_eq!(
            images.to_host().unwrap(),
            ArrayD::zeros(x.shape()),
            "{device}"
        );
    }
}
