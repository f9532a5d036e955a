//! The non-uniform transforms as operators.

use super::{Array, BoxedOperator, Operator, Weights, check_weights, plain_round_trip};
use crate::nufft::StackedNufft;
use crate::nufft::stacked::StackedToeplitz;
use crate::{Complex, Device, DeviceArray, Normal, Nufft, Real, Result, Type3};

fn batched(has_batch_axis: bool, batch: usize, shape: &[usize]) -> Vec<usize> {
    if has_batch_axis {
        [&[batch], shape].concat()
    } else {
        shape.to_vec()
    }
}

/// The shapes have a batch axis if the plan was given a [batch](crate::NufftBuilder::batch).
impl<T: Real> Operator for Nufft<T> {
    type Element = Complex<T>;

    fn device(&self) -> &Device {
        self.device()
    }

    fn input_shape(&self) -> Vec<usize> {
        batched(self.has_batch_axis, self.batch(), self.shape())
    }

    fn output_shape(&self) -> Vec<usize> {
        batched(self.has_batch_axis, self.batch(), &[self.sample_count()])
    }

    fn forward_into(&self, x: &Array<Self>, y: &mut Array<Self>) -> Result<()> {
        self.forward_into(x, y)
    }

    fn adjoint_into(&self, y: &Array<Self>, x: &mut Array<Self>) -> Result<()> {
        self.adjoint_into(y, x)
    }

    /// By Toeplitz embedding, as in [`Normal`], where that is faster and fits. That needs a tolerance
    /// of 1e-4 or less, weights that all coils share, no untransformed axis, and points from the host.
    fn normal<'a>(&'a self, weights: Weights<'a, Self>) -> Result<BoxedOperator<'a, Complex<T>>> {
        check_weights(self, weights)?;
        match self.toeplitz(weights)? {
            Some(normal) => Ok(Box::new(normal)),
            None => self.round_trip(weights),
        }
    }
}

impl<T: Real> Nufft<T> {
    /// `Aᴴ W A` within this plan's tolerance of the direct sums. [`Operator::normal`] may instead have the
    /// errors of both this plan's transforms, since a solver needs it to share those of the adjoint.
    ///
    /// Without Toeplitz embedding it takes a second, finer plan. It does without that where the grid and the
    /// widths were given, or there is no memory for it.
    ///
    /// # Errors
    /// As for [`Operator::normal`].
    pub fn accurate_normal<'a>(
        &'a self,
        weights: Option<&'a DeviceArray<T>>,
    ) -> Result<BoxedOperator<'a, Complex<T>>> {
        check_weights(self, weights)?;
        if let Some(normal) = self.toeplitz(weights)? {
            return Ok(Box::new(normal));
        }
        match self.finer()? {
            Some(finer) => plain_round_trip(finer, weights),
            None => self.round_trip(weights),
        }
    }
}

/// The shapes have a batch axis if the plan was given a [batch](crate::NormalBuilder::batch) and no maps.
impl<T: Real> Operator for Normal<T> {
    type Element = Complex<T>;

    fn device(&self) -> &Device {
        self.device()
    }

    fn input_shape(&self) -> Vec<usize> {
        batched(self.has_batch_axis, self.batch(), self.shape())
    }

    fn output_shape(&self) -> Vec<usize> {
        self.input_shape()
    }

    fn forward_into(&self, x: &Array<Self>, y: &mut Array<Self>) -> Result<()> {
        self.apply_into(x, y)
    }

    fn adjoint_into(&self, y: &Array<Self>, x: &mut Array<Self>) -> Result<()> {
        self.apply_into(y, x)
    }
}

/// The shapes have a batch axis if the plan was given a [batch](crate::Type3Builder::batch).
impl<T: Real> Operator for Type3<T> {
    type Element = Complex<T>;

    fn device(&self) -> &Device {
        self.device()
    }

    fn input_shape(&self) -> Vec<usize> {
        batched(self.has_batch_axis, self.batch(), &[self.position_count()])
    }

    fn output_shape(&self) -> Vec<usize> {
        batched(self.has_batch_axis, self.batch(), &[self.frequency_count()])
    }

    fn forward_into(&self, x: &Array<Self>, y: &mut Array<Self>) -> Result<()> {
        self.forward_into(x, y)
    }

    fn adjoint_into(&self, y: &Array<Self>, x: &mut Array<Self>) -> Result<()> {
        self.adjoint_into(y, x)
    }
}

/// The shapes have a batch axis if the plan was given a [batch](crate::mri::StackedNufftBuilder::batch).
impl<T: Real> Operator for StackedNufft<T> {
    type Element = Complex<T>;

    fn device(&self) -> &Device {
        self.device()
    }

    fn input_shape(&self) -> Vec<usize> {
        batched(self.has_batch_axis, self.batch(), self.shape())
    }

    fn output_shape(&self) -> Vec<usize> {
        batched(self.has_batch_axis, self.batch(), &[self.sample_count()])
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
