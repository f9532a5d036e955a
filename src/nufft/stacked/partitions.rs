//! The frequencies that are sampled along a stack.

use std::collections::HashMap;
use std::f64::consts::TAU;

use num_complex::Complex64;

use crate::fft::{Axis, Correction};

/// One sampled frequency along the stack.
#[derive(Clone, Copy, Debug)]
pub(super) struct Partition {
    /// In cycles per field of view, less the offset: a whole number.
    pub step: f64,
    /// The same, modulo the stack's length.
    pub cell: usize,
}

/// The Cartesian part of a stack.
#[derive(Clone, Debug)]
pub(super) struct Partitions {
    pub shape: [usize; 3],
    pub axis: usize,
    /// How far all partitions lie off the Cartesian grid, in cycles per field of view.
    pub offset: f64,
    /// At least one, in the order of the planar transform's batch.
    pub sampled: Vec<Partition>,
}

impl Partitions {
    /// The image's length along the stack.
    pub fn length(&self) -> usize {
        self.shape[self.axis]
    }

    /// The pixels from one slice to the next.
    pub fn stride(&self) -> usize {
        self.shape[self.axis + 1..].iter().product()
    }

    pub fn planar_axes(&self) -> [usize; 2] {
        [[1, 2], [0, 2], [0, 1]][self.axis]
    }

    pub fn planar_shape(&self) -> [usize; 2] {
        self.planar_axes().map(|axis| self.shape[axis])
    }

    /// The pixels of one slice.
    pub fn plane(&self) -> usize {
        self.planar_shape().iter().product()
    }

    /// For each partition, how many have its cell. Partitions a whole period apart share one.
    pub fn multiplicities(&self) -> Vec<usize> {
        let mut counts = HashMap::<usize, usize>::new();
        for partition in &self.sampled {
            *counts.entry(partition.cell).or_default() += 1;
        }
        self.sampled
            .iter()
            .map(|partition| counts[&partition.cell])
            .collect::<Vec<_>>()
    }

    /// Whether each cell is sampled once, so that the FFT along the stack is unitary but for its scale.
    pub fn is_complete(&self) -> bool {
        self.sampled.len() == self.length() && self.multiplicities().iter().all(|&n| n == 1)
    }

    /// What each slice is multiplied by, so that the FFT's cell 0 is at `cycles` per field of view.
    pub fn modulation(&self, cycles: f64) -> impl Iterator<Item = Complex64> + use<> {
        let length = self.length() as f64;
        (0..self.length()).map(move |slice| {
            let position = slice as f64 - (length / 2.0).floor();
            Complex64::cis(-TAU * (cycles * position % length) / length)
        })
    }

    /// The axis of the FFT along the stack, with a real factor for each slice.
    pub fn transformed(&self, factors: impl Iterator<Item = f64>) -> Axis {
        Axis {
            correction: Some(Correction::Table(factors.take(self.length()).collect())),
            ..untransformed(self.length())
        }
    }
}

/// An axis that the FFT only copies.
pub(super) fn untransformed(length: usize) -> Axis {
    Axis {
        modes: length,
        cells: length,
        width: 1,
        correction: None,
    }
}
