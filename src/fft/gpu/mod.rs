//! The pruned FFT on a GPU: one fused pass for each axis.
//!
//! [`transform`] lists the DFTs, [`schedule`] splits them into passes whose work-groups [`tuning`]
//! shapes, and [`source`] turns each pass into a kernel. A plan that seldom runs has [`general`] passes instead.
//! Two passes of a large volume are [`joined`]. [`launch`] loads and runs the kernels.

mod butterfly;
pub(crate) mod convolution;
mod copy;
mod cost;
mod general;
mod joined;
mod launch;
mod layout;
mod schedule;
mod source;
mod stages;
mod tables;
#[cfg(test)]
mod tests;
mod transform;
mod tuning;

use std::ops::Range;

pub(crate) use self::cost::cost;
use self::general::PassSizes;
use self::launch::{Launch, Loader, Operands, counter_bytes};
pub(crate) use self::layout::Layout;
pub(crate) use self::schedule::Direction;
use self::schedule::{Pass, schedule, scratch_size};
use self::source::Sizes;
use self::tuning::Tuning;
pub(crate) use self::tuning::{REGISTERS_PER_UNIT, SECTOR_BYTES, WARP, groups_in_sweep};
use super::{Axis, Runs};
use crate::Result;
use crate::backend::{Capabilities, Gpu, Memory};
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
    /// The most groups of coils in one call.
    max_groups: usize,
    forward: Vec<Launch>,
    adjoint: Vec<Launch>,
}

/// How a plan will be used.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Usage {
    /// [Judged by the size](Runs::of_size).
    pub runs: Runs,
    /// If so, the forward direction does nothing.
    pub is_only_adjoint: bool,
    /// This needs many runs, and a DFT along the first axis.
    pub skips_corners: bool,
    /// If volumes outgrow the cache, the most groups of coils in one call. Otherwise zero.
    pub large_groups: usize,
}

impl Usage {
    /// Both directions, on the whole grid.
    pub fn whole(runs: Runs) -> Self {
        Self {
            runs,
            is_only_adjoint: false,
            skips_corners: false,
            large_groups: 0,
        }
    }
}

impl Fft {
    pub fn plan(
        gpu: &Gpu,
        precision: Precision,
        axes: &[Axis],
        layout: &Layout,
        usage: Usage,
    ) -> Result<Self> {
        let capabilities = gpu.capabilities();
        let tuning = Tuning {
            runs: usage.runs,
            skips_corners: usage.skips_corners,
            joined_groups: if capabilities.groups_can_wait {
                usage.large_groups
            } else {
                0
            },
            ..Tuning::new(capabilities, precision)
        };
        let directions: &[Direction] = if usage.is_only_adjoint {
            &[Direction::Adjoint]
        } else {
            &Direction::BOTH
        };
        Self::tuned(gpu, &tuning, axes, layout, directions)
    }

    /// The most that a plan takes besides its [tables and scratch](Self::bytes).
    pub fn counter_bytes(axes: &[Axis], usage: Usage) -> usize {
        counter_bytes(axes, usage.large_groups)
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
        let loader = Loader::new(
            gpu,
            tuning,
            axes,
            layout,
            sizes,
            forward.iter().chain(&adjoint),
        )?;
        let launches = |direction, passes| {
            if directions.contains(&direction) {
                loader.launches(direction, passes)
            } else {
                Ok(Vec::new())
            }
        };
        let (forward, adjoint) = rayon::join(
            || launches(Direction::Forward, &forward),
            || launches(Direction::Adjoint, &adjoint),
        );
        Ok(Self {
            precision,
            sizes,
            reach_count: if tuning.skips_corners {
                layout.reach_count()
            } else {
                0
            },
            max_groups: match tuning.joined_groups {
                0 => usize::MAX,
                groups => groups,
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
        bounded_product("the number of groups", [groups], self.max_groups)?;
        let operands = Operands {
            images,
            grid,
            scratch,
            reaches,
            first_coil: coils.start,
            coils: coils.len(),
            groups,
        };
        for launch in launches {
            // SAFETY: the sizes have just been checked.
            unsafe { launch.run(&operands) }?;
        }
        Ok(())
    }
}
