//! Operators, matrices, solvers and regularisers.

use std::ops::ControlFlow;

use larmor::linalg::*;
use larmor::ndarray::{Array2, arr0};
use larmor::num_complex::Complex32;
use larmor::solve::*;
use larmor::{Normal, Nufft, Result, Trajectory, Type3, Units};

use super::draw::{Draw, sweep};

type Boxed = BoxedOperator<'static, Complex32>;
type Matrix = SparseMatrix<Complex32>;

const SHAPE: [usize; 2] = [4, 3];
const CELLS: usize = 12;

fn boxed(operator: impl Operator<Element = Complex32> + std::fmt::Debug + 'static) -> Boxed {
    assert!(!format!("{operator:?}").is_empty());
    Box::new(operator)
}

/// Steps that are all taken, however many are asked for.
fn steps(draw: &mut Draw) -> usize {
    draw.pick(&[3, 0, 1])
}

fn counts(draw: &mut Draw, usual: &[usize]) -> Vec<usize> {
    let mut counts = usual.to_vec();
    if let Some(at) = draw.rng.choice(0..counts.len()) {
        counts[at] = draw.count(counts[at]);
    }
    counts.truncate(draw.pick(&[usual.len(), usual.len() / 2]));
    counts
}

/// Applies a setting half of the time.
fn perhaps<B>(draw: &mut Draw, builder: B, set: impl FnOnce(B, &mut Draw) -> B) -> B {
    match draw.rng.bool() {
        true => set(builder, draw),
        false => builder,
    }
}

/// A band, by each of the three constructors.
fn matrix(draw: &mut Draw, usual: [usize; 2]) -> Option<Matrix> {
    let (shape, block) = (usual.map(|length| draw.count(length)), draw.rng.usize(1..3));
    let (mut starts, mut columns, mut entries) = (vec![0], vec![], vec![]);
    let [rows, width] = shape.map(|length| length.min(20) / block);
    for row in 0..rows {
        columns.extend((0..width).filter(|&column| (row % width).abs_diff(column) < 2));
        entries.resize(columns.len(), row);
        starts.push(columns.len());
    }
    let values = Vec::from_iter(draw.values(&[columns.len() * block * block]));
    let (starts, columns) = (counts(draw, &starts), counts(draw, &columns));
    let matrix = match (block, draw.rng.bool()) {
        (1, true) => draw.call("SparseMatrix::new", |_| {
            SparseMatrix::new(shape, &starts, &columns, &values)
        }),
        (1, false) => draw.call("SparseMatrix::from_entries", |_| {
            let listed = entries.into_iter().zip(columns).zip(values);
            SparseMatrix::from_entries(shape, &Vec::from_iter(listed.map(|((i, j), a)| (i, j, a))))
        }),
        _ => draw.call("SparseMatrix::from_blocks", |draw| {
            SparseMatrix::from_blocks(shape, draw.count(block), &starts, &columns, &values)
        }),
    }?;
    assert_eq!(matrix.row_starts().last(), Some(matrix.columns().len()));
    let values = matrix.columns().len() * matrix.block_size().pow(2);
    assert_eq!(matrix.values().len(), values, "{matrix:?}");
    draw.call("SparseMatrix::adjoint", |_| matrix.adjoint());
    Some(matrix)
}

fn csr(draw: &mut Draw, matrix: &Matrix, input: &[usize]) -> Option<Csr<Complex32>> {
    let mut csr = draw.call("Csr", |draw| {
        Csr::new(&draw.device, matrix)?.with_shapes(&draw.shape(input), &draw.shape(&SHAPE))
    })?;
    if draw.rng.u8(..4) == 0 {
        csr = draw.call("Csr::with_batch", |draw| csr.with_batch(draw.count(2)))?;
    }
    let (input, output) = (csr.input_shape(), csr.output_shape());
    if is_small(&csr) {
        draw.call("Csr's sums", |draw| {
            let (mut x, mut y) = (draw.device_values(&input)?, draw.device_values(&output)?);
            let alpha = Complex32::from(draw.number(2.0) as f32);
            csr.forward_add(alpha, &x, &mut y)?;
            csr.adjoint_add(alpha, &y, &mut x)?;
            csr.residual_into(&draw.device_values(&output)?, &x, &mut y)
        });
    }
    Some(csr)
}

fn sparse_operator(draw: &mut Draw) -> Option<Boxed> {
    let square = matrix(draw, [CELLS; 2])?;
    match draw.rng.u8(..4) {
        0 => csr(draw, &square, &SHAPE).map(boxed),
        1 => draw.call("Ilu", |draw| {
            let schedule = [Schedule::Levels, Schedule::Colours][draw.rng.usize(..2)];
            let ilu = Ilu::new(&draw.device, &square, schedule)?.with_shape(&draw.shape(&SHAPE))?;
            assert!(ilu.stage_count() <= square.shape()[0].max(1));
            match draw.rng.bool() {
                true => ilu.with_batch(draw.count(2)).map(boxed),
                false => Ok(boxed(ilu)),
            }
        }),
        2 => draw.call("TwoLevel::on_grid", |draw| {
            let cycle = TwoLevel::on_grid(&draw.device.clone(), &square, &draw.shape(&SHAPE))?;
            assert_eq!(cycle.matrix().input_shape(), cycle.input_shape());
            Ok(boxed(cycle))
        }),
        _ => {
            let joining = matrix(draw, [CELLS, 4])?;
            draw.call("SparseMatrix::coarsened", |_| square.coarsened(&joining));
            let (fine, joining) = (csr(draw, &square, &SHAPE)?, csr(draw, &joining, &[4])?);
            let [smoother, coarse] = [&SHAPE[..], &[4]].map(|shape| identity(draw, shape));
            draw.call("TwoLevel::new", |_| {
                TwoLevel::new(fine, smoother, joining, coarse).map(boxed)
            })
        }
    }
}

fn identity(draw: &mut Draw, shape: &[usize]) -> Identity<Complex32> {
    let shape = draw.shape(shape);
    Identity::new(&draw.device, &shape)
}

fn wavelet(draw: &mut Draw) -> Result<Wavelet<Complex32>> {
    let builder = Wavelet::builder(&draw.shape(&SHAPE)).order(draw.count(2));
    let builder = perhaps(draw, builder, |builder, draw| builder.levels(draw.count(2)));
    perhaps(draw, builder, |builder, draw| builder.batch(draw.count(2))).build(&draw.device)
}

fn fft(draw: &mut Draw) -> Result<Fft<f32>> {
    let (sampled, shape) = (arr0(draw.rng.bool()), draw.shape(&SHAPE));
    let mut builder = Fft::builder(&shape);
    let (own, long) = (draw.small_shape(&SHAPE), vec![1 << 50]);
    if let Some(mask) = sampled.broadcast(draw.pick(&[own, long, shape])) {
        builder = perhaps(draw, builder, |builder, _| builder.mask(mask));
    }
    perhaps(draw, builder, |builder, draw| builder.batch(draw.count(2))).build(&draw.device)
}

/// Only their use as operators is extreme here.
fn transform(draw: &mut Draw) -> Option<Boxed> {
    let points = Array2::from_shape_simple_fn((draw.pick(&[9, 0, 1]), 2), || draw.rng.f64());
    let (k, device) = (
        Trajectory::new(&points, Units::CyclesPerPixel).ok()?,
        draw.device.clone(),
    );
    match draw.rng.u8(..3) {
        0 => draw.call("Nufft", |_| {
            let nufft = Nufft::builder(&SHAPE, &k).build(&device)?;
            assert_eq!(nufft.interpolation_matrix()?.shape()[0], k.len());
            Ok(boxed(nufft))
        }),
        1 => draw.call("Normal", |_| {
            Normal::builder(&SHAPE, &k).build(&device).map(boxed)
        }),
        _ => draw.call("Type3", |_| {
            Type3::builder(&points, &points).build(&device).map(boxed)
        }),
    }
}

fn operator(draw: &mut Draw) -> Option<Boxed> {
    match draw.rng.u8(..40) {
        0 => transform(draw),
        1..5 => Some(boxed(identity(draw, &SHAPE))),
        5..12 => draw.call("Multiply", |draw| {
            Multiply::new(draw.device_reals(&SHAPE)?, &draw.shape(&SHAPE)).map(boxed)
        }),
        12..15 => draw.call("Differences", |draw| {
            let (shape, axes) = (draw.shape(&SHAPE), counts(draw, &[0, 1]));
            Differences::new(&draw.device, &shape, &axes).map(boxed)
        }),
        15..18 => draw.call("Fft", |draw| fft(draw).map(boxed)),
        18..21 => draw.call("Wavelet", |draw| wavelet(draw).map(boxed)),
        21..31 => sparse_operator(draw),
        _ => combination(draw),
    }
}

fn combination(draw: &mut Draw) -> Option<Boxed> {
    let (a, b) = (operator(draw)?, operator(draw)?);
    match draw.rng.u8(..5) {
        0 => Some(Box::new(Adjoint::new(a))),
        1 => Some(Box::new(Scaled::new(a, draw.number(2.0) as f32))),
        2 => Some(Box::new(
            draw.call("Composition", |_| Composition::new(a, b))?,
        )),
        3 => Some(Box::new(draw.call("Sum", |_| Sum::new(a, b))?)),
        _ => Some(Box::new(draw.call("Stack", |_| Stack::new(a, b))?)),
    }
}

/// Whether the test can make arrays for it.
fn is_small(operator: &impl Operator) -> bool {
    let shapes = [operator.input_shape(), operator.output_shape()];
    shapes.concat().iter().all(|&length| length < 1000)
}

/// Its own shapes if arrays can have them.
fn shapes(operator: &Boxed) -> [Vec<usize>; 2] {
    match is_small(operator) {
        true => [operator.input_shape(), operator.output_shape()],
        false => [SHAPE.to_vec(), SHAPE.to_vec()],
    }
}

fn apply(draw: &mut Draw, a: &Boxed) {
    let [input, output] = &shapes(a);
    draw.call("forward_into", |draw| {
        a.forward_into(
            &draw.device_values(input)?,
            &mut draw.device_values(output)?,
        )
    });
    draw.call("adjoint_into", |draw| {
        a.adjoint_into(
            &draw.device_values(output)?,
            &mut draw.device_values(input)?,
        )
    });
    let weights = draw.device_reals(output).ok().filter(|_| draw.rng.bool());
    draw.call("back_project", |draw| {
        a.back_project(&draw.device_values(output)?, weights.as_ref())
    });
    draw.call("normal", |draw| {
        power_iteration(&a.normal(weights.as_ref())?, steps(draw))
    });
    draw.call("round_trip", |_| {
        adjointness_error(&a.round_trip(weights.as_ref())?.normal(None)?)
    });
    draw.call("power_iteration", |draw| power_iteration(a, steps(draw)));
    draw.call("adjointness_error", |_| adjointness_error(a));
}

fn regulariser(draw: &mut Draw) -> Option<Box<dyn Prox<Complex32>>> {
    let lambda = draw.number(0.1);
    let (name, mut regulariser): (_, Box<dyn Prox<_>>) = match draw.rng.u8(..6) {
        0 => ("Tikhonov", Box::new(Tikhonov::new(lambda))),
        1 => ("L1", Box::new(L1::new(lambda))),
        2 => ("L1::joint", Box::new(L1::joint(lambda))),
        3 => {
            let penalty = L1Wavelet::new(wavelet(draw).ok()?, lambda);
            ("L1Wavelet", Box::new(penalty.cycle_spinning(draw.count(2))))
        }
        4 => {
            let penalty = LocallyLowRank::new(lambda).cycle_spinning(draw.count(2));
            let penalty = perhaps(draw, penalty, |penalty, draw| penalty.block(draw.count(2)));
            ("LocallyLowRank", Box::new(penalty))
        }
        _ => ("TotalVariation", Box::new(total_variation(draw, lambda))),
    };
    for _ in 0..2 {
        draw.call(name, |draw| {
            regulariser.prox(&mut draw.device_values(&SHAPE)?, draw.number(0.5))
        });
    }
    draw.call("prepare", |draw| {
        regulariser.prepare(&draw.device_values(&SHAPE)?)
    });
    Some(regulariser)
}

fn total_variation(draw: &mut Draw, lambda: f64) -> TotalVariation<Complex32> {
    use TotalVariation as Tv;
    let new = [Tv::isotropic, Tv::anisotropic, Tv::temporal][draw.rng.usize(..3)];
    let penalty = new(lambda)
        .iterations(steps(draw))
        .periodic(draw.rng.bool());
    let penalty = perhaps(draw, penalty, |tv, draw| tv.axes(&counts(draw, &[0, 1])));
    perhaps(draw, penalty, |tv, draw| {
        tv.axis_weights(&[draw.number(2.0), 1.0])
    })
}

fn solve(draw: &mut Draw, a: &Boxed) -> Option<()> {
    let [input, output] = &shapes(a);
    let (y, mut x) = (
        draw.device_values(output).ok()?,
        draw.device_values(input).ok()?,
    );
    let (weights, sample_steps) = (
        draw.device_reals(output).ok()?,
        draw.device_reals(output).ok()?,
    );
    let (other, penalty) = (operator(draw)?, regulariser(draw)?);
    let (lambda, tolerance, iterations) = (draw.number(0.1), draw.number(1e-3), draw.count(3));
    let (is_watched, setting) = (iterations > 4, draw.number(0.01));

    /// Each setting in the list applies half of the time.
    macro_rules! run {
        ($name:literal, $solver:expr, $($setting:ident($($argument:expr),+)),+) => {{
            let mut solver = $solver.iterations(iterations).tolerance(tolerance);
            $(solver = perhaps(draw, solver, |solver, _| solver.$setting($($argument),+));)+
            if is_watched {
                solver = solver.callback(|progress| match progress.iteration {
                    ..30 => ControlFlow::Continue(()),
                    _ => ControlFlow::Break(()),
                });
            }
            draw.call($name, |_| solver.solve(&y, &mut x))?;
            draw.call($name, |_| solver.solve(&y, &mut x))?
        }};
    }
    let (inner, is_absolute) = (steps(draw), draw.rng.bool());
    #[rustfmt::skip]
    let report = match draw.rng.u8(..7) {
        0 => run!("Cg", Cg::new(a), lambda(lambda), preconditioner(&other)),
        1 => run!("BiCgStab", BiCgStab::new(a), preconditioner(&other)),
        2 => run!("LeastSquares", LeastSquares::new(a), weights(&weights), lambda(lambda), preconditioner(&other)),
        3 => run!("Lsmr", Lsmr::new(a), weights(&weights), lambda(lambda), preconditioner(&other)),
        4 => run!("Fista", Fista::new(a, penalty), weights(&weights), step(setting)),
        5 => run!(
            "PrimalDual", PrimalDual::new(a), weights(&weights), preconditioner(&sample_steps), dual_step(setting),
            regulariser(L1::new(lambda)), regulariser(Tikhonov::new(lambda)), term(&other, penalty)
        ),
        _ => run!(
            "Admm", Admm::new(a), weights(&weights), preconditioner(&other), coupling(setting), inner_iterations(inner),
            absolute_deviations(is_absolute), regulariser(L1::new(lambda)), term(&other, penalty)
        ),
    };
    assert!(report.iterations() <= iterations, "{report}");
    let mut figures = report.residuals().iter().copied().chain(report.step());
    assert!(figures.all(|figure| figure >= 0.0), "{report:?}");
    assert!(report.stop() != Stop::Cancelled || is_watched);
    Some(())
}

fn least_squares(draw: &mut Draw) -> Option<()> {
    let shape = draw.pick(&[[2, 4, 3], [2, 0, 3], [0, 4, 3], [2, 1, 3]]);
    let matrices = draw.device_values(&shape).ok()?;
    let mut qr = match draw.rng.bool() {
        true => draw.call("Qr::new", |_| Qr::new(&matrices)),
        false => draw.call("Qr::regularised", |draw| {
            Qr::regularised(&matrices, &draw.device_values(&[2, 3])?, draw.number(0.5))
        }),
    }?;
    draw.call("Qr::set_matrices", |draw| {
        qr.set_matrices(&draw.device_values(&shape)?)
    });
    assert!(
        qr.deficient().all(|index| index < qr.matrix_ranks().len()),
        "{qr:?}"
    );
    draw.call("Qr::solve_into", |draw| {
        let mut x = draw.device_values(&[shape[0], 3])?;
        qr.solve_into(&draw.device_values(&shape[..2])?, &mut x)
    })
}

#[test]
fn a_sweep_of_operators_and_solvers_never_panics() {
    sweep(5000, |draw| {
        least_squares(draw);
        if let Some(a) = operator(draw) {
            apply(draw, &a);
            solve(draw, &a);
        }
    });
}
