//! The vector updates of conjugate gradients. Their scalars stay on the device, since waiting for
//! two dot products would take a GPU as long as a small operator does.

use std::sync::Arc;

use num_traits::{One, Zero};

use super::DeviceArray;
use super::launch::{GROUP_SIZE, group_size, kernel};
use super::reduce::MAX_GROUPS;
use crate::backend::{Arg, Gpu, Kernel, template};
use crate::{Device, Element, Result};

/// The most iterations that may be queued before their records are read.
const BURST: usize = 10;

/// From this many elements on, an iteration too many costs more than waiting for each.
const LONG: usize = 1 << 20;

/// The places of the partial sums, as in the kernels.
const CURVATURE: u32 = 0;
const SQUARED_RESIDUAL: u32 = 1;
const ALIGNMENT: u32 = 2;

/// An iteration's `r·r`, `r·z` and `p·Mp`, for the residual `r`, its preconditioned form `z` and the
/// direction `p`; and the next `p·p` in the preconditioner's metric, or -1 once nothing moved.
pub(crate) type Record<T> = [T; 4];

/// One iteration is [`Descent::advance`], then [`Descent::turn`].
pub(crate) struct Descent<E: Element> {
    pub residual: DeviceArray<E>,
    pub direction: DeviceArray<E>,
    /// The caller puts `Mp` here before `advance`, and `z` before a preconditioned `turn`.
    pub product: DeviceArray<E>,
    iteration: usize,
    /// A ring, and its copy on the device.
    records: [Record<E::Real>; BURST + 1],
    device_records: DeviceArray<E::Real>,
    partials: DeviceArray<E>,
}

impl<E: Element> Descent<E> {
    pub const VECTORS: usize = 3;

    pub fn new(device: &Device, shape: &[usize]) -> Result<Self> {
        let descent = Self {
            residual: DeviceArray::zeros(device, shape)?,
            direction: DeviceArray::zeros(device, shape)?,
            product: DeviceArray::zeros(device, shape)?,
            iteration: 0,
            records: [[E::Real::zero(); 4]; BURST + 1],
            device_records: DeviceArray::zeros(device, &[BURST + 1, 4])?,
            partials: DeviceArray::unwritten(device, &[3, MAX_GROUPS, 2])?,
        };
        // Now, since a rehearsal has converged before its first iteration.
        if let Some(gpu) = device.gpu() {
            for entry in ["measure", "advance", "turn"] {
                descent.kernel(gpu, entry)?;
            }
        }
        Ok(descent)
    }

    /// The one that an earlier solve left in `slot`, or else a new one for arrays like `x`.
    pub fn kept_in<'a>(slot: &'a mut Option<Self>, x: &DeviceArray<E>) -> Result<&'a mut Self> {
        match slot {
            Some(descent) => Ok(descent),
            None => Ok(slot.insert(Self::new(x.device(), x.shape())?)),
        }
    }

    /// How many iterations to run before each [`Descent::fetch`].
    pub fn burst(&self) -> usize {
        let is_queued = self.residual.device.gpu().is_some();
        if is_queued && self.residual.len() < LONG {
            BURST
        } else {
            1
        }
    }

    /// Starts from the residual and direction that the caller has set.
    pub fn begin(&mut self, squared_residual: E::Real, alignment: E::Real) -> Result<()> {
        self.iteration = 0;
        self.records[0] = [squared_residual, alignment, E::Real::zero(), alignment];
        self.device_records
            .buffer
            .write(self.records.as_flattened())
    }

    /// Adds `lambda · p` to the product, and moves the residual to the minimum along `p`, and `x` by
    /// `gain` times as much. Nothing moves any more once `r·r` is `enough`, or `p·Mp / p·p` is `flat`.
    pub fn advance(
        &mut self,
        x: &mut DeviceArray<E>,
        [lambda, gain, enough, flat]: [E::Real; 4],
    ) -> Result<()> {
        self.residual.check_same("x", x)?;
        let [last, next] = self.places();
        let Some(gpu) = x.device.gpu() else {
            if !lambda.is_zero() {
                self.product.axpy(lambda, &self.direction)?;
            }
            let curvature = self.direction.dot(&self.product)?.into_complex().re;
            let [squared_residual, alignment, _, length] = self.records[last];
            let moves =
                length >= E::Real::zero() && squared_residual > enough && curvature > flat * length;
            if moves {
                x.axpy(gain * (alignment / curvature), &self.direction)?;
                self.residual
                    .axpy(-(alignment / curvature), &self.product)?;
            }
            let length = if moves { length } else { -E::Real::one() };
            self.records[next][2..].copy_from_slice(&[curvature, length]);
            return Ok(());
        };
        self.measure(gpu, CURVATURE, &self.direction, lambda)?;
        let (advance, groups) = self.kernel(gpu, "advance")?;
        let [last, next] = [last, next].map(|place| Arg::value(place as u32));
        #[rustfmt::skip]
        let args = [
            self.partials.pointer()?, self.device_records.pointer()?, last, next,
            x.pointer()?, self.residual.pointer()?, self.direction.pointer()?,
            self.product.pointer()?, x.count(), Arg::value(gain), Arg::value(enough),
            Arg::value(flat),
        ];
        // SAFETY: the four arrays have one shape, and there is room for the sums and the records.
        unsafe { advance.launch(groups, args) }
    }

    /// Makes the next direction conjugate to the last, and ends the iteration.
    pub fn turn(&mut self, is_preconditioned: bool) -> Result<()> {
        let [last, next] = self.places();
        self.iteration += 1;
        let (z, which) = if is_preconditioned {
            (&self.product, ALIGNMENT)
        } else {
            (&self.residual, SQUARED_RESIDUAL)
        };
        let Some(gpu) = z.device.gpu() else {
            let dot = |x| self.residual.dot(x).map(|dot| dot.into_complex().re);
            let squared_residual = dot(&self.residual)?;
            let alignment = if is_preconditioned {
                dot(z)?
            } else {
                squared_residual
            };
            self.records[next][..2].copy_from_slice(&[squared_residual, alignment]);
            let before = self.records[last][1];
            let kept = if before > E::Real::zero() {
                alignment / before
            } else {
                E::Real::zero()
            };
            let length = &mut self.records[next][3];
            if *length >= E::Real::zero() {
                *length = alignment + kept * kept * *length;
            }
            return self.direction.axpby(E::Real::one(), z, kept);
        };
        if is_preconditioned {
            self.measure(gpu, ALIGNMENT, &self.residual, E::Real::zero())?;
        }
        let (turn, groups) = self.kernel(gpu, "turn")?;
        let [last, next] = [last, next].map(|place| Arg::value(place as u32));
        #[rustfmt::skip]
        let args = [
            self.partials.pointer()?, Arg::value(which), self.device_records.pointer()?, last, next,
            self.direction.pointer()?, z.pointer()?, z.count(),
        ];
        // SAFETY: as in `advance`.
        unsafe { turn.launch(groups, args) }
    }

    /// Waits for the device, and returns the records of the last `count` iterations.
    pub fn fetch(&mut self, count: usize) -> Result<impl Iterator<Item = Record<E::Real>>> {
        if self.residual.device.gpu().is_some() {
            self.device_records
                .buffer
                .read(self.records.as_flattened_mut())?;
        }
        let iterations = self.iteration + 1 - count..=self.iteration;
        Ok(iterations.map(|iteration| self.records[iteration % (BURST + 1)]))
    }

    /// Where the last iteration's record is, and where this one's goes.
    fn places(&self) -> [usize; 2] {
        [self.iteration, self.iteration + 1].map(|iteration| iteration % (BURST + 1))
    }

    /// The kernel and its number of groups, which is the same for all three.
    fn kernel(&self, gpu: &Gpu, entry: &'static str) -> Result<(Arc<Kernel>, usize)> {
        let kernel = kernel::<E, E::Real>(gpu, template!("array_descent.cl"), entry)?;
        let groups = self.residual.len().div_ceil(group_size(gpu, GROUP_SIZE));
        Ok((kernel, groups.clamp(1, MAX_GROUPS)))
    }

    fn measure(&self, gpu: &Gpu, which: u32, x: &DeviceArray<E>, lambda: E::Real) -> Result<()> {
        let (measure, groups) = self.kernel(gpu, "measure")?;
        #[rustfmt::skip]
        let args = [
            self.partials.pointer()?, Arg::value(which), self.product.pointer()?,
            x.pointer()?, x.count(), Arg::value(lambda),
        ];
        // SAFETY: `x` is one of this struct's arrays, and there is room for the sums.
        unsafe { measure.launch(groups, args) }
    }
}
