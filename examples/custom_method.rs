//! A method of your own: an operator for T2* decay during the readout, and a regulariser that draws
//! the image towards an earlier one. Writes the image without and with them to `custom_method.png`.

use larmor::linalg::{Composition, Operator, adjointness_error};
use larmor::mri::{self, Density, Phantom, Sense};
use larmor::ndarray::{Array1, Axis, concatenate, s};
use larmor::num_complex::Complex32;
use larmor::solve::{Fista, LeastSquares, Prox};
use larmor::{Device, DeviceArray, Nufft, Result};

type Array = DeviceArray<Complex32>;

/// Multiplies every coil's samples by the signal that is left when each is taken.
struct Decay {
    coils: usize,
    left: DeviceArray<f32>,
}

impl Operator for Decay {
    type Element = Complex32;

    fn device(&self) -> &Device {
        self.left.device()
    }

    fn input_shape(&self) -> Vec<usize> {
        vec![self.coils, self.left.len()]
    }

    fn output_shape(&self) -> Vec<usize> {
        self.input_shape()
    }

    fn forward_into(&self, x: &Array, y: &mut Array) -> Result<()> {
        y.assign_product(&self.left, x)
    }

    fn adjoint_into(&self, y: &Array, x: &mut Array) -> Result<()> {
        x.assign_product_conj(&self.left, y)
    }
}

/// `λ Σ |x - earlier|`: few pixels have changed.
struct FewChanges {
    earlier: Array,
    lambda: f64,
}

impl Prox<Complex32> for FewChanges {
    fn prox(&mut self, x: &mut Array, step: f64) -> Result<()> {
        x.axpy(-1.0f32, &self.earlier)?;
        x.shrink_magnitudes((self.lambda * step) as f32)?;
        x.add(&self.earlier)
    }
}

fn main() -> anyhow::Result<()> {
    let (device, shape, coils, readout) = (Device::best()?, [128, 128], 4, 2000);
    let (k, phantom) = (mri::spiral(3, readout, 6.0)?, Phantom::new(&shape, coils)?);
    let nufft = Nufft::builder(&shape, &k).batch(coils).build(&device)?;
    let sense = Sense::new(nufft, &phantom.maps()?)?;
    let left = Array1::from_shape_fn(k.len(), |i| {
        (-((i % readout) as f32) / readout as f32).exp()
    });
    let left = DeviceArray::from_host(&device, &left)?;
    let model = Composition::new(Decay { coils, left }, &sense)?;
    println!("adjointness error {:.1e}", adjointness_error(&model)?);

    // A lesion has appeared since the earlier scan.
    let mut object = phantom.image()?;
    let earlier = DeviceArray::from_host(&device, &object)?;
    object.slice_mut(s![84..90, 76..82]).fill(0.7.into());
    let mut samples = DeviceArray::zeros(&device, &model.output_shape())?;
    model.forward_into(&DeviceArray::from_host(&device, &object)?, &mut samples)?;

    let weights = Density::new(&shape, &k).weights(&device)?;
    let (mut plain, mut own) = (earlier.zeros_like()?, earlier.try_clone()?);
    (LeastSquares::new(&sense).weights(&weights).lambda(0.01)).solve(&samples, &mut plain)?;
    let report = Fista::new(
        &model,
        FewChanges {
            earlier,
            lambda: 0.003,
        },
    )
    .weights(&weights)
    .solve(&samples, &mut own)?;

    let both = concatenate(Axis(1), &[plain.to_host()?.view(), own.to_host()?.view()])?;
    larmor::io::write("custom_method.png", &both)?;
    println!("{report}\nwrote custom_method.png");
    Ok(())
}
