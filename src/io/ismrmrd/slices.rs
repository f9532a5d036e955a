//! The order of the slices, and where they lie in the patient.

use super::records::Record;
use crate::io::geometry::{Geometry, Placement, dot, moved};

/// How far directions may be from what they should be, and positions as a share of a step.
const DIRECTION_SLACK: f64 = 1e-3;
const POSITION_SLACK: f64 = 1e-2;

/// Interleaved slices are often counted in the order of time. This sorts them through the patient.
pub(super) fn sort(slices: &mut [Record]) {
    let normal = slices[0].directions()[2];
    let height = |slice: &Record| dot(slice.position(), normal);
    if !slices.is_sorted_by_key(|slice| -height(slice)) {
        slices.sort_by(|a, b| height(a).total_cmp(&height(b)));
    }
}

/// For 2D slices stacked along the third axis, or for one volume.
pub(super) fn place(mut geometry: Geometry, slices: &[Record], shape: [usize; 3]) -> Geometry {
    (geometry.placement, geometry.original) = (None, None);
    let (first, last) = (&slices[0], &slices[slices.len() - 1]);
    let mut directions = first.directions();
    let is_aligned = |slice: &Record| {
        let error =
            |a: usize, b: usize| dot(directions[a], slice.directions()[b]) - f64::from(a == b);
        (0..9).all(|pair| error(pair / 3, pair % 3).abs() < DIRECTION_SLACK)
    };
    if !slices.iter().all(is_aligned) || !first.position().iter().all(|metres| metres.is_finite()) {
        return geometry;
    }
    if slices.len() > 1 {
        let span = moved(last.position(), -1.0, first.position());
        let step = dot(span, directions[2]) / (slices.len() - 1) as f64;
        let is_in_line = |(index, slice): (usize, &Record)| {
            let expected = moved(first.position(), index as f64 * step, directions[2]);
            let miss = moved(slice.position(), -1.0, expected);
            dot(miss, miss).sqrt() < POSITION_SLACK * step.abs()
        };
        if shape[2] > 1 || !slices.iter().enumerate().all(is_in_line) {
            return geometry;
        }
        directions[2] = directions[2].map(|part| part * step.signum());
        geometry.voxel_size[2] = step.abs();
    }
    let to_corner = |point, axis: usize| {
        moved(
            point,
            -((shape[axis] / 2) as f64) * geometry.voxel_size[axis],
            directions[axis],
        )
    };
    let origin = (0..3).fold(first.position(), to_corner);
    geometry.placement = Some(Placement { directions, origin });
    geometry
}
