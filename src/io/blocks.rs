//! Arrays pass to and from files in blocks, so that no second copy is ever whole in memory.

use std::io::{self, Read, Write};
use std::ops::Range;

use ndarray::ArrayViewD;

use super::invalid;
use super::number::Number;
use crate::Element;
use crate::scalar::widened;

const BLOCK_ELEMENTS: usize = 1 << 17;

/// Which parts of its elements a block holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Parts {
    Real,
    Imaginary,
    Interleaved,
}

impl Parts {
    pub fn of(is_complex: bool) -> Self {
        if is_complex {
            Self::Interleaved
        } else {
            Self::Real
        }
    }

    pub fn count(self) -> usize {
        if self == Self::Interleaved { 2 } else { 1 }
    }
}

/// Part of an array whose axes are in the order of storage, slowest first.
pub(super) struct Block<'a> {
    pub ranges: &'a [Range<usize>],
    pub parts: Parts,
    pub values: &'a [f64],
}

pub(super) type Sink<'a> = dyn FnMut(Block<'_>) -> io::Result<()> + 'a;

/// Covers `shape` in row-major order with blocks of whole `unit`s. Units of one element give runs.
pub(super) fn cover(shape: &[usize], unit: &[usize]) -> impl Iterator<Item = Vec<Range<usize>>> {
    let clamped = |(&unit, &length): (&usize, &usize)| unit.clamp(1, length.max(1));
    let mut block: Vec<_> = unit.iter().zip(shape).map(clamped).collect();
    for axis in (0..shape.len()).rev() {
        let repeats = BLOCK_ELEMENTS / block.iter().product::<usize>();
        block[axis] = (block[axis] * repeats.max(1)).min(shape[axis].max(1));
    }
    let counts: Vec<_> = shape
        .iter()
        .zip(&block)
        .map(|(n, &step)| n.div_ceil(step))
        .collect();
    ndarray::indices(counts).into_iter().map(move |index| {
        let range = |axis: usize| {
            let start = index[axis] * block[axis];
            start..shape[axis].min(start + block[axis])
        };
        (0..shape.len()).map(range).collect()
    })
}

/// Passes on an array that `reader` holds without gaps.
pub(super) fn stream(
    reader: &mut dyn Read,
    shape: &[usize],
    number: Number,
    parts: Parts,
    sink: &mut Sink<'_>,
) -> io::Result<()> {
    let (mut bytes, mut values) = (Vec::new(), Vec::new());
    for ranges in cover(shape, &vec![1; shape.len()]) {
        let elements: usize = ranges.iter().map(Range::len).product();
        bytes.resize(elements * parts.count() * number.bytes(), 0);
        reader.read_exact(&mut bytes)?;
        number.decode(&bytes, &mut values);
        sink(Block {
            ranges: &ranges,
            parts,
            values: &values,
        })?;
    }
    Ok(())
}

/// It has no early exit, so that it vectorises.
pub(super) fn are_finite_in_f32(values: &[f64]) -> bool {
    values
        .iter()
        .fold(true, |all, &value| all & (value as f32).is_finite())
}

/// Refuses a number that `f32` would turn into an infinity.
pub(super) fn check_fits_f32(value: f64) -> io::Result<()> {
    if value.is_finite() && (value as f32).is_infinite() {
        return Err(invalid(format_args!(
            "{value:e} is beyond the range of f32"
        )));
    }
    Ok(())
}

/// Writes the elements in row-major order, as little-endian floats of the size of `number`.
pub(super) fn encode<E: Element>(
    writer: &mut dyn Write,
    array: ArrayViewD<'_, E>,
    number: Number,
    parts: Parts,
) -> io::Result<()> {
    // There may be any number of empty rows.
    if array.is_empty() {
        return Ok(());
    }
    let mut bytes = Vec::new();
    for row in array.squeeze().rows() {
        for &element in row {
            let value = widened(element);
            let both = [value.re, value.im];
            let wanted = match parts {
                Parts::Real => &both[..1],
                Parts::Imaginary => &both[1..],
                Parts::Interleaved => &both[..],
            };
            for &part in wanted {
                if number == Number::F32 {
                    check_fits_f32(part)?;
                    bytes.extend((part as f32).to_le_bytes());
                } else {
                    bytes.extend(part.to_le_bytes());
                }
            }
            if bytes.len() >= BLOCK_ELEMENTS {
                writer.write_all(&bytes)?;
                bytes.clear();
            }
        }
    }
    writer.write_all(&bytes)
}
