//! A stack as an operator, and its normal operator by planar Toeplitz embedding.

use ndarray::Axis;

use super::StackedNufft;
use crate::array::Scratch;
use crate::linalg::{Array, BoxedOperator, Operator, Weights, batched, check_weights};
use crate::{Complex, Device, DeviceArray, Normal, Real, Result};

/// The shapes have a batch axis if the plan was given a [batch](super::StackedNufftBuilder::batch).
impl<T: Real> Operator for StackedNufft<T> {
    type Element = Complex<T>;

    fn device(&self) -> &Device {
        self.device()
    }

    fn input_shape(&self) -> Vec<usize> {
        batched(self.has_batch_axis, self.batch, self.shape())
    }

    fn output_shape(&self) -> Vec<usize> {
        batched(self.has_batch_axis, self.batch, &[self.sample_count()])
    }

    fn forward_into(&self, x: &Array<Self>, y: &mut Array<Self>) -> Result<()> {
        self.forward_into(x, y)
    }

    fn adjoint_into(&self, y: &Array<Self>, x: &mut Array<Self>) -> Result<()> {
        self.adjoint_into(y, x)
    }

    /// By 2D Toeplitz embedding, where the weights are the same in all partitions and
    /// [the planar transform](crate::Nufft#method.normal) would take it.
    fn normal<'a>(&'a self, weights: Weights<'a, Self>) -> Result<BoxedOperator<'a, Complex<T>>> {
        check_weights(self, weights)?;
        match self.toeplitz(weights)? {
            Some(toeplitz) => Ok(Box::new(StackedNormal {
                stack: self,
                toeplitz,
            })),
            None => self.round_trip(weights),
        }
    }
}

struct StackedNormal<'a, T> {
    stack: &'a StackedNufft<T>,
    toeplitz: StackedToeplitz<T>,
}

/// What a stack needs for its normal operator, besides itself.
pub(crate) struct StackedToeplitz<T> {
    planar: Normal<T>,
    method: Method<T>,
}

enum Method<T> {
    /// The FFT along a complete stack cancels, and slices that come first are planes as they are,
    /// in this shape.
    BySlice([usize; 3]),
    /// Between the FFT and its adjoint, with room for the convolved planes.
    ByPartition(Scratch<Complex<T>>),
}

impl<T: Real> StackedNufft<T> {
    pub(crate) fn toeplitz(
        &self,
        weights: Weights<'_, Self>,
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
    fn planar_weights(&self, weights: Weights<'_, Self>) -> Result<Option<DeviceArray<T>>> {
        let count = self.planar.sample_count();
        let Some(weights) = weights else {
            let mut ones = DeviceArray::zeros(self.device(), &[count])?;
            return ones.fill(T::one()).map(|()| Some(ones));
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
        let is_shared = rows.outer_iter().all(|row| row == first);
        (is_shared.then(|| DeviceArray::from_host(self.device(), &first))).transpose()
    }
}

impl<T: Real> Operator for StackedNormal<'_, T> {
    type Element = Complex<T>;

    fn device(&self) -> &Device {
        self.stack.device()
    }

    fn input_shape(&self) -> Vec<usize> {
        self.stack.input_shape()
    }

    fn output_shape(&self) -> Vec<usize> {
        self.stack.input_shape()
    }

    fn forward_into(&self, x: &Array<Self>, y: &mut Array<Self>) -> Result<()> {
        self.toeplitz.apply(self.stack, x, y)
    }

    fn adjoint_into(&self, y: &Array<Self>, x: &mut Array<Self>) -> Result<()> {
        self.forward_into(y, x)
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
                    stack.along.forward(x, planes)?;
                    self.planar.apply_into(planes, convolved)
                })?;
                stack.along.adjoint(convolved, y)
            }),
        }
    }
}
