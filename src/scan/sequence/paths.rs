//! The outline of each readout's path through k-space, in cycles per field of view.

use std::collections::HashMap;

use super::space::Encoding;
use crate::io::pulseq::Readout;
use crate::vector::{Vector, difference, dot, moved, norm};

/// A path is straight if its ends lie this share of its length apart. An echo-planar line has half a blip at each.
const STRAIGHT: f64 = 0.97;
/// A spoke passes this near the centre.
const THROUGH_CENTRE: f64 = 0.25;

/// A file's rounding moves a point by less.
pub(super) const SAME_POINT: f64 = 0.01;

pub(super) struct Path {
    pub start: Vector,
    pub end: Vector,
    /// The point that is nearest the centre, and its place among the samples, which may be between two.
    nearest: Vector,
    pub nearest_sample: f64,
    /// The largest magnitude along each axis.
    pub reach: Vector,
    length: f64,
}

impl Path {
    pub fn of(readout: &Readout, encoding: &Encoding) -> Self {
        let start = encoding.cycles(readout.k(0));
        let mut path = Self {
            start,
            end: start,
            nearest: start,
            nearest_sample: 0.0,
            reach: start.map(f64::abs),
            length: 0.0,
        };
        for sample in 1..readout.len() {
            let point = encoding.cycles(readout.k(sample));
            let step = difference(point, path.end);
            let share =
                (-dot(path.end, step) / dot(step, step).max(f64::MIN_POSITIVE)).clamp(0.0, 1.0);
            let nearest = moved(path.end, share, step);
            if dot(nearest, nearest) < dot(path.nearest, path.nearest) {
                path.nearest = nearest;
                path.nearest_sample = (sample - 1) as f64 + share;
            }
            path.reach = [0, 1, 2].map(|axis| path.reach[axis].max(point[axis].abs()));
            path.end = point;
            path.length += norm(step);
        }
        path
    }

    pub fn least_radius(&self) -> f64 {
        norm(self.nearest)
    }

    fn chord(&self) -> Vector {
        difference(self.end, self.start)
    }

    /// In the plane of the first two axes, as in a stack of stars.
    pub fn is_spoke(&self) -> bool {
        norm(self.chord()) > STRAIGHT * self.length
            && self.nearest[0].hypot(self.nearest[1]) < THROUGH_CENTRE
    }

    /// Which of the first two axes it runs along, and whether backwards, if it is a straight line that does.
    pub fn direction(&self) -> Option<(usize, bool)> {
        let axis = (0..2).find(|&axis| self.chord()[axis].abs() > STRAIGHT * self.length)?;
        Some((axis, self.chord()[axis] < 0.0))
    }

    /// The same for readouts that pass the centre alike, in either direction.
    pub fn line(&self) -> [i64; 3] {
        self.nearest.map(|k| (2.0 * k).round() as i64)
    }

    pub fn is_central(&self) -> bool {
        self.line()[..2]
            .iter()
            .all(|half_cells| half_cells.abs() <= 1)
    }

    /// For each of the `paths`, the index of the first that has its ends.
    pub fn ids(paths: &[Self]) -> Vec<usize> {
        // Paths are hashed by a cell of a coarse grid. One with the same ends may lie just across a cell's
        // border, so the cells at the corners of a small cube are all searched.
        let mut firsts = HashMap::<_, Vec<usize>>::new();
        let id_of = |(index, path): (usize, &Self)| {
            // Neither end alone tells all spirals apart, and nor does their sum all spokes.
            let place = moved(path.end, -0.5, path.start);
            let cell = |offset: Vector| {
                moved(place, 2.0 * SAME_POINT, offset)
                    .map(|k| (k / (8.0 * SAME_POINT)).round() as i64)
            };
            let corners = (0..8)
                .map(|corner: u8| [1, 2, 4].map(|bit| if corner & bit == 0 { -1.0 } else { 1.0 }));
            let is_same = |&other: &usize| {
                norm(difference(path.start, paths[other].start)) < SAME_POINT
                    && norm(difference(path.end, paths[other].end)) < SAME_POINT
            };
            let known = corners
                .filter_map(|corner| firsts.get(&cell(corner)))
                .flatten()
                .copied()
                .find(is_same);
            known.unwrap_or_else(|| {
                firsts.entry(cell([0.0; 3])).or_default().push(index);
                index
            })
        };
        paths.iter().enumerate().map(id_of).collect()
    }
}
