//! `recon` as one of the processes of an MPI job.

use std::env::var_os;
use std::process::ExitCode;

use anyhow::Result;
use larmor::Ranks;

use crate::Settings;
use crate::commands::Recon;
use crate::console::Console;

/// Whether a launcher may have started other ranks: Open MPI's, MPICH's or Slurm's. MPI takes a while to
/// start, and does so only once for each launch.
pub fn is_launched() -> bool {
    let size = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"]
        .into_iter()
        .find_map(var_os);
    size.map_or_else(|| var_os("PMIX_RANK").is_some(), |size| size != "1")
}

fn work(recon: &Recon, settings: &Settings, ranks: &Ranks, console: &Console) -> Result<()> {
    settings.start_threads()?;
    recon.run(settings, ranks, console)
}

#[cfg(feature = "mpi")]
pub fn run(recon: &Recon, settings: &Settings, console: &Console) -> ExitCode {
    let mut is_reported = false;
    let result = Ranks::run_mpi(|ranks| {
        is_reported = true;
        if ranks.rank() > 0 {
            return work(recon, settings, ranks, &Console::silent());
        }
        // Any rank's error arrives here. Once a process has ended, mpirun would cut the message off.
        let result = work(recon, settings, ranks, console);
        console.finish(&result);
        result
    });
    match result {
        Err(_) if is_reported => ExitCode::FAILURE,
        result => console.finish(&result),
    }
}

#[cfg(not(feature = "mpi"))]
pub fn run(recon: &Recon, settings: &Settings, console: &Console) -> ExitCode {
    console
        .warn("this larmor was built without the feature mpi, so each process does all the work");
    console.finish(&work(recon, settings, &Ranks::single(), console))
}
