//! Interpolation in runs of the caller's order.

use ndarray::{Array2, ArrayD};

use super::limits::Arrays;
use crate::backend::Capabilities;
use crate::backend::testing::{Probe, compile_only_device, minimal, watched_devices};
use crate::nufft::gpu::tuning::Order;
use crate::nufft::plan::AnyEngine;
use crate::{Complex, Device, Nufft, Real, Result, Trajectory, Units, direct};

const SHAPE: [usize; 2] = [14, 11];

/// A walk that turns every way and wraps around, by so many cycles per pixel in a step. Every 100th step is a leap.
pub(super) fn walk(samples: usize, step: f64) -> Trajectory {
    let mut rng = fastrand::Rng::with_seed(5);
    let (mut points, mut at, mut angle) = (Array2::zeros((samples, 2)), [0.3; 2], 0.0f64);
    for (sample, mut point) in points.rows_mut().into_iter().enumerate() {
        angle += rng.f64() - 0.4;
        let length = if sample % 100 == 99 { rng.f64() } else { step };
        at = [at[0] + length * angle.cos(), at[1] + length * angle.sin()];
        (point[0], point[1]) = at.into();
    }
    Trajectory::new(&points, Units::CyclesPerPixel).unwrap()
}

/// The order of the samples, if the plan interpolates them in runs.
pub(super) fn order_in_runs<T: Real>(nufft: &Nufft<T>) -> Option<Order> {
    match &nufft.plan.engine {
        AnyEngine::Gpu(engine) => {
            let order = engine.matrices[0].order;
            engine.tuning.runs_for(order).map(|_| order)
        }
        AnyEngine::Cpu(_) => unreachable!("these plans are on a GPU"),
    }
}

fn has_kernel(probe: &Probe, name: &str) -> bool {
    let entry = format!("#define ENTRY_{name} ");
    probe.sources().iter().any(|text| text.contains(&entry))
}

/// Its cache holds all samples.
pub(super) fn large(limits: &mut Capabilities) {
    limits.compute_units = 132;
}

/// With one compute unit, small problems outgrow the cache.
fn small(limits: &mut Capabilities) {
    limits.compute_units = 1;
}

/// The kernel that each case is meant to reach, the limits, the batch and the widths.
type Case = (&'static str, fn(&mut Capabilities), usize, [usize; 2]);

const CASES: [Case; 4] = [
    ("interpolate_sliding", large, 32, [6, 6]),
    ("interpolate_sliding", large, 47, [7, 5]),
    (
        "interpolate_sliding",
        |limits| {
            minimal(limits);
            large(limits)
        },
        24,
        [5, 6],
    ),
    ("interpolate_runs", small, 15, [8, 8]),
];

#[test]
fn a_sweep_of_walks_is_within_the_tolerance() -> Result<()> {
    for (kernel, lower, batch, widths) in CASES {
        for (device, probe) in watched_devices(lower) {
            let first = walk(7001, 0.015);
            let builder = Nufft::builder(&SHAPE, &first).batch(batch);
            let mut nufft = builder.widths(&widths).build(&device)?;
            assert!(has_kernel(&probe, kernel), "{nufft:?}");
            for k in [walk(1032, 0.005), walk(9, 0.01), first.clone()] {
                nufft.set_points(&k)?;
                assert_eq!(order_in_runs(&nufft), Some(Order::Readouts), "{nufft:?}");
                Arrays::new(&nufft).check(&nufft, &k);
            }
        }
    }
    Ok(())
}

const DOUBLE: [Case; 2] = [
    ("interpolate_sliding", large, 32, [4, 5]),
    ("interpolate_runs", small, 8, [4, 4]),
];

/// The case's kernel must be among the plan's.
fn double_plan(
    (kernel, _, batch, widths): Case,
    device: &Device,
    probe: &Probe,
) -> Result<Nufft<f64>> {
    let k = walk(7001, 0.015);
    let builder = Nufft::builder(&SHAPE, &k).batch(batch).tolerance(1e-2);
    let nufft = builder.widths(&widths).grid(&[28, 24]).build(device)?;
    assert!(has_kernel(probe, kernel), "{nufft:?}");
    Ok(nufft)
}

#[test]
fn a_sweep_of_fine_and_coarse_walks_in_double_precision_meets_its_estimate() -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(6);
    // Coarse lines are taken in runs only where the values outgrow the cache.
    for (case, coarse) in DOUBLE.into_iter().zip([None, Some(Order::Lines)]) {
        let (_, lower, batch, _) = case;
        for (device, probe) in watched_devices(lower) {
            let mut nufft = double_plan(case, &device, &probe)?;
            let images = ArrayD::from_shape_simple_fn([&[batch], &SHAPE[..]].concat(), || {
                Complex::new(rng.f64() - 0.5, rng.f64() - 0.5)
            });
            for (step, order) in [(0.015, Some(Order::Readouts)), (0.09, coarse)] {
                let k = walk(7001, step);
                nufft.set_points(&k)?;
                assert_eq!(order_in_runs(&nufft), order, "{nufft:?}");
                let exact = direct::forward(&SHAPE, &k, &images)?;
                let [off, size] = [nufft.forward(&images)? - &exact, exact]
                    .map(|x| x.mapv(|v| v.norm_sqr()).sum().sqrt());
                assert!(off < 3.0 * nufft.estimated_error() * size, "{nufft:?}");
            }
        }
    }
    Ok(())
}

#[test]
fn they_compile_for_cuda_in_both_precisions() -> Result<()> {
    if let Some((device, probe)) = compile_only_device(large) {
        let k = walk(100, 0.02);
        Nufft::<f32>::builder(&SHAPE, &k).batch(24).build(&device)?;
        assert!(has_kernel(&probe, "interpolate_sliding"));
    }
    for case @ (_, lower, ..) in DOUBLE {
        if let Some((device, probe)) = compile_only_device(lower) {
            double_plan(case, &device, &probe)?;
        }
    }
    Ok(())
}
