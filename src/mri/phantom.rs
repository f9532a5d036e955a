//! A head in a ring of coils, whose k-space is known in closed form.

use std::f64::consts::TAU;

use ndarray::{Array2, ArrayD};
use num_complex::{Complex, Complex64};
use rayon::prelude::*;

use super::ellipsoid::Ellipsoid;
use crate::array::shaped;
use crate::cpu::zeroed_vec;
use crate::error::bounded_product;
use crate::scalar::narrowed;
use crate::vector::{Vector, difference, dot};
use crate::{Error, Real, Result, Trajectory};

const MAX_COILS: usize = 1024;

/// Along one axis, a coil's sensitivity is the sum of these waves about the coil's centre: cycles
/// per field of view, and amplitude. The outer two differ, which makes the phase vary.
const PROFILE: [(f64, f64); 3] = [(-0.5, 0.15), (0.0, 0.5), (0.5, 0.35)];

/// The Shepp-Logan head in 2D or 3D, seen by a ring of coils with smooth complex sensitivities.
///
/// The head is a sum of ellipsoids and each sensitivity a sum of plane waves, so
/// [`Phantom::samples`] are exact integrals that owe nothing to a pixel grid. They are scaled so that
/// the forward transform of [`Phantom::maps`] × [`Phantom::image`] approximates them; what remains is
/// the image's pixelation.
///
/// ```
/// use larmor::mri::{self, Phantom};
///
/// let phantom = Phantom::new(&[32, 32], 1)?;
/// assert_eq!(phantom.maps::<f32>()?.shape(), [1, 32, 32]);
/// // The middle of a spoke is k = 0, where the transform is the sum of the pixels.
/// let centre = phantom.samples::<f32>(&mri::radial(1, 2)?)?[[0, 1]];
/// assert!((centre / phantom.image::<f32>()?.sum() - 1.0).norm() < 0.1);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Phantom {
    shape: Vec<usize>,
    parts: Vec<Ellipsoid>,
    /// The plane waves that all coils are made of.
    frequencies: Vec<Vector>,
    /// `[coil][wave]`.
    amplitudes: Vec<Vec<Complex64>>,
}

impl Phantom {
    /// A head that fills an image of this shape. The coils surround the last two axes, and each
    /// sensitivity peaks at 1; a single coil's is 1 everywhere.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] unless there are two or three positive lengths and 1 to 1024
    /// coils; [`Error::TooLarge`] from 2³¹ pixels on.
    pub fn new(shape: &[usize], coils: usize) -> Result<Self> {
        if !(2..=3).contains(&shape.len()) || shape.contains(&0) {
            let value = format_args!("{shape:?}");
            return Err(Error::invalid("shape", value, "2 or 3 positive lengths"));
        }
        if !(1..=MAX_COILS).contains(&coils) {
            let expected = format_args!("from 1 to {MAX_COILS}");
            return Err(Error::invalid("coils", coils, expected));
        }
        let lengths = shape.iter().copied();
        bounded_product("the number of pixels", lengths, i32::MAX as usize)?;
        let waves = plane_waves(if coils == 1 { 0 } else { shape.len() });
        let amplitudes = (0..coils).map(|coil| {
            let angle = TAU * coil as f64 / coils as f64;
            let slice = if coil % 2 == 0 { -0.25 } else { 0.25 };
            let centre = [slice, -0.5 * angle.cos(), 0.5 * angle.sin()];
            let shifted = |&(frequency, amplitude): &(Vector, f64)| {
                Complex64::from_polar(amplitude, angle - TAU * dot(frequency, centre))
            };
            waves.iter().map(shifted).collect()
        });
        Ok(Self {
            shape: shape.to_vec(),
            parts: Ellipsoid::head(shape.len()).into(),
            amplitudes: amplitudes.collect(),
            frequencies: waves.iter().map(|wave| wave.0).collect(),
        })
    }

    /// The head's density at each pixel's centre: real, from 0 to 1.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`].
    pub fn image<T: Real>(&self) -> Result<ArrayD<Complex<T>>> {
        self.render(&self.shape, |_, position| {
            let densities = self.parts.iter().map(|part| part.density_at(position));
            densities.sum::<f64>().max(0.0).into()
        })
    }

    /// The coils' sensitivities, of shape `[coils, shape...]`.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`].
    pub fn maps<T: Real>(&self) -> Result<ArrayD<Complex<T>>> {
        let shape = [&[self.amplitudes.len()], &self.shape[..]].concat();
        self.render(&shape, |coil, position| {
            let wave = |&frequency: &Vector| Complex64::cis(TAU * dot(frequency, position));
            let waves = self.frequencies.iter().map(wave);
            waves
                .zip(&self.amplitudes[coil])
                .map(|(wave, a)| wave * a)
                .sum()
        })
    }

    /// What each coil receives along `trajectory`, of shape `[coils, samples]`. Unlike the
    /// transform, this is not periodic in k.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] unless the trajectory has a column per axis, or
    /// [`Error::OutOfMemory`].
    pub fn samples<T: Real>(&self, trajectory: &Trajectory) -> Result<Array2<Complex<T>>> {
        const SAMPLES_PER_TASK: usize = 256;
        trajectory.on_image(&self.shape)?;
        let shape = (self.amplitudes.len(), trajectory.len());
        let mut samples = Array2::from_shape_vec(shape, zeroed_vec(shape.0 * shape.1)?)
            .map_err(|error| Error::invalid("shape", format_args!("{shape:?}"), error))?;
        let pixels = self.shape.iter().product::<usize>() as f64;
        let tasks = samples.axis_chunks_iter_mut(ndarray::Axis(1), SAMPLES_PER_TASK);
        tasks
            .enumerate()
            .par_bridge()
            .for_each(|(task, mut samples)| {
                for (sample, coils) in (task * SAMPLES_PER_TASK..).zip(samples.columns_mut()) {
                    let k = self.cycles_per_fov(trajectory, sample);
                    // A plane wave in the sensitivity shifts the head's spectrum by its frequency.
                    let shifted = |&frequency| self.spectrum_at(difference(k, frequency)) * pixels;
                    let spectra: Vec<_> = self.frequencies.iter().map(shifted).collect();
                    for (value, amplitudes) in coils.into_iter().zip(&self.amplitudes) {
                        *value = narrowed(spectra.iter().zip(amplitudes).map(|(s, a)| s * a).sum());
                    }
                }
            });
        Ok(samples)
    }

    fn spectrum_at(&self, k: Vector) -> Complex64 {
        self.parts.iter().map(|part| part.spectrum_at(k)).sum()
    }

    fn cycles_per_fov(&self, trajectory: &Trajectory, sample: usize) -> Vector {
        let mut k = [0.0; 3];
        for (axis, k) in k[3 - self.shape.len()..].iter_mut().enumerate() {
            let per_unit = trajectory.cycles_per_unit(axis, self.shape[axis]);
            *k = per_unit * trajectory.points()[[sample, axis]];
        }
        k
    }

    /// An array of one or more images, from each image's index and each pixel's position.
    fn render<T: Real>(
        &self,
        shape: &[usize],
        value: impl Fn(usize, Vector) -> Complex64 + Sync,
    ) -> Result<ArrayD<Complex<T>>> {
        let mut values = zeroed_vec(shape.iter().product())?;
        values
            .par_iter_mut()
            .enumerate()
            .for_each(|(mut index, pixel)| {
                let mut position = [0.0; 3];
                for (position, &length) in position.iter_mut().rev().zip(self.shape.iter().rev()) {
                    *position = ((index % length) as f64 - (length / 2) as f64) / length as f64;
                    index /= length;
                }
                *pixel = narrowed(value(index, position));
            });
        shaped(shape, values)
    }
}

/// The product of [`PROFILE`] along the last `axes` axes, multiplied out into plane waves: the
/// frequency and the amplitude of each.
fn plane_waves(axes: usize) -> Vec<(Vector, f64)> {
    let mut waves = vec![([0.0; 3], 1.0)];
    for axis in 3 - axes..3 {
        let mut products = Vec::new();
        for (mut frequency, amplitude) in waves {
            for (cycles, factor) in PROFILE {
                frequency[axis] = cycles;
                products.push((frequency, amplitude * factor));
            }
        }
        waves = products;
    }
    waves
}
