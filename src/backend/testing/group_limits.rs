//! Kernels that allow smaller work-groups than their device does.

use ndarray::{Array1, ArrayD};
use num_complex::Complex32;

use super::watched_devices;
use crate::linalg::{Csr, Ilu, Operator, Qr, Schedule, SparseMatrix};
use crate::mri::{self, Method, Phantom, Reconstruction};
use crate::{Device, DeviceArray, Error, Result};

/// Kernels that work together get different limits.
fn limit(entry: &str) -> usize {
    match entry {
        "sort_tiles" | "advance" => usize::MAX,
        _ => 64,
    }
}

#[test]
fn a_large_reconstruction_keeps_to_each_kernels_limit() -> Result<()> {
    let k = mri::golden_angle(64, 64)?;
    let phantom = Phantom::new(&[32, 32], 2)?;
    let (samples, maps) = (phantom.samples::<f32>(&k)?, phantom.maps()?);
    let job = Reconstruction::new(&[32, 32], &k).maps(&maps);
    let mut job = job.method(Method::Sense).iterations(3);
    let norm = |values: &ArrayD<Complex32>| values.mapv(|z| z.norm_sqr()).sum().sqrt();
    for (device, probe) in watched_devices(|_| ()) {
        probe.limit_groups(limit);
        let expected = job.run(&samples, &Device::cpu())?.into_image();
        let image = job.run(&samples, &device)?.into_image();
        let distance = norm(&(image - &expected)) / norm(&expected);
        assert!(distance < 1e-3, "{distance:e} on {device}");
    }
    Ok(())
}

#[test]
fn sorting_and_matrices_keep_to_each_kernels_limit() -> Result<()> {
    for (device, probe) in watched_devices(|_| ()) {
        probe.limit_groups(limit);
        let shuffled = Array1::from_shape_fn(9000, |index| (index * 7919 % 9000) as f32);
        let mut values = DeviceArray::from_host(&device, &shuffled)?;
        values.sort()?;
        assert_eq!(values.to_host()?, Array1::range(0., 9000., 1.).into_dyn());

        let two = DeviceArray::from_host(&device, &Array1::from_elem(1, 2f32))?;
        let [mut product, mut solved] = [two.zeros_like()?, two.zeros_like()?];
        let matrix = SparseMatrix::from_blocks([1, 1], 1, &[0, 1], &[0], &[4f32])?;
        Csr::<f32>::new(&device, &matrix)?.forward_into(&two, &mut product)?;
        Ilu::new(&device, &matrix, Schedule::Colours)?.forward_into(&product, &mut solved)?;
        assert_eq!([product.to_host()?[0], solved.to_host()?[0]], [8.0, 2.0]);

        let column = DeviceArray::from_host(&device, &ArrayD::from_elem(vec![900, 1], 3f32))?;
        let side = DeviceArray::from_host(&device, &Array1::from_elem(900, 15f32))?;
        Qr::new(&column)?.solve_into(&side, &mut solved)?;
        assert!((solved.to_host()?[0] - 5.0).abs() < 1e-4);
    }
    Ok(())
}

#[test]
fn a_kernel_that_fits_no_work_group_is_named() -> Result<()> {
    for (device, probe) in watched_devices(|_| ()) {
        let mut values = DeviceArray::<f32>::zeros(&device, &[9])?;
        probe.limit_groups(|_| 1);
        let error = values.sort().unwrap_err();
        assert!(matches!(error, Error::Driver { .. }));
        let reason = "`sort_tiles` needs 64 threads, and may have 1";
        assert!(error.to_string().ends_with(reason), "{error}");
    }
    Ok(())
}
