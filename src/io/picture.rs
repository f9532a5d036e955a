//! Magnitudes as a greyscale PNG.

use std::io::{self, Write};

use ndarray::{Array2, ArrayViewD, Axis, s};

use super::invalid;
use crate::Element;
use crate::scalar::widened;

/// The share of the pixels that lies below a bright one, and of the object that lies below white.
/// Fat beside a coil would otherwise darken the rest.
const BRIGHT: f64 = 0.995;
const WHITE: f64 = 0.98;
/// The object is what has this share of a bright pixel's level.
const OBJECT: f64 = 0.25;

const MAX_TILES: usize = 256;
const MAX_PIXELS: usize = 1 << 28;

/// Of the levels above `floor`.
fn quantile(levels: &Array2<f64>, floor: f64, share: f64) -> Option<f64> {
    let mut levels: Vec<_> = levels
        .iter()
        .copied()
        .filter(|&level| level > floor)
        .collect();
    let rank = (levels.len() as f64 * share) as usize;
    (!levels.is_empty()).then(|| *levels.select_nth_unstable_by(rank, f64::total_cmp).1)
}

fn white(levels: &Array2<f64>) -> f64 {
    let bright = quantile(levels, 0.0, BRIGHT);
    bright
        .and_then(|bright| quantile(levels, OBJECT * bright, WHITE))
        .unwrap_or(1.0)
}

/// Tiles run across and then down, with axis 2 fastest.
fn montage<E: Element>(array: ArrayViewD<'_, E>) -> io::Result<Array2<f64>> {
    let mut array = array.squeeze();
    while array.ndim() < 2 {
        array.insert_axis_inplace(Axis(0));
    }
    let (height, width, stack) = (array.shape()[0], array.shape()[1], &array.shape()[2..]);
    let count: usize = stack.iter().product();
    let step = count.div_ceil(MAX_TILES).max(1);
    let tiles = count.div_ceil(step);
    let across = ((tiles as f64).sqrt().ceil() as usize).max(1);
    let size = (tiles.div_ceil(across) * height, across * width);
    if !(1..=MAX_PIXELS).contains(&size.0.saturating_mul(size.1)) {
        return Err(invalid(format_args!(
            "a picture has 1 to {MAX_PIXELS} pixels, but this would have {} by {}",
            size.0, size.1
        )));
    }
    let mut picture = Array2::zeros(size);
    for tile in 0..tiles {
        let (mut slice, mut rest) = (array.view(), tile * step);
        for &length in stack {
            slice.index_axis_inplace(Axis(2), rest % length);
            rest /= length;
        }
        let (top, left) = (tile / across * height, tile % across * width);
        let mut place = picture.slice_mut(s![top..top + height, left..left + width]);
        place.zip_mut_with(&slice, |to, &from| {
            let level = widened(from).norm();
            *to = if level.is_finite() { level } else { 0.0 };
        });
    }
    Ok(picture)
}

pub(super) fn write<E: Element>(
    writer: &mut dyn Write,
    array: ArrayViewD<'_, E>,
) -> io::Result<()> {
    let magnitudes = montage(array)?;
    let white = white(&magnitudes);
    // The cast saturates.
    let grey: Vec<_> = magnitudes
        .iter()
        .map(|level| (level / white * 255.0).round() as u8)
        .collect();
    let (height, width) = magnitudes.dim();
    let mut encoder = png::Encoder::new(writer, width as u32, height as u32).write_header()?;
    encoder.write_image_data(&grey)?;
    Ok(encoder.finish()?)
}
