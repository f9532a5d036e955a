//! The example from its arguments to its files.

use std::f64::consts::TAU;
use std::fs;
use std::path::Path;

use clap::Parser;
use larmor::mri::{self, Phantom};
use larmor::ndarray::{Array1, Array2, ArrayD, ArrayRef2, Axis, Dimension, indices, s};
use larmor::num_complex::Complex32;
use larmor::{Device, Nufft, Trajectory, Units, io};
use tempfile::{TempDir, tempdir};

use crate::{Arguments, run};

/// Stores `values`, whose last axis is the fastest, under BART's `dimensions`.
fn store(folder: &Path, name: &str, dimensions: &[usize], values: &ArrayRef2<Complex32>) {
    let reversed = Vec::from_iter(dimensions.iter().rev().copied());
    let values = values.to_shape(reversed).unwrap().t().to_owned();
    io::write(folder.join(name), &values).unwrap();
}

/// A folder with a phantom's `ksp` and `traj`, and the image that they should give.
fn scan_files(shape: &[usize], rows: usize, spokes: usize) -> (TempDir, ArrayD<f32>) {
    let (folder, readout) = (tempdir().unwrap(), 3 * shape[0]);
    let radial = if shape.len() == 2 {
        mri::radial
    } else {
        mri::radial_3d
    };
    let k = radial(spokes, readout).unwrap();
    let mut points = Array2::zeros((k.len(), rows));
    let cycles = k
        .points()
        .mapv(|k| Complex32::from((k * shape[0] as f64 / TAU) as f32));
    points.slice_mut(s![.., ..shape.len()]).assign(&cycles);
    store(folder.path(), "traj", &[rows, readout, spokes], &points);

    let phantom = Phantom::new(shape, 3).unwrap();
    store(
        folder.path(),
        "ksp",
        &[1, readout, spokes, 3],
        &phantom.samples(&k).unwrap(),
    );
    (folder, cartesian_image(&phantom, shape))
}

/// The image from those points of a Cartesian scan that lie within the spokes' reach. The scan has
/// twice the field of view, so that ringing does not fold back.
fn cartesian_image(phantom: &Phantom, shape: &[usize]) -> ArrayD<f32> {
    let edge = (shape[0] / 2) as f64;
    let mut points = Array2::zeros((0, shape.len()));
    for index in indices(vec![2 * shape[0]; shape.len()]) {
        let k = Array1::from_iter(index.slice().iter().map(|&i| i as f64 / 2.0 - edge));
        if k.dot(&k) < edge * edge {
            points.push_row(k.view()).unwrap();
        }
    }
    let k = Trajectory::new(&points, Units::CyclesPerFov).unwrap();
    let nufft = Nufft::<f32>::builder(shape, &k)
        .batch(3)
        .build(&Device::cpu());
    let coils = nufft
        .unwrap()
        .adjoint(&phantom.samples(&k).unwrap())
        .unwrap();
    let image = coils.mapv(|z| z.norm_sqr()).sum_axis(Axis(0)).sqrt();
    &image / (image.len() << shape.len()) as f32
}

fn grid(
    folder: &TempDir,
    kspace: &str,
    trajectory: &str,
    picture: &str,
) -> Result<ArrayD<f32>, String> {
    let path = |name| folder.path().join(name).display().to_string();
    let options = [
        format!("--output={}", path(picture)),
        format!("--cfl={}", path("image.cfl")),
    ];
    let words = [
        "gridding".into(),
        "--device=cpu".into(),
        path(kspace),
        path(trajectory),
    ];
    run(&Arguments::parse_from(words.into_iter().chain(options)))
        .map_err(|error| format!("{error:#}"))?;
    Ok(io::read(path("image.cfl")).unwrap())
}

#[track_caller]
fn assert_refused(folder: &TempDir, words: &str) {
    let message = grid(folder, "ksp", "traj", "image.png").unwrap_err();
    assert!(message.contains(words), "{message}");
}

/// Ramp weights are a quadrature rule that errs by a few percent. A flip errs by more than ten.
#[track_caller]
fn assert_shows(image: &ArrayD<f32>, truth: &ArrayD<f32>) {
    assert_eq!(image.shape(), truth.shape());
    let error = |image: &ArrayD<f32>| ((image - truth).pow2().sum() / truth.pow2().sum()).sqrt();
    assert!(error(image) < 0.05, "{}", error(image));
    let mut flipped = image.clone();
    flipped.invert_axis(Axis(image.ndim() - 2));
    assert!(error(&flipped) > 0.1);
}

#[test]
fn a_phantom_comes_back_upright_and_to_scale() {
    for rows in [2, 3] {
        let (folder, truth) = scan_files(&[128, 128], rows, 201);
        let image = grid(&folder, "ksp", "traj", "image.png").unwrap();
        assert_shows(&image, &truth);

        let png = fs::read(folder.path().join("image.png")).unwrap();
        let mut reader = png::Decoder::new(std::io::Cursor::new(png))
            .read_info()
            .unwrap();
        let mut grey = vec![0; image.len()];
        reader.next_frame(&mut grey).unwrap();
        let mut pairs = Vec::from_iter(image.iter().zip(grey));
        pairs.sort_by(|a, b| a.0.total_cmp(b.0));
        assert!(pairs.is_sorted_by_key(|pair| pair.1));
        assert_eq!((pairs[0].1, pairs[pairs.len() - 1].1), (0, 255));
    }
}

#[test]
fn a_volume_comes_back() {
    let (folder, truth) = scan_files(&[24, 24, 24], 3, 3600);
    assert_shows(&grid(&folder, "ksp", "traj", "image.png").unwrap(), &truth);
}

#[test]
fn bad_values_are_refused() {
    let (folder, _) = scan_files(&[16, 16], 3, 5);
    let fill = |name, dimensions: &[usize], value: f32| {
        let values = Array2::from_elem((1, dimensions.iter().product()), value.into());
        store(folder.path(), name, dimensions, &values);
    };
    for (rows, coordinate, words) in [
        (3, 0.5, "cycles per pixel"),
        (3, -3.0, "radians per pixel"),
        (3, f32::NAN, "sample 0 has the coordinate NaN on axis 0"),
        (3, 1e30, "above the limit"),
        (4, 8.0, "not [2 or 3, readout, spokes]"),
    ] {
        fill("traj", &[rows, 48, 5], coordinate);
        assert_refused(&folder, words);
    }
    fill("traj", &[2, 48, 5], 8.0);
    fill("ksp", &[1, 5, 48], 1.0);
    assert_refused(&folder, "not [1, 48, 5, coils]");
    fill("ksp", &[1, 48, 5], f32::INFINITY);
    assert_refused(&folder, "sample 0 of coil 0 is inf");
}
