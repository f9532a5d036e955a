//! Sequences of variable length, which HDF5 keeps as objects in the collections of its global heap.
//!
//! `rust-hdf5` does not follow those inside a compound type, and decodes only whole collections.

use std::collections::HashMap;
use std::sync::Mutex;
use std::{fs, io};

use rust_hdf5::format::FormatContext;
use rust_hdf5::format::global_heap::{
    GlobalHeapCollection, decode_vlen_reference, vlen_reference_size,
};
use rust_hdf5::format::superblock::{SuperblockV0V1, SuperblockV2V3};

use super::{File, damaged};
use crate::io::entry::read_at;
use crate::lock::locked;

/// Of a collection and of an object alike, whatever the size of the file's lengths.
const HEADER_BYTES: u64 = 16;

/// What a dataset stores in place of a sequence.
#[derive(Clone, Copy, Default)]
pub(in crate::io) struct Sequence {
    /// The number of elements.
    pub count: u32,
    collection: u64,
    index: u32,
}

#[derive(Clone, Copy)]
struct Object {
    address: u64,
    size: u64,
}

pub(in crate::io) struct Heap {
    file: fs::File,
    size: u64,
    /// Addresses count from the end of the user block.
    base: u64,
    context: FormatContext,
    /// Those of each collection that was visited, by its address and their index.
    objects: Mutex<HashMap<(u64, u32), Object>>,
}

impl Heap {
    pub fn open(of: &File) -> io::Result<Self> {
        let (file, base) = (fs::File::open(&of.path)?, of.hdf5.userblock_size());
        let mut start = [0; 128];
        read_at(&file, base, &mut start)?;
        let sizes = match of.hdf5.superblock_version().map_err(damaged)? {
            0 | 1 => SuperblockV0V1::decode(&start).map(|s| (s.sizeof_offsets, s.sizeof_lengths)),
            _ => SuperblockV2V3::decode(&start).map(|s| (s.sizeof_offsets, s.sizeof_lengths)),
        };
        let (sizeof_addr, sizeof_size) = sizes.map_err(damaged)?;
        if sizeof_addr.max(sizeof_size) > 8 {
            return Err(damaged("its addresses have more than 64 bits"));
        }
        Ok(Self {
            file,
            size: of.size.saturating_sub(base),
            base,
            context: FormatContext {
                sizeof_addr,
                sizeof_size,
            },
            objects: Mutex::default(),
        })
    }

    /// The bytes that a dataset has for each sequence.
    pub fn reference_size(&self) -> usize {
        vlen_reference_size(&self.context)
    }

    pub fn sequence(&self, reference: &[u8]) -> io::Result<Sequence> {
        let (count, collection, index) =
            decode_vlen_reference(reference, &self.context).map_err(damaged)?;
        Ok(Sequence {
            count,
            collection,
            index,
        })
    }

    /// The bytes of a sequence whose elements have this size.
    pub fn read(&self, sequence: Sequence, element_bytes: usize) -> io::Result<Vec<u8>> {
        let size = u64::from(sequence.count) * element_bytes as u64;
        if size == 0 {
            return Ok(Vec::new());
        }
        let object = self.locate(sequence)?;
        if object.size != size {
            return Err(damaged("a sequence has another length than it should"));
        }
        let mut bytes = vec![0; size as usize];
        read_at(&self.file, self.base + object.address, &mut bytes)?;
        Ok(bytes)
    }

    fn locate(&self, sequence: Sequence) -> io::Result<Object> {
        let key = (sequence.collection, sequence.index);
        let mut objects = locked(&self.objects);
        if !objects.contains_key(&key) {
            objects.extend(self.collection(sequence.collection)?);
        }
        if objects.len() as u64 > self.size / HEADER_BYTES {
            return Err(damaged("the collections of its heap overlap"));
        }
        let object = objects.get(&key).copied();
        object.ok_or_else(|| damaged("a sequence is missing from its heap"))
    }

    fn header(&self, address: u64) -> io::Result<[u8; HEADER_BYTES as usize]> {
        if address.saturating_add(HEADER_BYTES) > self.size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut header = [0; HEADER_BYTES as usize];
        read_at(&self.file, self.base + address, &mut header)?;
        Ok(header)
    }

    /// Each object has a header of its index, 6 other bytes and its size, and is padded to 8 bytes.
    fn collection(&self, start: u64) -> io::Result<Vec<((u64, u32), Object)>> {
        let size = GlobalHeapCollection::decode_size(&self.header(start)?, &self.context);
        let end = start.saturating_add(size.map_err(damaged)? as u64);
        if end > self.size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut objects = Vec::new();
        let mut address = start + HEADER_BYTES;
        while address + HEADER_BYTES <= end {
            let header = self.header(address)?;
            let index = u16::from_le_bytes([header[0], header[1]]);
            // This index marks the free space at the end.
            if index == 0 {
                break;
            }
            let digits = header[8..][..self.context.sizeof_size.into()].iter().rev();
            let size = digits.fold(0, |size, &byte| size << 8 | u64::from(byte));
            address += HEADER_BYTES;
            if size > end - address {
                return Err(damaged("a sequence is longer than its part of the heap"));
            }
            objects.push(((start, index.into()), Object { address, size }));
            address += size.next_multiple_of(8);
        }
        Ok(objects)
    }
}
