//! The one-call reconstruction, on simulated scans.

use std::ops::ControlFlow;

use approx::assert_abs_diff_eq;
use larmor::mri::{self, MapMethod, Method, Phantom, Reconstruction};
use larmor::ndarray::{Array1, Array2, Axis, Ix2};
use larmor::num_complex::Complex32;
use larmor::solve::Stop;
use larmor::{Trajectory, direct};

use super::dense::{Matrix, matrix};
use super::*;

const SHAPE: [usize; 2] = [48, 45];
const METHODS: [Method; 6] = [
    Method::Gridding,
    Method::Sense,
    Method::Wavelet,
    Method::TotalVariation,
    Method::TotalGeneralisedVariation,
    Method::Dct,
];

struct Scan {
    k: Trajectory,
    samples: Array2<Complex32>,
    maps: ArrayD<Complex32>,
    image: Exact,
    /// The image times the maps' root sum of squares.
    shaded: Exact,
}

fn single(values: &Matrix) -> Array2<Complex32> {
    values.mapv(|z| complex(z.re, z.im))
}

impl Scan {
    fn new(spokes: usize, coils: usize) -> Result<Self> {
        let (k, phantom) = (mri::golden_angle(spokes, 96)?, Phantom::new(&SHAPE, coils)?);
        let (image, maps) = (phantom.image::<f64>()?, phantom.maps::<f64>()?);
        let samples = direct::forward(&SHAPE, &k, &(&maps * &image))?
            .into_dimensionality::<Ix2>()
            .unwrap();
        let shaded = image.clone() * maps.map_axis(Axis(0), |coils| norm(&coils));
        Ok(Self {
            samples: single(&(samples + matrix(coils, k.len(), 1) * 0.3)),
            maps: phantom.maps()?,
            k,
            image,
            shaded,
        })
    }

    fn reconstruction(&self) -> Reconstruction<'_, f32> {
        Reconstruction::new(&SHAPE, &self.k)
    }
}

fn total(image: &Exact, object: &Exact) -> f64 {
    image
        .iter()
        .zip(object)
        .filter(|pair| pair.1.norm() > 0.05)
        .map(|pair| pair.0.norm())
        .sum()
}

#[test]
fn a_large_scan_gives_the_object_at_its_scale_by_every_method() -> Result<()> {
    let scan = Scan::new(55, 4)?;
    for device in devices() {
        let errors = METHODS.map(|method| {
            let image = widen(
                scan.reconstruction()
                    .method(method)
                    .run(&scan.samples, device)
                    .unwrap()
                    .image(),
            );
            let gain = total(&image, &scan.shaded) / total(&scan.shaded, &scan.shaded);
            assert!((gain - 1.0).abs() < 0.1, "{method:?}: {gain}");
            image_error(&image, &scan.shaded)
        });
        let [gridding, sense, sparse @ ..] = errors;
        assert!(
            sense < gridding && sparse.iter().all(|&error| error < sense / 2.0),
            "{errors:?}"
        );
    }
    Ok(())
}

#[test]
fn a_large_or_small_scale_of_data_and_weights_only_scales_the_image() -> Result<()> {
    let scan = Scan::new(21, 4)?;
    for (device, method) in devices()
        .iter()
        .flat_map(|d| METHODS.map(|method| (d, method)))
    {
        let new = || scan.reconstruction().method(method).iterations(20);
        let plain = new().run(&scan.samples, device)?;
        let expected = widen(plain.image());
        for scale in [1e-6, 1e6] {
            let image =
                widen(new().run(&(&scan.samples * scale), device)?.image()) / f64::from(scale);
            assert!(
                distance(&image, &expected) < 1e-3,
                "{method:?} at {scale} on {device}"
            );
        }
        if method != Method::Gridding {
            let weights = plain.weights()? * 1e5;
            let image = widen(new().weights(&weights).run(&scan.samples, device)?.image());
            assert!(distance(&image, &expected) < 1e-3, "{method:?} on {device}");
        }
    }
    Ok(())
}

#[test]
fn a_large_scan_with_given_maps_gives_the_complex_image_whatever_the_coils() -> Result<()> {
    let scan = Scan::new(55, 8)?;
    let mix = matrix(8, 8, 2) * 0.3 + Matrix::eye(8);
    let (noise, maps) = (
        single(&mix.dot(&matrix(8, 500, 3))) * 1e3,
        &scan.maps * Complex32::new(0.0, 50.0),
    );
    for device in devices() {
        let result = scan
            .reconstruction()
            .maps(&maps)
            .noise(&noise)
            .virtual_coils(4)
            .run(&scan.samples, device)?;
        let image = widen(result.image()) * Complex64::new(0.0, 50.0);
        assert!(
            distance(&image, &scan.image) < 0.1,
            "{}",
            distance(&image, &scan.image)
        );
        let summary = result.to_string();
        assert!(
            summary.contains("8, whitened, compressed to 4") && summary.contains("maps     given"),
            "{summary}"
        );
    }
    Ok(())
}

#[test]
fn a_sweep_of_strengths_and_noise_levels_sets_lambda() -> Result<()> {
    let (scan, device) = (Scan::new(55, 4)?, Device::cpu());
    let run = |strength, noise: f32| {
        let samples = &scan.samples + single(&matrix(4, scan.k.len(), 5)) * noise;
        scan.reconstruction()
            .strength(strength)
            .run(&samples, &device)
    };
    let (noisy, noisier) = (run(1.0, 2.0)?, run(1.0, 4.0)?);
    assert_abs_diff_eq!(
        noisier.lambda().unwrap() / noisy.lambda().unwrap(),
        2.0,
        epsilon = 0.2
    );
    assert_eq!(
        run(4.0, 2.0)?.lambda(),
        noisy.lambda().map(|lambda| 4.0 * lambda)
    );
    let error =
        |result: &mri::Reconstructed<f32>| image_error(&widen(result.image()), &scan.shaded);
    assert!(error(&noisier) < error(&run(0.1, 4.0)?).min(error(&run(10.0, 4.0)?)));
    Ok(())
}

#[test]
fn a_large_reproducible_run_repeats_and_can_be_cancelled() -> Result<()> {
    let scan = Scan::new(21, 4)?;
    for device in devices() {
        let new = || {
            scan.reconstruction()
                // The default's penalty relaxes over a share of the iterations.
                .method(Method::Wavelet)
                .map_method(MapMethod::LowResolution)
                .reproducible(true)
        };
        let stop = |progress: &larmor::solve::Progress<'_, _>| match progress.iteration {
            5 => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        };
        let cancelled = new().callback(stop).run(&scan.samples, device)?;
        assert_eq!(cancelled.report().unwrap().stop(), Stop::Cancelled);
        assert_eq!(
            cancelled.image(),
            new().iterations(5).run(&scan.samples, device)?.image()
        );
    }
    Ok(())
}

#[test]
fn a_sweep_of_degenerate_scans_gives_finite_images() -> Result<()> {
    let shapes: [&[usize]; 6] = [&[1], &[40], &[1, 1], &[2, 41], &[5, 3], &[1, 9, 20]];
    for (shape, method) in shapes
        .into_iter()
        .flat_map(|shape| METHODS.map(|method| (shape, method)))
    {
        for (count, coils, scale) in [(1, 1, 1.0), (3, 2, 1.0), (200, 3, 1.0), (200, 2, 0.0)] {
            let points = crate::support::random_points(count, shape.len(), 1) * 0.5;
            let k = Trajectory::new(&points, larmor::Units::RadiansPerPixel)?;
            let samples = single(&(matrix(coils, count, 2) * scale));
            let result = Reconstruction::new(shape, &k)
                .method(method)
                .run(&samples, &Device::cpu());
            if coils > 1 && scale > 0.0 && matches!(result, Err(Error::Refused(_))) {
                // Samples of pure noise, with gaps, determine no maps.
                continue;
            }
            let result =
                result.unwrap_or_else(|error| panic!("{shape:?} {method:?} {count}: {error}"));
            assert!(result.image().iter().all(|z| z.is_finite()));
            assert!(scale > 0.0 || result.scale() == 0.0);
        }
    }
    let none = Reconstruction::<f64>::new(&[4, 4], &mri::radial(0, 0)?)
        .run(&Array1::zeros(0), &Device::cpu())?;
    assert_eq!(none.into_image(), ArrayD::zeros(&[4, 4][..]));
    Ok(())
}

#[test]
fn a_large_spike_with_no_weight_changes_nothing() -> Result<()> {
    let (scan, device) = (Scan::new(34, 4)?, Device::cpu());
    let mut weights = scan
        .reconstruction()
        .iterations(0)
        .run(&scan.samples, &device)?
        .weights()?;
    let mut spoilt = scan.samples.clone();
    (weights[96 + 50], spoilt[[2, 96 + 50]]) = (0.0, 1e6.into());
    let run = |samples| {
        scan.reconstruction()
            .weights(&weights)
            .run(samples, &device)
    };
    assert_eq!(run(&spoilt)?.image(), run(&scan.samples)?.image());
    Ok(())
}

#[test]
fn a_large_scan_takes_its_own_maps_back() -> Result<()> {
    let (scan, device) = (Scan::new(34, 8)?, Device::cpu());
    let noise = single(&(matrix(8, 8, 2) * 0.3 + Matrix::eye(8)).dot(&matrix(8, 500, 3)));
    let new = || {
        scan.reconstruction()
            .noise(&noise)
            .virtual_coils(5)
            .run(&scan.samples, &device)
    };
    let maps = new()?.maps()?.unwrap();
    let again = scan
        .reconstruction()
        .noise(&noise)
        .virtual_coils(5)
        .maps(&maps)
        .run(&scan.samples, &device)?;
    assert!(distance(&widen(again.image()), &widen(new()?.image())) < 1e-3);
    Ok(())
}

#[test]
fn a_large_cartesian_scan_of_one_coil_is_denoised() -> Result<()> {
    let rows = (-32..32i32).filter(|row| row.abs() < 8 || (row * row + row / 3) % 5 < 3);
    let points = Vec::from_iter(
        rows.flat_map(|row| (-32..32).map(move |column| [row, column].map(f64::from))),
    );
    let k = Trajectory::new(&Array2::from(points), larmor::Units::CyclesPerFov)?;
    let image = Phantom::new(&[64, 64], 1)?.image::<f64>()?;
    let clean = direct::forward(&[64, 64], &k, &image)?
        .into_shape_with_order((1, k.len()))
        .unwrap();
    for noise in [0.0, 2.0, 8.0] {
        let samples = single(&(&clean + matrix(1, k.len(), 1) * noise));
        let errors = [0.1, 0.3, 1.0, 3.0].map(|strength| {
            let result = Reconstruction::new(&[64, 64], &k)
                .strength(strength)
                .run(&samples, &Device::cpu());
            image_error(&widen(result.unwrap().image()), &image)
        });
        println!("{noise}: {errors:?}");
        assert!(noise < 5.0 || errors[2] < 1.2 * errors.into_iter().fold(1.0, f64::min));
    }
    Ok(())
}
