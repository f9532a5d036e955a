use anyhow::Result;
use larmor::{Device, DeviceKind};

use crate::console::Console;

pub fn run(console: &Console) -> Result<()> {
    let (devices, best) = (Device::list(), Device::best()?);
    for info in &devices {
        let (name, model, gigabytes) = (&info.name, &info.model, info.memory_bytes as f64 / 1e9);
        let precisions = if info.supports_f64 {
            "f32 and f64"
        } else {
            "f32 only"
        };
        let default = if info == best.info() {
            " (default)"
        } else {
            ""
        };
        console.print(format_args!(
            "{name:9} {model}, {gigabytes:.1} GB, {precisions}{default}"
        ))?;
    }
    for (kind, name) in [(DeviceKind::Cuda, "cuda"), (DeviceKind::OpenCl, "opencl")] {
        if devices.iter().all(|info| info.kind != kind)
            && let Err(error) = name.parse::<Device>()
        {
            console.summary(error);
        }
    }
    Ok(())
}
