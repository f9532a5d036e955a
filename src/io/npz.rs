//! NumPy's archive: a zip file of .npy files.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;
use std::sync::Arc;

use zip::ZipArchive;

use super::entry::{Entries, MOST_COMPRESSION, open_regular};
use super::invalid;
use super::npy::Header;

fn open(file: File) -> io::Result<ZipArchive<BufReader<File>>> {
    ZipArchive::new(BufReader::new(file)).map_err(invalid)
}

pub(super) fn list(path: &Path) -> io::Result<Entries> {
    let (file, file_size) = open_regular(path)?;
    let (mut archive, mut entries) = (open(file)?, Entries::default());
    for index in 0..archive.len() {
        let mut member = archive.by_index(index).map_err(invalid)?;
        let (name, size) = (
            String::from_utf8_lossy(member.name_raw()).into_owned(),
            member.size(),
        );
        let Some(name) = name.strip_suffix(".npy") else {
            entries.push(name, Err("not a .npy file".into()))?;
            continue;
        };
        if size / MOST_COMPRESSION > member.compressed_size().min(file_size) {
            return Err(invalid(format_args!(
                "{name:?} claims {size} bytes, more than a file of {file_size} can hold"
            )));
        }
        let header = Header::read(&mut member, size)
            .map_err(|cause| invalid(format_args!("{name:?}: {cause}")))?;
        let stored = header.map(|header| {
            let (path, layout) = (path.to_owned(), header.clone());
            header.stored(Arc::new(move |sink| {
                let mut archive = open(File::open(&path)?)?;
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
