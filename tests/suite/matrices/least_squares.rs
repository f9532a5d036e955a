//! Batched QR.

use larmor::ndarray::{Array2, Array3, Ix3, arr1, arr2};

use super::*;

test_every_type!(
    a_sweep_of_sizes_matches,
    a_sweep_of_scales_finds_the_dependent_columns
);

fn three<E: Number>(array: &DeviceArray<E>) -> Array3<Complex64> {
    exact(array).into_dimensionality::<Ix3>().unwrap()
}

/// Three right-hand sides for each of two matrices, against the normal equations.
fn check_solutions<E: Number>(device: &Device, [given, added, columns]: [usize; 3]) -> Result<()> {
    println!("{given} + {added} by {columns}");
    let (k, s) = (
        sample::<E>(device, &[2, given, columns], 1)?.0,
        sample::<E>(device, &[added, columns], 2)?.0,
    );
    let qr = if added == 0 {
        Qr::new(&k)
    } else {
        Qr::regularised(&k, &s, 0.25)
    }?;
    assert_eq!(
        (Vec::from_iter(qr.matrix_ranks()), qr.deficient().count()),
        (vec![columns; 2], 0)
    );
    let (y, mut x) = (
        sample::<E>(device, &[3, 2, given], 3)?.0,
        stale(device, &[3, 2, columns])?,
    );
    qr.solve_into(&y, &mut x)?;
    let (s, x, y) = (rows(&s), three(&x), three(&y));
    for (index, k) in three(&k).outer_iter().enumerate() {
        let k_adjoint = adjoint(&k.to_owned());
        let normal = k_adjoint.dot(&k) + adjoint(&s).dot(&s) * 0.25;
        for side in 0..3 {
            let expected = dense::solve(&normal, &k_adjoint.dot(&y.slice(s![side, index, ..])));
            let error = distance(&x.slice(s![side, index, ..]), &expected);
            assert!(error < 8.0 * tolerance::<E>(), "{error:.1e}");
        }
    }
    Ok(())
}

fn a_sweep_of_sizes_matches<E: Number>(device: &Device) -> Result<()> {
    // The last has more columns than a work-group has threads, and fits no GPU's local memory.
    let sizes = [
        [1, 0, 1],
        [13, 0, 7],
        [5, 11, 7],
        [1031, 0, 3],
        [190, 0, 61],
        [331, 263, 263],
    ];
    let is_emulated = crate::transform::measure::is_emulated(device);
    let mut sizes = sizes.iter().filter(|_| !is_emulated || size_of::<E>() == 4);
    sizes.try_for_each(|&size| check_solutions::<E>(device, size))
}

#[test]
fn small_problems_match() -> Result<()> {
    devices()
        .iter()
        .try_for_each(|device| check_solutions::<Complex32>(device, [5, 11, 7]))
}

#[test]
fn a_banded_matrix_whose_fill_underflows_is_solved() -> Result<()> {
    let gaussians = Array2::from_shape_fn((80, 40), |(i, j)| {
        (-((i as f32 / 2.0 - j as f32) / 0.6).powi(2) / 2.0).exp()
    });
    for (device, k) in devices().iter().flat_map(|d| {
        [
            (d, gaussians.clone()),
            (d, arr2(&[[3e-23, 1.0], [1.0, 0.0]])),
        ]
    }) {
        let (y, mut x) = (
            DeviceArray::from_host(device, &k.sum_axis(Axis(1)))?,
            stale(device, &[k.ncols()])?,
        );
        Qr::new(&DeviceArray::from_host(device, &k)?)?.solve_into(&y, &mut x)?;
        assert!(x.to_host()?.iter().all(|x| (x - 1.0).abs() < 1e-5));
    }
    Ok(())
}

fn a_sweep_of_scales_finds_the_dependent_columns<E: Number>(device: &Device) -> Result<()> {
    let mut k = three(&sample::<E>(device, &[4, 13, 5], 1)?.0);
    let combined = &k.slice(s![1, .., 0]) * 0.3 - &k.slice(s![1, .., 4]) * 1.7;
    k.slice_mut(s![1, .., 2]).assign(&combined);
    k.slice_mut(s![2, .., ..]).fill(Complex64::ZERO);
    let scales = arr1(&[1.0, 1e30, 1e-30, 1.0, 1e-9]).mapv(Complex64::from);
    let mut qr = Qr::new(&sample::<E>(device, &[4, 13, 5], 9)?.0)?;
    qr.set_matrices(&DeviceArray::from_host(
        device,
        &(&k * &scales).mapv(E::narrowed),
    )?)?;
    assert_eq!(
        (
            Vec::from_iter(qr.matrix_ranks()),
            Vec::from_iter(qr.deficient())
        ),
        (vec![5, 4, 0, 5], vec![1, 2])
    );
    let (y, mut x) = (sample::<E>(device, &[4, 13], 2)?.0, stale(device, &[4, 5])?);
    qr.solve_into(&y, &mut x)?;
    for (index, (x, y)) in (rows(&x) * &scales)
        .outer_iter()
        .zip(rows(&y).outer_iter())
        .enumerate()
    {
        let k = k.slice(s![index, .., ..]).to_owned();
        assert!(norm(&adjoint(&k).dot(&(k.dot(&x) - y))) < 20.0 * tolerance::<E>());
        assert_eq!(
            x.iter().filter(|x| x.norm() > 0.0).count(),
            qr.matrix_ranks().nth(index).unwrap()
        );
    }
    if size_of::<E>() == 4 {
        assert_eq!(
            Qr::new(&sample::<E>(device, &[4, 5], 3)?.0)?
                .matrix_ranks()
                .next(),
            Some(4)
        );
    }
    Ok(())
}

#[test]
fn bad_problems_are_refused() -> Result<()> {
    for device in devices() {
        let zeros = |shape: &[usize]| DeviceArray::<f32>::zeros(device, shape).unwrap();
        for shape in [&[3][..], &[3, 0], &[0, 3]] {
            assert_names(Qr::new(&zeros(shape)), "matrices");
        }
        for shape in [[8193, 1], [1, 1025]] {
            assert!(matches!(
                Qr::new(&zeros(&shape)),
                Err(Error::TooLarge { .. })
            ));
        }
        let mut qr = Qr::new(&zeros(&[2, 3, 2]))?;
        for bad in [f32::NAN, f32::INFINITY] {
            let mut k = Array3::from_shape_fn((2, 3, 2), |(_, i, j)| (i * j + 1) as f32);
            k[[0, 2, 1]] = bad;
            assert_names(
                qr.set_matrices(&DeviceArray::from_host(device, &k)?),
                "matrices",
            );
            let mut x = stale::<f32>(device, &[2, 2])?;
            qr.solve_into(&zeros(&[2, 3]), &mut x)?;
            assert!(qr.matrix_ranks().eq([0, 2]) && x.norm()? == 0.0);
        }
        assert_names(qr.set_matrices(&zeros(&[3, 2])), "matrices");
        assert_names(
            Qr::regularised(&zeros(&[2, 3, 2]), &zeros(&[3, 1, 2]), 1.0),
            "penalty",
        );
        assert_names(
            Qr::regularised(&zeros(&[3, 2]), &zeros(&[1, 2]), -1.0),
            "lambda",
        );
        assert_names(qr.solve_into(&zeros(&[3]), &mut zeros(&[2])), "y");
        assert_names(qr.solve_into(&zeros(&[5, 2, 3]), &mut zeros(&[2, 2])), "x");
        Qr::new(&zeros(&[0, 3, 2]))?.solve_into(&zeros(&[0, 3]), &mut zeros(&[0, 2]))?;
    }
    Ok(())
}
