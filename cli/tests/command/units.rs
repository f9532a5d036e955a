//! Units, the image's size, and what ISMRMRD leaves open.

use larmor::ndarray::{Array2, Array3, Axis, concatenate};

use crate::*;

#[test]
fn every_unit_gives_the_same_image() {
    let (folder, (_, points)) = (Folder::with_scan(), scan());
    let expected = folder.result("recon ksp -t traj --method gridding");
    for (scaled, flags) in [
        (&points * (TAU / 32.0), "radians --shape 32x32"),
        (
            (&points * (TAU / 32.0)).mapv(|k| k.rem_euclid(TAU)),
            "radians --shape 32",
        ),
        (&points / 32.0, "cycles-per-pixel --shape 32x32x1"),
        (&points / 0.25, "cycles-per-metre --fov 0.25"),
    ] {
        folder.write("u.npy", &scaled);
        assert_close(
            &folder.result(&format!(
                "recon data.npy -t u.npy --method gridding --units {flags}"
            )),
            &expected,
            1e-4,
        );
    }
}

#[test]
fn units_are_never_guessed_but_suggested() {
    let (folder, (_, points)) = (Folder::with_scan(), scan());
    folder.write("half.cfl", &(&points / 32.0).t());
    folder.write("pi.npy", &(&points * (TAU / 32.0)));
    folder.write("metres.npy", &(&points / 0.25));
    for (flags, words) in [
        (
            "-t half.cfl",
            &[
                "half.cfl",
                "cannot be cycles-per-fov",
                "--units cycles-per-pixel",
            ][..],
        ),
        (
            "-t half.cfl --units cycles-per-fov --shape 32x32",
            &["--units cycles-per-pixel"],
        ),
        (
            "-t half.cfl --units radians --shape 32",
            &["--units cycles-per-pixel"],
        ),
        ("-t half.cfl --units cycles-per-pixel", &["--shape 64x64"]),
        ("-t pi.npy", &["pi.npy", "needs --units", "--units radians"]),
        (
            "-t pi.npy --units cycles-per-pixel --shape 32",
            &["--units radians"],
        ),
        ("-t k.npy", &["--units cycles-per-fov"]),
        (
            "-t k.npy --units radians --shape 32",
            &["--units cycles-per-fov"],
        ),
        ("-t metres.npy", &["--units cycles-per-metre --fov METRES"]),
        ("-t metres.npy --units cycles-per-metre", &["--fov"]),
    ] {
        folder.refuses(&format!("recon data.npy {flags} -o a.npy"), words);
    }
}

#[test]
fn the_bare_transform_guesses_no_shape_from_unlikely_units() {
    let folder = Folder::with_scan();
    folder.write("half.cfl", &(scan().1 / 32.0).t());
    folder.refuses(
        "nufft adjoint ksp -t half -o a.npy",
        &["--units cycles-per-pixel"],
    );
    assert_eq!(
        folder
            .result("nufft adjoint ksp -t half --shape 32")
            .shape(),
        [COILS, SIDE, SIDE]
    );
}

#[test]
fn the_guessed_shape_is_even_or_cartesian_and_printed() {
    let folder = Folder::new();
    let ring = Array2::from_shape_fn((100, 2), |(at, axis)| {
        [-64.0 + 127.91 * at as f64 / 99.0, 60.5 - at as f64][axis]
    });
    let grid = Array2::from_shape_fn((35 * 32, 2), |(at, axis)| {
        [(at / 32) as f64 - 17.0, (at % 32) as f64 - 16.0][axis]
    });
    for (points, shape, text) in [(ring, [128, 128], "128x128"), (grid, [35, 32], "35x32")] {
        folder.write("k.npy", &points);
        folder.write("data.npy", &points.column(0));
        assert_says(
            &folder
                .run("recon data.npy -t k.npy --units cycles-per-fov --method gridding -o a.npy"),
            &[text],
        );
        assert_eq!(folder.read("a.npy").shape(), shape);
    }
}

#[test]
fn a_smaller_shape_leaves_the_outer_samples_out() {
    let folder = Folder::with_scan();
    assert_says(
        &folder.run("recon ksp -t traj --shape 16 --method gridding -q -o a.npy"),
        &["warning", "left out"],
    );
    let weights = folder.result("density -t traj --shape 16");
    assert!(weights[[0, 0]].re == 0.0 && weights[[READOUT / 2, 0]].re > 0.0);
}

#[test]
fn a_third_column_in_a_2d_scan_must_be_explained() {
    let (folder, (_, points)) = (Folder::with_scan(), scan());
    folder.write("w.npy", &Array3::from_elem((SPOKES, READOUT, 1), 0.5));
    folder.write(
        "kw.npy",
        &concatenate![
            Axis(2),
            points,
            Array3::from_elem((SPOKES, READOUT, 1), 0.5)
        ],
    );
    let line = "recon data.npy -t kw.npy --units cycles-per-fov --method gridding";
    folder.refuses(&format!("{line} -o a.npy"), &["kw.npy", "--third-column"]);
    for (flags, same) in [("weight", "--weights w.npy"), ("kz --shape 32x32", "")] {
        let expected = folder.result(&format!("recon ksp -t traj --method gridding {same}"));
        assert_close(
            &folder.result(&format!("{line} --third-column {flags}")),
            &expected,
            1e-4,
        );
    }

    folder.copy_fixture("third_column.h5");
    folder.refuses(
        "recon third_column.h5 -o a.npy",
        &["third_column.h5", "--third-column"],
    );
    let [kz, weight] = ["kz", "weight"].map(|meaning| {
        folder.result(&format!(
            "recon third_column.h5 --method gridding --third-column {meaning}"
        ))
    });
    assert!(distance(&kz, &weight) > 0.5);
}

#[test]
fn ismrmrd_says_what_it_used_and_skipped() {
    let folder = Folder::new();
    folder.copy_fixture("ismrmrd.h5");
    let text = folder.run("recon ismrmrd.h5 --method gridding -o a.npy -o a.cfl");
    assert_says(
        &text,
        &[
            "navigator",
            "one sample",
            "cycles-per-fov",
            "whitened",
            "4x4, cropped from 8x4",
        ],
    );
    assert_eq!(folder.read("a.npy").shape(), [2, 4, 4]);
    assert_eq!(folder.read("a.cfl").shape()[13], 2);
}
