//! The groups of coils, the boxes and the teams that are worth trying.

use super::model::Job;
use super::tensor::BLOCK;
use super::tiling::{Shape, Team, Tiling, WARP, X, Y, Z};
use crate::backend::Capabilities;
use crate::fft::gpu::SECTOR_BYTES;

/// The most that a kernel declares statically, less what drivers take for themselves.
const MAX_LOCAL_BYTES: usize = 48 << 10;
const RESERVED_LOCAL_BYTES: usize = 128;

/// Each start along x repeats the inner loop, which has to stay in the instruction cache.
pub(super) const MAX_BRANCHES: usize = 4;

/// Boxes are at least this tall, so that the planes they share with the next are few.
const BOX_PLANES: usize = 32;

pub(super) fn local_bytes(capabilities: &Capabilities) -> usize {
    (capabilities.local_bytes.min(MAX_LOCAL_BYTES)).saturating_sub(RESERVED_LOCAL_BYTES)
}

/// Ways to cut the batch into groups of up to a warp's coils: evenly, or padded to whole sectors.
pub(super) fn lane_counts(batch: usize, shape: &Shape) -> Vec<usize> {
    let evenly = |most: usize| batch.div_ceil(batch.div_ceil(most));
    let padded = |lanes: usize| lanes.next_multiple_of(SECTOR_BYTES / shape.complex_bytes);
    let mut counts: Vec<usize> = [1, 2, 4, 8, 16, WARP].map(evenly).into();
    counts.extend([4, 8, 16, WARP].map(evenly).map(padded));
    counts.retain(|&lanes| lanes < 2 * batch);
    counts.sort_unstable();
    counts.dedup();
    counts
}

pub(super) fn box_planes(shape: &Shape) -> usize {
    let mut planes = shape.widths[Z];
    while planes < shape.cells[Z].min(BOX_PLANES) {
        planes *= 2;
    }
    planes
}

/// The steps that give tiles of round sizes.
pub(super) fn box_sizes(shape: &Shape) -> Vec<[usize; 3]> {
    let planes = box_planes(shape);
    let steps = |axis: usize, extents: &[usize]| {
        let fitting = extents
            .iter()
            .filter_map(|extent| (extent + 1).checked_sub(shape.widths[axis]));
        let mut steps: Vec<usize> = fitting
            .map(|step| step.clamp(1, shape.cells[axis]))
            .collect();
        steps.dedup();
        steps
    };
    let (along_y, along_x) = if shape.has(Y) {
        (
            steps(Y, &[4, 8, 12, 16, 24]),
            steps(X, &[4, 6, 8, 10, 12, 16, 24]),
        )
    } else {
        (vec![1], steps(X, &[6, 8, 9, 10, 12, 16, 24, 32, 64]))
    };
    let size = |&y| along_x.iter().map(move |&x| [planes, y, x]);
    along_y.iter().flat_map(size).collect()
}

/// The steps that give tiles of one or two blocks for tensor cores. Their windows fill slowly, so boxes are taller.
pub(super) fn tensor_box_sizes(shape: &Shape, lanes: usize) -> Vec<[usize; 3]> {
    let (planes, extents): (_, &[_]) = match (shape.has(Y), lanes) {
        (true, _) => (2, &[[1, 1], [1, 2], [2, 2]]),
        // A sample's row in its box has 8 bits.
        (false, 1) => (7, &[[1, 2]]),
        (false, _) => (1, &[[1, 1]]),
    };
    let planes = (planes * BOX_PLANES).min(shape.cells[Z].next_multiple_of(BLOCK));
    let step = |axis: usize, blocks: usize| {
        let fitting = (blocks * BLOCK).checked_sub(shape.widths[axis])? + 1;
        Some(fitting.min(shape.cells[axis]))
    };
    let size = |&[y, x]: &[usize; 2]| Some([planes, step(Y, y)?, step(X, x)?]);
    extents.iter().filter_map(size).collect()
}

/// The ways to share a tile among threads that fit the device.
pub(super) fn teams<'a>(
    capabilities: &Capabilities,
    tiling: &'a Tiling,
    job: Job,
) -> impl Iterator<Item = Team> + use<'a> {
    let max_group_size = capabilities.max_group_size;
    let local_bytes = local_bytes(capabilities);
    let (rows, columns) = (tiling.extent(Y), tiling.extent(X));
    let of_size = move |group_size: usize| {
        let per_lane = group_size / tiling.lanes;
        let heights = (1..=per_lane.min(rows))
            .filter(move |&y| rows.is_multiple_of(y) || y.is_power_of_two());
        heights.flat_map(move |threads_y| {
            let threads_x = (per_lane / threads_y).min(columns);
            [WARP, WARP / 2, WARP / 4].map(|stage| Team {
                threads_y,
                threads_x,
                stage,
                load_ahead: false,
            })
        })
    };
    let sizes = [1, 2, 4, 8].map(|warps| warps * WARP).into_iter();
    (sizes
        .filter(move |&size| size <= max_group_size)
        .flat_map(of_size))
    .filter(move |team| team.threads_x > 1 || tiling.steps[X] <= MAX_BRANCHES)
    .filter(move |team| job.local_bytes(tiling, team) <= local_bytes)
    .map(move |team| {
        let eager = Team {
            load_ahead: true,
            ..team
        };
        let pays =
            job == Job::Interpolate && tiling.shape.has(Z) && job.fits_registers(tiling, &eager);
        if pays { eager } else { team }
    })
}
