//! The fastest transform that a trajectory allows.

use super::cartesian::CartesianTransform;
use super::{Array, StackedNufft, TransformSettings};
use crate::{Device, Error, Nufft, Real, Result, Trajectory};

pub(crate) enum Sampler<T> {
    Whole(Box<Nufft<T>>),
    Stacked(Box<StackedNufft<T>>),
    Cartesian(Box<CartesianTransform<T>>),
}

impl<T: Real> Sampler<T> {
    /// For `frames` trajectories, of which there is at least one.
    pub fn new(
        shape: &[usize],
        (frames, trajectory_of): (usize, impl Fn(usize) -> Result<Trajectory>),
        settings: TransformSettings,
        device: &Device,
    ) -> Result<Self> {
        let first = trajectory_of(0)?;
        let others = || (1..frames).map(&trajectory_of);
        let cartesian = CartesianTransform::new(shape, (&first, others()), settings, device)?;
        if let Some(cartesian) = cartesian {
            return Ok(Self::Cartesian(Box::new(cartesian)));
        }
        let stack = StackedNufft::builder(shape, &first)
            .transform_settings(settings)
            .build_if_stack(others(), device);
        match stack {
            Ok(Some(stack)) => return Ok(Self::Stacked(Box::new(stack))),
            // A stack spends part of the tolerance on snapping samples to its partitions, so the 3D
            // transform may reach a tolerance that the stack cannot.
            Ok(None) | Err(Error::UnreachableTolerance { .. }) => {}
            Err(error) => return Err(error),
        }
        let mut nufft = Nufft::builder(shape, &first)
            .transform_settings(settings)
            .build(device)?;
        for trajectory in others() {
            nufft.add_frame(&trajectory?)?;
        }
        Ok(Self::Whole(Box::new(nufft)))
    }

    pub fn forward(&self, frame: usize, images: &Array<T>, samples: &mut Array<T>) -> Result<()> {
        match self {
            Self::Whole(nufft) => nufft.frame_forward(frame, images, samples),
            Self::Stacked(stack) => stack.frame_forward(frame, images, samples),
            Self::Cartesian(fft) => fft.forward(frame, images, samples),
        }
    }

    pub fn adjoint(&self, frame: usize, samples: &Array<T>, images: &mut Array<T>) -> Result<()> {
        match self {
            Self::Whole(nufft) => nufft.frame_adjoint(frame, samples, images),
            Self::Stacked(stack) => stack.frame_adjoint(frame, samples, images),
            Self::Cartesian(fft) => fft.adjoint(frame, samples, images),
        }
    }

    pub fn is_stacked(&self) -> bool {
        matches!(self, Self::Stacked(_))
    }

    pub fn is_cartesian(&self) -> bool {
        matches!(self, Self::Cartesian(_))
    }

    /// Estimated seconds for a forward and an adjoint of one frame.
    pub fn seconds(&self) -> f64 {
        match self {
            Self::Whole(nufft) => nufft.seconds(),
            Self::Stacked(stack) => stack.seconds(),
            Self::Cartesian(fft) => fft.seconds(),
        }
    }
}
