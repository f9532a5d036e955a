//! Copies between an array and a run of a longer one's elements.

use super::DeviceArray;
use super::host::update_with;
use super::launch::{launch, size};
use crate::backend::template;
use crate::{Element, Error, Result};

pub(super) fn check_run(start: usize, part: usize, whole: usize) -> Result<()> {
    if start.checked_add(part).is_some_and(|end| end <= whole) {
        return Ok(());
    }
    let expected = format_args!("such that {part} elements from there lie among {whole}");
    Err(Error::invalid("start", start, expected))
}

impl<E: Element> DeviceArray<E> {
    /// `self[i] = whole[start + i]` in row-major indices, whatever the shapes. Entry `c` of a batch
    /// begins at `c * self.len()`.
    ///
    /// ```
    /// use larmor::{Device, DeviceArray, ndarray::array};
    ///
    /// let mut whole = DeviceArray::from_host(&Device::cpu(), &array![[1.0f32, 2.0], [3.0, 4.0]])?;
    /// let mut row = DeviceArray::zeros(whole.device(), &[2])?;
    /// row.assign_part(&whole, 2)?;
    /// whole.set_part(&row, 0)?;
    /// assert_eq!(whole.to_host()?, array![[3.0, 4.0], [3.0, 4.0]].into_dyn());
    /// # Ok::<(), larmor::Error>(())
    /// ```
    ///
    /// # Errors
    /// [Those of every operation](Self#operations), or [`Error::InvalidArgument`] if `whole` ends
    /// too soon.
    pub fn assign_part(&mut self, whole: &Self, start: usize) -> Result<()> {
        self.device.check_holds("whole", &whole.device)?;
        check_run(start, self.len(), whole.len())?;
        // SAFETY: the run lies in both arrays.
        unsafe { self.copy_run(0, whole, start, self.len()) }
    }

    /// The reverse of [`Self::assign_part`]: `self[start + i] = part[i]`. The rest stays as it is.
    ///
    /// # Errors
    /// As for [`Self::assign_part`].
    pub fn set_part(&mut self, part: &Self, start: usize) -> Result<()> {
        self.device.check_holds("part", &part.device)?;
        check_run(start, part.len(), self.len())?;
        // SAFETY: the run lies in both arrays.
        unsafe { self.copy_run(start, part, 0, part.len()) }
    }

    /// # Safety
    /// `self` must hold `count` elements from `to` on, and `x` from `from` on.
    pub(super) unsafe fn copy_run(
        &mut self,
        to: usize,
        x: &Self,
        from: usize,
        count: usize,
    ) -> Result<()> {
        let Some(gpu) = self.device.gpu() else {
            let source = &x.host()?[from..][..count];
            update_with(&mut self.host_mut()?[to..][..count], source, |_, x| x);
            return Ok(());
        };
        let args = [
            self.pointer()?,
            size(to),
            x.pointer()?,
            size(from),
            size(count),
        ];
        // SAFETY: the caller vouches for the run.
        unsafe { launch::<E, E, _>(gpu, template!("array_linear.cl"), "copy_part", count, args) }
    }
}
