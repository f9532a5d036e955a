//! One module for each subcommand.

mod check;
mod convert;
mod demo;
mod density;
mod devices;
mod inspect;
mod maps;
mod nufft;
mod recon;
mod unwarp;

use anyhow::Result;
use larmor::Ranks;
pub use recon::Recon;

use crate::Running;
use crate::console::Console;

#[derive(clap::Subcommand)]
pub enum Command {
    Demo(demo::Demo),
    Recon(Box<Recon>),
    Nufft(nufft::Transform),
    Density(density::Weights),
    Maps(maps::Maps),
    Unwarp(unwarp::Pair),
    Convert(convert::Convert),
    Inspect(inspect::Inspect),
    Check(check::Check),
    /// List the devices that --device can name
    Devices,
}

impl Command {
    pub fn run(self, running: &Running, console: &Console) -> Result<()> {
        match self {
            Self::Demo(command) => command.run(running, console),
            Self::Recon(command) => command.run(running, &Ranks::single(), console),
            Self::Nufft(command) => command.run(running, console),
            Self::Density(command) => command.run(running, console),
            Self::Maps(command) => command.run(running, console),
            Self::Unwarp(command) => command.run(running, console),
            Self::Convert(command) => command.run(console),
            Self::Inspect(command) => command.run(console),
            Self::Check(command) => command.run(running, console),
            Self::Devices => devices::run(console),
        }
    }
}
