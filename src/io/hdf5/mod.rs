//! Arrays in HDF5 files, which include MATLAB's v7.3 and ISMRMRD.

mod array;
mod complex;
mod datatype;
mod heap;
mod list;
mod matlab;
mod sources;
pub(super) mod write;

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

pub(super) use datatype::number;
pub(super) use heap::{Heap, Sequence};
pub(super) use list::list;
use rust_hdf5::format::FormatError;
use rust_hdf5::{H5Dataset, H5File, Hdf5Error};

use super::entry::open_regular;
use super::invalid;

pub(super) struct File {
    pub path: PathBuf,
    pub size: u64,
    pub hdf5: H5File,
}

pub(super) fn damaged(cause: impl Display) -> io::Error {
    invalid(format_args!(
        "its HDF5 is damaged, or its writer was stopped ({cause})"
    ))
}

/// `rust-hdf5` fails on these files without saying why.
fn has_short_addresses(path: &Path) -> bool {
    let file = hdf5_pure::File::open_streaming(path);
    file.is_ok_and(|file| file.superblock().offset_size != hdf5_pure::OffsetWidth::Eight)
}

pub(super) fn open(path: &Path) -> io::Result<File> {
    let (_, size) = open_regular(path)?;
    // A lock would fail on many clusters' disks, and keep others from writing while a scan is open.
    match H5File::options().no_locking().open(path) {
        Ok(hdf5) => Ok(File {
            path: path.into(),
            size,
            hdf5,
        }),
        Err(Hdf5Error::Io(cause))
            if cause.kind() == io::ErrorKind::UnexpectedEof || cause.raw_os_error().is_some() =>
        {
            Err(cause)
        }
        Err(Hdf5Error::Format(FormatError::BufferTooShort { .. })) => {
            Err(io::ErrorKind::UnexpectedEof.into())
        }
        Err(_) if has_short_addresses(path) => Err(invalid(
            "its HDF5 has addresses of fewer than 64 bits; copy its datasets to a new file with h5py",
        )),
        Err(cause) => Err(damaged(cause)),
    }
}

impl File {
    /// A dataset whose values are in this very file, if the links that lead to it are hard.
    pub fn stored_dataset(&self, path: &str) -> io::Result<H5Dataset> {
        let dataset = self.hdf5.dataset(path).map_err(damaged)?;
        let is_virtual = !dataset.virtual_mappings().map_err(damaged)?.is_empty();
        if is_virtual || !dataset.external_files().map_err(damaged)?.is_empty() {
            return Err(invalid(format_args!(
                "its {path:?} refers to data that are stored elsewhere; open those instead"
            )));
        }
        array::check_claim(&dataset, self.size)
            .map_err(|what| invalid(format_args!("its {path:?} is {what}")))?;
        Ok(dataset)
    }

    /// The strings of a dataset, joined. Bytes that are not UTF-8 are replaced.
    pub fn text(&self, path: &str) -> io::Result<String> {
        let strings = self.stored_dataset(path)?.read_strings_lossy();
        Ok(strings.map_err(damaged)?.concat())
    }
}

/// What an object is listed as if opening it fails.
fn unreadable(cause: impl Display) -> String {
    format!("damaged or of an unknown kind ({cause})")
}
