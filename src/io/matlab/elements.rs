//! Elements, each a type, a length and its content.

use std::io::{self, Read};

use crate::io::entry::check_size;
use crate::io::invalid;
use crate::io::number::{Class, Number};

const MAX_METADATA_BYTES: u64 = 1 << 20;

/// The numeric types, with their codes as a matrix's class and as an element's type.
pub(super) const NUMBERS: [(u32, u32, Class, usize); 10] = [
    (6, 9, Class::Float, 8),
    (7, 7, Class::Float, 4),
    (8, 1, Class::Signed, 1),
    (9, 2, Class::Unsigned, 1),
    (10, 3, Class::Signed, 2),
    (11, 4, Class::Unsigned, 2),
    (12, 5, Class::Signed, 4),
    (13, 6, Class::Unsigned, 4),
    (14, 12, Class::Signed, 8),
    (15, 13, Class::Unsigned, 8),
];

/// Reads forwards only, and skips nothing until it has to, so listing a variable inflates little.
pub(super) struct Elements<R> {
    reader: R,
    is_big_endian: bool,
    pub position: u64,
    /// Where the next element starts.
    pub next: u64,
}

impl<R: Read> Read for Elements<R> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(bytes)?;
        self.position += count as u64;
        Ok(count)
    }
}

fn word(bytes: [u8; 4], is_big_endian: bool) -> u32 {
    if is_big_endian {
        u32::from_be_bytes(bytes)
    } else {
        u32::from_le_bytes(bytes)
    }
}

pub(super) fn read_word(reader: &mut dyn Read, is_big_endian: bool) -> io::Result<u32> {
    let mut bytes = [0; 4];
    reader.read_exact(&mut bytes)?;
    Ok(word(bytes, is_big_endian))
}

impl<R: Read> Elements<R> {
    /// From the start of an element, at which `reader` is.
    pub fn new(reader: R, position: u64, is_big_endian: bool) -> Self {
        Self {
            reader,
            is_big_endian,
            position,
            next: position,
        }
    }

    /// Moves to the content of the next element, which must stop by `end`. Gives its type and length.
    pub fn advance(&mut self, end: u64) -> io::Result<(u32, u64)> {
        let (gap, is_big_endian) = (self.next.saturating_sub(self.position), self.is_big_endian);
        io::copy(&mut self.take(gap), &mut io::sink())?;
        let first = read_word(self, is_big_endian)?;
        // Up to four bytes share their tag's second word.
        let (code, length) = match first >> 16 {
            0 => (first, u64::from(read_word(self, is_big_endian)?)),
            length => (first & 0xffff, u64::from(length)),
        };
        let room = end.saturating_sub(self.position);
        if length > room {
            return Err(overlong(length, room));
        }
        self.next = (self.position + length).next_multiple_of(8);
        Ok((code, length))
    }

    pub fn metadata(&mut self, end: u64) -> io::Result<Vec<u8>> {
        let (_, length) = self.advance(end.min(self.next + MAX_METADATA_BYTES))?;
        let mut bytes = vec![0; length as usize];
        self.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    pub fn words(&mut self, end: u64) -> io::Result<Vec<u32>> {
        let bytes = self.metadata(end)?;
        let (words, _) = bytes.as_chunks();
        Ok(words
            .iter()
            .map(|&bytes| word(bytes, self.is_big_endian))
            .collect())
    }

    /// Moves to the real or the imaginary parts. MATLAB stores them in the least type that fits.
    pub fn numbers(&mut self, shape: &[usize], end: u64) -> io::Result<Number> {
        let (code, length) = self.advance(end)?;
        let number = NUMBERS
            .iter()
            .find(|number| number.1 == code)
            .and_then(|&(_, _, class, bytes)| Number::new(class, bytes, self.is_big_endian))
            .ok_or_else(|| {
                invalid(format_args!(
                    "a matrix has elements of the unknown type {code}"
                ))
            })?;
        check_size(shape, number.bytes(), length)?;
        Ok(number)
    }
}

pub(super) fn overlong(length: u64, room: u64) -> io::Error {
    invalid(format_args!(
        "an element claims {length} bytes, but there is room for {room}"
    ))
}
