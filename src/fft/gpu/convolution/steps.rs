//! The passes of a convolution, and their kernels.

use num_complex::Complex64;

use crate::backend::{Source, template};
use crate::fft::convolution::{Coupling, Extent};
use crate::fft::gpu::Layout;
use crate::fft::gpu::cost::pass_seconds;
use crate::fft::gpu::schedule::{Pass, passes, scratch_size, split};
use crate::fft::gpu::source::{Sizes, of_line, parts};
use crate::fft::gpu::stages::{Pitches, stages};
use crate::fft::gpu::transform::{Place, Transform, Window, dense_strides, transforms};
use crate::fft::gpu::tuning::{REGISTERS_PER_UNIT, Tuning};
use crate::fft::{Axis, Correction};
use crate::scalar::Precision;

/// The most coils side by side. More would not fit a work-group with lines of a useful length.
const MAX_LANES: usize = 8;

/// Where lines run across the rows of the images, a work-group needs neighbouring pixels more than coils.
const MAX_STRIDED_LANES: usize = 2;

/// What a group costs besides its lanes, in lanes: it reads the spectrum and writes a sum.
const GROUP_OVERHEAD: f64 = 0.3;

/// A round trip's time, in passes that go one way.
const ROUND_TRIP_PASSES: f64 = 1.6;

/// The fewest registers that a round trip's thread is held to.
const LEAST_REGISTERS: usize = 80;

/// The launches for one group of coils: along each axis from the last to the first, and back.
pub(super) struct Steps {
    pub passes: Vec<Pass>,
    pub sizes: Sizes,
    /// The pass that multiplies by the spectrum.
    middle: usize,
    /// Whether that pass also transforms back, so that the first axis is never doubled in memory.
    round_trip: bool,
    extent: Extent,
}

pub(super) fn dense_layout(cells: &[usize], lanes: usize) -> Layout {
    let mut strides = dense_strides(&[cells, &[lanes]].concat());
    strides.pop();
    Layout {
        lanes,
        group_stride: cells[0] * strides[0],
        strides,
    }
}

impl Steps {
    /// With the lanes that waste the least, of those whose group needs at most `allowance` bytes, or
    /// else with one.
    pub fn choose(tuning: &Tuning, extent: &Extent, allowance: usize) -> Self {
        let work =
            |lanes: usize| extent.batch.div_ceil(lanes) as f64 * (lanes as f64 + GROUP_OVERHEAD);
        let is_strided = extent.couplings.ends_with(&[Coupling::None]);
        let mut lanes = Vec::from_iter(
            1..=if is_strided {
                MAX_STRIDED_LANES
            } else {
                MAX_LANES
            },
        );
        lanes.sort_by(|&a, &b| work(a).total_cmp(&work(b)));
        let fits = |steps: &Self| {
            let elements: usize = steps.buffers().iter().sum();
            steps.can_add_lanes(tuning) && elements * extent.precision.complex_bytes() <= allowance
        };
        let with = |lanes| Self::new(tuning, extent, lanes);
        let best = lanes.into_iter().map(with).find(fits);
        best.unwrap_or_else(|| with(1))
    }

    fn new(tuning: &Tuning, extent: &Extent, lanes: usize) -> Self {
        let axes = Vec::from_iter(extent.shape.iter().zip(extent.cells()).map(
            |(&modes, cells)| Axis {
                modes,
                cells: cells.max(modes),
                width: 1,
                correction: (cells > 1).then_some(Correction::Uniform(1.0)),
            },
        ));
        let mut stored = Vec::from_iter(axes.iter().map(|axis| axis.cells));
        stored[0] = axes[0].modes;
        let layout = dense_layout(&stored, lanes);
        let mut there = transforms(&axes, &layout);
        for transform in &mut there {
            // A convolution commutes with shifts, so the padding may all come last.
            transform.from.window = Window::plain(axes[transform.axis].modes);
        }
        let mut turning = there.pop().expect("the first axis is transformed");
        let has_grid = !there.is_empty();
        turning.to = turning.from.clone();
        let round_trip = split(tuning, &turning, 1).is_some();
        let mut back = there.clone();
        if !round_trip {
            turning.to = turning.scratch(turning.length);
            back.push(turning.clone());
        }
        there.push(turning);
        let middle = passes(tuning, &there).len() - 1;
        there.extend(back.into_iter().rev().map(Transform::adjoint));
        let passes = passes(tuning, &there);
        let (scratch_half, halves) = scratch_size(passes.iter());
        let sizes = Sizes {
            lanes,
            image: extent.pixels(),
            grid_per_group: layout.group_stride * usize::from(has_grid),
            scratch_half,
            scratch_per_group: scratch_half * halves,
        };
        Self {
            passes,
            sizes,
            middle,
            round_trip,
            extent: extent.clone(),
        }
    }

    /// The complex elements of one group's grid, scratch and sum over its coils.
    pub fn buffers(&self) -> [usize; 3] {
        let sum = self.sizes.image * usize::from(self.extent.has_maps);
        [self.sizes.grid_per_group, self.sizes.scratch_per_group, sum]
    }

    /// Estimated seconds for `groups` groups.
    pub fn seconds(&self, tuning: &Tuning, groups: usize) -> f64 {
        let seconds = |(index, pass): (usize, &Pass)| {
            let mut all = pass.clone();
            all.transform.lines.push(groups);
            let is_round_trip = self.round_trip && index == self.middle;
            let passes = if is_round_trip {
                ROUND_TRIP_PASSES
            } else {
                1.0
            };
            passes * pass_seconds(&all, tuning.precision, [true; 2])
        };
        self.passes.iter().enumerate().map(seconds).sum()
    }

    /// If `pass` adds up lanes: the points of a line that can be pixels, and the local bytes for them.
    fn terms(&self, pass: &Pass, tuning: &Tuning) -> Option<(usize, usize)> {
        let to = &pass.transform.to;
        let kept = to.window.period.div_ceil(pass.done);
        let bytes = pass.shape.lines * (kept | 1) * tuning.precision.complex_bytes();
        (self.extent.has_maps && self.sizes.lanes > 1 && to.place == Place::Images)
            .then_some((kept, bytes))
    }

    fn can_add_lanes(&self, tuning: &Tuning) -> bool {
        self.passes.iter().all(|pass| {
            self.terms(pass, tuning).is_none_or(|(_, bytes)| {
                pass.shape.lines.is_multiple_of(self.sizes.lanes) && bytes <= tuning.local_bytes
            })
        })
    }

    /// The kernel of pass `index`, and its twiddles.
    pub fn source(&self, index: usize, tuning: &Tuning) -> (Source, Vec<Complex64>) {
        let (pass, filters) = (&self.passes[index], index == self.middle);
        let mut all_stages = stages(pass);
        if filters && self.round_trip {
            let mut back = pass.clone();
            back.shape.radices.reverse();
            all_stages.extend(stages(&back));
        }
        let (source, twiddles) = parts("fft_convolve", pass, &all_stages, tuning, &self.sizes, 1.0);
        let cells: usize = self.extent.cells().iter().product();
        let sharing = match (self.extent.couplings.last(), self.extent.shape.last()) {
            (Some(Coupling::None), Some(&pixels)) => pixels,
            _ => 1,
        };
        let mut source = source
            .flag("FILTERS", filters)
            .flag("ROUND_TRIP", filters && self.round_trip)
            .flag("MAPS", self.extent.has_maps)
            .flag("HALF", self.extent.half.is_some())
            .define("FRAME", self.extent.frame_len())
            .define("CELLS", cells)
            .define("LINES_PER_COLUMN", self.sizes.lanes * sharing)
            // Along the first axis, the lines are one flat run of the other axes and the lanes.
            .define("COLUMN(line)", of_line(pass, "u64", &[1], [0, 0]));
        let is_in_place = pass.transform.from.place == Place::Grid;
        if filters && self.round_trip && is_in_place && tuning.precision == Precision::Single {
            // Left alone, the compiler spends registers on early loads and loses a resident group.
            let registers = (pass.shape.registers(tuning.precision) + 8).max(LEAST_REGISTERS);
            let resident = REGISTERS_PER_UNIT / (pass.shape.threads * registers);
            source = source.define("RESIDENT_GROUPS", resident.max(1));
        }
        if let Some((kept, bytes)) = self.terms(pass, tuning) {
            let exchanges = (all_stages.windows(2).filter(|pair| pair[0].blocks > 1))
                .map(|pair| Pitches::between(pair[0], pair[1], &pass.shape, tuning).bytes);
            source = source
                .define("KEPT", kept)
                .define("KEPT_PITCH", kept | 1)
                .workspace(exchanges.fold(bytes, usize::max));
        }
        (source.include(template!("fft_convolve.cl")), twiddles)
    }
}
