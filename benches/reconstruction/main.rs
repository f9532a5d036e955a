//! Times reconstructions, and prints Markdown tables.
//!
//! ```text
//! cargo bench -F io --bench reconstruction -- bart FOLDER      whole processes, against `bart pics`
//! cargo bench -F io --bench reconstruction -- cg DEVICE        CG-SENSE, against its normal operator
//! cargo bench -F io --bench reconstruction -- memory DEVICE SIDE SAMPLES LIMIT...
//!                                                              CG-SENSE under limits in GB, against none
//! cargo bench -F io --bench reconstruction -- ranks LARMOR SIDE COUNT...
//!                                                              `larmor recon` under mpirun, against one rank
//! ```
//!
//! `FOLDER` holds a 2D scan as the cfl files `ksp`, `traj` and `sens`.

mod against_bart;
#[path = "../../tests/suite/reconstruction/bart.rs"]
mod bart;
mod iterations;
mod limits;
mod ranks;
#[path = "../workloads/mod.rs"]
#[allow(dead_code, reason = "only the SENSE workloads are used")]
mod workloads;

use std::path::Path;
use std::str::FromStr;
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

fn parsed<V: FromStr>(words: &[&str]) -> Result<Vec<V>, V::Err> {
    words.iter().map(|word| word.parse()).collect()
}

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1).filter(|word| word != "--bench"));
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["bart", folder] => against_bart::compare(Path::new(folder)),
        ["cg", device] => iterations::compare(&device.parse()?),
        ["memory", device, side, samples, ref limits @ ..] => limits::compare(
            &device.parse()?,
            side.parse()?,
            samples.parse()?,
            &parsed(limits)?,
        ),
        ["ranks", larmor, side, ref counts @ ..] => {
            ranks::compare(Path::new(larmor), side.parse()?, &parsed(counts)?)
        }
        ["pics", method, iterations] => against_bart::reconstruct(method, iterations.parse()?),
        _ => {
            println!(
                "give `bart`, `cg`, `memory` or `ranks`, with the arguments that benches/reconstruction/main.rs lists"
            );
            Ok(())
        }
    }
}
