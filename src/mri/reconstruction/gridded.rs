//! Gridding without maps.

use super::inputs::Inputs;
use super::result::Outline;
use super::{Reconstruction, TOLERANCE};
use crate::array::Feed;
use crate::mri::encoding::Sampler;
use crate::mri::gridding::RootSumOfSquares;
use crate::{Complex, DeviceArray, Real, Result};

impl<T: Real> Reconstruction<'_, T> {
    pub(super) fn gridded_without_maps(
        &self,
        inputs: &Inputs<T>,
    ) -> Result<(DeviceArray<Complex<T>>, Outline)> {
        let (weights, device) = (&inputs.weights, inputs.weights.device());
        let group = self.demand(device).group(inputs.samples.entries(), 0)?;
        let samples = Feed::new(&inputs.samples, device, group)?;
        let mut sum = RootSumOfSquares::new(device, &self.shape)?;
        let frames = (1, |_| Ok(inputs.trajectory.clone()));
        let sampler = Sampler::new(
            &self.shape,
            frames,
            group,
            TOLERANCE,
            self.reproducible,
            device,
        )?;
        for index in 0..samples.groups() {
            samples.lend(index, |samples| {
                sum.add(&sampler.operator().back_project(samples, Some(weights))?)
            })?;
        }
        let outline = Outline {
            frames: None,
            segments: None,
            is_stacked: sampler.is_stacked(),
            coils_at_once: group,
        };
        drop(sampler);
        Ok((DeviceArray::from_real(&sum.finish(&self.ranks)?)?, outline))
    }
}
