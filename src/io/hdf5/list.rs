//! The walk through a file's groups. What cannot be read is listed as such, and hides nothing else.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;

use rust_hdf5::{H5Dataset, H5Group, Hdf5Error, LinkClass};

use super::array::array;
use super::{File, complex, unreadable};
use crate::io::entry::{Entries, MAX_NESTING};
use crate::io::{Format, invalid};

pub(super) struct Lister {
    pub file: Arc<File>,
    pub entries: Entries,
    is_matlab: bool,
    /// The paths of the groups and cell arrays that were entered. Links can form cycles.
    pub seen: HashSet<String>,
    /// Groups that soft links lead to. They come last, so that a group keeps its own name.
    linked: Vec<(H5Group, String, usize)>,
    complex: Option<Result<complex::Reader, String>>,
    /// The path that the user asked for.
    wanted: Option<String>,
}

pub(in crate::io) fn list(file: File, format: Format, wanted: Option<&str>) -> io::Result<Entries> {
    let root = file.hdf5.root_group();
    let mut lister = Lister {
        file: Arc::new(file),
        entries: Entries::default(),
        is_matlab: format == Format::Matlab73,
        seen: HashSet::from([identity(&root)]),
        linked: Vec::new(),
        complex: None,
        wanted: wanted.map(|name| format!("/{}", name.trim_start_matches('/'))),
    };
    let members = lister.members(&root);
    for member in members.map_err(|what| invalid(format_args!("its root is {what}")))? {
        // MATLAB's own stores for the insides of cells and objects.
        if !(lister.is_matlab && member.starts_with('#')) {
            lister.link(&root, &member, member.clone(), 0)?;
        }
    }
    while let Some((group, name, depth)) = lister.linked.pop() {
        lister.group(&group, name, depth)?;
    }
    Ok(lister.entries)
}

pub(super) fn path_of(group: &H5Group, member: &str) -> String {
    format!("{}/{member}", group.name().trim_end_matches('/'))
}

/// The same text for all links to one group. `rust-hdf5` tells a group's first path only in the
/// error for a missing member.
fn identity(group: &H5Group) -> String {
    match group.link_class("no such member") {
        Err(Hdf5Error::NotFound(path)) => path,
        _ => group.name().into(),
    }
}

impl Lister {
    /// One name that is not UTF-8 fails a group's listing, but the wanted member can still be found.
    fn members(&self, group: &H5Group) -> Result<Vec<String>, String> {
        group.link_names().or_else(|cause| {
            let wanted = self.wanted.as_deref().unwrap_or_default();
            match wanted.strip_prefix(&path_of(group, "")) {
                Some(rest) => Ok(rest.split('/').take(1).map(String::from).collect()),
                None => Err(format!(
                    "a group whose members can only be read as FILE:NAME ({cause})"
                )),
            }
        })
    }

    /// Lists what a member of `parent` leads to, as `name`.
    fn link(
        &mut self,
        parent: &H5Group,
        member: &str,
        name: String,
        depth: usize,
    ) -> io::Result<()> {
        let class = parent.link_class(member);
        if let Ok(LinkClass::External { file, .. }) = class {
            let what = format!("a link to the file {file:?}");
            return self.entries.push(name, Err(what));
        }
        if let Ok(LinkClass::Soft { .. }) = class
            && depth <= MAX_NESTING
            && let Ok(group) = parent.group(member)
        {
            self.linked.push((group, name, depth));
            return Ok(());
        }
        self.object(&path_of(parent, member), name, depth)
    }

    /// Lists the dataset or the group at `path`, as `name`.
    pub fn object(&mut self, path: &str, name: String, depth: usize) -> io::Result<()> {
        if depth > MAX_NESTING {
            let what = format!("nested over {MAX_NESTING} levels deep");
            return self.entries.push(name, Err(what));
        }
        if let Ok(group) = self.file.hdf5.root_group().group(path) {
            return self.group(&group, name, depth);
        }
        let content = match self.file.hdf5.dataset(path) {
            Ok(dataset) if self.is_matlab => return self.variable(path, &dataset, name, depth),
            Ok(dataset) => return self.array(path, &dataset, name),
            Err(cause) if complex::is_cause_of(&cause) => {
                let open = || complex::Reader::open(&self.file);
                match self.complex.get_or_insert_with(open) {
                    Ok(reader) => reader.array(path, self.is_matlab),
                    Err(what) => Err(what.clone()),
                }
            }
            Err(Hdf5Error::DanglingLink { target, .. }) => {
                Err(format!("a link to the missing {target:?}"))
            }
            Err(_) if self.file.hdf5.named_datatype(path).is_ok() => Err("a type".into()),
            Err(cause) => Err(unreadable(cause)),
        };
        self.entries.push(name, content)
    }

    pub fn array(&mut self, path: &str, dataset: &H5Dataset, name: String) -> io::Result<()> {
        let content = array(&self.file, path, dataset, self.is_matlab);
        self.entries.push(name, content)
    }

    fn group(&mut self, group: &H5Group, name: String, depth: usize) -> io::Result<()> {
        if !self.seen.insert(identity(group)) {
            return Ok(());
        }
        let members = match self.members(group) {
            Ok(members) => members,
            Err(what) => return self.entries.push(name, Err(what)),
        };
        if self.is_matlab {
            return self.structure(group, &members, name, depth);
        }
        for member in &members {
            self.link(group, member, format!("{name}/{member}"), depth + 1)?;
        }
        Ok(())
    }
}
