//! A table of numbers as text, with a row on each line.

mod header;
mod lines;
mod mark;
mod number;
mod table;

use std::io::{self, Read};
use std::path::Path;

pub(crate) use header::key;
pub(crate) use table::{Column, Table};

use super::entry::open_regular;
use super::invalid;

const MAX_BYTES: u64 = 1 << 30;

/// From a file's first bytes.
pub(super) fn is_text(start: &[u8]) -> bool {
    let text = encoding_rs::UTF_8.decode(start).0;
    !text.contains(|letter: char| letter.is_ascii_control() && !letter.is_whitespace())
}

pub(super) fn read_whole(path: &Path) -> io::Result<String> {
    let (mut file, size) = open_regular(path)?;
    if size > MAX_BYTES {
        return Err(invalid(format_args!(
            "it is text of {size} bytes, above the limit of {MAX_BYTES}; save it as .npy"
        )));
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    // A byte-order mark overrides the encoding. Numbers are the same in all of 8 bits.
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

pub(super) fn read(path: &Path) -> io::Result<Table> {
    let lines = lines::Lines::new(&read_whole(path)?);
    Table::parse(&lines)
}
