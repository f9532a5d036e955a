//! Iterations allocate nothing.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;

use larmor::Nufft;
use larmor::linalg::*;
use larmor::mri::{self, Encoding, Frames, OffResonance, Sense};
use larmor::ndarray::{Array1, Array2};
use larmor::num_complex::Complex32;
use larmor::solve::*;

use super::*;
use crate::child::alone;
use crate::transform::memory::ALLOCATIONS;

fn check(device: &Device) -> Result<()> {
    let (shape, k) = ([18, 17], mri::golden_angle(40, 36)?);
    let nufft = Nufft::<f32>::builder(&shape, &k).batch(2).build(device)?;
    let sense = Sense::new(nufft, &random(&[2, 18, 17], 1))?;
    let (normal, d) = (
        sense.normal(None)?,
        Differences::new(device, &shape, &[0, 1])?,
    );
    let stack = Stack::new(
        &sense,
        Composition::new(
            Fft::builder(&shape).build(device)?,
            Identity::new(device, &shape),
        )?,
    )?;
    let data = |operator: &dyn Operator<Element = Complex32>| {
        upload(device, &random(&operator.output_shape(), 2))
    };
    let (y, b, stacked) = (data(&sense), data(&normal), data(&stack));
    let wavelet = L1Wavelet::new(Wavelet::builder(&shape).build(device)?, 1.0).cycle_spinning(2);
    let field = OffResonance::new(
        &Array2::from_shape_fn(shape, |(row, _)| 5.0 * row as f64),
        &Array1::from_shape_fn(k.len(), |sample| 1e-4 * (sample % 36) as f64),
    )?;
    let frames = Frames::consecutive(k.len(), k.len() / 4)?;
    let series = Encoding::<f32>::builder(&shape, &k)
        .frames(&frames)
        .off_resonance(&field)
        .build(device)?;
    let movie = data(&series);

    // The first iteration loads kernels, and rayon's queues allocate now and then.
    let (last, quiet) = (Cell::new(0), Cell::new(0));
    let count = |progress: &Progress<'_, Complex32>| {
        let is_quiet = last.replace(ALLOCATIONS.load(Relaxed)) == last.get();
        quiet.set(if progress.iteration == 1 {
            0
        } else {
            quiet.get() + usize::from(is_quiet)
        });
        ControlFlow::Continue(())
    };
    macro_rules! assert_quiet {
        ($operator:expr; $($solver:expr => $data:expr,)+) => {$(
            let mut x = DeviceArray::zeros(device, &$operator.input_shape())?;
            $solver.iterations(12).callback(count).solve(&$data, &mut x)?;
            assert!(quiet.get() >= 10, "{} on {device}: {quiet:?}", stringify!($solver));
        )+};
    }
    assert_quiet! {
        sense;
        Cg::new(&normal) => b,
        BiCgStab::new(&normal) => b,
        LeastSquares::new(&stack) => stacked,
        Lsmr::new(&stack) => stacked,
        Fista::new(&sense, wavelet) => y,
        Fista::new(&sense, TotalVariation::isotropic(1.0)) => y,
        PrimalDual::new(&sense).term(&d, L1::joint(1.0)) => y,
        Admm::new(&sense).term(&d, L1::joint(1.0)).absolute_deviations(true) => y,
    }
    assert_quiet! {
        series;
        Fista::new(&series, TotalVariation::temporal(1.0)) => movie,
        Fista::new(&series, LocallyLowRank::new(1.0)) => movie,
    }
    Ok(())
}

#[test]
fn a_sweep_of_solvers_iterates_without_allocating() {
    alone(|| {
        devices()
            .iter()
            .for_each(|device| rayon::scope(|_| check(device).unwrap()))
    });
}
