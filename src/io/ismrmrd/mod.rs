//! The ISMRM raw data format: an XML header and a table of readouts, in HDF5.

mod header;
mod readouts;
mod records;
mod slices;
mod sorting;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fmt, io};

use hdf5_reader::Hdf5File;
use hdf5_reader::group::Group;
use header::Encoding;
pub use header::Space;
pub use readouts::Readouts;
use records::{Counters, Record, Table};
use sorting::Sorted;

use super::hdf5::{self, damaged};
use super::{Geometry, invalid};

/// A stack may have this many images for each that has data.
const SPARSEST: usize = 16;

/// What tells the images of a scan apart. Averages and segments belong to one image.
///
/// ```
/// use larmor::io::{Counter, Input};
///
/// let scan = Input::open("tests/fixtures/files/ismrmrd.h5")?.ismrmrd()?;
/// assert_eq!(scan.stack(), [(Counter::Slice, 2)]);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Counter {
    /// A slice, or a slab of a 3D scan.
    Slice,
    /// A phase of the heart's cycle.
    Phase,
    /// A time point.
    Repetition,
    /// A preparation, such as a flow encoding.
    Set,
    /// An echo.
    Contrast,
}

const COUNTERS: [Counter; 5] = [
    Counter::Slice,
    Counter::Phase,
    Counter::Repetition,
    Counter::Set,
    Counter::Contrast,
];

impl fmt::Display for Counter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(records::COUNTER_NAMES[*self as usize])
    }
}

/// A scan from [`Input::ismrmrd`](super::Input::ismrmrd), sorted into images. Samples are read one
/// image at a time.
///
/// ```
/// use larmor::io::Input;
/// use larmor::mri::{Method, Reconstruction};
/// use larmor::{Device, Trajectory, Units, ndarray::s};
///
/// let scan = Input::open("tests/fixtures/files/ismrmrd.h5")?.ismrmrd()?;
/// let (readouts, [x, y, _]) = (scan.imaging(0), scan.encoded().matrix);
/// let k = Trajectory::new(readouts.points()?.slice(s![.., ..2]), Units::CyclesPerFov)?;
/// let mut gridding = Reconstruction::new(&[x, y], &k).method(Method::Gridding);
/// let result = gridding.run(&readouts.samples()?, &Device::cpu())?;
/// assert_eq!(result.image().shape(), [8, 4]);
/// # Ok::<(), larmor::Error>(())
/// ```
pub struct Ismrmrd {
    path: PathBuf,
    table: Table,
    encoding: Encoding,
    sorted: Sorted,
    /// A record of each.
    slices: Vec<Record>,
    /// The values that each counter takes, in the order of the stack.
    values: [Vec<u16>; COUNTERS.len()],
    centres: [u16; 2],
}

/// The groups that hold a scan.
pub(super) fn groups(file: &Hdf5File) -> io::Result<Vec<Group>> {
    let mut groups = file
        .root_group()
        .and_then(|root| root.groups())
        .map_err(damaged)?;
    groups.retain(|group| group.dataset("xml").is_ok() && group.dataset("data").is_ok());
    Ok(groups)
}

/// The header's centre of a phase encoding, unless the counters then fall outside the matrix.
fn centre(sorted: &Sorted, encoding: &Encoding, axis: usize) -> u16 {
    let steps = || {
        sorted
            .imaging
            .values()
            .flatten()
            .map(|record| record.steps[axis])
    };
    let (least, most) = (steps().min().unwrap_or(0), steps().max().unwrap_or(0));
    let half = (encoding.encoded.matrix[axis + 1] / 2) as u16;
    let fits = |centre: &u16| {
        centre.abs_diff(least).max(centre.abs_diff(most)) <= half + u16::from(half > 0)
    };
    let candidates = [encoding.centres[axis], Some(half)];
    (candidates.into_iter().flatten().find(fits)).unwrap_or(least + (most - least).div_ceil(2))
}

impl Ismrmrd {
    pub(super) fn open(path: &Path, name: Option<&str>) -> io::Result<Self> {
        let file = hdf5::open(path)?;
        let mut groups = groups(&file)?;
        let names = Vec::from_iter(groups.iter().map(|group| group.name().to_owned()));
        groups.retain(|group| name.is_none_or(|name| name.trim_matches('/') == group.name()));
        let [group] = groups.as_slice() else {
            return Err(invalid(format_args!(
                "its ISMRMRD scans are {names:?}; name one as FILE:NAME"
            )));
        };
        let xml = (group.dataset("xml").and_then(|xml| xml.read_strings())).map_err(damaged)?;
        let table = Table::new(group.dataset("data").map_err(damaged)?)?;
        let records = table.records()?;
        let typical = sorting::typical(&records)?;
        let encoding = header::parse(&xml.concat(), typical.encoding.into())?;
        let sorted = sorting::sort(records, &typical, &encoding)?;

        let firsts = sorted
            .imaging
            .iter()
            .rev()
            .map(|(counters, records)| (counters[0], &records[0]));
        let mut slices = Vec::from_iter(BTreeMap::from_iter(firsts).into_values().cloned());
        slices::sort(&mut slices);
        let mut values = std::array::from_fn(|counter| {
            Vec::from_iter(BTreeSet::from_iter(
                sorted.imaging.keys().map(|key| key[counter]),
            ))
        });
        values[0] = slices.iter().map(|slice| slice.counters[0]).collect();
        let centres = [0, 1].map(|axis| centre(&sorted, &encoding, axis));
        let scan = Self {
            path: path.into(),
            table,
            encoding,
            sorted,
            slices,
            values,
            centres,
        };
        scan.check_claims(file.storage().len()).map(|()| scan)
    }

    fn check_claims(&self, file_size: u64) -> io::Result<()> {
        let size =
            |record: &Record| (record.length * (8 * record.coils + 4 * record.columns)) as u128;
        let Sorted {
            imaging,
            calibration,
            noise,
            ..
        } = &self.sorted;
        for records in imaging.values().chain(calibration.values()).chain([noise]) {
            let bytes: u128 = records.iter().map(size).sum();
            if bytes > file_size.into() {
                return Err(invalid(format_args!(
                    "its records claim {bytes} bytes, but it has {file_size}"
                )));
            }
        }
        let images = self
            .values
            .iter()
            .fold(1, |images, values| values.len().saturating_mul(images));
        if images / SPARSEST > imaging.len() {
            let (stack, filled) = (self.stack(), imaging.len());
            return Err(invalid(format_args!(
                "its counters span {stack:?}, but only {filled} of those images have data"
            )));
        }
        Ok(())
    }

    /// The space that the samples encode, oversampling included.
    pub fn encoded(&self) -> Space {
        self.encoding.encoded
    }

    /// The space that the image should have.
    pub fn reconstructed(&self) -> Space {
        self.encoding.reconstructed
    }

    /// What the header calls the trajectory, such as `cartesian` or `spiral`.
    pub fn trajectory_name(&self) -> &str {
        &self.encoding.trajectory
    }

    /// The number of coils.
    pub fn coil_count(&self) -> usize {
        self.slices[0].coils
    }

    /// Each counter that takes several values, and how many, slowest first. Images are numbered in
    /// that order. Values count upwards from the least, except that slices are in their order in space.
    pub fn stack(&self) -> Vec<(Counter, usize)> {
        let lengths = COUNTERS.into_iter().zip(self.values.iter().map(Vec::len));
        lengths.filter(|&(_, length)| length > 1).collect()
    }

    /// The values that a counter takes, in the order of the stack.
    pub fn counter_values(&self, counter: Counter) -> &[u16] {
        &self.values[counter as usize]
    }

    /// The number of images in the [stack](Ismrmrd::stack).
    pub fn image_count(&self) -> usize {
        self.values.iter().map(Vec::len).product()
    }

    /// The imaging records of an image, if it was measured. They include calibration lines where the
    /// header calls those embedded or interleaved.
    pub fn imaging(&self, image: usize) -> Readouts<'_> {
        let records = self
            .counters(image)
            .and_then(|counters| self.sorted.imaging.get(&counters));
        self.readouts(records.into_iter().flatten())
    }

    /// The records to estimate an image's coil maps from, unless those are just its own: the slice's
    /// calibration scan, or as many repetitions as fill an interleaved k-space.
    pub fn calibration(&self, image: usize) -> Option<Readouts<'_>> {
        const REPETITION: usize = Counter::Repetition as usize;
        let (counters, scans) = (self.counters(image)?, &self.sorted.calibration);
        let of_slice = scans
            .range([counters[0], 0, 0, 0, 0]..)
            .next()
            .filter(|(key, _)| key[0] == counters[0]);
        if let Some(records) = scans
            .get(&counters)
            .or(of_slice.map(|(_, records)| records))
        {
            return Some(self.readouts(records));
        }
        let (repetitions, interleaves) = (&self.values[REPETITION], self.encoding.interleaves);
        let own = repetitions.binary_search(&counters[REPETITION]).ok()?;
        let first =
            (own / interleaves * interleaves).min(repetitions.len().saturating_sub(interleaves));
        let records = |&repetition: &u16| {
            let mut other = counters;
            other[REPETITION] = repetition;
            self.sorted.imaging.get(&other)
        };
        let cycle = repetitions[first..].iter().take(interleaves);
        (cycle.len() > 1).then(|| self.readouts(cycle.filter_map(records).flatten()))
    }

    /// The noise scans, if there are any.
    pub fn noise(&self) -> Readouts<'_> {
        self.readouts(&self.sorted.noise)
    }

    /// Each reason for leaving records out, and how many it applies to. The words are for people, and
    /// may change.
    pub fn skipped(&self) -> impl Iterator<Item = (&str, usize)> {
        self.sorted
            .skipped
            .iter()
            .map(|(&reason, &count)| (reason, count))
    }

    /// Places images of this shape and these voxels in the patient. The slices of a 2D scan lie along
    /// the third axis, which takes their spacing. The result is [oriented](Geometry::is_oriented) if
    /// the records give directions, and the slices are parallel and evenly spaced.
    ///
    /// ```
    /// use larmor::io::{Geometry, Input};
    ///
    /// let scan = Input::open("tests/fixtures/files/ismrmrd.h5")?.ismrmrd()?;
    /// // Its slices are 5 mm thick, and 6 mm apart.
    /// let placed = scan.geometry([4, 4, 1], Geometry::new([0.05, 0.05, 0.005])?);
    /// assert!(placed.is_oriented() && placed.voxel_size() == [0.05, 0.05, 0.006]);
    /// # Ok::<(), larmor::Error>(())
    /// ```
    pub fn geometry(&self, shape: [usize; 3], voxels: Geometry) -> Geometry {
        slices::place(voxels, &self.slices, shape)
    }

    fn counters(&self, image: usize) -> Option<Counters> {
        let (mut counters, mut rest) = (Counters::default(), image);
        for (counter, values) in counters.iter_mut().zip(&self.values).rev() {
            *counter = values[rest % values.len()];
            rest /= values.len();
        }
        (rest == 0).then_some(counters)
    }

    fn readouts<'a>(&'a self, records: impl IntoIterator<Item = &'a Record>) -> Readouts<'a> {
        Readouts {
            scan: self,
            records: records.into_iter().collect(),
        }
    }
}

impl fmt::Debug for Ismrmrd {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (formatter.debug_struct("Ismrmrd"))
            .field("path", &self.path)
            .field("encoded", &self.encoded())
            .field("coils", &self.coil_count())
            .field("stack", &self.stack())
            .finish_non_exhaustive()
    }
}
