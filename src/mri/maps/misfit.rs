//! How well coil maps explain a calibration region.

use super::MapSettings;
use super::eigenvectors::SIGNAL;
use super::refine::MapSpectra;
use super::region::Region;
use super::resample::{images, magnitudes, spectra, windowed};
use crate::mri::Array;
use crate::mri::partition::CoilPartition;
use crate::{Device, Real, Result};

/// In root mean squares: noise stays below this in all pixels of a blurred image.
const NOISE_PEAK: f64 = 3.0;

/// Maps with a smaller misfit still fit.
const MAX_MISFIT: f64 = 0.02;

/// The signal that no image gives through some maps, as shares of a region's amplitude. Noise does not count.
#[derive(Clone, Copy)]
pub(in crate::mri) struct Misfit {
    /// For the region's coil images `c` and the maps `S`, the norm of `c - S Sᴴ c`. Its spectrum is taken
    /// in the inner half of the region, where cutting k-space off does not show. Noise is flat there,
    /// while an error of the maps has the object's spectrum, so the median cell is subtracted.
    unexplained: f64,
    /// The brightest blurred pixel of that, where the maps' own data had no signal. This shows small objects,
    /// whose spectrum is as flat as noise.
    missed: f64,
}

impl Misfit {
    pub fn is_large(self) -> bool {
        self.unexplained.max(self.missed) > MAX_MISFIT
    }

    /// Whether other maps clearly cure what is large in this one. Even the best maps miss the blurred
    /// rim of a small object, so that measure cannot fall as far.
    pub fn is_cured_by(self, other: Self) -> bool {
        let falls =
            |before: f64, after: f64, share: f64| before > MAX_MISFIT && after <= share * before;
        falls(self.unexplained, other.unexplained, 0.5) || falls(self.missed, other.missed, 0.8)
    }
}

fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 {
        part.max(0.0) / whole
    } else {
        0.0
    }
}

impl MapSettings {
    /// Of `maps` over all `regions`.
    pub(in crate::mri) fn misfit<T: Real>(
        &self,
        maps: &MapSpectra<T>,
        regions: &[Region],
        device: &Device,
    ) -> Result<Misfit> {
        let first = &maps.sets[0];
        let grid = first.maps.entry_shape();
        let coils = CoilPartition::undivided(first.maps.entries());
        let sets = self.enlarge_each(maps, grid, &coils, [device; 2])?;
        let eigenvalues = match &first.eigenvalues {
            Some(eigenvalues) => magnitudes(&images(eigenvalues, grid)?)?,
            None => Vec::new(),
        };
        let mut combined = Array::zeros(device, grid)?;
        let mut explained = sets[0].zeros_like()?;
        let mut subtract_explained = |images: &mut Array<T>| {
            sets.iter().try_for_each(|maps| {
                combined.assign_merged(maps, images)?;
                explained.assign_distributed(maps, &combined)?;
                images.subtract(&explained)
            })
        };
        let (mut unexplained, mut energy) = (0.0, 0.0);
        let (mut brightest_lost, mut brightest) = (0f64, 0f64);
        for (region, scale) in regions.iter().zip(Region::relative_scales(regions)) {
            let values = region.upload::<T>(scale, device)?;
            let mut residual = images(&values, grid)?;
            subtract_explained(&mut residual)?;
            let inner: Vec<_> = region.lengths().iter().map(|n| n.div_ceil(2)).collect();
            let mut cells = magnitudes(&spectra(&residual, &inner)?)?;
            // Neither transform is scaled.
            for cell in &mut cells {
                *cell /= residual.entry_len() as f64;
            }
            cells.sort_by(f64::total_cmp);
            let noise = cells[cells.len() / 2];
            let excess = cells.iter().map(|cell| cell * cell - noise * noise);
            unexplained += excess.sum::<f64>().max(0.0);
            energy += values.norm()?.into().powi(2);

            // A Hann window passes 3/8 of the noise's power along each axis.
            let passed = region.lengths().iter().map(|&n| 3.0 / 8.0 * n as f64);
            let noise_peak = NOISE_PEAK * noise * passed.product::<f64>().sqrt();
            let mut blurred = images(&windowed(&values, &self.shape)?, grid)?;
            brightest = magnitudes(&blurred)?.into_iter().fold(brightest, f64::max);
            subtract_explained(&mut blurred)?;
            for (pixel, &eigenvalue) in magnitudes(&blurred)?.into_iter().zip(&eigenvalues) {
                if eigenvalue < SIGNAL {
                    brightest_lost = brightest_lost.max(pixel - noise_peak);
                }
            }
        }
        Ok(Misfit {
            unexplained: share(unexplained, energy).sqrt(),
            missed: share(brightest_lost, brightest),
        })
    }
}
