//! Passes that all run on one kernel, `kernels/fft_general.cl`, which reads their sizes from memory.

use bytemuck::{Pod, Zeroable};

use super::butterfly::butterfly;
use super::source::Sizes;
use super::tables::root;
use super::transform::{End, Place, Transform};
use super::tuning::Tuning;
use crate::backend::{Source, template};
use crate::scalar::Precision;

/// In the order in which stages take them. Odd ones come last, where they avoid bank conflicts.
const RADICES: [usize; 6] = [8, 4, 2, 7, 5, 3];
/// Enough for any line that fits the tile.
const MAX_STAGES: usize = 8;

const MAX_TILE_BYTES: usize = 42 << 10;
const MAX_THREADS: usize = 256;
/// The points that a thread loads at once.
const LOADS: usize = 4;

/// Local memory serves this many points at once. So many lines are also the most in a tile.
const BANKS: usize = 16;
/// So many neighbouring lines fill a memory sector.
const SECTOR_LINES: usize = 4;

/// As in the kernel.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct EndSizes {
    is_images: u32,
    has_table: u32,
    group_stride: u32,
    strides: [u32; 3],
    step: u32,
    count: u32,
    period: u32,
    shift: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct PassSizes {
    length: u32,
    is_conjugate: u32,
    lanes: u32,
    lines: [u32; 3],
    line_bits: u32,
    pitch: u32,
    tiles: u32,
    stage_count: u32,
    radices: [u32; MAX_STAGES],
    from: EndSizes,
    to: EndSizes,
}

pub(super) struct GeneralPass {
    /// The work-groups for one group of coils.
    pub tiles: usize,
    /// The sizes, the roots of unity and the places of the outputs.
    pub table: Vec<u32>,
}

fn threads(tuning: &Tuning) -> usize {
    1 << tuning.max_threads.min(MAX_THREADS).ilog2()
}

fn tile_points(tuning: &Tuning) -> usize {
    tuning.local_bytes.min(MAX_TILE_BYTES) / Precision::Single.complex_bytes()
}

pub(super) fn source(tuning: &Tuning) -> Source {
    let precision = Precision::Single;
    let each_radix = RADICES.map(|radix| format!("with({radix})")).join(" ");
    let mut source = Source::new("fft_general", precision, threads(tuning))
        .workspace(tile_points(tuning) * precision.complex_bytes())
        .define("MAX_STAGES", MAX_STAGES)
        .define("LOADS", LOADS)
        .define("EACH_RADIX(with)", each_radix);
    for radix in RADICES {
        let name = format!("butterfly_{radix}");
        source = source.append(&butterfly(&name, precision, &vec![true; radix]));
    }
    source.include(template!("fft_general.cl"))
}

/// The last values of three, after as many `missing` ones as it takes.
fn last_of_three(values: &[usize], missing: u32) -> [u32; 3] {
    let mut all = [missing; 3];
    for (place, &value) in all.iter_mut().rev().zip(values.iter().rev()) {
        *place = value as u32;
    }
    all
}

impl EndSizes {
    /// `None` for the ends of a transform that takes several passes, or Bluestein's algorithm.
    fn of(end: &End, sizes: &Sizes) -> Option<Self> {
        let group_stride = match end.place {
            Place::Images => sizes.lanes * sizes.image,
            Place::Grid => sizes.grid_per_group,
            Place::Scratch { .. } => return None,
        };
        Some(Self {
            is_images: (end.place == Place::Images).into(),
            has_table: end.window.table.is_some().into(),
            group_stride: group_stride.try_into().ok()?,
            strides: last_of_three(&end.strides, 0),
            step: end.step as u32,
            count: end.window.count as u32,
            period: end.window.period as u32,
            shift: end.window.shift as u32,
        })
    }
}

impl GeneralPass {
    /// For a transform in `f32` that does not scale the images. `None` unless a work-group can hold a line.
    pub fn of(transform: &Transform, tuning: &Tuning, sizes: &Sizes) -> Option<Self> {
        let (length, line_count) = (transform.length, transform.line_count());
        let from = EndSizes::of(&transform.from, sizes)?;
        let to = EndSizes::of(&transform.to, sizes)?;
        // With this padding, the threads of different lines reach different banks.
        let pitch = |lines: usize| length.next_multiple_of(BANKS) + BANKS / lines;
        let line_bits = (0..=BANKS.min(threads(tuning)).ilog2()).rfind(|bits| {
            let lines = 1 << bits;
            let fills_device = lines <= SECTOR_LINES || line_count / lines >= tuning.compute_units;
            fills_device && lines * pitch(lines) <= tile_points(tuning)
        })?;
        let tiles = line_count.div_ceil(1 << line_bits);

        let (mut radices, mut stage_count) = ([0; MAX_STAGES], 0);
        let (mut places, mut span) = (vec![0], length);
        for radix in RADICES {
            while span.is_multiple_of(radix) {
                radices[stage_count] = radix as u32;
                (stage_count, span) = (stage_count + 1, span / radix);
                let shifted = |digit| {
                    places
                        .iter()
                        .map(move |place| place + (digit * span) as u32)
                };
                places = (0..radix).flat_map(shifted).collect();
            }
        }
        let pass = PassSizes {
            length: length as u32,
            is_conjugate: transform.conjugate.into(),
            lanes: sizes.lanes as u32,
            lines: last_of_three(&transform.lines, 1),
            line_bits,
            pitch: pitch(1 << line_bits) as u32,
            tiles: tiles as u32,
            stage_count: stage_count as u32,
            radices,
            from,
            to,
        };
        let mut table = bytemuck::cast_slice(&[pass]).to_vec();
        let roots = (0..length).map(|power| root(power, length));
        table.extend(roots.flat_map(|root| [root.re, root.im].map(|part| (part as f32).to_bits())));
        table.extend(places);
        Some(Self { tiles, table })
    }
}
