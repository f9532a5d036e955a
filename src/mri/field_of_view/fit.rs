//! How far an object reaches, from whether a wider image fits the centre of k-space better.
//!
//! Each coil alone has unknowns enough to explain most of what lies outside, above all where a spiral is
//! undersampled. One image times smooth maps has not.

use super::lengthened;
use crate::mri::Array;
use crate::mri::kspace::Sampling;
use crate::mri::maps::{Centre, MARGIN, MIN_COVERAGE, MapSettings, RegionFitter};
use crate::mri::partition::CoilPartition;
use crate::{Real, Result};

/// The fits take the samples up to this many cycles per field of view, by the number of axes.
const REACH: [usize; 3] = [12, 12, 6];
/// An image that leaves less of their amplitude unexplained holds the object.
const MAX_UNEXPLAINED: f64 = 0.0012;
/// The same for an image of each coil, which is quicker to fit but does not converge as far.
const MAX_UNEXPLAINED_BY_EACH: f64 = 0.004;
/// A wider image absorbs some of any error, but most of the signal from outside.
const CURED: f64 = 0.5;
/// The quarters that are added in turn. An image that is too wide does as well as one that just fits.
const QUARTERS: [usize; 2] = [2, 4];
/// A smaller image has too few pixels to tell smooth maps from anatomy.
const MIN_LENGTH: usize = 16;

/// The `sampling`'s own shape, or a wider one.
pub(super) fn shape_that_fits<T: Real>(
    sampling: &Sampling<T>,
    samples: &Array<T>,
    coils: &CoilPartition,
) -> Result<Vec<usize>> {
    let mut best = sampling.shape.clone();
    // One coil cannot undo the aliasing of a wider image, and the frames of a series fit no single image.
    let is_tiny = best.iter().all(|&length| length < MIN_LENGTH);
    if coils.total() == 1 || sampling.frames.is_some() || is_tiny {
        return Ok(best);
    }
    let fitter_of = |sampling: &Sampling<T>, quarters: usize| {
        let settings = MapSettings {
            calibration: lengthened(2 * REACH[sampling.shape.len() - 1], quarters) - 2 * MARGIN,
            reproducible: true,
            ..MapSettings::new(&sampling.shape)
        };
        RegionFitter::new(Centre::of(&settings, sampling), &settings, samples.device())
    };
    let mut fitter = fitter_of(sampling, 0);
    // Along an axis that is sampled on the grid, the object wraps around instead.
    let is_on_grid = fitter.centre().on_grid();
    if fitter.centre().is_empty() || !is_on_grid.contains(&false) {
        return Ok(best);
    }
    let is_covered = coils.value_once(|| fitter.coverage())? >= MIN_COVERAGE;
    if is_covered && fitter.unexplained_by_each_coil(samples, coils)? < MAX_UNEXPLAINED_BY_EACH {
        return Ok(best);
    }
    let (mut unexplained, mut spans) = fitter.unexplained_by_one_image(samples, coils)?;
    for quarters in QUARTERS {
        if unexplained < MAX_UNEXPLAINED {
            break;
        }
        let axes = sampling.shape.iter().zip(&is_on_grid);
        let shape: Vec<_> = axes
            .map(|(&length, &is_on)| {
                if is_on {
                    length
                } else {
                    lengthened(length, quarters)
                }
            })
            .collect();
        let wider = sampling.clone().widened(&shape)?;
        let (left, still_spans) =
            fitter_of(&wider, quarters).unexplained_by_one_image(samples, coils)?;
        // Where the centre has gaps, one image absorbs most of what lies outside, and noise hides the rest.
        let is_cut = spans && !is_covered;
        if left > CURED * unexplained && !is_cut {
            break;
        }
        (best, unexplained, spans) = (wider.shape, left, still_spans);
    }
    Ok(best)
}
