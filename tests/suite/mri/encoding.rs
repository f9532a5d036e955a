//! Off-resonance, frames, bases and stacks against the matrix of their signal model.

use std::f64::consts::TAU;

use larmor::linalg::{Operator, adjointness_error};
use larmor::mri::{self, Density, Encoding, EncodingBuilder, Frames, OffResonance};
use larmor::ndarray::{Array1, Array2, ArrayD, Axis, Dimension, IxDyn, indices};
use larmor::num_complex::Complex64;
use larmor::{Complex, Device, DeviceArray, Error, Real, Result, Trajectory};

use crate::reconstruction::assert_names;
use crate::reconstruction::dense::{adjoint, matrix};
use crate::support::{complex, devices, devices_for, norm, random, real, widen};
use crate::transform::measure::{TOLERANCE, is_emulated, scattered};

const COILS: usize = 2;
const READOUT: usize = 30;

#[derive(Clone)]
struct Scan {
    shape: Vec<usize>,
    k: Trajectory,
    /// The middle of the field map and the most that it differs from that, in Hz.
    field: Option<[f64; 2]>,
    decay: Option<f64>,
    frame_of_sample: Option<Vec<usize>>,
    basis: Option<Array2<Complex64>>,
}

impl Scan {
    fn along(shape: &[usize], k: Trajectory) -> Self {
        let shape = shape.to_vec();
        Self {
            shape,
            k,
            field: None,
            decay: None,
            frame_of_sample: None,
            basis: None,
        }
    }

    fn new() -> Self {
        Self::along(&[8, 7], scattered(6 * READOUT, 2))
    }

    fn stack() -> Self {
        Self::along(
            &[3, 8, 7],
            mri::stack(&scattered(2 * READOUT, 2), 3, 0).unwrap(),
        )
    }

    /// The stack's readouts in another order. Each partition has two.
    fn stack_in_order(readouts: [usize; 6]) -> Self {
        let Self { shape, k, .. } = Self::stack();
        let rows = readouts.map(|at| at * READOUT..(at + 1) * READOUT);
        let points = (k.points()).select(Axis(0), &Vec::from_iter(rows.into_iter().flatten()));
        Self::along(&shape, Trajectory::new(&points, k.units().clone()).unwrap())
    }

    fn off_resonant(self, middle: f64, reach: f64) -> Self {
        Self {
            field: Some([middle, reach]),
            ..self
        }
    }

    fn decaying(self, most: f64) -> Self {
        Self {
            decay: Some(most),
            ..self
        }
    }

    /// Three frames of unequal sizes, whose samples alternate. They are alike in each readout.
    fn dynamic(self) -> Self {
        let frames = (0..self.k.len()).map(|sample| [2, 0, 1, 0, 0, 2][sample % 6]);
        Self {
            frame_of_sample: Some(frames.collect()),
            ..self
        }
    }

    fn in_subspace(self) -> Self {
        Self {
            basis: Some(matrix(3, 2, 5)),
            ..self.dynamic()
        }
    }

    /// From 2 to 22 ms in each readout.
    fn times(&self) -> Array1<f64> {
        Array1::from_shape_fn(self.k.len(), |m| {
            2e-3 + 20e-3 * (m % READOUT) as f64 / READOUT as f64
        })
    }

    fn field_and_decay(&self) -> [ArrayD<f64>; 2] {
        let (values, [middle, reach]) = (
            random::<f64>(&self.shape, 6),
            self.field.unwrap_or_default(),
        );
        [
            values.mapv(|z| middle + reach * z.re),
            values.mapv(|z| self.decay.unwrap_or(0.0) * z.im.abs()),
        ]
    }

    fn off_resonance(&self) -> Result<OffResonance> {
        let [field, decay] = self.field_and_decay();
        let model = OffResonance::new(&field, &self.times())?;
        if self.decay.is_some() {
            model.with_decay(&decay)
        } else {
            Ok(model)
        }
    }

    fn maps<T: Real>(&self) -> ArrayD<Complex<T>> {
        random(&[&[COILS], &self.shape[..]].concat(), 7)
    }

    fn builder<T: Real>(&self) -> EncodingBuilder<'_, T> {
        Encoding::builder(&self.shape, &self.k)
    }

    fn plan<T: Real>(&self, device: &Device, tolerance: f64) -> Result<Encoding<T>> {
        let maps = self.maps::<T>();
        let basis = (self.basis.as_ref()).map(|basis| basis.mapv(|z| complex::<T>(z.re, z.im)));
        let mut builder = self.builder().maps(&maps);
        if self.field.is_some() {
            builder = builder.off_resonance(&self.off_resonance()?);
        }
        if let Some(frames) = &self.frame_of_sample {
            builder = builder.frames(&Frames::new(frames)?);
        }
        (basis.iter().fold(builder, EncodingBuilder::basis))
            .tolerance(tolerance)
            .build(device)
    }

    /// `[coil and sample, image and pixel]`.
    fn exact(&self, images: usize) -> Array2<Complex64> {
        let pixels = Vec::from_iter(indices(IxDyn(&self.shape)));
        let ([field, decay], times, maps) =
            (self.field_and_decay(), self.times(), self.maps::<f64>());
        let size = (COILS * self.k.len(), images * pixels.len());
        Array2::from_shape_fn(size, |(row, column)| {
            let (coil, m) = (row / self.k.len(), row % self.k.len());
            let (image, n) = (column / pixels.len(), &pixels[column % pixels.len()]);
            let frame = self.frame_of_sample.as_ref().map_or(0, |frames| frames[m]);
            let share = (self.basis.as_ref()).map_or(f64::from(frame == image).into(), |basis| {
                basis[[frame, image]]
            });
            let offsets = n
                .slice()
                .iter()
                .zip(&self.shape)
                .map(|(&n, &length)| n as f64 - (length / 2) as f64);
            let angle: f64 = offsets
                .zip(self.k.points().row(m))
                .map(|(n, k)| n * k)
                .sum();
            let exponent = Complex64::new(decay[n] * times[m], TAU * field[n] * times[m] + angle);
            share * maps.index_axis(Axis(0), coil)[n] * (-exponent).exp()
        })
    }

    fn check<T: Real>(&self, device: &Device, tolerance: f64) -> Encoding<T> {
        let encoding = self.plan::<T>(device, tolerance).unwrap();
        let [x, y] = [encoding.input_shape(), encoding.output_shape()]
            .map(|shape| random::<T>(&shape, shape.len() as u64));
        let exact = self.exact(x.len() / self.shape.iter().product::<usize>());
        let weights = Array1::from_shape_fn(self.k.len(), |m| (1 + m % 3) as f64);
        let on_device = DeviceArray::from_host(device, &weights.mapv(real::<T>)).unwrap();
        let normal = encoding.normal(Some(&on_device)).unwrap();

        let [flat_x, flat_y] = [&x, &y].map(|values| widen(values).into_flat());
        let samples = exact.dot(&flat_x);
        let weighted =
            Array1::from_shape_fn(y.len(), |row| samples[row] * weights[row % weights.len()]);
        let [x, y] = [&x, &y].map(|values| DeviceArray::from_host(device, values).unwrap());
        let [mut forward, mut back, mut both] = [&y, &x, &x].map(|like| like.try_clone().unwrap());
        encoding.forward_into(&x, &mut forward).unwrap();
        encoding.adjoint_into(&y, &mut back).unwrap();
        normal.forward_into(&x, &mut both).unwrap();
        for (name, actual, expected) in [
            ("forward", forward, samples),
            ("adjoint", back, adjoint(&exact).dot(&flat_y)),
            ("normal", both, adjoint(&exact).dot(&weighted)),
        ] {
            let error = norm(&(widen(&actual.to_host().unwrap()).into_flat() - &expected))
                / norm(&expected);
            assert!(
                error <= tolerance,
                "{name} errs by {error:.1e}, above {tolerance:.0e}: {encoding:?}"
            );
        }
        let gap = adjointness_error(&encoding).unwrap();
        assert!(gap <= tolerance.min(1e-4), "{gap:.1e}: {encoding:?}");
        drop(normal);
        encoding
    }

    fn check_everywhere(&self) -> Vec<Encoding<f32>> {
        devices()
            .iter()
            .map(|device| self.check(device, TOLERANCE))
            .collect()
    }
}

#[test]
fn off_resonance_and_decay_match_their_model() {
    for encoding in Scan::new()
        .off_resonant(40.0, 60.0)
        .decaying(50.0)
        .check_everywhere()
    {
        assert!(encoding.segment_count().is_some() && !encoding.is_stacked());
    }
}

#[test]
fn frames_match_their_model() {
    for encoding in Scan::new().dynamic().check_everywhere() {
        assert_eq!(encoding.input_shape(), [3, 8, 7]);
    }
}

#[test]
fn a_subspace_matches_its_model() {
    for encoding in Scan::new().in_subspace().check_everywhere() {
        assert_eq!(encoding.input_shape(), [2, 8, 7]);
    }
}

#[test]
fn a_stack_is_recognised_also_in_frames() {
    for scan in [Scan::stack(), Scan::stack().dynamic()] {
        assert!(scan.check_everywhere().iter().all(Encoding::is_stacked));
    }
}

#[test]
fn a_sweep_of_interleaved_stacks_matches_in_frames() {
    for readouts in [[2, 0, 4, 3, 1, 5], [2, 0, 4, 1, 5, 3]] {
        let scan = Scan::stack_in_order(readouts).dynamic();
        assert!(scan.check_everywhere().iter().all(Encoding::is_stacked));
    }
}

/// A GPU compiles kernels for each plan, so it takes only the last tolerance.
fn check_combinations<T: Real>(tolerances: &[f64]) {
    let other_partitions = Vec::from_iter((0..6 * READOUT).map(|sample| sample / (2 * READOUT)));
    let scans = [
        Scan::new(),
        Scan::new().off_resonant(0.0, 150.0),
        Scan::new().off_resonant(-440.0, 0.0),
        Scan::new().off_resonant(0.0, 0.0).decaying(200.0),
        Scan::new().off_resonant(25.0, 600.0).decaying(100.0),
        Scan::new()
            .dynamic()
            .off_resonant(40.0, 60.0)
            .decaying(50.0),
        Scan::new().in_subspace().off_resonant(40.0, 60.0),
        Scan::along(&[31], scattered(6 * READOUT, 1))
            .dynamic()
            .off_resonant(0.0, 50.0),
        Scan::along(&[5, 4, 3], scattered(6 * READOUT, 3)).in_subspace(),
        // So many samples make the Toeplitz terms faster.
        Scan::along(&[8, 7], scattered(300 * READOUT, 2))
            .in_subspace()
            .off_resonant(9.0, 20.0),
        Scan::stack().in_subspace().off_resonant(0.0, 50.0),
        Scan {
            frame_of_sample: Some(other_partitions),
            ..Scan::stack()
        },
    ];
    for scan in &scans {
        for device in devices_for::<T>().filter(|device| !is_emulated(device)) {
            let skipped = if device.info().is_gpu {
                tolerances.len() - 1
            } else {
                0
            };
            for &tolerance in &tolerances[skipped..] {
                scan.check::<T>(device, tolerance);
            }
        }
    }
}

#[test]
fn a_sweep_of_combinations_matches_in_f32() {
    check_combinations::<f32>(&[1e-2, 2e-6, 1e-4]);
}

#[test]
fn a_sweep_of_combinations_matches_in_f64() {
    check_combinations::<f64>(&[2e-12, 1e-9]);
}

#[test]
fn segments_follow_the_tolerance_and_the_spread_of_the_field() {
    let segments = |middle, reach, tolerance| {
        let scan = Scan::new().off_resonant(middle, reach);
        scan.plan::<f64>(&Device::cpu(), tolerance)
            .unwrap()
            .segment_count()
            .unwrap()
    };
    assert_eq!(segments(500.0, 0.0, 1e-9), 1);
    assert_eq!(segments(500.0, 150.0, 1e-4), segments(0.0, 150.0, 1e-4));
    let counts = [1e-2, 1e-4, 1e-9].map(|tolerance| segments(0.0, 150.0, tolerance));
    assert!(
        counts.is_sorted_by(|a, b| a < b) && counts[1] <= 15,
        "{counts:?}"
    );
}

#[test]
fn a_sweep_of_frames_and_stacks_gets_the_weights_of_each_alone() -> Result<()> {
    let (planar, frames) = (
        mri::golden_angle(9, 16)?,
        Frames::consecutive(9 * 16, 4 * 16)?,
    );
    let part = |k: &Trajectory, rows: &[usize]| {
        Trajectory::new(&k.points().select(Axis(0), rows), k.units().clone())
    };
    for device in devices() {
        let weights = |density: Density<'_>| density.weights::<f32>(device)?.to_host();
        let assert_alike = |a: ArrayD<f32>, b: ArrayD<f32>| {
            assert!((a / b - 1.0).abs().iter().all(|&gap| gap < 2e-3))
        };
        let all = weights(Density::new(&[8, 8], &planar).frames(&frames))?;
        for rows in [0, 1].map(|frame| Vec::from_iter(frames.samples_of(frame))) {
            assert_alike(
                all.select(Axis(0), &rows),
                weights(Density::new(&[8, 8], &part(&planar, &rows)?))?,
            );
        }
        if !is_emulated(device) {
            // With two samples swapped, it no longer passes for a stack.
            let k = mri::stack(&planar, 4, 1)?;
            let mut rows = Vec::from_iter(0..k.len());
            rows.swap(0, 1);
            let of_stack = weights(Density::new(&[8, 4, 8], &k))?.select(Axis(0), &rows);
            assert_alike(
                of_stack,
                weights(Density::new(&[8, 4, 8], &part(&k, &rows)?))?,
            );
        }
    }
    Ok(())
}

#[test]
fn frames_are_binned_by_order_or_by_a_signal() -> Result<()> {
    let members = |frames: Frames| {
        Vec::from_iter((0..frames.count()).map(|f| Vec::from_iter(frames.samples_of(f))))
    };
    assert_eq!(
        members(Frames::consecutive(7, 3)?),
        [vec![0, 1, 2], vec![3, 4, 5, 6]]
    );
    assert_eq!(members(Frames::new(&[1, 0, 1])?), [vec![1], vec![0, 2]]);
    assert_eq!(
        members(Frames::by_signal(&[0.5, -1.0, 0.7, 0.1], 2, 2)?),
        [[2, 3, 6, 7], [0, 1, 4, 5]]
    );

    for frame_of_sample in [&[][..], &[0, 2], &[0, usize::MAX]] {
        assert_names(Frames::new(frame_of_sample), "frame_of_sample");
    }
    assert_names(Frames::consecutive(7, 0), "per_frame");
    assert_names(Frames::consecutive(7, 8), "per_frame");
    assert_names(Frames::by_signal(&[0.0, f64::NAN], 2, 1), "signal");
    assert_names(Frames::by_signal(&[0.0, 1.0], 0, 1), "readout");
    assert_names(Frames::by_signal(&[0.0, 1.0], 2, 3), "count");
    assert!(matches!(
        Frames::consecutive(usize::MAX, 1),
        Err(Error::TooLarge { .. })
    ));
    Ok(())
}

#[test]
fn mismatched_maps_times_and_bases_are_refused() -> Result<()> {
    let (scan, cpu) = (Scan::new().off_resonant(0.0, 150.0), Device::cpu());
    let ([field, _], times) = (scan.field_and_decay(), scan.times());
    let frames = Frames::consecutive(scan.k.len(), 2 * READOUT)?;
    let with = |model: OffResonance| scan.builder::<f64>().off_resonance(&model).build(&cpu);

    assert_names(
        scan.builder::<f64>()
            .maps(&random(&[2, 7, 8], 0))
            .build(&cpu),
        "maps",
    );
    assert_names(
        scan.builder::<f64>()
            .maps(&(scan.maps::<f64>() * f64::NAN))
            .build(&cpu),
        "maps",
    );
    assert_names(with(OffResonance::new(&field.t(), &times)?), "field");
    assert_names(with(OffResonance::new(&field, &[0.0; READOUT])?), "times");
    assert_names(OffResonance::new(&(&field / 0.0), &times), "field");
    assert_names(OffResonance::new(&field, &(&times * f64::NAN)), "times");
    let in_milliseconds = OffResonance::new(&field, &(&times * 1e3));
    assert!(in_milliseconds.unwrap_err().to_string().contains("seconds"));
    assert_names(scan.off_resonance()?.with_decay(&field.t().abs()), "decay");
    assert_names(scan.off_resonance()?.with_decay(&field), "decay");
    assert_names(
        scan.off_resonance()?.with_decay(&(field.abs() * 1e4)),
        "decay",
    );
    assert_names(
        OffResonance::new(&field, &-&times)?.with_decay(&field.abs()),
        "times",
    );

    assert_names(
        scan.builder::<f64>()
            .frames(&Frames::consecutive(10, 5)?)
            .build(&cpu),
        "frames",
    );
    assert_names(
        scan.builder::<f64>().basis(&matrix(3, 2, 0)).build(&cpu),
        "basis",
    );
    for basis in [
        matrix(2, 3, 0),
        matrix(3, 0, 0),
        matrix(3, 2, 0) * 0.0,
        matrix(3, 2, 0) * f64::INFINITY,
    ] {
        assert_names(
            scan.builder::<f64>()
                .frames(&frames)
                .basis(&basis)
                .build(&cpu),
            "basis",
        );
    }
    let too_many = scan
        .builder::<f64>()
        .frames(&frames)
        .basis(&matrix(3, 65, 0))
        .build(&cpu);
    assert!(matches!(too_many, Err(Error::TooLarge { size: 65, .. })));
    assert_names(scan.plan::<f32>(&cpu, 1.0), "tolerance");
    for requested in [1e-9, 1e-300] {
        let Err(Error::UnreachableTolerance { reachable, .. }) = scan.plan::<f32>(&cpu, requested)
        else {
            panic!("{requested} was not refused");
        };
        scan.plan::<f32>(&cpu, reachable)?;
    }

    let encoding = scan.builder::<f64>().frames(&frames).build(&cpu)?;
    let zeros = |shape: &[usize]| DeviceArray::zeros(&cpu, shape).unwrap();
    assert_names(
        encoding.forward_into(&zeros(&[8, 7]), &mut zeros(&[1, 180])),
        "x",
    );
    assert_names(
        encoding.adjoint_into(&zeros(&[1, 60]), &mut zeros(&[3, 8, 7])),
        "y",
    );
    Ok(())
}
