//! Ordinary scans whose maps are hard to find, with all defaults.

use larmor::mri::{MapEstimator, MapMethod, Method};
use larmor::ndarray::{Array2, Axis};
use larmor::solve::L1;
use larmor::{Hint, Ranks, Trajectory, Units};

use super::subject::{Subject, ellipsoid, fast_devices, head, in_cycles, lines, spiral, spokes};
use super::*;

const SHAPE: [usize; 2] = [64, 64];

#[track_caller]
fn assert_advises<R: std::fmt::Debug>(result: Result<R>, hint: Hint) {
    match result {
        Err(Error::Refused(message)) => assert_eq!(message.advice().next().unwrap().hint, hint),
        other => panic!("{hint:?}: {other:?}"),
    }
}

fn wide_head() -> (Subject, Trajectory) {
    let k = lines(64, |line| line % 2 == 0 || line.abs() <= 12);
    (Subject::new(&SHAPE, 6, |at| head(at, 0.68)), k)
}

#[test]
fn a_large_head_that_wraps_around_takes_a_second_set() -> Result<()> {
    let (subject, k) = wide_head();
    let samples = subject.samples(&k, 0.002)?;
    for device in fast_devices() {
        let result = subject.reconstruction(&k).run(&samples, device)?;
        let one_set = subject.reconstruction(&k).sets(1).run(&samples, device)?;
        let errors = [&result, &one_set].map(|result| subject.error(result.image(), true));
        assert!(
            errors[0] < 0.02 && errors[1] > 3.0 * errors[0],
            "{errors:?}"
        );
        assert!(result.to_string().contains("ESPIRiT, 2 sets"));

        assert_advises(result.maps(), Hint::Sets);
        let sets = result.map_sets()?.unwrap();
        assert_eq!(sets.shape(), [2, 6, 64, 64]);
        let again = subject
            .reconstruction(&k)
            .maps(&sets)
            .run(&samples, device)?;
        assert!(distance(&widen(again.image()), &widen(result.image())) < 2e-3);

        let samples = DeviceArray::from_host(device, &samples)?;
        let estimator = MapEstimator::new(&SHAPE, &k);
        assert_advises(estimator.estimate(&samples), Hint::Sets);
        let estimated = download(&estimator.sets(2).estimate(&samples)?);
        assert!(distance(&estimated, &widen(&sets)) < 1e-2);
        let (first, second) = estimated.view().split_at(Axis(0), 1);
        let overlaps = (first.mapv(|z| z.conj()) * second).sum_axis(Axis(1));
        assert!(overlaps.iter().all(|overlap| overlap.norm() < 1e-3));
    }
    Ok(())
}

#[test]
fn a_large_head_that_wraps_around_suits_every_method() -> Result<()> {
    let (subject, k) = wide_head();
    let samples = subject.samples(&k, 0.002)?;
    for name in ["sense", "wavelet", "tv", "tgv"] {
        let mut job = subject
            .reconstruction(&k)
            .method(name.parse()?)
            .iterations(20);
        let error = subject.error(job.run(&samples, &Device::cpu())?.image(), true);
        assert!(error < 0.03, "{name}: {error}");
    }
    let own = || {
        subject
            .reconstruction(&k)
            .penalty(L1::new(1.0))
            .iterations(20)
    };
    assert_advises(own().run(&samples, &Device::cpu()), Hint::Sets);
    assert!(subject.error(own().sets(2).run(&samples, &Device::cpu())?.image(), true) < 0.03);
    Ok(())
}

#[test]
fn a_large_head_that_wraps_around_takes_a_second_set_of_two_coils_too() -> Result<()> {
    let (subject, k) = (
        Subject::new(&SHAPE, 2, |at| head(at, 0.62)),
        lines(64, |_| true),
    );
    let result = subject
        .reconstruction(&k)
        .run(&subject.samples(&k, 0.002)?, &Device::cpu())?;
    assert!(subject.error(result.image(), true) < 0.01, "{result}");
    let noisy = Subject::new(&SHAPE, 2, |at| head(at, 0.36)).samples(&k, 0.5)?;
    let result = subject
        .reconstruction(&k)
        .iterations(0)
        .run(&noisy, &Device::cpu())?;
    assert_eq!(result.map_sets()?.unwrap().shape()[0], 1);
    Ok(())
}

#[test]
fn a_large_head_that_wraps_around_needs_only_a_few_calibration_lines() -> Result<()> {
    let subject = Subject::new(&SHAPE, 8, |at| head(at, 0.8));
    for reach in [4, 6, 8] {
        let k = lines(64, |line| line % 2 == 0 || line.abs() <= reach);
        let result = subject
            .reconstruction(&k)
            .run(&subject.samples(&k, 0.002)?, &Device::cpu())?;
        let error = subject.error(result.image(), true);
        assert!(error < 0.03, "{reach} to either side: {error}");
    }
    Ok(())
}

#[test]
fn a_large_head_that_wraps_around_is_refused_with_too_few_lines_for_its_gaps() -> Result<()> {
    let subject = Subject::new(&SHAPE, 8, |at| head(at, 0.6));
    let run = |reach: i32| {
        let k = lines(64, |line| line % 3 == 0 || line.abs() <= reach);
        let samples = subject.samples(&k, 0.002)?;
        subject.reconstruction(&k).run(&samples, &Device::cpu())
    };
    assert_advises(run(3), Hint::Maps);
    let error = subject.error(run(4)?.image(), true);
    assert!(error < 0.03, "{error}");
    Ok(())
}

#[test]
fn a_large_noisy_spiral_with_gaps_is_widened_where_the_head_spans_the_image() -> Result<()> {
    let subject = Subject::new(&SHAPE, 8, |at| head(at, 0.53));
    let k = spiral(64, 1.5);
    let samples = subject.samples(&k, 0.05)?;
    let result = subject.reconstruction(&k).run(&samples, &Device::cpu())?;
    let error = subject.error(result.image(), false);
    assert!(error < 0.08, "{error}: {result}");
    Ok(())
}

#[test]
fn a_large_spiral_or_coarse_spokes_with_anatomy_outside_are_solved_on_a_wider_image() -> Result<()>
{
    let dense = spokes(64, 40, 0.0);
    let coarse = in_cycles(dense.points().outer_iter().step_by(2).map(|k| [k[0], k[1]]));
    let patterns = [spiral(64, 1.0), spiral(64, 2.0), coarse];
    for (pattern, k) in patterns.iter().enumerate() {
        for (width, is_outside) in [(0.4, false), (0.6, true)] {
            let subject = Subject::new(&SHAPE, 8, |at| head(at, width));
            let samples = subject.samples(k, 0.002)?;
            // One case shows that the fits run on each device.
            let devices = if pattern == 0 && is_outside {
                usize::MAX
            } else {
                1
            };
            for device in fast_devices().take(devices) {
                let result = subject.reconstruction(k).run(&samples, device)?;
                let error = subject.error(result.image(), false);
                assert!(error < 0.06, "pattern {pattern}, width {width}: {error}");
                assert_eq!(
                    result.to_string().contains("and cropped"),
                    is_outside,
                    "{result}"
                );
            }
        }
    }
    Ok(())
}

#[test]
fn one_coil_cannot_unfold_a_large_spiral_whose_turns_are_too_far_apart() -> Result<()> {
    let subject = Subject::new(&SHAPE, 1, |at| head(at, 0.36));
    let run = |pitch, method: Option<Method>| {
        let k = spiral(64, pitch);
        let job = subject.reconstruction(&k);
        let mut job = method
            .into_iter()
            .fold(job, |job, method| job.method(method));
        job.run(&subject.samples(&k, 0.002)?, &Device::cpu())
    };
    assert!(subject.error(run(1.0, None)?.image(), false) < 0.06);
    assert_advises(run(2.0, None), Hint::Method);
    run(2.0, Some(Method::Gridding))?;
    Ok(())
}

#[test]
fn a_large_noisy_or_empty_slice_with_a_sparse_centre_is_not_refused() -> Result<()> {
    let k = spokes(64, 8, 0.0);
    for brightness in [1.0, 0.0] {
        let subject = Subject::new(&SHAPE, 6, |at| brightness * head(at, 0.36));
        let result = subject
            .reconstruction(&k)
            .iterations(0)
            .run(&subject.samples(&k, 0.15)?, &Device::cpu())?;
        assert!(result.to_string().contains("NLINV"));
    }
    Ok(())
}

#[test]
fn a_large_noisy_head_that_fits_needs_no_second_set() -> Result<()> {
    let k = lines(64, |_| true);
    for coils in [4, 8] {
        let samples =
            Subject::new(&SHAPE, coils, |at| head(at.map(|at| 1.5 * at), 0.36)).samples(&k, 0.2)?;
        let result = larmor::mri::Reconstruction::new(&SHAPE, &k)
            .iterations(0)
            .run(&samples, &Device::cpu())?;
        assert_eq!(result.map_sets()?.unwrap().shape()[0], 1);
    }
    Ok(())
}

#[test]
fn a_large_undersampled_spiral_of_one_coil_is_no_worse_than_with_wavelets() -> Result<()> {
    let (subject, k) = (
        Subject::new(&SHAPE, 1, |at| head(at, 0.36)),
        spiral(64, 1.6),
    );
    let samples = subject.samples(&k, 0.002)?;
    let [dct, wavelet] = [Method::Dct, Method::Wavelet].map(|method| {
        let result = subject
            .reconstruction(&k)
            .method(method)
            .run(&samples, &Device::cpu());
        subject.error(result.unwrap().image(), false)
    });
    assert!(dct < wavelet, "{dct} {wavelet}");
    Ok(())
}

#[test]
fn a_large_faint_object_beside_a_bright_one_keeps_its_brightness() -> Result<()> {
    let faint = |at| ellipsoid(at, [0.33, 0.05, 0.0], [0.07; 3]);
    let k = spokes(64, 101, 0.0);
    for share in [0.02, 0.004] {
        let subject = Subject::new(&SHAPE, 6, |at| {
            ellipsoid(at, [-0.2, 0.0, 0.0], [0.2; 3]) + share * faint(at)
        });
        let (samples, truth) = (subject.samples(&k, 1e-4)?, subject.truth(false));
        let inside = Subject::new(&SHAPE, 1, faint)
            .truth(false)
            .mapv(|z| f64::from(z.re > 0.9));
        for device in fast_devices() {
            let image = widen(subject.reconstruction(&k).run(&samples, device)?.image());
            let total = |image: &Exact| (image.mapv(Complex::norm) * &inside).sum();
            let ratio = total(&image) / total(&truth);
            assert!((ratio - 1.0).abs() < 0.1, "{share}: {ratio}");
        }
    }
    Ok(())
}

#[test]
fn a_large_body_outside_the_field_of_view_is_solved_for_and_cropped() -> Result<()> {
    let arm = |at| ellipsoid(at, [0.1, 0.72, 0.0], [0.15, 0.12, 1.0]);
    let subject = Subject::new(&SHAPE, 6, |at| head(at, 0.56) + arm(at));
    let k = spokes(64, 101, 0.0);
    let samples = subject.samples(&k, 0.002)?;
    for device in fast_devices() {
        let result = subject.reconstruction(&k).run(&samples, device)?;
        assert!(result.to_string().contains("solved on 64x112"), "{result}");
        let maps = result.maps()?.unwrap();
        let given = subject
            .reconstruction(&k)
            .maps(&maps)
            .run(&samples, device)?;
        let errors = [&result, &given].map(|result| subject.error(result.image(), false));
        assert!(errors[0] < 0.02 && errors[1] < 0.025, "{errors:?}");
    }
    let own = subject
        .reconstruction(&k)
        .penalty(L1::new(1.0))
        .run(&samples, &Device::cpu());
    assert_advises(own, Hint::Shape);

    // Neither noise nor an object that nearly fills the field of view widens it.
    let samples = Subject::new(&SHAPE, 6, |at| head(at, 0.48)).samples(&k, 0.3)?;
    let result = subject
        .reconstruction(&k)
        .iterations(0)
        .run(&samples, &Device::cpu())?;
    assert!(!result.to_string().contains("solved on"));
    Ok(())
}

#[test]
fn a_large_empty_slice_of_one_coil_is_not_widened() -> Result<()> {
    let k = spokes(64, 89, 0.0);
    for seed in 0..10 {
        let noise = random::<f32>(&[1, k.len()], seed);
        let result = larmor::mri::Reconstruction::new(&SHAPE, &k)
            .iterations(0)
            .run(&noise, &Device::cpu())?;
        assert!(!result.to_string().contains("solved on"), "{result}");
    }
    Ok(())
}

#[test]
fn a_large_body_that_fills_the_readouts_or_touches_both_borders_is_solved_on_a_wider_image()
-> Result<()> {
    let k = spokes(64, 34, 0.0);
    let arms =
        |[y, x, z]: [f64; 3]| 2.0 * ellipsoid([y, x.abs(), z], [0.1, 0.47, 0.0], [0.1, 0.045, 1.0]);
    let subjects = [
        Subject::new(&SHAPE, 8, |at| {
            ellipsoid(at, [0.0; 3], [0.4, 0.92, 1.0]) + head(at, 0.4)
        }),
        Subject::new(&SHAPE, 8, |at| head(at, 0.36) + arms(at)),
    ];
    for (subject, shape) in subjects.iter().zip(["on 64x128", "on 64x80"]) {
        let samples = subject.samples(&k, 0.002)?;
        let result = subject.reconstruction(&k).run(&samples, &Device::cpu())?;
        let error = subject.error(result.image(), false);
        assert!(result.to_string().contains(shape), "{result}");
        assert!(error < 0.05, "{shape}: {error}");
    }
    Ok(())
}

#[test]
fn a_large_scan_with_a_sparse_centre_gets_its_maps_by_nlinv() -> Result<()> {
    let few_lines = lines(64, |line| line % 3 == 0 || line.abs() <= 1);
    for (k, coils, most) in [
        (spiral(64, 3.0), 8, 0.05),
        (spiral(64, 2.0), 18, 0.04),
        (few_lines, 8, 0.03),
        (lines(64, |line| line % 3 == 0 || line.abs() <= 3), 8, 0.02),
        (spokes(64, 101, 2.2), 8, 0.15),
    ] {
        let subject = Subject::new(&SHAPE, coils, |at| head(at, 0.36));
        let samples = subject.samples(&k, 0.002)?;
        for device in fast_devices() {
            let result = subject.reconstruction(&k).run(&samples, device)?;
            let error = subject.error(result.image(), false);
            assert!(error < most, "{error} for {} samples", k.len());
            assert!(result.to_string().contains("NLINV"));
            assert!(result.notes().iter().all(|note| !note.is_warning));
        }
    }
    Ok(())
}

#[test]
fn a_large_volume_with_a_sparse_centre_gets_its_maps_by_nlinv() -> Result<()> {
    let (planar, subject) = (
        spiral(24, 2.5),
        Subject::new(&[24, 24, 12], 6, |at| head(at, 0.36)),
    );
    let points = Array2::from_shape_fn((12 * planar.len(), 3), |(sample, axis)| match axis {
        2 => (sample / planar.len()) as f64 - 6.0,
        _ => planar.points()[[sample % planar.len(), axis]],
    });
    let k = Trajectory::new(&points, Units::CyclesPerFov)?;
    let samples = subject.samples(&k, 0.002)?;
    let from_full_scan = {
        let full = Array2::from_shape_fn((24 * 24 * 12, 3), |(cell, axis)| {
            [cell / 288, cell / 12 % 24, cell % 12][axis] as f64 - [12.0, 12.0, 6.0][axis]
        });
        let full = Trajectory::new(&full, Units::CyclesPerFov)?;
        let mut calibration = subject.reconstruction(&full).iterations(0);
        calibration
            .run(&subject.samples(&full, 0.0)?, &Device::cpu())?
            .map_sets()?
            .unwrap()
    };
    for device in fast_devices() {
        let result = subject.reconstruction(&k).run(&samples, device)?;
        assert!(result.to_string().contains("NLINV"));
        let calibrated = subject
            .reconstruction(&k)
            .maps(&from_full_scan)
            .run(&samples, device)?;
        let errors = [&result, &calibrated].map(|result| subject.error(result.image(), false));
        println!("{device}: {errors:.4?}");
        assert!(errors[0] < 1.15 * errors[1], "{errors:?}");
    }
    Ok(())
}

#[test]
fn a_large_full_scan_can_ask_for_nlinv() -> Result<()> {
    let (subject, k) = (
        Subject::new(&SHAPE, 4, |at| head(at, 0.36)),
        lines(64, |_| true),
    );
    let mut job = subject.reconstruction(&k).map_method(MapMethod::Nlinv);
    let result = job.run(&subject.samples(&k, 0.002)?, &Device::cpu())?;
    assert!(result.to_string().contains("maps     NLINV\n") && !result.has_doubtful_maps());
    assert!(subject.error(result.image(), false) < 0.01);
    Ok(())
}

#[test]
fn a_sweep_of_scans_that_leave_the_image_open_is_refused() -> Result<()> {
    let every = |step: i32| lines(64, move |line| line % step == 0);
    let subject = Subject::new(&SHAPE, 6, |at| head(at, 0.36));
    for k in [every(2), every(3), spokes(64, 101, 6.0)] {
        let samples = subject.samples(&k, 0.1)?;
        for device in fast_devices() {
            assert_advises(subject.reconstruction(&k).run(&samples, device), Hint::Maps);
        }
    }
    let (k, subject) = (every(2), Subject::new(&SHAPE, 1, |at| head(at, 0.36)));
    let samples = subject.samples(&k, 0.002)?;
    assert_advises(
        subject.reconstruction(&k).run(&samples, &Device::cpu()),
        Hint::Method,
    );
    subject
        .reconstruction(&k)
        .method(Method::Gridding)
        .run(&samples, &Device::cpu())?;
    Ok(())
}

#[test]
fn a_sweep_of_hard_scans_gives_the_same_image_on_ranks_and_under_a_memory_limit() -> Result<()> {
    // Maps take as much memory at any size, so these must be large for the solver to need more.
    let of_radius = |radius| Subject::new(&[128, 128], 6, |at| head(at, radius));
    for (subject, k) in [
        (
            of_radius(0.68),
            lines(128, |line| line % 2 == 0 || line.abs() <= 12),
        ),
        (of_radius(0.7), spokes(128, 201, 0.0)),
        (of_radius(0.36), spiral(128, 2.0)),
    ] {
        let samples = subject.samples(&k, 0.002)?;
        let job = || subject.reconstruction(&k).iterations(10);
        for device in fast_devices() {
            let counted = device.with_memory_limit(1 << 60);
            let run = |device: &Device| pool_of(2).install(|| job().run(&samples, device));
            let expected = widen(run(&counted)?.image());
            let limited = device.with_memory_limit(counted.peak_bytes() * 4 / 5);
            let mut images = vec![run(&limited)?.into_image()];
            images.extend(Ranks::run_threads(2, |ranks| {
                let own = samples.slice_axis(Axis(0), ranks.share(6).into());
                Result::Ok(job().ranks(ranks).run(&own, device)?.into_image())
            })?);
            for image in images {
                let gap = distance(&widen(&image), &expected);
                assert!(gap < 2e-3, "{gap} on {device} for {} samples", k.len());
            }
        }
    }
    Ok(())
}
