//! This crate's side of `python3 benches/compare`, which starts it in one of these ways:
//!
//! - `driver compare describe` prints the version, the devices and the workloads.
//! - `driver compare export WORKLOAD DIRECTORY` writes the points, the inputs and exact outputs.
//! - `driver compare serve WORKLOAD DEVICE default|reproducible` obeys commands on standard input.
//!
//! Without such arguments, as under `cargo bench`, it does nothing.

mod exact;
mod serve;
#[path = "../workloads/mod.rs"]
mod workloads;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use bytemuck::{Pod, cast_slice};
use larmor::Device;
use larmor::ndarray::{ArrayRef, Dimension};
use serde_json::{Value, json};
use workloads::{EXTRAS, Precision, WORKLOADS, Workload, noise};

fn find(name: &str) -> Result<&'static Workload> {
    (WORKLOADS.iter().chain(&EXTRAS))
        .find(|workload| workload.name == name)
        .with_context(|| format!("there is no workload named {name}"))
}

fn describe() -> Value {
    let workloads = |list: &[Workload]| -> Value {
        let entry = |w: &Workload| {
            json!({
                "name": w.name,
                "shape": w.shape,
                "batch": w.batch,
                "double": w.precision == Precision::Double,
                "tolerance": w.tolerance,
            })
        };
        list.iter().map(entry).collect()
    };
    let devices: Value = (Device::list().iter())
        .map(|info| json!({"name": info.name, "model": info.model, "is_gpu": info.is_gpu}))
        .collect();
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "debug": cfg!(debug_assertions),
        "devices": devices,
        "workloads": workloads(&WORKLOADS),
        "extras": workloads(&EXTRAS),
    })
}

fn write<E: Pod, D: Dimension>(path: &Path, values: &ArrayRef<E, D>) -> Result<()> {
    let values = values.as_standard_layout();
    let values = values.as_slice().context("the layout is not standard")?;
    fs::write(path, cast_slice(values)).with_context(|| format!("writing {}", path.display()))
}

/// Raw arrays in row-major order, of `f64`, `Complex<f64>` and `usize`.
fn export(workload: &Workload, directory: &Path) -> Result<()> {
    let trajectory = workload.trajectory()?;
    let (image, samples) = (noise(workload.shape), noise(&[trajectory.len()]));
    let (rows, pixels) = (exact::spots(samples.len()), exact::spots(image.len()));
    let forward = exact::forward(&trajectory, &image, &rows)?;
    let adjoint = exact::adjoint(&trajectory, &samples, workload.shape, &pixels);
    write(&directory.join("points"), &trajectory.points())?;
    for (direction, input, spots, exact) in [
        ("forward", image, rows, forward),
        ("adjoint", samples, pixels, adjoint),
    ] {
        let path = directory.join(direction);
        write(&path.with_extension("input"), &input)?;
        fs::write(path.with_extension("spots"), cast_slice(&spots))?;
        fs::write(path.with_extension("exact"), cast_slice(&exact))?;
    }
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["compare", "describe"] => println!("{}", describe()),
        ["compare", "export", name, directory] => export(find(name)?, Path::new(directory))?,
        ["compare", "serve", name, device, mode] => {
            let workload = find(name)?;
            let serve = match workload.precision {
                Precision::Single => serve::serve::<f32>,
                Precision::Double => serve::serve::<f64>,
            };
            serve(workload, &device.parse()?, mode == "reproducible")?;
        }
        _ => println!("run this through `python3 benches/compare`"),
    }
    Ok(())
}
