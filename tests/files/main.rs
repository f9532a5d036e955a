//! The file formats. `../fixtures/make_files.py` makes the files that other libraries wrote.

mod cells;
mod damage;
#[allow(dead_code, reason = "files need no device")]
#[path = "../suite/extremes/draw.rs"]
mod draw;
mod extremes;
mod foreign;
mod ismrmrd;
mod nifti;
mod properties;
mod pulseq;
mod reading;
mod text;
mod twix;
mod writing;

use std::fmt::Debug;
use std::path::{Path, PathBuf};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures/files")
        .join(name)
}

#[track_caller]
fn assert_refused<T: Debug>(result: larmor::Result<T>, words: &[&str]) {
    let error = result.unwrap_err();
    assert!(matches!(error, larmor::Error::File { .. }), "{error:?}");
    let message = error.to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

/// A .npy file with this header.
fn npy(descriptor: &str, is_fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if is_fortran { "True" } else { "False" };
    let text =
        format!("{{'descr': '{descriptor}', 'fortran_order': {order}, 'shape': ({shape}), }}\n");
    [
        b"\x93NUMPY\x01\x00",
        &(text.len() as u16).to_le_bytes()[..],
        text.as_bytes(),
        data,
    ]
    .concat()
}
