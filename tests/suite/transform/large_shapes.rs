//! Long axes, where single precision loses the phase, and grids past 32-bit indices.

use larmor::ndarray::{Array2, ArrayD, Axis, aview1};
use larmor::num_complex::Complex64;
use larmor::{Complex, Device, Error, Nufft, Real, Trajectory};

use super::measure::*;
use crate::support::{devices, devices_for, random, skipped, widen};

fn check<T: Real>(shape: &[usize], samples: usize, tolerance: f64) {
    let k = scattered(samples, shape.len());
    for device in devices_for::<T>() {
        let builder = Nufft::<T>::builder(shape, &k).tolerance(tolerance);
        assert_matches(&builder.build(device).unwrap(), &k, tolerance);
    }
}

#[test]
fn single_precision_reaches_1e_5_on_256_squared() {
    check::<f32>(&[256, 256], 1000, 1e-5);
}

#[test]
fn single_precision_reaches_1e_6_on_4096_pixels() {
    check::<f32>(&[4096], 1000, 1e-6);
}

#[test]
fn a_million_pixels_along_one_axis() {
    check::<f32>(&[1 << 20], 300, 1e-5);
    check::<f64>(&[1_000_003], 300, 1e-12);
}

/// A GPU interpolates so many in sorted order, and then restores the caller's.
#[test]
fn half_a_million_samples_of_one_coil() {
    let k = scattered((1 << 19) + 3, 1);
    for device in devices() {
        let nufft = plan(device, &[100], &k, 1);
        let errors = errors(&nufft, &k, &inputs(&nufft, 0));
        assert_below(errors, TOLERANCE, &nufft, "random input");
    }
}

/// Past an H100's cache, a GPU first shares its work out more finely, and then uses a sorted copy.
#[test]
fn more_samples_than_a_cache_holds() {
    for (samples, reproducible) in [(200_003, false), (400_003, false), (400_003, true)] {
        let k = scattered(samples, 2);
        // The CPU has no such thresholds.
        let is_needed =
            |device: &&Device| device.info().is_gpu || samples < 400_000 && !is_emulated(device);
        for device in devices().iter().filter(is_needed) {
            let builder = Nufft::<f32>::builder(&[8, 6], &k).batch(33);
            let nufft = builder.reproducible(reproducible).build(device).unwrap();
            let errors = errors(&nufft, &k, &inputs(&nufft, 0));
            assert_below(errors, TOLERANCE, &nufft, "random input");
        }
    }
}

#[test]
fn a_long_axis_beside_a_short_one() {
    check::<f32>(&[5000, 6], 500, 1e-4);
}

#[test]
fn a_grid_past_32_bit_indices_is_refused() {
    let k = scattered(10, 3);
    for device in devices() {
        for builder in [
            Nufft::<f32>::builder(&[1024; 3], &k).oversampling(2.0),
            Nufft::builder(&[1280; 3], &k),
            Nufft::builder(&[4; 3], &k)
                .grid(&[1 << 11; 3])
                .widths(&[4; 3]),
            Nufft::builder(&[4; 3], &k).grid(&[1 << 32, 8, 8]),
            Nufft::builder(&[4; 3], &k).oversampling(1e300),
            Nufft::builder(&[1 << 32, 1 << 32, 1], &k),
            Nufft::builder(&[usize::MAX; 3], &k),
            Nufft::builder(&[4; 3], &k).batch(usize::MAX),
        ] {
            let result = builder.build(device);
            assert!(matches!(result, Err(Error::TooLarge { .. })), "{result:?}");
        }
    }
}

/// Compares a few pixels of every coil, as a direct sum over all of them would take hours.
fn check_some_pixels(nufft: &Nufft<f32>, k: &Trajectory) -> larmor::Result<()> {
    let (batch, length) = (nufft.batch(), nufft.shape()[0]);
    let mut rng = fastrand::Rng::with_seed(1);
    let mut pixels = Vec::from_iter((0..200).map(|_| [(); 3].map(|()| rng.usize(..length))));
    pixels.extend([[0; 3], [length - 1; 3]]);
    let matrix = Array2::from_shape_fn((k.len(), pixels.len()), |(sample, pixel)| {
        let centred = pixels[pixel].map(|index| index as f64 - (length / 2) as f64);
        Complex64::cis(-k.points().row(sample).dot(&aview1(&centred)))
    });
    let input = [
        random::<f32>(&[batch, pixels.len()], 1),
        random(&[batch, k.len()], 2),
    ];
    let [forward, adjoint] = dense_products(&matrix, &input);
    let place = |coil: usize, pixel: usize| [&[coil], &pixels[pixel][..]].concat();

    let mut images = ArrayD::<Complex<f32>>::zeros([&[batch], nufft.shape()].concat());
    for (at, &value) in input[0].indexed_iter() {
        images[&place(at[0], at[1])[..]] += value;
    }
    let samples = widen(&nufft.forward(&images)?);
    let images = nufft.adjoint(&input[1])?;
    let picked = ArrayD::from_shape_fn(adjoint.shape(), |at| images[&place(at[0], at[1])[..]]);
    for coil in 0..batch {
        let errors = [
            distance(
                &samples.index_axis(Axis(0), coil),
                &forward.index_axis(Axis(0), coil),
            ),
            distance(
                &picked.index_axis(Axis(0), coil),
                &adjoint.index_axis(Axis(0), coil),
            ),
        ];
        assert_below(
            errors,
            STRUCTURED * TOLERANCE,
            nufft,
            &format!("coil {coil}"),
        );
    }
    Ok(())
}

#[test]
fn four_billion_cells_are_right_or_refused() {
    let k = scattered(SAMPLES, 3);
    for device in devices() {
        if !device.info().is_gpu || device.info().memory_bytes < 64 << 30 {
            skipped(format_args!(
                "2³² cells on {device}, which is no GPU with 64 GiB"
            ));
            continue;
        }
        for builder in [
            Nufft::builder(&[256; 3], &k).batch(32).oversampling(2.0),
            Nufft::builder(&[1024; 3], &k),
        ] {
            match builder
                .build(device)
                .and_then(|nufft| check_some_pixels(&nufft, &k))
            {
                Err(error @ (Error::TooLarge { .. } | Error::OutOfMemory { .. })) => skipped(error),
                other => other.unwrap(),
            }
        }
    }
}
