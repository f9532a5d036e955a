//! The order of the slices, and where they lie in the patient.

use crate::io::geometry::Placement;
use crate::io::{Geometry, Record};
use crate::vector::{difference, dot, moved, norm};

/// How far directions may be from what they should be.
const DIRECTION_SLACK: f64 = 1e-3;
/// The same for positions, as a fraction of the distance between slices.
const POSITION_SLACK: f64 = 1e-2;
/// In metres. Slices whose centres are nearer than this are the same.
const SAME_POSITION: f64 = 1e-4;

/// Interleaved slices are often counted in the order of time. This sorts them through the patient.
pub(super) fn sort<'a, T>(slices: &mut [T], record: impl Fn(&T) -> &'a Record) {
    let normal = record(&slices[0]).directions[2];
    let height = |slice: &T| dot(record(slice).position, normal);
    if !slices.is_sorted_by_key(|slice| -height(slice)) {
        slices.sort_by(|a, b| height(a).total_cmp(&height(b)));
    }
}

/// A record's position and directions, in steps below which they count as the same.
pub(super) fn rounded_place(record: &Record) -> [[i64; 3]; 4] {
    let rounded = |vector: [f64; 3], step: f64| vector.map(|part| (part / step).round() as i64);
    let [read, phase, normal] = record.directions.map(|own| rounded(own, DIRECTION_SLACK));
    [rounded(record.position, SAME_POSITION), read, phase, normal]
}

/// In metres.
pub(super) fn distance(a: &Record, b: &Record) -> f64 {
    norm(difference(a.position, b.position))
}

pub(super) fn have_same_position(a: &Record, b: &Record) -> bool {
    distance(a, b) < SAME_POSITION
}

/// Whether both give their directions, and those differ.
pub(super) fn are_rotated(a: &Record, b: &Record) -> bool {
    let differ = |(&a, &b): (&[f64; 3], &[f64; 3])| {
        dot(a, a) > 0.0 && dot(b, b) > 0.0 && dot(a, b) < 1.0 - DIRECTION_SLACK
    };
    a.directions.iter().zip(&b.directions).any(differ)
}

/// Places images of this shape and these voxels in the patient. The slices of a 2D scan lie along the
/// third axis, which takes their spacing. The result is oriented if the records give directions, and
/// the slices are parallel and evenly spaced.
///
/// Siemens's k-space has the opposite sign, so each axis that it encodes runs against its direction.
pub(super) fn place(
    voxels: Geometry,
    slices: &[Record],
    shape: &[usize],
    is_siemens: bool,
) -> Geometry {
    let first = &slices[0];
    let mut directions = first.directions;
    let mut voxel_size = voxels.voxel_size();
    let is_aligned = |slice: &Record| {
        let error =
            |a: usize, b: usize| dot(directions[a], slice.directions[b]) - f64::from(a == b);
        (0..3).all(|a| (0..3).all(|b| error(a, b).abs() < DIRECTION_SLACK))
    };
    if !slices.iter().all(is_aligned) || !first.position.iter().all(|metres| metres.is_finite()) {
        return voxels;
    }
    if let [_, .., last] = slices {
        let span = difference(last.position, first.position);
        let step = dot(span, directions[2]) / (slices.len() - 1) as f64;
        let is_in_line = |(index, slice): (usize, &Record)| {
            let expected = moved(first.position, index as f64 * step, directions[2]);
            norm(difference(slice.position, expected)) < POSITION_SLACK * step.abs()
        };
        let are_volumes = shape.get(2).is_some_and(|&depth| depth > 1);
        if are_volumes || !slices.iter().enumerate().all(is_in_line) {
            return voxels;
        }
        directions[2] = directions[2].map(|part| part * step.signum());
        voxel_size[2] = step.abs();
    }
    let mut origin = first.position;
    for (axis, &length) in shape.iter().enumerate() {
        if is_siemens && length > 1 {
            directions[axis] = directions[axis].map(|part| -part);
        }
        origin = moved(
            origin,
            -((length / 2) as f64) * voxel_size[axis],
            directions[axis],
        );
    }
    Geometry::placed(voxel_size, Placement { directions, origin })
}
