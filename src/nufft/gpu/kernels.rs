//! A plan's pELL kernels, and their launches. They serve any samples.

use std::ops::Range;
use std::sync::Arc;

use rayon::join;

use super::fixed_point::FixedPoint;
use super::matrix::{Matrix, Sorted};
use super::reorder::{Order, Reorder};
use super::source::Sources;
use super::tiling::{Y, Z};
use super::tuning::Tuning;
use super::workspace::Workspace;
use super::{count, wide};
use crate::Result;
use crate::backend::{Gpu, Kernel, Memory};
use crate::fft::gpu::Layout;
use crate::nufft::Interleaving;
use crate::nufft::engine::Problem;
use crate::nufft::rows::Rows;

pub(super) struct Kernels {
    lanes: usize,
    width_z: usize,
    strides: [usize; 3],
    group_stride: usize,
    plain_run: usize,
    interpolate: Arc<Kernel>,
    parts: usize,
    /// Present if `interpolate` leaves its results in sorted order.
    unsort: Option<Reorder>,
    /// Present if `spread` takes its values in sorted order.
    sort: Option<Reorder>,
    spread: Arc<Kernel>,
    sums: Sums,
}

/// How work-groups add into the same cell, and what that takes besides the spreading kernel.
enum Sums {
    Floating { add_residue: Arc<Kernel> },
    Fixed(FixedPoint),
}

/// The operands of one sweep over some coils.
pub(super) struct Sweep<'a> {
    pub matrix: &'a Matrix,
    pub workspace: &'a Workspace,
    pub samples: &'a Memory,
    pub coils: Range<usize>,
}

impl Sweep<'_> {
    /// The array that a pELL kernel works on, and the sweep's coils in it.
    fn values(&self, in_sorted_order: bool) -> (&Memory, Range<usize>) {
        if in_sorted_order {
            (&self.workspace.sorted_samples, 0..self.coils.len())
        } else {
            (self.samples, self.coils.clone())
        }
    }
}

impl Kernels {
    pub fn load(
        gpu: &Gpu,
        problem: &Problem,
        rows: &Rows<'_>,
        tuning: &Tuning,
        layout: &Layout,
        interleaving: &Interleaving,
    ) -> Result<Self> {
        let (capabilities, precision) = (gpu.capabilities(), problem.precision);
        let sources = Sources::new(capabilities, precision, tuning, layout, rows, interleaving);
        let [interpolate, spread] = [sources.interpolate(), sources.spread(problem.reproducible)];
        let (interpolate, spread) = join(|| gpu.kernel(&interpolate), || gpu.kernel(&spread));
        let reorder = |wanted: bool, to| {
            let load = || Reorder::load(gpu, precision, layout.lanes, interleaving, to);
            wanted.then(load).transpose()
        };
        Ok(Self {
            lanes: layout.lanes,
            width_z: tuning.tiling.shape.widths[Z],
            strides: tuning.tiling.strides(layout),
            group_stride: layout.group_stride,
            plain_run: problem.plain_run(),
            interpolate: interpolate?,
            parts: tuning.parts,
            unsort: reorder(tuning.interpolates_sorted, Order::Callers)?,
            sort: reorder(tuning.spreads_sorted, Order::Sorted)?,
            spread: spread?,
            sums: if problem.reproducible {
                Sums::Fixed(FixedPoint::new(gpu, precision, layout, interleaving)?)
            } else {
                Sums::Floating {
                    add_residue: gpu.kernel(&sources.add_residue())?,
                }
            },
        })
    }

    /// From the workspace's grid to the samples.
    #[rustfmt::skip]
    pub fn interpolate(&self, sweep: &Sweep<'_>) -> Result<()> {
        let Sweep { matrix: Matrix { sorted, work, .. }, workspace, .. } = sweep;
        let Sorted { order, places, rows, .. } = sorted;
        let (values, coils) = sweep.values(self.unsort.is_some());
        let args = [
            (&work.items).into(), order.into(), places.into(), rows.into(), count(sorted.samples),
            count(work.item_count), (&workspace.grid).into(),
            values.into(), count(coils.start), count(coils.end),
        ];
        let groups = self.parts * work.item_count * coils.len().div_ceil(self.lanes);
        // SAFETY: items lie within the sorted samples and the grid, which holds a sweep's groups.
        unsafe { self.interpolate.launch(groups, args) }?;
        self.unsort.iter().try_for_each(|unsort| unsort.run(sweep))
    }

    /// From the samples to the workspace's grid, which must be clear.
    pub fn spread(&self, sweep: &Sweep<'_>) -> Result<()> {
        match &self.sums {
            Sums::Floating { add_residue } => {
                self.spread_items(sweep)?;
                self.add_residue(add_residue, sweep)
            }
            Sums::Fixed(sums) => {
                sums.bound(sweep)?;
                self.spread_items(sweep)?;
                sums.finish(sweep)
            }
        }
    }

    #[rustfmt::skip]
    fn spread_items(&self, sweep: &Sweep<'_>) -> Result<()> {
        self.sort.iter().try_for_each(|sort| sort.run(sweep))?;
        let Sweep { matrix: Matrix { sorted, work, .. }, workspace, .. } = sweep;
        let Sorted { order, places, rows, .. } = sorted;
        let (values, coils) = sweep.values(self.sort.is_some());
        let args = [
            (&work.items).into(), order.into(), places.into(), rows.into(), count(sorted.samples),
            count(work.item_count), count(self.plain_run), (&workspace.exponents).into(),
            values.into(), count(coils.start), count(coils.end),
            (&workspace.grid).into(), (&workspace.residue).into(),
        ];
        // SAFETY: items lie within the samples and the grid, which holds a sweep's groups. So does the
        // residue wherever an item is compensated or sums are in fixed point.
        unsafe { self.spread.launch(work.item_count * coils.len().div_ceil(self.lanes), args) }
    }

    #[rustfmt::skip]
    fn add_residue(&self, kernel: &Kernel, sweep: &Sweep<'_>) -> Result<()> {
        let Sweep { matrix: Matrix { work, .. }, workspace, coils, .. } = sweep;
        let args = [
            (&work.items).into(), (&work.crowds).into(), count(work.crowd_count), count(self.width_z),
            count(self.lanes), wide(self.strides[Y]), wide(self.strides[Z]), wide(self.group_stride),
            (&workspace.grid).into(), (&workspace.residue).into(),
        ];
        let groups = work.crowd_count * self.width_z * coils.len().div_ceil(self.lanes);
        // SAFETY: crowds lie within their items' tiles, and with crowds the workspace has a residue.
        unsafe { kernel.launch(groups, args) }
    }
}
