//! The transform that is non-uniform on both sides, against its direct sum.

use std::f64::consts::PI;

use larmor::linalg::{Operator, adjointness_error};
use larmor::ndarray::{Array2, ArrayD, array, aview1, s};
use larmor::{Complex, Device, DeviceArray, DeviceKind, Error, Real, Type3, Type3Builder, direct};

use super::measure::{STRUCTURED, TOLERANCE, error, is_emulated};
use crate::support::{complex, devices, devices_for, random, random_points};

/// From this many points on both sides, a plan counts on its errors being independent.
const MANY: usize = 1000;

#[derive(Clone)]
struct Clouds {
    positions: Array2<f64>,
    frequencies: Array2<f64>,
}

impl Clouds {
    /// They extend as far as an image of this shape and its k-space.
    fn filling(shape: &[f64], positions: usize, frequencies: usize) -> Self {
        Self {
            positions: random_points(positions, shape.len(), 1) * aview1(shape) / (2.0 * PI),
            frequencies: random_points(frequencies, shape.len(), 2),
        }
    }

    /// All points are within `depth` of the corners of those boxes, as a share of their extent.
    fn in_corners(shape: &[f64], count: usize, depth: f64) -> Self {
        let corners =
            |seed| random_points(count, shape.len(), seed).mapv(|x| x.signum() - depth * x / PI);
        Self {
            positions: corners(1) * aview1(shape) / 2.0,
            frequencies: corners(2) * PI,
        }
    }

    fn moved(self, positions: f64, frequencies: f64) -> Self {
        Self {
            positions: self.positions + positions,
            frequencies: self.frequencies + frequencies,
        }
    }

    fn builder<T: Real>(&self) -> Type3Builder<'_, T> {
        Type3::builder(&self.positions, &self.frequencies)
    }

    fn counts(&self) -> [usize; 2] {
        [self.positions.nrows(), self.frequencies.nrows()]
    }

    /// Takes `[batch, count]` values and samples.
    fn with_inputs<T: Real>(&self, inputs: [ArrayD<Complex<T>>; 2]) -> Case<'_, T> {
        let (p, k) = (&self.positions, &self.frequencies);
        let exact = [
            direct::type3_forward(p, k, &inputs[0]).unwrap(),
            direct::type3_adjoint(p, k, &inputs[1]).unwrap(),
        ];
        Case {
            clouds: self,
            inputs,
            exact,
        }
    }

    /// With a random input, and with the one point that is farthest out.
    fn probed<T: Real>(&self) -> Case<'_, T> {
        self.with_inputs([&self.positions, &self.frequencies].map(|cloud| {
            let mut input = random::<T>(&[2, cloud.nrows()], cloud.nrows() as u64);
            let reach = |&row: &usize| cloud.row(row).product().abs();
            let farthest = (0..cloud.nrows()).max_by(|a, b| reach(a).total_cmp(&reach(b)));
            input.slice_mut(s![1, ..]).fill(complex(0.0, 0.0));
            input[[1, farthest.unwrap()]] = complex(1.0, 0.0);
            input
        }))
    }

    #[track_caller]
    fn assert_matches<T: Real>(&self, tolerance: f64) {
        self.probed::<T>().assert_matches(native::<T>(), tolerance);
    }
}

/// Inputs to both directions, and their direct sums.
struct Case<'a, T> {
    clouds: &'a Clouds,
    inputs: [ArrayD<Complex<T>>; 2],
    exact: [ArrayD<Complex<f64>>; 2],
}

impl<T: Real> Case<'_, T> {
    /// Holds each member of the batch to its bound.
    #[track_caller]
    fn assert_within(&self, plan: &Type3<T>, bounds: &[f64]) {
        let actual = apply(plan, &self.inputs);
        for way in [0, 1] {
            for (member, &bound) in bounds.iter().enumerate() {
                let [actual, input] = [&actual, &self.inputs].map(|all| row(&all[way], member));
                let error = error(&actual, &row(&self.exact[way], member), &input, 1);
                assert!(
                    error <= bound,
                    "direction {way} errs by {error:.2e} on input {member}, above {bound:.0e}: {plan:?}"
                );
            }
        }
    }

    /// Checks the contract on the inputs of [`Clouds::probed`].
    #[track_caller]
    fn assert_matches<'d>(&self, devices: impl IntoIterator<Item = &'d Device>, tolerance: f64) {
        let builder = self.clouds.builder().tolerance(tolerance).batch(2);
        for device in devices {
            let plan = builder.build(device).unwrap();
            self.assert_within(&plan, &[tolerance, STRUCTURED * tolerance]);
        }
    }
}

fn apply<T: Real>(
    plan: &Type3<T>,
    [values, samples]: &[ArrayD<Complex<T>>; 2],
) -> [ArrayD<Complex<T>>; 2] {
    [
        plan.forward(values).unwrap(),
        plan.adjoint(samples).unwrap(),
    ]
}

fn row<E: Clone>(all: &ArrayD<E>, member: usize) -> ArrayD<E> {
    all.slice(s![member, ..]).to_owned().into_dyn()
}

/// The devices that make a plan at once.
fn native<T: Real>() -> impl Iterator<Item = &'static Device> {
    devices_for::<T>().filter(|device| !is_emulated(device))
}

const SHAPES: [&[f64]; 3] = [&[700.0], &[60.0, 35.0], &[14.0, 9.0, 20.0]];

#[test]
fn a_small_plan() {
    let clouds = Clouds::filling(&[4.0, 3.0], 40, 30).moved(5.0, -2.0);
    clouds.probed::<f32>().assert_matches(devices(), 1e-2);
}

#[test]
fn a_sweep_of_clouds_on_a_device_is_planned_on_any_and_checked() -> larmor::Result<()> {
    let mut clouds = Clouds::filling(&[4.0, 3.0], 40, 30).moved(5.0, -2.0);
    clouds.positions.mapv_inplace(|p| f64::from(p as f32));
    let case = clouds.probed::<f32>();
    for holder in devices_for::<f64>() {
        let positions = DeviceArray::from_host(holder, &clouds.positions.mapv(|p| p as f32))?;
        for device in devices() {
            let plan = |frequencies: &Array2<f64>| {
                let frequencies = DeviceArray::from_host(holder, frequencies)?;
                let builder = Type3::<f32>::device_builder(&positions, &frequencies)?;
                builder.tolerance(1e-2).batch(2).build(device)
            };
            case.assert_within(&plan(&clouds.frequencies)?, &[1e-2, STRUCTURED * 1e-2]);
            for bad in [f64::NAN, f64::NEG_INFINITY, 1e151] {
                let message = plan(&array![[0.0, 1.0], [bad, 2.0]])
                    .unwrap_err()
                    .to_string();
                assert!(
                    message.contains("frequencies") && message.contains("[1, 0]"),
                    "{message}"
                );
            }
            assert!(matches!(
                plan(&array![[0.0]]),
                Err(Error::ShapeMismatch { .. })
            ));
        }
    }
    Ok(())
}

/// An emulated device takes only the tolerance at `emulated`, for each number of axes.
fn sweep<T: Real>(tolerances: &[f64], emulated: [Option<usize>; 3]) {
    for (shape, emulated) in SHAPES.into_iter().zip(emulated) {
        let clouds = Clouds::filling(shape, MANY + 100, MANY).moved(3.0, 0.5);
        let case = clouds.probed::<T>();
        for (index, &tolerance) in tolerances.iter().enumerate() {
            let chosen = |device: &&Device| !is_emulated(device) || emulated == Some(index);
            case.assert_matches(devices_for::<T>().filter(chosen), tolerance);
        }
    }
}

#[test]
fn single_precision_sweep() {
    sweep::<f32>(&[1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6], [None, None, Some(3)]);
}

#[test]
fn double_precision_sweep() {
    sweep::<f64>(&[1e-3, 1e-6, 1e-9, 1e-12], [Some(3), None, None]);
}

#[test]
fn corners_sweep() {
    let on_cpu = || {
        devices()
            .iter()
            .filter(|d| d.info().kind == DeviceKind::Cpu)
    };
    for shape in SHAPES
        .into_iter()
        .chain([&[0.1][..], &[1.0, 200.0], &[2.0, 2.0, 2.0]])
    {
        for (count, depth) in [(2, 0.0), (50, 0.0), (MANY, 0.1)] {
            let clouds = Clouds::in_corners(shape, count, depth);
            let single = clouds.probed::<f32>();
            single.assert_matches(native::<f32>(), 1e-6);
            single.assert_matches(on_cpu(), 1e-2);
            single.assert_matches(on_cpu(), TOLERANCE);
            clouds.probed::<f64>().assert_matches(on_cpu(), 1e-12);
        }
    }
}

#[test]
fn large_offsets_and_scales() {
    for (positions, frequencies) in [(1e9, 0.0), (0.0, -1e9), (-3e7, 2e11), (1e14, 1e14)] {
        let clouds = Clouds::filling(&[20.0, 9.0], 200, 300).moved(positions, frequencies);
        clouds.assert_matches::<f32>(1e-6);
        clouds.assert_matches::<f64>(1e-12);
    }
    for scale in [1e-140, 1e140] {
        let mut clouds = Clouds::filling(&[20.0, 9.0], 200, 300).moved(1.0, 1.0);
        clouds.positions *= scale;
        clouds.frequencies /= scale;
        clouds.assert_matches::<f64>(1e-12);
    }
}

/// Rounding a place to `f64` would move a phase by 1e-10.
#[test]
fn a_large_extent() {
    let clouds = Clouds::filling(&[3e5], 300, 200).moved(7e4, 1.0);
    clouds.assert_matches::<f32>(1e-6);
    for tolerance in [2e-9, 1e-12] {
        clouds.assert_matches::<f64>(tolerance);
    }
}

#[test]
fn flat_clouds_sweep() {
    let full = Clouds::filling(&[9.0, 14.0, 6.0], 60, 50).moved(40.0, -3.0);
    for (positions, frequencies) in [(1, 50), (60, 1), (1, 1)] {
        let clouds = Clouds::filling(&[9.0, 14.0, 6.0], positions, frequencies);
        clouds.moved(40.0, -3.0).assert_matches::<f32>(1e-6);
    }
    for axes in [0..1, 1..2, 2..3, 0..2, 0..3] {
        let (mut flat_positions, mut flat_frequencies) = (full.clone(), full.clone());
        flat_positions
            .positions
            .slice_mut(s![.., axes.clone()])
            .fill(1e6);
        flat_frequencies
            .frequencies
            .slice_mut(s![.., axes])
            .fill(0.0);
        flat_positions.assert_matches::<f64>(1e-12);
        flat_frequencies.assert_matches::<f32>(TOLERANCE);
    }
}

#[test]
fn empty_clouds_sweep() {
    for (positions, frequencies) in [(0, 5), (5, 0), (0, 0)] {
        let clouds = Clouds::filling(&[9.0, 14.0], positions, frequencies);
        for device in devices() {
            let plan = clouds.builder::<f32>().build(device).unwrap();
            let full = |count| DeviceArray::from_host(device, &random::<f32>(&[count], 0)).unwrap();
            let (mut values, mut samples) = (full(positions), full(frequencies));
            plan.forward_into(&full(positions), &mut samples).unwrap();
            plan.adjoint_into(&full(frequencies), &mut values).unwrap();
            assert_eq!([values.norm().unwrap(), samples.norm().unwrap()], [0.0; 2]);
        }
    }
}

/// Equal terms meet in one corner, whose rounding the corners of the other cloud magnify the most.
#[test]
fn large_crowds() {
    for (shape, tolerance) in [(SHAPES[1], 1e-6), (SHAPES[2], TOLERANCE)] {
        let corners = Clouds::in_corners(shape, 20, 0.0);
        let crowd = |cloud: &Array2<f64>| {
            Array2::from_shape_fn((100_000, shape.len()), |(row, axis)| {
                cloud[[row.min(19), axis]]
            })
        };
        let (mut at_positions, mut at_frequencies) = (corners.clone(), corners.clone());
        at_positions.positions = crowd(&corners.positions);
        at_frequencies.frequencies = crowd(&corners.frequencies);
        for clouds in [at_positions, at_frequencies] {
            let equal = |count| ArrayD::from_elem(vec![1, count], complex::<f32>(0.1, 0.7));
            let case = clouds.with_inputs(clouds.counts().map(equal));
            for device in native::<f32>() {
                for reproducible in [false, true] {
                    let builder = clouds.builder().tolerance(tolerance);
                    let plan = builder.reproducible(reproducible).build(device).unwrap();
                    case.assert_within(&plan, &[STRUCTURED * tolerance]);
                }
            }
        }
    }
}

#[test]
fn a_large_reproducible_batch_is_an_operator() {
    let clouds = Clouds::filling(&[12.0, 10.0], 1500, 400).moved(-8.0, 4.0);
    let case = clouds.with_inputs(clouds.counts().map(|count| random::<f32>(&[5, count], 3)));
    let builder = clouds.builder().tolerance(1e-2).batch(5).reproducible(true);
    for device in devices() {
        let [plan, twin] = [0, 1].map(|_| builder.build(device).unwrap());
        case.assert_within(&plan, &[1e-2; 5]);
        assert!(apply(&plan, &case.inputs) == apply(&twin, &case.inputs));
        assert_eq!(
            [plan.input_shape(), plan.output_shape()],
            [[5, 1500], [5, 400]]
        );
        // This holds to rounding, far below the tolerance.
        assert!(adjointness_error(&plan).unwrap() < 1e-4);
    }
}

#[test]
fn adjointness_sweep() {
    for shape in SHAPES {
        let clouds = Clouds::filling(shape, 70, 90).moved(-8.0, 4.0);
        for device in native::<f64>() {
            let plan = clouds
                .builder::<f64>()
                .tolerance(1e-2)
                .build(device)
                .unwrap();
            assert!(adjointness_error(&plan).unwrap() < 1e-11, "{plan:?}");
        }
    }
}

#[test]
fn points_have_any_precision_and_strides() {
    let positions = random_points(2, 20, 1).mapv(|p| p as f32);
    let frequencies = random_points(30, 2, 2);
    let plan = Type3::<f64>::builder(positions.t(), &frequencies)
        .build(&Device::cpu())
        .unwrap();
    assert_eq!([plan.input_shape(), plan.output_shape()], [[20], [30]]);
    let values = random::<f64>(&[20], 0);
    let exact =
        direct::type3_forward(&positions.t().mapv(f64::from), &frequencies, &values).unwrap();
    assert!(error(&plan.forward(&values).unwrap(), &exact, &values, 1) <= 1e-9);
}

#[test]
fn the_direct_sum_has_exact_phases() {
    let one = array![Complex::<f64>::ONE];
    for scale in [1.0, 1e4, 1e9, 1e100] {
        let (p, k) = (
            random_points(1, 3, 1) * scale,
            random_points(1, 3, 2) * scale,
        );
        let along =
            |(k, p): (&f64, &f64)| Complex::cis(-k * p) * Complex::cis(-k.mul_add(*p, -k * p));
        let wave: Complex<f64> = k.iter().zip(&p).map(along).product();
        assert!((direct::type3_forward(&p, &k, &one).unwrap()[[0]] - wave).norm() < 3e-15);
        assert!((direct::type3_adjoint(&p, &k, &one).unwrap()[[0]] - wave.conj()).norm() < 3e-15);
    }
}

#[test]
fn bad_settings_are_refused() {
    let good = Clouds::filling(&[5.0, 5.0], 4, 3);
    let spoiled = |value| {
        let mut clouds = good.clone();
        clouds.frequencies[[2, 1]] = value;
        clouds
    };
    let [nan, infinite, huge, wide] = [f64::NAN, f64::INFINITY, 1e200, 1e12].map(spoiled);
    let (one_axis, four_axes) = (Array2::zeros((3, 1)), Array2::zeros((3, 4)));
    let point = array![[0.0, 0.0]];
    let endless = point.broadcast((1 << 40, 2)).unwrap();
    for (builder, words) in [
        (good.builder::<f32>().tolerance(0.0), "`tolerance` is 0"),
        (good.builder().tolerance(f64::NAN), "`tolerance` is NaN"),
        (good.builder().batch(0), "`batch` is 0"),
        (good.builder().batch(usize::MAX), "the batch is"),
        (nan.builder(), "`frequencies` is NaN at [2, 1]"),
        (infinite.builder(), "`frequencies` is inf at [2, 1]"),
        (huge.builder(), "at most 1e150"),
        (wide.builder(), "the number of cells that the extents"),
        (
            Type3::builder(&nan.frequencies, &good.positions),
            "`positions` is NaN",
        ),
        (
            Type3::builder(&good.positions, &one_axis),
            "must have shape [3, 2]",
        ),
        (Type3::builder(&four_axes, &four_axes), "1 to 3 axes"),
        (
            Type3::builder(endless, &point),
            "the number of positions is",
        ),
    ] {
        for device in devices() {
            let message = builder.build(device).unwrap_err().to_string();
            assert!(message.contains(words), "{message}");
        }
    }
}

#[test]
fn absurd_extents_are_refused_with_their_size() {
    let (absurd, wide) = ([1e5; 3], [1e3; 2]);
    let [absurd, wide] = [&absurd[..], &wide].map(|shape| Clouds::in_corners(shape, 30, 0.0));
    for device in devices() {
        let refusal = absurd.builder::<f32>().build(device);
        let Err(Error::TooLarge { size, .. }) = refusal else {
            panic!("{refusal:?}");
        };
        assert!((1e15..1e16).contains(&(size as f64)), "{size}");
        let refusal = wide.builder::<f32>().batch(1 << 20).build(device);
        assert!(
            matches!(refusal, Err(Error::OutOfMemory { .. })),
            "{refusal:?}"
        );
    }
}

#[test]
fn bad_arrays_are_refused() {
    let (clouds, cpu) = (Clouds::filling(&[5.0], 4, 3), Device::cpu());
    let plan = clouds.builder::<f32>().batch(2).build(&cpu).unwrap();
    let refuses = |error: Error, words: &str| assert!(error.to_string().contains(words), "{error}");
    refuses(
        plan.forward(&random(&[4], 0)).unwrap_err(),
        "`values` has shape [4]",
    );
    refuses(
        plan.adjoint(&random(&[2, 4], 0)).unwrap_err(),
        "`samples` has shape [2, 4]",
    );
    let values = DeviceArray::zeros(&cpu, &[2, 4]).unwrap();
    let mut samples = DeviceArray::zeros(&cpu, &[3]).unwrap();
    refuses(
        plan.forward_into(&values, &mut samples).unwrap_err(),
        "`samples` has shape [3]",
    );
    for other in devices()
        .iter()
        .filter(|d| d.info().kind != DeviceKind::Cpu)
    {
        let mut samples = DeviceArray::zeros(other, &[2, 3]).unwrap();
        refuses(
            plan.forward_into(&values, &mut samples).unwrap_err(),
            "`samples` is on",
        );
    }
}

fn assert_states_what_is_reachable<T: Real>(promised: f64) {
    for shape in SHAPES {
        let clouds = Clouds::filling(shape, 50, 60);
        let refusal = clouds.builder::<T>().tolerance(1e-17).build(&Device::cpu());
        let Err(Error::UnreachableTolerance { reachable, .. }) = refusal else {
            panic!("{refusal:?}");
        };
        assert!(reachable <= promised, "{reachable:e}");
        clouds.assert_matches::<T>(reachable);
    }
}

#[test]
fn unreachable_tolerances_sweep() {
    assert_states_what_is_reachable::<f32>(1e-6);
    assert_states_what_is_reachable::<f64>(1e-12);
}
