//! What a fresh process waits for until it has its first results.

use std::time::Instant;

use anyhow::Result;
use larmor::{Device, Real};
use serde_json::json;

use crate::serve::seconds;
use crate::workloads::Workload;
use crate::workloads::operands::Operands;

pub fn print<T: Real>(workload: &Workload, device: &str) -> Result<()> {
    let trajectory = workload.trajectory()?;
    let start = Instant::now();
    let device: Device = device.parse()?;
    let opened = start.elapsed();
    let nufft = workload.plan::<T>(&trajectory, &device, false)?;
    device.synchronize()?;
    let planned = start.elapsed();
    let mut operands = Operands::new(workload, trajectory.len(), &device)?;
    // Some drivers put off part of the compilation until the first launch.
    let first_run = seconds(&device, || {
        operands.forward(&nufft)?;
        operands.adjoint(&nufft)
    })?;
    let times = json!({
        "open": opened.as_secs_f64(),
        "plan": (planned - opened).as_secs_f64(),
        "first_run": first_run,
    });
    println!("{times}");
    Ok(())
}
