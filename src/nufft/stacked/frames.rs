//! The trajectories that one plan serves, and the transforms for each.

use std::sync::Arc;

use super::StackedNufft;
use super::decomposition::Decomposition;
use super::order::Order;
use crate::array::Scratch;
use crate::{Complex, DeviceArray, Error, Nufft, Real, Result};

/// How one trajectory's samples reach the planar transform.
pub(super) struct Frame<T> {
    /// Those of one image.
    pub samples: usize,
    route: Route<T>,
}

enum Route<T> {
    /// The planar transform works in the caller's array, which it sees in this shape. Weights still
    /// need the order, unless the caller's is by partition.
    Direct(Option<Order>, [usize; 2]),
    /// Through a copy, which frames of one size share.
    Reordered(Order, Arc<Scratch<Complex<T>>>),
}

impl<T: Real> Frame<T> {
    /// The frame that follows `others`. `planar` must have its points already.
    pub fn new(planar: &mut Nufft<T>, stack: &Decomposition, others: &[Self]) -> Result<Self> {
        let (device, partitions) = (&planar.device().clone(), stack.partitions.sampled.len());
        let shape = [planar.batch(), stack.planar.len()];
        let samples = partitions * stack.planar.len();
        let order = Order::new(device, stack)?;
        let is_interleaved = match (&order, stack.interleaving()) {
            (Some(_), Some(pattern)) => planar.interleave(others.len(), &stack.planar, pattern)?,
            _ => false,
        };
        let shared = others.iter().find_map(|other| match &other.route {
            Route::Reordered(_, copy) if other.samples == samples => Some(copy.clone()),
            _ => None,
        });
        let route = match order {
            Some(order) if !is_interleaved => {
                let copy = match shared {
                    Some(copy) => copy,
                    None => Arc::new(Scratch::new(device, &shape)?),
                };
                Route::Reordered(order, copy)
            }
            order => Route::Direct(order, shape),
        };
        Ok(Self { samples, route })
    }

    pub fn order(&self) -> Option<&Order> {
        match &self.route {
            Route::Direct(order, _) => order.as_ref(),
            Route::Reordered(order, _) => Some(order),
        }
    }
}

impl<T: Real> StackedNufft<T> {
    /// [`StackedNufft::forward_into`] with the trajectory of `frame`.
    pub(crate) fn frame_forward(
        &self,
        frame: usize,
        images: &DeviceArray<Complex<T>>,
        samples: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        let route = self.checked_route(frame, images, samples)?;
        self.planes.lend(|planes| {
            self.stack_fft.forward(images, planes)?;
            let planar = |to: &mut DeviceArray<_>| self.planar.frame_forward(frame, planes, to);
            match route {
                Route::Direct(_, shape) => samples.with_shape(shape, planar),
                Route::Reordered(order, copy) => copy.lend(|copy| {
                    planar(copy)?;
                    order.to_callers(copy, samples)
                }),
            }
        })
    }

    /// [`StackedNufft::adjoint_into`] with the trajectory of `frame`.
    pub(crate) fn frame_adjoint(
        &self,
        frame: usize,
        samples: &DeviceArray<Complex<T>>,
        images: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        let route = self.checked_route(frame, images, samples)?;
        self.planes.lend(|planes| {
            let mut planar = |from: &DeviceArray<_>| self.planar.frame_adjoint(frame, from, planes);
            match route {
                Route::Direct(_, shape) => planar(&*samples.view().reshaped(shape)?),
                Route::Reordered(order, copy) => copy.lend(|copy| {
                    order.to_partitions(samples, copy)?;
                    planar(copy)
                }),
            }?;
            self.stack_fft.adjoint(planes, images)
        })
    }

    fn checked_route(
        &self,
        frame: usize,
        images: &DeviceArray<Complex<T>>,
        samples: &DeviceArray<Complex<T>>,
    ) -> Result<&Route<T>> {
        let Some(frame) = self.frames.get(frame) else {
            let expected = format!("below {}", self.frames.len());
            return Err(Error::invalid("frame", frame, expected));
        };
        self.check("images", images, self.shape())?;
        self.check("samples", samples, &[frame.samples])?;
        Ok(&frame.route)
    }
}
