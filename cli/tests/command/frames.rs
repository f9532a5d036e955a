//! Dynamic scans: frames from a file's axes or by binning, and a temporal basis.

use larmor::ndarray::{Array1, Array2, Axis, s};

use crate::simulation::*;
use crate::*;

const FRAMES: usize = 6;
const EACH: usize = 7;
const ARRAYS: &str = "recon data.npy -t k.npy --units cycles-per-fov --shape 32";

fn spokes() -> Array3<f64> {
    in_readouts(&mri::golden_angle(FRAMES * EACH, READOUT).unwrap(), READOUT)
}

fn background(at: Position) -> f64 {
    [[-8.0, 3.0], [7.0, -6.0], [3.0, 9.0], [-5.0, -8.0]]
        .map(|centre| spot(at, centre))
        .iter()
        .sum()
}

/// One spot lights up halfway through.
fn object(frame: usize, at: Position) -> f64 {
    background(at) + f64::from(frame >= FRAMES / 2) * spot(at, [1.0, 0.0])
}

fn with_series(object: impl Fn(usize, Position) -> f64) -> Folder {
    let (folder, points) = (Folder::new(), spokes());
    folder.write(
        "data.npy",
        &measure(&points, |(spoke, _), at| object(spoke, at).into()),
    );
    folder.write("k.npy", &points);
    folder
}

/// Writes the scan as `ksp` and `traj`, with its frames along one of BART's dimensions.
fn write_for_bart(folder: &Folder, dimension: usize) {
    for (from, to, columns) in [("data.npy", "ksp", 1), ("k.npy", "traj", 2)] {
        let shape = [
            vec![FRAMES],
            vec![1; dimension - 3],
            vec![EACH, READOUT, columns],
        ];
        folder.write(
            to,
            &folder
                .read(from)
                .into_shape_clone(shape.concat())
                .unwrap()
                .t(),
        );
    }
}

#[test]
fn binned_frames_gain_from_each_temporal_method() {
    let (folder, truth) = (
        with_series(|spoke, at| object(spoke / EACH, at)),
        images(FRAMES, object),
    );
    let line = format!("{ARRAYS} --spokes-per-frame {EACH}");
    let error = |flags: &str| distance(&folder.result(&format!("{line} {flags}")), &truth);
    let apart = error("--method sense");
    assert!(apart < error("--method gridding"));
    for flags in ["", "--method locally-low-rank"] {
        let together = error(flags);
        assert!(together < 0.5 * apart, "{flags}: {together} {apart}");
    }
    let text = folder.run(&format!(
        "{line} --iterations 1 --fov 0.2 -o a.cfl -o a.nii"
    ));
    assert_says(&text, &["42 of 64 samples", "temporal"]);
    assert_eq!(
        folder.read("a.cfl").shape()[..11],
        [32, 32, 1, 1, 1, 1, 1, 1, 1, 1, 6]
    );
    assert_eq!(folder.read("a.nii").shape(), [32, 32, 1, 6]);
}

#[test]
fn frames_are_the_same_from_any_axis_that_holds_them() {
    let folder = with_series(|spoke, at| object(spoke / EACH, at));
    let result = |line: &str| folder.result(&format!("{line} --iterations 10"));
    let expected = result(&format!("{ARRAYS} --spokes-per-frame {EACH}"));
    write_for_bart(&folder, 10);
    assert_close(&result("recon ksp -t traj --shape 32"), &expected, 1e-3);
    let rebinned = result(&format!("{ARRAYS} --spokes-per-frame 20"));
    assert_eq!(rebinned.shape(), [2, SIDE, SIDE]);
    assert_close(
        &result("recon ksp -t traj --shape 32 --spokes-per-frame 20"),
        &rebinned,
        1e-3,
    );

    let samples = folder
        .read("data.npy")
        .into_shape_clone((FRAMES, EACH, READOUT))
        .unwrap();
    let points = spokes()
        .into_shape_clone((FRAMES, EACH, READOUT, 2))
        .unwrap();
    folder.write("k.npy", &points);
    for (order, axis) in [([0, 1, 2], 0), ([2, 0, 1], 1)] {
        folder.write("data.npy", &samples.view().permuted_axes(order));
        assert_close(
            &result(&format!("{ARRAYS} --frame-axis {axis}")),
            &expected,
            1e-3,
        );
    }
}

#[test]
fn frames_may_share_one_trajectory() {
    let (folder, points) = (Folder::new(), spokes());
    let [first, last] = [0, FRAMES].map(|frame| measure(&points, |_, at| object(frame, at).into()));
    folder.write("data.npy", &larmor::ndarray::stack![Axis(2), first, last]);
    folder.write("k.npy", &points);
    let truth = images(2, |frame, at| object(frame * FRAMES, at));
    assert_close(
        &folder.result(&format!("{ARRAYS} --frame-axis 2")),
        &truth,
        0.02,
    );
}

#[test]
fn a_signal_sorts_the_spokes_into_bins() {
    let signal = Array1::from_shape_fn(FRAMES * EACH, |spoke| {
        (spoke as f64 * TAU / 14.0 + 0.2).sin()
    });
    let state = |is_high: bool, at| object(FRAMES * usize::from(is_high), at);
    let folder = with_series(|spoke, at| state(signal[spoke] > 0.0, at));
    folder.write("breath.npy", &signal);
    let result = folder.result(&format!("{ARRAYS} --bin-by breath.npy --bins 2"));
    assert_close(&result, &images(2, |bin, at| state(bin == 1, at)), 0.1);
}

#[test]
fn a_basis_gives_its_components() {
    let component = |index: usize, at| [background(at), spot(at, [1.0, 0.0])][index];
    let weight = |(frame, index): (usize, usize)| (frame as f64 * index as f64 * TAU / 6.0).cos();
    let series = |spoke: usize, at| {
        (0..2)
            .map(|c| weight((spoke / EACH, c)) * component(c, at))
            .sum()
    };
    let (folder, basis) = (
        with_series(series),
        Array2::from_shape_fn((FRAMES, 2), weight),
    );
    folder.write("basis.npy", &basis);
    let line = format!("{ARRAYS} --spokes-per-frame {EACH} --basis basis.npy");
    let expected = folder.result(&line);
    assert_close(&expected, &images(2, component), 0.1);
    folder.write("basis.npy", &basis.t());
    assert_close(&folder.result(&line), &expected, 1e-3);

    write_for_bart(&folder, 5);
    folder.write(
        "basis",
        &basis
            .into_shape_clone(vec![1, 1, 1, 1, 1, FRAMES, 2])
            .unwrap(),
    );
    folder.run("recon ksp -t traj --shape 32 --basis basis -o a.cfl -o a.npy");
    assert_close(&folder.read("a.npy"), &expected, 1e-3);
    assert_eq!(folder.read("a.cfl").shape()[..7], [32, 32, 1, 1, 1, 1, 2]);
}

#[test]
fn frames_and_bases_that_do_not_fit_are_refused() {
    let folder = with_series(|_, at| background(at));
    write_for_bart(&folder, 10);
    folder.write(
        "fewer",
        &folder.read("traj").slice_axis(Axis(10), (1..).into()),
    );
    let basis = Array2::<f32>::eye(FRAMES);
    folder.write("basis.npy", &basis.slice(s![.., ..2]));
    folder.write("nan.npy", &(basis * f32::NAN));
    folder.write("zero.npy", &Array2::<f32>::zeros((FRAMES, 2)));
    folder.write("empty.npy", &Array2::<f32>::zeros((FRAMES, 0)));
    folder.write("cube.npy", &Array3::<f32>::ones((FRAMES, 2, 2)));
    folder.write("signal.npy", &Array1::linspace(0.0, 1.0, 40));
    for (flags, words) in [
        (
            "--method temporal-tv",
            &["needs frames", "--spokes-per-frame"][..],
        ),
        ("--basis basis.npy", &["--basis needs frames"]),
        ("--spokes-per-frame 43", &["--spokes-per-frame 43", "42"]),
        (
            "--spokes-per-frame 6 --basis basis.npy",
            &["basis.npy", "6 frames", "7 frames"],
        ),
        (
            "--spokes-per-frame 7 --basis nan.npy",
            &["nan.npy", "finite"],
        ),
        (
            "--spokes-per-frame 7 --basis cube.npy",
            &["cube.npy", "[frames, components]"],
        ),
        (
            "--spokes-per-frame 7 --basis basis.npy --method gridding",
            &["method", "basis"],
        ),
        (
            "--bin-by signal.npy --bins 2",
            &["signal.npy", "40 values", "42 readouts"],
        ),
        ("--bin-by basis.npy --bins 2", &["basis.npy", "vector"]),
        (
            "--spokes-per-frame 7 --basis zero.npy",
            &["basis", "zero everywhere"],
        ),
        (
            "--spokes-per-frame 7 --basis empty.npy",
            &["basis", "[6, 0]"],
        ),
        ("--frame-axis 2", &["--frame-axis 2", "[42, 64]"]),
    ] {
        folder.refuses(&format!("{ARRAYS} -o a.npy {flags}"), words);
    }
    let line = "recon ksp -t traj --shape 8 --frame-axis 1 -o a.npy";
    folder.refuses(line, &["a frame has no samples"]);
    folder.refuses("recon ksp -t fewer -o a.npy", &["fewer", "each frame"]);
    for flags in [
        "--bins 2",
        "--spokes-per-frame 0",
        "--spokes-per-frame 7 --frame-axis 0",
    ] {
        folder.run_to(2, &format!("{ARRAYS} -o a.npy {flags}"));
    }
}
