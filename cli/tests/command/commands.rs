//! What each command is for.

use std::fs::File;
use std::io::BufReader;

use larmor::mri::{Method, Reconstruction};
use larmor::{Device, Trajectory, Units};

use crate::*;

fn picture_size(path: PathBuf) -> (u32, u32) {
    png::Decoder::new(BufReader::new(File::open(path).unwrap()))
        .read_info()
        .unwrap()
        .info()
        .size()
}

#[test]
fn the_demo_shows_compressed_sensing_ahead_of_gridding() {
    let folder = Folder::new();
    let panels = magnitudes(&folder.result("demo"));
    let panel = |index: usize| {
        panels
            .slice_axis(
                larmor::ndarray::Axis(1),
                (256 * index..256 * (index + 1)).into(),
            )
            .to_owned()
    };
    let [gridding, sparse] = [1, 2].map(|index| distance(&panel(index), &panel(0)));
    assert!(sparse < 0.7 * gridding, "{sparse} {gridding}");
    assert_eq!(folder.run("demo --quiet"), "");
    assert_eq!(picture_size(folder.path("demo.png")), (768, 256));
}

#[test]
fn recon_is_the_librarys_reconstruction_to_the_bit() {
    let (folder, (samples, points)) = (Folder::with_scan(), scan());
    let k = Trajectory::new(
        &points.into_shape_clone((SPOKES * READOUT, 2)).unwrap(),
        Units::CyclesPerFov,
    )
    .unwrap();
    let samples = samples.into_shape_clone((COILS, k.len())).unwrap();
    for (flag, method) in [
        ("--threads 1", Method::Dct),
        ("--method wavelet", Method::Wavelet),
        ("--method tv", Method::TotalVariation),
        ("--method sense", Method::Sense),
    ] {
        let mut library = Reconstruction::new(&[SIDE; 2], &k)
            .method(method)
            .strength(2.0)
            .iterations(7)
            .reproducible(true);
        let line = format!(
            "recon data.npy -t k.npy --units cycles-per-fov --strength 2 --iterations 7 --reproducible --device cpu {flag}"
        );
        assert_eq!(
            &folder.result(&line),
            library.run(&samples, &Device::cpu()).unwrap().image()
        );
    }
}

#[test]
fn inspect_gives_a_line_that_works() {
    let folder = Folder::with_scan();
    folder.write("my k.npy", &(scan().1 / 32.0));
    folder.copy_fixture("third_column.h5");
    for (files, words) in [
        (
            "ksp traj",
            &["complex f32 [1, 64, 50, 3]", "cycles-per-fov", "32x32"][..],
        ),
        (
            "'my k.npy' data.npy",
            &["-0.5 to 0.4996", "--units cycles-per-pixel --shape 64x64"],
        ),
        (
            "third_column.h5",
            &["8x4x1", "navigator", "--third-column weight"],
        ),
    ] {
        let text = folder.run(&format!("inspect {files} -o k.png"));
        assert_says(&text, words);
        assert_eq!(picture_size(folder.path("k.png")), (768, 768));
        folder.run(&format!(
            "{} --method gridding",
            text.lines()
                .find_map(|line| line.strip_prefix("try: larmor "))
                .unwrap()
        ));
    }
    assert_says(&folder.run("inspect ksp"), &["with their trajectory"]);
    folder.refuses("inspect data.npy -o a.png", &["no trajectory"]);
}

#[test]
fn check_measures_an_error_that_follows_the_tolerance() {
    let folder = Folder::with_scan();
    for (flags, tolerance) in [("--tol 1e-2", 1e-2), ("", 1e-4), ("--double", 1e-9)] {
        let text = folder.run(&format!("check -t traj --device cpu {flags}"));
        let row = Vec::from_iter(
            text.lines()
                .find(|line| line.starts_with("cpu"))
                .unwrap()
                .split_whitespace(),
        );
        for error in [row[3], row[5]].map(|word| word.parse::<f64>().unwrap()) {
            assert!(error <= tolerance && error > tolerance / 100.0, "{text}");
        }
    }
}

#[test]
fn devices_are_listed_and_every_help_has_an_example() {
    let folder = Folder::new();
    assert_says(&folder.run("devices"), &["cpu", "(default)"]);
    for command in [
        "", "demo", "recon", "nufft", "density", "maps", "unwarp", "convert", "inspect", "check",
    ] {
        assert_says(
            &folder.run(&format!("{command} --help")),
            &["Example", &format!("  larmor {command}")],
        );
    }
}
