//! A scan with a seventh of the spokes that it needs, by gridding and by compressed sensing. Writes
//! both to `compressed_sensing.png`.

use larmor::Device;
use larmor::mri::{self, Method, Phantom, Reconstruction};
use larmor::ndarray::{Axis, concatenate};

fn main() -> anyhow::Result<()> {
    let (device, shape) = (Device::best()?, [256, 256]);
    let k = mri::golden_angle(55, 512)?;
    let samples = Phantom::new(&shape, 8)?.samples::<f32>(&k)?;

    let gridded = Reconstruction::new(&shape, &k)
        .method(Method::Gridding)
        .run(&samples, &device)?;
    let sparse = Reconstruction::new(&shape, &k).run(&samples, &device)?;

    let both = concatenate(Axis(1), &[gridded.image().view(), sparse.image().view()])?;
    larmor::io::write("compressed_sensing.png", &both)?;
    println!("{sparse}\nwrote compressed_sensing.png");
    Ok(())
}
