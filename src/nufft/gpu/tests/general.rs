//! Plans that run only a few times.

use super::limits::{Arrays, scattered};
use crate::Nufft;
use crate::backend::testing::{compile_only_device, minimal, watched_devices};
use crate::fft::Runs;

#[test]
fn a_sweep_of_shapes_and_batches_shares_its_kernels() {
    let k = scattered(1500, 2);
    for (device, probe) in watched_devices(minimal) {
        for reproducible in [false, true] {
            let check = |shape: [usize; 2], batch| {
                let builder = Nufft::builder(&shape, &k).batch(batch).runs(Runs::Few);
                let nufft = builder.reproducible(reproducible).build(&device).unwrap();
                Arrays::new(&nufft).check(&nufft, &k);
                probe.sources().len()
            };
            check([32, 32], 1);
            let compiled = check([32, 32], 4);
            for (shape, batch) in [([30, 50], 1), ([71, 23], 2), ([24, 130], 9)] {
                assert_eq!(check(shape, batch), compiled, "{shape:?} on {device}");
            }
            check([2, 3], 3);
        }
    }
}

#[test]
fn a_sweep_of_tolerances_compiles_for_cuda_and_large_plans_are_specialised() {
    let Some((device, probe)) = compile_only_device(|_| ()) else {
        return;
    };
    let k = scattered(1500, 2);
    let has_own_fft = |length, tolerance| {
        let builder = Nufft::<f32>::builder(&[length; 2], &k).runs(Runs::Few);
        let nufft = builder.tolerance(tolerance).build(&device).unwrap();
        assert!(nufft.estimated_error() <= tolerance);
        (probe.sources().iter()).any(|text| text.contains("#define ENTRY_fft 1"))
    };
    assert!(!has_own_fft(200, 1e-2) && !has_own_fft(640, 2.5e-6));
    assert!(has_own_fft(4000, 1e-2));
}
