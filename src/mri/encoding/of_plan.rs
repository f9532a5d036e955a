//! An encoding on a plan of the caller's.

use super::{Encoding, Groups, Maps, Readout};
use crate::mri::demand::Demand;
use crate::{Nufft, Real, Result};

impl<T: Real> Encoding<T> {
    /// The plan's batch is the number of `maps`.
    pub(in crate::mri) fn of_plan(nufft: Nufft<T>, maps: &Maps<'_, T>) -> Result<Self> {
        let (nufft, groups) = fitted(nufft, maps)?;
        Ok(Self {
            reproducible: nufft.is_reproducible(),
            readout: Readout::of_plan(nufft, &groups)?,
            groups,
            model: None,
            series: None,
        })
    }
}

/// Groups that fit in memory, and a plan for one of them.
fn fitted<T: Real>(mut nufft: Nufft<T>, maps: &Maps<'_, T>) -> Result<(Nufft<T>, Groups<T>)> {
    let (device, image) = (&nufft.device().clone(), nufft.shape().to_vec());
    let (coils, samples) = (nufft.batch(), nufft.sample_count());
    let shape = [&[coils], &image[..]].concat();
    maps.check(&shape, device)?;
    let demand = Demand::new::<T>(&image, samples, [1, 1], nufft.is_reproducible(), device);
    let groups_of = |size| {
        let maps = maps.feed(&shape, &demand, size, device)?;
        Groups::new(maps, image.clone(), samples, device)
    };
    if !demand.holds(coils, [maps.copies(device), 0])? {
        // The groups suit the memory that the old plan frees, and the new plan what they leave.
        let mut smaller = None;
        nufft = nufft.with_batch(|| Ok(smaller.insert(groups_of(None)?).size()))?;
        if let Some(groups) = smaller {
            return Ok((nufft, groups));
        }
    }
    Ok((nufft, groups_of(Some(coils))?))
}
