//! The engine against its definition, at every SIMD level of the host.

use std::f64::consts::TAU;

use fastrand::Rng;
use ndarray::Array2;
use num_complex::{Complex, Complex64};

use super::cost::{best_grouping, bins_pay};
use super::grouping::Grouping;
use super::sharing::Sharing;
use super::{plan, plan_at};
use crate::array::Buffer;
use crate::cpu::simd::levels;
use crate::fft::{Axis, Correction};
use crate::nufft::engine::{Engine, Problem};
use crate::nufft::rows::Rows;
use crate::nufft::window::Polynomial;
use crate::{Device, Real, Trajectory, Units};

/// Modes, cells and width. No modes mean an axis that is not transformed.
type Size = (usize, usize, usize);

fn problem<T: Real>(rng: &mut Rng, sizes: &[Size], batch: usize, samples: usize) -> Problem {
    let axis = |&(modes, cells, width): &Size| Axis {
        modes: if modes == 0 { cells } else { modes },
        cells,
        width,
        correction: (modes > 0)
            .then(|| Correction::Table((0..modes).map(|_| 0.5 + rng.f64()).collect())),
    };
    Problem {
        precision: T::PRECISION,
        axes: sizes.iter().map(axis).collect(),
        batch,
        samples,
        stored_weights: false,
        reproducible: true,
        plain_terms: 32,
        is_only_adjoint: false,
        runs: crate::fft::Runs::Many,
        allowance: crate::nufft::engine::Allowance::Bytes(u64::MAX),
    }
}

fn random(rng: &mut Rng, len: usize) -> Vec<Complex64> {
    (0..len)
        .map(|_| Complex::new(rng.f64() - 0.5, rng.f64() - 0.5))
        .collect()
}

fn symmetric_polynomial(rng: &mut Rng, width: usize) -> Polynomial {
    let power = |d: i32| {
        let taps: Vec<f64> = (0..width).map(|_| rng.f64()).collect();
        (0..width)
            .map(|j| taps[j] + (-1f64).powi(d) * taps[width - 1 - j])
            .collect()
    };
    Polynomial {
        coefficients: (0..3 + width as i32 % 2).map(power).collect(),
    }
}

/// One row of the whole map, from an image to a sample.
fn matrix_row(axes: &[Axis], rows: &Rows<'_>, sample: usize) -> Vec<Complex64> {
    let taps = |axes: &[Axis]| axes.iter().map(|axis| axis.width).sum::<usize>();
    axes.iter()
        .enumerate()
        .fold(vec![1.0.into()], |outer, (a, axis)| {
            let (start, t) = rows.locate(axes, sample, a);
            let weight = |j: usize| match rows {
                Rows::Stored { weights, .. } => weights[sample * taps(axes) + taps(&axes[..a]) + j],
                Rows::Computed { polynomials, .. } => {
                    let powers = polynomials[a].coefficients.iter().rev();
                    powers.fold(0.0, |sum, taps| sum * t + taps[j]).into()
                }
            };
            let entry = |cell: usize, n: usize| match &axis.correction {
                None => f64::from(cell == n).into(),
                Some(_) => {
                    let turns = cell * (n + axis.cells - axis.modes / 2) % axis.cells;
                    Complex::from_polar(axis.factor(n), -TAU * turns as f64 / axis.cells as f64)
                }
            };
            let mode = |n| {
                (0..axis.width)
                    .map(|j| weight(j) * entry((start as usize + j) % axis.cells, n))
                    .sum()
            };
            let inner: Vec<Complex64> = (0..axis.modes).map(mode).collect();
            outer
                .iter()
                .flat_map(|a| inner.iter().map(move |b| a * b))
                .collect()
        })
}

fn apply<T: Real>(
    input: &[Complex64],
    outputs: usize,
    run: impl Fn(&Buffer, &mut Buffer) -> crate::Result<()>,
) -> Vec<Complex64> {
    let buffer = |values: &[Complex64]| {
        let values: Vec<_> = values
            .iter()
            .map(|z| Complex::new(T::rounded(z.re), T::rounded(z.im)))
            .collect();
        let mut buffer = Buffer::zeros(&Device::cpu(), size_of_val(&values[..])).unwrap();
        buffer.write(&values).unwrap();
        buffer
    };
    let mut output = buffer(&vec![f64::NAN.into(); outputs]);
    // A first run leaves NaN in all of the plan's memory.
    run(&buffer(&vec![f64::NAN.into(); input.len()]), &mut output).unwrap();
    run(&buffer(input), &mut output).unwrap();
    let output = output.host::<Complex<T>>().unwrap();
    output
        .iter()
        .map(|z| Complex::new(z.re.into(), z.im.into()))
        .collect()
}

fn is_close(actual: &[Complex64], exact: &[Complex64], tolerance: f64) -> bool {
    let error: f64 = actual
        .iter()
        .zip(exact)
        .map(|(a, b)| (a - b).norm_sqr())
        .sum();
    error <= tolerance.powi(2) * exact.iter().map(Complex::norm_sqr).sum::<f64>()
}

/// Visits random rows with computed weights, and then some with stored ones.
fn for_rows(rng: &mut Rng, problem: &Problem, mut visit: impl FnMut(&Rows<'_>)) {
    let (axes, samples) = (&problem.axes, problem.samples);
    let shape: Vec<usize> = axes.iter().map(|axis| axis.modes).collect();
    let points = Array2::from_shape_fn((samples, axes.len()), |(_, a)| {
        if axes[a].is_indexed() {
            rng.usize(..axes[a].cells) as f64
        } else {
            rng.f64()
        }
    });
    let trajectory = Trajectory::new(&points, Units::CyclesPerPixel).unwrap();
    let computed = Rows::Computed {
        coordinates: trajectory.on_image(&shape).unwrap(),
        polynomials: axes
            .iter()
            .map(|axis| symmetric_polynomial(rng, axis.width))
            .collect(),
    };
    let stored = Rows::Stored {
        starts: (0..samples * axes.len())
            .map(|i| rng.u32(..axes[i % axes.len()].cells as u32))
            .collect(),
        weights: random(
            rng,
            samples * axes.iter().map(|axis| axis.width).sum::<usize>(),
        ),
    };
    visit(&computed);
    visit(&stored);
}

/// Random inputs, and their direct sums.
struct Definition {
    images: Vec<Complex64>,
    samples: Vec<Complex64>,
    forward: Vec<Complex64>,
    adjoint: Vec<Complex64>,
}

impl Definition {
    fn new(problem: &Problem, rows: &Rows<'_>) -> Self {
        let (rng, axes) = (&mut Rng::with_seed(2), &problem.axes);
        let (batch, samples) = (problem.batch, problem.samples);
        let pixels: usize = axes.iter().map(|axis| axis.modes).product();
        let (x, y) = (random(rng, batch * pixels), random(rng, batch * samples));
        let (mut forward, mut adjoint) =
            (vec![Complex::ZERO; y.len()], vec![Complex::ZERO; x.len()]);
        for sample in 0..samples {
            for (pixel, entry) in matrix_row(axes, rows, sample).into_iter().enumerate() {
                for coil in 0..batch {
                    forward[coil * samples + sample] += entry * x[coil * pixels + pixel];
                    adjoint[coil * pixels + pixel] += entry.conj() * y[coil * samples + sample];
                }
            }
        }
        Self {
            images: x,
            samples: y,
            forward,
            adjoint,
        }
    }

    fn assert_matches<T: Real>(&self, engine: &dyn Engine, case: &str) {
        let (x, y) = (&self.images, &self.samples);
        let tolerance = 40.0 * T::PRECISION.unit_roundoff();
        let case = format!("{case}, {:?}", T::PRECISION);
        let actual = apply::<T>(x, y.len(), |from, to| engine.forward(0, from, to));
        assert!(
            is_close(&actual, &self.forward, tolerance),
            "forward: {case}"
        );
        let actual = apply::<T>(y, x.len(), |from, to| engine.adjoint(0, from, to));
        assert!(
            is_close(&actual, &self.adjoint, tolerance),
            "adjoint: {case}"
        );
    }
}

fn check<T: Real>(sizes: &[Size], batch: usize, samples: usize) {
    check_grouped::<T>(sizes, batch, samples, &best_grouping);
}

fn check_grouped<T: Real>(
    sizes: &[Size],
    batch: usize,
    samples: usize,
    choose: &dyn Fn(&Problem, usize) -> Grouping,
) {
    let rng = &mut Rng::with_seed(1);
    let problem = problem::<T>(rng, sizes, batch, samples);
    for_rows(rng, &problem, |rows| {
        let definition = Definition::new(&problem, rows);
        let stored = matches!(rows, Rows::Stored { .. });
        for level in levels() {
            let engine = plan_at(level, &Device::cpu(), &problem, rows, choose).unwrap();
            let case = format!("{sizes:?}, batch {batch}, stored: {stored}, {level:?}");
            definition.assert_matches::<T>(&*engine, &case);
        }
    });
}

#[test]
fn every_grid_length_matches_the_definition() {
    for cells in (1..=72).chain([125, 256, 343, 509, 1024, 1080]) {
        check::<f32>(&[(cells / 2 + 1, cells, 2)], 1 + cells % 5, 40);
        check::<f64>(&[(2, 3, 1), (cells, cells, 1)], 1 + cells % 3, 40);
        check::<f32>(&[(cells / 2 + 1, cells, 1), (2, 3, 2)], 1, 40);
    }
}

#[test]
fn a_long_single_axis_is_folded_whatever_its_factors() {
    // Smooth, 181 · 191, twice a prime, and a prime.
    for (cells, batch) in [(36_000, 1), (34_571, 3), (32_822, 2), (32_771, 1)] {
        check::<f32>(&[(1, 1, 1), (cells - 5, cells, 2)], batch, 4);
        // With more modes, the definition's own sums would round too much.
        check::<f64>(&[(201, cells, 3)], batch, 20);
    }
}

#[test]
fn an_axis_may_have_a_large_prime_factor() {
    check::<f32>(&[(3, 5, 2), (600, 1009, 3)], 3, 20);
    check::<f32>(&[(600, 1009, 3), (3, 5, 2)], 1, 20);
}

#[test]
fn samples_that_are_sorted_into_bins_match_the_definition() {
    let (sizes, samples) = ([(2, 60, 9), (2, 60, 9), (3, 60, 9)], 6000);
    let problem = problem::<f64>(&mut Rng::with_seed(1), &sizes, 1, samples);
    assert!(bins_pay(&problem, &best_grouping(&problem, 4), 4));
    check::<f64>(&sizes, 1, samples);
}

/// Small enough for an emulated processor.
#[test]
fn each_kind_of_kernel_matches_the_definition() {
    // Between them, the lengths have every radix, and a prime for rustfft.
    let (line, plane) = ([(9, 22, 7)], [(3, 12, 2), (4, 35, 5)]);
    let volume = [(2, 8, 3), (2, 11, 4), (3, 18, 9)];
    for sizes in [&line[..], &plane, &volume] {
        for batch in [1, 2, 9] {
            check::<f32>(sizes, batch, 9);
            check::<f64>(sizes, batch, 9);
        }
    }
}

#[test]
fn every_width_and_group_matches_the_definition() {
    for width in 1..=16 {
        for batch in [1, 2, 3, 13, 18] {
            check::<f32>(&[(5, 40, width), (19, 70, width)], batch, 150);
            check::<f64>(&[(3, 9, 17 - width), (2, 4, 2), (7, 35, width)], batch, 70);
        }
        check::<f32>(&[(3, 36, width), (4, 33, width), (5, 30, width)], 1, 200);
        check::<f64>(&[(50, 5000, width)], 1, 300);
    }
}

#[test]
fn small_squares_take_the_weight_of_a_third_axis_and_an_odd_sample_out() {
    for width in 4..=6 {
        let sizes = [(2, 3, 1), (5, 14, width), (4, 13, width)];
        check::<f32>(&sizes, 8, 33);
        check::<f64>(&sizes, 4, 33);
    }
}

#[test]
fn coils_that_fill_no_group_are_padded_or_split() {
    let coils_by_group = |batch: usize| -> Vec<Vec<usize>> {
        let problem = problem::<f32>(&mut Rng::with_seed(1), &[(4, 8, 4)], batch, 0);
        let coils = |grouping: &Grouping| {
            Vec::from_iter((0..grouping.len()).map(|index| grouping.group(index).1.len()))
        };
        Grouping::candidates(&problem, 16, 8)
            .iter()
            .map(coils)
            .collect()
    };
    assert_eq!(coils_by_group(16), [[8, 8]]);
    assert_eq!(coils_by_group(5), [&[5][..], &[4, 1]]);
    assert_eq!(
        coils_by_group(23),
        [&[8, 8, 7][..], &[8, 8, 4, 3], &[8, 8, 4, 2, 1]]
    );
}

#[test]
fn large_grids_are_private_only_with_many_groups_and_memory_to_spare() {
    let pool = |threads| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap()
    };
    let (two, four, eight) = (pool(2), pool(4), pool(8));
    let on_four = |side: usize, groups: usize, spare_bytes: u64| {
        let problem = problem::<f32>(&mut Rng::with_seed(1), &[(8, side, 4); 2], 4 * groups, 0);
        four.install(|| Sharing::new(&problem, &best_grouping(&problem, 8), spare_bytes))
    };
    let is_private = |sharing: Sharing| {
        [&two, &four, &eight].map(|pool| pool.install(|| sharing.threads(false)).1 == 1)
    };
    assert_eq!(is_private(on_four(64, 4, 0)), [true, true, false]);
    assert_eq!(is_private(on_four(512, 33, u64::MAX)), [true, true, false]);
    assert_eq!(is_private(on_four(512, 33, 500 << 20)), [false; 3]);
    assert_eq!(is_private(on_four(512, 12, u64::MAX)), [false; 3]);
    assert_eq!(is_private(on_four(1024, 33, u64::MAX)), [false; 3]);
}

#[test]
fn every_split_of_a_batch_matches_the_definition() {
    for splits in 0..3 {
        let choose = &|problem: &Problem, lanes: usize| {
            let candidates = Grouping::candidates(problem, lanes, lanes / 2).into_iter();
            candidates.take(splits + 1).next_back().unwrap()
        };
        for batch in [3, 5, 6, 7, 11, 13, 23] {
            let width = 2 + batch % 7;
            check_grouped::<f32>(&[(9, 45, width)], batch, 100, choose);
            check_grouped::<f32>(&[(5, 40, 5), (19, 70, width)], batch, 150, choose);
            check_grouped::<f64>(&[(3, 9, 3), (2, 4, 2), (7, 35, width)], batch, 70, choose);
        }
        // Groups of every width take turns with the partial sums of a shared tile.
        check_grouped::<f32>(&[(4, 8, 4), (4, 8, 4)], 15, 10_000, choose);
    }
}

#[test]
fn an_engine_takes_samples_that_outgrow_or_reuse_its_memory() {
    let rng = &mut Rng::with_seed(1);
    let mut problem = problem::<f32>(rng, &[(4, 8, 4), (4, 8, 4)], 5, 0);
    let rows = |rng: &mut Rng, samples: usize| Rows::Stored {
        starts: (0..2 * samples).map(|_| rng.u32(..8)).collect(),
        weights: random(rng, 8 * samples),
    };
    let mut engine = plan(&Device::cpu(), &problem, &rows(rng, 0)).unwrap();
    for samples in [100, 10_000, 30_000, 20_001, 29_000, 7, 0] {
        problem.samples = samples;
        let rows = rows(rng, samples);
        engine.set_rows(0, &problem, &rows).unwrap();
        let case = format!("{samples} samples");
        Definition::new(&problem, &rows).assert_matches::<f32>(&*engine, &case);
    }
}

#[test]
fn any_axes_may_be_left_untransformed() {
    for mask in 0..8 {
        let modes = |axis: usize| 5 * (mask >> axis & 1);
        check::<f32>(
            &[(modes(0), 6, 3), (modes(1), 20, 1), (modes(2), 21, 4)],
            3,
            200,
        );
        check::<f64>(&[(modes(0), 2500, 5)], 1 + mask, 200);
    }
}

#[test]
fn any_axes_may_have_one_cell() {
    for mask in 0..8 {
        let size = |axis: usize| match mask >> axis & 1 {
            0 => (6, 20 + axis, 3 + axis),
            _ => (1, 1, 1 + axis),
        };
        check::<f32>(&[size(0), size(1), size(2)], 1 + mask, 100);
        check::<f64>(&[size(0), size(1)], 1 + mask, 100);
    }
}

#[test]
fn neighbouring_samples_are_stored_for_the_coils_that_exist() {
    // With one cell, the sort keeps the samples in their order.
    for batch in [3, 7, 8] {
        check::<f32>(&[(1, 1, 1)], batch, 100);
        check::<f64>(&[(1, 1, 1)], batch, 100);
    }
}

#[test]
fn there_may_be_no_samples_or_a_crowd() {
    check::<f32>(&[(4, 8, 4), (4, 8, 4)], 2, 0);
    check::<f32>(&[(4, 8, 4), (4, 8, 4)], 2, 30_000);
}

#[test]
fn a_million_terms_in_one_cell_keep_their_precision() {
    let samples = 1_000_000;
    let problem = problem::<f32>(&mut Rng::with_seed(1), &[(0, 4, 1)], 1, samples);
    let rows = Rows::Stored {
        starts: vec![2; samples],
        weights: vec![1.0.into(); samples],
    };
    let engine = plan(&Device::cpu(), &problem, &rows).unwrap();
    let sums = apply::<f32>(&vec![0.1.into(); samples], 4, |from, to| {
        engine.adjoint(0, from, to)
    });
    assert!(
        is_close(&sums, &[0.0, 0.0, 1e5, 0.0].map(Complex::from), 1e-6),
        "{sums:?}"
    );
}
