//! Which axes of an array of samples hold the trajectory's, the coils, frames and partitions.

use crate::io::{Format, Variable};
use crate::message::refusal;
use crate::scan::Hints;
use crate::scan::axis::bart;
use crate::scan::hints::per_axis;
use crate::scan::layout::{AxisMatch, Extent, long_axes, sample_matches, slowest_first};
use crate::{Hint, Result};

pub(super) struct DataAxes {
    /// Those of one coil's samples, slowest first.
    pub samples: Vec<usize>,
    /// Those that tell images apart, slowest first.
    pub stack: Vec<usize>,
    /// If there are several coils.
    pub coils: Option<usize>,
}

impl DataAxes {
    /// Splits the match's other axes into the stack and the coils.
    pub fn new(found: AxisMatch, coil_axis: Option<usize>) -> Self {
        let coils = coil_axis.filter(|axis| found.others.contains(axis));
        let mut stack = found.others;
        stack.retain(|&axis| Some(axis) != coils);
        Self {
            samples: found.axes,
            stack,
            coils,
        }
    }

    /// One row for each coil of each image.
    pub fn rows(&self) -> AxisMatch {
        AxisMatch {
            axes: self.samples.clone(),
            others: self.stack.iter().copied().chain(self.coils).collect(),
        }
    }

    pub fn coil_count(&self, data: &Variable) -> usize {
        self.coils.map_or(1, |axis| data.shape()[axis])
    }

    /// Where an axis of the array is in the stack.
    pub fn in_stack(&self, axis: Option<usize>) -> Option<usize> {
        self.stack.iter().position(|&own| Some(own) == axis)
    }
}

/// Refuses hints that name an axis which is not there, or the same one.
pub(super) fn check_named_axes(data: &Variable, hints: &Hints) -> Result<()> {
    let shape = data.shape();
    let named = hints.named_axes();
    for (index, &(hint, axis)) in named.iter().enumerate() {
        let advice = hint.with_count(axis);
        if hint == Hint::CoilAxis {
            // The axis after the last has the length 1, and so stands for one coil.
            if axis > shape.len() && data.format() != Format::Cfl {
                return Err(refusal!("{data}: ", advice, " is not an axis of {shape:?}"));
            }
        } else if shape.get(axis).is_none_or(|&length| length <= 1) {
            return Err(refusal!(
                "{data}: ",
                advice,
                " is not an axis of {shape:?} that is longer than 1"
            ));
        }
        if let Some(&(other, _)) = named[..index].iter().find(|(_, other)| *other == axis) {
            return Err(refusal!(
                "{data}: ",
                other,
                " and ",
                hint,
                " both name axis {axis}"
            ));
        }
    }
    Ok(())
}

/// Such as `0 or 1`.
pub(super) fn alternatives(axes: &[usize]) -> String {
    let words: Vec<_> = axes.iter().map(usize::to_string).collect();
    words.join(" or ")
}

/// The axes that the hint `kspace_axes` pairs with the trajectory's, one by one or flattened.
fn given_match(
    data: &Variable,
    extent: &Extent,
    given: &[usize],
    is_free: impl Fn(usize) -> bool,
) -> Result<AxisMatch> {
    let (shape, lengths) = (data.shape(), &extent.lengths);
    let mut known = long_axes(shape);
    known.retain(|&axis| given.contains(&axis) && is_free(axis));
    if known.len() == given.len() {
        let own: Vec<_> = given.iter().map(|&axis| shape[axis]).collect();
        let matched =
            |is_column_major| AxisMatch::new(data, slowest_first(given.to_vec(), is_column_major));
        if own == *lengths {
            return Ok(matched(extent.is_column_major));
        }
        if own.len() != lengths.len() && own.iter().product::<usize>() == extent.count() {
            return Ok(matched(data.format().is_column_major()));
        }
    }
    Err(refusal!(
        "{data}: ",
        per_axis(Hint::KspaceAxes, given),
        " must be the axes of {shape:?} that hold the trajectory's {lengths:?} samples, in that order"
    ))
}

/// For samples of this extent.
pub(super) fn find_axes(data: &Variable, extent: &Extent, hints: &Hints) -> Result<DataAxes> {
    check_named_axes(data, hints)?;
    let shape = data.shape();
    let is_cfl = data.format() == Format::Cfl;
    let is_named = |axis: usize| [hints.frame_axis, hints.partition_axis].contains(&Some(axis));
    let is_bart_layout = is_cfl
        && shape[0] == 1
        && shape.get(bart::COILS) > Some(&1)
        && extent.lengths.len() < bart::COILS
        && !is_named(bart::COILS);
    let known_coils = hints.coil_axis.or(is_bart_layout.then_some(bart::COILS));
    let is_stack = |axis: usize| is_cfl && axis > bart::COILS.max(extent.lengths.len() + 1);
    let is_free =
        |axis: usize| ![known_coils, hints.partition_axis].contains(&Some(axis)) && !is_stack(axis);
    // Frames may share a trajectory, or be one of its axes.
    let mut matches = match &hints.kspace_axes {
        Some(given) => vec![given_match(data, extent, given, is_free)?],
        None => sample_matches(data, extent, |axis| is_free(axis) && !is_named(axis))
            .or_else(|_| sample_matches(data, extent, is_free))?,
    };
    let mut left: Vec<_> = matches
        .iter()
        .flat_map(|found| found.others.clone())
        .filter(|&axis| !is_stack(axis) && !is_named(axis))
        .collect();
    left.sort_unstable();
    left.dedup();
    // With as many coils as frames, the trajectory's axis of frames also fits the coils' axis.
    if known_coils.is_none()
        && left.is_empty()
        && extent.lengths.len() >= 3
        && let [found] = &matches[..]
        && let Some(frames) = hints.frame_axis
        && !found.axes.contains(&frames)
        && let Some(&twin) = found
            .axes
            .iter()
            .find(|&&axis| shape[axis] == shape[frames])
    {
        return Err(refusal!(
            "{data}: axis {twin} of {shape:?} could hold the coils, or one coil's samples; pass ",
            Hint::CoilAxis.with_count(twin),
            " or ",
            Hint::CoilAxis.with_count(shape.len())
        ));
    }
    if known_coils.is_none() && left.len() > 1 {
        let axes = alternatives(&left);
        return Err(refusal!(
            "{data}: axis {axes} of {shape:?} could hold the coils; pass ",
            Hint::CoilAxis
        ));
    }
    if matches.len() != 1 {
        let lengths = &extent.lengths;
        return Err(refusal!(
            "{data}: its shape {shape:?} fits the trajectory's {lengths:?} in several ways; give both the \
             same order, or pass ",
            Hint::KspaceAxes
        ));
    }
    Ok(DataAxes::new(matches.remove(0), known_coils.or(left.pop())))
}
