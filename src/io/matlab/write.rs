//! Writes one array as MATLAB v5.

use std::io::{self, Write};

use ndarray::ArrayViewD;

use super::{COMPLEX_FLAG, MATRIX, stored_parts};
use crate::Element;
use crate::io::blocks::encode;
use crate::io::invalid;
use crate::io::number::Number;

/// The format's types of elements, and its classes of arrays.
const INT8: u32 = 1;
const INT32: u32 = 5;
const UINT32: u32 = 6;
const SINGLE: u32 = 7;
const DOUBLE: u32 = 9;
const DOUBLE_CLASS: u32 = 6;
const SINGLE_CLASS: u32 = 7;
const MAX_BYTES: usize = i32::MAX as usize;

/// Its type, its length and its content, which is padded to 8 bytes.
fn element(kind: u32, content: &[u8]) -> Vec<u8> {
    let mut bytes = [
        &kind.to_le_bytes(),
        &(content.len() as u32).to_le_bytes(),
        content,
    ]
    .concat();
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    bytes
}

pub(in crate::io) fn write<E: Element>(
    writer: &mut dyn Write,
    name: &str,
    array: ArrayViewD<'_, E>,
) -> io::Result<()> {
    let number = Number::of::<E>();
    let (kind, class) = if number == Number::F32 {
        (SINGLE, SINGLE_CLASS)
    } else {
        (DOUBLE, DOUBLE_CLASS)
    };
    let mut lengths = array.shape().to_vec();
    lengths.resize(lengths.len().max(2), 1);
    let words = |words: &[u32]| {
        words
            .iter()
            .flat_map(|word| word.to_le_bytes())
            .collect::<Vec<_>>()
    };
    let flags = if E::IS_COMPLEX {
        class | COMPLEX_FLAG
    } else {
        class
    };
    let dimensions: Vec<_> = lengths.iter().map(|&length| length as u32).collect();
    let description = [
        element(UINT32, &words(&[flags, 0])),
        element(INT32, &words(&dimensions)),
        element(INT8, name.as_bytes()),
    ]
    .concat();
    let parts = stored_parts(E::IS_COMPLEX);
    let part_bytes = array.len() * number.bytes();
    let bytes = description.len() + parts.len() * (8 + part_bytes.next_multiple_of(8));
    if lengths.into_iter().fold(bytes, usize::max) > MAX_BYTES {
        return Err(invalid(
            "MATLAB v5 holds at most 2 GiB; write .h5, which h5read takes",
        ));
    }
    write!(
        writer,
        "{:116}\0\0\0\0\0\0\0\0\0\x01IM",
        "MATLAB 5.0 MAT-file, written by larmor"
    )?;
    writer.write_all(&[words(&[MATRIX, bytes as u32]), description].concat())?;
    for &part in parts {
        writer.write_all(&words(&[kind, part_bytes as u32]))?;
        encode(writer, array.t(), number, part)?;
        writer.write_all(&[0; 8][..part_bytes.next_multiple_of(8) - part_bytes])?;
    }
    Ok(())
}
