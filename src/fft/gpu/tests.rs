//! Every path of the GPU FFT against the sums that define it.

use std::f64::consts::TAU;
use std::sync::LazyLock;

use ndarray::{Array1, ArrayD, Dimension, IxDyn};
use num_complex::Complex64;

use super::*;
use crate::backend::Capabilities;
use crate::fft::smooth_lengths;
use crate::{Device, Error};

use Precision::{Double, Single};

const UNSET: Complex64 = Complex64::new(f64::NAN, f64::NAN);

fn gpus() -> impl Iterator<Item = &'static Gpu> {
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

pub(super) fn limits(max_group_size: usize, local_kib: usize) -> Capabilities {
    Capabilities {
        compiler: String::new(),
        fp64: true,
        max_group_size,
        local_bytes: local_kib << 10,
        compute_units: 132,
        memory_bytes: 80 << 30,
        max_allocation_bytes: 80 << 30,
        nvidia_arch: 90,
    }
}

pub(super) fn axis(modes: usize, cells: usize, width: usize) -> Axis {
    let correction = Some((0..modes).map(|n| 1.5 + (n as f64 + 1.0).sin()).collect());
    Axis {
        modes,
        cells,
        width,
        correction,
    }
}

fn untransformed(cells: usize, width: usize) -> Axis {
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
            Some(c) => roots[g * (n + axis.cells - axis.modes / 2) % axis.cells] * c[n],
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
    println!("{precision:?}: error {error:.2e}");
    assert!(error < 6.0 * precision.unit_roundoff(), "error {error:e}");
}

/// Checks both directions on the coils `1..=coils` of images whose other coils hold NaN, like
/// everything else that must not be read. `adjust` changes the tuning.
fn check_tuned(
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

    for gpu in gpus().filter(|gpu| gpu.require(precision).is_ok()) {
        let mut tuning = Tuning::new(gpu.capabilities(), precision);
        adjust(&mut tuning);
        let fft = Fft::tuned(gpu, &tuning, axes, &layout).unwrap();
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
}

fn check(precision: Precision, axes: &[Axis], lanes: usize, coils: usize) {
    check_tuned(precision, axes, lanes, coils, |_| ());
}

#[test]
fn one_stage() {
    check(Single, &[axis(9, 14, 4), axis(16, 27, 5)], 3, 7);
    check(
        Double,
        &[axis(5, 5, 1), axis(3, 8, 2), axis(6, 15, 3)],
        1,
        2,
    );
}

#[test]
fn two_stages() {
    check(Single, &[axis(33, 50, 6), axis(256, 384, 6)], 8, 9);
    check(Single, &[axis(321, 800, 7)], 20, 20);
    check(Double, &[axis(64, 98, 9), axis(51, 72, 8)], 1, 1);
}

#[test]
fn three_and_four_stages() {
    check(Single, &[axis(1024, 1536, 6)], 1, 2);
    check(Double, &[axis(300, 600, 12)], 32, 5);
    check(Double, &[axis(400, 2401, 3)], 1, 1);
}

#[test]
fn several_passes() {
    check_tuned(Double, &[axis(1001, 2160, 13)], 1, 2, |tuning| {
        tuning.longest_pass = 64
    });
    let axes = [axis(70, 120, 4), axis(13, 20, 5)];
    check_tuned(Single, &axes, 3, 4, |tuning| tuning.longest_pass = 8);
    check(Single, &[axis(301, 1 << 15, 4)], 1, 1);
}

#[test]
fn lengths_that_are_not_smooth() {
    check(Single, &[axis(11, 11, 3), axis(20, 37, 4)], 2, 3);
    check_tuned(Double, &[axis(101, 211, 6)], 1, 2, |tuning| {
        tuning.longest_pass = 20
    });
}

#[test]
fn widths_beyond_the_period() {
    check(Single, &[axis(1, 2, 7), axis(3, 4, 16)], 2, 2);
}

#[test]
fn untransformed_axes() {
    check(
        Single,
        &[untransformed(3, 1), axis(20, 36, 4), untransformed(5, 1)],
        4,
        6,
    );
    check(
        Single,
        &[
            untransformed(3, 8),
            untransformed(1, 2),
            untransformed(45, 4),
        ],
        7,
        9,
    );
    check(Double, &[untransformed(700, 1)], 1, 2);
    check(Double, &[untransformed(4, 3), axis(6, 10, 4)], 32, 33);
}

#[test]
fn axes_of_one_cell() {
    check(
        Single,
        &[axis(1, 1, 1), axis(7, 12, 4), axis(1, 1, 1)],
        2,
        3,
    );
    check(Double, &[axis(1, 1, 3)], 1, 1);
}

#[test]
fn small_devices() {
    let small = |tuning: &mut Tuning| *tuning = Tuning::new(&limits(64, 16), tuning.precision);
    check_tuned(Single, &[axis(200, 512, 5)], 16, 3, small);
    check_tuned(Double, &[axis(500, 1024, 5)], 1, 1, small);
    check_tuned(Double, &[axis(100, 4000, 5)], 2, 2, small);
}

#[test]
fn wide_indices() {
    check_tuned(
        Single,
        &[untransformed(3, 2), axis(41, 96, 4)],
        2,
        3,
        |tuning| {
            (tuning.wide_from, tuning.longest_pass) = (0, 16);
        },
    );
}

#[test]
fn short_buffers_are_refused() {
    let axes = [axis(4, 11, 2)];
    let layout = Layout::new(&axes, 2);
    for gpu in gpus() {
        let fft = Fft::plan(gpu, Single, &axes, &layout).unwrap();
        let needed = [
            3 * 4 * 8,
            layout.group_stride * 8,
            fft.scratch_bytes_per_group(),
        ];
        for short in 0..3 {
            let [images, grid, scratch] =
                [0, 1, 2].map(|i| gpu.allocate(needed[i] - usize::from(i == short)).unwrap());
            let outcome = fft.forward(&images, 1..3, &grid, &scratch);
            assert!(matches!(outcome, Err(Error::TooLarge { .. })));
        }
    }
}

#[test]
fn every_length_has_passes_within_the_limits() {
    let lengths = smooth_lengths(2)
        .take_while(|&n| n < 20_000)
        .chain([3 << 19, 1 << 31]);
    for cells in lengths {
        for (threads, local_kib) in [(1, 1), (64, 16), (1024, 48), (1024, 227)] {
            for (precision, lanes) in [(Single, 1), (Single, 31), (Double, 8)] {
                let axes = [Axis {
                    cells,
                    ..axis(2, 2, 4)
                }];
                let tuning = Tuning::new(&limits(threads, local_kib), precision);
                let passes = schedule(
                    &tuning,
                    &axes,
                    &Layout::new(&axes, lanes),
                    Direction::Forward,
                );
                assert_eq!(
                    passes
                        .iter()
                        .map(|pass| pass.shape.length())
                        .product::<usize>(),
                    cells
                );
                for Pass { shape, length, .. } in passes {
                    let tile_bytes = shape.lines * length * precision.complex_bytes() / shape.parts;
                    assert!(shape.threads <= threads);
                    assert!(shape.radices.len() == 1 || tile_bytes < local_kib << 10);
                }
            }
        }
    }
}

#[test]
fn cost_prefers_small_smooth_grids() {
    let cost = |cells| {
        let axes = [axis(256, cells, 6), axis(256, cells, 6)];
        cost(&limits(1024, 227), Single, &axes, &Layout::new(&axes, 32))
    };
    assert!(cost(384) < cost(512) && cost(512) < cost(383));
    assert_eq!(cost(1 << 40), f64::INFINITY);
}
