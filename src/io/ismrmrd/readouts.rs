//! The samples of some records, and where they lie in k-space.

use std::fmt;
use std::ops::Range;

use ndarray::{Array2, s};
use num_complex::Complex32;

use super::Ismrmrd;
use super::records::Record;
use crate::Result;
use crate::cpu::zeroed_vec;
use crate::io::{about, invalid};

const REVERSED: u32 = 22;

/// Records of an [`Ismrmrd`] scan, in the file's order and without their discarded samples. Each
/// array is read when it is asked for.
///
/// ```
/// let scan = larmor::io::Input::open("tests/fixtures/files/ismrmrd.h5")?.ismrmrd()?;
/// let readouts = scan.imaging(0);
/// assert_eq!(readouts.lengths(), [8, 8]);
/// assert_eq!(readouts.samples()?.dim(), (2, 16));
/// assert_eq!(readouts.points()?.dim(), (16, 3));
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone)]
pub struct Readouts<'a> {
    pub(super) scan: &'a Ismrmrd,
    pub(super) records: Vec<&'a Record>,
}

impl Readouts<'_> {
    /// The number of samples of each record.
    pub fn lengths(&self) -> Vec<usize> {
        self.records
            .iter()
            .map(|record| record.kept.len())
            .collect()
    }

    /// The number of samples of each coil.
    pub fn sample_count(&self) -> usize {
        self.lengths().into_iter().sum()
    }

    /// Whether there are no records.
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// The seconds from one sample to the next, if all records give the same positive `sample_time_us`.
    pub fn dwell_time(&self) -> Option<f64> {
        let mut times = self.records.iter().map(|record| record.microseconds);
        let first = times
            .next()
            .filter(|&time| time.is_finite() && time > 0.0)?;
        times
            .all(|time| time == first)
            .then_some(f64::from(first) / 1e6)
    }

    /// `[coils, samples]`.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File) if the data are damaged;
    /// [`Error::OutOfMemory`](crate::Error::OutOfMemory).
    pub fn samples(&self) -> Result<Array2<Complex32>> {
        self.coil_samples(0..self.scan.coil_count())
    }

    /// The same for some coils.
    ///
    /// # Errors
    /// As for [`Readouts::samples`], and [`Error::InvalidArgument`](crate::Error::InvalidArgument)
    /// for a coil that the scan lacks.
    pub fn coil_samples(&self, coils: Range<usize>) -> Result<Array2<Complex32>> {
        if coils.end > self.scan.coil_count() {
            let expected = format!("within 0..{}", self.scan.coil_count());
            return Err(crate::Error::invalid(
                "coils",
                format_args!("{coils:?}"),
                expected,
            ));
        }
        let (mut samples, mut values) = (self.zeros(coils.len(), self.sample_count())?, Vec::new());
        for (start, record) in self.placed().filter(|_| !coils.is_empty()) {
            self.scan
                .table
                .data(record, &mut values)
                .map_err(about(&self.scan.path))?;
            for (mut coil, line) in samples
                .outer_iter_mut()
                .zip(values.as_chunks().0.chunks(record.length).skip(coils.start))
            {
                let kept = coil
                    .slice_mut(s![start..])
                    .into_iter()
                    .zip(&line[record.kept.clone()]);
                kept.for_each(|(to, &[re, im])| *to = Complex32::new(re as f32, im as f32));
            }
        }
        Ok(samples)
    }

    /// The stored trajectory, `[samples, columns]`. It may have no columns, and the format fixes
    /// neither their units nor their meaning: some writers add weights.
    ///
    /// # Errors
    /// As for [`Readouts::samples`].
    pub fn points(&self) -> Result<Array2<f64>> {
        let columns = self.records.first().map_or(0, |record| record.columns);
        let (mut points, mut values) = (self.zeros(self.sample_count(), columns)?, Vec::new());
        for (start, record) in self.placed().filter(|_| columns > 0) {
            self.scan
                .table
                .trajectory(record, &mut values)
                .map_err(about(&self.scan.path))?;
            let kept = &values[record.kept.start * columns..record.kept.end * columns];
            (points.slice_mut(s![start.., ..]).iter_mut().zip(kept))
                .for_each(|(to, from)| *to = *from);
        }
        Ok(points)
    }

    /// The Cartesian positions that the counters give, `[samples, 3]`, in cycles per encoded field
    /// of view. A record whose centre sample is 0 is taken to be centred.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`](crate::Error::OutOfMemory).
    pub fn cartesian(&self) -> Result<Array2<f64>> {
        let mut points = self.zeros(self.sample_count(), 3)?;
        for (start, record) in self.placed() {
            let centre = if record.centre == 0 {
                record.length / 2
            } else {
                record.centre.into()
            };
            let [y, z] = [0, 1]
                .map(|axis| f64::from(record.steps[axis]) - f64::from(self.scan.centres[axis]));
            for (mut point, sample) in points
                .slice_mut(s![start.., ..])
                .outer_iter_mut()
                .zip(record.kept.clone())
            {
                let x = if record.has(REVERSED) {
                    record.length - 1 - sample
                } else {
                    sample
                };
                point.assign(&ndarray::aview1(&[x as f64 - centre as f64, y, z]));
            }
        }
        Ok(points)
    }

    /// Each record with the index of its first sample.
    fn placed(&self) -> impl Iterator<Item = (usize, &Record)> {
        (self.records.iter()).scan(0, |next, &record| {
            Some((std::mem::replace(next, *next + record.kept.len()), record))
        })
    }

    fn zeros<E: bytemuck::Zeroable>(&self, rows: usize, columns: usize) -> Result<Array2<E>> {
        let zeros = Array2::from_shape_vec((rows, columns), zeroed_vec(rows * columns)?);
        zeros.map_err(invalid).map_err(about(&self.scan.path))
    }
}

impl fmt::Debug for Readouts<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{} records of {} samples in all",
            self.records.len(),
            self.sample_count()
        )
    }
}
