//! The phase reference: one combination of the coils, in which maps are real and positive.
//!
//! Where a combination sees nothing, its phase is noise and winds round poles, and the images would
//! inherit both. The strongest combination is often that blind on the far side of a body, so the
//! reference is the one that sees all of the object most evenly.

use std::f64::consts::{PI, TAU};

use faer::{Mat, MatRef, Row, Scale};
use num_complex::Complex64;

use super::centre::Centre;
use crate::mri::Array;
use crate::mri::level::GOLDEN_RATIO;
use crate::mri::partition::CoilPartition;
use crate::scalar::widened;
use crate::{Device, Real, Result};

/// The pixels along each axis of a thumbnail, by the number of axes.
const THUMBNAIL: [usize; 3] = [16, 16, 8];
/// More samples would only take time.
const MAX_SAMPLES: f64 = 16384.0;
/// Pixels weaker than this share of the strongest count as background.
const BACKGROUND: f64 = 0.1;
/// A response below this counts as no worse, so that a pole which cannot be avoided decides nothing.
const MIN_RESPONSE: f64 = 0.2;
const POWER_ITERATIONS: usize = 2;
/// Of gradient ascent.
const ITERATIONS: usize = 20;
const STEP: f64 = 0.5;

/// Tiny images of all coils, on the host.
pub(crate) struct Thumbnail {
    /// `[coils, pixels]`, over `scale`.
    pixels: Mat<Complex64>,
    scale: f64,
}

impl Thumbnail {
    /// The inverse DFT of the central cells of k-space, under a Hann window.
    pub(in crate::mri) fn new<T: Real>(
        centre: &Centre,
        samples: &Array<T>,
        coils: &CoilPartition,
    ) -> Result<Self> {
        let lengths = centre.region_within(THUMBNAIL[centre.ndim() - 1]);
        let mut central: Vec<_> = centre.samples_within(&lengths).collect();
        // Multiples of the golden ratio thin the samples evenly, whatever their order.
        let share = MAX_SAMPLES / central.len() as f64;
        central.retain(|&(sample, _)| (sample as f64 * GOLDEN_RATIO).fract() < share);
        let (picks, points): (Vec<_>, Vec<_>) = central.into_iter().unzip();
        let values = coils.gather_at(samples, &picks, &Device::cpu())?;
        let scale = values.finite_norm("samples")?.max(f64::MIN_POSITIVE);
        let values = values.to_host()?;
        let values = Mat::from_fn(coils.total(), picks.len(), |coil, pick| {
            widened(values[[coil, pick]]) / scale
        });
        Ok(Self {
            pixels: cell_means(&values, &points, &lengths) * windowed_waves(&lengths),
            scale,
        })
    }
}

/// `[coils, cells]`: the mean of the `values` around each cell of a block of these `lengths`. Each counts
/// with its weight in linear interpolation, so the result changes smoothly with the `points`.
fn cell_means(values: &Mat<Complex64>, points: &[&[f64]], lengths: &[usize]) -> Mat<Complex64> {
    let mut sums = Mat::<Complex64>::zeros(values.nrows(), lengths.iter().product());
    let mut totals = vec![0.0; sums.ncols()];
    for (point, value) in points.iter().zip(values.col_iter()) {
        'corners: for corner in 0..1 << lengths.len() {
            let (mut cell, mut weight) = (0, 1.0);
            for (axis, &length) in lengths.iter().enumerate() {
                let position = point[axis] + (length / 2) as f64;
                let index = position.floor() + f64::from(corner >> axis & 1);
                if !(0.0..length as f64).contains(&index) {
                    continue 'corners;
                }
                cell = cell * length + index as usize;
                weight *= 1.0 - (position - index).abs();
            }
            totals[cell] += weight;
            for (sum, value) in sums.col_as_slice_mut(cell).iter_mut().zip(value.iter()) {
                *sum += value * weight;
            }
        }
    }
    // A cell with less than one sample stays that much fainter.
    let mean = |coil, cell| sums[(coil, cell)] / f64::max(totals[cell], 1.0);
    Mat::from_fn(sums.nrows(), sums.ncols(), mean)
}

/// `[cells, pixels]`: the inverse DFT of a block of these `lengths`, after a Hann window.
fn windowed_waves(lengths: &[usize]) -> Mat<Complex64> {
    let mut waves = Mat::ones(1, 1);
    for &length in lengths {
        let from_centre = |index: usize| index as f64 - (length / 2) as f64;
        let along_axis = Mat::from_fn(length, length, |cell, pixel| {
            let window = (PI * from_centre(cell) / (length + 1) as f64).cos().powi(2);
            Complex64::from_polar(
                window,
                TAU * from_centre(cell) * from_centre(pixel) / length as f64,
            )
        });
        waves = waves.kron(along_axis);
    }
    waves
}

/// The row `r` of norm 1 that maximises `Σ log(|r s|² + ε)` over the object's pixels, where `s` is the
/// unit vector of the coils there, after any `whitening`. There is at least one thumbnail.
pub(in crate::mri) fn phase_reference(
    thumbnails: &[Thumbnail],
    whitening: Option<MatRef<'_, Complex64>>,
) -> Row<Complex64> {
    let coils = thumbnails[0].pixels.nrows();
    let largest = thumbnails.iter().map(|one| one.scale).fold(0.0, f64::max);
    let each = thumbnails[0].pixels.ncols();
    let mut pixels = Mat::from_fn(coils, thumbnails.len() * each, |coil, pixel| {
        let thumbnail = &thumbnails[pixel / each];
        thumbnail.pixels[(coil, pixel % each)] * (thumbnail.scale / largest)
    });
    if let Some(whitening) = whitening {
        pixels = whitening * pixels;
    }

    // An eigenvector of the coils' covariance would jump at the least change if the array is symmetric,
    // and so would the images' phase. A few power iterations from a fixed, lopsided row do not.
    let mut reference = normalised(Row::from_fn(coils, |coil| (1.0 / (coil + 1) as f64).into()));
    for _ in 0..POWER_ITERATIONS {
        let stronger = &reference * &pixels * pixels.adjoint();
        if stronger.norm_l2() > 0.0 {
            reference = normalised(stronger);
        }
    }
    let norms: Vec<f64> = pixels.col_iter().map(|pixel| pixel.norm_l2()).collect();
    let weights: Vec<f64> = norms.chunks(each).flat_map(object_weights).collect();
    let total: f64 = weights.iter().sum();
    if total == 0.0 {
        return reference;
    }
    for _ in 0..ITERATIONS {
        let responses = &reference * &pixels;
        let pulls = Row::from_fn(norms.len(), |pixel| {
            let (response, norm) = (responses[pixel], norms[pixel]);
            let power = response.norm_sqr() + (MIN_RESPONSE * norm).powi(2);
            response * weights[pixel] / power.max(f64::MIN_POSITIVE)
        });
        let gradient = pulls * pixels.adjoint();
        reference = normalised(reference + Scale(Complex64::from(STEP / total)) * gradient);
    }
    reference
}

/// How much each pixel of one thumbnail counts, from the `norms` of their coil vectors: nothing in the
/// background, and in all of the object as much as the thumbnail is bright.
fn object_weights(norms: &[f64]) -> impl Iterator<Item = f64> {
    let brightest = norms.iter().copied().fold(0.0, f64::max);
    let background = (BACKGROUND * brightest).powi(2).max(f64::MIN_POSITIVE);
    let weight = move |norm: &f64| brightest * norm * norm / (norm * norm + background);
    norms.iter().map(weight)
}

fn normalised(row: Row<Complex64>) -> Row<Complex64> {
    Scale(Complex64::from(row.norm_l2().recip())) * row
}

#[test]
fn the_reference_also_sees_what_a_weak_coil_alone_sees() {
    // One coil sees three pixels brightly, and the other the fourth.
    let values = [[3.0, 3.0, 3.0, 0.1], [0.1, 0.1, 0.1, 1.0]];
    let thumbnail = Thumbnail {
        pixels: Mat::from_fn(2, 4, |coil, pixel| values[coil][pixel].into()),
        scale: 1.0,
    };
    let reference = phase_reference(&[thumbnail], None);
    assert!(
        reference.iter().all(|share| share.norm() > 0.4),
        "{reference:?}"
    );
}
