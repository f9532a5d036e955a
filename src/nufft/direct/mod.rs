//! The transform as a direct sum in `f64`: the reference that tolerances are measured against.
//!
//! ```text
//! forward   y[m] = Σₙ x[n] · exp(-i k[m] · (n - ⌊N/2⌋))
//! adjoint   x[n] = Σₘ y[m] · exp(+i k[m] · (n - ⌊N/2⌋))
//! ```
//!
//! It runs on the host's threads and takes time in proportion to pixels × samples. Its error is
//! about 1e-15 however long an axis is and however many terms meet.

mod pixels;
mod type3;

use std::f64::consts::TAU;
use std::ops::Range;

use ndarray::{ArrayD, ArrayRef, Dimension};
use num_complex::{Complex, Complex64};
pub use pixels::adjoint_at;
use rayon::prelude::*;
pub use type3::{type3_adjoint, type3_forward};

use super::trajectory::{Coordinates, Trajectory};
use crate::array::shaped;
use crate::cpu::zeroed_vec;
use crate::error::bounded_product;
use crate::{Error, Real, Result, scalar};

/// The most terms that are added one after another.
const PLAIN_TERMS: usize = 16;

/// The adjoint gives each task about this many pixels: enough to pay for its sines and cosines.
const SLAB_PIXELS: usize = 2048;

/// The samples of `images`. Shape `[batch, shape...]` gives `[batch, samples]`, and `shape` alone
/// gives `[samples]`.
///
/// ```
/// use larmor::{Complex, Trajectory, Units, direct, ndarray::array};
///
/// let k = Trajectory::new(&array![[0.25]], Units::CyclesPerPixel)?;
/// let image = array![0.0f32, 0.0, 1.0].mapv(Complex::from);
/// let samples = direct::forward(&[3], &k, &image)?;
/// assert!((samples[0] + Complex::i()).norm() < 1e-15);
/// # Ok::<(), larmor::Error>(())
/// ```
///
/// # Errors
/// [`Error::InvalidArgument`] unless `shape` has one positive length per trajectory column;
/// [`Error::ShapeMismatch`] for other `images`; [`Error::TooLarge`] or [`Error::OutOfMemory`].
pub fn forward<T: Real, D: Dimension>(
    shape: &[usize],
    trajectory: &Trajectory,
    images: &ArrayRef<Complex<T>, D>,
) -> Result<ArrayD<Complex64>> {
    let coordinates = trajectory.on_image(shape)?;
    let batch = batch_axis("images", images.shape(), shape)?;
    let mut samples = zeros(&[batch, &[trajectory.len()]].concat())?;
    let images = widened(images)?;
    if samples.is_empty() {
        return Ok(samples);
    }
    let pixels = shape.iter().product();
    let coils = images.len() / pixels;
    let ranges: Vec<_> = shape.iter().map(|&length| 0..length).collect();
    let mut by_sample = zeroed_vec::<Complex64>(samples.len())?;
    by_sample
        .par_chunks_mut(coils)
        .enumerate()
        .try_for_each_init(
            || None,
            |kept, (sample, values)| -> Result<()> {
                let wave = match kept {
                    Some(wave) => wave,
                    None => kept.insert(Wave::new(&coordinates, shape, &ranges)?),
                };
                let factors = wave.factors(sample, -1.0);
                for (value, image) in values.iter_mut().zip(images.chunks(pixels)) {
                    *value = contract(image, factors);
                }
                Ok(())
            },
        )?;
    let by_coil = (0..coils).flat_map(|coil| by_sample[coil..].iter().step_by(coils));
    for (to, from) in samples.iter_mut().zip(by_coil) {
        *to = *from;
    }
    Ok(samples)
}

/// The conjugate transpose of [`forward`]. Shape `[batch, samples]` gives `[batch, shape...]`, and
/// `[samples]` gives `shape` alone.
///
/// ```
/// use larmor::{Complex, Trajectory, Units, direct, ndarray::array};
///
/// let k = Trajectory::new(&array![[0.25]], Units::CyclesPerPixel)?;
/// let image = direct::adjoint(&[3], &k, &array![Complex::<f32>::ONE])?;
/// assert!((image[2] - Complex::i()).norm() < 1e-15);
/// # Ok::<(), larmor::Error>(())
/// ```
///
/// # Errors
/// As for [`forward`].
pub fn adjoint<T: Real, D: Dimension>(
    shape: &[usize],
    trajectory: &Trajectory,
    samples: &ArrayRef<Complex<T>, D>,
) -> Result<ArrayD<Complex64>> {
    let coordinates = trajectory.on_image(shape)?;
    let batch = batch_axis("samples", samples.shape(), &[trajectory.len()])?;
    let mut images = zeros(&[batch, shape].concat())?;
    let samples = widened(samples)?;
    let Some(all_pixels) = images.as_slice_mut().filter(|_| !samples.is_empty()) else {
        return Ok(images);
    };
    let plane: usize = shape[1..].iter().product();
    let planes = SLAB_PIXELS.div_ceil(plane);
    let coils = all_pixels.par_chunks_mut(shape[0] * plane);
    coils
        .zip(samples.par_chunks(trajectory.len()))
        .try_for_each(|(image, values)| {
            let slabs = image.par_chunks_mut(planes * plane).enumerate();
            slabs.try_for_each(|(index, slab)| {
                let mut ranges: Vec<_> = shape.iter().map(|&length| 0..length).collect();
                ranges[0] = index * planes..index * planes + slab.len() / plane;
                superpose(Wave::new(&coordinates, shape, &ranges)?, values, slab)
            })
        })?;
    Ok(images)
}

/// What precedes `item` in `actual`: one length, or none.
fn batch_axis<'a>(name: &'static str, actual: &'a [usize], item: &[usize]) -> Result<&'a [usize]> {
    let batch = if actual.len() > item.len() {
        &actual[..1]
    } else {
        &[]
    };
    if actual[batch.len()..] == *item {
        Ok(batch)
    } else {
        Err(Error::shape(name, actual, &[batch, item].concat()))
    }
}

fn zeros(shape: &[usize]) -> Result<ArrayD<Complex64>> {
    let limit = isize::MAX as usize / size_of::<Complex64>();
    let lengths = shape.iter().map(|&length| length.max(1));
    bounded_product("the number of elements", lengths, limit)?;
    shaped(shape, zeroed_vec(shape.iter().product())?)
}

fn widened<T: Real, D: Dimension>(values: &ArrayRef<Complex<T>, D>) -> Result<Vec<Complex64>> {
    let mut wide = zeroed_vec(values.len())?;
    for (to, &from) in wide.iter_mut().zip(values) {
        *to = scalar::widened(from);
    }
    Ok(wide)
}

/// One sample's plane wave over a box of pixels, as one factor per axis.
struct Wave<'a> {
    coordinates: &'a Coordinates<'a>,
    /// Where the box starts, counted from the image's centre.
    corner: Vec<f64>,
    factors: Vec<Vec<Complex64>>,
}

impl<'a> Wave<'a> {
    fn new(on: &'a Coordinates<'a>, shape: &[usize], ranges: &[Range<usize>]) -> Result<Self> {
        let corner = ranges
            .iter()
            .zip(shape)
            .map(|(range, n)| range.start as f64 - (n / 2) as f64);
        let factors = ranges.iter().map(|range| zeroed_vec(range.len()));
        Ok(Self {
            coordinates: on,
            corner: corner.collect(),
            factors: factors.collect::<Result<_>>()?,
        })
    }

    /// Each entry is a coarse times a fine phase, both reduced exactly. That takes 2√N sines, and
    /// unlike a recurrence it does not drift.
    fn factors(&mut self, sample: usize, sign: f64) -> &[Vec<Complex64>] {
        for (axis, (factor, corner)) in self.factors.iter_mut().zip(&self.corner).enumerate() {
            let turns = self.coordinates.turns(sample, axis);
            let phase = |pixels: f64| Complex64::cis(sign * TAU * turns.times(pixels).1);
            let step = factor.len().isqrt();
            let (fine, rest) = factor.split_at_mut(step);
            for (offset, entry) in fine.iter_mut().enumerate() {
                *entry = phase(offset as f64);
            }
            for (index, run) in rest.chunks_mut(step).enumerate() {
                let coarse = phase(corner + ((index + 1) * step) as f64);
                for (entry, fine) in run.iter_mut().zip(&*fine) {
                    *entry = coarse * fine;
                }
            }
            let coarse = phase(*corner);
            for entry in fine.iter_mut() {
                *entry *= coarse;
            }
        }
        &self.factors
    }
}

/// The sum of `image` times the outer product of `factors`.
fn contract(image: &[Complex64], factors: &[Vec<Complex64>]) -> Complex64 {
    let (first, rest) = (&factors[0], &factors[1..]);
    let stride = image.len() / first.len();
    let inner = |n: usize| contract(&image[n * stride..][..stride], rest);
    match rest {
        [] => dot(first, image),
        _ => pairwise(0..first.len(), &|n| first[n] * inner(n)),
    }
}

/// As [`pairwise`] for products, with several sums side by side so that none waits for its last term.
fn dot(a: &[Complex64], b: &[Complex64]) -> Complex64 {
    if a.len() > PLAIN_TERMS {
        let middle = a.len() / 2;
        return dot(&a[..middle], &b[..middle]) + dot(&a[middle..], &b[middle..]);
    }
    let (mut plain, mut crossed) = ([0.0; 2], [0.0; 2]);
    for (a, b) in a.iter().zip(b) {
        plain = [plain[0] + a.re * b.re, plain[1] + a.im * b.im];
        crossed = [crossed[0] + a.re * b.im, crossed[1] + a.im * b.re];
    }
    Complex64::new(plain[0] - plain[1], crossed[0] + crossed[1])
}

fn pairwise(range: Range<usize>, term: &impl Fn(usize) -> Complex64) -> Complex64 {
    if range.len() <= PLAIN_TERMS {
        return range.fold(Complex64::ZERO, |sum, n| sum + term(n));
    }
    let middle = range.start.midpoint(range.end);
    pairwise(range.start..middle, term) + pairwise(middle..range.end, term)
}

/// Adds every sample's wave to `slab`: plainly in short runs, and the runs with Knuth's two-sum.
fn superpose(mut wave: Wave<'_>, values: &[Complex64], slab: &mut [Complex64]) -> Result<()> {
    let mut run = zeroed_vec::<Complex64>(slab.len())?;
    let mut lost = zeroed_vec::<Complex64>(slab.len())?;
    for (index, values) in values.chunks(PLAIN_TERMS).enumerate() {
        for (sample, &value) in (index * PLAIN_TERMS..).zip(values) {
            add_outer_product(value, wave.factors(sample, 1.0), &mut run);
        }
        for ((total, lost), run) in slab.iter_mut().zip(&mut lost).zip(&mut run) {
            let (before, term) = (*total, std::mem::take(run));
            *total += term;
            let term_part = *total - before;
            *lost += (before - (*total - term_part)) + (term - term_part);
        }
    }
    for (total, lost) in slab.iter_mut().zip(lost) {
        *total += lost;
    }
    Ok(())
}

fn add_outer_product(scale: Complex64, factors: &[Vec<Complex64>], to: &mut [Complex64]) {
    let (first, rest) = (&factors[0], &factors[1..]);
    if rest.is_empty() {
        for (to, entry) in to.iter_mut().zip(first) {
            // Complex `+=` is a call here unless the linker optimises.
            let term = scale * entry;
            (to.re, to.im) = (to.re + term.re, to.im + term.im);
        }
        return;
    }
    for (to, entry) in to.chunks_mut(to.len() / first.len()).zip(first) {
        add_outer_product(scale * entry, rest, to);
    }
}
