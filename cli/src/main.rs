//! The `larmor` command.

mod axes;
mod commands;
mod console;
mod deal;
mod delays;
mod job;
mod options;
mod outputs;
mod pipeline;
mod points;
mod readouts;
mod sampling;
mod scan;
mod settings;
mod units;

use std::process::ExitCode;

use clap::Parser;
use commands::Command;
use console::Console;
use settings::Settings;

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

fn main() -> ExitCode {
    let Arguments { command, settings } = Arguments::parse();
    let console = Console::new(settings.quiet);
    match command {
        Command::Recon(recon) if !recon.no_mpi && job::is_launched() => {
            job::run(&recon, &settings, &console)
        }
        command => console
            .finish(&(settings.start_threads()).and_then(|()| command.run(&settings, &console))),
    }
}
