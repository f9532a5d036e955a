//! Scans as BART stores them, and scans that its analytic phantoms make.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use larmor::ndarray::{Array2, ArrayD, s};
use larmor::num_complex::Complex32;
use larmor::{Trajectory, Units, io};

/// The 2D trajectory `traj` and the samples `ksp` in `folder`.
pub fn read_scan(folder: &Path) -> Result<(Trajectory, Array2<Complex32>)> {
    let points = io::read::<f32>(folder.join("traj"))?.reversed_axes();
    let samples = io::read::<Complex32>(folder.join("ksp"))?.reversed_axes();
    let (count, coils) = (points.len() / 3, 3 * samples.len() / points.len());
    let points = points.into_shape_clone((count, 3))?;
    let trajectory = Trajectory::new(points.slice(s![.., ..2]), Units::CyclesPerFov)?;
    Ok((trajectory, samples.into_shape_clone((coils, count))?))
}

/// The 2D maps `sens` in `folder`, with the coils first.
pub fn read_maps(folder: &Path) -> Result<ArrayD<Complex32>> {
    let maps = io::read::<Complex32>(folder.join("sens"))?.squeeze();
    Ok(maps.permuted_axes(vec![2, 0, 1]))
}

/// Runs BART in `folder`, once for each line.
pub fn run(folder: &Path, lines: &str) -> Result<()> {
    for line in lines.lines() {
        let output = Command::new("bart")
            .args(line.split_whitespace())
            .current_dir(folder)
            .output()?;
        ensure!(
            output.status.success(),
            "bart {line}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
    Ok(())
}

/// Writes `traj`, `ksp` and `truth` for a 128² phantom in 8 coils. `object` is a flag of `bart phantom`.
pub fn simulate(folder: &Path, object: &str, spokes: usize) -> Result<()> {
    let lines = format!(
        "traj -r -G -x 256 -y {spokes} wide
        scale 0.5 wide traj
        phantom {object} -k -s 8 -t traj clean
        noise -s 1 -n 100 clean ksp
        phantom {object} -k -s 8 -x 128 full
        fft -i 3 full coils
        rss 8 coils truth"
    );
    run(folder, &lines)
}

/// `‖g |image| - |truth|‖ / ‖truth‖` with the best gain `g`.
pub fn error(image: &ArrayD<Complex32>, truth: &ArrayD<Complex32>) -> f64 {
    let [image, truth] = [image, truth].map(|values| values.mapv(|z| f64::from(z.norm())));
    let gain = (&image * &truth).sum() / image.pow2().sum();
    ((image * gain - &truth).pow2().sum() / truth.pow2().sum()).sqrt()
}
