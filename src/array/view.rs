//! Read-only arrays whose memory may be borrowed.

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use ndarray::{ArrayView, Dimension};

use super::{Buffer, DeviceArray};
use crate::cpu::HostMemory;
use crate::{Device, Element, Result, Storable};

/// A [`DeviceArray`] that can only be read, and whose memory lives for `'a`: that of another array,
/// of a host array, or its own.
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
    pub(crate) fn view(&self) -> DeviceView<'_, E> {
        // SAFETY: the view keeps `self` borrowed, and never lends the alias mutably.
        let buffer = unsafe {
            match &self.buffer {
                Buffer::Host(memory) => Buffer::Host(HostMemory::alias(memory.as_slice())),
                Buffer::Gpu(memory) => Buffer::Gpu(memory.alias()),
            }
        };
        let alias = Self {
            device: self.device.clone(),
            shape: self.shape.clone(),
            buffer,
            element: PhantomData,
        };
        alias.into()
    }
}

impl<'a, E: Storable> DeviceView<'a, E> {
    /// The caller's values on the host of `device`. They are copied only if they have gaps.
    pub fn of_host<D: Dimension>(device: &Device, values: ArrayView<'a, E, D>) -> Result<Self> {
        let Some(slice) = values.to_slice() else {
            return DeviceArray::from_host(&device.host(), &values).map(Self::from);
        };
        let alias = DeviceArray {
            device: device.host(),
            shape: values.shape().to_vec(),
            // SAFETY: the view keeps the values borrowed, and never lends the alias mutably.
            buffer: Buffer::Host(unsafe { HostMemory::alias(bytemuck::cast_slice(slice)) }),
            element: PhantomData,
        };
        Ok(alias.into())
    }
}

impl<E: Element> DeviceView<'_, E> {
    /// The same elements in another shape.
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
