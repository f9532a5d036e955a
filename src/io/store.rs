//! Puts a file's blocks of numbers where they belong in an array.

use std::io;
use std::ops::Range;

use ndarray::{ArrayD, ArrayViewD, ArrayViewMutD, Axis, Dimension, Slice, indices};

use super::blocks::{Block, Parts, are_finite_in_f32, check_fits_f32};
use super::invalid;
use super::number::Number;
use crate::scalar::{narrowed, widened};
use crate::{Complex, Element};

/// Refuses numbers that `E` cannot hold.
pub(super) fn check<E: Element>(&Block { parts, values, .. }: &Block<'_>) -> io::Result<()> {
    if Number::of::<E>() == Number::F32 && !are_finite_in_f32(values) {
        for &value in values.iter() {
            check_fits_f32(value)?;
        }
    }
    let mut imaginary = values.iter().skip(parts.count() - 1).step_by(parts.count());
    if !E::IS_COMPLEX && parts != Parts::Real && imaginary.any(|&part| part != 0.0) {
        let reason = "it has imaginary parts, but real numbers are needed";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, reason));
    }
    Ok(())
}

/// Stores the part of `block` that is `within` each of its axes.
pub(super) fn store<E: Element>(
    to: ArrayViewMutD<'_, E>,
    block: &Block<'_>,
    within: impl Fn(usize) -> Slice,
) -> io::Result<()> {
    fn part<'v, V>(
        block: &Block<'_>,
        values: &'v [V],
        within: impl Fn(usize) -> Slice,
    ) -> io::Result<ArrayViewD<'v, V>> {
        let shape: Vec<_> = block.ranges.iter().map(Range::len).collect();
        let mut part = ArrayViewD::from_shape(shape, values).map_err(invalid)?;
        part.slice_each_axis_inplace(|axis| within(axis.axis.index()));
        Ok(part.insert_axis(Axis(0)).squeeze())
    }
    // An innermost axis of one element would make the loops slow. One axis always stays, so both get one.
    let mut to = to.insert_axis(Axis(0)).squeeze();
    match block.parts {
        Parts::Interleaved => {
            let from = part(block, bytemuck::cast_slice(block.values), within)?;
            to.zip_mut_with(&from, |to, &from| *to = narrowed(from));
        }
        Parts::Real => to.zip_mut_with(&part(block, block.values, within)?, |to, &re| {
            *to = narrowed(re.into())
        }),
        Parts::Imaginary => to.zip_mut_with(&part(block, block.values, within)?, |to, &im| {
            *to = narrowed(Complex::new(widened(*to).re, im))
        }),
    }
    Ok(())
}

/// Stores what `block` has of `rows`, which count the indices of the `outer` axes. Those come first in
/// an order of all axes, and `positions` has each stored axis's place in it.
pub(super) fn store_rows<E: Element>(
    array: &mut ArrayD<E>,
    rows: &[usize],
    outer: &[usize],
    positions: &[usize],
    block: &Block<'_>,
) -> io::Result<()> {
    let mut ranges = block.ranges.to_vec();
    for (&position, range) in positions.iter().zip(block.ranges) {
        ranges[position] = range.clone();
    }
    let (across, along) = ranges.split_at(outer.len());
    let inner: Vec<_> = positions
        .iter()
        .filter_map(|position| position.checked_sub(outer.len()))
        .collect();
    let mut is_checked = false;
    for index in indices(across.iter().map(Range::len).collect::<Vec<_>>()) {
        let steps = index.slice().iter().zip(across).zip(outer);
        let row = steps.fold(0, |row, ((at, range), length)| {
            row * length + range.start + at
        });
        let Ok(place) = rows.binary_search(&row) else {
            continue;
        };
        if !is_checked {
            check::<E>(block)?;
            is_checked = true;
        }
        let mut to = array.index_axis_mut(Axis(0), place);
        to.slice_each_axis_inplace(|axis| along[axis.axis.index()].clone().into());
        store(to.permuted_axes(&inner[..]), block, |axis| {
            match index.slice().get(positions[axis]) {
                Some(&at) => (at..=at).into(),
                None => (..).into(),
            }
        })?;
    }
    Ok(())
}
