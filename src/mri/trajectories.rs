//! Common sampling patterns. They are in radians per pixel, one readout after another, but a stack
//! keeps the units that it is given.

use std::f64::consts::{PI, TAU};

use ndarray::aview2;

use crate::cpu::zeroed_vec;
use crate::error::bounded_product;
use crate::{Error, Result, Trajectory, Units};

/// Evenly spaced spokes through the centre of 2D k-space, each of `samples` points from -π up to π.
///
/// Spoke `s` makes the angle `π s / spokes` with axis 0. Its point `samples / 2` is k = 0.
///
/// ```
/// use std::f64::consts::PI;
///
/// let k = larmor::mri::radial(2, 4)?;
/// assert_eq!(k.len(), 8);
/// assert_eq!(k.points().column(0).to_vec()[..4], [-PI, -PI / 2.0, 0.0, PI / 2.0]);
/// # Ok::<(), larmor::Error>(())
/// ```
///
/// # Errors
/// [`Error::TooLarge`] from 2³¹ points on, or [`Error::OutOfMemory`].
pub fn radial(spokes: usize, samples: usize) -> Result<Trajectory> {
    through_centre(spokes, samples, |spoke| unit(spoke * PI / spokes as f64))
}

/// As [`radial`], but each spoke is 111.25° after the last, so any run of them covers k-space evenly.
///
/// ```
/// let k = larmor::mri::golden_angle(2, 4)?;
/// let end_of_second = k.points().row(7).to_vec();
/// assert!((end_of_second[1].atan2(end_of_second[0]).to_degrees() - 111.25).abs() < 0.01);
/// # Ok::<(), larmor::Error>(())
/// ```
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
/// ```
/// let k = larmor::mri::radial_3d(5, 8)?;
/// assert_eq!((k.len(), k.ndim()), (40, 3));
/// assert_eq!(k.points().row(8 + 4).to_vec(), [0.0; 3]);
/// # Ok::<(), larmor::Error>(())
/// ```
///
/// # Errors
/// As for [`radial`].
pub fn radial_3d(spokes: usize, samples: usize) -> Result<Trajectory> {
    const GOLDEN_MEANS: [f64; 2] = [0.465_571_231_876_768, 0.682_327_803_828_019];
    through_centre(spokes, samples, |spoke| {
        let [height, azimuth] = GOLDEN_MEANS.map(|mean| (spoke * mean).fract());
        let ring = (1.0 - height * height).sqrt();
        let [cos, sin] = unit(TAU * azimuth);
        [height, ring * cos, ring * sin]
    })
}

/// Evenly rotated Archimedean spiral arms in 2D, each of `samples` points at near-constant speed.
/// An arm circles the centre `turns` times on its way from k = 0 out to radius π.
///
/// With `r = √(s / samples)`, point `s` of arm `a` has the radius `π r` and the angle
/// `2π (turns · r + a / arms)`.
///
/// ```
/// let k = larmor::mri::spiral(3, 4, 2.0)?;
/// // A quarter of the samples is half of the way out, and one turn.
/// assert!((k.points()[[1, 0]] - std::f64::consts::FRAC_PI_2).abs() < 1e-12);
/// # Ok::<(), larmor::Error>(())
/// ```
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

/// A stack of stars or spirals: all of the 2D trajectory `planar` in each partition, one partition
/// after another. It suits images that are `partitions` long on `axis`, the new column.
///
/// Partition `p` is at `p - floor(partitions / 2)` cycles per field of view. The units are those of
/// `planar`, except that cycles per metre become cycles per field of view.
///
/// ```
/// use larmor::mri;
///
/// let k = mri::stack(&mri::golden_angle(21, 64)?, 16, 0)?;
/// assert_eq!((k.len(), k.ndim()), (16 * 21 * 64, 3));
/// # Ok::<(), larmor::Error>(())
/// ```
///
/// # Errors
/// [`Error::InvalidArgument`] unless `planar` has two axes and `axis` is below 3; otherwise as for
/// [`radial`].
pub fn stack(planar: &Trajectory, partitions: usize, axis: usize) -> Result<Trajectory> {
    if planar.ndim() != 2 {
        let value = format!("a {}D trajectory", planar.ndim());
        return Err(Error::invalid("planar", value, "2D"));
    }
    if axis > 2 {
        return Err(Error::invalid("axis", axis, "0, 1 or 2"));
    }
    let (step, units) = match planar.units() {
        Units::RadiansPerPixel => (TAU / partitions as f64, Units::RadiansPerPixel),
        Units::CyclesPerPixel => (1.0 / partitions as f64, Units::CyclesPerPixel),
        _ => (1.0, Units::CyclesPerFov),
    };
    let points = planar.points();
    let scales = [0, 1].map(|column| planar.units().field_of_view(column));
    readouts_in(units, partitions, planar.len(), |partition| {
        let along = (partition - (partitions / 2) as f64) * step;
        move |sample| {
            let [a, b] = [0, 1].map(|column| points[[sample as usize, column]] * scales[column]);
            [[along, a, b], [a, along, b], [a, b, along]][axis]
        }
    })
}

/// The unit vector at this angle from axis 0.
fn unit(angle: f64) -> [f64; 2] {
    [angle.cos(), angle.sin()]
}

/// Spokes from -π up to π, each along the unit vector `direction(spoke)`.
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

/// As [`readouts_in`], in radians per pixel.
fn readouts<const NDIM: usize, Point: Fn(f64) -> [f64; NDIM]>(
    count: usize,
    samples: usize,
    readout: impl Fn(f64) -> Point,
) -> Result<Trajectory> {
    readouts_in(Units::RadiansPerPixel, count, samples, readout)
}

/// `count` readouts of so many `samples`. Point `s` of readout `r` is `readout(r)(s)`.
fn readouts_in<const NDIM: usize, Point: Fn(f64) -> [f64; NDIM]>(
    units: Units,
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
    Trajectory::new(aview2(points), units)
}
