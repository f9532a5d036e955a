//! The pruned FFT on a GPU: one fused pass for each axis.
//!
//! [`transform`] lists the DFTs, [`schedule`] splits them into passes whose work-groups [`tuning`]
//! shapes, and [`source`] turns each pass into a kernel. A plan that seldom runs has [`general`] passes instead.

mod butterfly;
pub(crate) mod convolution;
mod copy;
mod cost;
mod general;
mod layout;
mod schedule;
mod source;
mod stages;
mod tables;
#[cfg(test)]
mod tests;
mod transform;
mod tuning;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

pub(crate) use self::cost::cost;
use self::general::{GeneralPass, PassSizes};
pub(crate) use self::layout::Layout;
pub(crate) use self::schedule::Direction;
use self::schedule::{Pass, schedule, scratch_size};
use self::source::Sizes;
use self::tables::Table;
use self::transform::{End, Place};
use self::tuning::Tuning;
pub(crate) use self::tuning::{REGISTERS_PER_UNIT, WARP, groups_in_sweep};
use super::{Axis, Runs};
use crate::Result;
use crate::backend::{Arg, Capabilities, Gpu, Kernel, Memory};
use crate::error::bounded_product;
use crate::scalar::Precision;

/// More than any device holds, and little enough that no size derived from it overflows.
const MAX_GROUP_ELEMENTS: usize = 1 << 40;

/// So many neighbouring elements of a plane share a reach, as `kernels/corners.h` describes.
pub(crate) const REACH_RUN: usize = 16;

/// The map from images `[coil][modes..]` to a grid in some [`Layout`], and its adjoint.
pub(crate) struct Fft {
    precision: Precision,
    sizes: Sizes,
    /// Zero unless it skips corners.
    reach_count: usize,
    forward: Vec<Launch>,
    adjoint: Vec<Launch>,
}

struct Launch {
    kernel: Arc<Kernel>,
    /// The work-groups for one group of coils.
    tiles: usize,
    ends: [Place; 2],
    /// A pass's twiddles, after its sizes if it is general, and the tables of its ends. The copy has none.
    tables: Option<(Memory, [Option<Arc<Memory>>; 2])>,
}

type Tables = HashMap<(usize, Table), Arc<Memory>>;

impl Fft {
    /// `runs` has been [judged by the size](Runs::of_size).
    pub fn plan(
        gpu: &Gpu,
        precision: Precision,
        axes: &[Axis],
        layout: &Layout,
        runs: Runs,
    ) -> Result<Self> {
        let tuning = Tuning::new(gpu.capabilities(), precision).with_runs(runs);
        Self::tuned(gpu, &tuning, axes, layout, &Direction::BOTH)
    }

    /// As [`Self::plan`], for a grid that is interpolated. With `is_only_adjoint` its forward direction does nothing.
    /// `skips_corners` needs many `runs`, and a DFT along the first axis.
    pub fn plan_for_gridding(
        gpu: &Gpu,
        precision: Precision,
        axes: &[Axis],
        layout: &Layout,
        runs: Runs,
        is_only_adjoint: bool,
        skips_corners: bool,
    ) -> Result<Self> {
        let tuning = Tuning {
            runs,
            skips_corners,
            ..Tuning::new(gpu.capabilities(), precision)
        };
        let directions: &[Direction] = if is_only_adjoint {
            &[Direction::Adjoint]
        } else {
            &Direction::BOTH
        };
        Self::tuned(gpu, &tuning, axes, layout, directions)
    }

    /// The most that the tables and one group's scratch take.
    pub fn bytes(
        capabilities: &Capabilities,
        precision: Precision,
        axes: &[Axis],
        layout: &Layout,
    ) -> usize {
        let tuning = Tuning::new(capabilities, precision);
        let passes = Direction::BOTH
            .map(|direction| schedule(&tuning, axes, layout, direction))
            .concat();
        let (scratch_half, halves) = scratch_size(passes.iter());
        let tables = |pass: &Pass| {
            let transform = &pass.transform;
            let ends = [&transform.from, &transform.to].map(|end| end.window.table);
            let factors = ends
                .into_iter()
                .flatten()
                .map(|table| table.len(&axes[transform.axis]));
            let sizes = size_of::<PassSizes>() / precision.complex_bytes();
            let twiddles = 2 * pass.length + 4 * (transform.length.isqrt() + 1) + sizes;
            factors.sum::<usize>() + twiddles
        };
        (scratch_half * halves + passes.iter().map(tables).sum::<usize>())
            * precision.complex_bytes()
    }

    /// It can run only in these `directions`.
    fn tuned(
        gpu: &Gpu,
        tuning: &Tuning,
        axes: &[Axis],
        layout: &Layout,
        directions: &[Direction],
    ) -> Result<Self> {
        let precision = tuning.precision;
        gpu.require(precision)?;
        bounded_product(
            "the size of a grid",
            [layout.group_stride],
            MAX_GROUP_ELEMENTS,
        )?;
        let [forward, adjoint] = Direction::BOTH.map(|direction| {
            if directions.contains(&direction) {
                schedule(tuning, axes, layout, direction)
            } else {
                Vec::new()
            }
        });
        let (scratch_half, halves) = scratch_size(forward.iter().chain(&adjoint));
        let sizes = Sizes {
            lanes: layout.lanes,
            image: axes.iter().map(|axis| axis.modes).product(),
            grid_per_group: layout.group_stride,
            scratch_half,
            scratch_per_group: scratch_half * halves,
        };
        let elements = sizes.grid_per_group + sizes.scratch_per_group;
        gpu.make_room((elements * precision.complex_bytes()) as u64)?;
        let tables = upload_tables(gpu, precision, axes, forward.iter().chain(&adjoint))?;

        // Passes take their lines forwards and backwards in turn, so that each begins with what the cache still holds.
        let pass = |(passes_from_grid, pass): (usize, &Pass)| {
            let scale = transform::scale(axes);
            let general = (tuning.runs == Runs::Few && scale == 1.0)
                .then(|| GeneralPass::of(&pass.transform, tuning, &sizes));
            let (source, tiles, twiddles) = match general.flatten() {
                Some(pass) => (
                    general::source(tuning),
                    pass.tiles,
                    gpu.upload(&pass.table)?,
                ),
                None => {
                    let (source, twiddles) =
                        source::source(pass, tuning, &sizes, scale, passes_from_grid % 2 == 1);
                    (
                        source,
                        pass.tiles(),
                        gpu.upload_reals(precision, bytemuck::cast_slice(&twiddles))?,
                    )
                }
            };
            let ends = [&pass.transform.from, &pass.transform.to];
            let table = |end: &End| {
                tables
                    .get(&(pass.transform.axis, end.window.table?))
                    .cloned()
            };
            Ok(Launch {
                kernel: gpu.kernel(&source)?,
                tiles,
                ends: ends.map(|end| end.place),
                tables: Some((twiddles, ends.map(table))),
            })
        };
        let copy = |direction, ends| {
            let is_needed = transform::needs_copy(axes) && directions.contains(&direction);
            let needed = is_needed.then_some(direction);
            needed.into_par_iter().map(move |direction| {
                let (source, tiles) = copy::source(tuning, axes, layout, direction);
                Ok(Launch {
                    kernel: gpu.kernel(&source)?,
                    tiles,
                    ends,
                    tables: None,
                })
            })
        };
        let copy_in = copy(Direction::Forward, [Place::Images, Place::Grid]);
        let copy_out = copy(Direction::Adjoint, [Place::Grid, Place::Images]);
        let (forward, adjoint): (Result<_>, Result<_>) = rayon::join(
            || {
                copy_in
                    .chain(forward.par_iter().rev().enumerate().rev().map(pass))
                    .collect()
            },
            || {
                adjoint
                    .par_iter()
                    .enumerate()
                    .map(pass)
                    .chain(copy_out)
                    .collect()
            },
        );
        Ok(Self {
            precision,
            sizes,
            reach_count: if tuning.skips_corners {
                layout.reach_count()
            } else {
                0
            },
            forward: forward?,
            adjoint: adjoint?,
        })
    }

    /// Zero unless an axis is too long for a work-group, or not smooth.
    pub fn scratch_bytes_per_group(&self) -> usize {
        self.sizes.scratch_per_group * self.precision.complex_bytes()
    }

    /// Maps the images of `coils` to the first groups of `grid`. It writes every padded cell, and
    /// zeros in the lanes past the last coil. Alignment padding may hold anything afterwards.
    pub fn forward(
        &self,
        images: &Memory,
        coils: Range<usize>,
        grid: &Memory,
        scratch: &Memory,
    ) -> Result<()> {
        self.run(Direction::Forward, images, coils, grid, scratch, None)
    }

    /// The conjugate transpose. It may destroy `grid`, and overwrites the images of `coils`.
    pub fn adjoint(
        &self,
        grid: &Memory,
        images: &Memory,
        coils: Range<usize>,
        scratch: &Memory,
    ) -> Result<()> {
        self.run(Direction::Adjoint, images, coils, grid, scratch, None)
    }

    /// [`Self::forward`] or [`Self::adjoint`]. A plan that skips corners takes the `reaches` of a plane.
    pub fn run(
        &self,
        direction: Direction,
        images: &Memory,
        coils: Range<usize>,
        grid: &Memory,
        scratch: &Memory,
        reaches: Option<&Memory>,
    ) -> Result<()> {
        let reach_bytes = reaches.map_or(0, Memory::bytes);
        bounded_product(
            "the size of the reaches",
            [self.reach_count, size_of::<u32>()],
            reach_bytes,
        )?;
        let launches = match direction {
            Direction::Forward => &self.forward,
            Direction::Adjoint => &self.adjoint,
        };
        let (sizes, bytes) = (&self.sizes, self.precision.complex_bytes());
        let groups = coils.len().div_ceil(sizes.lanes);
        for (what, memory, count, size) in [
            ("the size of the images", images, coils.end, sizes.image),
            ("the size of the grid", grid, groups, sizes.grid_per_group),
            (
                "the FFT's scratch",
                scratch,
                groups,
                sizes.scratch_per_group,
            ),
        ] {
            bounded_product(what, [count, size, bytes], memory.bytes())?;
        }
        let [first, count] = [coils.start, coils.len()].map(|n| Arg::value(n as u64));
        for launch in launches {
            let [from, to] = launch.ends.map(|place| match place {
                Place::Images => images.into(),
                Place::Grid => grid.into(),
                Place::Scratch { .. } => scratch.into(),
            });
            let (kernel, tiles) = (&launch.kernel, groups * launch.tiles);
            // SAFETY: the kernels were built for these sizes and tables, and the buffers hold them.
            unsafe {
                match &launch.tables {
                    None => kernel.launch(tiles, [from, to, first, count])?,
                    Some((twiddles, tables)) => {
                        // An end without a table never reads the argument.
                        let [a, b] =
                            (tables.each_ref()).map(|t| t.as_deref().unwrap_or(twiddles).into());
                        kernel.launch(
                            tiles,
                            [
                                from,
                                to,
                                first,
                                count,
                                twiddles.into(),
                                a,
                                b,
                                reaches.unwrap_or(twiddles).into(),
                            ],
                        )?
                    }
                }
            }
        }
        Ok(())
    }
}

/// The tables that `passes` use, by axis.
fn upload_tables<'a>(
    gpu: &Gpu,
    precision: Precision,
    axes: &[Axis],
    passes: impl Iterator<Item = &'a Pass>,
) -> Result<Tables> {
    let mut tables = Tables::new();
    for Pass { transform, .. } in passes {
        let used = [&transform.from, &transform.to].map(|end| end.window.table);
        for table in used.into_iter().flatten() {
            if let Entry::Vacant(entry) = tables.entry((transform.axis, table)) {
                entry.insert(Arc::new(table.on_gpu(
                    gpu,
                    precision,
                    &axes[transform.axis],
                )?));
            }
        }
    }
    Ok(tables)
}
