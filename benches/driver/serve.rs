//! Runs one command for each line of input, and answers with a line of JSON.
//!
//! The clock is read here. How often to repeat, and what to make of the times, is decided by the
//! same Python code as for the peers.

use std::time::Instant;

use anyhow::Result;
use larmor::{Complex, Device, DeviceArray, Indices, Real};
use serde_json::{Value, json};

use crate::exact::spots;

/// Filling this much empties a GPU's cache and outlasts the launches queued behind it.
const FILL_BYTES: usize = 512 << 20;

pub struct Clock {
    device: Device,
    scratch: Option<DeviceArray<f32>>,
}

impl Clock {
    /// The seconds until the device has finished `work`.
    pub fn seconds(&self, work: impl FnOnce() -> larmor::Result<()>) -> Result<Value> {
        seconds(&self.device, work)
    }

    /// The same with a fill in front, which is empty on the CPU.
    pub fn after_fill(&mut self, work: impl FnOnce() -> larmor::Result<()>) -> Result<Value> {
        seconds(&self.device, || {
            if let Some(scratch) = &mut self.scratch {
                scratch.fill(1.0)?;
            }
            work()
        })
    }
}

pub fn seconds(device: &Device, work: impl FnOnce() -> larmor::Result<()>) -> Result<Value> {
    device.synchronize()?;
    let start = Instant::now();
    work()?;
    device.synchronize()?;
    Ok(start.elapsed().as_secs_f64().into())
}

/// The checked outputs of the last batch member, as pairs of real and imaginary parts. A member
/// takes up the last `ndim` axes.
pub fn spot_values<T: Real>(result: &DeviceArray<Complex<T>>, ndim: usize) -> Result<Value> {
    let (batch, member) = result.shape().split_at(result.shape().len() - ndim);
    let spots = spots(member.iter().product());
    let mut picked = DeviceArray::zeros(result.device(), &[batch, &[spots.len()]].concat())?;
    picked.assign_gathered(&Indices::new(result.device(), member, &spots)?, result)?;
    let values = picked.to_host()?;
    let last = values.iter().skip(values.len() - spots.len());
    Ok(last
        .map(|z| json!([z.re.to_f64(), z.im.to_f64()]))
        .collect())
}

/// Answers `fill` itself, and passes every other command to `answer`.
pub fn obey(
    device: &Device,
    mut answer: impl FnMut(&str, &mut Clock) -> Result<Value>,
) -> Result<()> {
    let scratch = || DeviceArray::zeros(device, &[FILL_BYTES / size_of::<f32>()]);
    let mut clock = Clock {
        device: device.clone(),
        scratch: device.info().is_gpu.then(scratch).transpose()?,
    };
    for command in std::io::stdin().lines() {
        let value = match command?.as_str() {
            "fill" => clock.after_fill(|| Ok(()))?,
            other => answer(other, &mut clock)?,
        };
        println!("{value}");
    }
    Ok(())
}
