//! A whole reconstruction on a device that fails at each point in turn.

use ndarray::{Array1, Array2, ArrayD, array};

use super::*;
use crate::backend::testing::{Probe, watched_devices};
use crate::mri::{self, Frames, OffResonance, Phantom};

/// What the pipeline has to do.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Case {
    SolveOnly,
    /// Also weights, whitening and ESPIRiT.
    Everything,
    FramesOffResonance,
}

/// `fail` arms a failure after so many of the events that `count` counts.
fn check(
    case: Case,
    count: fn(&Probe) -> usize,
    fail: fn(&Probe, usize),
    is_expected: fn(&Error) -> bool,
) -> Result<()> {
    let (k, phantom) = (mri::golden_angle(12, 16)?, Phantom::new(&[8, 8], 3)?);
    let (samples, maps) = (phantom.samples::<f32>(&k)?, phantom.maps()?);
    // With equal weights the solvers stop far from the solution, where rounding shows.
    let weights = mri::Density::new(&[8, 8], &k).weights(&Device::cpu())?;
    let weights = Array1::from_iter(weights.to_host()?);
    let noise = Array2::from_diag(&array![1.0, 2.0, 3.0].mapv(Complex::from));
    let frames = Frames::consecutive(k.len(), k.len() / 2)?;
    let field = OffResonance::new(
        &Array2::from_shape_fn((8, 8), |(row, _)| 5.0 * row as f64),
        &Array1::from_shape_fn(k.len(), |sample| 1e-4 * (sample % 16) as f64),
    )?;
    let norm = |image: &ArrayD<Complex<f32>>| image.mapv(|z| z.norm_sqr()).sum().sqrt();
    for (device, probe) in watched_devices(|_| ()) {
        let run = || {
            let job = Reconstruction::new(&[8, 8], &k);
            let job = match case {
                Case::SolveOnly => job.maps(&maps).weights(&weights),
                Case::Everything => job.noise(&noise),
                Case::FramesOffResonance => job.maps(&maps).frames(&frames).off_resonance(&field),
            };
            let result = job.virtual_coils(2).iterations(1).run(&samples, &device);
            result.map(Reconstructed::into_image)
        };
        let expected = run()?;
        let (idle, before) = ((probe.live_bytes(), device.budget().held()), count(&probe));
        run()?;
        let (events, mut failures) = (count(&probe) - before, 0);
        // The longer cases launch the same kernels thousands of times.
        let stride = match case {
            Case::SolveOnly => 1,
            _ => events.div_ceil(if device.info().is_gpu { 400 } else { 60 }),
        };
        for successes in (0..events).step_by(stride) {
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
        assert!(failures * stride > 40, "{failures}");
    }
    Ok(())
}

macro_rules! sweeps {
    ($($module:ident: $case:expr,)+) => {$(
        mod $module {
            use super::*;

            #[test]
            fn a_sweep_of_failed_allocations_is_reported_or_worked_around_and_leaks_nothing() -> Result<()> {
                check(
                    $case,
                    |probe| probe.counts().allocations,
                    Probe::fail_allocation_after,
                    |error| matches!(error, Error::OutOfMemory { .. }),
                )
            }

            #[test]
            fn a_sweep_of_failed_launches_is_reported_and_leaks_nothing() -> Result<()> {
                check(
                    $case,
                    |probe| probe.counts().launches,
                    Probe::fail_launch_after,
                    |error| matches!(error, Error::Driver { .. }),
                )
            }
        }
    )+};
}

sweeps! {
    solve_only: Case::SolveOnly,
    everything: Case::Everything,
    frames_off_resonance: Case::FramesOffResonance,
}
