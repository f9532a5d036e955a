//! A field map from two echoes, and with it the correction of an echo-planar pair. Writes `unwarp.png`:
//! the two distorted images, the corrected one and the object.

mod simulation;

use larmor::Device;
use larmor::mri::{FieldMap, Unwarp};
use larmor::ndarray::{Axis, concatenate};
use simulation::{ECHO_SPACING, Scan};

fn main() -> anyhow::Result<()> {
    let (device, shape, readout_time) = (Device::best()?, [128, 128], 0.064);
    let scan = Scan::new(shape, readout_time)?;

    let [first, second] = &scan.echoes;
    let field = FieldMap::new(&shape, ECHO_SPACING).run(first, second, &device)?;
    let image = Unwarp::new(0, readout_time).run(&scan.up, &scan.down, &field, &device)?;

    let image = image.into_dimensionality()?;
    let panels = [
        scan.up.view(),
        scan.down.view(),
        image.view(),
        scan.object.view(),
    ];
    larmor::io::write("unwarp.png", &concatenate(Axis(1), &panels)?)?;
    let within_object =
        (&field - &scan.field) * scan.object.mapv(|density| f32::from(density > 0.1));
    println!(
        "the field map is within {:.1} Hz, and the error falls from {:.3} to {:.3}, on {device}",
        within_object
            .abs()
            .fold(0f32, |most, &error| most.max(error)),
        scan.error(&scan.up),
        scan.error(&image),
    );
    println!("wrote unwarp.png");
    Ok(())
}
