//! The smallest transform: one bright pixel, sampled at three points of k-space, and back.

use larmor::ndarray::{Array2, array};
use larmor::{Complex, Device, Nufft, Trajectory, Units};

fn main() -> larmor::Result<()> {
    let points = array![[0.0, 0.0], [1.0, 0.0], [-2.0, 0.5]];
    let k = Trajectory::new(&points, Units::RadiansPerPixel)?;
    let nufft = Nufft::<f32>::builder(&[64, 64], &k).build(&Device::best()?)?;

    // This pixel is one row past the centre, so each sample is exp(-i k₀).
    let mut image = Array2::zeros((64, 64));
    image[[33, 32]] = Complex::ONE;

    let samples = nufft.forward(&image)?;
    println!("samples on {}: {samples:.3}", nufft.device());
    println!(
        "adjoint at the pixel: {:.3}",
        nufft.adjoint(&samples)?[[33, 32]]
    );
    Ok(())
}
