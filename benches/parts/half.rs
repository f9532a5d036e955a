//! What half precision costs in error and saves in time in the SENSE normal operator.

use anyhow::Result;
use larmor::Device;

use crate::milliseconds;
use crate::workloads::operands::Sense;
use crate::workloads::{SENSE, WORKLOADS};

pub fn compare(device: &Device) -> Result<()> {
    println!("| Workload on {device:?} | Added error | Time, ms |");
    println!("| --- | --: | --: |");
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
            Ok((time, sense.result.try_clone()?))
        };
        let ((full_time, full), (time, mut half)) = (measure(false)?, measure(true)?);
        half.axpy(-1.0, &full)?;
        println!(
            "| {} | {:.1e} | {time:.3} / {full_time:.3} |",
            workload.name,
            half.norm()? / full.norm()?
        );
    }
    Ok(())
}
