//! A plan's pELL kernels, and their launches. They serve any samples.

use std::ops::Range;
use std::sync::Arc;

use rayon::join;

use super::count;
use super::fixed_point::FixedPoint;
use super::grid::GridKernels;
use super::matrix::{Matrix, Sorted};
use super::reorder::{Reorder, Towards};
use super::runs::RunTeam;
use super::source::Sources;
use super::tuning::{Interpolation, Order, SortedCopy, Spreading, Tuning};
use super::workspace::Workspace;
use crate::Result;
use crate::backend::{Gpu, Kernel, Memory, Source};
use crate::fft::gpu::Layout;
use crate::nufft::Interleaving;
use crate::nufft::engine::Problem;
use crate::nufft::window::Polynomial;

pub(super) struct Kernels {
    tuning: Tuning,
    plain_run: usize,
    /// Absent in a plan that is only for the adjoint.
    interpolate: Option<Arc<Kernel>>,
    /// Present if it takes the place of `interpolate` for some orders.
    interpolate_runs: Option<Arc<Kernel>>,
    /// Present if `interpolate` may leave its results in sorted order.
    unsort: Option<Reorder>,
    /// Present if `spread` may take its values in sorted order.
    sort: Option<Reorder>,
    spread: Arc<Kernel>,
    /// Present if it takes the place of `spread` for scattered samples without crowds.
    spread_cells: Option<Arc<Kernel>>,
    grid: GridKernels,
    /// Present if work-groups add into the same cell in fixed point.
    fixed_point: Option<FixedPoint>,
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
    pub fn load<'a>(
        gpu: &'a Gpu,
        problem: &Problem,
        polynomials: &'a [Polynomial],
        tuning: &'a Tuning,
        layout: &'a Layout,
        interleaving: &'a Interleaving,
    ) -> Result<Self> {
        let (capabilities, precision) = (gpu.capabilities(), problem.precision);
        let sources = Sources::new(
            capabilities,
            problem,
            tuning,
            layout,
            polynomials,
            interleaving,
        );
        let load_if = |is_needed: bool, source: fn(&Sources<'a>) -> Source| {
            is_needed.then(|| gpu.kernel(&source(&sources))).transpose()
        };
        let for_runs = |team| gpu.kernel(&sources.interpolate_runs(&team));
        let ((interpolate, interpolate_runs), spread) = join(
            || {
                join(
                    || load_if(!problem.is_only_adjoint, Sources::interpolate),
                    || tuning.runs.map(for_runs).transpose(),
                )
            },
            || gpu.kernel(&sources.spread(problem.reproducible)),
        );
        let reorder = |copy, to| {
            let load = || Reorder::load(gpu, precision, layout.lanes, interleaving, to);
            (copy != SortedCopy::Never).then(load).transpose()
        };
        Ok(Self {
            tuning: *tuning,
            plain_run: problem.plain_run(),
            interpolate: interpolate?,
            interpolate_runs: interpolate_runs?,
            unsort: reorder(tuning.interpolation_copy, Towards::Caller)?,
            sort: reorder(tuning.spreading_copy, Towards::Sorted)?,
            spread: spread?,
            spread_cells: load_if(tuning.spreads_by_cells, Sources::spread_cells)?,
            grid: GridKernels::load(gpu, precision, &tuning.tiling, layout)?,
            fixed_point: problem
                .reproducible
                .then(|| FixedPoint::new(gpu, precision, layout, interleaving))
                .transpose()?,
        })
    }

    /// From the workspace's grid to the samples.
    #[rustfmt::skip]
    pub fn interpolate(&self, sweep: &Sweep<'_>) -> Result<()> {
        let Sweep { matrix: Matrix { sorted, work, order: kind, .. }, workspace, .. } = sweep;
        if let (Some(team), Some(kernel)) = (self.tuning.runs_for(*kind), &self.interpolate_runs) {
            return Self::interpolate_runs(&team, kernel, sweep);
        }
        let Sorted { order, places, rows, .. } = sorted;
        let unsort = self.unsort.as_ref().filter(|_| self.tuning.interpolation_copy.is_made(*kind));
        let (values, coils) = sweep.values(unsort.is_some());
        let order = if self.tuning.has_slots(*kind) { &sorted.slots } else { order };
        let args = [
            (&work.items).into(), order.into(), places.into(), rows.into(), count(sorted.samples),
            count(work.item_count), (&workspace.grid).into(),
            values.into(), count(coils.start), count(coils.end), count(unsort.is_some().into()), self.grid.strides(),
        ];
        let lanes = self.tuning.tiling.lanes;
        let groups_per_item = match self.tuning.interpolation {
            Interpolation::Tiled { parts, .. } => parts * coils.len().div_ceil(lanes),
            Interpolation::Tensor(team) => coils.len().div_ceil(team.coils),
            Interpolation::Plane | Interpolation::Cached => coils.len().div_ceil(lanes),
        };
        let kernel = self.interpolate.as_ref().expect("the plan is for both directions");
        // SAFETY: items lie within the sorted samples and the grid, which holds a sweep's groups.
        unsafe { kernel.launch(work.item_count * groups_per_item, args) }?;
        unsort.iter().try_for_each(|unsort| unsort.run(sweep))
    }

    #[rustfmt::skip]
    fn interpolate_runs(team: &RunTeam, kernel: &Kernel, sweep: &Sweep<'_>) -> Result<()> {
        let Sweep { matrix: Matrix { sorted, .. }, workspace, samples, coils } = sweep;
        let args = [
            (&sorted.runs).into(), (&sorted.run_starts).into(), (&sorted.run_rows).into(), count(sorted.samples),
            (&workspace.grid).into(), (*samples).into(), count(coils.start), count(coils.end),
        ];
        // SAFETY: for this order the sorter has located every run within the grid, which holds a sweep's groups.
        unsafe { kernel.launch(team.work_groups(sorted.samples, coils.len()), args) }
    }

    /// From the samples to the workspace's grid. `kernels/pell_spread.cl` counts on the order of these launches.
    pub fn spread(&self, sweep: &Sweep<'_>) -> Result<()> {
        self.grid.clear(sweep)?;
        match &self.fixed_point {
            None => {
                self.spread_items(sweep)?;
                self.grid.add_residue(sweep)
            }
            Some(sums) => {
                sums.bound(sweep)?;
                self.spread_items(sweep)?;
                sums.finish(sweep)
            }
        }
    }

    #[rustfmt::skip]
    fn spread_items(&self, sweep: &Sweep<'_>) -> Result<()> {
        let sort = self.sort.as_ref().filter(|_| self.tuning.spreading_copy.is_made(sweep.matrix.order));
        sort.iter().try_for_each(|sort| sort.run(sweep))?;
        let Sweep { matrix: Matrix { sorted, work, .. }, workspace, .. } = sweep;
        let Sorted { order, places, rows, .. } = sorted;
        let (values, coils) = sweep.values(sort.is_some());
        let args = [
            (&work.items).into(), order.into(), places.into(), rows.into(), count(sorted.samples),
            count(work.item_count), count(self.plain_run), (&workspace.exponents).into(),
            values.into(), count(coils.start), count(coils.end), count(sort.is_some().into()),
            (&workspace.grid).into(), (&workspace.residue).into(), self.grid.strides(),
        ];
        let at_once = match self.tuning.spreading {
            Spreading::Tiled(_) | Spreading::Plane => self.tuning.tiling.lanes,
            Spreading::Tensor(team) => team.coils,
        };
        let is_plain = sweep.matrix.order == Order::Scattered && work.crowd_count == 0;
        let kernel = self.spread_cells.as_ref().filter(|_| is_plain).unwrap_or(&self.spread);
        // SAFETY: items lie within the samples and the grid, which holds a sweep's groups. So does the
        // residue wherever an item is compensated or sums are in fixed point.
        unsafe { kernel.launch(work.item_count * coils.len().div_ceil(at_once), args) }
    }
}
