//! MATLAB's v7.3. A struct is a group, and a cell array is a dataset of references to its elements.
//! An array of structs is a group with such a dataset for each field.
//!
//! Elements are named by their linear index, which counts from 1 in the order of storage.

use std::io;

use rust_hdf5::{DatatypeMessage as Datatype, H5Dataset, H5Group, Reference};

use super::array::check_claim;
use super::list::{Lister, path_of};
use super::unreadable;
use crate::io::entry::MAX_ENTRIES;

const TOO_MANY: &str = "an array with more parts than can be listed";

fn class(dataset: &H5Dataset) -> Option<String> {
    dataset.attr("MATLAB_class").ok()?.read_string().ok()
}

impl Lister {
    /// Lists a dataset, as `name`.
    pub fn variable(
        &mut self,
        path: &str,
        dataset: &H5Dataset,
        name: String,
        depth: usize,
    ) -> io::Result<()> {
        let what = match class(dataset).as_deref() {
            Some("char") => "text",
            _ if dataset.attr("MATLAB_empty").is_ok() => "empty",
            _ if dataset.attr("MATLAB_object_decode").is_ok() => "an object",
            Some("cell") if self.seen.insert(path.into()) => {
                let fault = self.elements(dataset, &|n| format!("{name}{{{n}}}"), depth)?;
                let what = fault.unwrap_or("a cell array".into());
                return self.entries.push(name, Err(what));
            }
            Some("cell") => "a cell array",
            _ => return self.array(path, dataset, name),
        };
        self.entries.push(name, Err(what.into()))
    }

    /// Lists a group, as `name`.
    pub fn structure(
        &mut self,
        group: &H5Group,
        fields: &[String],
        name: String,
        depth: usize,
    ) -> io::Result<()> {
        if group.attr("MATLAB_sparse").is_ok() {
            return self.entries.push(name, Err("a sparse matrix".into()));
        }
        let mut what = None;
        for field in fields {
            let path = path_of(group, field);
            // The references of an array of structs have no class, unlike those of a cell array.
            if let Ok(dataset) = self.file.hdf5.dataset(&path)
                && matches!(dataset.datatype(), Ok(Datatype::Reference { .. }))
                && class(&dataset).is_none()
            {
                let fault = self.elements(&dataset, &|n| format!("{name}({n}).{field}"), depth)?;
                what = fault.or(what).or(Some("an array of structs".into()));
            } else {
                self.object(&path, format!("{name}.{field}"), depth + 1)?;
            }
        }
        match what {
            Some(what) => self.entries.push(name, Err(what)),
            None => Ok(()),
        }
    }

    /// Lists what a dataset refers to. If that falls short, it returns what to call the whole.
    fn elements(
        &mut self,
        dataset: &H5Dataset,
        name: &dyn Fn(usize) -> String,
        depth: usize,
    ) -> io::Result<Option<String>> {
        let references = match self.references(dataset) {
            Ok(references) => references,
            Err(what) => return Ok(Some(what)),
        };
        for (index, reference) in references.iter().enumerate() {
            // The other half of the limit is left to the variables beside it.
            if self.entries.0.len() >= MAX_ENTRIES / 2 {
                return Ok(Some(TOO_MANY.into()));
            }
            match reference.path() {
                Some(path) => self.object(path, name(index + 1), depth + 1)?,
                None => self
                    .entries
                    .push(name(index + 1), Err("a broken reference".into()))?,
            }
        }
        Ok(None)
    }

    fn references(&self, dataset: &H5Dataset) -> Result<Vec<Reference>, String> {
        check_claim(dataset, self.file.size)?;
        if dataset.total_elements().map_err(unreadable)? > MAX_ENTRIES as u64 {
            return Err(TOO_MANY.into());
        }
        dataset.read_references().map_err(unreadable)
    }
}
