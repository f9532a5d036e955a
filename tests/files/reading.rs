use std::fs;

use anyhow::Result;
use larmor::io::{self, Format, Input};
use larmor::ndarray::{Array3, ArrayD, Axis, array, s};
use larmor::num_complex::{Complex32, Complex64};
use tempfile::tempdir;

use crate::{assert_refused, fixture, npy};

fn real() -> ArrayD<f64> {
    Array3::from_shape_fn((2, 3, 4), |(a, b, c)| (100 * a + 10 * b + c) as f64).into_dyn()
}

fn cube() -> ArrayD<Complex64> {
    real().mapv(|re| Complex64::new(re, -re - 1.0))
}

#[test]
fn the_paths_of_a_name_are_found_without_reading_the_content() -> Result<()> {
    let name = fixture("packed.npz:cube");
    assert_eq!(Input::paths_of(&name)?, Input::open(&name)?.paths());

    let folder = tempdir()?;
    let [data, header] = ["a.cfl", "a.hdr"].map(|name| folder.path().join(name));
    fs::write(&data, "")?;
    assert_refused(Input::paths_of(&data), &["a.hdr"]);
    fs::write(&header, "no header")?;
    assert!(Input::open(&data).is_err());
    let paths = Input::paths_of(folder.path().join("a"))?;
    assert!(paths.len() == 2 && paths.contains(&data) && paths.contains(&header));
    Ok(())
}

#[test]
fn every_format_keeps_its_own_indices() -> Result<()> {
    for (name, format, kind) in [
        ("fortran.npy", Format::Npy, "complex f32"),
        ("packed.npz:cube", Format::Npz, "complex f64"),
        ("v6.mat:cube", Format::Matlab5, "complex f64"),
        ("v7.mat:scan.cube", Format::Matlab5, "complex f32"),
        ("big_endian.mat", Format::Matlab5, "complex f64"),
        ("v73.mat:cube", Format::Matlab73, "complex f64"),
        ("v73.mat:/scan/cube", Format::Matlab73, "complex f32"),
        ("plain.h5:cube", Format::Hdf5, "complex f64"),
        ("plain.h5:lzf", Format::Hdf5, "complex f64"),
    ] {
        let input = Input::open(fixture(name))?;
        let variable = input.variable()?;
        assert_eq!((input.format(), &*variable.type_name()), (format, kind));
        assert_eq!(variable.read::<Complex64>()?, cube(), "{name}");
        let permuted = variable.read_permuted::<Complex64>(&[1, 2, 0])?;
        assert!(permuted.is_standard_layout());
        assert_eq!(permuted, cube().permuted_axes(vec![1, 2, 0]), "{name}");
        for (axes, leading, rows) in [
            ([1, 2, 0], 2, &[0, 5, 6, 11][..]),
            ([0, 2, 1], 1, &[1]),
            ([2, 1, 0], 3, &[7, 23]),
            ([0, 1, 2], 0, &[0]),
            ([0, 1, 2], 2, &[]),
        ] {
            let all = cube().permuted_axes(&axes[..]);
            let count: usize = all.shape()[..leading].iter().product();
            let expected = all.to_shape((count, 24 / count))?.select(Axis(0), rows);
            assert_eq!(
                variable.read_rows::<Complex64>(&axes, leading, rows)?,
                expected,
                "{name}"
            );
        }
        for (leading, rows) in [(1, &[2][..]), (2, &[1, 1]), (4, &[0])] {
            let result = variable.read_rows::<Complex32>(&[0, 1, 2], leading, rows);
            assert!(matches!(result, Err(larmor::Error::InvalidArgument { .. })));
        }
        assert_refused(variable.read::<f32>(), &["imaginary parts"]);
        for axes in [&[0, 1][..], &[0, 1, 1], &[0, 1, 2, 3]] {
            assert!(matches!(
                variable.read_permuted::<Complex32>(axes),
                Err(larmor::Error::InvalidArgument { .. })
            ));
        }
    }
    for name in [
        "packed.npz:real",
        "v6.mat:scan.inner.real",
        "v7.mat:scan.inner.real",
        "v73.mat:scan.inner.real",
        "plain.h5:/scan/real",
    ] {
        assert_eq!(io::read::<f64>(fixture(name))?, real(), "{name}");
        assert_eq!(
            io::read::<Complex64>(fixture(name))?,
            real().mapv(Complex64::from)
        );
    }
    Ok(())
}

#[test]
fn a_missing_or_unreadable_name_is_explained() {
    for (name, words) in [
        ("v7.mat", &["v7.mat", "\"cube\" [2, 3, 4]", "FILE:NAME"][..]),
        ("v7.mat:cueb", &["no array \"cueb\"", "scan.inner.real"]),
        ("v7.mat:cell", &["a cell array"]),
        ("v73.mat:cell", &["a cell array"]),
        ("v6.mat:sparse", &["a sparse matrix"]),
        ("v6.mat:text", &["is text"]),
        ("v73.mat:text", &["is text"]),
        ("packed.npz:text", &["of type"]),
        ("fortran.npy:cube", &["has no name"]),
        ("absent.npy", &["absent.npy"]),
        ("", &["not a regular file"]),
    ] {
        assert_refused(io::read::<Complex32>(fixture(name)), words);
    }
}

#[test]
fn content_decides_the_format_and_a_colon_may_be_part_of_a_name() -> Result<()> {
    let folder = tempdir()?;
    for name in ["SCAN.MAT", "scan", "scan.npy", "12:30.mat"] {
        fs::copy(fixture("v7.mat"), folder.path().join(name))?;
        assert_eq!(
            io::read::<Complex64>(folder.path().join(format!("{name}:cube")))?,
            cube()
        );
    }
    for (content, words) in [
        ("", "it is empty"),
        ("# Created by Octave", "save it with -v7"),
    ] {
        fs::write(folder.path().join("a.mat"), content)?;
        assert_refused(Input::open(folder.path().join("a.mat")), &[words]);
    }
    Ok(())
}

#[test]
fn cfl_headers_and_names_vary() -> Result<()> {
    let data = Vec::from_iter(
        (0..6)
            .flat_map(|n| [n as f32, 0.0])
            .flat_map(f32::to_le_bytes),
    );
    for (header, names) in [
        ("# Dimensions\n2 3", ["a.hdr", "a.cfl"]),
        (
            "# Command\r\ntraj -r\r\n# Dimensions\r\n2 3 1 1 \r\n# Creator\r\nBART\r\n",
            ["a.HDR", "a.CFL"],
        ),
        (
            "\u{feff}# Dimensions\n\n 2\t3 1\n\n",
            ["a.1.Hdr", "a.1.cfl"],
        ),
    ] {
        let folder = tempdir()?;
        let [header_path, data_path] = names.map(|name| folder.path().join(name));
        fs::write(&header_path, header)?;
        fs::write(&data_path, &data)?;
        for name in [data_path.with_extension(""), header_path, data_path] {
            assert_eq!(
                io::read::<f32>(name)?,
                array![[0.0, 2.0, 4.0], [1.0, 3.0, 5.0]].into_dyn()
            );
        }
    }
    Ok(())
}

#[test]
fn a_cfl_of_the_wrong_size_is_refused_with_both_sizes() -> Result<()> {
    let folder = tempdir()?;
    fs::write(folder.path().join("a.cfl"), [0; 5760])?;
    for (dimensions, words) in [
        (
            "1 48 5 4",
            "a.cfl: the dimensions [1, 48, 5, 4] need 7680 bytes, but there are 5760",
        ),
        ("1 48 5 2", "need 3840 bytes, but there are 5760"),
        (
            "4294967296 4294967296",
            "need 147573952589676412928 bytes, but there are 5760",
        ),
        (
            "1 -48 5 3",
            "a.hdr: a dimension is \"-48\", but must be a positive integer",
        ),
        ("1 0", "\"0\", but must be a positive integer"),
        ("", "no line `# Dimensions` followed"),
    ] {
        fs::write(
            folder.path().join("a.hdr"),
            format!("# Dimensions\n{dimensions}\n"),
        )?;
        assert_refused(Input::open(folder.path().join("a")), &[words]);
    }
    fs::remove_file(folder.path().join("a.hdr"))?;
    assert_refused(Input::open(folder.path().join("a")), &["a.hdr"]);
    Ok(())
}

#[test]
fn headers_that_claim_too_much_are_refused_on_opening() -> Result<()> {
    let mut matlab = fs::read(fixture("big_endian.mat"))?;
    matlab[160..164].copy_from_slice(&i32::MAX.to_be_bytes());
    let folder = tempdir()?;
    for (content, words) in [
        (
            npy("<c16", false, "4294967296, 4294967296, 4294967296", &[]),
            "but there are 0",
        ),
        (
            npy("<f4", false, "0, 18446744073709551615, 4", &[]),
            "but there are 0",
        ),
        (npy("<f4", false, "-1,", &[]), "no valid `shape`"),
        (
            npy("<f4", false, &"1,".repeat(65), &[0; 4]),
            "above the limit of 64",
        ),
        (npy("|O", false, "1,", &[0; 8]), "pickled"),
        (
            b"\x93NUMPY\x02\x00\xff\xff\xff\xff".into(),
            "claims 4294967307 bytes",
        ),
        (matlab, "need 25769803764 bytes, but there are 24"),
        (
            fs::read(fixture("v7.mat"))?[..200].into(),
            "there is room for 64",
        ),
    ] {
        fs::write(folder.path().join("a"), content)?;
        assert_refused(Input::open(folder.path().join("a")), &[words]);
    }
    Ok(())
}

#[test]
fn narrowing_never_makes_an_infinity() -> Result<()> {
    let folder = tempdir()?;
    io::write(folder.path().join("a.npy"), &array![1e39])?;
    assert_refused(
        io::read::<f32>(folder.path().join("a.npy")),
        &["1e39 is beyond the range of f32"],
    );
    assert_refused(
        io::write(folder.path().join("a.cfl"), &array![1e39]),
        &["beyond the range"],
    );
    Ok(())
}

#[test]
fn rows_are_found_across_the_blocks_of_a_long_file() -> Result<()> {
    let values =
        Array3::from_shape_fn((3, 70_001, 5), |(a, b, c)| (a + 3 * b + 300_000 * c) as f32);
    let folder = tempdir()?;
    for name in ["long.npy", "long.cfl"] {
        io::write(folder.path().join(name), &values)?;
        let input = Input::open(folder.path().join(name))?;
        let rows = input
            .variable()?
            .read_rows::<f32>(&[2, 0, 1], 2, &[1, 14])?;
        assert_eq!(rows.row(0), values.slice(s![1, .., 0]));
        assert_eq!(rows.row(1), values.slice(s![2, .., 4]));
    }
    Ok(())
}
