//! Scanners' own files are named, with the way to convert them.

use std::fs;

use anyhow::Result;
use larmor::io::{self, Input};
use tempfile::tempdir;

use crate::{assert_refused, fixture};

fn zeros_with(at: usize, part: &[u8]) -> Vec<u8> {
    [&vec![0; at], part, &[0; 300]].concat()
}

#[test]
fn each_vendors_raw_data_are_named_with_a_converter() -> Result<()> {
    let folder = tempdir()?;
    let ge = ["GE", "ge_to_ismrmrd"];
    let (philips, bruker) = (
        ["Philips", "philips_to_ismrmrd"],
        ["Bruker", "bruker_to_ismrmrd"],
    );
    let binary = || zeros_with(9, b"\x07");
    for (name, content, words) in [
        ("old", zeros_with(34, b"GE_MED_NMR"), ge),
        ("new", zeros_with(110, b"INVALIDNMR"), ge),
        ("P12345.7", binary(), ge),
        ("ScanArchive_1.h5", b"\x89HDF\r\n\x1a\n".to_vec(), ge),
        ("a.RAW", binary(), philips),
        ("a.lab", binary(), philips),
        ("a.sin", b" 01 00 00: nr_channels : 8\n".to_vec(), philips),
        ("b.list", b"# typ mix dyn\n  STD  0  0\n".to_vec(), philips),
        ("b.data", binary(), philips),
        ("fid", binary(), bruker),
        ("ser", binary(), bruker),
        ("rawdata.job0", binary(), bruker),
        (
            "acqp",
            b"##TITLE=Parameter List\n##ORIGIN=Bruker\n".to_vec(),
            bruker,
        ),
        ("IM_0001", zeros_with(128, b"DICM"), ["DICOM", "dcm2niix"]),
        ("other.bin", binary(), ["it is not cfl", "text"]),
    ] {
        fs::write(folder.path().join(name), content)?;
        assert_refused(Input::open(folder.path().join(name)), &words);
    }
    assert_refused(Input::open(folder.path()), &bruker);
    Ok(())
}

#[test]
fn a_vendors_name_hides_no_file_that_can_be_read() -> Result<()> {
    let folder = tempdir()?;
    for (from, to) in [
        ("fortran.npy", "a.raw"),
        ("v7.mat", "fid"),
        ("plain.h5", "ScanArchive_1.h5"),
        ("ismrmrd.h5", "ScanArchive_2.h5"),
    ] {
        fs::copy(fixture(from), folder.path().join(to))?;
        assert_eq!(
            Input::open(folder.path().join(to))?.format(),
            Input::open(fixture(from))?.format()
        );
    }
    for name in ["k.data", "signal.list"] {
        fs::write(folder.path().join(name), "1.5\n2\n")?;
        assert_eq!(io::read::<f64>(folder.path().join(name))?.sum(), 3.5);
    }
    Ok(())
}
