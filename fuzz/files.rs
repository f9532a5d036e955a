//! Reads each input as a file, or as the header of a cfl if it starts like one.

#![no_main]

#[path = "../tests/files/damage.rs"]
mod damage;

use std::fs;
use std::sync::LazyLock;

use tempfile::TempDir;

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("pair.cfl"), [0; 48]).unwrap();
    folder
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let name = if bytes.starts_with(b"#") {
        "pair.hdr"
    } else {
        "file"
    };
    let path = FOLDER.path().join(name);
    fs::write(&path, bytes).unwrap();
    // A refusal is as good as a result.
    let _ = damage::read_everything(&path);
});
