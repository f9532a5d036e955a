//! CG-SENSE from its parts: coil maps, density weights and least squares. Writes `cg_sense.png`.

use larmor::mri::{self, Density, MapEstimator, Phantom, Sense};
use larmor::solve::LeastSquares;
use larmor::{Device, DeviceArray, Nufft};

fn main() -> anyhow::Result<()> {
    let (device, shape, coils) = (Device::best()?, [256, 256], 8);
    let k = mri::golden_angle(144, 512)?;
    let samples = Phantom::new(&shape, coils)?.samples::<f32>(&k)?;
    let samples = DeviceArray::from_host(&device, &samples)?;

    let maps = MapEstimator::new(&shape, &k).estimate(&samples)?;
    let weights = Density::new(&shape, &k).weights(&device)?;
    let nufft = Nufft::builder(&shape, &k).batch(coils).build(&device)?;
    let sense = Sense::from_device_maps(nufft, maps)?;

    // With these weights and maps the normal operator is near 1, which gives lambda its meaning.
    let mut image = DeviceArray::zeros(&device, &shape)?;
    let report = LeastSquares::new(&sense)
        .weights(&weights)
        .lambda(0.01)
        .iterations(30)
        .solve(&samples, &mut image)?;

    larmor::io::write("cg_sense.png", &image.to_host()?)?;
    println!("{report}, on {device}\nwrote cg_sense.png");
    Ok(())
}
