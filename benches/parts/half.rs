//! What half precision costs and saves in the SENSE normal operator.

use std::process::Command;

use anyhow::{Context, Result};
use larmor::Device;
use sysinfo::{ProcessesToUpdate, System};

use crate::milliseconds;
use crate::workloads::operands::Sense;
use crate::workloads::{SENSE, WORKLOADS};

/// Those in use on NVIDIA's first GPU, or resident in this process.
fn megabytes(device: &Device) -> Result<f64> {
    device.synchronize()?;
    if device.info().is_gpu {
        let query = [
            "--id=0",
            "--query-gpu=memory.used",
            "--format=csv,noheader,nounits",
        ];
        let mebibytes = String::from_utf8(Command::new("nvidia-smi").args(query).output()?.stdout)?;
        return Ok(mebibytes.trim().parse::<f64>()? * 1.048_576);
    }
    let (mut system, pid) = (System::new(), std::process::id() as usize);
    system.refresh_processes(ProcessesToUpdate::Some(&[pid.into()]), false);
    Ok(system
        .process(pid.into())
        .context("this process is not listed")?
        .memory() as f64
        / 1e6)
}

pub fn compare(device: &Device) -> Result<()> {
    println!("| Workload on {device:?} | Added error | Memory, MB | Time, ms |");
    println!("| --- | --: | --: | --: |");
    for workload in WORKLOADS
        .iter()
        .filter(|workload| SENSE.contains(&workload.name))
    {
        let (mut sense, k) = (Sense::<f32>::new(workload, device)?, workload.trajectory()?);
        let repeats = if device.info().is_gpu { 20 } else { 1 };
        let mut measure = |half: bool| -> Result<_> {
            let normal = sense
                .builder(&k)
                .toeplitz(true)
                .half_precision(half)
                .build(device)?;
            let time = milliseconds(device, repeats, || sense.apply(&normal))?;
            let with_plan = megabytes(device)?;
            drop(normal);
            Ok((
                with_plan - megabytes(device)?,
                time,
                sense.result.try_clone()?,
            ))
        };
        let ((full_memory, full_time, full), (memory, time, mut half)) =
            (measure(false)?, measure(true)?);
        half.axpy(-1.0, &full)?;
        println!(
            "| {} | {:.1e} | {memory:.0} / {full_memory:.0} | {time:.3} / {full_time:.3} |",
            workload.name,
            half.norm()? / full.norm()?
        );
    }
    Ok(())
}
