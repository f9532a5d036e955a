//! The constants that turn the pELL templates into one plan's kernels.

use super::fixed_point::with_fixed_point;
use super::model::{Job, resident_groups};
use super::plane;
use super::runs::RunTeam;
use super::tensor::TensorTeam;
use super::tiling::{CELLS_STAGE, Team, Tiling, WARP, X, Y, Z};
use super::tuning::{Interpolation, SortedCopy, Spreading, Tuning};
use crate::backend::{Capabilities, Source, template};
use crate::fft::Runs;
use crate::fft::gpu::Layout;
use crate::nufft::Interleaving;
use crate::nufft::engine::Problem;
use crate::nufft::window::Polynomial;
use crate::scalar::Precision;

pub(super) struct Sources<'a> {
    capabilities: &'a Capabilities,
    precision: Precision,
    runs: Runs,
    tuning: &'a Tuning,
    layout: &'a Layout,
    /// One for each axis, or none if weights are stored.
    polynomials: &'a [Polynomial],
    interleaving: &'a Interleaving,
}

impl Tiling {
    /// Complex elements from one cell to the next along z, y and x.
    pub fn strides(&self, layout: &Layout) -> [usize; 3] {
        self.shape
            .axes
            .map(|axis| axis.map_or(0, |axis| layout.strides[axis]))
    }
}

/// A kernel without a plan's constants, which all plans share.
pub(super) fn shared_source(
    capabilities: &Capabilities,
    entry: &'static str,
    precision: Precision,
) -> Source {
    Source::new(entry, precision, capabilities.max_group_size.min(8 * WARP))
}

/// Adds `kernels/pell_samples.h`, for entries that are interleaved in their own order.
pub(super) fn with_samples(source: Source, interleaving: &Interleaving) -> Source {
    (source.define("TURNS", interleaving.set()))
        .define("RUN", format_args!("{}u", interleaving.run()))
        .include(template!("pell_samples.h"))
}

impl<'a> Sources<'a> {
    pub fn new(
        capabilities: &'a Capabilities,
        problem: &Problem,
        tuning: &'a Tuning,
        layout: &'a Layout,
        polynomials: &'a [Polynomial],
        interleaving: &'a Interleaving,
    ) -> Self {
        Self {
            capabilities,
            precision: problem.precision,
            runs: problem.runs,
            tuning,
            layout,
            interleaving,
            polynomials,
        }
    }

    pub fn interpolate(&self) -> Source {
        let source = match self.tuning.interpolation {
            Interpolation::Tensor(team) => {
                return (self.with_tensor_team("interpolate_tensor", &team))
                    .include(template!("pell_tensor_interpolate.cl"));
            }
            Interpolation::Plane => {
                return self
                    .with_plane("interpolate_plane")
                    .include(template!("pell_plane_interpolate.cl"));
            }
            Interpolation::Tiled { team, parts } => {
                (self.with_team("interpolate_tile", &team, Job::Interpolate)).define("PARTS", parts)
            }
            Interpolation::Cached => {
                let taps: usize = self.tuning.tiling.shape.widths.iter().product();
                let group_size = self.capabilities.max_group_size.min(2 * WARP);
                self.matrix("interpolate_cached", group_size)
                    .flag("HAS_BUCKETS", self.tuning.has_buckets)
                    .define(
                        "UNROLL_PLANES",
                        if taps <= 256 { "UNROLL" } else { "NO_UNROLL" },
                    )
            }
        };
        source.include(template!("pell_interpolate.cl"))
    }

    pub fn interpolate_runs(&self, team: &RunTeam) -> Source {
        let (entry, kernel) = if team.slides {
            ("interpolate_sliding", template!("pell_sliding.cl"))
        } else {
            ("interpolate_runs", template!("pell_runs.cl"))
        };
        team.with_constants(
            self.matrix(entry, team.group_size),
            &self.tuning.tiling.shape,
        )
        .include(template!("pell_runs.h"))
        .include(kernel)
    }

    pub fn spread(&self, in_fixed_point: bool) -> Source {
        let (source, kernel) = match &self.tuning.spreading {
            Spreading::Tiled(team) => (self.tiled_spreading(team), template!("pell_spread.cl")),
            Spreading::Plane => (
                self.with_plane("spread_plane"),
                template!("pell_plane_spread.cl"),
            ),
            Spreading::Tensor(team) => (
                // The values of many lanes arrive through the first-level cache, whose size limits how many are under way.
                self.with_tensor_team("spread_tensor", team)
                    .preferring_cache(self.layout.lanes > 1),
                template!("pell_tensor_spread.cl"),
            ),
        };
        with_fixed_point(source)
            .flag("FIXED_POINT", in_fixed_point)
            .include(template!("atomics.h"))
            .include(kernel)
    }

    fn tiled_spreading(&self, team: &Team) -> Source {
        let source = self.with_team("spread", team, Job::Spread).flag(
            "IN_SORTED_ORDER",
            self.tuning.spreading_copy == SortedCopy::Always,
        );
        if self.tuning.grids_are_cached {
            source.flag("FORWARDS", true)
        } else {
            source
        }
    }

    pub fn spread_cells(&self) -> Source {
        let group_size = self.tuning.tiling.cells_group_size();
        let shape = &self.tuning.tiling.shape;
        let registers = shape.moment_registers() + if shape.is_double() { 52 } else { 36 };
        self.matrix("spread_cells", group_size)
            .define("STAGE", CELLS_STAGE)
            .define("RESIDENT_GROUPS", resident_groups(registers, group_size, 1))
            .include(template!("atomics.h"))
            .include(template!("pell_spread_cells.cl"))
    }

    fn with_tensor_team(&self, entry: &'static str, team: &TensorTeam) -> Source {
        let source = self.with_tensor_cores(entry, team.warps * WARP);
        team.with_constants(source, &self.tuning.tiling)
            .include(template!("pell_tensor.h"))
    }

    fn with_plane(&self, entry: &'static str) -> Source {
        let source = self.with_tensor_cores(entry, WARP);
        plane::with_constants(source, &self.tuning.tiling.shape).include(template!("pell_plane.h"))
    }

    fn with_tensor_cores(&self, entry: &'static str, group_size: usize) -> Source {
        let instructions = if self.capabilities.nvidia_arch == 0 {
            template!("tensor_model.h")
        } else {
            template!("tensor_cores.h")
        };
        self.matrix(entry, group_size).include(instructions)
    }

    fn with_team(&self, entry: &'static str, team: &Team, job: Job) -> Source {
        let tiling = &self.tuning.tiling;
        let row = team.staged_row(tiling);
        let products = team.cells_y(tiling) * team.taps_x(tiling) * tiling.shape.widths[Z];
        let unroll = match team.threads_x {
            1 => 1,
            _ => (48 / products).clamp(1, 4),
        };
        self.matrix(entry, team.group_size(tiling))
            .define("RESIDENT_GROUPS", job.resident_groups(tiling, team))
            .define("THREADS_X", team.threads_x)
            .define("THREADS_Y", team.threads_y)
            .define("CELLS_X", team.cells_x(tiling))
            .define("CELLS_Y", team.cells_y(tiling))
            .define("STAGE", team.stage)
            .flag("LOAD_AHEAD", team.load_ahead)
            .define("STAGED_X", row.x)
            .define("STAGED_Y", row.y)
            .define("STAGED_END", row.end)
            .define("STAGED_LENGTH", row.length)
            .define("PITCH_X", row.pitch_x)
            .define("PITCH_Y", row.pitch_y)
            .define("UNROLL_SAMPLES", format_args!("UNROLL_BY({unroll})"))
            .include(template!("pell_tile.h"))
    }

    fn matrix(&self, entry: &'static str, group_size: usize) -> Source {
        let tiling = &self.tuning.tiling;
        let stored = self.polynomials.is_empty();
        let mut strides = tiling.strides(self.layout).map(|stride| stride.to_string());
        let mut group_stride = self.layout.group_stride.to_string();
        if self.runs == Runs::Few {
            (strides[Z], group_stride) = ("strides.plane".into(), "strides.group".into());
        }
        let mut source = Source::new(entry, self.precision, group_size)
            .flag("STORED_WEIGHTS", stored)
            .define("LANES", tiling.lanes)
            .define("GROUP_STRIDE", format_args!("((i64){group_stride})"));
        let mut row = 0;
        for (along, name) in [(Z, 'Z'), (Y, 'Y'), (X, 'X')] {
            let (axis, width) = (tiling.shape.axes[along], tiling.shape.widths[along]);
            let missing = vec![vec![1.0]];
            let polynomial = axis.and_then(|axis| self.polynomials.get(axis));
            let coefficients = polynomial.map_or(&missing, |polynomial| &polynomial.coefficients);
            source = source
                .flag(format_args!("HAS_{name}"), axis.is_some())
                .define(format_args!("WIDTH_{name}"), width)
                .define(format_args!("ROW_{name}"), row)
                .define(
                    format_args!("STRIDE_{name}"),
                    format_args!("((i64){})", strides[along]),
                )
                .define(format_args!("DEGREE_{name}"), coefficients.len() - 1)
                .define(
                    format_args!("POLYNOMIAL_{name}"),
                    self.first_halves(coefficients),
                );
            row += axis.map_or(0, |_| if stored { width } else { 1 });
        }
        with_samples(source, self.interleaving)
            .include(template!("pell_item.h"))
            .include(template!("pell.h"))
    }

    /// An initialiser with the taps up to the middle one, for each power.
    fn first_halves(&self, coefficients: &[Vec<f64>]) -> String {
        let braced = |parts: Vec<String>| format!("{{{}}}", parts.join(", "));
        let half = |taps: &Vec<f64>| {
            let first = &taps[..taps.len().div_ceil(2)];
            braced(
                first
                    .iter()
                    .map(|&tap| self.precision.literal(tap))
                    .collect(),
            )
        };
        braced(coefficients.iter().map(half).collect())
    }
}
