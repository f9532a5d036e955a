//! Gradient delays, as `inspect` reports them and `recon` corrects them.

use larmor::ndarray::{Axis, array, stack};
use larmor::{Trajectory, Units};

use crate::simulation::in_readouts;
use crate::*;

const PLANTED: [f64; 3] = [0.8, -1.3, 0.2];

/// With the nominal trajectory as `k.npy` and `traj`, and the real one as `real.npy`.
fn with_delays() -> Folder {
    let (folder, nominal) = (Folder::with_scan(), scan().1);
    let [x, y, cross] = PLANTED;
    let steps = &nominal.index_axis(Axis(1), 1) - &nominal.index_axis(Axis(1), 0);
    let real = &nominal
        + &steps
            .dot(&array![[x, cross], [cross, y]])
            .insert_axis(Axis(1));
    let k = Trajectory::new(
        &real.to_shape((SPOKES * READOUT, 2)).unwrap(),
        Units::CyclesPerFov,
    );
    let samples = Phantom::new(&[SIDE; 2], COILS)
        .unwrap()
        .samples::<f32>(&k.unwrap())
        .unwrap();
    let samples = samples.into_shape_clone((COILS, SPOKES, READOUT)).unwrap();
    folder.write("data.npy", &samples);
    folder.write("ksp", &samples.t().insert_axis(Axis(0)));
    folder.write("real.npy", &real);
    folder
}

#[track_caller]
fn assert_reports_the_delays(text: &str) {
    let line = text.lines().find(|line| line.trim().starts_with("delays"));
    let found = Vec::from_iter(line.unwrap_or("").split(' ').flat_map(str::parse::<f64>));
    let is_near = |(found, planted): (&f64, f64)| (found - planted).abs() < 0.02;
    assert!(
        found.len() == 3 && found.iter().zip(PLANTED).all(is_near),
        "{text}"
    );
}

#[test]
fn inspect_reports_planted_delays_in_any_layout_and_units() {
    let (folder, points) = (with_delays(), scan().1);
    let samples = folder.read("data.npy");
    folder.write("across.npy", &samples.view().permuted_axes(vec![2, 1, 0]));
    folder.write(
        "radians.npy",
        &(&points * (TAU / 32.0)).permuted_axes([1, 0, 2]),
    );
    folder.write(
        "flat.npy",
        &samples.to_shape((COILS, SPOKES * READOUT)).unwrap(),
    );
    folder.write(
        "metres.npy",
        &(&points / 0.1).to_shape((SPOKES * READOUT, 2)).unwrap(),
    );
    for files in [
        "ksp traj",
        "data.npy k.npy",
        "across.npy radians.npy",
        "flat.npy metres.npy",
    ] {
        assert_reports_the_delays(&folder.run(&format!("inspect {files}")));
    }
}

#[test]
fn inspect_advises_a_correction_only_where_there_are_delays() {
    let [late, prompt] =
        [with_delays(), Folder::with_scan()].map(|folder| folder.run("inspect data.npy k.npy"));
    assert_says(&late, &["--delays estimate"]);
    assert_says(&prompt, &["too small to correct"]);
    assert!(!prompt.contains("--delays"), "{prompt}");
}

#[test]
fn corrected_spokes_give_the_image_of_the_real_trajectory() {
    let folder = with_delays();
    for command in ["recon --method sense", "maps --method low-resolution"] {
        let line = format!("{command} data.npy --units cycles-per-fov --shape 32");
        let expected = folder.result(&format!("{line} -t real.npy"));
        assert!(distance(&folder.result(&format!("{line} -t k.npy")), &expected) > 0.1);
        let known = folder.result(&format!("{line} -t k.npy --delays 0.8,-1.3,0.2"));
        assert_close(&known, &expected, 1e-3);
        assert_reports_the_delays(
            &folder.run(&format!("{line} -t k.npy --delays estimate -o a.npy")),
        );
        assert_close(&folder.read("a.npy"), &expected, 0.02);
    }
}

#[test]
fn a_faint_slice_takes_the_delays_that_the_others_share() {
    let folder = with_delays();
    let (late, prompt) = (folder.read("data.npy"), scan().0.into_dyn());
    let mut random = fastrand::Rng::with_seed(0);
    let noise = late.mapv(|_| Complex32::new(random.f32() - 0.5, random.f32() - 0.5));
    let empty = &late * 0.0;
    let line = "recon slices.npy -t k.npy --units cycles-per-fov --coil-axis 1 --method gridding \
                --delays estimate -o a.npy";
    for (first, warns) in [(&empty, false), (&noise, true)] {
        folder.write("slices.npy", &stack![Axis(0), *first, late, late]);
        let text = folder.run(line);
        assert_eq!(text.contains("warning"), warns, "{text}");
        assert_reports_the_delays(&text);
    }
    folder.write("slices.npy", &stack![Axis(0), empty, late, prompt]);
    folder.run(line);
    folder.write("slices.npy", &stack![Axis(0), noise, late, prompt]);
    folder.refuses(line, &["--delays", "do not share"]);
}

#[test]
fn spirals_and_silence_have_no_delays() {
    let folder = Folder::with_scan();
    folder.write(
        "spiral.npy",
        &in_readouts(&mri::spiral(SPOKES, READOUT, 1.0).unwrap(), READOUT),
    );
    folder.write("zero.npy", &(scan().0 * 0.0));
    assert!(!folder.run("inspect data.npy spiral.npy").contains("delays"));
    assert_says(&folder.run("inspect zero.npy k.npy"), &["not determined"]);
    for (scan, words) in [
        (
            "data.npy -t spiral.npy --delays estimate",
            ["--delays", "curved"],
        ),
        ("data.npy -t spiral.npy --delays -1", ["--delays", "curved"]),
        (
            "zero.npy -t k.npy --delays estimate",
            ["zero.npy", "a signal"],
        ),
    ] {
        folder.refuses(
            &format!("recon {scan} --units cycles-per-fov -o a.npy"),
            &words,
        );
    }
    for delays in ["auto", "1,2,3,4", "nan"] {
        let text = folder.run_to(2, &format!("recon ksp -t traj -o a.npy --delays {delays}"));
        assert_says(&text, &["`estimate`"]);
    }
}
