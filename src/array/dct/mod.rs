//! Shrinking the DCT of every small block of an image. [`SlidingDct`](crate::solve::SlidingDct) has the
//! formulas.

mod host;

use std::sync::Arc;

use super::DeviceArray;
use super::launch::source;
use crate::backend::{Arg, Gpu, Kernel, template};
use crate::error::bounded_product;
use crate::{Complex, Real, Result};

/// The threads at each end of a work-group that write no pixel, and the rows that a walk reads before its own.
const RING: usize = 3;
/// The columns that a work-group takes.
const WIDTH: usize = 64;
/// The work-groups of a volume that a compute unit has registers for.
const RESIDENT_GROUPS: usize = 2;
/// The most rows that one walk writes.
const LONGEST_RUN: usize = 96;
/// In local memory, for each thread.
const SHARED_VALUES: usize = 13;

/// An array seen as `[outer, depth, inner, rows, columns]`. Blocks span the rows and the columns, and
/// any depth.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DctLayout {
    pub depth: usize,
    pub inner: usize,
    pub rows: usize,
    pub columns: usize,
    /// Multiplies the threshold of the coefficients that change along the depth.
    pub depth_weight: f64,
}

impl<T: Real> DeviceArray<Complex<T>> {
    pub(crate) fn load_dct_kernel(&self, layout: DctLayout) -> Result<()> {
        if let Some(gpu) = self.device.gpu() {
            kernel_for::<T>(gpu, layout)?;
        }
        Ok(())
    }

    /// Sets this to `x` with its blocks shrunk. `threshold` has a finite reciprocal.
    pub(crate) fn assign_shrunk_dct(
        &mut self,
        x: &Self,
        layout: DctLayout,
        threshold: T,
    ) -> Result<()> {
        self.check_same("x", x)?;
        let area = layout.rows * layout.columns;
        assert!(
            self.len()
                .is_multiple_of(layout.depth * layout.inner * area)
        );
        let Some(gpu) = self.device.gpu() else {
            host::shrink(self.host_mut()?, x.host()?, layout, threshold);
            return Ok(());
        };
        let (kernel, frequencies) = kernel_for::<T>(gpu, layout)?;
        let images = self.len() / area / layout.depth;
        let own_columns = kernel.group_size() / frequencies - 2 * RING;
        let at_once = gpu.capabilities().compute_units * RESIDENT_GROUPS * 3 / frequencies;
        let lengths = [layout.depth, layout.inner, layout.rows, layout.columns];
        for phase in 0..frequencies {
            let planes = (layout.depth + frequencies - 1 - phase).div_ceil(frequencies);
            let walks = |run: usize| images * planes * layout.rows.div_ceil(run);
            let groups = |run| (walks(run) * (layout.columns + 2 * RING)).div_ceil(own_columns);
            let steps = |&run: &usize| groups(run).div_ceil(at_once) * (run + RING + 1);
            let run = (1..=LONGEST_RUN).min_by_key(steps).unwrap_or(1);
            let count = bounded_product("the rows to shrink", [walks(run)], u32::MAX as usize)?;
            let args = [
                self.pointer()?,
                x.pointer()?,
                Arg::value(lengths.map(|length| length as u32)),
                Arg::value([run, layout.rows.div_ceil(run), phase, planes].map(|n| n as u32)),
                Arg::value(count as u32),
                Arg::value(threshold),
                Arg::value(T::rounded(layout.depth_weight)),
            ];
            // SAFETY: both arrays have the layout, and the kernel mirrors each index into it.
            unsafe { kernel.launch(groups(run), args)? };
        }
        Ok(())
    }
}

/// With the number of frequencies that its blocks have along the depth.
fn kernel_for<T: Real>(gpu: &Gpu, layout: DctLayout) -> Result<(Arc<Kernel>, usize)> {
    if layout.depth > 1 {
        Ok((kernel::<T, 3>(gpu)?, 3))
    } else {
        Ok((kernel::<T, 1>(gpu)?, 1))
    }
}

fn kernel<T: Real, const FREQUENCIES: usize>(gpu: &Gpu) -> Result<Arc<Kernel>> {
    gpu.named_kernel::<[T; FREQUENCIES]>("shrink_dct", |gpu| {
        let capabilities = gpu.capabilities();
        let fitting = capabilities.local_bytes / (SHARED_VALUES * size_of::<Complex<T>>());
        let width = WIDTH.min(fitting.min(capabilities.max_group_size) / FREQUENCIES);
        source::<Complex<T>, T>(template!("array_dct.cl"), "shrink_dct", width * FREQUENCIES)
            .define("FREQUENCIES", FREQUENCIES)
    })
}
