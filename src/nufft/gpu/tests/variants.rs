//! NVRTC compiles every kind of transform for an H100, with no GPU.

use ndarray::Array2;

use super::limits::scattered;
use crate::backend::Capabilities;
use crate::backend::testing::{compile_only_device, minimal};
use crate::{Device, DeviceArray, Interpolator, Nufft, NufftBuilder, Pell, Real, Result};

fn plan_and_run<T: Real>(builder: NufftBuilder<'_, T>, device: &Device) -> Result<()> {
    let nufft = builder.build(device)?;
    let mut images = DeviceArray::zeros(device, &[&[nufft.batch()], nufft.shape()].concat())?;
    let mut samples = DeviceArray::zeros(device, &[nufft.batch(), nufft.sample_count()])?;
    nufft.forward_into(&images, &mut samples)?;
    nufft.adjoint_into(&samples, &mut images)
}

fn plan_variants<T: Real>(device: &Device, tolerances: [f64; 2]) -> Result<()> {
    use Interpolator::{MinMax, Polynomial};
    for shape in [&[20_000][..], &[256, 200], &[48, 64, 40]] {
        let k = scattered(50_000, shape.len());
        // Batch, mode and interpolator meet in every pair of their kinds.
        for (batch, reproducible, interpolator, tolerance) in [
            (1, false, Polynomial, tolerances[0]),
            (1, true, MinMax, tolerances[1]),
            (8, true, Polynomial, tolerances[0]),
            (33, false, Polynomial, tolerances[1]),
            (3, false, MinMax, tolerances[0]),
        ] {
            let builder = Nufft::<T>::builder(shape, &k)
                .batch(batch)
                .tolerance(tolerance);
            plan_and_run(
                builder
                    .reproducible(reproducible)
                    .interpolator(interpolator),
                device,
            )?;
        }
    }
    plan_and_run(
        Nufft::<T>::builder(&[50, 1000], &scattered(100, 2)).grid(&[101, 2003]),
        device,
    )?;
    let line = scattered(1 << 19, 1);
    for batch in [1, 32] {
        plan_and_run(Nufft::<T>::builder(&[20_000], &line).batch(batch), device)?;
    }
    let many = scattered(1 << 19, 2);
    plan_and_run(Nufft::<T>::builder(&[256, 200], &many).batch(32), device)?;
    let (starts, weights) = (Array2::zeros((50_000, 2)), Array2::zeros((50_000, 3)));
    let pell = Pell::<T>::builder(&[9, 9], starts.view(), &[weights.view(); 2]).build(device)?;
    pell.spmvh(&pell.spmv(&Array2::zeros((9, 9)))?).map(drop)
}

fn compile<T: Real>(lower: fn(&mut Capabilities), tolerances: [f64; 2]) {
    if let Some((device, probe)) = compile_only_device(lower) {
        plan_variants::<T>(&device, tolerances).unwrap_or_else(|error| panic!("{error}"));
        for entry in ["#define ENTRY_unsort", "#define ENTRY_transpose"] {
            assert!(probe.sources().iter().any(|text| text.contains(entry)));
        }
        assert!(probe.sources().len() > 20 && probe.counts().launches > 20);
    }
}

#[test]
fn sweep_of_single_precision_transforms() {
    compile::<f32>(|_| (), [1e-3, 1e-6]);
}

#[test]
fn sweep_of_double_precision_transforms() {
    compile::<f64>(|_| (), [1e-7, 1e-12]);
}

#[test]
fn sweep_of_single_precision_transforms_holds_no_double() {
    compile::<f32>(minimal, [1e-3, 1e-6]);
}
