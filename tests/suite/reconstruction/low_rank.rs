//! The penalties on a series of images, against proximal maps that are known.

use larmor::ndarray::{Array2, Array3, array, s};
use larmor::solve::{LocallyLowRank, Prox, TotalVariation};

use super::dense::{Matrix, adjoint, matrix};
use super::*;

/// Orthonormal columns, by Gram and Schmidt.
fn orthonormal(rows: usize, columns: usize, seed: u64) -> Matrix {
    let mut basis = Array2::zeros((rows, 0));
    for column in matrix(rows, columns, seed).columns() {
        let rest = (0..2).fold(column.to_owned(), |rest, _| {
            &rest - basis.dot(&adjoint(&basis).dot(&rest))
        });
        basis
            .push_column((&rest / Complex64::from(norm(&rest))).view())
            .unwrap();
    }
    basis
}

/// Blocks whose singular values fall from 8 by halves, less `threshold`. The last blocks are shorter.
fn series(
    size @ (frames, rows, columns): (usize, usize, usize),
    block: usize,
    threshold: f64,
) -> Array3<Complex64> {
    let mut series = Array3::zeros(size);
    for (y, x) in (0..rows)
        .step_by(block)
        .flat_map(|y| (0..columns).step_by(block).map(move |x| (y, x)))
    {
        let mut part = series.slice_mut(s![.., y..rows.min(y + block), x..columns.min(x + block)]);
        let (pixels, seed) = (part.len() / frames, (y * columns + x) as u64);
        let rank = pixels.min(frames);
        let values = Array2::from_shape_fn((1, rank), |(_, at)| {
            Complex64::from((8.0 * 0.5f64.powi(at as i32) - threshold).max(0.0))
        });
        let product = (orthonormal(frames, rank, 2 * seed) * values).dot(&adjoint(&orthonormal(
            pixels,
            rank,
            2 * seed + 1,
        )));
        let shape = part.dim();
        part.assign(&product.to_shape(shape).unwrap());
    }
    series
}

fn check<T: Real>(device: &Device, size: (usize, usize, usize), block: usize) {
    for threshold in [0.01, 1.5] {
        let mut x = upload::<T, _>(device, &series(size, block, 0.0));
        LocallyLowRank::new(2.0 * threshold)
            .block(block)
            .prox(&mut x, 0.5)
            .unwrap();
        assert_close(
            &x,
            &series(size, block, threshold),
            100.0 * T::epsilon().into(),
        );
    }
}

#[test]
fn each_block_has_its_singular_values_shrunk() {
    for device in devices() {
        check::<f32>(device, (3, 5, 4), 3);
        check::<f32>(device, (6, 2, 3), 2);
    }
}

#[test]
fn a_sweep_of_blocks_has_its_singular_values_shrunk() {
    for (size, block) in [
        ((1, 9, 9), 8),
        ((5, 40, 37), 8),
        ((70, 9, 16), 8),
        ((33, 13, 12), 12),
        ((4, 3, 3), 1),
    ] {
        devices()
            .iter()
            .for_each(|device| check::<f32>(device, size, block));
        devices_for::<f64>().for_each(|device| check::<f64>(device, size, block));
    }
}

#[test]
fn cycle_spinning_averages_over_shifted_blocks() -> Result<()> {
    // Blocks of two hold (3, 4) and (0, 0) or, shifted, (0, 3) and (4, 0).
    for device in devices() {
        let mut x = upload::<f32, _>(device, &array![[3.0, 4.0, 0.0, 0.0]].mapv(Complex64::from));
        LocallyLowRank::new(1.0)
            .block(2)
            .cycle_spinning(2)
            .prox(&mut x, 1.0)?;
        assert_close(
            &x,
            &array![[2.2, 3.1, 0.0, 0.0]].mapv(Complex64::from),
            1e-6,
        );
    }
    Ok(())
}

#[test]
fn temporal_variation_leaves_space_and_the_two_ends_alone() -> Result<()> {
    let step = array![[0.0, 5.0], [0.0, 5.0], [4.0, 5.0], [4.0, 5.0]].mapv(Complex64::from);
    let shrunk = array![[0.5, 5.0], [0.5, 5.0], [3.5, 5.0], [3.5, 5.0]].mapv(Complex64::from);
    for device in devices() {
        for penalty in [
            TotalVariation::temporal(1.0),
            TotalVariation::temporal(4.0).axis_weights(&[0.25]),
        ] {
            let mut x = upload::<f32, _>(device, &step);
            penalty.iterations(60).prox(&mut x, 1.0)?;
            assert_close(&x, &shrunk, 1e-4);
        }
    }
    Ok(())
}

#[test]
fn settings_out_of_range_are_refused() -> Result<()> {
    let zeros = |shape: &[usize]| DeviceArray::<f32>::zeros(&Device::cpu(), shape).unwrap();
    let (series, low_rank) = (&mut zeros(&[3, 4, 4]), || LocallyLowRank::new(1.0));
    assert_names(LocallyLowRank::new(-1.0).prox(series, 1.0), "lambda");
    assert_names(low_rank().block(0).prox(series, 1.0), "block");
    assert_names(
        low_rank().cycle_spinning(0).prox(series, 1.0),
        "cycle_spinning",
    );
    assert_names(low_rank().prox(&mut zeros(&[3]), 1.0), "shape");
    let too_large = low_rank().block(20).prox(&mut zeros(&[300, 20, 20]), 1.0);
    assert!(matches!(too_large, Err(Error::TooLarge { size: 300, .. })));
    for weights in [&[1.0, 1.0][..], &[0.0], &[f64::NAN]] {
        assert_names(
            TotalVariation::temporal(1.0)
                .axis_weights(weights)
                .prox(series, 1.0),
            "weights",
        );
    }
    Ok(())
}
