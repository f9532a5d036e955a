//! What only test devices show: that every kernel compiles for CUDA, fits the least of devices,
//! and runs without allocating or passing through the host.

use half::f16;
use num_complex::{Complex32, Complex64};
use num_traits::One;

use super::{
    Anchor, AxisMatrix, DctLayout, Descent, DeviceArray, Factor, Indices, Momentum, Offsets,
    Placement, Selection, SingularValues,
};
use crate::backend::testing::{Probe, compile_only_device, minimal, watched_devices};
use crate::{Complex, Device, Element, Real, Result};

fn check_every_operation<E: Element, F: Factor<E>>(device: &Device, probe: &Probe) -> Result<()> {
    let zeros = |shape: &[usize]| DeviceArray::<E>::zeros(device, shape);
    let (mut y, x, mut batch) = (zeros(&[33])?, zeros(&[33])?, zeros(&[1, 33])?);
    let factors = DeviceArray::<F>::zeros(device, &[33])?;
    let mut reals = DeviceArray::<E::Real>::zeros(device, &[33])?;
    let indices = Indices::new(device, &[33], &[7; 33])?;
    let (matrix, row) = (DeviceArray::<F>::zeros(device, &[1, 1])?, zeros(&[1, 33])?);
    let identity = AxisMatrix::new(device, (33, 1), |row, _| (row, 1.0))?;
    let (shape, corner) = ([1, 1, 33], [1, 1, 33]);
    let placement = Placement {
        shape,
        corner,
        axis: 2,
        row_shift: 0,
        column_shift: 1,
    };
    let mut descent = Descent::new(device, &[33])?;
    let selection = Selection::new(device, 33, &(0..33).collect::<Vec<_>>())?;
    let (mut blocks, mut singular) = (zeros(&[3, 2, 4])?, SingularValues::new(device, [3, 2, 4])?);
    row.gram(E::Real::one())?;
    DeviceArray::<E>::from_real(&reals)?;
    let mut momentum = Momentum::like(&x, None)?;
    let mut run = || -> Result<()> {
        y.assign(&x)?;
        y.fill(E::one())?;
        y.scale(F::one())?;
        y.add_scalar(E::one())?;
        y.add(&x)?;
        y.assign_sum(&x, &x)?;
        y.axpy(F::one(), &x)?;
        y.axpby(F::one(), &x, F::one())?;
        y.multiply(&factors)?;
        y.assign_product(&factors, &x)?;
        y.multiply_axes(&[&factors])?;
        y.assign_resized(&x, Anchor::Centre)?;
        y.assign_gathered(&indices, &x)?;
        y.assign_scattered(&indices, &x)?;
        y.set_selected(&selection, &x)?;
        singular.shrink(&mut blocks, E::Real::one())?;
        batch.assign_populated(&x)?;
        y.assign_batch_sum(&batch)?;
        y.assign_merged(&factors, &x)?;
        batch.assign_differences(&x, &[0])?;
        y.assign_differences_adjoint(&batch, &[0])?;
        reals.assign_magnitude(&x)?;
        reals.assign_hypot(&x, &x)?;
        y.sqrt()?;
        y.shrink_components(E::Real::one())?;
        y.shrink_jointly(E::Real::one())?;
        y.divide_or_zero(&reals)?;
        y.assign_part(&x, 0)?;
        batch.assign_matrix_product(&matrix, &row)?;
        y.assign_axis_product(&identity, &x, placement)?;
        descent.advance(&mut y, [E::Real::one(); 4])?;
        descent.turn(true)?;
        momentum.advance(&mut y, &x, 1.0, 1.0)?;
        momentum.measure(&x)?;
        y.dot(&x).map(drop)
    };
    run()?;
    let (before, kernels) = (probe.counts(), probe.sources().len());
    run()?;
    assert_eq!(probe.counts().allocations, before.allocations);
    assert_eq!(
        probe.counts().transfers,
        before.transfers + 2,
        "only the move and the dot product are read"
    );
    assert_eq!(probe.sources().len(), kernels);
    Ok(())
}

fn check_real_operations<T: Real>(device: &Device, probe: &Probe) -> Result<()> {
    let mut long = DeviceArray::<T>::zeros(device, &[5003])?;
    let (mut half, short) = (
        long.converted::<f16>()?,
        DeviceArray::<T>::zeros(device, &[3])?,
    );
    let images = DeviceArray::<Complex<T>>::zeros(device, &[2, 5, 7])?;
    let mut shrunk = images.zeros_like()?;
    let layout = DctLayout {
        depth: 2,
        inner: 1,
        rows: 5,
        columns: 7,
        depth_weight: 1.0,
    };
    long.median()?;
    DeviceArray::sincs(&short, &short)?;
    images.partial_dft(&[3, 3], &[5.0, 7.0])?;
    let zeros = |shape: &[usize]| DeviceArray::<Complex<T>>::zeros(device, shape);
    zeros(&[5, 7])?.iterate_powers(&zeros(&[5, 5, 7])?, &images, 1)?;
    let (square, mut product, offsets) = (
        zeros(&[5, 5])?,
        zeros(&[5, 5])?,
        Offsets::square(device, 5)?,
    );
    let before = probe.counts();
    product.assign_hermitian_product((&square, &offsets), &square, [1.0; 3])?;
    long.sort()?;
    shrunk.assign_shrunk_dct(&images, layout, T::one())?;
    half.assign_converted(&long)?;
    long.assign_converted(&half)?;
    let after = probe.counts();
    assert_eq!(
        (after.allocations, after.transfers),
        (before.allocations, before.transfers)
    );
    Ok(())
}

fn check_every_type((device, probe): (Device, impl AsRef<Probe>)) -> Result<()> {
    let probe = probe.as_ref();
    check_real_operations::<f32>(&device, probe)?;
    check_every_operation::<f32, f32>(&device, probe)?;
    check_every_operation::<Complex32, f32>(&device, probe)?;
    check_every_operation::<Complex32, Complex32>(&device, probe)?;
    if device.info().supports_f64 {
        check_real_operations::<f64>(&device, probe)?;
        check_every_operation::<f64, f64>(&device, probe)?;
        check_every_operation::<Complex64, f64>(&device, probe)?;
        check_every_operation::<Complex64, Complex64>(&device, probe)?;
    }
    Ok(())
}

#[test]
fn every_kernel_compiles_for_cuda() -> Result<()> {
    let devices = [compile_only_device(|_| ()), compile_only_device(minimal)];
    devices.into_iter().flatten().try_for_each(check_every_type)
}

#[test]
fn a_minimal_device_runs_every_operation() -> Result<()> {
    for (device, probe) in watched_devices(minimal) {
        // More partial sums than the last work-group has threads.
        let mut ones = DeviceArray::<f32>::zeros(&device, &[70, 70])?;
        ones.fill(1.0)?;
        assert_eq!(ones.dot(&ones)?, 4900.0);
        check_every_type((device, probe))?;
    }
    Ok(())
}

#[test]
fn a_reduction_leaves_nothing_behind_once_its_device_is_gone() -> Result<()> {
    for (device, probe) in watched_devices(|_| ()) {
        DeviceArray::<f32>::zeros(&device, &[3])?.norm()?;
        assert!(probe.live_bytes() > 0);
        drop(device);
        assert_eq!(probe.live_bytes(), 0);
    }
    Ok(())
}

#[test]
fn an_array_whose_address_is_known_keeps_it_when_it_is_taken_from() -> Result<()> {
    let values = ndarray::array![1.0f32, 2.0].into_dyn();
    for device in crate::backend::testing::devices_under_test() {
        for is_known in [false, true] {
            let mut source = DeviceArray::from_host(&device, &values)?;
            let mut target = source.zeros_like()?;
            let address = is_known.then(|| source.as_raw());
            target.take_from(&mut source)?;
            assert_eq!(target.to_host()?, values);
            assert_eq!(address, is_known.then(|| source.as_raw()));
        }
    }
    Ok(())
}
