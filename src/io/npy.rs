//! NumPy's format: a Python dictionary of type, order and shape, and then the elements.
//!
//! The crates for it allocate and multiply whatever a header claims, so it is parsed here.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use ndarray::ArrayViewD;

use super::blocks::{self, Parts, Sink};
use super::entry::{
    Entries, Source, Stored, check_size, in_storage_order, open_regular, runs_in_file,
};
use super::invalid;
use super::number::{Class, Number};
use crate::Element;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub(super) struct Header {
    shape: Vec<usize>,
    is_column_major: bool,
    number: Number,
    is_complex: bool,
    length: u64,
}

impl Header {
    /// From the start of `size` bytes. The inner error says what they hold instead of numbers.
    pub fn read(reader: &mut dyn Read, size: u64) -> io::Result<Result<Self, String>> {
        let (mut start, mut count) = ([0; 8], [0; 4]);
        reader.read_exact(&mut start)?;
        let count_bytes = match (start.starts_with(MAGIC), start[6]) {
            (true, 1) => 2,
            (true, 2 | 3) => 4,
            _ => return Err(invalid("it is not .npy of version 1 to 3")),
        };
        reader.read_exact(&mut count[..count_bytes])?;
        let text_bytes = u32::from_le_bytes(count);
        let length = (start.len() + count_bytes) as u64 + u64::from(text_bytes);
        if length > size.min(MAX_HEADER_BYTES) {
            return Err(invalid(format_args!(
                "its header claims {length} bytes, of {size} and at most {MAX_HEADER_BYTES}"
            )));
        }
        let mut text = vec![0; text_bytes as usize];
        reader.read_exact(&mut text)?;
        let text = String::from_utf8_lossy(&text)
            .replace('"', "'")
            .replace(char::is_whitespace, "");

        let malformed = |key: &str| invalid(format_args!("its header has no valid `{key}`"));
        let after = |key: &str| {
            let value = text
                .split_once(&format!("'{key}':"))
                .map(|(_, value)| value);
            value.ok_or_else(|| malformed(key))
        };
        let Some(descriptor) = between(after("descr")?, '\'', '\'') else {
            return Ok(Err("an array of records".into()));
        };
        let Some((number, is_complex)) = parse_descriptor(descriptor) else {
            return Ok(Err(match descriptor {
                "|O" => "pickled Python objects".into(),
                _ => format!("an array of type {descriptor:.20?}"),
            }));
        };
        let is_column_major = match after("fortran_order")?.split([',', '}']).next() {
            Some("True") => true,
            Some("False") => false,
            _ => return Err(malformed("fortran_order")),
        };
        // Python 2 wrote long integers with an L.
        let parse = |word: &str| word.trim_end_matches('L').parse().ok();
        let shape: Vec<usize> = between(after("shape")?, '(', ')')
            .and_then(|lengths| lengths.split_terminator(',').map(parse).collect())
            .ok_or_else(|| malformed("shape"))?;
        check_size(
            &shape,
            number.bytes() * Parts::of(is_complex).count(),
            size - length,
        )?;
        Ok(Ok(Self {
            shape,
            is_column_major,
            number,
            is_complex,
            length,
        }))
    }

    /// From the start of the header.
    pub fn stream(&self, reader: &mut dyn Read, sink: &mut Sink<'_>) -> io::Result<()> {
        io::copy(&mut reader.take(self.length), &mut io::sink())?;
        let shape = in_storage_order(&self.shape, self.is_column_major);
        blocks::stream(
            reader,
            &shape,
            self.number,
            Parts::of(self.is_complex),
            sink,
        )
    }

    pub fn stored(self, source: Source) -> Stored {
        Stored {
            shape: self.shape,
            is_column_major: self.is_column_major,
            number: self.number,
            is_complex: self.is_complex,
            source,
            runs: None,
        }
    }
}

fn between(text: &str, open: char, close: char) -> Option<&str> {
    Some(text.strip_prefix(open)?.split_once(close)?.0)
}

/// Such as `<c8`. Gives the type of a part, and whether there are two.
fn parse_descriptor(descriptor: &str) -> Option<(Number, bool)> {
    let is_big_endian = descriptor.starts_with('>');
    let (kind, bytes) = descriptor
        .trim_start_matches(['<', '>', '|', '='])
        .split_at_checked(1)?;
    let (class, parts) = match kind {
        "i" => (Class::Signed, 1),
        "u" | "b" => (Class::Unsigned, 1),
        "f" => (Class::Float, 1),
        "c" => (Class::Float, 2),
        _ => return None,
    };
    let bytes = bytes
        .parse::<usize>()
        .ok()
        .filter(|bytes| bytes % parts == 0)?;
    Some((
        Number::new(class, bytes / parts, is_big_endian)?,
        parts == 2,
    ))
}

pub(super) fn list(path: &Path) -> io::Result<Entries> {
    let (mut file, size) = open_regular(path)?;
    let header = Header::read(&mut file, size)?
        .map_err(|what| invalid(format_args!("it holds {what}, not numbers")))?;
    let runs = runs_in_file(
        path,
        header.length,
        header.number,
        Parts::of(header.is_complex),
    );
    let (path, layout) = (path.to_owned(), header.clone());
    let source: Source = Arc::new(move |sink| layout.stream(&mut File::open(&path)?, sink));
    Ok(Entries::only(Stored {
        runs: Some(runs),
        ..header.stored(source)
    }))
}

pub(super) fn write<E: Element>(
    writer: &mut dyn Write,
    array: ArrayViewD<'_, E>,
) -> io::Result<()> {
    let kind = if E::IS_COMPLEX { 'c' } else { 'f' };
    let lengths: String = array
        .shape()
        .iter()
        .map(|length| format!("{length},"))
        .collect();
    let text = format!(
        "{{'descr': '<{kind}{}', 'fortran_order': False, 'shape': ({lengths}), }}",
        size_of::<E>()
    );
    // The elements start on a multiple of 64 bytes, after 10 bytes, the text and a line feed.
    let width = (text.len() + 11).next_multiple_of(64) - 11;
    let length = u16::try_from(width + 1).map_err(invalid)?;
    writer.write_all(&[MAGIC, &[1, 0], &length.to_le_bytes()].concat())?;
    writeln!(writer, "{text:width$}")?;
    blocks::encode(writer, array, Number::of::<E>(), Parts::of(E::IS_COMPLEX))
}
