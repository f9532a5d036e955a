//! One coil needs no maps, but has none to unfold its image with either.

use crate::mri::aliasing::Aliasing;
use crate::mri::kspace::Sampling;
use crate::mri::maps::{Centre, MapSettings, RegionFitter};
use crate::mri::partition::CoilPartition;
use crate::{Device, Real, Result};

/// The coverage of a spiral whose turns are a quarter too far apart, or of ten spokes.
const MIN_COVERAGE_OF_ONE_COIL: f64 = 0.8;

/// Refuses samples off the grid that lie too far apart at the centre of k-space. They fold the coarse shape of the
/// object onto itself, which no penalty can tell from anatomy.
pub(super) fn check_one_coil<T: Real>(
    sampling: &Sampling<T>,
    settings: &MapSettings,
    coils: &CoilPartition,
    device: &Device,
) -> Result<()> {
    let centre = Centre::of(settings, sampling);
    if !centre.on_grid().contains(&false) {
        return Ok(());
    }
    let coverage =
        coils.value_once(|| RegionFitter::<T>::new(centre, settings, device).coverage())?;
    if coverage < MIN_COVERAGE_OF_ONE_COIL {
        return Err(Aliasing::cannot_unfold());
    }
    Ok(())
}
