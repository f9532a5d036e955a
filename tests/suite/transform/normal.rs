//! The normal operator, by both methods, against the direct sums.

use std::sync::atomic::Ordering::Relaxed;

use larmor::ndarray::{Array1, Array2, ArrayD, Axis};
use larmor::num_complex::Complex64;
use larmor::{
    Complex, Device, DeviceArray, Error, Normal, NormalBuilder, Nufft, Real, Trajectory, Units,
    direct, mri,
};

use super::measure::*;
use super::memory::ALLOCATIONS;
use crate::child::alone;
use crate::exact;
use crate::support::{devices, devices_for, pool_of, random, random_points, real, widen};

struct Case<T> {
    shape: Vec<usize>,
    k: Trajectory,
    batch: usize,
    weights: Array1<T>,
    maps: Option<ArrayD<Complex<T>>>,
}

impl<T: Real> Case<T> {
    fn new(shape: &[usize], k: Trajectory, batch: usize, has_maps: bool) -> Self {
        let weights = random::<T>(&[k.len()], 1).into_iter().map(Complex::norm);
        Self {
            shape: shape.to_vec(),
            weights: weights.collect(),
            maps: has_maps.then(|| random(&[&[batch], shape].concat(), 2)),
            k,
            batch,
        }
    }

    fn scattered(shape: &[usize], batch: usize, has_maps: bool) -> Self {
        Self::new(shape, scattered(SAMPLES, shape.len()), batch, has_maps)
    }

    fn builder(&self) -> NormalBuilder<'_, T> {
        let builder = Normal::builder(&self.shape, &self.k).weights(&self.weights);
        match &self.maps {
            Some(maps) => builder.maps(maps),
            None => builder.batch(self.batch),
        }
    }

    fn input(&self) -> ArrayD<Complex<T>> {
        let batch = self.maps.is_none().then_some(self.batch);
        random(&[batch.as_slice(), &self.shape].concat(), 3)
    }

    fn exact(&self) -> ArrayD<Complex64> {
        let (x, maps) = (widen(&self.input()), self.maps.as_deref().map(widen));
        let coils = maps.as_ref().map_or(x.clone(), |maps| maps * &x);
        let weights = self
            .weights
            .mapv(|weight| Complex64::new(weight.into(), 0.0));
        let samples = exact::forward(&self.shape, &self.k, &coils).unwrap() * weights;
        let coils = exact::adjoint(&self.shape, &self.k, &samples).unwrap();
        match maps {
            Some(maps) => (maps.mapv(|map| map.conj()) * coils).sum_axis(Axis(0)),
            None => coils,
        }
    }

    #[track_caller]
    fn check(&self, device: &Device, toeplitz: bool, tolerance: f64) {
        let builder = self.builder().toeplitz(toeplitz).tolerance(tolerance);
        let normal = builder.build(device).unwrap();
        assert_eq!(
            (normal.is_toeplitz(), normal.batch()),
            (toeplitz, self.batch)
        );
        // The output starts full, and the second run meets what the first left in the workspace.
        let upload = || DeviceArray::from_host(device, &self.input()).unwrap();
        let (x, mut out) = (upload(), upload());
        (0..2).for_each(|_| normal.apply_into(&x, &mut out).unwrap());
        let error = distance(&out.to_host().unwrap(), &self.exact());
        assert!(
            error <= tolerance,
            "{error:.2e} is above {tolerance:e}: {normal:?}"
        );
    }
}

#[test]
fn both_methods_equal_the_direct_sums() {
    for device in devices() {
        // Eleven coils make two groups on a GPU, of which the last is not full.
        Case::<f32>::scattered(&[16, 15], 11, true).check(device, true, TOLERANCE);
        Case::<f32>::scattered(&[16, 15], 1, false).check(device, true, TOLERANCE);
        for has_maps in [false, true] {
            Case::<f32>::scattered(&SHAPE, 3, has_maps).check(device, false, TOLERANCE);
        }
    }
}

/// On spokes and on a grid, a plan's own forward and adjoint transform together exceed its tolerance.
#[test]
fn a_plans_accurate_normal_keeps_a_coarse_tolerance() {
    let side = 24;
    let cell = |(sample, axis)| [sample / side, sample % side][axis] as f64 - 12.0;
    let grid = Array2::from_shape_fn((side * side, 2), cell);
    let grid = Trajectory::new(&grid, Units::CyclesPerFov).unwrap();
    for device in devices().iter().filter(|device| !is_emulated(device)) {
        for (k, tolerance) in [(mri::radial(60, 48).unwrap(), 0.1), (grid.clone(), 1e-3)] {
            for has_maps in [false, true] {
                let case = Case::<f32>::new(&[side; 2], k.clone(), 3, has_maps);
                let weights = DeviceArray::from_host(device, &case.weights).unwrap();
                let x = DeviceArray::from_host(device, &case.input()).unwrap();
                let mut y = x.zeros_like().unwrap();
                if let Some(maps) = &case.maps {
                    let builder = mri::Encoding::builder(&case.shape, &k).maps(maps);
                    let plan = builder.tolerance(tolerance).build(device).unwrap();
                    let normal = plan.accurate_normal(Some(&weights)).unwrap();
                    normal.forward_into(&x, &mut y).unwrap();
                } else {
                    let builder = Nufft::builder(&case.shape, &k).batch(3);
                    let plan = builder.tolerance(tolerance).build(device).unwrap();
                    let normal = plan.accurate_normal(Some(&weights)).unwrap();
                    normal.forward_into(&x, &mut y).unwrap();
                }
                let error = distance(&y.to_host().unwrap(), &case.exact());
                assert!(error < tolerance, "{error:.1e} is above {tolerance:e}");
            }
        }
    }
}

/// The weights and the maps are scaled far outside the range of `f16`.
fn check_half_precision<T: Real>(device: &Device, mut case: Case<T>, scale: f64) {
    case.weights
        .mapv_inplace(|weight| weight * real(scale.powi(-3)));
    case.maps
        .iter_mut()
        .flatten()
        .for_each(|map| *map = map.scale(real(scale)));
    let normal = case.builder().half_precision(true).build(device).unwrap();
    let error = distance(&normal.apply(&case.input()).unwrap(), &case.exact());
    assert!(
        normal.is_toeplitz() && (1e-5..6e-4).contains(&error),
        "{error:.1e}: {normal:?}"
    );
}

#[test]
fn half_precision_adds_only_its_rounding() {
    for device in devices() {
        check_half_precision::<f32>(device, Case::scattered(&[7, 19], 3, true), 1e8);
        let case = Case::<f32>::scattered(&[7], 1, true);
        let refused = case
            .builder()
            .half_precision(true)
            .toeplitz(false)
            .build(device);
        assert!(matches!(
            refused,
            Err(Error::InvalidArgument {
                argument: "toeplitz",
                ..
            })
        ));
    }
}

#[test]
fn a_sweep_of_shapes_works_in_half_precision() {
    for device in devices_for::<f64>().filter(|device| !is_emulated(device)) {
        check_half_precision::<f32>(device, Case::scattered(&[13, 6, 37], 9, true), 1e-8);
        check_half_precision::<f32>(device, Case::scattered(&[20_011], 2, true), 1.0);
        check_half_precision::<f32>(device, Case::scattered(&[31, 33], 2, false), 1e-8);
        check_half_precision::<f64>(device, Case::scattered(&[31, 33], 5, true), 1e30);
    }
}

#[test]
fn lines_of_several_stages_equal_the_direct_sums() {
    for device in devices_for::<f64>() {
        Case::<f64>::scattered(&[41], 2, true).check(device, true, 1e-9);
    }
}

#[test]
fn a_sweep_of_shapes_equals_the_direct_sums() {
    let emulated: [&[usize]; 2] = [&[3, 2, 18], &[4500]];
    let others: [&[usize]; 10] = [
        &[1],
        &[2],
        &[1, 1, 1],
        &[1, 37],
        &[9, 1, 11],
        &[64, 49],
        &[700, 5],
        &[4500, 2],
        &[3, 4500],
        &[8, 33, 17],
    ];
    for device in devices() {
        for shape in emulated {
            Case::<f32>::scattered(shape, 3, true).check(device, true, TOLERANCE);
        }
        if is_emulated(device) {
            continue;
        }
        for shape in emulated.iter().chain(&others) {
            for (batch, has_maps) in [(1, true), (5, false), (13, true)] {
                Case::<f32>::scattered(shape, batch, has_maps).check(device, true, TOLERANCE);
            }
            if device.info().supports_f64 {
                Case::<f64>::scattered(shape, 2, true).check(device, true, 1e-9);
            }
        }
    }
}

#[test]
fn a_sweep_of_tolerances_is_met() {
    for device in devices_for::<f64>().filter(|device| !is_emulated(device)) {
        for (shape, k) in [
            (&[200][..], scattered(1000, 1)),
            (&[48, 48], mri::golden_angle(40, 96).unwrap()),
            (&[12, 13, 14], mri::radial_3d(100, 24).unwrap()),
        ] {
            for toeplitz in [false, true] {
                for tolerance in [1e-2, 1e-4, 2e-6] {
                    Case::<f32>::new(shape, k.clone(), 4, true).check(device, toeplitz, tolerance);
                }
                for tolerance in [1e-7, 2e-12] {
                    Case::<f64>::new(shape, k.clone(), 2, false).check(device, toeplitz, tolerance);
                }
            }
        }
    }
}

#[test]
fn units_refer_to_the_image_and_not_to_the_kernel() {
    let field_of_view = vec![0.3, 0.01, 0.2];
    for units in [
        Units::CyclesPerPixel,
        Units::CyclesPerFov,
        Units::CyclesPerMetre { field_of_view },
    ] {
        let k = Trajectory::new(&random_points(SAMPLES, 3, 5), units).unwrap();
        Case::<f64>::new(&[7, 1, 6], k, 1, false).check(&Device::cpu(), true, 1e-11);
    }
}

#[test]
fn weights_default_to_one_and_no_samples_give_zero() {
    let x = random::<f32>(&SHAPE, 1);
    for (samples, toeplitz) in [(0, false), (0, true), (SAMPLES, false), (SAMPLES, true)] {
        let k = scattered(samples, 2);
        let normal = Normal::builder(&SHAPE, &k).toeplitz(toeplitz);
        let out = normal.build(&Device::cpu()).unwrap().apply(&x).unwrap();
        let exact = direct::adjoint(&SHAPE, &k, &direct::forward(&SHAPE, &k, &x).unwrap()).unwrap();
        match samples {
            0 => assert_eq!(widen(&out), exact),
            _ => assert!(distance(&out, &exact) <= TOLERANCE),
        }
    }
}

#[test]
fn a_large_image_with_few_samples_is_gridded() {
    for device in devices().iter().filter(|device| !is_emulated(device)) {
        for (shape, samples, toeplitz) in
            [(&[96, 96, 96][..], 100, false), (&[64, 64], 200_000, true)]
        {
            let k = scattered(samples, shape.len());
            let normal = Normal::<f32>::builder(shape, &k).tolerance(1e-3).batch(8);
            assert_eq!(
                normal.build(device).unwrap().is_toeplitz(),
                toeplitz,
                "{device}"
            );
        }
    }
}

#[test]
fn a_sweep_of_thread_counts_gives_the_same_bits() {
    let case = Case::<f32>::scattered(&[130, 150], 9, true);
    for device in devices().iter().filter(|device| !is_emulated(device)) {
        let [one, three] = [1, 3].map(|threads| {
            pool_of(threads).install(|| {
                let normal = case.builder().toeplitz(true).reproducible(true);
                normal.build(device).unwrap().apply(&case.input()).unwrap()
            })
        });
        assert_eq!(one, three, "{device}");
    }
}

#[test]
fn a_sweep_of_methods_runs_without_allocating() {
    alone(|| {
        // These share their kernels with the first test.
        let cases = [(&[16, 15], 11, true), (&SHAPE, 3, false)];
        for (shape, coils, toeplitz) in cases {
            let case = Case::<f32>::scattered(shape, coils, true);
            for device in devices() {
                let normal = case.builder().toeplitz(toeplitz).build(device).unwrap();
                let [x, mut out] = [(); 2].map(|()| DeviceArray::zeros(device, shape).unwrap());
                let allocations = |_| {
                    let before = ALLOCATIONS.load(Relaxed);
                    (0..10).for_each(|_| normal.apply_into(&x, &mut out).unwrap());
                    ALLOCATIONS.load(Relaxed) - before
                };
                // Rayon's queues allocate now and then.
                let counts = rayon::scope(|_| [(); 5].map(allocations));
                assert!(counts.contains(&0), "{counts:?} allocations: {normal:?}");
            }
        }
    });
}

#[test]
fn bad_settings_and_arrays_are_refused() {
    let (cpu, case) = (Device::cpu(), Case::<f32>::scattered(&SHAPE, 3, true));
    let refused = |error| match error {
        Error::InvalidArgument { argument, .. } => ("invalid", argument),
        Error::ShapeMismatch { argument, .. } => ("shape", argument),
        Error::DeviceMismatch { argument, .. } => ("device", argument),
        Error::TooLarge { .. } => ("large", ""),
        other => panic!("{other}"),
    };
    let (short, infinite) = (Array1::ones(2), Array1::from_elem(SAMPLES, f32::INFINITY));
    let (flat, empty) = (Array2::zeros(SHAPE), random(&[0, 12, 10], 1));
    for (builder, expected) in [
        (case.builder().weights(&short), ("shape", "weights")),
        (case.builder().weights(&infinite), ("invalid", "weights")),
        (case.builder().maps(&flat), ("shape", "maps")),
        (case.builder().maps(&empty), ("shape", "maps")),
        (case.builder().batch(2), ("shape", "maps")),
        (case.builder().tolerance(1.0), ("invalid", "tolerance")),
        (case.builder().tolerance(f64::NAN), ("invalid", "tolerance")),
        (
            Normal::builder(&SHAPE, &case.k).batch(0),
            ("invalid", "batch"),
        ),
        (Normal::builder(&[12], &case.k), ("invalid", "shape")),
        (Normal::builder(&[usize::MAX, 2], &case.k), ("large", "")),
        (
            Normal::builder(&[30_000; 2], &case.k).toeplitz(true),
            ("large", ""),
        ),
    ] {
        assert_eq!(refused(builder.build(&cpu).unwrap_err()), expected);
    }
    match case.builder().tolerance(1e-9).build(&cpu) {
        Err(Error::UnreachableTolerance {
            requested: 1e-9,
            reachable,
            ..
        }) => case.check(&cpu, true, reachable),
        other => panic!("{other:?}"),
    }

    let normal = case.builder().build(&cpu).unwrap();
    let coils = random(&[3, 12, 10], 1);
    assert_eq!(refused(normal.apply(&coils).unwrap_err()), ("shape", "x"));
    let x = DeviceArray::zeros(&cpu, &SHAPE).unwrap();
    for device in devices() {
        let mut out = DeviceArray::zeros(device, &[10, 12]).unwrap();
        let kind = if device.info().name == "cpu" {
            "shape"
        } else {
            "device"
        };
        assert_eq!(
            refused(normal.apply_into(&x, &mut out).unwrap_err()),
            (kind, "out")
        );
    }
}
