//! Runs one command for each line of input, and answers with a line of JSON.
//!
//! The clock is read here. How often to repeat, and what to make of the times, is decided by the
//! same Python code as for the peers.

use std::time::Instant;

use anyhow::{Context, Result, bail};
use larmor::{Complex, Device, DeviceArray, Real};
use serde_json::{Value, json};

use crate::exact::spots;
use crate::workloads::{Operands, Workload};

/// Filling this much empties a GPU's cache and outlasts the launches queued behind it.
const FILL_BYTES: usize = 512 << 20;

fn seconds(device: &Device, work: impl FnOnce() -> Result<()>) -> Result<Value> {
    device.synchronize()?;
    let start = Instant::now();
    work()?;
    device.synchronize()?;
    Ok(start.elapsed().as_secs_f64().into())
}

/// The checked outputs of the last batch member, as pairs of real and imaginary parts.
fn spot_values<T: Real>(result: &DeviceArray<Complex<T>>) -> Result<Value> {
    let member = result.len() / result.shape()[0];
    let values = result.to_host()?;
    let values = values.as_slice().context("the layout is not standard")?;
    let last = &values[values.len() - member..];
    let pair = |&spot: &usize| json!([last[spot].re.to_f64(), last[spot].im.to_f64()]);
    Ok(spots(member).iter().map(pair).collect())
}

pub fn serve<T: Real>(workload: &Workload, device: &Device, reproducible: bool) -> Result<()> {
    let trajectory = workload.trajectory()?;
    let mut operands = Operands::<T>::new(workload, trajectory.len(), device)?;
    let scratch = || DeviceArray::<f32>::zeros(device, &[FILL_BYTES / size_of::<f32>()]);
    let mut scratch = device.info().is_gpu.then(scratch).transpose()?;
    let mut fill = || scratch.as_mut().map_or(Ok(()), |array| array.fill(1.0));
    let mut plan = None;
    for command in std::io::stdin().lines() {
        let answer = match command?.as_str() {
            "fill" => seconds(device, || Ok(fill()?))?,
            "plan" => {
                plan = None;
                seconds(device, || {
                    plan = Some(workload.plan(&trajectory, device, reproducible)?);
                    Ok(())
                })?
            }
            "settings" => {
                let nufft = plan.as_ref().context("there is no plan")?;
                format!("grid {:?}, widths {:?}", nufft.grid(), nufft.widths()).into()
            }
            direction @ ("forward" | "adjoint") => {
                let nufft = plan.as_ref().context("there is no plan")?;
                seconds(device, || {
                    fill()?;
                    Ok(match direction {
                        "forward" => operands.forward(nufft),
                        _ => operands.adjoint(nufft),
                    }?)
                })?
            }
            "check forward" => spot_values(&operands.forward_result)?,
            "check adjoint" => spot_values(&operands.adjoint_result)?,
            other => bail!("there is no command {other:?}"),
        };
        println!("{answer}");
    }
    Ok(())
}
