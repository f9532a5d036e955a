//! Public scans in the folder that `LARMOR_TEST_DATA` names.

#![allow(dead_code, reason = "the examples' files also write")]

#[path = "../../../examples/common/bart.rs"]
pub mod bart;
#[path = "../../../examples/common/cfl.rs"]
pub mod cfl;
#[path = "../../../examples/common/output.rs"]
mod output;

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use hdf5_reader::{Datatype, Hdf5File};
use larmor::ndarray::{Array2, ArrayD, s};
use larmor::num_complex::{Complex32, Complex64};
use larmor::{Trajectory, Units};
use matfile::{MatFile, NumericData};

pub type Scan = (Trajectory, Array2<Complex32>);

pub fn folder(name: &str) -> Option<PathBuf> {
    let root = std::env::var_os("LARMOR_TEST_DATA");
    if root.is_none() {
        crate::support::skipped(format_args!("the scan {name}: LARMOR_TEST_DATA is not set"));
    }
    root.map(|root| Path::new(&root).join(name))
}

/// A variable whose last axis is the coils.
fn matlab_samples(path: &Path, name: &str) -> Result<Array2<Complex32>> {
    let file = MatFile::parse(File::open(path)?)?;
    let variable = file.find_by_name(name).unwrap();
    let values: Vec<_> = match variable.data() {
        NumericData::Single {
            real,
            imag: Some(imag),
        } => real
            .iter()
            .zip(imag)
            .map(|(&re, &im)| Complex32::new(re, im))
            .collect(),
        NumericData::Double {
            real,
            imag: Some(imag),
        } => real
            .iter()
            .zip(imag)
            .map(|(&re, &im)| Complex32::new(re as f32, im as f32))
            .collect(),
        _ => bail!("{name} is not complex"),
    };
    let coils = *variable.size().last().unwrap();
    Ok(Array2::from_shape_vec(
        (coils, values.len() / coils),
        values,
    )?)
}

pub fn lungs(folder: &Path) -> Result<Scan> {
    let file = Hdf5File::open(folder.join("demo_radial_mri_traj.mat"))?;
    let points: ArrayD<f64> = file.dataset("traj")?.read_array()? * 128.0;
    let trajectory = Trajectory::new(points.slice(s![.., ..]).t(), Units::CyclesPerFov)?;
    Ok((
        trajectory,
        matlab_samples(&folder.join("demo_radial_mri_data.mat"), "data")?,
    ))
}

pub fn spiral(folder: &Path) -> Result<Scan> {
    let arms: Array2<Complex64> = ndarray_npy::read_npy(folder.join("ktraj_noncart.npy"))?;
    let points = Array2::from(Vec::from_iter(arms.t().iter().map(|k| [k.re, k.im])));
    let trajectory = Trajectory::new(
        &points,
        Units::CyclesPerMetre {
            field_of_view: vec![0.384; 2],
        },
    )?;
    Ok((
        trajectory,
        matlab_samples(&folder.join("acrph_noncart_ksp.mat"), "dat")?,
    ))
}

pub fn head(folder: &Path) -> Result<Scan> {
    let file = Hdf5File::open(folder.join("signals_spiralout_clean_slc30.h5"))?;
    let records = file.dataset("dataset/data")?;
    let (Datatype::Compound { fields, .. }, bytes) = (records.dtype(), records.read_raw_bytes()?)
    else {
        bail!("these are no records");
    };
    let column = |name: &str| -> Result<Vec<f32>> {
        let start = fields
            .iter()
            .find(|field| field.name == name)
            .unwrap()
            .byte_offset as usize;
        let mut values = Vec::new();
        // The first record is no readout.
        for record in bytes.chunks(records.raw_element_size()?).skip(1) {
            let reference = &record[start..][..records.vlen_reference_size()];
            let bytes = records.resolve_vlen_reference_bytes(reference, 4)?;
            values.extend(
                bytes
                    .as_chunks()
                    .0
                    .iter()
                    .map(|&word| f32::from_le_bytes(word)),
            );
        }
        Ok(values)
    };
    let points = Array2::from(column("traj")?.as_chunks::<3>().0.to_vec());
    let samples = Vec::from_iter(
        column("data")?
            .as_chunks()
            .0
            .iter()
            .map(|&[re, im]| Complex32::new(re, im)),
    );
    let trajectory = Trajectory::new(points.slice(s![.., ..2]), Units::CyclesPerFov)?;
    Ok((
        trajectory,
        Array2::from_shape_vec((1, samples.len()), samples)?,
    ))
}
