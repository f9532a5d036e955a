//! Two passes in one launch. Only CUDA joins them.

use super::support::*;
use crate::backend::Gpu;
use crate::backend::testing::{compile_only_device, watched_devices};
use crate::fft::gpu::{Fft, Layout, Usage};
use crate::fft::{Axis, Runs};
use crate::scalar::Precision::{self, Double, Single};

/// With their lanes. Between them, tiles are whole and ragged, and images come directly and by a copy.
fn volumes() -> [(Precision, [Axis; 3], usize); 4] {
    [
        (
            Single,
            [axis(5, 8, 3), axis(64, 96, 6), axis(96, 128, 5)],
            1,
        ),
        (
            Single,
            [axis(3, 7, 2), axis(67, 105, 4), axis(45, 70, 6)],
            3,
        ),
        (
            Double,
            [axis(4, 11, 3), axis(50, 72, 9), axis(70, 100, 10)],
            2,
        ),
        (
            Single,
            [untransformed(3, 2), axis(60, 90, 4), axis(50, 80, 4)],
            4,
        ),
    ]
}

fn joined_kernels(sources: &[String]) -> usize {
    sources
        .iter()
        .filter(|text| text.contains("ENTRY_fft_joined"))
        .count()
}

fn plan(gpu: &Gpu, precision: Precision, axes: &[Axis], lanes: usize) -> Fft {
    let usage = Usage {
        large_groups: 2,
        ..Usage::whole(Runs::Many)
    };
    Fft::plan(gpu, precision, axes, &Layout::new(axes, lanes), usage).unwrap()
}

#[test]
fn a_sweep_of_volumes_is_right_in_both_directions() {
    for (device, probe) in watched_devices(|_| ()) {
        let gpu = device.gpu().unwrap();
        if !gpu.capabilities().groups_can_wait {
            continue;
        }
        for (precision, axes, lanes) in volumes() {
            // With one compute unit the second pass follows closely, and has to wait.
            for compute_units in [1, 132] {
                check_on(gpu, precision, &axes, lanes, 2 * lanes + 1, |tuning| {
                    (tuning.joined_groups, tuning.compute_units) = (3, compute_units);
                });
            }
        }
        assert!(joined_kernels(&probe.sources()) >= 2 * volumes().len());
    }
}

#[test]
fn they_compile_for_every_gpu_that_can_wait() {
    for (arch, (precision, axes, lanes)) in [90, 75, 80, 90].into_iter().zip(volumes()) {
        let Some((device, probe)) = compile_only_device(|limits| limits.nvidia_arch = arch) else {
            return;
        };
        plan(device.gpu().unwrap(), precision, &axes, lanes);
        assert_eq!(joined_kernels(&probe.sources()), 2, "{axes:?}");
    }
}

#[test]
fn more_groups_than_counters_are_refused() {
    let Some((device, _)) = compile_only_device(|_| ()) else {
        return;
    };
    let (gpu, axes) = (device.gpu().unwrap(), [1, 2, 3].map(|_| axis(2, 3, 2)));
    let (fft, memory) = (plan(gpu, Single, &axes, 1), gpu.allocate(1 << 16).unwrap());
    assert!(fft.forward(&memory, 0..2, &memory, &memory).is_ok());
    assert!(fft.forward(&memory, 0..3, &memory, &memory).is_err());
}
