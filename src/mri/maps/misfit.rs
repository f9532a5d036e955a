//! How well coil maps explain a calibration region.

use super::MapSettings;
use super::refine::MapSpectra;
use super::region::Region;
use super::resample::{images, resized, spectra};
use crate::mri::partition::CoilPartition;
use crate::mri::{Array, root_sum_of_squares};
use crate::{Device, Ranks, Real, Result};

impl MapSettings {
    /// The part of the `regions`' signal that no image gives through these maps, as a share of their
    /// amplitude.
    ///
    /// For the coil images `c` of a region and maps `S`, that part is `c - S Sᴴ c`. Its spectrum is
    /// taken in the inner half of the region, where cutting k-space off does not show. Noise is flat
    /// there, while an error of the maps has the object's spectrum, so the median cell is subtracted.
    pub(in crate::mri) fn misfit<T: Real>(
        &self,
        maps: &MapSpectra<T>,
        regions: &[Region],
        device: &Device,
    ) -> Result<f64> {
        let grid = maps.grid();
        let coils = CoilPartition::even(&Ranks::single(), maps.coil_count());
        let maps = self.enlarge(maps, grid, &coils, device, device)?;
        let mut combined = Array::zeros(device, grid)?;
        let mut explained = maps.zeros_like()?;
        let (mut unexplained, mut signal) = (0.0, 0.0);
        for (region, scale) in regions.iter().zip(Region::relative_scales(regions)) {
            let values = region.upload::<T>(scale, device)?;
            let mut residual = images(&values, grid)?;
            combined.assign_merged(&maps, &residual)?;
            explained.assign_distributed(&maps, &combined)?;
            residual.axpy(-T::one(), &explained)?;

            let inner: Vec<_> = region.lengths().iter().map(|n| n.div_ceil(2)).collect();
            let cells = root_sum_of_squares(&resized(&spectra(&residual)?, &inner)?)?;
            // Neither transform is scaled.
            let energy = |&cell: &T| (cell.into() / combined.len() as f64).powi(2);
            let mut energies: Vec<_> = cells.to_host()?.iter().map(energy).collect();
            energies.sort_by(f64::total_cmp);
            let noise = energies[energies.len() / 2] * energies.len() as f64;
            unexplained += (energies.iter().sum::<f64>() - noise).max(0.0);
            signal += values.norm()?.into().powi(2);
        }
        Ok(if signal > 0.0 {
            (unexplained / signal).sqrt()
        } else {
            0.0
        })
    }
}
