//! Kernels from the lags in parts, which sizes this small would never need.

use ndarray::{Array1, Array2};

use super::*;
use crate::backend::testing::{minimal, watched_devices};
use crate::scalar::{narrowed, widened};
use crate::{Nufft, Units, direct};

fn check<T: Real>(shape: &[usize], units: Units, device: &Device) -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut points =
        || Array2::from_shape_simple_fn((1200, shape.len()), || 40.0 * rng.f64() - 20.0);
    let (first, k) = (
        Trajectory::new(&points(), units.clone())?,
        Trajectory::new(&points(), units)?,
    );
    let builder = Normal::<T>::builder(shape, &first);
    let mut planner = builder.planner_in(true, builder.extent(1, false), device)?;
    let weights = Array1::from_shape_fn(k.len(), |sample| 1.0 + (sample % 7) as f64);
    planner.set_points(&(&k).into())?;
    planner.add(Some(&DeviceArray::from_host(
        device,
        &weights.mapv(T::rounded),
    )?))?;

    let random = || narrowed(Complex::new(rng.f64() - 0.5, rng.f64() - 0.5));
    let x = DeviceArray::from_host(device, &ArrayD::from_shape_simple_fn(shape, random))?;
    let mut out = x.zeros_like()?;
    planner.finish()?.convolve(0, &x, None, &mut out)?;
    let exact = direct::adjoint(
        shape,
        &k,
        &(direct::forward(shape, &k, &x.to_host()?)? * weights),
    )?;
    let [off, size] = [out.to_host()?.mapv(widened) - &exact, exact]
        .map(|x| x.mapv(|z| z.norm_sqr()).sum().sqrt());
    assert!(
        off <= builder.settings.tolerance * size,
        "{:.1e} for {shape:?} on {device}",
        off / size
    );
    Ok(())
}

#[test]
fn the_parts_of_a_kernel_add_up_to_it() -> Result<()> {
    let metres = Units::CyclesPerMetre {
        field_of_view: vec![2.0, 0.7],
    };
    for (shape, units) in [
        (&[6, 11, 5][..], Units::RadiansPerPixel),
        (&[13, 8], metres),
        (&[7, 1, 2], Units::CyclesPerFov),
        (&[101], Units::CyclesPerPixel),
    ] {
        check::<f32>(shape, units.clone(), &Device::cpu())?;
        check::<f64>(shape, units, &Device::cpu())?;
    }
    for (device, _) in watched_devices(minimal) {
        check::<f32>(&[4, 11, 3], Units::RadiansPerPixel, &device)?;
        check::<f32>(&[7, 1, 2], Units::CyclesPerFov, &device)?;
    }
    Ok(())
}

#[test]
fn refused_points_leave_the_estimate_that_chooses_the_method() -> Result<()> {
    let zeros = |samples| Trajectory::new(&Array2::<f32>::zeros((samples, 1)), Units::CyclesPerFov);
    let device = Device::cpu().with_memory_limit(1 << 20);
    let mut nufft = Nufft::<f32>::builder(&[8], &zeros(3)?).build(&device)?;
    let before = nufft.seconds();
    let refused = nufft.set_points(&zeros(100_000)?);
    assert!(matches!(refused, Err(Error::OutOfMemory { .. })));
    assert_eq!(nufft.seconds(), before);
    Ok(())
}
