//! Makes the matrix from the caller's points, on the device.
//!
//! A survey counts the samples of each key and cuts them into items, in memory of its own. Only then,
//! with the points known to be good and all memory at hand, does the sort overwrite the matrix.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::count;
use super::geometry::{AxisGeometry, TURN_WORDS, WHOLE_TURN_WORDS, geometry};
use super::group::CACHED_BYTES_PER_UNIT;
use super::matrix::{CROWD_BYTES, ITEM_BYTES, Matrix, Work};
use super::points::Unsorted;
use super::prefix_sum::{MAX_CHUNKS, PrefixSum};
use super::runs::RUN_LENGTH;
use super::source::shared_source;
use super::tiling::{Tiling, WARP, Z};
use super::tuning::{Interpolation, Order, Tuning};
use crate::backend::{Arg, Capabilities, Gpu, Kernel, Memory, template};
use crate::fft::gpu::{Layout, REACH_RUN};
use crate::nufft::engine::Problem;
use crate::scalar::Precision;
use crate::{Result, Units};

/// One pass of the merge sort makes runs this many times as long.
const MERGED_RUNS: usize = 32;

/// One in so many samples is probed for whether the order follows lines. It is prime, so as to divide no readout.
const PROBE_SPACING: usize = 257;

/// With more, interpolation would store its values in runs that are too short. `assign_slots` counts each in one of 8 bytes.
const MAX_BUCKETS: usize = 8;

/// A work-group lists the runs of so many sorted samples.
const LISTED: usize = 1024;

/// One in so many samples is in an item of half the length.
const SHORT_ITEMS_DIVISOR: usize = 8;

/// As in `kernels/pell_geometry.h`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Summary {
    has_bad_point: u32,
    item_count: u32,
    crowd_count: u32,
    fullest_box: u32,
    neighbours: u32,
    short_steps: u32,
    listed_runs: u32,
    taken_slots: [u32; MAX_BUCKETS],
}

/// Proof that the points are good, and that the sorter has counted them.
pub(super) struct Survey {
    summary: Summary,
    pub order: Order,
}

impl Survey {
    pub fn has_crowds(&self) -> bool {
        self.summary.crowd_count > 0
    }
}

pub(super) struct Sorter {
    tuning: Tuning,
    strides: [usize; 3],
    /// How many samples of one coil fill a quarter of the cache.
    cached_samples: usize,
    kernels: Kernels,
    prefix_sum: PrefixSum,
    geometry: Memory,
    /// Those that `geometry` is for.
    units: Option<Units>,
    bounds: Memory,
    first_items: Memory,
    summary: Memory,
    /// The survey's items, which change places with the matrix's.
    work: Work,
}

struct Kernels {
    count_keys: Arc<Kernel>,
    count_items: Arc<Kernel>,
    write_items: Arc<Kernel>,
    scatter: Arc<Kernel>,
    merge_runs: Arc<Kernel>,
    gather_rows: Arc<Kernel>,
    /// These are loaded for the plans that need them.
    probe_order: Option<Arc<Kernel>>,
    locate_runs: Option<Arc<Kernel>>,
    assign_slots: Option<Arc<Kernel>>,
    find_reaches: Option<Arc<Kernel>>,
}

impl Kernels {
    fn load(gpu: &Gpu, precision: Precision, tuning: &Tuning) -> Result<Self> {
        let source = |entry, precision| {
            shared_source(gpu.capabilities(), entry, precision)
                .define("TURN_WORDS", TURN_WORDS)
                .define("WHOLE_TURN_WORDS", WHOLE_TURN_WORDS)
                .define("MERGED_RUNS", MERGED_RUNS)
                .define("PROBE_SPACING", PROBE_SPACING)
                .define("MAX_BUCKETS", MAX_BUCKETS)
                .define("WARP", WARP)
                .define("RUN_LENGTH", RUN_LENGTH)
                .define("LISTED", LISTED)
                .define("REACH_RUN", REACH_RUN)
                .include(template!("corners.h"))
                .include(template!("pell_item.h"))
                .include(template!("pell_geometry.h"))
                .include(template!("pell_locate.h"))
                .include(template!("pell_sort.cl"))
                .include(template!("pell_cut.cl"))
        };
        // Only the rows are reals, so both precisions share the other kernels.
        let shared = [
            "count_keys",
            "count_items",
            "write_items",
            "scatter",
            "merge_runs",
        ];
        let (shared, gather_rows) = rayon::join(
            || gpu.kernels_together(&shared.map(|entry| source(entry, Precision::Single))),
            || gpu.kernel(&source("gather_rows", precision)),
        );
        let shared = shared?;
        let [count_keys, count_items, write_items, scatter, merge_runs] =
            std::array::from_fn(|entry| shared[entry].clone());
        let load_if = |is_needed: bool, entry, precision| {
            is_needed
                .then(|| gpu.kernel(&source(entry, precision)))
                .transpose()
        };
        Ok(Self {
            count_keys,
            count_items,
            write_items,
            scatter,
            merge_runs,
            gather_rows: gather_rows?,
            probe_order: load_if(tuning.depends_on_order(), "probe_order", Precision::Single)?,
            locate_runs: load_if(tuning.runs.is_some(), "locate_runs", precision)?,
            find_reaches: load_if(tuning.skips_corners, "find_reaches", Precision::Single)?,
            assign_slots: load_if(
                tuning.has_slots(Order::Scattered),
                "assign_slots",
                Precision::Single,
            )?,
        })
    }
}

/// Launches a thread for each of `threads` things.
///
/// # Safety
/// As for [`Kernel::launch`].
unsafe fn for_each<const N: usize>(
    kernel: &Kernel,
    threads: usize,
    args: [Arg<'_>; N],
) -> Result<()> {
    // SAFETY: the caller vouches for the arguments.
    unsafe { kernel.launch(threads.div_ceil(kernel.group_size()), args) }
}

/// Each box may end in a partial item, and the first samples are in items of half the length.
fn most_items(tiling: &Tiling, problem: &Problem, item_samples: usize) -> usize {
    let boxes = (tiling.keys() / tiling.steps[Z]).min(problem.samples);
    boxes + (problem.samples + problem.samples / SHORT_ITEMS_DIVISOR) / item_samples
}

impl Sorter {
    /// The most that a sorter and the work that it cuts take.
    pub fn bytes(capabilities: &Capabilities, problem: &Problem, tiling: &Tiling) -> usize {
        let item_samples = tiling.item_samples(capabilities, problem);
        let bounds = tiling.keys() + tiling.keys() / tiling.steps[Z] + 2;
        (bounds + MAX_CHUNKS) * size_of::<u32>()
            + size_of::<([AxisGeometry; 3], Summary)>()
            + most_items(tiling, problem, item_samples) * (ITEM_BYTES + CROWD_BYTES)
    }

    pub fn new(gpu: &Gpu, precision: Precision, tuning: &Tuning, layout: &Layout) -> Result<Self> {
        let tiling = &tuning.tiling;
        let (kernels, prefix_sum) = rayon::join(
            || Kernels::load(gpu, precision, tuning),
            || PrefixSum::new(gpu),
        );
        let bounds_of = |things: usize| gpu.allocate((things + 1) * size_of::<u32>());
        Ok(Self {
            tuning: *tuning,
            strides: tiling.strides(layout),
            cached_samples: CACHED_BYTES_PER_UNIT * gpu.capabilities().compute_units
                / 4
                / precision.complex_bytes(),
            kernels: kernels?,
            prefix_sum: prefix_sum?,
            geometry: gpu.allocate(size_of::<[AxisGeometry; 3]>())?,
            units: None,
            bounds: bounds_of(tiling.keys())?,
            first_items: bounds_of(tiling.keys() / tiling.steps[Z])?,
            summary: gpu.allocate(size_of::<Summary>())?,
            work: Work::allocate(gpu, 0)?,
        })
    }

    /// `None` if a coordinate is not finite, or no index where it has to be one. It waits for the device.
    pub fn survey(
        &mut self,
        gpu: &Gpu,
        problem: &Problem,
        points: &Unsorted<'_>,
    ) -> Result<Option<Survey>> {
        if self.units.as_ref() != Some(points.units) {
            self.units = None;
            let axes = geometry(
                &problem.axes,
                &self.tuning.tiling,
                self.strides,
                points.units,
            );
            self.geometry.write(bytemuck::bytes_of(&axes))?;
            self.units = Some(points.units.clone());
        }
        let boxes = self.tuning.tiling.keys() / self.tuning.tiling.steps[Z];
        let item_samples = self.tuning.tiling.item_samples(gpu.capabilities(), problem);
        let most_items = most_items(&self.tuning.tiling, problem, item_samples);
        if self.work.capacity() < most_items {
            self.work = Work::allocate(gpu, most_items)?;
        }
        for memory in [&mut self.bounds, &mut self.first_items, &mut self.summary] {
            memory.clear(memory.bytes())?;
        }

        #[rustfmt::skip]
        let [axes, values, bounds, first_items, summary, items, crowds] = [
            &self.geometry, points.values, &self.bounds, &self.first_items, &self.summary,
            &self.work.items, &self.work.crowds,
        ].map(Arg::from);
        let [format, samples] = [points.format as usize, problem.samples].map(count);
        // Items that work-groups share in parts are short already.
        let is_shared = matches!(
            self.tuning.interpolation,
            Interpolation::Tiled { parts: 2.., .. }
        );
        let short_samples = if is_shared {
            0
        } else {
            problem.samples / SHORT_ITEMS_DIVISOR
        };
        let [box_count, item_samples, short_samples] =
            [boxes, item_samples, short_samples].map(count);
        let probes = problem.samples.div_ceil(PROBE_SPACING);
        // SAFETY: keys and boxes follow from the geometry, as the buffers' sizes do, and there is
        // room for the most items.
        #[rustfmt::skip]
        unsafe {
            for_each(&self.kernels.count_keys, problem.samples, [
                axes, values, format, samples, bounds, summary,
            ])?;
            if let Some(probe_order) = &self.kernels.probe_order {
                for_each(probe_order, probes, [axes, values, format, samples, summary])?;
            }
            self.prefix_sum.apply(&self.bounds)?;
            for_each(&self.kernels.count_items, boxes, [
                axes, bounds, box_count, item_samples, short_samples, first_items, summary,
            ])?;
            self.prefix_sum.apply(&self.first_items)?;
            for_each(&self.kernels.write_items, most_items, [
                axes, bounds, box_count, item_samples, short_samples, first_items, count(problem.plain_run()),
                count(problem.reproducible.into()), items, crowds, summary,
            ])?;
        };
        let mut summary = Summary::zeroed();
        self.summary.read(bytemuck::bytes_of_mut(&mut summary))?;
        let order = if 3 * summary.short_steps as usize > 2 * probes {
            Order::Readouts
        } else if 4 * summary.neighbours as usize > probes {
            Order::Lines
        } else {
            Order::Scattered
        };
        Ok((summary.has_bad_point == 0).then_some(Survey { summary, order }))
    }

    /// Overwrites `matrix`, which must have room, with the points of the last survey.
    #[rustfmt::skip]
    pub fn sort(
        &mut self,
        problem: &Problem,
        points: &Unsorted<'_>,
        Survey { summary, order }: Survey,
        matrix: &mut Matrix,
    ) -> Result<()> {
        let (sorted, samples) = (&mut matrix.sorted, problem.samples);
        let [axes, values, bounds, ranks] =
            [&self.geometry, points.values, &self.bounds, &sorted.ranks].map(Arg::from);
        let assign_slots = self.kernels.assign_slots.as_ref().filter(|_| self.tuning.has_slots(order));
        let has_ranks = self.tuning.makes_copy(order) && assign_slots.is_none();
        let [format, sample_count, keys, has_ranks] =
            [points.format as usize, samples, self.tuning.tiling.keys(), has_ranks.into()].map(count);
        let weights = points.weights.map_or(values, Arg::from);
        // SAFETY: the survey counted these very points, so each gets a place of its own below `samples`.
        unsafe {
            for_each(&self.kernels.scatter, samples, [
                axes, values, format, sample_count, bounds, (&sorted.order).into(), ranks, has_ranks,
            ])?;
            let mut run = 1;
            while problem.reproducible && run < (summary.fullest_box as usize).max(MERGED_RUNS) {
                // `places` is free until the rows are gathered.
                std::mem::swap(&mut sorted.order, &mut sorted.places);
                for_each(&self.kernels.merge_runs, samples, [
                    bounds, keys, sample_count, count(run), (&sorted.places).into(),
                    (&sorted.order).into(), ranks, has_ranks,
                ])?;
                run = run.saturating_mul(MERGED_RUNS);
            }
            for_each(&self.kernels.gather_rows, samples, [
                axes, values, format, sample_count, bounds, (&sorted.order).into(), weights,
                count(points.weights.map_or(0, |_| problem.taps())), (&sorted.places).into(), (&sorted.rows).into(),
            ])?;
            if let Some(assign_slots) = assign_slots {
                let bucket = self.cached_samples.max(samples.div_ceil(MAX_BUCKETS)).next_power_of_two();
                for_each(assign_slots, samples, [
                    (&sorted.order).into(), sample_count, count(bucket.ilog2() as usize), (&self.summary).into(),
                    (&sorted.slots).into(), ranks,
                ])?;
            }
            if let (Some(locate_runs), Some(_)) = (&self.kernels.locate_runs, self.tuning.runs_for(order)) {
                locate_runs.launch(samples.div_ceil(LISTED), [
                    axes, values, format, sample_count, (&sorted.order).into(), (&self.summary).into(),
                    (&sorted.runs).into(), (&sorted.run_starts).into(), (&sorted.run_rows).into(),
                ])?;
            }
            if let (Some(find_reaches), Some(reaches)) = (&self.kernels.find_reaches, &mut matrix.reaches) {
                reaches.clear(reaches.bytes())?;
                let items = summary.item_count as usize;
                for_each(find_reaches, items, [axes, (&self.work.items).into(), count(items), (&*reaches).into()])?;
            }
        }
        sorted.samples = samples;
        matrix.order = order;
        std::mem::swap(&mut matrix.work, &mut self.work);
        matrix.work.item_count = summary.item_count as usize;
        matrix.work.crowd_count = summary.crowd_count as usize;
        Ok(())
    }
}
