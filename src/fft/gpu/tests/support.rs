//! Runs an FFT on each GPU under test, and compares it with the sums that define it.

use std::f64::consts::TAU;
use std::sync::LazyLock;

use ndarray::{Array1, ArrayD, Dimension, IxDyn};
use num_complex::Complex64;

use super::super::*;
use crate::Device;
use crate::backend::Capabilities;
use crate::fft::Correction;

use Precision::{Double, Single};

const UNSET: Complex64 = Complex64::new(f64::NAN, f64::NAN);

pub fn gpus() -> impl Iterator<Item = &'static Gpu> {
    static DEVICES: LazyLock<Vec<Device>> =
        LazyLock::new(|| match std::env::var("LARMOR_TEST_DEVICES") {
            Ok(names) => names.split(',').map(|name| name.parse().unwrap()).collect(),
            Err(_) => ["cuda", "opencl"]
                .into_iter()
                .flat_map(str::parse)
                .collect(),
        });
    DEVICES.iter().filter_map(Device::gpu)
}

pub fn limits(max_group_size: usize, local_kib: usize) -> Capabilities {
    Capabilities {
        compiler: String::new(),
        fp64: true,
        max_group_size,
        local_bytes: local_kib << 10,
        compute_units: 132,
        memory_bytes: 80 << 30,
        max_allocation_bytes: 80 << 30,
        nvidia_arch: 90,
        has_tensor_cores: false,
        groups_can_wait: false,
    }
}

pub fn axis(modes: usize, cells: usize, width: usize) -> Axis {
    let correction = Some(Correction::Table(
        (0..modes).map(|n| 1.5 + (n as f64 + 1.0).sin()).collect(),
    ));
    Axis {
        modes,
        cells,
        width,
        correction,
    }
}

pub fn untransformed(cells: usize, width: usize) -> Axis {
    Axis {
        correction: None,
        ..axis(cells, cells, width)
    }
}

/// A pairwise sum, whose rounding is small beside the FFT's.
fn sum(range: Range<usize>, term: &impl Fn(usize) -> Complex64) -> Complex64 {
    let middle = range.start + range.len() / 2;
    match range.len() {
        1 => term(range.start),
        _ => sum(range.start..middle, term) + sum(middle..range.end, term),
    }
}

/// The map by its definition, on `[coil][modes..]` or `[coil][padded..]`.
fn reference(axes: &[Axis], mut x: ArrayD<Complex64>, direction: Direction) -> ArrayD<Complex64> {
    for (index, axis) in axes.iter().enumerate() {
        let turns = (0..axis.cells)
            .map(|k| (k as f64 - (2 * k / axis.cells * axis.cells) as f64) / axis.cells as f64);
        let roots = Vec::from_iter(turns.map(|turns| Complex64::cis(-TAU * turns)));
        let entry = |g: usize, n: usize| match &axis.correction {
            Some(_) => roots[g * (n + axis.cells - axis.modes / 2) % axis.cells] * axis.factor(n),
            None => f64::from(g % axis.cells == n).into(),
        };
        let (along, mut shape) = (ndarray::Axis(index + 1), x.raw_dim());
        shape[index + 1] = match direction {
            Direction::Forward => axis.padded(),
            Direction::Adjoint => axis.modes,
        };
        let mut y = ArrayD::zeros(shape.clone());
        for (x, mut y) in x.lanes(along).into_iter().zip(y.lanes_mut(along)) {
            y.assign(&Array1::from_shape_fn(
                shape[index + 1],
                |i| match direction {
                    Direction::Forward => sum(0..x.len(), &|n| entry(i, n) * x[n]),
                    Direction::Adjoint => sum(0..x.len(), &|g| entry(g, i).conj() * x[g]),
                },
            ));
        }
        x = y;
    }
    x
}

/// Values that f32 holds exactly.
fn random(coils: usize, shape: impl Iterator<Item = usize>) -> ArrayD<Complex64> {
    let mut rng = fastrand::Rng::with_seed(7);
    let mut part = move || f64::from(rng.f32() - 0.5);
    let shape = Vec::from_iter([coils].into_iter().chain(shape));
    ArrayD::from_shape_simple_fn(shape, || Complex64::new(part(), part()))
}

fn download(memory: &Memory, precision: Precision) -> Vec<Complex64> {
    let mut bytes = vec![0; memory.bytes()];
    memory.read(&mut bytes).unwrap();
    let reals: Vec<f64> = match precision {
        Single => Vec::from_iter(
            bytemuck::pod_collect_to_vec::<_, f32>(&bytes)
                .into_iter()
                .map(f64::from),
        ),
        Double => bytemuck::pod_collect_to_vec(&bytes),
    };
    bytemuck::pod_collect_to_vec(&reals)
}

fn assert_close(
    actual: impl Iterator<Item = Complex64>,
    exact: &ArrayD<Complex64>,
    precision: Precision,
) {
    let distance: f64 = actual.zip(exact).map(|(a, b)| (a - b).norm_sqr()).sum();
    let error = (distance / exact.iter().map(Complex64::norm_sqr).sum::<f64>()).sqrt();
    assert!(error < 6.0 * precision.unit_roundoff(), "error {error:e}");
}

/// Checks both directions on the coils `1..=coils` of images whose other coils hold NaN, like
/// everything else that must not be read. `adjust` changes the tuning.
pub fn check_on(
    gpu: &Gpu,
    precision: Precision,
    axes: &[Axis],
    lanes: usize,
    coils: usize,
    adjust: impl Fn(&mut Tuning),
) {
    let (layout, groups) = (Layout::new(axes, lanes), coils.div_ceil(lanes));
    let offset = |at: IxDyn| {
        let cell: usize = at.slice()[1..]
            .iter()
            .zip(&layout.strides)
            .map(|(i, stride)| i * stride)
            .sum();
        at[0] / lanes * layout.group_stride + cell + at[0] % lanes
    };
    let x = random(coils, axes.iter().map(|axis| axis.modes));
    let y = random(coils, axes.iter().map(Axis::padded));
    let offsets = |shape| ndarray::indices(shape).into_iter().map(offset);
    let spare_coil = vec![UNSET; x.len() / coils];
    let mut every_lane = y.raw_dim();
    every_lane[0] = groups * lanes;

    let mut tuning = Tuning::new(gpu.capabilities(), precision);
    adjust(&mut tuning);
    let fft = Fft::tuned(gpu, &tuning, axes, &layout, &Direction::BOTH).unwrap();
    let upload = |values: &[Complex64]| {
        gpu.upload_reals(precision, bytemuck::cast_slice(values))
            .unwrap()
    };
    let scratch = upload(&vec![
        UNSET;
        groups * fft.scratch_bytes_per_group()
            / precision.complex_bytes()
    ]);
    let images = upload(&[&spare_coil, x.as_slice().unwrap(), &spare_coil].concat());
    let mut cells = vec![UNSET; (groups + 1) * layout.group_stride];

    let grid = upload(&cells);
    fft.forward(&images, 1..coils + 1, &grid, &scratch).unwrap();
    let actual = download(&grid, precision);
    let exact = reference(axes, x.clone(), Direction::Forward);
    assert_close(offsets(y.raw_dim()).map(|at| actual[at]), &exact, precision);
    assert!(
        offsets(every_lane.clone())
            .skip(y.len())
            .all(|at| actual[at] == Complex64::ZERO)
    );
    assert!(
        actual[groups * layout.group_stride..]
            .iter()
            .all(|cell| cell.is_nan())
    );

    offsets(y.raw_dim())
        .zip(&y)
        .for_each(|(at, &value)| cells[at] = value);
    fft.adjoint(&upload(&cells), &images, 1..coils + 1, &scratch)
        .unwrap();
    let mut actual = download(&images, precision);
    let exact = reference(axes, y.clone(), Direction::Adjoint);
    assert_close(
        actual.drain(spare_coil.len()..spare_coil.len() + x.len()),
        &exact,
        precision,
    );
    assert!(actual.iter().all(|pixel| pixel.is_nan()));
}

pub fn check_tuned(
    precision: Precision,
    axes: &[Axis],
    lanes: usize,
    coils: usize,
    adjust: impl Fn(&mut Tuning),
) {
    for gpu in gpus().filter(|gpu| gpu.require(precision).is_ok()) {
        check_on(gpu, precision, axes, lanes, coils, &adjust);
    }
}

pub fn check(precision: Precision, axes: &[Axis], lanes: usize, coils: usize) {
    check_tuned(precision, axes, lanes, coils, |_| ());
}
