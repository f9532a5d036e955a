//! The linear solvers against dense solutions.

use approx::assert_abs_diff_eq;
use larmor::linalg::{Identity, Multiply};
use larmor::ndarray::{Array1, Array2, array};
use larmor::solve::*;
use larmor::{Nufft, Trajectory, Units, direct};

use super::dense::{Dense, Matrix, Problem, matrix, solve, vector};
use super::*;
use crate::support::random_points;

/// From zero and from a random start, with and without a preconditioner.
fn check_least_squares<T: Real>(device: &Device, tolerance: f64) -> Result<()> {
    let (problem, lambda) = (Problem::new(), 0.7);
    let (a, normal) = (
        Dense::<T>::new(device, &problem.a),
        Dense::new(device, &problem.normal(0.0)),
    );
    let (y, b) = (
        upload(device, &problem.y),
        upload(device, &problem.back_projection()),
    );
    let weights = upload_reals(device, &problem.weights);
    let factors = upload_reals::<T, _>(device, &Array1::linspace(0.5, 2.0, 12));
    let (diagonal, skew) = (
        Multiply::new(factors, &[12])?,
        Dense::new(device, &(matrix(12, 12, 8) + Matrix::eye(12) * 6.0)),
    );
    let (cg, lsmr) = (
        || Cg::new(&normal).lambda(lambda),
        || Lsmr::new(&a).weights(&weights).lambda(lambda),
    );
    let least_squares = || LeastSquares::new(&a).weights(&weights).lambda(lambda);
    for start in [vector(12, 5) * 0.0, vector(12, 5)] {
        let check = |solve: &mut dyn FnMut(&mut DeviceArray<_>) -> Result<Report>| {
            let mut x = upload(device, &start);
            assert_eq!(solve(&mut x).unwrap().stop(), Stop::Converged);
            assert_close(&x, &problem.with_tikhonov(lambda), 30.0 * tolerance);
        };
        check(&mut |x| cg().tolerance(tolerance).solve(&b, x));
        check(&mut |x| {
            cg().tolerance(tolerance)
                .preconditioner(&diagonal)
                .solve(&b, x)
        });
        check(&mut |x| least_squares().tolerance(tolerance).solve(&y, x));
        check(&mut |x| {
            least_squares()
                .tolerance(tolerance)
                .preconditioner(&diagonal)
                .solve(&y, x)
        });
        check(&mut |x| lsmr().tolerance(tolerance).solve(&y, x));
        check(&mut |x| {
            lsmr()
                .tolerance(tolerance)
                .preconditioner(&skew)
                .solve(&y, x)
        });
    }
    Ok(())
}

#[test]
fn a_sweep_of_solvers_finds_the_dense_least_squares_solution() -> Result<()> {
    devices()
        .iter()
        .try_for_each(|device| check_least_squares::<f32>(device, 1e-6))?;
    devices_for::<f64>().try_for_each(|device| check_least_squares::<f64>(device, 1e-13))
}

#[test]
fn a_sweep_of_bicgstab_solves_a_general_system() -> Result<()> {
    let (m, b) = (matrix(12, 12, 1) + Matrix::eye(12) * 4.0, vector(12, 2));
    for device in devices() {
        let (operator, on_device) = (Dense::<f32>::new(device, &m), upload(device, &b));
        let jacobi = Multiply::new(upload::<f32, _>(device, &m.diag().mapv(|z| z.inv())), &[12])?;
        for mut solver in [
            BiCgStab::new(&operator),
            BiCgStab::new(&operator).preconditioner(&jacobi),
        ] {
            for start in [&b * 0.0, vector(12, 3)] {
                let mut x = upload(device, &start);
                assert_eq!(solver.solve(&on_device, &mut x)?.stop(), Stop::Converged);
                assert_close(&x, &solve(&m, &b), 1e-5);
            }
        }
    }
    Ok(())
}

#[test]
fn real_systems_end_in_one_iteration_with_the_exact_inverse() -> Result<()> {
    for device in devices() {
        let diagonal = |values: &Array1<f32>| {
            Multiply::<f32>::new(DeviceArray::from_host(device, values)?, &[300])
        };
        let values = Array1::linspace(1.0, 100.0, 300);
        let (m, inverse) = (diagonal(&values)?, diagonal(&values.recip())?);
        let b = DeviceArray::from_host(device, &values)?;
        let mut xs = [b.zeros_like()?, b.zeros_like()?, b.zeros_like()?];
        let reports = [
            Cg::new(&m)
                .preconditioner(&inverse)
                .iterations(2)
                .solve(&b, &mut xs[0])?,
            BiCgStab::new(&m)
                .preconditioner(&inverse)
                .solve(&b, &mut xs[1])?,
            Lsmr::new(&m)
                .preconditioner(&inverse)
                .solve(&b, &mut xs[2])?,
        ];
        for (report, x) in reports.iter().zip(xs) {
            assert_eq!((report.iterations(), report.stop()), (1, Stop::Converged));
            assert!(x.to_host()?.iter().all(|x| (x - 1.0).abs() < 1e-5));
        }
    }
    Ok(())
}

#[test]
fn a_sweep_of_reported_residuals_are_the_true_ones() -> Result<()> {
    let problem = Problem::new();
    let (m, b) = (problem.normal(0.5), problem.back_projection());
    for device in devices() {
        let (a, square) = (
            Dense::<f32>::new(device, &problem.a),
            Dense::<f32>::new(device, &m),
        );
        let (y, weights) = (
            upload(device, &problem.y),
            upload_reals(device, &problem.weights),
        );
        let mut xs = [a.zeros(), a.zeros(), a.zeros()];
        let reports = [
            Cg::new(&square)
                .iterations(4)
                .solve(&upload(device, &b), &mut xs[0])?,
            BiCgStab::new(&square)
                .iterations(4)
                .solve(&upload(device, &b), &mut xs[1])?,
            Lsmr::new(&a)
                .weights(&weights)
                .lambda(0.5)
                .iterations(4)
                .solve(&y, &mut xs[2])?,
        ];
        for (report, x) in reports.iter().zip(xs) {
            assert_eq!(
                (report.iterations(), report.stop()),
                (4, Stop::IterationLimit)
            );
            let residual = distance(&m.dot(&download(&x).flatten()), &b);
            assert_abs_diff_eq!(report.residuals()[3] / residual, 1.0, epsilon = 1e-3);
        }
    }
    Ok(())
}

#[test]
fn a_large_system_converges_at_any_scale() -> Result<()> {
    for (device, length) in devices()
        .iter()
        .flat_map(|d| [(d, 70_001), (d, (1 << 20) + 3)])
    {
        let values = Array1::from_shape_fn(length, |i| 1e10 * (1 + i % 3) as f32);
        let m = Multiply::<f32>::new(DeviceArray::from_host(device, &values)?, &[length])?;
        for scale in [1e-20, 1e20] {
            let b = DeviceArray::from_host(device, &(&values * scale))?;
            let mut x = b.zeros_like()?;
            assert_eq!(Cg::new(&m).solve(&b, &mut x)?.iterations(), 3);
            assert!(x.to_host()?.iter().all(|x| (x / scale - 1.0).abs() < 1e-5));
        }
    }
    Ok(())
}

#[test]
fn zero_and_empty_data_give_zero() -> Result<()> {
    for (device, start) in devices()
        .iter()
        .flat_map(|d| [(d, array![1.0f32, 2.0]), (d, array![])])
    {
        let mut x = DeviceArray::from_host(device, &start)?;
        let (identity, b) = (Identity::new(device, x.shape()), x.zeros_like()?);
        let report = LeastSquares::new(&identity).solve(&b, &mut x)?;
        assert_eq!(
            (report.iterations(), report.stop(), x.norm()?),
            (0, Stop::Converged, 0.0)
        );
    }
    Ok(())
}

#[test]
fn a_sweep_of_singular_scans_ends_near_the_least_norm_solution() -> Result<()> {
    // Every third line, eight times over, so that a Toeplitz operator is the faster.
    let points = (0..8 * 11 * 32).map(|i| [i / 32 % 11 * 3 - 15, i % 32 - 16].map(f64::from));
    let k = Trajectory::new(&Array2::from(Vec::from_iter(points)), Units::CyclesPerFov)?;
    let samples = direct::forward(&[32, 32], &k, &random::<f64>(&[32, 32], 1))?;
    let expected = direct::adjoint(&[32, 32], &k, &samples)? / (8.0 * 1024.0);
    for (device, tolerance) in devices().iter().flat_map(|d| [(d, 1e-4), (d, 1e-2)]) {
        let nufft = Nufft::<f32>::builder(&[32, 32], &k)
            .tolerance(tolerance)
            .build(device)?;
        for lambda in [0.0, 0.1] {
            let mut x = DeviceArray::zeros(device, &[32, 32])?;
            let mut solver = LeastSquares::new(&nufft).lambda(lambda).tolerance(0.0);
            solver.solve(&upload(device, &samples), &mut x)?;
            // The null space magnifies the transform's error, but only so far.
            assert_close(&x, &expected, 0.03);
        }
    }
    Ok(())
}

#[test]
fn a_sweep_of_iterations_on_few_scattered_samples_does_not_drift_into_the_null_space() -> Result<()>
{
    const SHAPE: [usize; 3] = [8, 8, 8];
    for seed in 0..3 {
        // Each sample comes thirty times, so that a Toeplitz operator is the faster.
        let points = random_points(200, 3, seed);
        let repeated =
            Array2::from_shape_fn((6000, 3), |(sample, axis)| points[[sample / 30, axis]]);
        let k = Trajectory::new(&repeated, Units::RadiansPerPixel)?;
        // An adjoint's result has no part in the null space, so it is the solution of least norm.
        let expected = direct::adjoint(&SHAPE, &k, &random::<f64>(&[k.len()], seed))?;
        let samples = direct::forward(&SHAPE, &k, &expected)?;
        for device in devices() {
            let nufft = Nufft::<f32>::builder(&SHAPE, &k).build(device)?;
            for iterations in (30..90).step_by(6) {
                let mut x = DeviceArray::zeros(device, &SHAPE)?;
                let mut solver = LeastSquares::new(&nufft).iterations(iterations);
                solver.solve(&upload(device, &samples), &mut x)?;
                // The first steps into the null space do not show in the residual yet.
                assert_close(&x, &expected, 0.15);
            }
        }
    }
    Ok(())
}
