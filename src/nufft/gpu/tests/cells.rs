//! Spreading by cells. With one compute unit, a few thousand samples are many.

use ndarray::{Array1, Array2};

use super::limits::scattered;
use crate::backend::testing::{Probe, compile_only_device, watched_devices};
use crate::scalar::widened;
use crate::{Complex, Device, Nufft, Real, Result, Trajectory, Units, direct};

const SAMPLES: usize = 5000;

const SHAPES: [&[usize]; 2] = [&[700], &[30, 40]];

fn plan<T: Real>(
    shape: &[usize],
    tolerance: f64,
    device: &Device,
    probe: &Probe,
) -> Result<Nufft<T>> {
    let before = probe.sources().len();
    let k = scattered(SAMPLES, shape.len());
    let nufft = Nufft::builder(shape, &k)
        .tolerance(tolerance)
        .build(device)?;
    let sources = probe.sources().split_off(before);
    assert!(
        sources
            .iter()
            .any(|text| text.starts_with("#define ENTRY_spread_cells ")),
        "{nufft:?}"
    );
    Ok(nufft)
}

fn check<T: Real>(mut nufft: Nufft<T>, tolerance: f64) -> Result<()> {
    let (mut rng, ndim) = (fastrand::Rng::with_seed(3), nufft.shape().len());
    // Thirty places, each with a long list, and so few samples that most planes are empty.
    let places = scattered(30, ndim);
    let repeated = Array2::from_shape_fn((SAMPLES, ndim), |(sample, axis)| {
        places.points()[(sample % 30, axis)]
    });
    let repeated = Trajectory::new(&repeated, Units::CyclesPerPixel)?;
    for k in [scattered(SAMPLES, ndim), repeated, scattered(20, ndim)] {
        nufft.set_points(&k)?;
        let value = || Complex::new(T::rounded(rng.f64() - 0.5), T::rounded(rng.f64() - 0.5));
        let samples = Array1::from_shape_simple_fn(k.len(), value);
        let exact = direct::adjoint(nufft.shape(), &k, &samples)?;
        let off = nufft.adjoint(&samples)?.mapv(widened) - &exact;
        let [off, size] = [off, exact].map(|x| x.mapv(|v| v.norm_sqr()).sum().sqrt());
        assert!(
            off < 1.5 * tolerance * size,
            "{:e} in {nufft:?}",
            off / size
        );
    }
    Ok(())
}

#[test]
fn a_sweep_of_scattered_samples_meets_its_tolerance() -> Result<()> {
    for (device, probe) in watched_devices(|capabilities| capabilities.compute_units = 1) {
        check(plan::<f32>(SHAPES[0], 1e-6, &device, &probe)?, 1e-6)?;
        check(plan::<f32>(SHAPES[1], 1e-3, &device, &probe)?, 1e-3)?;
        if device.info().supports_f64 {
            check(plan::<f64>(SHAPES[0], 1e-12, &device, &probe)?, 1e-12)?;
        }
    }
    Ok(())
}

#[test]
fn the_kernel_compiles_for_cuda() -> Result<()> {
    if let Some((device, probe)) =
        compile_only_device(|capabilities| capabilities.compute_units = 1)
    {
        plan::<f64>(SHAPES[0], 1e-9, &device, &probe)?;
        plan::<f32>(SHAPES[1], 1e-3, &device, &probe)?;
    }
    Ok(())
}

/// With a wide tile, the kernel would take 20 KiB here.
#[test]
fn a_wide_window_works_with_little_local_memory() -> Result<()> {
    for (device, _) in watched_devices(|capabilities| {
        capabilities.compute_units = 1;
        capabilities.local_bytes = 16 << 10;
    }) {
        if device.info().supports_f64 {
            let k = scattered(SAMPLES, 1);
            let builder = Nufft::<f64>::builder(SHAPES[0], &k).widths(&[16]);
            check(builder.tolerance(1e-12).build(&device)?, 1e-12)?;
        }
    }
    Ok(())
}
