//! The transform on devices that are small, short of memory, or failing.

use ndarray::{Array2, ArrayD};

use crate::backend::testing::{minimal, watched_devices};
use crate::scalar::widened;
use crate::{
    Complex, DeviceArray, Error, Interpolator, Nufft, Result, Trajectory, Type3, Units, direct,
};

const SAMPLES: usize = 300;

/// The bound for one input at the default tolerance.
const BOUND: f64 = 3e-4;

pub(super) fn scattered(samples: usize, ndim: usize) -> Trajectory {
    let mut rng = fastrand::Rng::with_seed(1);
    let points = Array2::from_shape_simple_fn((samples, ndim), || rng.f64() - 0.5);
    Trajectory::new(&points, Units::CyclesPerPixel).unwrap()
}

/// Random images and samples, and outputs for them, on the plan's device.
pub(super) struct Arrays {
    inputs: [DeviceArray<Complex<f32>>; 2],
    outputs: [DeviceArray<Complex<f32>>; 2],
}

impl Arrays {
    pub fn new(nufft: &Nufft<f32>) -> Self {
        let mut rng = fastrand::Rng::with_seed(2);
        let mut random = |per_coil: &[usize]| {
            let shape = [&[nufft.batch()], per_coil].concat();
            let host = ArrayD::from_shape_simple_fn(shape, || {
                Complex::new(rng.f32() - 0.5, rng.f32() - 0.5)
            });
            DeviceArray::from_host(nufft.device(), &host).unwrap()
        };
        Self {
            inputs: [nufft.shape(), &[nufft.sample_count()]].map(&mut random),
            outputs: [&[nufft.sample_count()], nufft.shape()].map(&mut random),
        }
    }

    fn run(&mut self, nufft: &Nufft<f32>) -> Result<()> {
        nufft.forward_into(&self.inputs[0], &mut self.outputs[0])?;
        nufft.adjoint_into(&self.inputs[1], &mut self.outputs[1])
    }

    /// Leaves the plan's grid full of numbers that spoil any result which depends on them.
    pub fn poison(&mut self, nufft: &Nufft<f32>) {
        self.outputs[1]
            .fill(Complex::new(f32::NAN, f32::NAN))
            .unwrap();
        let [samples, images] = &mut self.outputs;
        nufft.forward_into(images, samples).unwrap();
    }

    fn results(&self) -> [ArrayD<Complex<f32>>; 2] {
        self.outputs
            .each_ref()
            .map(|output| output.to_host().unwrap())
    }

    /// Runs both directions and compares them with the direct sum.
    #[track_caller]
    pub fn check(&mut self, nufft: &Nufft<f32>, k: &Trajectory) {
        self.run(nufft).unwrap();
        let [images, samples] = self.inputs.each_ref().map(|input| input.to_host().unwrap());
        let exact = [
            direct::forward(nufft.shape(), k, &images).unwrap(),
            direct::adjoint(nufft.shape(), k, &samples).unwrap(),
        ];
        for (actual, exact) in self.results().iter().zip(exact) {
            let difference =
                actual.mapv(|value| Complex::new(value.re.into(), value.im.into())) - &exact;
            let [off, size] =
                [difference, exact].map(|values| values.mapv(|v| v.norm_sqr()).sum().sqrt());
            assert!(
                off <= BOUND * size,
                "the error is {:.2e}: {nufft:?}",
                off / size
            );
        }
    }
}

#[test]
fn a_sweep_of_single_precision_plans_works_on_a_minimal_device() {
    let [line, plane, volume] = [1, 2, 3].map(|ndim| scattered(SAMPLES, ndim));
    for (device, _) in watched_devices(minimal) {
        for (k, builder) in [
            (&line, Nufft::builder(&[3000], &line).reproducible(true)),
            (&plane, Nufft::builder(&[40, 33], &plane).batch(33)),
            (
                &plane,
                Nufft::builder(&[12, 70], &plane)
                    .grid(&[23, 149])
                    .interpolator(Interpolator::MinMax),
            ),
            (
                &volume,
                Nufft::builder(&[8, 9, 10], &volume)
                    .batch(3)
                    .tolerance(1e-6),
            ),
        ] {
            let nufft = builder.build(&device).unwrap();
            Arrays::new(&nufft).check(&nufft, k);
        }
    }
}

#[test]
fn double_precision_is_refused_by_name_on_a_minimal_device() {
    for (device, probe) in watched_devices(minimal) {
        let errors = [
            Nufft::<f64>::builder(&[8], &scattered(5, 1))
                .build(&device)
                .unwrap_err(),
            DeviceArray::<Complex<f64>>::zeros(&device, &[8]).unwrap_err(),
        ];
        for error in errors {
            assert!(matches!(error, Error::Unsupported { .. }), "{error:?}");
            assert_eq!(error.to_string(), format!("{device} does not support f64"));
        }
        assert!(probe.sources().is_empty());
    }
}

#[test]
fn running_neither_allocates_nor_goes_through_the_host() {
    let k = scattered(SAMPLES, 2);
    for (device, probe) in watched_devices(|_| ()) {
        for reproducible in [false, true] {
            let builder = Nufft::builder(&[12, 10], &k)
                .batch(3)
                .reproducible(reproducible);
            let nufft = builder.build(&device).unwrap();
            let mut arrays = Arrays::new(&nufft);
            let (before, kernels) = (probe.counts(), probe.sources().len());
            arrays.run(&nufft).unwrap();
            let after = probe.counts();
            assert!(after.launches > before.launches);
            assert_eq!(
                (after.allocations, after.transfers),
                (before.allocations, before.transfers)
            );
            assert_eq!(probe.sources().len(), kernels);
        }
    }
}

#[test]
fn a_sweep_of_failed_launches_is_reported_and_does_no_lasting_harm() {
    let k = scattered(SAMPLES, 2);
    for (device, probe) in watched_devices(|_| ()) {
        let nufft = Nufft::builder(&[12, 10], &k)
            .batch(3)
            .build(&device)
            .unwrap();
        let (mut arrays, before) = (Arrays::new(&nufft), probe.counts().launches);
        arrays.run(&nufft).unwrap();
        for successes in 0..probe.counts().launches - before {
            probe.fail_launch_after(successes);
            assert!(matches!(arrays.run(&nufft), Err(Error::Driver { .. })));
            arrays.check(&nufft, &k);
        }
    }
}

#[test]
fn as_many_points_on_the_device_need_no_memory_and_stay_there() {
    let k = scattered(SAMPLES, 2);
    for (device, probe) in watched_devices(|_| ()) {
        let mut nufft = Nufft::builder(&[12, 10], &k)
            .batch(3)
            .build(&device)
            .unwrap();
        let points = DeviceArray::from_host(&device, &k.points().mapv(|k| k as f32)).unwrap();
        nufft.set_device_points(&points, k.units()).unwrap();
        let (before, kernels) = (probe.counts(), probe.sources().len());
        nufft.set_device_points(&points, k.units()).unwrap();
        let after = probe.counts();
        // The one transfer is the survey's summary.
        assert_eq!(
            (after.allocations, after.transfers, probe.sources().len()),
            (before.allocations, before.transfers + 1, kernels)
        );
        Arrays::new(&nufft).check(&nufft, &k);
    }
}

#[test]
fn a_large_plan_its_toeplitz_kernel_and_type_3_leave_points_on_the_device() -> Result<()> {
    let k = scattered(20_000, 2);
    for (device, probe) in watched_devices(|_| ()) {
        let points = DeviceArray::from_host(&device, &k.points().mapv(|k| k as f32))?;
        let nufft = Nufft::<f32>::device_builder(&[12, 10], &points, k.units())?.build(&device)?;
        let normal = nufft
            .toeplitz(None)?
            .expect("so many samples make it the faster way");
        if device.info().supports_f64 {
            Type3::<f32>::device_builder(&points, &points)?.build(&device)?;
        }
        assert!(probe.counts().downloaded_bytes < points.bytes() as usize / 10);

        let x = Array2::from_shape_fn((12, 10), |at| Complex::cis((at.0 * at.1) as f32));
        let exact = direct::adjoint(&[12, 10], &k, &direct::forward(&[12, 10], &k, &x)?)?;
        let found = normal.apply(&x)?.mapv(widened);
        let [off, size] = [found - &exact, exact].map(|x| x.mapv(|v| v.norm_sqr()).sum().sqrt());
        assert!(off < BOUND * size, "{:e}", off / size);
    }
    Ok(())
}

#[test]
fn a_sweep_of_plans_that_outgrow_the_cache_takes_more_fewer_and_no_points() {
    for (device, probe) in watched_devices(|capabilities| capabilities.compute_units = 1) {
        for (samples, reproducible, sign) in [
            (3000, false, "#define PARTS 2"),
            (6000, false, "#define ENTRY_transpose"),
            (6000, true, "#define FIXED_POINT 1"),
        ] {
            let first = scattered(samples, 2);
            let builder = Nufft::builder(&[12, 10], &first).batch(15);
            let mut nufft = builder.reproducible(reproducible).build(&device).unwrap();
            assert!(probe.sources().iter().any(|text| text.contains(sign)));
            for k in [7001, 0, 129].map(|samples| scattered(samples, 2)) {
                nufft.set_points(&k).unwrap();
                Arrays::new(&nufft).check(&nufft, &k);
            }
        }
    }
}

#[test]
fn a_plan_whose_sort_fails_keeps_its_points_or_refuses_to_run() {
    let (k, other) = (scattered(SAMPLES, 2), scattered(2 * SAMPLES, 2));
    for (device, probe) in watched_devices(|_| ()) {
        let mut nufft = Nufft::builder(&[12, 10], &k)
            .batch(3)
            .build(&device)
            .unwrap();
        let (mut arrays, before) = (Arrays::new(&nufft), probe.counts().launches);
        nufft.set_points(&k).unwrap();
        let runs: Vec<bool> = (0..probe.counts().launches - before)
            .map(|successes| {
                probe.fail_launch_after(successes);
                assert!(matches!(
                    nufft.set_points(&other),
                    Err(Error::Driver { .. })
                ));
                let runs = arrays.run(&nufft).is_ok();
                if !runs {
                    nufft.set_points(&k).unwrap();
                }
                arrays.check(&nufft, &k);
                runs
            })
            .collect();
        assert!(runs[0] && !runs[runs.len() - 1], "{runs:?}");
    }
}

#[test]
fn a_large_number_of_plans_leaves_device_memory_flat() {
    let k = scattered(SAMPLES, 2);
    for (device, probe) in watched_devices(|_| ()) {
        let builder = Nufft::<f32>::builder(&[12, 10], &k).batch(3);
        drop(builder.build(&device).unwrap());
        let (live, kernels) = (probe.live_bytes(), probe.sources().len());
        for _ in 0..1000 {
            let _nufft = builder.build(&device).unwrap();
            assert!(probe.live_bytes() > live);
        }
        assert_eq!((probe.live_bytes(), probe.sources().len()), (live, kernels));
    }
}

#[test]
fn a_large_number_of_updates_compiles_nothing_and_leaves_device_memory_flat() {
    let k = scattered(SAMPLES, 2);
    let centre = ndarray::Array2::<f64>::zeros((20 * SAMPLES, 2));
    let crowded = Trajectory::new(&centre, Units::RadiansPerPixel).unwrap();
    for (device, probe) in watched_devices(|_| ()) {
        let mut nufft = Nufft::<f32>::builder(&[12, 10], &k)
            .batch(3)
            .build(&device)
            .unwrap();
        let kernels = probe.sources().len();
        let mut live_after_two_updates = || {
            nufft.set_points(&crowded).unwrap();
            nufft.set_points(&k).unwrap();
            probe.live_bytes()
        };
        let live = live_after_two_updates();
        assert!((0..500).all(|_| live_after_two_updates() == live));
        assert_eq!(probe.sources().len(), kernels);
    }
}

#[track_caller]
fn assert_out_of_memory(error: &Error, free: u64) {
    let &Error::OutOfMemory {
        needed, available, ..
    } = error
    else {
        panic!("{error:?}");
    };
    assert!(
        available <= free && available < needed,
        "{error}, with {free} free"
    );
}

#[test]
fn a_sweep_of_free_memory_gives_the_right_result_or_both_figures() {
    let k = scattered(SAMPLES, 2);
    for (device, probe) in watched_devices(|_| ()) {
        for reproducible in [false, true] {
            probe.leave_free(u64::MAX);
            let idle = probe.live_bytes();
            let builder = Nufft::builder(&[64, 60], &k)
                .batch(12)
                .reproducible(reproducible);
            let roomy = builder.build(&device).unwrap();
            let (footprint, mut arrays) = (probe.live_bytes() - idle, Arrays::new(&roomy));
            arrays.check(&roomy, &k);
            let (expected, live) = (arrays.results(), probe.live_bytes());
            let works = [footprint * 8, footprint / 3, footprint / 100, 0].map(|free| {
                probe.leave_free(free);
                let outcome = builder.build(&device).map(|nufft| arrays.check(&nufft, &k));
                assert!(
                    !reproducible || arrays.results() == expected,
                    "with {free} bytes free"
                );
                assert_eq!(probe.live_bytes(), live);
                outcome
                    .inspect_err(|error| assert_out_of_memory(error, free))
                    .is_ok()
            });
            assert!(works[0] && !works[3], "{works:?}");
        }
    }
}

#[test]
fn a_large_grid_is_refused_before_anything_is_allocated() {
    const MEMORY: u64 = 256 << 20;
    let k = scattered(SAMPLES, 3);
    for (device, probe) in watched_devices(|capabilities| capabilities.memory_bytes = MEMORY) {
        for builder in [
            Nufft::<f32>::builder(&[256; 3], &k)
                .batch(32)
                .oversampling(2.0),
            Nufft::builder(&[1024; 3], &k),
        ] {
            match builder.build(&device).unwrap_err() {
                Error::TooLarge { .. } => (),
                error => assert_out_of_memory(&error, MEMORY),
            }
            assert_eq!(probe.counts().allocations, 0);
        }
    }
}
