//! Sparse products.

use approx::assert_abs_diff_eq;
use larmor::{Anchor, Interpolator, Nufft, Trajectory, Units};

use super::*;
use crate::support::random_points;

test_every_type!(factors: a_sweep_of_sizes_and_blocks_matches);

fn check_products<E: Number, F: Number + Factor<E>>(
    device: &Device,
    matrix: &Matrix,
    block: usize,
) -> Result<()> {
    println!("{:?} in blocks of {block}", matrix.dim());
    let a = Csr::<E, F>::new(device, &sparse(matrix, block))?.with_batch(3)?;
    let (x, y) = (
        sample::<E>(device, &a.input_shape(), 1)?.0,
        sample::<E>(device, &a.output_shape(), 2)?.0,
    );
    let (ax, ahy) = (
        rows(&x).dot(&matrix.t()),
        rows(&y).dot(&adjoint(matrix).t()),
    );
    let (mut there, mut back) = (stale(device, y.shape())?, stale(device, x.shape())?);
    let (alpha, most) = (
        E::narrowed(Complex64::new(0.5, -2.0)),
        2.0 * tolerance::<E>(),
    );
    a.forward_into(&x, &mut there)?;
    assert_near(&rows(&there), &ax, most);
    a.adjoint_into(&y, &mut back)?;
    assert_near(&rows(&back), &ahy, most);
    a.residual_into(&y, &x, &mut there)?;
    assert_near(&rows(&there), &(rows(&y) - &ax), most);
    a.forward_add(alpha, &x, &mut there)?;
    assert_near(
        &rows(&there),
        &(rows(&y) + ax * (alpha.widened() - 1.0)),
        most,
    );
    a.adjoint_add(alpha, &y, &mut back)?;
    assert_near(&rows(&back), &(ahy * (alpha.widened() + 1.0)), most);
    Ok(())
}

/// Some rows are empty, one is full, and so is one column.
fn uneven<F: Number>(size: [usize; 2], block: usize) -> Matrix {
    patterned::<F>(size, block, |row, column| {
        row % 5 != 4 && (row == 2 || column == 0 || (row * 7 + column * 3) % 11 == 0)
    })
}

fn a_sweep_of_sizes_and_blocks_matches<E: Number, F: Number + Factor<E>>(
    device: &Device,
) -> Result<()> {
    for size in [[1, 1], [0, 3], [3, 0], [1777, 13], [131, 1031]] {
        check_products::<E, F>(device, &uneven::<F>(size, 1), 1)?;
    }
    check_products::<E, F>(device, &uneven::<F>([17, 211], 3), 3)?;
    if device.info().name == "cpu" || device.info().is_gpu {
        check_products::<E, F>(device, &uneven::<F>([23, 19], 16), 16)?;
    }
    Ok(())
}

#[test]
fn short_and_long_rows_match() -> Result<()> {
    (devices().iter()).try_for_each(|device| {
        check_products::<Complex32, f32>(device, &uneven::<f32>([5, 263], 2), 2)
    })
}

#[test]
fn a_large_row_is_summed_with_compensation() -> Result<()> {
    let entries = Vec::from_iter((0..1_000_000).map(|column| (0, column, 0.1f32)));
    let matrix = SparseMatrix::from_entries([1, entries.len()], &entries)?;
    for device in devices() {
        let (mut x, mut y) = (
            DeviceArray::zeros(device, &[entries.len()])?,
            stale::<f32>(device, &[1])?,
        );
        x.fill(1.0)?;
        Csr::<f32>::new(device, &matrix)?.forward_into(&x, &mut y)?;
        assert_abs_diff_eq!(y.to_host()?[0], 1e5, epsilon = 0.1);
    }
    Ok(())
}

#[test]
fn a_sweep_of_exported_matrices_rebuilds_the_transform() -> Result<()> {
    let k = Trajectory::new(&random_points(50, 2, 1), Units::RadiansPerPixel)?;
    for (device, interpolator) in devices()
        .iter()
        .flat_map(|d| [(d, Interpolator::Polynomial), (d, Interpolator::MinMax)])
    {
        // The first axis is shorter than the window, so taps meet.
        let nufft = Nufft::<f32>::builder(&[2, 9], &k)
            .grid(&[5, 18])
            .widths(&[6, 5])
            .interpolator(interpolator)
            .build(device)?;
        let (mut image, mut expected) = (
            sample::<Complex32>(device, &[2, 9], 1)?.0,
            stale(device, &[50])?,
        );
        nufft.forward_into(&image, &mut expected)?;

        let corrections = Result::<Vec<_>>::from_iter(
            nufft
                .corrections()
                .iter()
                .map(|c| DeviceArray::from_host(device, c)),
        )?;
        image.multiply_axes(&[&corrections[0], &corrections[1]])?;
        let (mut padded, mut samples) = (stale(device, nufft.grid())?, stale(device, &[50])?);
        padded.assign_resized(&image, Anchor::Centre)?;
        let matrix = Csr::<Complex32>::new(device, &nufft.interpolation_matrix()?)?
            .with_shapes(nufft.grid(), &[50])?;
        Composition::new(matrix, Fft::builder(nufft.grid()).build(device)?)?
            .forward_into(&padded, &mut samples)?;
        assert!(distance(&exact(&samples), &exact(&expected)) < 5e-6);
    }
    Ok(())
}

#[test]
fn bad_matrices_and_arrays_are_refused() -> Result<()> {
    let with = |starts: &[usize], columns: &[usize], values: &[f32]| {
        SparseMatrix::new([2, 3], starts, columns, values)
    };
    for starts in [
        &[0, 2][..],
        &[1, 1, 2],
        &[0, 3, 2],
        &[0, 1, 1],
        &[0, usize::MAX, 2],
    ] {
        assert_names(with(starts, &[0, 1], &[1.0; 2]), "row_starts");
    }
    for columns in [[1, 0], [1, 1], [0, 3], [0, 1 << 32 | 1]] {
        assert_names(with(&[0, 2, 2], &columns, &[1.0; 2]), "columns");
    }
    assert_names(with(&[0, 2, 2], &[0, 1], &[1.0]), "values");
    assert_names(with(&[0, 2, 2], &[0, 1], &[1.0, f32::NAN]), "values");
    assert_names(
        SparseMatrix::from_entries([2, 3], &[(2, 0, 1.0)]),
        "entries",
    );
    assert_names(
        SparseMatrix::<f32>::from_blocks([2, 3], 2, &[0, 0], &[], &[]),
        "shape",
    );
    for block in [0, 17] {
        assert_names(
            SparseMatrix::<f32>::from_blocks([0, 0], block, &[0], &[], &[]),
            "block",
        );
    }
    assert!(matches!(
        SparseMatrix::<f32>::from_entries([1 << 31, 1], &[]),
        Err(Error::TooLarge { .. })
    ));
    let matrix = SparseMatrix::from_entries([2, 3], &[(1, 2, 1.0f32), (1, 2, 2.0)])?;
    assert_eq!(matrix.values(), [3.0]);
    assert_names(matrix.coarsened(&matrix), "matrix");
    for device in devices() {
        let a = Csr::<f32>::new(device, &matrix)?;
        let (x, mut y) = (stale(device, &[3])?, stale(device, &[2])?);
        assert_names(a.forward_into(&y.zeros_like()?, &mut y), "x");
        assert_names(a.residual_into(&x, &x, &mut y), "b");
        assert_names(a.clone().with_shapes(&[2, 2], &[2]), "input");
        assert_names(a.with_batch(0), "batch");
    }
    Ok(())
}
