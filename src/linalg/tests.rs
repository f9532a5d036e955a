//! What only test devices show of the matrices: that their kernels compile for CUDA, fit the least
//! of devices, and run without allocating or passing through the host.

use num_complex::{Complex32, Complex64};

use super::{Csr, Ilu, Operator, Qr, Schedule, SparseMatrix, random};
use crate::backend::testing::{Probe, compile_only_device, minimal, watched_devices};
use crate::{Device, Element, Result};

/// Returns how far a solve is from undoing a product, for the sparse and the dense matrix.
fn round_trips<E: Element>(
    device: &Device,
    probe: &Probe,
    block: usize,
    rows: usize,
) -> Result<[f64; 2]> {
    let values = random::<E>(&Device::cpu(), &[block * block], 1)?.to_host()?;
    let matrix =
        SparseMatrix::from_blocks([block; 2], block, &[0, 1], &[0], &Vec::from_iter(values))?;
    let (csr, ilu) = (
        Csr::<E>::new(device, &matrix)?,
        Ilu::new(device, &matrix, Schedule::Colours)?,
    );
    let dense = random::<E>(device, &[rows, block], 2)?;
    let (qr, x) = (Qr::new(&dense)?, random::<E>(device, &[block], 3)?);
    let (mut y, mut long) = (x.zeros_like()?, random::<E>(device, &[rows], 4)?);
    let [mut first, mut second] = [x.zeros_like()?, x.zeros_like()?];
    long.assign_matrix_product::<E>(&dense, &x)?;
    let before = probe.counts();
    csr.forward_into(&x, &mut y)?;
    ilu.forward_into(&y, &mut first)?;
    qr.solve_into(&long, &mut second)?;
    let after = probe.counts();
    assert_eq!(
        (after.allocations, after.transfers),
        (before.allocations, before.transfers)
    );
    assert_eq!(after.launches - before.launches, 4);
    let distance = |mut solved: crate::DeviceArray<E>| {
        solved.axpy::<E>(E::zero() - E::one(), &x)?;
        Result::Ok(solved.norm()?.into())
    };
    Ok([distance(first)?, distance(second)?])
}

#[test]
fn the_matrix_kernels_compile_for_cuda() -> Result<()> {
    if let Some((device, probe)) = compile_only_device(minimal) {
        round_trips::<f32>(&device, &probe, 1, 9)?;
        round_trips::<Complex32>(&device, &probe, 3, 900)?;
    }
    if let Some((device, probe)) = compile_only_device(|_| ()) {
        round_trips::<Complex64>(&device, &probe, 16, 40)?;
    }
    Ok(())
}

#[test]
fn a_minimal_device_solves_with_both_kinds_of_matrix() -> Result<()> {
    for (device, probe) in watched_devices(minimal) {
        let distances = round_trips::<Complex32>(&device, &probe, 3, 900)?;
        assert!(
            distances.iter().all(|&distance| distance < 1e-5),
            "{distances:?}"
        );
    }
    Ok(())
}
