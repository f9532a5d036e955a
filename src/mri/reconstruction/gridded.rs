//! The method without iterations.

use super::inputs::Inputs;
use super::{Reconstruction, TOLERANCE};
use crate::linalg::weighted_adjoint;
use crate::mri::encoding::Sampler;
use crate::mri::gridding::divide_by_sensitivity;
use crate::mri::{Encoding, root_sum_of_squares};
use crate::{Complex, DeviceArray, Real, Result};

pub(super) fn with_maps<T: Real>(
    encoding: &Encoding<T>,
    inputs: &Inputs<T>,
) -> Result<DeviceArray<Complex<T>>> {
    let merged = weighted_adjoint(encoding, Some(&inputs.weights), &inputs.samples)?;
    divide_by_sensitivity(merged, encoding.maps())
}

impl<T: Real> Reconstruction<'_, T> {
    /// The image, and whether the trajectory is a stack.
    pub(super) fn gridded_without_maps(
        &self,
        inputs: &Inputs<T>,
    ) -> Result<(DeviceArray<Complex<T>>, bool)> {
        let Inputs {
            trajectory,
            samples,
            weights,
            ..
        } = inputs;
        let frames = (1, |_| Ok(trajectory.clone()));
        let sampler = Sampler::new(
            &self.shape,
            frames,
            samples.shape()[0],
            TOLERANCE,
            self.reproducible,
            samples.device(),
        )?;
        let images = weighted_adjoint(sampler.operator(), Some(weights), samples)?;
        Ok((
            DeviceArray::from_real(&root_sum_of_squares(&images)?)?,
            sampler.is_stacked(),
        ))
    }
}
