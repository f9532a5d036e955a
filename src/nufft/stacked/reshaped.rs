//! Shows a caller's array in another shape, without a copy.

use std::mem::{self, ManuallyDrop};

use crate::array::Buffer;
use crate::lock::Lender;
use crate::{Device, DeviceArray, Element, Result};

/// Arrays of one shape that borrow another's memory for the length of a call.
pub(super) struct Reshaped<E> {
    shape: Vec<usize>,
    shells: Lender<DeviceArray<E>>,
}

/// Gives a shell its own buffer back, also in a panic, so that the borrowed one is never dropped.
struct Loan<'a, E> {
    shell: &'a mut DeviceArray<E>,
    own: ManuallyDrop<Buffer>,
}

impl<E> Drop for Loan<'_, E> {
    fn drop(&mut self) {
        mem::swap(self.shell.buffer_mut(), &mut self.own);
    }
}

impl<E: Element> Reshaped<E> {
    pub fn new(device: &Device, shape: &[usize]) -> Result<Self> {
        Ok(Self {
            shape: shape.to_vec(),
            shells: Lender::new(vec![DeviceArray::hollow(device, shape)?], false),
        })
    }

    /// Calls `reader` with the elements of `array`, which are as many as this shape has.
    pub fn read(
        &self,
        array: &DeviceArray<E>,
        reader: impl FnOnce(&DeviceArray<E>) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: the reader cannot write.
        unsafe { self.lend(array, |shell| reader(shell)) }
    }

    /// As [`Reshaped::read`].
    ///
    /// # Safety
    /// `writer` may change the elements, but not replace the array or its buffer.
    pub unsafe fn write(
        &self,
        array: &mut DeviceArray<E>,
        writer: impl FnOnce(&mut DeviceArray<E>) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: the array is borrowed exclusively, and the caller vouches for the rest.
        unsafe { self.lend(array, writer) }
    }

    /// # Safety
    /// `borrower` must leave the buffer in place, and write only if nothing else can reach `array`.
    unsafe fn lend(
        &self,
        array: &DeviceArray<E>,
        borrower: impl FnOnce(&mut DeviceArray<E>) -> Result<()>,
    ) -> Result<()> {
        let make = || DeviceArray::hollow(array.device(), &self.shape);
        self.shells.lend(make, |shell| {
            assert_eq!(shell.len(), array.len());
            // SAFETY: a buffer only points to its memory. The loan ends while `array` is borrowed,
            // and leaves this second pointer where it is never dropped.
            let mut own = ManuallyDrop::new(unsafe { std::ptr::read(array.buffer()) });
            mem::swap(shell.buffer_mut(), &mut own);
            borrower(Loan { shell, own }.shell)
        })
    }
}
