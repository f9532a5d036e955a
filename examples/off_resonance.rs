//! A spiral of 20 ms in a field that is off by up to 150 Hz. Writes `off_resonance.png`: the image
//! without correction, the image with it, and the object.

use std::f32::consts::TAU;

use larmor::linalg::Operator;
use larmor::mri::{self, Encoding, OffResonance, Phantom, Reconstruction};
use larmor::ndarray::{Array1, Array2, Axis, concatenate};
use larmor::{Device, DeviceArray};

fn main() -> anyhow::Result<()> {
    let (device, shape, readout) = (Device::best()?, [128, 128], 4000);
    let k = mri::spiral(6, readout, 12.0)?;
    let times = Array1::from_shape_fn(k.len(), |sample| 5e-6 * (sample % readout) as f64);
    let field = Array2::from_shape_fn(shape, |(y, _)| 150.0 * (TAU * y as f32 / 128.0).sin());
    let off_resonance = OffResonance::new(&field, &times)?;

    let phantom = Phantom::new(&shape, 4)?;
    let (object, maps) = (phantom.image::<f32>()?, phantom.maps()?);
    let scanner = Encoding::builder(&shape, &k)
        .maps(&maps)
        .off_resonance(&off_resonance)
        .build(&device)?;
    let mut samples = DeviceArray::zeros(&device, &scanner.output_shape())?;
    scanner.forward_into(&DeviceArray::from_host(&device, &object)?, &mut samples)?;
    let samples = samples.to_host()?;

    let reconstruction = || Reconstruction::new(&shape, &k).maps(&maps);
    let blurred = reconstruction().run(&samples, &device)?;
    let sharp = (reconstruction().off_resonance(&off_resonance)).run(&samples, &device)?;

    let panels = [blurred.image().view(), sharp.image().view(), object.view()];
    larmor::io::write("off_resonance.png", &concatenate(Axis(1), &panels)?)?;
    println!("{sharp}\nwrote off_resonance.png");
    Ok(())
}
