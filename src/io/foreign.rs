//! Scanners' files that are not read, and what to do with each.

use std::io;
use std::path::Path;

use super::format::has_extension;
use super::invalid;

const GE_P_FILE: &str =
    "it is GE raw data (a P-file); convert it to ISMRMRD with ge2ismrmrd, from ge_to_ismrmrd";
const GE_ARCHIVE: &str = "it looks like GE raw data (a ScanArchive); convert it to ISMRMRD with ge2ismrmrd, from ge_to_ismrmrd";
const PHILIPS_RAW: &str = "it looks like Philips raw data; convert its .raw, .lab and .sin files to ISMRMRD with philips_to_ismrmrd";
const PHILIPS_LIST: &str = "it looks like Philips raw data (.data and .list); export the scan as .raw, .lab and .sin, and \
    convert those to ISMRMRD with philips_to_ismrmrd, or save its samples as .npy or .mat";
const BRUKER: &str = "it looks like Bruker raw data; convert its scan's folder to ISMRMRD with bruker_to_ismrmrd, or \
    with MRIFiles.jl";
const DICOM: &str = "it is DICOM, which holds images and no raw data; convert images to NIfTI with dcm2niix, or export \
    the raw data from the scanner and convert those to ISMRMRD";

/// How far into a P-file its logo may lie. The place depends on the header's revision.
const LOGO_BYTES: usize = 256;

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

fn file_name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
}

/// Such as `p12345.7`.
fn is_p_file_name(name: &str) -> bool {
    let number = name
        .strip_prefix('p')
        .and_then(|rest| rest.strip_suffix(".7"));
    number.is_some_and(|number| number.starts_with(|letter: char| letter.is_ascii_digit()))
}

/// Refuses a file of no format that is read, if its first bytes or its name say what it is.
pub(super) fn check_file(path: &Path, start: &[u8], is_text: bool) -> io::Result<()> {
    let name = file_name(path);
    let logo = &start[..start.len().min(LOGO_BYTES)];
    let has_any = |extensions: &[&str]| extensions.iter().any(|ending| has_extension(path, ending));
    let is_list = || path.with_extension("data").exists() || contains(start, b" STD ");
    let reason = if start.get(128..132) == Some(b"DICM") {
        DICOM
    } else if contains(logo, b"GE_MED_NMR") || contains(logo, b"INVALIDNMR") {
        GE_P_FILE
    } else if is_text && start.starts_with(b"##TITLE=") && contains(start, b"Bruker") {
        BRUKER
    } else if has_any(&["sin"]) {
        PHILIPS_RAW
    } else if has_any(&["list"]) && is_list() {
        PHILIPS_LIST
    } else if is_text {
        // The other names are common enough for a table of numbers to have one.
        return Ok(());
    } else if has_any(&["raw", "lab"]) {
        PHILIPS_RAW
    } else if has_any(&["data"]) {
        PHILIPS_LIST
    } else if has_any(&["dcm", "ima"]) {
        DICOM
    } else if is_p_file_name(&name) {
        GE_P_FILE
    } else if name == "fid" || name == "ser" || name.starts_with("rawdata.job") {
        BRUKER
    } else {
        return Ok(());
    };
    Err(invalid(reason))
}

/// A Bruker scan is a folder, with its parameters in `acqp`.
pub(super) fn check_folder(path: &Path) -> io::Result<()> {
    if path.join("acqp").is_file() {
        return Err(invalid(BRUKER));
    }
    Ok(())
}

/// For an HDF5 file without complex arrays. GE's hold packets of bytes, and have the scanner's name for them.
pub(super) fn check_hdf5(path: &Path) -> io::Result<()> {
    if file_name(path).starts_with("scanarchive") {
        return Err(invalid(GE_ARCHIVE));
    }
    Ok(())
}
