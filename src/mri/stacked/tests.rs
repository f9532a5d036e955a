//! A stack on a device that fails at each point in turn.

use ndarray::{Array3, Axis};

use super::StackedNufft;
use crate::backend::testing::{Failure, failure_sweeps};
use crate::{Complex, Result, Trajectory, mri};

fn reordered(failure: Failure) -> Result<()> {
    let k = mri::stack(&mri::golden_angle(4, 8)?, 3, 2)?;
    let by_spoke = Vec::from_iter((0..96).map(|at| at / 8 % 3 * 32 + at / 24 * 8 + at % 8));
    let k = Trajectory::new(&k.points().select(Axis(0), &by_spoke), k.units().clone())?;
    let image = Array3::from_shape_fn((4, 4, 3), |(x, y, z)| Complex::cis((x * y + z) as f32));
    failure.sweep(
        |_| usize::MAX,
        |device| {
            let stack = StackedNufft::builder(image.shape(), &k).build(device)?;
            stack.adjoint(&stack.forward(&image)?)
        },
    )
}

failure_sweeps!(reordered);
