//! The adjoint at chosen pixels. A sine for each sample and pixel would take minutes, so a phase
//! factor is a product of tabulated powers, one for each digit of the pixel's coordinates.

use std::array::from_fn;
use std::f64::consts::TAU;

use ndarray::{Array1, ArrayRef1};
use num_complex::Complex;
use rayon::prelude::*;

use crate::error::bounded_product;
use crate::scalar::widened;
use crate::{Error, Real, Result, Trajectory};

/// Samples that are summed side by side.
const LANES: usize = 8;
/// A pixel's coordinates are split into digits of this base, to keep the tables of powers short.
const BASE: usize = 256;

/// A complex number for each lane, with the parts apart so that products vectorise.
#[derive(Clone, Copy, Default)]
struct Lanes {
    re: [f64; LANES],
    im: [f64; LANES],
}

impl Lanes {
    fn new(value: impl FnMut(usize) -> Complex<f64>) -> Self {
        let values: [_; LANES] = from_fn(value);
        Self {
            re: values.map(|z| z.re),
            im: values.map(|z| z.im),
        }
    }

    #[inline(always)]
    fn times(self, other: &Self) -> Self {
        Self {
            re: from_fn(|l| self.re[l] * other.re[l] - self.im[l] * other.im[l]),
            im: from_fn(|l| self.re[l] * other.im[l] + self.im[l] * other.re[l]),
        }
    }

    fn sum(self) -> Complex<f64> {
        Complex::new(self.re.iter().sum(), self.im.iter().sum())
    }
}

/// One digit of the coordinate along an axis.
struct Digit {
    axis: usize,
    /// A power of [`BASE`].
    place: usize,
    /// How many it takes on.
    values: usize,
}

impl Digit {
    /// At least one for each axis.
    fn all_of(shape: &[usize]) -> Vec<Self> {
        let of_axis = |(axis, &length): (usize, &usize)| {
            let places = (0..).map(|power| BASE.pow(power));
            places
                .take_while(move |&place| place < length.max(2))
                .map(move |place| Self {
                    axis,
                    place,
                    values: length.div_ceil(place).min(BASE),
                })
        };
        shape.iter().enumerate().flat_map(of_axis).collect()
    }

    /// Its value at a row-major index.
    fn of(&self, pixel: usize, shape: &[usize]) -> usize {
        let stride: usize = shape[self.axis + 1..].iter().product();
        pixel / stride % shape[self.axis] / self.place % BASE
    }
}

/// The [`adjoint`](super::adjoint) of one coil's samples at some pixels, given by their row-major
/// indices. This checks a large transform in seconds, and errs by about 1e-14.
///
/// ```
/// use larmor::{Complex, Trajectory, Units, direct, ndarray::array};
///
/// let k = Trajectory::new(&array![[0.25]], Units::CyclesPerPixel)?;
/// let pixels = direct::adjoint_at(&[2_000_000], &k, &array![Complex::<f32>::ONE], &[1_000_001])?;
/// assert!((pixels[0] - Complex::i()).norm() < 1e-13);
/// # Ok::<(), larmor::Error>(())
/// ```
///
/// # Errors
/// As for [`forward`](super::forward), and [`Error::InvalidArgument`] for a pixel outside the image.
pub fn adjoint_at<T: Real>(
    shape: &[usize],
    trajectory: &Trajectory,
    samples: &ArrayRef1<Complex<T>>,
    pixels: &[usize],
) -> Result<Array1<Complex<f64>>> {
    let (coordinates, count) = (trajectory.on_image(shape)?, trajectory.len());
    let size = bounded_product("the number of pixels", shape.iter().copied(), 1 << 48)?;
    if samples.len() != count {
        return Err(Error::shape("samples", samples.shape(), &[count]));
    }
    if let Some(pixel) = pixels.iter().find(|&&pixel| pixel >= size) {
        return Err(Error::invalid(
            "pixels",
            pixel,
            format_args!("below {size}"),
        ));
    }
    let digits = Digit::all_of(shape);
    // For each pixel and digit, where its power lies among the tables.
    let entries: Vec<_> = pixels
        .iter()
        .flat_map(|&pixel| {
            digits
                .iter()
                .enumerate()
                .map(move |(table, digit)| table * BASE + digit.of(pixel, shape))
        })
        .collect();

    let zeros = || vec![Complex::ZERO; pixels.len()];
    let workspace = || (zeros(), vec![Lanes::default(); digits.len() * BASE]);
    let sums = (0..count)
        .into_par_iter()
        .step_by(LANES)
        .fold(workspace, |(mut sums, mut powers), first| {
            let factor = |lane: usize, axis: usize, cells: f64| {
                let turns = coordinates.turns((first + lane).min(count - 1), axis);
                Complex::cis(TAU * turns.times(cells).1)
            };
            for (digit, table) in digits.iter().zip(powers.chunks_mut(BASE)) {
                let step = Lanes::new(|lane| factor(lane, digit.axis, digit.place as f64));
                let mut power = Lanes::new(|_| Complex::ONE);
                for entry in &mut table[..digit.values] {
                    *entry = power;
                    power = power.times(&step);
                }
            }
            let corner = Lanes::new(|lane| {
                let value = samples
                    .get(first + lane)
                    .copied()
                    .map_or(Complex::ZERO, widened);
                let centring = |axis: usize| factor(lane, axis, -((shape[axis] / 2) as f64));
                value * (0..shape.len()).map(centring).product::<Complex<f64>>()
            });
            for (sum, entries) in sums.iter_mut().zip(entries.chunks(digits.len())) {
                *sum += entries
                    .iter()
                    .fold(corner, |term, &at| term.times(&powers[at]))
                    .sum();
            }
            (sums, powers)
        })
        .map(|(sums, _)| sums)
        .reduce(zeros, |a, b| a.iter().zip(b).map(|(a, b)| a + b).collect());
    Ok(sums.into())
}
