//! Status 1 with the file and the cause, status 2 for usage, and nothing damaged.

use std::fs;

use larmor::ndarray::s;

use crate::*;

#[test]
fn bad_files_are_named() {
    let (folder, (mut samples, mut points)) = (Folder::with_scan(), scan());
    folder.write("short.npy", &samples.slice(s![.., 1.., ..]));
    folder.write("negative.npy", &points.slice(s![.., .., 0]));
    folder.write("maps.npy", &ArrayD::<f32>::ones(vec![2, SIDE, SIDE]));
    (samples[[1, 0, 5]], points[[0, 7, 1]]) = (f32::NAN.into(), f64::INFINITY);
    folder.write("nan.npy", &samples);
    folder.write("inf.npy", &points);
    fs::write(
        folder.path("cut.npy"),
        &fs::read(folder.path("data.npy")).unwrap()[..1000],
    )
    .unwrap();
    for (line, words) in [
        ("recon absent.mat -t traj", &["absent.mat"][..]),
        (
            "recon cut.npy -t traj",
            &["cut.npy", "need 76800 bytes, but there are 872"],
        ),
        (
            "recon short.npy -t traj",
            &["short.npy", "[3, 49, 64]", "[64, 50]"],
        ),
        (
            "recon nan.npy -t k.npy --units cycles-per-fov",
            &["nan.npy", "NaN", "[1, 5]"],
        ),
        ("nufft adjoint nan.npy -t traj", &["nan.npy", "NaN"]),
        (
            "recon ksp -t inf.npy --units cycles-per-fov",
            &["inf.npy", "sample 7", "axis 1"],
        ),
        ("recon ksp", &["ksp", "-t TRAJ"]),
        ("convert ksp --coil-axis 3", &["--coil-axis", "-t TRAJ"]),
        (
            "recon ksp -t traj --weights negative.npy",
            &["negative.npy", "zero or more"],
        ),
        (
            "recon ksp -t traj --maps maps.npy",
            &["maps.npy", "3 coils"],
        ),
        ("recon ksp -t traj --coil-axis 1", &["ksp"]),
        ("recon ksp -t traj --shape 2000000000", &["ksp", "limit"]),
        ("recon ksp -t traj --device cuda:99", &["cuda:99"]),
        ("nufft adjoint ksp -t traj --tol 1e-9", &["out of reach"]),
    ] {
        folder.refuses(&format!("{line} -o a.npy"), words);
    }
}

#[test]
fn bad_flags_are_usage_errors() {
    let folder = Folder::with_scan();
    for flags in [
        "--shape 0x4",
        "--shape 2x2x2x2",
        "--fov 240",
        "--fov 0,24",
        "--units furlongs",
        "--strength=-1",
        "--strength nan",
        "--iterations 0",
        "--threads 0",
        "--device gpu",
        "--method magic",
    ] {
        assert_says(
            &folder.run_to(2, &format!("recon ksp -t traj -o a.npy {flags}")),
            &[flags.split([' ', '=']).next().unwrap()],
        );
    }
    for line in [
        "",
        "recon ksp -t traj",
        "nufft forward data.npy -o a.npy",
        "density -o a.npy",
        "check --units radians",
    ] {
        folder.run_to(2, line);
    }
}

#[test]
fn outputs_are_checked_before_the_work_and_kept_on_failure() {
    let folder = Folder::with_scan();
    folder.refuses(
        "recon absent.npy -t traj -o a.npy -o missing/a.png",
        &["missing/a.png", "cannot be written"],
    );
    folder.refuses("recon ksp -t traj -o a.jpg", &["a.jpg", ".png"]);
    folder.refuses(
        "recon ksp -t traj -o ./ksp.hdr",
        &["would replace an input"],
    );
    folder.refuses(
        "convert ksp -t traj -o a --trajectory-output a.cfl",
        &["two outputs"],
    );

    // The second output fails after the first has been written.
    fs::write(folder.path("a.npy"), "old").unwrap();
    folder.write("long.npy", &ArrayD::<f32>::ones(vec![40_000]));
    folder.refuses("convert long.npy -o a.npy -o a.nii", &["a.nii", "32767"]);
    assert_eq!(fs::read(folder.path("a.npy")).unwrap(), b"old");
}

#[cfg(unix)]
#[test]
fn an_interrupt_leaves_no_file() {
    use std::io::{BufRead, BufReader};
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Child, Stdio};

    let folder = Folder::with_scan();
    folder.write("large.npy", &ArrayD::<f32>::ones(vec![4096, 4096]));
    let before = folder.names();
    let interrupt = |mut child: Child| {
        Command::new("sh")
            .args(["-c", &format!("kill -INT {}", child.id())])
            .status()
            .unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(2));
        assert_eq!(folder.names(), before);
    };

    let mut child = folder
        .command("recon ksp -t traj --shape 1024 -o a.npy")
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    BufReader::new(child.stderr.as_mut().unwrap())
        .lines()
        .find(|line| line.as_ref().unwrap().starts_with("device"));
    interrupt(child);

    let mut child = folder
        .command(&format!("convert large.npy{}", " -o a.nii.gz".repeat(50)))
        .spawn()
        .unwrap();
    let has_content =
        |path: &PathBuf| !before.contains(path) && path.metadata().is_ok_and(|file| file.len() > 0);
    while !folder.names().iter().any(has_content) {
        assert!(child.try_wait().unwrap().is_none());
    }
    interrupt(child);
}
