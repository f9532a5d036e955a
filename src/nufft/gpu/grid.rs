//! The kernels that clear a grid for spreading, and add its residue afterwards. All plans share them.

use std::sync::Arc;

use super::kernels::Sweep;
use super::source::shared_source;
use super::tiling::{Tiling, Y, Z};
use super::{count, wide};
use crate::Result;
use crate::backend::{Arg, Gpu, Kernel, template};
use crate::fft::gpu::{Layout, REACH_RUN};
use crate::scalar::Precision;

/// A thread clears 16 bytes in so many planes.
const CLEARED_PLANES: usize = 4;
const PACK_BYTES: usize = 16;

pub(super) struct GridKernels {
    tiling: Tiling,
    strides: [usize; 3],
    group_stride: usize,
    clear: Arc<Kernel>,
    add_residue: Arc<Kernel>,
}

impl GridKernels {
    pub fn load(gpu: &Gpu, precision: Precision, tiling: &Tiling, layout: &Layout) -> Result<Self> {
        let source = |entry| {
            shared_source(gpu.capabilities(), entry, precision)
                .define("CLEARED_PLANES", CLEARED_PLANES)
                .define("REACH_RUN", REACH_RUN)
                .include(template!("corners.h"))
                .include(template!("pell_item.h"))
                .include(template!("atomics.h"))
                .include(template!("pell_grid.cl"))
        };
        let kernels = gpu.kernels_together(&["clear_grid", "add_residue"].map(source))?;
        Ok(Self {
            tiling: *tiling,
            strides: tiling.strides(layout),
            group_stride: layout.group_stride,
            clear: kernels[0].clone(),
            add_residue: kernels[1].clone(),
        })
    }

    /// From plane to plane, and from group to group. Only general kernels read them, and their grids are small.
    pub fn strides(&self) -> Arg<'static> {
        Arg::value([self.strides[Z], self.group_stride].map(|stride| stride as u32))
    }

    /// Zeroes the sweep's groups, or as much of them as the matrix reaches.
    #[rustfmt::skip]
    pub fn clear(&self, sweep: &Sweep<'_>) -> Result<()> {
        let (shape, grid, reaches) = (&self.tiling.shape, &sweep.workspace.grid, sweep.matrix.reaches.as_ref());
        let plane = if shape.has(Z) { self.strides[Z] } else { self.group_stride };
        let (planes, packs) = (self.group_stride / plane, plane * shape.complex_bytes / PACK_BYTES);
        let period = reaches.map_or(0, |_| shape.cells[Z]);
        let tiles = packs.div_ceil(self.clear.group_size());
        let args = [grid.into(), wide(packs), count(tiles), count(planes), reaches.unwrap_or(grid).into(), count(period)];
        let per_grid = tiles * planes.div_ceil(CLEARED_PLANES);
        // SAFETY: the grid holds a sweep's groups, each a whole number of planes, and the reaches are those of a plane.
        unsafe { self.clear.launch(per_grid * sweep.coils.len().div_ceil(self.tiling.lanes), args) }
    }

    #[rustfmt::skip]
    pub fn add_residue(&self, sweep: &Sweep<'_>) -> Result<()> {
        let (lanes, width_z) = (self.tiling.lanes, self.tiling.shape.widths[Z]);
        let (work, workspace) = (&sweep.matrix.work, sweep.workspace);
        let args = [
            (&work.items).into(), (&work.crowds).into(), count(work.crowd_count), count(width_z),
            count(lanes), wide(self.strides[Y]), wide(self.strides[Z]), wide(self.group_stride),
            (&workspace.grid).into(), (&workspace.residue).into(),
        ];
        let groups = work.crowd_count * width_z * sweep.coils.len().div_ceil(lanes);
        // SAFETY: crowds lie within their items' tiles, and with crowds the workspace has a residue.
        unsafe { self.add_residue.launch(groups, args) }
    }
}
