//! The same bits on every run, at any thread count, in any process and with any kernel cache.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Barrier;
use std::time::SystemTime;
use std::{fs, thread};

use larmor::ndarray::{ArrayD, Axis};
use larmor::{Complex, Device, DeviceKind, Nufft, Real, Trajectory, direct, mri};

use super::measure::*;
use crate::child::{is_child, run_child};
use crate::support::{devices, devices_for, pool_of, random_points, real, widen};

/// A hash of the bits of both directions.
fn fingerprint(nufft: &Nufft<f32>, seed: u64) -> u64 {
    let [x, y] = inputs(nufft, seed);
    let mut hasher = DefaultHasher::new();
    for output in [nufft.forward(&x).unwrap(), nufft.adjoint(&y).unwrap()] {
        assert!(output.iter().all(|value| value.norm() > 0.0));
        hasher.write(bytemuck::cast_slice(output.as_slice().unwrap()));
    }
    hasher.finish()
}

fn reproducible(device: &Device, shape: &[usize], k: &Trajectory, batch: usize) -> Nufft<f32> {
    Nufft::builder(shape, k)
        .batch(batch)
        .reproducible(true)
        .build(device)
        .unwrap()
}

/// 200,000 samples that crowd the centre.
fn centre_heavy(device: &Device) -> Nufft<f32> {
    reproducible(device, &[48, 40], &mri::golden_angle(3125, 64).unwrap(), 2)
}

#[test]
fn ten_large_runs_give_the_same_bits() {
    for device in devices() {
        let plans = [centre_heavy(device), centre_heavy(device)];
        let runs = Vec::from_iter((0..10).map(|run| fingerprint(&plans[run % 2], 1)));
        assert_eq!(runs, [runs[0]; 10], "{device}");
    }
}

/// Coils that are huge, tiny, one spike among noise, zero and not finite.
fn check_scales<T: Real>(huge: f64, tolerance: f64) {
    let k = scattered(SAMPLES, 2);
    for device in devices_for::<T>() {
        let builder = Nufft::<T>::builder(&SHAPE, &k)
            .batch(5)
            .tolerance(tolerance);
        let nufft = builder.reproducible(true).build(device).unwrap();
        let [_, mut samples] = inputs(&nufft, 1);
        for (mut coil, scale) in samples.outer_iter_mut().zip([huge, 1.0 / huge, 1e-7, 0.0]) {
            coil.mapv_inplace(|value| value * real::<T>(scale));
        }
        samples[[2, 7]] = Complex::from(T::one());
        samples[[4, 7]].im = T::infinity();
        let images = nufft.adjoint(&samples).unwrap();
        let coil = |array: &ArrayD<_>, coil| array.index_axis(Axis(0), coil).to_owned();
        for index in 0..3 {
            let exact = direct::adjoint(&SHAPE, &k, &coil(&samples, index)).unwrap();
            let error = distance(&coil(&images, index), &exact);
            assert!(
                error <= STRUCTURED * tolerance,
                "coil {index} errs by {error:.1e}: {nufft:?}"
            );
        }
        let [zero, infinite] = [3, 4].map(|index| widen(&coil(&images, index)));
        assert!(zero.iter().all(|&value| value == Complex::ZERO), "{device}");
        assert!(infinite.iter().all(|value| !value.is_finite()), "{device}");
    }
}

#[test]
fn each_coil_is_accurate_at_its_own_scale() {
    check_scales::<f32>(1e28, 1e-6);
    check_scales::<f64>(1e140, 1e-12);
}

#[test]
fn a_sweep_of_thread_counts_gives_the_same_bits() {
    let device = Device::cpu();
    let line = radians(&random_points(100_000, 1, 1).mapv(|k| k.powi(3) / 10.0));
    let volume = mri::radial_3d(2000, 32).unwrap();
    let star = mri::golden_angle(101, 400).unwrap();
    let fingerprints = [1, 2, 5].map(|threads| {
        let pool = pool_of(threads);
        let plans = pool.install(|| {
            [
                centre_heavy(&device),
                reproducible(&device, &[70_000], &line, 1),
                reproducible(&device, &[30, 24, 33], &volume, 1),
                reproducible(&device, &[16, 17, 18], &volume, 19),
                // Two threads have a large grid each, and five share one.
                reproducible(&device, &[200, 200], &star, 65),
            ]
        });
        let inside = pool.install(|| plans.each_ref().map(|nufft| fingerprint(nufft, 1)));
        // A plan may also run on another pool than the one that made it.
        assert_eq!(inside, plans.each_ref().map(|nufft| fingerprint(nufft, 1)));
        inside
    });
    assert_eq!(fingerprints, [fingerprints[0]; 3]);
}

#[test]
fn a_sweep_of_limits_gives_the_same_bits_on_any_number_of_threads() {
    let k = mri::golden_angle(60, 128).unwrap();
    let builder = Nufft::<f32>::builder(&[64, 64], &k)
        .batch(6)
        .reproducible(true);
    let pools = [1, 3, 16].map(pool_of);
    let least = pools[0].install(|| builder.needed_bytes(&Device::cpu()).unwrap());
    let mut designs = std::collections::BTreeSet::new();
    for step in 0..16 {
        let limit = (least as f64 * 1.3f64.powi(step)) as u64;
        let fingerprints = pools.each_ref().map(|pool| {
            let device = Device::cpu().with_memory_limit(limit);
            pool.install(|| fingerprint(&builder.build(&device).unwrap(), 1))
        });
        assert_eq!(fingerprints, [fingerprints[0]; 3], "under {limit}");
        designs.insert(fingerprints[0]);
    }
    assert!(designs.len() > 1, "no limit was tight");
}

/// When each was created, and its content. Reading a binary renews its time of modification.
fn files(directory: &Path) -> BTreeMap<PathBuf, (Option<SystemTime>, Vec<u8>)> {
    let paths = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let read = |path: &Path| {
        (
            path.metadata().unwrap().created().ok(),
            fs::read(path).unwrap(),
        )
    };
    paths.map(|path| (path.clone(), read(&path))).collect()
}

#[test]
fn a_sweep_of_processes_and_kernel_caches_gives_the_same_bits() {
    let fingerprints = Vec::from_iter(
        devices()
            .iter()
            .map(|device| fingerprint(&centre_heavy(device), 1)),
    );
    let report = format!("fingerprints {fingerprints:?}");
    if is_child() {
        return println!("{report}");
    }
    let check = |cache: &Path, state: &str| {
        let printed = run_child(Some(cache));
        assert!(
            printed.contains(&report),
            "with a {state} cache, {report} became {printed}"
        );
    };
    let cache = tempfile::tempdir().unwrap();
    check(cache.path(), "cold");
    let written = files(cache.path());
    let compiles = devices()
        .iter()
        .any(|device| device.info().kind != DeviceKind::Cpu);
    assert_eq!(!written.is_empty(), compiles);

    check(cache.path(), "warm");
    assert!(
        files(cache.path()) == written,
        "a warm cache was written to"
    );

    for (index, (path, (_, mut bytes))) in written.into_iter().enumerate() {
        let middle = bytes.len() / 2;
        match index % 3 {
            0 => bytes[middle] ^= 1,
            1 => bytes.truncate(middle),
            _ => bytes.clear(),
        }
        fs::write(path, bytes).unwrap();
    }
    let damaged = files(cache.path());
    check(cache.path(), "damaged");
    let repaired = files(cache.path());
    assert!(
        damaged
            .iter()
            .all(|(path, (_, bytes))| repaired[path].1 != *bytes)
    );

    // Not even root can make a directory below a file.
    let file = tempfile::NamedTempFile::new().unwrap();
    check(&file.path().join("cache"), "unwritable");
}

#[test]
fn a_sweep_of_eight_threads_at_once_acts_as_if_serial() {
    let k = scattered(SAMPLES, 2);
    let own_plan = |device, seed| {
        reproducible(
            device,
            &SHAPE,
            &radians(&random_points(SAMPLES, 2, seed)),
            3,
        )
    };
    for device in devices() {
        let (shared, unordered) = (
            reproducible(device, &SHAPE, &k, 3),
            plan(device, &SHAPE, &k, 3),
        );
        let work = |seed: u64| {
            let round = |_| {
                let errors = errors(&unordered, &k, &inputs(&unordered, seed));
                assert_below(errors, STRUCTURED * TOLERANCE, &unordered, "a shared plan");
                [
                    fingerprint(&own_plan(device, seed), seed),
                    fingerprint(&shared, seed),
                ]
            };
            [(); 10].map(round)
        };
        let (seeds, start) = ([0, 1, 2, 3, 4, 5, 6, 7], Barrier::new(8));
        let at_once = thread::scope(|scope| {
            let (start, work) = (&start, &work);
            let threads = seeds.map(|seed| {
                scope.spawn(move || {
                    start.wait();
                    work(seed)
                })
            });
            threads.map(|thread| thread.join().unwrap())
        });
        assert_eq!(at_once, seeds.map(work), "{device}");
    }
}

/// A worker that waits inside one call may steal another call on the same plan, and must not then
/// wait for a lock that it holds itself.
#[test]
fn a_sweep_of_rayon_tasks_may_share_a_plan() {
    use rayon::prelude::*;
    let pool = pool_of(4);
    let nufft = reproducible(
        &Device::cpu(),
        &[96, 96],
        &mri::golden_angle(100, 128).unwrap(),
        2,
    );
    let serial = Vec::from_iter((0..48).map(|seed| fingerprint(&nufft, seed)));
    let (sender, receiver) = std::sync::mpsc::channel();
    pool.spawn(move || {
        let tasks = (0..48u32).into_par_iter().with_max_len(1);
        let results: Vec<u64> = tasks.map(|seed| fingerprint(&nufft, seed.into())).collect();
        sender.send(results).unwrap();
    });
    let results = receiver.recv_timeout(std::time::Duration::from_secs(300));
    assert_eq!(results.expect("the tasks are deadlocked"), serial);
}
