//! This crate's side of `python3 benches/compare`, which starts it in one of these ways:
//!
//! - `driver compare describe` prints the version, the devices and the workloads.
//! - `driver compare export transforms|normal|type3 WORKLOAD DIRECTORY` writes inputs and exact outputs.
//! - `driver compare transforms|normal|type3 WORKLOAD DEVICE` obeys commands on standard input.
//! - `driver compare startup WORKLOAD DEVICE` prints the times of a process's first steps.
//!
//! Without such arguments, as under `cargo bench`, it does nothing.

mod exact;
mod export;
mod normal;
mod serve;
mod startup;
mod transforms;
mod type3;
#[path = "../workloads/mod.rs"]
mod workloads;

use std::path::Path;

use anyhow::{Context, Result, bail};
use larmor::{Device, Real};
use serde_json::{Value, json};
use workloads::{EXTRAS, Precision, SENSE, WORKLOADS, Workload};

fn find(name: &str) -> Result<&'static Workload> {
    (WORKLOADS.iter().chain(&EXTRAS).chain(&type3::WORKLOADS))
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
                "sense": SENSE.contains(&w.name),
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
        "reference_tolerance": export::REFERENCE_TOLERANCE,
        "devices": devices,
        "workloads": workloads(&WORKLOADS),
        "extras": workloads(&EXTRAS),
        "type3": workloads(&type3::WORKLOADS),
    })
}

fn measure<T: Real>(subject: &str, workload: &Workload, device: &str) -> Result<()> {
    match subject {
        "transforms" => transforms::serve::<T>(workload, &device.parse()?),
        "normal" => normal::serve::<T>(workload, &device.parse()?),
        "type3" => type3::serve::<T>(workload, &device.parse()?),
        "startup" => startup::print::<T>(workload, device),
        other => bail!("there is no measurement named {other}"),
    }
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["compare", "describe"] => println!("{}", describe()),
        ["compare", "export", "transforms", name, directory] => {
            export::transforms(find(name)?, Path::new(directory))?
        }
        ["compare", "export", "normal", name, directory] => {
            export::normal(find(name)?, Path::new(directory))?
        }
        ["compare", "export", "type3", name, directory] => {
            type3::export(find(name)?, Path::new(directory))?
        }
        ["compare", subject, name, device] => {
            let workload = find(name)?;
            match workload.precision {
                Precision::Single => measure::<f32>(subject, workload, device)?,
                Precision::Double => measure::<f64>(subject, workload, device)?,
            }
        }
        _ => println!("run this through `python3 benches/compare`"),
    }
    Ok(())
}
