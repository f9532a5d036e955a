//! From the maps' small spectra to their full size, as many coils at a time as fit.

use super::MapSettings;
use super::resample::{images, plan};
use crate::array::Feed;
use crate::mri::Array;
use crate::mri::gridding::{RootSumOfSquares, root_sum_of_squares};
use crate::mri::partition::CoilPartition;
use crate::{Anchor, Complex, Device, Real, Result};

/// A coil takes its image, a grid and perhaps twice that in scratch, and leaves room for all else.
const IMAGES_PER_COIL: u64 = 10;

/// Estimated maps in a form that takes little memory. They are smooth, so their spectra are small.
pub(in crate::mri) struct MapSpectra<T> {
    /// `[coils, grid...]`, of maps that are not yet normalised.
    pub(super) maps: Array<T>,
    /// `[1, grid...]`, of ESPIRiT's eigenvalues.
    pub(super) eigenvalues: Option<Array<T>>,
}

impl<T> MapSpectra<T> {
    pub(super) fn coil_count(&self) -> usize {
        self.maps.entries()
    }

    pub(super) fn grid(&self) -> &[usize] {
        self.maps.entry_shape()
    }
}

impl MapSettings {
    /// This rank's maps in `shape`, computed on `device` and kept at `home`. Their root sum of squares
    /// is 1, or 0 where the eigenvalue is below the crop.
    pub(in crate::mri) fn enlarge<T: Real>(
        &self,
        spectra: &MapSpectra<T>,
        shape: &[usize],
        coils: &CoilPartition,
        device: &Device,
        home: &Device,
    ) -> Result<Array<T>> {
        let mut inside = None;
        if let Some(eigenvalues) = &spectra.eigenvalues {
            let eigenvalues = eigenvalues.view().moved_to(device)?;
            let mut excess = root_sum_of_squares(&images(&eigenvalues, shape)?)?;
            excess.shrink_magnitudes(T::rounded(self.crop))?;
            inside = Some(excess);
        }
        let mut maps = Array::zeros(home, &[&[coils.own().len()], shape].concat())?;

        let coil_bytes = IMAGES_PER_COIL * (maps.entry_len() * size_of::<Complex<T>>()) as u64;
        let fitting = device.room(self.reproducible)?.min(device.most_bytes()) / coil_bytes;
        let own = spectra.maps.slice(coils.own())?;
        let group_size = (fitting as usize).min(own.entries()).max(1);
        let feed = Feed::new(own, device, group_size)?;
        let mut group = Array::zeros(device, &[&[feed.group()], shape].concat())?;
        let fft = plan(&group)?;
        let interpolate = |index: usize, group: &mut Array<T>| {
            feed.lend(index, |small| group.assign_resized(small, Anchor::Centre))?;
            fft.adjoint_in_place(group)?;
            match &inside {
                Some(inside) => group.multiply(inside),
                None => Ok(()),
            }
        };

        let mut sum = RootSumOfSquares::new(device, shape)?;
        for index in 0..feed.groups() {
            interpolate(index, &mut group)?;
            sum.add(&group)?;
        }
        let sensitivity = sum.finish(coils)?;
        for index in (0..feed.groups()).rev() {
            // The last group is still there, and the others cost less to repeat than to fetch.
            if index + 1 < feed.groups() {
                interpolate(index, &mut group)?;
            }
            group.divide_or_zero(&sensitivity)?;
            maps.set_group(&group, index)?;
        }
        Ok(maps)
    }
}
