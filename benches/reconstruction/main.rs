//! Times reconstructions, and prints Markdown tables.
//!
//! ```text
//! cargo bench -F io --bench reconstruction -- bart FOLDER      whole processes, against `bart pics`
//! cargo bench -F io --bench reconstruction -- cg DEVICE        CG-SENSE, against its normal operator
//! ```
//!
//! `FOLDER` holds a 2D scan as the cfl files `ksp`, `traj` and `sens`.

mod against_bart;
#[path = "../../tests/suite/reconstruction/bart.rs"]
mod bart;
mod iterations;
#[path = "../workloads/mod.rs"]
#[allow(dead_code, reason = "only the SENSE workloads are used")]
mod workloads;

use std::path::Path;
use std::time::Instant;

use anyhow::Result;

const TURNS: usize = 5;

/// The median seconds of two jobs that take turns.
fn race(mut jobs: [&mut dyn FnMut() -> Result<()>; 2]) -> Result<[f64; 2]> {
    let mut times = [[0.0; TURNS]; 2];
    for turn in 0..TURNS {
        for (job, times) in jobs.iter_mut().zip(&mut times) {
            let start = Instant::now();
            job()?;
            times[turn] = start.elapsed().as_secs_f64();
        }
    }
    Ok(times.map(|mut times| *times.select_nth_unstable_by(TURNS / 2, f64::total_cmp).1))
}

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1).filter(|word| word != "--bench"));
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["bart", folder] => against_bart::compare(Path::new(folder)),
        ["cg", device] => iterations::compare(&device.parse()?),
        ["pics", method, iterations] => against_bart::reconstruct(method, iterations.parse()?),
        _ => {
            println!("give `bart FOLDER` or `cg DEVICE`");
            Ok(())
        }
    }
}
