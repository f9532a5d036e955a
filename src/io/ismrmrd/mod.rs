//! The ISMRM raw data format: an XML header and a table of readouts, in HDF5.

mod acquisition;
mod header;
mod table;
pub(super) mod write;
mod xml;

use std::io;
use std::path::Path;

use rust_hdf5::LinkClass;

use super::hdf5::{self, File};
use super::{EncodingHeader, RawData, invalid};

/// The names of the groups that hold a scan. Only a hard link is sure to lead to a table whose
/// samples are in this file.
pub(super) fn groups(file: &File) -> Vec<String> {
    let root = file.hdf5.root_group();
    let is_hard = |path: &str| matches!(root.link_class(path), Ok(LinkClass::Hard));
    let mut names = root.link_names().unwrap_or_default();
    names.retain(|name| {
        let (xml, data) = (format!("{name}/xml"), format!("{name}/data"));
        if !is_hard(name) || root.link_class(&xml).is_err() {
            return false;
        }
        let members = || root.group(name).and_then(|group| group.link_names());
        // A writer that was stopped early leaves only the header.
        (is_hard(&data) && root.group(&data).is_err()) || members().is_ok_and(|all| all == ["xml"])
    });
    names
}

/// The scan in the group called `name`, or the only one.
pub(super) fn open(path: &Path, name: Option<&str>) -> io::Result<RawData> {
    let file = hdf5::open(path)?;
    let names = groups(&file);
    let is_wanted = |group: &&String| name.is_none_or(|name| name.trim_matches('/') == *group);
    let [group] = names.iter().filter(is_wanted).collect::<Vec<_>>()[..] else {
        return Err(invalid(format_args!(
            "its ISMRMRD scans are {names:?}; name one as FILE:NAME"
        )));
    };
    let header = header::parse(&file.text(&format!("{group}/xml"))?)?;
    let data = format!("{group}/data");
    if file.hdf5.root_group().link_class(&data).is_err() {
        return Err(invalid("it has a header, but no records"));
    }
    let (records, table) = table::read(&file, &data)?;
    Ok(RawData::new(path, header, records, table))
}

/// The first encoding of a header that is stored without records, in the dataset called `name`.
pub(super) fn lone_header(path: &Path, name: &str) -> io::Result<Option<EncodingHeader>> {
    let file = hdf5::open(path)?;
    if file.hdf5.dataset(name).is_err() {
        return Ok(None);
    }
    let encodings = header::parse(&file.text(name)?)?.encodings;
    encodings.into_iter().next().transpose().map_err(invalid)
}
