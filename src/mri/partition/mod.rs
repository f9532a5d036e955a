//! How the coils of a scan are divided: among ranks, and on each rank into groups that fit in memory.
//!
//! The rest of [`mri`](super) asks these types for its sums and its groups, and so reads as if one
//! device held all coils. Arrays are `[coils, ...]`, on the device or on the host.

mod groups;
mod memory;
mod recent;

use std::ops::Range;

pub(super) use groups::{CoilGroups, GroupWeights};
pub(crate) use memory::{MemoryNeed, Placement};
pub(crate) use recent::RecentPlans;

use super::coil_axis::{mixed, no_coils};
use crate::{Device, DeviceArray, Element, Ranks, Real, Result};

/// Mixing more columns at a time would save nothing.
const MAX_BLOCK_BYTES: u64 = 1 << 25;
/// A block of columns may take this fraction of the memory, as mixing makes copies of it.
const BLOCK_DIVISOR: u64 = 4;

/// The coils that this rank holds, among those of all ranks. All ranks call its methods together.
#[derive(Clone, Debug)]
pub(crate) struct CoilPartition {
    ranks: Ranks,
    own: Range<usize>,
    total: usize,
}

impl CoilPartition {
    /// Of a rank that holds `samples`, of shape `[coils, count]` or, for one coil, `[count]`.
    pub fn of_samples<E>(ranks: &Ranks, samples: &DeviceArray<E>, count: usize) -> Result<Self> {
        let expected = match samples.shape() {
            [_] => vec![count],
            _ => vec![own_coils(ranks, samples.entries()), count],
        };
        samples.check_is("samples", samples.device(), &expected)?;
        let coils = if expected.len() == 1 { 1 } else { expected[0] };
        let counts = ranks.each(coils as f64)?;
        let before = |rank: usize| counts[..rank].iter().sum::<f64>() as usize;
        let total = before(ranks.count());
        if total == 0 {
            return Err(no_coils("samples", samples.shape()));
        }
        Ok(Self {
            ranks: ranks.clone(),
            own: before(ranks.rank())..before(ranks.rank() + 1),
            total,
        })
    }

    pub fn even(ranks: &Ranks, total: usize) -> Self {
        Self {
            ranks: ranks.clone(),
            own: ranks.share(total),
            total,
        }
    }

    /// For work that one rank does by itself.
    pub fn undivided(total: usize) -> Self {
        Self::even(&Ranks::single(), total)
    }

    /// An even partition of another number of coils, among the same ranks.
    pub fn with_total(&self, total: usize) -> Self {
        Self::even(&self.ranks, total)
    }

    pub fn own(&self) -> Range<usize> {
        self.own.clone()
    }

    pub fn total(&self) -> usize {
        self.total
    }

    pub fn ranks(&self) -> &Ranks {
        &self.ranks
    }

    /// This rank's part of `count` independent items, whose results are then [summed](Self::sum).
    pub fn part_of(&self, count: usize) -> Range<usize> {
        self.ranks.share(count)
    }

    /// Turns a sum over this rank's coils or items into that over all.
    pub fn sum<E: Element>(&self, array: &mut DeviceArray<E>) -> Result<()> {
        self.ranks.sum(array)
    }

    /// As [`Self::sum`].
    pub fn sum_values(&self, values: &mut [f64]) -> Result<()> {
        self.ranks.sum_values(values)
    }

    /// The norm over all coils, from that over this rank's.
    pub fn norm(&self, own: impl Into<f64>) -> Result<f64> {
        self.ranks.norm(own)
    }

    /// The root sum of squares over all coils, from that over this rank's.
    pub fn root_sum_of_squares<T: Real>(&self, mut own: DeviceArray<T>) -> Result<DeviceArray<T>> {
        if self.ranks.count() == 1 {
            return Ok(own);
        }
        // At their own scale, the squares could overflow.
        let norm = self.norm(own.norm()?)?;
        own.unscale(norm)?;
        let mut all = own.zeros_like()?;
        all.assign_product(&own, &own)?;
        self.sum(&mut all)?;
        all.sqrt()?;
        all.scale(T::rounded(norm))?;
        Ok(all)
    }

    /// Whether `condition` holds on any rank.
    pub fn any(&self, condition: bool) -> Result<bool> {
        Ok(self.ranks.total(condition.into())? > 0.0)
    }

    /// The least of all ranks' counts.
    fn least(&self, own: usize) -> Result<usize> {
        let counts = self.ranks.each(own as f64)?;
        Ok(counts.into_iter().fold(f64::MAX, f64::min) as usize)
    }

    /// An array that all ranks need to the bit, and that each would round differently.
    pub fn once<E: Element>(
        &self,
        device: &Device,
        shape: &[usize],
        make: impl FnOnce() -> Result<DeviceArray<E>>,
    ) -> Result<DeviceArray<E>> {
        self.ranks.made_once(device, shape, make)
    }

    /// As [`Self::once`], for a number.
    pub fn value_once(&self, compute: impl FnOnce() -> Result<f64>) -> Result<f64> {
        let is_first = self.ranks.rank() == 0;
        self.ranks.total(if is_first { compute()? } else { 0.0 })
    }

    /// Some columns of all coils, on `device`.
    fn columns<E: Element>(
        &self,
        array: &DeviceArray<E>,
        columns: Range<usize>,
        device: &Device,
    ) -> Result<DeviceArray<E>> {
        let mut all = DeviceArray::zeros(device, &[self.total, columns.len()])?;
        all.assign_columns(self.own.start, array, columns.start)?;
        self.sum(&mut all)?;
        Ok(all)
    }

    /// All coils of a small array `[coils, columns]`, on `device`.
    pub fn gather<E: Element>(
        &self,
        array: DeviceArray<E>,
        device: &Device,
    ) -> Result<DeviceArray<E>> {
        if self.ranks.count() == 1 {
            array.moved_to(device)
        } else {
            self.columns(&array, 0..array.entry_len(), device)
        }
    }

    /// `[all coils, picks]` on `device`: the `samples` at a few places.
    pub fn gather_at<E: Element>(
        &self,
        samples: &DeviceArray<E>,
        picks: &[usize],
        device: &Device,
    ) -> Result<DeviceArray<E>> {
        let mut picked = samples.picked(picks)?;
        picked.reshape(&[self.own.len(), picks.len()])?;
        self.gather(picked, device)
    }

    /// Sets `out` to the rows `kept` of `matrix` times all coils of `array`. It takes the columns in
    /// blocks that fit where the matrix is.
    pub fn mix_into<E: Element>(
        &self,
        matrix: &DeviceArray<E>,
        kept: Range<usize>,
        array: &DeviceArray<E>,
        out: &mut DeviceArray<E>,
    ) -> Result<()> {
        let (device, length) = (matrix.device(), array.entry_len());
        let matrix = matrix.slice(kept)?;
        if self.ranks.count() == 1 && array.device() == device && out.device() == device {
            return out.assign_matrix_product(&matrix, array);
        }
        // No sum runs over the columns, so a width that depends on the free memory changes no bit.
        let block_bytes = (device.room(false)? / BLOCK_DIVISOR / 2).min(MAX_BLOCK_BYTES);
        let fitting = (block_bytes / (self.total * size_of::<E>()) as u64).max(1);
        let width = self.least(fitting as usize)?;
        for start in (0..length).step_by(width) {
            let block = self.columns(array, start..length.min(start + width), device)?;
            out.set_columns(&mixed(&matrix, &block)?, start)?;
        }
        Ok(())
    }
}

/// The number of coils that a rank must have, if it was `given` so many. Only among several ranks
/// can it have none.
pub(super) fn own_coils(ranks: &Ranks, given: usize) -> usize {
    if ranks.count() == 1 {
        given.max(1)
    } else {
        given
    }
}
