//! Finding and launching the kernels of the array operations.

use std::sync::Arc;

use super::DeviceArray;
use super::number::SafeRange;
use crate::backend::{Arg, Gpu, Kernel, Source, Template, template};
use crate::scalar::sealed::Real as _;
use crate::{Element, Result, Storable};

pub(crate) const GROUP_SIZE: usize = 256;

/// The kernel `entry` of `file`, for elements `E` and factors `F`. Its group size is a power of two.
pub(crate) fn kernel<E: Element, F: Element>(
    gpu: &Gpu,
    file: Template,
    entry: &'static str,
) -> Result<Arc<Kernel>> {
    gpu.named_kernel::<DeviceArray<(E, F)>>(entry, |gpu| {
        source::<E, F>(file, entry, group_size(gpu, GROUP_SIZE))
    })
}

/// The largest power of two, up to `most`, that a work-group can have.
pub(crate) fn group_size(gpu: &Gpu, most: usize) -> usize {
    1 << gpu.capabilities().max_group_size.clamp(1, most).ilog2()
}

/// The source of a [`kernel`], for those that need more constants.
pub(crate) fn source<E: Element, F: Element>(
    file: Template,
    entry: &'static str,
    group_size: usize,
) -> Source {
    let precision = E::Real::PRECISION;
    let SafeRange { limit, rescale } = SafeRange::of(precision);
    Source::new(entry, precision, group_size)
        .flag("COMPLEX_ELEMENT", E::IS_COMPLEX)
        .flag("COMPLEX_FACTOR", F::IS_COMPLEX)
        .define("SAFE_LIMIT", precision.literal(limit))
        .define("RESCALE", precision.literal(rescale))
        .include(template!("array.h"))
        .include(file)
}

/// Runs the [`kernel`] on at least `threads` threads.
///
/// # Safety
/// As for [`Kernel::launch`].
pub(crate) unsafe fn launch<E: Element, F: Element, const N: usize>(
    gpu: &Gpu,
    file: Template,
    entry: &'static str,
    threads: usize,
    args: [Arg<'_>; N],
) -> Result<()> {
    let kernel = kernel::<E, F>(gpu, file, entry)?;
    // SAFETY: the caller vouches for the arguments.
    unsafe { kernel.launch(threads.div_ceil(kernel.group_size()), args) }
}

/// A kernel's `u64`.
pub(crate) fn size(value: usize) -> Arg<'static> {
    Arg::value(value as u64)
}

impl<E: Storable> DeviceArray<E> {
    /// The elements, as a kernel's pointer.
    pub(crate) fn pointer(&self) -> Result<Arg<'_>> {
        self.buffer.gpu().map(Arg::from)
    }

    /// The number of elements, as a kernel's `u64`.
    pub(crate) fn count(&self) -> Arg<'static> {
        size(self.len())
    }
}
