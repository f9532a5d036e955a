//! The constants and generated code that turn `kernels/fft.cl` into one pass.

use num_complex::Complex64;

use super::REACH_RUN;
use super::butterfly::butterfly;
use super::schedule::Pass;
use super::stages::{Pitches, Stage, stages};
use super::tables::{fine_and_coarse_roots, stage_twiddles};
use super::transform::{End, Place, Window, dense_strides};
use super::tuning::Tuning;
use crate::backend::{Source, template};

/// The sizes of the buffers, in complex elements.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sizes {
    pub lanes: usize,
    pub image: usize,
    pub grid_per_group: usize,
    pub scratch_half: usize,
    pub scratch_per_group: usize,
}

/// The kernel for `pass`, and its twiddles. It multiplies the images by `scale`, and may take its lines `backwards`.
pub(super) fn source(
    pass: &Pass,
    tuning: &Tuning,
    sizes: &Sizes,
    scale: f64,
    backwards: bool,
) -> (Source, Vec<Complex64>) {
    let (source, twiddles) = tile(pass, tuning, sizes, scale);
    (
        source
            .flag("BACKWARDS", backwards)
            .define("DISCARDED_ROW", 0)
            .include(template!("fft.cl")),
        twiddles,
    )
}

/// The function `transform_tile` for `pass`, and its twiddles.
pub(super) fn tile(
    pass: &Pass,
    tuning: &Tuning,
    sizes: &Sizes,
    scale: f64,
) -> (Source, Vec<Complex64>) {
    let (source, twiddles) = parts("fft", pass, &stages(pass), tuning, sizes, scale);
    (
        source
            .define("REACH_RUN", REACH_RUN)
            .include(template!("fft_tile.h")),
        twiddles,
    )
}

/// All that precedes the kernel `entry`, which runs `stages` between the ends of `pass`.
pub(super) fn parts(
    entry: &'static str,
    pass: &Pass,
    stages: &[Stage],
    tuning: &Tuning,
    sizes: &Sizes,
    scale: f64,
) -> (Source, Vec<Complex64>) {
    let Pass {
        transform, shape, ..
    } = pass;
    let is_wide = pass.line_count().max(transform.length) >= tuning.wide_from;
    let radices = shape.radices.iter().copied();
    let source = Source::new(entry, tuning.precision, shape.threads)
        .define("INDEX", if is_wide { "u64" } else { "u32" })
        .define("LENGTH", pass.length)
        .define("WHOLE_LENGTH", transform.length)
        .define("LINES", shape.lines)
        .define("LINE_COUNT", pass.line_count())
        .define("TILES", pass.tiles())
        .define("PARTS", shape.parts)
        .define("HELD", shape.held())
        .define("MAX_RADIX", radices.clone().fold(0, usize::max))
        .define(
            "MAX_ROUNDS",
            shape.rounds(radices.fold(usize::MAX, usize::min)),
        )
        .define("LANES", sizes.lanes)
        .define("LANE(line)", "((line) % LANES)")
        .flag("CONJUGATE", transform.conjugate);
    let (mut source, mut twiddles) = define_stages(source, pass, stages, tuning);

    if pass.blocks() > 1 {
        let order = pass.length * pass.blocks();
        let bits = order.ilog2().div_ceil(2);
        source = source
            .define("BLOCK(line)", of_line(pass, "INDEX", &[], [1, 0]))
            .define("ROOTS", twiddles.len())
            .define("ROOT_BITS", bits);
        twiddles.extend(fine_and_coarse_roots(order, bits));
    }

    let ([from_spacing, to_spacing], last) = (pass.spacings(), stages.len() - 1);
    let ends = [
        ("FROM", &transform.from, stages[0], from_spacing, pass.done),
        (
            "TO",
            &transform.to,
            stages[last],
            to_spacing,
            pass.done * pass.length,
        ),
    ];
    for (side, end, Stage { radix, .. }, spacing, block_size) in ends {
        let is_images = end.place == Place::Images;
        let scale = if is_images { scale } else { 1.0 };
        let constants = [
            ("IMAGES", u8::from(is_images).to_string()),
            (
                "SKIPS_CORNERS",
                u8::from(end.window.skips_corners).to_string(),
            ),
            ("SCALE", tuning.precision.literal(scale)),
            ("TIMES", times(end.window).into()),
            ("START(coil, group)", start(end, sizes)),
            ("OFFSET(line)", of_line(pass, "u64", &end.strides, [0, 0])),
            ("ORIGIN(line)", of_line(pass, "INDEX", &[], [block_size, 1])),
            ("STEP", end.step.to_string()),
            ("RADIX", radix.to_string()),
            ("SPACING", spacing.to_string()),
            ("SPAN", (spacing * pass.length / radix).to_string()),
            ("COUNT", end.window.count.to_string()),
            ("PERIOD", end.window.period.to_string()),
            ("SHIFT", end.window.shift.to_string()),
        ];
        for (name, value) in constants {
            source = source.define(format_args!("{side}_{name}"), value);
        }
    }
    let source = source
        .include(template!("corners.h"))
        .include(template!("fft_stages.h"))
        .include(template!("fft_ends.h"))
        .include(template!("fft_pass.h"));
    (source, twiddles)
}

fn define_stages(
    mut source: Source,
    pass: &Pass,
    stages: &[Stage],
    tuning: &Tuning,
) -> (Source, Vec<Complex64>) {
    let (mut twiddles, mut early_stages, mut workspace) = (Vec::new(), String::new(), 0);
    for (index, &stage) in stages.iter().enumerate() {
        let Stage {
            radix,
            done,
            blocks,
            adjacent,
        } = stage;
        let name = format!("butterfly_{index}");
        let nonzero = Vec::from_iter((0..radix).map(|i| index > 0 || is_loaded(pass, radix, i)));
        let value = format!(
            "make_stage({radix}, {done}, {adjacent}, {})",
            twiddles.len()
        );
        source = source
            .append(&butterfly(&name, tuning.precision, &nonzero))
            .define(format_args!("STAGE_{index}"), &value);
        if blocks == 1 && index + 1 < stages.len() {
            // One transform ends here, and the next starts on the same points.
            early_stages += &format!("TURN({index}) ");
        } else if let Some(&next) = stages.get(index + 1) {
            let Pitches {
                line,
                block,
                point,
                bytes,
            } = Pitches::between(stage, next, &pass.shape, tuning);
            source = source.define(
                format_args!("PITCHES_{index}"),
                format_args!("{line}, {block}, {point}"),
            );
            twiddles.extend(stage_twiddles(radix, blocks));
            early_stages += &format!("ADVANCE({index}, {}) ", index + 1);
            workspace = workspace.max(bytes);
        } else {
            source = (source.define("LAST_STAGE", value)).define("LAST_BUTTERFLY", name);
        }
    }
    let source = source.define("EARLY_STAGES", early_stages);
    (source.workspace(workspace), twiddles)
}

/// Whether input `i` of any first-stage butterfly is in memory, and not padding.
fn is_loaded(pass: &Pass, radix: usize, i: usize) -> bool {
    let (length, window) = (pass.transform.length, pass.transform.from.window);
    let span = length / radix;
    let first_slot = (i * span + window.shift) % length;
    first_slot < window.period || first_slot + span > length
}

fn times(window: Window) -> &'static str {
    match window.table {
        None => "times_none",
        Some(table) if table.is_real() => "times_real",
        Some(_) => "times_complex",
    }
}

/// Where a group starts in the buffer of `end`, as code.
fn start(end: &End, sizes: &Sizes) -> String {
    match end.place {
        Place::Images => format!("((coil + group * LANES) * {})", sizes.image),
        Place::Grid => format!("(group * {})", sizes.grid_per_group),
        Place::Scratch { half } => {
            let offset = half * sizes.scratch_half;
            format!("(group * {} + {offset})", sizes.scratch_per_group)
        }
    }
}

/// Code for a weighted sum of the coordinates of `line`. They are those of the transform's lines,
/// which `strides` weigh, and in place of its axis a block and a point of it, which `within` weighs.
pub(super) fn of_line(
    pass: &Pass,
    sum_type: &str,
    strides: &[usize],
    within: [usize; 2],
) -> String {
    let (mut shape, at) = (pass.transform.lines.clone(), pass.transform.outer);
    let mut weights = strides.to_vec();
    weights.resize(shape.len(), 0);
    shape.splice(at..at, [pass.blocks(), pass.done]);
    weights.splice(at..at, within);
    let mut sum = String::from("0");
    for ((&count, inner), weight) in shape.iter().zip(dense_strides(&shape)).zip(weights) {
        if count > 1 && weight > 0 {
            sum += &format!(" + ({sum_type})((line) / {inner} % {count}) * {weight}");
        }
    }
    format!("({sum})")
}
