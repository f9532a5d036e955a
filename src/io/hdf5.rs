//! Arrays in HDF5 files, which include MATLAB's v7.3 and ISMRMRD.

use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::sync::Arc;

use hdf5_reader::group::Group;
use hdf5_reader::{
    ByteOrder, Dataset, Datatype, H5Type, Hdf5File, OpenOptions, SliceInfo, SliceInfoElem,
};

use super::blocks::{Block, Parts, Sink, cover};
use super::entry::{
    Entries, MOST_COMPRESSION, MOST_NESTING, Stored, claimed_bytes, in_storage_order,
};
use super::number::{Class, Number};
use super::{Format, invalid};

/// How h5py, MATLAB and others name the parts of a complex number.
const PART_NAMES: [[&str; 2]; 4] = [
    ["r", "i"],
    ["real", "imag"],
    ["re", "im"],
    ["real", "imaginary"],
];

pub(super) fn damaged(cause: hdf5_reader::error::Error) -> io::Error {
    invalid(format_args!("its HDF5 cannot be read: {cause}"))
}

pub(super) fn open(path: &Path) -> io::Result<Hdf5File> {
    // Each chunk is read once, so a cache would only hold memory.
    let options = OpenOptions {
        chunk_cache_bytes: 0,
        filter_registry: Some(super::lzf::filters()),
        max_read_bytes: path.metadata()?.len().saturating_mul(MOST_COMPRESSION) as usize,
        ..OpenOptions::default()
    };
    Hdf5File::open_with_options(path, options).map_err(damaged)
}

pub(super) fn number(datatype: &Datatype) -> Option<Number> {
    let (class, size, order) = match *datatype {
        Datatype::FixedPoint {
            size,
            signed: true,
            byte_order,
        } => (Class::Signed, size, byte_order),
        Datatype::FixedPoint {
            size, byte_order, ..
        } => (Class::Unsigned, size, byte_order),
        Datatype::FloatingPoint { size, byte_order } => (Class::Float, size, byte_order),
        // h5py's booleans.
        Datatype::Enum { ref base, .. } => return number(base),
        _ => return None,
    };
    Number::new(class, size.into(), order == ByteOrder::BigEndian)
}

/// The type of a part, and whether there are two.
fn element(datatype: &Datatype) -> Option<(Number, bool)> {
    let Datatype::Compound { size, fields } = datatype else {
        return Some((number(datatype)?, false));
    };
    let [re, im] = fields.as_slice() else {
        return None;
    };
    let part = number(&re.datatype).filter(|_| re.datatype == im.datatype)?;
    let is_packed =
        [re.byte_offset, im.byte_offset, *size] == [0, 1, 2].map(|n| n * part.bytes() as u32);
    let names = [re, im].map(|field| field.name.to_lowercase());
    (is_packed && PART_NAMES.iter().any(|known| names == *known)).then_some((part, true))
}

/// An element as it is stored, which the reader hands over without looking at it.
#[derive(Clone)]
#[repr(transparent)]
struct Raw<const BYTES: usize>([u8; BYTES]);

impl<const BYTES: usize> H5Type for Raw<BYTES> {
    fn hdf5_type() -> Datatype {
        Datatype::Opaque {
            size: BYTES as u32,
            tag: String::new(),
        }
    }

    fn from_bytes(bytes: &[u8], _: &Datatype) -> hdf5_reader::error::Result<Self> {
        let short = || hdf5_reader::error::Error::InvalidData("an element is cut short".into());
        bytes.first_chunk().copied().map(Self).ok_or_else(short)
    }

    fn element_size(_: &Datatype) -> usize {
        BYTES
    }
}

fn raw_slice<const BYTES: usize>(dataset: &Dataset, slice: &SliceInfo) -> io::Result<Vec<u8>> {
    let elements = dataset.read_slice::<Raw<BYTES>>(slice).map_err(damaged)?;
    let elements = Vec::from_iter(elements.iter().map(|element| element.0));
    Ok(elements.into_flattened())
}

fn lengths(dataset: &Dataset) -> Vec<usize> {
    dataset
        .shape()
        .iter()
        .map(|&length| length as usize)
        .collect()
}

fn stream(dataset: &Dataset, number: Number, parts: Parts, sink: &mut Sink<'_>) -> io::Result<()> {
    let (shape, mut values) = (lengths(dataset), Vec::new());
    let mut chunk = Vec::from_iter(dataset.chunks().into_iter().flatten().map(|n| n as usize));
    chunk.resize(shape.len(), 1);
    for ranges in cover(&shape, &chunk) {
        let selections = ranges.iter().map(|range| SliceInfoElem::Slice {
            start: range.start as u64,
            end: range.end as u64,
            step: 1,
        });
        let slice = SliceInfo {
            selections: selections.collect(),
        };
        let bytes = match number.bytes() * parts.count() {
            1 => raw_slice::<1>(dataset, &slice),
            2 => raw_slice::<2>(dataset, &slice),
            4 => raw_slice::<4>(dataset, &slice),
            8 => raw_slice::<8>(dataset, &slice),
            _ => raw_slice::<16>(dataset, &slice),
        }?;
        number.decode(&bytes, &mut values);
        sink(Block {
            ranges: &ranges,
            parts,
            values: &values,
        })?;
    }
    Ok(())
}

struct Lister {
    format: Format,
    file_size: u64,
    seen: HashSet<u64>,
    entries: Entries,
}

impl Lister {
    fn group(&mut self, group: &Group, prefix: &str, depth: usize) -> io::Result<()> {
        // Links can form cycles.
        if depth > MOST_NESTING || !self.seen.insert(group.address()) {
            return Ok(());
        }
        let is_matlab = self.format == Format::Matlab73;
        let (groups, datasets) = group.members().map_err(damaged)?;
        for dataset in datasets {
            let name = format!("{prefix}{}", dataset.name());
            self.entries.push(name, self.array(dataset))?;
        }
        for group in groups {
            let name = format!("{prefix}{}", group.name());
            match is_matlab {
                // MATLAB's own stores for the insides of cells and objects.
                true if name.starts_with('#') => {}
                true if group.attribute("MATLAB_sparse").is_ok() => {
                    self.entries.push(name, Err("a sparse matrix".into()))?;
                }
                true => self.group(&group, &(name + "."), depth + 1)?,
                false => self.group(&group, &(name + "/"), depth + 1)?,
            }
        }
        Ok(())
    }

    fn array(&self, dataset: Dataset) -> Result<Stored, String> {
        let class = dataset
            .attribute("MATLAB_class")
            .and_then(|class| class.read_string());
        let (number, is_complex) = match (class.as_deref(), dataset.dtype()) {
            (Ok("char"), _) | (_, Datatype::String { .. }) => Err("text"),
            (Ok("cell"), _) => Err("a cell array"),
            _ if dataset.attribute("MATLAB_empty").is_ok() => Err("empty"),
            _ if dataset.attribute("MATLAB_object_decode").is_ok() => Err("an object"),
            (_, datatype) => element(datatype).ok_or("not an array of numbers"),
        }?;
        let (parts, is_column_major) = (Parts::of(is_complex), self.format.is_column_major());
        let shape = in_storage_order(&lengths(&dataset), is_column_major);
        let bytes =
            claimed_bytes(&shape, number.bytes() * parts.count()).map_err(|e| e.to_string())?;
        if bytes / u128::from(MOST_COMPRESSION) > u128::from(self.file_size) {
            return Err(format!(
                "said to have {bytes} bytes, over {MOST_COMPRESSION} times the file's {}",
                self.file_size
            ));
        }
        Ok(Stored {
            shape,
            is_column_major,
            number,
            is_complex,
            source: Arc::new(move |sink| stream(&dataset, number, parts, sink)),
        })
    }
}

pub(super) fn list(file: &Hdf5File, format: Format) -> io::Result<Entries> {
    let mut lister = Lister {
        format,
        file_size: file.storage().len(),
        seen: HashSet::new(),
        entries: Entries::default(),
    };
    lister.group(&file.root_group().map_err(damaged)?, "", 0)?;
    Ok(lister.entries)
}
