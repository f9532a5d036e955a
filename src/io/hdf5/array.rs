//! A dataset of numbers, read in blocks of whole chunks.

use std::io;
use std::sync::Arc;

use bytemuck::cast_slice;
use rust_hdf5::{Complex64, DatatypeMessage as Datatype, H5Dataset, H5Type, Hdf5Error};

use super::{File, damaged, datatype, sources, unreadable};
use crate::io::blocks::{Block, Parts, Sink, cover};
use crate::io::entry::{MAX_COMPRESSION, Source, Stored, claimed_bytes, in_storage_order};
use crate::io::invalid;
use crate::io::number::Number;

/// Deflate, shuffle, Fletcher-32, szip, n-bit, scale-offset and LZF.
const FILTERS: [u16; 7] = [1, 2, 3, 4, 5, 6, 32000];

/// Values that were never written take no room, so a file of any size may claim this much.
const SMALL_BYTES: u128 = 1 << 24;

/// Reads the bytes of a box, given its first index and its lengths.
type ReadSlice<'a> = dyn Fn(&[u64], &[u64]) -> io::Result<Vec<u8>> + 'a;

#[derive(Clone)]
pub(super) struct Layout {
    pub shape: Vec<usize>,
    /// Blocks are multiples of this, so that each chunk is decoded once. It may lack leading axes.
    pub chunk: Vec<usize>,
    pub number: Number,
    pub is_complex: bool,
}

pub(super) fn lengths(dimensions: &[u64]) -> Vec<usize> {
    let length = |&length: &u64| usize::try_from(length).unwrap_or(usize::MAX);
    dimensions.iter().map(length).collect()
}

/// Refuses a shape that `capacity` bytes of files cannot hold.
pub(super) fn check_shape(
    shape: &[u64],
    element_bytes: usize,
    capacity: u64,
) -> Result<(), String> {
    let bytes = claimed_bytes(&lengths(shape), element_bytes).map_err(unreadable)?;
    if bytes > SMALL_BYTES && bytes / u128::from(MAX_COMPRESSION) > u128::from(capacity) {
        return Err(format!(
            "said to have {bytes} bytes, over {MAX_COMPRESSION} times the file's {capacity}"
        ));
    }
    Ok(())
}

/// Refuses a dataset, or a chunk of it, that `capacity` bytes of files cannot hold.
pub(super) fn check_claim(dataset: &H5Dataset, capacity: u64) -> Result<(), String> {
    let (shape, size) = (dataset.shape().map_err(unreadable)?, dataset.element_size());
    check_shape(&shape, size, capacity)?;
    check_shape(&dataset.chunk_dims().unwrap_or_default(), size, capacity)
}

impl Layout {
    pub fn stored(&self, is_column_major: bool, source: Source) -> Stored {
        Stored {
            runs: None,
            shape: in_storage_order(&self.shape, is_column_major),
            is_column_major,
            number: self.number,
            is_complex: self.is_complex,
            source,
        }
    }

    pub fn stream(&self, read: &ReadSlice<'_>, sink: &mut Sink<'_>) -> io::Result<()> {
        let mut unit = vec![1; self.shape.len()];
        for (length, &chunk) in unit.iter_mut().rev().zip(self.chunk.iter().rev()) {
            *length = chunk;
        }
        let mut values = Vec::new();
        for ranges in cover(&self.shape, &unit) {
            let starts: Vec<_> = ranges.iter().map(|range| range.start as u64).collect();
            let counts: Vec<_> = ranges.iter().map(|range| range.len() as u64).collect();
            self.number.decode(&read(&starts, &counts)?, &mut values);
            sink(Block {
                ranges: &ranges,
                parts: Parts::of(self.is_complex),
                values: &values,
            })?;
        }
        Ok(())
    }
}

/// The reader takes any type of the element's size, and only puts the bytes in little-endian order.
fn read_slice(dataset: &H5Dataset, starts: &[u64], counts: &[u64]) -> Result<Vec<u8>, Hdf5Error> {
    fn read<T: H5Type>(
        dataset: &H5Dataset,
        starts: &[u64],
        counts: &[u64],
    ) -> Result<Vec<T>, Hdf5Error> {
        // A scalar has no slices.
        if starts.is_empty() {
            dataset.read_raw()
        } else {
            dataset.read_slice(starts, counts)
        }
    }
    Ok(match dataset.element_size() {
        1 => read::<u8>(dataset, starts, counts)?,
        2 => cast_slice(&read::<u16>(dataset, starts, counts)?).to_vec(),
        4 => cast_slice(&read::<u32>(dataset, starts, counts)?).to_vec(),
        8 => cast_slice(&read::<u64>(dataset, starts, counts)?).to_vec(),
        _ => {
            let pairs = read::<Complex64>(dataset, starts, counts)?;
            let parts = pairs.iter().map(|z| [z.re, z.im].map(f64::to_le_bytes));
            parts.collect::<Vec<_>>().into_flattened().into_flattened()
        }
    })
}

/// Blames an unknown filter for a failure, if the dataset has one.
fn explained(dataset: &H5Dataset, cause: Hdf5Error) -> io::Error {
    let (name, filters) = (dataset.name(), dataset.filters().unwrap_or_default());
    match filters.iter().find(|filter| !FILTERS.contains(&filter.id)) {
        Some(filter) => invalid(format_args!(
            "{name:?} is compressed with HDF5's filter {}, which cannot be read; save it with gzip",
            filter.id
        )),
        None => damaged(format_args!("{name:?}: {cause}")),
    }
}

fn read(file: &File, path: &str, layout: &Layout, sink: &mut Sink<'_>) -> io::Result<()> {
    let dataset = file.hdf5.dataset(path).map_err(damaged)?;
    let read = |starts: &[u64], counts: &[u64]| {
        read_slice(&dataset, starts, counts).map_err(|cause| explained(&dataset, cause))
    };
    layout.stream(&read, sink)?;
    // A source may have gone since the listing. The dataset still holds its sources open, so this
    // also fails if they were more than a process may open.
    sources::check(file, &dataset)
        .map_err(|what| invalid(format_args!("{path:?} is {what}, which cannot be read")))?;
    Ok(())
}

/// The array in a dataset, or what that is instead.
pub(super) fn array(
    file: &Arc<File>,
    path: &str,
    dataset: &H5Dataset,
    is_column_major: bool,
) -> Result<Stored, String> {
    let (number, is_complex) = match dataset.datatype().map_err(unreadable)? {
        Datatype::FixedString { .. } | Datatype::VarLenString { .. } => Err("text"),
        _ if dataset.is_null() => Err("empty"),
        datatype => datatype::element(&datatype).ok_or("not an array of numbers"),
    }?;
    let storage = sources::check(file, dataset)?;
    let layout = Layout {
        shape: lengths(&dataset.shape().map_err(unreadable)?),
        chunk: lengths(&storage.chunk),
        number,
        is_complex,
    };
    // An open dataset keeps its chunk index and its sources, so each read opens it anew.
    let (file, path, copy) = (file.clone(), path.to_owned(), layout.clone());
    let source: Source = Arc::new(move |sink| read(&file, &path, &copy, sink));
    Ok(layout.stored(is_column_major, source))
}
