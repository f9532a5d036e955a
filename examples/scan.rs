//! All the images of an ISMRMRD file, or of samples with a trajectory, with the same bits on every run:
//!
//!     cargo run --release --features io --example scan -- image.nii.gz DATA [TRAJECTORY [UNITS]]

use std::error::Error;
use std::process::ExitCode;

use larmor::Device;
use larmor::scan::{Hints, Scan, Settings, Source};

fn reconstruct(arguments: &[String]) -> Result<(), Box<dyn Error>> {
    let [output, data, more @ ..] = arguments else {
        return Err("the arguments are OUTPUT DATA [TRAJECTORY [UNITS]]".into());
    };
    let hints = Hints {
        trajectory: more.first().map(Source::from),
        units: more.get(1).map(|name| name.parse()).transpose()?,
        ..Hints::default()
    };
    let settings = Settings {
        reproducible: true,
        ..Settings::default()
    };
    let images = Scan::open(data, &hints)?.reconstruct(&settings, &Device::cpu())?;
    for note in images.notes() {
        println!("{note}");
    }
    Ok(images.write(output)?)
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    if let Err(error) = reconstruct(&arguments) {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
