//! Input that is refused before the long work, and input of an unusual scale.

use std::ops::ControlFlow;

use ndarray::{Array4, s};

use super::*;
use crate::Device;
use crate::mri::{Method, Reconstruction};
use crate::scan::{BareTrajectory, Event, Settings};

fn slices(count: usize) -> (Array4<Complex32>, Hints) {
    let one = radial_samples(3);
    let hints = Hints {
        coil_axis: Some(1),
        ..radial_hints()
    };
    let all = one.broadcast((count, 3, SPOKES, READOUT)).unwrap();
    (all.to_owned(), hints)
}

/// Its refusal, which must come before any progress.
#[track_caller]
fn refusal_at_once(scan: &Scan, settings: &Settings) -> String {
    let job = scan.job(settings).observer(|event| match event {
        Event::Progress(fraction) if fraction > 0.0 => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    match job.reconstruct(&Device::cpu()) {
        Err(Error::Refused(message)) => message.to_string(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_bad_sample_in_the_last_of_many_images_is_named_on_opening() {
    let (samples, hints) = slices(300);
    for (bad, word) in [
        (f64::NAN, "NaN"),
        (f64::NEG_INFINITY, "-inf"),
        (1e300, "1e300"),
    ] {
        let mut samples = samples.mapv(crate::scalar::widened);
        samples[[299, 2, 1, 5]].im = bad;
        let text = refusal(samples, &hints);
        let place = format!("[299, 2, 1, 5]: sample 37 of coil 2 in image 299 is {word}");
        assert!(text.contains(&place), "{text}");
    }
}

#[test]
fn a_bad_map_of_the_last_image_is_refused_at_once() {
    let (samples, hints) = slices(30);
    let mut maps = Array4::<f32>::ones((30, 3, SIDE, SIDE));
    maps[[29, 1, 4, 2]] = f32::NAN;
    let settings = Settings {
        maps: Some(maps.into()),
        ..Settings::default()
    };
    let text = refusal_at_once(&Scan::open(samples, &hints).unwrap(), &settings);
    assert!(text.contains("NaN at [29, 1, 4, 2]"), "{text}");
}

#[test]
fn a_stray_coordinate_does_not_set_the_shape() {
    let mut points = spokes();
    let samples = ndarray::concatenate![Axis(1), radial_samples(2), radial_samples(2)];
    points = ndarray::concatenate![Axis(0), points, points];
    for stray in [1e6, -300.0] {
        points[[3, 4, 1]] = stray;
        let mut hints = Hints {
            trajectory: Some(points.clone().into()),
            ..radial_hints()
        };
        assert!(refusal(samples.clone(), &hints).contains("sample 100 lies"));
        hints.shape = Some(vec![SIDE]);
        let scan = Scan::open(samples.clone(), &hints).unwrap();
        let images = scan
            .reconstruct(&Settings::default(), &Device::cpu())
            .unwrap();
        let warning = images.notes().iter().find(|note| note.is_warning);
        assert!(warning.unwrap().to_string().contains("1 of 768 samples"));
    }
}

#[test]
fn an_image_far_too_large_for_its_samples_is_refused_at_once() {
    let cpu = Device::cpu();
    let hints = Hints {
        shape: Some(vec![12000]),
        ..radial_hints()
    };
    let scan = Scan::open(radial_samples(2), &hints).unwrap();
    assert!(refusal_at_once(&scan, &Settings::default()).contains("12000x12000"));
    let bare = BareTrajectory::open(&hints).unwrap();
    assert_eq!(advice(bare.density_weights(false, &cpu)), [Hint::Shape]);
    let mut job = Reconstruction::new(&[12000; 2], bare.trajectory());
    assert_eq!(advice(job.run(&radial_samples(2), &cpu)), [Hint::Shape]);
}

#[test]
fn cycles_per_metre_are_not_cropped_as_if_they_were_per_field_of_view() {
    let hints = Hints {
        trajectory: Some((spokes() / 0.2).into()),
        shape: Some(vec![SIDE]),
        ..radial_hints()
    };
    let scan = Scan::open(radial_samples(2), &hints).unwrap();
    assert!(refusal_at_once(&scan, &Settings::default()).contains("cycles-per-metre"));
}

#[test]
fn the_scale_of_given_maps_only_scales_the_image() {
    let scan = Scan::open(radial_samples(3), &radial_hints()).unwrap();
    let maps = Phantom::new(&[SIDE; 2], 3).unwrap().maps::<f32>().unwrap();
    for method in [
        Method::Gridding,
        Method::Sense,
        Method::Wavelet,
        Method::TotalVariation,
    ] {
        let image = |scale: f32| {
            let settings = Settings {
                maps: Some((&maps * scale).into()),
                method: Some(method),
                iterations: 20,
                ..Settings::default()
            };
            scan.reconstruct(&settings, &Device::cpu())
                .unwrap()
                .into_array()
                * scale
        };
        let expected = image(1.0);
        let energy = |x: &ArrayD<Complex32>| x.iter().map(Complex32::norm_sqr).sum::<f32>();
        assert!(
            expected
                .slice(s![SIDE / 2, ..])
                .iter()
                .any(|z| z.norm() > 0.1)
        );
        for scale in [1e-20, 2e-3, 500.0, 1e20] {
            let error = (energy(&(image(scale) - &expected)) / energy(&expected)).sqrt();
            assert!(error < 1e-3, "{method:?} at {scale}: {error}");
        }
    }
}
