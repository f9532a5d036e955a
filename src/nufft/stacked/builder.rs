//! The settings of a stack's transform, and the way from them to a plan.

use std::marker::PhantomData;

use super::analysis::{Analysis, SNAP_SHARE};
use super::frames::Frame;
use super::{Along, StackedNufft};
use crate::array::Scratch;
use crate::error::{bounded_product, check_count};
use crate::{Device, Nufft, Real, Result, Trajectory};

/// The planar transform's share of the tolerance. With what snapping adds, structured input still
/// errs by at most three times the whole.
const PLANAR_SHARE: f64 = 1.0 - SNAP_SHARE / 3.0;

/// The settings of a [`StackedNufft`], from [`StackedNufft::builder`].
///
/// ```
/// use larmor::mri::{self, StackedNufft};
/// use larmor::{Device, ndarray::Array4};
///
/// let k = mri::stack(&mri::golden_angle(5, 16)?, 6, 2)?;
/// let nufft = StackedNufft::<f32>::builder(&[8, 8, 6], &k).batch(3).build(&Device::cpu())?;
/// assert_eq!(nufft.axis(), 2);
/// assert_eq!(nufft.forward(&Array4::zeros((3, 8, 8, 6)))?.shape(), [3, k.len()]);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct StackedNufftBuilder<'a, T> {
    shape: Vec<usize>,
    trajectory: &'a Trajectory,
    tolerance: f64,
    batch: Option<usize>,
    reproducible: bool,
    precision: PhantomData<T>,
}

impl<'a, T: Real> StackedNufftBuilder<'a, T> {
    pub(super) fn new(shape: &[usize], trajectory: &'a Trajectory) -> Self {
        Self {
            shape: shape.to_vec(),
            trajectory,
            tolerance: T::PRECISION.default_tolerance(),
            batch: None,
            reproducible: false,
            precision: PhantomData,
        }
    }

    /// As for [a transform](crate::NufftBuilder::tolerance), against the direct sum over the 3D
    /// points as they were given. It also limits how far those may be from a perfect stack.
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        self.tolerance = tolerance;
        self
    }

    /// As for [a transform](crate::NufftBuilder::batch).
    pub fn batch(mut self, batch: usize) -> Self {
        self.batch = Some(batch);
        self
    }

    /// As for [a transform](crate::NufftBuilder::reproducible).
    pub fn reproducible(mut self, reproducible: bool) -> Self {
        self.reproducible = reproducible;
        self
    }

    /// Finds the stack, and plans the FFT along it and the planar transform.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::Error::InvalidArgument) for a trajectory that is no stack, with the reason for each axis;
    /// otherwise as for [`NufftBuilder::build`](crate::NufftBuilder::build).
    pub fn build(&self, device: &Device) -> Result<StackedNufft<T>> {
        let batch = self.batch.unwrap_or(1);
        check_count("batch", batch)?;
        let stack = Analysis::of(&self.shape, self.trajectory, self.tolerance)?;
        let [rows, columns] = stack.partitions.planar_shape();
        let planes = bounded_product(
            "the batch times the partitions",
            [batch, stack.partitions.sampled.len()],
            i32::MAX as usize,
        )?;
        let mut planar = Nufft::builder(&[rows, columns], &stack.planar)
            .tolerance(self.tolerance * PLANAR_SHARE)
            .batch(planes)
            .reproducible(self.reproducible)
            .build(device)
            .map_err(|error| error.of_share(self.tolerance, PLANAR_SHARE))?;
        Ok(StackedNufft {
            planes: Scratch::new(device, &[planes, rows, columns])?,
            along: Along::new(device, &stack.partitions, batch)?,
            frames: vec![Frame::new(&mut planar, &stack, &[])?],
            partitions: stack.partitions,
            planar,
            batch,
            has_batch_axis: self.batch.is_some(),
            tolerance: self.tolerance,
        })
    }
}
