//! The public scans in the folder that `LARMOR_TEST_DATA` names, from their original files.

use std::io::Write;

use larmor::ndarray::Zip;

use crate::*;

/// Mean magnitudes of blocks, apart from the outermost, where BART's images have bright rims.
fn blocks(image: &ArrayD<Complex32>, side: usize) -> ArrayD<f32> {
    let means = Zip::from(image.exact_chunks(vec![side; image.ndim()]))
        .map_collect(|block| block.mapv(|z| z.norm()).sum());
    means
        .slice_each_axis(|axis| (1..axis.len - 1).into())
        .to_owned()
}

fn folder_of(name: &str) -> Option<PathBuf> {
    let Some(root) = std::env::var_os("LARMOR_TEST_DATA") else {
        // This passes the test harness, which hides what a passing test prints.
        let _ = writeln!(
            std::io::stderr(),
            "SKIPPED: the scan {name}: LARMOR_TEST_DATA is not set"
        );
        return None;
    };
    Some(Path::new(&root).join(name))
}

/// `@` stands for the scan's folder.
fn placed(line: &str, scan: &Path) -> String {
    line.replace('@', &shlex::try_quote(scan.to_str().unwrap()).unwrap())
}

fn looks_like_barts(name: &str, line: &str, reference: &str) {
    let Some(scan) = folder_of(name) else { return };
    let ours = Folder::new().result(&format!("recon {}", placed(line, &scan)));
    let theirs = io::read(scan.join(reference)).unwrap();
    let (ours, theirs) = (
        blocks(&ours, 4 * ours.shape()[0] / theirs.shape()[0]),
        blocks(&theirs, 4),
    );
    let correlation = (&ours * &theirs).sum() / (ours.pow2().sum() * theirs.pow2().sum()).sqrt();
    assert!(correlation > 0.95, "{correlation}");
}

#[test]
fn the_heart() {
    let line = "@/radial_cardiac_25_projections.mat:rawdata -t @/radial_cardiac_25_projections.mat:k --units cycles-per-pixel --shape 256x256";
    looks_like_barts("heart-radial", line, "pics_tv");
}

#[test]
fn the_hearts_delays_are_the_same_in_either_precision() {
    let Some(scan) = folder_of("heart-radial") else {
        return;
    };
    let [single, double] = ["@/ksp @/traj", "@/radial_cardiac_25_projections.mat"].map(|files| {
        let text = Folder::new().run(&format!("inspect {}", placed(files, &scan)));
        text.lines()
            .find(|line| line.contains("samples along the axes"))
            .unwrap()
            .to_owned()
    });
    assert_eq!(single, double);
}

#[test]
fn the_lungs() {
    let line = "@/demo_radial_mri_data.mat -t @/demo_radial_mri_traj.mat --units cycles-per-pixel --shape 128 --iterations 10";
    looks_like_barts("lungs-radial3d", line, "pics_wav_weighted");
}

#[test]
fn the_spiral_phantom() {
    let line =
        "@/acrph_noncart_ksp.mat -t @/ktraj_noncart.npy --units cycles-per-metre --fov 0.384";
    looks_like_barts("phantom-spiral", line, "pics_l2");
}

#[test]
fn the_head() {
    looks_like_barts(
        "head-spiral-ismrmrd",
        "@/signals_spiralout_clean_slc30.h5",
        "pics_l2",
    );
}
