//! Medians and quantiles.

use rayon::prelude::*;

use super::DeviceArray;
use super::launch::size;
use super::sort::{Lines, ascending, kernel};
use crate::backend::Arg;
use crate::cpu::zeroed_vec;
use crate::{Error, Real, Result};

/// Reorders `numbers`, which hold no NaN.
fn select<T: Real>(numbers: &mut [T], share: f64) -> T {
    let Some(last) = numbers.len().checked_sub(1) else {
        return T::nan();
    };
    let place = share * last as f64;
    let (_, &mut below, rest) = numbers.select_nth_unstable_by(place as usize, ascending);
    match (place.fract(), rest.iter().copied().reduce(T::min)) {
        (fraction, Some(above)) if fraction > 0.0 && above != below => {
            T::rounded(below.exact() * (1.0 - fraction) + above.exact() * fraction)
        }
        _ => below,
    }
}

fn select_on_host<T: Real>(out: &mut [T], values: &[T], lines: Lines, share: f64) -> Result<()> {
    let tasks = out.par_chunks_mut(lines.per_task()).enumerate();
    tasks.try_for_each(|(task, out)| {
        let mut numbers = zeroed_vec(lines.length)?;
        for (line, quantile) in (task * lines.per_task()..).zip(out) {
            let line = lines.offsets(line).map(|offset| values[offset]);
            numbers.clear();
            numbers.extend(line.filter(|value| !value.is_nan()));
            *quantile = select(&mut numbers, share);
        }
        Ok(())
    })
}

impl<T: Real> DeviceArray<T> {
    /// The value that a `share` of the elements lie below, from 0 for the least to 1 for the
    /// greatest, interpolated linearly. NaNs do not count, and without any number it is NaN, as
    /// in NumPy's `nanquantile`. It works on a copy, and waits for queued work.
    ///
    /// ```
    /// use larmor::{Device, DeviceArray, ndarray::array};
    ///
    /// let x = DeviceArray::from_host(&Device::cpu(), &array![4.0, f32::NAN, 1.0, 2.0])?;
    /// assert_eq!((x.median()?, x.quantile(0.75)?), (2.0, 3.0));
    /// # Ok::<(), larmor::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] unless `share` is from 0 to 1, or [`Error::OutOfMemory`].
    pub fn quantile(&self, share: f64) -> Result<T> {
        let mut value = [T::zero()];
        let quantile = self.quantiles(Lines::whole(self.len()), &[], share)?;
        quantile.buffer.read(&mut value)?;
        Ok(value[0])
    }

    /// The [quantile](Self::quantile) of each line along `axis`, in an array without that axis.
    ///
    /// # Errors
    /// As for [`Self::quantile`], and [`Error::InvalidArgument`] if there is no such axis.
    pub fn quantile_axis(&self, axis: usize, share: f64) -> Result<Self> {
        let lines = Lines::along(&self.shape, axis)?;
        self.quantiles(
            lines,
            &[&self.shape[..axis], &self.shape[axis + 1..]].concat(),
            share,
        )
    }

    /// The [quantile](Self::quantile) at one half.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`].
    pub fn median(&self) -> Result<T> {
        self.quantile(0.5)
    }

    /// The median of each line along `axis`.
    ///
    /// # Errors
    /// As for [`Self::quantile_axis`].
    pub fn median_axis(&self, axis: usize) -> Result<Self> {
        self.quantile_axis(axis, 0.5)
    }

    fn quantiles(&self, lines: Lines, shape: &[usize], share: f64) -> Result<Self> {
        if !(0.0..=1.0).contains(&share) {
            return Err(Error::invalid("share", share, "from 0 to 1"));
        }
        let mut out = Self::unwritten(&self.device, shape)?;
        let Some(gpu) = self.device.gpu() else {
            let _copy = self.device.claim_on_host(lines.length * size_of::<T>())?;
            select_on_host(out.host_mut()?, self.host()?, lines, share)?;
            return Ok(out);
        };
        let mut sorted = self.try_clone()?;
        sorted.sort_lines(lines)?;
        // Counted from the nearer end, as a share of 1 has no 64-bit fraction.
        let (nearer, from_end) = (share.min(1.0 - share), u32::from(share > 0.5));
        let fraction = Arg::value((nearer * 2f64.powi(64)) as u64);
        let pick = kernel::<T>(gpu, "quantile", lines)?;
        #[rustfmt::skip]
        let args = [
            out.pointer()?, sorted.pointer()?, size(lines.count), lines.shape(),
            fraction, Arg::value(from_end),
        ];
        // SAFETY: `out` has an element for each line, and the kernel reads only within a line.
        unsafe { pick.launch(lines.count.div_ceil(pick.group_size()), args)? };
        Ok(out)
    }
}
