//! Plans, operators and reconstructions under a memory limit.

use larmor::linalg::{Operator, adjointness_error};
use larmor::mri::{Density, MapEstimator, Sense};
use larmor::solve::LeastSquares;
use larmor::{Interpolator, Normal, Nufft, Units, direct};

use super::*;
use crate::reconstruction::subject::fast_devices;
use crate::support::random_points;

#[track_caller]
fn assert_refused<R>(result: Result<R>, limit: u64) -> u64 {
    match result.map(drop) {
        Err(Error::OutOfMemory {
            needed, available, ..
        }) if available == limit && needed > limit => needed,
        other => panic!("{other:?} under {limit}"),
    }
}

#[test]
fn limits_nest_and_count_what_is_made_through_them() -> Result<()> {
    for device in devices() {
        let outer = device.with_memory_limit(1000);
        let inner = outer.with_memory_limit(600);
        let mut held = DeviceArray::<f32>::zeros(&inner, &[100])?;
        assert_eq!(assert_refused(held.try_clone(), 600), 800);
        let other = DeviceArray::<f32>::zeros(&outer, &[125])?;
        assert_eq!(
            assert_refused(DeviceArray::<f32>::zeros(&inner, &[40]), 1000),
            1060
        );
        assert_eq!(
            [
                inner.available_bytes()?,
                inner.peak_bytes(),
                outer.peak_bytes()
            ],
            [100, 400, 900]
        );
        assert_eq!(inner, *device);
        held.assign(&DeviceArray::zeros(device, &[100])?)?;
        drop((held, other));
        assert_eq!(
            [inner.available_bytes()?, outer.available_bytes()?],
            [600, 1000]
        );
    }
    Ok(())
}

#[test]
fn a_sweep_of_plans_runs_in_the_memory_that_they_state() -> Result<()> {
    let scattered =
        |samples, ndim| Trajectory::new(&random_points(samples, ndim, 1), Units::RadiansPerPixel);
    let (line, plane, volume) = (
        scattered(500, 1)?,
        mri::golden_angle(300, 64)?,
        scattered(2000, 3)?,
    );
    let builders = [
        (&plane, Nufft::<f32>::builder(&[30, 41], &plane).batch(11)),
        (
            &plane,
            Nufft::builder(&[64, 64], &plane)
                .batch(3)
                .reproducible(true),
        ),
        (
            &line,
            Nufft::builder(&[9000], &line).grid(&[13_499]).batch(2),
        ),
        (
            &volume,
            Nufft::builder(&[20, 9, 16], &volume)
                .batch(5)
                .interpolator(Interpolator::MinMax),
        ),
    ];
    for device in devices() {
        for (k, builder) in builders
            .iter()
            .take(if is_emulated(device) { 1 } else { 4 })
        {
            let watched = counted(device);
            let needed = builder.needed_bytes(&watched)?;
            assert_eq!(watched.peak_bytes(), 0);
            let limited = device.with_memory_limit(needed);
            let nufft = builder.build(&limited)?;
            let samples = random::<f32>(&[nufft.batch(), k.len()], 1);
            let mut images = DeviceArray::zeros(device, &nufft.input_shape())?;
            nufft.adjoint_into(&DeviceArray::from_host(device, &samples)?, &mut images)?;
            let exact = direct::adjoint(nufft.shape(), k, &samples)?;
            assert!(
                norm(&(widen(&images.to_host()?) - &exact)) <= 1e-4 * norm(&exact),
                "{nufft:?}"
            );
            assert!(
                limited.peak_bytes() > needed / 3,
                "{} of {needed}",
                limited.peak_bytes()
            );
            assert_eq!(
                assert_refused(
                    builder.build(&device.with_memory_limit(needed / 4)),
                    needed / 4
                ),
                needed
            );
        }
    }
    Ok(())
}

#[test]
fn a_large_prime_axis_counts_its_tables_and_one_line_of_scratch() -> Result<()> {
    let prime = 200_003;
    let k = Trajectory::new(&random_points(50, 1, 1), Units::RadiansPerPixel)?;
    let builder = Nufft::<f64>::builder(&[100_000], &k).grid(&[prime]);
    let [one, many] =
        [1, 16].map(|threads| pool_of(threads).install(|| builder.needed_bytes(&Device::cpu())));
    let (one, many, line) = (one?, many?, 16 * prime as u64);
    assert!(many < one + line, "{one} on one thread, and {many} on 16");

    let limited = Device::cpu().with_memory_limit(many);
    let samples = random::<f64>(&[k.len()], 1);
    let image = pool_of(16).install(|| {
        let nufft = builder.build(&limited)?;
        let mut image = DeviceArray::zeros(&Device::cpu(), &nufft.input_shape())?;
        nufft.adjoint_into(
            &DeviceArray::from_host(&Device::cpu(), &samples)?,
            &mut image,
        )?;
        image.to_host()
    })?;
    let exact = direct::adjoint(&[100_000], &k, &samples)?;
    assert!(norm(&(image - &exact)) <= 1e-9 * norm(&exact));
    // The grid, a line and its scratch take at most 7 lines. The rest is tables.
    assert!(limited.peak_bytes() > 8 * line, "{}", limited.peak_bytes());
    Ok(())
}

#[test]
fn a_large_batch_of_host_arrays_passes_through_less_memory_than_it_takes() -> Result<()> {
    on_two_threads(|| {
        let k = mri::golden_angle(9, 64)?;
        let (images, samples) = (
            random::<f32>(&[53, 30, 41], 1),
            random::<f32>(&[53, k.len()], 2),
        );
        let exact = [
            direct::forward(&[30, 41], &k, &images)?,
            direct::adjoint(&[30, 41], &k, &samples)?,
        ];
        for device in devices() {
            let builder = Nufft::builder(&[30, 41], &k).batch(53);
            let limit = builder.needed_bytes(device)? + 150_000;
            assert!(limit < 8 * (images.len() + samples.len()) as u64);
            let nufft = builder.build(&device.with_memory_limit(limit))?;
            for (actual, exact) in [nufft.forward(&images)?, nufft.adjoint(&samples)?]
                .iter()
                .zip(&exact)
            {
                assert!(
                    norm(&(widen(actual) - exact)) <= 1e-4 * norm(exact),
                    "{device}"
                );
            }
        }
        Ok(())
    })
}

#[test]
fn a_large_toeplitz_kernel_and_weights_are_made_in_less_memory_than_all_lags_take() -> Result<()> {
    on_two_threads(|| {
        let (shape, k) = ([48, 45, 50], mri::radial_3d(100, 50)?);
        let x = random::<f32>(&shape, 4);
        let results = |device: &Device| {
            let weights = Density::new(&shape, &k)
                .iterations(2)
                .weights::<f32>(device)?
                .to_host()?;
            let normal = Normal::builder(&shape, &k).toeplitz(true).build(device)?;
            Result::Ok([weights.mapv(Complex32::from), normal.apply(&x)?])
        };
        let plain = results(&Device::cpu())?;
        for device in devices().iter().filter(|device| !is_emulated(device)) {
            // All lags are eight images, their grid is at least eleven, and the spectrum four.
            let limited = results(&device.with_memory_limit(22 * 8 * x.len() as u64))?;
            for (actual, expected) in limited.iter().zip(&plain) {
                assert_close(actual, expected, 1e-4, device);
            }
        }
        Ok(())
    })
}

#[test]
fn a_large_sense_problem_is_solved_in_less_memory_than_its_maps() -> Result<()> {
    on_two_threads(|| {
        let (shape, k, coils) = ([64, 60], mri::golden_angle(40, 96)?, 61);
        let phantom = Phantom::new(&shape, coils)?;
        let on_host = |values: &ArrayD<Complex32>| DeviceArray::from_host(&Device::cpu(), values);
        let maps = std::sync::Arc::new(on_host(&phantom.maps()?)?);
        let y = on_host(&phantom.samples(&k)?.into_dyn())?;
        let weights = Density::new(&shape, &k)
            .weights::<f32>(&Device::cpu())?
            .to_host()?;
        let solve = |device: &Device| {
            let nufft = Nufft::builder(&shape, &k)
                .batch(coils)
                .tolerance(1e-5)
                .build(device)?;
            let sense = Sense::from_device_maps(nufft, maps.clone())?;
            let (weights, mut x) = (
                DeviceArray::from_host(device, &weights)?,
                DeviceArray::zeros(device, &shape)?,
            );
            let solver = LeastSquares::new(&sense).weights(&weights).lambda(0.05);
            solver.iterations(10).solve(&y, &mut x)?;
            Result::Ok((x.to_host()?, sense.nufft().batch()))
        };
        let (plain, batch) = solve(&Device::cpu())?;
        assert_eq!(batch, coils);
        for device in fast_devices() {
            let limit = 8 * maps.len() as u64 * 9 / 10;
            for limit in
                [limit, 4 * limit]
                    .into_iter()
                    .take(if is_emulated(device) { 1 } else { 2 })
            {
                let (image, batch) = solve(&device.with_memory_limit(limit))?;
                assert!(batch < coils / 4);
                assert_close(&image, &plain, 1e-4, (device, limit));
            }
            assert_refused(solve(&device.with_memory_limit(limit / 8)), limit / 8);
        }
        Ok(())
    })
}

#[test]
fn a_sweep_of_encodings_in_groups_equals_the_whole() -> Result<()> {
    on_two_threads(|| {
        let scan = Scan::new(Case::Frames, 7)?;
        let still = Encoding::builder(&SHAPE, &scan.k)
            .maps(&scan.maps)
            .tolerance(1e-5);
        let builders = [
            still.clone(),
            still.clone().off_resonance(&scan.field),
            still.clone().frames(&scan.frames),
            still.frames(&scan.frames).basis(&scan.basis),
        ];
        let weights = random::<f32>(&[7, scan.k.len()], 5).mapv(|z| z.norm());
        let results = |encoding: &Encoding<f32>, device: &Device| {
            let x = DeviceArray::from_host(device, &random(&encoding.input_shape(), 6))?;
            let (mut y, mut out) = (
                DeviceArray::from_host(device, &scan.samples)?,
                x.zeros_like()?,
            );
            encoding.adjoint_into(&y, &mut out)?;
            let mut results = vec![out.to_host()?];
            for weights in [weights.view(), weights.index_axis(Axis(0), 0)] {
                let weights = DeviceArray::from_host(device, &weights)?;
                encoding
                    .normal(Some(&weights))?
                    .forward_into(&x, &mut out)?;
                results.extend([
                    out.to_host()?,
                    encoding.back_project(&y, Some(&weights))?.to_host()?,
                ]);
            }
            encoding.forward_into(&x, &mut y)?;
            results.push(y.to_host()?);
            Result::Ok(results)
        };
        for device in devices() {
            for (index, builder) in
                builders
                    .iter()
                    .enumerate()
                    .take(if is_emulated(device) { 1 } else { 4 })
            {
                let plain = results(&builder.build(&Device::cpu())?, &Device::cpu())?;
                let encoding = in_groups(builder, device, 1.5e6);
                for (actual, expected) in results(&encoding, device)?.iter().zip(&plain) {
                    assert_close(actual, expected, 2e-5, (index, device));
                }
                assert!(adjointness_error(&encoding)? < 1e-5);
            }
        }
        Ok(())
    })
}

#[test]
fn large_maps_are_estimated_in_less_memory_than_they_take() -> Result<()> {
    on_two_threads(|| {
        let (shape, k) = ([400, 375], mri::golden_angle(60, 600)?);
        let phantom = Phantom::new(&shape, 9)?;
        let samples = DeviceArray::from_host(&Device::cpu(), &phantom.samples::<f32>(&k)?)?;
        // Samples without noise say nothing of the maps where there is no object.
        let object = phantom.image::<f32>()?;
        let estimator = MapEstimator::new(&shape, &k);
        let plain = estimator.estimate(&samples)?.to_host()?;
        for device in devices() {
            let maps = estimator.estimate_on(
                &samples,
                &device.with_memory_limit(8 * plain.len() as u64 * 9 / 10),
            )?;
            assert_eq!(*maps.device(), Device::cpu());
            assert_refused(
                estimator.estimate_on(&samples, &device.with_memory_limit(2_000_000)),
                2_000_000,
            );
            assert_close(
                &(maps.to_host()? * &object),
                &(&plain * &object),
                1e-4,
                device,
            );
        }
        Ok(())
    })
}

#[test]
fn a_sweep_of_limits_gives_the_same_image_until_it_names_the_need() -> Result<()> {
    on_two_threads(|| {
        for device in devices() {
            for &case in cases(device) {
                let (scan, roomy) = (Scan::new(case, 7)?, counted(&Device::cpu()));
                let plain = scan.run(&Ranks::single(), &roomy)?;
                // How far down a device gets depends on its kind. An emulated one compiles for each limit,
                // so it stops at the first that divides the coils.
                let steps = if is_emulated(device) { 2..30 } else { 0..30 };
                let (mut refusals, mut has_divided) = (0, false);
                for limit in
                    steps.map(|step| (2.0 * roomy.peak_bytes() as f64 * 0.7f64.powi(step)) as u64)
                {
                    if has_divided && is_emulated(device) {
                        break;
                    }
                    let result = scan.run(&Ranks::single(), &device.with_memory_limit(limit));
                    if result.is_err() || refusals > 0 {
                        assert_refused(result, limit);
                        refusals += 1;
                        if refusals == 3 {
                            break;
                        }
                        continue;
                    }
                    let result = result?;
                    has_divided |= result.to_string().contains("at a time");
                    assert_close(
                        result.image(),
                        plain.image(),
                        PIPELINE_TOLERANCE,
                        (case, device, limit),
                    );
                    if let Some(maps) = result.maps()? {
                        assert_close(
                            &maps,
                            &plain.maps()?.unwrap(),
                            PIPELINE_TOLERANCE,
                            (case, device, limit),
                        );
                    }
                }
                assert!(
                    has_divided && (refusals > 0 || is_emulated(device)),
                    "{case:?} on {device} after {refusals} refusals"
                );
            }
        }
        Ok(())
    })
}

#[test]
fn a_large_reproducible_run_depends_on_its_limit_but_not_on_what_is_free() -> Result<()> {
    on_two_threads(|| {
        let scan = Scan::new(Case::GivenMaps, 7)?;
        for device in devices().iter().filter(|device| !is_emulated(device)) {
            let device = device.with_memory_limit(6_000_000);
            let run = || {
                let job = Reconstruction::new(&SHAPE, &scan.k)
                    .virtual_coils(5)
                    .iterations(4);
                job.reproducible(true)
                    .run(&scan.samples, &device)
                    .map(Reconstructed::into_image)
            };
            let first = run()?;
            let _held = DeviceArray::<f32>::zeros(&device, &[750_000])?;
            assert_eq!(run()?, first);
        }
        Ok(())
    })
}
