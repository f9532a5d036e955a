//! Output files that fail before the work starts, and are never left half written.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use flate2::write::GzEncoder;
use ndarray::{ArrayRef, Dimension};
use tempfile::{NamedTempFile, TempDir};

use super::entry::check_axes;
use super::format::has_extension;
use super::{
    Format, Geometry, Protocol, RawData, Series, about, bids, cfl, hdf5, invalid, ismrmrd, matlab,
    nifti, npy, picture,
};
use crate::{Element, Result};

/// Of the array in a file that names its arrays.
const ARRAY_NAME: &str = "data";

/// A file to be written, in the format of its extension, in any case.
///
/// | Extension | Content |
/// |---|---|
/// | `.cfl`, `.hdr` or none | Complex `f32` |
/// | `.npy`, `.nii`, `.nii.gz` | The array's own type |
/// | `.h5`, `.hdf5`, `.mat` | The same, under the name `data` |
/// | `.mrd` | ISMRMRD, for [a scan's images](crate::scan::ScanArray::draft) or [its records](crate::scan::RawScan) |
/// | `.png` | Magnitudes, from black at zero to white at the 98th percentile of the object |
///
/// In a picture, axes of length 1 do not count. Axis 0 runs down and axis 1 across, and further axes
/// make a montage of at most 256 evenly chosen tiles. What is not finite is black.
///
/// ```
/// use larmor::{io::{Format, Output}, ndarray::array};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("image.cfl");
/// let output = Output::new(&path)?;
/// assert_eq!((output.format(), output.paths().len()), (Format::Cfl, 2));
/// output.draft(&array![1.0f32, 2.0])?.commit()?;
/// assert!(output.paths().iter().all(|path| path.exists()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Output {
    paths: Vec<PathBuf>,
    format: Format,
    geometry: Option<Geometry>,
}

impl Output {
    /// Checks that `path` can be written, and leaves nothing behind.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File) if it cannot, or for another extension.
    pub fn new(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let format = format_of(path).map_err(about(path))?;
        let paths = match format {
            Format::Cfl => cfl::paths(path).into(),
            _ => vec![path.into()],
        };
        if format == Format::Cfl && nifti::is_header(&paths[1]) {
            let reason =
                "it is a NIfTI image's header, which a cfl's would replace; choose another name";
            return Err(about(&paths[1])(invalid(reason)));
        }
        for path in &paths {
            begin(path).map_err(unwritable(path))?;
        }
        Ok(Self {
            paths,
            format,
            geometry: None,
        })
    }

    /// What a NIfTI file says about its first three axes. By default it gives no unit or orientation.
    pub fn with_geometry(mut self, geometry: Geometry) -> Self {
        self.geometry = Some(geometry);
        self
    }

    /// The file, or a cfl's data and then its header.
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// The format that it will have.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Writes `array`, which may have any strides, to a temporary file in the same folder.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File) if writing fails, if the array has more than 64 axes, or if
    /// the format cannot hold it or its voxel size.
    pub fn draft<E: Element, D: Dimension>(&self, array: &ArrayRef<E, D>) -> Result<Draft> {
        check_axes(array.ndim()).map_err(unwritable(&self.paths[0]))?;
        let array = || array.view().into_dyn();
        let content = |path: &Path, writer: &mut dyn Write| match self.format {
            Format::Cfl if path == self.paths[0] => cfl::write_data(writer, array()),
            Format::Cfl => cfl::write_header(writer, array().shape()),
            Format::Npy => npy::write(writer, array()),
            Format::Nifti if has_extension(path, "gz") => {
                let mut packed = GzEncoder::new(writer, flate2::Compression::fast());
                nifti::write(&mut packed, array(), self.geometry)?;
                packed.finish().map(drop)
            }
            Format::Nifti => nifti::write(writer, array(), self.geometry),
            Format::Matlab5 => matlab::write::write(writer, ARRAY_NAME, array()),
            Format::Ismrmrd => Err(invalid(
                "ISMRMRD gets only a scan's images or records; write .h5",
            )),
            _ => picture::write(writer, array()),
        };
        Draft::of_files(&self.paths, |path, file| match self.format {
            Format::Hdf5 => hdf5::write::write_array(file.path(), ARRAY_NAME, array()),
            _ => buffered(file, |writer| content(path, writer)),
        })
    }

    pub(crate) fn draft_series<E: Element>(&self, series: &Series<'_, E>) -> Result<Draft> {
        Draft::of_files(&self.paths, |_, file| {
            ismrmrd::write::images(file.path(), series)
        })
    }

    /// Each group has a name, and some records of a measurement.
    pub(crate) fn draft_records(&self, groups: &[(&str, &RawData, Vec<usize>)]) -> Result<Draft> {
        Draft::of_files(&self.paths, |_, file| match self.format {
            Format::Hdf5 | Format::Ismrmrd => ismrmrd::write::records(file.path(), groups),
            _ => Err(invalid("ISMRMRD must end in .h5 or .mrd")),
        })
    }

    /// The name of a NIfTI file's JSON.
    pub fn sidecar_path(&self) -> Option<PathBuf> {
        let path = &self.paths[0];
        let unpacked = if has_extension(path, "gz") {
            &path.with_extension("")
        } else {
            path
        };
        (self.format == Format::Nifti).then(|| unpacked.with_extension("json"))
    }

    pub(crate) fn draft_sidecar(&self, protocol: &Protocol) -> Result<Draft> {
        let not_nifti = || about(&self.paths[0])(invalid("only NIfTI has a JSON beside it"));
        let path = self.sidecar_path().ok_or_else(not_nifti)?;
        Draft::of_files(&[path], |_, file| {
            buffered(file, |writer| bids::write(writer, protocol))
        })
    }
}

fn buffered(
    file: &NamedTempFile,
    content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut writer = BufWriter::new(file.as_file());
    content(&mut writer)?;
    writer.flush()
}

/// A finished [`Output`] that has not yet taken its place. Dropping it removes it.
///
/// ```
/// use larmor::{io::Output, ndarray::array};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("image.png");
/// let draft = Output::new(&path)?.draft(&array![1.0f32, 2.0])?;
/// assert!(!path.exists());
/// draft.commit()?;
/// assert!(path.exists());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct Draft {
    /// Each with the path that it is to have.
    files: Vec<(NamedTempFile, PathBuf)>,
    folder: Option<(TempDir, PathBuf)>,
}

impl Draft {
    fn of_files(
        paths: &[PathBuf],
        fill: impl Fn(&Path, &NamedTempFile) -> io::Result<()>,
    ) -> Result<Self> {
        let filled = |path: &Path| {
            let (file, target) = begin(path)?;
            fill(path, &file)?;
            file.as_file().sync_all()?;
            Ok((file, target))
        };
        let files = paths
            .iter()
            .map(|path| filled(path).map_err(unwritable(path)));
        Ok(Self {
            files: files.collect::<Result<_>>()?,
            folder: None,
        })
    }

    pub(super) fn of_folder(temporary: TempDir, target: PathBuf) -> Self {
        Self {
            files: Vec::new(),
            folder: Some((temporary, target)),
        }
    }

    /// Puts it in place of any earlier file.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File) if renaming fails.
    pub fn commit(self) -> Result<()> {
        if let Some((temporary, target)) = self.folder {
            replace_folder(temporary.path(), &target).map_err(unwritable(&target))?;
        }
        for (file, path) in self.files {
            file.persist(&path)
                .map_err(|failure| unwritable(&path)(failure.error))?;
        }
        Ok(())
    }
}

pub(super) fn unwritable(path: &Path) -> impl Fn(io::Error) -> crate::Error + '_ {
    |cause| {
        about(path)(io::Error::new(
            cause.kind(),
            format!("it cannot be written: {cause}"),
        ))
    }
}

fn format_of(path: &Path) -> io::Result<Format> {
    let is_folder = path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator);
    let is_packed_nifti =
        has_extension(path, "gz") && has_extension(&path.with_extension(""), "nii");
    if is_folder || path.file_name().is_none() {
        Err(invalid("it is a folder, not a file"))
    } else if path.extension().is_none() || cfl::has_own_extension(path) {
        Ok(Format::Cfl)
    } else if has_extension(path, "npy") {
        Ok(Format::Npy)
    } else if has_extension(path, "nii") || is_packed_nifti {
        Ok(Format::Nifti)
    } else if has_extension(path, "h5") || has_extension(path, "hdf5") {
        Ok(Format::Hdf5)
    } else if has_extension(path, "mat") {
        Ok(Format::Matlab5)
    } else if has_extension(path, "mrd") {
        Ok(Format::Ismrmrd)
    } else if has_extension(path, "dcm") {
        Err(invalid(
            "DICOM is a series, which takes a folder and an option of its own",
        ))
    } else if has_extension(path, "png") {
        Ok(Format::Png)
    } else {
        Err(invalid(
            "an output must end in .cfl, .npy, .nii, .nii.gz, .h5, .mat, .mrd or .png",
        ))
    }
}

/// An empty temporary file, and the file that it is to replace, which a link may lead to.
fn begin(path: &Path) -> io::Result<(NamedTempFile, PathBuf)> {
    let (target, permissions) = match fs::metadata(path) {
        // Replacing a device or a pipe would remove it.
        Ok(existing) if !existing.is_file() => return Err(invalid("it is not a regular file")),
        Ok(existing) => {
            File::options().write(true).open(path)?;
            (path.canonicalize()?, Some(existing.permissions()))
        }
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => (path.into(), None),
        Err(cause) => return Err(cause),
    };
    let folder = target.parent().unwrap_or(Path::new(""));
    // The crate's own way to make it would give only its owner access.
    let file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    if let Some(permissions) = permissions {
        file.as_file().set_permissions(permissions)?;
    }
    Ok((file, target))
}

/// An empty temporary folder, and the new or empty one that is to get its files. An existing one holds it, and so keeps
/// its permissions, which may be what guards a patient's images.
pub(super) fn begin_folder(path: &Path) -> io::Result<(TempDir, PathBuf)> {
    let target = std::path::absolute(path)?;
    let parent = match fs::read_dir(&target).map(|mut entries| entries.next()) {
        Ok(Some(entry)) => {
            let name = entry?.file_name();
            return Err(invalid(format_args!(
                "it is not empty, but holds {name:?}; a series needs a folder of its own"
            )));
        }
        Ok(None) => &target,
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => target.parent().unwrap_or(&target),
        Err(cause) => return Err(cause),
    };
    Ok((tempfile::tempdir_in(parent)?, target))
}

fn replace_folder(temporary: &Path, target: &Path) -> io::Result<()> {
    if !temporary.starts_with(target) {
        return fs::rename(temporary, target);
    }
    let entries = fs::read_dir(temporary)?.collect::<io::Result<Vec<_>>>()?;
    for entry in entries {
        fs::rename(entry.path(), target.join(entry.file_name()))?;
    }
    Ok(())
}
