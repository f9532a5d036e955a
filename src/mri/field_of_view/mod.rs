//! Anatomy outside the field of view, which samples off the grid record and no image of that field explains.

mod extent;
mod fit;
mod spectra;
mod walk;

use ndarray::{ArrayD, ArrayRef, Axis, Dimension, IxDyn};

use super::Array;
use super::kspace::Sampling;
use super::partition::CoilPartition;
use crate::message::joined;
use crate::{Note, Real, Result, Topic};

/// How far to go in looking for anatomy outside.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Search {
    /// Only the readouts' spectra, which take next to no time.
    Quick,
    /// Also fits to the centre of k-space, where the spectra cannot tell.
    Thorough,
}

/// Whether an object must also keep clear of the borders.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Margin {
    None,
    /// Estimated maps repeat with the field of view, so they cannot be right at two opposite borders.
    ForMaps,
}

impl Margin {
    pub fn of(estimates_maps: bool) -> Self {
        if estimates_maps {
            Self::ForMaps
        } else {
            Self::None
        }
    }
}

/// A shape with the same pixels that holds the object, if that is more than the `sampling` has.
pub(crate) fn shape_to_hold_object<T: Real>(
    sampling: &Sampling<T>,
    samples: &Array<T>,
    coils: &CoilPartition,
    search: Search,
    margin: Margin,
) -> Result<Option<Vec<usize>>> {
    if sampling.trajectory.is_empty() {
        return Ok(None);
    }
    let extent = extent::extent(sampling, samples, coils, margin)?;
    let mut shape = extent.shape;
    if search == Search::Thorough && !extent.is_certain {
        shape = around_both(shape, fit::shape_that_fits(sampling, samples, coils)?);
    }
    Ok((shape != sampling.shape).then_some(shape))
}

pub(crate) fn around_both(first: Vec<usize>, second: Vec<usize>) -> Vec<usize> {
    first
        .into_iter()
        .zip(second)
        .map(|(a, b)| a.max(b))
        .collect()
}

/// A `length` with so many `quarters` of it added. It grows by an even number, so its centre stays on a pixel.
fn lengthened(length: usize, quarters: usize) -> usize {
    length + (length * quarters).div_ceil(8) * 2
}

pub(crate) fn note_of_wider(shape: &[usize]) -> Note {
    let shape = joined(shape);
    Note::new(
        Topic::Shape,
        format!("solved on {shape} and cropped, as anatomy lies outside the field of view"),
    )
}

/// The centre of an `array`, whose last axes are cut to `shape`.
pub(crate) fn cropped<V: Clone>(mut array: ArrayD<V>, shape: &[usize]) -> ArrayD<V> {
    if array.shape().ends_with(shape) {
        return array;
    }
    for (axis, &kept) in (array.ndim() - shape.len()..).zip(shape) {
        let first = array.shape()[axis] / 2 - kept / 2;
        array.slice_axis_inplace(Axis(axis), (first..first + kept).into());
    }
    array.as_standard_layout().into_owned()
}

/// An `array` whose last axes are continued with their edges, to a wider `shape`.
pub(crate) fn continued<V: Copy>(array: &ArrayRef<V, IxDyn>, shape: &[usize]) -> ArrayD<V> {
    let whole = [&array.shape()[..array.ndim() - shape.len()], shape].concat();
    ArrayD::from_shape_fn(&whole[..], |mut index: IxDyn| {
        for ((at, wide), own) in index.slice_mut().iter_mut().zip(&whole).zip(array.shape()) {
            *at = at.saturating_sub(wide / 2 - own / 2).min(own - 1);
        }
        array[index]
    })
}
