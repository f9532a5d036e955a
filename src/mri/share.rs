//! One rank's coils, and the steps that need those of all ranks.
//!
//! Its arrays are `[coils, ...]`, on the device or on the host.

use std::ops::Range;

use super::coil_axis::{mixed, no_coils};
use crate::{Device, DeviceArray, Element, Indices, Ranks, Result};

/// More columns at a time would save nothing.
const MOST_BYTES: u64 = 1 << 25;

/// The copies that a step makes of its columns, with room to spare.
const COPIES: u64 = 4;

#[derive(Clone, Debug)]
pub(super) struct Share {
    pub ranks: Ranks,
    /// Among the coils of all ranks, in their order.
    pub own: Range<usize>,
    pub total: usize,
}

impl Share {
    /// Of a rank that holds `samples`, of shape `[coils, count]` or, for one coil, `[count]`.
    pub fn of_samples<E>(ranks: &Ranks, samples: &DeviceArray<E>, count: usize) -> Result<Self> {
        let coils = match samples.shape() {
            [_] => None,
            _ => Some(own_coils(ranks, samples.entries())),
        };
        samples.check_is(
            "samples",
            samples.device(),
            &[coils.as_slice(), &[count]].concat(),
        )?;
        let counts = ranks.each(coils.unwrap_or(1) as f64)?;
        let before = |rank: usize| counts[..rank].iter().sum::<f64>() as usize;
        let share = Self {
            ranks: ranks.clone(),
            own: before(ranks.rank())..before(ranks.rank() + 1),
            total: before(ranks.count()),
        };
        if share.total == 0 {
            return Err(no_coils("samples", samples.shape()));
        }
        Ok(share)
    }

    pub fn even(ranks: &Ranks, total: usize) -> Self {
        Self {
            ranks: ranks.clone(),
            own: ranks.share(total),
            total,
        }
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
        self.ranks.sum(&mut all).map(|()| all)
    }

    /// All coils of a small array `[coils, columns]`, on `device`.
    pub fn gathered<E: Element>(
        &self,
        array: DeviceArray<E>,
        device: &Device,
    ) -> Result<DeviceArray<E>> {
        match self.ranks.count() {
            1 => array.moved_to(device),
            _ => self.columns(&array, 0..array.entry_len(), device),
        }
    }

    /// All coils' samples at a few places, on `device`.
    pub fn picked<E: Element>(
        &self,
        samples: &DeviceArray<E>,
        picks: &[usize],
        device: &Device,
    ) -> Result<DeviceArray<E>> {
        let (place, coils) = (samples.device(), samples.leading_axes(1));
        let indices = Indices::new(place, &samples.shape()[coils.len()..], picks)?;
        let mut picked = DeviceArray::zeros(place, &[coils, &[picks.len()]].concat())?;
        picked.assign_gathered(&indices, samples)?;
        picked.reshape(&[self.own.len(), picks.len()])?;
        self.gathered(picked, device)
    }

    /// Calls `visit` with the start of each run of columns, and all coils' values there.
    pub fn for_columns<E: Element>(
        &self,
        array: &DeviceArray<E>,
        (device, reproducible): (&Device, bool),
        mut visit: impl FnMut(usize, &DeviceArray<E>) -> Result<()>,
    ) -> Result<()> {
        let room = device.room(reproducible)? / COPIES;
        if self.ranks.count() == 1 && array.device() == device && array.bytes() <= room {
            return visit(0, array);
        }
        let fitting = (room / 2).min(MOST_BYTES) / (self.total * size_of::<E>()) as u64;
        let width =
            (self.ranks.each(fitting.max(1) as f64)?.into_iter()).fold(f64::MAX, f64::min) as usize;
        let length = array.entry_len();
        (0..length).step_by(width).try_for_each(|start| {
            visit(
                start,
                &self.columns(array, start..length.min(start + width), device)?,
            )
        })
    }

    /// Applies `matrices` in turn to the coils of `array`, and puts the coils `kept` of the result in `out`.
    pub fn mix_into<E: Element>(
        &self,
        matrices: &[&DeviceArray<E>],
        array: &DeviceArray<E>,
        (kept, out): (&Range<usize>, &mut DeviceArray<E>),
    ) -> Result<()> {
        let Some((last, earlier)) = matrices.split_last() else {
            return out.copy_across(0, array, 0..array.len());
        };
        let last = last.sliced(kept.clone())?;
        // No sum runs over the columns, so their runs change no bit.
        self.for_columns(array, (last.device(), false), |start, columns| {
            let mut values = None;
            for matrix in earlier.iter().copied().chain([&last]) {
                values = Some(mixed(matrix, values.as_ref().unwrap_or(columns))?);
            }
            out.set_columns(values.as_ref().unwrap_or(columns), start)
        })
    }
}

/// The nearest number of coils that a rank may have. Only among several can it have none.
pub(super) fn own_coils(ranks: &Ranks, given: usize) -> usize {
    given.max(usize::from(ranks.count() == 1))
}
