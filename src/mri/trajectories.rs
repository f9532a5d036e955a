//! Common sampling patterns. All are in radians per pixel, one readout after another.

use std::f64::consts::{PI, TAU};

use ndarray::aview2;

use crate::cpu::zeroed_vec;
use crate::error::bounded_product;
use crate::{Error, Result, Trajectory, Units};

/// Evenly spaced spokes through the centre of 2D k-space, each of `samples` points from -π up to π.
///
/// Spoke `s` makes the angle `π s / spokes` with axis 0. Its point `samples / 2` is k = 0.
///
/// # Errors
/// [`Error::TooLarge`] from 2³¹ points on, or [`Error::OutOfMemory`].
pub fn radial(spokes: usize, samples: usize) -> Result<Trajectory> {
    through_centre(spokes, samples, |spoke| unit(spoke * PI / spokes as f64))
}

/// As [`radial`], but each spoke is 111.25° after the last, so any run of them covers k-space evenly.
///
/// # Errors
/// As for [`radial`].
pub fn golden_angle(spokes: usize, samples: usize) -> Result<Trajectory> {
    through_centre(spokes, samples, |spoke| {
        unit(spoke * PI * (5f64.sqrt() - 1.0) / 2.0)
    })
}

/// Spokes through the centre of 3D k-space, ordered by the two-dimensional golden means. Axis 0 is
/// the polar axis, and each spoke is sampled as in [`radial`].
///
/// # Errors
/// As for [`radial`].
pub fn radial_3d(spokes: usize, samples: usize) -> Result<Trajectory> {
    const GOLDEN_MEANS: [f64; 2] = [0.465_571_231_876_768, 0.682_327_803_828_019];
    through_centre(spokes, samples, |spoke| {
        let [height, turn] = GOLDEN_MEANS.map(|mean| (spoke * mean).fract());
        let ring = (1.0 - height * height).sqrt();
        let [cos, sin] = unit(TAU * turn);
        [height, ring * cos, ring * sin]
    })
}

/// Evenly rotated Archimedean spiral arms in 2D, each of `samples` points at near-constant speed.
/// An arm circles the centre `turns` times on its way from k = 0 out to radius π.
///
/// # Errors
/// [`Error::InvalidArgument`] unless `turns` is finite; otherwise as for [`radial`].
pub fn spiral(arms: usize, samples: usize, turns: f64) -> Result<Trajectory> {
    if !(TAU * turns).is_finite() {
        return Err(Error::invalid("turns", turns, "finite, also in radians"));
    }
    readouts(arms, samples, |arm| {
        move |sample| {
            let radius = (sample / samples as f64).sqrt();
            unit(TAU * (turns * radius + arm / arms as f64)).map(|part| PI * radius * part)
        }
    })
}

fn unit(angle: f64) -> [f64; 2] {
    [angle.cos(), angle.sin()]
}

fn through_centre<const NDIM: usize>(
    spokes: usize,
    samples: usize,
    direction: impl Fn(f64) -> [f64; NDIM],
) -> Result<Trajectory> {
    let (centre, step) = ((samples / 2) as f64, TAU / samples as f64);
    readouts(spokes, samples, |spoke| {
        let direction = direction(spoke);
        move |sample| direction.map(|part| part * ((sample - centre) * step))
    })
}

/// Point `s` of readout `r` is `readout(r)(s)`.
fn readouts<const NDIM: usize, Point: Fn(f64) -> [f64; NDIM]>(
    count: usize,
    samples: usize,
    readout: impl Fn(f64) -> Point,
) -> Result<Trajectory> {
    let total = bounded_product("the number of samples", [count, samples], i32::MAX as usize)?;
    let mut coordinates = zeroed_vec::<f64>(total.saturating_mul(NDIM))?;
    let (points, _) = coordinates.as_chunks_mut::<NDIM>();
    for (index, points) in points.chunks_mut(samples.max(1)).enumerate() {
        let point_at = readout(index as f64);
        for (sample, point) in points.iter_mut().enumerate() {
            *point = point_at(sample as f64);
        }
    }
    Trajectory::new(aview2(points), Units::RadiansPerPixel)
}
