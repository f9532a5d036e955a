//! The settings of a stack's transform, and the way from them to a plan.

use std::marker::PhantomData;

use super::decomposition::{Decomposition, SNAP_SHARE};
use super::frames::Frame;
use super::{StackFft, StackedNufft};
use crate::array::Scratch;
use crate::error::{bounded_product, check_count, check_tolerance};
use crate::nufft::settings::TransformSettings;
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
    settings: TransformSettings,
    precision: PhantomData<T>,
}

impl<'a, T: Real> StackedNufftBuilder<'a, T> {
    pub(super) fn new(shape: &[usize], trajectory: &'a Trajectory) -> Self {
        Self {
            shape: shape.to_vec(),
            trajectory,
            settings: TransformSettings::new::<T>(),
            precision: PhantomData,
        }
    }

    /// As for [a transform](crate::NufftBuilder::tolerance), against the direct sum over the 3D
    /// points as they were given. It also limits how far those may be from a perfect stack.
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        self.settings.tolerance = tolerance;
        self
    }

    /// As for [a transform](crate::NufftBuilder::batch).
    pub fn batch(mut self, batch: usize) -> Self {
        self.settings.batch = Some(batch);
        self
    }

    /// As for [a transform](crate::NufftBuilder::reproducible).
    pub fn reproducible(mut self, reproducible: bool) -> Self {
        self.settings.reproducible = reproducible;
        self
    }

    pub(in crate::nufft) fn transform_settings(mut self, settings: TransformSettings) -> Self {
        self.settings = settings;
        self
    }

    /// Finds the stack, and plans the FFT along it and the planar transform.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::Error::InvalidArgument) for a trajectory that is no stack, with the reason for each axis;
    /// otherwise as for [`NufftBuilder::build`](crate::NufftBuilder::build).
    #[inline(never)] // Other crates then link to this crate's copy.
    pub fn build(&self, device: &Device) -> Result<StackedNufft<T>> {
        self.check()?;
        let stack = Decomposition::require(&self.shape, self.trajectory, self.settings.tolerance)?;
        self.plan(stack, &[], device)
    }

    /// A plan for the trajectory and for further `frames`, which share its kernels and its image-sized
    /// memory. `None` unless all are stacks of the same partitions.
    pub(in crate::nufft) fn build_if_stack(
        &self,
        frames: impl Iterator<Item = Result<Trajectory>>,
        device: &Device,
    ) -> Result<Option<StackedNufft<T>>> {
        self.check()?;
        let tolerance = self.settings.tolerance;
        let Some(first) = Decomposition::find(&self.shape, self.trajectory, tolerance)? else {
            return Ok(None);
        };
        let mut others = Vec::new();
        for trajectory in frames {
            let Some(stack) = first.find_alike(&trajectory?, tolerance)? else {
                return Ok(None);
            };
            others.push(stack);
        }
        self.plan(first, &others, device).map(Some)
    }

    fn check(&self) -> Result<()> {
        check_count("batch", self.settings.batch_size())?;
        check_tolerance(self.settings.tolerance)
    }

    fn plan(
        &self,
        first: Decomposition,
        others: &[Decomposition],
        device: &Device,
    ) -> Result<StackedNufft<T>> {
        let (batch, tolerance) = (self.settings.batch_size(), self.settings.tolerance);
        let [rows, columns] = first.partitions.planar_shape();
        let plane_count = bounded_product(
            "the batch times the partitions",
            [batch, first.partitions.sampled.len()],
            i32::MAX as usize,
        )?;
        let mut planar = Nufft::builder(&[rows, columns], &first.planar)
            .tolerance(tolerance * PLANAR_SHARE)
            .batch(plane_count)
            .reproducible(self.settings.reproducible)
            .build(device)
            .map_err(|error| error.of_share(tolerance, PLANAR_SHARE))?;
        let planes = Scratch::new(device, &[plane_count, rows, columns])?;
        let stack_fft = StackFft::new(device, &first.partitions, batch)?;
        let mut frames = vec![Frame::new(&mut planar, &first, &[])?];
        for stack in others {
            planar.add_frame(&stack.planar)?;
            frames.push(Frame::new(&mut planar, stack, &frames)?);
        }
        Ok(StackedNufft {
            partitions: first.partitions,
            batch,
            has_batch_axis: self.settings.batch.is_some(),
            stack_fft,
            planes,
            planar,
            frames,
        })
    }
}
