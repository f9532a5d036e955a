//! Whole processes on the CPU, with the same files and maps on both sides.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use larmor::mri::{Method, Reconstruction};
use larmor::num_complex::Complex32;
use larmor::{Device, io};

use crate::{bart, race};

/// A method's name here, BART's flags for it, and the iterations.
const RUNS: [(&str, &str, usize); 3] = [
    ("sense", "-l2 -r 0.01", 30),
    ("wavelet", "-e -R W:3:0:0.001", 50),
    ("tv", "-R T:3:0:0.001", 50),
];

const MAPS: &str = "nufft -i -d 128:128:1 -t traj ksp images
    fft -u 3 images spectra
    ecalib -m 1 spectra sens";

/// What is searched for the phantom. BART's result counts as its best within this share of it.
const LAMBDAS: [f64; 6] = [1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2];
const ITERATIONS: [usize; 7] = [10, 20, 30, 50, 70, 100, 200];
const NEARLY: f64 = 1.02;

/// Our process: from the files in the current folder to `ours`.
pub fn reconstruct(method: &str, iterations: usize) -> Result<()> {
    let method = match method {
        "sense" => Method::Sense,
        "wavelet" => Method::Wavelet,
        "tv" => Method::TotalVariation,
        other => bail!("there is no method {other}"),
    };
    let here = Path::new(".");
    let ((k, samples), maps) = (bart::read_scan(here)?, bart::read_maps(here)?);
    let result = (Reconstruction::new(&maps.shape()[1..], &k).maps(&maps))
        .method(method)
        .iterations(iterations)
        .run(&samples, &Device::cpu())?;
    Ok(io::write("ours", result.image())?)
}

fn ours(folder: &Path, method: &str, iterations: usize) -> Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args(["pics", method, &iterations.to_string()])
        .current_dir(folder);
    ensure!(command.status()?.success(), "{command:?} failed");
    Ok(())
}

fn theirs(folder: &Path, flags: &str, iterations: usize) -> Result<()> {
    bart::run(
        folder,
        &format!("pics {flags} -i {iterations} -t traj ksp sens theirs"),
    )
}

fn print_row(case: &str, flags: &str, iterations: [usize; 2], [ours, theirs]: [f64; 2]) {
    let ([own, other], ratio) = (iterations, theirs / ours);
    println!("| {case} | `{flags}` | {own} / {other} | {ours:.2} / {theirs:.2} | {ratio:.1} |");
}

pub fn compare(scan: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    for name in ["ksp", "traj", "sens"] {
        io::write(folder.join(name), &io::read::<Complex32>(scan.join(name))?)?;
    }
    println!(
        "| Case | `bart pics` | Iterations | Seconds | Speed-up |\n| --- | --- | --: | --: | --: |"
    );
    for (method, flags, count) in RUNS {
        let seconds = race([&mut || ours(folder, method, count), &mut || {
            theirs(folder, flags, count)
        }])?;
        print_row(&format!("Scan, {method}"), flags, [count; 2], seconds);
    }
    phantom(folder)
}

/// Each side takes the fewest iterations that reach the least error that BART has in the search.
fn phantom(folder: &Path) -> Result<()> {
    bart::simulate(folder, "", 34)?;
    bart::run(folder, MAPS)?;
    let truth = io::read(folder.join("truth"))?;
    let error = |name: &str| anyhow::Ok(bart::error(&io::read(folder.join(name))?, &truth));
    let mut tried = Vec::new();
    for count in ITERATIONS {
        for flags in LAMBDAS.map(|lambda| format!("-e -R W:3:0:{lambda}")) {
            theirs(folder, &flags, count)?;
            tried.push((error("theirs")?, flags, count));
        }
    }
    let best = tried.iter().map(|run| run.0).fold(f64::INFINITY, f64::min);
    let (_, flags, count) = tried
        .iter()
        .find(|run| run.0 <= NEARLY * best)
        .context("BART gave no image")?;
    for own in ITERATIONS {
        ours(folder, "wavelet", own)?;
        if error("ours")? <= best {
            let seconds = race([&mut || ours(folder, "wavelet", own), &mut || {
                theirs(folder, flags, *count)
            }])?;
            print_row(
                &format!("Phantom, to an error of {best:.3}"),
                flags,
                [own, *count],
                seconds,
            );
            return Ok(());
        }
    }
    bail!("the error stayed above BART's {best:.3}")
}
