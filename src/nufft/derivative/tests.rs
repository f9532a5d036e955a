//! What only test devices show: that the kernels compile for CUDA, and that nothing leaves a GPU.

use ndarray::Array2;

use crate::array::launch::kernel;
use crate::backend::template;
use crate::backend::testing::{compile_only_device, minimal, watched_devices};
use crate::{Complex, DeviceArray, DifferentiableNufft, Nufft, Result, Trajectory, Units};

#[test]
fn the_kernels_compile_for_cuda() -> Result<()> {
    let devices = [compile_only_device(|_| ()), compile_only_device(minimal)];
    for (device, _) in devices.into_iter().flatten() {
        let (gpu, file) = (device.gpu().unwrap(), template!("derivative.cl"));
        for entry in ["gradient_column", "add_displaced"] {
            kernel::<Complex<f32>, f32>(gpu, file, entry)?;
            if device.info().supports_f64 {
                kernel::<Complex<f64>, f64>(gpu, file, entry)?;
            }
        }
    }
    Ok(())
}

#[test]
fn derivatives_neither_allocate_nor_pass_through_the_host() -> Result<()> {
    let k = Trajectory::new(&Array2::from_elem((10, 2), 0.3), Units::CyclesPerPixel)?;
    for (device, probe) in watched_devices(minimal) {
        let nufft = Nufft::<f32>::builder(&[6, 5], &k).build(&device)?;
        let plan = DifferentiableNufft::new(nufft)?;
        let (mut x, mut y) = (
            DeviceArray::zeros(&device, &[6, 5])?,
            DeviceArray::zeros(&device, &[10])?,
        );
        let (mut points, before) = (DeviceArray::zeros(&device, &[10, 2])?, probe.counts());
        plan.forward_gradient(&x, &y, &mut points)?;
        plan.forward_derivative(&x, &points, &mut y)?;
        plan.adjoint_derivative(&y, &points, &mut x)?;
        let after = probe.counts();
        assert_eq!(
            (after.allocations, after.transfers),
            (before.allocations, before.transfers)
        );
    }
    Ok(())
}
