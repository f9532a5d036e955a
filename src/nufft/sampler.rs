//! The faster of the two transforms that a trajectory allows.

use crate::linalg::Operator;
use crate::nufft::Array;
use crate::nufft::StackedNufft;
use crate::{Complex, Device, Error, Nufft, Real, Result, Trajectory};

pub(crate) enum Sampler<T> {
    Whole(Box<Nufft<T>>),
    Stacked(Box<StackedNufft<T>>),
}

impl<T: Real> Sampler<T> {
    /// For `frames` trajectories, of which there is at least one.
    pub fn new(
        shape: &[usize],
        (frames, trajectory_of): (usize, impl Fn(usize) -> Result<Trajectory>),
        batch: usize,
        tolerance: f64,
        reproducible: bool,
        device: &Device,
    ) -> Result<Self> {
        let first = trajectory_of(0)?;
        let stacked = || {
            let builder = StackedNufft::builder(shape, &first).batch(batch);
            let stack = (builder.tolerance(tolerance).reproducible(reproducible)).build(device)?;
            let stack = (1..frames).try_fold(stack, |stack, frame| {
                stack.with_frame(&trajectory_of(frame)?)
            })?;
            Ok(Self::Stacked(Box::new(stack)))
        };
        match stacked() {
            // It is no stack, or its frames have different partitions.
            Err(
                Error::InvalidArgument { .. }
                | Error::InvalidCoordinate { .. }
                | Error::UnreachableTolerance { .. },
            ) => {}
            result => return result,
        }
        let builder = Nufft::builder(shape, &first).batch(batch);
        let mut nufft = (builder.tolerance(tolerance).reproducible(reproducible)).build(device)?;
        (1..frames).try_for_each(|frame| nufft.add_frame(&trajectory_of(frame)?))?;
        Ok(Self::Whole(Box::new(nufft)))
    }

    pub fn forward(&self, frame: usize, images: &Array<T>, samples: &mut Array<T>) -> Result<()> {
        match self {
            Self::Whole(nufft) => nufft.frame_forward(frame, images, samples),
            Self::Stacked(stack) => stack.frame_forward(frame, images, samples),
        }
    }

    pub fn adjoint(&self, frame: usize, samples: &Array<T>, images: &mut Array<T>) -> Result<()> {
        match self {
            Self::Whole(nufft) => nufft.frame_adjoint(frame, samples, images),
            Self::Stacked(stack) => stack.frame_adjoint(frame, samples, images),
        }
    }

    pub fn is_stacked(&self) -> bool {
        matches!(self, Self::Stacked(_))
    }

    /// The transform of the first frame.
    pub fn operator(&self) -> &dyn Operator<Element = Complex<T>> {
        match self {
            Self::Whole(nufft) => &**nufft,
            Self::Stacked(stack) => &**stack,
        }
    }

    /// Estimated seconds for a forward and an adjoint of one frame.
    pub fn seconds(&self) -> f64 {
        match self {
            Self::Whole(nufft) => nufft.seconds(),
            Self::Stacked(stack) => stack.seconds(),
        }
    }
}
