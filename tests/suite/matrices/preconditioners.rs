//! ILU(0) and two levels, by themselves and in solvers.

use larmor::solve::{BiCgStab, Cg, Stop};

use super::*;

test_every_type!(a_sweep_of_factors_matches);

/// A matrix whose pattern is not symmetric. A diagonal block needs its rows exchanged.
fn unsymmetric<E: Number>(size: usize, block: usize) -> Matrix {
    let mut matrix = patterned::<E>([size; 2], block, |row, column| {
        [0, 1, 7].contains(&row.abs_diff(column)) && (row + 2 * column) % 13 != 5 || row == column
    });
    for row in 0..size * block {
        matrix[[row, row]] = Complex64::ZERO;
        matrix[[row, row / block * block + (row + 1) % block]] =
            (4 * block + 1) as f64 * Complex64::ONE;
    }
    matrix
}

fn inverse(matrix: &Matrix) -> Matrix {
    let mut inverse = Matrix::eye(matrix.nrows());
    for mut column in inverse.columns_mut() {
        let solution = dense::solve(matrix, &column.to_owned());
        column.assign(&solution);
    }
    inverse
}

/// The product LU, by Gaussian elimination of the blocks in `order` that drops what falls outside the pattern.
fn incomplete_product(matrix: &Matrix, block: usize, order: &[usize]) -> Matrix {
    let at = |i: usize, j: usize| s![i * block..(i + 1) * block, j * block..(j + 1) * block];
    let is_stored = |i: usize, j: usize| norm(&matrix.slice(at(i, j))) > 0.0;
    let (mut upper, mut product) = (matrix.clone(), matrix.clone());
    for (done, &k) in order.iter().enumerate() {
        let pivot = inverse(&upper.slice(at(k, k)).to_owned());
        for &i in order[done + 1..].iter().filter(|&&i| is_stored(i, k)) {
            for &j in order[done + 1..].iter().filter(|&&j| is_stored(k, j)) {
                let fill = upper
                    .slice(at(i, k))
                    .dot(&pivot)
                    .dot(&upper.slice(at(k, j)));
                match is_stored(i, j) {
                    true => upper.slice_mut(at(i, j)).scaled_add(-Complex64::ONE, &fill),
                    false => product
                        .slice_mut(at(i, j))
                        .scaled_add(Complex64::ONE, &fill),
                }
            }
        }
    }
    product
}

fn check_factors<E: Number>(device: &Device, size: usize, block: usize) -> Result<()> {
    let matrix = unsymmetric::<E>(size, block);
    let touch = |i: usize, j: usize| {
        matrix[[i * block, j * block]].norm() + matrix[[j * block, i * block]].norm() > 0.0
    };
    let mut colours = Vec::new();
    for row in 0..size {
        colours.push(
            (0..)
                .find(|&colour| {
                    (0..row).all(|other| colours[other] != colour || !touch(row, other))
                })
                .unwrap(),
        );
    }
    let mut order = Vec::from_iter(0..size);
    for schedule in [Schedule::Levels, Schedule::Colours] {
        println!("{size} blocks of {block} by {schedule:?}");
        let ilu = Ilu::<E>::new(device, &sparse(&matrix, block), schedule)?.with_batch(2)?;
        let product = incomplete_product(&matrix, block, &order);
        let (b, mut x) = (
            sample::<E>(device, &ilu.input_shape(), 1)?.0,
            stale(device, &ilu.input_shape())?,
        );
        ilu.forward_into(&b, &mut x)?;
        assert_near(&rows(&x).dot(&product.t()), &rows(&b), tolerance::<E>());
        ilu.adjoint_into(&b, &mut x)?;
        assert_near(
            &rows(&x).dot(&adjoint(&product).t()),
            &rows(&b),
            tolerance::<E>(),
        );
        order.sort_by_key(|&row| colours[row]);
    }
    Ok(())
}

fn a_sweep_of_factors_matches<E: Number>(device: &Device) -> Result<()> {
    [(1, 1), (601, 1), (1, 3), (53, 3)]
        .iter()
        .try_for_each(|&(size, block)| check_factors::<E>(device, size, block))
}

#[test]
fn small_factors_match() -> Result<()> {
    devices()
        .iter()
        .try_for_each(|device| check_factors::<Complex32>(device, 17, 2))
}

#[test]
fn a_zero_pivot_names_its_row() -> Result<()> {
    let cancelling = [
        (0, 0, 1.0f32),
        (1, 1, 0.3),
        (1, 2, 0.1),
        (2, 1, 2.1),
        (2, 2, 0.7),
        (3, 3, 0.0),
    ];
    for (device, schedule) in devices()
        .iter()
        .flat_map(|d| [(d, Schedule::Levels), (d, Schedule::Colours)])
    {
        let row_of = |matrix: SparseMatrix<f32>| match Ilu::new(device, &matrix, schedule) {
            Err(Error::ZeroPivot { row, .. }) => row,
            other => panic!("{other:?}"),
        };
        assert_eq!(
            row_of(SparseMatrix::from_entries([3, 3], &cancelling[..5])?),
            2
        );
        assert_eq!(row_of(SparseMatrix::from_entries([4, 4], &cancelling)?), 3);
        assert_eq!(
            row_of(SparseMatrix::from_entries([2, 2], &cancelling[..1])?),
            1
        );
        assert_eq!(
            row_of(SparseMatrix::from_blocks(
                [2, 2],
                2,
                &[0, 1],
                &[0],
                &[1.0, 2.0, 2.0, 4.0]
            )?),
            0
        );
        assert_names(
            Ilu::<f32>::new(device, &SparseMatrix::from_entries([2, 3], &[])?, schedule),
            "matrix",
        );
        let hollow = SparseMatrix::from_entries([2, 2], &cancelling[..1])?;
        assert!(matches!(
            TwoLevel::on_grid(device, &hollow, &[2]),
            Err(Error::ZeroPivot { row: 1, .. })
        ));
        assert_names(TwoLevel::on_grid(device, &hollow, &[3]), "shape");
    }
    Ok(())
}

#[test]
fn a_sweep_of_two_level_cycles_follows_the_formula() -> Result<()> {
    let a = unsymmetric::<Complex32>(29, 1);
    let p = patterned::<Complex32>([29, 11], 1, |row, column| (row / 3).abs_diff(column) <= 1);
    let (matrix, prolongation) = (sparse::<Complex32>(&a, 1), sparse(&p, 1));
    let coarse = adjoint(&p).dot(&a).dot(&p);
    let (smoother, correction) = (
        Matrix::eye(29) * Complex64::new(0.1, 0.05),
        p.dot(&inverse(&coarse)).dot(&adjoint(&p)),
    );
    let expected = [&correction, &smoother]
        .into_iter()
        .fold(smoother.clone(), |x, step| {
            &x + step.dot(&(Matrix::eye(29) - a.dot(&x)))
        });
    for device in devices() {
        let galerkin = Csr::<Complex32>::new(device, &matrix.coarsened(&prolongation)?)?;
        assert_near(&dense::materialised(&galerkin), &coarse, 1e-6);
        let cycle = TwoLevel::new(
            Csr::new(device, &matrix)?,
            Scaled::new(Identity::new(device, &[29]), Complex32::new(0.1, 0.05)),
            Csr::new(device, &prolongation)?,
            Ilu::new(
                device,
                &SparseMatrix::from_blocks(
                    [11; 2],
                    11,
                    &[0, 1],
                    &[0],
                    coarse
                        .mapv(Complex32::narrowed)
                        .as_standard_layout()
                        .as_slice()
                        .unwrap(),
                )?,
                Schedule::Levels,
            )?,
        )?;
        assert_near(&dense::materialised(&cycle), &expected, 1e-5);
        assert_near(
            &dense::materialised(&Adjoint::new(&cycle)),
            &adjoint(&expected),
            1e-5,
        );
    }
    Ok(())
}

/// Diffusion on a grid with a little absorption and, for `drift`, a flow along the rows.
fn diffusion([height, width]: [usize; 2], drift: f32) -> Result<SparseMatrix<f32>> {
    let mut entries = Vec::from_iter((0..height * width).map(|cell| (cell, cell, 0.01)));
    for cell in 0..height * width {
        for (next, flow) in [
            (cell % width + 1 < width).then_some((cell + 1, drift)),
            (cell / width + 1 < height).then_some((cell + width, 0.0)),
        ]
        .into_iter()
        .flatten()
        {
            entries.extend([
                (cell, cell, 1.0),
                (cell, next, -1.0),
                (next, cell, -1.0 - flow),
                (next, next, 1.0 + flow),
            ]);
        }
    }
    SparseMatrix::from_entries([height * width; 2], &entries)
}

#[test]
fn large_systems_converge_sooner_with_a_preconditioner() -> Result<()> {
    const SHAPE: [usize; 2] = [67, 71];
    for (device, drift) in devices().iter().flat_map(|d| [(d, 0.0), (d, 0.3)]) {
        let matrix = diffusion(SHAPE, drift)?;
        let (multigrid, b) = (
            TwoLevel::on_grid(device, &matrix, &SHAPE)?,
            sample::<f32>(device, &SHAPE, 1)?.0,
        );
        let a = multigrid.matrix();
        let iterations = |preconditioner: &dyn Operator<Element = f32>| {
            let (mut x, mut residual) = (b.zeros_like()?, b.zeros_like()?);
            let report = match drift {
                0.0 => Cg::new(a)
                    .preconditioner(&preconditioner)
                    .iterations(999)
                    .solve(&b, &mut x)?,
                _ => BiCgStab::new(a)
                    .preconditioner(&preconditioner)
                    .iterations(999)
                    .solve(&b, &mut x)?,
            };
            a.residual_into(&b, &x, &mut residual)?;
            assert!(report.stop() == Stop::Converged && residual.norm()? < 1e-4 * b.norm()?);
            Result::Ok(report.iterations())
        };
        let ilu = |schedule| Ilu::new(device, &matrix, schedule)?.with_shape(&SHAPE);
        let (levels, colours) = (ilu(Schedule::Levels)?, ilu(Schedule::Colours)?);
        assert_eq!(
            [levels.stage_count(), colours.stage_count()],
            [67 + 71 - 1, 2]
        );
        let counts = [
            iterations(&Identity::new(device, &SHAPE))?,
            iterations(&colours)?,
            iterations(&levels)?,
            iterations(&multigrid)?,
        ];
        println!("{device}, drift {drift}: {counts:?}");
        assert!(counts[1..].iter().all(|&count| 3 * count < 2 * counts[0]));
        assert!(drift > 0.0 || 8 * counts[3] < counts[0]);
    }
    Ok(())
}

#[test]
fn multigrid_leaves_a_null_space_alone() -> Result<()> {
    let link = |cell: usize| {
        [(0, 0, 1.0), (1, 1, 1.0), (0, 1, -1.0), (1, 0, -1.0)]
            .map(|(i, j, sign)| (cell + i, cell + j, sign * (0.1 + cell as f32 / 70.0)))
    };
    let matrix = SparseMatrix::from_entries([23; 2], &Vec::from_iter((0..22).flat_map(link)))?;
    let multigrid = TwoLevel::on_grid(&Device::cpu(), &matrix, &[23])?;
    let (mut ones, mut x) = (
        stale::<f32>(&Device::cpu(), &[23])?,
        stale(&Device::cpu(), &[23])?,
    );
    ones.fill(1.0)?;
    multigrid.forward_into(&ones, &mut x)?;
    assert!((0.0..1e5).contains(&x.dot(&ones)?));
    Ok(())
}

#[test]
fn a_sweep_of_devices_solves_with_a_low_rank_correction() -> Result<()> {
    let a = unsymmetric::<Complex32>(31, 1);
    let [b, c] = [1, 2].map(|step| {
        patterned::<Complex32>([2, 31], 1, |row, column| (row + column) % (step + 1) == 0)
    });
    let d = Matrix::eye(2) * 4.0 + patterned::<Complex32>([2, 2], 1, |_, _| true);
    let schur = &a - adjoint(&c).dot(&inverse(&d)).dot(&b);
    for device in devices() {
        let csr = |matrix| Csr::<Complex32>::new(device, &sparse(matrix, 1));
        let ilu = |matrix| Ilu::new(device, &sparse(matrix, 1), Schedule::default());
        let correction = Composition::new(
            Adjoint::new(csr(&c)?),
            Composition::new(ilu(&d)?, csr(&b)?)?,
        )?;
        let system = Sum::new(csr(&a)?, Scaled::new(correction, -1.0))?;
        let ((y, host), mut x) = (
            sample::<Complex32>(device, &[31], 1)?,
            DeviceArray::zeros(device, &[31])?,
        );
        BiCgStab::new(&system)
            .preconditioner(&ilu(&a)?)
            .solve(&y, &mut x)?;
        assert!(
            distance(
                &exact(&x),
                &dense::solve(&schur, &host.flatten().to_owned())
            ) < 1e-5
        );
    }
    Ok(())
}
