//! From the maps' small spectra to their full size, as many coils at a time as fit.

use super::MapSettings;
use super::resample::images;
use crate::array::Feed;
use crate::mri::Array;
use crate::mri::gridding::{RootSumOfSquares, root_sum_of_squares};
use crate::mri::partition::CoilPartition;
use crate::mri::sets::one_set_cannot_serve;
use crate::{Complex, Device, Real, Result};

/// A coil takes its image and two more on the way there, and leaves room for all else.
const IMAGES_PER_COIL: u64 = 10;

/// A later set is zero where its eigenvalue is below this. Elsewhere it would only add unknowns.
const LATER_CROP: f64 = 0.7;

/// Estimated maps in a form that takes little memory. They are smooth, so their spectra are small.
pub(in crate::mri) struct MapSpectra<T> {
    /// At least one.
    pub(super) sets: Vec<MapSet<T>>,
    /// Whether a second set that nobody asked for does more than help a little.
    pub needs_two_sets: bool,
}

pub(super) struct MapSet<T> {
    /// `[coils, grid...]`, of maps that are not yet normalised.
    pub maps: Array<T>,
    /// `[1, grid...]`, of ESPIRiT's eigenvalues.
    pub eigenvalues: Option<Array<T>>,
}

impl<T> MapSpectra<T> {
    /// For a caller who expects one set.
    pub fn into_first_set(mut self) -> Result<Self> {
        if self.needs_two_sets {
            return Err(one_set_cannot_serve());
        }
        self.sets.truncate(1);
        Ok(self)
    }

    pub fn set_count(&self) -> usize {
        self.sets.len()
    }
}

impl MapSettings {
    /// This rank's maps, computed on `device` and kept at `home`: `[coils, shape...]` for one set, and else
    /// `[coils, sets, shape...]`.
    pub(in crate::mri) fn enlarge<T: Real>(
        &self,
        spectra: &MapSpectra<T>,
        coils: &CoilPartition,
        device: &Device,
        home: &Device,
    ) -> Result<Array<T>> {
        let mut sets = self.enlarge_each(spectra, &self.shape, coils, [device, home])?;
        if sets.len() == 1 {
            return Ok(sets.remove(0));
        }
        let shape = [&[coils.own().len(), sets.len()], &self.shape[..]].concat();
        let mut all = Array::zeros(home, &shape)?;
        for (set, maps) in sets.into_iter().enumerate() {
            all.set_columns(&maps, set * maps.entry_len())?;
        }
        Ok(all)
    }

    /// The same as an array for each set, in any `shape`.
    pub(super) fn enlarge_each<T: Real>(
        &self,
        spectra: &MapSpectra<T>,
        shape: &[usize],
        coils: &CoilPartition,
        devices: [&Device; 2],
    ) -> Result<Vec<Array<T>>> {
        let mut sets = Vec::new();
        for set in &spectra.sets {
            sets.push(self.enlarge_set(set, &sets, shape, coils, devices)?);
        }
        Ok(sets)
    }

    /// Its root sum of squares is 1, or 0 where it is cropped. It is made orthogonal to the `earlier` sets again,
    /// since interpolation mixes eigenvectors where they change places.
    fn enlarge_set<T: Real>(
        &self,
        spectra: &MapSet<T>,
        earlier: &[Array<T>],
        shape: &[usize],
        coils: &CoilPartition,
        [device, home]: [&Device; 2],
    ) -> Result<Array<T>> {
        let crop = if earlier.is_empty() {
            self.crop
        } else {
            self.crop.max(LATER_CROP)
        };
        let mut inside = None;
        if let Some(eigenvalues) = spectra.eigenvalues.as_ref().filter(|_| crop > 0.0) {
            let eigenvalues = eigenvalues.view().moved_to(device)?;
            let mut excess = root_sum_of_squares(&images(&eigenvalues, shape)?)?;
            excess.shrink_magnitudes(T::rounded(crop))?;
            inside = Some(excess);
        }

        let images_per_coil = IMAGES_PER_COIL + 3 * earlier.len() as u64;
        let image_bytes = (shape.iter().product::<usize>() * size_of::<Complex<T>>()) as u64;
        let result_bytes = if home == device {
            coils.own().len() as u64 * image_bytes
        } else {
            0
        };
        let room = device.room(self.reproducible)?.saturating_sub(result_bytes);
        let fitting = room.min(device.most_bytes()) / (images_per_coil * image_bytes);
        let own = spectra.maps.slice(coils.own())?;
        let group_size = (fitting as usize).min(own.entries()).max(1);
        let feed = Feed::new(own, device, group_size)?;
        // Less each earlier set times its overlap with this one.
        let interpolated = |index: usize, overlaps: &[(Feed<'_, _>, Array<T>)]| {
            let mut group = feed.lend(index, |small| images(small, shape))?;
            if let Some(inside) = &inside {
                group.multiply(inside)?;
            }
            for (other, overlap) in overlaps {
                let mut part = group.zeros_like()?;
                other.lend(index, |other| part.assign_distributed(other, overlap))?;
                group.subtract(&part)?;
            }
            Result::Ok(group)
        };

        let mut overlaps = Vec::new();
        for other in earlier {
            let other = Feed::new(other, device, group_size)?;
            let mut overlap = Array::zeros(device, shape)?;
            let mut term = overlap.zeros_like()?;
            for index in 0..feed.groups() {
                let group = interpolated(index, &[])?;
                other.lend(index, |other| term.assign_merged(other, &group))?;
                overlap.add(&term)?;
            }
            coils.sum(&mut overlap)?;
            overlaps.push((other, overlap));
        }

        let (mut sum, mut last) = (RootSumOfSquares::new(device, shape)?, None);
        for index in 0..feed.groups() {
            drop(last.take());
            sum.add(last.insert(interpolated(index, &overlaps)?))?;
        }
        let sensitivity = sum.finish(coils)?;
        if let Some(mut all) = last.take_if(|_| feed.groups() == 1) {
            all.divide_or_zero(&sensitivity)?;
            return all.moved_to(home);
        }
        let mut maps = Array::zeros(home, &[&[coils.own().len()], shape].concat())?;
        for index in (0..feed.groups()).rev() {
            // The last group is still there, and the others cost less to repeat than to fetch.
            let mut group = match last.take() {
                Some(group) => group,
                None => interpolated(index, &overlaps)?,
            };
            group.divide_or_zero(&sensitivity)?;
            maps.set_group(&group, index)?;
        }
        Ok(maps)
    }
}
