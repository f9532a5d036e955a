//! Writes what the peers run on, and the values that every result is checked against.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use bytemuck::{Pod, cast_slice};
use larmor::ndarray::{ArrayRef, Dimension};
use larmor::{Complex, Device, direct};

use crate::exact;
use crate::workloads::Workload;
use crate::workloads::operands::{Sense, noise};

/// The tolerance of the normal operator's reference.
pub const REFERENCE_TOLERANCE: f64 = 1e-7;

pub fn write<E: Pod, D: Dimension>(path: &Path, values: &ArrayRef<E, D>) -> Result<()> {
    let values = values.as_standard_layout();
    let values = values.as_slice().context("the layout is not standard")?;
    fs::write(path, cast_slice(values)).with_context(|| format!("writing {}", path.display()))
}

/// Raw arrays in row-major order, of `f64`, `Complex<f64>` and `usize`.
pub fn transforms(workload: &Workload, directory: &Path) -> Result<()> {
    let trajectory = workload.trajectory()?;
    let (image, samples) = (noise(workload.shape), noise(&[trajectory.len()]));
    let (rows, pixels) = (exact::spots(samples.len()), exact::spots(image.len()));
    let forward = exact::forward(&trajectory, &image, &rows)?;
    let adjoint = direct::adjoint_at(workload.shape, &trajectory, &samples.flatten(), &pixels)?;
    write(&directory.join("points"), &trajectory.points())?;
    for (direction, input, spots, exact) in [
        ("forward", image, rows, forward),
        ("adjoint", samples, pixels, adjoint.to_vec()),
    ] {
        let path = directory.join(direction);
        write(&path.with_extension("input"), &input)?;
        fs::write(path.with_extension("spots"), cast_slice(&spots))?;
        fs::write(path.with_extension("exact"), cast_slice(&exact))?;
    }
    Ok(())
}

/// The maps as `Complex<f32>`, which holds them exactly, and the normal operator by gridding in
/// `f64`. Direct sums would need every sample of every coil.
pub fn normal(workload: &Workload, directory: &Path) -> Result<()> {
    let (device, trajectory) = (Device::cpu(), workload.trajectory()?);
    let mut sense = Sense::<f64>::new(workload, &device)?;
    let builder = sense.builder(&trajectory).tolerance(REFERENCE_TOLERANCE);
    let reference = builder.toeplitz(false).build(&device)?;
    sense.apply(&reference)?;
    let result = sense.result.to_host()?;
    let values = result.as_slice().context("the layout is not standard")?;
    let pixels = exact::spots(values.len());
    let exact = Vec::from_iter(pixels.iter().map(|&pixel| values[pixel]));
    let maps = (sense.maps).mapv(|z| Complex::new(z.re as f32, z.im as f32));
    let path = directory.join("normal");
    write(&path.with_extension("maps"), &maps)?;
    write(&path.with_extension("input"), &sense.image.to_host()?)?;
    fs::write(path.with_extension("spots"), cast_slice(&pixels))?;
    fs::write(path.with_extension("exact"), cast_slice(&exact))?;
    Ok(())
}
