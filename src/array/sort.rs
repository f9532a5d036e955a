//! Sorting the lines along one axis.

use std::cmp::Ordering;
use std::sync::Arc;

use rayon::prelude::*;

use super::DeviceArray;
use super::host::TASK;
use super::launch::{GROUP_SIZE, group_size, size};
use crate::backend::{Arg, Gpu, Kernel, Source, template};
use crate::cpu::{Disjoint, zeroed_vec};
use crate::{Error, Real, Result};

/// A thread holds 16 keys.
const HELD_BITS: u32 = 4;

/// An array seen as `count` lines of `length` elements, which lie `stride` apart.
#[derive(Clone, Copy)]
pub(super) struct Lines {
    pub count: usize,
    pub length: usize,
    pub stride: usize,
}

impl Lines {
    pub fn along(shape: &[usize], axis: usize) -> Result<Self> {
        let Some(&length) = shape.get(axis) else {
            return Err(Error::invalid(
                "axis",
                axis,
                format_args!("below {}", shape.len()),
            ));
        };
        let stride = shape[axis + 1..].iter().product();
        Ok(Self {
            count: shape[..axis].iter().product::<usize>() * stride,
            length,
            stride,
        })
    }

    pub fn whole(length: usize) -> Self {
        Self {
            count: 1,
            length,
            stride: 1,
        }
    }

    pub fn offsets(self, line: usize) -> impl Iterator<Item = usize> {
        let first = line / self.stride * self.length * self.stride + line % self.stride;
        (0..self.length).map(move |position| first + position * self.stride)
    }

    /// How many make one task on the host.
    pub fn per_task(self) -> usize {
        TASK.div_ceil(self.length.max(1))
    }

    /// A kernel's `Line`.
    pub fn shape(self) -> Arg<'static> {
        Arg::value([self.length as u64, self.stride as u64])
    }
}

/// Ascending, with -0 before 0, and a NaN of either sign last.
pub(super) fn ascending<T: Real>(a: &T, b: &T) -> Ordering {
    const NEGATIVE_NANS: u64 = (1 << 52) - 1;
    let key = |value: &T| {
        let bits = value.exact().to_bits();
        (bits ^ ((bits as i64 >> 63) as u64 | 1 << 63)).wrapping_sub(NEGATIVE_NANS)
    };
    key(a).cmp(&key(b))
}

fn sort_on_host<T: Real>(values: &mut [T], lines: Lines) -> Result<()> {
    if lines.stride == 1 {
        let rows = values.par_chunks_mut(lines.length);
        rows.with_min_len(lines.per_task())
            .for_each(|row| row.par_sort_unstable_by(ascending));
        return Ok(());
    }
    let values = Disjoint::new(values);
    // SAFETY: lines share no element, and each is one task's.
    let at = |offset| unsafe { &mut values.part(offset, 1)[0] };
    let firsts = (0..lines.count).into_par_iter().step_by(lines.per_task());
    firsts.try_for_each(|first| {
        let mut copy = zeroed_vec::<T>(lines.length)?;
        for line in first..lines.count.min(first + lines.per_task()) {
            for (to, offset) in copy.iter_mut().zip(lines.offsets(line)) {
                *to = *at(offset);
            }
            copy.sort_unstable_by(ascending);
            for (&from, offset) in copy.iter().zip(lines.offsets(line)) {
                *at(offset) = from;
            }
        }
        Ok(())
    })
}

/// Its work-group's keys take at most half of the local memory.
pub(super) fn kernel<T: Real>(gpu: &Gpu, entry: &'static str, lines: Lines) -> Result<Arc<Kernel>> {
    let source = |gpu: &Gpu| {
        let fitting = gpu.capabilities().local_bytes / 2 / (size_of::<T>() << HELD_BITS);
        Source::new(
            entry,
            T::PRECISION,
            group_size(gpu, fitting.clamp(1, GROUP_SIZE)),
        )
        .define("HELD_BITS", HELD_BITS)
        .flag("IN_TILE", entry == "sort_tiles")
        .flag("STRIDED", lines.stride > 1)
        .include(template!("array_sort.cl"))
    };
    if lines.stride > 1 {
        gpu.named_kernel::<(Lines, T)>(entry, source)
    } else {
        gpu.named_kernel::<T>(entry, source)
    }
}

fn sort_on_gpu<T: Real>(gpu: &Gpu, x: &DeviceArray<T>, lines: Lines) -> Result<()> {
    let tiles = kernel::<T>(gpu, "sort_tiles", lines)?;
    let tile_bits = tiles.group_size().ilog2() + HELD_BITS;
    let bits = lines.length.next_power_of_two().ilog2().max(HELD_BITS);
    let (x, count, shape) = (x.pointer()?, size(lines.count), lines.shape());
    let launch = |kernel: &Kernel, bit: u32, flag: bool| {
        let groups = (lines.count << bits).div_ceil(kernel.group_size() << HELD_BITS);
        let [bits, bit, flag] = [bits, bit, flag.into()].map(Arg::value);
        // SAFETY: both kernels touch only the elements of the lines, and no level in a tile exceeds it.
        unsafe { kernel.launch(groups, [x, count, shape, bits, bit, flag]) }
    };
    launch(&tiles, bits.min(tile_bits), false)?;
    for level in tile_bits + 1..=bits {
        let across = kernel::<T>(gpu, "sort_across_tiles", lines)?;
        for top in (tile_bits + 1..=level).rev().step_by(HELD_BITS as usize) {
            launch(&across, top - HELD_BITS, top == level)?;
        }
        launch(&tiles, tile_bits, true)?;
    }
    Ok(())
}

impl<T: Real> DeviceArray<T> {
    /// Sorts all elements into ascending row-major order, with -0 before 0, and NaN last.
    ///
    /// # Errors
    /// [Those of every operation](Self#operations).
    pub fn sort(&mut self) -> Result<()> {
        self.sort_lines(Lines::whole(self.len()))
    }

    /// Sorts each line along `axis` by itself: in a matrix, 0 sorts the columns and 1 the rows.
    /// On the CPU, each thread copies a line unless the axis is the last.
    ///
    /// ```
    /// use larmor::{Device, DeviceArray, ndarray::array};
    ///
    /// let mut x = DeviceArray::from_host(&Device::cpu(), &array![[3.0f32, 1.0], [2.0, 4.0]])?;
    /// x.sort_axis(0)?;
    /// assert_eq!(x.to_host()?, array![[2.0, 1.0], [3.0, 4.0]].into_dyn());
    /// # Ok::<(), larmor::Error>(())
    /// ```
    ///
    /// # Errors
    /// [Those of every operation](Self#operations), [`Error::InvalidArgument`] if there is no
    /// such axis, or [`Error::OutOfMemory`] for the copies.
    pub fn sort_axis(&mut self, axis: usize) -> Result<()> {
        self.sort_lines(Lines::along(&self.shape, axis)?)
    }

    pub(super) fn sort_lines(&mut self, lines: Lines) -> Result<()> {
        match self.device.gpu() {
            _ if self.is_empty() || lines.length == 1 => Ok(()),
            Some(gpu) => sort_on_gpu(gpu, self, lines),
            None => sort_on_host(self.host_mut()?, lines),
        }
    }
}
