//! NumPy's archive: a zip file of .npy files.

use std::io::{self, BufReader};
use std::path::Path;
use std::sync::{Arc, Mutex};

use zip::ZipArchive;

use super::entry::{Entries, MAX_COMPRESSION, open_regular};
use super::invalid;
use super::npy::Header;
use crate::lock::locked;

pub(super) fn list(path: &Path) -> io::Result<Entries> {
    let (file, file_size) = open_regular(path)?;
    // The arrays share it, since opening it reads the whole directory.
    let shared = Arc::new(Mutex::new(
        ZipArchive::new(BufReader::new(file)).map_err(invalid)?,
    ));
    let mut archive = locked(&shared);
    let mut entries = Entries::default();
    for index in 0..archive.len() {
        let mut member = archive.by_index(index).map_err(invalid)?;
        let name = String::from_utf8_lossy(member.name_raw()).into_owned();
        let size = member.size();
        let Some(name) = name.strip_suffix(".npy") else {
            entries.push(name, Err("not a .npy file".into()))?;
            continue;
        };
        if size / MAX_COMPRESSION > member.compressed_size().min(file_size) {
            return Err(invalid(format_args!(
                "{name:?} claims {size} bytes, more than a file of {file_size} can hold"
            )));
        }
        let header = Header::read(&mut member, size)
            .map_err(|cause| invalid(format_args!("{name:?}: {cause}")))?;
        let stored = header.map(|header| {
            let (shared, layout) = (Arc::clone(&shared), header.clone());
            header.stored(Arc::new(move |sink| {
                let mut archive = locked(&shared);
                let mut member = archive.by_index(index).map_err(invalid)?;
                layout.stream(&mut member, sink)?;
                // The checksum is tested at the end.
                io::copy(&mut member, &mut io::sink()).map(drop)
            }))
        });
        entries.push(name.into(), stored)?;
    }
    Ok(entries)
}
