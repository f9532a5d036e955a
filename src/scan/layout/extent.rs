//! The axes that a flat list of samples was stored with.

use ndarray::{ArrayView2, ArrayViewD};

use super::slowest_first;
use crate::io::Format;
use crate::scan::axis::bart;
use crate::{Result, Trajectory, Units};

/// Axes of length 1 are left out.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::scan) struct Extent {
    /// In the order of the file's indices.
    pub lengths: Vec<usize>,
    /// Whether the first is the fastest in the flat order.
    pub is_column_major: bool,
    /// Records have only their order, and no indices to keep.
    has_indices: bool,
}

impl Extent {
    pub fn new(lengths: impl IntoIterator<Item = usize>, is_column_major: bool) -> Self {
        Self {
            lengths: lengths.into_iter().filter(|&length| length != 1).collect(),
            is_column_major,
            has_indices: true,
        }
    }

    /// Readouts of these lengths, one after another.
    pub fn of_records(lengths: &[usize]) -> Self {
        let own = match *lengths {
            [first, ..] if lengths.iter().all(|&length| length == first) => {
                vec![first, lengths.len()]
            }
            _ => vec![lengths.iter().sum()],
        };
        Self {
            has_indices: false,
            ..Self::new(own, true)
        }
    }

    /// The lengths, slowest first. There is always one.
    pub fn sample_shape(&self) -> Vec<usize> {
        let mut shape = slowest_first(self.lengths.clone(), self.is_column_major);
        shape.resize(shape.len().max(1), 1);
        shape
    }

    /// Other lengths, slowest first, in the same format.
    pub fn with_sample_shape(&self, shape: &[usize]) -> Self {
        let lengths = slowest_first(shape.to_vec(), self.is_column_major);
        Self {
            has_indices: self.has_indices,
            ..Self::new(lengths, self.is_column_major)
        }
    }

    pub fn without_slowest(&self, axes: usize) -> Self {
        let shape = self.sample_shape();
        self.with_sample_shape(&shape[axes.min(shape.len())..])
    }

    pub fn count(&self) -> usize {
        self.lengths.iter().product()
    }

    /// The length of the fastest axis.
    pub fn readout(&self) -> usize {
        self.sample_shape().pop().unwrap_or(1)
    }

    /// As readouts, whose axis is the fastest in every format.
    pub fn as_records(&self) -> Self {
        let lengths = [self.readout(), self.count() / self.readout().max(1)];
        Self {
            has_indices: false,
            ..Self::new(lengths, true)
        }
    }

    /// The same flat order, in the axes that a file of this format has for it.
    pub fn in_format(&self, format: Format) -> Self {
        if self.has_indices || format.is_column_major() {
            self.clone()
        } else {
            Self::new(self.lengths.iter().rev().copied(), false)
        }
    }

    /// A trajectory that remembers these axes, from `[samples, coordinates]` in cycles per field of view.
    pub fn trajectory(&self, cycles: ArrayView2<'_, f64>) -> Result<Trajectory> {
        let shape = [self.sample_shape(), vec![cycles.ncols()]].concat();
        let points = cycles
            .to_shape(shape)
            .expect("there is a row for each sample");
        Trajectory::new(&points, Units::CyclesPerFov)
    }

    /// `[batch..., lengths...]` from contiguous rows, for a file of this format. There is always an axis
    /// after the batch, and in a cfl at most two, since the next is BART's for coils.
    pub fn unflatten<'a, E>(
        &self,
        rows: ArrayViewD<'a, E>,
        batch: &[usize],
        format: Format,
    ) -> ArrayViewD<'a, E> {
        let extent = if format == Format::Cfl && self.lengths.len() >= bart::COILS {
            self.as_records()
        } else {
            self.in_format(format)
        };
        let shape = [batch, &extent.sample_shape()].concat();
        let own_axes = (batch.len()..shape.len()).collect();
        let mut order: Vec<_> = (0..batch.len()).collect();
        order.extend(slowest_first(own_axes, extent.is_column_major));
        let array = rows.into_shape_with_order(shape);
        array.expect("the rows are contiguous").permuted_axes(order)
    }
}
