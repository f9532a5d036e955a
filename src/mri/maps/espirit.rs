//! ESPIRiT (Uecker and others, 2014). As in PISCO (Lobos, Chan and Haldar, 2024), patches are round
//! and the eigenvectors are found on a coarse grid, since maps are smooth.

use std::ops::Range;

use super::MapSettings;
use super::patches::Patch;
use super::refine::MapSpectra;
use super::region::Region;
use super::resample::images;
use super::subspace::signal_projection;
use crate::mri::Array;
use crate::mri::eigen::Eigen;
use crate::mri::partition::CoilPartition;
use crate::{Complex, Device, Real, Result};

/// The longest axis of the coarse grid, by the number of axes.
const COARSE: [usize; 3] = [256, 64, 40];
/// The same for several sets of maps. Their eigenvectors change places within a few pixels, which interpolation
/// would blur. A volume has no memory for more.
const COARSE_FOR_SETS: [usize; 3] = [256, 96, 40];

impl MapSettings {
    pub(super) fn check_patches(&self, coils: usize) -> Result<()> {
        let points = Patch::new(&self.region(), &self.region(), self.kernel_radius).len();
        Eigen::check_size("the size of a patch over all coils", [coils, points])?;
        Ok(())
    }

    /// About the memory that an estimate takes, whatever the size of the image: four matrices across all
    /// patches in `f64`, and three across the coils at each pixel of the coarse grid.
    pub(in crate::mri) fn working_bytes<T: Real>(&self, coils: usize) -> u64 {
        let rows = coils * Patch::new(&self.region(), &self.region(), self.kernel_radius).len();
        let pixels: usize = self.coarse_shape(COARSE_FOR_SETS).iter().product();
        let subspace = 4 * rows.pow(2) * size_of::<Complex<f64>>();
        (subspace + 3 * coils.pow(2) * pixels * size_of::<Complex<T>>()) as u64
    }

    fn coarse_shape(&self, longest: [usize; 3]) -> Vec<usize> {
        self.capped(longest[self.shape.len() - 1].max(self.calibration))
    }

    /// There is at least one region.
    pub(super) fn espirit<T: Real>(
        &self,
        regions: &[Region],
        reference: &Array<T>,
        coils: &CoilPartition,
    ) -> Result<MapSpectra<T>> {
        let kernels = self.kernels(regions, coils, reference.device())?;
        let maps_on = |coarse: &[usize], settings: &Self| {
            let pixels = coils.part_of(coarse.iter().product());
            let matrices = pixel_matrices(&kernels, coarse, &pixels, coils.total())?;
            settings.eigenvector_maps(matrices, (coarse, pixels), regions, reference, coils)
        };
        let [coarse, finer] = [COARSE, COARSE_FOR_SETS].map(|longest| self.coarse_shape(longest));
        let mut maps = maps_on(&coarse, self)?;
        if maps.set_count() > 1 && finer != coarse {
            let mut settings = self.clone();
            settings.sets = Some(maps.set_count());
            maps.sets.clear();
            maps.sets = maps_on(&finer, &settings)?.sets;
        }
        Ok(maps)
    }

    /// `[coils², lags...]`: the spectra of the matrices across the coils.
    fn kernels<T: Real>(
        &self,
        regions: &[Region],
        coils: &CoilPartition,
        device: &Device,
    ) -> Result<Array<T>> {
        let count = coils.total();
        // The patch suits the largest region. One that is smaller than the patch adds nothing.
        let largest = regions.iter().max_by_key(|region| region.values.len());
        let lengths = largest.expect("there is a region").lengths();
        let patch = Patch::new(lengths, &self.region(), self.kernel_radius);
        // One set of maps spans little more than a patch's points, and two twice that. What is left is noise, and it is
        // white if the samples are the region.
        let is_white = count > 2 && regions.iter().all(|region| region.may_wrap);
        let of_noise = is_white.then(|| (4 * patch.len()).min(3 * count * patch.len() / 4));
        coils.once(device, &patch.spectra_shape(count), || {
            let parts = patch.in_regions(regions);
            let free_bytes = device.room(self.reproducible)?;
            let projection =
                signal_projection(&parts, self.threshold, of_noise, device, free_bytes)?;
            patch.spectra(projection)?.moved_to(device)
        })
    }
}

/// `[coils, coils, pixels]`, for some pixels of the `coarse` grid and `count` coils.
fn pixel_matrices<T: Real>(
    kernels: &Array<T>,
    coarse: &[usize],
    pixels: &Range<usize>,
    count: usize,
) -> Result<Array<T>> {
    let mut matrices = if pixels.len() == coarse.iter().product::<usize>() {
        images(kernels, coarse)?
    } else {
        // A row at a time, so that no rank holds the other ranks' pixels.
        let mut own = Array::zeros(kernels.device(), &[count * count, pixels.len()])?;
        for first in (0..count * count).step_by(count) {
            let row = images(&*kernels.slice(first..first + count)?, coarse)?;
            own.assign_columns(first, &row, pixels.start)?;
        }
        own
    };
    matrices.reshape(&[count, count, pixels.len()])?;
    Ok(matrices)
}
