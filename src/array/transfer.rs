//! Copies of parts of an array, within a device or between a GPU and the host.
//!
//! A *column* is one flat place in all [entries](DeviceArray::entries).

use std::ops::Range;

use super::part::check_run;
use super::{Buffer, DeviceArray};
use crate::{Device, Element, Result};

impl<E: Element> DeviceArray<E> {
    /// Overwrites the elements from `start` on with the `run` of `source`.
    pub(crate) fn copy_across(
        &mut self,
        start: usize,
        source: &Self,
        run: Range<usize>,
    ) -> Result<()> {
        check_run(start, run.len(), self.len())?;
        check_run(run.start, run.len(), source.len())?;
        match (&mut self.buffer, &source.buffer) {
            _ if run.is_empty() => Ok(()),
            (Buffer::Gpu(to), Buffer::Host(from)) => to.write_at(
                start * size_of::<E>(),
                bytemuck::cast_slice(&from.as_slice::<E>()[run]),
            ),
            (Buffer::Host(to), Buffer::Gpu(from)) => from.read_at(
                run.start * size_of::<E>(),
                bytemuck::cast_slice_mut(&mut to.as_mut_slice::<E>()[start..][..run.len()]),
            ),
            // SAFETY: the run lies in both arrays, and a launch refuses another GPU's memory.
            _ => unsafe { self.copy_run(start, source, run.start, run.len()) },
        }
    }

    /// This array if it is on `device`, and else a copy there.
    pub(crate) fn moved_to(self, device: &Device) -> Result<Self> {
        if self.device == *device {
            // What is made from it then counts against the limit of `device`.
            Ok(Self {
                device: device.clone(),
                ..self
            })
        } else {
            self.copied_to(device)
        }
    }

    pub(crate) fn copied_to(&self, device: &Device) -> Result<Self> {
        let mut copy = Self::unwritten(device, &self.shape)?;
        copy.copy_across(0, self, 0..self.len())?;
        Ok(copy)
    }

    /// A copy of some entries.
    pub(super) fn sliced(&self, entries: Range<usize>) -> Result<Self> {
        let mut part = Self::zeros(
            &self.device,
            &[&[entries.len()], self.entry_shape()].concat(),
        )?;
        let length = self.entry_len();
        part.copy_across(0, self, entries.start * length..entries.end * length)?;
        Ok(part)
    }

    /// Where the group with this number lies among the elements, if each has the size of `group`.
    pub(super) fn run_of(&self, index: usize, group: &Self) -> Range<usize> {
        index * group.len()..self.len().min((index + 1) * group.len())
    }

    /// Takes the group of entries with this number from `whole`, and zeros past its end.
    pub(crate) fn assign_group(&mut self, whole: &Self, index: usize) -> Result<()> {
        let run = whole.run_of(index, self);
        if run.len() < self.len() {
            self.fill(E::zero())?;
        }
        self.copy_across(0, whole, run)
    }

    /// The reverse of [`Self::assign_group`].
    pub(crate) fn set_group(&mut self, group: &Self, index: usize) -> Result<()> {
        let run = self.run_of(index, group);
        self.copy_across(run.start, group, 0..run.len())
    }

    /// Overwrites the entries from `first` on with those of `source`, from its column `start` on.
    pub(crate) fn assign_columns(
        &mut self,
        first: usize,
        source: &Self,
        start: usize,
    ) -> Result<()> {
        let (width, length) = (self.entry_len(), source.entry_len());
        if width == length && start == 0 {
            return self.copy_across(first * width, source, 0..source.len());
        }
        (0..source.entries()).try_for_each(|entry| {
            let from = entry * length + start;
            self.copy_across((first + entry) * width, source, from..from + width)
        })
    }

    /// Overwrites the columns from `start` on with `part`.
    pub(crate) fn set_columns(&mut self, part: &Self, start: usize) -> Result<()> {
        let (width, length) = (part.entry_len(), self.entry_len());
        if width == length {
            return self.copy_across(start, part, 0..part.len());
        }
        (0..part.entries()).try_for_each(|entry| {
            self.copy_across(
                entry * length + start,
                part,
                entry * width..(entry + 1) * width,
            )
        })
    }
}
