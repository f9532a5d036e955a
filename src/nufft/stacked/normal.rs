//! The normal operator of a stack, by planar Toeplitz embedding.

use ndarray::Axis;

use super::StackedNufft;
use crate::array::Scratch;
use crate::{Complex, DeviceArray, Normal, Real, Result};

/// What a stack needs for its normal operator, besides itself.
pub(crate) struct StackedToeplitz<T> {
    planar: Normal<T>,
    method: Method<T>,
}

enum Method<T> {
    /// The FFT along a complete stack cancels, and slices that come first are planes as they are,
    /// in this shape.
    BySlice([usize; 3]),
    /// Between the FFT and its adjoint, with scratch for the convolved planes.
    ByPartition(Scratch<Complex<T>>),
}

impl<T: Real> StackedNufft<T> {
    /// `Aᴴ W A = Fᴴ T F`, for the FFT `F` along the stack and the planar Toeplitz operator `T`. `None`
    /// if the partitions have different weights, or the planar transform is faster without `T`.
    pub(crate) fn toeplitz(
        &self,
        weights: Option<&DeviceArray<T>>,
    ) -> Result<Option<StackedToeplitz<T>>> {
        let Some(mut weights) = self.planar_weights(weights)? else {
            return Ok(None);
        };
        let is_by_slice = self.partitions.axis == 0 && self.partitions.is_complete();
        if is_by_slice {
            weights.scale(T::rounded(self.partitions.length() as f64))?;
        }
        let Some(planar) = self.planar.toeplitz(Some(&weights))? else {
            return Ok(None);
        };
        let [rows, columns] = self.partitions.planar_shape();
        let shape = [self.planar.batch(), rows, columns];
        let method = if is_by_slice {
            Method::BySlice(shape)
        } else {
            Method::ByPartition(Scratch::new(self.device(), &shape)?)
        };
        Ok(Some(StackedToeplitz { planar, method }))
    }

    /// The weights of one partition, if all partitions and coils share them.
    fn planar_weights(&self, weights: Option<&DeviceArray<T>>) -> Result<Option<DeviceArray<T>>> {
        let count = self.planar.sample_count();
        let Some(weights) = weights else {
            let mut ones = DeviceArray::zeros(self.device(), &[count])?;
            ones.fill(T::one())?;
            return Ok(Some(ones));
        };
        if weights.len() != self.sample_count() || count == 0 {
            return Ok(None);
        }
        let mut by_partition = weights.zeros_like()?;
        match self.frames[0].order() {
            Some(order) => order.to_partitions(weights, &mut by_partition)?,
            None => by_partition.assign(weights)?,
        }
        by_partition.reshape(&[self.partitions.sampled.len(), count])?;
        let rows = by_partition.to_host()?;
        let first = rows.index_axis(Axis(0), 0);
        if rows.outer_iter().any(|row| row != first) {
            return Ok(None);
        }
        DeviceArray::from_host(self.device(), &first).map(Some)
    }
}

impl<T: Real> StackedToeplitz<T> {
    /// For the `stack` that it was planned from.
    pub fn apply(
        &self,
        stack: &StackedNufft<T>,
        x: &DeviceArray<Complex<T>>,
        y: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        stack.check("x", x, stack.shape())?;
        stack.check("y", y, stack.shape())?;
        match &self.method {
            Method::BySlice(shape) => {
                let x = x.view().reshaped(shape)?;
                y.with_shape(shape, |y| self.planar.apply_into(&x, y))
            }
            Method::ByPartition(convolved) => convolved.lend(|convolved| {
                stack.planes.lend(|planes| {
                    stack.stack_fft.forward(x, planes)?;
                    self.planar.apply_into(planes, convolved)
                })?;
                stack.stack_fft.adjoint(convolved, y)
            }),
        }
    }
}
