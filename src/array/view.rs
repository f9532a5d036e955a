//! Read-only arrays whose memory may be borrowed.

use std::marker::PhantomData;
use std::ops::{Deref, Range};
use std::sync::Arc;

use ndarray::{ArrayView, Dimension};

use super::part::check_run;
use super::{Buffer, DeviceArray, Shape};
use crate::cpu::HostMemory;
use crate::{Device, Element, Result, Storable};

/// A [`DeviceArray`] that can only be read, and whose memory lives for `'a`: that of another array,
/// of a host array, or its own.
///
/// There is no mutable view, because a `&mut DeviceArray` could be swapped out of it and so outlive
/// the memory. [`DeviceArray::with_shape`] serves for writing in another shape.
#[derive(Debug)]
pub(crate) struct DeviceView<'a, E> {
    array: Holder<E>,
    memory: PhantomData<&'a ()>,
}

#[derive(Debug)]
enum Holder<E> {
    Alone(DeviceArray<E>),
    Shared(Arc<DeviceArray<E>>),
}

impl<E> DeviceArray<E> {
    /// The whole array as a view. It allocates nothing.
    pub(crate) fn view(&self) -> DeviceView<'_, E> {
        // SAFETY: the view keeps `self` borrowed, and never lends the alias mutably.
        let buffer = unsafe { self.buffer.alias() };
        Self::on_buffer(&self.device, &self.shape, buffer).into()
    }
}

impl<E: Element> DeviceArray<E> {
    /// A range of the first axis. It is borrowed, unless OpenCL cannot start a buffer there; then it
    /// is a copy on the device.
    pub(crate) fn slice(&self, entries: Range<usize>) -> Result<DeviceView<'_, E>> {
        // SAFETY: the view keeps `self` borrowed, and never lends the alias mutably.
        match unsafe { self.alias_entries(entries.clone()) }? {
            Some(alias) => Ok(alias.into()),
            None => Ok(self.sliced(entries)?.into()),
        }
    }

    /// An array in the memory of some entries, if the device can address them there.
    ///
    /// # Safety
    /// The result must not outlive the memory of `self` or be written to, nor may `self` meanwhile.
    pub(super) unsafe fn alias_entries(&self, entries: Range<usize>) -> Result<Option<Self>> {
        check_run(entries.start, entries.len(), self.entries())?;
        let mut shape = Shape::from_slice(self.entry_shape());
        shape.insert(0, entries.len());
        let entry_bytes = self.entry_len() * size_of::<E>();
        let (offset, bytes) = (entries.start * entry_bytes, entries.len() * entry_bytes);
        // SAFETY: the caller makes the same promises.
        let buffer = unsafe { self.buffer.alias_part(offset, bytes) }?;
        Ok(buffer.map(|buffer| Self::on_buffer(&self.device, &shape, buffer)))
    }

    /// Calls `writer` while this array has another shape. It allocates nothing.
    pub(crate) fn with_shape(
        &mut self,
        shape: &[usize],
        writer: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let own = self.shape.clone();
        self.reshape(shape)?;
        writer(self).and(self.reshape(&own))
    }
}

impl<'a, E: Storable> DeviceView<'a, E> {
    /// The caller's values on the host of `device`. They are copied only if they have gaps.
    pub fn of_host<D: Dimension>(device: &Device, values: ArrayView<'a, E, D>) -> Result<Self> {
        let Some(slice) = values.to_slice() else {
            return DeviceArray::from_host(&device.host(), &values).map(Self::from);
        };
        // SAFETY: the view keeps the values borrowed, and never lends the alias mutably.
        let buffer = Buffer::Host(unsafe { HostMemory::alias(bytemuck::cast_slice(slice)) });
        Ok(DeviceArray::on_buffer(&device.host(), values.shape(), buffer).into())
    }
}

impl<E: Element> DeviceView<'_, E> {
    /// The same elements in another shape. Only a view of an [`Arc`] is copied for it.
    pub fn reshaped(self, shape: &[usize]) -> Result<Self> {
        let mut array = match self.array {
            Holder::Alone(array) => array,
            Holder::Shared(array) => array.try_clone()?,
        };
        array.reshape(shape)?;
        Ok(array.into())
    }

    /// This view if it is on `device`, and else a copy there.
    pub fn moved_to(self, device: &Device) -> Result<Self> {
        match self.array {
            Holder::Alone(array) => array.moved_to(device).map(Self::from),
            Holder::Shared(array) if array.device() == device => Ok(array.into()),
            Holder::Shared(array) => array.copied_to(device).map(Self::from),
        }
    }
}

impl<E> From<DeviceArray<E>> for DeviceView<'_, E> {
    fn from(array: DeviceArray<E>) -> Self {
        Self {
            array: Holder::Alone(array),
            memory: PhantomData,
        }
    }
}

impl<E> From<Arc<DeviceArray<E>>> for DeviceView<'_, E> {
    fn from(array: Arc<DeviceArray<E>>) -> Self {
        Self {
            array: Holder::Shared(array),
            memory: PhantomData,
        }
    }
}

impl<'a, E> From<&'a DeviceArray<E>> for DeviceView<'a, E> {
    fn from(array: &'a DeviceArray<E>) -> Self {
        array.view()
    }
}

impl<E> Deref for DeviceView<'_, E> {
    type Target = DeviceArray<E>;

    fn deref(&self) -> &DeviceArray<E> {
        match &self.array {
            Holder::Alone(array) => array,
            Holder::Shared(array) => array,
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, s};

    use super::*;
    use crate::DeviceKind;
    use crate::backend::testing::watched_devices;

    #[test]
    fn slices_hold_their_entries_and_are_copied_only_where_opencl_must() -> Result<()> {
        let gpus = watched_devices(|_| ()).into_iter().map(|watched| watched.0);
        for unlimited in gpus.chain([Device::cpu()]) {
            // Rows of 4096 bytes suit any alignment, and rows of 12 bytes none.
            for columns in [1024, 3] {
                let values = Array2::from_shape_fn((5, columns), |(i, j)| (2000 * i + j) as f32);
                let device = unlimited.with_memory_limit(1 << 20);
                let whole = DeviceArray::from_host(&device, &values)?;
                for range in [0..5, 0..2, 1..4, 4..5, 2..2] {
                    let part = whole.slice(range.clone())?;
                    assert_eq!(part.to_host()?, values.slice(s![range, ..]).into_dyn());
                }
                let may_copy = columns == 3 && device.info().kind == DeviceKind::OpenCl;
                assert!(may_copy || device.peak_bytes() == whole.bytes());

                // A kernel reads a slice of a slice.
                let (outer, mut sum) = (whole.slice(1..5)?, whole.sliced(0..2)?);
                sum.add(&*outer.slice(1..3)?)?;
                let expected = &values.slice(s![0..2, ..]) + &values.slice(s![2..4, ..]);
                assert_eq!(sum.to_host()?, expected.into_dyn());
                assert!(whole.slice(4..6).is_err());
            }
        }
        Ok(())
    }

    #[test]
    fn an_array_gets_its_shape_back_after_an_error() -> Result<()> {
        let mut array = DeviceArray::<f32>::zeros(&Device::cpu(), &[2, 3])?;
        let other = array.try_clone()?;
        assert!(array.with_shape(&[6], |flat| flat.add(&other)).is_err());
        assert_eq!(array.shape(), [2, 3]);
        Ok(())
    }

    #[test]
    fn a_result_for_the_host_keeps_its_memory() -> Result<()> {
        let mut array = DeviceArray::<f32>::host_zeros(&[2, 3])?;
        array.fill(7.0)?;
        let start = array.as_raw();
        let values = array.into_host()?;
        assert_eq!(values.as_ptr(), start.cast_const().cast());
        assert_eq!(values, Array2::from_elem((2, 3), 7.0).into_dyn());
        Ok(())
    }
}
