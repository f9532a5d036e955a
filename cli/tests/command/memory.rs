//! `--memory`. `../peers/test_mpi.py` has the ranks.

use larmor::ndarray::{Axis, stack};

use super::*;

const RECON: &str =
    "recon slices.npy -t k.npy --units cycles-per-fov --coil-axis 1 --iterations 5 --device cpu";

fn with_slices() -> Folder {
    let (folder, (samples, _)) = (Folder::with_scan(), scan());
    let slices = Vec::from_iter((1..=9).map(|gain| &samples * gain as f32));
    let views = Vec::from_iter(slices.iter().map(|slice| slice.view()));
    folder.write("slices.npy", &stack(Axis(0), &views).unwrap());
    folder
}

#[test]
fn a_limit_changes_no_image() {
    let folder = with_slices();
    let plain = folder.result(RECON);
    // Each thread has scratch memory of its own.
    assert_says(
        &folder.run(&format!(
            "{RECON} --memory 1.5MB --threads 2 -o limited.npy"
        )),
        &["at a time"],
    );
    assert_close(&folder.read("limited.npy"), &plain, 1e-3);
}

#[test]
fn too_little_is_refused_with_both_figures() {
    let folder = with_slices();
    folder.refuses(
        &format!("{RECON} --memory 100kB -o a.npy"),
        &["100000 bytes available", "needed"],
    );
    folder.refuses(
        &format!("{RECON} --memory 500KiB -o a.npy"),
        &["--memory", "bytes available", "needed"],
    );
    folder.refuses(
        "density -t traj --device cpu --memory 2000 -o a.npy",
        &["2000 bytes available"],
    );
    for size in ["0", "lots", "1,5GB", "-1"] {
        folder.run_to(2, &format!("{RECON} --memory={size} -o a.npy"));
    }
}

#[cfg(not(feature = "mpi"))]
#[test]
fn a_build_without_mpi_says_so_under_a_launcher() {
    let folder = Folder::with_scan();
    let mut command = folder.command("recon ksp -t traj --method gridding --device cpu -o a.npy");
    let output = command.env("OMPI_COMM_WORLD_SIZE", "2").output().unwrap();
    assert!(output.status.success());
    assert_says(
        &String::from_utf8_lossy(&output.stderr),
        &["without the feature mpi"],
    );
}
