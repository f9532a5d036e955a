//! What raw files say about their readouts and their encodings, whatever the format.

use std::ops::Range;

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
    /// The [steps](Record::steps) at the centre of k-space.
    pub centres: [Option<u16>; 2],
    /// Whether calibration lines were measured within the images, with their contrast.
    pub has_embedded_calibration: bool,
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

/// The loop counters of a [`Record`], besides its averages and segments.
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
    /// The seconds from one sample to the next, if they are given.
    pub dwell_time: Option<f64>,
    /// The slice's centre in metres, towards the patient's left, posterior and superior.
    pub position: [f64; 3],
    /// Of the readout, the phase encoding and the slice. Writers that do not know leave them 0.
    pub directions: [[f64; 3]; 3],
}
