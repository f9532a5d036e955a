//! The `larmor` command.

mod axes;
mod commands;
mod console;
mod delays;
mod options;
mod outputs;
mod points;
mod readouts;
mod sampling;
mod scan;
mod units;

use std::num::NonZeroUsize;
use std::process::ExitCode;

use clap::Parser;
use commands::Command;
use console::Console;
use larmor::Device;

/// MRI reconstruction and the non-uniform FFT, on CUDA, OpenCL and the CPU.
#[derive(Parser)]
#[command(
    name = "larmor",
    version,
    after_help = "\
Examples:
  larmor demo
  larmor inspect scan.mat
  larmor recon scan.h5 -o image.nii.gz -o image.png
  larmor recon ksp -t traj --method tv -o image.cfl

It reads BART cfl, .npy, .npz, MATLAB, HDF5, ISMRMRD and NIfTI. FILE:NAME names a variable."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    settings: Settings,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Running")]
struct Settings {
    /// cpu, cuda[:N] or opencl[:N] [default: a GPU if there is one]
    #[arg(long, global = true, value_parser = device_name)]
    device: Option<String>,

    /// Give the same bits on every run on one device
    #[arg(long, global = true)]
    reproducible: bool,

    /// Threads on the CPU [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = options::count::<1024>)]
    threads: Option<NonZeroUsize>,

    /// Print no progress or notes, only warnings and errors
    #[arg(short, long, global = true)]
    quiet: bool,
}

/// A misspelt name is a usage error. A device that is not there is found out later.
fn device_name(name: &str) -> Result<String, larmor::Error> {
    match name.parse::<Device>() {
        Err(error @ larmor::Error::InvalidArgument { .. }) => Err(error),
        _ => Ok(name.into()),
    }
}

impl Settings {
    fn device(&self) -> larmor::Result<Device> {
        self.device.as_deref().map_or_else(Device::best, str::parse)
    }
}

fn run(Arguments { command, settings }: Arguments, console: &Console) -> anyhow::Result<()> {
    if let Some(threads) = settings.threads {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads.get())
            .build_global()?;
    }
    command.run(&settings, console)
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let console = Console::new(arguments.settings.quiet);
    let result = run(arguments, &console);
    console.finish(result)
}
