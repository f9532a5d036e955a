//! Sums stay accurate however many samples meet in one cell.

use larmor::ndarray::{Array1, Array2, ArrayD, Axis};
use larmor::num_complex::Complex64;
use larmor::{Complex, Nufft, Pell, Trajectory, direct, mri};

use super::measure::*;
use crate::support::{devices, widen};

fn check_unit_samples(shape: &[usize], k: &Trajectory, tolerance: f64, bound: f64) {
    let samples = ArrayD::from_elem(&[k.len()][..], Complex::<f32>::ONE);
    let exact = direct::adjoint(shape, k, &samples).unwrap();
    for device in devices() {
        for reproducible in [false, true] {
            let builder = Nufft::builder(shape, k).tolerance(tolerance);
            let nufft = builder.reproducible(reproducible).build(device).unwrap();
            let error = error(&nufft.adjoint(&samples).unwrap(), &exact, &samples, 1);
            assert!(
                error <= bound,
                "{error:.2e} with reproducible({reproducible}): {nufft:?}"
            );
        }
    }
}

#[test]
fn a_large_number_of_samples_at_the_centre() {
    let k = radians(&Array2::zeros((1_000_000, 2)));
    check_unit_samples(&[16, 16], &k, 1e-5, STRUCTURED * 1e-5);
}

#[test]
fn a_large_number_of_spokes() {
    check_unit_samples(&[32, 32], &mri::radial(20_000, 64).unwrap(), 1e-5, 1e-5);
}

#[test]
fn a_large_number_of_coincident_samples_in_3d() {
    let k = radians(&Array2::from_elem((200_000, 3), -2.1));
    check_unit_samples(&[8, 9, 8], &k, 1e-6, STRUCTURED * 1e-6);
}

/// Spreads `terms` into one cell, with another exact factor for each coil.
fn check_sum_in_one_cell(terms: &Array1<f32>) {
    let total: f64 = terms.iter().map(|&term| f64::from(term)).sum();
    let starts = Array2::from_elem((terms.len(), 1), 2);
    let weights = Array2::from_elem((terms.len(), 1), Complex::ONE);
    for batch in [1, 3] {
        let factor = |coil: usize| Complex::new(1.0, -2.0) * (1 << coil) as f32;
        let samples =
            Array2::from_shape_fn((batch, terms.len()), |(coil, m)| factor(coil) * terms[m]);
        for device in devices() {
            for reproducible in [false, true] {
                let builder = Pell::builder(&[4], starts.view(), &[weights.view()]).batch(batch);
                let pell = builder.reproducible(reproducible).build(device).unwrap();
                let grids = widen(&pell.spmvh(&samples).unwrap());
                for (coil, grid) in grids.axis_iter(Axis(0)).enumerate() {
                    let mut expected = Array1::zeros(4);
                    expected[2] = Complex64::new(1.0, -2.0) * f64::from(1 << coil) * total;
                    let error = distance(&grid, &expected);
                    assert!(
                        error <= 1e-6,
                        "{error:.2e} with reproducible({reproducible}): {pell:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn a_large_number_of_tenths_add_up_in_one_cell() {
    check_sum_in_one_cell(&Array1::from_elem(1_000_000, 0.1));
}

/// Thousands of the small terms together are less than half an ulp of the total, so local sums alone
/// do not save them. The large terms are scattered so that the order of work-groups does not matter.
#[test]
fn a_large_sum_needs_compensated_atomics() {
    let term = |index: usize| {
        if index.is_multiple_of(1 << 18) {
            0.093_75
        } else {
            7e-12
        }
    };
    let terms = Array1::from_shape_fn(1 << 22, term);
    let exact_sum = |terms: &[f32]| terms.iter().map(|&term| f64::from(term)).sum::<f64>();
    let all = terms.as_slice().unwrap();
    for run in [32, 256, 1024, 4096] {
        let plain: f32 = all.chunks(run).map(|run| exact_sum(run) as f32).sum();
        let loss = 1.0 - f64::from(plain) / exact_sum(all);
        assert!(
            loss > 1e-5,
            "plainly added runs of {run} lose only {loss:e}"
        );
    }
    check_sum_in_one_cell(&terms);
}
