//! What each format's reader finds in a file, and the limits on what a header may claim.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::blocks::{Parts, Sink, stream};
use super::invalid;
use super::number::Number;

/// Deflate cannot shrink anything by more.
pub(super) const MAX_COMPRESSION: u64 = 1032;
const MAX_AXES: usize = 64;
pub(super) const MAX_NESTING: usize = 32;
pub(super) const MAX_ENTRIES: usize = 100_000;

/// Passes every element to the sink.
pub(super) type Source = Arc<dyn Fn(&mut Sink<'_>) -> io::Result<()> + Send + Sync>;

/// Passes a run of the elements to the sink, as blocks of one axis that starts at that run.
pub(super) type RunSource =
    Arc<dyn Fn(Range<usize>, &mut Sink<'_>) -> io::Result<()> + Send + Sync>;

/// For a file that holds the elements without gaps from the byte `start` on.
pub(super) fn runs_in_file(path: &Path, start: u64, number: Number, parts: Parts) -> RunSource {
    let path = path.to_owned();
    Arc::new(move |run, sink| {
        let mut file = File::open(&path)?;
        file.seek(SeekFrom::Start(
            start + run.start as u64 * (number.bytes() * parts.count()) as u64,
        ))?;
        stream(&mut file, &[run.len()], number, parts, sink)
    })
}

#[derive(Clone)]
pub(super) struct Stored {
    /// As the file's own ecosystem indexes it.
    pub shape: Vec<usize>,
    pub is_column_major: bool,
    pub number: Number,
    pub is_complex: bool,
    pub source: Source,
    /// Where a part can be read without passing the rest.
    pub runs: Option<RunSource>,
}

/// Names, each with its array or with what it is instead.
#[derive(Default)]
pub(super) struct Entries(pub Vec<(String, Result<Stored, String>)>);

impl Entries {
    pub fn only(stored: Stored) -> Self {
        Self(vec![(String::new(), Ok(stored))])
    }

    pub fn has_complex_array(&self) -> bool {
        let mut arrays = self.0.iter().flat_map(|(_, content)| content);
        arrays.any(|array| array.is_complex)
    }

    pub fn push(&mut self, name: String, content: Result<Stored, String>) -> io::Result<()> {
        if self.0.len() == MAX_ENTRIES {
            return Err(invalid(format_args!(
                "it holds more than {MAX_ENTRIES} variables"
            )));
        }
        self.0.push((name, content));
        Ok(())
    }
}

/// The axes in the order of storage, slowest first. It is its own inverse.
pub(super) fn in_storage_order(axes: &[usize], is_column_major: bool) -> Vec<usize> {
    if is_column_major {
        axes.iter().rev().copied().collect()
    } else {
        axes.to_vec()
    }
}

pub(super) fn check_axes(axes: usize) -> io::Result<()> {
    if axes > MAX_AXES {
        return Err(invalid(format_args!(
            "it has {axes} axes, above the limit of {MAX_AXES}"
        )));
    }
    Ok(())
}

/// The size that a header claims. Empty axes count as one element, to bound the others as well.
pub(super) fn claimed_bytes(shape: &[usize], element_bytes: usize) -> io::Result<u128> {
    check_axes(shape.len())?;
    let times = |bytes: u128, &length: &usize| bytes.saturating_mul(length.max(1) as u128);
    let bytes = shape.iter().fold(element_bytes as u128, times);
    let is_empty = shape.contains(&0) && bytes <= u128::from(u32::MAX);
    Ok(if is_empty { 0 } else { bytes })
}

/// Refuses data of another size than the header claims.
pub(super) fn check_size(shape: &[usize], element_bytes: usize, actual: u64) -> io::Result<()> {
    let expected = claimed_bytes(shape, element_bytes)?;
    if expected == u128::from(actual) {
        return Ok(());
    }
    Err(invalid(format_args!(
        "the dimensions {shape:?} need {expected} bytes, but there are {actual}"
    )))
}

/// The file and its size. Opening a pipe would block.
pub(super) fn open_regular(path: &Path) -> io::Result<(File, u64)> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(invalid("it is not a regular file"));
    }
    Ok((File::open(path)?, metadata.len()))
}

/// It uses no shared position, so threads and forked processes may read at once.
pub(super) fn read_at(file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    #[cfg(unix)]
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)?;
    #[cfg(windows)]
    if std::os::windows::fs::FileExt::seek_read(file, bytes, offset)? < bytes.len() {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(())
}
