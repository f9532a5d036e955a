//! The field's file formats. This module needs the feature `io`.
//!
//! It reads BART's cfl, NumPy's .npy and .npz, MATLAB's v5 and v7.3, plain HDF5, NIfTI, text, Pulseq, and
//! the [raw data](RawData) of ISMRMRD and Siemens. It [writes](Output) cfl, .npy, NIfTI, HDF5, MATLAB, ISMRMRD, PNG and
//! [DICOM](DicomOutput). Axis `a` is always the index as the file's own
//! ecosystem writes it, whatever the order of the bytes.
//!
//! ```
//! use larmor::{Complex, io, ndarray::array};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("image.cfl");
//! io::write(&path, &array![[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]])?;
//! let image = io::read::<Complex<f64>>(&path)?;
//! assert_eq!(image[[1, 0]], Complex::from(4.0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bids;
mod blocks;
mod cfl;
mod dicom;
mod entry;
mod foreign;
mod format;
pub(crate) mod geometry;
mod hdf5;
mod input;
mod ismrmrd;
mod matlab;
mod memory;
mod names;
mod nifti;
mod npy;
mod npz;
mod number;
mod output;
mod pairs;
mod picture;
mod protocol;
pub(crate) mod pulseq;
mod ramp;
mod raw;
mod record;
mod regrid;
mod runs;
mod series;
mod store;
pub(crate) mod text;
mod twix;
mod variable;

use std::io;
use std::path::Path;

pub use self::dicom::DicomOutput;
pub use format::Format;
pub use geometry::Geometry;
pub use input::Input;
use ndarray::{ArrayD, ArrayRef, Dimension};
pub use output::{Draft, Output};
pub(crate) use protocol::Protocol;
pub(crate) use ramp::Ramps;
pub use raw::RawData;
pub(crate) use raw::RecordStore;
pub(crate) use record::RawHeader;
pub use record::{Counters, EncodingHeader, Purpose, Record, Space};
pub use regrid::Regridded;
pub(crate) use runs::Run;
pub(crate) use series::Series;
pub use variable::Variable;

use crate::{Element, Error, Result};

/// The array that `FILE:NAME` names, or the only one in `FILE`.
///
/// ```
/// let cube = larmor::io::read::<f32>("tests/fixtures/files/v7.mat:scan.inner.real")?;
/// assert_eq!((cube.shape(), cube[[1, 2, 3]]), (&[2, 3, 4][..], 123.0));
/// # Ok::<(), larmor::Error>(())
/// ```
///
/// # Errors
/// Those of [`Input::open`], [`Input::variable`] and [`Variable::read`].
pub fn read<E: Element>(name: impl AsRef<Path>) -> Result<ArrayD<E>> {
    Input::open(name)?.variable()?.read()
}

/// Writes an array in the format of the path's extension. The file appears whole, or not at all.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("image.npy");
/// larmor::io::write(&path, &larmor::ndarray::array![1.0f32, 2.0])?;
/// assert!(std::fs::read(&path)?.starts_with(b"\x93NUMPY"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// Those of [`Output::new`], [`Output::draft`] and [`Draft::commit`].
pub fn write<E: Element, D: Dimension>(
    path: impl AsRef<Path>,
    array: &ArrayRef<E, D>,
) -> Result<()> {
    Output::new(path)?.draft(array)?.commit()
}

fn invalid(reason: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.to_string())
}

/// Names the file that a failure is about.
fn about(path: &Path) -> impl Fn(io::Error) -> Error + '_ {
    |cause| Error::File {
        path: path.into(),
        cause: match cause.kind() {
            kind @ io::ErrorKind::UnexpectedEof => io::Error::new(kind, "it is cut short"),
            _ => cause,
        },
    }
}
