//! The share of the central samples that a fit leaves unexplained, beyond their noise.

use super::nlinv;
use super::region::{RegionFitter, least_squares};
use super::resample::magnitudes;
use crate::linalg::Operator;
use crate::mri::partition::CoilPartition;
use crate::mri::{Array, CoilMatrix};
use crate::{Real, Result};

/// So many virtual coils show where a signal comes from.
const COILS: usize = 8;

/// The amplitude of the `residuals` that is not noise, over that of the `signals`. Noise is the same in all samples,
/// while what a model misses has the object's spectrum. So the weighted median of the power is subtracted.
pub(super) fn share_beyond_noise(residuals: &[f64], signals: &[f64], weights: &[f64]) -> f64 {
    let mut sorted: Vec<_> = residuals.iter().zip(weights).collect();
    sorted.sort_by(|a, b| a.0.total_cmp(b.0));
    let mut to_half = weights.iter().sum::<f64>() / 2.0;
    let median = sorted.into_iter().find(|&(_, weight)| {
        to_half -= weight;
        to_half <= 0.0
    });
    let noise = median.map_or(0.0, |(size, _)| size * size);
    let energy = |magnitudes: &[f64], floor: f64| -> f64 {
        let terms = magnitudes.iter().zip(weights);
        terms
            .map(|(size, weight)| weight * (size * size - floor))
            .sum()
    };
    (energy(residuals, noise).max(0.0) / energy(signals, 0.0).max(f64::MIN_POSITIVE)).sqrt()
}

impl<T: Real> RegionFitter<T> {
    /// By an image for each coil.
    pub fn unexplained_by_each_coil(
        &mut self,
        samples: &Array<T>,
        coils: &CoilPartition,
    ) -> Result<f64> {
        self.unexplained(samples, coils, |fitter, central| {
            let fit = fitter.data_term(central.entries())?;
            let projection = fit.back_project(central)?;
            let mut images = projection.zeros_like()?;
            least_squares(fit).solve_projected(&projection, &mut images)?;
            Ok(images)
        })
    }

    /// By one image times smooth maps, and whether that image spans the field of view along an axis off the grid.
    pub fn unexplained_by_one_image(
        &mut self,
        samples: &Array<T>,
        coils: &CoilPartition,
    ) -> Result<(f64, bool)> {
        let mut spanned = Vec::new();
        let share = self.unexplained(samples, coils, |fitter, central| {
            let mut fit = fitter.data_term(central.entries())?;
            let projection = fit.back_project(central)?;
            let images = nlinv::coil_images(fit.normal()?, projection)?;
            drop(fit);
            spanned = fitter.spanned_axes(&images, central)?;
            Ok(images)
        })?;
        let is_on_grid = self.centre().on_grid();
        let spans = spanned.into_iter().any(|axis| !is_on_grid[axis]);
        Ok((share, coils.any(spans)?))
    }

    /// The centre has samples.
    fn unexplained(
        &mut self,
        samples: &Array<T>,
        coils: &CoilPartition,
        solve: impl FnOnce(&mut Self, &Array<T>) -> Result<Array<T>>,
    ) -> Result<f64> {
        let mut central = coils.gather_at(samples, self.centre().samples(), samples.device())?;
        coils.value_once(|| {
            central.normalise()?;
            if central.entries() > COILS {
                central = CoilMatrix::compression(&central, COILS)?.apply(&central)?;
            }
            let images = solve(self, &central)?;
            let (nufft, weights) = self.transform_and_weights();
            let mut residual = central.zeros_like()?;
            Operator::forward_into(nufft, &images, &mut residual)?;
            residual.subtract(&central)?;
            let weights: Vec<_> = weights.to_host()?.into_iter().map(Into::into).collect();
            let (residuals, signals) = (magnitudes(&residual)?, magnitudes(&central)?);
            Ok(share_beyond_noise(&residuals, &signals, &weights))
        })
    }
}
