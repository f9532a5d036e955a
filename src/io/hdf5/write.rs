//! Writes arrays, tables and the sequences in them.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::Path;

use bytemuck::Pod;
use ndarray::ArrayViewD;
use rust_hdf5::format::FormatContext;
use rust_hdf5::format::global_heap::{GlobalHeapCollection, encode_vlen_reference};
use rust_hdf5::format::superblock::SuperblockV2V3;
use rust_hdf5::{CompoundType, DatatypeMessage as Datatype, H5File, H5Group, H5Type};

use crate::Element;
use crate::io::blocks::{Parts, encode};
use crate::io::entry::read_at;
use crate::io::number::Number;

const CONTEXT: FormatContext = FormatContext {
    sizeof_addr: 8,
    sizeof_size: 8,
};

/// The file is temporary, so it needs no lock, which some file systems lack.
pub(in crate::io) fn write_file(
    path: &Path,
    is_new: bool,
    fill: impl FnOnce(&H5Group) -> rust_hdf5::Result<()>,
) -> io::Result<()> {
    let write = || {
        let options = H5File::options().no_locking();
        let file = if is_new {
            options.create(path)?
        } else {
            options.open_rw(path)?
        };
        fill(&file.root_group())?;
        file.close()
    };
    write().map_err(io::Error::other)
}

/// The elements of a dataset, as they are stored.
pub(in crate::io) struct Elements {
    datatype: Datatype,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

impl Elements {
    /// A complex number is a pair with these `names`.
    pub fn of_array<E: Element>(array: ArrayViewD<'_, E>, names: [&str; 2]) -> io::Result<Self> {
        let number = Number::of::<E>();
        let mut datatype = if number == Number::F32 {
            f32::hdf5_type()
        } else {
            f64::hdf5_type()
        };
        if E::IS_COMPLEX {
            let size = number.bytes() as u32;
            let members =
                [0, 1].map(|part| (names[part].into(), datatype.clone(), part as u32 * size));
            datatype = CompoundType {
                members: members.into(),
                total_size: 2 * size,
            }
            .to_datatype();
        }
        let (shape, mut bytes) = (array.shape().to_vec(), Vec::new());
        bytes.try_reserve_exact(array.len() * size_of::<E>())?;
        encode(&mut bytes, array, number, Parts::of(E::IS_COMPLEX))?;
        Ok(Self {
            datatype,
            shape,
            bytes,
        })
    }

    /// Of at least one row. All have the same members.
    pub fn of_rows(rows: impl Iterator<Item = io::Result<Row>>) -> io::Result<Self> {
        let (mut datatype, mut count, mut bytes) = (None, 0, Vec::new());
        for row in rows {
            let row = row?;
            datatype.get_or_insert_with(|| row.datatype());
            bytes.extend(row.bytes);
            count += 1;
        }
        let datatype = datatype.ok_or_else(|| io::Error::other("there is nothing to write"))?;
        Ok(Self {
            datatype,
            shape: vec![count],
            bytes,
        })
    }

    pub fn write(&self, group: &H5Group, name: &str) -> rust_hdf5::Result<()> {
        let builder = group.new_dataset::<u8>().datatype(self.datatype.clone());
        let shape: Vec<_> = self.shape.iter().map(|&length| length as u64).collect();
        builder
            .shape(shape)
            .create(name)?
            .write_raw_bytes(&self.bytes)
    }
}

/// A value of a compound type, without padding.
#[derive(Default)]
pub(in crate::io) struct Row {
    members: Vec<(String, Datatype, u32)>,
    bytes: Vec<u8>,
}

impl Row {
    fn member(mut self, name: &str, datatype: Datatype, bytes: &[u8]) -> Self {
        self.members
            .push((name.into(), datatype, self.bytes.len() as u32));
        self.bytes.extend(bytes);
        self
    }

    fn datatype(&self) -> Datatype {
        CompoundType {
            members: self.members.clone(),
            total_size: self.bytes.len() as u32,
        }
        .to_datatype()
    }

    pub fn number<T: H5Type + Pod>(self, name: &str, value: T) -> Self {
        self.member(name, T::hdf5_type(), bytemuck::bytes_of(&value))
    }

    pub fn array<T: H5Type + Pod, const N: usize>(self, name: &str, values: [T; N]) -> Self {
        self.member(
            name,
            Datatype::array(vec![N as u32], T::hdf5_type()),
            bytemuck::bytes_of(&values),
        )
    }

    pub fn nested(self, name: &str, row: &Self) -> Self {
        self.member(name, row.datatype(), &row.bytes)
    }

    /// The `reference` is from a [`HeapWriter`].
    pub fn sequence(self, name: &str, reference: &[u8]) -> Self {
        self.member(
            name,
            Datatype::VarLenSequence {
                base: Box::new(f32::hdf5_type()),
            },
            reference,
        )
    }
}

/// Appends sequences to the global heap of a closed file. `rust-hdf5` writes none inside a compound type.
pub(in crate::io) struct HeapWriter {
    writer: BufWriter<File>,
    end: u64,
}

impl HeapWriter {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut file = File::options().read(true).write(true).open(path)?;
        let end = file.seek(SeekFrom::End(0))?;
        Ok(Self {
            writer: BufWriter::new(file),
            end,
        })
    }

    /// Writes them as one collection, and gives the reference to each.
    pub fn append<const N: usize>(&mut self, sequences: [&[f32]; N]) -> io::Result<[Vec<u8>; N]> {
        let mut collection = GlobalHeapCollection::new();
        let mut references = sequences.map(|_| encode_vlen_reference(0, 0, 0, &CONTEXT));
        for (values, reference) in sequences.iter().zip(&mut references) {
            if values.is_empty() {
                continue;
            }
            let index = collection
                .add_object(bytemuck::cast_slice(values).to_vec())
                .map_err(io::Error::other)?;
            let count = values.len().try_into().map_err(io::Error::other)?;
            *reference = encode_vlen_reference(count, self.end, index.into(), &CONTEXT);
        }
        let bytes = collection.encode(&CONTEXT);
        self.writer.write_all(&bytes)?;
        self.end += bytes.len() as u64;
        Ok(references)
    }

    /// Tells the superblock where the file now ends.
    pub fn finish(self) -> io::Result<()> {
        let mut file = self.writer.into_inner()?;
        let mut start = vec![0; SuperblockV2V3::size_for(CONTEXT.sizeof_addr)];
        read_at(&file, 0, &mut start)?;
        let mut superblock = SuperblockV2V3::decode(&start).map_err(io::Error::other)?;
        superblock.end_of_file_address = self.end;
        file.rewind()?;
        file.write_all(&superblock.encode())
    }
}

/// As h5py reads it.
pub(in crate::io) fn write_array<E: Element>(
    path: &Path,
    name: &str,
    array: ArrayViewD<'_, E>,
) -> io::Result<()> {
    let elements = Elements::of_array(array, ["r", "i"])?;
    write_file(path, true, |root| elements.write(root, name))
}
