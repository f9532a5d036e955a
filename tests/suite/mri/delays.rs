//! Gradient delays.

use std::f64::consts::{PI, TAU};

use larmor::mri::{self, GradientDelays, Phantom};
use larmor::ndarray::{Array2, Axis, Ix2, array, s};
use larmor::num_complex::Complex64;
use larmor::{Complex, Device, DeviceArray, Error, Result, Trajectory, Units};

use crate::support::{devices, random};

const SHAPE: [usize; 2] = [64, 64];
const GOLDEN: f64 = 1.941_611_038_725_466_4;
const PLANTED: [[f64; 3]; 5] = [
    [0.0, 0.0, 0.0],
    [0.3, -0.1, 0.2],
    [-1.2, -1.2, 0.0],
    [1.7, 0.9, -0.4],
    [-3.4, 2.6, 1.1],
];

/// A radial scan in cycles per field of view, built without the code under test.
#[derive(Clone, Copy, Debug)]
struct Star {
    spokes: usize,
    turn: f64,
    readout: usize,
    centre: f64,
    step: f64,
}

const STAR: Star = Star {
    spokes: 21,
    turn: GOLDEN,
    readout: 128,
    centre: 64.0,
    step: 0.5,
};

impl Star {
    fn with(spokes: usize, turn: f64) -> Self {
        Self {
            spokes,
            turn,
            ..STAR
        }
    }

    fn delayed(self, [first, second, cross]: [f64; 3]) -> Trajectory {
        let points = Array2::from_shape_fn((self.spokes * self.readout, 2), |(at, axis)| {
            let (y, x) = ((at / self.readout) as f64 * self.turn).sin_cos();
            let along = (at % self.readout) as f64 - self.centre;
            let k = [
                (along + first) * x + cross * y,
                (along + second) * y + cross * x,
            ];
            self.step * k[axis]
        });
        Trajectory::new(&points, Units::CyclesPerFov).unwrap()
    }

    fn nominal(self) -> Trajectory {
        self.delayed([0.0; 3])
    }

    fn samples(self, delays: [f64; 3], coils: usize) -> Array2<Complex64> {
        let phantom = Phantom::new(&SHAPE, coils).unwrap();
        phantom.samples(&self.delayed(delays)).unwrap()
    }

    fn estimate(self, samples: &Array2<Complex64>) -> Result<GradientDelays> {
        estimate(&self.nominal(), self.readout, samples)
    }
}

fn estimate(k: &Trajectory, readout: usize, samples: &Array2<Complex64>) -> Result<GradientDelays> {
    GradientDelays::estimate(
        k,
        readout,
        &DeviceArray::from_host(&Device::cpu(), samples)?,
    )
}

fn miss(found: &GradientDelays, planted: [f64; 3]) -> f64 {
    let found = [found.along()[0], found.along()[1], found.cross()];
    (0..3)
        .map(|at| (found[at] - planted[at]).abs())
        .fold(0.0, f64::max)
}

#[track_caller]
fn assert_found(found: Result<GradientDelays>, planted: [f64; 3], case: impl std::fmt::Debug) {
    let found = found.unwrap_or_else(|error| panic!("{case:?}, {planted:?}: {error}"));
    assert!(
        miss(&found, planted) < 0.02,
        "{case:?}, {planted:?}: {found}"
    );
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, name: &str, cause: &str) {
    let error = result.unwrap_err();
    let is_named = matches!(error, Error::InvalidArgument { argument, .. } if argument == name);
    assert!(is_named && error.to_string().contains(cause), "{error}");
}

/// `level` is the noise's root mean square over the largest sample.
fn noisy(samples: &Array2<Complex64>, level: f64, seed: u64) -> Array2<Complex64> {
    let peak = samples.fold(0.0, |peak: f64, value| peak.max(value.norm()));
    let noise = random::<f64>(samples.shape(), seed).into_dimensionality::<Ix2>();
    samples + noise.unwrap() * (level * peak * 1.5f64.sqrt())
}

#[test]
fn every_device_finds_the_delays() {
    let star = Star {
        spokes: 5,
        readout: 32,
        centre: 16.0,
        ..STAR
    };
    let samples = star.samples(PLANTED[1], 2);
    let samples = samples.mapv(|value| Complex::new(value.re as f32, value.im as f32));
    for device in devices() {
        let samples = DeviceArray::from_host(device, &samples).unwrap();
        let found = GradientDelays::estimate(&star.nominal(), 32, &samples);
        assert_found(found, PLANTED[1], device);
    }
}

#[test]
fn sweep_of_orders_readouts_and_coils() {
    let stars = [
        STAR,
        Star::with(5, GOLDEN),
        Star::with(32, PI / 32.0),
        Star::with(32, TAU / 32.0),
        Star::with(15, TAU / 15.0),
        // At the Nyquist rate, four times finer, between two samples, and with a short first half.
        Star {
            readout: 64,
            centre: 32.0,
            step: 1.0,
            ..STAR
        },
        Star { step: 0.25, ..STAR },
        Star {
            centre: 63.5,
            ..STAR
        },
        Star {
            readout: 80,
            centre: 16.0,
            ..STAR
        },
    ];
    for star in stars {
        for (planted, coils) in PLANTED.into_iter().flat_map(|p| [(p, 1), (p, 2), (p, 8)]) {
            let found = star.estimate(&star.samples(planted, coils));
            assert_found(found, planted, (star, coils));
        }
    }
}

#[test]
fn sweep_of_few_and_many_spokes() {
    let many = Star {
        spokes: 2000,
        readout: 32,
        centre: 16.0,
        ..STAR
    };
    let repeated = Star {
        turn: TAU / 5.0,
        ..many
    };
    for star in [Star::with(3, PI / 3.0), many, repeated] {
        assert_found(
            star.estimate(&star.samples(PLANTED[3], 4)),
            PLANTED[3],
            star,
        );
    }
}

#[test]
fn sweep_of_moderate_noise() {
    let star = Star::with(89, GOLDEN);
    for (seed, planted) in (0..).zip(PLANTED) {
        let samples = noisy(&star.samples(planted, 8), 0.005, seed);
        assert_found(star.estimate(&samples), planted, seed);
    }
}

#[test]
fn sweep_of_heavy_noise_is_refused_or_near() {
    let (mut found, mut refused) = (0, 0);
    for (spokes, coils) in [(4, 1), (8, 1), (55, 1), (5, 2), (21, 4)] {
        let star = Star::with(spokes, GOLDEN);
        let clean = star.samples(PLANTED[3], coils);
        for (seed, level) in (0..).zip([0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 100.0]) {
            match star.estimate(&noisy(&clean, level, seed)) {
                Ok(delays) => {
                    assert!(
                        miss(&delays, PLANTED[3]) < 0.3,
                        "{star:?}, {level}: {delays}"
                    );
                    found += 1;
                }
                error => {
                    assert_refused(error, "samples", "determine the delays");
                    refused += 1;
                }
            }
        }
    }
    assert!(found >= 8 && refused >= 15, "{found} and {refused}");
}

#[test]
fn spokes_may_differ_in_gain_and_phase_or_be_missing() {
    let mut samples = STAR.samples(PLANTED[3], 6);
    for (spoke, mut values) in samples.axis_chunks_iter_mut(Axis(1), 128).enumerate() {
        let recovery = 1.0 - 2.0 * (-(spoke as f64) / 8.0).exp();
        let eddy = 0.3 * (spoke as f64 * GOLDEN).cos();
        values *= Complex64::from_polar(if spoke == 9 { 0.0 } else { recovery }, eddy);
    }
    assert_found(STAR.estimate(&samples), PLANTED[3], "recovery");
}

#[test]
fn units_and_the_scale_of_the_samples_do_not_matter() {
    let samples = STAR.samples(PLANTED[1], 4);
    let field_of_view = vec![0.2, 0.2];
    for (units, factor, gain) in [
        (Units::RadiansPerPixel, TAU / 64.0, 1e-30),
        (Units::CyclesPerMetre { field_of_view }, 5.0, 1e30),
    ] {
        let rounded = STAR.nominal().points().mapv(|k| (k * factor) as f32);
        let k = Trajectory::new(&rounded, units).unwrap();
        assert_found(estimate(&k, 128, &(&samples * gain)), PLANTED[1], k.units());
    }
    let one_coil = STAR.samples(PLANTED[1], 1).into_flat();
    let one_coil = DeviceArray::from_host(&Device::cpu(), &one_coil).unwrap();
    let found = GradientDelays::estimate(&STAR.nominal(), 128, &one_coil);
    assert_found(found, PLANTED[1], "no coil axis");
}

#[test]
fn apply_shifts_each_spoke_by_the_matrix_times_its_step() {
    let points = array![[-1.0, 0.0], [1.0, 0.0], [0.0, 0.5], [0.0, 0.0]];
    let k = Trajectory::new(&points, Units::CyclesPerFov).unwrap();
    let delays = GradientDelays::new([0.5, -1.0], 0.25).unwrap();
    let moved = array![[0.0, 0.5], [2.0, 0.5], [-0.125, 1.0], [-0.125, 0.5]];
    let expected = Trajectory::new(&moved, Units::CyclesPerFov).unwrap();
    assert_eq!(delays.apply(&k, 2).unwrap(), expected);
    let line = "0.500 and -1.000 samples along the axes, 0.250 across";
    assert_eq!(delays.to_string(), line);
}

#[test]
fn a_stack_along_any_axis_is_estimated_from_its_centre() {
    let star = Star::with(8, GOLDEN);
    let count = star.spokes * star.readout;
    for axis in 0..3 {
        let stacked = |planar: Trajectory| {
            let points =
                Array2::from_shape_fn((4 * count, 3), |(at, column)| match column == axis {
                    true => (at / count) as f64 - 2.0,
                    false => planar.points()[[at % count, column - usize::from(column > axis)]],
                });
            Trajectory::new(&points, Units::CyclesPerFov).unwrap()
        };
        let (nominal, real) = (stacked(star.nominal()), stacked(star.delayed(PLANTED[3])));
        let phantom = Phantom::new(&[64; 3], 4).unwrap();
        let mut samples = phantom.samples(&real).unwrap();
        samples.slice_mut(s![.., ..2 * count]).fill(Complex64::ONE);
        let found = estimate(&nominal, 128, &samples);
        let corrected = found.as_ref().unwrap().apply(&nominal, 128).unwrap();
        assert_found(found, PLANTED[3], axis);
        let error = &corrected.points() - &real.points();
        assert!(error.iter().all(|k| k.abs() < 0.02 * star.step));
        assert!(error.column(axis).iter().all(|&k| k == 0.0));
    }
}

#[test]
fn trajectories_that_are_not_stars_are_refused() {
    let refusal = |k: Trajectory, readout: usize, name: &str, cause: &str| {
        let samples = Array2::from_elem((2, k.len()), Complex64::ONE);
        assert_refused(estimate(&k, readout, &samples), name, cause);
    };
    let (spiral, ball) = (mri::spiral(8, 128, 3.0), mri::radial_3d(30, 128));
    let line = Trajectory::new(&Array2::<f64>::zeros((128, 1)), Units::CyclesPerFov);
    let delays = GradientDelays::new([1.0, 0.0], 0.0).unwrap();
    for (k, cause) in [(spiral, "curved"), (ball, "three axes"), (line, "one-dim")] {
        let k = k.unwrap();
        assert_refused(delays.apply(&k, 128), "trajectory", cause);
        refusal(k, 128, "trajectory", cause);
    }
    for (k, cause) in [
        (
            Star {
                centre: 0.0,
                ..STAR
            }
            .nominal(),
            "0 samples on one side",
        ),
        (Star { step: 0.0, ..STAR }.nominal(), "unevenly"),
        (STAR.delayed([0.0, 0.0, 1.0]), "misses the centre by 1.00"),
        (Star::with(0, 0.0).nominal(), "0 measured spokes"),
        (Star::with(2, GOLDEN).nominal(), "in 2 directions"),
        (Star::with(40, PI / 2.0).nominal(), "in 2 directions"),
        (Star::with(40, 0.005).nominal(), "in 1 directions"),
    ] {
        refusal(k, 128, "trajectory", cause);
    }
    for readout in [0, 1, 100, usize::MAX] {
        refusal(STAR.nominal(), readout, "readout", "2688 samples");
    }
    assert_refused(GradientDelays::new([f64::NAN, 0.0], 0.0), "along", "finite");
    assert_refused(
        GradientDelays::new([0.0; 2], f64::INFINITY),
        "cross",
        "finite",
    );
}

#[test]
fn samples_that_do_not_determine_the_delays_are_refused() {
    let mut samples = STAR.samples(PLANTED[1], 2);
    for misfit in [samples.slice(s![.., 1..]), samples.slice(s![..0, ..])] {
        let error = STAR.estimate(&misfit.to_owned()).unwrap_err();
        assert!(matches!(error, Error::ShapeMismatch { .. }), "{error}");
    }
    samples[[1, 3]] = f64::NAN.into();
    assert_refused(STAR.estimate(&samples), "samples", "finite");
    samples.fill(Complex64::ZERO);
    assert_refused(STAR.estimate(&samples), "samples", "zero");

    // A point and a round object look the same along every spoke, whatever the common delay.
    let real = STAR.delayed([0.7, 0.7, 0.0]);
    let radii = real.points().map_axis(Axis(1), |k| k.dot(&k));
    for width in [f64::INFINITY, 4.0] {
        let round = radii.mapv(|squared| Complex64::from((-squared / width).exp()));
        let found = STAR.estimate(&round.insert_axis(Axis(0)));
        assert_refused(found, "samples", "very different delays");
    }
    let far = STAR.samples([30.0, 25.0, 0.0], 4);
    assert_refused(STAR.estimate(&far), "samples", "determine the delays");
}
