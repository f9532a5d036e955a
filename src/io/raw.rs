//! A scanner's raw data: a header, and a list of records whose numbers are read on demand.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use ndarray::{Array2, s};
use num_complex::Complex32;

use super::{EncodingHeader, RawHeader, Record, about, invalid};
use crate::cpu::zeroed_vec;
use crate::{Error, Result};

/// Where a format keeps the numbers of its records.
pub(crate) trait RecordStore: Send + Sync {
    /// The most bytes that the records can hold together, if their descriptions could claim more.
    fn capacity(&self) -> u64 {
        u64::MAX
    }

    /// Refuses a description that disagrees with what is stored.
    fn check(&self, _index: usize, _record: &Record) -> io::Result<()> {
        Ok(())
    }

    /// Replaces `values` with `[coil][sample]`, for some of the record's `coils`.
    fn samples(
        &self,
        index: usize,
        record: &Record,
        coils: Range<usize>,
        values: &mut Vec<Complex32>,
    ) -> io::Result<()>;

    /// Replaces `values` with `[sample][column]`, for a record that has columns.
    fn trajectory(&self, _index: usize, _record: &Record, values: &mut Vec<f64>) -> io::Result<()> {
        values.clear();
        Ok(())
    }
}

/// The samples of another store, with a trajectory that is computed.
struct WithTrajectory<F> {
    store: Box<dyn RecordStore>,
    points: F,
}

impl<F: Fn(usize, usize, &mut Vec<f64>) + Send + Sync> RecordStore for WithTrajectory<F> {
    fn check(&self, index: usize, record: &Record) -> io::Result<()> {
        self.store.check(
            index,
            &Record {
                columns: 0,
                ..record.clone()
            },
        )
    }

    fn samples(
        &self,
        index: usize,
        record: &Record,
        coils: Range<usize>,
        values: &mut Vec<Complex32>,
    ) -> io::Result<()> {
        self.store.samples(index, record, coils, values)
    }

    fn trajectory(&self, index: usize, record: &Record, values: &mut Vec<f64>) -> io::Result<()> {
        values.clear();
        (self.points)(index, record.length, values);
        Ok(())
    }
}

/// The header and the records of a raw file, as they were written. [`Scan`](crate::scan::Scan) sorts
/// them into images.
///
/// ```
/// use larmor::io::{Input, Purpose};
///
/// let raw = Input::open("tests/fixtures/files/ismrmrd.h5")?.ismrmrd()?;
/// let is_navigator = |record: &larmor::io::Record| record.purpose == Purpose::Other("navigator");
/// let navigator = raw.records().iter().position(is_navigator).unwrap();
/// assert_eq!(raw.samples(&[navigator], 0..2)?.dim(), (2, 3));
/// # Ok::<(), larmor::Error>(())
/// ```
pub struct RawData {
    path: PathBuf,
    header: RawHeader,
    records: Vec<Record>,
    store: Box<dyn RecordStore>,
}

impl RawData {
    pub(crate) fn new(
        path: &Path,
        header: RawHeader,
        records: Vec<Record>,
        store: impl RecordStore + 'static,
    ) -> Self {
        Self {
            path: path.into(),
            header,
            records,
            store: Box::new(store),
        }
    }

    /// The same samples, described anew. `points` takes a record's index and length, and appends its trajectory.
    pub(crate) fn with_trajectory(
        self,
        header: RawHeader,
        records: Vec<Record>,
        points: impl Fn(usize, usize, &mut Vec<f64>) + Send + Sync + 'static,
    ) -> Self {
        Self::new(
            &self.path,
            header,
            records,
            WithTrajectory {
                store: self.store,
                points,
            },
        )
    }

    /// All that a record stores, discarded samples included.
    pub(super) fn read_whole(
        &self,
        index: usize,
        samples: &mut Vec<Complex32>,
        points: &mut Vec<f64>,
    ) -> io::Result<()> {
        let record = &self.records[index];
        self.store
            .samples(index, record, 0..record.coils, samples)?;
        self.store.trajectory(index, record, points)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn header(&self) -> &RawHeader {
        &self.header
    }

    /// One of the header's encodings.
    ///
    /// # Errors
    /// [`Error::File`] if the header lacks it, or it is damaged.
    pub fn encoding(&self, index: usize) -> Result<&EncodingHeader> {
        match self.header.encodings.get(index) {
            Some(Ok(encoding)) => Ok(encoding),
            Some(Err(fault)) => Err(self.damaged(fault)),
            None => Err(self.damaged(format_args!("its header has no encoding {index}"))),
        }
    }

    /// What the header calls the trajectory of its first encoding, or nothing if that is damaged.
    pub fn trajectory_name(&self) -> &str {
        self.encoding(0).map_or("", |first| &first.trajectory)
    }

    /// In the file's order.
    pub fn records(&self) -> &[Record] {
        &self.records
    }

    /// `[coils, samples]`: the kept samples of these records, one record after another.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for a record or a coil that is not there; [`Error::File`] if the data
    /// are damaged; [`Error::OutOfMemory`].
    pub fn samples(&self, records: &[usize], coils: Range<usize>) -> Result<Array2<Complex32>> {
        self.check(records)?;
        let fewest = records.iter().map(|&index| self.records[index].coils).min();
        if let Some(fewest) = fewest.filter(|&fewest| coils.end > fewest) {
            let expected = format!("within 0..{fewest}");
            return Err(Error::invalid("coils", format!("{coils:?}"), expected));
        }
        let mut samples = self.zeros(coils.len(), self.sample_count(records))?;
        if samples.is_empty() {
            return Ok(samples);
        }
        let mut values = Vec::new();
        let mut start = 0;
        for &index in records {
            let record = &self.records[index];
            if record.kept.is_empty() {
                continue;
            }
            let read = self
                .store
                .samples(index, record, coils.clone(), &mut values);
            read.map_err(about(&self.path))?;
            for (mut coil, line) in samples.outer_iter_mut().zip(values.chunks(record.length)) {
                let row = coil.as_slice_mut().expect("it is in row-major order");
                row[start..][..record.kept.len()].copy_from_slice(&line[record.kept.clone()]);
            }
            start += record.kept.len();
        }
        Ok(samples)
    }

    /// `[samples, columns]`: the stored trajectory of those samples. The format fixes neither the
    /// columns' units nor their meaning: some writers add weights.
    ///
    /// # Errors
    /// As for [`RawData::samples`], and [`Error::InvalidArgument`] unless the records have equally
    /// many columns.
    pub fn trajectory(&self, records: &[usize]) -> Result<Array2<f64>> {
        self.check(records)?;
        let columns_of = |&index: &usize| self.records[index].columns;
        let columns = records.first().map_or(0, columns_of);
        if let Some(odd) = records.iter().find(|index| columns_of(index) != columns) {
            let value = format!("a list with record {odd}");
            let expected = format!("of records with {columns} columns");
            return Err(Error::invalid("records", value, expected));
        }
        let mut points = self.zeros(self.sample_count(records), columns)?;
        let mut values = Vec::new();
        let mut start = 0;
        for &index in records {
            let kept = &self.records[index].kept;
            if kept.is_empty() || columns == 0 {
                continue;
            }
            let read = self
                .store
                .trajectory(index, &self.records[index], &mut values);
            read.map_err(about(&self.path))?;
            let rows = &values[kept.start * columns..kept.end * columns];
            for (to, from) in points.slice_mut(s![start.., ..]).iter_mut().zip(rows) {
                *to = *from;
            }
            start += kept.len();
        }
        Ok(points)
    }

    /// The number of kept samples of each coil.
    pub(crate) fn sample_count(&self, records: &[usize]) -> usize {
        let lengths = records.iter().map(|&index| self.records[index].kept.len());
        lengths.sum()
    }

    /// Refuses records that claim more than is stored, before memory is taken for them.
    pub(crate) fn check(&self, records: &[usize]) -> Result<()> {
        let mut bytes = 0u128;
        for &index in records {
            let Some(record) = self.records.get(index) else {
                let expected = format!("below {}", self.records.len());
                return Err(Error::invalid("records", index, expected));
            };
            self.store.check(index, record).map_err(about(&self.path))?;
            bytes += (record.length * (8 * record.coils + 4 * record.columns)) as u128;
        }
        let capacity = self.store.capacity();
        if bytes > capacity.into() {
            return Err(self.damaged(format_args!(
                "its records claim {bytes} bytes, but it has {capacity}"
            )));
        }
        Ok(())
    }

    /// The error for content that cannot be right.
    pub(crate) fn damaged(&self, reason: impl ToString) -> Error {
        about(&self.path)(invalid(reason))
    }

    fn zeros<E: bytemuck::Zeroable>(&self, rows: usize, columns: usize) -> Result<Array2<E>> {
        let zeros = Array2::from_shape_vec((rows, columns), zeroed_vec(rows * columns)?);
        zeros.map_err(|cause| self.damaged(cause))
    }
}

impl fmt::Debug for RawData {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("RawData")
            .field("path", &self.path)
            .field("encodings", &self.header.encodings)
            .field("records", &self.records.len())
            .finish_non_exhaustive()
    }
}
