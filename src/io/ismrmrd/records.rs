//! The table of acquisitions. Fields are found by name, since writers pad them differently.

use std::io;
use std::ops::Range;

use hdf5_reader::{Dataset, Datatype};

use crate::io::geometry::Vector;
use crate::io::hdf5::{damaged, number};
use crate::io::invalid;
use crate::io::number::Number;

/// The counters that tell images apart, slowest first, as [`Counter`](super::Counter) lists them.
pub(super) const COUNTER_NAMES: [&str; 5] = ["slice", "phase", "repetition", "set", "contrast"];
pub(super) type Counters = [u16; COUNTER_NAMES.len()];

/// The longest form of HDF5's reference to a sequence. It starts with the number of elements.
type Reference = [u8; 16];

#[derive(Clone, Debug)]
pub(super) struct Record {
    pub index: usize,
    flags: u64,
    pub length: usize,
    /// The samples that are not discarded.
    pub kept: Range<usize>,
    pub coils: usize,
    pub centre: u16,
    pub encoding: u16,
    pub columns: usize,
    pub steps: [u16; 2],
    pub counters: Counters,
    /// From one sample to the next. Writers that do not know leave it 0.
    pub microseconds: f32,
    /// The slice's centre in millimetres, and the three directions.
    place: [[f32; 3]; 4],
    data: Reference,
    trajectory: Reference,
}

impl Record {
    /// ISMRMRD counts its flags from 1.
    pub fn has(&self, flag: u32) -> bool {
        self.flags >> (flag - 1) & 1 == 1
    }

    /// In metres.
    pub fn position(&self) -> Vector {
        self.place[0].map(|millimetres| f64::from(millimetres) / 1e3)
    }

    pub fn directions(&self) -> [Vector; 3] {
        [1, 2, 3].map(|row| self.place[row].map(f64::from))
    }

    /// Refuses a header that disagrees with what is stored.
    pub fn check(&self) -> io::Result<()> {
        for (what, reference, each) in [
            ("data", self.data, 2 * self.coils),
            ("trajectory", self.trajectory, self.columns),
        ] {
            let [a, b, c, d, ..] = reference;
            let expected = (self.length * each) as u64;
            let actual = u64::from(u32::from_le_bytes([a, b, c, d]));
            if expected != actual && each > 0 {
                return Err(invalid(format_args!(
                    "the header of record {} needs {expected} numbers of {what}, but there are {actual}",
                    self.index
                )));
            }
        }
        Ok(())
    }
}

/// Where a member of a record lies.
struct Field {
    bytes: Range<usize>,
    number: Number,
}

/// The offset and the type of a member of a compound that lies at `start`.
fn member<'a>(
    (start, datatype): (usize, &'a Datatype),
    name: &str,
) -> Option<(usize, &'a Datatype)> {
    let Datatype::Compound { fields, .. } = datatype else {
        return None;
    };
    let field = fields.iter().find(|field| field.name == name)?;
    Some((start + field.byte_offset as usize, &field.datatype))
}

impl Field {
    /// One of `count` numbers, or for a count of 0 a reference to a sequence.
    fn find(dataset: &Dataset, path: &str, count: usize) -> io::Result<Self> {
        let located = || {
            let (start, datatype) = path.split('/').try_fold((0, dataset.dtype()), member)?;
            let (number, size) = match (datatype, count) {
                (Datatype::VarLen { base, .. }, 0) => {
                    (number(base)?, dataset.vlen_reference_size())
                }
                (Datatype::Array { base, .. }, 2..) => {
                    number(base).map(|n| (n, count * n.bytes()))?
                }
                (single, 1) => number(single).map(|n| (n, n.bytes()))?,
                _ => return None,
            };
            let fits = start + size <= dataset.raw_element_size().ok()?;
            fits.then_some(Self {
                bytes: start..start + size,
                number,
            })
        };
        located().ok_or_else(|| invalid(format_args!("its records have no valid field {path}")))
    }

    fn bits(&self, row: &[u8]) -> u64 {
        self.number.bits(&row[self.bytes.clone()])
    }

    fn count(&self, row: &[u8]) -> u16 {
        self.bits(row) as u16
    }

    fn floats<const N: usize>(&self, row: &[u8]) -> [f32; N] {
        let mut values = Vec::new();
        self.number.decode(&row[self.bytes.clone()], &mut values);
        std::array::from_fn(|at| values[at] as f32)
    }

    fn reference(&self, row: &[u8]) -> Reference {
        let bytes = &row[self.bytes.clone()];
        std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0))
    }
}

pub(super) struct Table {
    dataset: Dataset,
    data: Field,
    trajectory: Field,
}

impl Table {
    pub fn new(dataset: Dataset) -> io::Result<Self> {
        let (data, trajectory) = (
            Field::find(&dataset, "data", 0)?,
            Field::find(&dataset, "traj", 0)?,
        );
        Ok(Self {
            dataset,
            data,
            trajectory,
        })
    }

    pub fn records(&self) -> io::Result<Vec<Record>> {
        let fields = |prefix: &str, names: &[&str], count| {
            let find = |name| Field::find(&self.dataset, &format!("{prefix}{name}"), count);
            io::Result::<Vec<_>>::from_iter(names.iter().map(find))
        };
        let flags = Field::find(&self.dataset, "head/flags", 1)?;
        let dwell = Field::find(&self.dataset, "head/sample_time_us", 1).ok();
        let sizes = [
            "number_of_samples",
            "discard_pre",
            "discard_post",
            "active_channels",
            "center_sample",
            "encoding_space_ref",
            "trajectory_dimensions",
        ];
        let sizes = fields("head/", &sizes, 1)?;
        let steps = fields("head/idx/kspace_encode_step_", &["1", "2"], 1)?;
        let counters = fields("head/idx/", &COUNTER_NAMES, 1)?;
        let place = fields(
            "head/",
            &["position", "read_dir", "phase_dir", "slice_dir"],
            3,
        )?;
        let record = |(index, row): (usize, &[u8])| {
            let [length, before, after, coils, centre, encoding, columns] =
                std::array::from_fn(|field| sizes[field].count(row));
            Record {
                index,
                flags: flags.bits(row),
                length: length.into(),
                kept: before.into()..length.saturating_sub(after).into(),
                coils: coils.into(),
                centre,
                encoding,
                columns: columns.into(),
                steps: std::array::from_fn(|axis| steps[axis].count(row)),
                counters: std::array::from_fn(|counter| counters[counter].count(row)),
                microseconds: dwell
                    .as_ref()
                    .map_or(0.0, |dwell| dwell.floats::<1>(row)[0]),
                place: std::array::from_fn(|field| place[field].floats(row)),
                data: self.data.reference(row),
                trajectory: self.trajectory.reference(row),
            }
        };
        let size = self.dataset.raw_element_size().map_err(damaged)?;
        let rows = self.dataset.read_raw_bytes().map_err(damaged)?;
        Ok(rows.chunks_exact(size).enumerate().map(record).collect())
    }

    /// `[coil][sample][re, im]`.
    pub fn data(&self, record: &Record, values: &mut Vec<f64>) -> io::Result<()> {
        self.sequence(
            &self.data,
            &record.data,
            2 * record.coils * record.length,
            values,
        )
    }

    /// `[sample][column]`.
    pub fn trajectory(&self, record: &Record, values: &mut Vec<f64>) -> io::Result<()> {
        self.sequence(
            &self.trajectory,
            &record.trajectory,
            record.columns * record.length,
            values,
        )
    }

    fn sequence(
        &self,
        field: &Field,
        reference: &[u8],
        count: usize,
        values: &mut Vec<f64>,
    ) -> io::Result<()> {
        let bytes = self
            .dataset
            .resolve_vlen_reference_bytes(reference, field.number.bytes());
        field.number.decode(&bytes.map_err(damaged)?, values);
        match values.len() == count {
            true => Ok(()),
            false => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }
}
