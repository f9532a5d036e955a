//! Interpolation in runs of the caller's order.

use ndarray::Array2;

use super::limits::Arrays;
use crate::backend::Capabilities;
use crate::backend::testing::{compile_only_device, minimal, watched_devices};
use crate::nufft::gpu::tuning::Order;
use crate::nufft::plan::AnyEngine;
use crate::{Nufft, Result, Trajectory, Units};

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

pub(super) fn order_of(nufft: &Nufft<f32>) -> Order {
    match &nufft.plan.engine {
        AnyEngine::Gpu(engine) => engine.matrices[0].order,
        AnyEngine::Cpu(_) => unreachable!("these plans are on a GPU"),
    }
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
            let entry = format!("#define ENTRY_{kernel} ");
            assert!(
                probe.sources().iter().any(|text| text.contains(&entry)),
                "{nufft:?}"
            );
            for k in [walk(1032, 0.005), walk(9, 0.01), first.clone()] {
                nufft.set_points(&k)?;
                assert_eq!(order_of(&nufft), Order::Readouts, "{nufft:?}");
                Arrays::new(&nufft).check(&nufft, &k);
            }
        }
    }
    Ok(())
}

#[test]
fn the_sliding_window_compiles_for_cuda_in_both_precisions() -> Result<()> {
    let Some((device, probe)) = compile_only_device(|_| ()) else {
        return Ok(());
    };
    let k = walk(100, 0.02);
    Nufft::<f32>::builder(&SHAPE, &k).batch(24).build(&device)?;
    Nufft::<f64>::builder(&SHAPE, &k)
        .batch(32)
        .tolerance(1e-2)
        .build(&device)?;
    let slides = |text: &&String| text.contains("#define ENTRY_interpolate_sliding ");
    assert_eq!(probe.sources().iter().filter(slides).count(), 2);
    Ok(())
}
