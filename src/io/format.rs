//! The formats, and how a file's first bytes tell them apart.

use std::fmt;
use std::io::{self, Read};
use std::path::Path;

use super::entry::open_regular;
use super::{foreign, invalid, nifti, npy, pulseq, text, twix};

/// A file format.
///
/// ```
/// use larmor::io::{Format, Input};
///
/// assert_eq!(Input::open("tests/fixtures/files/ismrmrd.h5")?.format(), Format::Ismrmrd);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// BART's pair of `.hdr` and `.cfl`. It is read and written, and holds complex `f32`.
    Cfl,
    /// NumPy's single array. It is read, and written in C order.
    Npy,
    /// NumPy's archive of arrays. It is read.
    Npz,
    /// MATLAB's v5, which `-v6` and `-v7` also save. It is read and written.
    Matlab5,
    /// MATLAB's v7.3. It is read.
    Matlab73,
    /// Plain HDF5. It is read and written.
    Hdf5,
    /// The ISMRM's raw data format. Its records are read and written, and its images written.
    Ismrmrd,
    /// NIfTI. Both versions are read, also as `.hdr` and `.img`. NIfTI-1 is written, as `.nii` or `.nii.gz`.
    Nifti,
    /// A greyscale picture of magnitudes. It is written.
    Png,
    /// A table of numbers, such as CSV, indexed as `[row, column]`. It is read.
    Text,
    /// Siemens's raw data, from VB to XA. It is read.
    Twix,
    /// A Pulseq sequence. It is read as its trajectory.
    Pulseq,
}

impl Format {
    /// Whether its ecosystem flattens arrays with the first index fastest, and so puts batch axes last.
    pub fn is_column_major(self) -> bool {
        !matches!(
            self,
            Self::Npy | Self::Npz | Self::Hdf5 | Self::Png | Self::Text | Self::Pulseq
        )
    }

    /// That of a file which is not one of a pair. ISMRMRD counts as HDF5 here.
    pub(super) fn of_content(path: &Path) -> io::Result<Self> {
        const HDF5: &[u8] = b"\x89HDF\r\n\x1a\n";
        foreign::check_folder(path)?;
        let (file, _) = open_regular(path)?;
        let mut start = Vec::new();
        file.take(1 << 17).read_to_end(&mut start)?;
        let has = |at: usize, bytes: &[u8]| start.get(at..at + bytes.len()) == Some(bytes);
        // A user block of any power of two from 512 bytes may come first.
        let is_hdf5 = has(0, HDF5) || (9..17).any(|power| has(1 << power, HDF5));
        Ok(if has(0, npy::MAGIC) {
            Self::Npy
        } else if has(0, b"PK\x03\x04") || has(0, b"PK\x05\x06") {
            Self::Npz
        } else if has(0, b"MATLAB 7.3") {
            Self::Matlab73
        } else if is_hdf5 {
            Self::Hdf5
        } else if has(124, b"\x00\x01IM") || has(124, b"\x01\x00MI") {
            Self::Matlab5
        } else if nifti::is_nifti(&start) {
            Self::Nifti
        } else if twix::is_twix(&start) {
            Self::Twix
        } else if pulseq::is_pulseq(&start) {
            Self::Pulseq
        } else if start.is_empty() {
            return Err(invalid("it is empty"));
        } else if has_extension(path, "mat") {
            return Err(invalid("it is not MATLAB v5 to v7.3; save it with -v7"));
        } else {
            let is_text = text::is_text(&start);
            foreign::check_file(path, &start, is_text)?;
            if is_text {
                return Ok(Self::Text);
            }
            return Err(invalid(if has_extension(path, "img") {
                "there is no NIfTI header, named .hdr, beside it"
            } else {
                "it is not cfl, .npy, .npz, MATLAB, HDF5, ISMRMRD, twix, NIfTI or text"
            }));
        })
    }
}

pub(super) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension()
        .is_some_and(|actual| actual.eq_ignore_ascii_case(extension))
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Cfl => "BART cfl",
            Self::Npy => "NumPy .npy",
            Self::Npz => "NumPy .npz",
            Self::Matlab5 => "MATLAB v5",
            Self::Matlab73 => "MATLAB v7.3",
            Self::Hdf5 => "HDF5",
            Self::Ismrmrd => "ISMRMRD",
            Self::Nifti => "NIfTI",
            Self::Png => "PNG",
            Self::Text => "text",
            Self::Twix => "Siemens twix",
            Self::Pulseq => "Pulseq",
        })
    }
}
