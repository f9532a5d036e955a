//! What a stack in spoke order allocates, and a device that fails at each point in turn.

use ndarray::{Array3, Axis};

use super::StackedNufft;
use crate::backend::testing::{Failure, failure_sweeps, watched_devices};
use crate::{Complex, Device, Result, Trajectory, mri};

/// Three partitions along the last axis, which come in this order for each spoke.
fn by_spoke(spokes: usize, readout: usize, partitions: [usize; 3]) -> Result<Trajectory> {
    let k = mri::stack(&mri::golden_angle(spokes, readout)?, 3, 2)?;
    let source = |at: usize| {
        (partitions[at / readout % 3] * spokes + at / readout / 3) * readout + at % readout
    };
    let order: Vec<_> = (0..k.len()).map(source).collect();
    Trajectory::new(&k.points().select(Axis(0), &order), k.units().clone())
}

#[test]
fn no_device_holds_a_copy_of_the_samples() -> Result<()> {
    assert_no_copy([0, 1, 2])?;
    assert_no_copy([1, 0, 2])
}

fn assert_no_copy(partitions: [usize; 3]) -> Result<()> {
    let (k, batch) = (by_spoke(2000, 8, partitions)?, 64);
    let copy = (batch * k.len() * size_of::<Complex<f32>>()) as u64;
    let gpus = watched_devices(|_| ()).into_iter().map(|watched| watched.0);
    for device in gpus.chain([Device::cpu()]) {
        let device = device.with_memory_limit(1 << 30);
        let builder = StackedNufft::<f32>::builder(&[4, 4, 3], &k);
        builder.batch(batch).build(&device)?;
        let peak = device.peak_bytes();
        assert!(
            0 < peak && peak < copy,
            "{peak} of {copy} bytes on {device}"
        );
    }
    Ok(())
}

fn reordered(failure: Failure) -> Result<()> {
    let k = by_spoke(4, 8, [0, 1, 2])?;
    let image = Array3::from_shape_fn((4, 4, 3), |(x, y, z)| Complex::cis((x * y + z) as f32));
    failure.sweep(
        |_| usize::MAX,
        |device| {
            // A plain plan works around most failed allocations. A reproducible one reports them.
            let builder = || StackedNufft::builder(image.shape(), &k);
            let plain = builder().build(device)?;
            let reproducible = builder().reproducible(true).build(device)?;
            Ok(plain.adjoint(&plain.forward(&image)?)?
                + reproducible.adjoint(&reproducible.forward(&image)?)?)
        },
    )
}

failure_sweeps!(reordered);
