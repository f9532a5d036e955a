//! A whole reconstruction on a device that fails at each point in turn.

use ndarray::{Array1, Array2, array};

use super::*;
use crate::backend::testing::{Failure, failure_sweeps};
use crate::mri::{self, Phantom};

/// What the pipeline has to do.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Case {
    SolveOnly,
    /// Also weights, whitening and ESPIRiT.
    Everything,
    FramesOffResonance,
}

fn check(case: Case, failure: Failure) -> Result<()> {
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
    // The longer cases launch the same kernels thousands of times.
    let most_points = |device: &Device| match case {
        Case::SolveOnly => usize::MAX,
        _ if device.info().is_gpu => 400,
        _ => 60,
    };
    failure.sweep(most_points, |device| {
        let job = Reconstruction::new(&[8, 8], &k);
        let job = match case {
            Case::SolveOnly => job.maps(&maps).weights(&weights),
            Case::Everything => job.noise(&noise),
            Case::FramesOffResonance => job.maps(&maps).frames(&frames).off_resonance(&field),
        };
        let result = job.virtual_coils(2).iterations(1).run(&samples, device);
        result.map(Reconstructed::into_image)
    })
}

fn solve_only(failure: Failure) -> Result<()> {
    check(Case::SolveOnly, failure)
}

fn everything(failure: Failure) -> Result<()> {
    check(Case::Everything, failure)
}

fn frames_off_resonance(failure: Failure) -> Result<()> {
    check(Case::FramesOffResonance, failure)
}

failure_sweeps!(solve_only, everything, frames_off_resonance);
