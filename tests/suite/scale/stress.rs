//! Long runs, many threads, and arguments at the edges of what the types allow.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use larmor::linalg::Operator;
use larmor::mri::{Density, Encoding, MapEstimator};
use larmor::{Normal, Nufft, Units};

use super::*;

#[test]
fn a_large_number_of_transforms_takes_no_more_memory_than_the_first() -> Result<()> {
    let k = mri::golden_angle(5, 16)?;
    for device in devices() {
        let device = counted(device);
        let nufft = Nufft::<f32>::builder(&[12, 10], &k)
            .batch(3)
            .build(&device)?;
        let images = random(&[3, 12, 10], 1);
        let first = nufft.adjoint(&nufft.forward(&images)?)?;
        let peak = device.peak_bytes();
        for _ in 0..5000 {
            assert_close(
                &nufft.adjoint(&nufft.forward(&images)?)?,
                &first,
                1e-6,
                &device,
            );
        }
        assert_eq!(device.peak_bytes(), peak);
    }
    Ok(())
}

#[test]
fn a_large_number_of_threads_shares_one_streaming_encoding() -> Result<()> {
    let (k, maps) = (mri::golden_angle(5, 16)?, random::<f32>(&[99, 40, 33], 1));
    let maps = std::sync::Arc::new(DeviceArray::from_host(&Device::cpu(), &maps)?);
    let builder = Encoding::builder(&SHAPE, &k)
        .device_maps(maps)
        .tolerance(1e-5);
    let apply = |encoding: &Encoding<f32>, device: &Device, seed| {
        let x = DeviceArray::from_host(device, &random(&SHAPE, seed))?;
        let mut y = DeviceArray::zeros(device, &encoding.output_shape())?;
        encoding.forward_into(&x, &mut y).and_then(|()| y.to_host())
    };
    let plain = builder.build(&Device::cpu())?;
    for device in devices() {
        // What is enough depends on the device, and on the CPU's number of threads.
        let limits = (0..40).map(|step| (5e5 * 1.2f64.powi(step)) as u64);
        let mut encodings =
            limits.flat_map(|limit| builder.build(&device.with_memory_limit(limit)));
        let encoding = encodings
            .find(|encoding| encoding.coils_at_once() > 1)
            .unwrap();
        assert!(encoding.coils_at_once() < 99);
        Ranks::run_threads(4, |thread| {
            let seed = thread.rank() as u64;
            assert_close(
                &apply(&encoding, device, seed)?,
                &apply(&plain, &Device::cpu(), seed)?,
                2e-5,
                device,
            );
            Result::Ok(())
        })?;
    }
    Ok(())
}

/// Mostly the first.
fn pick<V: Clone>(rng: &mut Rng, values: &[V]) -> V {
    values[if rng.u8(..4) > 0 {
        0
    } else {
        rng.usize(..values.len())
    }]
    .clone()
}

/// The calls that succeed, for one draw of the arguments.
fn call_everything(rng: &mut Rng) -> Result<usize> {
    let shape =
        Vec::from_iter((0..rng.usize(1..=3)).map(|_| pick(rng, &[6, 1, 2, 3, 0, 7, 1 << 33])));
    let (count, coils) = (pick(rng, &[48, 0, 1, 2, 7]), pick(rng, &[2, 0, 1, 5]));
    let reach = pick(rng, &[3.0, 0.0, 1e-300, 1e6, 1e300]);
    let points =
        Array2::from_shape_simple_fn((count, shape.len()), || reach * (2.0 * rng.f64() - 1.0));
    let units = pick(
        rng,
        &[
            Units::CyclesPerFov,
            Units::RadiansPerPixel,
            Units::CyclesPerPixel,
        ],
    );
    let k = Trajectory::new(&points, units)?;
    let device = &Device::cpu().with_memory_limit(pick(rng, &[1 << 28, 0, 3000, 30_000, 100_000]));
    let scales = [1.0, 0.0, 1e-40, 1e-25, 1e25, 3e38, f32::NAN];
    let samples = matrix(coils, count, rng.u64(..)) * pick(rng, &scales);
    let small = Vec::from_iter(
        [coils]
            .into_iter()
            .chain(shape.iter().map(|&length| length.min(7))),
    );
    let maps = random::<f32>(&small, rng.u64(..)) * pick(rng, &scales);
    let weights = Array1::from_elem(count, pick(rng, &scales));
    let noise = matrix(coils, pick(rng, &[20, 0, 1]), 2) * pick(rng, &scales);
    let basis = matrix(3, pick(rng, &[2, 0, 1]), 3) * pick(rng, &scales);
    let frames = Frames::consecutive(count, count / 3).ok();
    let hertz = ArrayD::from_shape_simple_fn(&small[1..], || 50.0 * rng.f64());
    let field = OffResonance::new(&hertz, &Array1::from_elem(count, pick(rng, &[1e-3, 0.0]))).ok();
    let (tolerance, reproducible) = (pick(rng, &[1e-4, 0.0, 1e-30, 0.99, f64::NAN]), rng.bool());

    let methods = [
        Method::Gridding,
        Method::Sense,
        Method::Wavelet,
        Method::TotalVariation,
        Method::TemporalVariation,
        Method::LocallyLowRank,
    ];
    let mut job = (Reconstruction::new(&shape, &k).reproducible(reproducible))
        .iterations(pick(rng, &[2, 0]))
        .strength(pick(rng, &[1.0, 0.0, 1e300, f64::NAN]));
    let mut encoding = Encoding::builder(&shape, &k)
        .maps(&maps)
        .tolerance(tolerance);
    for setting in (0..9).filter(|_| rng.u8(..4) == 0).collect::<Vec<_>>() {
        (job, encoding) = match (setting, &frames, &field) {
            (0, ..) => (job.method(methods[rng.usize(..6)]), encoding),
            (1, ..) => (job.maps(&maps), encoding),
            (2, ..) => (job.weights(&weights), encoding),
            (3, ..) => (job.noise(&noise), encoding),
            (4, ..) => (job.virtual_coils(pick(rng, &[1, 0, usize::MAX])), encoding),
            (5, Some(frames), _) => (job.frames(frames), encoding.frames(frames)),
            (6, Some(frames), _) => (
                job.frames(frames).basis(&basis),
                encoding.frames(frames).basis(&basis),
            ),
            (7, _, Some(field)) => (job.off_resonance(field), encoding.off_resonance(field)),
            _ => (job.map_method(MapMethod::LowResolution), encoding),
        };
    }
    let nufft = Nufft::builder(&shape, &k)
        .batch(coils)
        .tolerance(tolerance)
        .reproducible(reproducible);
    let normal = Normal::builder(&shape, &k)
        .maps(&maps)
        .weights(&weights)
        .tolerance(tolerance);
    let y = DeviceArray::from_host(&Device::cpu(), &samples)?;
    let outcomes = [
        nufft.needed_bytes(device).map(drop),
        nufft
            .build(device)
            .and_then(|nufft| nufft.forward(&nufft.adjoint(&samples)?))
            .map(drop),
        normal
            .toeplitz(rng.bool())
            .build(device)
            .and_then(|normal| normal.apply(&random(&shape, 1)))
            .map(drop),
        Density::new(&shape, &k)
            .iterations(2)
            .weights::<f32>(device)
            .map(drop),
        MapEstimator::new(&shape, &k)
            .estimate_on(&y, device)
            .map(drop),
        encoding.build(device).and_then(|encoding| {
            let x = encoding.back_project(&y, None)?;
            encoding
                .normal(None)?
                .forward_into(&x, &mut x.zeros_like()?)
        }),
        job.run(&samples, device).and_then(|result| {
            assert!(
                result.image().iter().all(|pixel| pixel.is_finite())
                    && !result.to_string().is_empty()
            );
            result.maps().map(drop)
        }),
    ];
    Ok(outcomes.iter().flatten().count())
}

#[test]
fn a_sweep_of_extreme_arguments_gives_results_or_errors_and_no_panic() {
    const DRAWS: u64 = 600;
    let draw = |seed| {
        catch_unwind(AssertUnwindSafe(|| {
            call_everything(&mut Rng::with_seed(seed))
        }))
    };
    let outcomes = Vec::from_iter((0..DRAWS).map(|seed| draw(seed).map_err(|_| seed)));
    let panicked = Vec::from_iter(outcomes.iter().filter_map(|outcome| outcome.as_ref().err()));
    assert!(panicked.is_empty(), "seeds {panicked:?}");
    let successes: usize = outcomes.into_iter().flatten().flatten().sum();
    assert!(successes > 2 * DRAWS as usize, "{successes}");
}
