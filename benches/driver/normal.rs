//! The commands for a workload's SENSE normal operator.

use anyhow::{Context, Result, bail};
use larmor::{Device, Real};

use crate::serve::{obey, spot_values};
use crate::workloads::Workload;
use crate::workloads::operands::Sense;

pub fn serve<T: Real>(workload: &Workload, device: &Device) -> Result<()> {
    let trajectory = workload.trajectory()?;
    let mut sense = Sense::<T>::new(workload, device)?;
    let mut plan = None;
    obey(device, |command, clock| {
        if let Some(mode @ ("default" | "gridding")) = command.strip_prefix("plan ") {
            plan = None;
            let builder = match mode {
                "gridding" => sense.builder(&trajectory).toeplitz(false),
                _ => sense.builder(&trajectory),
            };
            return clock.seconds(|| {
                plan = Some(builder.build(device)?);
                Ok(())
            });
        }
        let normal = plan.as_ref().context("there is no plan")?;
        match command {
            "settings" if normal.is_toeplitz() => Ok("Toeplitz".into()),
            "settings" => Ok("gridding".into()),
            "normal" => clock.after_fill(|| sense.apply(normal)),
            "check normal" => spot_values(&sense.result, workload.shape.len()),
            other => bail!("there is no command {other:?}"),
        }
    })
}
