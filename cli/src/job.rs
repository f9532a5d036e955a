//! `recon` as one of the processes of an MPI job.

use std::env::var_os;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use larmor::ndarray::arr0;
use larmor::{Device, DeviceArray, Ranks};

use crate::Running;
use crate::commands::Recon;
use crate::console::Console;
use crate::flags;

/// Whether a launcher may have started other ranks: Open MPI's, MPICH's or Slurm's. MPI takes a while to
/// start, and does so only once for each launch.
pub fn is_launched() -> bool {
    let size = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"]
        .into_iter()
        .find_map(var_os);
    size.map_or_else(|| var_os("PMIX_RANK").is_some(), |size| size != "1")
}

/// A launcher may also start unrelated commands side by side.
pub fn check_same_job(ranks: &Ranks, job: impl Hash) -> Result<()> {
    let mut hasher = DefaultHasher::new();
    job.hash(&mut hasher);
    let own = arr0(f64::from(hasher.finish() as u32));
    let mut first = DeviceArray::from_host(&Device::cpu(), &own)?;
    ranks.broadcast(&mut first, 0)?;
    ensure!(
        first.to_host()? == own.into_dyn(),
        "the ranks of one job must name the same files; pass --no-mpi if they are separate jobs"
    );
    Ok(())
}

fn work(recon: &Recon, running: &Running, ranks: &Ranks, console: &Console) -> Result<()> {
    running.start_threads()?;
    // Other ranks get an error as text, so its hints become flags first.
    let result = recon.run(running, ranks, console);
    result.map_err(|error| anyhow!(flags::describe(&error)))
}

#[cfg(feature = "mpi")]
pub fn run(recon: &Recon, running: &Running, console: &Console) -> ExitCode {
    let mut is_reported = false;
    let result = Ranks::run_mpi(|ranks| {
        is_reported = true;
        if ranks.rank() > 0 {
            return work(recon, running, ranks, &Console::new(true));
        }
        // Any rank's error arrives here. Once a process has ended, mpirun would cut the message off.
        let result = work(recon, running, ranks, console);
        console.finish(&result);
        result
    });
    match result {
        Err(_) if is_reported => ExitCode::FAILURE,
        result => console.finish(&result),
    }
}

#[cfg(not(feature = "mpi"))]
pub fn run(recon: &Recon, running: &Running, console: &Console) -> ExitCode {
    console
        .warn("this larmor was built without the feature mpi, so each process does all the work");
    console.finish(&work(recon, running, &Ranks::single(), console))
}
