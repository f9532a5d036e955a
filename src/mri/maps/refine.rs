//! From the maps' small spectra to their full size, as many coils at a time as fit.

use super::MapEstimator;
use super::resample::{images, plan};
use crate::array::Feed;
use crate::mri::Array;
use crate::mri::gridding::{RootSumOfSquares, root_sum_of_squares};
use crate::mri::share::Share;
use crate::{Anchor, Complex, Device, Real, Result};

/// A coil takes its image, a grid and perhaps twice that in scratch, and leaves room for all else.
const IMAGES_PER_COIL: u64 = 10;

impl MapEstimator<'_> {
    /// This rank's maps, at `home`. After those of all coils, `spectra` may have that of the eigenvalues.
    pub(super) fn refine<T: Real>(
        &self,
        spectra: &Array<T>,
        coils: &Share,
        home: &Device,
    ) -> Result<Array<T>> {
        let (device, shape) = (spectra.device(), &self.shape[..]);
        let crop = || {
            let eigenvalues = spectra.sliced(coils.total..coils.total + 1)?;
            let mut kept = root_sum_of_squares(&images(&eigenvalues, shape)?)?;
            kept.shrink_magnitudes(T::rounded(self.crop)).map(|()| kept)
        };
        let kept = (spectra.entries() > coils.total).then(crop).transpose()?;
        let mut maps = Array::zeros(home, &[&[coils.own.len()], shape].concat())?;

        let coil_bytes = IMAGES_PER_COIL * (maps.entry_len() * size_of::<Complex<T>>()) as u64;
        let fitting =
            (device.room(self.reproducible)?.min(device.most_bytes()) / coil_bytes) as usize;
        let own = spectra.sliced(coils.own.clone())?;
        let feed = Feed::new(&own, device, fitting.min(own.entries()).max(1))?;
        let mut group = Array::zeros(device, &[&[feed.group()], shape].concat())?;
        let fft = plan(&group)?;
        let enlarge = |index: usize, group: &mut Array<T>| {
            feed.lend(index, |spectra| {
                group.assign_resized(spectra, Anchor::Centre)
            })?;
            fft.adjoint_in_place(group)?;
            kept.as_ref().map_or(Ok(()), |kept| group.multiply(kept))
        };

        let mut sum = RootSumOfSquares::new(device, shape)?;
        for index in 0..feed.groups() {
            enlarge(index, &mut group)?;
            sum.add(&group)?;
        }
        let sensitivity = sum.finish(&coils.ranks)?;
        for index in (0..feed.groups()).rev() {
            // The last group is still there, and the others cost less to repeat than to fetch.
            if index + 1 < feed.groups() {
                enlarge(index, &mut group)?;
            }
            group.divide_or_zero(&sensitivity)?;
            maps.set_group(&group, index)?;
        }
        Ok(maps)
    }
}
