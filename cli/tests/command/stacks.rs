//! Stacks of stars, from a 3D trajectory or from a 2D one and an axis of partitions.

use larmor::ndarray::Axis;

use crate::*;

const DEPTH: usize = 6;
const FULL: &str = "recon data.npy -t k3.npy --units radians --shape 32x32x6";
const PLANAR: &str = "recon data.npy -t k.npy --units cycles-per-fov --partition-axis 1";

fn phantom() -> Phantom {
    Phantom::new(&[SIDE, SIDE, DEPTH], COILS).unwrap()
}

/// The samples are `[coils, partitions, spokes, readout]`.
fn with_stack() -> Folder {
    let k = mri::stack(&mri::golden_angle(SPOKES, READOUT).unwrap(), DEPTH, 2).unwrap();
    let (folder, samples) = (Folder::with_scan(), phantom().samples::<f32>(&k).unwrap());
    folder.write(
        "data.npy",
        &samples.to_shape((COILS, DEPTH, SPOKES, READOUT)).unwrap(),
    );
    folder.write(
        "k3.npy",
        &k.points().to_shape((DEPTH, SPOKES, READOUT, 3)).unwrap(),
    );
    folder.write("maps.npy", &phantom().maps::<f32>().unwrap());
    folder
}

#[test]
fn a_stack_is_recognised_and_gives_the_image_of_the_3d_plan() {
    let (folder, flags) = (with_stack(), "--method sense --maps maps.npy");
    let text = folder.run(&format!("{FULL} {flags} -o stack.npy"));
    assert_says(&text, &["one planar transform"]);
    let stack = folder.read("stack.npy");
    assert_close(&folder.result(&format!("{PLANAR} {flags}")), &stack, 1e-3);

    let ksp = folder.read("data.npy").permuted_axes(vec![3, 2, 0, 1]);
    let shape = [&[1, READOUT, SPOKES, COILS][..], &[1; 9], &[DEPTH]].concat();
    folder.write("ksp", &ksp.to_shape(shape).unwrap());
    let line = format!("recon ksp -t traj --partition-axis 13 {flags}");
    assert_close(&folder.result(&line), &stack, 1e-3);

    // Moving one point makes it no stack.
    let mut points = io::read::<f64>(folder.path("k3.npy")).unwrap();
    points[[0, 0, 9, 2]] += 1e-3;
    folder.write("k3.npy", &points);
    assert!(
        !folder
            .run(&format!("{FULL} {flags} -o plain.npy"))
            .contains("planar")
    );
    assert_close(&stack, &folder.read("plain.npy"), 0.01);
}

#[test]
fn a_stack_is_binned_within_each_partition() {
    let (folder, flags) = (
        with_stack(),
        "--method gridding --maps maps.npy --shape 32x32x6",
    );
    let frames = folder.result(&format!("{PLANAR} {flags} --spokes-per-frame 25"));
    assert_eq!(frames.shape(), [2, SIDE, SIDE, DEPTH]);
    folder.write(
        "data.npy",
        &folder.read("data.npy").slice_axis(Axis(2), (25..).into()),
    );
    folder.write(
        "k.npy",
        &folder.read("k.npy").slice_axis(Axis(0), (25..).into()),
    );
    let last = folder.result(&format!("{PLANAR} {flags}"));
    assert_close(&frames.index_axis_move(Axis(0), 1), &last, 1e-3);
}

#[test]
fn partitions_that_do_not_fit_are_refused() {
    let folder = with_stack();
    for (flags, words) in [
        (
            "-t k.npy --partition-axis 4",
            ["--partition-axis 4", "[3, 6, 50, 64]"],
        ),
        (
            "-t k.npy --partition-axis 1 --coil-axis 1",
            ["--coil-axis", "both name"],
        ),
        (
            "-t k3.npy --partition-axis 0",
            ["--partition-axis", "2D trajectory"],
        ),
    ] {
        folder.refuses(
            &format!("recon data.npy --units cycles-per-fov {flags} -o a.npy"),
            &words,
        );
    }
}
