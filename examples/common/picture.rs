//! An image as a greyscale PNG.

use anyhow::{Result, ensure};
use larmor::ndarray::{ArrayD, Axis};

/// The share of the pixels that lies below white. Fat beside a coil would otherwise darken the rest.
const WHITE_QUANTILE: f64 = 0.995;

/// Axis 0 runs down and axis 1 across. Of a volume, the picture shows the middle of axis 2.
pub fn encode(image: &ArrayD<f32>) -> Result<Vec<u8>> {
    ensure!(
        image.iter().all(|pixel| pixel.is_finite()),
        "the image is beyond the range of f32"
    );
    let slice = match image.shape() {
        [_, _, depth] => image.index_axis(Axis(2), depth / 2),
        _ => image.view(),
    };
    let mut levels = Vec::from_iter(slice.iter().copied());
    let rank = (levels.len() as f64 * WHITE_QUANTILE) as usize;
    let white = *levels.select_nth_unstable_by(rank, f32::total_cmp).1;
    // The cast saturates, and turns the 0 / 0 of an empty image into black.
    let grey = Vec::from_iter(
        slice
            .iter()
            .map(|pixel| (pixel / white * 255.0).round() as u8),
    );

    let mut bytes = Vec::new();
    let (height, width) = (slice.shape()[0].try_into()?, slice.shape()[1].try_into()?);
    let mut writer = png::Encoder::new(&mut bytes, width, height).write_header()?;
    writer.write_image_data(&grey)?;
    writer.finish()?;
    Ok(bytes)
}
