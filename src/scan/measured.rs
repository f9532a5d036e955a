//! Which samples of a grid were measured. Files fill the others with zeros.

use std::collections::HashSet;

use num_complex::Complex64;

use super::readouts::Readouts;
use crate::Trajectory;

/// A grid has at most this many cells for each of its samples. Spokes and arms would need far more.
const SPARSEST_GRID: usize = 16;

/// Coordinates are compared in steps of this many cycles per field of view.
pub(super) const RESOLUTION: f64 = 1e-3;

/// Whether the samples lie on a Cartesian grid, whatever its spacing and its offset.
pub(super) fn is_grid(trajectory: &Trajectory) -> bool {
    let points = trajectory.points();
    if trajectory.spans().iter().all(|span| span.is_whole) {
        return true;
    }
    let most_cells = SPARSEST_GRID * points.nrows();
    let mut values = vec![HashSet::new(); points.ncols()];
    for point in points.rows() {
        for (seen, k) in values.iter_mut().zip(point) {
            seen.insert((k / RESOLUTION).round() as i64);
        }
        let lengths = values.iter().map(HashSet::len);
        if lengths.fold(1, usize::saturating_mul) > most_cells {
            return false;
        }
    }
    points.ncols() > 1
}

/// Whether readouts of this length, one after another, are the rows or the columns of a 2D grid whose
/// centre is at index ⌊N/2⌋.
pub(super) fn is_plain_grid(trajectory: &Trajectory, readout: usize) -> bool {
    let points = trajectory.points();
    let lines = points.nrows() / readout;
    let is_at = |k: f64, index: usize, length: usize| {
        (k - (index as f64 - (length / 2) as f64)).abs() < RESOLUTION
    };
    let has_readouts_along = |axis: usize| {
        points.outer_iter().enumerate().all(|(sample, point)| {
            is_at(point[axis], sample % readout, readout)
                && is_at(point[1 - axis], sample / readout, lines)
        })
    };
    points.ncols() == 2 && (0..2).any(has_readouts_along)
}

/// One bit for each sample of an image, which says whether it is other than zero in some coil.
#[derive(Clone)]
pub(super) struct Mask {
    words: Vec<u64>,
    len: usize,
    /// Whether all the values were whole numbers.
    is_integer: bool,
}

impl Mask {
    pub fn new(len: usize) -> Self {
        Self {
            words: vec![0; len.div_ceil(64)],
            len,
            is_integer: true,
        }
    }

    /// Takes in one coil's value of a sample.
    pub fn add(&mut self, sample: usize, value: Complex64) {
        if value != Complex64::ZERO {
            self.words[sample / 64] |= 1 << (sample % 64);
            self.is_integer = self.is_integer && value.re.fract() == 0.0 && value.im.fract() == 0.0;
        }
    }

    fn is_set(&self, sample: usize) -> bool {
        self.words[sample / 64] >> (sample % 64) & 1 == 1
    }

    /// Of these samples, in this order.
    pub fn select(&self, samples: &[usize]) -> Self {
        let mut selected = Self::new(samples.len());
        selected.is_integer = self.is_integer;
        for (at, &sample) in samples.iter().enumerate() {
            selected.words[at / 64] |= u64::from(self.is_set(sample)) << (at % 64);
        }
        selected
    }

    pub fn is_full(&self) -> bool {
        let set: usize = self
            .words
            .iter()
            .map(|word| word.count_ones() as usize)
            .sum();
        set == self.len
    }

    /// The samples that were measured, unless that is all of them.
    ///
    /// One coil's integers are often zero by chance, so there only whole readouts count as unmeasured.
    /// An array does not say which of its axes is the readout, so lines along any of them do.
    pub fn measured(&self, coils: usize, trajectory: &Trajectory) -> Option<Vec<usize>> {
        if self.is_full() {
            return None;
        }
        let indices: Vec<_> = if coils == 1 && self.is_integer {
            let in_empty_line = self.in_empty_lines(&line_shape(trajectory));
            (0..self.len)
                .filter(|&sample| !in_empty_line[sample])
                .collect()
        } else {
            (0..self.len)
                .filter(|&sample| self.is_set(sample))
                .collect()
        };
        (indices.len() < self.len).then_some(indices)
    }

    /// For each sample, whether it lies on a line of zeros along some axis of `shape`.
    fn in_empty_lines(&self, shape: &[usize]) -> Vec<bool> {
        let mut in_empty_line = vec![false; self.len];
        let mut stride = 1;
        for &length in shape.iter().rev().filter(|&&length| length > 1) {
            for first in (0..self.len).filter(|sample| (sample / stride) % length == 0) {
                let line = (first..).step_by(stride).take(length);
                if !line.clone().any(|sample| self.is_set(sample)) {
                    line.for_each(|sample| in_empty_line[sample] = true);
                }
            }
            stride *= length;
        }
        in_empty_line
    }
}

/// The axes that the samples were stored with, slowest first. A flat list is cut into its readouts.
fn line_shape(trajectory: &Trajectory) -> Vec<usize> {
    if let [count] = *trajectory.sample_shape()
        && let Ok(readouts) = Readouts::find(trajectory, None, "")
    {
        return vec![readouts.count(count), readouts.length];
    }
    trajectory.sample_shape().to_vec()
}
