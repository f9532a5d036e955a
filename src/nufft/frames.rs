//! Further trajectories for one plan, which share its kernels, its FFT and its grid.

use super::points::Points;
use super::rows::Rows;
use super::{Interleaving, Nufft, Trajectory};
use crate::{Complex, DeviceArray, Real, Result};

impl<T: Real> Nufft<T> {
    /// Sorts the samples of one more frame, or else stays as it is. Frame 0 is the plan's own
    /// trajectory, and what [`Nufft::set_points`] says of accuracy holds for the others.
    pub(crate) fn add_frame(&mut self, trajectory: &Trajectory) -> Result<()> {
        self.set_frame(self.plan.samples.len(), "trajectory", &trajectory.into())
    }

    /// Moves a frame to other points, or adds the one after the last.
    pub(super) fn set_frame(
        &mut self,
        frame: usize,
        argument: &'static str,
        points: &Points<'_>,
    ) -> Result<()> {
        self.check_points(argument, &[points.len(), points.ndim()])?;
        self.plan.set_points(frame, &mut self.design, points)?;
        if frame == 0 {
            self.points = points.to_owned();
        }
        Ok(())
    }

    /// Whether the arrays of `frame`, in their usual shape, hold the samples of its `trajectory` like
    /// this from now on.
    pub(crate) fn interleave(
        &mut self,
        frame: usize,
        trajectory: &Trajectory,
        interleaving: Interleaving,
    ) -> Result<bool> {
        let samples = self.plan.samples[frame];
        if !interleaving.fits(self.batch(), samples) {
            return Ok(false);
        }
        self.plan
            .with_sample_count(&mut self.design, samples, |plan, design| {
                let rows = Rows::of(trajectory, design)?;
                plan.engine
                    .get_mut()
                    .interleave(frame, &design.problem, &rows, interleaving)
            })
    }

    /// [`Nufft::forward_into`] on the trajectory of `frame`.
    pub(crate) fn frame_forward(
        &self,
        frame: usize,
        images: &DeviceArray<Complex<T>>,
        samples: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        self.plan.forward_into(frame, images, samples)
    }

    /// [`Nufft::adjoint_into`] on the trajectory of `frame`.
    pub(crate) fn frame_adjoint(
        &self,
        frame: usize,
        samples: &DeviceArray<Complex<T>>,
        images: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        self.plan.adjoint_into(frame, samples, images)
    }
}
