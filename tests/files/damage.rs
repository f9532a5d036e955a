//! Reads all that a file offers. The fuzzer shares this.

use std::path::Path;

use larmor::io::{Geometry, Input};
use larmor::num_complex::Complex32;

/// A claim that the limits allow could still take seconds to fill with zeros.
const MOST_ELEMENTS: usize = 1 << 20;

/// Whatever is read has the shape that was announced.
pub fn read_everything(path: &Path) -> larmor::Result<()> {
    let input = Input::open(path)?;
    let is_small = |shape: &[usize]| shape.iter().product::<usize>() < MOST_ELEMENTS;
    for variable in input
        .variables()
        .iter()
        .filter(|variable| is_small(variable.shape()))
    {
        assert_eq!(variable.read::<Complex32>()?.shape(), variable.shape());
    }
    if input.format() != larmor::io::Format::Ismrmrd {
        return Ok(());
    }
    let scan = input.ismrmrd()?;
    scan.geometry(scan.reconstructed().matrix, Geometry::new([1.0; 3])?);
    let images = (0..scan.image_count())
        .flat_map(|image| [Some(scan.imaging(image)), scan.calibration(image)]);
    for readouts in images.flatten().chain([scan.noise()]) {
        assert_eq!(
            readouts.samples()?.dim(),
            (scan.coil_count(), readouts.sample_count())
        );
        assert_eq!(readouts.points()?.nrows(), readouts.cartesian()?.nrows());
    }
    Ok(())
}
