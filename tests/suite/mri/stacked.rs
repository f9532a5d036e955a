//! Stacks against the direct sum over their 3D points.

use std::f64::consts::TAU;

use larmor::linalg::{Operator, adjointness_error};
use larmor::mri::{self, StackedNufft};
use larmor::ndarray::{Array1, Array2, ArrayD, Axis, s};
use larmor::{Complex, Device, DeviceArray, Error, Real, Trajectory, Units};

use crate::exact;
use crate::support::{devices, devices_for, random, random_points, widen};
use crate::transform::measure::{STRUCTURED, TOLERANCE, distance, error, is_emulated};

const PLANE: [usize; 2] = [6, 5];

/// `readouts` of `readout` random points in each partition, in cycles per field of view.
#[derive(Clone, Debug)]
struct Stack {
    axis: usize,
    length: usize,
    partitions: Vec<f64>,
    plane: [usize; 2],
    readouts: usize,
    readout: usize,
}

impl Stack {
    /// All partitions, one after another.
    fn full(axis: usize, length: usize) -> Self {
        Self {
            axis,
            length,
            partitions: Vec::from_iter((0..length).map(|at| at as f64 - (length / 2) as f64)),
            plane: PLANE,
            readouts: 1,
            readout: 60,
        }
    }

    fn at(self, partitions: &[f64]) -> Self {
        let partitions = partitions.to_vec();
        Self { partitions, ..self }
    }

    /// The same points, with all partitions of a readout before the next.
    fn in_readouts_of(self, readout: usize) -> Self {
        let readouts = self.readouts * self.readout / readout;
        Self {
            readouts,
            readout,
            ..self
        }
    }

    fn shape(&self) -> Vec<usize> {
        let mut shape = self.plane.to_vec();
        shape.insert(self.axis, self.length);
        shape
    }

    fn points(&self) -> Array2<f64> {
        let planar = random_points(self.readouts * self.readout, 2, 3) / TAU;
        let mut points = Array2::zeros((0, 3));
        for readout in planar.axis_chunks_iter(Axis(0), self.readout) {
            for &partition in &self.partitions {
                for point in readout.rows() {
                    let mut point = vec![
                        point[0] * self.plane[0] as f64,
                        point[1] * self.plane[1] as f64,
                    ];
                    point.insert(self.axis, partition);
                    points.push_row(Array1::from(point).view()).unwrap();
                }
            }
        }
        points
    }

    fn trajectory(&self) -> Trajectory {
        in_cycles(&self.points())
    }

    fn radians(&self) -> Array2<f64> {
        self.points() * Array1::from(self.shape()).mapv(|length| TAU / length as f64)
    }
}

fn in_cycles(points: &Array2<f64>) -> Trajectory {
    Trajectory::new(points, Units::CyclesPerFov).unwrap()
}

fn plan<T: Real>(
    device: &Device,
    shape: &[usize],
    k: &Trajectory,
    tolerance: f64,
) -> StackedNufft<T> {
    let builder = StackedNufft::builder(shape, k).tolerance(tolerance);
    builder.batch(2).build(device).unwrap()
}

fn errors<T: Real>(
    nufft: &StackedNufft<T>,
    k: &Trajectory,
    [x, y]: &[ArrayD<Complex<T>>; 2],
) -> [f64; 2] {
    let forward = exact::forward(nufft.shape(), k, x).unwrap();
    let adjoint = exact::adjoint(nufft.shape(), k, y).unwrap();
    [
        error(&nufft.forward(x).unwrap(), &forward, x, nufft.batch()),
        error(&nufft.adjoint(y).unwrap(), &adjoint, y, nufft.batch()),
    ]
}

/// The tolerance holds in the mean square over random draws, and three times it for a corner pixel.
#[track_caller]
fn assert_matches<T: Real>(nufft: &StackedNufft<T>, k: &Trajectory, tolerance: f64, draws: u64) {
    let shapes = [nufft.input_shape(), nufft.output_shape()];
    let draw = |seed: u64| {
        errors(
            nufft,
            k,
            &[0, 1].map(|side| random(&shapes[side], 2 * seed + side as u64)),
        )
    };
    let each = Vec::from_iter((0..draws).map(draw));
    let corners = shapes.each_ref().map(|shape| {
        let mut corner = ArrayD::zeros(&shape[..]);
        *corner.first_mut().unwrap() = Complex::from(T::one());
        corner
    });
    for (way, structured) in errors(nufft, k, &corners).into_iter().enumerate() {
        let mean = (each.iter().map(|e| e[way].powi(2)).sum::<f64>() / draws as f64).sqrt();
        assert!(
            mean <= tolerance && structured <= STRUCTURED * tolerance,
            "way {way} errs by {mean:.2e} and {structured:.2e} for {tolerance:e}: {nufft:?}"
        );
    }
    let gap = adjointness_error(nufft).unwrap();
    assert!(gap <= tolerance.min(1e-5), "{gap:e}: {nufft:?}");
}

fn check<T: Real>(device: &Device, stack: &Stack, tolerance: f64) {
    let k = stack.trajectory();
    let nufft = plan::<T>(device, &stack.shape(), &k, tolerance);
    assert_eq!(
        (nufft.axis(), nufft.partition_count()),
        (stack.axis, stack.partitions.len())
    );
    assert_matches(&nufft, &k, tolerance, 8);
}

#[test]
fn an_interleaved_stack_with_an_offset_and_a_gap_matches() {
    let stack = Stack::full(2, 4).at(&[0.5, -1.5, 1.5]).in_readouts_of(20);
    let k = stack.trajectory();
    for device in devices() {
        let nufft = plan::<f32>(device, &stack.shape(), &k, TOLERANCE);
        let inputs = [
            random(&nufft.input_shape(), 1),
            random(&nufft.output_shape(), 2),
        ];
        let errors = errors(&nufft, &k, &inputs);
        assert!(
            errors.iter().all(|&error| error <= TOLERANCE),
            "{errors:?}: {nufft:?}"
        );
    }
}

#[test]
fn partitions_whose_turns_change_between_readouts_match() {
    let stack = Stack::full(1, 3).in_readouts_of(20);
    let readouts = [0, 1, 2, 5, 3, 4, 7, 6, 8];
    let rows = Vec::from_iter(readouts.iter().flat_map(|at| 20 * at..20 * (at + 1)));
    let k = in_cycles(&stack.points().select(Axis(0), &rows));
    for device in devices() {
        let nufft = plan::<f32>(device, &stack.shape(), &k, TOLERANCE);
        assert_matches(
            &nufft,
            &k,
            TOLERANCE,
            if is_emulated(device) { 1 } else { 8 },
        );
    }
}

#[test]
fn a_sweep_of_axes_partitions_and_orders_matches() {
    for axis in 0..3 {
        let full = |length| Stack::full(axis, length);
        let stacks = [
            full(4),
            full(4).at(&[-1.5, -0.5, 0.5, 1.5]).in_readouts_of(1),
            full(4).at(&[-2.0, -1.0, 1.0, 2.0]).in_readouts_of(12),
            full(4).at(&[0.0, 1.0, 2.0, 3.0]),
            full(4).at(&[1.0, 0.0, -1.0, -2.0]),
            full(4).at(&[0.0, -1.0, 1.0, -2.0]).in_readouts_of(15),
            // With more pixels than samples, a GPU reorders the samples and not the planes.
            Stack {
                plane: [9, 8],
                ..full(4).at(&[0.0, -1.0, 1.0, -2.0]).in_readouts_of(15)
            },
            full(4).at(&[-2.0, -1.0, 0.0]),
            full(1),
            full(1).at(&[0.25, 1.25]),
            full(7),
            full(7).at(&[4000.25, -2.75]),
            full(11).in_readouts_of(30),
            full(64).at(&[3.0]),
        ];
        for device in devices() {
            let count = if is_emulated(device) { 0 } else { stacks.len() };
            for (_, stack) in
                (stacks.iter().enumerate()).filter(|(at, _)| *at < count || *at == axis)
            {
                check::<f32>(device, stack, TOLERANCE);
            }
        }
    }
}

#[test]
fn large_stacks_reach_the_finest_tolerances() {
    // Planes of more than one tile, with rows that tiles end within.
    for (axis, length) in [(0, 48), (1, 37), (2, 64)] {
        let stack = Stack {
            plane: [35, 33],
            ..Stack::full(axis, length).in_readouts_of(10)
        };
        let k = Trajectory::new(&stack.radians(), Units::RadiansPerPixel).unwrap();
        for device in devices().iter().filter(|device| !is_emulated(device)) {
            assert_matches(&plan::<f32>(device, &stack.shape(), &k, 1e-6), &k, 1e-6, 1);
        }
        for device in devices_for::<f64>().filter(|device| !is_emulated(device)) {
            assert_matches(
                &plan::<f64>(device, &stack.shape(), &k, 1e-12),
                &k,
                1e-12,
                1,
            );
        }
    }
}

#[test]
fn a_sweep_of_units_is_recognised_after_rounding_to_f32() {
    let stack = Stack::full(2, 96).in_readouts_of(20);
    let (shape, field_of_view) = (stack.shape(), vec![0.22, 0.3, 0.17]);
    let scaled = [
        (stack.radians(), Units::RadiansPerPixel),
        (stack.radians() / TAU, Units::CyclesPerPixel),
        (
            stack.points() + Array1::from(vec![0.0, 0.0, 0.5]),
            Units::CyclesPerFov,
        ),
        (
            stack.points() / Array1::from(field_of_view.clone()),
            Units::CyclesPerMetre { field_of_view },
        ),
    ];
    for (points, units) in scaled {
        let is_exact = units == Units::CyclesPerFov;
        let k = Trajectory::new(&points.mapv(|value| value as f32), units).unwrap();
        assert_matches(
            &plan::<f32>(&Device::cpu(), &shape, &k, TOLERANCE),
            &k,
            TOLERANCE,
            2,
        );
        // Snapping would break a finer tolerance.
        let fine = StackedNufft::<f64>::builder(&shape, &k).build(&Device::cpu());
        assert_eq!(fine.is_ok(), is_exact, "{fine:?}");
    }
}

#[test]
fn a_sweep_of_normal_operators_equals_the_definition() {
    let dense = |stack| Stack {
        readout: 3000,
        ..stack
    };
    let cases = [
        (
            dense(Stack::full(0, 4).at(&[-1.5, -0.5, 0.5, 1.5])).in_readouts_of(100),
            Some(0.0),
        ),
        (dense(Stack::full(2, 4).at(&[-2.0, -1.0, 0.0, 2.0])), None),
        (
            dense(Stack::full(0, 4).at(&[-2.0, -1.0, 0.0, 2.0])),
            Some(0.0),
        ),
        (dense(Stack::full(0, 5)), None),
        (dense(Stack::full(1, 5)).in_readouts_of(1), Some(0.0)),
        (dense(Stack::full(0, 4)).in_readouts_of(100), Some(0.2)),
    ];
    for device in devices() {
        for (stack, slope) in &cases[..if is_emulated(device) { 2 } else { cases.len() }] {
            let (shape, k, points) = (stack.shape(), stack.trajectory(), stack.points());
            let weight = |slope: f64| {
                let across = points.column((stack.axis + 1) % 3).mapv(f64::abs);
                (across + &points.column(stack.axis) * slope + 1.0).mapv(|w| w as f32)
            };
            let weights = slope.map(weight);
            let x = random::<f32>(&[&[2], &shape[..]].concat(), 5);
            let mut samples = exact::forward(&shape, &k, &widen(&x)).unwrap();
            if let Some(weights) = &weights {
                samples *= &weights.mapv(|weight| Complex::from(f64::from(weight)));
            }
            let expected = exact::adjoint(&shape, &k, &samples).unwrap();

            let nufft = plan::<f32>(device, &shape, &k, TOLERANCE);
            let weights = weights.map(|weights| DeviceArray::from_host(device, &weights).unwrap());
            let x = DeviceArray::from_host(device, &x).unwrap();
            let (normal, mut y) = (
                nufft.normal(weights.as_ref()).unwrap(),
                x.zeros_like().unwrap(),
            );
            normal.forward_into(&x, &mut y).unwrap();
            let distance = distance(&y.to_host().unwrap(), &expected);
            assert!(distance <= TOLERANCE, "{distance:e}: {nufft:?}");
        }
    }
}

#[test]
fn a_batch_of_one_and_an_empty_trajectory_have_the_shapes_of_the_3d_plan() -> larmor::Result<()> {
    let (stack, cpu) = (Stack::full(1, 3), Device::cpu());
    let (shape, k) = (stack.shape(), stack.trajectory());
    let nufft = StackedNufft::<f32>::builder(&shape, &k).build(&cpu)?;
    assert_eq!(
        (nufft.input_shape(), nufft.output_shape()),
        (shape.clone(), vec![180])
    );
    assert_eq!(nufft.forward(&random(&shape, 1))?.shape(), [180]);
    assert_eq!(nufft.adjoint(&random(&[1, 180], 1))?.shape(), [1, 6, 3, 5]);

    let empty =
        StackedNufft::<f32>::builder(&shape, &in_cycles(&Array2::zeros((0, 3)))).build(&cpu)?;
    assert_eq!(empty.forward(&random(&shape, 1))?.shape(), [0]);
    assert_eq!(empty.adjoint(&random(&[0], 1))?, ArrayD::zeros(shape));
    Ok(())
}

#[test]
fn the_generator_repeats_the_plane_in_each_partition() -> larmor::Result<()> {
    let metres = Units::CyclesPerMetre {
        field_of_view: vec![0.5, 0.25],
    };
    let planar = Trajectory::new(&larmor::ndarray::array![[2.0, 8.0], [-4.0, 0.0]], metres)?;
    let expected = [
        [1.0, -1.0, 2.0],
        [-2.0, -1.0, 0.0],
        [1.0, 0.0, 2.0],
        [-2.0, 0.0, 0.0],
    ];
    assert_eq!(
        mri::stack(&planar, 2, 1)?,
        in_cycles(&Array2::from(expected.to_vec()))
    );
    let k = mri::stack(&mri::spiral(2, 3, 1.0)?, 5, 2)?;
    assert_eq!(k.points()[[29, 2]], 2.0 * TAU / 5.0);
    for refused in [mri::stack(&k, 2, 0), mri::stack(&planar, 2, 3)] {
        assert!(matches!(refused, Err(Error::InvalidArgument { .. })));
    }
    assert!(matches!(
        mri::stack(&planar, usize::MAX, 0),
        Err(Error::TooLarge { .. })
    ));
    Ok(())
}

#[test]
fn what_is_no_stack_is_refused_with_the_reason() {
    let (stack, cpu) = (Stack::full(2, 4), Device::cpu());
    let (shape, good) = (stack.shape(), stack.trajectory());
    let moved = |sample: usize, axis: usize, cycles: f64| {
        let mut points = stack.points();
        points[[sample, axis]] += cycles;
        in_cycles(&points)
    };
    let builder = StackedNufft::<f32>::builder;
    let (off_grid, off_plane) = (moved(70, 2, 1e-3), moved(130, 0, 1e-3));
    let short = in_cycles(&stack.points().slice(s![..239, ..]).to_owned());
    let (kooshball, flat) = (mri::radial_3d(9, 8).unwrap(), mri::radial(3, 8).unwrap());
    for (builder, culprit, reason) in [
        (
            builder(&shape, &off_grid),
            "trajectory",
            "axis 2, sample 70 misses a partition by 1.0e-3",
        ),
        (
            builder(&shape, &off_plane),
            "trajectory",
            "sample 130 is 1.0e-3 cycles from point 10",
        ),
        (
            builder(&shape, &short),
            "trajectory",
            "at 1 cycles has 59 samples and another has 60",
        ),
        (builder(&shape, &kooshball), "trajectory", "no stack"),
        (builder(&PLANE, &flat), "shape", "3 lengths"),
        (builder(&shape, &flat), "shape", "one per trajectory column"),
        (builder(&[6, 0, 4], &good), "shape", "positive"),
        (builder(&shape, &good).batch(0), "batch", "at least 1"),
        (
            builder(&shape, &good).tolerance(f64::NAN),
            "tolerance",
            "above 0",
        ),
    ] {
        let error = builder.build(&cpu).unwrap_err();
        assert!(
            matches!(error, Error::InvalidArgument { argument, .. } if argument == culprit),
            "{error}"
        );
        assert!(error.to_string().contains(reason), "{error}");
    }
    for huge in [
        builder(&shape, &good).batch(usize::MAX),
        builder(&[1 << 20; 3], &good),
    ] {
        assert!(matches!(huge.build(&cpu), Err(Error::TooLarge { .. })));
    }
    match builder(&shape, &good).tolerance(1e-9).build(&cpu) {
        Err(Error::UnreachableTolerance {
            requested: 1e-9,
            reachable,
            ..
        }) => builder(&shape, &good)
            .tolerance(reachable)
            .build(&cpu)
            .unwrap(),
        other => panic!("{other:?}"),
    };

    let nufft = plan::<f32>(&cpu, &shape, &good, TOLERANCE);
    let zeros = |device, shape: &[usize]| DeviceArray::zeros(device, shape).unwrap();
    let (x, mut y) = (zeros(&cpu, &[2, 6, 5, 4]), zeros(&cpu, &[2, 240]));
    for refused in [
        nufft.forward(&random(&shape, 1)).map(drop),
        nufft.forward_into(&x, &mut zeros(&cpu, &[8, 60])),
        nufft.adjoint_into(&y, &mut zeros(&cpu, &[2, 4, 6, 5])),
        nufft
            .normal(Some(&DeviceArray::zeros(&cpu, &[60]).unwrap()))
            .map(drop),
    ] {
        assert!(
            matches!(refused, Err(Error::ShapeMismatch { .. })),
            "{refused:?}"
        );
    }
    for other in devices().iter().filter(|device| **device != cpu) {
        let refused = nufft.forward_into(&zeros(other, x.shape()), &mut y);
        assert!(matches!(refused, Err(Error::DeviceMismatch { .. })));
    }
}
