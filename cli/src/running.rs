//! The flags that say where and how every command runs.

use anyhow::Result;
use larmor::{Device, Error, Ranks, Real};

use crate::parse;

#[derive(clap::Args)]
#[command(next_help_heading = "Running")]
pub struct Running {
    /// cpu, cuda[:N], opencl[:N] or best [default: best, a GPU if there is one]
    #[arg(long, global = true, value_parser = device_name)]
    pub device: Option<String>,

    /// The most memory to take on the device, such as 8GB or 500MiB [default: what is free]
    #[arg(long, global = true, value_name = "SIZE", value_parser = size)]
    pub memory: Option<u64>,

    /// Give the same bits on every run on one device
    #[arg(long, global = true)]
    pub reproducible: bool,

    /// Threads on the CPU [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = parse::count::<1024>)]
    threads: Option<usize>,

    /// Print no progress or notes, only warnings and errors
    #[arg(short, long, global = true)]
    pub quiet: bool,
}

/// A misspelt name is a usage error. A device that is not there is found out later.
fn device_name(name: &str) -> Result<String, Error> {
    // Parsing opens a device, and under mpirun these must not all open the first.
    if ["best", "cuda", "opencl"].contains(&name) {
        return Ok(name.into());
    }
    match name.parse::<Device>() {
        Err(error @ Error::InvalidArgument { .. }) => Err(error),
        _ => Ok(name.into()),
    }
}

fn size(text: &str) -> Result<u64, String> {
    parse_size::parse_size(text)
        .ok()
        .filter(|&bytes| bytes > 0)
        .ok_or_else(|| format!("{text:?} is not a size above zero, such as 8GB or 500MiB"))
}

impl Running {
    pub fn start_threads(&self) -> Result<()> {
        if let Some(threads) = self.threads {
            rayon::ThreadPoolBuilder::new()
                .num_threads(threads)
                .build_global()?;
        }
        Ok(())
    }

    /// Names `--memory` in a lack of memory that it may have caused.
    pub fn explain(&self, error: Error) -> anyhow::Error {
        match error {
            Error::OutOfMemory { .. } if self.memory.is_some() => {
                anyhow::Error::from(error).context("--memory")
            }
            _ => error.into(),
        }
    }

    pub fn device(&self) -> larmor::Result<Device> {
        self.device_for::<f32>()
    }

    pub fn device_for<T: Real>(&self) -> larmor::Result<Device> {
        Ok(self.limited(Device::open_for::<T>(self.name())?))
    }

    fn name(&self) -> &str {
        self.device.as_deref().unwrap_or("best")
    }

    pub fn device_of(&self, ranks: &Ranks) -> larmor::Result<Device> {
        Ok(self.limited(ranks.device(self.name())?))
    }

    pub fn limited(&self, device: Device) -> Device {
        match self.memory {
            Some(bytes) => device.with_memory_limit(bytes),
            None => device,
        }
    }
}
