//! Where a dataset's values are stored. HDF5 reads a virtual dataset's missing source as the fill
//! value, without an error, so each source is looked for here.

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};

use rust_hdf5::format::messages::virtual_mapping::parse_source_name;
use rust_hdf5::{H5Dataset, Hyperslab, Selection, VirtualMapping};

use super::array::check_claim;
use super::{File, open, unreadable};

/// Virtual datasets may be the sources of others, and so of themselves.
const MAX_LEVELS: usize = 8;

#[derive(Default)]
pub(super) struct Storage {
    /// The dataset's chunk, or that of the first source to have one. It may be empty.
    pub chunk: Vec<u64>,
    /// The size of each file that was visited.
    sizes: HashMap<PathBuf, u64>,
    /// The shape of each source that was visited, by its file and its name.
    shapes: HashMap<(PathBuf, String), Vec<u64>>,
}

/// Says what the dataset is if some of its values are missing, or are more than its files can hold.
pub(super) fn check(file: &File, dataset: &H5Dataset) -> Result<Storage, String> {
    let mut storage = Storage::default();
    storage.visit(file, dataset, 0)?;
    Ok(storage)
}

impl Storage {
    /// Returns the dataset's shape.
    fn visit(
        &mut self,
        file: &File,
        dataset: &H5Dataset,
        level: usize,
    ) -> Result<Vec<u64>, String> {
        if level > MAX_LEVELS {
            return Err(format!("a virtual dataset of over {MAX_LEVELS} levels"));
        }
        if !dataset.external_files().map_err(unreadable)?.is_empty() {
            return Err("stored in raw files outside of HDF5".into());
        }
        if self.chunk.is_empty() {
            self.chunk = dataset.chunk_dims().unwrap_or_default();
        }
        self.sizes.insert(file.path.clone(), file.size);
        let shape = dataset.shape().map_err(unreadable)?;
        let mappings = dataset.virtual_mappings().map_err(unreadable)?;
        for mapping in &mappings {
            let (name, within) = (&mapping.source_file_name, &mapping.source_dset_name);
            let source = self.source(file, &literal(name)?, literal(within)?, level)?;
            if !is_filled(mapping, &shape, &source) {
                return Err(format!(
                    "a virtual dataset whose source {within:?} in {name:?} is too small"
                ));
            }
        }
        let capacity = if mappings.is_empty() {
            file.size
        } else {
            self.sizes.values().sum()
        };
        check_claim(dataset, capacity)?;
        Ok(shape)
    }

    /// Visits the dataset `within` the file called `name`, and returns its shape.
    fn source(
        &mut self,
        parent: &File,
        name: &str,
        within: String,
        level: usize,
    ) -> Result<Vec<u64>, String> {
        let path = match name {
            "." => parent.path.clone(),
            _ => locate(&parent.path, name.as_ref()).ok_or_else(|| {
                format!("a virtual dataset whose source file {name:?} is missing")
            })?,
        };
        let key = (path, within);
        if let Some(shape) = self.shapes.get(&key) {
            return Ok(shape.clone());
        }
        let (path, within) = &key;
        let failed = |cause: &dyn std::fmt::Display| {
            format!("a virtual dataset whose source {within:?} in {path:?} does not open ({cause})")
        };
        let other = (name != ".").then(|| open(path)).transpose();
        let other = other.map_err(|cause| failed(&cause))?;
        let file = other.as_ref().unwrap_or(parent);
        let dataset = file.hdf5.dataset(within).map_err(|cause| failed(&cause))?;
        let shape = self.visit(file, &dataset, level + 1)?;
        self.shapes.insert(key, shape.clone());
        Ok(shape)
    }
}

/// A name with `%b` stands for a series that ends at the first missing file, which hides a loss.
fn literal(name: &str) -> Result<String, String> {
    let parsed = parse_source_name(name).map_err(unreadable)?;
    if parsed.nsubs() > 0 {
        return Err(format!(
            "a virtual dataset whose sources are named by the pattern {name:?}"
        ));
    }
    Ok(parsed.build(0))
}

/// The file that HDF5 opens for `name`, which it looks for in this order.
fn locate(parent: &Path, name: &Path) -> Option<PathBuf> {
    let mut relative = name;
    if name.is_absolute() {
        if name.is_file() {
            return Some(name.into());
        }
        relative = name.file_name()?.as_ref();
    }
    let real_folder = parent.canonicalize().ok()?.parent()?.to_owned();
    let prefixes = env::var("HDF5_VDS_PREFIX").unwrap_or_default();
    let listed = prefixes.split(':').filter(|prefix| !prefix.is_empty());
    let mut folders: Vec<_> = listed.map(PathBuf::from).collect();
    if let Some(rest) = prefixes.strip_prefix("${ORIGIN}") {
        folders.push(real_folder.join(rest.trim_start_matches(['/', '\\'])));
    }
    folders.extend([parent.parent()?.into(), PathBuf::new(), real_folder]);
    let mut paths = folders.iter().map(|folder| folder.join(relative));
    paths.find(|path| path.is_file())
}

/// How many indices of its unlimited axis a selection has within `shape`, if it has such an axis.
fn unlimited_count(selection: &Selection, shape: &[u64]) -> Option<u64> {
    let Selection::Hyperslab {
        form: Hyperslab::Regular(slab),
        ..
    } = selection
    else {
        return None;
    };
    Some(slab.num_slices(*shape.get(slab.unlim_dim()?)?))
}

/// Whether a source of this shape has all that the mapping takes from it.
fn is_filled(mapping: &VirtualMapping, shape: &[u64], source: &[u64]) -> bool {
    match mapping.source_selection.bounds() {
        Some((_, last)) => last.iter().zip(source).all(|(last, length)| last < length),
        None => {
            unlimited_count(&mapping.source_selection, source)
                >= unlimited_count(&mapping.virtual_selection, shape)
        }
    }
}
