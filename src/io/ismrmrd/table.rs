//! The table of acquisitions. Fields are found by name, since writers pad them differently.

use std::io;
use std::ops::Range;

use num_complex::Complex32;
use rust_hdf5::DatatypeMessage as Datatype;

use super::acquisition;
use crate::io::hdf5::{File, Heap, Sequence, damaged, number};
use crate::io::number::Number;
use crate::io::{Record, RecordStore, invalid};

/// Where a member of a record lies.
pub(super) struct Field {
    bytes: Range<usize>,
    number: Number,
}

/// The offset and the type of a member of a compound that lies at `start`.
fn member<'a>(
    (start, datatype): (usize, &'a Datatype),
    name: &str,
) -> Option<(usize, &'a Datatype)> {
    let Datatype::Compound { members, .. } = datatype else {
        return None;
    };
    let member = members.iter().find(|member| member.name == name)?;
    Some((start + member.offset as usize, &member.datatype))
}

impl Field {
    /// The first `count` numbers at `path`, or for a count of 0 a reference to a sequence.
    fn find(row: &Datatype, heap: &Heap, path: &str, count: usize) -> io::Result<Self> {
        let located = || {
            let (start, datatype) = path.split('/').try_fold((0, row), member)?;
            let (number, size) = match (datatype, count) {
                (Datatype::VarLenSequence { base }, 0) => (number(base)?, heap.reference_size()),
                (Datatype::Array { base, dims }, 1..) => {
                    let is_long_enough = matches!(dims[..], [length] if length as usize >= count);
                    let number = number(base).filter(|_| is_long_enough)?;
                    (number, count * number.bytes())
                }
                (single, 1) => number(single).map(|n| (n, n.bytes()))?,
                _ => return None,
            };
            let fits = start + size <= row.element_size() as usize;
            fits.then_some(Self {
                bytes: start..start + size,
                number,
            })
        };
        located().ok_or_else(|| invalid(format_args!("its records have no valid field {path}")))
    }

    pub fn bits(&self, row: &[u8]) -> u64 {
        self.number.bits(&row[self.bytes.clone()])
    }

    pub fn count(&self, row: &[u8]) -> u16 {
        self.bits(row) as u16
    }

    pub fn floats<const N: usize>(&self, row: &[u8]) -> [f64; N] {
        let mut values = Vec::new();
        self.number.decode(&row[self.bytes.clone()], &mut values);
        std::array::from_fn(|at| values[at])
    }
}

/// One sequence of numbers for each record.
struct Column {
    number: Number,
    sequences: Vec<Sequence>,
}

pub(super) struct Table {
    heap: Heap,
    file_size: u64,
    data: Column,
    trajectories: Column,
}

pub(super) fn read(file: &File, path: &str) -> io::Result<(Vec<Record>, Table)> {
    let (dataset, heap) = (file.stored_dataset(path)?, Heap::open(file)?);
    let datatype = dataset.datatype().map_err(damaged)?;
    let find = |path: &str, count| Field::find(&datatype, &heap, path, count);
    let (data, trajectory) = (find("data", 0)?, find("traj", 0)?);
    let describe = acquisition::decoder(&find)?;
    let bytes = dataset.read_raw_bytes().map_err(damaged)?;
    let rows = || bytes.chunks_exact(datatype.element_size() as usize);
    let column = |field: Field| {
        let sequences = rows().map(|row| heap.sequence(&row[field.bytes.clone()]));
        io::Result::Ok(Column {
            number: field.number,
            sequences: sequences.collect::<io::Result<_>>()?,
        })
    };
    let table = Table {
        data: column(data)?,
        trajectories: column(trajectory)?,
        heap,
        file_size: file.size,
    };
    Ok((rows().map(describe).collect(), table))
}

impl Table {
    fn sequence(&self, of: &Column, index: usize, values: &mut Vec<f64>) -> io::Result<()> {
        let bytes = self.heap.read(of.sequences[index], of.number.bytes())?;
        of.number.decode(&bytes, values);
        Ok(())
    }
}

impl RecordStore for Table {
    fn capacity(&self) -> u64 {
        self.file_size
    }

    fn check(&self, index: usize, record: &Record) -> io::Result<()> {
        for (what, column, per_sample) in [
            ("data", &self.data, 2 * record.coils),
            ("trajectory", &self.trajectories, record.columns),
        ] {
            let expected = record.length * per_sample;
            let actual = column.sequences[index].count as usize;
            if expected != actual && per_sample > 0 {
                return Err(invalid(format_args!(
                    "the header of record {index} needs {expected} numbers of {what}, but there are {actual}"
                )));
            }
        }
        Ok(())
    }

    fn samples(
        &self,
        index: usize,
        record: &Record,
        coils: Range<usize>,
        values: &mut Vec<Complex32>,
    ) -> io::Result<()> {
        let mut parts = Vec::new();
        self.sequence(&self.data, index, &mut parts)?;
        let own = &parts.as_chunks().0[coils.start * record.length..coils.end * record.length];
        values.clear();
        values.extend(
            own.iter()
                .map(|&[re, im]| Complex32::new(re as f32, im as f32)),
        );
        Ok(())
    }

    fn trajectory(&self, index: usize, _: &Record, values: &mut Vec<f64>) -> io::Result<()> {
        self.sequence(&self.trajectories, index, values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_field_of_the_header_is_found_and_together_they_cover_it() -> io::Result<()> {
        const HEAD: &str = "version flags measurement_uid scan_counter acquisition_time_stamp \
            physiology_time_stamp*3 number_of_samples available_channels active_channels \
            channel_mask*16 discard_pre discard_post center_sample encoding_space_ref \
            trajectory_dimensions sample_time_us position*3 read_dir*3 phase_dir*3 slice_dir*3 \
            patient_table_position*3 idx/kspace_encode_step_1 idx/kspace_encode_step_2 idx/average \
            idx/slice idx/contrast idx/phase idx/repetition idx/set idx/segment idx/user*8 \
            user_int*8 user_float*8";
        let file = crate::io::hdf5::open("tests/fixtures/files/ismrmrd.h5".as_ref())?;
        let row = file.stored_dataset("dataset/data")?.datatype();
        let (row, heap) = (row.map_err(damaged)?, Heap::open(&file)?);
        let mut end = 0;
        for field in HEAD.split(' ') {
            let (name, count) = field.split_once('*').unwrap_or((field, "1"));
            let (path, count) = (format!("head/{name}"), count.parse().unwrap());
            let found = Field::find(&row, &heap, &path, count)?;
            assert_eq!(found.bytes.start, end, "{name}");
            end = found.bytes.end;
            assert!(Field::find(&row, &heap, &path, count + 1).is_err());
        }
        assert_eq!(end, 340);
        Ok(())
    }
}
