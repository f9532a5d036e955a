//! A whole reconstruction on a device that fails at each point in turn.

use ndarray::{Array1, ArrayD};

use super::*;
use crate::backend::testing::{Probe, watched_devices};
use crate::mri::{self, Phantom};

/// `fail` arms a failure after so many of the events that `count` counts.
fn check(
    count: fn(&Probe) -> usize,
    fail: fn(&Probe, usize),
    is_expected: fn(&Error) -> bool,
) -> Result<()> {
    let (k, phantom) = (mri::golden_angle(12, 16)?, Phantom::new(&[8, 8], 3)?);
    let (samples, maps) = (phantom.samples::<f32>(&k)?, phantom.maps()?);
    // With equal weights the solvers stop far from the solution, where rounding shows.
    let weights = mri::Density::new(&[8, 8], &k).weights(&Device::cpu())?;
    let weights = Array1::from_iter(weights.to_host()?);
    let norm = |image: &ArrayD<Complex<f32>>| image.mapv(|z| z.norm_sqr()).sum().sqrt();
    for (device, probe) in watched_devices(|_| ()) {
        let run = || {
            let job = Reconstruction::new(&[8, 8], &k)
                .maps(&maps)
                .weights(&weights);
            let result = job.virtual_coils(2).iterations(1).run(&samples, &device);
            result.map(Reconstructed::into_image)
        };
        let expected = run()?;
        let (idle, before) = ((probe.live_bytes(), device.budget().held()), count(&probe));
        run()?;
        let mut failures = 0;
        for successes in 0..count(&probe) - before {
            fail(&probe, successes);
            match run() {
                Ok(image) => assert!(
                    norm(&(image - &expected)) < 1e-3 * norm(&expected),
                    "at {successes}"
                ),
                Err(error) => {
                    assert!(is_expected(&error), "{error:?} at {successes}");
                    failures += 1;
                }
            }
            assert_eq!((probe.live_bytes(), device.budget().held()), idle);
        }
        assert!(failures > 40, "{failures}");
    }
    Ok(())
}

#[test]
fn a_sweep_of_failed_allocations_is_reported_or_worked_around_and_leaks_nothing() -> Result<()> {
    check(
        |probe| probe.counts().allocations,
        Probe::fail_allocation_after,
        |error| matches!(error, Error::OutOfMemory { .. }),
    )
}

#[test]
fn a_sweep_of_failed_launches_is_reported_and_leaks_nothing() -> Result<()> {
    check(
        |probe| probe.counts().launches,
        Probe::fail_launch_after,
        |error| matches!(error, Error::Driver { .. }),
    )
}
