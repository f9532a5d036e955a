//! Gridding: a radial scan in BART's cfl format, or a phantom, to a PNG.
//!
//! ```text
//! cargo run --release --example gridding
//! cargo run --release --example gridding -- ksp traj --device cuda:0 --output heart.png
//! ```

mod scan;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use larmor::io::Output;
use larmor::ndarray::ArrayD;
use larmor::{Device, DeviceArray, Nufft};
use scan::Scan;

/// Reconstructs a 2D or 3D radial scan by gridding, or a phantom if no files are named.
#[derive(Parser)]
struct Arguments {
    /// The samples, as a cfl of dimensions [1, readout, spokes, coils]
    #[arg(requires = "trajectory")]
    kspace: Option<PathBuf>,

    /// Their positions in cycles per field of view, as a cfl of dimensions [2 or 3, readout, spokes]
    trajectory: Option<PathBuf>,

    /// cpu, cuda, cuda:N, opencl, opencl:N or best
    #[arg(short, long, default_value = "best")]
    device: Device,

    /// The picture to write; of a 3D scan it is a montage
    #[arg(short, long, default_value = "gridding.png")]
    output: PathBuf,

    /// Also write the whole image, unwindowed, as a cfl
    #[arg(long, value_name = "NAME")]
    cfl: Option<PathBuf>,

    /// The relative error allowed in the transform
    #[arg(short, long, default_value_t = 1e-4)]
    tolerance: f64,
}

/// The root sum of squares, over the coils, of the adjoint of the weighted samples.
fn reconstruct(scan: &Scan, device: &Device, tolerance: f64) -> larmor::Result<ArrayD<f32>> {
    let coils = scan.samples.nrows();
    let nufft = Nufft::<f32>::builder(&scan.shape, &scan.trajectory)
        .tolerance(tolerance)
        .batch(coils)
        .build(device)?;
    let mut samples = DeviceArray::from_host(device, &scan.samples)?;
    let mut coil_images = DeviceArray::zeros(device, &[&[coils], &scan.shape[..]].concat())?;
    let mut image = DeviceArray::zeros(device, &scan.shape)?;

    samples.multiply(&DeviceArray::from_host(device, &scan.ramp_weights())?)?;
    nufft.adjoint_into(&samples, &mut coil_images)?;
    image.assign_root_sum_of_squares(&coil_images)?;
    image.to_host()
}

fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let names = [&arguments.output].into_iter().chain(&arguments.cfl);
    let outputs = larmor::Result::<Vec<_>>::from_iter(names.map(Output::new))?;
    let scan = match (&arguments.kspace, &arguments.trajectory) {
        (Some(kspace), Some(trajectory)) => Scan::read(kspace, trajectory)?,
        _ => Scan::phantom()?,
    };
    let (coils, samples) = scan.samples.dim();
    println!(
        "coils: {coils}, samples: {samples}, on {:?}",
        arguments.device
    );
    println!("image size, from the trajectory's reach: {:?}", scan.shape);

    let image = reconstruct(&scan, &arguments.device, arguments.tolerance)?;
    for output in outputs {
        output.draft(&image)?.commit()?;
    }
    println!("wrote {}", arguments.output.display());
    Ok(())
}

fn main() -> ExitCode {
    let Err(error) = run(&Arguments::parse()) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}
