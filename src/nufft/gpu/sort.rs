//! Makes the matrix from the caller's points, on the device.
//!
//! A survey counts the samples of each key and cuts them into items, in memory of its own. Only then,
//! with the points known to be good and all memory at hand, does the sort overwrite the matrix.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use super::geometry::{AxisGeometry, TURN_WORDS, WHOLE_TURN_WORDS, geometry};
use super::matrix::{CROWD_BYTES, ITEM_BYTES, Matrix, Work};
use super::points::Points;
use super::prefix_sum::{MAX_CHUNKS, PrefixSum};
use super::source::shared_source;
use super::tiling::{Tiling, WARP, Z};
use super::{count, tuning};
use crate::backend::{Arg, Capabilities, Gpu, Kernel, Memory, template};
use crate::fft::gpu::Layout;
use crate::nufft::engine::Problem;
use crate::scalar::Precision;
use crate::{Result, Units};

/// One pass of the merge sort makes runs this many times as long.
const MERGED_RUNS: usize = 32;

/// As in `kernels/pell_geometry.h`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Summary {
    has_bad_point: u32,
    item_count: u32,
    crowd_count: u32,
    fullest_box: u32,
}

/// Proof that the points are good, and that the sorter has counted them.
pub(super) struct Survey(Summary);

impl Survey {
    pub fn has_crowds(&self) -> bool {
        self.0.crowd_count > 0
    }
}

pub(super) struct Sorter {
    tiling: Tiling,
    strides: [usize; 3],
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
}

impl Kernels {
    fn load(gpu: &Gpu, precision: Precision) -> Result<Self> {
        // Only the rows are reals, so both precisions share the other kernels.
        let entries = [
            ("count_keys", Precision::Single),
            ("count_items", Precision::Single),
            ("write_items", Precision::Single),
            ("scatter", Precision::Single),
            ("merge_runs", Precision::Single),
            ("gather_rows", precision),
        ];
        let load = |(entry, precision)| {
            let source = shared_source(gpu.capabilities(), entry, precision)
                .define("TURN_WORDS", TURN_WORDS)
                .define("WHOLE_TURN_WORDS", WHOLE_TURN_WORDS)
                .define("MERGED_RUNS", MERGED_RUNS)
                .define("WARP", WARP)
                .include(template!("pell_item.h"))
                .include(template!("pell_geometry.h"))
                .include(template!("pell_locate.h"))
                .include(template!("pell_sort.cl"))
                .include(template!("pell_cut.cl"));
            gpu.kernel(&source)
        };
        let loaded: Vec<_> = entries.into_par_iter().map(load).collect::<Result<_>>()?;
        let [
            count_keys,
            count_items,
            write_items,
            scatter,
            merge_runs,
            gather_rows,
        ] = std::array::from_fn(|entry| loaded[entry].clone());
        Ok(Self {
            count_keys,
            count_items,
            write_items,
            scatter,
            merge_runs,
            gather_rows,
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

/// A box has at most one item more than its share of the samples.
fn most_items(tiling: &Tiling, problem: &Problem, item_samples: usize) -> usize {
    (tiling.keys() / tiling.steps[Z]).min(problem.samples) + problem.samples / item_samples
}

impl Sorter {
    /// The most that a sorter and the work that it cuts take.
    pub fn bytes(capabilities: &Capabilities, problem: &Problem, tiling: &Tiling) -> usize {
        let item_samples = tuning::item_samples(capabilities, problem, tiling.lanes);
        let bounds = tiling.keys() + tiling.keys() / tiling.steps[Z] + 2;
        (bounds + MAX_CHUNKS) * size_of::<u32>()
            + size_of::<([AxisGeometry; 3], Summary)>()
            + most_items(tiling, problem, item_samples) * (ITEM_BYTES + CROWD_BYTES)
    }

    pub fn new(gpu: &Gpu, precision: Precision, tiling: Tiling, layout: &Layout) -> Result<Self> {
        let (kernels, prefix_sum) =
            rayon::join(|| Kernels::load(gpu, precision), || PrefixSum::new(gpu));
        let bounds_of = |things: usize| gpu.allocate((things + 1) * size_of::<u32>());
        Ok(Self {
            tiling,
            strides: tiling.strides(layout),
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
        points: &Points<'_>,
    ) -> Result<Option<Survey>> {
        if self.units.as_ref() != Some(points.units) {
            self.units = None;
            let axes = geometry(&problem.axes, &self.tiling, self.strides, points.units);
            self.geometry.write(bytemuck::bytes_of(&axes))?;
            self.units = Some(points.units.clone());
        }
        let boxes = self.tiling.keys() / self.tiling.steps[Z];
        let item_samples = tuning::item_samples(gpu.capabilities(), problem, self.tiling.lanes);
        let most_items = most_items(&self.tiling, problem, item_samples);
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
        let [box_count, item_samples] = [boxes, item_samples].map(count);
        // SAFETY: keys and boxes follow from the geometry, as the buffers' sizes do, and there is
        // room for the most items.
        #[rustfmt::skip]
        unsafe {
            for_each(&self.kernels.count_keys, problem.samples, [
                axes, values, format, samples, bounds, summary,
            ])?;
            self.prefix_sum.apply(&self.bounds)?;
            for_each(&self.kernels.count_items, boxes, [
                axes, bounds, box_count, item_samples, first_items, summary,
            ])?;
            self.prefix_sum.apply(&self.first_items)?;
            for_each(&self.kernels.write_items, most_items, [
                axes, bounds, box_count, item_samples, first_items, count(problem.plain_run()),
                count(problem.reproducible.into()), items, crowds, summary,
            ])?;
        };
        let mut summary = Summary::zeroed();
        self.summary.read(bytemuck::bytes_of_mut(&mut summary))?;
        Ok((summary.has_bad_point == 0).then_some(Survey(summary)))
    }

    /// Overwrites `matrix`, which must have room, with the points of the last survey.
    #[rustfmt::skip]
    pub fn sort(
        &mut self,
        problem: &Problem,
        points: &Points<'_>,
        Survey(summary): Survey,
        matrix: &mut Matrix,
    ) -> Result<()> {
        let (sorted, samples) = (&mut matrix.sorted, problem.samples);
        let [axes, values, bounds, ranks] =
            [&self.geometry, points.values, &self.bounds, &sorted.ranks].map(Arg::from);
        let has_ranks = sorted.ranks.bytes() > 0;
        let [format, sample_count, keys, has_ranks] =
            [points.format as usize, samples, self.tiling.keys(), has_ranks.into()].map(count);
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
        }
        sorted.samples = samples;
        std::mem::swap(&mut matrix.work, &mut self.work);
        matrix.work.item_count = summary.item_count as usize;
        matrix.work.crowd_count = summary.crowd_count as usize;
        Ok(())
    }
}
