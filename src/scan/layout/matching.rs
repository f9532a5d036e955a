//! Finds the axes of an array that hold a trajectory's samples, or an image.

use ndarray::Array2;

use super::{Extent, long_axes, slowest_first};
use crate::io::{Format, Variable};
use crate::message::refusal;
use crate::mri::pairing::Pairing;
use crate::scan::axis::bart;
use crate::{Element, Error, Result};

/// Every order of them may be tried.
const MAX_AXES: usize = 8;

/// An array seen as a matrix, each of whose rows is one image or one coil's samples.
#[derive(Clone, Debug)]
pub(in crate::scan) struct AxisMatch {
    /// The axes within a row, slowest first.
    pub axes: Vec<usize>,
    /// The other long axes, which count the rows, slowest first.
    pub others: Vec<usize>,
}

impl AxisMatch {
    pub fn new(variable: &Variable, axes: Vec<usize>) -> Self {
        let mut others = long_axes(variable.shape());
        others.retain(|axis| !axes.contains(axis));
        Self {
            axes,
            others: slowest_first(others, variable.format().is_column_major()),
        }
    }

    /// The other orders that the shapes allow for these samples of a trajectory.
    pub fn pairing(&self, variable: &Variable, extent: &Extent) -> Pairing {
        let own: Vec<_> = self
            .axes
            .iter()
            .map(|&axis| variable.shape()[axis])
            .collect();
        let points = extent.sample_shape();
        let mut pairing = Pairing::new(&own, &points);
        let is_flat = (own.len() == 1) != (points.len() == 1);
        let is_symmetric = own.len() == points.len() && own.iter().eq(own.iter().rev());
        let format = variable.format();
        pairing.is_doubtful = pairing.has_choice()
            && (is_flat || is_symmetric)
            && !is_list(variable)
            && format.is_column_major() != extent.in_format(format).is_column_major;
        pairing
    }

    pub fn read<E: Element>(&self, variable: &Variable) -> Result<Array2<E>> {
        let array = variable.read_permuted(&self.order(variable))?;
        let shape = (self.row_count(variable), self.row_length(variable));
        let rows = array.into_shape_with_order(shape);
        Ok(rows.expect("it was read in row-major order"))
    }

    /// Some of the rows, which rise.
    pub fn read_rows<E: Element>(&self, variable: &Variable, rows: &[usize]) -> Result<Array2<E>> {
        let axes = self.order(variable);
        variable.read_rows(&axes, axes.len() - self.axes.len(), rows)
    }

    pub fn has_direct_rows(&self, variable: &Variable) -> bool {
        variable.has_direct_rows(&self.order(variable))
    }

    pub fn row_count(&self, variable: &Variable) -> usize {
        let lengths = self.others.iter().map(|&axis| variable.shape()[axis]);
        lengths.product()
    }

    pub fn row_length(&self, variable: &Variable) -> usize {
        let lengths = self.axes.iter().map(|&axis| variable.shape()[axis]);
        lengths.product()
    }

    fn order(&self, variable: &Variable) -> Vec<usize> {
        let long = [&self.others[..], &self.axes].concat();
        let short = (0..variable.shape().len()).filter(|axis| !long.contains(axis));
        short.chain(long.iter().copied()).collect()
    }
}

/// Lines of text have no order of axes of their own, and take that of the array which they go with.
fn is_list(variable: &Variable) -> bool {
    variable.format() == Format::Text && long_axes(variable.shape()).len() == 1
}

/// The refusal of an array whose [pairing](AxisMatch::pairing) with a trajectory stays open.
pub(in crate::scan) fn open_order(variable: &Variable, extent: &Extent) -> Error {
    let (shape, lengths) = (variable.shape(), &extent.lengths);
    refusal!(
        "{variable}: its shape {shape:?} fits the trajectory's {lengths:?} samples in several orders, such \
         as transposed; save both in one format, with the same axes"
    )
}

/// Every way to give each length one of the `axes` for itself, in dictionary order.
fn assignments(shape: &[usize], axes: &[usize], lengths: &[usize]) -> Vec<Vec<usize>> {
    let mut partial = vec![Vec::new()];
    for &length in lengths {
        let mut extended = Vec::new();
        for taken in &partial {
            for &axis in axes {
                if shape[axis] == length && !taken.contains(&axis) {
                    extended.push([&taken[..], &[axis]].concat());
                }
            }
        }
        partial = extended;
    }
    partial
}

fn candidates(variable: &Variable, may_use: impl Fn(usize) -> bool) -> Result<Vec<usize>> {
    let shape = variable.shape();
    let mut axes = long_axes(shape);
    if axes.len() > MAX_AXES {
        return Err(refusal!(
            "{variable}: its shape {shape:?} has more than {MAX_AXES} long axes"
        ));
    }
    axes.retain(|&axis| may_use(axis));
    Ok(axes)
}

/// The ways in which `variable` holds the samples: in the same order of axes if it can, else in
/// another, else with some axes flattened. It is an error if there is none.
pub(in crate::scan) fn sample_matches(
    variable: &Variable,
    extent: &Extent,
    may_use: impl Fn(usize) -> bool,
) -> Result<Vec<AxisMatch>> {
    let shape = variable.shape();
    let axes = candidates(variable, may_use)?;
    let extent = extent.in_format(variable.format());
    let lengths = &extent.lengths;
    let mut found = assignments(shape, &axes, lengths);
    if found.iter().any(|axes| axes.is_sorted()) {
        found.retain(|axes| axes.is_sorted());
    }
    if !found.is_empty() {
        let matched = |axes| AxisMatch::new(variable, slowest_first(axes, extent.is_column_major));
        return Ok(found.into_iter().map(matched).collect());
    }

    let is_column_major = variable.format().is_column_major();
    let mut matches = Vec::new();
    for run in (1..=axes.len()).flat_map(|count| axes.windows(count)) {
        let own = Extent::new(run.iter().map(|&axis| shape[axis]), is_column_major);
        let is_flat = run.len() == 1 || lengths.len() == 1;
        if own.count() != extent.count() || !(is_flat || own.readout() == extent.readout()) {
            continue;
        }
        let run = slowest_first(run.into(), is_column_major);
        matches.push(AxisMatch::new(variable, run));
    }
    if matches.is_empty() {
        return Err(refusal!(
            "{variable}: its shape {shape:?} does not hold the trajectory's {lengths:?} samples"
        ));
    }
    Ok(matches)
}

/// Of several matches, the one with its batch axes where the file's ecosystem puts them.
pub(in crate::scan) fn usual_match(
    variable: &Variable,
    mut matches: Vec<AxisMatch>,
) -> Result<AxisMatch> {
    let is_column_major = variable.format().is_column_major();
    let is_usual = |found: &AxisMatch| {
        let is_outside = |other: &usize| {
            found
                .axes
                .iter()
                .all(|axis| (other > axis) == is_column_major)
        };
        found.others.iter().all(is_outside)
    };
    if matches.len() > 1 {
        matches.retain(is_usual);
    }
    if matches.len() != 1 {
        let shape = variable.shape();
        let end = if is_column_major { "last" } else { "first" };
        return Err(refusal!(
            "{variable}: its shape {shape:?} fits in several ways; save it with the batch axis {end}, and \
             the others in order"
        ));
    }
    Ok(matches.remove(0))
}

/// The axes that hold images of this shape, which are never transposed.
pub(in crate::scan) fn image_match(variable: &Variable, image: &[usize]) -> Result<AxisMatch> {
    let shape = variable.shape();
    let lengths = Extent::new(image.iter().copied(), false).lengths;
    let matches: Vec<_> = assignments(shape, &candidates(variable, |_| true)?, &lengths)
        .into_iter()
        .filter(|axes| axes.is_sorted())
        .map(|axes| AxisMatch::new(variable, axes))
        .collect();
    if matches.is_empty() {
        return Err(refusal!(
            "{variable}: its shape {shape:?} does not hold images of {image:?}"
        ));
    }
    usual_match(variable, matches)
}

/// The shape of the images in `variable`, with batch axes where its ecosystem puts them.
pub(in crate::scan) fn image_shape(variable: &Variable, ndim: usize) -> Result<Vec<usize>> {
    let shape = variable.shape();
    let format = variable.format();
    let mut lengths = shape.to_vec();
    if format == Format::Cfl {
        lengths.resize(bart::COILS, 1);
    }
    while lengths.len() > ndim && lengths.last() == Some(&1) {
        lengths.pop();
    }
    // After a batch axis, an axis of length 1 belongs to the image.
    let has_batch_first = !format.is_column_major() && lengths.len() == ndim + 1;
    if !has_batch_first && long_axes(&lengths).len() >= ndim {
        lengths.retain(|&length| length != 1);
    }
    let Some(extra) = lengths.len().checked_sub(ndim) else {
        return Err(refusal!(
            "{variable}: its shape {shape:?} has fewer axes than the trajectory's {ndim}"
        ));
    };
    let first = if format.is_column_major() { 0 } else { extra };
    Ok(lengths[first..first + ndim].to_vec())
}
