//! Every path of the GPU FFT.

mod joined;
pub(super) mod support;

use self::support::*;
use super::*;
use crate::Error;
use crate::backend::testing::{compile_only_device, minimal, watched_devices};
use crate::fft::smooth_lengths;
use Precision::{Double, Single};

#[test]
fn one_stage() {
    check(Single, &[axis(9, 14, 4), axis(16, 27, 5)], 3, 7);
    check(
        Double,
        &[axis(5, 5, 1), axis(3, 8, 2), axis(6, 15, 3)],
        1,
        2,
    );
}

#[test]
fn two_stages() {
    check(Single, &[axis(33, 50, 6), axis(256, 384, 6)], 8, 9);
    check(Single, &[axis(321, 800, 7)], 20, 20);
    check(Double, &[axis(64, 98, 9), axis(51, 72, 8)], 1, 1);
}

#[test]
fn three_and_four_stages() {
    check(Single, &[axis(1024, 1536, 6)], 1, 2);
    check(Double, &[axis(300, 600, 12)], 32, 5);
    check(Double, &[axis(400, 2401, 3)], 1, 1);
}

#[test]
fn several_passes() {
    check_tuned(Double, &[axis(1001, 2160, 13)], 1, 2, |tuning| {
        tuning.longest_pass = 64
    });
    let axes = [axis(70, 120, 4), axis(13, 20, 5)];
    check_tuned(Single, &axes, 3, 4, |tuning| tuning.longest_pass = 8);
    check(Single, &[axis(301, 1 << 15, 4)], 1, 1);
}

#[test]
fn lengths_that_are_not_smooth() {
    check(Single, &[axis(11, 11, 3), axis(20, 37, 4)], 2, 3);
    check_tuned(Double, &[axis(101, 211, 6)], 1, 2, |tuning| {
        tuning.longest_pass = 20
    });
}

#[test]
fn widths_beyond_the_period() {
    check(Single, &[axis(1, 2, 7), axis(3, 4, 16)], 2, 2);
}

#[test]
fn untransformed_axes() {
    check(
        Single,
        &[untransformed(3, 1), axis(20, 36, 4), untransformed(5, 1)],
        4,
        6,
    );
    check(
        Single,
        &[
            untransformed(3, 8),
            untransformed(1, 2),
            untransformed(45, 4),
        ],
        7,
        9,
    );
    check(Double, &[untransformed(700, 1)], 1, 2);
    check(Double, &[untransformed(4, 3), axis(6, 10, 4)], 32, 33);
}

#[test]
fn axes_of_one_cell() {
    check(
        Single,
        &[axis(1, 1, 1), axis(7, 12, 4), axis(1, 1, 1)],
        2,
        3,
    );
    check(Double, &[axis(1, 1, 3)], 1, 1);
}

#[test]
fn small_devices() {
    let small = |tuning: &mut Tuning| *tuning = Tuning::new(&limits(64, 16), tuning.precision);
    check_tuned(Single, &[axis(200, 512, 5)], 16, 3, small);
    check_tuned(Double, &[axis(500, 1024, 5)], 1, 1, small);
    check_tuned(Double, &[axis(100, 4000, 5)], 2, 2, small);
}

#[test]
fn general_passes() {
    let general = |tuning: &mut Tuning| tuning.runs = Runs::Few;
    check_tuned(Single, &[axis(33, 50, 6), axis(100, 168, 6)], 4, 6, general);
    check_tuned(
        Single,
        &[axis(5, 5, 1), axis(3, 16, 2), axis(6, 27, 3)],
        1,
        2,
        general,
    );
    check_tuned(Single, &[axis(1, 2, 7), untransformed(5, 1)], 3, 2, general);
    // Those that are too long or not smooth get kernels of their own.
    check_tuned(Single, &[axis(7, 11, 3), axis(20, 32, 4)], 2, 3, general);
    check_tuned(Single, &[axis(99, 1 << 13, 4)], 1, 1, general);
}

#[test]
fn a_sweep_of_lengths_needs_one_general_kernel() {
    for (device, probe) in watched_devices(|_| ()) {
        for cells in smooth_lengths(2).take_while(|&cells| cells <= 2000) {
            let axes = [axis(cells.div_ceil(2).min(20), cells, 3)];
            check_on(
                device.gpu().unwrap(),
                Single,
                &axes,
                1 + cells % 3,
                2,
                |tuning| tuning.runs = Runs::Few,
            );
        }
        assert_eq!(probe.sources().len(), 1);
    }
}

#[test]
fn wide_indices() {
    check_tuned(
        Single,
        &[untransformed(3, 2), axis(41, 96, 4)],
        2,
        3,
        |tuning| {
            (tuning.wide_from, tuning.longest_pass) = (0, 16);
        },
    );
}

#[test]
fn short_buffers_are_refused() {
    let axes = [axis(4, 11, 2)];
    let layout = Layout::new(&axes, 2);
    for gpu in gpus() {
        let fft = Fft::plan(gpu, Single, &axes, &layout, Usage::whole(Runs::Many)).unwrap();
        let needed = [
            3 * 4 * 8,
            layout.group_stride * 8,
            fft.scratch_bytes_per_group(),
        ];
        for short in 0..3 {
            let [images, grid, scratch] =
                [0, 1, 2].map(|i| gpu.allocate(needed[i] - usize::from(i == short)).unwrap());
            let outcome = fft.forward(&images, 1..3, &grid, &scratch);
            assert!(matches!(outcome, Err(Error::TooLarge { .. })));
        }
    }
}

#[test]
fn every_length_has_passes_within_the_limits() {
    let lengths = smooth_lengths(2)
        .take_while(|&n| n < 20_000)
        .chain([3 << 19, 1 << 31]);
    for cells in lengths {
        for (threads, local_kib) in [(1, 1), (64, 16), (1024, 48), (1024, 227)] {
            for (precision, lanes) in [(Single, 1), (Single, 31), (Double, 8)] {
                let axes = [Axis {
                    cells,
                    ..axis(2, 2, 4)
                }];
                let tuning = Tuning::new(&limits(threads, local_kib), precision);
                let passes = schedule(
                    &tuning,
                    &axes,
                    &Layout::new(&axes, lanes),
                    Direction::Forward,
                );
                assert_eq!(
                    passes
                        .iter()
                        .map(|pass| pass.shape.length())
                        .product::<usize>(),
                    cells
                );
                for Pass { shape, length, .. } in passes {
                    let tile_bytes = shape.lines * length * precision.complex_bytes() / shape.parts;
                    assert!(shape.threads <= threads);
                    assert!(shape.radices.len() == 1 || tile_bytes < local_kib << 10);
                }
            }
        }
    }
}

#[test]
fn cost_prefers_small_smooth_grids() {
    let cost = |cells| {
        let axes = [axis(256, cells, 6), axis(256, cells, 6)];
        cost(&limits(1024, 227), Single, &axes, &Layout::new(&axes, 32))
    };
    assert!(cost(384) < cost(512) && cost(512) < cost(383));
    assert_eq!(cost(1 << 40), f64::INFINITY);
}

#[test]
fn every_kind_of_pass_compiles_for_cuda() {
    let Some((device, probe)) = compile_only_device(|limits| limits.local_bytes = 48 << 10) else {
        return;
    };
    let axes = [untransformed(2, 3), axis(5, 11, 3), axis(1000, 1 << 20, 4)];
    Fft::plan(
        device.gpu().unwrap(),
        Double,
        &axes,
        &Layout::new(&axes, 1),
        Usage::whole(Runs::Many),
    )
    .unwrap();
    let compiled = probe.sources().concat();
    for feature in [
        "ENTRY_fft_copy 1",
        "PARTS 2",
        "define ROOT_BITS",
        "TIMES times_complex",
    ] {
        assert!(compiled.contains(feature), "no kernel has {feature}");
    }
}

#[test]
fn runs_on_a_minimal_device_without_allocating() {
    for (device, probe) in watched_devices(minimal) {
        let (gpu, axes) = (
            device.gpu().unwrap(),
            [untransformed(1, 2), axis(100, 3000, 4)],
        );
        let layout = Layout::new(&axes, 32);
        let fft = Fft::plan(gpu, Single, &axes, &layout, Usage::whole(Runs::Many)).unwrap();
        let sizes = [
            100 * 8,
            layout.group_stride * 8,
            fft.scratch_bytes_per_group(),
        ];
        let [images, grid, scratch] = sizes.map(|bytes| gpu.allocate(bytes).unwrap());
        let before = probe.counts();
        fft.forward(&images, 0..1, &grid, &scratch).unwrap();
        fft.adjoint(&grid, &images, 0..1, &scratch).unwrap();
        gpu.finish().unwrap();
        assert_eq!(probe.counts().allocations, before.allocations);
        assert_eq!(probe.counts().transfers, before.transfers);
    }
}

#[test]
fn axes_without_a_dft_add_no_launch() {
    let launches = |axes: &[Axis]| {
        let tuning = Tuning::new(&limits(1024, 48), Single);
        let passes = schedule(&tuning, axes, &Layout::new(axes, 8), Direction::Forward);
        passes.len() + usize::from(transform::needs_copy(axes))
    };
    assert_eq!(launches(&[untransformed(9, 4), untransformed(8, 4)]), 1);
    assert_eq!(
        launches(&[axis(1, 1, 1), axis(64, 96, 4), untransformed(8, 1)]),
        1
    );
}
