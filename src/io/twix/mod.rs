//! Siemens's raw data, from software VB to XA.
//!
//! A measurement is a header of texts, and then a description and the samples of each readout. Up to VB a file is
//! one measurement. From VD on it starts with a table of them, of which all but the last are adjustments.

mod header;
mod parameters;
mod records;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use parameters::Parameters;
use records::Software;

use super::entry::{open_regular, read_at};
use super::{RawData, invalid};

/// The table is padded to this, and the first measurement follows.
const TABLE_BYTES: u64 = 10_240;
const ENTRY_BYTES: usize = 152;

fn word<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    bytes[at..at + N].try_into().expect("it has this length")
}

/// From a file's first bytes.
fn software(start: &[u8]) -> Option<Software> {
    let is_table = matches!(start, [0, 0, 0, 0, 1..=64, 0, 0, 0, ..])
        && start.get(16..24) == Some(&TABLE_BYTES.to_le_bytes());
    if is_table {
        return Some(Software::FromVd);
    }
    (start.get(8..15) == Some(b"Config\0")).then_some(Software::Vb)
}

pub(super) fn is_twix(start: &[u8]) -> bool {
    software(start).is_some()
}

/// The bytes of each measurement that lie within the file's `size`.
fn measurements(file: &File, size: u64) -> io::Result<(Software, Vec<Range<u64>>)> {
    let mut start = vec![0; size.min(TABLE_BYTES) as usize];
    read_at(file, 0, &mut start)?;
    let software = software(&start).ok_or_else(|| invalid("it is not Siemens raw data"))?;
    if software == Software::Vb {
        return Ok((software, Vec::from_iter(std::iter::once(0..size))));
    }
    if size < TABLE_BYTES {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let entries = start[8..].chunks_exact(ENTRY_BYTES).take(start[4].into());
    let bytes_of = |entry: &[u8]| {
        let [offset, length] = [8, 16].map(|at| u64::from_le_bytes(word(entry, at)));
        // Some exports leave the length at zero.
        let end = if length == 0 {
            size
        } else {
            offset.saturating_add(length)
        };
        offset.min(size)..end.min(size)
    };
    Ok((software, entries.map(bytes_of).collect()))
}

/// The measurements are named by their number, from 1.
pub(super) fn names(path: &Path) -> io::Result<Vec<String>> {
    let (file, size) = open_regular(path)?;
    let count = measurements(&file, size)?.1.len();
    Ok((1..=count).map(|number| number.to_string()).collect())
}

/// The measurement of this `name`, or the last.
pub(super) fn open(path: &Path, name: Option<&str>) -> io::Result<RawData> {
    let (file, size) = open_regular(path)?;
    let (software, all) = measurements(&file, size)?;
    let count = all.len();
    let number = name.map_or(Some(count), |name| name.parse().ok());
    let Some(bytes) = number.and_then(|number| all.get(number.checked_sub(1)?)) else {
        return Err(invalid(format_args!(
            "its measurements are numbered from 1 to {count}; name one as FILE:{count}"
        )));
    };
    let (parameters, header_bytes) = Parameters::read(&file, bytes)?;
    let mut readouts = records::read(file, software, bytes.start + header_bytes..bytes.end)?;
    let header = header::describe(&parameters, software, &mut readouts);
    Ok(RawData::new(path, header, readouts.records, readouts.store))
}
