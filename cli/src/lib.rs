//! The `larmor` command. It is a library so that the Python package can bring it too.

mod commands;
mod console;
mod flags;
mod job;
mod options;
mod outputs;
mod parse;
mod plain;
mod running;
mod signals;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
use commands::Command;
use console::Console;
use running::Running;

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

It reads Siemens twix, ISMRMRD, Pulseq, BART cfl, .npy, .npz, MATLAB, HDF5, NIfTI and text. FILE:NAME names a variable or columns."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    running: Running,
}

/// Runs the command, whose own name is the first argument. It takes over the process's signals and
/// thread pool, and exits on a usage error.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let Arguments { command, running } = Arguments::parse_from(arguments);
    let console = Console::new(running.quiet);
    match command {
        Command::Recon(recon) if !recon.no_mpi && job::is_launched() => {
            job::run(&recon, &running, &console)
        }
        command => {
            let result = running
                .start_threads()
                .and_then(|()| command.run(&running, &console));
            console.finish(&result)
        }
    }
}
