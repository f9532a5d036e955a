//! The phase reference: one combination of the coils, in which maps are real and positive.
//!
//! Where a combination sees nothing, its phase is noise and winds round poles, and the images would
//! inherit both. The strongest combination is often that blind on the far side of a body, so the
//! reference is the one that sees all of the object most evenly.

use std::f64::consts::{PI, TAU};

use faer::{Mat, MatRef, Row, Scale};
use ndarray::{Dimension, indices};
use num_complex::Complex64;

use super::centre::Centre;
use crate::mri::Array;
use crate::mri::partition::CoilPartition;
use crate::scalar::widened;
use crate::{Device, Real, Result};

/// The pixels along each axis of a thumbnail, by the number of axes.
const THUMBNAIL: [usize; 3] = [16, 16, 10];
/// Pixels weaker than this share of the strongest count as background.
const BACKGROUND: f64 = 0.1;
/// A response below this counts as no worse, so that a pole which cannot be avoided decides nothing.
const LEAST_RESPONSE: f64 = 0.2;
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
    /// The direct Fourier sum of one sample from each central cell, under a Hann window.
    pub(in crate::mri) fn new<T: Real>(
        centre: &Centre,
        samples: &Array<T>,
        coils: &CoilPartition,
    ) -> Result<Self> {
        let lengths = centre.region_within(THUMBNAIL[centre.ndim() - 1]);
        let (picks, points): (Vec<_>, Vec<_>) = centre.cell_samples_within(&lengths).unzip();
        let values = coils.gather_at(samples, &picks, &Device::cpu())?;
        let scale = values.finite_norm("samples")?.max(f64::MIN_POSITIVE);
        let values = values.to_host()?;
        let values = Mat::from_fn(coils.total(), picks.len(), |coil, pick| {
            widened(values[[coil, pick]]) / scale
        });

        // For each axis, `[picks, pixels along it]`.
        let mut factors = Vec::new();
        for (axis, &length) in lengths.iter().enumerate() {
            factors.push(Mat::from_fn(picks.len(), length, |pick, pixel| {
                let cycles = points[pick][axis];
                let window = (PI * cycles / (length + 1) as f64).cos().powi(2);
                let position = (pixel as f64 - (length / 2) as f64) / length as f64;
                Complex64::from_polar(window, TAU * cycles * position)
            }));
        }
        let pixels: Vec<_> = indices(&lengths[..]).into_iter().collect();
        let waves = Mat::<Complex64>::from_fn(picks.len(), pixels.len(), |pick, pixel| {
            let axes = factors.iter().zip(pixels[pixel].slice());
            axes.map(|(factors, &at)| factors[(pick, at)]).product()
        });
        Ok(Self {
            pixels: values * waves,
            scale,
        })
    }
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
    let background = BACKGROUND * norms.iter().copied().fold(0.0, f64::max);
    if background == 0.0 {
        return reference;
    }
    // A pixel counts with |c|² / (|c|² + background²), and its unit vector is c / |c|.
    let weight = |norm: f64| norm * norm / (norm * norm + background * background);
    let total: f64 = norms.iter().copied().map(weight).sum();
    for _ in 0..ITERATIONS {
        let responses = &reference * &pixels;
        let pulls = Row::from_fn(norms.len(), |pixel| {
            let (response, norm) = (responses[pixel], norms[pixel]);
            let power = response.norm_sqr() + (LEAST_RESPONSE * norm).powi(2);
            response * weight(norm) / power.max(f64::MIN_POSITIVE)
        });
        let gradient = pulls * pixels.adjoint();
        reference = normalised(reference + Scale(Complex64::from(STEP / total)) * gradient);
    }
    reference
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
