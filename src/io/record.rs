//! What raw files say about their readouts and their encodings, whatever the format.

use std::ops::Range;

use super::{Protocol, Ramps};

/// A matrix and the region that it covers, along the readout, the phase encoding and the slice.
///
/// ```
/// let raw = larmor::io::Input::open("tests/fixtures/files/ismrmrd.h5")?.ismrmrd()?;
/// let encoded = raw.encoding(0)?.encoded;
/// assert_eq!((encoded.matrix, encoded.field_of_view[0]), ([8, 4, 1], Some(0.4)));
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Space {
    /// Each is at least 1.
    pub matrix: [usize; 3],
    /// In metres, where the header gives a positive length.
    pub field_of_view: [Option<f64>; 3],
}

/// What a header says about the [records](Record) that refer to one of its encodings.
///
/// ```
/// let raw = larmor::io::Input::open("tests/fixtures/files/ismrmrd.h5")?.ismrmrd()?;
/// let encoding = raw.encoding(0)?;
/// // The readout is oversampled twice.
/// assert_eq!((encoding.encoded.matrix[0], encoding.reconstructed.matrix[0]), (8, 4));
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct EncodingHeader {
    /// The space that the samples encode, oversampling included.
    pub encoded: Space,
    /// The space that the image should have.
    pub reconstructed: Space,
    /// The trajectory's name in lower case, such as `cartesian` or `spiral`.
    pub trajectory: String,
    /// The name of its description, such as `ConventionalEPI`. It may be empty.
    pub trajectory_identifier: String,
    /// The [steps](Record::steps) at the centre of k-space.
    pub centres: [Option<u16>; 2],
    /// Whether calibration lines were measured within the images, with their contrast.
    pub has_embedded_calibration: bool,
    /// One line in so many is measured, outside any calibration region.
    pub acceleration: usize,
    /// The same for partitions, which only a header that is written needs.
    pub(crate) partition_acceleration: usize,
    /// How many slices are excited at once.
    pub multiband_factor: usize,
    /// Where the readouts are echo-planar ones that are sampled on their ramps. They then span the encoded matrix.
    pub(crate) ramps: Option<Ramps>,
}

impl EncodingHeader {
    /// The identifier of a trajectory that a Pulseq sequence plays.
    pub(crate) const PULSEQ: &str = "Pulseq";

    pub(crate) fn is_pulseq(&self) -> bool {
        self.trajectory_identifier == Self::PULSEQ
    }

    /// A Cartesian encoding of this space, with nothing else known about it.
    pub(crate) fn cartesian(space: Space) -> Self {
        Self {
            encoded: space,
            reconstructed: space,
            trajectory: "cartesian".into(),
            trajectory_identifier: String::new(),
            centres: [None; 2],
            has_embedded_calibration: false,
            acceleration: 1,
            partition_acceleration: 1,
            multiband_factor: 1,
            ramps: None,
        }
    }
}

/// What a header says about a whole measurement. Texts that it lacks are empty.
#[derive(Clone, Default)]
pub(crate) struct RawHeader {
    /// Each encoding, or what is wrong with it. That matters only if a record in use refers to it.
    pub encodings: Vec<Result<EncodingHeader, String>>,
    pub protocol: Protocol,
    /// Whether the file is known to end before its measurement did.
    pub is_cut_short: bool,
    /// Such as `EPI` or `TurboSpinEcho`.
    pub sequence_type: String,
    /// The share of the sampled band that the receiver's filter lets noise through in.
    pub noise_bandwidth: Option<f64>,
    /// In the order of the records' coils.
    pub coil_names: Vec<String>,
    /// It may hold the patient's number, so no message shows it.
    pub id: String,
    /// The ids of the measurements that adjusted this one, such as its noise scan.
    pub dependencies: Vec<String>,
}

impl RawHeader {
    pub fn is_siemens(&self) -> bool {
        self.protocol.vendor.to_lowercase().contains("siemens")
    }

    /// An id is `DEVICE_PATIENT_STUDY_NUMBER`, and a dependency may give only its number.
    pub fn depends_on(&self, other: &Self) -> bool {
        let number = other.id.rsplit('_').next().unwrap_or_default();
        let is_other = |id: &String| *id == other.id || id == number;
        !other.id.is_empty() && other.id != self.id && self.dependencies.iter().any(is_other)
    }
}

/// What a [`Record`] was measured for.
///
/// ```
/// use larmor::io::{Input, Purpose};
///
/// let raw = Input::open("tests/fixtures/files/ismrmrd.h5")?.ismrmrd()?;
/// assert_eq!(raw.records()[0].purpose, Purpose::Noise);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Purpose {
    /// An image.
    #[default]
    Imaging,
    /// Coil maps.
    Calibration,
    /// Both of those.
    CalibrationAndImaging,
    /// The coils' noise.
    Noise,
    /// Something else, such as a navigator, in words that may change.
    Other(&'static str),
}

impl Purpose {
    pub(crate) const PHASE_CORRECTION: Self = Self::Other("phase correction");
}

/// The loop counters that tell the images of [records](Record) apart.
///
/// ```
/// let raw = larmor::io::Input::open("tests/fixtures/files/ismrmrd.h5")?.ismrmrd()?;
/// assert!(raw.records().iter().any(|record| record.counters.slice == 65));
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Counters {
    /// A slice, or a slab of a 3D scan.
    pub slice: u16,
    /// A phase of the heart's cycle.
    pub phase: u16,
    /// A time point.
    pub repetition: u16,
    /// A preparation, such as a flow encoding.
    pub set: u16,
    /// An echo.
    pub contrast: u16,
}

/// The description of one readout of all coils. [`RawData`](super::RawData) reads its numbers.
///
/// ```
/// let raw = larmor::io::Input::open("tests/fixtures/files/ismrmrd.h5")?.ismrmrd()?;
/// let noise = &raw.records()[0];
/// assert_eq!((noise.coils, noise.kept.len()), (2, 4));
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Record {
    /// What it was measured for.
    pub purpose: Purpose,
    /// The index of its [encoding](super::RawData::encoding).
    pub encoding: usize,
    /// The number of coils.
    pub coils: usize,
    /// The number of samples that are stored for each coil.
    pub length: usize,
    /// The samples that are not to be discarded.
    pub kept: Range<usize>,
    /// The sample at the centre of k-space, unless the writer left it 0.
    pub centre_sample: Option<usize>,
    /// Whether it was read against the readout's direction.
    pub is_reversed: bool,
    /// How many numbers of trajectory each sample has. There may be none.
    pub columns: usize,
    /// The counters of the two phase encodings.
    pub steps: [u16; 2],
    /// Its other counters.
    pub counters: Counters,
    /// Which repeat of its line it is.
    pub average: u16,
    /// A shot, or a place in an echo train.
    pub segment: u16,
    /// Counters that mean what the sequence likes. From Siemens, 5 and 6 are the steps at the centre of
    /// k-space.
    pub user_counters: [u16; 8],
    /// Whether it is marked as the last of a slice, a repetition or the measurement.
    pub is_last: bool,
    /// The seconds from one sample to the next, if they are given.
    pub dwell_time: Option<f64>,
    /// The slice's centre in metres, towards the patient's left, posterior and superior.
    pub position: [f64; 3],
    /// Of the readout, the phase encoding and the slice. Writers that do not know leave them 0.
    pub directions: [[f64; 3]; 3],
    /// Siemens's, in steps of 2.5 ms: the time of day, and the time since the last trigger.
    pub(crate) time_stamps: [u32; 2],
}

impl Record {
    /// The user counters in which Siemens gives the line and the partition at the centre of k-space.
    pub(crate) const CENTRE_COUNTERS: [usize; 2] = [5, 6];

    /// Where a stored sample lies along the readout, once a reversed one is turned round.
    pub(crate) fn place_of(&self, sample: usize) -> usize {
        if self.is_reversed {
            self.length - 1 - sample
        } else {
            sample
        }
    }
}
