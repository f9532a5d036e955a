//! Public scans in the folder that `LARMOR_TEST_DATA` names.

use std::path::{Path, PathBuf};

use anyhow::Result;
use larmor::ndarray::{Array2, s};
use larmor::num_complex::{Complex32, Complex64};
use larmor::{Trajectory, Units, io};

pub type Scan = (Trajectory, Array2<Complex32>);

pub fn folder(name: &str) -> Option<PathBuf> {
    let root = std::env::var_os("LARMOR_TEST_DATA");
    if root.is_none() {
        crate::support::skipped(format_args!("the scan {name}: LARMOR_TEST_DATA is not set"));
    }
    root.map(|root| Path::new(&root).join(name))
}

/// A variable whose last axis is the coils.
fn matlab_samples(path: PathBuf) -> Result<Array2<Complex32>> {
    let samples = io::read::<Complex32>(path)?.reversed_axes();
    let (coils, count) = (samples.shape()[0], samples.len());
    Ok(samples.into_shape_with_order((coils, count / coils))?)
}

pub fn lungs(folder: &Path) -> Result<Scan> {
    let points = io::read::<f64>(folder.join("demo_radial_mri_traj.mat"))? * 128.0;
    let trajectory = Trajectory::new(points.slice(s![.., ..]), Units::CyclesPerFov)?;
    Ok((
        trajectory,
        matlab_samples(folder.join("demo_radial_mri_data.mat"))?,
    ))
}

pub fn spiral(folder: &Path) -> Result<Scan> {
    let arms = io::read::<Complex64>(folder.join("ktraj_noncart.npy"))?;
    let points = Array2::from(Vec::from_iter(arms.t().iter().map(|k| [k.re, k.im])));
    let field_of_view = vec![0.384; 2];
    let trajectory = Trajectory::new(&points, Units::CyclesPerMetre { field_of_view })?;
    Ok((
        trajectory,
        matlab_samples(folder.join("acrph_noncart_ksp.mat"))?,
    ))
}

pub fn head(folder: &Path) -> Result<Scan> {
    let path = folder.join("signals_spiralout_clean_slc30.h5");
    let scan = larmor::scan::Scan::open(path, &Default::default())?;
    let kspace = scan.kspace(0)?.expect("its one image was measured");
    Ok((kspace.trajectory().clone(), kspace.samples().to_owned()))
}
