//! The variables that ADMM splits off.

use super::fit::RootWeights;
use super::system::Borrowed;
use super::term::replace;
use super::{L1, Prox};
use crate::{DeviceArray, Element, Result};

/// A copy of `K x` that answers to the penalty, and the scaled multiplier that ties it to `K x`.
pub(super) struct Split<E> {
    pub target: DeviceArray<E>,
    multiplier: DeviceArray<E>,
    pub spare: DeviceArray<E>,
    next: DeviceArray<E>,
}

impl<E: Element> Split<E> {
    pub fn new(zeros: DeviceArray<E>) -> Result<Self> {
        Ok(Self {
            target: zeros.zeros_like()?,
            multiplier: zeros.zeros_like()?,
            spare: zeros.zeros_like()?,
            next: zeros,
        })
    }

    /// What the next `K x` should be.
    pub fn aim(&mut self) -> Result<&mut DeviceArray<E>> {
        self.spare.assign(&self.target)?;
        self.spare.subtract(&self.multiplier)?;
        Ok(&mut self.spare)
    }

    /// Takes `K x` in `spare`, and returns the squared change.
    pub fn update(&mut self, penalty: &mut dyn Prox<E>, step: f64) -> Result<f64> {
        self.spare.add(&self.multiplier)?;
        self.next.assign(&self.spare)?;
        penalty.prox(&mut self.next, step)?;
        self.spare.subtract(&self.next)?;
        Ok(replace(&mut self.target, &self.next)? + replace(&mut self.multiplier, &self.spare)?)
    }
}

/// The split of `√W (Ax - y)`.
pub(super) struct Deviations<'a, E: Element> {
    operator: Borrowed<'a, E>,
    roots: RootWeights<E>,
    y: &'a DeviceArray<E>,
    split: Split<E>,
}

impl<'a, E: Element> Deviations<'a, E> {
    pub fn new(
        operator: Borrowed<'a, E>,
        roots: RootWeights<E>,
        y: &'a DeviceArray<E>,
        x: &DeviceArray<E>,
    ) -> Result<Self> {
        let split = Split::new(y.zeros_like()?)?;
        let mut deviations = Self {
            operator,
            roots,
            y,
            split,
        };
        // From zero, a least-squares fit is the better first step.
        if x.finite_norm("x")? > 0.0 {
            deviations.measure(x)?;
            deviations.split.target.assign(&deviations.split.spare)?;
        }
        Ok(deviations)
    }

    pub fn pull(&mut self, out: &mut DeviceArray<E>) -> Result<()> {
        let aim = self.split.aim()?;
        self.roots.apply(aim)?;
        self.operator.adjoint_into(aim, out)
    }

    fn measure(&mut self, x: &DeviceArray<E>) -> Result<()> {
        let misfit = &mut self.split.spare;
        self.operator.forward_into(x, misfit)?;
        misfit.subtract(self.y)?;
        self.roots.apply(misfit)
    }

    pub fn update(&mut self, x: &DeviceArray<E>, step: f64) -> Result<f64> {
        self.measure(x)?;
        let change = self.split.update(&mut L1::new(1.0), step)?;
        self.operator.ranks().total(change)
    }
}
