//! Opening a file of any format, and finding a variable in it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::entry::{Entries, Stored};
use super::text::{self, Table};
use super::{
    Format, Geometry, RawData, Variable, about, cfl, foreign, hdf5, invalid, ismrmrd, matlab,
    names, nifti, npy, npz, pulseq, twix,
};
use crate::Result;

/// An open file, of which only the headers have been read, unless it is text or a sequence.
///
/// The content decides the format, except that a cfl, or NIfTI in two files, is known by its name, with
/// either extension or none. MATLAB's arrays are named as in `struct.field`, `cell{2}` and `structs(1).field`,
/// HDF5's `group/dataset`, and the columns of text `kx,ky` or `2,3`.
///
/// ```
/// use larmor::io::{Format, Input};
///
/// let input = Input::open("tests/fixtures/files/v7.mat:scan.cube")?;
/// assert_eq!((input.format(), input.name()), (Format::Matlab5, Some("scan.cube")));
/// assert_eq!(input.variable()?.shape(), [2, 3, 4]);
/// assert!(input.others().any(|(name, _)| name == "cell"));
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Input {
    paths: Vec<PathBuf>,
    name: Option<String>,
    format: Format,
    geometry: Option<Geometry>,
    variables: Vec<Variable>,
    others: Vec<(String, String)>,
    table: Option<Arc<Table>>,
    sequence: Option<Arc<pulseq::Sequence>>,
}

impl Input {
    /// Opens `FILE` or `FILE:NAME`. A colon in the name of an existing file is just a colon.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File) if it is missing, damaged, of another format, or claims
    /// more data than it can hold.
    pub fn open(name: impl AsRef<Path>) -> Result<Self> {
        let (path, name) = split(name.as_ref());
        let (paths, format) = locate(&path)?;
        let mut input = Self {
            paths,
            name,
            format,
            geometry: None,
            variables: Vec::new(),
            others: Vec::new(),
            table: None,
            sequence: None,
        };
        let entries = match format {
            Format::Cfl => cfl::list(&cfl::paths(&path))?,
            Format::Nifti => {
                let (entries, geometry) = nifti::list(&input.paths)?;
                input.geometry = geometry;
                entries
            }
            _ => input.list(&path).map_err(about(&path))?,
        };
        for (name, content) in entries.0 {
            match content {
                Ok(stored) => input.variables.push(input.variable_of(name, stored)),
                Err(what) => input.others.push((name, what)),
            }
        }
        Ok(input)
    }

    /// The [files](Self::paths) that `FILE` or `FILE:NAME` stands for, without reading their content.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File) if it is missing or of another format.
    pub fn paths_of(name: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
        let (path, _) = split(name.as_ref());
        let (paths, _) = locate(&path)?;
        for path in &paths {
            path.metadata().map_err(about(path))?;
        }
        Ok(paths)
    }

    fn variable_of(&self, name: String, stored: Stored) -> Variable {
        Variable::new(&self.paths[0], self.format, name, stored)
    }

    fn list(&mut self, path: &Path) -> io::Result<Entries> {
        match self.format {
            Format::Npy => npy::list(path),
            Format::Npz => npz::list(path),
            Format::Matlab5 => matlab::list(path),
            Format::Twix => Ok(Entries::default()),
            Format::Pulseq => Ok(self
                .sequence
                .insert(Arc::new(pulseq::read(path)?))
                .entries()),
            Format::Text => {
                let table = self.table.insert(Arc::new(text::read(path)?));
                let columns = match &self.name {
                    Some(list) => table.named(list)?,
                    None => table.all(),
                };
                let name = self.name.clone().unwrap_or_default();
                Ok(Entries(vec![(name, Ok(table.stored(&columns)?))]))
            }
            _ => {
                let entries = list_hdf5(path, &mut self.format, self.name.as_deref());
                let has_complex = entries.as_ref().is_ok_and(Entries::has_complex_array);
                if self.format == Format::Hdf5 && self.name.is_none() && !has_complex {
                    foreign::check_hdf5(path)?;
                }
                entries
            }
        }
    }

    /// The content of a Pulseq file.
    pub(crate) fn sequence(&self) -> Option<&Arc<pulseq::Sequence>> {
        self.sequence.as_ref()
    }

    /// The columns of a text file.
    pub(crate) fn table(&self) -> Option<&Table> {
        self.table.as_deref()
    }

    /// With an array of only some of those.
    pub(crate) fn with_columns(mut self, columns: &[usize]) -> Result<Self> {
        if let Some(table) = self.table() {
            let stored = table.stored(columns).map_err(about(&self.paths[0]))?;
            self.variables = vec![self.variable_of(String::new(), stored)];
        }
        Ok(self)
    }

    /// As if `variable` were all that a file holds.
    pub(crate) fn of_variable(variable: Variable) -> Self {
        Self {
            paths: vec![variable.to_string().into()],
            name: None,
            format: variable.format(),
            geometry: None,
            variables: vec![variable],
            others: Vec::new(),
            table: None,
            sequence: None,
        }
    }

    /// The file, or the data and then their header.
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// The `NAME` that it was opened with.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The file's format.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Where a NIfTI file's voxels are. A NIfTI [output](super::Output::with_geometry) repeats what it said
    /// about space and time.
    pub fn geometry(&self) -> Option<Geometry> {
        self.geometry
    }

    /// Every array of numbers in the file.
    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }

    /// The name of everything else in the file, and what it is, in words that may change.
    pub fn others(&self) -> impl Iterator<Item = (&str, &str)> {
        self.others.iter().map(|(name, what)| (&**name, &**what))
    }

    /// The array called `NAME`. Without a name it is the only one, not counting scalars beside it,
    /// or MATLAB's cells and arrays of structs.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File), which lists the arrays, if there is no such one.
    pub fn variable(&self) -> Result<&Variable> {
        names::find(self).map_err(|reason| about(&self.paths[0])(invalid(reason)))
    }

    /// Whether it stands for a Siemens or ISMRMRD scan, and not for one of the arrays beside that.
    pub fn is_raw(&self) -> bool {
        self.format == Format::Twix
            || self.format == Format::Ismrmrd && (self.name.is_none() || self.variable().is_err())
    }

    /// The header and the records of the ISMRMRD scan in the group called `NAME`, or of the only one.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File) if there is no such scan, or if it is damaged.
    pub fn ismrmrd(&self) -> Result<RawData> {
        ismrmrd::open(&self.paths[0], self.name()).map_err(about(&self.paths[0]))
    }

    /// The same for the Siemens measurement whose number is `NAME`, from 1, or for the last.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File) if there is no such measurement, or if it is damaged.
    pub fn twix(&self) -> Result<RawData> {
        twix::open(&self.paths[0], self.name()).map_err(about(&self.paths[0]))
    }

    /// Either of those, as the format has it.
    pub(crate) fn raw(&self) -> Result<RawData> {
        self.measurement(self.name())
    }

    fn measurement(&self, name: Option<&str>) -> Result<RawData> {
        let open = if self.format == Format::Twix {
            twix::open
        } else {
            ismrmrd::open
        };
        open(&self.paths[0], name).map_err(about(&self.paths[0]))
    }

    /// Every scan of a raw file by its name, whatever `NAME` it was opened with. Each is read as it is reached.
    pub(crate) fn measurements(
        &self,
    ) -> Result<impl ExactSizeIterator<Item = (String, Result<RawData>)>> {
        let path = &self.paths[0];
        let names = match self.format {
            Format::Twix => twix::names(path),
            _ => hdf5::open(path).map(|file| ismrmrd::groups(&file)),
        };
        Ok(names.map_err(about(path))?.into_iter().map(|name| {
            let raw = self.measurement(Some(&name));
            (name, raw)
        }))
    }

    /// Opens the file only if it is a Pulseq sequence.
    pub(crate) fn open_if_sequence(path: &Path) -> Result<Option<Self>> {
        match Format::of_content(path) {
            Ok(Format::Pulseq) => Self::open(path).map(Some),
            _ => Ok(None),
        }
    }
}

/// The files of an input, and their format.
fn locate(path: &Path) -> Result<(Vec<PathBuf>, Format)> {
    if let Some(pair) = nifti::pair(path) {
        return Ok((pair.into(), Format::Nifti));
    }
    if is_cfl(path) {
        return Ok((cfl::paths(path).into(), Format::Cfl));
    }
    let format = Format::of_content(path).map_err(about(path))?;
    Ok((vec![path.into()], format))
}

fn is_cfl(path: &Path) -> bool {
    let is_stem = || !path.is_file() && cfl::paths(path).iter().any(|path| path.exists());
    cfl::has_own_extension(path) || is_stem()
}

/// Splits `FILE:NAME` at the last colon that has an existing file before it.
fn split(whole: &Path) -> (PathBuf, Option<String>) {
    let exists = |path: &Path| path.is_file() || cfl::paths(path).iter().any(|path| path.is_file());
    if !exists(whole)
        && let Some(text) = whole.to_str()
    {
        for (at, _) in text.rmatch_indices(':') {
            let (path, name) = (Path::new(&text[..at]), &text[at + 1..]);
            if exists(path) {
                return (path.into(), (!name.is_empty()).then(|| name.into()));
            }
        }
    }
    (whole.into(), None)
}

/// Tells ISMRMRD from plain HDF5.
fn list_hdf5(path: &Path, format: &mut Format, name: Option<&str>) -> io::Result<Entries> {
    let file = hdf5::open(path)?;
    if *format == Format::Hdf5 && !ismrmrd::groups(&file).is_empty() {
        *format = Format::Ismrmrd;
    }
    hdf5::list(file, *format, name)
}
