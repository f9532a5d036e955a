//! Further trajectories for one plan, which share its kernels, its FFT and its grid.

use super::rows::Rows;
use super::{Interleaving, Nufft, Trajectory};
use crate::{Complex, DeviceArray, Real, Result};

impl<T: Real> Nufft<T> {
    /// Sorts the samples of one more frame, or else stays as it is. Frame 0 is the plan's own
    /// trajectory, and what [`Nufft::set_points`] says of accuracy holds for the others.
    pub(crate) fn add_frame(&mut self, trajectory: &Trajectory) -> Result<()> {
        let samples = self.check_points("trajectory", trajectory.points().shape())?;
        self.change_plan(samples, |plan, design| {
            plan.add_frame(&design.problem, &Rows::of(trajectory, design)?)
        })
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
        self.change_plan(samples, |plan, design| {
            let rows = Rows::of(trajectory, design)?;
            (plan.engine.get_mut()).interleave(frame, &design.problem, &rows, interleaving)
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
