//! The proximal solvers minimise the objectives that they state.

use larmor::Ranks;
use larmor::linalg::{
    Composition, Differences, Identity, Multiply, Operator, Wavelet, power_iteration,
};
use larmor::mri::{self, Encoding};
use larmor::ndarray::Array1;
use larmor::solve::*;

use super::dense::{Dense, Matrix, Problem, Vector, differences, materialised, vector};
use super::*;

const SHAPE: [usize; 2] = [3, 4];
const ITERATIONS: usize = 5000;

/// The problem on a device.
struct Case<T> {
    a: Dense<T>,
    y: DeviceArray<Complex<T>>,
    weights: DeviceArray<T>,
    steps: DeviceArray<T>,
    tolerance: f64,
}

impl<T: Real> Case<T> {
    fn new(device: &Device, problem: &Problem, tolerance: f64) -> Self {
        Self {
            a: Dense::new(device, &problem.a).on_shape(&SHAPE),
            y: upload(device, &problem.y),
            weights: upload_reals(device, &problem.weights),
            steps: upload_reals(device, &Array1::linspace(1e3, 4e3, 30)),
            tolerance,
        }
    }

    fn fista<'a>(&'a self, penalty: impl Prox<Complex<T>> + 'a) -> Fista<'a, Complex<T>> {
        Fista::new(&self.a, penalty)
            .weights(&self.weights)
            .tolerance(self.tolerance)
            .iterations(ITERATIONS)
    }

    fn primal_dual(&self) -> PrimalDual<'_, Complex<T>> {
        PrimalDual::new(&self.a)
            .weights(&self.weights)
            .tolerance(self.tolerance)
            .iterations(ITERATIONS)
    }

    fn admm(&self) -> Admm<'_, Complex<T>> {
        Admm::new(&self.a)
            .weights(&self.weights)
            .tolerance(self.tolerance)
            .iterations(ITERATIONS)
    }

    #[track_caller]
    fn check(
        &self,
        expected: &Vector,
        solve: impl FnOnce(&DeviceArray<Complex<T>>, &mut DeviceArray<Complex<T>>) -> Result<Report>,
    ) {
        let start = (vector(12, 7) * 0.1).into_shape_with_order(SHAPE).unwrap();
        let mut x = upload(self.a.device(), &start);
        let report = solve(&self.y, &mut x).unwrap();
        assert_eq!(report.stop(), Stop::Converged, "{report}");
        assert_close(&x, expected, 100.0 * self.tolerance);
    }

    #[track_caller]
    fn check_all<P: Prox<Complex<T>>>(&self, expected: &Vector, penalty: impl Fn() -> P) {
        self.check(expected, |y, x| self.fista(penalty()).solve(y, x));
        self.check(expected, |y, x| {
            self.primal_dual().regulariser(penalty()).solve(y, x)
        });
        self.check(expected, |y, x| {
            self.admm().regulariser(penalty()).solve(y, x)
        });
    }
}

/// In single precision on every device, and in double on the CPU.
macro_rules! with_cases {
    ($problem:expr, |$case:ident| $body:block) => {
        for device in devices() {
            let $case = Case::<f32>::new(device, $problem, 1e-6);
            $body
        }
        let $case = Case::<f64>::new(&Device::cpu(), $problem, 1e-11);
        $body
    };
}

#[test]
fn a_sweep_with_tikhonov() {
    let problem = Problem::new();
    with_cases!(&problem, |case| {
        case.check_all(&problem.with_tikhonov(3.0), || Tikhonov::new(3.0));
        let mut twice = case
            .primal_dual()
            .regulariser(Tikhonov::new(1.0))
            .regulariser(Tikhonov::new(2.0));
        case.check(&problem.with_tikhonov(3.0), |y, x| twice.solve(y, x));
    });
}

#[test]
fn a_sweep_with_l1() {
    let problem = Problem::new();
    let expected = problem.with_l1(&Matrix::eye(12), 1, 6.0, false);
    let zeros = expected.iter().filter(|x| x.norm() < 1e-9).count();
    assert!((2..10).contains(&zeros), "{zeros}");
    with_cases!(&problem, |case| {
        case.check_all(&expected, || L1::new(6.0));
        let mut preconditioned = case
            .primal_dual()
            .regulariser(L1::new(6.0))
            .preconditioner(&case.steps);
        case.check(&expected, |y, x| preconditioned.solve(y, x));
        case.check(&expected, |y, x| {
            case.fista(L1::new(6.0)).step(2e-3).solve(y, x)
        });
    });
}

#[test]
fn a_sweep_with_wavelets() {
    let problem = Problem::new();
    let basis = Wavelet::<Complex64>::builder(&SHAPE)
        .levels(2)
        .build(&Device::cpu())
        .unwrap();
    let expected = problem.with_l1(&materialised(&basis), 1, 5.0, false);
    with_cases!(&problem, |case| {
        let wavelet = || {
            Wavelet::builder(&SHAPE)
                .levels(2)
                .build(case.a.device())
                .unwrap()
        };
        case.check_all(&expected, || L1Wavelet::new(wavelet(), 5.0));
    });
}

#[test]
fn a_sweep_with_total_variation() {
    let problem = Problem::new();
    for (joint, l1) in [(1, L1::new(1.5)), (2, L1::joint(1.5))] {
        let expected = problem.with_l1(&differences(), joint, 1.5, false);
        with_cases!(&problem, |case| {
            let penalty = [TotalVariation::anisotropic, TotalVariation::isotropic][joint - 1];
            case.check_all(&expected, || penalty(1.5));
            let d = Differences::new(case.a.device(), &SHAPE, &[0, 1]).unwrap();
            case.check(&expected, |y, x| {
                case.primal_dual().term(&d, l1).solve(y, x)
            });
            case.check(&expected, |y, x| case.admm().term(&d, l1).solve(y, x));
        });
    }
}

#[test]
fn a_sweep_with_absolute_deviations() {
    let mut problem = Problem::new();
    problem.y[9] *= 20.0;
    let expected = problem.with_l1(&differences(), 2, 0.8, true);
    with_cases!(&problem, |case| {
        let d = Differences::new(case.a.device(), &SHAPE, &[0, 1]).unwrap();
        let mut admm = case
            .admm()
            .term(d, L1::joint(0.8))
            .absolute_deviations(true);
        case.check(&expected, |y, x| admm.solve(y, x));
        let mut x = upload(case.a.device(), &expected.to_shape(SHAPE).unwrap());
        admm.iterations(1).solve(&case.y, &mut x).unwrap();
        assert_close(&x, &expected, 1e-4);
    });
}

#[test]
fn a_large_hidden_eigenvalue_shortens_the_step_of_fista() -> Result<()> {
    // Among so many, a few power iterations cannot see the one that would make the method diverge.
    let mut factors = Array1::<f32>::ones(1 << 18);
    factors[77] = 1.5;
    let device = Device::cpu();
    let y = DeviceArray::from_host(&device, &factors)?;
    let a = Multiply::<f32>::new(y.try_clone()?, y.shape())?;
    let mut x = y.zeros_like()?;
    let report = Fista::new(&a, L1::new(0.0))
        .tolerance(1e-7)
        .solve(&y, &mut x)?;
    assert!(report.step().unwrap() < 0.7 * 0.5 / power_iteration(&a.normal(None)?, 5)?);
    assert!(x.to_host()?.iter().all(|x| (x - 1.0).abs() < 1e-3));
    Ok(())
}

#[test]
fn a_composition_on_several_ranks_takes_a_penalty() -> Result<()> {
    let (device, k) = (Device::cpu(), mri::golden_angle(5, 8)?);
    let errors = Ranks::run_threads(2, |ranks| {
        let seed = ranks.rank() as u64;
        let maps = random::<f32>(&[1, 4, 4], seed);
        let builder = Encoding::builder(&[4, 4], &k).maps(&maps).ranks(ranks);
        let encoding = builder.build(&device)?;
        let y = upload(&device, &random(&encoding.output_shape(), 2 + seed));
        let solution = |a: &dyn Operator<Element = Complex<f32>>| {
            let mut x = DeviceArray::zeros(&device, &[4, 4])?;
            let mut admm = Admm::new(&a).regulariser(L1::new(1.0)).iterations(3);
            admm.solve(&y, &mut x).map(|_| download(&x))
        };
        let same = Composition::new(Identity::new(&device, y.shape()), &encoding)?;
        Result::Ok(distance(&solution(&same)?, &solution(&encoding)?))
    })?;
    assert!(errors.iter().all(|&error| error < 1e-3), "{errors:?}");
    Ok(())
}
